"""The operations on tiles. Besides these, every elementwise operation takes them.

A tile is a value that a whole group holds, so an operation on one needs uniform control, and its
other operands must be uniform. Which thread holds which element is for `passes/tiles/` to choose.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from wootz.dtypes import bool_, int32, int64
from wootz.ir import ops
from wootz.ir.builder import Builder
from wootz.ir.core import Constant, Effect, Function, Op, Value, constant
from wootz.ir.types import Pointer, Tile, Type, dtype_of, like, pointer_of, shape_of, tile_of


class Extent(NamedTuple):
    """One axis of an array, and the index along it of a tile's first element."""

    start: Value
    size: Value
    stride: Value

    def holds(self, b: Builder, length: int) -> Value:
        """Whether `length` elements from the start all lie in the array."""
        start, size, _ = self
        return b(ops.and_, b(ops.le, 0, start), b(ops.le, start, b(ops.sub, size, length)))


class Window(NamedTuple):
    """The part of an array that a tile covers. It may reach past the edges on either side.

    Element `i` of the tile is at `offset + sum((start + i) * stride)`, if every `start + i` lies
    in `0 .. size - 1`. The tile has one axis for each extent.
    """

    pointer: Value
    offset: Value
    extents: tuple[Extent, ...]

    @classmethod
    def of(cls, operands: Sequence[Value]) -> Window:
        """The window of a `load` or `store`, whose last operand is no part of it."""
        pointer, offset, *rest = operands[:-1]
        return cls(pointer, offset, tuple(map(Extent, rest[::3], rest[1::3], rest[2::3])))

    @property
    def operands(self) -> list[Value]:
        return [self.pointer, self.offset, *(v for extent in self.extents for v in extent)]


def _covers(op: Op, tile: Type) -> bool:
    pointer, *numbers, _ = (operand.type for operand in op.operands)
    return (
        isinstance(pointer, Pointer)
        and numbers == [int64] * (1 + 3 * len(shape_of(tile)))
        and isinstance(tile, Tile)
        and tile.element is pointer.element
    )


def _indexes(op: Op) -> bool:
    pointer, index, mask, values = (operand.type for operand in op.operands)
    return (
        isinstance(index, Tile)
        and (index.element, mask) == (int64, like(index, bool_))
        and values == like(index, dtype_of(pointer_of(pointer).element))
    )


load = ops.define(
    "tile_load",
    lambda op: _covers(op, op.result.type) and op.operands[-1].type is dtype_of(op.result.type),
    effects=Effect.READS,
)
"""A `Window`, and then the number that stands for what lies outside the array."""
store = ops.define(
    "tile_store", lambda op: _covers(op, op.operands[-1].type), effects=Effect.WRITES
)
"""A `Window`, and then the tile. With `adds`, each element is added atomically."""
gather = ops.define("tile_gather", _indexes, result=lambda types: types[3], effects=Effect.READS)
"""A pointer, and tiles of indices, of a mask, and of what to give where the mask is off."""
scatter = ops.define("tile_scatter", _indexes, effects=Effect.WRITES)
"""A pointer, and tiles of indices, a mask and values. It has `adds`. Of equal indices, one wins."""
exchange = ops.define(
    "tile_exchange", _indexes, result=lambda types: types[3], effects=Effect.READS | Effect.WRITES
)
"""A `gather` that atomically leaves, in each element that it reads, what it would else give."""

WRITES = (store, scatter)
ACCESSES = (load, gather, exchange, *WRITES)


def _keeps_element(op: Op) -> bool:
    return dtype_of(op.operands[0].type) is dtype_of(op.result.type)


def _broadcasts(op: Op) -> bool:
    source, axes = shape_of(op.operands[0].type), op.attributes["axes"]
    pairs = list(zip(axes, shape_of(op.result.type), strict=True))
    return (
        _keeps_element(op)
        and all(axis is None or source[axis] == size > 1 for axis, size in pairs)
        and all(axes.count(axis) == (size > 1) for axis, size in enumerate(source))
    )


def _reshapes(op: Op) -> bool:
    sizes = {math.prod(shape_of(value.type)) for value in (*op.operands, op.result)}
    return _keeps_element(op) and len(sizes) == 1


def _slices(op: Op) -> bool:
    source, *starts = (operand.type for operand in op.operands)
    rank = len(op.attributes["steps"])
    return (
        _keeps_element(op)
        and starts == [int64] * rank
        and len(shape_of(source)) == rank
        and len(shape_of(op.result.type)) in (0, rank)
    )


def _joins(op: Op) -> bool:
    axis, whole = op.attributes["axis"], op.result.type
    lengths = [shape_of(part.type)[axis] for part in op.operands]
    return sum(lengths) == shape_of(whole)[axis] and all(
        without(part.type, axis) == without(whole, axis) for part in op.operands
    )


def _multiplies(op: Op) -> bool:
    a, b, total = (operand.type for operand in op.operands)
    (m, k), (inner, n) = shape_of(a), shape_of(b)
    return (
        k == inner
        and dtype_of(a) is dtype_of(b)
        and shape_of(total) == (m, n)
        and total == op.result.type
    )


def without(type: Type, axis: int) -> Type:
    """`type` with one axis fewer: a number, if that was the only one."""
    shape = shape_of(type)
    return tile_of(dtype_of(type), shape[:axis] + shape[axis + 1 :])


arange = ops.define(
    "tile_arange", lambda op: op.result.type == Tile(int32, shape_of(op.result.type)[:1])
)
broadcast = ops.define("tile_broadcast", _broadcasts)
"""Broadcasts and transposes a tile or number. Each of the result's axes is the one of the operand
that `axes` names, or with `None` repeats it. Axes of length 1 are never named."""
reshape = ops.define("tile_reshape", _reshapes)
slice_ = ops.define("tile_slice", _slices)
"""A tile, and for each axis a start, from which it goes by `steps`. It stays within the tile. The
result may be one number."""
concat = ops.define("tile_concat", _joins)
reduce = ops.define(
    "tile_reduce",
    lambda op: (
        op.attributes["operator"] in ops.REDUCERS
        and op.result.type == without(op.operands[0].type, op.attributes["axis"])
    ),
)
"""The elements along `axis` combined by `operator`, in any order."""
scan = ops.define(
    "tile_scan",
    lambda op: op.attributes["operator"] in ops.REDUCERS and op.result.type == op.operands[0].type,
    result=lambda types: types[0],
)
"""Each element combined by `operator` with those before it along `axis`."""
dot = ops.define("tile_dot", _multiplies, result=lambda types: types[2])
"""`a @ b + c` of matrices, worked in the type of `c` and summed in any order."""


def involves_tiles(op: Op) -> bool:
    return any(isinstance(value.type, Tile) for value in (*op.operands, *op.results))


def has_tiles(function: Function) -> bool:
    return any(map(involves_tiles, function.body.walk()))


def broadcast_to(
    b: Builder, value: Value, shape: Sequence[int], axes: Sequence[int | None] | None = None
) -> Value:
    """`value` in `shape`: by `axes`, or else broadcast as NumPy would. Two become one."""
    source, type = shape_of(value.type), tile_of(dtype_of(value.type), shape)
    if axes is None:
        axes = [*[None] * (len(shape) - len(source)), *range(len(source))]
    named = tuple(None if axis is None or source[axis] == 1 else axis for axis in axes)
    if isinstance(value, Constant):
        return constant(type, value.value)
    if value.op and value.op.kind is broadcast:
        inner = value.op.attributes["axes"]
        composed = [None if axis is None else inner[axis] for axis in named]
        return broadcast_to(b, value.op.operands[0], shape, composed)
    if type == value.type and all(a == n or source[n] == 1 for n, a in enumerate(named)):
        return value
    return b(broadcast, value, type=type, axes=named)


def transposed(b: Builder, value: Value) -> Value:
    shape = shape_of(value.type)
    return broadcast_to(b, value, shape[::-1], range(len(shape))[::-1])


def reshaped(b: Builder, value: Value, shape: Sequence[int]) -> Value:
    """`value` in `shape`, row-major. Only adding or dropping axes of length 1 moves no element."""
    source = shape_of(value.type)
    if not shape:
        starts = [constant(int64, 0)] * len(source)
        return b(slice_, value, *starts, type=dtype_of(value.type), steps=(1,) * len(source))
    long = [axis for axis, size in enumerate(source) if size > 1]
    if [source[axis] for axis in long] == [size for size in shape if size > 1]:
        return broadcast_to(b, value, shape, [long.pop(0) if size > 1 else None for size in shape])
    if isinstance(value, Constant):
        return constant(tile_of(dtype_of(value.type), shape), value.value)
    return b(reshape, value, type=tile_of(dtype_of(value.type), shape))


def reduced(b: Builder, value: Value, operator: str, axis: int | None = None) -> Value:
    """`value` combined along `axis`, or along all."""
    for each in range(len(shape_of(value.type)))[::-1] if axis is None else (axis,):
        value = b(reduce, value, type=without(value.type, each), operator=operator, axis=each)
    return value
