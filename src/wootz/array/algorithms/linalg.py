"""Linear algebra on stacks of matrices, which lie in the last two axes.

Integers are taken as floats, and 16-bit floats are worked in float32. `solve`, `inv` and `cholesky`
wait for the device, so that they can raise NumPy's `LinAlgError`.
"""

from __future__ import annotations

import math
import operator
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from wootz.array import manipulation
from wootz.array.algorithms import products, statistics
from wootz.array.algorithms.elimination import eliminate, substitute
from wootz.array.algorithms.norms import matrix_norm, matrix_rank, norm, svdvals, vector_norm
from wootz.array.algorithms.products import matmul, tensordot, vecdot
from wootz.array.algorithms.statistics import inexact, widened
from wootz.array.core import Array, allocate
from wootz.array.creation import zeros
from wootz.array.engine import layouts
from wootz.array.engine.operands import as_array, as_arrays
from wootz.array.engine.precision import require_supported
from wootz.array.manipulation import matrix_transpose, moveaxis
from wootz.array.mapping import apply
from wootz.dtypes import DType, bool_, real_part
from wootz.language import small
from wootz.language.elementwise import ldexp, log, sqrt, where
from wootz.language.threads import Const, index
from wootz.launch.kernel import kernel

__all__ = [
    "LinAlgError",
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "inv",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "norm",
    "outer",
    "slogdet",
    "solve",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


def _square(given: Any) -> Array:
    x = as_array(given)
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise LinAlgError(
            f"the last two axes must hold a square matrix, but the shape is {x.shape}"
        )
    require_supported(x.dtype, x.device)
    return x


class _System:
    """Copies of matrices to eliminate, with room beside each for `extra` right-hand sides."""

    def __init__(self, a: Array, batch: tuple[int, ...], extra: int, dtype: DType) -> None:
        size = a.shape[-1]
        self.dtype = inexact(dtype, a.device)
        self.work = allocate((math.prod(batch), size + extra, size), widened(self.dtype), a.device)
        whole = self.work.reshape(*batch, size + extra, size).mT
        self.left, self.right = whole[..., :size], whole[..., size:]
        self.left[...] = a

    def require(self, is_sound: Any, otherwise: str) -> None:
        """Wait, and check each pivot."""
        if not statistics.reduced("all", is_sound, [diagonal(self.left)]):
            raise LinAlgError(otherwise)

    def solved(self) -> Array:
        eliminate(self.work)
        substitute(self.work)
        solutions = self.right.astype(self.dtype)
        self.require(bool_, "Singular matrix")
        return solutions


def solve(x1: Any, x2: Any, /) -> Array:
    """The `x` for which `x1 @ x` is `x2`: one vector, or a stack of matrices."""
    a, b = as_arrays(x1, x2)
    a, right = _square(a), b[:, None] if b.ndim == 1 else b
    if b.ndim < 1 or right.shape[-2] != a.shape[-1]:
        raise ValueError(f"solve: the shapes {a.shape} and {b.shape} do not match")
    batch = layouts.broadcast_shapes(a.shape[:-2], right.shape[:-2])
    system = _System(a, batch, right.shape[-1], products.common_type(a, b))
    system.right[...] = right
    return system.solved()[..., 0] if b.ndim == 1 else system.solved()


def inv(x: Any, /) -> Array:
    """The inverse."""
    x = _square(x)
    system = _System(x, x.shape[:-2], x.shape[-1], x.dtype)
    system.right[...] = _identity(x.shape[-1:] * 2, system.work)
    return system.solved()


def _identity(shape: tuple[int, ...], like: Array) -> Array:
    result = zeros(shape, like.dtype, device=like.device, storage=like.storage)
    result.reshape(math.prod(shape[:-2]), shape[-1] ** 2)[:, :: shape[-1] + 1] = 1
    return result


def det(x: Any, /) -> Array:
    """The determinant."""
    return _determinants(_square(x))[0]


def slogdet(x: Any, /) -> SlogdetResult:
    """The determinant's sign, and the logarithm of its magnitude, which does not overflow."""
    return SlogdetResult(*_determinants(_square(x))[1:])


def _determinants(x: Array) -> list[Array]:
    system = _System(x, x.shape[:-2], 0, x.dtype)
    pivots, count = eliminate(system.work), len(system.work)
    kinds = system.dtype, system.dtype, real_part(system.dtype)
    results = [allocate((count,), dtype, x.device, x.storage) for dtype in kinds]
    _multiply_pivots(system.work, pivots, *results, grid=count)
    return [result.reshape(x.shape[:-2]) for result in results]


@kernel(boundscheck=False)
def _multiply_pivots(work: Any, pivots: Any, value: Any, sign: Any, logarithm: Any) -> None:
    """The product is kept as a fraction and a power of two, so that only its end can overflow."""
    m, fraction, exponent = index(), work.dtype(1), 0
    for k in range(work.shape[2]):
        pivot = work[m, k, k]
        fraction, shift = _split(fraction * _split(where(pivots[m, k] == k, pivot, -pivot))[0])
        exponent += shift + _split(pivot)[1]
    value[m] = _scaled(fraction, exponent) + 0
    sign[m] = fraction / abs(fraction) if fraction else 0
    logarithm[m] = log(abs(fraction)) + fraction.real.dtype(exponent) * math.log(2)


def _split(z: Any) -> tuple[Any, Any]:
    exponent = int(np.frexp(max(abs(z.real), abs(z.imag)))[1]) - 1
    return _scaled(z, -exponent), exponent


def _scaled(z: Any, exponent: Any) -> Any:
    real = ldexp(z.real, exponent)
    return z.dtype(complex(real, ldexp(z.imag, exponent))) if z.dtype.kind == "c" else real


def cholesky(x: Any, /, *, upper: bool = False) -> Array:
    """The lower triangular `L` with `L @ conj(L).mT == x`, or with `upper` its conjugate transpose.

    Only that triangle of `x` is read.
    """
    x = _square(x)
    system = _System(x.mT if upper else x, x.shape[:-2], 0, x.dtype)
    work = system.work
    _make_hermitian(work, grid=work.shape)
    eliminate(work, pivoting=False)
    factor = allocate(work.shape, system.dtype, x.device, x.storage)
    _scale_columns(work, factor, bool(upper), grid=work.shape)
    system.require(_is_not_negative, "Matrix is not positive definite")
    return factor.reshape(x.shape)


def _is_not_negative(pivot: Any) -> Any:
    return not pivot.real <= 0


@kernel(boundscheck=False)
def _make_hermitian(work: Any) -> None:
    m, j, i = index(3)
    if i <= j:
        work[m, j, i] = work[m, i, j].conjugate() if i < j else work[m, j, j].real


@kernel(boundscheck=False)
def _scale_columns(work: Any, factor: Any, upper: Const) -> None:
    """Elimination left `L D Lᴴ`, where L has ones on its diagonal."""
    m, row, column = index(3)
    j, i = (row, column) if upper else (column, row)
    root = sqrt(work[m, j, j].real)
    factor[m, row, column] = work[m, j, i] * root if i > j else where(i == j, root, 0)


def matrix_power(x: Any, n: int, /) -> Array:
    """`x` multiplied by itself `n` times; for a negative `n`, its inverse."""
    x, n = _square(x), operator.index(n)
    if n == 0:
        return _identity(x.shape, x)
    square, result = inv(x) if n < 0 else x.copy(), None
    for bit, digit in enumerate(reversed(f"{abs(n):b}")):
        square = matmul(square, square) if bit else square
        if digit == "1":
            result = square if result is None else matmul(result, square)
    assert result is not None
    return result


def diagonal(x: Any, /, *, offset: int = 0) -> Array:
    """The diagonal of each matrix, or the one that lies `offset` above it."""
    return manipulation.diagonal(x, offset, -2, -1)


def trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Any:
    """The sum of `diagonal`."""
    return statistics.sum(diagonal(x, offset=offset), -1, dtype)


def outer(x1: Any, x2: Any, /) -> Any:
    """The matrix of the products of each element of one vector with each of another."""
    a, b = as_arrays(x1, x2)
    if (a.ndim, b.ndim) != (1, 1):
        raise ValueError(f"outer: two vectors are needed, not shapes {a.shape} and {b.shape}")
    return products.outer(a, b)


def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> Array:
    """The cross products of the vectors of 3 that lie along `axis`."""
    given = as_arrays(x1, x2)
    a, b = (moveaxis(x, axis, -1) for x in given)
    if (a.shape[-1], b.shape[-1]) != (3, 3):
        shapes = " and ".join(str(x.shape) for x in given)
        raise ValueError(f"cross: the shapes {shapes} must both have 3 along axis {axis}")
    return moveaxis(apply(_cross, [x[..., k] for x in (a, b) for k in range(3)]), -1, axis)


def _cross(*components: Any) -> Any:
    return small.cross(components[:3], components[3:])
