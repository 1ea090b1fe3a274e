"""Comparisons of whole arrays."""

from __future__ import annotations

from typing import Any

from wootz.language.elementwise import isfinite, isnan
from wootz.numpy import reductions
from wootz.numpy.axes import has_items
from wootz.numpy.dispatch import array_function
from wootz.numpy.primitives import as_array, as_arrays
from wootz.operands import ArrayLike, Tensor

__all__ = ["allclose", "array_equal", "isclose"]


@array_function
def isclose(
    a: ArrayLike, b: ArrayLike, /, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Where `a` is within `atol + rtol * abs(b)` of `b`."""
    if has_items(a) and has_items(b):
        a, b = as_arrays(a, b)
    x, y = [as_array(v) if has_items(v) else v for v in (a, b)]
    return is_near(x, y, rtol, atol, bool(equal_nan))


@array_function
def is_near(a: Any, b: Any, rtol: float, atol: float, equal_nan: bool, /) -> object:
    is_within = abs(a - b * 1.0) <= atol + rtol * abs(b * 1.0)
    return (is_within & isfinite(b)) | (a == b) | (equal_nan & isnan(a) & isnan(b))


@array_function
def allclose(
    a: ArrayLike, b: ArrayLike, /, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds everywhere."""
    return bool(reductions.all(isclose(a, b, rtol, atol, equal_nan)))


@array_function
def array_equal(a: ArrayLike, b: ArrayLike, /, equal_nan: bool = False) -> bool:
    """Whether two arrays have one shape and equal elements."""
    x, y = as_arrays(a, b)
    if x.shape != y.shape:
        return False
    return bool(reductions.all((x == y) | ((x != x) & (y != y)) if equal_nan else x == y))
