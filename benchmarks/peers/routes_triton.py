"""A Gumbel-max sampler that reads the bf16 logits once. It has no filters."""

from functools import partial

import fused_kernels as kernels
import torch
from cell import Routes
from peer import Peer
from torch import Tensor
from works import Work


def gumbel_max(logits: Tensor, work: Work, seed: int, block: int) -> Tensor:
    batch, vocab_size = logits.shape
    blocks = -(-vocab_size // block)
    scores = logits.new_empty(batch, blocks, dtype=torch.float32)
    ids = logits.new_empty(batch, blocks, dtype=torch.int32)
    tokens = ids.new_empty(batch)
    kernels.race_blocks[blocks, batch](
        logits, scores, ids, seed, work.temperature, vocab_size, block
    )
    kernels.pick_winners[(batch,)](scores, ids, tokens, blocks, kernels.lanes_for(blocks))
    return tokens


def routes(work: Work) -> Routes:
    if work.filtered:
        return {}
    return {
        f"Gumbel-max, blocks of {block}": Peer(partial(gumbel_max, block=block))
        for block in (1024, 4096)
    }
