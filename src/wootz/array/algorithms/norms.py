"""Norms of vectors and matrices, and the singular values that some of them need."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np

from wootz.array.algorithms.jacobi import orthogonalise
from wootz.array.algorithms.reduction import map_reduce
from wootz.array.algorithms.statistics import inexact
from wootz.array.core import Array, allocate
from wootz.array.engine.operands import as_array
from wootz.dtypes import DType, real_part
from wootz.language.elementwise import maximum, minimum, sqrt, where
from wootz.language.tracing import primitive
from wootz.numpy.dispatch import Shape
from wootz.numpy.elements import squared_magnitude
from wootz.numpy.linalg import vector_norm
from wootz.numpy.reducers import widened
from wootz.numpy.reductions import count_nonzero
from wootz.numpy.sorting import sort
from wootz.places import moved_from
from wootz.provenance import host_only

__all__ = ["matrix_rank"]


@primitive
def p_norm(x: Array, axes: Shape, keepdims: bool, order: float) -> Any:
    """One pass, with no array of powers."""
    f, op, finish = _vector_rule(order, inexact(x.dtype, x.device))
    initial = None if x.size or order == -math.inf else 0
    options = {"axis": axes, "keepdims": keepdims, "initial": initial, "finish": finish}
    return map_reduce(f, op, [x], commutative=True, **options)


@functools.lru_cache(256)
def _vector_rule(order: float, dtype: DType) -> tuple[Any, Any, Any]:
    wide, result = widened(dtype), real_part(dtype)
    is_plain = order in (1, math.inf, -math.inf)

    def term(value: object) -> Any:
        if order == 0:
            return wide(value != 0).real
        if order == 2:
            return squared_magnitude(wide(value))
        return abs(wide(value)) if is_plain else abs(wide(value)) ** order

    def root(total: Any) -> Any:
        if is_plain or order == 0:
            return result(total)
        return result(sqrt(total) if order == 2 else total ** (1 / order))

    return term, {math.inf: maximum, -math.inf: minimum}.get(order, operator.add), root


def singular_values(x: object, /) -> Array:
    x = as_array(x)
    if x.ndim < 2:
        raise np.linalg.LinAlgError(f"an array of shape {x.shape} holds no matrix")
    dtype, columns = inexact(x.dtype, x.device), x.mT if x.shape[-2] > x.shape[-1] else x
    work = allocate(columns.shape, widened(dtype), x.device)
    work[...] = columns
    largest = vector_norm(work, axis=(-2, -1), ord=math.inf)[..., None]
    scale = where(largest == 0, 1, largest)  # Squares must not overflow.
    work /= scale[..., None]
    orthogonalise(work.reshape(math.prod(x.shape[:-2]), *work.shape[-2:]))
    values = sort(vector_norm(work, axis=-1) * scale, descending=True)
    found: Array = values.astype(real_part(dtype), copy=False)
    return found


@host_only
def matrix_rank(x: Any, /, *, rtol: Any = None) -> Any:
    """How many singular values exceed `rtol` times the greatest; by default, rounding error."""
    x = as_array(x)
    values = singular_values(x.astype(widened(x.dtype), copy=False))
    if rtol is None:
        rtol = max(x.shape[-2:]) * float(np.finfo(values.dtype.dtype).eps)
    factor = rtol[..., None] if np.ndim(rtol) else rtol
    return count_nonzero(values > values[..., :1] * factor, -1)


__getattr__ = moved_from(__name__)
