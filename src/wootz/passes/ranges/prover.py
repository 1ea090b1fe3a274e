"""Proves that integers are in range, or reduces the question to one about the launch.

Every integer is a polynomial in unknowns: the kernel's parameters, and the values that are not
sums or products of others. To show that a polynomial is not negative, its latest unknown is
eliminated with something known of it, as in Fourier-Motzkin elimination, until only parameters
are left. What remains is true or false of the whole launch, so the oracle can be asked.
"""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias

from wootz.dtypes import DType, uint64
from wootz.ir import ops, overflow
from wootz.ir.analyses.conditions import Gap, implied
from wootz.ir.analyses.intervals import Intervals
from wootz.ir.core import (
    Constant,
    Function,
    Op,
    OpKind,
    Region,
    Value,
    constant,
    is_undefined,
    literal,
)
from wootz.ir.types import dtype_of, is_integer
from wootz.passes.ranges.polynomial import Polynomial

Oracle: TypeAlias = Callable[[Polynomial], bool]
"""Says whether a polynomial in the parameters, numbered by position, may be assumed >= 0."""

# Steps that one proof may take; that a whole function starts with; and that each proof earns.
# A long kernel full of hard questions thus still costs time in proportion to its length.
_FUEL, _RESERVE, _INCOME = 300, 2000, 6
_RECENT_FACTS = 8
_MAX_TERMS, _MAX_DEGREE = 12, 4
_FAR_FROM_WRAPPING = 1 << 56
_TOO_LOOSE = 1 << 29


class Prover:
    """Knows what holds at one point of a function, as a walk through it adds and drops facts."""

    def __init__(self, function: Function, oracle: Oracle) -> None:
        self.intervals = Intervals(function)
        self._oracle: Oracle | None = oracle
        self._parameters = len(function.parameters)
        self._values = list(function.parameters)
        self._counters: dict[Value, Op] = {}
        self._enumerate(function.body)
        self._numbers = {value: number for number, value in enumerate(self._values)}
        self._facts: defaultdict[int, list[Polynomial]] = defaultdict(list)
        self._nonzero: defaultdict[int, list[Polynomial]] = defaultdict(list)
        self._polynomials: dict[Value, Polynomial] = {}
        self._undo: list[Callable[[], object]] = []
        self._is_proving = False
        self._fuel, self._reserve = 0, _RESERVE

    def _enumerate(self, region: Region) -> None:
        """Number the values so that each comes after all that it is computed from."""
        for op in region.ops:
            for inner in op.regions:
                self._values += inner.arguments
                self._enumerate(inner)
            if op.kind is ops.for_:
                self._counters[op.regions[0].arguments[0]] = op
            self._values += op.results

    @contextlib.contextmanager
    def given(self, gaps: Iterable[Gap] = ()) -> Iterator[None]:
        """A scope for `gaps` and for all else that is learnt within it."""
        mark = len(self._undo)
        self.learn(gaps)
        try:
            yield
        finally:
            while len(self._undo) > mark:
                self._undo.pop()()

    def learn(self, gaps: Iterable[Gap]) -> None:
        for low, high, least in gaps:
            with self._asking(False):
                difference = self.polynomial(high) - self.polynomial(low)
            if least is None:
                self._file(self._nonzero, difference)
            else:
                self._add_fact(difference - least)

    def learn_direction(self, initial: Value, own: Value, following: Value, again: Value) -> None:
        """At the top of a loop, find by induction on which side of its start a value keeps.

        Nothing may have been learnt within the loop yet, since that holds of one iteration only.
        """
        rising = Gap(initial, own, 0), Gap(initial, following, 0)
        falling = Gap(own, initial, 0), Gap(following, initial, 0)
        for gap, step in () if is_undefined(initial) else (rising, falling):
            with self.given([gap, *implied(again)]):
                is_kept = self.shows(step)
            if is_kept:
                self.learn([gap])
                return

    def equate(self, value: Value, other: Value) -> None:
        self._remember(value, self.polynomial(other))

    def shows(self, gap: Gap) -> bool:
        difference = self.polynomial(gap.high) - self.polynomial(gap.low)
        if gap.least is not None:
            return self.proves(difference - gap.least)
        return self.proves(-difference - 1) or self.proves(difference - 1)

    def is_exact(self, test: Op) -> bool:
        """Whether the arithmetic that `test` is about cannot wrap."""
        if self.intervals[test.result] == (1, 1):
            return True
        found = self._expand(overflow.TESTED[test.kind], test.operands)
        return found is not None and self._fits(found, dtype_of(test.operands[0].type))

    def proves(self, goal: Polynomial, *, ask: bool = True) -> bool:
        """Whether `goal >= 0`. A proof that assumes nothing of the launch is tried first."""
        if self._is_proving:  # A lemma shares the fuel of the proof that it serves.
            with self._asking(ask):
                return self._prove(goal)
        low, high = goal.bounds(self._interval)
        if low >= 0 or high < 0:
            return low >= 0
        return self._attempt(goal, ask=False) or (ask and self._attempt(goal, ask=True))

    def _attempt(self, goal: Polynomial, *, ask: bool) -> bool:
        self._fuel = min(self._reserve + _INCOME, _FUEL)
        self._reserve += _INCOME - self._fuel
        self._is_proving = True
        proved = self.proves(goal, ask=ask)
        self._is_proving = False
        self._reserve += self._fuel
        return proved

    @contextlib.contextmanager
    def _asking(self, allowed: bool) -> Iterator[None]:
        oracle = self._oracle
        self._oracle = oracle if allowed else None
        try:
            yield
        finally:
            self._oracle = oracle

    def _add_fact(self, fact: Polynomial) -> None:
        """A fact is filed under its last unknown. What it says of earlier ones would be lost once
        that is eliminated, so `a < x` and `x <= b` also file `a < b`.
        """
        for other in self._facts[fact.last_unknown][-_RECENT_FACTS:]:
            total = fact + other
            if 0 <= total.last_unknown < fact.last_unknown:
                self._file(self._facts, total)
        self._file(self._facts, fact)

    def _file(self, cabinet: defaultdict[int, list[Polynomial]], fact: Polynomial) -> None:
        facts = cabinet[fact.last_unknown]
        if facts[-1:] != [fact] and fact.degree:
            facts.append(fact)
            self._undo.append(facts.pop)

    def _remember(self, value: Value, polynomial: Polynomial) -> None:
        self._polynomials[value] = polynomial
        self._undo.append(lambda: self._polynomials.pop(value, None))

    # From values to polynomials

    def value(self, unknown: int) -> Value:
        return self._values[unknown]

    def polynomial(self, value: Value) -> Polynomial:
        """A polynomial that equals `value` here, with no wrapping."""
        if isinstance(value, Constant):
            return Polynomial.of(int(value.value or 0))
        if value not in self._polynomials:
            found = value.op and self._expand(value.op.kind, value.op.operands)
            is_exact = value in self.intervals.exact
            if not (found and (is_exact or self._fits(found, dtype_of(value.type)))):
                found = Polynomial.unknown(self._numbers[value])
            self._remember(value, found)
        return self._polynomials[value]

    def _expand(self, kind: OpKind, operands: Sequence[Value]) -> Polynomial | None:
        if kind not in _RING or not is_integer(operands[0].type):
            return None
        if kind is ops.shl and literal(operands[1]) not in range(32):
            return None
        found = _RING[kind](*map(self.polynomial, operands))
        return found if len(found.terms) <= _MAX_TERMS and found.degree <= _MAX_DEGREE else None

    def _fits(self, polynomial: Polynomial, dtype: DType) -> bool:
        low, high = (max(-_FAR_FROM_WRAPPING, min(n, _FAR_FROM_WRAPPING)) for n in dtype.limits)
        return self.proves(polynomial - low) and self.proves(-polynomial + high)

    # Elimination

    def _interval(self, number: int) -> tuple[int, int]:
        return self.intervals[self._values[number]]

    def _prove(self, goal: Polynomial) -> bool:
        low, high = goal.bounds(self._interval)
        if low >= 0 or high < 0:
            return low >= 0
        number = goal.last_unknown
        if number >= self._parameters:
            return self._eliminate(goal, number)
        if self._is_granted(goal):
            return True
        with self._asking(False):
            is_tested = bool(self._facts[number] or self._nonzero[number])
            return is_tested and self._eliminate(goal, number)

    def _is_granted(self, goal: Polynomial) -> bool:
        # A launch evaluates the question in signed words.
        is_signed = all(
            self._values[n].type is not uint64 for monomial in goal.terms for n in monomial
        )
        if self._oracle is None or not is_signed or len(goal.terms) > _MAX_TERMS:
            return False
        return self._oracle(goal)

    def _eliminate(self, goal: Polynomial, number: int) -> bool:
        leading = goal.linear_coefficient()
        if leading is None or not self._spend():
            return False
        sign = 1 if self._prove(leading) else -1 if self._prove(-leading) else 0
        for fact in self._known_of(number) if sign else ():
            weight = fact.linear_coefficient() if fact.last_unknown == number else None
            if not (weight and self._prove((weight := weight * sign) - 1)):
                continue
            if not self._spend():
                return False
            # Integers leave room: weight * goal > -weight is as good as goal >= 0.
            if self._prove((goal + 1) * weight - 1 - fact * leading * sign):
                return True
        rest = goal - leading * Polynomial.unknown(number)
        cases = self._cases(self._values[number])
        return bool(cases) and all(self._in_case(rest, leading, *case) for case in cases)

    def _spend(self) -> bool:
        has_fuel = self._fuel > 0
        self._fuel -= has_fuel
        return has_fuel

    def _in_case(
        self, rest: Polynomial, leading: Polynomial, gaps: list[Gap], *parts: Value
    ) -> bool:
        with self.given(gaps):
            value = sum(map(self.polynomial, parts), Polynomial())
            return self._prove(rest + leading * value)

    def _known_of(self, number: int) -> Iterator[Polynomial]:
        """Facts about one unknown, the likeliest to be tight first."""
        yield from self._facts[number][-_RECENT_FACTS:][::-1]
        if number >= self._parameters:
            value, own = self._values[number], Polynomial.unknown(number)
            yield from self._from_definition(value, own)
            low, high = self.intervals[value]
            yield from [own - low] * (low > -_TOO_LOOSE) + [-own + high] * (high < _TOO_LOOSE)
        yield from self._from_nonzero(number)

    def _from_nonzero(self, number: int) -> list[Polynomial]:
        """What is neither zero nor negative is at least one."""
        known = self._nonzero[number]
        self._nonzero[number] = []  # These cannot serve their own proofs.
        sides = [side for difference in known[-4:] for side in (difference, -difference)]
        found = [side - 1 for side in sides if self._prove(side)]
        self._nonzero[number] = known
        return found

    def _from_definition(self, value: Value, own: Polynomial) -> list[Polynomial]:
        if loop := self._counters.get(value):
            start, stop, step = map(self.polynomial, loop.operands[:3])
            if self._prove(step):
                return [own - start, stop - own - 1]
            return [start - own, own - stop - 1] if self._prove(-step) else []
        op = value.op
        if not op or op.kind not in _BOUNDED:
            return []
        a, b = map(self.polynomial, (op.operands[0], op.operands[-1]))
        match op.kind:
            case ops.index | ops.group_index | ops.thread_index:
                return [a - own - 1]
            case ops.minimum:
                return [a - own, b - own]
            case ops.maximum:
                return [own - a, own - b]
            case ops.and_:
                return [fact for side in (b, a) if self._prove(side) for fact in (side - own, own)]
            case ops.mod if self._prove(b - 1):
                return [b - own - 1, own]
            case ops.floordiv if self._prove(b - 1):
                return [a - own * b, own * b + b - a - 1]
            case ops.shr if (count := literal(op.operands[1])) and 0 < count < 32:
                return [a - own * (1 << count), (own + 1) * (1 << count) - a - 1]
        return []

    def _cases(self, value: Value) -> list[tuple[list[Gap], *tuple[Value, ...]]]:
        """For a value that is one of several sums: what holds in each case, and what is summed."""
        op = value.op
        if not op:
            return []
        if op.kind in (ops.if_, ops.select):
            taken = zip((True, False), ops.arms(value), strict=True)
            return [
                ([*implied(op.operands[0], t)], arm) for t, arm in taken if not is_undefined(arm)
            ]
        if op.kind in (ops.minimum, ops.maximum):
            orders = [op.operands, op.operands[::-1]]
            return [([Gap(a, b, 0)], a if op.kind is ops.minimum else b) for a, b in orders]
        if op.kind is ops.wrap:
            (index, length), zero = op.operands, constant(value.type, 0)
            return [([Gap(zero, index, 0)], index), ([Gap(index, zero, 1)], index, length)]
        return []


_RING: dict[object, Callable[..., Polynomial]] = {
    ops.add: Polynomial.__add__,
    ops.sub: Polynomial.__sub__,
    ops.mul: Polynomial.__mul__,
    ops.neg: Polynomial.__neg__,
    ops.shl: lambda a, count: a * (1 << count.at(())),
    ops.convert: lambda a: a,
}
_BOUNDED = (
    *(ops.index, ops.group_index, ops.thread_index, ops.minimum, ops.maximum),
    *(ops.and_, ops.mod, ops.floordiv, ops.shr),
)
