"""Logits in, tokens out: sampling, penalties, bans and stops in one read of the logits."""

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
)
from tokendraw._request import Request

__all__ = [
    "ContextDups",
    "Decoder",
    "Outputs",
    "Request",
    "SlotState",
    "Status",
    "__version__",
    "accept_tokens",
    "compact_inputs",
    "cuda_available",
    "find_context_dups",
    "find_shared_blocks",
    "sample",
    "score",
    "uncompact_caches",
    "uncompact_outputs",
]
