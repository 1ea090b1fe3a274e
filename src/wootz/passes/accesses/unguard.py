"""Versioning of guarded loads: a stretch of them gets a path for threads whose guards all hold.

NVIDIA has seven predicate registers, so `ptxas` starts a few guarded loads, waits for them, and
starts the next few. Loads with no guards are all in flight at once.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from wootz.ir import ops
from wootz.ir.core import Function, Op, Region, Value
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import Space, pointer_of

_WORTH_A_PATH = 6


def unguard_loads(function: Function) -> Function:
    """Requires: no `check`.

    Ensures: each long stretch of guarded loads has a path with one guard.
    """
    regions = function.body.nested()
    stretches = [s for region in regions for s in _stretches(region) if len(s) >= _WORTH_A_PATH]
    return _Unguarder(stretches).function(function) if stretches else function


def _is_guarded_load(op: Op) -> bool:
    if op.kind is not ops.if_ or op.regions[1].ops:
        return False
    effects = [inner for inner in op.regions[0].ops if inner.regions or inner.kind.effects]
    return bool(effects) and all(
        inner.kind is ops.load and pointer_of(inner.operands[0].type).space is Space.DEVICE
        for inner in effects
    )


def _stretches(region: Region) -> Iterator[list[Op]]:
    """Guarded loads that can wait for the last: nothing between uses them or has effects."""
    stretch: list[Op] = []
    loaded: set[Value] = set()
    for op in region.ops:
        is_load = _is_guarded_load(op)
        uses = (
            (*op.operands, *(value for arm in op.regions for value in arm.uses()))
            if is_load
            else op.operands
        )
        if not loaded.isdisjoint(uses) or (not is_load and (op.regions or op.kind.effects)):
            yield stretch
            stretch, loaded = [], set()
        if is_load:
            stretch.append(op)
            loaded.update(op.results)
    yield stretch


class _Unguarder(Rewriter):
    def __init__(self, stretches: Sequence[list[Op]]) -> None:
        super().__init__()
        self.stretches = {op: stretch for stretch in stretches for op in stretch}

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not (stretch := self.stretches.get(op)):
            return super().rewrite(op)
        if op is stretch[-1]:
            b = self.b
            found = b.if_(
                b.all(self[each.operands[0]] for each in stretch),
                lambda: [value for each in stretch for value in self.region(each.regions[0])],
                lambda: [v for each in stretch for v in self.copy(each, self.all(each.operands))],
            )
            self.bind([result for each in stretch for result in each.results], found)
        return self.all(op.results)
