"""Which loops lie around each value, and so which tiles a loop leaves unchanged."""

from __future__ import annotations

import math

from wootz.ir import ops, tiles
from wootz.ir.core import Function, Op, Region, Value
from wootz.ir.types import shape_of


def is_view(op: Op) -> bool:
    """Whether `op` is a broadcast that repeats no element."""
    sizes = {math.prod(shape_of(value.type)) for value in (*op.operands, *op.results)}
    return op.kind is tiles.broadcast and len(sizes) == 1 and bool(shape_of(op.operands[0].type))


def viewed(value: Value) -> Value:
    """The tile that `value` transposes, or else itself."""
    return value.op.operands[0] if value.op and is_view(value.op) else value


class Nesting:
    def __init__(self, function: Function) -> None:
        self._loops: dict[Value, tuple[Op, ...]] = {}
        self._visit(function.body, ())

    def _visit(self, region: Region, loops: tuple[Op, ...]) -> None:
        self._loops.update(dict.fromkeys(region.arguments, loops))
        for op in region.ops:
            self._loops.update(dict.fromkeys(op.results, loops))
            for inner in op.regions:
                self._visit(inner, loops if op.kind is ops.if_ else (*loops, op))

    def fixed_in(self, op: Op, operand: Value) -> Op | None:
        """The outermost loop around `op` before which its `operand` is made."""
        around = self._loops[op.result]
        return next(iter(around[len(self._loops.get(viewed(operand), ())) :]), None)

    def is_fresh(self, op: Op, operand: Value) -> bool:
        """Whether each run of `op` has an `operand` that no compiler could work out sooner."""
        around, sources = self._loops[op.result], [operand]
        for value in sources:
            if (source := value.op) and self._loops[value] == around:
                if source.kind in (tiles.dot, tiles.load, tiles.gather):
                    return True
                if source.kind.elementwise or source.kind is tiles.broadcast:
                    sources += (each for each in source.operands if each not in sources)
                elif source.kind is ops.if_:
                    sources += ops.arms(value)
        return not around
