"""Python's built-in functions of sequences and iterators."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np

from wootz.dtypes import int64, uint64
from wootz.frontend.context import Context
from wootz.frontend.intrinsics.table import implements, inlining
from wootz.frontend.operations import (
    arithmetic,
    containers,
    control,
    numbers,
    objects,
    operators,
    views,
)
from wootz.frontend.values import (
    Items,
    Object,
    OneShotIterator,
    Range,
    Scalar,
    expect,
    is_number,
    number,
)
from wootz.ir import ops
from wootz.language import iterables

_MAX_SORTED = 64

_WRITTEN_IN_PYTHON: dict[object, Callable[..., object]] = {
    sum: iterables.sum_of,
    math.prod: iterables.product_of,
    any: iterables.any_of,
    all: iterables.all_of,
    next: iterables.first_of,
    filter: iterables.filtered,
    functools.reduce: iterables.reduced,
}

for _builtin, _function in _WRITTEN_IN_PYTHON.items():
    implements(_builtin)(inlining(_function))


@implements(len)
def _len(cx: Context, x: Object, /) -> Object:
    method = objects.special_method(cx, x, "__len__")
    return cx.call(method) if method else containers.sequence(cx, x).length


@implements(range)
def _range(cx: Context, first: Object, stop: Object = None, step: Object = 1, /) -> Object:
    named = (0, first, step) if stop is None else (first, stop, step)
    given = [views.as_operand(cx, bound) for bound in named]
    if is_number(given[0]) and numbers.type_of(cx, given[0]).dtype is uint64:
        given[0] = numbers.to_python_int(cx, given[0])  # Only an end may be cut to 63 bits.
    if any(isinstance(bound, int) and int64.wrap(bound) != bound for bound in given):
        cx.fail(
            "the bounds of a `range` must fit in 64 bits", "to go on for ever, use `while True`"
        )
    bounds = containers.bounds(cx, Range(*given))
    cx.check(cx.b(ops.ne, bounds[2], 0), ValueError, "range() arg 3 must not be zero")
    return Range(*(number(bound, weak=True) for bound in bounds))


@implements(slice)
def _slice(cx: Context, first: Object, /, *others: Object) -> Object:
    if len(others) > 2:
        cx.fail("`slice` takes at most 3 arguments")
    return slice(first, *others)


@implements(tuple)
def _tuple(cx: Context, items: Object = (), /) -> Object:
    return tuple(containers.listed(cx, items))


@implements(list)
def _list(cx: Context, items: Object = (), /) -> Object:
    return containers.new_list(containers.listed(cx, items))


@implements(dict)
def _dict(cx: Context, /, **entries: Object) -> Object:
    return entries


@implements(sorted)
def _sorted(
    cx: Context, items: Object, /, *, key: Object = None, reverse: Object = False
) -> Object:
    """Only neighbours are exchanged, so equal items keep their order."""
    found = containers.listed(cx, items)
    if len(found) > _MAX_SORTED:
        cx.fail(f"`sorted` takes at most {_MAX_SORTED} items", "sort a `wz.local_array` in a loop")
    if not isinstance(reverse, bool):
        cx.require_constant("`reverse`")
    ranked = [(item if key is None else cx.call(key, item), item) for item in found]

    def in_order(a: tuple[Object, Object], b: tuple[Object, Object]) -> Object:
        swaps = cx.call(operator.lt, *((a[0], b[0]) if reverse else (b[0], a[0])))
        return control.branch(cx, operators.truth(cx, swaps), lambda: (b, a), lambda: (a, b))

    for end in range(len(ranked)):
        for k in range(end, 0, -1):
            ranked[k - 1 : k + 1] = expect(in_order(ranked[k - 1], ranked[k]), tuple)
    return containers.new_list([item for _, item in ranked])


# Iterators. One keeps a length and positions if its source has them.


@implements(iter)
def _iter(cx: Context, iterable: Object, /) -> Object:
    return OneShotIterator(containers.take(cx, iterable))


@implements(enumerate)
def _enumerate(cx: Context, iterable: Object, start: Object = 0) -> Object:
    items, first = containers.take(cx, iterable), numbers.to_python_int(cx, start)
    if not isinstance(items, Items):
        return cx.call(iterables.numbered, OneShotIterator(items), first)
    return OneShotIterator(
        replace(items, at=lambda k: (arithmetic.apply(cx, "add", k, first), items.at(k)))
    )


@implements(zip)
def _zip(cx: Context, /, *sources: Object, strict: Object = False) -> Object:
    columns = [_positioned(cx, source) for source in sources]
    length = columns[0].length if columns else 0
    if not isinstance(strict, bool):
        cx.require_constant("`strict`")
    for column in columns[1:]:
        if strict:
            equal = numbers.nonzero(cx, arithmetic.apply(cx, "equal", length, column.length))
            cx.check(equal, ValueError, "the arguments of zip() differ in length")
        length = cast("int | Scalar", arithmetic.apply(cx, "minimum", length, column.length))
    unrolled = min((c.unrolled for c in columns if c.unrolled is not None), default=None)
    return OneShotIterator(
        Items(length, lambda k: tuple(column.at(k) for column in columns), unrolled)
    )


def _positioned(cx: Context, source: Object) -> Items:
    if isinstance(items := containers.take(cx, source), Items):
        return items
    if isinstance(source, OneShotIterator):
        cx.fail("a generator cannot go in step with another iterable", "wrap it in `tuple()`")
    return containers.sequence(cx, _tuple(cx, OneShotIterator(items)))


@implements(map)
def _map(cx: Context, function: Object, first: Object, /, *others: Object) -> Object:
    if not others:
        return cx.call(iterables.mapped, function, first)
    return cx.call(iterables.mapped_rows, function, _zip(cx, first, *others))


@implements(reversed)
def _reversed(cx: Context, sequence: Object, /) -> Object:
    items = containers.sequence(cx, sequence)
    last = arithmetic.apply(cx, "subtract", items.length, 1)
    return OneShotIterator(
        replace(items, at=lambda k: items.at(arithmetic.apply(cx, "subtract", last, k)))
    )


@implements(itertools.product)
def _product(cx: Context, /, *sources: Object, repeat: Object = 1) -> Object:
    """Like Python's, it reads its arguments before it gives anything."""
    columns = [source if isinstance(source, Range) else _tuple(cx, source) for source in sources]
    count = len(columns) * cx.static_int(repeat, "`repeat`")
    repeated = containers.listed(cx, Items(count, lambda k: columns[k % len(columns)]))
    return cx.call(iterables.combinations_of, *repeated)


@implements(np.ndindex)
def _ndindex(cx: Context, /, *shape: Object) -> Object:
    sizes = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    return _product(cx, *(_range(cx, size) for size in sizes))
