"""Divides floats by a shared divisor through its reciprocal, and still rounds correctly.

A product with the rounded reciprocal, and one correction by the exact remainder, give the correctly
rounded quotient if nothing overflows or underflows (Brisebarre, Muller and Raina, "Accelerating
correctly rounded floating-point division when the divisor is known in advance", 2004).
"""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Sequence

from wootz.dtypes import float32
from wootz.ir import ops
from wootz.ir.builder import Builder
from wootz.ir.core import Constant, Function, Op, Region, Value
from wootz.ir.rewriter import Rewriter

_WORTH_SHARING = 3
_LARGEST_DIVISOR = 2.0**30
_LEAST_DIVIDEND = 2.0**-78
"""The remainder has bits down to 2**-47 of the dividend, which must not be denormal."""
_LARGEST_QUOTIENT = 2.0**90


def share_divisors(function: Function) -> Function:
    """Requires: no lanes; multiply-adds are fused. Ensures: a float32 division is a call if its
    divisor is a constant, is invariant in its loop, or has several such uses.
    """
    uses = Counter[Value]()
    _count(function.body, uses, None)
    shared = {divisor for divisor, count in uses.items() if count >= _WORTH_SHARING}
    return _Sharer(shared).function(function) if shared else function


def _divides(op: Op) -> bool:
    return op.kind is ops.div and op.result.type is float32 and "instruction" not in op.attributes


def _count(region: Region, uses: Counter[Value], varying: set[Value] | None) -> None:
    """`varying` has the values of the innermost loop so far, if there is one."""
    for op in region.ops:
        if _divides(op):
            divisor = op.operands[1]
            is_fixed = isinstance(divisor, Constant) or not (varying is None or divisor in varying)
            uses[divisor] += _WORTH_SHARING if is_fixed else 1
        for inner in op.regions:
            _count(inner, uses, set(inner.arguments) if op.kind in ops.LOOPS else varying)
        if varying is not None:
            varying.update(op.results)


@functools.cache
def _quotient() -> Function:
    """Where the reciprocal is NaN, or a number is out of range, it divides after all."""
    x, y, r = (Value(float32, name) for name in ("dividend", "divisor", "reciprocal"))
    b = Builder(Region([x, y, r]))
    q = b(ops.mul, x, r)
    is_large_enough = b(ops.le, _LEAST_DIVIDEND, b(ops.abs_, x))

    def outside() -> Sequence[Value]:
        is_zero = b(ops.and_, b(ops.eq, x, 0), b(ops.eq, q, 0))
        return b.if_(is_zero, lambda: [q], lambda: [b(ops.div, x, y)])

    b.region.results += b.if_(
        b(ops.and_, is_large_enough, b(ops.le, b(ops.abs_, q), _LARGEST_QUOTIENT)),
        lambda: [b(ops.fma, b(ops.fma, b(ops.neg, q), y, x), r, q)],
        outside,
    )
    return Function("quotient", b.region)


class _Sharer(Rewriter):
    def __init__(self, shared: set[Value]) -> None:
        super().__init__()
        self.shared = shared
        self.reciprocals: dict[Value, Value] = {}

    def reciprocal(self, divisor: Value) -> Value:
        b, size = self.b, self.b(ops.abs_, divisor)
        is_usable = b.all(
            [b(ops.le, 1 / _LARGEST_DIVISOR, size), b(ops.le, size, _LARGEST_DIVISOR)]
        )
        return b(ops.div, 1, b(ops.select, is_usable, divisor, math.nan))

    def bind(self, olds: Sequence[Value], news: Sequence[Value]) -> None:
        super().bind(olds, news)
        for old in olds:
            if old in self.shared:
                self.reciprocals[old] = self.reciprocal(self[old])

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not (_divides(op) and op.operands[1] in self.shared):
            return super().rewrite(op)
        x, y = self.all(op.operands)
        reciprocal = self.reciprocals.get(op.operands[1]) or self.reciprocal(y)
        return [self.b(ops.call, x, y, reciprocal, type=float32, callee=_quotient())]
