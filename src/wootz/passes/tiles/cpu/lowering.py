"""Writes a loop for each tile that is stored, and for each operation that consumes one.

A stored tile has a slot in scratch. It takes over the slot of an input that dies with it, if it
reads that only at its own position: so a tile that a loop carries is updated where it lies.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence

from wootz.ir import ops, tiles
from wootz.ir.builder import FALSE, TRUE, Builder
from wootz.ir.core import Function, Op, Region, Value, is_undefined, literal
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import Space, Tile, Type, dtype_of, shape_of
from wootz.passes.dead_code import remove_dead_code
from wootz.passes.tiles.cpu.canonical import make_canonical, transposes
from wootz.passes.tiles.cpu.dot import Product
from wootz.passes.tiles.cpu.elements import ElementEvaluator
from wootz.passes.tiles.cpu.lookahead import plan_lookahead
from wootz.passes.tiles.cpu.loops import Core, Legalize, Loops, when
from wootz.passes.tiles.cpu.places import (
    LazyTile,
    Place,
    Position,
    Scratch,
    Slot,
    lengths,
    long_axes,
    row_major,
)
from wootz.passes.tiles.cpu.plan import StoragePlan, keeps_positions
from wootz.passes.tiles.cpu.reductions import TileReduction
from wootz.passes.tiles.cpu.transposition import transpose
from wootz.passes.tiles.cpu.windows import Cover, atomic_add


def lower_tiles_to_loops(function: Function, core: Core, legalize: Legalize) -> Function:
    """Requires: legal code but for the tiles, whose operations run once for each group.

    Ensures: no tile. `legalize` makes the code for an element ready for the vectorizer.
    """
    function = remove_dead_code(make_canonical(function))
    return _Lowering(function, core, legalize).function(function)


def _is_tile(value: Value) -> bool:
    return isinstance(value.type, Tile)


def _split(values: Iterable[Value]) -> tuple[list[Value], list[Value]]:
    """The tiles among `values`, and the others."""
    found = list(values)
    return list(filter(_is_tile, found)), [value for value in found if not _is_tile(value)]


class _Lowering(Rewriter):
    """The method `lower_x` takes an operation `x`, and gives its result if that is a number.

    A tile is read at its place, which is that of its slot unless an array has lent it. `busy` has
    the slots that must be left alone during the present operation.
    """

    def __init__(self, function: Function, core: Core, legalize: Legalize) -> None:
        super().__init__()
        self.plan = StoragePlan(function)
        self.lookahead = plan_lookahead(function, self.plan)
        self.loops = Loops(self.b, core, legalize)
        self.scratch = Scratch(self.b)
        self.slots: dict[Value, Slot] = {}
        self.places: dict[Value, Place] = {}
        self.lenders: dict[Value, Cover] = {}
        self.busy: list[Slot] = []

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op in self.plan.lazy:
            return op.results
        if not tiles.involves_tiles(op):
            return super().rewrite(op)
        self.keep(self.plan.live[op], self.plan.live.get(op.regions[0], ()) if op.regions else ())
        self.busy += (self.slots[source] for source in self.plan.read_by(op.operands))
        if op.regions:
            numbers = iter(self.branch(op) if op.kind is ops.if_ else self.loop(op))
            return [result if _is_tile(result) else next(numbers) for result in op.results]
        if ahead := self.lookahead.get(op):
            self.loops.schedule = ahead.schedule(self.loops, self.__getitem__)
        found = getattr(self, "lower_" + op.kind.name.removeprefix("tile_"), self.compute)(op)
        self.loops.take_schedule()  # What an operation has left undone is dropped.
        return [found] if found else op.results

    # Slots

    def keep(self, *groups: Iterable[Value]) -> None:
        self.busy = [self.slots[value] for group in groups for value in group]

    def fresh(self, type: Type) -> Slot:
        self.busy.append(self.scratch.take(dtype_of(type), lengths(type), self.busy))
        return self.busy[-1]

    def slot_for(self, type: Type, inputs: Mapping[Value, bool], live: Iterable[Value]) -> Slot:
        """A slot to write while `inputs` are read, which leaves the `live` tiles as they are."""
        for source, is_aligned in inputs.items():
            if is_aligned and dtype_of(source.type) is dtype_of(type) and source not in live:
                return self.slots[source]
        return self.fresh(type)

    def target(self, op: Op) -> Place:
        """Where the result of `op` is to be written."""
        slot = self.slot_for(op.result.type, self.plan.inputs(op), self.plan.live[op])
        return self.hold(op.result, slot)

    def hold(self, tile: Value, slot: Slot) -> Place:
        self.slots[tile], self.places[tile] = slot, slot.place
        return slot.place

    def found_at(self, tile: Value) -> Place | None:
        """Where `tile` can be read without any work."""
        while tile.op in self.plan.lazy and tile.op.kind is tiles.broadcast:
            if not keeps_positions(tile.op):
                return None
            tile = tile.op.operands[0]
        return self.places.get(tile)

    def put(self, tile: Value, place: Place) -> None:
        if self.found_at(tile) != place and not is_undefined(tile):
            self.loops.fill(place, lengths(tile.type), self.lazy(tile))

    def in_memory(self, tile: Value) -> Place:
        place = self.found_at(tile)
        if place is None:
            self.put(tile, place := self.fresh(tile.type).place)
        return place

    # Formulas

    def elements(self, b: Builder) -> ElementEvaluator:
        return ElementEvaluator(b, self.plan.lazy, self.places, self.__getitem__)

    def lazy(self, tile: Value) -> LazyTile:
        return lambda b, at: self.elements(b).of(tile, tuple(at))

    def compute(self, op: Op) -> Value | None:
        def lazy(b: Builder, at: Position) -> Value:
            return self.elements(b).computed(op, tuple(at))

        if not _is_tile(op.result):
            return self.loops.alone(lambda b: [lazy(b, ())])[0]
        self.loops.fill(self.target(op), lengths(op.result.type), lazy)
        return None

    # Rearranging

    def lower_broadcast(self, op: Op) -> None:
        if not transposes(op):
            self.compute(op)
            return
        (tile,), axes = op.operands, op.attributes["axes"]
        source, own = self.in_memory(tile), long_axes(tile.type)
        strides = tuple(source.strides[own.index(axes[n])] for n in long_axes(op.result.type))
        shape = lengths(op.result.type)
        transpose(self.loops, self.target(op), shape, source._replace(strides=strides))

    def lower_reshape(self, op: Op) -> None:
        (tile,) = op.operands
        self.put(tile, self.target(op)._replace(strides=row_major(lengths(tile.type))))

    def lower_concat(self, op: Op) -> None:
        axis, start = op.attributes["axis"], 0
        whole, strides = self.target(op), row_major(shape_of(op.result.type))
        for part in op.operands:
            own = tuple(strides[n] for n in long_axes(part.type))
            self.put(part, Place(whole.pointer, self.b(ops.mul, strides[axis], start), own))
            start += shape_of(part.type)[axis]

    # Combining

    def reduction(self, op: Op) -> Value | None:
        (tile,), target, axes = op.operands, self.target(op), long_axes(op.operands[0].type)
        if op.attributes["axis"] in axes:
            operator, shape = op.attributes["operator"], lengths(tile.type)
            reduction = TileReduction(self.loops, operator, shape, self.lazy(tile), target)
            (reduction.scan if op.kind is tiles.scan else reduction.reduce)(
                axes.index(op.attributes["axis"])
            )
        else:
            self.put(tile, target)
        return None if _is_tile(op.result) else target.read(self.b, ())

    lower_reduce = lower_scan = reduction

    def lower_dot(self, op: Op) -> None:
        (left, right, total), schedule = op.operands, self.loops.take_schedule()
        (m, k), n = shape_of(left.type), shape_of(right.type)[1]
        product = Product(self.loops, m, k, n, self.fresh(right.type).place)
        product.pack(self.lazy(right))
        rows, target = self.in_memory(left), self.target(op)
        if literal(total) is None:
            self.put(total, target)
        product.multiply(rows, target, literal(total), schedule)

    # Arrays

    def cover(self, op: Op, tile: Value) -> Cover:
        return Cover(self.b, tiles.Window.of(self.all(op.operands)), tile.type)

    def lower_load(self, op: Op) -> None:
        b, cover, slot = self.b, self.cover(op, op.result), self.target(op)
        is_inside, is_lent = cover.is_inside(), op.result in self.plan.lent

        def copy() -> None:
            fill = self[op.operands[-1]]
            when(
                b,
                b(ops.not_, is_inside),
                lambda: self.loops.fill(slot, cover.shape, lambda *_: fill),
            )
            cover.copy(self.loops, slot, cover.place)

        when(b, b(ops.not_, is_inside) if is_lent else TRUE, copy)
        if is_lent:
            self.places[op.result] = cover.place.or_else(b, is_inside, slot)
            self.lenders[op.result] = cover

    def lower_store(self, op: Op) -> None:
        """What has yet to be computed is written straight to the array, if that is safe."""
        b, tile, adds = self.b, op.operands[-1], op.attributes["adds"]
        cover, inputs = self.cover(op, tile), self.plan.inputs(op)
        lenders = [self.lenders[s] for s in inputs if self.plan.lent.get(s) is cover.space]
        source, is_done = None if lenders else self.found_at(tile), FALSE
        if source is None:
            source = place = self.slot_for(tile.type, inputs, self.plan.live[op]).place
            if cover.is_direct and not adds and (cover.space is Space.DEVICE or not lenders):
                is_done = self.b.all([cover.is_inside(), *map(cover.is_apart_from, lenders)])
                place = cover.place.or_else(b, is_done, source)
            self.put(tile, place)

        if adds:
            cover.add(self.loops, source)
        else:
            when(b, b(ops.not_, is_done), lambda: cover.copy(self.loops, cover.place, source))

    def lower_scatter(self, op: Op) -> None:
        def visit(b: Builder, at: Position) -> None:
            elements = self.elements(b)
            pointer, index, mask, value = (elements.of(v, tuple(at)) for v in op.operands)
            if op.attributes["adds"]:
                when(b, mask, lambda: atomic_add(b, pointer, index, value))
            else:
                when(b, mask, lambda: b.effect(ops.store, pointer, index, value))

        self.loops.for_each(lengths(op.operands[-1].type), visit)

    def lower_exchange(self, op: Op) -> None:
        def lazy(b: Builder, at: Position) -> Value:
            elements = self.elements(b)
            pointer, index, mask, new = (elements.of(v, tuple(at)) for v in op.operands)
            swap = functools.partial(b, ops.atomic, type=new.type, operator="exchange")
            return b.if_(mask, lambda: [swap(pointer, index, new)], lambda: [new])[0]

        self.loops.fill(self.target(op), lengths(op.result.type), lazy)

    # Control. Only numbers pass through the new regions: each tile is left in an agreed slot.

    def branch(self, op: Op) -> Sequence[Value]:
        """The first arm has the choice of slots."""
        slots: list[Slot] = []

        def arm(region: Region) -> list[Value]:
            self.run(region.ops)
            yielded, numbers = _split(region.results)
            if slots:
                self.move(yielded, slots, self.plan.live[op])
            else:
                slots.extend(self.gather_up(yielded, self.plan.live[op]))
            return self.all(numbers)

        arms = (functools.partial(arm, region) for region in op.regions)
        numbers = self.b.if_(self[op.operands[0]], *arms)
        for result, slot in zip(_split(op.results)[0], slots, strict=True):
            self.hold(result, slot)
        return numbers

    def loop(self, op: Op) -> Sequence[Value]:
        (body,), (entering, operands) = op.regions, _split(op.operands)
        (arguments, counters), (yielded, numbers) = _split(body.arguments), _split(body.results)
        slots = self.gather_up(entering, self.plan.live[body])
        for argument, result, slot in zip(arguments, _split(op.results)[0], slots, strict=True):
            self.hold(argument, slot)
            self.hold(result, slot)

        def iteration(*new: Value) -> list[Value]:
            self.bind(counters, new)
            self.run(body.ops)
            self.move(yielded, slots, self.plan.live[body])
            return self.all(numbers)

        return self.b.loop(self.all(operands), iteration)

    def gather_up(self, values: Sequence[Value], live: frozenset[Value]) -> list[Slot]:
        """Give each of `values` a slot that it may overwrite."""
        self.keep(live, self.plan.read_by(values))
        slots = []
        for position, value in enumerate(values):
            others = self.plan.read_by([*values[:position], *values[position + 1 :]])
            slots.append(self.slot_for(value.type, self.plan.sources(value), live | others))
            self.put(value, slots[-1].place)
        return slots

    def move(self, values: Sequence[Value], slots: Sequence[Slot], live: frozenset[Value]) -> None:
        """Write `values` to `slots` as if at once: one that would spoil a source waits aside."""
        self.keep(live, self.plan.read_by(values))
        self.busy += slots
        waiting = []
        for position, (value, slot) in enumerate(zip(values, slots, strict=True)):
            later, own = self.plan.read_by(values[position + 1 :]), self.plan.sources(value)
            needed = [*later, *(s for s in own if not (own[s] and self.slots[s] == slot))]
            is_there = self.found_at(value) == slot.place
            if not is_there and any(slot.overlaps(self.slots[source]) for source in needed):
                waiting.append((slot.place, lengths(value.type), aside := self.fresh(value.type)))
                slot = aside
            self.put(value, slot.place)
        for place, shape, aside in waiting:
            self.loops.fill(place, shape, aside.place.read)
