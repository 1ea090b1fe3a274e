"""Comparisons of whole arrays."""

from __future__ import annotations

from wootz.language.elementwise import isfinite, isnan
from wootz.numpy import reductions
from wootz.numpy.axes import has_items
from wootz.numpy.dispatch import Tensor, array_function
from wootz.numpy.primitives import as_array, as_arrays

__all__ = ["allclose", "array_equal", "isclose"]


@array_function
def isclose(
    a: Tensor, b: Tensor, /, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Where `a` is within `atol + rtol * abs(b)` of `b`."""
    if has_items(a) and has_items(b):
        a, b = as_arrays(a, b)
    a, b = [as_array(x) if has_items(x) else x for x in (a, b)]
    return is_near(a, b, rtol, atol, bool(equal_nan))


@array_function
def is_near(a: Tensor, b: Tensor, rtol: float, atol: float, equal_nan: bool, /) -> Tensor:
    is_within = abs(a - b * 1.0) <= atol + rtol * abs(b * 1.0)
    return (is_within & isfinite(b)) | (a == b) | (equal_nan & isnan(a) & isnan(b))


@array_function
def allclose(
    a: Tensor, b: Tensor, /, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds everywhere."""
    return bool(reductions.all(isclose(a, b, rtol, atol, equal_nan)))


@array_function
def array_equal(a: Tensor, b: Tensor, /, equal_nan: bool = False) -> bool:
    """Whether two arrays have one shape and equal elements."""
    x, y = as_arrays(a, b)
    if x.shape != y.shape:
        return False
    return bool(reductions.all((x == y) | ((x != x) & (y != y)) if equal_nan else x == y))
