"""Releases the GIL for a call that is long enough to be worth taking it back."""

from __future__ import annotations

from collections.abc import Sequence

from wootz.dtypes import float64, int64
from wootz.ir import ops
from wootz.ir.analyses.cost import cost_of, trips_of
from wootz.ir.builder import TRUE
from wootz.ir.core import Function, Op, Role, Value, constant
from wootz.ir.rewriter import Rewriter
from wootz.passes.host.work import work_of_iteration

LONG = 200_000
"""Operations: some tens of microseconds. Taking the GIL back can cost far more than less work."""


def release_gil(function: Function) -> Function:
    """Requires: a host function whose loops are still `for`. Ensures: an outermost loop meets a
    `release_gil` if it will be long, or once it has been.

    So does one that calls the library, since its workers will then need the GIL.
    """
    return _Releaser(*function.having(Role.ACTIVATION)).function(function)


class _Releaser(Rewriter):
    def __init__(self, record: Value) -> None:
        super().__init__()
        self.record = record
        self.is_in_loop = False

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.kind not in ops.LOOPS or self.is_in_loop:
            return super().rewrite(op)
        (body,), trips = op.regions, trips_of(op)
        if body.has(ops.library):
            self.release_if(TRUE)
        elif trips is not None and trips * cost_of(body) < LONG:
            return super().rewrite(op)
        self.is_in_loop = True
        results = self.outermost(op)
        self.is_in_loop = False
        return results

    def outermost(self, loop: Op) -> Sequence[Value]:
        b, work = self.b, work_of_iteration(self, loop)
        if loop.kind is ops.for_:
            trips = b.convert(b.range_length(*self.all(loop.operands[:3])), float64)
            self.release_if(b(ops.le, LONG, b(ops.mul, trips, work)))
            return super().rewrite(loop)
        patience = b.convert(b(ops.div, LONG, work), int64)

        def iteration(*arguments: Value) -> list[Value]:
            *carried, count = arguments
            self.release_if(b(ops.eq, count, patience))
            return [*self.region(loop.regions[0], carried), b(ops.add, count, 1)]

        return b.loop([*self.all(loop.operands), constant(int64, 0)], iteration)[:-1]

    def release_if(self, condition: Value) -> None:
        self.b.if_(condition, lambda: self.b.append(ops.release_gil, [self.record], [], {}).results)
