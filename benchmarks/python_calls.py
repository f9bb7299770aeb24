"""Times calls from Python: enqueueing them on the GPU, and whole calls on the CPU."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import torch

import tokendraw as td

SIZES = [(1, 1_000), (1, 151_936), (64, 151_936)]
BEAM_WIDTH = 4
PROMPT_LENGTH = 256
ROUNDS = 9
# Few enough that CUDA's launch queue never fills, which would time the kernel instead.
CALLS = 100
FILTERS: dict[str, Any] = {"temperature": 0.8, "top_k": 50, "top_p": 0.9}


def microseconds(call: Callable[[], object], device: str) -> float:
    """The median over rounds, the first of which warms up."""
    rounds = []
    for _ in range(ROUNDS + 1):
        if device == "cuda":
            torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(CALLS):
            call()
        rounds.append((time.perf_counter() - start) / CALLS * 1e6)
    return statistics.median(rounds[1:])


def calls_on(framework: str, device: str, rows: int, vocab: int) -> dict[str, Callable[[], object]]:
    decoder = td.Decoder(vocab, rows, max_length=1 << 16, device=device, threads=1)
    listed = [decoder.add(td.Request(seed=row, **FILTERS)) for row in range(rows)]
    logits: Any = torch.randn(rows, vocab, device=device)
    slots: Any = torch.tensor(listed, dtype=torch.int32, device=device)
    if device == "cuda":
        logits = logits.bfloat16()
    if framework == "numpy":
        logits, slots = logits.numpy(), slots.numpy()
    out = decoder.step(logits, slots)
    return {
        "step": lambda: decoder.step(logits, slots),
        "step, out=": lambda: decoder.step(logits, slots, out=out),
        "step, .tokens": lambda: decoder.step(logits, slots).tokens,
        "step, list of slots": lambda: decoder.step(logits, listed),
        "sample": lambda: td.sample(logits, seed=1, position=0, threads=1, **FILTERS),
    }


def beam_calls(device: str, rows: int, vocab: int) -> dict[str, Callable[[], object]]:
    decoder = td.Decoder(vocab, rows, max_length=ROUNDS * CALLS * 2, device=device, threads=1)
    searches = [decoder.add(td.Request(beam_width=BEAM_WIDTH)) for _ in range(rows // BEAM_WIDTH)]
    slots = torch.tensor(searches, dtype=torch.int32, device=device).repeat_interleave(BEAM_WIDTH)
    logits = torch.randn(rows, vocab, device=device)
    if device == "cuda":
        logits = logits.bfloat16()
    out = decoder.step(logits, slots)
    source, target = slots.new_zeros(2, rows, PROMPT_LENGTH)
    rest = {"slots": slots, "parents": out.parents, "positions": torch.zeros_like(slots)}
    return {
        "beam step, out=": lambda: decoder.step(logits, slots, out=out),
        "cache indirection": lambda: td.update_cache_indirection(
            source=source, target=target, **rest
        ),
    }


def compaction_calls(device: str, rows: int) -> dict[str, Callable[[], object]]:
    """Eight copies of each prompt, and one head of 64 in the cache."""
    distinct = torch.randint(1000, (rows // 8, PROMPT_LENGTH), dtype=torch.int32, device=device)
    ids = distinct.repeat(8, 1)
    found = td.find_context_dups(ids)
    to_batch, to_compact = found.compact_to_batch, found.batch_to_compact
    cache = torch.zeros(rows, 1, PROMPT_LENGTH, 64, dtype=torch.float16, device=device)
    compact = td.compact_inputs(cache, to_batch)
    return {
        "find_context_dups": lambda: td.find_context_dups(ids),
        "the same, .size": lambda: td.find_context_dups(ids).size,
        "find_shared_blocks": lambda: td.find_shared_blocks(ids, 16),
        "compact_inputs": lambda: td.compact_inputs(ids, to_batch),
        "uncompact_outputs": lambda: td.uncompact_outputs(distinct, to_compact),
        "uncompact_caches": lambda: td.uncompact_caches(
            batch_to_compact=to_compact, compact_v=compact, v_cache=cache
        ),
    }


def report(
    framework: str, device: str, rows: int, columns: int, calls: dict[str, Callable[[], object]]
) -> None:
    for name, call in calls.items():
        cost = microseconds(call, device)
        print(f"{framework:6}{device:5}{rows:3} x {columns:<8}{name:20}{cost:9.1f}")


def main() -> None:
    places = [("numpy", "cpu"), ("torch", "cpu")]
    if td.cuda_available():
        places.insert(0, ("torch", "cuda"))
    print("Microseconds per call. CUDA: bf16, to enqueue. CPU: fp32, one thread, to finish.")
    for framework, device in places:
        for rows, vocab in SIZES:
            report(framework, device, rows, vocab, calls_on(framework, device, rows, vocab))
        if framework == "torch":
            report(framework, device, 16, 151_936, beam_calls(device, 16, 151_936))
            report(framework, device, 64, PROMPT_LENGTH, compaction_calls(device, 64))


if __name__ == "__main__":
    main()
