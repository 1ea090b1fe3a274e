"""The kernels of the reductions that have names, and of the running sums and products."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

from wootz import dtypes
from wootz.array.algorithms.reduction import ReductionPlan, map_reduce, plan_for
from wootz.array.algorithms.scanning import accumulate
from wootz.array.core import Array, allocate
from wootz.array.deferral import fusions, open_fusion
from wootz.array.engine import inference
from wootz.array.mapping import itself
from wootz.array.memo import remember
from wootz.dtypes import DType, bool_, real_part
from wootz.frontend.signature import ScalarType
from wootz.language.elementwise import sqrt
from wootz.language.tracing import primitive
from wootz.numpy.axes import broadcast_shapes, sizes_of
from wootz.numpy.dispatch import Shape
from wootz.numpy.elements import squared_magnitude
from wootz.numpy.reducers import REDUCERS, widened
from wootz.operands import Number, ScalarFunction
from wootz.places import moved_from


class Combiner(NamedTuple):
    """`op` combines elements that `lift` has converted, and gives a result of type `dtype`."""

    lift: ScalarFunction
    op: ScalarFunction
    identity: Number
    dtype: DType


@functools.cache
def rule(name: str, source: DType, wanted: DType | None) -> Combiner:
    """How NumPy reduces `source` by `name`, when its `dtype=` is `wanted`."""
    reducer = REDUCERS[name]
    dtype = reducer.result_type(source, wanted)
    wide = widened(dtype)

    def lift(value: Number) -> Number:
        return wide(dtype(value.real if dtype.kind not in "bc" else value))

    return Combiner(lift, reducer.combiner(dtype), reducer.neutral(wide), dtype)


@functools.lru_cache(1024)
def _after(f: ScalarFunction, lift: ScalarFunction) -> ScalarFunction:
    return lambda *items: lift(f(*items))


@functools.cache
def quotient(dtype: DType) -> ScalarFunction:
    return lambda total, count: dtype(total / count)


class _Known(NamedTuple):
    plan: ReductionPlan
    initial: Number | None
    extras: list[int]


_known: dict[object, _Known] = {}
"""The short way to the reduction of one array."""


@primitive
def reduce(
    x: Array, name: str, axes: Shape, keepdims: bool, dtype: DType | None, count: int | None = None
) -> Array:
    """The primitive. With a `count`, the same kernel divides the totals by that."""
    if fusions and (fusion := open_fusion()):
        if x.ndim and x.size:
            return cast(
                Array, fusion.reduced(name if count is None else "mean", x, axes, keepdims, dtype)
            )
        return fusion.eagerly(reduce, x, name, axes, keepdims, dtype, count)
    key = name, x._form, axes, keepdims, dtype, count
    if not (known := _known.get(key)):
        lift, op, identity, result = rule(name, x.dtype, dtype)
        if name == "sum" and x.dtype is bool_ and not dtype and x.size < 1 << 31:
            lift = dtypes.int32  # It has twice the lanes of the result's type.
        initial = None if math.prod(sizes_of(x.shape, axes)) else identity
        finish, extras = (result, []) if count is None else (quotient(result), [count])
        plan = plan_for((lift, op, finish), [initial, x, *extras], 1, axes, keepdims, True, False)
        remember(_known, key, known := _Known(plan, initial, extras))
    total: Array = known.plan.run([known.initial, x, *known.extras])
    return total


def reduced(
    name: str,
    f: ScalarFunction,
    operands: Sequence[object],
    axes: Shape | None = None,
    keepdims: bool = False,
) -> Array:
    """The reduction `name` of `f` of the `operands`, whose arrays are on one device."""
    arrays = [x for x in operands if isinstance(x, Array)]
    device, shape = arrays[0].device, broadcast_shapes(*(x.shape for x in arrays))
    type_ = inference.result_of(f, [*map(inference.element_type, operands)], device)
    assert isinstance(type_, ScalarType), "only numbers have named reductions"
    lift, op, identity, result = rule(name, type_.dtype, None)
    options: Any = {"axis": axes, "keepdims": keepdims, "initial": identity if 0 in shape else None}
    return map_reduce(_after(f, lift), op, operands, finish=result, commutative=True, **options)


@primitive
def count_true(x: Array, axes: Shape, keepdims: bool) -> Array:
    if x.dtype is bool_:
        return reduce(x, "sum", axes, keepdims, None)
    return reduced("sum", bool_, [x], axes, keepdims)


def average(x: Array, axes: Shape, keepdims: bool, dtype: DType, count: int) -> Array:
    return reduce(x, "sum", axes, keepdims, dtype, count)


@primitive
def spread(
    x: Array,
    centre: Array,
    axes: Shape,
    keepdims: bool,
    dtype: DType,
    freedom: float,
    is_root: bool,
) -> Array:
    """One pass, with no array of squares."""
    operands, finish = [x, centre], _spread(sqrt if is_root else itself, dtype)
    if fusion := open_fusion():
        squares = fusion.elementwise(_squared_distance, operands, real_part(centre.dtype))
        total = reduce(squares, "sum", axes, keepdims, None)
        return cast(Array, fusion.elementwise(finish, [total, freedom], dtype))
    return map_reduce(
        _squared_distance,
        operator.add,
        operands,
        axis=axes,
        keepdims=keepdims,
        initial=None if x.size else 0,
        finish=finish,
        extras=[freedom],
        commutative=True,
    )


def _squared_distance(value: Number, centre: Number) -> Number:
    return squared_magnitude(centre.dtype(value) - centre)


@functools.cache
def _spread(last: ScalarFunction, dtype: DType) -> ScalarFunction:
    return lambda total, freedom: dtype(last(total / freedom))


@primitive
def scan(x: Array, name: str, axis: int, dtype: DType | None) -> Array:
    lift, op, _, element = rule(name, x.dtype, dtype)
    result = allocate(x.shape, element, x.device, x.storage)
    accumulate(lift, op, [x], axis, result, plain=True)
    return result


__getattr__ = moved_from(__name__)
