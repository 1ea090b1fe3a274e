"""`wz.linalg`: linear algebra on the matrices in an array's last two axes.

Integers are taken as floats, and 16-bit floats are worked in float32.
"""

from __future__ import annotations

import math
import operator
from typing import NamedTuple

from numpy.linalg import LinAlgError

from wootz.dtypes import DType, as_dtype, real_part
from wootz.language.datatypes import finfo
from wootz.language.derivatives import stop_gradient
from wootz.language.elementwise import sqrt, where
from wootz.numpy import elimination, products, reductions, shapes
from wootz.numpy.axes import has_items, read_axes
from wootz.numpy.dispatch import Axes, DTypeLike, Shape, Takes, array_function, compile_time
from wootz.numpy.elements import cast, inexact, inexact_type, squared_magnitude
from wootz.numpy.jacobi import orthogonalised
from wootz.numpy.primitives import as_array, as_arrays, iota, steps
from wootz.numpy.products import cross, matmul, tensordot, vecdot
from wootz.numpy.reducers import widened
from wootz.numpy.shapes import expand_dims, matrix_transpose, moveaxis
from wootz.numpy.sorting import sort
from wootz.operands import ArrayLike, Result, Tensor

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


@array_function(name="linalg.diagonal")
def diagonal(x: ArrayLike, /, *, offset: int = 0) -> Tensor:
    """The diagonal of each matrix, or the one that lies `offset` above it."""
    return shapes.diagonal(x, offset, -2, -1)


@array_function(name="linalg.trace")
def trace(x: ArrayLike, /, *, offset: int = 0, dtype: DTypeLike = None) -> Tensor:
    """The sum of `diagonal`."""
    return products.trace(x, offset, -2, -1, dtype)


@array_function(name="linalg.outer", takes=Takes.ARRAYS)
def outer(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """The matrix of the products of each element of one vector with each of another."""
    a, b = as_arrays(x1, x2)
    if (a.ndim, b.ndim) != (1, 1):
        raise ValueError(f"outer: two vectors are needed, not shapes {a.shape} and {b.shape}")
    return products.outer(a, b)


# Norms


@array_function(name="linalg.vector_norm")
def vector_norm(
    x: ArrayLike, /, *, axis: Axes | None = None, keepdims: bool = False, ord: float | None = 2
) -> Tensor:
    """`sum(abs(x) ** ord) ** (1 / ord)` over `axis`. An `ord` of 0 counts what is not zero."""
    x = as_array(x)
    return p_norm(x, read_axes(axis, x.ndim), keepdims, _order(ord))


@compile_time("`ord`")
def _order(ord: float | str | None) -> float:
    if isinstance(ord, str):
        raise ValueError(f"invalid norm order {ord!r} for vectors")
    return 2 if ord is None else float(ord)


@array_function
def p_norm(x: Tensor, axes: Shape, keepdims: bool, order: float, /) -> Tensor:
    x = as_array(inexact(x))
    dtype: DType = as_dtype(x.dtype)
    wide = cast(x, widened(dtype))
    if order == 2:
        found = sqrt(reductions.sum(squared_magnitude(wide), axes, keepdims=keepdims))
    elif order == math.inf:
        found = reductions.max(abs(wide), axes, None, keepdims, 0)
    elif order == -math.inf:
        found = reductions.min(abs(wide), axes, None, keepdims)
    elif order == 0:
        found = reductions.sum(wide != 0, axes, real_part(widened(dtype)), None, keepdims)
    else:
        found = reductions.sum(abs(wide) ** order, axes, keepdims=keepdims) ** (1 / order)
    return cast(found, real_part(dtype))


@array_function(name="linalg.matrix_norm")
def matrix_norm(x: ArrayLike, /, *, keepdims: bool = False, ord: float | str = "fro") -> Tensor:
    """The norm of each matrix: "fro", "nuc", or that which the vector norm 1, 2 or inf induces.

    The negative of one of those three takes the least where it would take the greatest.
    """
    return norm(as_array(x), ord, (-2, -1), keepdims)


@array_function(name="linalg.norm", takes=Takes.ARRAYS)
def norm(
    x: ArrayLike, ord: float | str | None = None, axis: Axes | None = None, keepdims: bool = False
) -> Tensor:
    """NumPy's: `vector_norm` over one axis and `matrix_norm` over two. With no `ord`, over any."""
    x = as_array(x)
    axes = read_axes(axis, x.ndim)
    if len(axes) == 1 or (ord is None and axis is None):
        return p_norm(x, axes, keepdims, _order(ord))
    if len(axes) != 2:
        raise ValueError(f"a norm is over one axis or two, not {len(axes)} of the shape {x.shape}")
    matrices, (sizes, order) = moveaxis(x, axes, (-2, -1)), _matrix_order(ord)
    if isinstance(sizes, int):
        found = vector_norm(vector_norm(matrices, axis=sizes, ord=1), axis=-1, ord=order)
    elif sizes == "singular values":
        found = vector_norm(svdvals(matrices), axis=-1, ord=order)
    else:
        found = vector_norm(matrices, axis=(-2, -1))
    return expand_dims(found, axes) if keepdims else found


@compile_time("`ord`")
def _matrix_order(ord: float | str | None) -> tuple[str | int, float]:
    """A matrix's norm is a vector norm of its elements, singular values, or sums along an axis."""
    if ord in (None, "fro", "f", "nuc"):
        return ("singular values", 1) if ord == "nuc" else ("elements", 2)
    if isinstance(ord, str) or ord not in (1, -1, 2, -2, math.inf, -math.inf):
        raise ValueError(f"invalid norm order {ord!r} for matrices")
    sizes: str | int = "singular values" if abs(ord) == 2 else -2 if abs(ord) == 1 else -1
    return sizes, math.copysign(math.inf, ord)


@array_function(name="linalg.svdvals")
def svdvals(x: ArrayLike, /) -> Tensor:
    """The singular values of each matrix, greatest first."""
    x = as_array(x)
    if x.ndim < 2:
        raise LinAlgError(f"an array of shape {x.shape} holds no matrix")
    dtype = inexact_type(x)
    rows = cast(x.mT if x.shape[-2] > x.shape[-1] else x, widened(dtype))
    largest = stop_gradient(vector_norm(rows, axis=(-2, -1), keepdims=True, ord=math.inf))
    scale = where(largest == 0, 1, largest)  # Squares must not overflow.
    lengths = vector_norm(orthogonalised(rows / scale), axis=-1) * scale[..., 0]
    return cast(sort(lengths, descending=True), real_part(dtype))


@array_function(name="linalg.matrix_rank")
def matrix_rank(x: ArrayLike, /, *, rtol: Tensor | float | None = None) -> Tensor:
    """How many singular values exceed `rtol` times the greatest; by default, rounding error."""
    x = as_array(x)
    values = svdvals(cast(x, widened(as_dtype(x.dtype))))
    if rtol is None:
        rtol = max(x.shape[-2:]) * finfo(values.dtype).eps
    factor = as_arrays(values, rtol)[1][..., None] if has_items(rtol) else rtol
    return reductions.count_nonzero(values > values[..., :1] * factor, -1)


# Square matrices


def square(x: ArrayLike) -> Result:
    x = as_array(x)
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise LinAlgError(
            f"the last two axes must hold a square matrix, but the shape is {x.shape}"
        )
    return x


def _identity(x: Tensor) -> Tensor:
    places = iota(x, x.shape[-1])
    return places[:, None] == places


@array_function(name="linalg.det", takes=Takes.ARRAYS)
def det(x: ArrayLike, /) -> Tensor:
    """The determinant."""
    return elimination.determinant(square(x))


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


@array_function(name="linalg.slogdet")
def slogdet(x: ArrayLike, /) -> SlogdetResult:
    """The determinant's sign, and the logarithm of its magnitude, which does not overflow."""
    return SlogdetResult(*elimination.log_determinant(square(x)))


@array_function(name="linalg.cholesky")
def cholesky(x: ArrayLike, /, *, upper: bool = False) -> Tensor:
    """The lower triangular `L` with `L @ conj(L).mT == x`, or with `upper` its conjugate transpose.

    Only that triangle of `x` is read.
    """
    return elimination.cholesky_factor(square(x), bool(upper))


@array_function(name="linalg.inv", takes=Takes.ARRAYS)
def inv(x: ArrayLike, /) -> Tensor:
    """The inverse."""
    x = square(x)
    return elimination.solution(x, _identity(x))


@array_function(name="linalg.solve", takes=Takes.ARRAYS)
def solve(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """The `x` for which `x1 @ x` is `x2`: one vector, or a stack of matrices."""
    a, b = as_arrays(x1, x2)
    a, right = square(a), b[:, None] if b.ndim == 1 else b
    if b.ndim < 1 or right.shape[-2] != a.shape[-1]:
        raise ValueError(f"solve: the shapes {a.shape} and {b.shape} do not match")
    found = elimination.solution(a, right)
    return found[..., 0] if b.ndim == 1 else found


@array_function(name="linalg.matrix_power")
def matrix_power(x: ArrayLike, /, n: int) -> Tensor:
    """`x` multiplied by itself `n` times; for a negative `n`, its inverse."""
    x, n = square(x), operator.index(n)
    factor = inv(x) if n < 0 else x
    dtype, count = as_dtype(factor.dtype), abs(n).bit_length()
    if count == 0:
        return cast(shapes.broadcast_to(_identity(x), x.shape), dtype).copy()
    result = factor.copy()
    for k in steps(count - 1):
        result = cast(matmul(result, result), dtype)
        if abs(n) >> (count - 2 - k) & 1:
            result = cast(matmul(result, factor), dtype)
    return result
