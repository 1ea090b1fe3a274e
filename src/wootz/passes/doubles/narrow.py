"""Does in float32 the float64 arithmetic whose outcome provably has the same bits.

A sum, difference, product, quotient or square root of float32 values may be rounded to float64
and then to float32, or to float32 at once, to the same effect, since 53 >= 2 * 24 + 2 (Figueroa,
"When is double rounding innocuous?", 1995). Rounding also commutes with whatever only picks a value
or changes its sign. And a multiple of some power of two, at most 2**24 times that power, is a
float32 already, which range analysis shows of small integers, `i + 0.5` and the like.
"""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wootz.dtypes import float32, float64
from wootz.integers import lowest_bit
from wootz.ir import ops, tiles
from wootz.ir.analyses.invariance import Invariants
from wootz.ir.core import Constant, Function, Op, Region, Value, constant, literal
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import Pointer, Space, dtype_of, like, shape_of
from wootz.passes.dead_code import remove_dead_code
from wootz.passes.ranges.prover import Oracle, Prover
from wootz.properties import cached_property

_ROUNDED_ONCE = (ops.add, ops.sub, ops.mul, ops.div, ops.sqrt)
_TO_WHOLE = (ops.floor, ops.ceil, ops.trunc, ops.rint)
_MOVES = (tiles.broadcast, tiles.reshape, tiles.slice_, tiles.concat)
_PICKS = (ops.select, ops.neg, ops.abs_, ops.copysign, ops.minimum, ops.maximum, *_MOVES)
_MAX_DEPTH = 6
_QUANTA = (Fraction(1, 2**100), 2**100)
"""Between these, no multiple that is small enough is a denormal or overflows."""


class _Claim(NamedTuple):
    """That float32 arithmetic can give a double's rounding; with `exact`, the double itself."""

    value: Value
    exact: bool


def narrow_doubles(function: Function, oracle: Oracle) -> Function:
    """Requires: no dead code. Ensures: every result is as it was, in each launch that gives the
    oracle's answers. That is asked only where nothing else stands in the way.
    """
    if not (exits := [op for op in function.body.walk() if _leaves_doubles(op)]):
        return function
    claims = _Claims(function, oracle)
    goals = {op: found for op in exits if (found := claims.of_exit(op))}
    if not (proved := claims.prove(goals)):
        return function
    narrower = _Narrower(proved, claims.reached(proved.values()), claims.invariants)
    return remove_dead_code(narrower.function(function))


def _is_double(value: Value) -> bool:
    return not isinstance(value.type, Pointer) and dtype_of(value.type) is float64


def _leaves_doubles(op: Op) -> bool:
    return (op.kind is ops.convert or op.kind in ops.COMPARISONS) and _is_double(op.operands[0])


def _is_single(value: Value) -> bool:
    """Whether a constant is a float32."""
    number = literal(value)
    return bool(number != number or literal(constant(float32, number)) == number)


def _tabulated(op: Op) -> NDArray[np.float64] | None:
    """The constants among which `op` picks a double, if it reads a table."""
    table = op.operands[0].op if op.kind is ops.load else None
    return np.frombuffer(table.attributes["data"]) if table and table.kind is ops.table else None


class _Claims:
    """A claim holds unless one that it needs fails, so those of a loop may rest on each other."""

    def __init__(self, function: Function, oracle: Oracle) -> None:
        self.function, self.oracle = function, oracle
        self.invariants = Invariants(set(function.parameters))
        self.sources = {v: s for op in function.body.walk() for v, s in ops.sources(op).items()}
        self.needs: dict[_Claim, list[_Claim]] = {}
        self.needed_by: defaultdict[_Claim, list[_Claim]] = defaultdict(list)
        self.limits: dict[_Claim, Fraction] = {}
        """What a value's magnitude must not exceed."""
        self.failed: set[_Claim] = set()

    @cached_property
    def prover(self) -> Prover:
        return Prover(self.function, self.oracle)

    def of_exit(self, op: Op) -> list[_Claim]:
        """What lets a conversion or a comparison take float32s. A comparison can round one side, if
        the host can tell which way that went.
        """
        x = op.operands[0]
        if op.result in self.invariants and not x.made_by(ops.convert):
            return []
        if op.kind is ops.convert:
            return [_Claim(x, dtype_of(op.result.type) is not float32)]
        fixed = [self.is_fixed(side) for side in op.operands]
        return [_Claim(v, not f or all(fixed)) for v, f in zip(op.operands, fixed, strict=True)]

    def is_fixed(self, value: Value) -> bool:
        """Whether `value` is rounded before any thread runs."""
        return isinstance(value, Constant) or (
            value in self.invariants and not value.made_by(ops.convert)
        )

    def prove(self, goals: dict[Op, list[_Claim]]) -> dict[Op, list[_Claim]]:
        """Those of `goals` that hold."""

        def standing() -> dict[Op, list[_Claim]]:
            return {op: own for op, own in goals.items() if self.failed.isdisjoint(own)}

        self.explore([claim for own in goals.values() for claim in own])
        for claim in self.reached(standing().values()):
            limit = self.limits.get(claim)
            if limit and claim not in self.failed and not self.within(claim.value, -limit, limit):
                self.fail([claim])
        return standing()

    def explore(self, pending: list[_Claim]) -> None:
        hopeless = []
        while pending:
            if (claim := pending.pop()) not in self.needs:
                needs = self.requirements(claim)
                hopeless += [claim] * (needs is None)
                self.needs[claim] = needs or []
                pending += self.needs[claim]
                for need in self.needs[claim]:
                    self.needed_by[need].append(claim)
        self.fail(hopeless)

    def fail(self, pending: list[_Claim]) -> None:
        while pending:
            if (claim := pending.pop()) not in self.failed:
                self.failed.add(claim)
                pending += self.needed_by[claim]

    def reached(self, goals: Iterable[list[_Claim]]) -> list[_Claim]:
        found: dict[_Claim, None] = {}
        pending = [claim for own in goals for claim in own]
        while pending:
            if (claim := pending.pop()) not in found:
                found[claim] = None
                pending += self.needs[claim]
        return list(found)

    def requirements(self, claim: _Claim) -> list[_Claim] | None:
        """The claims that `claim` rests on, besides its limit; or `None` if it cannot hold."""
        (value, exact), op = claim, claim.value.op
        if isinstance(value, Constant):
            return [] if not exact or _is_single(value) else None
        if not exact and self.is_fixed(value):
            return []
        if value in self.sources:
            return [_Claim(source, exact) for source in self.sources[value]]
        if not op:
            return None
        if (numbers := _tabulated(op)) is not None:
            return [] if not exact or np.array_equal(float32(numbers), numbers) else None
        doubles = list(filter(_is_double, op.operands))
        if op.kind in _PICKS:
            return [_Claim(operand, exact) for operand in doubles]
        if op.kind is ops.convert:
            if not dtype_of(op.operands[0].type).is_float:
                self.limits[claim] = Fraction(2**24 if exact else 2**53)
        elif op.kind in _ROUNDED_ONCE and exact:
            if not ((quantum := _quantum(value)) and _QUANTA[0] < quantum < _QUANTA[1]):
                return None
            self.limits[claim] = 2**24 * quantum
        elif op.kind not in (*_ROUNDED_ONCE, *_TO_WHOLE):
            return None
        return [_Claim(operand, True) for operand in doubles]

    def within(self, value: Value, low: Fraction, high: Fraction, depth: int = 0) -> bool:
        """Whether `value`, or each element of it, lies from `low` to `high`.

        The prover knows single integers, so the bounds are shared out until they reach those.
        """
        dtype, op = dtype_of(value.type), value.op
        if isinstance(value, Constant):
            return bool(low <= (value.value or 0) <= high)
        if not dtype.is_float:
            least, most = dtype.limits
            if low <= least and most <= high:
                return True
            low, high = max(low, Fraction(least)), min(high, Fraction(most))
            if not shape_of(value.type):
                own, proves = self.prover.polynomial(value), self.prover.proves
                return proves(-own + math.floor(high)) and proves(own - math.ceil(low))
        if not op or depth == 2 * _MAX_DEPTH:
            return False
        if op.kind is tiles.arange:
            return low <= 0 and shape_of(value.type)[0] - 1 <= high
        shares = _shares(op, low, high)
        return bool(shares) and all(self.within(*share, depth + 1) for share in shares)


def _shares(op: Op, low: Fraction, high: Fraction) -> list[tuple[Value, Fraction, Fraction]]:
    """Bounds on operands that keep the result of `op` within `low` and `high`."""
    if op.kind in (ops.convert, tiles.broadcast, tiles.reshape):
        is_plain = not dtype_of(op.operands[0].type).is_float or op.kind is not ops.convert
        return [(op.operands[0], low, high)] * is_plain
    if op.kind is ops.neg:
        return [(op.operands[0], -high, -low)]
    if op.kind is ops.select:
        return [(arm, low, high) for arm in op.operands[1:]]
    if op.kind not in (ops.add, ops.sub, ops.mul):
        return []
    (x, y), known = op.operands, literal(op.operands[1])
    if op.kind is ops.mul and known:
        ends = low / Fraction(known), high / Fraction(known)
        return [(x, min(ends), max(ends))]
    if op.kind is ops.mul:
        root = Fraction(math.isqrt(max(0, math.floor(min(-low, high)))))
        return [(x, -root, root), (y, -root, root)] * (root > 0)
    middle = literal(x) if known is None else known
    if middle is not None:
        offset = Fraction(middle)
        if known is None:
            return [(y, offset - high, offset - low)] * (op.kind is ops.sub)
        offset = offset if op.kind is ops.sub else -offset
        return [(x, low + offset, high + offset)]
    low, high = low / 2, high / 2
    return [(x, low, high), (y, low, high) if op.kind is ops.add else (y, -high, -low)]


def _quantum(value: Value, depth: int = 0) -> Fraction | None:
    """A power of two of which a double is sure to be a multiple."""
    if isinstance(value, Constant):
        if value.value is None or not math.isfinite(value.value):
            return None
        top, bottom = value.value.as_integer_ratio()
        return Fraction(lowest_bit(abs(top) or 1), bottom)
    op = value.op
    if op and op.kind is ops.convert:
        return None if dtype_of(op.operands[0].type).is_float else Fraction(1)
    kinds = (ops.add, ops.sub, ops.mul, ops.neg, ops.select, tiles.broadcast, tiles.reshape)
    if not op or op.kind not in kinds or depth == _MAX_DEPTH:
        return None
    parts = [_quantum(operand, depth + 1) for operand in filter(_is_double, op.operands)]
    if len(known := [part for part in parts if part]) < len(parts):
        return None
    return known[0] * known[1] if op.kind is ops.mul else min(known)


class _Narrower(Rewriter):
    """`singles` has the float32 rounding of each double that is claimed to have one."""

    def __init__(
        self, exits: dict[Op, list[_Claim]], claims: Sequence[_Claim], invariants: Invariants
    ) -> None:
        super().__init__()
        self.exits = exits
        self.exact = {claim.value for claim in claims if claim.exact}
        self.claimed = {claim.value for claim in claims}
        self.invariants = invariants
        self.singles: dict[Value, Value] = {}

    def single(self, value: Value) -> Value:
        if not _is_double(value):
            return self[value]
        return self.singles.get(value) or self.b.convert(self[value], float32)

    def rewrite(self, op: Op) -> Sequence[Value]:
        b = self.b
        if op.regions:
            return self.control(op)
        if op in self.exits and op.kind is ops.convert:
            return [b.convert(self.single(op.operands[0]), dtype_of(op.result.type))]
        if op in self.exits:
            return [self.comparison(op)]
        if len(op.results) == 1 and self.is_remade(op.result):
            operands, type = list(map(self.single, op.operands)), like(op.result.type, float32)
            if (numbers := _tabulated(op)) is not None:
                table = Pointer(Space.CONSTANT, float32)
                operands[0] = b(ops.table, type=table, data=float32(numbers).tobytes())
            self.singles[op.result] = b(op.kind, *operands, type=type, **op.attributes)
            if op.result in self.exact and op.kind is not ops.convert:
                return [b.convert(self.singles[op.result], float64)]
        return super().rewrite(op)

    def is_remade(self, value: Value) -> bool:
        """An invariant is left to the host, unless it is only an integer or a narrower float."""
        return value in self.claimed and (
            value not in self.invariants or bool(value.made_by(ops.convert))
        )

    def comparison(self, op: Op) -> Value:
        """A float32 that equals a double's rounding compares with the double as that does."""
        b, (x, y) = self.b, map(self.single, op.operands)
        if all(claim.exact for claim in self.exits[op]):
            return b(op.kind, x, y)
        (fixed,) = (claim.value for claim in self.exits[op] if not claim.exact)
        rounded = b.convert(self.single(fixed), float64)
        on_tie = b(op.kind, *(self[v] if v is fixed else rounded for v in op.operands))
        strictly, or_equal = {
            ops.eq: (constant(op.result.type, False), b(ops.eq, x, y)),
            ops.ne: (b(ops.ne, x, y), constant(op.result.type, True)),
        }.get(op.kind) or (b(ops.lt, x, y), b(ops.le, x, y))
        return b(ops.select, on_tie, or_equal, strictly)

    def control(self, op: Op) -> Sequence[Value]:
        """A branch or loop that also passes the roundings that are wanted, after all else."""
        b, count = self.b, len(op.results)
        inside = op.regions[0].arguments[-count:] if op.kind in ops.LOOPS else op.results
        twinned = [
            k - count
            for k in range(count)
            if self.is_remade(op.results[k]) or self.is_remade(inside[k])
        ]

        def passed(values: Sequence[Value]) -> list[Value]:
            return [*self.all(values), *(self.single(values[k]) for k in twinned)]

        def received(olds: Sequence[Value], news: Sequence[Value]) -> Sequence[Value]:
            for k, single in zip(twinned, news[len(olds) :], strict=False):
                self.singles[olds[k]] = single
            return news[: len(olds)]

        def run(region: Region, *arguments: Value) -> list[Value]:
            self.region(region, received(region.arguments, arguments))
            return passed(region.results)

        body, operands = functools.partial(run, op.regions[0]), op.operands
        if op.kind is ops.if_:
            results = b.if_(self[operands[0]], body, functools.partial(run, op.regions[1]))
        elif op.kind is ops.loop:
            results = b.loop(passed(operands), body)
        else:
            results = b.for_(self.all(operands[:3]), passed(operands[3:]), body, **op.attributes)
        return received(op.results, results)
