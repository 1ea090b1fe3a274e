"""Safepoints: the places at which code on the CPU lets Python's signal handlers run, and may stop.

A function counts down the operations that it has run, and polls the runtime after every
`polling.INTERVAL` of them. A loop whose work has a small bound needs no safepoint, and a light walk
along an array only one after it. Other innermost counted loops are strip-mined, as in HotSpot: the
safepoint stands between the strips, and leaves the loop itself for LLVM to vectorize. So is a
counted loop around walks whose lengths it does not change, which then need none of their own. Any
other loop has one in each iteration.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

from wootz.dtypes import bool_, int32, int64, uint32
from wootz.integers import cdiv
from wootz.ir import ops
from wootz.ir.analyses.intervals import Intervals
from wootz.ir.analyses.uniformity import Uniformity
from wootz.ir.builder import Builder
from wootz.ir.core import Function, Op, Region, Value, constant, defined_in, literal, undefined
from wootz.ir.module import callee_of, size_of
from wootz.ir.types import dtype_of
from wootz.native import polling

_LIGHT = 32
_MOST_LANES = 32
_DEPTH = 6
_ACCESSES = (ops.load, ops.store, ops.load_lanes, ops.store_lanes)
_CALLS = (ops.parallel, ops.heap, ops.copy)
_CALL = polling.INTERVAL // 256
"""What one of those counts as. It may do much work without a poll of its own."""


def insert_safepoints(function: Function) -> Function:
    """Requires: no `for`, and no tile. Ensures, in place: no long work without a `safepoint`."""
    _instrument(function.body, Intervals(function))
    return function


class _Work(NamedTuple):
    """The operations that code runs besides those that it counts itself, if it `polls`."""

    operations: int
    polls: bool


def _instrument(region: Region, intervals: Intervals) -> _Work:
    operations, polls, b = 0, False, Builder(region)
    before, region.ops = region.ops, []
    for op in before:
        region.ops.append(op)
        operations += _CALL if op.kind in _CALLS else 1
        if op.kind is ops.call:
            operations += size_of(callee_of(op))
        inner = (_instrument(nested, intervals) for nested in op.regions)
        for work in [_loop(b, op, intervals)] if op.kind is ops.loop else inner:
            operations, polls = operations + work.operations, polls or work.polls
    return _Work(operations, polls)


def _loop(after: Builder, loop: Op, intervals: Intervals) -> _Work:
    (body,), counter = loop.regions, _counter_of(loop)
    each, polls = _instrument(body, intervals)
    lanes = _MOST_LANES if _is_over_lanes(loop) else None
    trips = counter.most_trips(loop, intervals) if counter else lanes
    if trips is not None and trips * each <= polling.INTERVAL:
        return _Work(trips * each, polls)
    if not counter or each >= _CALL or (polls and not _has_steady_charge(body, defined_in(body))):
        Builder(body).effect(ops.safepoint, constant(int64, each + 1))
    elif not polls and each <= _LIGHT and counter.walks_memory(body):
        counter.charge(after, loop, constant(int64, cdiv(each, abs(counter.step))))
    else:
        _strip_mine(loop, counter, each)
    return _Work(0, polls=True)


def _is_over_lanes(loop: Op) -> bool:
    """Whether it takes the lanes of a mask in turn."""
    return bool(loop.operands and loop.operands[0].made_by(ops.mask_bits))


class _Counter(NamedTuple):
    """The loop's carried value at `position` goes by `step`, and `test` compares it with `stop`."""

    position: int
    step: int
    stop: Value
    test: Value

    def most_trips(self, loop: Op, intervals: Intervals) -> int:
        start = intervals[loop.operands[self.position]][self.step < 0]
        return max(1, -((start - intervals[self.stop][self.step > 0]) // self.step))

    def walks_memory(self, body: Region) -> bool:
        """Whether every iteration touches a new element, so that an array's size bounds them."""
        given = dict.fromkeys(body.arguments) | {body.arguments[self.position]: 1}
        strides = Uniformity(body, lambda op: None, given=given)
        return any(op.kind in _ACCESSES and strides[op.operands[1]] for op in body.ops)

    def charge(self, b: Builder, loop: Op, rate: Value) -> None:
        """A safepoint for `loop`, which has just ended, at this `rate` for a unit of its count."""
        is_foreseen = loop.regions[0].results[0] is self.test  # Then LLVM can hoist the product.
        end = self.stop if is_foreseen else loop.results[self.position]
        ends = end, loop.operands[self.position]
        distance = b.convert(b(ops.sub, *ends[:: 1 if self.step > 0 else -1]), int64)
        b.effect(ops.safepoint, b(ops.mul, distance, rate))


def _counter_of(loop: Op) -> _Counter | None:
    (body,) = loop.regions
    for position, (_, argument, following, _) in enumerate(ops.carried(loop)):
        terms = following.made_by(ops.add)
        if argument.type not in (int32, int64) or not terms or terms[0] is not argument:
            continue
        step = _step(loop, terms[1])
        for test in _conjuncts(body.results[0]) if step else ():
            near, stop = (test.made_by(ops.lt) or (test, test))[:: 1 if step > 0 else -1]
            if near is following and stop not in defined_in(body):
                return _Counter(position, step, stop, test)
    return None


def _step(loop: Op, step: Value) -> int:
    """The constant that `step` is, at least after the first iteration; or else 0."""
    later = {argument: following for _, argument, following, _ in ops.carried(loop)}
    return literal(later.get(step, step)) or 0


def _conjuncts(condition: Value) -> Iterator[Value]:
    if sides := condition.made_by(ops.and_):
        for side in sides:
            yield from _conjuncts(side)
    else:
        yield condition


def _polls(region: Region) -> bool:
    return region.has(ops.safepoint)


def _is_invariant(value: Value, inside: Collection[Value], depth: int = _DEPTH) -> bool:
    """Whether `value` is from outside a loop, or is plain arithmetic on such values."""
    if value not in inside:
        return True
    op = value.op
    is_plain = depth > 0 and op and op.kind.elementwise and op.kind not in (ops.floordiv, ops.mod)
    return bool(op and is_plain and all(_is_invariant(v, inside, depth - 1) for v in op.operands))


def _has_steady_charge(region: Region, inside: Collection[Value]) -> bool:
    """Whether the safepoints in `region` count the same in each iteration of a loop around it."""
    for op in region.ops:
        arms = list(filter(_polls, op.regions))
        if op.kind is ops.safepoint or arms:
            if op.kind is ops.loop or not _is_invariant(op.operands[0], inside):
                return False
            if not all(_has_steady_charge(arm, inside) for arm in arms):
                return False
    return True


def _take_charge(b: Builder, region: Region, inside: Collection[Value]) -> Value:
    """Remove the safepoints from a `region` whose charge is steady. Gives what they counted."""

    def hoisted(value: Value) -> Value:
        if not (value in inside and (op := value.op)):
            return value
        return b(op.kind, *map(hoisted, op.operands), type=value.type, **op.attributes)

    total = constant(int64, 0)
    for op in region.ops:
        if op.kind is ops.safepoint:
            count = b(ops.minimum, b(ops.maximum, hoisted(op.operands[0]), 0), polling.INTERVAL)
            total = b(ops.add, total, count)
        elif any(map(_polls, op.regions)):
            counts = (_take_charge(b, arm, inside) for arm in op.regions)
            total = b(ops.add, total, b(ops.select, hoisted(op.operands[0]), *counts))
    region.ops = [op for op in region.ops if op.kind is not ops.safepoint]
    return total


def _strip_mine(loop: Op, counter: _Counter, each: int) -> None:
    """Make `loop` a loop over strips. Its body goes on in an inner one, which ends with a strip."""
    (body,), (position, step, stop, test) = loop.regions, counter
    outer = Region([Value(argument.type, argument.name) for argument in body.arguments])
    b, begin, following = Builder(outer), outer.arguments[position], body.results[1 + position]
    b.span, (low, high) = loop.span, dtype_of(stop.type).limits
    work = b(ops.add, _take_charge(b, body, defined_in(body)), each + abs(step) - 1)
    capped = b.convert(b(ops.minimum, work, polling.INTERVAL), uint32)
    rate = b(ops.maximum, b(ops.floordiv, capped, min(abs(step), polling.INTERVAL)), 1)
    length = b.convert(b(ops.floordiv, polling.INTERVAL, rate), dtype_of(stop.type))
    if step > 0:
        limit = b(
            ops.minimum, stop, b(ops.add, b(ops.minimum, begin, high - polling.INTERVAL), length)
        )
    else:
        limit = b(
            ops.maximum, stop, b(ops.sub, b(ops.maximum, begin, low + polling.INTERVAL), length)
        )

    inner, again = Builder(body), body.results[0]
    in_strip = inner(ops.lt, following, limit) if step > 0 else inner(ops.lt, limit, following)
    stays = inner.all(in_strip if part is test else part for part in _conjuncts(again))
    body.arguments.append(Value(bool_))
    body.results = [stays, *body.results[1:], again]
    *carried, again = b.attach_loop(ops.loop, [*outer.arguments, undefined(bool_)], body)
    counter.charge(b, outer.ops[-1], b.convert(rate, int64))
    outer.results, loop.regions = [again, *carried], (outer,)
