"""The tensor operations. Their libraries are loaded at the first call."""

import functools
import importlib
import warnings
from typing import Any

import numpy as np

from tokendraw._frameworks import to_array
from tokendraw._request import Array


@functools.cache
def _native() -> Any:
    try:
        return importlib.import_module("tokendraw._ops")
    except ImportError as error:
        raise ImportError(
            "the tensor operations need OpenBLAS and LAPACKE, and with CUDA cuBLAS and cuSOLVER, "
            f"both when tokendraw is built and when it runs: {error}"
        ) from error


def _numbers(field: str, values: Any) -> Any:
    """An array as it is, and nested lists as float64."""
    if hasattr(values, "__dlpack__"):
        return values
    array = to_array(field, values)
    return array.astype(np.float64) if array.dtype.kind in "iu" else array


def cholesky(a: Any, upper: bool = False, *, stream: object = None) -> tuple[Any, Any]:
    """Factors each matrix of `a`, [..., n, n], as L L^T, or with `upper` as U^T U.

    Returns the factors and `info`: for each matrix 0, or its failing pivot, counted from 1.
    """
    factor, info = _native().cholesky(_numbers("a", a), upper, stream)
    return factor, info


def triangular_solve(
    a: Any,
    b: Any,
    left: bool = True,
    upper: bool = True,
    transpose: bool = False,
    unit_diagonal: bool = False,
    *,
    stream: object = None,
) -> Any:
    """The x of a x = b, or without `left` of x a = b. `b` has a matrix or a vector for each `a`."""
    return _native().triangular_solve(
        _numbers("a", a), _numbers("b", b), left, upper, transpose, unit_diagonal, stream
    )


def fill_gaussian(
    out: Array, mean: float = 0.0, deviation: float = 1.0, *, seed: int, stream: object = None
) -> Any:
    """Fills a contiguous float32 or float64 array, and returns it."""
    _native().gaussian(out, mean, deviation, seed, stream)
    return out


def fill_uniform(
    out: Array, min: float = 0.0, max: float = 1.0, *, seed: int, stream: object = None
) -> Any:
    """Fills a contiguous float32 or float64 array from [min, max), and returns it."""
    _native().uniform(out, min, max, seed, stream)
    return out


def assert_true(
    condition: Any, message: str, only_warn: bool = False, *, stream: object = None
) -> Any:
    """Returns a copy of a bool array. Waits for the stream.

    A false element raises AssertionError with `message`, or with `only_warn` a RuntimeWarning.
    """
    flags = condition if hasattr(condition, "__dlpack__") else to_array("condition", condition)
    copy, warning = _native().assert_true(flags, str(message), only_warn, stream)
    if warning is not None:
        warnings.warn(warning, RuntimeWarning, stacklevel=2)
    return copy
