"""The peer benchmark's routes and checks, on the CPU. Triton runs in its interpreter."""

import sys
from pathlib import Path

import pytest
import torch

sys.path.append(str(Path(__file__).parents[2] / "benchmarks" / "peers"))

import compare
import routes_torch
from cell import Cell, Drawn, Pool
from check import is_kept, joined
from peer import Peer
from report import write_report
from results import Measurement, Results
from works import WORKS, Work


@pytest.fixture(scope="module")
def pool():
    return Pool(20_003, "cpu")


def run_thrice(call, calls):
    return 1.0, [joined([call(index) for index in range(calls)]) for _ in range(3)]


def errors(pool, name, routes):
    cell = Cell(WORKS[name], batch=4, calls=2, pool=pool)
    return [each.error for each in compare.measure(name, cell, {"any": routes}, run_thrice)]


@pytest.mark.parametrize("name", WORKS)
@pytest.mark.parametrize("package", ["tokendraw", "torch"])
def test_routes_do_the_work(pool, package, name):
    if package == "torch" and WORKS[name].serving:
        pytest.importorskip("triton")
    pytest.importorskip(package)
    assert errors(pool, name, pytest.importorskip(f"routes_{package}").routes) == [None]


def test_the_gumbel_kernel_draws_from_the_softmax(pool):
    routes_triton = pytest.importorskip("routes_triton")
    assert errors(pool, "greedy", routes_triton.routes) == [None, None]
    probs = torch.zeros(40)
    probs[[0, 1, 18, 39]] = torch.tensor([0.4, 0.3, 0.2, 0.1])
    logits = (probs.log() * 0.25).repeat(600, 1)
    tokens = routes_triton.gumbel_max(logits, Work("", temperature=0.25), seed=1, block=32)
    assert tokens.bincount(minlength=40) / 600 == pytest.approx(probs, abs=0.07)


@pytest.mark.parametrize(
    ("fields", "kept"),
    [
        ({"temperature": 0}, 1),
        ({}, 4),
        ({"top_k": 2}, 3),  # The second and third tie.
        ({"top_p": 0.45}, 1),
        ({"top_p": 0.55}, 3),
        ({"top_p": 0.95}, 4),
        ({"top_k": 3, "top_p": 0.55}, 1),
        ({"min_p": 0.3}, 3),
    ],
)
def test_the_kept_set(fields, kept):
    logits = torch.tensor([0.5, 0.2, 0.2, 0.1, 0]).log().repeat(5, 1)
    found = is_kept(logits, torch.arange(5), Work("", **{"temperature": 1} | fields))
    assert found.tolist() == [token < kept for token in range(5)]


def test_a_route_that_fails_gets_no_time_and_the_run_goes_on(pool):
    routes = {
        "raises": lambda cell: 1 / 0,
        "unfiltered": Peer(lambda logits, work, seed: logits.argmin(1)),
        "right": Peer(routes_torch.by_sort),
    }
    raised, wrong, right = errors(pool, "p0.9", lambda work: routes)
    assert "ZeroDivisionError" in raised
    assert "8 of 8 draws lie outside" in wrong
    assert right is None


def test_ignoring_the_mask_is_caught(pool):
    def unmasked(cell):
        return lambda index: Drawn(cell.logits[cell.rows(index)].argmax(1))

    assert "outside the kept set" in errors(pool, "serving", lambda work: {"": unmasked})[0]


def test_the_report_takes_the_fastest_peer_and_names_what_failed(tmp_path):
    results = Results("A GPU", 5003, missing={"Triton": "no such module"})
    results.measurements = [
        Measurement("greedy", 8, "tokendraw", "sample", 2),
        Measurement("greedy", 8, "PyTorch", "slow", 9),
        Measurement("greedy", 8, "FlashInfer", "quick", 5),
        Measurement("greedy", 8, "FlashInfer", "broken", error="it raised"),
    ]
    results.save(tmp_path / "peers.json")
    write_report(tmp_path / "peers.json")
    table = (tmp_path / "peers.md").read_text()
    assert "| Greedy | 2.0 | 5.0 | 2.5 | FlashInfer |" in table
    assert "- FlashInfer, broken (greedy/8): it raised" in table
    assert "- Triton did not load: no such module" in table
    assert (tmp_path / "peers.png").read_bytes().startswith(b"\x89PNG")
