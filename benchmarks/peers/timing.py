"""Times a graph of calls, each on its own logits and state, with L2 flushed before each replay."""

import statistics

import torch
from cell import Call, Drawn
from check import joined

REPLAYS = 5
FLUSH_BYTES = 256 << 20


def calls_per_graph(batch: int) -> int:
    return min(max(2048 // batch, 8), 32)


def time_calls(call: Call, calls: int) -> tuple[float, list[Drawn]]:
    """The median microseconds per call, and the results of every pass over the calls."""
    runs = [joined([call(index) for index in range(calls)])]  # Compiles and loads.

    # Unlike torch.cuda.graph, this leaves the stream as it was if the capture fails.
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    try:
        results = [call(index) for index in range(calls)]
    finally:
        graph.capture_end()

    # Flushing by reading leaves no dirty lines, whose write-back the calls would pay for.
    flush = torch.zeros(FLUSH_BYTES // 4, device="cuda")
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))  # type: ignore[no-untyped-call]
    times = []
    for _ in range(1 + REPLAYS):
        # Twice, to keep the GPU busy until the host has launched the graph.
        flush.sum()
        flush.sum()
        start.record()
        graph.replay()
        stop.record()
        stop.synchronize()
        times.append(start.elapsed_time(stop) * 1000 / calls)
        runs.append(joined(results))
    return statistics.median(times[1:]), runs
