"""Singular values, by rotating pairs of rows until all are orthogonal (Hestenes, 1958)."""

from __future__ import annotations

from wootz.dtypes import as_dtype
from wootz.language.datatypes import finfo
from wootz.language.derivatives import stop_gradient
from wootz.language.elementwise import copysign, hypot, rsqrt, sqrt, where
from wootz.numpy import reductions
from wootz.numpy.dispatch import array_function
from wootz.numpy.elements import squared_magnitude
from wootz.numpy.indexing import take
from wootz.numpy.primitives import by_library, has_library, iota
from wootz.operands import Tensor

MAX_SWEEPS = 60
"""Convergence is quadratic, and takes about ten."""


def tolerance_of(x: Tensor) -> float:
    """The cosine of two rows that count as orthogonal."""
    return finfo(x.dtype).eps * float(sqrt(float(x.shape[-1])))


def rotation(xx: Tensor, yy: Tensor, size: Tensor) -> Tensor:
    """The tangent that parts two rows, from their squares and the `size` of their product."""
    slant = (yy - xx) / (2 * size)
    return copysign(1 / (abs(slant) + hypot(1, slant)), slant)


@array_function
def orthogonalised(x: Tensor, /) -> Tensor:
    """Matrices whose rows have the singular values of those in `x` as their lengths.

    All the pairs of a round turn at once. The lengths are stationary in the angles, so those have
    no part in a derivative.
    """
    if has_library(x):
        return by_library(orthogonalised, x.shape, (as_dtype(x.dtype),), x)[0]
    count, tolerance = x.shape[-2], tolerance_of(x)
    own = iota(x, count)
    for _ in range(MAX_SWEEPS):
        has_turned = False
        for round in range(count):
            partner = (round - own) % count
            other, is_first = take(x, partner, -2), own < partner
            xx = stop_gradient(reductions.sum(squared_magnitude(x), -1))
            yy, xy = take(xx, partner, -1), stop_gradient(reductions.sum(x.conj() * other, -1))
            # Both rows of a pair must turn by one angle, however their sums were rounded.
            xy = where(is_first, xy, take(xy, partner, -1).conj())
            turns = (abs(xy) > tolerance * (sqrt(xx) * sqrt(yy))) & (own != partner)
            size = where(turns, abs(xy), 1)
            tangent = where(is_first, rotation(xx, yy, size), -rotation(yy, xx, size))
            tangent = where(turns, tangent, 0)
            cosine, slope = rsqrt(1 + tangent * tangent), xy.conj() / size * tangent
            x = cosine[..., None] * (x - slope[..., None] * other)
            has_turned |= bool(reductions.any(tangent != 0))
        if not has_turned:
            break
    return x
