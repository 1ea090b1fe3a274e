"""Spills a long list to thread memory, once it is indexed at run time.

A list's items are values of the IR, and a choice among thousands of those takes the back ends
quadratic time. So its numbers are also stored in a `Spill`, which indexing then uses. The items
stay right as values too, for whatever knows nothing of spills; otherwise they are dead code.

A list's slot `SPILL` has its spill for as long as every write goes through to it. A change
to an object among its items does not, and so ends the spill.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import cast

from wootz.dtypes import int64
from wootz.frontend.captures import same_value
from wootz.frontend.context import Context, Loop
from wootz.frontend.operations.join import Compound, Fixed, Hole, Join, Skeleton
from wootz.frontend.state import Slot
from wootz.frontend.values import (
    Instance,
    Matrix,
    NumberType,
    Object,
    Spill,
    clock,
    expect,
    is_number,
    is_static,
)
from wootz.ir import ops
from wootz.ir.builder import TRUE
from wootz.ir.core import Op, Region, Value, constant
from wootz.ir.types import Pointer, Space, Type

SPILL = "<spill>"
_MAX_IN_REGISTERS = 48
_SHORTEST_LOOP = 16


def read(cx: Context, owner: Instance, items: Sequence[Object], place: Value) -> Object | None:
    """The item at `place`; nothing if the list is short, or memory cannot hold its `items`."""
    template = _covering(cx, items) if len(items) > _MAX_IN_REGISTERS else None
    if not template:
        return None
    found = _load(cx, _spill_for(cx, owner, items, template), place)
    if isinstance(found, Instance):
        found.picked = True
        found.fields |= _common_fields(cx, items)
    return found


def write(cx: Context, owner: Instance, place: Value, value: Object) -> list[Object] | None:
    """Store `value` at `place`, and give the new items; or nothing, as for `read`."""
    items = _items(cx, owner)
    if len(items) <= _MAX_IN_REGISTERS:
        return None
    templates = [_covering(cx, [item, value]) for item in _distinct(items)]
    if not (template := templates[0]) or any(_form(t) != _form(template) for t in templates):
        return None
    _forget_if_shared(cx, owner)
    spill = _spill_for(cx, owner, items, template)
    _store(cx, spill, place, value)
    loaded = [_load(cx, spill, constant(int64, k)) for k in range(len(items))]
    for old, new in zip(items, loaded, strict=True):
        if isinstance(new, Instance):
            new.fields |= _common_fields(cx, [old, value])
    _watch(owner, loaded)
    return loaded


def reloaded(cx: Context, owner: Instance, position: int, item: Object) -> Object:
    """`item`, read afresh if it is in memory, so that no branch or loop need carry it."""
    spill = None if isinstance(item, Instance) else current(cx, owner)
    if spill and _is_exact(cx, spill, item):
        return _load(cx, spill, constant(int64, position))
    return item


def write_through(cx: Context, owner: Instance, place: int | Value, value: Object) -> None:
    """Keep the spill in step with an assignment to the items, or else give it up."""
    _forget_if_shared(cx, owner)
    spill = current(cx, owner)
    if spill and isinstance(place, int) and _holds(cx, _template_of(spill), [value]):
        _store(cx, spill, constant(int64, place), value)
        _watch(owner, [value])
    else:
        forget(cx, owner)


def forget(cx: Context, owner: Instance) -> None:
    if isinstance(cx.state[owner, SPILL], Spill):
        cx.state[owner, SPILL] = None


def _watch(owner: Instance, items: Iterable[Object]) -> None:
    for item in items:
        if isinstance(item, Instance):
            item.spilled_by.add(owner)


def _common_fields(cx: Context, items: Sequence[Object]) -> dict[Hashable, Object]:
    """The constants that all these objects agree on, which a choice among them leaves known."""
    first, *others = (expect(item, Instance) for item in items)
    return {
        key: value
        for key in first.fields
        if is_static(value := cx.state[first, key])
        and all(same_value(value, cx.state[other, key]) for other in others)
    }


# Where paths meet


def taken_from(changes: dict[Slot, Object]) -> dict[Instance, Object]:
    """Remove the spills from what a path has changed, since no join can merge them."""
    slots = [slot for slot in changes if slot[1] is SPILL]
    return {slot[0]: changes.pop(slot) for slot in slots if isinstance(slot[0], Instance)}


def made_in(region: Region, left: Object) -> Spill | None:
    """What `region` has `left`, if that is a spill which is in scope at its end."""
    return left if isinstance(left, Spill) and left.allocations[0] in region.ops else None


def fill_from(cx: Context, spill: Spill, owner: Instance, old: Spill | None) -> bool:
    """Store the items in `spill`, if it can hold them. They may be in an `old` one."""
    if fits := _holds(cx, _template_of(spill), items := _items(cx, owner)):
        _fill(cx, spill, items, old)
        _watch(owner, items)
    return fits


def moved_out(cx: Context, spill: Spill, arm: Region) -> Spill:
    """`spill`, allocated before the branch that has the `arm` which made it."""
    arm.ops = [op for op in arm.ops if op not in spill.allocations]
    cx.b.region.ops += spill.allocations
    return replace(spill, scope=_scope(cx, spill.born))


def prepare_loop(
    cx: Context, loop: Loop, left: dict[Instance, Object], tried: set[Instance]
) -> bool:
    """Let a loop start with the spills that its body has `left`, or else with none of them.

    Gives whether the body must be compiled again.
    """
    has_changed = False
    for owner, spill in left.items():
        before, items = cx.state[owner, SPILL], _items(cx, owner)
        may_hoist = not (loop.is_parallel or owner in tried)
        tried.add(owner)
        if may_hoist and isinstance(spill, Spill) and _holds(cx, _template_of(spill), items):
            _spill(cx, owner, items, _template_of(spill))
        elif isinstance(before, Spill):
            cx.state[owner, SPILL] = None
        has_changed |= cx.state[owner, SPILL] is not before
    return has_changed


# Memory


def current(cx: Context, owner: Instance) -> Spill | None:
    spill = cx.state[owner, SPILL]
    return spill if isinstance(spill, Spill) and spill.scope == _scope(cx, spill.born) else None


def _scope(cx: Context, born: int) -> Object:
    """What is the same wherever a spill may be used: in the region that made it or one within,
    where the builder finds its operation again, but not in a derivative within.
    """
    return cx.b(ops.opaque, constant(int64, born)), cx.order


def _batches(cx: Context) -> int:
    return sum(loop.is_parallel for loop in cx.loops)


def _forget_if_shared(cx: Context, owner: Instance) -> None:
    """The iterations of a batch may read a spill from before it, but not write one."""
    if isinstance(spill := cx.state[owner, SPILL], Spill) and spill.batches != _batches(cx):
        cx.state[owner, SPILL] = None


def _template_of(spill: Spill) -> Skeleton:
    return cast(Skeleton, spill.template)


def _spill_for(cx: Context, owner: Instance, items: Sequence[Object], template: Skeleton) -> Spill:
    spill = current(cx, owner)
    is_fit = spill and _form(_template_of(spill)) == _form(template)
    return spill if spill and is_fit else _spill(cx, owner, items, template)


def _spill(cx: Context, owner: Instance, items: Sequence[Object], template: Skeleton) -> Spill:
    allocations: list[Op] = []

    def allocate(type: Type) -> Value:
        pointer = Pointer(Space.THREAD, type)
        allocations.append(cx.b.append(ops.allocate, [], [pointer], {"count": len(items)}))
        return Value(type)

    _join(cx).fill(template, allocate)
    born = next(clock)
    spill = Spill(template, allocations, born, _scope(cx, born), _batches(cx))
    _fill(cx, spill, items, current(cx, owner))
    _watch(owner, items)
    cx.state[owner, SPILL] = spill
    return spill


def _fill(cx: Context, spill: Spill, items: Sequence[Object], old: Spill | None) -> None:
    """Items that are all in the `old` spill take a loop, and so does a run, as in `[0] * n`."""

    def store(places: range, item: Callable[[Value], Object]) -> None:
        def each(place: Value) -> list[Value]:
            _store(cx, spill, place, item(place))
            return [TRUE]

        if len(places) >= _SHORTEST_LOOP:
            cx.b.for_([constant(int64, n) for n in (places.start, places.stop, 1)], [], each)
        else:
            for k in places:
                each(constant(int64, k))

    def source(item: Object) -> int | None:
        return None if old and _is_exact(cx, old, item) else id(item)

    start = 0
    for key, run in itertools.groupby(items, source):
        first, *others = run
        places = range(start, start := start + 1 + len(others))
        store(places, functools.partial(_load, cx, old) if old and key is None else _always(first))


def _always(item: Object) -> Callable[[Value], Object]:
    return lambda _: item


def _is_exact(cx: Context, spill: Spill, item: Object) -> bool:
    """Whether `item` is just what a load from `spill` would give."""
    return bool(_form(_template(cx, item, False)) == _form(_template_of(spill)))


def _store(cx: Context, spill: Spill, place: Value, item: Object) -> None:
    parts = _join(cx).flatten(_template_of(spill), item, cx.state.__getitem__)
    for allocation, part in zip(spill.allocations, parts, strict=True):
        cx.b.effect(ops.store, allocation.result, place, part)


def _load(cx: Context, spill: Spill, place: Value) -> Object:
    parts = (cx.b(ops.load, allocation.result, place) for allocation in spill.allocations)
    return _join(cx).fill(_template_of(spill), lambda _: next(parts))


# Templates


def _join(cx: Context) -> Join:
    """To it every object is new, so that each has a template of its fields."""
    return Join(cx, 0)


def _items(cx: Context, owner: Instance) -> list[Object]:
    return [cx.state[owner, k] for k in owner.fields]


def _distinct(items: Iterable[Object]) -> Iterable[Object]:
    return {id(item): item for item in items}.values()


def _is_numeric(item: Object) -> bool:
    if isinstance(item, tuple):
        return all(map(_is_numeric, item))
    return is_number(item) or isinstance(item, Matrix)


def _is_storable(cx: Context, item: Object) -> bool:
    if isinstance(item, Instance) and item.cls is not list and not item.building:
        return all(_is_numeric(cx.state[item, key]) for key in item.fields)
    return _is_numeric(item)


def _template(cx: Context, item: Object, constants: bool) -> Skeleton | None:
    """That of a number, a vector, or a tuple or object of them. With `constants`, it has a hole for
    those too.
    """

    def opened(template: Skeleton) -> Skeleton:
        if isinstance(template, Compound):
            return replace(template, children=tuple(map(opened, template.children)))
        if isinstance(template, Fixed) and constants:
            return join.opened(template.value, template.read, constants=True)
        return template

    join = _join(cx)
    return opened(join.opened(item, cx.state.__getitem__)) if _is_storable(cx, item) else None


def _covering(cx: Context, items: Sequence[Object]) -> Skeleton | None:
    """The template that all of `items` join in."""
    first, *others = _distinct(items)
    if isinstance(first, Instance) and not others:  # A choice can only be that very object.
        return None
    template = _template(cx, first, True) if all(_is_storable(cx, v) for v in others) else None
    widened = _widened(cx, template, others) if template else None
    return widened if _form(widened) else None


def _widened(cx: Context, template: Skeleton, items: Iterable[Object]) -> Skeleton:
    widen = functools.partial(_join(cx).widen, read=cx.state.__getitem__)
    return functools.reduce(widen, items, template)


def _holds(cx: Context, template: Skeleton, items: Sequence[Object]) -> bool:
    are_storable = all(_is_storable(cx, item) for item in items)
    return are_storable and _widened(cx, template, _distinct(items)) is template


def _form(template: Skeleton | None) -> Object:
    """What equal templates have in common; nothing unless all its leaves are holes for numbers."""
    if isinstance(template, Compound):
        children = [_form(child) for child in template.children]
        return (template.layout, *children) if all(children) else None
    return (
        template if isinstance(template, Hole) and isinstance(template.type, NumberType) else None
    )
