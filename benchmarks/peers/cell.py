"""The inputs of one cell of the table: a work at a batch size, for all calls of a graph."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from works import OUTPUT_LENGTH, PROMPT_LENGTH, Work

POOL_ROWS = 256
GPT2_VOCAB_SIZE = 50_257


class Drawn(NamedTuple):
    tokens: Tensor
    logprobs: Tensor | None = None
    top_logprobs: Tensor | None = None


class Pool:
    """Seeded rows that the cells take in turn."""

    def __init__(
        self,
        vocab_size: int,
        device: str,
        dtype: torch.dtype = torch.bfloat16,
        recorded: Path | None = None,
    ) -> None:
        """Rows from record_logits take the place of the model-like ones."""
        torch.manual_seed(0)
        shape = (POOL_ROWS, vocab_size)
        ids = torch.arange(vocab_size, device=device)
        rarity = torch.log(ids + 100)

        # The logit of rank r is 20 - s ln(r), and likely tokens crowd the low ids.
        order = (rarity + 1.5 * torch.randn(shape, device=device)).argsort()
        slopes = torch.empty(POOL_ROWS, 1, device=device).uniform_(1.1, 3)
        by_rank = (20 - slopes * torch.log(ids + 1)).to(dtype)
        model = torch.empty_like(by_rank).scatter_(1, order, by_rank)
        if recorded:
            values = torch.frombuffer(bytearray(recorded.read_bytes()), dtype=torch.float32)
            model = values.view(-1, vocab_size).to(device, dtype)
        flat = torch.randn(shape, device=device).to(dtype)
        self.rows = {
            "model": model,
            "flat": flat,
            "one_flat": torch.cat([flat[:1], model[1:64]]),
            "equal": torch.zeros_like(flat),
            "sorted": by_rank.flip(1),
        }

        self.histories = torch.multinomial(
            (-rarity).exp().expand(shape), PROMPT_LENGTH + OUTPUT_LENGTH
        )
        # Each token is allowed with probability one half.
        words = (POOL_ROWS, (vocab_size + 31) // 32)
        self.masks = torch.randint(-(2**31), 2**31, words, device=device).int()


@dataclass
class Cell:
    """Each tensor has `calls * batch` rows, so that no two calls share memory."""

    work: Work
    batch: int
    calls: int
    pool: Pool

    def rows(self, call: int) -> slice:
        return slice(call * self.batch, (call + 1) * self.batch)

    @cached_property
    def logits(self) -> Tensor:
        return self._take(self.pool.rows[self.work.rows])

    @cached_property
    def scaled_logits(self) -> Tensor:
        """In fp32 and divided by the temperature: free of charge for the peers that want it."""
        return self.logits.float() / self.work.temperature

    @cached_property
    def histories(self) -> Tensor:
        """Distinct tokens: the prompt, then the output."""
        return self._take(self.pool.histories)

    @cached_property
    def masks(self) -> Tensor:
        return self._take(self.pool.masks)

    def _take(self, rows: Tensor) -> Tensor:
        return rows[torch.arange(self.calls * self.batch, device=rows.device) % len(rows)]


Call = Callable[[int], Drawn]
"""Enqueues the call of that index."""

Routes = dict[str, Callable[[Cell], Call]]
"""By name, ways to do one work. Each sets up its state, untimed, and returns what is timed."""
