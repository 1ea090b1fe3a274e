"""Index-set splitting: the threads in a stencil's interior get a version with no guards.

Masks are slow on most CPUs, and a GPU waits for each guarded load before it starts the next. Which
way a branch goes in the interior is a guess, and a wrong one only leaves that version unused.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from wootz.ir import ops
from wootz.ir.analyses.pointers import ACCESSES
from wootz.ir.builder import Builder
from wootz.ir.core import Function, Op, Region, Role, Value
from wootz.ir.rewriter import Rewriter
from wootz.passes.derivatives.heap import early

_ACCESS = 1000
"""One access outweighs any number of other operations."""


def split_interior(function: Function) -> Function:
    """Requires: threads that do not cooperate. Ensures: each `PHASE` has a version for where its
    branches on the thread's position all go their usual ways.
    """
    return _Splitter(function.having(Role.PHASE)[0]).function(function)


def _weight(region: Region) -> int:
    """The usual arm has the more accesses, or else the less to work out."""

    def of(op: Op) -> int:
        return -1 if op.kind not in ACCESSES or "rare" in op.attributes else _ACCESS

    return sum(map(of, region.walk()))


class _Splitter(Rewriter):
    def __init__(self, phase: Value) -> None:
        super().__init__()
        self.phase = phase
        self.assumed: Mapping[Value, bool] = {}

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.kind is ops.if_ and op.operands[0] is self.phase:
            first, second = op.regions
            return self.b.if_(self.phase, lambda: self.split(first), lambda: self.split(second))
        if op.kind is ops.if_ and op.operands[0] in self.assumed:
            return self.region(op.regions[not self.assumed[op.operands[0]]])
        return super().rewrite(op)

    def split(self, body: Region) -> Sequence[Value]:
        b, votes = self.b, Counter[Value]()
        for op in body.walk():
            if op.kind is ops.if_ and early(Builder(Region()), body, op.operands):
                votes[op.operands[0]] += _weight(op.regions[0]) - _weight(op.regions[1])

        def met(region: Region) -> Iterator[Value]:
            for op in region.ops:
                if op.kind is ops.if_ and op.operands[0] in votes:
                    yield op.operands[0]
                    yield from met(op.regions[votes[op.operands[0]] < 0])

        def version(assumed: Mapping[Value, bool]) -> list[Value]:
            self.assumed = assumed
            return self.region(body)

        usual = {condition: votes[condition] >= 0 for condition in met(body)}
        if not usual:
            return version({})
        tests = zip(early(b, body, [*usual], self.__getitem__) or (), usual.values(), strict=True)
        is_inside = b(ops.coherent, b.all(x if truth else b(ops.not_, x) for x, truth in tests))
        return b.if_(is_inside, lambda: version(usual), lambda: version({}))
