"""The rotations of `wootz.numpy.jacobi`, with a group for each matrix."""

from __future__ import annotations

import math

from wootz.array.core import Array
from wootz.language import group, simd
from wootz.language.elementwise import rsqrt, sqrt
from wootz.launch.kernel import kernel
from wootz.numpy.elements import squared_magnitude
from wootz.numpy.jacobi import MAX_SWEEPS, rotation, tolerance_of
from wootz.operands import Tensor


def orthogonalised(x: Array) -> Array:
    work = x.copy().reshape(math.prod(x.shape[:-2]), *x.shape[-2:])
    size = simd.size if x.shape[-2] <= 4 or x.device.name == "cpu" else 256
    _sweep(work, tolerance_of(x), groups=len(work), group_size=size)
    return work.reshape(x.shape)


@kernel(boundscheck=False)
def _sweep(work: Tensor, tolerance: float) -> None:
    """The rows meet as in a round-robin tournament, and a SIMD-group takes each pair."""
    a = work[group.index()]
    rounds = len(a) - 1 | 1
    for _ in range(MAX_SWEEPS):
        has_turned = False
        for round in range(rounds):
            for k in range(simd.index(), (rounds + 1) // 2, group.size() // simd.size):
                p, q = (round + k) % rounds, (round - k) % rounds if k else rounds
                if q < len(a):
                    has_turned |= _rotate(a[p], a[q], tolerance)
            group.barrier()
        if not group.any(has_turned):
            break


def _rotate(x: Tensor, y: Tensor, tolerance: float) -> bool:
    own = range(simd.lane(), len(x), simd.size)
    xx = simd.sum(sum(squared_magnitude(x[i]) for i in own))
    yy = simd.sum(sum(squared_magnitude(y[i]) for i in own))
    xy = simd.sum(sum(x[i].conjugate() * y[i] for i in own))
    if not abs(xy) > tolerance * sqrt(xx) * sqrt(yy):
        return False
    tangent = rotation(xx, yy, abs(xy))
    cosine = rsqrt(1 + tangent * tangent)
    sine = xy / abs(xy) * (cosine * tangent)
    for i in own:
        x[i], y[i] = cosine * x[i] - sine.conjugate() * y[i], sine * x[i] + cosine * y[i]
    return bool(tangent != 0)
