"""The derivatives of the operations that rearrange, reduce and multiply tiles.

Those that are linear carry a tangent as they do a value, and a cotangent by their transposes.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from wootz.dtypes import float32, int32, int64
from wootz.ir import derivatives, ops, tiles
from wootz.ir.builder import Builder
from wootz.ir.core import Op, Value, constant, literal
from wootz.ir.derivatives import widened
from wootz.ir.types import Tile, dtype_of, like, shape_of, tile_of
from wootz.passes.derivatives import rules

_MOVES = (tiles.broadcast, tiles.reshape, tiles.slice_, tiles.concat)
TILE_ALGEBRA = (*_MOVES, tiles.reduce, tiles.scan, tiles.dot)

_EXPONENT_BITS = 0x7F800000


def push(b: Builder, op: Op, values: list[Value], tangents: list[Value]) -> Value:
    """The tangent of the result. `values` are the operation's result and operands."""
    (result, x, *rest), change = values, tangents[0]
    if op.kind is tiles.dot:
        total = tangents[2]
        for side, other in enumerate((rest[0], x)):
            if literal(tangents[side]) != 0 and literal(other) != 0:
                total = _multiplied(b, tangents[side], side, other, total)
        return total
    if op.kind in _MOVES:
        operands = [change, *rest] if op.kind is tiles.slice_ else tangents
        return b(op.kind, *operands, type=rules.zero(result).type, **op.attributes)
    axis, result, x = op.attributes["axis"], widened(b, result), widened(b, x)
    if op.kind is tiles.reduce:
        return tiles.reduced(b, rules.times(b, change, _weight(b, op, result, x)), "add", axis)
    if _is_sum(op):
        return b(tiles.scan, change, **op.attributes)
    return _recurrence(b, x, rules.times(b, change, _shifted(b, result, axis, 1, 1)), axis, 1)


def pull(b: Builder, op: Op, values: list[Value], position: int, cotangent: Value) -> Value:
    """The cotangent of the operand at `position`."""
    result, operands = widened(b, values[0]), values[1:]
    x, axis = widened(b, operands[position]), op.attributes.get("axis", 0)
    shape = shape_of(x.type)
    match op.kind:
        case tiles.dot:
            return cotangent if position == 2 else _by_factor(b, operands, position, cotangent)
        case tiles.broadcast:
            return _gathered_in(b, cotangent, op.attributes["axes"], shape)
        case tiles.reshape:
            return tiles.reshaped(b, cotangent, shape)
        case tiles.slice_:
            whole = (
                cotangent
                if shape_of(result.type)
                else tiles.broadcast_to(b, cotangent, [1] * len(shape))
            )
            for axis, step in enumerate(op.attributes["steps"]):
                whole = _put_back(b, whole, axis, operands[1 + axis], step, shape[axis])
            return whole
        case tiles.concat:
            start = sum(shape_of(part.type)[axis] for part in operands[:position])
            return _sliced(b, cotangent, axis, range(start, start + shape[axis]))
        case tiles.reduce:
            return rules.times(b, _repeated(b, cotangent, axis, shape), _weight(b, op, result, x))
    if _is_sum(op):
        return _flipped(b, b(tiles.scan, _flipped(b, cotangent, axis), **op.attributes), axis)
    onward = _recurrence(b, _shifted(b, x, axis, -1, 0), cotangent, axis, -1)
    return rules.times(b, onward, _shifted(b, result, axis, 1, 1))


def _is_sum(scan: Op) -> bool:
    if scan.attributes["operator"] not in ("add", "mul"):
        rules.refuse(scan)
    return bool(scan.attributes["operator"] == "add")


def _weight(b: Builder, op: Op, result: Value, x: Value) -> Value:
    """The derivative of a reduction by each element."""
    operator, axis, shape = op.attributes["operator"], op.attributes["axis"], shape_of(x.type)
    if operator == "add":
        return constant(x.type, 1)
    if operator == "mul":
        scan = functools.partial(b, tiles.scan, operator="mul", axis=axis)
        before, after = scan(x), _flipped(b, scan(_flipped(b, x, axis)), axis)
        return b(ops.mul, _shifted(b, before, axis, 1, 1), _shifted(b, after, axis, -1, 1))
    hit = b(ops.select, b(ops.eq, x, _repeated(b, result, axis, shape)), constant(x.type, 1), 0)
    share = b(ops.div, 1, tiles.reduced(b, hit, "add", axis))
    return b(ops.mul, hit, _repeated(b, share, axis, shape))


def _by_factor(b: Builder, operands: Sequence[Value], side: int, cotangent: Value) -> Value:
    own, other = operands[side], operands[1 - side]
    if not _is_loaded(other):
        # A row that counts for nothing, as one past an array's edge, may hold NaN.
        counts = tiles.reduced(b, b(ops.ne, cotangent, 0), "or", side)
        other = b(ops.select, _repeated(b, counts, side, shape_of(other.type)), other, 0)
    nothing = constant(like(own.type, dtype_of(cotangent.type)), 0)
    return _multiplied(b, cotangent, side, tiles.transposed(b, other), nothing)


def _multiplied(b: Builder, change: Value, side: int, other: Value, total: Value) -> Value:
    """`total` plus a product that has the derivative `change` on that `side`.

    Tensor cores take it in the type of the `other` factor. Float16 has so little range that
    it is first scaled to fit, as a loss is in mixed-precision training.
    """
    dtype = dtype_of(other.type)

    def product(factor: Value, start: Value) -> Value:
        factors = [b.convert(factor, dtype), other]
        return b(tiles.dot, *(factors[::-1] if side else factors), start)

    def scaled(tile: Value, scale: Value) -> Value:
        scale = b.convert(scale, dtype_of(tile.type))
        return b(ops.mul, tile, tiles.broadcast_to(b, scale, shape_of(tile.type)))

    if dtype.exponent_bits == dtype.computes_in.exponent_bits:
        return product(change, total)
    unit = _unit(b, change)
    found = product(scaled(change, b(ops.div, 1, unit)), rules.zero(total))
    return rules.total(b, [total, scaled(found, unit)], total)


def _unit(b: Builder, tile: Value) -> Value:
    """The power of two that the largest finite element of `tile` is 2^14 to 2^15 times."""
    sizes = b(ops.abs_, b(derivatives.stop_gradient, tile))
    largest = tiles.reduced(b, b(ops.select, b(ops.lt, sizes, math.inf), sizes, 0), "maximum")
    bits = b.bitcast(b(ops.maximum, largest, 2.0**-100), int32)
    return b(ops.mul, b.bitcast(b(ops.and_, bits, _EXPONENT_BITS), float32), 2.0**-14)


def _is_loaded(tile: Value) -> bool:
    """Whether a tile is no more than a part of an array, padded with a finite number."""
    if source := tile.made_by(tiles.broadcast) or tile.made_by(ops.convert):
        return _is_loaded(source[0])
    fill = literal((tile.made_by(tiles.load) or [tile])[-1])
    return fill is not None and math.isfinite(fill)


def _gathered_in(
    b: Builder, tile: Value, axes: Sequence[int | None], shape: Sequence[int]
) -> Value:
    """The transpose of a `broadcast` from `shape`."""
    named, sizes = [axis for axis in axes if axis is not None], shape_of(tile.type)
    for position in reversed(range(len(axes))):
        if axes[position] is None and sizes[position] > 1:
            tile = tiles.reduced(b, tile, "add", position)
    if shape_of(tile.type):
        tile = tiles.reshaped(b, tile, [shape[axis] for axis in named])
    order = [named.index(axis) if axis in named else None for axis in range(len(shape))]
    return tiles.broadcast_to(b, tile, shape, order)


def _put_back(b: Builder, part: Value, axis: int, start: Value, step: int, length: int) -> Value:
    """The transpose of a slice along one axis, of a tile that has that `length` there."""
    shape, first = list(shape_of(part.type)), literal(start)
    count, whole = shape[axis], (*shape[:axis], length, *shape[axis + 1 :])
    if count == 1:
        is_there = b(ops.eq, coordinates(b, whole, axis), tiles.broadcast_to(b, start, whole))
        return (
            b(ops.select, is_there, tiles.broadcast_to(b, part, whole), 0) if length > 1 else part
        )
    if step < 0:
        part, first = _flipped(b, part, axis), first + (count - 1) * step
    if abs(step) > 1:
        beads = tiles.reshaped(
            b, part, (math.prod(shape[: axis + 1]), 1, math.prod(shape[axis + 1 :]))
        )
        spaced = _padded(b, beads, 1, 0, abs(step) - 1, 0)
        shape[axis] *= abs(step)
        count = (count - 1) * abs(step) + 1
        part = _sliced(b, tiles.reshaped(b, spaced, shape), axis, range(count))
    return _padded(b, part, axis, first, length - first - count, 0)


def _recurrence(b: Builder, factors: Value, terms: Value, axis: int, way: int) -> Value:
    """Each term, plus its factor times the result before it; by Hillis and Steele's doubling."""
    for power in range((shape_of(terms.type)[axis] - 1).bit_length()):
        earlier = _shifted(b, terms, axis, way << power, 0)
        terms = b(ops.add, terms, rules.times(b, earlier, factors))
        factors = b(ops.mul, factors, _shifted(b, factors, axis, way << power, 1))
    return terms


def coordinates(b: Builder, shape: Sequence[int], axis: int) -> Value:
    """Each element's position along `axis`."""
    line = b.convert(b(tiles.arange, type=Tile(int32, (shape[axis],))), int64)
    return tiles.broadcast_to(b, line, shape, [0 if n == axis else None for n in range(len(shape))])


def _repeated(b: Builder, reduced: Value, axis: int, shape: Sequence[int]) -> Value:
    others = [None if n == axis else n - (n > axis) for n in range(len(shape))]
    return tiles.broadcast_to(b, reduced, shape, others)


def _sliced(b: Builder, tile: Value, axis: int, taken: range) -> Value:
    spans = [taken if n == axis else range(size) for n, size in enumerate(shape_of(tile.type))]
    if taken == range(shape_of(tile.type)[axis]):
        return tile
    starts = [constant(int64, span.start) for span in spans]
    type = tile_of(dtype_of(tile.type), [len(span) for span in spans])
    return b(tiles.slice_, tile, *starts, type=type, steps=tuple(span.step for span in spans))


def _flipped(b: Builder, tile: Value, axis: int) -> Value:
    return _sliced(b, tile, axis, range(shape_of(tile.type)[axis])[::-1])


def _resized(tile: Value, axis: int, length: int) -> Tile:
    shape = shape_of(tile.type)
    return Tile(dtype_of(tile.type), (*shape[:axis], length, *shape[axis + 1 :]))


def _padded(b: Builder, tile: Value, axis: int, before: int, after: int, fill: float) -> Value:
    head, tail = ([constant(_resized(tile, axis, n), fill)] if n else [] for n in (before, after))
    type = _resized(tile, axis, before + shape_of(tile.type)[axis] + after)
    return b(tiles.concat, *head, tile, *tail, type=type, axis=axis) if head or tail else tile


def _shifted(b: Builder, tile: Value, axis: int, distance: int, fill: float) -> Value:
    """`tile` moved up along `axis`, or by a negative `distance` down."""
    up, down, length = max(distance, 0), max(-distance, 0), shape_of(tile.type)[axis]
    if abs(distance) >= length:
        return constant(tile.type, fill)
    return _padded(b, _sliced(b, tile, axis, range(down, length - up)), axis, up, down, fill)
