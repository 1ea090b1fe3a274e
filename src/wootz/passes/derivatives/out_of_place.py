"""Storage renaming: a launch that reads one array and fills another, where it would update one.

A program's tape then keeps a state by keeping its buffer, with no copy. And a stencil's reverse is
one pass, since nothing overwrites the gradients that it gathers. Gradients that are known to be
zero are not read, and those that nothing will read are not written. Where an array cannot move,
each thread can still copy out what it is about to overwrite.

The new kernel has a thread for each element of the arrays that it fills, which carries over what
the author's threads leave alone. It has the parameters of `gathers.py`, but its second phase adds
only what the gathers miss, and so is seldom needed.
"""

from __future__ import annotations

import functools
import itertools
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from enum import Enum, Flag, auto
from typing import NamedTuple

from wootz.dtypes import int64
from wootz.ir import ops
from wootz.ir.analyses.liveness import needed
from wootz.ir.analyses.pointers import Origins, is_write
from wootz.ir.builder import FALSE, TRUE, Builder
from wootz.ir.core import Function, Op, Role, Value, constant, literal, undefined
from wootz.ir.types import Space
from wootz.passes.derivatives import memory
from wootz.passes.derivatives.gathers import Phases, Reach, Thread
from wootz.passes.derivatives.stencils import Shift, Site, Target, own_shift
from wootz.passes.derivatives.straightening import FinalStore, final_stores


class Fact(Flag):
    """What the caller knows of an array."""

    WHOLE = auto()
    """It is about the size of the grid, and another can take its place."""
    COVERED = auto()
    """It has just the grid's shape."""
    ZERO = auto()
    KEPT = auto()
    """It must stay as it is."""
    DEAD = auto()
    """Nothing reads it after the launch."""


class Mode(Enum):
    IN_PLACE = auto()
    MOVED = auto()
    """It is read from its source, and all of it is written."""
    FILLED = auto()
    """It is taken to be zero, and all of it is written."""
    COPIED = auto()
    """It is changed in place, and all of its source is written with what it held."""
    DROPPED = auto()
    """It is only read, from its source. Afterwards it would be zero, or dead."""


class Renamed(NamedTuple):
    """Its grid is the author's and the `shift`, and is widened as the `reaches` ask."""

    function: Function
    modes: dict[Value, Mode]
    shift: Shift
    reaches: list[Reach]


def rename(
    function: Function,
    sites: Mapping[Op, Site],
    facts: Mapping[Value, Fact],
    sources: Mapping[Value, Value],
) -> Renamed | None:
    """Requires: `promote` has run for the arrays in `facts`, which are apart from all, and threads
    do not cooperate. Each of `sources` lies as its array does.

    Gives `None` if that would gain nothing, or if some array could not be left as it must be.
    """
    finals = final_stores(function)
    own = _own_elements(function, finals.values())
    live = needed(function, sites)
    gathered = {*memory.reads(op for op in function.body.walk() if op in live and op not in sites)}
    changing = gathered.intersection(memory.writes(function.body.walk()))
    needs = [x for x in own if x in changing or facts[x] & (Fact.KEPT | Fact.ZERO)]
    axes = tuple(range(len(function.having(Role.GRID))))
    shift = own[needs[0]][0] if needs else (0,) * len(axes)

    def mode_of(array: Value, known: Fact) -> Mode | None:
        at, final = own.get(array, (None, None))
        is_promoted = any(store.op.operands[0] is array for store in finals.values())
        is_cleared = final and final.has_changed is TRUE and literal(final.op.operands[2]) == 0
        if is_promoted and Fact.DEAD in known:
            return Mode.DROPPED
        if is_cleared and not any(at or ()) and known & (Fact.COVERED | Fact.KEPT) == Fact.COVERED:
            return Mode.DROPPED
        if array in changing or Fact.KEPT in known:
            return Mode.MOVED if at == shift and Fact.WHOLE in known else None
        places = {site.target.subscripts for site in sites.values() if site.target.array is array}
        can_fill = Fact.WHOLE | Fact.ZERO in known and (at == shift or places == {axes})
        return Mode.FILLED if can_fill else Mode.IN_PLACE

    modes = {array: mode for array, known in facts.items() if (mode := mode_of(array, known))}
    if len(modes) < len(facts) or not changing <= modes.keys():
        return None
    if not sites and {*modes.values()} <= {Mode.IN_PLACE}:
        return None
    return _Renamer(function, sites, modes, sources, shift).build(finals)


def copy_on_write(
    function: Function, rows: Mapping[Value, Sequence[int]], sources: Mapping[Value, Value]
) -> Renamed | None:
    """Have each thread copy to the `sources` the elements that only it may write.

    Requires what `rename` does, but for `promote`. The arrays are whole, and `rows` has the sizes
    of their axes past the grid's. Gives `None` if that holds of none of them.
    """
    origins, shifts = Origins(function), {array: set[Shift | None]() for array in rows}
    for op in filter(is_write, function.body.walk()):
        for array in filter(rows.__contains__, origins[op.operands[0]]):
            shifts[array].add(own_shift(function, op, rows[array]))
    own = {x: shift for x, found in shifts.items() if len(found) == 1 and (shift := found.pop())}
    if not own:
        return None
    shift = next(iter(own.values()))
    modes = {x: Mode.COPIED if own.get(x) == shift else Mode.IN_PLACE for x in rows}
    renamer = _Renamer(function, {}, modes, sources, shift)
    return renamer.finish(functools.partial(renamer.copy, rows))


def _own_elements(
    function: Function, finals: Collection[FinalStore]
) -> dict[Value, tuple[Shift, FinalStore]]:
    """The arrays of which each thread reaches one element, at that shift from its position."""
    arrays = [final.op.operands[0] for final in finals]
    return {
        array: (shift, final)
        for array, final in zip(arrays, finals, strict=True)
        if arrays.count(array) == 1 and (shift := own_shift(function, final.op))
    }


class _Renamer:
    def __init__(
        self,
        function: Function,
        sites: Mapping[Op, Site],
        modes: dict[Value, Mode],
        sources: Mapping[Value, Value],
        shift: Shift,
    ) -> None:
        self.function, self.modes, self.sources, self.shift = function, modes, sources, shift
        self.phases = Phases(function, sites)
        self.b = self.phases.b

    def build(self, finals: Mapping[Op, FinalStore]) -> Renamed:
        function, modes = self.function, self.modes
        function.body.ops = [op for op in function.body.ops if op not in finals]
        for op in filter(memory.is_read, function.body.walk()):
            if modes.get(array := op.operands[0]) in (Mode.MOVED, Mode.DROPPED):
                op.operands[0] = self.sources[array]
        stores = [f for f in finals.values() if modes[f.op.operands[0]] is not Mode.DROPPED]
        return self.finish(functools.partial(self.first, stores))

    def finish(self, first: Callable[[], None]) -> Renamed:
        phases, function, modes = self.phases, self.function, self.modes
        strays = _Strays(self.b, phases.own, phases.sites, phases.is_plain)
        position, layouts = function.parameters.index, function.signature.arrays
        reaches = [
            Reach(axis, sys.maxsize, position(size))
            for array, mode in modes.items()
            if mode in (Mode.MOVED, Mode.FILLED, Mode.COPIED)
            for axis, (size, _) in enumerate(layouts[array].axes[: len(self.shift)])
        ]

        def second() -> None:
            if phases.sites:
                phases.run(strays)

        renamed = phases.finish(first, second)
        return Renamed(renamed, modes, self.shift, [*phases.reaches(), *reaches])

    def first(self, finals: Sequence[FinalStore]) -> None:
        """The loads come before the stores, so a GPU waits for memory just once. But two targets
        in one array may be one element.
        """
        b, phases, stores = self.b, self.phases, []
        for number, target in enumerate(phases.targets, 1):
            stores.append(self.gathered(target))
            if any(later.array is target.array for later in phases.targets[number:]):
                self.store([stores.pop()])
        zeros = [array for array, mode in self.modes.items() if mode is Mode.FILLED]
        copier = _Main(b, phases.position(self.shift), phases.sites, zeros)
        results = [v for has_changed, op in finals for v in (has_changed, *op.operands[1:])]
        nothing = [undefined(v.type) if k % 3 else FALSE for k, v in enumerate(results)]
        found = iter(phases.run(copier, results, nothing))
        for _, op in finals:
            array, (has_changed, offset, value) = op.operands[0], [next(found) for _ in range(3)]
            if self.modes[array] is Mode.IN_PLACE:
                stores.append((has_changed, array, offset, value))
            else:
                stores.append(self.carried(array, has_changed, value))
        self.store(stores)

    def copy(self, rows: Mapping[Value, Sequence[int]]) -> None:
        b, phases = self.b, self.phases

        def old(array: Value, place: Sequence[int]) -> Sequence[Value]:
            subscripts = *range(len(self.shift)), *(constant(int64, k) for k in place)
            is_inside, offset = phases.element_of(Target(array, subscripts))
            nothing = [undefined(memory.element_of(array))]
            (value,) = b.if_(is_inside, lambda: [b(ops.load, array, offset)], lambda: nothing)
            return is_inside, self.sources[array], offset, value

        copied = (array for array in rows if self.modes[array] is Mode.COPIED)
        stores = [
            old(x, place) for x in copied for place in itertools.product(*map(range, rows[x]))
        ]
        phases.run(Thread(b, phases.position(self.shift), {}))
        self.store(stores)

    def store(self, stores: Sequence[Sequence[Value]]) -> None:
        for condition, *operands in stores:
            memory.when(self.b, condition, functools.partial(self.b.effect, ops.store, *operands))

    def gathered(self, target: Target) -> Sequence[Value]:
        """A store: its condition and its operands."""
        b, phases, array = self.b, self.phases, target.array
        is_inside, offset = phases.element_of(target)
        zero, is_filled = constant(memory.element_of(array), 0), self.modes[array] is Mode.FILLED

        def new() -> list[Value]:
            old = zero if is_filled else b(ops.load, array, offset)
            return [b(ops.add, old, phases.total(target))]

        gathers = b(ops.and_, phases.is_plain, is_inside)
        return (
            is_inside if is_filled else gathers,
            array,
            offset,
            *b.if_(gathers, new, lambda: [zero]),
        )

    def carried(self, array: Value, has_changed: Value, value: Value) -> Sequence[Value]:
        """A store of the thread's own element, be it new or old."""
        b, zero = self.b, constant(memory.element_of(array), 0)
        is_inside, offset = self.phases.element_of(Target(array, tuple(range(len(self.shift)))))

        def load() -> list[Value]:
            return [b(ops.load, self.sources[array], offset, rare=True)]

        def old() -> Sequence[Value]:
            return b.if_(
                FALSE if self.modes[array] is Mode.FILLED else is_inside, load, lambda: [zero]
            )

        return is_inside, array, offset, *b.if_(has_changed, lambda: [value], old)


class _Main(Thread):
    """The author's thread without any of the sums. The arrays `zeros` are not read."""

    def __init__(
        self,
        b: Builder,
        position: Sequence[Value],
        sites: Mapping[Op, Site],
        zeros: Collection[Value],
    ) -> None:
        super().__init__(b, position, sites)
        self.zeros = zeros

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op in self.sites or (op.kind is ops.load and op.operands[0] in self.zeros):
            return [constant(op.result.type, 0)]
        return super().rewrite(op)


class _Strays(Thread):
    """The author's thread with no effect but its checks, and the sums that no gather takes."""

    def rewrite(self, op: Op) -> Sequence[Value]:
        is_shared = is_write(op) and memory.space_of(op.operands[0]) is not Space.THREAD
        if (is_shared and op not in self.sites) or op.kind is ops.report:
            return [undefined(result.type) for result in op.results]
        return super().rewrite(op)
