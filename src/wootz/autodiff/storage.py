"""Runs the launches of a loop out of place, where that spares a copy or a pass over memory.

Going forwards, an array that the tape needs is not copied before it is overwritten. It moves to a
new buffer, which the launch fills, and the tape keeps the old one. Going backwards, shadows move
likewise, and those that are zero have no memory.
"""

from __future__ import annotations

import functools
import math
import sys
import weakref
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

from wootz.array.core import Array
from wootz.array.deferral import fusions
from wootz.autodiff.calls import FlatCall, called
from wootz.autodiff.cells import LARGEST_IN_SLAB, Cell, CellView, form_of
from wootz.autodiff.shadows import BufferShadows
from wootz.autodiff.trace import Trace
from wootz.launch.derivatives.out_of_place import OutOfPlace, Request
from wootz.launch.kernel import Kernel
from wootz.launch.specialise import Options
from wootz.passes.derivatives.out_of_place import Fact, Mode
from wootz.runtime import sharing, watching
from wootz.runtime.base import Buffer
from wootz.runtime.view import row_major

_REPEATS = 3
"""The times that a launch is made in one way before that way is worth compiling."""
_MOST_EXCESS = 2
"""An array that moves is written whole, so it has at most this many elements for each thread."""


class Storage:
    """For the launches in one trace that differ only in their buffers and their numbers.

    The gradients by the arrays at `dead`, as they were before, are not wanted. `known` outlives the
    trace, and has the code for all grids.
    """

    def __init__(
        self,
        kernel: Kernel,
        call: FlatCall,
        dead: Sequence[int],
        known: dict[Hashable, OutOfPlace | None],
    ) -> None:
        self._kernel, self._call, self._dead, self._known = kernel, call, dead, known
        self.grid = kernel._launcher._grid(call.fixed)
        self._chosen: dict[Hashable, OutOfPlace | None] = {}
        self._asked = Counter[Hashable]()
        self.uses = 0

    def _code(
        self, values: Sequence[Any], facts: dict[int, Fact], *, backward: bool
    ) -> OutOfPlace | None:
        key = self.grid, backward, *facts.items()
        if key not in self._known:
            kernel, count = self._kernel, len(values)
            body = functools.partial(called, kernel._function, self._call.plan(count))
            request = Request(
                kernel.__name__, body, count, backward, *zip(*facts.items(), strict=True)
            )
            device = values[request.places[0]].device
            parts = request, Options(**kernel._options), self.grid, device, values
            self._known[key] = OutOfPlace.of(*parts)
        return self._known[key]

    def _extent(self, x: Array) -> Fact:
        """Of an array that has its buffer to itself."""
        threads = self.grid.threads
        if x.ndim != len(threads) or x.size > _MOST_EXCESS * math.prod(threads):
            return Fact(0)
        return Fact.WHOLE | Fact.COVERED if x.shape == threads else Fact.WHOLE

    def forward(
        self, trace: Trace, values: Sequence[Any], writes: Sequence[int], reads: Sequence[int]
    ) -> tuple[OutOfPlace, tuple[int, ...]] | None:
        """The code for a launch, and the arrays that must move for it; or `None` for none."""
        self.uses += 1
        large = [k for k in writes if values[k]._buffer.size > LARGEST_IN_SLAB]
        if not (large and self.uses >= _REPEATS and trace.tape and trace.tape.keeps):
            return None
        if fusions or watching.is_recording():  # They know arrays by their buffers.
            return None
        cells = [trace.cell_of(values[k]) for k in large]
        moved = tuple(
            k
            for k, cell in zip(large, cells, strict=True)
            if cell and (cell.readers or k in reads) and _can_move(values[k], cell)
        )
        if moved not in self._chosen:
            facts = {k: Fact.KEPT | self._extent(values[k]) for k in moved}
            self._chosen[moved] = self._code(values, facts, backward=False) if moved else None
        code = self._chosen[moved]
        return (code, moved) if code and code.suits(values) else None

    def backward(
        self,
        shadows: BufferShadows,
        leaves: list[Any],
        duals: Sequence[int],
        places: Sequence[CellView],
    ) -> bool:
        """Gives whether it has carried the gradients back."""
        if self.uses < _REPEATS:
            return False
        wholes = tuple([place.is_whole for place in places])
        zeros = tuple([place.cell not in shadows.buffers for place in places])
        if (wholes, zeros) not in self._chosen:
            self._asked[zeros] += 1
            if self._asked[zeros] < _REPEATS:
                zeros = (False,) * len(zeros)
        if (wholes, zeros) not in self._chosen:
            facts = {
                k: (self._extent(leaves[k]) if is_whole else Fact(0))
                | (Fact.ZERO if is_zero else Fact(0))
                | (Fact.DEAD if k in self._dead else Fact(0))
                for k, is_whole, is_zero in zip(duals, wholes, zeros, strict=True)
            }
            self._chosen[wholes, zeros] = self._code(leaves, facts, backward=True)
        if not ((code := self._chosen[wholes, zeros]) and code.suits(leaves)):
            return False
        sources = [leaves[k] for k in duals]
        targets = list(sources)
        for n, (place, mode) in enumerate(zip(places, code.modes, strict=True)):
            if mode is Mode.IN_PLACE:
                targets[n] = shadows.view(place)
                continue
            if mode is not Mode.FILLED:
                sources[n] = shadows.view(place) if (own := shadows.get(place)) is None else own
            if mode is Mode.DROPPED:
                shadows.drop(place.cell)
            else:
                targets[n] = shadows.renew(place)
        code(*leaves, *sources, *targets)
        return True


def are_plain(leaves: Sequence[Any]) -> bool:
    """Whether the arrays are apart, and lie as any copies of them will."""
    arrays = [x for x in leaves if isinstance(x, Array)]
    return len({x._buffer for x in arrays}) == len(arrays) and all(
        x.size and x.strides == row_major(x.shape, x.itemsize) for x in arrays
    )


def _can_move(x: Array, cell: Cell) -> bool:
    """Whether `x` is all of its buffer, and the only way to it."""
    return (
        cell.is_tracked
        and x.nbytes == cell.size
        and all(saved.array is x for saved in cell.readers.values())
        and sys.getrefcount(x._buffer) == 2
        and weakref.getweakrefcount(x._buffer) == 1
        and not sharing.is_shared(x._buffer)
    )


def move(trace: Trace, x: Array, *, is_read: bool) -> Array:
    """Give `x` a new buffer, which holds anything. Gives the old one, which the tape keeps."""
    cell, form = trace.cells[id(x._buffer)], form_of(x)
    old, new = form.at(x._buffer, 0, True), form.device.allocate(cell.size, form.storage)
    if is_read:
        cell.save(x, form)
    for saved in cell.readers.values():
        saved.array, saved.is_apart = old, True
    rebind(trace, x, new)
    return old


def rebind(trace: Trace, x: Array, buffer: Buffer) -> None:
    """Make `x`, and its cell, those of another buffer."""
    cell = trace.cells[id(buffer)] = trace.cells.pop(id(x._buffer))
    cell.owner = weakref.ref(buffer, functools.partial(trace._freed, id(buffer)))
    x._buffer, x._words = buffer, form_of(x).at(buffer, 0, True)._words
