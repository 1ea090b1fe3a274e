"""Linear algebra on vectors and matrices, in and out of kernels.

Integers are taken as floats, and 16-bit floats are worked in float32. A singular matrix gives
infinities and NaNs, as a division by zero does.
"""

from __future__ import annotations

from typing import Any

from wootz.dtypes import float32
from wootz.language import reductions
from wootz.language.elementwise import Elementwise, sqrt, where
from wootz.language.generic import generic
from wootz.language.slopes import smooth_if
from wootz.language.small import mat, vec
from wootz.language.threads import local_array

__all__ = ["det", "inv", "norm", "outer", "solve"]

_MAX_UNROLLED = 4
"""A larger matrix is eliminated by loops over memory, since unrolled code grows as the cube."""

_multiply = Elementwise("multiply")


@generic(name="linalg.norm")
def norm(x: Any) -> Any:
    """The Euclidean length of a vector, or the Frobenius norm of a matrix."""
    value = _inexact(x)
    wide = _widened(value)
    length = sqrt(reductions.sum((wide * wide.conjugate()).real))
    return type(_first(value).real)(length)


@generic(name="linalg.outer")
def outer(a: Any, b: Any) -> Any:
    """The matrix of the products of each component of `a` with each of `b`."""
    return vec(a)[:, None] * vec(b)


@generic(name="linalg.det")
def det(m: Any) -> Any:
    """The determinant."""
    matrix = _square(m)
    size, a = len(matrix), _widened(matrix)
    if size == 2:
        result = _minor(a, 0, 0, 1)
    elif size == 3:
        result = a[0, 0] * _minor(a, 1, 1, 2) - a[0, 1] * _minor(a, 1, 0, 2)
        result += a[0, 2] * _minor(a, 1, 0, 1)
    else:
        rows = _workspace(a, ())
        result = _eliminate(rows, size, size)
        for k in _steps(size, 0, size):
            result *= rows[k][k]
        # Elimination skips what lies below a zero pivot, and its derivative would too.
        is_whole = all(rows[k][k] != 0 for k in range(size - 1))
        result = smooth_if(is_whole, result, "cannot differentiate `det` at this singular matrix")
    return type(_first(matrix))(result)


@generic(name="linalg.inv")
def inv(m: Any) -> Any:
    """The inverse."""
    matrix = _square(m)
    indices = tuple(range(len(matrix)))
    return solve(matrix, mat(*[[int(row == column) for column in indices] for row in indices]))


@generic(name="linalg.solve")
def solve(m: Any, b: Any) -> Any:
    """The `x` for which `m @ x` is the vector or matrix `b`."""
    matrix, right = _square(m), _multiply(b, 1)
    size = len(matrix)
    if len(right) != size:
        raise ValueError(f"the matrix has {size} rows, but the right-hand side has {len(right)}")
    one = type(_first(matrix) * _first(right))(1)
    columns = right[:, None] if right.ndim == 1 else right
    width = size + columns.shape[1]

    rows = _workspace(_widened(matrix * one), _widened(columns * one))
    _eliminate(rows, size, width)
    for j in _steps(size, size, width):
        for k in _steps(size, size - 1, -1, -1):
            rows[k][j] /= rows[k][k]
            for i in _steps(size, 0, k):
                rows[i][j] -= rows[i][k] * rows[k][j]
    x = mat(*[[type(one)(rows[i][j]) for j in range(size, width)] for i in range(size)])
    return x[:, 0] if right.ndim == 1 else x


def _eliminate(rows: Any, size: int, width: int) -> Any:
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


def _workspace(matrix: Any, beside: Any) -> Any:
    """Rows that can be assigned to: those of `matrix`, each followed by one of `beside`."""
    size, extra = len(matrix), beside.shape[1] if len(beside) else 0
    if size <= _MAX_UNROLLED:
        return [[*matrix[i], *(beside[i] if extra else ())] for i in range(size)]
    rows = local_array((size, size + extra), matrix.dtype)
    rows[:, :size] = matrix
    if extra:
        rows[:, size:] = beside
    return rows


def _steps(size: int, *bounds: Any) -> Any:
    """A range, as a tuple where the loop over it is to be unrolled."""
    return tuple(range(*bounds)) if size <= _MAX_UNROLLED else range(*bounds)


def _minor(a: Any, row: int, left: int, right: int) -> Any:
    return a[row, left] * a[row + 1, right] - a[row, right] * a[row + 1, left]


def _magnitude(z: Any) -> Any:
    return abs(z.real) + abs(z.imag)


def _square(m: Any) -> Any:
    matrix = _inexact(m)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"a square matrix is needed here, not one of shape {matrix.shape}")
    return matrix


def _inexact(x: Any) -> Any:
    return _multiply(x, 1.0)


def _widened(x: Any) -> Any:
    """`x` in at least 32 bits. On the host it is made typed, to divide by zero as in a kernel."""
    if x.itemsize == 2:
        return x.astype(float32)
    return x.astype(x.dtype) if getattr(x, "weak", False) else x


def _first(x: Any) -> Any:
    return x[(0,) * x.ndim]
