"""Runs the launches of a loop out of place, where that spares a copy or a pass over memory.

Going forwards, an array that the tape needs is not copied before it is overwritten. It moves to a
new buffer, which the launch fills, and the tape keeps the old one; or if it is small or has other
names, the launch itself copies it. Going backwards, shadows move, and those that are zero have no
memory.
"""

from __future__ import annotations

import functools
import math
import sys
import weakref
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from wootz.array.core import Array
from wootz.array.deferral import fusions
from wootz.autodiff import cells
from wootz.autodiff.calls import FlatCall, called
from wootz.autodiff.cells import Cell, CellView, Form, form_of
from wootz.autodiff.shadows import BufferShadows
from wootz.autodiff.trace import Trace
from wootz.launch.derivatives.out_of_place import OutOfPlace, Request
from wootz.launch.kernel import Kernel
from wootz.launch.specialise import Options
from wootz.passes.derivatives.out_of_place import Fact, Mode
from wootz.runtime import sharing, watching
from wootz.runtime.view import row_major

_REPEATS = 3
"""The times that a launch is made in one way before that way is worth compiling."""
_MOST_EXCESS = 2
"""An array that moves is written whole, so it has at most this many elements for each thread."""
_LONGEST_ROW, _LEAST_BYTES = 16, 1 << 14
"""The elements that a thread copies of one array, and the size below which a copy is cheap."""


@dataclass(slots=True)
class Forward:
    """A launch that is ready to run."""

    code: OutOfPlace
    values: list[Any]

    def abandon(self) -> None:
        """Copy what it would have, since it may not have run."""
        for n, k, is_moved in self.code.kept:
            unfilled, full = (k, n) if is_moved else (n, k)
            self.values[unfilled][...] = self.values[full]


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
        self._forms: dict[int, Form] = {}
        self._chosen: dict[Hashable, OutOfPlace | None] = {}
        self._asked = Counter[Hashable]()
        self.uses = self._misses = 0

    def _code(self, values: Sequence[Any], backward: bool, *arrays: Any) -> OutOfPlace | None:
        """`arrays` are the last fields of a `Request`."""
        key = self.grid, backward, *arrays
        if key not in self._known:
            kernel, count = self._kernel, len(values)
            body = called, kernel._function, self._call.plan(count)
            request = Request(kernel.__name__, body, count, backward, *arrays)
            device = values[request.places[0]].device
            parts = (
                request,
                Options(**kernel._options, seen=kernel._seen),
                self.grid,
                device,
                values,
            )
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
    ) -> Forward | None:
        """Give the tape what it needs of the arrays at `writes`, if the launch can see to that."""
        self.uses += 1
        if self.uses < _REPEATS or not (trace.tape and trace.tape.keeps):
            return None
        if not (forms := self._forms):
            forms |= {k: form_of(values[k]) for k in writes}
        kept: dict[int, Cell] = {}
        moves = not fusions  # Those know arrays by their buffers, as recordings do.
        for k in writes:
            x = values[k]
            if not ((cell := trace.cells.get(id(x._buffer))) and cell.is_tracked):
                return None
            if cell.size >= _LEAST_BYTES and (k in reads or (x._offset, forms[k]) in cell.readers):
                kept[k] = cell
                moves = moves and cell.size > cells.LARGEST_IN_SLAB and _is_alone(x, forms[k], cell)
        if not kept:
            return None
        moves = moves and not (watching.watchers and watching.is_recording())
        if (key := (moves, *kept)) not in self._chosen:
            self._chosen[key] = self._keeping(values, tuple(kept), moves=moves)
        if not (code := self._chosen[key]) or (code.depends_on_numbers and not code.suits(values)):
            return None
        given = list(values)
        given += [values[k] for k in code.places]
        for n, k, _ in code.kept:
            given[n] = kept[k].slabs.room(forms[k])
        for n, k, is_moved in code.kept:
            x, cell, room = values[k], kept[k], given[n]
            if k in reads:
                saved = cell.save(x, forms[k])
            else:
                saved = cell.readers.pop((x._offset, forms[k]))
            saved.array, saved.is_apart = room, True
            if is_moved:
                _exchange(trace, x, room)
        return Forward(code, given)

    def _keeping(
        self, values: Sequence[Any], kept: tuple[int, ...], *, moves: bool
    ) -> OutOfPlace | None:
        facts = tuple(Fact.KEPT | self._extent(values[k]) for k in kept)
        if moves and (code := self._code(values, False, kept, facts)):
            return code
        rank, threads = len(self.grid.threads), math.prod(self.grid.threads)
        rows = {
            k: shape[rank:]
            for k in kept
            if len(shape := values[k].shape) >= rank and values[k].dtype.kind != "c"
            if math.prod(shape[:rank]) <= _MOST_EXCESS * threads
            and math.prod(shape[rank:]) <= _LONGEST_ROW
        }
        return self._code(values, False, tuple(rows), (), tuple(rows.values())) if rows else None

    def backward(
        self,
        shadows: BufferShadows,
        leaves: list[Any],
        duals: Sequence[int],
        places: Sequence[CellView],
    ) -> bool:
        """Gives whether it has carried the gradients back."""
        if self.uses < _REPEATS or self._misses >= _REPEATS:
            return False
        wholes = tuple([place.is_whole for place in places])
        zeros = tuple([place.cell not in shadows.buffers for place in places])
        if not (is_settled := (wholes, zeros) in self._chosen):
            self._asked[zeros] += 1
            if self._asked[zeros] < _REPEATS:
                zeros = (False,) * len(zeros)
        if (wholes, zeros) not in self._chosen:
            facts = tuple(
                (self._extent(leaves[k]) if is_whole else Fact(0))
                | (Fact.ZERO if is_zero else Fact(0))
                | (Fact.DEAD if k in self._dead else Fact(0))
                for k, is_whole, is_zero in zip(duals, wholes, zeros, strict=True)
            )
            self._chosen[wholes, zeros] = self._code(leaves, True, tuple(duals), facts)
        code = self._chosen[wholes, zeros]
        self._misses = 0 if code else self._misses + is_settled
        if not code or (code.depends_on_numbers and not code.suits(leaves)):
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


def _is_alone(x: Array, form: Form, cell: Cell) -> bool:
    """Whether `x` is all of its buffer, and the only way to it.

    Any other view holds the buffer, a saved one too.
    """
    is_only = sys.getrefcount(x._buffer) == 2 and weakref.getweakrefcount(x._buffer) == 1
    return is_only and form.nbytes == cell.size and not sharing.is_shared(x._buffer)


def _exchange(trace: Trace, x: Array, other: Array) -> None:
    """Exchange the memory of two arrays that are alike. The cell of `x` goes with it."""
    key = id(other._buffer)
    cell = trace.cells[key] = trace.cells.pop(id(x._buffer))
    cell.owner = weakref.ref(other._buffer, functools.partial(trace._freed, key))
    x._buffer, other._buffer = other._buffer, x._buffer
    x._words, other._words = other._words, x._words
