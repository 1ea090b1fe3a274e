"""Safepoints: the places at which code on the CPU lets Python's signal handlers run, and may stop.

A function counts down the operations that it has run, and polls the runtime after every
`polling.INTERVAL` of them. A loop whose work has a small bound needs no safepoint, and a light walk
along an array only one after it. Other innermost counted loops are strip-mined, as in HotSpot: the
safepoint stands between the strips, and leaves the loop itself for LLVM to vectorize. Any other
loop has one in each iteration.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from wootz.dtypes import bool_, int32, int64
from wootz.integers import cdiv
from wootz.ir import ops
from wootz.ir.analyses.uniformity import Uniformity
from wootz.ir.builder import Builder
from wootz.ir.core import Function, Op, Region, Value, constant, defined_in, literal, undefined
from wootz.ir.module import callee_of, size_of
from wootz.ir.types import dtype_of
from wootz.native import polling

_LIGHT = 32
_MOST_LANES = 32
_ACCESSES = (ops.load, ops.store, ops.load_lanes, ops.store_lanes)
_CALLS = (ops.parallel, ops.heap, ops.copy)
_CALL = polling.INTERVAL // 256
"""What one of those counts as. It may do much work without a poll of its own."""


def insert_safepoints(function: Function) -> Function:
    """Requires: no `for`, and no tile. Ensures, in place: no long work without a `safepoint`."""
    _instrument(function.body)
    return function


class _Work(NamedTuple):
    """The operations that code runs besides those that it counts itself, if it `polls`."""

    operations: int
    polls: bool


def _instrument(region: Region) -> _Work:
    operations, polls, b = 0, False, Builder(region)
    before, region.ops = region.ops, []
    for op in before:
        region.ops.append(op)
        operations += _CALL if op.kind in _CALLS else 1
        if op.kind is ops.call:
            operations += size_of(callee_of(op))
        for work in [_loop(b, op)] if op.kind is ops.loop else map(_instrument, op.regions):
            operations, polls = operations + work.operations, polls or work.polls
    return _Work(operations, polls)


def _loop(after: Builder, loop: Op) -> _Work:
    (body,), counter = loop.regions, _counter_of(loop)
    each, polls = _instrument(body)
    trips = counter.most_trips(loop) if counter else _MOST_LANES if _is_over_lanes(loop) else None
    if trips is not None and trips * each <= polling.INTERVAL:
        return _Work(trips * each, polls)
    if not counter or polls or each >= _CALL:
        Builder(body).effect(ops.safepoint, constant(int64, each + 1))
    elif each <= _LIGHT and counter.walks_memory(body):
        counter.charge(after, loop, each)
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

    def most_trips(self, loop: Op) -> int | None:
        start, stops = literal(loop.operands[self.position]), [self.stop]
        stops += self.stop.made_by(ops.minimum if self.step > 0 else ops.maximum) or ()
        stop = next((n for n in map(literal, stops) if n is not None), None)
        return None if start is None or stop is None else max(1, -int((start - stop) // self.step))

    def walks_memory(self, body: Region) -> bool:
        """Whether every iteration touches a new element, so that an array's size bounds them."""
        given = dict.fromkeys(body.arguments) | {body.arguments[self.position]: 1}
        strides = Uniformity(body, lambda op: None, given=given)
        return any(op.kind in _ACCESSES and strides[op.operands[1]] for op in body.ops)

    def charge(self, b: Builder, loop: Op, each: int) -> None:
        """A safepoint for all the iterations of `loop`, which has just ended."""
        is_foreseen = loop.regions[0].results[0] is self.test  # Then LLVM can hoist the product.
        end = self.stop if is_foreseen else loop.results[self.position]
        ends = end, loop.operands[self.position]
        distance = b.convert(b(ops.sub, *ends[:: 1 if self.step > 0 else -1]), int64)
        b.effect(ops.safepoint, b(ops.mul, distance, cdiv(each, abs(self.step))))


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


def _strip_mine(loop: Op, counter: _Counter, each: int) -> None:
    """Make `loop` a loop over strips. Its body goes on in an inner one, which ends with a strip."""
    (body,), (position, step, stop, test) = loop.regions, counter
    outer = Region([Value(argument.type, argument.name) for argument in body.arguments])
    b, begin, following = Builder(outer), outer.arguments[position], body.results[1 + position]
    b.span, (low, high) = loop.span, dtype_of(stop.type).limits
    length = polling.INTERVAL // cdiv(each, abs(step))
    if step > 0:
        limit = b(ops.minimum, stop, b(ops.add, b(ops.minimum, begin, high - length), length))
    else:
        limit = b(ops.maximum, stop, b(ops.sub, b(ops.maximum, begin, low + length), length))

    inner, again = Builder(body), body.results[0]
    in_strip = inner(ops.lt, following, limit) if step > 0 else inner(ops.lt, limit, following)
    stays = inner.all(in_strip if part is test else part for part in _conjuncts(again))
    body.arguments.append(Value(bool_))
    body.results = [stays, *body.results[1:], again]
    *carried, again = b.attach_loop(ops.loop, [*outer.arguments, undefined(bool_)], body)
    counter.charge(b, outer.ops[-1], each)
    outer.results, loop.regions = [again, *carried], (outer,)
