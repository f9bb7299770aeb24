import importlib.util
import itertools
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from arrays import listed, tensor_of

import tokendraw as td

built = pytest.mark.skipif(
    importlib.util.find_spec("tokendraw._ops") is None, reason="needs tokendraw::ops"
)
each_type = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def positive_definite(dtype, *batch, n=5):
    roots = np.random.default_rng(0).standard_normal((*batch, n, n))
    return (roots @ roots.swapaxes(-1, -2) + n * np.eye(n)).astype(dtype)


def on_host(array):
    return tensor_of(array).cpu().numpy()


def assert_close(array, expected):
    np.testing.assert_allclose(array, expected, rtol=0, atol=200 * np.finfo(array.dtype).eps)


def test_sampling_needs_no_vendor_library():
    job = """
import sys, numpy as np, tokendraw as td
td.sample(np.zeros((1, 4), np.float32))
assert "tokendraw._ops" not in sys.modules and "liblapacke" not in open("/proc/self/maps").read()
sys.modules["tokendraw._ops"] = None
td.cholesky([[1]])
"""
    result = subprocess.run([sys.executable, "-c", job], capture_output=True, text=True)
    assert "ImportError: the tensor operations need OpenBLAS" in result.stderr


@built
@each_type
@pytest.mark.parametrize("batch", [(), (2, 3), (0,)])
def test_cholesky_equals_numpys(kind, dtype, batch):
    a = positive_definite(dtype, *batch)
    for upper in (False, True):
        factor, info = td.cholesky(kind(a), upper)
        assert isinstance(factor, kind.type)
        assert (on_host(factor).dtype, on_host(info).shape) == (dtype, batch)
        assert not on_host(info).any()
        lower = np.linalg.cholesky(a)
        assert_close(on_host(factor), lower.swapaxes(-1, -2) if upper else lower)


@built
def test_cholesky_names_the_failing_pivot(kind):
    _, info = td.cholesky(kind([[[4, 2], [2, 3]], [[np.nan, 0], [0, 1]], [[1, 2], [2, 1]]]))
    assert listed(info) == [0, 1, 2]


@built
@each_type
def test_solutions_leave_no_residual(kind, dtype):
    a = positive_definite(dtype, 3) / 5
    for left, upper, transpose, unit in itertools.product([False, True], repeat=4):
        b = np.random.default_rng(1).random((3, 5, 2) if left else (3, 2, 5)).astype(dtype)
        x = on_host(td.triangular_solve(kind(a), kind(b), left, upper, transpose, unit))
        used = np.triu(a) if upper else np.tril(a)
        if unit:
            used[:, range(5), range(5)] = 1
        used = used.swapaxes(1, 2) if transpose else used
        assert_close(used @ x if left else x @ used, b)


@built
def test_lists_and_strided_arrays_are_taken(device):
    rows, b = [[1, 1, 1], [0, 2, 1], [0, 0, -1]], [0, -9, 5]
    assert td.triangular_solve(rows, b).tolist() == [7, -2, -5]
    a, b = (torch.tensor(values, dtype=torch.float32, device=device) for values in (rows, b))
    assert td.triangular_solve(a.T, b, upper=False, transpose=True).tolist() == [7, -2, -5]


@built
@each_type
def test_fills_follow_their_laws_and_their_seeds(kind, dtype):
    def filled(fill, *law, seed=1):
        out = kind(np.zeros((3, 3331), dtype))
        assert fill(out, *law, seed=seed) is out
        return on_host(out)

    normal, flat = filled(td.fill_gaussian, 3, 2), filled(td.fill_uniform, -1, 5)
    assert (normal.mean(), normal.std()) == pytest.approx((3, 2), abs=0.08)
    assert (flat.mean(), flat.std()) == pytest.approx((2, 3**0.5), abs=0.08)
    assert -1 <= flat.min() < flat.max() < 5
    assert np.array_equal(filled(td.fill_gaussian, 3, 2), normal)
    assert not np.array_equal(filled(td.fill_gaussian, 3, 2, seed=2**64 - 1), normal)


@built
def test_a_false_element_raises_or_warns(kind):
    with pytest.raises(AssertionError, match="out of tune"):
        td.assert_true(kind([True, False, True]), "out of tune")
    with pytest.warns(RuntimeWarning, match="off key"):
        copy = td.assert_true(kind([True, False, True]), "off key", only_warn=True)
    assert listed(copy) == [True, False, True]
    with warnings.catch_warnings(action="error"):
        assert listed(td.assert_true(kind([[True]]), "fine", only_warn=True)) == [[True]]


@built
def test_bad_arguments_are_refused(kind):
    square = kind([[1.0]])
    for text, call in [
        ("a must have shape", lambda: td.cholesky(kind([1.0]))),
        ("a must be fp32 or fp64", lambda: td.cholesky(kind([[1]]))),
        ("a must be an array", lambda: td.cholesky(None)),
        ("upper", lambda: td.cholesky(square, "yes")),
        ("b must be fp32", lambda: td.triangular_solve(square, kind(np.ones(1)))),
        ("b must have", lambda: td.triangular_solve(square, kind([1.0, 2.0]))),
        ("deviation", lambda: td.fill_gaussian(square, 0, -1, seed=1)),
        ("min must be below max", lambda: td.fill_uniform(square, 1, 1, seed=1)),
        ("seed", lambda: td.fill_uniform(square, seed=None)),
        ("contiguous", lambda: td.fill_uniform(np.zeros(4)[::2], seed=1)),
        ("condition must hold bool", lambda: td.assert_true(square, "")),
    ]:
        with pytest.raises((ValueError, TypeError), match=text):
            call()


@built
def test_threads_and_streams_take_turns(device):
    a = torch.tensor(positive_definite(np.float64, 64, n=48), device=device)
    inputs = [a * scale**2 for scale in (1, 2, 3, 4)]
    expected = np.linalg.cholesky(on_host(a))  # Reading it also waits for the inputs.

    def factor(matrices):
        with torch.cuda.stream(torch.cuda.Stream() if device == "cuda" else None):
            return [on_host(each) for each, _ in [td.cholesky(matrices) for _ in range(5)]]

    with ThreadPoolExecutor(4) as pool:
        for scale, factors in enumerate(pool.map(factor, inputs), 1):
            assert_close(np.array(factors) / scale, np.broadcast_to(expected, (5, *a.shape)))


@built
@pytest.mark.usefixtures("gpu")
def test_a_captured_factorisation_follows_each_replay():
    a = torch.eye(3, device="cuda").repeat(2, 1, 1)
    td.cholesky(a)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        factor, _ = td.cholesky(a)
    a *= 4
    graph.replay()
    assert torch.equal(factor, a / 2)
