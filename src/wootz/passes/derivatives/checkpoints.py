"""Checkpointing: keeps a loop's past states in a fixed amount of memory, however long it runs.

The last `radix` states lie in a buffer, so a short loop is never run again. A longer one is cut
into blocks of that many steps. Write a block's number in base `radix`: its first state is kept in a
slot that is named by the place and value of its lowest digit that is not zero. Going backwards, the
block before number n is then reached from n with that digit lowered by one, whose slot nothing has
overwritten; and each level of digits costs one more run of the loop. After Griewank, "Achieving
logarithmic growth of temporal and spatial complexity in reverse automatic differentiation" (1992).

Past the last level, blocks share one slot and are reached from the loop's start.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wootz.dtypes import DType, int64
from wootz.ir import ops
from wootz.ir.builder import Builder
from wootz.ir.core import Geometry, Op, Value, constant, literal
from wootz.ir.types import Pointer, Space, Tile, Type, dtype_of
from wootz.passes.derivatives import heap, memory
from wootz.passes.derivatives.memory import Column
from wootz.passes.derivatives.places import Place
from wootz.passes.derivatives.requirements import LaunchRequirements
from wootz.passes.derivatives.terms import Term

_WIDEST_DIGIT = 6
_STEP_BITS = 24
"""There are levels for this many bits of steps, where they fit."""
_USUAL_BYTES, _LEAST_BYTES = 8 * 1024, 256
"""The budget of one loop. With a large state, it may take four times that."""
_SHARED_BYTES = 64 * 1024
"""For all of a function's loops: half of what a thread may have on Metal."""
_TILE_LAYOUT = 2, 5
"""Tiles are large, and every group of a launch has slots of its own: these make 21."""


class LoopState(NamedTuple):
    values: Sequence[Value] = ()
    arrays: Sequence[Value] = ()

    def pieces(self, geometry: Geometry) -> list[tuple[Type, int]]:
        arrays = (memory.pieces_of(array, geometry) for array in self.arrays)
        return [*((value.type, 1) for value in self.values), *arrays]

    def size(self, geometry: Geometry) -> int:
        """The bytes that it takes of a thread's own memory, where tiles are not kept."""
        return sum(
            n * type.itemsize for type, n in self.pieces(geometry) if isinstance(type, DType)
        )


class Store:
    """Slots for a state: some values, and the contents of some arrays. Of a group's array, each
    thread keeps a share. With a `site` to fault at, they are on the heap.
    """

    def __init__(
        self,
        b: Builder,
        requirements: LaunchRequirements,
        slots: int,
        state: LoopState,
        site: int | None = None,
    ) -> None:
        def column(type: Type, count: int) -> Column:
            if site is None:
                return requirements.column(b, type, count, "checkpoints")
            pointer = Pointer(Space.DEVICE, dtype_of(type))
            return Column(heap.new_array(b, pointer, constant(int64, count), site), type)

        self._b = b
        self._geometry = requirements.geometry
        pieces = state.pieces(requirements.geometry)
        columns = [column(type, slots * n) for type, n in pieces]
        self._columns = columns[: len(state.values)]
        self._copies = dict(zip(state.arrays, columns[len(state.values) :], strict=True))

    def save(self, slot: Value, values: Sequence[Value]) -> None:
        for column, value in zip(self._columns, values, strict=True):
            column.put(self._b, slot, value)
        self._copy_all(slot, saves=True)

    def restore(self, slot: Value) -> list[Value]:
        self._copy_all(slot, saves=False)
        return [column.get(self._b, slot) for column in self._columns]

    def _copy_all(self, slot: Value, *, saves: bool) -> None:
        with memory.between_barriers(self._b, self._copies):
            for array in self._copies:
                self._copy(array, slot, saves=saves)

    def _copy(self, array: Value, slot: Value, *, saves: bool) -> None:
        b, column = self._b, self._copies[array]
        start = b(ops.mul, slot, memory.pieces_of(array, self._geometry)[1])

        def move(number: Value, place: Place) -> None:
            if saves:
                column.put(b, b(ops.add, start, number), place.load(array))
            else:
                place.store(array, column.get(b, b(ops.add, start, number)))

        memory.each_piece(b, array, self._geometry, move)


class Spacing(NamedTuple):
    """The `bits` in a digit and the number of `levels`; or one block with a slot for each step."""

    bits: int
    levels: int
    slots: int
    is_one_block: bool


def spacings(states: Mapping[Op, LoopState], geometry: Geometry) -> dict[Op, Spacing]:
    """One for each loop. Where they would take too much together, all make do with less."""
    budget = _USUAL_BYTES
    while True:
        found = {op: _spacing(states[op], geometry, most_steps(op), budget) for op in states}
        total = sum(found[op].slots * states[op].size(geometry) for op in states)
        if total <= _SHARED_BYTES or budget <= _LEAST_BYTES:
            return found
        budget //= 2


class Checkpoints:
    """The states of one loop."""

    def __init__(
        self,
        b: Builder,
        requirements: LaunchRequirements,
        state: LoopState,
        spacing: Spacing,
        site: int | None = None,
    ) -> None:
        self._b, self._store = b, Store(b, requirements, spacing.slots, state, site)
        self._bits, self._levels, _, self.is_one_block = spacing
        self.radix = 1 << self._bits

    def save(self, step: Value, values: Sequence[Value]) -> None:
        """Keep the state that `step` starts from."""
        self.save_on_tape(step, values)
        if not self.is_one_block:
            is_first = self._b(ops.eq, self._on_tape(step), 0)
            memory.when(self._b, is_first, lambda: self.save_block(step, values))

    def save_on_tape(self, step: Value, values: Sequence[Value]) -> None:
        self._store.save(self._on_tape(step), values)

    def save_block(self, first_step: Value, values: Sequence[Value]) -> None:
        self._store.save(self._slot_of(Term(self._b, first_step) >> self._bits), values)

    def restore(self, step: Value) -> list[Value]:
        """The state that `step` starts from, which must be in the block that was last run."""
        return self._store.restore(self._on_tape(step))

    def resume(self, block: Value) -> tuple[Value, list[Value]]:
        """The latest kept state from which `block` can be reached, and the step that it starts."""
        following = Term(self._b, block) + 1
        level = self._level_of(following)
        nearest = following - (following.like(1) << (level * self._bits))
        start = nearest.where(level < self._levels, nearest, 0)
        return (start * self.radix).value, self._store.restore(self._slot_of(start))

    def _on_tape(self, step: Value) -> Value:
        return step if self.is_one_block else self._b(ops.and_, step, self.radix - 1)

    def _level_of(self, block: Term) -> Term:
        return (block.apply(ops.ctz) // self._bits).at_most(self._levels)

    def _slot_of(self, block: Term) -> Value:
        level, digits = self._level_of(block), self.radix - 1
        digit = level.where(level < self._levels, (block >> (level * self._bits)) & digits, 1)
        return (self.radix + block.where(block.equals(0), 0, level * digits + digit)).value


def _slots(bits: int, levels: int) -> int:
    """The buffer, the loop's start, each level's digits, and the slot past the last level."""
    return (1 << bits) + 1 + levels * ((1 << bits) - 1) + 1


def _spacing(state: LoopState, geometry: Geometry, steps: int | None, budget: int) -> Spacing:
    """For a loop that takes at most `steps` steps, if that is known."""
    size = state.size(geometry)
    digits = _digits(size, steps, budget)
    if any(isinstance(type, Tile) for type, _ in state.pieces(geometry)):
        digits = min(_TILE_LAYOUT, digits)
        is_one_block = steps is not None and steps <= _slots(*digits)
    else:
        is_one_block = not size or (steps is not None and steps * size <= budget // 4)
    return Spacing(*digits, max(steps or 0, 1) if is_one_block else _slots(*digits), is_one_block)


def _digits(size: int, steps: int | None, budget: int) -> tuple[int, int]:
    """The bits in a digit and the number of levels, for a state of `size` bytes."""
    wanted = min(_STEP_BITS, (steps - 1).bit_length()) if steps else _STEP_BITS
    for bits in range(_WIDEST_DIGIT, 0, -1):
        levels = max(-(-wanted // bits) - 1, 0)
        if _slots(bits, levels) * size <= budget:
            return bits, levels
    return 1, max(0, min(levels, 4 * budget // size - _slots(1, 0)))


def most_steps(loop: Op) -> int | None:
    """How often a loop can go round, if that is known."""
    bounds = [literal(bound) for bound in loop.operands[:3]]
    if loop.kind is not ops.for_ or None in bounds or not bounds[2]:
        return None
    start, stop, step = bounds
    return int(max(0, -((start - stop) // step)))
