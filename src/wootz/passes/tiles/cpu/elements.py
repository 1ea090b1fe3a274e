"""The scalar code for one element of a tile."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping

from wootz.ir import ops, tiles
from wootz.ir.builder import Builder
from wootz.ir.core import Constant, Op, Value, constant
from wootz.ir.types import Tile, dtype_of, shape_of
from wootz.passes.tiles.cpu.places import Place, Position, long_axes, number


class ElementEvaluator:
    """Computes those of `lazy`, each once, and reads the others at their `places`.

    `current` gives the new value of what is no tile.
    """

    def __init__(
        self,
        b: Builder,
        lazy: Container[Op],
        places: Mapping[Value, Place],
        current: Callable[[Value], Value],
    ) -> None:
        self.b = b
        self.lazy = lazy
        self.places = places
        self.current = current
        self.known: dict[tuple[Value, Position], Value] = {}

    def of(self, value: Value, at: Position) -> Value:
        if not isinstance(value.type, Tile):
            return self.current(value)
        if isinstance(value, Constant):
            return constant(dtype_of(value.type), value.value)
        if (value, at) not in self.known:
            op = value.op
            self.known[value, at] = (
                self.computed(op, at)
                if op and op in self.lazy
                else self.places[value].read(self.b, at)
            )
        return self.known[value, at]

    def computed(self, op: Op, at: Position) -> Value:
        b, kind, type = self.b, op.kind, op.result.type
        whole = [number(0)] * len(shape_of(type))
        for axis, coordinate in zip(long_axes(type), at, strict=True):
            whole[axis] = coordinate
        if kind is tiles.arange:
            return b.convert(whole[0], dtype_of(type))
        if kind is tiles.broadcast:
            (source,), axes = op.operands, op.attributes["axes"]
            return self.of(source, tuple(whole[axes.index(n)] for n in long_axes(source.type)))
        if kind is tiles.slice_:
            (source, *starts), steps = op.operands, op.attributes["steps"]
            whole = whole or [number(0)] * len(steps)
            moved = (
                b(ops.add, b(ops.mul, whole[n], steps[n]), self.current(starts[n]))
                for n in long_axes(source.type)
            )
            return self.of(source, tuple(moved))
        operands = [self.of(operand, at) for operand in op.operands]
        if kind is tiles.gather:
            pointer, index, mask, fill = operands
            return b.if_(mask, lambda: [b(ops.load, pointer, index)], lambda: [fill])[0]
        return b(kind, *operands, type=dtype_of(type), **op.attributes)
