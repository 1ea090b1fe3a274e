"""Bounds-check elimination: removes the checks and index wraps that cannot fire."""

from __future__ import annotations

from collections.abc import Sequence

from wootz.dtypes import bool_, int32, int64
from wootz.ir import ops, overflow
from wootz.ir.analyses.conditions import compared, implied
from wootz.ir.analyses.intervals import SMALL
from wootz.ir.analyses.liveness import needed
from wootz.ir.builder import TRUE
from wootz.ir.core import Function, Op, Region, Role, Value, constant, literal
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import dtype_of, is_integer
from wootz.passes.dead_code import remove_dead_code
from wootz.passes.ranges.hoist import hoist_checks
from wootz.passes.ranges.narrow import ORDERED
from wootz.passes.ranges.prover import Oracle, Prover


def remove_checks(function: Function, oracle: Oracle) -> Function:
    """Drop each check and wrap that is idle in every launch that satisfies the oracle's answers.

    Requires: no operation of derivatives. Ensures: no `fit`; where it is proved, `sign` is set on
    loops, `natural` on divisions and `small` on sums and products. `function` is unchanged, so it
    can serve other answers.
    """
    function = _Remover(function, oracle).function(function)
    if hoisted := hoist_checks(function):
        return _Remover(remove_dead_code(hoisted), oracle).function(hoisted)
    return function


class _Remover(Rewriter):
    """`tested` has what checks depend on, and `wanted_whole` the values whose low half will not do.

    Only those are worth a proof, or a question that may cost another variant. So are a host
    function's clamps of slices, where a `deciding` size says whether an array is broadcast.
    """

    def __init__(self, function: Function, oracle: Oracle) -> None:
        super().__init__()
        self.prover = Prover(function, oracle)
        self.owners: dict[Region, Op] = {}
        self.wanted_whole: set[Value] = set()
        tests, choices = [], []
        for op in function.body.walk():
            self.owners.update(dict.fromkeys(op.regions, op))
            if op.kind in (ops.check, ops.wrap, ops.within):
                tests.append(op)
            elif op.kind is ops.specialise_on and not function.having(Role.GRID):
                choices.append(op.operands[0])
            elif op.regions or op.kind in ORDERED or op.kind is ops.shr:
                self.wanted_whole.update(op.operands, *(region.results for region in op.regions))
        has_loops = any(op.kind is not ops.if_ for op in self.owners.values())
        self.tested = needed(function, tests) if has_loops else set()
        self.deciding = needed(function, choices) if choices else set()

    def region(self, region: Region, arguments: Sequence[Value] = ()) -> list[Value]:
        prover, op = self.prover, self.owners.get(region)
        with prover.given():
            if op and op.kind is ops.if_:
                prover.learn(implied(op.operands[0], region is op.regions[0]))
            elif op:
                for initial, argument, following, _ in ops.carried(op):
                    if argument in self.tested and is_integer(argument.type):
                        prover.learn_direction(initial, argument, following, region.results[0])
            return super().region(region, arguments)

    def rewrite(self, op: Op) -> Sequence[Value]:
        b, operands = self.b, op.operands
        match op.kind:
            case ops.check:
                self.check(op)
                return []
            case ops.fit:
                value, dtype = self[operands[0]], dtype_of(op.result.type)
                if not self.lies_within(operands[0], *dtype.limits):
                    b.effect(ops.check, b.fits(value, dtype), value, **op.attributes)
                return [b.convert(value, dtype)]
            case ops.wrap if self.at_least(operands[0], 0):
                self.prover.equate(op.result, operands[0])
                return [self[operands[0]]]
            case ops.minimum | ops.maximum if op in self.deciding and (chosen := self.extreme(op)):
                self.prover.equate(op.result, chosen)
                return [self[chosen]]
            case ops.mod if periodic := self.periodic(*operands):
                return [periodic]
            case ops.floordiv | ops.mod if is_integer(op.result.type):
                if self.at_least(operands[0], 0, ask=False) and self.at_least(operands[1], 1):
                    return [b(op.kind, *self.all(operands), natural=True)]
            case ops.add | ops.sub | ops.mul if self.is_newly_small(op.result):
                return [b(op.kind, *self.all(operands), small=True)]
            case ops.specialise_on:
                known = (t for t in (True, False) if literal(self.unproved(operands[0], t)))
                return [next((constant(bool_, truth) for truth in known), self[operands[0]])]
            case ops.heap:
                facts = op.attributes | {"small": self.lies_within(operands[0], *int32.limits)}
                return [b(ops.heap, self[operands[0]], type=op.result.type, **facts)]
            case ops.for_:
                sign = -1 if (literal(operands[2]) or 0) < 0 else int(self.at_least(operands[2], 1))
                return b.for_(
                    self.all(operands[:3]),
                    self.all(operands[3:]),
                    lambda *arguments: self.region(op.regions[0], arguments),
                    **op.attributes | {"sign": sign},
                )
        return super().rewrite(op)

    def at_least(self, value: Value, least: int, *, ask: bool = True) -> bool:
        return self.prover.proves(self.prover.polynomial(value) - least, ask=ask)

    def extreme(self, op: Op) -> Value | None:
        """The operand that it gives. A launch is asked only whether a size passes a constant."""
        if op.result.type is not int64:
            return None
        for high, low in (op.operands, op.operands[::-1]):
            gap = self.prover.polynomial(high) - self.prover.polynomial(low)
            if self.prover.proves(gap, ask=literal(low) is not None):
                return high if op.kind is ops.maximum else low
        return None

    def lies_within(self, value: Value, low: int, high: int) -> bool:
        polynomial = self.prover.polynomial(value)
        return self.prover.proves(-polynomial + high) and self.prover.proves(polynomial - low)

    def is_newly_small(self, value: Value) -> bool:
        """Whether a proof lets `value` be narrowed where its interval alone would not."""
        if value not in self.wanted_whole or value.type is not int64:
            return False
        (low, high), (least, most) = self.prover.intervals[value], int32.limits
        return (low < least or high > most) and self.lies_within(value, *SMALL)

    def periodic(self, x: Value, n: Value) -> Value | None:
        """`x % n` without a division, for a sum that strays by less than one period."""
        b, prover = self.b, self.prover
        is_sum = x.op and x.op.kind in (ops.add, ops.sub)
        if not is_sum or dtype_of(x.type).kind != "i" or literal(n) is not None:
            return None
        place, period = prover.polynomial(x), prover.polynomial(n)
        if not (prover.proves(period * 2 - place - 1) and prover.proves(place + period)):
            return None
        # The two bounds can both hold only if the period is positive.
        found, length = self[x], self[n]
        if not prover.proves(period - place - 1):
            found = b(ops.select, b(ops.lt, found, length), found, b(ops.sub, found, length))
        if not prover.proves(place):
            found = b(ops.select, b(ops.lt, self[x], 0), b(ops.add, self[x], length), found)
        return found

    def check(self, op: Op) -> None:
        condition, *shown = op.operands
        left = self.unproved(condition)
        self.b.effect(ops.check, left, *self.all(shown), **op.attributes)
        if self.prover.intervals.trusts_checks and left is not TRUE:
            self.prover.learn(implied(condition))

    def unproved(self, condition: Value, truth: bool = True) -> Value:
        """What is left to test at run time of `condition == truth`."""
        op = condition.op
        if op and op.kind is ops.not_:
            return self.unproved(op.operands[0], not truth)
        if op and op.kind is (ops.and_ if truth else ops.or_):
            return self.b(ops.and_, *(self.unproved(part, truth) for part in op.operands))
        if op and truth and op.kind is ops.or_ and TRUE in map(self.unproved, op.operands[::-1]):
            return TRUE
        if op and truth and op.kind in overflow.TESTED and self.prover.is_exact(op):
            return TRUE
        gaps = compared(condition, truth)
        if gaps and all(map(self.prover.shows, gaps)):
            return constant(bool_, True)
        return self[condition] if truth else self.b(ops.not_, self[condition])
