from typing import NamedTuple

from tokendraw._native import Status


class _Pair(NamedTuple):
    tokens: list[int]
    score: float


class Hypothesis(_Pair):
    """A beam search's output and its score. It unpacks and compares as that pair."""

    logprobs: list[float]
    """Each token's, after biases and penalties."""
    cum_logprob: float
    status: Status
    """Why it ended, or RUNNING for a beam that has not."""
    stop_word: int
    """Which stop word ended it, or -1."""
