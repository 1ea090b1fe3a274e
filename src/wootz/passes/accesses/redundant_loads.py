"""Redundant load elimination. LLVM's own stops at the masks that checks put on a vector's loads."""

from __future__ import annotations

from collections.abc import Sequence

from wootz.ir import ops
from wootz.ir.core import Effect, Function, Op, Region, Value
from wootz.ir.rewriter import Rewriter


def remove_redundant_loads(function: Function) -> Function:
    """Requires: no lanes. Ensures: no region loads an element again, unless something may have
    written it since.
    """
    return _Reuser().function(function)


class _Reuser(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.loaded: dict[tuple[Value, ...], Sequence[Value]] = {}

    def region(self, region: Region, arguments: Sequence[Value] = ()) -> list[Value]:
        outer, self.loaded = self.loaded, {}
        results = super().region(region, arguments)
        self.loaded = outer
        return results

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.kind is ops.load:
            place = tuple(self.all(op.operands))
            if place not in self.loaded:
                self.loaded[place] = self.copy(op, place)
            return self.loaded[place]
        # An array that workers may copy is apart from all that is read.
        is_harmless = op.kind is ops.check or op.attributes.get("privatise") == "copy"
        if op.effects & Effect.WRITES and not is_harmless:
            self.loaded.clear()
        return super().rewrite(op)
