"""Runs a scalar function over broadcast arrays: the one kernel behind every elementwise operation.

All that depends only on the arrays' forms is worked out once, in a `MapLaunch`. Axes are put in the
order of the result's memory and merged where they can be, and each operand keeps only the axes
along which it varies. So the usual operation is a launch over one axis, and what is broadcast
along a row is loaded once for it. An operand that lies across the result, as a transpose does, is
staged in group memory a square at a time, so that both are read and written in order.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from wootz.array import layouts
from wootz.array.core import Array, Template
from wootz.array.engine.inference import Path, member
from wootz.array.layouts import Iota
from wootz.language import group
from wootz.language.threads import cdiv, index
from wootz.launch.kernel import Kernel
from wootz.numpy.dispatch import Shape
from wootz.operands import Result, ScalarFunction, Tensor
from wootz.runtime.base import Device

LaunchAxes = tuple[int, ...] | None
"""Those of a launch's axes that an operand has; `None` if it is passed whole."""

_GRID_AXES = 3
_GROUP = (8, 32)
_STAGING_BYTES = 24 << 10
_WORTH_STAGING = 1 << 14


class Addressing(NamedTuple):
    """How a thread finds its element of an operand: by its indices along `axes`."""

    axes: LaunchAxes
    is_iota: bool = False
    is_staged: bool = False


class MapLaunch:
    """Stores the numbers at `paths` in a function's result to the first few of `values`, and gives
    the function the others: an element of each array or iota, and anything else whole.

    Only launches of one `family` share a kernel, since a kernel remembers few launches.
    """

    def __init__(
        self,
        device: Device,
        shape: tuple[int, ...],
        paths: tuple[Path, ...],
        values: Any,
        family: Hashable,
        checked: bool,
    ) -> None:
        spread = [k for k, value in enumerate(values) if isinstance(value, Array | Iota)]
        wide = [layouts.broadcast(values[k]._layout, shape) for k in spread]
        if paths:
            order = sorted(range(len(shape)), key=lambda axis: -abs(wide[0].strides[axis]))
            wide = [layouts.permuted(layout, order) for layout in wide]
            shape = wide[0].shape
        sizes, strides = layouts.collapsed(shape, [layout.strides for layout in wide])
        if not sizes:
            sizes, strides = (1,), [(getattr(values[k], "itemsize", 1),) for k in spread]
        steps_of = dict(zip(spread, strides, strict=True))
        crossing = _crossing(sizes, steps_of, values, len(paths)) if paths else None
        if crossing:
            order = [*(k for k in range(len(sizes) - 1) if k != crossing.axis), crossing.axis, -1]
            sizes = tuple(sizes[axis] for axis in order)
            steps_of = {k: tuple(own[axis] for axis in order) for k, own in steps_of.items()}
        accesses = [Addressing(None)] * len(values)
        self._changes: list[tuple[int, Callable[[Any], Any]]] = []
        for k, own in steps_of.items():
            axes = tuple(axis for axis, step in enumerate(own) if step)
            is_staged = bool(crossing and k in crossing.operands)
            axes = (*axes[:-2], axes[-1], axes[-2]) if is_staged else axes
            _, kept, steps = layouts.permuted(layouts.StridedLayout(0, sizes, own), axes)
            accesses[k] = Addressing(axes, isinstance(values[k], Iota), is_staged)
            if isinstance(values[k], Iota):
                self._changes.append((k, functools.partial(_steps_of_iota, steps)))
            elif (kept, steps) != (values[k].shape, values[k].strides):
                self._changes.append((k, Template(device, values[k].dtype, kept, steps).over))
        self._device, self._count = device, len(values)
        if crossing:
            blocks = [
                cdiv(size, crossing.side) * n for size, n in zip(sizes[-2:], _GROUP, strict=True)
            ]
            self._grid = (math.prod(sizes[:-2]), *blocks)
            self._sizes = sizes
            self._kernel = _crossing_kernel(crossing.side, paths, tuple(accesses), checked, family)
        else:
            outer = max(len(sizes) - _GRID_AXES + 1, 1)
            self._grid = (math.prod(sizes[:outer]), *sizes[outer:])
            self._sizes = sizes[1:outer]
            self._kernel = _kernel(len(self._grid), paths, tuple(accesses), checked, family)

    def run(self, f: ScalarFunction, values: list[Any]) -> None:
        """`values` must have the forms of those that the launch was made for. It is used up."""
        for k, change in self._changes:
            values[k] = change(values[k])
        self._kernel.__call__(f, self._sizes, *values, grid=self._grid, device=self._device)

    def filler(self, f: ScalarFunction, template: Template) -> Callable[..., Array]:
        """A function of the operands that runs the launch into a new array. This is the way of most
        small operations, so it spells out its calls: CPython is slow to pass `*values`.
        """
        launch, sizes, grid, device = self._kernel.__call__, self._sizes, self._grid, self._device
        new, count = template.new, self._count - 1
        to, first, second = map(dict(self._changes).get, range(3))

        def of_one(a: object) -> Array:
            result = new()
            a = first(a) if first else a
            launch(f, sizes, to(result) if to else result, a, grid=grid, device=device)
            return result

        def of_two(a: object, b: object) -> Array:
            result = new()
            a, b = first(a) if first else a, second(b) if second else b
            launch(f, sizes, to(result) if to else result, a, b, grid=grid, device=device)
            return result

        def of_any(*operands: object) -> Array:
            self.run(f, [result := new(), *operands])
            return result

        return of_one if count == 1 else of_two if count == 2 else of_any


class Crossing(NamedTuple):
    """`operands` have their neighbours along `axis`, and go in squares of `side` elements."""

    axis: int
    operands: list[int]
    side: int


def _crossing(
    sizes: tuple[int, ...],
    steps_of: dict[int, tuple[int, ...]],
    values: Any,
    written: int,
) -> Crossing | None:
    nearest = {
        k: min(range(len(sizes)), key=[abs(step) or math.inf for step in steps].__getitem__)
        for k, steps in steps_of.items()
        if k >= written and isinstance(values[k], Array) and steps[-1]
    }
    axis = min(nearest.values(), default=len(sizes) - 1)
    shortest, last = min(sizes[axis], sizes[-1]), len(sizes) - 1
    if axis == last or shortest < _GROUP[1] // 2 or math.prod(sizes) < _WORTH_STAGING:
        return None
    operands = [k for k, own in nearest.items() if own == axis]
    width = sum(values[k].itemsize for k in operands)
    sides = [n for n in (64, 32) if n * (n + 1) * width <= _STAGING_BYTES]
    return Crossing(axis, operands, sides[0 if shortest >= 64 else -1]) if sides else None


def _steps_of_iota(steps: tuple[int, ...], iota: Iota) -> tuple[int | None, ...]:
    """`None` stands for 1, so that the compiler knows which accesses are consecutive."""
    return tuple([None if step == 1 else step for step in steps])


@functools.lru_cache(1024)
def _kernel(
    rank: int,
    paths: tuple[Path, ...],
    accesses: tuple[Addressing, ...],
    checked: bool,
    family: Hashable,
) -> Kernel:
    def elementwise(f: ScalarFunction, sizes: Shape, *values: Result) -> None:
        first, *rest = (index(),) if rank == 1 else index(rank)
        at = (*_unflattened(first, sizes), *rest)
        given = [element(values[k], accesses[k], at) for k in range(len(paths), len(values))]
        _store(f(*given), paths, values, accesses, at)

    return Kernel(elementwise, boundscheck=checked)


@functools.lru_cache(1024)
def _crossing_kernel(
    side: int,
    paths: tuple[Path, ...],
    accesses: tuple[Addressing, ...],
    checked: bool,
    family: object,
) -> Kernel:
    spots = tuple(itertools.product(*(range(0, side, step) for step in _GROUP)))

    def elementwise(f: ScalarFunction, sizes: Shape, *values: Result) -> None:
        *batch, rows, columns = sizes
        (number, top, left), (_, y, x) = group.index(3), group.thread(3)
        outer, top, left = _unflattened(number, batch[1:])[: len(batch)], top * side, left * side

        def staged(array: Tensor, access: Addressing) -> Result:
            def read(i: int, j: int) -> Result:
                is_inside = i < rows and j < columns
                return element(array, access, (*outer, i, j)) if is_inside else array.dtype(0)

            # The extra column spreads each column of the square over all the banks.
            square = group.array((side, side + 1), array.dtype)
            items = [read(top + x + dx, left + y + dy) for dy, dx in spots]
            for (dy, dx), item in zip(spots, items, strict=True):
                square[y + dy, x + dx] = item
            return square

        operands = tuple(zip(values, accesses, strict=True))[len(paths) :]
        sources = [(staged(v, own) if own.is_staged else v, own) for v, own in operands]
        group.barrier()
        for dy in range(0, side, _GROUP[0]):
            for dx in range(0, side, _GROUP[1]):
                at = (*outer, top + y + dy, left + x + dx)
                if at[-2] < rows and at[-1] < columns:
                    given = [
                        v[x + dx, y + dy] if own.is_staged else element(v, own, at)
                        for v, own in sources
                    ]
                    _store(f(*given), paths, values, accesses, at)

    return Kernel(elementwise, boundscheck=checked, group_size=(1, *_GROUP))


def _unflattened(number: int, inner: Sequence[int]) -> tuple[int, ...]:
    """The indices of a position in a shape that has one size before those in `inner`."""
    at: tuple[int, ...] = ()
    for size in inner[::-1]:
        number, at = number // size, (number % size, *at)
    return (number, *at)


def _store(
    result: object,
    paths: Sequence[Path],
    values: Sequence[Tensor],
    accesses: Sequence[Addressing],
    at: tuple[int, ...],
) -> None:
    for k, path in enumerate(paths):
        values[k][picked(at, accesses[k].axes)] = member(result, path)


def picked(at: tuple[int, ...], axes: LaunchAxes) -> tuple[int, ...]:
    return tuple(at[axis] for axis in axes or ())


def element(value: Any, access: Addressing, at: tuple[int, ...]) -> Any:
    if access.axes is None:
        return value
    if not access.is_iota:
        return value[picked(at, access.axes)]
    terms = zip(picked(at, access.axes), value, strict=True)
    return sum(k if step is None else k * step for k, step in terms)
