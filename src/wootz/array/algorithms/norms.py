"""The kernel of the norms of vectors."""

from __future__ import annotations

import functools
import math
import operator

from wootz.array.algorithms.reduction import map_reduce
from wootz.array.core import Array
from wootz.dtypes import DType, real_part
from wootz.language.elementwise import maximum, minimum, sqrt
from wootz.language.tracing import primitive
from wootz.numpy.dispatch import Shape
from wootz.numpy.elements import inexact_type, squared_magnitude
from wootz.numpy.reducers import widened
from wootz.operands import Number, ScalarFunction
from wootz.places import moved_from


@primitive
def p_norm(x: Array, axes: Shape, keepdims: bool, order: float) -> Array:
    """One pass, with no array of powers."""
    f, op, finish = _vector_rule(order, inexact_type(x))
    initial = None if x.size or order == -math.inf else 0
    return map_reduce(
        f, op, [x], axis=axes, keepdims=keepdims, initial=initial, finish=finish, commutative=True
    )


@functools.lru_cache(256)
def _vector_rule(
    order: float, dtype: DType
) -> tuple[ScalarFunction, ScalarFunction, ScalarFunction]:
    wide, result = widened(dtype), real_part(dtype)
    is_plain = order in (1, math.inf, -math.inf)

    def term(value: object) -> Number:
        if order == 0:
            return wide(value != 0).real
        if order == 2:
            return squared_magnitude(wide(value))
        return abs(wide(value)) if is_plain else abs(wide(value)) ** order

    def root(total: Number) -> Number:
        if is_plain or order == 0:
            return result(total)
        return result(sqrt(total) if order == 2 else total ** (1 / order))

    return term, {math.inf: maximum, -math.inf: minimum}.get(order, operator.add), root


__getattr__ = moved_from(__name__)
