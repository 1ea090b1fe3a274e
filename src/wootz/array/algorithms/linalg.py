"""Linear algebra on stacks of matrices, which lie in the last two axes.

Integers are taken as floats, and 16-bit floats are worked in float32. `solve`, `inv` and `cholesky`
wait for the device, so that they can raise NumPy's `LinAlgError`.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.linalg import LinAlgError

from wootz.array.algorithms import statistics
from wootz.array.algorithms.elimination import eliminate, substitute
from wootz.array.core import Array, allocate
from wootz.array.inspection import result_type
from wootz.dtypes import DType, bool_, real_part
from wootz.language.elementwise import ldexp, log, sqrt, where
from wootz.language.threads import Const, index
from wootz.language.tracing import primitive
from wootz.launch.kernel import kernel
from wootz.numpy.axes import broadcast_shapes
from wootz.numpy.elements import inexact_type
from wootz.numpy.linalg import diagonal
from wootz.numpy.reducers import widened
from wootz.operands import Number, Result, ScalarFunction, Tensor
from wootz.places import moved_from


class _System:
    """Copies of matrices to eliminate, with room beside each for `extra` right-hand sides."""

    def __init__(self, a: Array, batch: tuple[int, ...], extra: int, dtype: DType) -> None:
        size = a.shape[-1]
        self.dtype = dtype if dtype.kind in "fc" else inexact_type(a)
        self.work = allocate((math.prod(batch), size + extra, size), widened(self.dtype), a.device)
        whole = self.work.reshape(*batch, size + extra, size).mT
        self.left, self.right = whole[..., :size], whole[..., size:]
        self.left[...] = a

    def require(self, is_sound: ScalarFunction, otherwise: str) -> None:
        """Wait, and check each pivot."""
        if not statistics.reduced("all", is_sound, [diagonal(self.left)]):
            raise LinAlgError(otherwise)

    def solved(self) -> Array:
        eliminate(self.work)
        substitute(self.work)
        solutions = self.right.astype(self.dtype)
        self.require(bool_, "Singular matrix")
        return solutions


@primitive
def solution(a: Array, b: Array) -> Array:
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    system = _System(a, batch, b.shape[-1], result_type(a, b))
    system.right[...] = b
    return system.solved()


def determinant(x: Array) -> Array:
    return determinants(x)[0]


def log_determinant(x: Array) -> tuple[Array, ...]:
    return tuple(determinants(x)[1:])


@primitive
def determinants(x: Array) -> list[Array]:
    system = _System(x, x.shape[:-2], 0, x.dtype)
    pivots, count = eliminate(system.work), len(system.work)
    kinds = system.dtype, system.dtype, real_part(system.dtype)
    results = [allocate((count,), dtype, x.device, x.storage) for dtype in kinds]
    _multiply_pivots(system.work, pivots, *results, grid=count)
    return [result.reshape(x.shape[:-2]) for result in results]


@kernel(boundscheck=False)
def _multiply_pivots(
    work: Result, pivots: Tensor, value: Tensor, sign: Tensor, logarithm: Tensor
) -> None:
    """The product is kept as a fraction and a power of two, so that only its end can overflow."""
    m, fraction, exponent = index(), work.dtype(1), 0
    for k in range(work.shape[2]):
        pivot = work[m, k, k]
        fraction, shift = _split(fraction * _split(where(pivots[m, k] == k, pivot, -pivot))[0])
        exponent += shift + _split(pivot)[1]
    value[m] = _scaled(fraction, exponent) + 0
    sign[m] = fraction / abs(fraction) if fraction else 0
    logarithm[m] = log(abs(fraction)) + fraction.real.dtype(exponent) * math.log(2)


def _split(z: Result) -> tuple[Result, int]:
    exponent = int(np.frexp(max(abs(z.real), abs(z.imag)))[1]) - 1
    return _scaled(z, -exponent), exponent


def _scaled(z: Number, exponent: int) -> Result:
    real = ldexp(z.real, exponent)
    return z.dtype(complex(real, ldexp(z.imag, exponent))) if z.dtype.kind == "c" else real


@primitive
def cholesky_factor(x: Array, upper: bool) -> Array:
    system = _System(x.mT if upper else x, x.shape[:-2], 0, x.dtype)
    work = system.work
    _make_hermitian(work, grid=work.shape)
    eliminate(work, pivoting=False)
    factor = allocate(work.shape, system.dtype, x.device, x.storage)
    _scale_columns(work, factor, upper, grid=work.shape)
    system.require(_is_not_negative, "Matrix is not positive definite")
    return factor.reshape(x.shape)


def _is_not_negative(pivot: Number) -> bool:
    return not pivot.real <= 0


@kernel(boundscheck=False)
def _make_hermitian(work: Tensor) -> None:
    m, j, i = index(3)
    if i <= j:
        work[m, j, i] = work[m, i, j].conjugate() if i < j else work[m, j, j].real


@kernel(boundscheck=False)
def _scale_columns(work: Tensor, factor: Tensor, upper: Const) -> None:
    """Elimination left `L D Lᴴ`, where L has ones on its diagonal."""
    m, row, column = index(3)
    j, i = (row, column) if upper else (column, row)
    root = sqrt(work[m, j, j].real)
    factor[m, row, column] = work[m, j, i] * root if i > j else where(i == j, root, 0)


__getattr__ = moved_from(__name__)
