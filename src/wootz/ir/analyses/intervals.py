"""The least and greatest value of every integer, by abstract interpretation.

Branches and checks narrow the values that they test, and loops are widened to a fixed point
(Cousot and Cousot, 1977). An interval holds for every thread that reaches the definition.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import TypeAlias

from wootz.dtypes import DType, bool_
from wootz.ir import ops, overflow
from wootz.ir.analyses.conditions import implied
from wootz.ir.core import (
    Constant,
    Effect,
    Function,
    Op,
    OpKind,
    Region,
    Value,
    is_undefined,
    literal,
)
from wootz.ir.types import dtype_of

Interval: TypeAlias = tuple[int, int]

SMALL = (-(1 << 30), 1 << 30)
"""The interval that the attribute `small` promises of a sum, a product or a conversion."""

_WIDENING = (0, 1 << 30, (1 << 31) - 1)


class Intervals:
    """`exact` holds the results of arithmetic that cannot have wrapped, and `bounds` the
    intervals of each `for` loop's start, stop and step where the loop stands.
    """

    def __init__(self, function: Function) -> None:
        self.exact: set[Value] = set()
        self.bounds: dict[Op, list[Interval]] = {}
        self._defined: dict[Value, Interval] = {}
        self._tested: dict[Value, Interval] = {}
        self._trail: list[tuple[Value, Interval | None]] = []
        # A faulted thread must follow its group through the barriers, with values that are right.
        self.trusts_checks = not function.effects & Effect.SYNCHRONISES
        self._region(function.body)

    def __getitem__(self, value: Value) -> Interval:
        if isinstance(value, Constant):
            return (int(value.value or 0),) * 2
        return self._tested.get(value) or self._defined.get(value) or dtype_of(value.type).limits

    def _assume(self, condition: Value, truth: bool) -> None:
        for low, high, least in implied(condition, truth):
            (a, b), (c, d) = self[low], self[high]
            if least is None:
                narrowed = (
                    (a + (a == c == d), b - (b == c == d)),
                    (c + (a == b == c), d - (a == b == d)),
                )
            else:
                narrowed = (a, min(b, d - least)), (max(c, a + least), d)
            for value, interval in zip((low, high), narrowed, strict=True):
                self._narrow(value, *interval)

    def _narrow(self, value: Value, low: int, high: int) -> None:
        known = self[value]
        interval = max(low, known[0]), min(high, known[1])
        if interval[0] > interval[1] or interval == known:
            return
        self._trail.append((value, self._tested.get(value)))
        self._tested[value] = interval
        terms = value.made_by(ops.add)
        if terms and value in self.exact and (offset := literal(terms[1])) is not None:
            self._narrow(terms[0], low - offset, high - offset)

    def _region(
        self, region: Region, given: Value | None = None, truth: bool = True
    ) -> list[Interval | None]:
        """The interval of each value that `region` yields, or `None` for what has none."""
        mark = len(self._trail)
        if given:
            self._assume(given, truth)
        for op in region.ops:
            self._op(op)
        results = [self._of(value) for value in region.results]
        self._forget(mark)
        return results

    def _forget(self, mark: int) -> None:
        while len(self._trail) > mark:
            value, old = self._trail.pop()
            if old:
                self._tested[value] = old
            else:
                del self._tested[value]

    def _of(self, value: Value) -> Interval | None:
        return self[value] if is_whole(value) and not is_undefined(value) else None

    def _define(self, values: Sequence[Value], intervals: Sequence[Interval | None]) -> None:
        self._defined.update((v, i) for v, i in zip(values, intervals, strict=True) if i)

    def _op(self, op: Op) -> None:
        kind = op.kind
        if kind is ops.if_:
            arms = (self._region(r, op.operands[0], not n) for n, r in enumerate(op.regions))
            self._define(op.results, list(map(hull, *arms)))
        elif kind in ops.LOOPS:
            self._loop(op)
        elif op.regions:
            for region in op.regions:
                self._region(region)
        elif kind is ops.check and self.trusts_checks:
            self._assume(op.operands[0], True)
        elif kind is ops.assume and "low" in op.attributes:
            self._defined[op.operands[0]] = op.attributes["low"], op.attributes["high"]
        elif kind is ops.select and is_whole(op.result):
            sides = [Region(), Region()]
            sides[0].results, sides[1].results = op.operands[1:2], op.operands[2:]
            arms = (self._region(r, op.operands[0], not n) for n, r in enumerate(sides))
            self._define(op.results, list(map(hull, *arms)))
        elif kind in _TRANSFER and all(map(is_whole, (op.result, *op.operands))):
            found = exact_result(op, [self[operand] for operand in op.operands])
            low, high = found or dtype_of(op.result.type).limits
            if op.attributes.get("small") and low <= SMALL[1] and SMALL[0] <= high:
                low, high = max(low, SMALL[0]), min(high, SMALL[1])
            self._defined[op.result] = low, high
            (self.exact.add if found else self.exact.discard)(op.result)
        elif kind is ops.convert and "small" in op.attributes:
            self._defined[op.result] = SMALL

    def _loop(self, op: Op) -> None:
        (body,), carried = op.regions, ops.carried(op)
        trips = self._count(op) if op.kind is ops.for_ else None
        arguments = [argument for _, argument, _, _ in carried]
        entering = [self._of(initial) for initial, *_ in carried]
        counted = [
            _drifted(start, argument, following, trips)
            for start, (_, argument, following, _) in zip(entering, carried, strict=True)
        ]
        # Starting from the last visit's answer keeps nested loops from costing exponential time.
        state = list(map(hull, map(hull, entering, counted), map(self._defined.get, arguments)))
        while True:
            self._define(arguments, state)
            yielded = self._region(body)[1:]
            wider = [
                old if known else _widened(old, hull(old, new), argument)
                for old, new, known, argument in zip(
                    state, yielded, counted, arguments, strict=True
                )
            ]
            if wider == state:
                break
            state = wider
        self._define(op.results, state)

    def _count(self, op: Op) -> int:
        """Bound the counter of a `for`, and give the most times that it can run."""
        start, stop, step = self.bounds[op] = [self[bound] for bound in op.operands[:3]]
        sign = op.attributes.get("sign") or (step[0] > 0) - (step[1] < 0)
        low = start[0] if sign > 0 else stop[0] + 1 if sign else min(start[0], stop[0])
        high = start[1] if sign < 0 else stop[1] - 1 if sign else max(start[1], stop[1])
        self._defined[op.regions[0].arguments[0]] = low, max(low, high)
        return max(0, high - low + 1)


def narrow_parameters(function: Function) -> list[Value]:
    """Those that the launch guarantees to be `SMALL`."""
    promises = (op for op in function.body.ops if op.kind is ops.assume and "low" in op.attributes)
    return [
        op.operands[0]
        for op in promises
        if SMALL[0] <= op.attributes["low"]
        and op.attributes["high"] <= SMALL[1]
        and not op.operands[0].op
    ]


def exact_result(op: Op, operands: Sequence[Interval]) -> Interval | None:
    """The interval of what `op` makes of integers, if it is known and cannot have wrapped."""
    if op.kind not in _TRANSFER or not (found := _TRANSFER[op.kind](op, *operands)):
        return None
    low, high = dtype_of(op.result.type).limits
    return found if low <= found[0] and found[1] <= high else None


def is_whole(value: Value) -> bool:
    return isinstance(value.type, DType) and not value.type.is_float


def hull(a: Interval | None, b: Interval | None) -> Interval | None:
    return (min(a[0], b[0]), max(a[1], b[1])) if a and b else a or b


def _widened(old: Interval | None, new: Interval | None, value: Value) -> Interval | None:
    if not (old and new):
        return new
    least, most = dtype_of(value.type).limits
    low = max((-step for step in _WIDENING if least <= -step <= new[0]), default=least)
    high = min((step for step in _WIDENING if new[1] <= step <= most), default=most)
    return old[0] if new[0] == old[0] else low, old[1] if new[1] == old[1] else high


def _drifted(
    start: Interval | None, argument: Value, following: Value, trips: int | None
) -> Interval | None:
    """The range of a counter that changes by at most a constant in each of `trips` iterations."""
    change = _change(argument, following, 8) if start and trips is not None else None
    if not (start and change and trips is not None) or argument.type is bool_:
        return None
    found = start[0] + min(change[0], 0) * trips, start[1] + max(change[1], 0) * trips
    low, high = dtype_of(argument.type).limits
    return found if low <= found[0] and found[1] <= high else None


def _change(argument: Value, value: Value, depth: int) -> Interval | None:
    op = value.op
    if value is argument or is_undefined(value):
        return 0, 0
    if not op or not depth:
        return None
    if op.kind is ops.add and (step := literal(op.operands[1])) is not None:
        before = _change(argument, op.operands[0], depth - 1)
        return before and (before[0] + step, before[1] + step)
    if op.kind not in (ops.if_, ops.select):
        return None
    a, b = (_change(argument, arm, depth - 1) for arm in ops.arms(value))
    return hull(a, b) if a and b else None


def _corners(function: Callable[[int, int], int], a: Interval, b: Interval) -> Interval:
    values = [function(x, y) for x in a for y in b]
    return min(values), max(values)


def _floordiv(op: Op, a: Interval, b: Interval) -> Interval:
    if op.attributes.get("natural"):
        a, b = (max(a[0], 0), max(a[1], 0)), (max(b[0], 1), max(b[1], 1))
    magnitude = max(-a[0], a[1])
    return _corners(operator.floordiv, a, b) if b[0] > 0 else (-magnitude, magnitude)


def _mod(op: Op, a: Interval, b: Interval) -> Interval:
    low = 0 if op.attributes.get("natural") else min(b[0] + 1, 0)
    return low, max(0, min(b[1] - 1, a[1]) if a[0] >= 0 else b[1] - 1)


def _shift(function: Callable[[int, int], int]) -> Callable[..., Interval | None]:
    def transfer(op: Op, a: Interval, b: Interval) -> Interval | None:
        # An oversized count gives anything, which the front end has seen to it that nothing uses.
        last = dtype_of(op.result.type).bits - 1
        return _corners(function, a, (min(max(b[0], 0), last), max(min(b[1], last), 0)))

    return transfer


def _and(op: Op, a: Interval, b: Interval) -> Interval | None:
    limits = [high for low, high in (a, b) if low >= 0]
    return (0, min(limits)) if limits else _or(op, a, b)


def _or(op: Op, a: Interval, b: Interval) -> Interval:
    size = 1 << max(max(n, -1 - n) for n in (*a, *b)).bit_length()
    if min(a[0], b[0]) < 0:
        return -size, size - 1
    return max(a[0], b[0]) if op.kind is ops.or_ else 0, size - 1


def _fits(op: Op, a: Interval, b: Interval) -> Interval:
    dtype = dtype_of(op.operands[0].type)
    if op.kind is not overflow.shl_fits:
        found = _TRANSFER[overflow.TESTED[op.kind]](op, a, b)
    else:
        found = _corners(operator.lshift, a, b) if 0 <= b[0] <= b[1] < dtype.bits else None
    return int(bool(found and dtype.limits[0] <= found[0] and found[1] <= dtype.limits[1])), 1


def _wrap(op: Op, i: Interval, n: Interval) -> Interval:
    return i if i[0] >= 0 else (min(i[0] + n[0], 0), max(i[1], n[1] - 1))


def _position(op: Op, size: Interval) -> Interval:
    return 0, max(size[1] - 1, 0)


def _bit_count(op: Op, a: Interval) -> Interval:
    return 0, dtype_of(op.result.type).bits


_TRANSFER: dict[OpKind, Callable[..., Interval | None]] = {
    ops.add: lambda op, a, b: (a[0] + b[0], a[1] + b[1]),
    ops.sub: lambda op, a, b: (a[0] - b[1], a[1] - b[0]),
    ops.mul: lambda op, a, b: _corners(operator.mul, a, b),
    ops.neg: lambda op, a: (-a[1], -a[0]),
    ops.abs_: lambda op, a: (max(a[0], -a[1], 0), max(-a[0], a[1])),
    ops.minimum: lambda op, a, b: _corners(min, a, b),
    ops.maximum: lambda op, a, b: _corners(max, a, b),
    ops.floordiv: _floordiv,
    ops.mod: _mod,
    ops.shl: _shift(operator.lshift),
    ops.shr: _shift(operator.rshift),
    ops.and_: _and,
    ops.or_: _or,
    ops.xor: _or,
    ops.wrap: _wrap,
    ops.convert: lambda op, a: a,
    ops.fit: lambda op, a: a,
    ops.lt: lambda op, a, b: (int(a[1] < b[0]), int(a[0] < b[1])),
    ops.le: lambda op, a, b: (int(a[1] <= b[0]), int(a[0] <= b[1])),
    ops.within: lambda op, a, b: (int(a[0] >= 0 and a[1] < b[0]), 1),
    **dict.fromkeys(overflow.TESTED, _fits),
    **dict.fromkeys((ops.index, ops.group_index, ops.thread_index), _position),
    **dict.fromkeys((ops.popcount, ops.clz, ops.ctz), _bit_count),
}
