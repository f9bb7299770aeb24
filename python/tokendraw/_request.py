from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, SupportsIndex, TypeAlias


class Array(Protocol):
    """A NumPy array, a PyTorch tensor, or anything else with DLPack."""

    def __dlpack__(self) -> Any: ...


Ids: TypeAlias = Collection[SupportsIndex] | Array


@dataclass(kw_only=True, slots=True)
class Request:
    """One sequence to decode. The defaults turn every stage off; `Decoder.add` checks values."""

    prompt: Ids = ()
    output: Ids = ()
    """Tokens generated earlier, to resume a preempted request."""
    seed: int | None = None
    """Without one, the request gets a fresh seed."""

    temperature: float = 1.0
    """0 is greedy."""
    top_k: int = 0
    """0 or -1 is off."""
    top_p: float = 1.0
    min_p: float = 0.0

    repetition_penalty: float = 1.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    logit_bias: Mapping[int, float] = field(default_factory=dict)

    no_repeat_ngram_size: int = 0
    bad_words: Collection[Ids] = ()

    stop_words: Collection[Ids] = ()
    end_ids: Ids = ()
    min_new_tokens: int = 0
    max_new_tokens: int | None = None
    """Without it, only the decoder's `max_length` limits the output."""

    logprobs: bool = False
    """Report the token's log-probabilities, its rank and the size of the kept set."""
    top_logprobs: int = 0
    """Also list this many of the best tokens. Implies `logprobs`."""

    beam_width: int = 1
    """Above 1, a beam search, which takes this many slots and allows no temperature or filter."""
    length_penalty: float = 1.0
    early_stopping: bool | Literal["never"] = False
    diversity_rate: float = 0.0
    """Times the parent's beam index, it is added to a candidate's sum for ranking alone."""
