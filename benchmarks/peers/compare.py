"""Races tokendraw against FlashInfer, Triton and PyTorch on one GPU, on the same logits.

Writes peers.json as it goes, and peers.md and peers.png at the end. A route's time counts only if
its draws lie in the kept set.
"""

import argparse
import importlib
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from cell import GPT2_VOCAB_SIZE, Call, Cell, Drawn, Pool, Routes
from check import check
from report import write_report
from results import OURS, Measurement, Results
from timing import calls_per_graph, time_calls
from works import AWKWARD, USUAL, WORKS, Work

PACKAGES = {OURS: "tokendraw", "FlashInfer": "flashinfer", "Triton": "triton", "PyTorch": "torch"}
TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}
MIN_VOCAB_SIZE = 1000
# Just after gigabytes are freed, whichever route comes first can be 15% slower.
SETTLING_SECONDS = 0.03

Libraries = dict[str, Callable[[Work], Routes]]
Timer = Callable[[Call, int], tuple[float, list[Drawn]]]


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


def load_libraries(names: list[str], results: Results) -> Libraries:
    libraries = {}
    for name in names:
        try:
            results.versions[name] = str(importlib.import_module(PACKAGES[name]).__version__)
            libraries[name] = importlib.import_module(f"routes_{PACKAGES[name]}").routes
        except Exception as error:
            results.versions.pop(name, None)
            results.missing[name] = describe(error)
            print(f"{name} did not load: {describe(error)}", file=sys.stderr)
    return libraries


def measure(name: str, cell: Cell, libraries: Libraries, timer: Timer) -> Iterator[Measurement]:
    for library, routes in libraries.items():
        for route, set_up in routes(cell.work).items():
            measurement = Measurement(name, cell.batch, library, route)
            try:
                microseconds, runs = timer(set_up(cell), cell.calls)
                check(cell, runs)
                measurement.microseconds = round(microseconds, 2)
            except Exception as error:
                measurement.error = describe(error)
            yield measurement


def parse_arguments(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the results")
    parser.add_argument("--works", nargs="+", choices=WORKS, default=list(USUAL))
    parser.add_argument("--awkward", dest="works", action="store_const", const=list(AWKWARD))
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 8, 64, 256])
    parser.add_argument("--libraries", nargs="+", choices=PACKAGES, default=list(PACKAGES))
    parser.add_argument("--vocab-size", type=int, default=151_936)
    parser.add_argument("--type", choices=TYPES, default="bf16")
    parser.add_argument("--recorded", type=Path, help="GPT-2's logits, from record_logits")
    arguments = parser.parse_args(words)
    if arguments.recorded:
        arguments.vocab_size = GPT2_VOCAB_SIZE
    if min(arguments.batches) < 1:
        parser.error("--batches must be positive")
    if arguments.vocab_size < MIN_VOCAB_SIZE:
        parser.error(f"--vocab-size must be at least {MIN_VOCAB_SIZE}, for the histories and k")
    if not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")
    return arguments


def main(words: list[str]) -> int:
    arguments = parse_arguments(words)
    arguments.folder.mkdir(parents=True, exist_ok=True)
    record = arguments.folder / "peers.json"
    results = Results(torch.cuda.get_device_name(), arguments.vocab_size, arguments.type)
    libraries = load_libraries(arguments.libraries, results)

    # The default stream cannot be captured.
    torch.cuda.set_stream(torch.cuda.Stream())  # type: ignore[no-untyped-call]
    pool = Pool(arguments.vocab_size, "cuda", TYPES[arguments.type], arguments.recorded)
    for name in arguments.works:
        for batch in arguments.batches:
            cell = Cell(WORKS[name], batch, calls_per_graph(batch), pool)
            for each in measure(name, cell, libraries, time_calls):
                outcome = each.error or f"{each.microseconds} us"
                print(f"{name}/{batch} {each.library}, {each.route}: {outcome}", flush=True)
                results.measurements.append(each)
                results.save(record)
            torch.cuda.empty_cache()  # Gives back the memory of the cell's graphs.
            time.sleep(SETTLING_SECONDS)

    if not results.measurements:
        sys.exit("No library that loaded has a route for these works.")
    write_report(record)
    ours_failed = any(each.error for each in results.measurements if each.library == OURS)
    return int(ours_failed or OURS in results.missing)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
