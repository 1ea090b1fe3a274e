"""The kernel for reductions that feed more work on their rows, as in a softmax.

A team of threads takes a row and goes over it once for each reduction, and once more to store the
results. Each pass computes afresh what it needs, so nothing between has an array of its own.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from wootz.array import layouts
from wootz.array.algorithms import lines
from wootz.array.algorithms.lines import Chunk, Lines, Split, Spread
from wootz.array.algorithms.reduction import shared_totals
from wootz.array.core import Array, Template
from wootz.array.fusion.graph import KernelProgram, Run
from wootz.array.mapping import form_of
from wootz.array.memo import remember
from wootz.dtypes import DType
from wootz.integers import ceil_power
from wootz.ir.ops import MATHS
from wootz.language import simd
from wootz.language.elementwise import Elementwise
from wootz.language.graph import Domain, Element, Step, StepFunction, evaluated, value_of
from wootz.language.threads import cdiv
from wootz.passes.accesses.widen import PACKED
from wootz.runtime.base import Device

_MAX_TERMS = 2048
"""That one thread adds in turn. More would lose accuracy."""
_MAX_HELD = 16
"""Elements of each operand that a GPU's thread keeps in registers, to read a row only once."""
_LARGEST_TEAM = 512
_MAX_STEPS = 2048
"""That a kernel's code holds, counting each pass and each held element."""
_SMALL = 1 << 16
"""So few elements take less time than a second launch, however few threads share them."""
_ENOUGH_THREADS = {True: 1 << 7, False: 1 << 14}
"""To fill a CPU, and a GPU."""

Output = tuple[int, DType, bool]
"""A result's number in the program, its type, and whether it has just one element for a row."""


_Run = tuple[int, int, list[list[Element]]]
"""Where a thread's run should start, where it does, and the operands of each of its elements."""


class RowsSetup(NamedTuple):
    """A launch's values are the operands and then the outputs. A thread keeps `held` elements.

    `parked` has the number of a step that the last two passes both need, and that of the output in
    which its values wait between them.
    """

    steps: tuple[Step, ...]
    outputs: tuple[Output, ...]
    held: int
    parked: tuple[int, int] | None


_plans: dict[object, Run | None] = {}


def launcher(program: KernelProgram, outputs: tuple[Output, ...], domain: Domain) -> Run | None:
    """What computes the outputs; or `None` where the rows are too few or scattered for this way."""
    key = tuple(program.steps), outputs, domain, *map(form_of, program.operands)
    if (run := _plans.get(key, ...)) is ...:
        remember(_plans, key, run := _plan(program, outputs, domain))
    return run


def _plan(program: KernelProgram, outputs: tuple[Output, ...], domain: Domain) -> Run | None:
    steps, operands = tuple(program.steps), program.operands
    first = next(x for x in operands if isinstance(x, Array))
    device = first.device
    templates = [
        Template.packed(device, dtype, domain.kept if is_small else domain.shape, first.storage)
        for _, dtype, is_small in outputs
    ]
    spreads = _as_rows([*operands, *templates], domain)
    if not spreads:
        return None
    lead = lines.leader(spreads[: len(operands)])
    *outer, length = lead.shape
    team = _team(length, device) if lines.has_long_runs(lead) else 1
    each, count = cdiv(length, team), math.prod(outer)
    width = PACKED if lines.packs(device) and team > 1 else 1
    enough = _ENOUGH_THREADS[device.is_host]
    if width > 1:  # Its threads are kept busy, since to share a total costs as much as 8 elements.
        team = min(max(ceil_power(cdiv(length, _MAX_HELD)), 2), _LARGEST_TEAM)
        each, enough = cdiv(length, team * width) * width, enough // width
    is_idle = count * team < enough and count * length > _SMALL
    length_of_code = len(steps) + sum(k for k, step in enumerate(steps) if step[2] is not None)
    if each > _MAX_TERMS or is_idle or length_of_code > _MAX_STEPS:
        return None
    is_held = each <= _MAX_HELD and team > 1 and not device.is_host
    is_held &= length_of_code * ceil_power(each) <= _MAX_STEPS
    parked = _parking(program, outputs) if device.is_host else None
    setup = RowsSetup(steps, outputs, (each if width > 1 else ceil_power(each)) * is_held, parked)
    family = id(device), *[getattr(x, "dtype", type(x)) for x in operands]
    launch = Lines(_fused, setup, Split(team, 1, width, None), spreads, lead, device, family)

    def run(given: Sequence[object]) -> list[Array]:
        results = [template.new() for template in templates]
        launch.run((), [*given, *results])
        return results

    return run


def is_maths(function: object) -> bool:
    return isinstance(function, Elementwise) and function.name in MATHS


def _parking(program: KernelProgram, outputs: tuple[Output, ...]) -> tuple[int, int] | None:
    """A row stays in a CPU's cache, where to read a value back costs less than a maths function."""
    steps = list(program.steps)
    last = _last_reduction(steps)
    before, after = (
        {k for step in part for k in step[1]} for part in (steps[: last + 1], steps[last + 1 :])
    )
    places = (
        (number, place)
        for number in sorted(before & after, reverse=True)
        if number >= 0 and is_maths(steps[number][0])
        for place, (_, dtype, is_small) in enumerate(outputs)
        if program.dtypes[number] is dtype and not is_small
    )
    return next(places, None)


def _last_reduction(steps: Sequence[Step]) -> int:
    return max([k for k, (_, _, identity) in enumerate(steps) if identity is not None])


def _team(length: int, device: Device) -> int:
    if length < simd.size // 2:
        return 1
    return simd.size if device.is_host or length <= simd.size * _MAX_HELD else lines.GROUP_SIZE


def _as_rows(values: Sequence[Any], domain: Domain) -> list[Spread | None] | None:
    """Each array with the reduced axes as one last axis, if they can be merged in all."""
    kept = [axis for axis in range(len(domain.shape)) if axis not in domain.axes]
    wide = {
        k: layouts.broadcast(layouts.StridedLayout(0, value._shape, value._strides), domain.shape)
        for k, value in enumerate(values)
        if isinstance(value, Array | Template)
    }
    sizes, steps = layouts.collapsed(
        [domain.shape[axis] for axis in domain.axes],
        [layouts.permuted(layout, domain.axes).strides for layout in wide.values()],
    )
    if len(sizes) != 1:
        return None
    spreads: list[Spread | None] = [None] * len(values)
    for (k, layout), step in zip(wide.items(), steps, strict=True):
        _, shape, strides = layouts.permuted(layout, kept)
        spreads[k] = Spread(values[k]._dtype, (*shape, *sizes), (*strides, *step))
    return spreads


def _fused(setup: RowsSetup, place: Chunk, functions: object, *values: lines.Along) -> None:
    (steps, outputs, held, parked), team, length = setup, place.split.team, place.count
    operands, targets = values[: -len(outputs)], values[-len(outputs) :]
    width = place.split.width

    def read(first: int, may_overrun: bool = True) -> _Run:
        """A run that would pass the row's end is moved back, onto elements of the one before."""
        start = min(first, length - width) if may_overrun else first
        start = max(start, 0) if width > 1 else start
        return first, start, [[x.get(start + k) for x in operands] for k in range(width)]

    count = held // width
    is_whole = [width > 1 and n < count - 1 for n in range(count)]
    kept = [read((place.member + n * team) * width, not is_whole[n]) for n in range(count)]

    def elements(stores: bool) -> Iterator[tuple[int, list[Element], bool]]:
        """Each with whether it is new. One that is not may be stored again, but not counted."""
        for (first, start, run), whole in zip(kept, is_whole, strict=True):
            # With no branch around a pass, the next can use what it has computed.
            if whole or (width > 1 and not stores) or first < length:
                for k, items in enumerate(run):
                    j = start + k if width > 1 else first
                    yield j, items, whole or width == 1 or j >= first
        if not held:
            for first in range(place.member * width, length, team * width):
                _, start, run = read(first, width > 1)
                for k, items in enumerate(run):
                    yield start + k, items, width == 1 or start + k >= first

    totals: tuple[Element, ...] = ()
    for k, (op, inputs, identity) in enumerate(steps):
        if identity is not None:
            total = identity
            for j, items, is_new in elements(stores=False):
                found = evaluated(steps[:k], items, totals)
                term = value_of(inputs[0], found, items)
                total = op(total, term) if is_new else total
                if parked and k == _last_reduction(steps):
                    targets[parked[1]].set(j, found[parked[0]])
            totals = (*totals, _shared(op, total, team))
    for j, items, _ in elements(stores=True):
        known = (parked[0], targets[parked[1]].get(j)) if parked else (None, None)
        found = evaluated(steps, items, totals, known)
        for target, (number, _, is_small) in zip(targets, outputs, strict=True):
            if not is_small or j == 0:
                target.set(j, value_of(number, found, items))


def _shared(op: StepFunction, total: Element, team: int) -> Element:
    """For every thread of a team, all their totals combined."""
    for distance in lines.doublings(min(team, simd.size)):
        total = op(total, simd.shuffle_xor(total, distance))
    if team <= simd.size:
        return total
    count = team // simd.size
    return _shared(op, shared_totals((total,))[0][simd.lane() % count], count)
