"""Times calls from Python: enqueueing them on the GPU, and whole calls on the CPU."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import torch

import tokendraw as td

SIZES = [(1, 1_000), (1, 151_936), (64, 151_936)]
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


def main() -> None:
    places = [("numpy", "cpu"), ("torch", "cpu")]
    if td.cuda_available():
        places.insert(0, ("torch", "cuda"))
    print("Microseconds per call. CUDA: bf16, to enqueue. CPU: fp32, one thread, to finish.")
    for framework, device in places:
        for rows, vocab in SIZES:
            for name, call in calls_on(framework, device, rows, vocab).items():
                cost = microseconds(call, device)
                print(f"{framework:6}{device:5}{rows:3} x {vocab:<8}{name:20}{cost:9.1f}")


if __name__ == "__main__":
    main()
