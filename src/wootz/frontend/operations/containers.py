"""Subscripts and iteration, for every kind of value that has them."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import EnumType

import numpy as np

from wootz.dtypes import bool_, int64
from wootz.errors import CompileError
from wootz.frontend.context import ConstantTable, Context, NeedsConstant
from wootz.frontend.operations import (
    control,
    matrices,
    numbers,
    objects,
    spills,
    tile_indexing,
    views,
)
from wootz.frontend.values import (
    Instance,
    Items,
    LazyArray,
    Matrix,
    Object,
    OneShotIterator,
    Producer,
    Range,
    Scalar,
    T,
    TileValue,
    View,
    as_int,
    clock,
    describe,
    is_list,
    is_number,
    is_static,
    number,
    resolved,
    size_of,
)
from wootz.ir import ops
from wootz.ir.core import Value, constant
from wootz.numpy import indexing

MAX_UNROLLED = 4096
MAX_TABULATED = 1 << 16
_MAX_SELECTED = 16


def new_list(items: Sequence[Object]) -> Instance:
    return Instance(list, dict(enumerate(items)))


def take(cx: Context, value: Object) -> Items | Producer:
    """What iterating over `value` gives. An iterator is used up."""
    if method := objects.special_method(cx, value, "__iter__"):
        value = cx.call(method)
    if not isinstance(value, OneShotIterator):
        return sequence(cx, value)
    if cx.state[value.ticket, "used"] is not False:
        cx.fail(
            "this iterator may have been used up already",
            "make it again here, or keep its items with `tuple()`",
        )
    cx.state[value.ticket, "used"] = True
    return value.items


def sequence(cx: Context, value: Object) -> Items:
    """The items of a container that has a length."""
    value = cx.in_memory(value)
    match value:
        case Items():
            return value
        case range():
            return sequence(cx, Range(value.start, value.stop, value.step))
        case tuple():
            return Items(len(value), value.__getitem__, len(value))
        case str() | bytes() | dict() | set() | frozenset() | EnumType():
            return sequence(cx, tuple(map(cx.captures.adopt, value)))
        case Instance(_, fields) if is_list(value):

            def item(k: int) -> Object:
                return spills.reloaded(cx, value, k, objects.field(cx, value, k))

            return Items(len(fields), item, len(fields))
        case Matrix(shape):
            return Items(shape[0], lambda k: get(cx, value, k), shape[0])
        case Range(start, stop, step):
            first, last, stride = bounds(cx, value)
            if is_static((start, stop, step)) and step:
                length: int | Scalar = max(0, -((as_int(start) - as_int(stop)) // as_int(step)))
            else:
                length = size_of(cx.b.range_length(first, last, stride))
            return Items(length, lambda k: _nth(cx, first, stride, k))
        case np.ndarray() | TileValue() if value.shape:
            return Items(value.shape[0], lambda k: get(cx, value, k))
        case View(shape=(count, *_)):

            def row(k: Object) -> Object:
                return views.load(cx, views.row(cx, value, numbers.convert(cx, k, int64)))

            return Items(size_of(count), row)
    cx.fail(f"{describe(value)} is not a sequence")


def bounds(cx: Context, steps: Range) -> list[Value]:
    parts = (steps.start, steps.stop, steps.step)
    return [numbers.as_index(cx, part, "a bound of `range`") for part in parts]


def _nth(cx: Context, start: Value, step: Value, k: Object) -> Object:
    distance = cx.b(ops.mul, numbers.convert(cx, k, int64), step)
    return number(cx.b(ops.add, start, distance), weak=True)


def unroll(cx: Context, value: Object, visit: Callable[[Object], None]) -> None:
    """Compile `visit` once for each item of an iterable of fixed length."""
    items = take(cx, value)
    if not isinstance(items, Items):
        home, nesting = cx.frame, cx.nesting

        def consume(item: Object) -> bool:
            if cx.nesting != nesting:
                cx.require_constant("the number of items")
            with cx.visiting(home):
                visit(item)
            return False

        items(consume)
        return
    if isinstance(items.length, Scalar):
        raise NeedsConstant(
            f"the length of {describe(value)} must be known at compile time here",
            cx.b.span,
            hint="use a `for` loop, or take the length from a parameter annotated `wz.Const`",
        )
    if items.length > MAX_UNROLLED:
        cx.fail(
            f"this sequence has {items.length:,} items; the limit is {MAX_UNROLLED:,}",
            "use a `for` loop, with `wz.local_array` to hold the items",
        )
    cx.step(items.length)
    for k in range(items.length):
        visit(items.at(k))


def listed(cx: Context, value: Object) -> list[Object]:
    found: list[Object] = []
    unroll(cx, value, found.append)
    return found


def unpack(cx: Context, value: Object, count: int) -> list[Object]:
    """Exactly `count` items."""
    items = take(cx, value)
    if not isinstance(items, Items):
        items = sequence(cx, tuple(listed(cx, OneShotIterator(items))))
    if isinstance(items.length, Scalar) and (items.unrolled is None or items.unrolled >= count):
        length, message = items.length.value, f"expected {count} values to unpack, got {{}}"
        cx.check(cx.b(ops.eq, length, count), ValueError, message, length)
    elif items.length != count:
        cx.fail(f"{describe(value)} cannot be unpacked into {count} targets")
    return [items.at(k) for k in range(count)]


def tabulated(cx: Context, value: Object, least: int, *, now: bool = False) -> Items | None:
    """More than `least` constants in a tuple or list, as a table in constant memory.

    With `now`, one is read at once: the list may change later, and the types may be joined.
    """
    may_change = is_list(value) and not value.read_only
    if not (isinstance(value, tuple) or is_list(value)) or (may_change and not now):
        return None
    if (length := as_int((items := sequence(cx, value)).length)) <= least:
        return None
    if may_change:
        cx.step(length // _MAX_SELECTED)
        found = _as_table(cx, items, joins=now)
    elif (key := (id(value), now)) in cx.tables:
        _, found = cx.tables[key]
    else:
        _, found = cx.tables[key] = value, _as_table(cx, items, joins=now)
    if not found:
        return None
    constants, type, array = found
    table = views.as_view(cx, array)

    def at(k: int | Scalar) -> Object:
        if isinstance(k, int):
            return constants[k]
        found = views.load(cx, views.row(cx, table, k.value))
        return numbers.from_parts(numbers.parts(cx, found, type.dtype), type.weak)

    return Items(len(constants), at)


def _is_constant(item: Object) -> bool:
    return is_number(item) and is_static(item)


def _as_table(cx: Context, items: Items, *, joins: bool) -> ConstantTable | None:
    """The items, their type and an array of them, if they are constants that one array can hold."""
    if (length := as_int(items.length)) > MAX_TABULATED:
        cx.fail(
            f"this sequence has {items.length:,} items; the limit is {MAX_TABULATED:,}",
            "make it a NumPy array",
        )
    constants = list(itertools.takewhile(_is_constant, map(items.at, range(length))))
    if len(constants) < length:
        return None
    types = {numbers.type_of(cx, c) for c in constants}
    if len(types) > 1 and not (joins and all(type.weak for type in types)):
        return None
    if any(isinstance(c, int) and int64.wrap(c) != c for c in constants):
        return None
    type = functools.reduce(functools.partial(numbers.promote, cx), types)
    return constants, type, np.array([numbers.cast(cx, c, type.dtype) for c in constants])


def _arrays_in(
    cx: Context, container: Object, key: Object
) -> tuple[tuple[Object, ...], tuple[bool, ...]] | None:
    """The items of `key`, and which of them are masks or arrays of indices; `None` if none is."""
    if not (isinstance(container, TileValue | Matrix | np.ndarray) or cx.host_for(container)):
        return None
    if isinstance(container, np.ndarray) and is_static(key):
        return None

    def is_array(item: Object) -> bool:
        if isinstance(item, Matrix):
            return isinstance(container, TileValue | Matrix)
        is_shaped = isinstance(item, TileValue | View | LazyArray | np.ndarray) and bool(item.shape)
        return is_shaped or is_list(item) or type(item) is tuple

    items = key if isinstance(key, tuple) else (key,)
    found = tuple(map(is_array, items))
    return (items, found) if any(found) else None


def get(cx: Context, container: Object, key: Object) -> Object:
    """`container[key]`."""
    container = cx.in_memory(container)
    if method := objects.special_method(cx, container, "__getitem__"):
        return cx.call(method, key)
    if arrays := _arrays_in(cx, container, key):
        return cx.call(indexing.gathered, container, *arrays)
    if isinstance(container, TileValue):
        return tile_indexing.subscript(cx, container, key)
    if isinstance(container, np.ndarray | Matrix) and is_static(key):
        grid = matrices.as_grid(cx, container) if isinstance(container, Matrix) else container
        found = _on_host(cx, lambda: grid[key])  # type: ignore[call-overload]
        return matrices.from_grid(cx, found) if isinstance(container, Matrix) else found
    if isinstance(container, View | np.ndarray):
        view = views.select(cx, views.as_view(cx, container), key)
        return view if key is ... else views.load(cx, view)
    if isinstance(container, Matrix) and isinstance(key, tuple):
        return _component(cx, container, key)
    if isinstance(container, dict) and isinstance(key, Scalar):
        return _entry(cx, container, key)
    if isinstance(container, dict | str | type):
        if not is_static(key):
            cx.require_constant("this key")
        return resolved(_on_host(cx, lambda: container[key]))  # type: ignore[index]
    if not (isinstance(container, tuple | Matrix | Range | range | bytes) or is_list(container)):
        cx.fail(f"{describe(container)} cannot be indexed")
    if isinstance(key, slice):
        if not is_static(key):
            cx.require_constant("a slice of a tuple, list or vector")
        part = _on_host(cx, lambda: listed(cx, container)[key])
        return new_list(part) if is_list(container) else tuple(part)
    return _item(cx, container, key)


def _component(cx: Context, value: Matrix, key: tuple[Object, ...]) -> Object:
    """`value[key]`, by the first of the key's items that is known only at run time."""
    keys = views.spelt_out(cx, value, key)
    at = next(k for k, item in enumerate(keys) if not is_static(item))
    grid = np.moveaxis(matrices.as_grid(cx, value), sum(item is not None for item in keys[:at]), 0)
    picked = get(cx, matrices.from_grid(cx, grid), keys.pop(at))
    return (
        get(cx, picked, tuple(keys))
        if grid.ndim > 1
        else matrices.make(cx, (1,) * len(keys), [picked])
    )


def _on_host(cx: Context, lookup: Callable[[], T]) -> T:
    try:
        return lookup()
    except (LookupError, TypeError, ValueError, OverflowError) as error:
        cx.fail(f"there is no key {error}" if isinstance(error, KeyError) else str(error))


def _place(cx: Context, container: Object, items: Items, key: Object) -> int | Value:
    """The position that `key` names, from the start."""
    if isinstance(key, Scalar) and key.value.type == numbers.BOOL.dtype:
        key = numbers.to_python_int(cx, key)
    if isinstance(key, int | np.integer) and isinstance(items.length, int):
        if not -items.length <= key < items.length:
            cx.fail(f"index {key} is out of range for {describe(container)}")
        return int(key) % items.length
    length = numbers.convert(cx, items.length, int64)
    return views.position(cx, key, length, "index {} is out of range for {} items")


def _item(cx: Context, container: Object, key: Object) -> Object:
    items = sequence(cx, container)
    place = _place(cx, container, items, key)
    if isinstance(place, int):
        return items.at(place)
    if items.unrolled is None:
        return items.at(number(place, weak=True))
    if table := tabulated(cx, container, _MAX_SELECTED, now=True):
        return table.at(number(place, weak=True))
    if is_list(container):  # As they stand: `listed` would load those that are in memory.
        items = replace(items, at=functools.partial(objects.field, cx, container))
    return _choose(cx, container, listed(cx, items), place)


def _entry(cx: Context, container: dict[Object, Object], key: Scalar) -> Object:
    """The entry of a dict for a number that is known only at run time."""
    cx.step(len(container))
    keys = [known for known in container if is_number(known)]
    place = constant(int64, -1)
    for position, known in enumerate(keys):
        matches = numbers.nonzero(cx, matrices.apply(cx, "equal", key, known))
        place = cx.b(ops.select, matches, position, place)
    site = cx.site(lambda sent: KeyError(next(sent).item()), key.value)
    cx.b.effect(ops.check, cx.b(ops.le, 0, place), key.value, site=site)
    return _choose(cx, container, [resolved(container[known]) for known in keys], place)


def _choose(cx: Context, container: Object, choices: Sequence[Object], place: Value) -> Object:
    if not choices:
        cx.fail(f"{describe(container)} has no item that a number could name")
    owner = container if is_list(container) else new_list(choices)
    if (found := spills.read(cx, owner, choices, place)) is not None:
        return found
    start = next(clock)
    try:
        found = control.switch(cx, place, [functools.partial(lambda c: c, c) for c in choices])
    except CompileError:
        raise NeedsConstant(
            f"the items of {describe(container)} differ in kind, so the index must be known at "
            "compile time",
            cx.b.span,
            hint="use a literal, or loop over the items themselves",
        ) from None
    if isinstance(found, Instance) and found.born > start:
        found.picked = True
    return found


def _store(cx: Context, array: View, key: Object, value: Object) -> None:
    host = cx.host if views.is_writable(array) else None
    mask = key if isinstance(key, View | LazyArray) and key.dtype is bool_ else None
    if host and mask and is_number(value) and len(mask.shape) == len(array.shape):
        for ours, theirs in zip(array.shape, mask.shape, strict=True):
            message = "a mask's axis of {} does not match the array's of {}"
            cx.check(cx.b(ops.eq, ours, theirs), IndexError, message, theirs, ours)
        fill = numbers.from_parts(numbers.parts(cx, value, array.dtype), weak=False)
        host.assign(array, matrices.apply(cx, "where", key, fill, array))
        return
    if host and (arrays := _arrays_in(cx, array, key)):
        cx.call(indexing.assign, array, *arrays, value)
        return
    target = views.select(cx, array, key)
    if host and (cx.host_for(value) or (target.shape and is_number(value))):
        host.assign(target, value)
    else:
        views.store(cx, target, value)


def _assign_item(cx: Context, owner: Instance, place: int | Value, value: Object) -> None:
    if isinstance(place, Value) and (items := spills.write(cx, owner, place, value)):
        for k, item in enumerate(items):
            objects.set_field(cx, owner, k, item)
        return
    spills.write_through(cx, owner, place, value)
    for k in [place] if isinstance(place, int) else range(len(owner.fields)):
        assign = functools.partial(objects.set_field, cx, owner, k, value)
        control.branch(cx, cx.b(ops.eq, place, constant(int64, k)), assign, lambda: None)


def put(cx: Context, container: Object, key: Object, value: Object) -> None:
    """`container[key] = value`."""
    container = cx.in_memory(container)
    if method := objects.special_method(cx, container, "__setitem__"):
        cx.call(method, key, value)
    elif isinstance(container, View | np.ndarray):
        _store(cx, views.as_view(cx, container), key, value)
    elif is_list(container) and not isinstance(key, slice):
        _assign_item(cx, container, _place(cx, container, sequence(cx, container), key), value)
    else:
        cx.fail(
            f"the items of {describe(container)} cannot be assigned this way",
            "use `wz.where`"
            if isinstance(container, TileValue)
            else "build a new value, or use `wz.local_array`",
        )


def static_shape(cx: Context, shape: Object) -> tuple[int, ...]:
    sizes = [shape] if is_number(shape) else listed(cx, shape)
    found = tuple(cx.static_int(size, "a shape") for size in sizes)
    if any(size < 0 for size in found):
        cx.fail(f"the shape {found} has a negative size")
    if math.prod(found) > int64.limits[1]:
        cx.fail("this shape has more elements than any memory can hold")
    return found
