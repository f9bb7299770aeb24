"""The peers' serving step: one fused pass before their sampler, and one small kernel after it."""

import fused_kernels as kernels
import torch
from cell import Cell, Drawn
from torch import Tensor
from works import FREQUENCY_PENALTY, PRESENCE_PENALTY, PROMPT_LENGTH, REPETITION_PENALTY

BLOCK = 2048


class Requests:
    """A bitmap marks the tokens seen, so that the table of counts is hardly read."""

    def __init__(self, cell: Cell) -> None:
        self.cell = cell
        self.vocab_size = cell.logits.shape[1]
        self.blocks = -(-self.vocab_size // BLOCK)
        ids = cell.histories
        self.seen = torch.zeros_like(cell.masks).scatter_add_(1, ids // 32, (1 << ids % 32).int())
        self.counts = torch.zeros_like(cell.logits, dtype=torch.int16)
        self.counts.scatter_(1, ids[:, PROMPT_LENGTH:], 1)

    def edit(self, rows: slice) -> tuple[Tensor, Tensor]:
        """The logits after penalties, mask and temperature, and each raw block's log-sum-exp."""
        logits = self.cell.logits[rows]
        scaled = torch.empty_like(logits, dtype=torch.float32)
        block_sums = scaled.new_empty(len(logits), self.blocks)
        kernels.edit_logits[self.blocks, len(logits)](
            logits,
            self.cell.masks[rows],
            self.seen[rows],
            self.counts[rows],
            scaled,
            block_sums,
            repetition=REPETITION_PENALTY,
            presence=PRESENCE_PENALTY,
            frequency=FREQUENCY_PENALTY,
            inverse_temperature=1 / self.cell.work.temperature,
            vocab_size=self.vocab_size,
            block=BLOCK,
            sums=self.cell.work.top_logprobs > 0,
        )
        return scaled, block_sums

    def commit(self, rows: slice, tokens: Tensor, block_sums: Tensor, top: Tensor | None) -> Drawn:
        """Counts the tokens, and turns their logits and those of `top` into log-probabilities."""
        width = 0 if top is None else top.shape[1]
        logprobs = block_sums.new_empty(len(tokens), 1 + width)
        kernels.commit_tokens[(len(tokens),)](
            tokens,
            self.seen[rows],
            self.counts[rows],
            self.cell.logits[rows],
            block_sums,
            top,
            logprobs,
            vocab_size=self.vocab_size,
            blocks=self.blocks,
            width=width,
            lanes=kernels.lanes_for(max(self.blocks, width)),
            num_warps=1,
        )
        return Drawn(tokens, logprobs[:, 0], logprobs[:, 1:]) if width else Drawn(tokens)
