"""Versions the code after `int(x)` on the guess that a float which becomes an index is small.

Nothing bounds such a float beforehand, so its conversion must saturate at 64 bits, which most SIMD
units can do only one lane at a time, and all that is computed from it stays as wide. One test of
its magnitude chooses a copy of the code in which none of that is needed.
"""

from __future__ import annotations

from collections.abc import Sequence

from wootz.dtypes import bool_, int32, int64
from wootz.ir import ops
from wootz.ir.analyses.intervals import SMALL
from wootz.ir.analyses.liveness import needed
from wootz.ir.core import Effect, Function, Op, Region, Value, constant, defined_in, literal
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import dtype_of

_MAX_COPIED = 400
_UNCOPYABLE = Effect.ALLOCATES | Effect.CONVERGES


def speculate_on_indices(function: Function) -> Function:
    """Requires: no tile. Ensures: the code after a float becomes an index has a version for floats
    that are small. Gives `function` itself if it has nothing to gain.
    """
    conversions = [op for op in function.body.walk() if _is_truncation(op)]
    if not conversions or function.effects & Effect.SYNCHRONISES:
        return function
    indices = [op.operands[1] for op in function.body.walk() if op.kind in _ACCESSES]
    wanted = needed(function, indices).intersection(conversions)
    floats = {op.operands[0] for op in conversions if op in wanted}
    return _Versioner(floats).function(function) if floats else function


_ACCESSES = (ops.load, ops.store, ops.atomic)


def _is_truncation(op: Op) -> bool:
    if op.kind is not ops.convert or op.result.type is not int64:
        return False
    source = dtype_of(op.operands[0].type)
    return source.is_float and source.bits >= 32


class _Versioner(Rewriter):
    """`small` has the `floats` that are known to be small in the copy being made."""

    def __init__(self, floats: set[Value]) -> None:
        super().__init__()
        self.floats, self.small = floats, set[Value]()
        self.budget = _MAX_COPIED

    def region(self, region: Region, arguments: Sequence[Value] = ()) -> list[Value]:
        self.bind(region.arguments, arguments)
        return self.rest(region.ops, region.results)

    def rest(self, operations: Sequence[Op], results: Sequence[Value]) -> list[Value]:
        for position, op in enumerate(operations):
            if self.is_open(op) and (tail := self.tail(operations[position:], results)):
                return self.versions(tail)
            self.run([op])
        return self.all(results)

    def is_open(self, op: Op) -> bool:
        """Whether `op` converts a float of which nothing is known, or tests that it can be."""
        is_use = _is_truncation(op) or self.bound_in(op) is not None
        return is_use and not self.floats.isdisjoint(op.operands)

    def tail(self, operations: Sequence[Op], results: Sequence[Value]) -> Region | None:
        """The rest of a region, if it may be copied."""
        tail = Region()
        tail.ops, tail.results = list(operations[: self.budget + 1]), list(results)
        inside = list(tail.walk())
        if len(inside) > self.budget or any(op.kind.effects & _UNCOPYABLE for op in inside):
            return None
        self.budget -= len(inside)
        return tail

    def versions(self, tail: Region) -> list[Value]:
        b, floats, small = self.b, self.floats, self.small
        ready = [x for x in dict.fromkeys(tail.uses()) if x in floats - defined_in(tail)]

        def copy(still_open: set[Value], known: set[Value]) -> list[Value]:
            self.floats, self.small = still_open, known
            results = self.rest(tail.ops, tail.results)
            self.floats, self.small = floats, small
            return results

        are_small = b.all(b(ops.lt, b(ops.abs_, self[x]), SMALL[1]) for x in ready)
        usual = floats.difference(ready), small.union(ready)
        return list(b.if_(are_small, lambda: copy(*usual), lambda: copy(set(), small)))

    def bound_in(self, op: Op) -> bool | None:
        """If `op` compares with a large constant, what it gives for a small number."""
        if op.kind in (ops.lt, ops.le) and dtype_of(op.operands[0].type).is_float:
            low, high = (literal(operand) or 0 for operand in op.operands)
            return low < high if max(abs(low), abs(high)) > SMALL[1] else None
        return None

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not self.small.isdisjoint(op.operands):
            if _is_truncation(op):
                narrow = self.b(ops.convert, self[op.operands[0]], type=int32, small=True)
                return [self.b.convert(narrow, int64)]
            if (truth := self.bound_in(op)) is not None:
                return [constant(bool_, truth)]
        return super().rewrite(op)
