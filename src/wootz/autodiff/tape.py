"""The steps that a function took, and the way back along them.

While they fit in the budget, each step keeps the values that its way back reads. Past it, all are
dropped, and the tape keeps checkpoints instead: the content of every live buffer at a few steps.
The way back then runs each stretch again from its checkpoint, and splits one that does not fit by
binomial checkpointing (Griewank, 1992).
"""

from __future__ import annotations

import bisect
import math
import sys
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple

from wootz.array.core import Array
from wootz.autodiff.cells import Cell, CellView, Saved
from wootz.autodiff.shadows import BufferShadows
from wootz.runtime.base import Buffer, Device

_SURELY_FREE = 64 << 20
"""Bytes that are kept before a device is asked what it has free."""
_LARGEST_SHARE = 16
_QUIET_SECONDS = 2.0


class Operation:
    """`run` takes the operands. It changes those at `writes`, and returns new arrays or none.

    The way back reads the operands at `reads`, as they were before; and if it `keeps_results`,
    those too. The last few results may be `residuals`, which only the way back sees.
    """

    run: Callable[..., Any]
    writes: Sequence[int] = ()
    reads: Sequence[int] = ()
    keeps_results = False
    residuals = 0
    is_differentiable = True
    is_linear = True
    """Whether its way back is sure to be linear, and so to agree with forward mode."""
    constant_results: Collection[int] = ()

    def kept_results(self, count: int) -> Sequence[int]:
        return range(count) if self.keeps_results else ()

    def backward(self, shadows: BufferShadows, step: Step, values: list[Any]) -> None:
        """Carry gradients back. `values` has the operands, and then the results."""
        raise NotImplementedError

    def forward(self, shadows: BufferShadows, places: list[Any], values: Sequence[Any]) -> Any:
        """Run it on `values`, and carry tangents along. Gives its result and theirs."""
        raise NotImplementedError


class NonDifferentiable(Operation):
    """Its results have no derivative."""

    is_differentiable = False

    def __init__(self, run: Callable[..., Any]) -> None:
        self.run = run


class Step:
    """Each of `operands` is a `CellView`, a constant array that was `Saved`, or any other value."""

    __slots__ = ("is_active", "operands", "operation", "results", "saved")

    def __init__(self, operation: Operation, operands: list[Any], is_active: bool) -> None:
        self.operation, self.operands, self.is_active = operation, operands, is_active
        self.results: Sequence[CellView] = ()
        self.saved: dict[int, Saved] = {}

    def save(self, position: int, place: CellView, x: Array, keeps: bool) -> int:
        """Gives the bytes that this adds to what is kept."""
        cell, key = place.cell, (place.offset, place.form)
        if keeps:
            self.saved[position] = cell.readers.get(key) or cell.save(x, place.form)
        if cell.counted == key:
            return 0
        cell.counted = key
        return min(place.form.nbytes, cell.size)

    def before(self, values: Sequence[Any], keeps: bool) -> int:
        """Call this before the operation runs on `values`."""
        operands, weight = self.operands, 0
        for k in self.operation.reads if self.is_active else ():
            if type(place := operands[k]) is CellView:
                weight += self.save(k, place, values[k], keeps)
        for k in self.operation.writes:
            operands[k].overwrite()
        return weight

    def after(self, results: Sequence[Array], keeps: bool) -> int:
        first, weight = len(self.operands), 0
        for k in self.operation.kept_results(len(results)) if self.is_active else ():
            if k < len(self.results):
                weight += self.save(first + k, self.results[k], results[k], keeps)
            else:
                weight += results[k]._buffer.size
                if keeps:
                    self.saved[first + k] = Saved(results[k], 0, 0)
        return weight

    def give(self, tangents: Sequence[Array | None], shadows: BufferShadows) -> None:
        """These are the tangents of its results."""
        for place, tangent in zip(self.results, tangents, strict=False):
            if tangent is not None and place.is_active:
                shadows.add(place, tangent)

    def advance(
        self, state: dict[Cell, Buffer], results: Sequence[Array], position: int
    ) -> list[Cell]:
        """Put its results in the `state` of a replay. Gives the cells that leave that for good."""
        for place, x in zip(self.results, results, strict=False):
            state[place.cell] = x._buffer
        places = (*self.operands, *self.results)
        dead = [x.cell for x in places if type(x) is CellView and x.cell.last == position]
        for cell in dead:
            state.pop(cell, None)
        return dead

    def back(self, shadows: BufferShadows) -> None:
        operands = self.operands
        outputs = self.results or [operands[k] for k in self.operation.writes]
        for place in outputs if self.is_active else ():
            if place.cell in shadows.buffers:
                values = [x.array if type(x) is Saved else x for x in (*operands, *self.results)]
                values += [None] * self.operation.residuals
                for k, saved in self.saved.items():
                    values[k] = saved.array
                self.operation.backward(shadows, self, values)
                break
        for place in self.results:
            shadows.drop(place.cell)


def arrays_in(result: Any) -> Sequence[Array]:
    """What an operation's `run` returned."""
    return () if result is None else (result,) if isinstance(result, Array) else result


class Checkpoint(NamedTuple):
    """The live buffers before the step at `position`. Nothing writes to them."""

    position: int
    state: dict[Cell, Buffer]


def _bytes_in(checkpoints: Iterable[Checkpoint]) -> int:
    return sum([buffer.size for buffer in {b for _, state in checkpoints for b in state.values()}])


class Tape:
    """`totals[k]` is the bytes that the steps before `k` would keep."""

    def __init__(self, memory: int | None, device: Device) -> None:
        self.steps: list[Step] = []
        self.totals = [0]
        self.keeps, self.memory = True, memory
        self._checkpoints = [Checkpoint(0, {})]
        self._budget = _SURELY_FREE if memory is None else memory
        self._unasked = device if memory is None else None
        self._spacing = 0
        self._progress = _Progress()

    def append(self, step: Step, weight: int, live: Callable[[], dict[Cell, Buffer]]) -> None:
        """`live` gives copies of the tracked buffers."""
        self.steps.append(step)
        self.totals.append(total := self.totals[-1] + weight)
        if not len(self.steps) % 64:
            self._progress.show(f"{len(self.steps):,} steps forwards")
        if total <= self._budget:
            return
        if self._unasked:
            self._ask(self._unasked)
        elif self.keeps:
            self._drop_all()
        elif total - self.totals[self._checkpoints[-1].position] > self._spacing:
            self._checkpoints.append(Checkpoint(len(self.steps), live()))
            while len(self._checkpoints) > 1 and _bytes_in(self._checkpoints) > self._budget // 2:
                del self._checkpoints[1::2]
                self._spacing = 2 * max(self._spacing, weight)

    def _ask(self, device: Device) -> None:
        self._budget, self._unasked = (device.bytes_free() + self.totals[-1]) // 2, None

    def may_put_off(self, size: int) -> bool:
        """Whether one step may make so many bytes, among which no checkpoint can be put."""
        if self._unasked and size > _SURELY_FREE:
            self._ask(self._unasked)
        return bool(self._unasked) or size <= self._budget // _LARGEST_SHARE

    def _drop_all(self) -> None:
        self.keeps, self._spacing = False, self._budget // 2
        for step in self.steps:
            step.saved.clear()
            for place in (*step.operands, *step.results):
                if type(place) is CellView:
                    place.cell.forget_readers()

    def bytes_to_spare(self) -> int:
        """A small share of what is kept, while there is room."""
        return min(self.totals[-1], self._budget - self.totals[-1]) // 2 * self.keeps

    def end_run(self) -> None:
        self._progress.clear()

    def reverse(self, shadows: BufferShadows, is_last: bool) -> None:
        """Turn the gradients by the final buffers into those by the inputs."""
        try:
            if self.keeps:
                self._back(shadows, 0, len(self.steps), is_last)
            else:
                self._recompute(shadows, is_last)
        finally:
            self._progress.clear()

    def carry(self, shadows: BufferShadows, kept: Collection[Cell]) -> None:
        """Run the steps again, with the inputs' tangents. `shadows` ends with those of `kept`."""
        state: dict[Cell, Buffer] = {}
        for position, step in enumerate(self.steps):
            values = [_value(x, state) for x in step.operands]
            if step.is_active:
                result, tangents = step.operation.forward(shadows, step.operands, values)
                step.give(tangents, shadows)
            else:
                result = step.operation.run(*values)
            for cell in step.advance(state, arrays_in(result), position):
                if cell not in kept:
                    shadows.drop(cell)

    def _back(self, shadows: BufferShadows, start: int, end: int, releases: bool) -> None:
        steps = self.steps
        for position in range(end - 1, start - 1, -1):
            steps[position].back(shadows)
            if releases:
                steps[position].saved.clear()
            if not (position + 1) % 64:
                self._progress.show(f"{100 - 100 * position // len(steps)}% of the way back")

    def _recompute(self, shadows: BufferShadows, is_last: bool) -> None:
        stack = [
            Checkpoint(at, {cell: b for cell, b in state.items() if cell.last >= at})
            for at, state in self._checkpoints
        ]
        if is_last:
            self._checkpoints.clear()
        end, size = len(self.steps), max(_bytes_in(stack[-1:]), 1)
        while stack:
            start, state = stack[-1]
            room = self._budget - _bytes_in([*stack, *self._checkpoints])
            cut = self._cut(start, end, room, size)
            state = self._replay(start, cut, state, keeps=cut == end)
            if cut < end:
                held = _bytes_in(stack)
                stack.append(Checkpoint(cut, state))
                size = max(_bytes_in(stack) - held, 1)
            else:
                del state, stack[-1]
                self._back(shadows, start, end, releases=True)
                end = start

    def _cut(self, start: int, end: int, room: int, size: int) -> int:
        """`end` if the stretch fits in `room`; else the place for a checkpoint of `size` bytes."""
        weight = self.totals[end] - self.totals[start]
        if end - start <= 1 or weight <= max(room, size):
            return end
        stride = weight / 2
        if room >= 4 * size:
            stride, runs = room, 1  # With that many more runs, a stride can be reversed.
            while (reach := stride * (room / size + runs) / (runs + 1)) < weight:
                stride, runs = reach, runs + 1
            stride = min(stride, weight - stride / 2)
        cut = bisect.bisect_right(self.totals, self.totals[start] + math.floor(stride)) - 1
        return min(max(cut, start + 1), end - 1)

    def _replay(
        self, start: int, end: int, checkpoint: dict[Cell, Buffer], *, keeps: bool
    ) -> dict[Cell, Buffer]:
        state, borrowed = dict(checkpoint), set(checkpoint)
        try:
            for position in range(start, end):
                step = self.steps[position]
                for k in step.operation.writes:
                    if (cell := step.operands[k].cell) in borrowed:
                        borrowed.remove(cell)
                        cell.forget_readers()
                        state[cell] = cell.flat(state[cell]).copy()._buffer
                values = [_value(x, state) for x in step.operands]
                if keeps:
                    step.before(values, keeps)
                results = arrays_in(step.operation.run(*values))
                step.after(results, keeps)
                for cell in step.advance(state, results, position):
                    cell.forget_readers()
        finally:
            for cell in state:
                cell.forget_readers()
        return state


def _value(operand: Any, state: dict[Cell, Buffer]) -> Any:
    if type(operand) is CellView:
        return operand.within(state[operand.cell])
    return operand.array if type(operand) is Saved else operand


class _Progress:
    """One line on a terminal, once a run has lasted a while."""

    def __init__(self) -> None:
        self._next, self._is_shown = time.monotonic() + _QUIET_SECONDS, False

    def show(self, text: str) -> None:
        if (now := time.monotonic()) >= self._next and sys.stderr and sys.stderr.isatty():
            self._next, self._is_shown = now + 0.2, True
            print(f"\r\x1b[Kwootz: gradient, {text}", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._is_shown:
            self._is_shown = False
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
