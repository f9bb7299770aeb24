import enum
from collections.abc import Sequence
from typing import Any, SupportsFloat, SupportsIndex, TypeAlias, final

from tokendraw._hypothesis import Hypothesis
from tokendraw._request import Array, Ids, Request

_Floats: TypeAlias = SupportsFloat | Sequence[SupportsFloat] | Array
_Indices: TypeAlias = Sequence[SupportsIndex] | Array
_Integers: TypeAlias = SupportsIndex | _Indices
_Table: TypeAlias = Sequence[_Indices] | Array
# A torch.cuda.Stream, an object with __cuda_stream__, or the address of a cudaStream_t.
_Stream: TypeAlias = object

__version__: str

class Status(enum.IntEnum):
    RUNNING = 0
    END_ID = 1
    STOP_WORD = 2
    LENGTH = 3
    NO_CANDIDATE = 4
    INVALID_LOGITS = 5
    BAD_INPUT = 6
    IDLE = 7

@final
class Outputs:
    """Arrays of the logits' framework and device, or None for what was not asked for."""

    @property
    def tokens(self) -> Any: ...
    @property
    def status(self) -> Any: ...
    @property
    def position_status(self) -> Any: ...
    @property
    def counts(self) -> Any: ...
    @property
    def path(self) -> Any: ...
    @property
    def stop_words(self) -> Any: ...
    @property
    def logprobs(self) -> Any: ...
    @property
    def cum_logprobs(self) -> Any: ...
    @property
    def ranks(self) -> Any: ...
    @property
    def sampled_logprobs(self) -> Any: ...
    @property
    def kept_sizes(self) -> Any: ...
    @property
    def parents(self) -> Any: ...
    @property
    def top_ids(self) -> Any: ...
    @property
    def top_logprobs(self) -> Any: ...

@final
class SlotState:
    @property
    def tokens(self) -> list[int]: ...
    @property
    def status(self) -> Status: ...
    @property
    def stop_word(self) -> int: ...
    @property
    def cum_logprob(self) -> float: ...

@final
class ContextDups:
    @property
    def first_row(self) -> Any: ...
    @property
    def batch_to_compact(self) -> Any: ...
    @property
    def compact_to_batch(self) -> Any: ...
    @property
    def size(self) -> int: ...

class Decoder:
    def __init__(
        self,
        vocab_size: int,
        max_slots: int = 64,
        max_length: int = 4096,
        device: object = "cpu",
        *,
        max_top_logprobs: int = 20,
        max_end_ids: int = 64,
        max_word_tokens: int = 1024,
        max_biases: int = 1024,
        max_drafts: int = 8,
        max_beam_width: int = 128,
        bias: Sequence[SupportsFloat] | Array | None = None,
        threads: int = 0,
    ) -> None: ...
    @property
    def device(self) -> str: ...
    def add(self, request: Request, *, stream: _Stream = None) -> int: ...
    def release(self, slot: SupportsIndex, *, stream: _Stream = None) -> None: ...
    def fork(
        self, slot: SupportsIndex, seed: int | None = None, *, stream: _Stream = None
    ) -> int: ...
    def roll_back(self, slot: SupportsIndex, count: int, *, stream: _Stream = None) -> None: ...
    def append(self, slot: SupportsIndex, tokens: Ids, *, stream: _Stream = None) -> None: ...
    def step(
        self,
        logits: Array,
        slots: _Indices,
        mask: _Table | None = None,
        *,
        mask_rows: _Indices | None = None,
        out: Outputs | None = None,
        stream: _Stream = None,
    ) -> Outputs: ...
    def draft(
        self,
        logits: Array,
        slots: _Indices,
        drafts: Array,
        index: int,
        mask: _Table | None = None,
        *,
        mask_rows: _Indices | None = None,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        min_p: float | None = None,
        for_rejection: bool = False,
        stream: _Stream = None,
    ) -> None: ...
    def look_up_drafts(
        self,
        slots: _Indices,
        drafts: Array,
        *,
        draft_counts: Array | None = None,
        min_ngram: int = 1,
        max_ngram: int = 3,
        stream: _Stream = None,
    ) -> None: ...
    def verify(
        self,
        logits: Array,
        slots: _Indices,
        drafts: _Table,
        mask: _Table | None = None,
        *,
        mask_rows: _Indices | None = None,
        draft_counts: _Indices | None = None,
        draft_parents: _Table | None = None,
        draft_logits: Array | None = None,
        draft_temperature: float | None = None,
        draft_top_k: int | None = None,
        draft_top_p: float | None = None,
        draft_min_p: float | None = None,
        out: Outputs | None = None,
        stream: _Stream = None,
    ) -> Outputs: ...
    def state(self, slot: SupportsIndex, *, stream: _Stream = None) -> SlotState: ...
    def tokens(self, slot: SupportsIndex, *, stream: _Stream = None) -> list[int]: ...
    def hypotheses(self, slot: SupportsIndex, *, stream: _Stream = None) -> list[Hypothesis]: ...
    def seed(self, slot: SupportsIndex) -> int: ...
    def free_slots(self) -> int: ...

def sample(
    logits: Array,
    *,
    temperature: _Floats = 1.0,
    top_k: _Integers = 0,
    top_p: _Floats = 1.0,
    min_p: _Floats = 0.0,
    seed: _Integers | None = None,
    position: _Integers | None = None,
    logprobs: bool = False,
    top_logprobs: int = 0,
    vocab_size: int | None = None,
    threads: int = 0,
    out: Outputs | None = None,
    stream: _Stream = None,
) -> Outputs: ...
def score(
    logits: Array,
    tokens: _Indices,
    *,
    temperature: _Floats = 1.0,
    top_k: _Integers = 0,
    top_p: _Floats = 1.0,
    min_p: _Floats = 0.0,
    top_logprobs: int = 0,
    vocab_size: int | None = None,
    threads: int = 0,
    out: Outputs | None = None,
    stream: _Stream = None,
) -> Outputs: ...
def accept_tokens(
    *,
    draft_tokens: Sequence[_Table] | Array,
    target_tokens: Sequence[_Table] | Array,
    context_lengths: _Table,
    num_drafts: _Indices,
    finished_steps: Array,
    sequence_lengths: Array,
    finished: Array,
    finished_sum: Array,
    bad_rows: Array | None = None,
    stream: _Stream = None,
) -> None: ...
def update_cache_indirection(
    *,
    source: _Table,
    target: Array,
    slots: _Indices,
    parents: _Indices,
    positions: _Indices,
    error: Array | None = None,
    stream: _Stream = None,
) -> None: ...
def find_context_dups(
    ids: _Table, lengths: _Indices | None = None, *, stream: _Stream = None
) -> ContextDups: ...
def find_shared_blocks(
    ids: _Table,
    block_size: int,
    lengths: _Indices | None = None,
    *,
    error: Array | None = None,
    stream: _Stream = None,
) -> Any: ...
def compact_inputs(
    inputs: Array,
    compact_to_batch: _Indices,
    *,
    out: Array | None = None,
    error: Array | None = None,
    stream: _Stream = None,
) -> Any: ...
def uncompact_outputs(
    compact_outputs: Array,
    batch_to_compact: _Indices,
    *,
    out: Array | None = None,
    error: Array | None = None,
    stream: _Stream = None,
) -> Any: ...
def uncompact_caches(
    *,
    batch_to_compact: _Indices,
    compact_k: Array | None = None,
    compact_v: Array | None = None,
    k_cache: Array | None = None,
    v_cache: Array | None = None,
    local_batch_size: int = 0,
    ite: int = 0,
    error: Array | None = None,
    stream: _Stream = None,
) -> None: ...
def cuda_available() -> bool: ...

# For tokendraw._frameworks.
def empty_on_gpu(words: int, gpu: int, /) -> Array: ...
def view_of(block: Array, start: int, shape: list[int], floats: bool, /) -> Array: ...
def view_like(block: Array, shape: list[int], like: Any, /) -> Array: ...
def as_bfloat16(bits: Array, /) -> Array: ...
def wait_for(stream: int, gpu: int, /) -> None: ...
