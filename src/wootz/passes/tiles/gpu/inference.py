"""Layout inference: chooses each tile's, so that as few elements as possible change threads.

Tiles that meet element by element form a class with one layout. A product's MMA dictates that of
its result. From there, and then from memory's order, a layout flows on through transposes,
reductions and broadcasts. A tile that is made of coordinates and numbers alone is `light`: it is
computed afresh in whichever layout it is wanted, and so ties no class to another. What is
unpacked from a load, by `concat` or `reshape`, stays in the threads that loaded it.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from wootz.ir import ops, tiles
from wootz.ir.core import Constant, Function, Op, Region, Value
from wootz.ir.types import Space, dtype_of, pointer_of, shape_of
from wootz.passes.accesses.widen import WIDEST
from wootz.passes.tiles.gpu.layouts import (
    Layout,
    after_broadcast,
    after_concat,
    after_reshape,
    before_broadcast,
    blocked,
    keys,
)
from wootz.passes.tiles.gpu.memory import unit_axis
from wootz.passes.tiles.gpu.mma import Mma
from wootz.passes.tiles.gpu.nesting import Nesting, is_view, viewed
from wootz.passes.tiles.gpu.thin_products import ThinProduct

Flow: TypeAlias = Callable[[Layout], Layout]

_MAX_RUN = 8


class _Loaded(NamedTuple):
    """The layout of a tile if no element has moved since a load, and the tile it comes from."""

    layout: Layout
    source: Value | None


class Layouts:
    def __init__(
        self,
        function: Function,
        bits: int,
        mmas: dict[Op, Mma],
        thin: dict[Op, ThinProduct],
        nesting: Nesting,
    ) -> None:
        self._bits = bits
        self._light: set[Value] = set()
        self._parents: dict[Value, Value] = {}
        self._flows: list[tuple[Value, Value, Flow]] = []
        self._accesses: list[tuple[Value, Op]] = []
        self._heavy: list[Value] = []
        self._loaded: dict[Value, _Loaded] = {}
        self._visit(function.body)
        for op, product in thin.items():
            self._flows.append((product.wide, op.result, product.result_layout))
            self._flows.append((product.wide, product.narrow, product.narrow_layout))
        self._edges: defaultdict[Value, list[tuple[Value, Flow]]] = defaultdict(list)
        for source, target, flow in self._flows:
            self._edges[self._class(source)].append((target, flow))
        self._chosen: dict[Value, Layout] = {}

        for op, mma in mmas.items():
            self._seed(op.result, mma.total)
        for op, mma in mmas.items():
            self._hold_operands(op, mma, nesting)
        in_memory = {self._class(tile) for tile, _ in self._accesses}
        for tile in self._loaded:
            is_unpacked = tile.made_by(tiles.concat) or tile.made_by(tiles.reshape)
            if is_unpacked and self._class(tile) not in (in_memory | self._chosen.keys()):
                self._seed_from_load(tile)
        for product in thin.values():
            self._seed(product.wide, self._for_memory(product.wide))
        for tile in sorted(
            self._heavy,
            key=lambda v: (-math.prod(shape_of(v.type)), self._class(v) not in in_memory),
        ):
            if self._class(tile) not in self._chosen:
                self._seed(tile, self._for_memory(tile))

    def __getitem__(self, tile: Value) -> Layout:
        return self._chosen.get(self._class(tile)) or self._for_memory(tile)

    def is_light(self, value: Value) -> bool:
        return isinstance(value, Constant) or value in self._light or not shape_of(value.type)

    def for_access(self, op: Op, tile: Value, itemsize: int | None = None) -> Layout:
        """The layout in which the load or store `op` moves its `tile` fastest."""
        shape = shape_of(tile.type)
        unit = unit_axis(tiles.Window.of(op.operands), shape)
        return self._blocked(shape, unit, itemsize or dtype_of(tile.type).itemsize)

    def _blocked(self, shape: Sequence[int], unit: int | None, itemsize: int) -> Layout:
        last = max((n for n, size in enumerate(shape) if size > 1), default=0)
        run = min(WIDEST // itemsize, _MAX_RUN)
        return blocked(shape, self._bits, last if unit is None else unit, run)

    def _for_memory(self, tile: Value) -> Layout:
        own = [pair for pair in self._accesses if self._class(pair[0]) is self._class(tile)]
        if not own:
            return self._blocked(shape_of(tile.type), None, dtype_of(tile.type).itemsize)
        itemsize = min(dtype_of(value.type).itemsize for value, _ in own)
        return self.for_access(own[0][1], tile, itemsize)

    def _hold_operands(self, op: Op, mma: Mma, nesting: Nesting) -> None:
        """Keep in registers what a loop does not change, and what need not be staged."""
        for side, operand in enumerate(op.operands[:2]):
            source, length = viewed(operand), shape_of(op.operands[0].type)[1]
            window = source.made_by(tiles.load)
            is_staged = window and pointer_of(window[0].type).space is Space.GROUP
            is_fixed = mma.keeps_in_registers(side) and nesting.fixed_in(op, operand)
            is_direct = window and mma.loads_directly(side)
            if mma.takes_registers[side] and (is_staged or is_fixed or is_direct):
                self._seed(operand, mma.whole(side, length)[:: -1 if side else 1])

    def _seed(self, tile: Value, layout: Layout) -> None:
        pending = [(tile, layout)]
        for value, found in pending:
            if not self.is_light(value) and (root := self._class(value)) not in self._chosen:
                self._chosen[root] = found
                pending += ((target, flow(found)) for target, flow in self._edges[root])

    def _seed_from_load(self, tile: Value) -> None:
        chain = [tile]
        while source := self._loaded[chain[-1]].source:
            chain.append(source)
        for each in reversed(chain):
            self._seed(each, self._loaded[each].layout)

    def _follow_load(self, op: Op) -> None:
        """Of the ways from a load, keep that with the fewest copies, unless it has too many."""
        shape = shape_of(op.result.type)
        if op.kind is tiles.load:
            self._loaded[op.result] = _Loaded(self.for_access(op, op.result), None)
        for source in filter(self._loaded.get, op.operands):
            if layout := _unmoved(op, self._loaded[source].layout):
                known = self._loaded.get(op.result)
                most = len(keys(known.layout)) - 1 if known else 2 * math.prod(shape) >> self._bits
                if math.prod(len(axis.offsets) for axis in layout) <= most:
                    self._loaded[op.result] = _Loaded(layout, source)

    def _class(self, value: Value) -> Value:
        while (parent := self._parents.get(value, value)) is not value:
            self._parents[value] = self._parents.get(parent, parent)
            value = parent
        return value

    def _unite(self, *values: Value) -> None:
        roots = [self._class(value) for value in values if not self.is_light(value)]
        self._parents.update(dict.fromkeys(roots[1:], roots[0]) if roots else {})

    def _visit(self, region: Region) -> None:
        for op in region.ops:
            for inner in op.regions:
                self._visit(inner)
            if tiles.involves_tiles(op):
                self._relate(op)
                if op.results and not op.regions:
                    self._follow_load(op)
                self._heavy += (value for value in op.results if not self.is_light(value))

    def _relate(self, op: Op) -> None:
        kind, operands = op.kind, op.operands
        is_cheap = kind.elementwise and kind.name not in ops.MATHS
        if (is_cheap or kind in (tiles.arange, tiles.broadcast)) and all(
            map(self.is_light, operands)
        ):
            self._light.add(op.result)
        elif op.regions:
            for column in ops.merged(op) if kind is ops.if_ else ops.carried(op):
                self._unite(*column)
        elif kind.elementwise or kind in (tiles.scan, tiles.gather, tiles.exchange, tiles.scatter):
            self._unite(*op.results, *operands)
        elif kind is tiles.dot:
            self._unite(op.result, operands[2])
        elif kind in (tiles.load, tiles.store):
            self._accesses.append((op.results[0] if op.results else operands[-1], op))
        elif kind is tiles.reduce:
            n = op.attributes["axis"]
            self._flows.append((operands[0], op.result, lambda old: old[:n] + old[n + 1 :]))
        elif kind is tiles.broadcast:
            (source,), axes = operands, op.attributes["axes"]
            rank = len(shape_of(source.type))
            self._flows.append((op.result, source, lambda new: before_broadcast(new, axes, rank)))
            if is_view(op):
                shape = shape_of(op.result.type)
                self._flows.append((source, op.result, lambda o: after_broadcast(o, axes, shape)))


def _unmoved(op: Op, layout: Layout) -> Layout | None:
    """The layout of the result of `op`, if its elements can stay where its operand's are."""
    shape, shapes = shape_of(op.result.type), [shape_of(each.type) for each in op.operands]
    match op.kind:
        case tiles.broadcast:
            return after_broadcast(layout, op.attributes["axes"], shape)
        case tiles.concat:
            return after_concat(layout, shapes, op.attributes["axis"])
        case tiles.reshape:
            return after_reshape(layout, shapes[0], shape)
    return layout if op.kind.elementwise else None
