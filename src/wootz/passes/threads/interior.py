"""Index-set splitting: the threads in a stencil's interior get a version with no guards.

Masks are slow on most CPUs, and a GPU waits for each guarded load before it starts the next. Which
way a branch goes in the interior is a guess, and a wrong one only leaves that version unused.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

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
    return _Splitter(function.having(Role.PHASE)[0], {}).function(function)


def _weight(region: Region) -> int:
    """The usual arm has the more accesses, or else the less to work out."""

    def of(op: Op) -> int:
        return -1 if op.kind not in ACCESSES or "rare" in op.attributes else _ACCESS

    return sum(map(of, region.walk()))


class Interior(NamedTuple):
    """The `body` for the threads in which the region `test` yields true."""

    body: Region
    test: Region


def interior_of(body: Region, is_edge: Callable[[Op], bool]) -> Interior:
    """That in which the branches of `body` that are edges all go their usual ways."""
    usual, test = _usual_ways(body, is_edge), Builder(Region())
    test.region.results = [_holds(test, body, usual)]
    if not usual:
        return Interior(body, test.region)
    return Interior(_Splitter(None, usual).function(Function("interior", body)).body, test.region)


def _usual_ways(body: Region, is_edge: Callable[[Op], bool]) -> dict[Value, bool]:
    votes = Counter[Value]()
    for op in body.walk():
        is_candidate = op.kind is ops.if_ and is_edge(op)
        if is_candidate and early(Builder(Region()), body, op.operands, given=body.arguments):
            votes[op.operands[0]] += _weight(op.regions[0]) - _weight(op.regions[1])

    def met(region: Region) -> Iterator[Value]:
        for op in region.ops:
            if op.kind is ops.if_ and op.operands[0] in votes:
                yield op.operands[0]
                yield from met(op.regions[votes[op.operands[0]] < 0])

    return {condition: votes[condition] >= 0 for condition in met(body)}


def _holds(
    b: Builder,
    body: Region,
    ways: Mapping[Value, bool],
    current: Callable[[Value], Value] = lambda v: v,
) -> Value:
    tests = zip(early(b, body, [*ways], current, body.arguments) or (), ways.values(), strict=True)
    return b.all(x if truth else b(ops.not_, x) for x, truth in tests)


class _Splitter(Rewriter):
    def __init__(self, phase: Value | None, assumed: Mapping[Value, bool]) -> None:
        super().__init__()
        self.phase = phase
        self.assumed = assumed

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.kind is ops.if_ and op.operands[0] is self.phase and self.phase:
            first, second = op.regions
            return self.b.if_(self.phase, lambda: self.split(first), lambda: self.split(second))
        if op.kind is ops.if_ and op.operands[0] in self.assumed:
            return self.region(op.regions[not self.assumed[op.operands[0]]])
        return super().rewrite(op)

    def split(self, body: Region) -> Sequence[Value]:
        b, usual = self.b, _usual_ways(body, lambda op: True)

        def version(assumed: Mapping[Value, bool]) -> list[Value]:
            self.assumed = assumed
            return self.region(body)

        if not usual:
            return version({})
        is_inside = b(ops.coherent, _holds(b, body, usual, self.__getitem__))
        return b.if_(is_inside, lambda: version(usual), lambda: version({}))
