"""Runs compare.py over sizes, types and rows that nothing was tuned for, and ranks the cells."""

import argparse
import multiprocessing
import statistics
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import compare
from results import Results
from table import markdown, number
from works import WORKS

# The peers come closest on these.
UNFILTERED = "--works greedy temperature temperature_flat"
PLAIN = f"{UNFILTERED} k50_p0.9 p0.9 min_p0.05"
SERVING = "serving serving_top5"
# PyTorch is left out where its sorts would take most of the time.
QUICK = "--libraries tokendraw FlashInfer Triton"
PARTS = {
    "1,000": f"--vocab-size 1000 --batches 1 17 130 1024 4096 {PLAIN} {SERVING}",
    "32,000 fp32": f"--vocab-size 32000 --type fp32 --batches 1 3 17 130 4096 {PLAIN} {QUICK}",
    "32,000 fp32, between": (
        f"--vocab-size 32000 --type fp32 --batches 24 40 64 200 300 1024 {UNFILTERED} {QUICK}"
    ),
    "GPT-2": f"{PLAIN} k1000 {SERVING} --recorded",
    "50,257 fp16": f"--vocab-size 50257 --type fp16 --batches 1 3 17 130 1024 {UNFILTERED} {QUICK}",
    "128,256 fp32": f"--vocab-size 128256 --type fp32 --batches 1 3 17 130 {UNFILTERED} {QUICK}",
    "128,256": f"--vocab-size 128256 --batches 1 17 130 --awkward {QUICK}",
    "201,088 fp16": f"--vocab-size 201088 --type fp16 --batches 1 3 17 130 {PLAIN} {QUICK}",
    "262,144": f"--vocab-size 262144 --batches 1 3 17 1024 {PLAIN} {QUICK}",
}


def cells_of(part: str, results: Results) -> list[tuple[float, list[str]]]:
    """Each cell's speed-up, and its row of the table."""
    cells = []
    for work in results.works():
        for batch in results.batches():
            ours, theirs = (results.fastest(work, batch, side) for side in (True, False))
            if ours and theirs:
                times = [number(ours[1]), number(theirs[1]), theirs[0]]
                cells.append((theirs[1] / ours[1], [part, WORKS[work].title, str(batch), *times]))
    return cells


def compare_apart(words: list[str]) -> int:
    """In a process of its own: in one that has compared before, Triton reads up to 1 us slow."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        return child.submit(compare.main, words).result()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the results")
    parser.add_argument("recorded", help="GPT-2's logits, from record_logits")
    arguments = parser.parse_args()
    failed = 0
    cells = []
    for index, (part, flags) in enumerate(PARTS.items()):
        folder = arguments.folder / str(index)
        recorded = [arguments.recorded] if flags.endswith("--recorded") else []
        failed |= compare_apart([str(folder), *flags.split(), *recorded])
        cells += cells_of(part, Results.load(folder / "peers.json"))
    gains = [gain for gain, _ in cells]
    summary = (
        f"{len(gains)} cells: {sum(gain < 1 for gain in gains)} slower than a peer, "
        f"{sum(gain >= 2 for gain in gains)} at least twice as fast. "
        f"The median speed-up is {statistics.median(gains):.1f}."
    )
    ranking = markdown(
        ["Logits", "Work", "Batch", "tokendraw", "Fastest peer", "That peer", "Speed-up"],
        [[*row, f"{gain:.2f}"] for gain, row in sorted(cells)],
    )
    (arguments.folder / "sweep.md").write_text(f"{summary}\n\n{ranking}\n", encoding="utf-8")
    return failed


if __name__ == "__main__":
    raise SystemExit(main())
