"""What reductions and scans carry from element to element.

To the user's functions an accumulator is a number, tuple, dataclass or vector. To the kernels,
which shuffle it and store it, it is a flat tuple of typed numbers. The functions here that have no
body are carried out by the front end.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeAlias

from wootz.array.core import Array
from wootz.array.engine import inference
from wootz.array.engine.operands import as_arrays
from wootz.array.precision import held
from wootz.dtypes import bool_
from wootz.frontend.context import Context
from wootz.frontend.intrinsics.table import implements
from wootz.frontend.operations import matrices, numbers, objects, views
from wootz.frontend.operations.join import Fixed, Join
from wootz.frontend.signature import ArgumentType, CompoundType, ScalarType, compound
from wootz.frontend.state import Clash
from wootz.frontend.values import Instance, Object, clock, describe, expect, is_number
from wootz.ir.builder import TRUE
from wootz.ir.core import Region, Value
from wootz.language.threads import outside_kernel
from wootz.launch.arguments import is_array, members
from wootz.operands import Number, ScalarFunction
from wootz.runtime.base import Device

Flat: TypeAlias = tuple[Number, ...]
Combine: TypeAlias = Callable[[Flat, Flat], Flat]
Functions: TypeAlias = tuple[ScalarFunction, ScalarFunction, ScalarFunction | None]
"""`f`, `op` and `finish`."""

_FLAG = ScalarType(bool_, weak=False)


class Typing:
    """The types of the accumulator, and of the `result` that `finish` makes of it. `given` has the
    initial value, `count` operands and the extras.
    """

    def __init__(
        self, functions: Functions, given: Sequence[object], count: int, device: Device
    ) -> None:
        probe = functools.partial(_accumulate, *functions, count)
        types = [_FLAG, *map(inference.element_type, given)]
        inferred = inference.infer(probe, types, None)
        self.functions = functions
        self.stands_for = inferred._replace(objects=functions).stands_for
        self.accumulator = self.result = inferred.value  # Any will do, if a function always raises.
        if isinstance(inferred.value, CompoundType):
            (_, self.accumulator), (_, self.result) = inferred.value.members
        if any(held(dtype, device) is not dtype for _, dtype in inference.numbers_in(self.result)):
            self.result = expect(inference.result_of(probe, types, device), CompoundType).members[
                1
            ][1]


def _accumulate(
    f: ScalarFunction,
    op: ScalarFunction,
    finish: ScalarFunction | None,
    count: int,
    again: object,
    initial: object,
    *others: object,
) -> object:
    """An accumulator's type is the join of all that it can be, as for any variable in a loop."""
    total = f(*others[:count])
    if initial is not None and again:
        total = _alike(total, initial, "`initial` must be like the elements")
    while again:
        total = _alike(total, op(total, total), "`op` must give what it takes")
    return total, total if finish is None else finish(total, *others[count:])


def require_functions(*given: object) -> None:
    for function in given:
        if not callable(function):
            raise TypeError(f"a function is needed here, not a {type(function).__name__}")


def taken_apart(x: object) -> tuple[Callable[..., object], list[Array]]:
    """The arrays in `x`, which is one or a tuple or dataclass of them, and before them the function
    that puts an element of each in that array's place.
    """
    arrays = [x] if isinstance(x, Array) else as_arrays(*_leaves(x))
    remaining = iter(arrays)

    def type_of(part: object) -> ArgumentType:
        if not (inner := _parts(part)):
            return ScalarType(next(remaining).dtype, weak=False)
        return CompoundType(type(part), tuple((key, type_of(value)) for key, value in inner))

    return _assembler(type_of(x)), arrays


def _parts(x: object) -> list[tuple[Hashable, object]]:
    """The members of a structure of arrays. A tuple of numbers is an array itself."""
    parts = members(x) or []
    return parts if all(is_array(part) or _parts(part) for _, part in parts) else []


def _leaves(x: object) -> list[object]:
    return [leaf for _, part in _parts(x) for leaf in _leaves(part)] or [x]


@functools.lru_cache(256)
def _assembler(type: ArgumentType) -> ScalarFunction:
    return lambda *flat: rebuilt(type, flat)


def combiner(op: ScalarFunction, type: ArgumentType) -> Combine:
    """`op` on flat accumulators."""
    return lambda a, b: outcome(type, op, rebuilt(type, a), rebuilt(type, b))


def flattened(type: ArgumentType, value: object) -> Flat:
    """The numbers in `value`, in the element types that `type` has for them. `None` gives zeros."""
    outside_kernel("flattened")


def rebuilt(type: ArgumentType, flat: object) -> Any:
    """The inverse of `flattened`."""
    outside_kernel("rebuilt")


def outcome(type: ArgumentType, function: ScalarFunction, *arguments: object) -> Flat:
    """The `flattened` result of the user's function, with the checks that our kernels lack."""
    outside_kernel("outcome")


def commutes(combine: ScalarFunction, type: ArgumentType) -> bool:
    """Whether `combine` is plainly the same with its operands swapped. Known at compile time."""
    outside_kernel("commutes")


def _alike(model: object, value: object, rule: str) -> object:
    """`value`, if a variable can hold both it and `model`."""
    outside_kernel("alike")


@implements(_alike)
def _require_alike(cx: Context, model: Object, value: Object, rule: str) -> Object:
    value, read = views.as_operand(cx, value), cx.state.__getitem__
    if isinstance(Join(cx, next(clock)).widen(Fixed(model, read), value, read), Clash):
        cx.fail(f"{rule}, but here {describe(value)} meets {describe(model)}")
    return value


@implements(flattened)
def _flattened(cx: Context, type: ArgumentType, value: Object) -> tuple[Object, ...]:
    value = views.as_operand(cx, value)
    if isinstance(type, ScalarType):
        parts = numbers.parts(cx, 0 if value is None else value, type.dtype)
        return (numbers.from_parts(parts, weak=False),)
    assert isinstance(type, CompoundType)
    if value is None or is_number(value):
        items: Sequence[Object] = [value] * len(type.members)
    elif isinstance(value, Instance):
        items = [objects.field(cx, value, key) for key, _ in type.members]
    else:
        items = value if isinstance(value, tuple) else matrices.as_matrix(cx, value).items
    pairs = zip(type.members, items, strict=True)
    return tuple(number for (_, inner), item in pairs for number in _flattened(cx, inner, item))


@implements(rebuilt)
def _rebuilt(cx: Context, type: ArgumentType, flat: Sequence[Object]) -> Object:
    return _built(cx, type, iter(flat))


def _built(cx: Context, type: ArgumentType, flat: Iterator[Object]) -> Object:
    if isinstance(type, ScalarType):
        return numbers.from_parts(numbers.parts(cx, next(flat), type.dtype), type.weak)
    assert isinstance(type, CompoundType)
    members = {key: _built(cx, inner, flat) for key, inner in type.members}
    return compound(type, members, read_only=False)


@implements(outcome)
def _outcome(cx: Context, type: ArgumentType, function: Object, *arguments: Object) -> Object:
    before, cx.boundscheck = cx.boundscheck, True
    try:
        return _flattened(cx, type, cx.call(function, *arguments))
    finally:
        cx.boundscheck = before


@implements(commutes)
def _commutes(cx: Context, combine: Object, type: ArgumentType) -> bool:
    def parts_of(flat: Sequence[Object]) -> list[list[Value]]:
        return [numbers.parts(cx, item, numbers.type_of(cx, item).dtype) for item in flat]

    with cx.b.inside(Region(), TRUE, True):
        blank = parts_of(_flattened(cx, type, None))
        a, b = (
            tuple(numbers.from_parts([Value(p.type) for p in own], False) for own in blank)
            for _ in range(2)
        )
        forwards, backwards = (
            parts_of(expect(cx.call(combine, *pair), tuple)) for pair in ((a, b), (b, a))
        )

    @functools.cache
    def same(x: Value, y: Value) -> bool:
        p, q = x.op, y.op
        if x is y or not (p and q and p.kind is q.kind and p.kind.elementwise):
            return x is y
        orders = (q.operands, q.operands[::-1]) if p.kind.commutes else (q.operands,)
        is_alike = x.type == y.type and p.attributes == q.attributes
        return is_alike and any(all(map(same, p.operands, order)) for order in orders)

    return all(all(map(same, *pair)) for pair in zip(forwards, backwards, strict=True))
