"""Logits in, tokens out: sampling, penalties, bans and stops in one read of the logits."""

from tokendraw._native import (
    Decoder,
    Outputs,
    SlotState,
    Status,
    __version__,
    accept_tokens,
    cuda_available,
    sample,
    score,
)
from tokendraw._request import Request

__all__ = [
    "Decoder",
    "Outputs",
    "Request",
    "SlotState",
    "Status",
    "__version__",
    "accept_tokens",
    "cuda_available",
    "sample",
    "score",
]
