"""Gaussian elimination with partial pivoting.

One thread's matrix is eliminated a number at a time, and if it is singular gives infinities and
NaNs. Any other is eliminated a column at a time, by Gauss and Jordan's method on whole arrays.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from numpy.linalg import LinAlgError

from wootz.dtypes import as_dtype, float32, real_part
from wootz.language.elementwise import log, sign, sqrt, where
from wootz.language.jvp_rules import smooth_if
from wootz.language.matrices import mat
from wootz.language.threads import local_array
from wootz.numpy import primitives, reductions
from wootz.numpy.axes import broadcast_shapes
from wootz.numpy.creation import tril
from wootz.numpy.dispatch import array_function
from wootz.numpy.elements import cast, inexact, inexact_type
from wootz.numpy.joining import concat
from wootz.numpy.primitives import (
    by_library,
    common_type,
    has_library,
    iota,
    is_known,
    is_thread_local,
)
from wootz.numpy.reducers import widened
from wootz.numpy.shapes import broadcast_to
from wootz.numpy.sorting import argmax
from wootz.operands import Tensor

_MAX_UNROLLED = 4
"""A larger matrix is eliminated by loops over memory, since unrolled code grows as the cube."""
_HEAVY = 1 << 15
"""Multiplications, from which on a host function calls the library."""

_SINGULAR = "cannot differentiate `det` at this singular matrix"


@array_function
def determinant(x: Tensor, /) -> Tensor:
    matrix = inexact(x)
    if not is_thread_local(matrix):
        dtype = as_dtype(matrix.dtype)
        if _is_heavy(x):
            return by_library(determinant, x.shape[:-2], (dtype,), x)[0]
        return cast(_by_columns(cast(matrix, widened(dtype)))[1], dtype)
    size, a = len(matrix), _widened(matrix)
    if size == 2:
        result = _minor(a, 0, 0, 1)
    elif size == 3:
        result = a[0, 0] * _minor(a, 1, 1, 2) - a[0, 1] * _minor(a, 1, 0, 2)
        result += a[0, 2] * _minor(a, 1, 0, 1)
    else:
        rows = _workspace(a)
        result = _eliminate(rows, size, size)
        for k in _steps(size, 0, size):
            result *= rows[k][k]
        # Elimination skips what lies below a zero pivot, and its derivative would too.
        result = smooth_if(all(rows[k][k] != 0 for k in range(size - 1)), result, _SINGULAR)
    return type(matrix[0, 0])(result)


@array_function
def solution(a: Tensor, b: Tensor, /) -> Tensor:
    """The matrices `x` for which `a @ x` is `b`."""
    matrix, size, width = inexact(a), a.shape[-1], a.shape[-1] + b.shape[-1]
    if not (is_thread_local(matrix) and is_thread_local(b)):
        dtype, batch = common_type(matrix, b), broadcast_shapes(a.shape[:-2], b.shape[:-2])
        if _is_heavy(a):
            return by_library(solution, batch + b.shape[-2:], (dtype,), a, b)[0]
        sides = [broadcast_to(x, batch + x.shape[-2:]) for x in (matrix, b)]
        solved, _, pivots = _by_columns(concat(sides, -1, dtype=widened(dtype)))
        if not reductions.all(pivots != 0):
            raise LinAlgError("Singular matrix")
        return cast(solved[..., size:], dtype)
    one = type(matrix[0, 0] * b[0, 0])(1)
    rows = _workspace(_widened(matrix * one), _widened(b * one))
    _eliminate(rows, size, width)
    for j in _steps(size, size, width):
        for k in _steps(size, size - 1, -1, -1):
            rows[k][j] /= rows[k][k]
            for i in _steps(size, 0, k):
                rows[i][j] -= rows[i][k] * rows[k][j]
    return mat(*[[type(one)(rows[i][j]) for j in range(size, width)] for i in range(size)])


@array_function
def log_determinant(x: Tensor, /) -> Sequence[Tensor]:
    """The sign of the determinant, and the logarithm of its magnitude."""
    dtype = inexact_type(x)
    if _is_heavy(x):
        return by_library(log_determinant, x.shape[:-2], (dtype, real_part(dtype)), x)
    pivots = _by_columns(cast(x, widened(dtype)))[2]
    signs, logarithms = reductions.prod(sign(pivots), -1), reductions.sum(log(abs(pivots)), -1)
    return cast(signs + 0, dtype), cast(logarithms, real_part(dtype))


@array_function
def cholesky_factor(x: Tensor, upper: bool, /) -> Tensor:
    """Each column is scaled, and its outer product taken from those after it."""
    dtype, size = inexact_type(x), x.shape[-1]
    if _is_heavy(x):
        return by_library(cholesky_factor, x.shape, (dtype,), x, upper)[0]
    work, columns = tril(cast(x.mT if upper else x, widened(dtype))), iota(x, size)
    rows = columns[:, None]
    for k in _steps(size, 0, size) if is_known(size) else range(size):
        pivot = work[..., k, None, k, None].real
        if reductions.any(pivot <= 0):
            raise LinAlgError("Matrix is not positive definite")
        column = where(rows > k, work[..., k, None] / sqrt(pivot), (rows == k) * sqrt(pivot))
        rest = where(columns > k, work - column * column.mT.conj(), work)
        work = where(columns == k, column, rest)
    return cast(work.mT if upper else work, dtype)


def _is_heavy(x: Tensor) -> bool:
    return has_library(x) and x.size * x.shape[-1] >= _HEAVY


def _by_columns(work: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """`work` with its leading square made the identity; that square's determinant; and the pivots
    whose product that is.
    """
    size, dtype = work.shape[-2], as_dtype(work.dtype)
    rows = iota(work, size)[:, None]
    product = primitives.full(work, (*work.shape[:-2], 1, 1), 1, dtype)
    pivots = primitives.full(work, (*work.shape[:-2], size, 1), 1, dtype)
    for k in range(size):
        sizes = where(rows < k, -1, _magnitude(work[..., k, None]))
        is_pivot = rows == argmax(sizes, -2, keepdims=True)
        chosen = reductions.sum(where(is_pivot, work, 0), -2, keepdims=True)
        work = where(is_pivot, work[..., k, None, :], work)
        pivot = chosen[..., k, None]
        signed = where(is_pivot[..., k, None, :], pivot, -pivot)
        product, pivots = product * signed, where(rows == k, signed, pivots)
        scaled = chosen / where(pivot == 0, 1, pivot)
        work = where(rows == k, scaled, work - work[..., k, None] * scaled)
    was_regular = reductions.all((pivots != 0) | (rows == size - 1), -2, keepdims=True)
    product = primitives.map(lambda holds, x: smooth_if(holds, x, _SINGULAR), was_regular, product)
    return work, (product[..., 0, 0] if work.ndim > 2 else product[0, 0]) + 0, pivots[..., 0]


def _eliminate(rows: Tensor, size: int, width: int) -> Any:
    """Gaussian elimination with partial pivoting; gives the sign of the permutation.

    Each larger pivot is swapped in as it is met, so that no index depends on the data.
    """
    sign = 1
    for k in _steps(size, 0, size):
        for i in _steps(size, k + 1, size):
            if _magnitude(rows[i][k]) > _magnitude(rows[k][k]):
                sign = -sign
                for j in _steps(size, k, width):
                    rows[i][j], rows[k][j] = rows[k][j], rows[i][j]
        pivot = where(rows[k][k] == 0, 1, rows[k][k])  # Below a zero pivot, all is zero already.
        for i in _steps(size, k + 1, size):
            factor = rows[i][k] / pivot
            for j in _steps(size, k + 1, width):
                rows[i][j] -= factor * rows[k][j]
    return sign


def _workspace(matrix: Tensor, beside: Tensor | None = None) -> Any:
    """Rows that can be assigned to: those of `matrix`, each followed by one of `beside`."""
    size, extra = len(matrix), 0 if beside is None else beside.shape[1]
    if size <= _MAX_UNROLLED:
        return [[*matrix[i], *(() if beside is None else beside[i])] for i in range(size)]
    rows = local_array((size, size + extra), matrix.dtype)
    rows[:, :size] = matrix
    if extra:
        rows[:, size:] = beside
    return rows


def _steps(size: int, *bounds: int) -> Sequence[int]:
    """A range, as a tuple where the loop over it is to be unrolled."""
    return tuple(range(*bounds)) if size <= _MAX_UNROLLED else range(*bounds)


def _minor(a: Tensor, row: int, left: int, right: int) -> Tensor:
    return a[row, left] * a[row + 1, right] - a[row, right] * a[row + 1, left]


def _magnitude(z: Tensor) -> Tensor:
    return abs(z.real) + abs(z.imag)


def _widened(x: Tensor) -> Tensor:
    """`x` in at least 32 bits. On the host it is made typed, to divide by zero as in a kernel."""
    if x.itemsize == 2:
        return x.astype(float32)
    return x.astype(x.dtype) if getattr(x, "weak", False) else x
