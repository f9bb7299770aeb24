"""Logits in, tokens out: sampling, penalties, bans and stops in one read of the logits."""

from tokendraw._hypothesis import Hypothesis
from tokendraw._native import (
    ContextDups,
    Decoder,
    Outputs,
    SlotState,
    Status,
    __version__,
    accept_tokens,
    compact_inputs,
    cuda_available,
    find_context_dups,
    find_shared_blocks,
    sample,
    score,
    uncompact_caches,
    uncompact_outputs,
    update_cache_indirection,
)
from tokendraw._request import Request
from tokendraw._tensor_ops import (
    assert_true,
    cholesky,
    fill_gaussian,
    fill_uniform,
    triangular_solve,
)

__all__ = [
    "ContextDups",
    "Decoder",
    "Hypothesis",
    "Outputs",
    "Request",
    "SlotState",
    "Status",
    "__version__",
    "accept_tokens",
    "assert_true",
    "cholesky",
    "compact_inputs",
    "cuda_available",
    "fill_gaussian",
    "fill_uniform",
    "find_context_dups",
    "find_shared_blocks",
    "sample",
    "score",
    "triangular_solve",
    "uncompact_caches",
    "uncompact_outputs",
    "update_cache_indirection",
]
