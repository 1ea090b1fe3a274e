"""Drops the checks for overflow that cannot matter.

- Intervals may show that the result fits.
- A counter, which only moves by steps of 32 bits, would need billions of them to overflow.
- Wrapping leaves the low bits right. Where no use looks at others, as in a masked hash, the answer
  is Python's all the same. This is LLVM's analysis of demanded bits, with a count for its mask.
- An integer that a join has rounded to a float is only missed if it is made an integer again.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from wootz.dtypes import int64
from wootz.errors import Span
from wootz.frontend.operations.overflow import totals
from wootz.ir import ops, overflow
from wootz.ir.analyses.intervals import Intervals, is_whole
from wootz.ir.analyses.liveness import controls
from wootz.ir.builder import TRUE, Builder
from wootz.ir.core import Constant, Effect, Function, Op, Region, Value, literal
from wootz.ir.types import dtype_of, is_integer

_WHOLE = 65
"""More bits than any type has."""
_AS_INTEGER = 66
"""The demand on a float that is converted to an integer."""
_LONGEST_STEP, _FARTHEST_START = 1 << 32, 1 << 61


def prune_checks(function: Function) -> frozenset[Span | None]:
    """Gives the places of the operations that are still checked.

    Ensures, in place: no attribute `overflow` or `low_bits`.
    """
    everything = list(function.body.walk())
    checks = [op for op in everything if "overflow" in op.attributes]
    equal = {op.result: op.operands[0] for op in everything if "low_bits" in op.attributes}
    if not (checks or equal):
        return frozenset()
    sources = {value: given for op in everything for value, given in ops.sources(op).items()}
    intervals = Intervals(function)
    doubtful = [check for check in checks if intervals[check.operands[0]] != (1, 1)]
    counters = _counters(checks, sources, intervals) if doubtful else ()
    doubtful = [check for check in doubtful if check.operands[1] not in counters]
    demand = _Demand(function, sources, doubtful)
    kept = {check for check in doubtful if demand.needs(check)}
    places = frozenset(check.span for check in kept)
    waived = {check.operands[1]: check for check in doubtful if check not in kept}
    if kept:
        equal |= totals.check_afterwards(function, kept, demand.bits.keys())
    for region in function.body.nested():
        b = Builder(Region())
        for op in region.ops:
            if "low_bits" in op.attributes:
                if demand.bits.get(op.result, 0) >= _WHOLE:
                    _check_unless_masked(b, op, waived)
            elif op in kept or "overflow" not in op.attributes:
                b.region.ops.append(op)
        region.ops = b.region.ops
        for values in (region.results, *(op.operands for op in region.ops)):
            values[:] = [_representative(value, equal) for value in values]
    for check in kept:
        del check.attributes["overflow"]
    return places


def _check_unless_masked(b: Builder, mark: Op, waived: Mapping[Value, Op]) -> None:
    """A mask that turns out negative keeps the high bits, so the expression under it must fit."""
    given, pending, seen = mark.attributes["given"], [mark.operands[0]], set()
    while pending and given is not TRUE:
        value = pending.pop()
        if value in seen or not (op := value.op) or op.regions or "low_bits" in op.attributes:
            continue
        seen.add(value)
        pending += op.operands
        if (check := waived.get(value)) and value.type is mark.result.type:
            b.span, (fits, *shown) = check.span, check.operands
            b.effect(ops.check, b(ops.or_, fits, given), *shown, site=check.attributes["site"])


def _representative(value: Value, equal: Mapping[Value, Value]) -> Value:
    while value in equal:
        value = equal[value]
    return value


def _counters(
    checks: Sequence[Op],
    sources: Mapping[Value, list[Value]],
    intervals: Intervals,
) -> set[Value]:
    """The int64s that start far from the limits, and then only take short steps."""

    def is_within(value: Value, size: int) -> bool:
        return max(map(abs, intervals[value])) <= size

    origins = {value: given for value, given in sources.items() if value.type is int64}
    leaps = set()
    for check in checks:
        fits, result = check.operands[:2]
        terms = fits.made_by(overflow.add_fits) or fits.made_by(overflow.sub_fits) or ()
        long = [term for term in terms if not is_within(term, _LONGEST_STEP)]
        if len(long) < len(terms) and result.type is int64:
            origins[result] = origins.get(result, []) + long
        else:
            leaps.add(result)
    origins = {value: given for value, given in origins.items() if value not in leaps}
    users = defaultdict(list)
    for value, given in origins.items():
        for origin in given:
            if not is_within(origin, _FARTHEST_START):
                users[origin].append(value)
    pending = [origin for origin in users if origin not in origins]
    while pending:
        pending += [user for user in users[pending.pop()] if origins.pop(user, None) is not None]
    return set(origins)


class _Demand:
    """`bits` has, for each value that is used, how many of its low bits are."""

    def __init__(
        self, function: Function, sources: Mapping[Value, list[Value]], checks: Sequence[Op]
    ) -> None:
        self.bits: dict[Value, int] = {}
        self._sources = sources
        self._checks: defaultdict[Value, list[Op]] = defaultdict(list)
        for check in checks:
            self._checks[check.operands[1]].append(check)
        roots = [*function.body.results, *(v for v in self._checks if isinstance(v, Constant))]
        pending = [(value, _WHOLE) for value in (*roots, *_observed(function))] if checks else []
        while pending:
            value, count = pending.pop()
            if count > self.bits.get(value, -1):
                self.bits[value] = count
                pending += self._passed_on(value, count)

    def needs(self, check: Op) -> bool:
        result = check.operands[1]
        return self.bits.get(result, 0) >= (_WHOLE if is_integer(result.type) else _AS_INTEGER)

    def _passed_on(self, value: Value, count: int) -> list[tuple[Value, int]]:
        wanted = [(c.operands[0], _WHOLE) for c in self._checks.get(value, ()) if self.needs(c)]
        if value in self._sources:
            return wanted + [(source, count) for source in self._sources[value]]
        if not (op := value.op):
            return wanted
        counts = [_WHOLE] * len(op.operands)
        if "low_bits" in op.attributes:
            counts[0] = min(count, op.attributes["low_bits"])
        elif op.kind is ops.convert and is_integer(value.type):
            counts[0] = _WHOLE if is_whole(op.operands[0]) else _AS_INTEGER
        elif op.kind is ops.convert and count == _AS_INTEGER and not is_whole(op.operands[0]):
            counts[0] = count
        elif op.kind is ops.select or (op.kind in overflow.MODULAR and is_integer(value.type)):
            counts = [count if v.type is value.type else _WHOLE for v in op.operands]
        elif op.kind is ops.shl:
            counts[0] = count
        elif op.kind is ops.shr and is_integer(value.type) and literal(op.operands[1]) is not None:
            reach = count + literal(op.operands[1])
            counts[0] = reach if 0 <= reach <= dtype_of(value.type).bits else _WHOLE
        return wanted + list(zip(op.operands, counts, strict=True))


def _observed(function: Function) -> Iterator[Value]:
    """What effects and control depend on, apart from the checks for overflow."""
    for op in function.body.walk():
        if op.kind in (ops.if_, *ops.LOOPS):
            yield from controls(op)
        elif op.regions or (op.kind.effects & Effect.WRITES and "overflow" not in op.attributes):
            yield from op.operands
            yield from (result for region in op.regions for result in region.results)
