"""Shares out the lines along one axis of broadcast arrays, for reductions and scans.

A line is cut into chunks, and each chunk goes to a team of threads. Where the elements of a line
lie side by side a team has many threads, and otherwise one, so that neighbouring threads always
read neighbouring memory. As in a `MapLaunch`, all that depends on the arrays' forms is worked out
once.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from wootz.array import layouts
from wootz.array.core import Array, Template
from wootz.array.engine.map_launch import LaunchAxes, picked
from wootz.dtypes import DType
from wootz.integers import powers_below, round_up
from wootz.language import group, simd
from wootz.language.threads import cdiv, index
from wootz.launch.kernel import Kernel
from wootz.launch.specialise import target_of
from wootz.operands import Number, ScalarFunction
from wootz.runtime.base import Device

GROUP_SIZE = 256
_FEW = 16
"""So few neighbouring lines would leave most lanes idle."""


def kind_of(device: Device) -> str:
    """The key of what is tuned for it."""
    return "cpu" if device.name == "cpu" else "gpu"


def packs(device: Device) -> bool:
    """Whether a thread moves 4 neighbours at once, even if they are not aligned."""
    return not device.is_host and target_of(device).has_packed_accesses


class Spread(NamedTuple):
    """How an array's elements lie along the lines, which are its last axis."""

    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def along(self, axes: Sequence[int]) -> Spread:
        _, shape, strides = layouts.permuted(
            layouts.StridedLayout(0, self.shape, self.strides), axes
        )
        return Spread(self.dtype, shape, strides)

    def distance(self, axis: int) -> float:
        """From one element to the next. What is repeated says nothing of the order of memory."""
        return abs(self.strides[axis]) or math.inf


def spread(value: object, shape: tuple[int, ...]) -> Spread | None:
    """`value` broadcast to `shape`; `None` for what is passed whole."""
    if not isinstance(value, Array):
        return None
    return Spread(value.dtype, shape, layouts.broadcast(value._layout, shape).strides)


def leader(values: Sequence[Spread | None]) -> Spread:
    """The one with most elements of its own, whose layout therefore matters most."""

    def elements(value: Spread) -> int:
        return math.prod(n for n, step in zip(value.shape, value.strides, strict=True) if step)

    return max(filter(None, values), key=elements)


def has_long_runs(lead: Spread) -> bool:
    """Whether threads should take neighbouring elements of a line, and not of several lines."""
    nearer = [k for k in range(len(lead.shape) - 1) if lead.distance(k) < lead.distance(-1)]
    return math.prod(lead.shape[k] for k in nearer) < _FEW


class Split(NamedTuple):
    """A team takes `chunk` elements, or with `None` a whole line, a tile at a time. In a tile,
    each of its threads takes `runs` runs of `width` consecutive elements.
    """

    team: int
    runs: int
    width: int
    chunk: int | None

    @property
    def tile(self) -> int:
        return self.team * self.runs * self.width

    def chunks(self, length: int) -> int:
        return max(cdiv(length, self.chunk), 1) if self.chunk else 1


def split_among(team: int, lead: Spread, device: Device, tiles: int) -> Split:
    """A GPU's thread reads 16 bytes at once, and the CPU's lanes one element each."""
    is_wide = team > 1 and kind_of(device) == "gpu"
    runs, width = (
        (4, 8 if lead.dtype.itemsize < 4 and not packs(device) else 4) if is_wide else (8, 1)
    )
    return Split(team, runs, width, team * runs * width * tiles)


class Lines:
    """A launch of `body(setup, place, functions, *values)`, where the first `len(spreads)` values
    have those forms. `setup` is a compile-time value, and `place` is the thread's `Chunk`.
    """

    def __init__(
        self,
        body: Callable[..., None],
        setup: object,
        split: Split,
        spreads: Sequence[Spread | None],
        lead: Spread,
        device: Device,
        family: object,
    ) -> None:
        """Only launches of one `family` share a kernel, since a kernel remembers few."""
        *outer, length = lead.shape
        order = sorted(range(len(outer)), key=lead.distance, reverse=True)
        given = [value.along(order).strides for value in spreads if value]
        sizes, merged = layouts.collapsed(lead.along(order).shape, given)
        steps = iter(merged if sizes else [(0,)] * len(given))
        sizes = sizes or (1,)
        axes: list[LaunchAxes] = [None] * len(spreads)
        self._templates = []
        for k, value in enumerate(spreads):
            if value:
                last = value.strides[-1] if value.shape[-1] > 1 else 0
                whole = Spread(value.dtype, (*sizes, value.shape[-1]), (*next(steps), last))
                own = [axis for axis, step in enumerate(whole.strides) if step]
                axes[k] = kept = tuple(sorted(own, key=whole.distance, reverse=True))
                self._templates.append((k, Template(device, *whole.along(kept))))

        chunks, count = split.chunks(length), math.prod(sizes)
        usual = simd.size if kind_of(device) == "cpu" else GROUP_SIZE
        size = split.team if split.team > simd.size else usual
        if split.team == 1:
            self._grid: Any = (count // sizes[-1] * chunks, sizes[-1])
        else:
            self._grid = round_up(count * chunks * split.team, size)
        self._fixed = sizes, length, chunks
        self._device = device
        threads = None if split.team == 1 else size
        self._kernel = _kernel(body, setup, split, tuple(axes), threads, family)

    def run(self, functions: tuple[ScalarFunction | None, ...], values: Any) -> None:
        for k, template in self._templates:
            if values[k]._form != template._form:
                values[k] = template.over(values[k])
        self._kernel(functions, self._fixed, *values, grid=self._grid, device=self._device)


class Chunk(NamedTuple):
    """A thread is `member` of the team for one chunk of a line, which has `count` elements from
    `start` on. `line` has the line's indices, and `number` counts the lines.
    """

    split: Split
    line: tuple[int, ...]
    number: int
    chunk: int
    start: int
    count: int  # type: ignore[assignment]
    member: int


class Along(NamedTuple):
    """An argument as the thread's line sees it."""

    value: Any
    axes: LaunchAxes
    line: tuple[int, ...]

    def get(self, j: int) -> Any:
        return self.value if self.axes is None else self.value[picked((*self.line, j), self.axes)]

    def set(self, j: int, number: Number) -> None:
        self.value[picked((*self.line, j), self.axes)] = number


@functools.lru_cache(1024)
def _kernel(
    body: Callable[..., None],
    setup: Hashable,
    split: Split,
    axes: tuple[LaunchAxes, ...],
    threads: int | None,
    family: Hashable,
) -> Kernel:
    def run(
        functions: tuple[ScalarFunction | None, ...],
        fixed: tuple[tuple[int, ...], int, int],
        *values: Any,
    ) -> None:
        sizes, length, chunks = fixed
        if split.team == 1:
            (outer, last), member = index(2), 0
            outer, chunk = divmod(outer, max(chunks, 1)) if split.chunk else (outer, 0)
            line, number = (*_indices(outer, sizes[:-1]), last), outer * sizes[-1] + last
        else:
            team, member = group.index(), group.thread() % split.team
            if group.size() > split.team:
                team = team * (group.size() // split.team) + group.thread() // split.team
                if team >= math.prod(sizes) * chunks:
                    return
            chunk, number = divmod(team, max(math.prod(sizes), 1)) if split.chunk else (0, team)
            line = _indices(number, sizes)
        start = chunk * split.chunk if split.chunk else 0
        count = max(min(length - start, split.chunk or length), 0)
        seen = [Along(value, own, line) for value, own in zip(values, axes, strict=True)]
        body(setup, Chunk(split, line, number, chunk, start, count, member), functions, *seen)

    run.__name__ = body.__name__.lstrip("_")
    return Kernel(run, boundscheck=False, group_size=threads)


def _indices(number: int, sizes: tuple[int, ...]) -> tuple[int, ...]:
    if len(sizes) < 2:
        return (number,)[: len(sizes)]
    before, last = divmod(number, max(sizes[-1], 1))
    return (*_indices(before, sizes[:-1]), last)


def doublings(limit: int) -> tuple[int, ...]:
    """The powers of two below `limit`."""
    return tuple(powers_below(limit))
