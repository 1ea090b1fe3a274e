"""Reductions by any associative function.

Each launch reduces the chunks of lines to partial results, until a line is one chunk. A thread
adds up few terms in turn, and those in pairs, so a long sum is as accurate as a pairwise one.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from wootz.array import layouts, mapping
from wootz.array.algorithms import accumulators, lines
from wootz.array.algorithms.accumulators import (
    Combine,
    Flat,
    Functions,
    combiner,
    commutes,
    flattened,
    outcome,
    rebuilt,
)
from wootz.array.algorithms.lines import Along, Chunk, Lines, Split, Spread
from wootz.array.core import Array, Template
from wootz.array.deferral import open_fusion
from wootz.array.engine import inference
from wootz.array.engine.operands import Ref, device_of, on_one_device
from wootz.array.memo import remember
from wootz.frontend.signature import ArgumentType, ScalarType
from wootz.language import group, simd
from wootz.language.summation import in_pairs
from wootz.language.threads import cdiv
from wootz.launch import renaming
from wootz.numpy.axes import broadcast_shapes, read_axes
from wootz.numpy.dispatch import Axes
from wootz.operands import Result, ScalarFunction
from wootz.runtime.base import Device
from wootz.runtime.view import row_major

_AS_THEY_ARE = (Array, type(None), int, float)
_TEAMS = {
    "cpu": ((64, simd.size, 16), (0, 1, 2)),
    "gpu": ((8192, lines.GROUP_SIZE, 4), (512, simd.size, 16), (32, 8, 8), (0, 1, 16)),
}
"""From which length of line on a team has how many threads, and its chunk how many tiles."""
_SHORT_LINE = 16
_FEW_LINES, _LONE_LINE = 128, 1024
"""So few lines leave most of a GPU idle, and each of that length gets the largest team."""


def reduce(
    op: ScalarFunction,
    x: object,
    /,
    axis: Axes | None = None,
    *,
    initial: object = None,
    keepdims: bool = False,
) -> Result:
    accumulators.require_functions(op)
    f, leaves = accumulators.taken_apart(x)
    return map_reduce(f, op, leaves, axis=axis, keepdims=keepdims, initial=initial)


def mapreduce(
    f: ScalarFunction,
    op: ScalarFunction,
    /,
    *args: object,
    axis: Axes | None = None,
    initial: object = None,
    keepdims: bool = False,
) -> Result:
    accumulators.require_functions(f, op)
    return map_reduce(f, op, args, axis=axis, keepdims=keepdims, initial=initial)


_plans: dict[object, ReductionPlan] = {}


def map_reduce(
    f: ScalarFunction,
    op: ScalarFunction,
    operands: Sequence[object],
    *,
    axis: Axes | None = None,
    keepdims: bool = False,
    initial: object = None,
    finish: ScalarFunction | None = None,
    extras: Sequence[object] = (),
    commutative: bool = False,
    numbered: bool = False,
) -> Result:
    """`mapreduce`, with `finish(total, *extras)` applied to each result by the last kernel.

    `extras` broadcast to the result's shape. `commutative` promises that the order of elements does
    not matter. If `numbered`, `f` is first given the element's index along the one `axis`, and `op`
    is given `in_order=True` where all of its first operand is known to precede its second.
    """
    if fusion := open_fusion():
        settings: dict[str, Any] = {
            "axis": axis,
            "keepdims": keepdims,
            "initial": initial,
            "finish": finish,
        }
        settings |= {"extras": extras, "commutative": commutative, "numbered": numbered}
        return fusion.consume(
            lambda f, xs: map_reduce(f, op, xs, **settings), f, operands, lead=numbered
        )
    given = [initial, *operands, *extras]
    if not all(type(value) in _AS_THEY_ARE for value in given):
        given = on_one_device(given)[1]
    plan = plan_for((f, op, finish), given, len(operands), axis, keepdims, commutative, numbered)
    result: Result = plan.run([value.value if isinstance(value, Ref) else value for value in given])
    return result


def plan_for(
    functions: Functions, given: Sequence[object], count: int, axis: Any, *options: bool
) -> ReductionPlan:
    """The plan for `map_reduce`. `given` has the initial value, `count` operands and the extras."""
    forms = [value is not None and mapping.form_of(value) for value in given]
    axis = tuple(axis) if isinstance(axis, list) else axis
    axis = operator.index(axis) if hasattr(axis, "shape") else axis
    key = renaming.outline(functions), count, type(axis), axis, options, *forms
    plan = _plans.get(key)
    if not (plan and plan.typing.stands_for(functions)):
        plan = ReductionPlan(functions, device_of(given), given, count, axis, *options)
        if None not in forms:
            remember(_plans, key, plan)
    return plan


class ReductionSetup(NamedTuple):
    """What one launch does. Its values are an initial one, `operands` operands, `extras` extras,
    and an array for each number in a `result`, or without that in an accumulator.
    """

    type: ArgumentType
    operands: int
    commutative: bool = False
    numbered: bool = False
    extras: int = 0
    result: ArgumentType | None = None


class ReductionPlan:
    """The launches that reduce operands of certain forms. It holds none of the arrays."""

    def __init__(
        self,
        functions: Functions,
        device: Device,
        given: Sequence[object],
        count: int,
        axis: Axes | None,
        keepdims: bool,
        commutative: bool,
        numbered: bool,
    ) -> None:
        initial, operands, extras = given[0], given[1 : 1 + count], given[1 + count :]
        arrays = [x for x in operands if isinstance(x, Array)]
        if not arrays:
            raise TypeError("a reduction needs an array among its arguments")
        if isinstance(initial, Array) and initial.ndim:
            raise ValueError(f"`initial` must be one value, not an array of shape {initial.shape}")
        samples = [initial, *[0] * numbered, *operands, *extras]
        self.typing = accumulators.Typing(functions, samples, count + numbered, device)
        type, self.result = self.typing.accumulator, self.typing.result
        self.device, self.count, self.storage = device, count, arrays[0].storage

        shape = broadcast_shapes(*(x.shape for x in arrays))
        axes = sorted(read_axes(axis if shape or axis not in (0, -1) else None, len(shape)))
        kept = [k for k in range(len(shape)) if k not in axes]
        sizes = tuple(shape[k] for k in kept)
        self.shape = (
            tuple(1 if k in axes else n for k, n in enumerate(shape)) if keepdims else sizes
        )
        if initial is None and not math.prod(shape[k] for k in axes):
            raise ValueError(f"a reduction of no elements needs `initial`; the shape is {shape}")
        self.template = None
        if isinstance(self.result, ScalarType):
            self.template = Template.packed(device, self.result.dtype, self.shape, self.storage)
        self._parts = mapping.flat(self.result, self.shape, device, self.storage)
        self.early: list[tuple[Lines, list[Template]]] = []
        self.last: Lines | None = None
        if 0 in sizes:
            return

        spreads = [lines.spread(x, shape) for x in operands]
        lead = lines.leader(spreads)
        if commutative and not numbered:
            axes.sort(key=lead.distance, reverse=True)
        spreads = _merged(spreads, kept, axes)
        if commutative:
            spreads = _with_long_lines(spreads, len(kept))
        self.family = renaming.outline(functions), id(device), tuple(x.dtype for x in arrays)
        setup = ReductionSetup(type, count, commutative, numbered)
        while True:
            lead = lines.leader(spreads)
            split = _split(lead, device)
            if len(lead.shape) == len(kept) + 1 and split.chunks(lead.shape[-1]) == 1:
                break
            launch, templates, spreads = partly(
                setup, split, spreads, len(kept), device, self.family
            )
            self.early.append((launch, templates))
            setup = ReductionSetup(type, len(spreads), commutative)

        def by_line(value: object) -> Spread | None:
            if not (own := lines.spread(value, self.shape)):
                return None
            own = own.along(kept) if keepdims else own
            return Spread(own.dtype, (*sizes, 1), (*own.strides, 0))

        first = lines.spread(initial, (*sizes, 1))
        others = map(by_line, [*extras, *self._new()[1]])
        setup = setup._replace(extras=len(extras), result=self.result)
        values = [first, *spreads, *others]
        self.last = Lines(_reduce, setup, split, values, lead, device, self.family)

    def _new(self) -> tuple[Any, list[Array]]:
        if self.template:
            return (result := self.template.new()), [result]
        if self._parts:
            return tuple(parts := [template.new() for template in self._parts]), parts
        result = mapping.allocated(self.result, self.shape, self.device, self.storage)
        return result, mapping.targets_in(self.result, result)

    def run(self, given: list[Any]) -> Any:
        f: ScalarFunction | None
        (f, op, finish), operands = self.typing.functions, given[1 : 1 + self.count]
        for launch, templates in self.early:
            partials = [template.new() for template in templates]
            launch.run((f, op, None), [None, *operands, *partials])
            f, operands = None, partials
        result, targets = self._new()
        if self.last:
            self.last.run(
                (f, op, finish), [given[0], *operands, *given[1 + self.count :], *targets]
            )
        return result


def _merged(spreads: list[Spread | None], kept: list[int], axes: list[int]) -> list[Spread | None]:
    """The kept axes, and then the reduced ones merged into as few as will do, but at least one."""
    reduced = [value.along(axes) for value in spreads if value]
    sizes, strides = layouts.collapsed(reduced[0].shape, [value.strides for value in reduced])
    if 0 in sizes or not sizes:
        sizes, strides = (math.prod(sizes),), [(0,)] * len(reduced)
    steps = iter(strides)
    outer = [value and value.along(kept) for value in spreads]
    return [v and Spread(v.dtype, v.shape + sizes, v.strides + next(steps)) for v in outer]


def _with_long_lines(spreads: list[Spread | None], kept: int) -> list[Spread | None]:
    """Very short lines would leave nearly as many partial results as there are elements."""
    shape = lines.leader(spreads).shape
    if shape[-1] >= _SHORT_LINE:
        return spreads
    order = [*range(kept), *sorted(range(kept, len(shape)), key=shape.__getitem__)]
    return [value and value.along(order) for value in spreads]


def _split(lead: Spread, device: Device) -> Split:
    length: float = lead.shape[-1] if lines.has_long_runs(lead) else 0
    if length >= _LONE_LINE and math.prod(lead.shape[:-1]) < _FEW_LINES:
        length = math.inf
    _, team, tiles = next(row for row in _TEAMS[lines.kind_of(device)] if length >= row[0])
    if team > 1 and lead.dtype.itemsize == 1:
        tiles *= 4
    return lines.split_among(team, lead, device, tiles)


def partly(
    setup: ReductionSetup,
    split: Split,
    spreads: list[Spread | None],
    kept: int,
    device: Device,
    family: Hashable,
) -> tuple[Lines, list[Template], list[Spread | None]]:
    """A launch that reduces each chunk, the arrays that it fills, and those as lines again: all
    the axes after the `kept` ones become one.
    """
    lead = lines.leader(spreads)
    shape = (*lead.shape[:-1], split.chunks(lead.shape[-1]))
    order = sorted(range(kept), key=lead.distance, reverse=True)
    inner = list(range(kept, len(shape)))
    is_across = split.team == 1 and not lines.has_long_runs(lead)
    order = inner + order if is_across else order + inner
    templates, written, read = [], [], []
    for _, dtype in inference.numbers_in(setup.type):
        packed = dict(zip(order, row_major([shape[k] for k in order], dtype.itemsize), strict=True))
        strides = tuple(packed[k] for k in range(len(shape)))
        templates.append(Template.packed(device, dtype, (math.prod(shape),), None))
        written.append(Spread(dtype, shape, strides))
        line = (*shape[:kept], math.prod(shape[kept:])), (*strides[:kept], strides[-1])
        read.append(Spread(dtype, *line))
    launch = Lines(_reduce, setup, split, [None, *spreads, *written], lead, device, family)
    return launch, templates, [*read]


def reader(
    f: ScalarFunction | None, type: ArgumentType, operands: Sequence[Along], numbered: bool = False
) -> Callable[[int], Flat]:
    """The flat accumulator for each index of the line. Without `f`, the operands are just that."""

    def read(j: int) -> Flat:
        items = tuple(operand.get(j) for operand in operands)
        return items if f is None else outcome(type, f, *(j,) * numbered, *items)

    return read


def _reduce(
    setup: ReductionSetup, place: Chunk, functions: Functions, initial: Along, *values: Along
) -> None:
    (f, op, finish), split, member, count = functions, place.split, place.member, place.count
    read = reader(f, setup.type, values[: setup.operands], setup.numbered)
    combine, blank = combiner(op, setup.type), flattened(setup.type, None)
    append = (
        combiner(functools.partial(op, in_order=True), setup.type) if setup.numbered else combine
    )
    if split.team == 1 or setup.commutative or commutes(combine, setup.type):
        total, live = _share(append, read, blank, place.start, count, member, split), count
    else:
        # To keep the order, each thread takes one stretch of the chunk.
        each = max(cdiv(count, split.team * split.width), 1) * split.width
        start, own = place.start + member * each, max(min(count - member * each, each), 0)
        total = _share(append, read, blank, start, own, 0, split._replace(team=1))
        live = cdiv(count, each)
    total = gathered(combine, total, member, min(live, split.team), split.team)
    if member != 0:
        return
    if initial.value is not None:
        first = outcome(setup.type, mapping.itself, initial.get(0))
        total = combine(first, total) if count else first
    outputs = values[setup.operands + setup.extras :]
    if finish is not None and setup.result is not None:
        extras = [extra.get(0) for extra in values[setup.operands :][: setup.extras]]
        total = outcome(setup.result, finish, rebuilt(setup.type, total), *extras)
    for output, number in zip(outputs, total, strict=True):
        output.set(place.chunk, number)


def _share(
    combine: Combine,
    read: ScalarFunction,
    total: Flat,
    start: int,
    count: int,
    member: int,
    split: Split,
) -> Flat:
    """One thread's part of `count` elements, or the `total` given if it has none."""
    team, width, done = split.team, split.width, 0
    for runs in (split.runs, 1) if width > 1 else (split.runs,):
        tile = team * runs * width
        for step in range(done // tile, count // tile):
            first = start + step * tile + member * width
            places = [first + run * team * width + k for run in range(runs) for k in range(width)]
            part = in_pairs(combine, tuple([read(j) for j in places]))
            total = combine(total, part) if step else part
        done = count // tile * tile
    for step in range(done, count, team):
        if team == 1 or step + member < count:
            part = read(start + step + member)
            total = combine(total, part) if step else part
    return total


def gathered(combine: Combine, total: Flat, member: int, live: int, team: int) -> Flat:
    """For member 0, the totals of the first `live` members combined in order."""
    for distance in lines.doublings(min(team, simd.size)):
        other = simd.shuffle_down(total, distance)
        if member % (2 * distance) == 0 and member + distance < live:
            total = combine(total, other)
    if team <= simd.size:
        return total
    shared = shared_totals(total)
    if simd.index() == 0:
        count = team // simd.size
        total = tuple([array[member % count] for array in shared])
        total = gathered(combine, total, member, cdiv(live, simd.size), count)
    return total


def shared_totals(total: Flat) -> list[Result]:
    """Arrays in group memory that hold the `total` of each SIMD-group's first lane."""
    arrays = [group.array(group.size() // simd.size, number.dtype) for number in total]
    if simd.lane() == 0:
        for array, number in zip(arrays, total, strict=True):
            array[simd.index()] = number
    group.barrier()
    return arrays
