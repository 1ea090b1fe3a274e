"""Recognises the running product of complex numbers, whose two parts feed each other."""

from __future__ import annotations

import itertools
from collections import Counter

from wootz.ir import ops
from wootz.ir.core import Op, Value, is_undefined


def is_complex_product(loop: Op, place: int) -> bool:
    """Whether the pair that `loop` carries at `place` is only ever multiplied, as one number."""
    rows = ops.carried(loop)[place : place + 2]
    if len(rows) < 2:
        return False
    (_, real, next_real, _), (_, imag, next_imag, _) = rows
    tracer = _Tracer(real, imag)
    if not (tracer.follows(next_real, next_imag) and tracer.multiplies):
        return False
    uses = Counter(loop.regions[0].uses())
    return all(uses[value] == count for value, count in tracer.uses.items())


class _Tracer:
    """Works back from a pair of parts to the loop's own, and counts the uses on the way."""

    def __init__(self, real: Value, imag: Value) -> None:
        self.pairs = {(real, imag)}
        self.uses: Counter[Value] = Counter()
        self.multiplies = False

    def follows(self, real: Value, imag: Value, times: int = 1) -> bool:
        """Whether a pair that is used that many `times` is the product so far."""
        if is_undefined(real) and is_undefined(imag):
            return True
        self.uses.update([real, imag] * times)
        if (real, imag) in self.pairs:
            return True
        self.pairs.add((real, imag))
        first, second = real.op, imag.op
        if not (first and second):
            return False
        if first is second:
            return self.through_control(first, first.results.index(real), first.results.index(imag))
        if first.kind is second.kind is ops.select and first.operands[0] is second.operands[0]:
            return all(map(self.follows, first.operands[1:], second.operands[1:]))
        return first.kind is ops.sub and second.kind is ops.add and self.is_product(first, second)

    def through_control(self, op: Op, real: int, imag: int) -> bool:
        if op.kind is ops.if_:
            return all(self.follows(arm.results[real], arm.results[imag]) for arm in op.regions)
        if not op.regions:
            return False
        rows = ops.carried(op)
        initial, arguments, following, _ = zip(rows[real], rows[imag], strict=True)
        self.pairs.add(arguments)
        return self.follows(*initial) and self.follows(*following)

    def is_product(self, real: Op, imag: Op) -> bool:
        """Whether they are `a * c - b * d` and `a * d + b * c`, for the product so far `a + bi`."""
        terms = [*real.operands, *imag.operands]
        factors = [found for term in terms if (found := term.made_by(ops.mul))]
        if len(factors) < len(terms):
            return False
        ac, bd, *crossed = factors
        for (a, c), (b, d) in itertools.product((ac, ac[::-1]), (bd, bd[::-1])):
            matches = set(map(frozenset, crossed)) == {frozenset((a, d)), frozenset((b, c))}
            before = set(self.pairs), self.uses.copy()
            if matches and self.follows(a, b, times=2):
                self.uses.update(terms)
                self.multiplies = True
                return True
            self.pairs, self.uses = before
        return False
