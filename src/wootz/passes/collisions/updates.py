"""Gives `a[k] += v` the serial result.

The front end leaves a load and a store that share a number, as their attribute `update`. Where the
threads are proved apart, those stay as they are. Otherwise they become one atomic.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from wootz.dtypes import DType
from wootz.errors import CompileError
from wootz.ir import ops
from wootz.ir.analyses.pointers import Origins, is_write
from wootz.ir.builder import Builder
from wootz.ir.core import (
    Function,
    Geometry,
    Op,
    Region,
    Value,
    constant,
    defined_in,
    literal,
    undefined,
)
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import Space, dtype_of, pointer_of
from wootz.passes.collisions import serialise, teams
from wootz.passes.collisions.disjoint import DisjointAccesses
from wootz.passes.ranges.prover import Oracle

IsApart: TypeAlias = Callable[[Value, Collection[Value]], bool]
"""Whether an array shares memory with none of some others; or, being among them, with itself."""

_OPERATORS = {ops.add: "add", ops.sub: "add", ops.and_: "and", ops.or_: "or", ops.xor: "xor"}
_MARKS = ("update", "privatise", "must_be_apart")
_PLAIN = "if the threads are apart, write it as `a[k] = a[k] * v`, which is a plain load and store"


class Update(NamedTuple):
    """`between` has the operations of `region` from the load, if it is still used, to the store."""

    store: Op
    region: Region
    between: Sequence[Op]

    @property
    def old(self) -> Value | None:
        return self.between[0].result if self.between else None

    @property
    def steps(self) -> list[Op]:
        """The operations that make the new value of the old."""
        reached, steps = {self.old}, []
        for op in self.between[1:]:
            if not reached.isdisjoint((*op.operands, *(v for r in op.regions for v in r.uses()))):
                reached.update(op.results)
                steps.append(op)
        return steps

    @property
    def combination(self) -> Op | None:
        """The one step that an atomic can take, which may be in a wider type than the element's."""
        new = self.store.operands[2]
        step = (new.made_by(ops.convert) or [new])[0].op
        if not step or step.kind not in _OPERATORS or step.operands[0] is step.operands[1]:
            return None
        own, element, wide = step.operands[0], dtype_of(new.type), dtype_of(step.result.type)
        is_alike = element is wide or element.kind == wide.kind == "f"
        is_alike |= element.is_integer and wide.is_integer
        is_of_old = self.old is (own if element is wide else (own.made_by(ops.convert) or [own])[0])
        return step if is_alike and is_of_old else None

    @property
    def operator(self) -> str | None:
        return _OPERATORS[step.kind] if (step := self.combination) else None


_ByTeam: TypeAlias = dict[Region, list[Update]]


def updates_in(team: Region) -> Iterator[Update]:
    for region in team.nested():
        loads: dict[int, int] = {}
        for position, op in enumerate(region.ops):
            number = op.attributes.get("update")
            if number is not None and op.kind is ops.load:
                loads[number] = position
            elif number is not None and op.kind is ops.store:
                yield Update(op, region, region.ops[loads.pop(number, position) : position])


def has_updates(function: Function) -> bool:
    return any("update" in op.attributes for op in function.body.walk())


def separate_updates(function: Function, geometry: Geometry, is_apart: IsApart) -> Function:
    """Decide, in place, the updates that are alike for every launch.

    Requires: no operation of derivatives. Ensures: an update is left only where nothing but its
    subscripts can make it collide.
    """
    if has_updates(function):
        overlapping, doubtful = _collisions(function, geometry, lambda _: False, is_apart)
        _protect(function, geometry, overlapping)
        left = (update for updates in doubtful.values() for update in updates)
        _unmark(function, {op for update in left for op in (update.store, *update.between[:1])})
    return function


def commit_updates(function: Function, geometry: Geometry, is_apart: IsApart) -> Function:
    """Decide, in place, the updates that derivatives must know of.

    Of the atomics on floats, only a sum has a derivative. For any other update a parallel loop is
    serialised, and a kernel's threads are taken to be apart, as they must then prove to be.

    Requires: `decide_overlaps`. Ensures: each update that is left `must_be_apart`, or is in a loop
    that is no longer parallel.
    """
    for update in updates_in(function.body):
        if dtype_of(update.store.operands[2].type).is_float and not update.operator:
            update.store.attributes = update.store.attributes | {"must_be_apart": True}
    separate_updates(function, geometry, is_apart)
    origins = Origins(function)
    for team in list(teams(function, geometry)):
        updates = list(updates_in(team))
        atomic = [update for update in updates if _can_be_atomic(update, origins)]
        if len(atomic) < len(updates) and not geometry.rank:
            serialise(team)
        _make_atomic(atomic, is_exact=False)
    return function


def resolve_updates(function: Function, geometry: Geometry, oracle: Oracle) -> Function:
    """Requires: `separate_updates`. Ensures, in place: no update is left."""
    if has_updates(function):
        _, doubtful = _collisions(function, geometry, oracle, lambda array, others: True)
        _protect(function, geometry, doubtful)
        _unmark(function, ())
    return function


def _collisions(
    function: Function, geometry: Geometry, oracle: Oracle, is_apart: IsApart
) -> tuple[_ByTeam, _ByTeam]:
    """The updates of arrays that overlap, and those whose subscripts are not proved apart."""
    origins = Origins(function)
    found = {team: list(updates_in(team)) for team in teams(function, geometry)}
    shared = {team: _shared(team, found[team], origins, geometry) for team in found}
    accesses: dict[Region, Collection[Op]] = {
        team: {op for own in arrays.values() for op in own} for team, arrays in shared.items()
    }
    if not any(accesses.values()):
        return {}, {}
    disjoint, overlapping, doubtful = DisjointAccesses(function, geometry, accesses, oracle), {}, {}
    for team, arrays in shared.items():
        overlaps: set[Op] = set()
        doubts: set[Op] = set()
        for array, own in arrays.items():
            if all(op.kind is ops.atomic for op in own):
                continue
            if not is_apart(array, arrays):
                overlaps.update(own)
            elif not disjoint.are_apart(team, own):
                doubts.update(own)
        overlapping[team] = [update for update in found[team] if update.store in overlaps]
        doubts -= overlaps
        doubtful[team] = [update for update in found[team] if update.store in doubts]
    return overlapping, doubtful


def _protect(function: Function, geometry: Geometry, colliding: _ByTeam) -> None:
    """Make the updates atomic. If one cannot be, refuse a kernel, and serialise a parallel loop."""
    origins, atomic = Origins(function), {}
    for team, updates in colliding.items():
        awkward = next((update for update in updates if not _can_be_atomic(update, origins)), None)
        if not awkward:
            atomic.update({update.store: update for update in updates})
        elif not geometry.rank:
            serialise(team)
        else:
            is_differentiated = "must_be_apart" in awkward.store.attributes
            why = "has no derivative as" if is_differentiated else "cannot be"
            cause = f"several threads may make this update at once, but it {why} one atomic step"
            raise CompileError(cause, awkward.store.span, hint=_PLAIN)
    _make_atomic(list(atomic.values()))


def _shared(
    team: Region, updates: Sequence[Update], origins: Origins, geometry: Geometry
) -> dict[Value, list[Op]]:
    """For each array that the members have in common, the updates and atomics that change it."""
    if not updates:
        return {}
    private = defined_in(team).difference(team.arguments)
    atomics = [op for op in team.walk() if op.kind is ops.atomic and is_write(op)]
    arrays = defaultdict(list)
    for op in (*(update.store for update in updates), *atomics):
        if not geometry.rank or pointer_of(op.operands[0].type).space is Space.DEVICE:
            for origin in origins[op.operands[0]]:
                if origin not in private:
                    arrays[origin].append(op)
    return arrays


def _can_be_atomic(update: Update, origins: Origins) -> bool:
    """Not if its right side changes the array, nor if it takes two loads, as a complex product."""
    store, array = update.store, set(origins[update.store.operands[0]])
    is_shared = pointer_of(store.operands[0].type).space is Space.DEVICE
    if not is_shared or "must_be_apart" in store.attributes:
        return False
    inside = Region()
    inside.ops = list(update.between[1:])
    if any(
        is_write(op) and op.span != store.span and not array.isdisjoint(origins[op.operands[0]])
        for op in inside.walk()
    ):
        return False
    if update.operator:
        return True
    inside.ops = update.steps
    used = set(inside.uses())
    return not any(op.kind.effects for op in inside.walk()) and not any(
        value.op and "update" in value.op.attributes for value in used - {update.old}
    )


def _unmark(function: Function, kept: Collection[Op]) -> None:
    for op in function.body.walk():
        if "update" in op.attributes and op.kind is not ops.atomic and op not in kept:
            op.attributes = {k: v for k, v in op.attributes.items() if k not in _MARKS}


def _make_atomic(updates: Sequence[Update], *, is_exact: bool = True) -> None:
    """Replace each store. Its load and steps are then dead."""
    replacements: defaultdict[Region, dict[Op, list[Op]]] = defaultdict(dict)
    for update in updates:
        b = Builder(Region())
        b.span, element = update.store.span, dtype_of(update.store.operands[2].type)
        step, new = update.combination, update.store.operands[2]
        # A float16's sum takes a loop in any case, and may as well be rounded once.
        if step and not (is_exact and element.bits == 16 and step.result.type is not element):
            _combine(b, update.store, step, element)
        elif element.is_integer and new in (constant(element, 0), constant(element, -1)):
            operator = "or" if literal(new) else "and"  # As `&= 0` is, once it has been folded.
            b(ops.atomic, *update.store.operands, type=element, operator=operator, update=0)
        elif new is not update.old:
            _exchange(b, update)
        replacements[update.region][update.store] = b.region.ops
        for load in update.between[:1]:
            load.attributes = {}
    for region, atomics in replacements.items():
        region.ops[:] = [each for op in region.ops for each in atomics.get(op, [op])]


def _combine(b: Builder, store: Op, step: Op, element: DType) -> None:
    amount = b(ops.neg, step.operands[1]) if step.kind is ops.sub else step.operands[1]
    facts = {k: v for k, v in store.attributes.items() if k == "privatise"}

    def apply(part: Value) -> list[Value]:
        operator = _OPERATORS[step.kind]
        b(ops.atomic, *store.operands[:2], part, type=element, operator=operator, update=0, **facts)
        return []

    apply(high := b.convert(amount, element))
    if element.is_float and high is not amount:
        # Rounding a wider float first would lose what is left when the sum cancels.
        low = b.convert(b(ops.sub, amount, b.convert(high, dtype_of(amount.type))), element)
        is_finite = b(ops.lt, b(ops.abs_, high), float("inf"))
        b.if_(b(ops.and_, is_finite, b(ops.ne, low, 0)), lambda: apply(low))


def _exchange(b: Builder, update: Update) -> None:
    """Take the update's steps again until nobody else has changed the element meanwhile."""
    place, new = update.store.operands[:2], update.store.operands[2]
    element = dtype_of(new.type)

    def attempt(expected: Value) -> list[Value]:
        copier = Rewriter(b)
        copier.bind([update.old or undefined(element)], [expected])
        copier.run(update.steps)
        swap = place, expected, copier[new]
        found = b(ops.atomic, *swap[0], *swap[1:], type=element, operator="compare_exchange")
        return [b(ops.ne, b.bits_of(found), b.bits_of(expected)), found]

    b.loop([b(ops.atomic, *place, type=element, operator="load")], attempt)
