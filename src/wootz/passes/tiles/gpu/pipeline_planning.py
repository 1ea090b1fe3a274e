"""Finds the loops whose tile loads can run some iterations ahead, and plans their buffers.

A load qualifies if its place follows from the counter alone. The loop must write no device memory
at all, since arguments may overlap; so no load can pass a write. It must also have a product: other
loops need so few registers that other groups hide their waits.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wootz.ir import ops, tiles
from wootz.ir.analyses.multiples import Multiples
from wootz.ir.analyses.pointers import is_write
from wootz.ir.builder import TRUE
from wootz.ir.core import Function, Op, Region, Value, constant, literal
from wootz.ir.types import Space, dtype_of, pointer_of, shape_of
from wootz.native.ptx import MAX_BOX, MAX_MAP_AXES, MAX_MAPS, TensorMap
from wootz.passes.tiles.gpu.dot import swizzle_for
from wootz.passes.tiles.gpu.hardware import Hardware
from wootz.passes.tiles.gpu.memory import unit_axis
from wootz.passes.tiles.gpu.mma import Mma
from wootz.passes.tiles.gpu.nesting import is_view, viewed
from wootz.passes.tiles.gpu.swizzling import SwizzledLayout

_FOR_TWO_GROUPS = 108 * 1024
"""With no more, Hopper runs two groups side by side, and each hides the other's start and end."""


class Bulk(NamedTuple):
    """A load as the copy engine takes it, with a coordinate for each axis of its `map`."""

    map: TensorMap
    coordinates: list[Value]


class Load(NamedTuple):
    """`axes` are the two of the window that `swizzle` has. `steps` compute the operands.

    A `direct` load is used only by products, which read it where it lies.
    """

    op: Op
    axes: list[int]
    swizzle: SwizzledLayout
    steps: list[Op]
    bulk: Bulk | None
    direct: bool


class PipelinePlan(NamedTuple):
    """`in_flight` is a product that may still run when its iteration ends. The buffers may be
    read by an MMA in the background, by the threads themselves, or by both.
    """

    counter: Value
    loads: list[Load]
    stages: int
    in_flight: Op | None
    reads_in_background: bool
    threads_read: bool


def long_axes(tile: Value) -> list[int]:
    return [axis for axis, size in enumerate(shape_of(tile.type)) if size > 1]


def is_turned(operand: Value, side: int) -> bool:
    """Whether the loaded tile behind a product's operand has the summed axis first."""
    view = operand.op if operand is not viewed(operand) else None
    axes = view.attributes["axes"] if view else (0, 1)
    return bool(axes[1 - side] < axes[side])


class Planner:
    def __init__(self, function: Function, mmas: dict[Op, Mma], hardware: Hardware) -> None:
        self._mmas = mmas
        self._hardware = hardware
        self._maps: set[TensorMap] = set()
        self._multiples = Multiples(function)
        self._positions = {value: n for n, value in enumerate(function.parameters)}
        facts = (op for op in function.body.ops if op.kind is ops.assume)
        self._positive = {op.operands[0] for op in facts if op.attributes.get("low", 0) > 0}
        self._uses = Counter(function.body.uses())
        self._users: defaultdict[Value, list[Op]] = defaultdict(list)
        for op in function.body.walk():
            for operand in op.operands:
                self._users[operand].append(op)

    def plan(self, loop: Op, room: int, taken: int) -> PipelinePlan | None:
        """`room` is the bytes that the buffers may have, and `taken` what others have already."""
        loads = self._loads(loop) if self._hardware.async_copies else []
        if not (loads and (stages := _stages(loads, room, taken))):
            return None
        (body,), fed = loop.regions, {load.op.result for load in loads if load.direct}
        products = [op for op in body.walk() if op.kind is tiles.dot]
        in_background = [self._mmas[op].reads_in_background for op in products]
        threads_read = not all(in_background) or len(fed) < len(loads)
        product, total = products[0], products[0].operands[2]
        can_lag = (
            in_background == [True]
            and stages > (2 if all(load.bulk for load in loads) else 3)
            and all(viewed(operand) in fed for operand in product.operands[:2])
            and any((own, new) == (total, product.result) for _, own, new, _ in ops.carried(loop))
            and self._uses[total] == self._uses[product.result] == 1
        )
        in_flight = product if can_lag else None
        return PipelinePlan(
            body.arguments[0], loads, stages, in_flight, any(in_background), threads_read
        )

    def _loads(self, loop: Op) -> list[Load]:
        (body,) = loop.regions
        writes = (op.operands[0] for op in body.walk() if is_write(op))
        if (
            loop.kind is not ops.for_
            or loop.attributes.get("sign", 0) <= 0
            or body.results[0] is not TRUE
            or self._mmas.keys().isdisjoint(body.walk())
            or any(pointer_of(pointer.type).space is Space.DEVICE for pointer in writes)
            or body.has(ops.atomic, ops.fence)
        ):
            return []
        found = (self._load(body, op) for op in body.ops if op.kind is tiles.load)
        return [load for load in found if load]

    def _load(self, body: Region, op: Op) -> Load | None:
        window, axes, dtype = (
            tiles.Window.of(op.operands),
            long_axes(op.result),
            dtype_of(op.result.type),
        )
        unit, steps = unit_axis(window, shape_of(op.result.type)), _steps(body, op)
        if (
            pointer_of(window.pointer.type).space is not Space.DEVICE
            or op.operands[-1] is not constant(dtype, 0)
            or len(axes) != 2
            or unit is None
            or steps is None
        ):
            return None
        wanted = set(self._swizzles(op.result, axes.index(unit)))
        is_direct = len(wanted) == 1 and None not in wanted
        own = SwizzledLayout(
            dtype, tuple(shape_of(op.result.type)[n] for n in axes), axes.index(unit)
        )
        swizzle = (is_direct and wanted.pop()) or own
        if swizzle.shape[swizzle.unit] % swizzle.piece:
            return None
        return Load(op, axes, swizzle, steps, self._bulk(window, axes, swizzle), is_direct)

    def _swizzles(self, tile: Value, unit: int) -> Iterator[SwizzledLayout | None]:
        """The swizzle that each use of a loaded tile needs; `None` if it is no `dot`."""
        if self._uses[tile] > len(self._users[tile]):
            yield None
        for user in self._users[tile]:
            if is_view(user):
                yield from self._swizzles(user.result, unit)
            elif user.kind is not tiles.dot or user.operands[2] is tile:
                yield None
            else:
                length = shape_of(user.operands[0].type)[1]
                for side in (side for side in range(2) if user.operands[side] is tile):
                    shape = swizzle_for(self._mmas[user], side, length, 0).shape
                    swizzle = SwizzledLayout(
                        dtype_of(tile.type), shape[:: -1 if is_turned(tile, side) else 1], unit
                    )
                    yield swizzle if shape[1] == length else None

    def _bulk(
        self, window: tiles.Window, axes: Sequence[int], swizzle: SwizzledLayout
    ) -> Bulk | None:
        """The host describes the array to the copy engine, so all but the coordinates must be
        parameters. Each index that made a view of it becomes one more axis, of any length.
        """
        terms = self._terms(window.offset, swizzle.piece)
        if (
            not self._hardware.bulk_copies
            or terms is None
            or swizzle.rows > MAX_BOX
            or swizzle.rows % 8
        ):
            return None
        first = [axes[swizzle.unit], axes[1 - swizzle.unit]]
        order = first + [n for n in range(len(window.extents)) if n not in first]
        extents = [window.extents[n] for n in order]
        sizes, strides = [e.size for e in extents], [e.stride for e in extents[1:]]
        strides += (stride for _, stride in terms)
        aligned = (window.pointer, extents[0].start, *strides)
        if (
            len(strides) >= MAX_MAP_AXES
            or window.pointer not in self._positions
            or not self._positive.issuperset((*sizes, *strides))
            or not all(self._multiples.divides(swizzle.piece, value) for value in aligned)
        ):
            return None
        number = self._positions.__getitem__
        described = TensorMap(
            number(window.pointer),
            swizzle.dtype.itemsize,
            tuple(map(number, sizes)),
            tuple(map(number, strides)),
            (swizzle.width, swizzle.rows),
        )
        if described not in self._maps and len(self._maps) == MAX_MAPS:
            return None
        self._maps.add(described)
        return Bulk(described, [*(e.start for e in extents), *(index for index, _ in terms)])

    def _terms(self, offset: Value, piece: int) -> list[tuple[Value, Value]] | None:
        """`offset` as a sum of indices times strides."""
        if literal(offset) == 0:
            return []
        if parts := offset.made_by(ops.add):
            a, b = (self._terms(part, piece) for part in parts)
            return None if a is None or b is None else a + b
        factors = offset.made_by(ops.mul) or [constant(offset.type, 1), offset]
        for index, stride in (factors, factors[::-1]):
            if stride in self._positions and self._multiples.divides(piece, stride):
                return [(index, stride)]
        return None


def _steps(body: Region, load: Op) -> list[Op] | None:
    """The operations of a loop that place `load`, if they need only its counter."""
    wanted, steps = set(load.operands), []
    for op in reversed(body.ops):
        if not wanted.isdisjoint(op.results):
            reads = op.kind is ops.load and pointer_of(op.operands[0].type).space in _UNWRITTEN
            if op.regions or tiles.involves_tiles(op) or (op.kind.effects and not reads):
                return None
            steps.append(op)
            wanted.update(op.operands)
    return steps[::-1] if wanted.isdisjoint(body.arguments[1:]) else None


_UNWRITTEN = (Space.DEVICE, Space.CONSTANT)


def _stages(loads: Sequence[Load], room: int, taken: int) -> int:
    """How many iterations' tiles to hold at once, or 0 if two do not fit."""
    size = sum(load.swizzle.size for load in loads)
    shared = min((_FOR_TWO_GROUPS - taken) // size, 6)
    stages = min(shared if shared >= 3 else 4, room // size)
    return stages if stages >= 2 else 0
