"""Loads and stores of tiles. One that lies wholly inside its array takes a path with no masks."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from typing import Any, NamedTuple

from wootz.dtypes import DType, int32, int64
from wootz.ir import ops
from wootz.ir.analyses.intervals import SMALL
from wootz.ir.analyses.multiples import Multiples
from wootz.ir.builder import FALSE, TRUE
from wootz.ir.core import Value, literal
from wootz.ir.tiles import Extent, Window
from wootz.ir.types import Space, dtype_of, pointer_of
from wootz.passes.accesses.widen import WIDEST
from wootz.passes.tiles.gpu.group import Group
from wootz.passes.tiles.gpu.layouts import Fragment, Key, Layout, bits_of, keys


class Masks(Enum):
    """What is tested against the array's edges."""

    NONE = "nothing"
    RUNS = "each aligned run of a thread's neighbours"
    ELEMENTS = "each element"


def unit_axis(window: Window, shape: Sequence[int]) -> int | None:
    """The axis along which the tile's elements are neighbours in memory."""
    pairs = enumerate(zip(window.extents, shape, strict=True))
    return max((n for n, (e, size) in pairs if size > 1 and literal(e.stride) == 1), default=None)


class Divisors(NamedTuple):
    """What is sure to divide the `edges` of a window on its unit axis, and its rows' `starts`."""

    edges: int = 1
    starts: int = 1

    @classmethod
    def of(cls, window: Window, shape: Sequence[int], multiples: Multiples) -> Divisors:
        if (unit := unit_axis(window, shape)) is None:
            return cls()
        start, size, _ = window.extents[unit]
        strides = (extent.stride for n, extent in enumerate(window.extents) if n != unit)
        terms = window.pointer, window.offset, start, *strides
        return cls(*(math.gcd(*map(multiples.__getitem__, v)) for v in ((start, size), terms)))


class Access:
    """The addresses of one thread's elements in a window. They are worked out in `integer`."""

    def __init__(
        self,
        group: Group,
        window: Window,
        shape: tuple[int, ...],
        layout: Layout,
        integer: DType,
        divisors: Divisors | None = None,
    ) -> None:
        b = self.b = group.b
        self.group = group
        self.shape = shape
        self.layout = layout
        self.integer = integer
        self.divisors = divisors or Divisors()
        self.pointer = window.pointer
        self.space, element = pointer_of(window.pointer.type)
        self.itemsize = dtype_of(element).itemsize
        self.extents = [
            Extent(*(b.convert(v, integer) for v in (near(group, start, integer), size, stride)))
            for start, size, stride in window.extents
        ]
        self.corner = b.convert(window.offset, integer)
        for start, _, stride in self.extents:
            self.corner = b(ops.add, self.corner, b(ops.mul, start, stride))
        self.unit = unit_axis(window, shape)
        is_wide = group.hardware.unaligned or (group.hardware.wide and self.space is Space.DEVICE)
        has_runs = is_wide and self.unit is not None
        self.run = min(layout[self.unit or 0].run, WIDEST // self.itemsize) if has_runs else 1

    def coordinate(self, axis: int, offset: int) -> Value:
        b = self.b
        base = b.convert(self.group.base(self.layout[axis]), self.integer)
        return b(ops.add, b(ops.add, self.extents[axis].start, base), offset)

    def index(self, key: Key) -> Value:
        """The constant comes last, so that neighbours are seen to be so."""
        b, index = self.b, self.corner
        for axis, extent in zip(self.layout, self.extents, strict=True):
            base = b.convert(self.group.base(axis), self.integer)
            index = b(ops.add, index, b(ops.mul, base, extent.stride))
        steps = [b(ops.mul, e.stride, at) for e, at in zip(self.extents, key, strict=True)]
        for step in sorted(steps, key=lambda step: literal(step) is not None):
            index = b(ops.add, index, step)
        return index

    def is_inside(self, key: Key) -> Value:
        return self.b.all(
            self.b(ops.within, self.coordinate(axis, at), self.extents[axis].size)
            for axis, at in enumerate(key)
        )

    @property
    def is_interior(self) -> Value:
        axes = zip(self.extents, self.shape, strict=True)
        return self.b.all(extent.holds(self.b, length) for extent, length in axes)

    @property
    def is_aligned(self) -> Value:
        """Whether every run starts at a multiple of its own size."""
        if self.run == 1:
            return TRUE
        b, pairs = self.b, enumerate(zip(self.extents, self.shape, strict=True))
        strides = [extent.stride for n, (extent, size) in pairs if size > 1 and n != self.unit]
        steps = b(
            ops.mul,
            functools.reduce(functools.partial(b, ops.or_), strides, self.corner),
            self.itemsize,
        )
        spoilt = b(ops.or_, b.convert(b(ops.address, self.pointer), self.integer), steps)
        return b(ops.eq, b(ops.and_, spoilt, self.run * self.itemsize - 1), 0)

    def elements(self, masks: Masks) -> Iterator[tuple[Key, Value]]:
        """Each element, with whether to touch it. Neighbours in memory follow one another."""
        unit = -1 if self.unit is None else self.unit
        for key in sorted(keys(self.layout), key=lambda key: (key[:unit], key[unit:][1:])):
            head = (*key[:unit], key[unit] & -self.run, *key[unit:][1:])
            whole = head if self.shape[unit] % self.run == 0 else key
            is_real = self.group.is_real(self.shape, self.layout, whole)
            tested = head if masks is Masks.RUNS else key
            if self.group.hardware.unaligned and masks is Masks.ELEMENTS:
                self.index(head)  # Once, and not in the branch of each element.
            yield (
                key,
                is_real
                if masks is Masks.NONE
                else self.b(ops.and_, is_real, self.is_inside(tested)),
            )

    def promise(self, key: Key, masks: Masks) -> dict[str, Any]:
        align = math.gcd(self.run, self.divisors.starts if self.group.hardware.unaligned else 0)
        starts_run = align > 1 and key[self.unit or 0] % self.run == 0
        return {"align": align} if starts_run and masks is not Masks.ELEMENTS else {}

    def fastest(self, path: Callable[[Masks], Sequence[Value]]) -> Sequence[Value]:
        """`path` with the fewest masks that will do."""
        b, (start, size, _) = self.b, self.extents[self.unit or 0]
        if len(keys(self.layout)) == 1:
            return path(Masks.ELEMENTS)

        def has_even_edges() -> Value:
            return b(ops.eq, b(ops.and_, b(ops.or_, start, size), self.run - 1), 0)

        def by_runs_if(condition: Value) -> Sequence[Value]:
            return b.if_(condition, lambda: path(Masks.RUNS), lambda: path(Masks.ELEMENTS))

        def at_edge() -> Sequence[Value]:
            cuts_no_run = has_even_edges()
            return by_runs_if(b(ops.and_, self.is_aligned, cuts_no_run) if self.run > 2 else FALSE)

        if self.group.hardware.unaligned and self.run > 1:
            # A test for each run costs so little that a path with none is not worth its code.
            if self.is_interior is TRUE:
                return path(Masks.NONE)
            if self.divisors.edges % self.run == 0:
                return path(Masks.RUNS)
            is_between = self.extents[self.unit or 0].holds(b, self.shape[self.unit or 0])
            return by_runs_if(b(ops.or_, is_between, has_even_edges()))

        is_plain = b(ops.and_, self.is_interior, self.is_aligned)
        return b.if_(is_plain, lambda: path(Masks.NONE), at_edge)

    def read(self, fill: Value, masks: Masks) -> dict[Key, Value]:
        def one(key: Key) -> Value:
            return self.b(ops.load, self.pointer, self.index(key), **self.promise(key, masks))

        found = dict.fromkeys(keys(self.layout), fill)
        self.group.read_where(self.elements(masks), one, found)
        return found

    def load(self, fill: Value) -> Fragment:
        found = self.fastest(lambda masks: list(self.read(fill, masks).values()))
        return Fragment(self.shape, self.layout, dict(zip(keys(self.layout), found, strict=True)))

    def store(self, source: Fragment, *, adds: bool) -> None:
        def path(masks: Masks) -> list[Value]:
            def one(key: Key) -> None:
                promise = self.promise(key, masks)
                write(self.group, self.pointer, self.index(key), source.values[key], adds, promise)

            self.group.each_where(self.elements(masks), one)
            return []

        self.group.when(self.group.owns(self.layout), lambda: self.fastest(path))


def near(group: Group, start: Value, integer: DType) -> Value:
    """`start`, or one that is as far outside any array and to which a coordinate can be added."""
    low, high = SMALL if integer is int32 else (bound // 2 for bound in int64.limits)
    return group.b(ops.minimum, group.b(ops.maximum, start, low), high)


def write(
    group: Group, pointer: Value, index: Value, value: Value, adds: bool, promise: dict[str, int]
) -> None:
    if adds:
        group.b(ops.atomic, pointer, index, value, type=value.type, operator="add")
    else:
        group.b.effect(ops.store, pointer, index, value, **promise)


def gather(
    group: Group, pointer: Value, index: Fragment, mask: Fragment, fill: Fragment
) -> Fragment:
    found = dict(fill.values)
    group.read_where(
        _where(group, mask), lambda key: group.b(ops.load, pointer, index.values[key]), found
    )
    return fill._replace(values=found)


def exchange(
    group: Group, pointer: Value, index: Fragment, mask: Fragment, new: Fragment
) -> Fragment:
    """Of the threads that hold an element, the first swaps it and tells the others."""
    b, found, is_first = group.b, dict(new.values), group.owns(mask.layout)

    def swap(key: Key) -> Value:
        value = new.values[key]
        return b(
            ops.atomic, pointer, index.values[key], value, type=value.type, operator="exchange"
        )

    group.read_where(((k, b(ops.and_, is_first, on)) for k, on in _where(group, mask)), swap, found)
    if is_first is not TRUE:
        told = group.across(list(found.values()), (), bits_of(mask.layout))
        found = {key: value for key, (value,) in zip(found, told, strict=True)}
    return new._replace(values=found)


def scatter(
    group: Group, pointer: Value, index: Fragment, mask: Fragment, source: Fragment, *, adds: bool
) -> None:
    def one(key: Key) -> None:
        write(group, pointer, index.values[key], source.values[key], adds, {})

    group.when(group.owns(mask.layout), lambda: group.each_where(_where(group, mask), one))


def _where(group: Group, mask: Fragment) -> Iterator[tuple[Key, Value]]:
    for key, is_on in mask.values.items():
        yield key, group.b(ops.and_, group.is_real(mask.shape, mask.layout, key), is_on)
