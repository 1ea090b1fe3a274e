"""Arithmetic on tiles. It is compiled for one element, and that code is then lifted to all.

So a tile has exactly the promotion, the checks and the functions that a number has.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from wootz.dtypes import DType, bool_, int64
from wootz.frontend.array_errors import refuse
from wootz.frontend.context import Context
from wootz.frontend.operations import numbers
from wootz.frontend.operations.overflow import checks
from wootz.frontend.values import Object, TileValue, describe, is_number
from wootz.ir import derivatives, ops, tiles
from wootz.ir.builder import TRUE
from wootz.ir.core import Op, Region, Value, constant, undefined
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import Pointer, dtype_of, pointer_of, shape_of, tile_of
from wootz.language.tile import MAX_AXES, MAX_ELEMENTS
from wootz.numpy.axes import broadcast_shapes


def checked_shape(cx: Context, shape: Sequence[int]) -> tuple[int, ...]:
    if not (1 <= len(shape) <= MAX_AXES and min(shape) >= 1):
        cx.fail(f"a tile has 1 to {MAX_AXES} axes, none of them empty, and not {tuple(shape)}")
    if math.prod(shape) > MAX_ELEMENTS:
        cx.fail(
            f"a tile of {tuple(shape)} has {math.prod(shape):,} elements, "
            f"and the limit is {MAX_ELEMENTS:,}",
            "loop over smaller tiles",
        )
    return tuple(shape)


def common_shape(cx: Context, operands: Sequence[Object]) -> tuple[int, ...]:
    for operand in operands:
        if not (is_number(operand) or isinstance(operand, TileValue)):
            hint = "read it with `wz.tile.load`" if hasattr(operand, "shape") else None
            cx.fail(f"a tile cannot be combined with {describe(operand)}", hint)
    shapes = [operand.shape for operand in operands if isinstance(operand, TileValue)]
    return checked_shape(cx, broadcast(cx, shapes))


def broadcast(cx: Context, shapes: Sequence[tuple[int, ...]]) -> tuple[int, ...]:
    try:
        return broadcast_shapes(*shapes)
    except ValueError as error:
        refuse(cx, error)


def in_shape(cx: Context, x: TileValue, shape: Sequence[int]) -> Object:
    if shape:
        checked_shape(cx, shape)
    return each_part(x, lambda part: tiles.reshaped(cx.b, part, shape))


def splat(cx: Context, x: Object, shape: Sequence[int]) -> Object:
    """A number or tile, repeated to fill a `shape` that it is known to fit."""
    return elementwise(cx, lambda item: item, x, shape=shape) if shape else x


def each_part(tile: TileValue, function: Callable[[Value], Value]) -> Object:
    """`function` of the real and any imaginary part. A result with no axes is a number."""
    parts = [function(part) for part in tile.parts]
    is_tile = shape_of(parts[0].type)
    return TileValue(tuple(parts), tile.weak) if is_tile else numbers.from_parts(parts, tile.weak)


def elementwise(
    cx: Context, function: Callable[..., Object], *operands: Object, shape: Sequence[int] = ()
) -> Object:
    """`function` of matching elements of tiles and numbers, broadcast together or to `shape`."""
    shape = shape or common_shape(cx, operands)
    body, lifter = Region(), _Lifter(cx, tuple(shape))

    def element(operand: Object) -> Object:
        if not isinstance(operand, TileValue):
            return operand
        stand_ins = [Value(dtype_of(part.type)) for part in operand.parts]
        lifter.values.update(zip(stand_ins, operand.parts, strict=True))
        found = numbers.from_parts(stand_ins, operand.weak)
        return checks.narrowed(cx, found) if operand.narrowed else found

    def lifted(result: Object) -> Object:
        if isinstance(result, tuple):
            return tuple(map(lifted, result))
        dtype, weak = numbers.type_of(cx, result)
        parts = lifter.all(numbers.parts(cx, result, dtype))
        # `~` must negate a mask, as it does not Python's booleans.
        return TileValue(
            tuple(map(lifter.whole, parts)), weak and dtype is not bool_, checks.is_narrowed(result)
        )

    elements = list(map(element, operands))
    try:
        with cx.b.inside(body):
            result = function(*elements)
    finally:  # Code that is sure to fault gives no result, but its check must stand.
        lifter.run(body.ops)
    return lifted(result)


def apply(cx: Context, function: Callable[..., Object], *operands: Object) -> Object:
    """`function` of numbers, or of tiles if there is one among the operands."""
    has_tile = any(isinstance(operand, TileValue) for operand in operands)
    return elementwise(cx, function, *operands) if has_tile else function(*operands)


def cast(cx: Context, value: Object, dtype: DType) -> Object:
    return apply(cx, lambda item: numbers.cast(cx, item, dtype), value)


class _Lifter(Rewriter):
    """Each operation takes the shape of its own operands. Both arms of a branch are run, and a
    loop goes on while any element wants it to; `mask` says for which elements that counts.
    """

    def __init__(self, cx: Context, shape: tuple[int, ...]) -> None:
        super().__init__(cx.b)
        self.cx = cx
        self.shape = shape
        self.mask = TRUE

    def whole(self, value: Value) -> Value:
        return tiles.broadcast_to(self.b, value, self.shape)

    def alike(self, values: Sequence[Value]) -> list[Value]:
        shape = np.broadcast_shapes(*(shape_of(value.type) for value in values))
        return [tiles.broadcast_to(self.b, value, shape) for value in values]

    def both(self, condition: Value, other: Value) -> Value:
        return self.b(ops.and_, *self.alike([condition, other]))

    def choose(self, condition: Value, then: Value, otherwise: Value) -> Value:
        return self.b(ops.select, *self.alike([condition, then, otherwise]))

    def under(self, condition: Value, region: Region, arguments: Sequence[Value]) -> list[Value]:
        outer, self.mask = self.mask, self.both(self.mask, condition)
        results = self.region(region, arguments)
        self.mask = outer
        return results

    def rewrite(self, op: Op) -> Sequence[Value]:
        b, kind, operands = self.b, op.kind, self.all(op.operands)
        if kind is ops.if_:
            conditions = operands[0], b(ops.not_, operands[0])
            arms = (self.under(*arm, ()) for arm in zip(conditions, op.regions, strict=True))
            return list(map(functools.partial(self.choose, operands[0]), *arms))
        if kind in (*derivatives.REQUESTS, derivatives.custom, derivatives.stop_gradient):
            return self.derivative(op, operands)
        if op.regions:
            return self.loop(op, operands)
        if kind is ops.check:
            # A tile of Python's ints is an int64 array to NumPy.
            if not ("overflow" in op.attributes and dtype_of(operands[1].type) is int64):
                self.check(op, *operands)
            return []
        if kind is ops.fit:
            fits = b.fits(operands[0], dtype_of(op.result.type))
            self.check(op, fits, operands[0])
            return [b.convert(operands[0], dtype_of(op.result.type))]
        if kind is ops.load:
            pointer, index = operands[0], self.whole(b.convert(operands[1], int64))
            fill = undefined(tile_of(dtype_of(pointer_of(pointer.type).element), self.shape))
            return [b(tiles.gather, pointer, index, self.whole(self.mask), fill)]
        if kind is ops.reduce:
            combine = functools.partial(b, ops.REDUCERS[op.attributes["operator"]])
            return [functools.reduce(combine, self.alike(operands))]
        if kind.elementwise or kind is derivatives.chain:
            operands = self.alike(operands)
            type = tile_of(dtype_of(op.result.type), shape_of(operands[-1].type))
            return [b(kind, *operands, type=type, **op.attributes)]
        if kind.effects or any(shape_of(operand.type) for operand in operands):
            self.cx.fail("a function of a tile's elements can only compute and read")
        return self.copy(op, operands)

    def derivative(self, op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        """No element depends on another, so the derivative of all at once is that of each."""

        def lifted(value: Value) -> Value:
            is_array = isinstance(value.type, Pointer)
            return Value(value.type if is_array else tile_of(dtype_of(value.type), self.shape))

        def inner(lifter: _Lifter, old: Region) -> Region:
            new = Region(list(map(lifted, old.arguments)))
            with self.b.inside(new):
                new.results = list(map(self.whole, lifter.region(old, new.arguments)))
            return new

        given = [v if isinstance(v.type, Pointer) else self.whole(v) for v in operands]
        attributes, regions = dict(op.attributes), [inner(self, old) for old in op.regions]
        if rule := attributes.get("rule"):
            attributes["rule"] = inner(_Lifter(self.cx, self.shape), rule)
        types = [lifted(result).type for result in op.results]
        return self.b.append(op.kind, given, types, attributes, regions).results

    def check(self, op: Op, holds: Value, *shown: Value) -> None:
        """One fault for the whole group, whose message speaks of an element that fails."""
        b = self.b
        fails = self.both(self.mask, b(ops.not_, holds))
        if fails is constant(fails.type, False):
            return
        for_message = []
        for value in shown:
            dtype = dtype_of(value.type)
            if shape_of(value.type):
                least = constant(dtype, -math.inf if dtype.is_float else dtype.limits[0])
                operator = "or" if dtype is bool_ else "maximum"
                value = tiles.reduced(b, self.choose(fails, value, least), operator)
            for_message.append(value)
        holds = b(ops.not_, tiles.reduced(b, fails, "or"))
        b.effect(ops.check, holds, *for_message, site=op.attributes["site"])

    def loop(self, op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        b, state, is_counted = self.b, list(map(self.whole, operands)), op.kind is ops.for_
        first = self.whole(self.mask)
        if is_counted:
            start, stop, step, *carried = state
            state = [start, *carried]

            def is_in_range(counter: Value) -> Value:
                sides = b(ops.lt, counter, stop), b(ops.lt, stop, counter)
                return b(ops.select, b(ops.lt, 0, step), *sides)

            first = self.both(first, is_in_range(start))

        def iteration(looping: Value, *old: Value) -> list[Value]:
            again, *new = self.under(looping, op.regions[0], old)
            if is_counted:
                new.insert(0, b(ops.add, old[0], step))
                again = self.both(again, is_in_range(new[0]))
            again = self.both(looping, again)
            kept = map(functools.partial(self.choose, looping), new, old)
            return [tiles.reduced(b, again, "or"), again, *kept]

        return b.loop([first, *state], iteration)[1 + is_counted :]
