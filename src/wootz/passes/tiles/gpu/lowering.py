"""Writes out each operation on tiles for one thread's elements."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from wootz.dtypes import int32, int64
from wootz.errors import CompileError
from wootz.ir import ops, tiles
from wootz.ir.analyses.multiples import Multiples
from wootz.ir.core import (
    Constant,
    Effect,
    Function,
    Geometry,
    Op,
    Region,
    Value,
    constant,
    literal,
    undefined,
)
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import Space, dtype_of, pointer_of, shape_of
from wootz.passes.cooperation.arena import arena_size
from wootz.passes.tiles.gpu import dot, layout_conversion, memory, pipelining, reductions
from wootz.passes.tiles.gpu.group import Group
from wootz.passes.tiles.gpu.hardware import Hardware
from wootz.passes.tiles.gpu.inference import Layouts
from wootz.passes.tiles.gpu.layouts import Fragment, Layout, before_broadcast, keys
from wootz.passes.tiles.gpu.mma import Operand
from wootz.passes.tiles.gpu.nesting import Nesting, viewed
from wootz.passes.tiles.gpu.pipeline_planning import PipelinePlan, Planner, is_turned
from wootz.passes.tiles.gpu.swizzling import Staged
from wootz.passes.tiles.gpu.thin_products import ThinProduct, accumulated, find_thin_products

MAX_HELD = 4096
"""Elements of one tile in one thread."""
_FOLDED = (ops.neg, ops.abs_, ops.convert, ops.bitcast, ops.minimum, ops.maximum)
_SECTOR = 32
"""Bytes. A store of less makes NVIDIA's cache read the rest."""
_SMALL_ARRAYS = 1024
"""Bytes for the faults' flags and the pipelines' mbarriers."""
_SPARED = (0, 32 * 1024)
"""What a loop's buffers leave for its scratch: nothing, unless that proves too little."""


def lower_tiles_to_threads(
    function: Function, geometry: Geometry, size: int, hardware: Hardware
) -> Function:
    """Requires: barriers are inserted, and a block-level kernel has no `check`.

    Ensures: no tile. The code is for a group of `size` threads.
    """
    if function.effects & Effect.FAULTS:
        hardware = hardware.synchronous()
    for spared in (*_SPARED, hardware.memory):
        lowering = _Lowering(function, geometry, size, hardware, spared)
        lowering.foresee(function)
        lowered = lowering.function(function)
        fits = arena_size(lowered) <= hardware.memory
        if fits and (spared or not lowering.group.was_cramped):
            break
    return lowered


def _keeps_distinct(op: Op, distinct: set[Value]) -> bool:
    """Whether `op` is on `distinct` tiles of floats, and nothing can fold it for an element."""
    if not (op.kind.elementwise and op.kind not in _FOLDED and shape_of(op.result.type)):
        return False

    def is_plain(value: Value) -> bool:
        source = value.made_by(tiles.broadcast)
        if source and not shape_of(source[0].type):
            value = source[0]
        elif not isinstance(value, Constant):
            return value in distinct
        return literal(value) not in (-1, 0, 1)

    are_floats = all(dtype_of(value.type).is_float for value in (op.result, *op.operands))
    return are_floats and not distinct.isdisjoint(op.operands) and all(map(is_plain, op.operands))


class _Lowering(Rewriter):
    """`held` has each tile in the layouts that it has been put in so far, the first its own.

    A pipeline has the tiles in `staged` for products to read, and those in `fetched` for threads.
    The thin products in `partial` take and give partial sums.
    """

    def __init__(
        self, function: Function, geometry: Geometry, size: int, hardware: Hardware, spared: int
    ) -> None:
        super().__init__()
        room = hardware.memory - arena_size(function) - _SMALL_ARRAYS
        self.spared = spared
        self.group = Group(self.b, size, hardware, room)
        self.block_level = geometry.block_level
        self.uses = Counter(function.body.uses())
        self.multiples = Multiples(function)
        self.mmas = dot.choose_mmas(function, size, hardware._replace(memory=room))
        self.thin = find_thin_products(function, hardware.thin)
        self.partial: set[Op] = set()
        self.nesting = Nesting(function)
        self.layouts = Layouts(function, self.group.bits, self.mmas, self.thin, self.nesting)
        facts = (op.attributes for op in function.body.ops if op.kind is ops.assume)
        self.integer = int64 if any(fact.get("small") is False for fact in facts) else int32
        if self.integer is int64 or not self.group.lane_bits:
            hardware = hardware._replace(bulk_copies=False)
        self.planner = Planner(function, self.mmas, hardware)
        self.residents: dict[tuple[Op, int], Staged | None] = {}
        self.held: dict[Value, dict[Layout, Fragment]] = {}
        self.staged: dict[Value, Staged] = {}
        self.fetched: dict[Value, Staged] = {}
        self.in_flight: Op | None = None

    def foresee(self, function: Function) -> None:
        """Refuse at once what is sure to pass the limit on operations. Arithmetic on tiles whose
        elements are all different values takes an operation for each, and gives another such tile.
        """
        distinct: set[Value] = set()
        counted = 0
        for op in function.body.walk():
            if op.kind is tiles.load:
                distinct.add(op.result)
            elif _keeps_distinct(op, distinct) and not self.is_lazy(op.result):
                distinct.add(op.result)
                held = math.prod(len(axis.offsets) for axis in self.layouts[op.result])
                if held > MAX_HELD:
                    break
                self.b.span = op.span or self.b.span
                self.b.count_towards_limit(held)
                counted += held
        self.b.count_towards_limit(-counted)
        self.b.span = None

    # Tiles and their layouts

    def fragment(self, tile: Value, layout: Layout | None = None) -> Fragment:
        layout = self.layouts[tile] if layout is None else layout
        known = self.held.get(tile, {})
        if layout not in known:
            if known and not self.is_lazy(tile):
                found = layout_conversion.converted(self.group, next(iter(known.values())), layout)
            else:
                found = self.computed(tile, layout)
            self.held[tile] = known = known | {layout: found}
        return known[layout]

    def is_lazy(self, tile: Value) -> bool:
        return self.layouts.is_light(tile) or tile.made_by(tiles.broadcast) is not None

    def computed(self, tile: Value, layout: Layout) -> Fragment:
        """A constant, `arange`, broadcast or elementwise operation in `layout`."""
        b, op, shape, dtype = self.b, tile.op, shape_of(tile.type), dtype_of(tile.type)
        places = keys(layout)
        if len(places) > MAX_HELD:
            raise CompileError(
                f"each of {self.group.size} threads would hold {len(places):,} elements of this "
                f"tile, and the limit is {MAX_HELD:,}",
                b.span,
                hint="use a larger group or a smaller tile",
            )
        if isinstance(tile, Constant) or not (op and shape):
            number = constant(dtype, tile.value) if isinstance(tile, Constant) else self[tile]
            values = [number] * len(places)
        elif op.kind is tiles.arange:
            values = [b(ops.add, self.group.base(layout[0]), at) for (at,) in places]
        elif op.kind is tiles.broadcast:
            axes, rank = op.attributes["axes"], len(shape_of(op.operands[0].type))
            source = self.elements(op.operands[0], before_broadcast(layout, axes, rank))
            order = [axes.index(n) if n in axes else None for n in range(rank)]
            values = [source[(*(0 if n is None else key[n] for n in order),)] for key in places]
        else:
            columns = [self.elements(operand, layout) for operand in op.operands]
            values = [
                b(op.kind, *(column[key] for column in columns), type=dtype, **op.attributes)
                for key in places
            ]
        return Fragment(shape, layout, dict(zip(places, values, strict=True)))

    def elements(self, value: Value, layout: Layout) -> dict[tuple[int, ...], Value]:
        if shape_of(value.type):
            return self.fragment(value, layout).values
        return dict.fromkeys(keys(layout), self[value])

    def keep(self, tile: Value, fragment: Fragment) -> None:
        if fragment.shape:
            self.held[tile] = {fragment.layout: fragment}
        else:
            self.values[tile] = fragment.values[()]

    # Control

    def flattened(self, values: Sequence[Value], models: Sequence[Value]) -> list[Value]:
        """The numbers of `values`, in the layouts of `models`."""
        found: list[Value] = []
        for value, model in zip(values, models, strict=True):
            layout = self.layouts[model] if shape_of(model.type) else ()
            found += map(self.elements(value, layout).__getitem__, keys(layout))
        return found

    def unflatten(self, olds: Sequence[Value], numbers: Sequence[Value]) -> None:
        rest = iter(numbers)
        for old in olds:
            layout = self.layouts[old] if shape_of(old.type) else ()
            values = dict(zip(keys(layout), rest, strict=False))
            self.keep(old, Fragment(shape_of(old.type), layout, values))

    def inner(
        self, region: Region, arguments: Sequence[Value], models: Sequence[Value]
    ) -> list[Value]:
        outer, self.held = self.held, dict(self.held)
        self.unflatten(region.arguments, arguments)
        self.run(region.ops)
        results = self.flattened(region.results, models)
        self.held = outer
        return results

    def control(self, op: Op) -> Sequence[Value]:
        b = self.b
        if op.kind is ops.if_:
            then, otherwise = op.regions
            return b.if_(
                self[op.operands[0]],
                lambda: self.inner(then, (), op.results),
                lambda: self.inner(otherwise, (), op.results),
            )
        (body,), count = op.regions, len(op.operands) - len(op.results)
        bounds, initial = (
            self.all(op.operands[:count]),
            self.flattened(op.operands[count:], op.results),
        )

        def iteration(*arguments: Value) -> list[Value]:
            return self.inner(body, arguments, [body.results[0], *op.results])

        with self.group.looping():
            self.stage_fixed_operands(op)
            if plan := self.planner.plan(op, self.unclaimed, self.group.taken):
                return self.pipelined(op, plan, bounds, initial)
            sums = self.partial_sums(op)
            initial = self.each_sum(op, sums, initial, ThinProduct.split)
            if op.kind is ops.loop:
                results = b.loop(initial, iteration)
            else:
                results = b.for_(bounds, initial, iteration, **op.attributes)
        return self.each_sum(op, sums, results, ThinProduct.gather)

    def partial_sums(self, loop: Op) -> dict[Value, ThinProduct]:
        """The results of `loop` that it can carry as the partial sums of a thin product."""
        found = {}
        for result, term in accumulated(loop, self.uses):
            op, layout = viewed(term).op, self.layouts[result]
            if op not in self.thin:
                continue
            if term.op and term.op is not op:
                layout = before_broadcast(layout, term.op.attributes["axes"], 2)
            if layout == self.thin[op].result_layout(self.layouts[self.thin[op].wide]):
                found[result] = self.thin[op]
                self.partial.add(op)
        return found

    def each_sum(
        self,
        loop: Op,
        sums: dict[Value, ThinProduct],
        numbers: Sequence[Value],
        change: Callable[[ThinProduct, Group, Fragment, Layout], Fragment],
    ) -> list[Value]:
        """The `numbers` that `loop` carries, with a `change` to those of `sums`."""
        self.unflatten(loop.results, numbers)
        for result, thin in sums.items():
            wide = self.layouts[thin.wide]
            self.keep(result, change(thin, self.group, self.fragment(result), wide))
        return self.flattened(loop.results, loop.results)

    @property
    def unclaimed(self) -> int:
        return self.group.room - self.group.taken - self.spared

    def stage_fixed_operands(self, loop: Op) -> None:
        for (op, mma), side in itertools.product(self.mmas.items(), range(2)):
            operand = op.operands[side]
            if self.nesting.fixed_in(op, operand) is loop and not (
                mma.keeps_in_registers(side) or viewed(operand) in self.staged
            ):
                given, room = self.in_registers(op, side), self.unclaimed // 2
                self.residents[op, side] = dot.resident(self.group, mma, side, given, room)

    def pipelined(
        self, op: Op, plan: PipelinePlan, bounds: Sequence[Value], initial: Sequence[Value]
    ) -> Sequence[Value]:
        """A loop whose loads run some iterations ahead of it, into a ring of buffers."""
        b, (body,) = self.b, op.regions
        pipeline = pipelining.pipeline_for(self.group, plan, bounds, self.values, self.integer)

        def iteration(counter: Value, *arguments: Value) -> list[Value]:
            carried, state = arguments[: len(initial)], arguments[len(initial) :]
            buffers = pipeline.acquire(counter, state)
            for load in plan.loads:
                (self.staged if load.direct else self.fetched)[load.op.result] = buffers[
                    load.op.result
                ]
            self.in_flight = plan.in_flight
            results = self.inner(body, [counter, *carried], [body.results[0], *op.results])
            return [*results, *pipeline.release(counter, state)]

        def run() -> Sequence[Value]:
            results = b.for_(bounds, [*initial, *pipeline.open()], iteration, **op.attributes)
            self.unflatten(op.results, results)
            if product := plan.in_flight:
                result = op.results[body.results.index(product.result) - 1]
                total = self.fragment(result)
                self.keep(
                    result,
                    total._replace(values=self.mmas[product].finish(self.group, total.values)),
                )
            pipeline.close()
            return self.flattened(op.results, op.results)

        return b.if_(b(ops.lt, *bounds[:2]), run, lambda: initial)

    # Operations

    def run(self, operations: Iterable[Op]) -> None:
        for op in operations:
            self.b.span = op.span or self.b.span
            if op.regions:
                self.unflatten(op.results, self.control(op))
            elif not tiles.involves_tiles(op):
                self.bind(op.results, self.scalar(op))
            elif not (op.results and (op.result in self.staged or self.is_lazy_tile(op.result))):
                self.on_tiles(op)

    def is_lazy_tile(self, value: Value) -> bool:
        return bool(shape_of(value.type)) and self.is_lazy(value)

    def scalar(self, op: Op) -> Sequence[Value]:
        """What a block-level kernel does to the world, its first thread does and tells the rest."""
        is_private = op.kind is ops.store and pointer_of(op.operands[0].type).space is Space.THREAD
        is_outward = op.kind in (ops.store, ops.atomic, ops.report, ops.has_faulted)
        if not (self.block_level and is_outward) or is_private:
            return self.rewrite(op)
        garbage = [undefined(result.type) for result in op.results]
        results = self.b.if_(self.group.owns(()), lambda: self.rewrite(op), lambda: garbage)
        is_used = any(result in self.uses for result in op.results)
        return self.group.across(results, (), ())[0] if is_used else garbage

    def on_tiles(self, op: Op) -> None:
        group, operands, attributes = self.group, op.operands, op.attributes
        if op.kind is tiles.store:
            self.store(op)
            return
        if op.kind is tiles.scatter:
            heavy = [tile for tile in operands[1:] if not self.layouts.is_light(tile)]
            layout = self.layouts[(heavy or operands)[-1]]
            given = (self.fragment(tile, layout) for tile in operands[1:])
            memory.scatter(group, self[operands[0]], *given, adds=attributes["adds"])
            return
        shape = shape_of(op.result.type)
        layout = self.layouts[op.result] if shape else ()
        match op.kind:
            case tiles.load if op.result in self.fetched:
                found = self.fetched[op.result].fragment(group, shape, layout)
            case tiles.load:
                found = self.access(op, shape, layout).load(self[operands[-1]])
            case tiles.gather | tiles.exchange:
                given = (self.fragment(tile, layout) for tile in operands[1:])
                read = memory.gather if op.kind is tiles.gather else memory.exchange
                found = read(group, self[operands[0]], *given)
            case tiles.dot:
                found = self.thin_product(op) if op in self.thin else self.product(op)
            case tiles.reduce | tiles.scan:
                combine = reductions.reduced if op.kind is tiles.reduce else reductions.scanned
                found = combine(
                    group, self.fragment(operands[0]), attributes["axis"], attributes["operator"]
                )
            case tiles.reshape:
                found = layout_conversion.reshaped(group, self.fragment(operands[0]), shape, layout)
            case tiles.concat:
                parts = list(map(self.fragment, operands))
                found = layout_conversion.joined(group, parts, attributes["axis"], shape, layout)
            case tiles.slice_ if shape:
                source, starts = self.fragment(operands[0]), self.all(operands[1:])
                found = layout_conversion.sliced(
                    group, source, starts, attributes["steps"], shape, layout
                )
            case tiles.slice_:
                number = layout_conversion.element(
                    group, self.fragment(operands[0]), self.all(operands[1:])
                )
                found = Fragment((), (), {(): number})
            case _:
                found = self.computed(op.result, layout)
        self.keep(op.result, found)

    def access(self, op: Op, shape: tuple[int, ...], layout: Layout) -> memory.Access:
        window = tiles.Window.of(self.all(op.operands))
        divisors = memory.Divisors.of(tiles.Window.of(op.operands), shape, self.multiples)
        return memory.Access(self.group, window, shape, layout, self.integer, divisors)

    def store(self, op: Op) -> None:
        tile = op.operands[-1]
        shape, layout = shape_of(tile.type), self.layouts[tile]
        unit = memory.unit_axis(tiles.Window.of(op.operands), shape)
        is_device = pointer_of(op.operands[0].type).space is Space.DEVICE
        if self.group.hardware.wide and is_device and unit is not None:
            stretch = layout[unit].stretch * dtype_of(tile.type).itemsize
            if stretch < _SECTOR and layout[unit].stretch < shape[unit]:
                layout = self.layouts.for_access(op, tile)
        self.access(op, shape, layout).store(
            self.fragment(tile, layout), adds=op.attributes["adds"]
        )

    def product(self, op: Op) -> Fragment:
        mma, length = self.mmas[op], shape_of(op.operands[0].type)[1]
        total = self.fragment(op.operands[2], mma.total)
        operands = [self.operand(op, side) for side in range(2)]
        fresh = self.nesting.is_fresh(op, op.operands[0])
        values = dot.multiply(self.group, mma, total.values, operands, length, is_fresh=fresh)
        return total._replace(values=mma.finish(self.group, values, lagging=op is self.in_flight))

    def thin_product(self, op: Op) -> Fragment:
        group, thin = self.group, self.thin[op]
        wide = self.fragment(thin.wide)
        narrow = self.fragment(thin.narrow, thin.narrow_layout(wide.layout))
        total = self.fragment(op.operands[2], thin.result_layout(wide.layout))
        factors = (narrow, wide) if thin.side else (wide, narrow)
        if op in self.partial:
            return thin.accumulate(group, total, factors)
        sums = thin.accumulate(group, thin.split(group, total, wide.layout), factors)
        return thin.gather(group, sums, wide.layout)

    def operand(self, op: Op, side: int) -> Operand:
        if staged := self.staged.get(viewed(op.operands[side])):
            return staged.transposed if is_turned(op.operands[side], side) else staged
        return self.residents.get((op, side)) or self.in_registers(op, side)

    def in_registers(self, op: Op, side: int) -> Fragment:
        tile, mma = op.operands[side], self.mmas[op]
        order, layout = -1 if side else 1, None
        if self.layouts.is_light(tile) and mma.takes_registers[side]:
            layout = mma.whole(side, shape_of(tile.type)[1 - side])[::order]
        shape, layout, values = self.fragment(tile, layout)
        return Fragment(shape[::order], layout[::order], {k[::order]: v for k, v in values.items()})
