"""Inclusive scans by any associative function.

Where there are lines enough, a team scans each from end to end. Otherwise the chunks of a line are
reduced, their totals scanned, and the chunks scanned from those, so that no group waits for
another. CUDA allows such waiting, and `lookback.py` uses it to save a pass.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import Any

from wootz.array import layouts, mapping
from wootz.array.algorithms import accumulators, lines, lookback, reduction
from wootz.array.algorithms.accumulators import Flat, combiner, flattened
from wootz.array.algorithms.lines import Along, Chunk, Lines, Spread
from wootz.array.algorithms.prefixes import ScanSetup, places_in_tile, scanned
from wootz.array.core import Array, Template
from wootz.array.deferral import open_fusion
from wootz.array.engine import inference
from wootz.array.memo import remember
from wootz.language import simd
from wootz.launch import renaming
from wootz.numpy.axes import broadcast_shapes, read_axis
from wootz.operands import ScalarFunction
from wootz.places import moved_from
from wootz.runtime.base import Device

_LONG_LINE = 64
_TILES = 16
_ENOUGH_THREADS = {"cpu": 256, "gpu": 1 << 16}


def running(op: ScalarFunction, x: object, /, axis: int | None = None) -> Any:
    accumulators.require_functions(op)
    f, leaves = accumulators.taken_apart(x)
    if axis is None:
        shape = broadcast_shapes(*(leaf.shape for leaf in leaves))
        leaves = [leaf._viewed(layouts.broadcast(leaf._layout, shape)) for leaf in leaves]
        leaves = [leaf.reshape(-1) for leaf in leaves]
    return accumulate(f, op, leaves, 0 if axis is None else axis)


_plans: dict[object, Scan] = {}


def accumulate(
    f: ScalarFunction,
    op: ScalarFunction,
    arrays: Sequence[Array],
    axis: int,
    out: Array | None = None,
    *,
    plain: bool = False,
) -> Any:
    """The scan of `f` of the arrays' elements, in a new array or converted into `out`.

    `plain` promises that `op` commutes, and is defined for any operands and not only neighbours.
    """
    if fusion := open_fusion():
        return fusion.consume(
            lambda f, xs: accumulate(f, op, xs, axis, out, plain=plain), f, arrays, out
        )
    forms = *map(mapping.form_of, arrays), out is not None and out._form
    key = renaming.outline((f, op)), type(axis), axis, plain, *forms
    plan = _plans.get(key)
    if not (plan and plan.typing.stands_for((f, op, None))):
        plan = Scan(f, op, arrays, axis, out, plain)
        remember(_plans, key, plan)
    return plan.run(arrays, out)


class Scan:
    """The launches that scan arrays of certain forms. It holds none of the arrays."""

    def __init__(
        self,
        f: ScalarFunction,
        op: ScalarFunction,
        arrays: Sequence[Array],
        axis: int,
        out: Array | None,
        plain: bool,
    ) -> None:
        shaped = [x for x in arrays if isinstance(x, Array)]  # A fused `f` takes numbers too.
        self.device, self.storage = arrays[0].device, arrays[0].storage
        self.typing = accumulators.Typing((f, op, None), [None, *arrays], len(arrays), self.device)
        self.type = self.typing.accumulator
        self.shape = shape = broadcast_shapes(*(x.shape for x in shaped))
        axis = read_axis(axis, len(shape))
        order = [*(k for k in range(len(shape)) if k != axis), axis]
        self.steps = None
        if 0 not in shape:
            given = [lines.spread(x, shape) for x in (*arrays, *self._results(out)[1])]
            spreads = [value and value.along(order) for value in given]
            family = renaming.outline((f, op)), id(self.device), tuple(x.dtype for x in shaped)
            self.steps = _Steps(
                ScanSetup(self.type, len(arrays)), spreads, self.device, family, plain
            )

    def _results(self, out: Array | None) -> tuple[object, list[Array]]:
        if out is not None:
            return out, [out]
        result = mapping.allocated(self.typing.result, self.shape, self.device, self.storage)
        return result, mapping.targets_in(self.typing.result, result)

    def run(self, arrays: Sequence[Array], out: Array | None) -> Any:
        result, targets = self._results(out)
        if self.steps:
            f, op, _ = self.typing.functions
            self.steps.run(f, op, arrays, targets)
        return result


class _Steps:
    def __init__(
        self,
        setup: ScanSetup,
        spreads: list[Spread | None],
        device: Device,
        family: Hashable,
        plain: bool,
    ) -> None:
        operands = spreads[: setup.operands]
        lead = lines.leader(operands)
        *outer, length = lead.shape
        team = simd.size if length >= _LONG_LINE and lines.has_long_runs(lead) else 1
        split = lines.split_among(team, lead, device, _TILES)
        if team > 1 and lines.kind_of(device) == "cpu":
            split = split._replace(runs=2)  # More would only take longer to compile.
        enough = _ENOUGH_THREADS[lines.kind_of(device)]
        self.templates: list[Template] = []
        self.above: _Steps | None = None
        self.single: lookback.LookBack | None = None
        if math.prod(outer) * team >= enough or split.chunks(length) <= 2:
            split = split._replace(chunk=None)
        elif plain and team > 1 and lookback.suits(setup.type, device):
            self.single = lookback.LookBack(setup, spreads, lead, device, family)
            return
        else:
            reducing = reduction.ReductionSetup(setup.type, setup.operands)
            self.totals, self.templates, totals = reduction.partly(
                reducing, split, operands, len(outer), device, family
            )
            count = len(list(inference.numbers_in(setup.type)))
            self.above = _Steps(ScanSetup(setup.type, count), totals * 2, device, family, plain)
            spreads = spreads + totals
        self.launch = Lines(_scan, setup, split, spreads, lead, device, family)

    def run(
        self,
        f: ScalarFunction | None,
        op: ScalarFunction,
        operands: Sequence[Array],
        targets: Sequence[Array],
    ) -> None:
        if self.single:
            self.single.run(f, op, operands, targets)
            return
        running = [template.new() for template in self.templates]
        if self.above:
            totals = [template.new() for template in self.templates]
            self.totals.run((f, op, None), [None, *operands, *totals])
            self.above.run(None, op, totals, running)
        self.launch.run((f, op), [*operands, *targets, *running])


def _scan(
    setup: ScanSetup,
    place: Chunk,
    functions: tuple[ScalarFunction | None, ScalarFunction],
    *values: Along,
) -> None:
    (f, op), split, member = functions, place.split, place.member
    read = reduction.reader(f, setup.type, values[: setup.operands])
    combine, carry = combiner(op, setup.type), flattened(setup.type, None)
    outputs, running = values[setup.operands :][: len(carry)], values[setup.operands + len(carry) :]
    if running and place.chunk > 0:
        carry = tuple([array.get(place.chunk - 1) for array in running])

    def write(j: int, item: Flat, first: int) -> Flat:
        result = combine(carry, item) if first else item
        for output, number in zip(outputs, result, strict=True):
            output.set(j, number)
        return result

    for step in range(place.count // split.tile):
        first = place.start + step * split.tile
        places = places_in_tile(first, member, split)
        items = scanned(combine, tuple([read(j) for j in places]), member, split)
        results = [write(j, item, first) for j, item in zip(places, items, strict=True)]
        carry = results[-1] if split.team == 1 else simd.shuffle(results[-1], simd.size - 1)
    for step in range(place.count // split.tile * split.tile, place.count, split.team):
        first, result = place.start + step, carry
        if split.team == 1 or step + member < place.count:
            (item,) = scanned(combine, (read(first + member),), member, split._replace(width=1))
            result = write(first + member, item, first)
        carry = result if split.team == 1 else simd.shuffle(result, simd.size - 1)


__getattr__ = moved_from(__name__)
