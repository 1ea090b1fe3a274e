"""Fetches the next iteration's windows into the cache while this one computes.

A tile's rows are short and far apart, so the hardware cannot foresee them. The compiler can,
wherever a window follows from a loop's counters. The loop over a worker's groups is one such.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from wootz.integers import cdiv
from wootz.ir import ops, tiles
from wootz.ir.analyses.cost import cost_of_one
from wootz.ir.builder import Builder
from wootz.ir.core import Function, Op, Value, defined_in
from wootz.ir.types import CACHE_LINE, Space, Type, dtype_of, pointer_of
from wootz.passes.tiles.cpu.loops import Loops, PrefetchSchedule, when
from wootz.passes.tiles.cpu.places import Place, lengths, number
from wootz.passes.tiles.cpu.plan import StoragePlan
from wootz.passes.tiles.cpu.windows import Cover, is_consecutive

_MAX_FETCHES = 24
"""Cache lines that one step may ask for. A core cannot wait for more at once."""


class _Lines:
    """The cache lines of a window: `lines` in each of its `rows`, which need not start one."""

    def __init__(self, place: Place, shape: Sequence[int]) -> None:
        self.place = place
        self.outer = list(map(number, shape[:-1]))
        self.per_line = CACHE_LINE // place.dtype.itemsize
        self.rows, self.lines = math.prod(shape[:-1]), cdiv(shape[-1] - 1, self.per_line) + 1

    def fetch(self, b: Builder, step: Value, steps: int) -> None:
        """Ask for one step's share: several whole rows, or else a part of one."""
        rows, parts = cdiv(self.rows, steps), min(max(steps // self.rows, 1), self.lines)
        lines = cdiv(self.lines, parts)
        first = b(ops.mul, b(ops.floordiv, step, parts, natural=True), rows)
        column = b(ops.mul, b(ops.mod, step, parts, natural=True), lines * self.per_line)

        def share() -> None:
            for n in range(rows):
                row = b(ops.minimum, b(ops.add, first, n), self.rows - 1) if n else first
                at = b.unflatten(row, self.outer) if self.outer else []
                start = self.place.locate(b, [*at, column])
                for offset in range(0, lines * self.per_line, self.per_line):
                    b.effect(ops.prefetch, self.place.pointer, b(ops.add, start, offset), level=2)

        if rows * lines <= _MAX_FETCHES:
            when(b, b(ops.lt, first, self.rows), share)


class Lookahead(NamedTuple):
    """The `accesses` of a loop, the values defined in it, and what it yields for each argument."""

    accesses: list[Op]
    inner: set[Value]
    following: Mapping[Value, Value]

    def schedule(self, loops: Loops, current: Callable[[Value], Value]) -> PrefetchSchedule:
        """`current` gives the new value of an argument, or of what is defined outside the loop."""
        b = loops.b
        now = self.evaluator(b, current)
        later = self.evaluator(b, lambda leaf: now(self.following.get(leaf, leaf)))
        targets = []
        for op in self.accesses:
            window = tiles.Window.of([*map(later, op.operands[:-1]), op.operands[-1]])
            cover = Cover(b, window, _tile(op))
            # Past the array's end there may be no page, and looking for one is slow.
            offset = b(ops.select, cover.meets_array(), cover.place.offset, 0)
            targets.append(_Lines(cover.place._replace(offset=offset), cover.shape))

        def fetch(step: Value, steps: int) -> None:
            for target in targets:
                loops.alone(target.fetch, step, steps)

        return PrefetchSchedule(sum(target.rows * target.lines for target in targets), fetch)

    def evaluator(self, b: Builder, leaf: Callable[[Value], Value]) -> Callable[[Value], Value]:
        known: dict[Value, Value] = {}

        def evaluate(value: Value) -> Value:
            op = value.op
            if not (op and value in self.inner):
                return leaf(value)
            if value not in known:
                operands = map(evaluate, op.operands)
                known[value] = b(op.kind, *operands, type=value.type, **op.attributes)
            return known[value]

        return evaluate

    def counters(self, values: Sequence[Value]) -> list[Value] | None:
        """The loop's arguments that `values` depend on, if that is by arithmetic alone."""
        reached = list(dict.fromkeys(values))
        for value in reached:
            if value in self.inner and value not in self.following:
                op = value.op
                if not op or op.regions or op.kind.effects or tiles.involves_tiles(op):
                    return None
                reached += (v for v in dict.fromkeys(op.operands) if v not in reached)
        return [value for value in reached if value in self.following]

    def foresees(self, op: Op) -> bool:
        """Whether `op` takes whole cache lines, from a window that moves in a known way."""
        if op.kind is not tiles.load and op.kind is not tiles.store:
            return False
        window, type = tiles.Window.of(op.operands), _tile(op)
        counters = self.counters(window.operands)
        return bool(
            pointer_of(window.pointer.type).space is Space.DEVICE
            and is_consecutive(window, type)
            and sum(lengths(type)[-1:]) * dtype_of(type).itemsize >= CACHE_LINE
            and counters
            and self.counters([self.following[counter] for counter in counters]) is not None
        )


def plan_lookahead(function: Function, plan: StoragePlan) -> dict[Op, Lookahead]:
    """For each innermost loop of tiles, its longest operation and what that is to fetch."""
    found = {}
    for loop in filter(_repeats_tiles, function.body.walk()):
        (body,) = loop.regions
        if any(map(_repeats_tiles, body.walk())):
            continue
        steps = [op for op in body.walk() if not op.regions and op not in plan.lazy]
        following = dict(zip(body.arguments, body.results[1:], strict=True))
        ahead = Lookahead([], defined_in(body), following)
        ahead.accesses.extend(filter(ahead.foresees, steps))
        if ahead.accesses:
            found[max(steps, key=lambda op: _work(op, plan))] = ahead
    return found


def _repeats_tiles(op: Op) -> bool:
    return op.kind is ops.loop and any(map(tiles.involves_tiles, op.regions[0].walk()))


def _tile(access: Op) -> Type:
    return (access.results or access.operands)[-1].type


def _work(op: Op, plan: StoragePlan) -> int:
    """Roughly how long the loop of `op` takes, if it is one that can run a schedule."""
    can = op.kind.elementwise or op.kind in (tiles.dot, tiles.reduce, tiles.store)
    pending, fused = [op] * (can and tiles.involves_tiles(op)), set()
    while pending:
        fused.add(each := pending.pop())
        pending += (v.op for v in each.operands if v.op in plan.lazy and v.op not in fused)
    return sum(map(cost_of_one, fused))
