"""Singular values, by rotating pairs of columns until all are orthogonal (Hestenes, 1958)."""

from __future__ import annotations

from typing import Any

import numpy as np

from wootz.array.core import Array
from wootz.language import group, simd
from wootz.language.elementwise import copysign, hypot, rsqrt, sqrt
from wootz.launch.kernel import kernel
from wootz.numpy.elements import squared_magnitude

_MAX_SWEEPS = 60
"""Convergence is quadratic, and takes about ten."""


def orthogonalise(work: Array) -> None:
    """Leave the singular values of each matrix as the lengths of its columns, `work[matrix, j]`."""
    batch, columns, rows = work.shape
    size = simd.size if columns <= 4 or work.device.name == "cpu" else 256
    tolerance = float(np.finfo(work.dtype.dtype).eps) * rows**0.5
    _sweep(work, tolerance, groups=batch, group_size=size)


@kernel(boundscheck=False)
def _sweep(work: Any, tolerance: Any) -> None:
    """The columns meet as in a round-robin tournament, and a SIMD-group takes each pair."""
    a = work[group.index()]
    rounds = len(a) - 1 | 1
    for _ in range(_MAX_SWEEPS):
        has_turned = False
        for round in range(rounds):
            for k in range(simd.index(), (rounds + 1) // 2, group.size() // simd.size):
                p, q = (round + k) % rounds, (round - k) % rounds if k else rounds
                if q < len(a):
                    has_turned |= _rotate(a[p], a[q], tolerance)
            group.barrier()
        if not group.any(has_turned):
            break


def _rotate(x: Any, y: Any, tolerance: Any) -> bool:
    own = range(simd.lane(), len(x), simd.size)
    xx = simd.sum(sum(squared_magnitude(x[i]) for i in own))
    yy = simd.sum(sum(squared_magnitude(y[i]) for i in own))
    xy = simd.sum(sum(x[i].conjugate() * y[i] for i in own))
    if not abs(xy) > tolerance * sqrt(xx) * sqrt(yy):
        return False
    slant = (yy - xx) / (2 * abs(xy))
    tangent = copysign(1 / (abs(slant) + hypot(1, slant)), slant)
    cosine = rsqrt(1 + tangent * tangent)
    sine = xy / abs(xy) * (cosine * tangent)
    for i in own:
        x[i], y[i] = cosine * x[i] - sine.conjugate() * y[i], sine * x[i] + cosine * y[i]
    return bool(tangent != 0)
