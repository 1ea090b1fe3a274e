"""Finds scratch: an array from outside a parallel loop that its iterations all write at one place.

Each would see what the others left there. Where that is certain the loop is refused, since the
array belongs inside it. Where it is only possible, the loop runs in order.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from wootz.errors import CompileError, Note
from wootz.ir import ops
from wootz.ir.analyses.conditions import Gap, implied
from wootz.ir.analyses.pointers import Origins, is_write
from wootz.ir.core import Function, Geometry, Op, Region, Value, defined_in
from wootz.ir.types import Pointer
from wootz.passes.collisions import serialise, teams
from wootz.passes.collisions.updates import updates_in


def check_scratch(function: Function) -> Function:
    """Requires: updates are still marked. Ensures, in place: no parallel loop shares scratch."""
    origins = Origins(function)
    for body in teams(function, Geometry(0)):
        if body.has(ops.store):
            _check(body, origins)
    return function


def _check(body: Region, origins: Origins) -> None:
    updating = {op for update in updates_in(body) for op in (update.store, *update.between[:1])}
    accesses: defaultdict[Value, list[Op]] = defaultdict(list)
    private = defined_in(body)
    for op in body.walk():
        if op.kind in (ops.load, ops.store, ops.atomic, ops.lend):
            for origin in origins[op.operands[0]]:
                if origin not in private:
                    accesses[origin].append(op)
    by_data = _Dependent(body, by_control=False)
    fixed = {
        op
        for own in accesses.values()
        for op in own
        if op.kind is ops.store and op not in updating and by_data.isdisjoint(op.operands[:2])
    }
    if not fixed:
        return
    varying = _Dependent(body, by_control=True)
    conditions = dict(_conditions(body, varying, []))
    for own in accesses.values():
        stores = [
            op for op in own if op in fixed and not _is_for_one(conditions[op], body, varying)
        ]
        if not stores or not any(is_write(op) and varying.intersection(op.operands) for op in own):
            continue
        sure = [op for op in stores if not conditions[op] and varying.isdisjoint(op.operands[:2])]
        read = next(
            (op for op in own if op.kind in (ops.load, ops.lend) and op not in updating), None
        )
        if sure and read and own.index(sure[0]) < own.index(read):
            raise CompileError(
                "every iteration of this parallel loop writes the same elements here, and would "
                "read what another had left",
                sure[0].span,
                hint="make the array inside the loop, or give it a row for each `wz.worker()`",
                notes=[Note(read.span, "it is read here")] if read.span else [],
            )
        if sure or read:
            serialise(body)


class _Dependent(set[Value]):
    """The values that depend on the iteration: by what they are computed from, and if `by_control`
    also by the branches and loops that choose them. What is read from its own arrays does.
    """

    def __init__(self, body: Region, *, by_control: bool) -> None:
        super().__init__(body.arguments)
        users: defaultdict[Value, list[Value]] = defaultdict(list)
        for op in body.walk():
            if op.kind in (ops.worker, ops.atomic, ops.heap, ops.allocate):
                self.update(op.results)
            for value, sources in _sources(op, by_control=by_control):
                for source in sources:
                    users[source].append(value)
        pending = list(self)
        while pending:
            fresh = [value for value in users[pending.pop()] if value not in self]
            self.update(fresh)
            pending += fresh


def _sources(op: Op, *, by_control: bool) -> Iterator[tuple[Value, list[Value]]]:
    controls = _controls(op) if by_control else []
    if op.kind is ops.for_:
        yield op.regions[0].arguments[0], [op.operands[0], op.operands[2]]
    if op.kind is ops.if_ or op.kind in ops.LOOPS:
        for value, sources in ops.sources(op).items():
            yield value, sources + controls * (value.op is op)
        return
    is_choice = op.kind is ops.select and not (by_control or isinstance(op.result.type, Pointer))
    for value in (*op.results, *(v for region in op.regions for v in region.arguments)):
        yield value, [*op.operands[is_choice:], *(v for r in op.regions for v in r.results)]


def _controls(op: Op) -> list[Value]:
    if op.kind is ops.if_:
        return op.operands
    bounds = op.operands[:3] if op.kind is ops.for_ else []
    return [*bounds, op.regions[0].results[0]] if op.kind in ops.LOOPS else []


def _conditions(
    region: Region, varying: set[Value], around: list[list[Gap]]
) -> Iterator[tuple[Op, list[list[Gap]]]]:
    """For each operation, what is known from each branch and loop that only some may enter."""
    for op in region.ops:
        yield op, around
        for inner in op.regions:
            known = implied(op.operands[0], inner is op.regions[0]) if op.kind is ops.if_ else ()
            is_for_some = not varying.isdisjoint(_controls(op))
            yield from _conditions(inner, varying, around + [[*known]] * is_for_some)


def _is_for_one(conditions: list[list[Gap]], body: Region, varying: set[Value]) -> bool:
    """Whether they pick out one iteration, as `if i == 0` does."""
    counter = body.arguments[0]
    return any(
        low is counter and least == 0 and high not in varying and Gap(high, low, 0) in gaps
        for gaps in conditions
        for low, high, least in gaps
    )
