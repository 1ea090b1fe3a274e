"""Puts off pure array operations, so that a run of them is one step of the tape.

This is lazy evaluation, as in LazyTensor (Suhan and others, 2021). The function's own Python always
runs, so its control flow and captures need no guards. An operation only adds an equation to the
open *segment*. That is computed when something asks for the memory of a result, or is about to
change an input. The equations are the key of the segment's `FusedSegment` launches, both ways.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Sequence
from threading import get_ident
from typing import Any

import numpy as np

from wootz.array.core import Array, Template
from wootz.array.memo import remember
from wootz.autodiff import trees
from wootz.autodiff.cells import form_of
from wootz.autodiff.equations import Equation, TypedOperation, fused
from wootz.autodiff.lazy import Deferrable, Describe, Lazy, described
from wootz.autodiff.refusals import refuse_other_thread
from wootz.autodiff.tape import Operation, Tape
from wootz.autodiff.trace import Trace
from wootz.language.tracing import open_tracer
from wootz.launch.launcher import Launcher
from wootz.runtime import sharing
from wootz.runtime.base import Buffer, Device
from wootz.runtime.view import as_numpy

_LONG = 256
"""Equations. A longer segment ends where the next may begin alike, as those of a loop should."""
_LARGEST_INT = 1 << 62

_signatures: dict[Hashable, TypedOperation | None] = {}
_blank = object.__new__


class _Segment:
    """`inputs` are the arrays and numbers that its equations take from outside."""

    def __init__(self, trace: DeferringTrace) -> None:
        self.trace: DeferringTrace | None = trace
        self.equations: list[Equation] = []
        self.inputs: list[object] = []
        self.positions: dict[tuple[Buffer, bytes], int] = {}
        self.buffers: set[Buffer] = set()
        self.arrays: list[weakref.ref[Lazy]] = []
        self.are_viewed: set[int] = set()
        self.are_steep: set[int] = set()
        self.nbytes = 0

    def compute(self) -> None:
        if not self.trace:
            raise RuntimeError("this array was never computed: an error ended its function first")
        self.trace.flush()

    def lazy(self, pending: Any, template: Template, offset: int, writable: bool) -> Lazy:
        x = _blank(Lazy)
        x._pending, x._offset, x._writable, x._form = pending, offset, writable, template._form
        x._dtype, x._shape, x._strides = template._dtype, template._shape, template._strides
        self.arrays.append(weakref.ref(x))
        return x

    def viewed(self, x: Lazy, template: Template, offset: int, writable: bool) -> Lazy:
        self.are_viewed.add(x._pending[1])
        return self.lazy(x._pending, template, offset, writable)


class DeferringTrace(Trace):
    """A taped trace that has no other around it."""

    tape: Tape

    def __init__(self, device: Device, tape: Tape | None) -> None:
        super().__init__(device, tape)
        self._segment, self._defers = _Segment(self), True

    def defer(
        self, describe: Describe, fixed: tuple[Any, ...], operands: Sequence[Any], out: Any = None
    ) -> Array | None:
        segment, key, depends = self._segment, [describe, fixed], False
        for x in operands:
            if type(x) is Lazy and x._pending[0] is segment:
                key += x._form, x._pending[2]
                depends = True
            elif type(x) is Array:
                cell = self.cells.get(id(x._buffer))
                if cell and cell.is_tracked and not self._is_plain(x):
                    return None
                is_active = cell is not None and cell.is_active
                key += x._form, is_active
                depends |= is_active
            elif isinstance(x, Array) or (type(x) is int and abs(x) > _LARGEST_INT):
                return None
            else:
                key += type(x), x if type(x) in (bool, np.bool_) else None
        if not (depends and self._defers):
            return None
        if (signature := _signatures.get(known := tuple(key), ...)) is ...:
            remember(_signatures, known, signature := _signature(describe, fixed, operands, key))
        if not signature or (out is not None and not self._may_rebind(out, signature.kind)):
            return None
        kind, equations = signature.kind, segment.equations
        if equations and self._is_full(signature):
            self.flush()
            return self.defer(describe, fixed, operands, out)
        if kind.conversions:
            operands = kind.converted(operands)
        equation: list[Any] = [signature]
        for x in operands:
            if type(x) is Lazy:
                equation.append((x._pending[1], x._offset))
            elif (position := self._input(x)) is not None:
                equation.append(position)
            else:
                return None
        pending = segment, len(equations), signature.is_active, kind.form
        equations.append(tuple(equation))
        segment.nbytes += kind.form.nbytes
        if out is None:
            return segment.lazy(pending, kind.template, 0, True)
        out._pending = pending
        return out  # type: ignore[no-any-return]

    def may_gather(self, source: Array, indices: Sequence[Array], axes: Sequence[int]) -> bool:
        """From an array that has memory, a plain step adds a gradient to just what was read. And
        the CPU reports a bad index at its own line.
        """
        if type(source) is not Lazy:
            return False
        for index, axis in zip(indices, axes, strict=True) if source.device.is_host else ():
            if type(index) is not Array or not index.size:
                return False
            numbers = as_numpy(index)
            if numbers.min() < -source.shape[axis] or numbers.max() >= source.shape[axis]:
                return False
        return True

    def _is_plain(self, x: Array) -> bool:
        """Whether a tracked array is what it seems, and changes only by what the trace sees."""
        cell = self.cells[id(x._buffer)]
        return x._dtype is cell.form.dtype and not (cell.is_number or sharing.is_shared(x._buffer))

    def _may_rebind(self, out: object, kind: Deferrable) -> bool:
        """Whether nothing could tell a store in `out` from a new value."""
        return (
            type(out) is Lazy
            and out._pending[0] is self._segment
            and out._pending[1] not in self._segment.are_viewed
            and out._form == kind.form.key
        )

    def _is_full(self, signature: TypedOperation) -> bool:
        segment = self._segment
        if (count := len(segment.equations)) >= _LONG:
            return count >= 2 * _LONG or signature is segment.equations[0][0]
        return not self.tape.may_put_off(segment.nbytes + signature.kind.form.nbytes)

    def _input(self, x: Any) -> int | None:
        """Its position among the segment's inputs; or `None` if it must be read at once."""
        segment = self._segment
        position = len(segment.inputs)
        if type(x) is Array:
            if sharing.is_shared(x._buffer):
                if not x.device.is_host:
                    return None
                x = self.outside(self._constant, x).array
            if (found := segment.positions.setdefault((x._buffer, x._words), position)) < position:
                return found
            segment.buffers.add(x._buffer)
            self._cell(x)  # Only then is a write to it reported.
        segment.inputs.append(x)
        return position

    def flush(self) -> None:
        """Compute the open segment."""
        segment = self._segment
        if not segment.inputs:
            return
        if get_ident() != self._thread:
            refuse_other_thread()
        self._segment, segment.trace = _Segment(self), None
        if arrays := [x for own in segment.arrays if (x := own()) is not None]:
            numbers = sorted({x._pending[1] for x in arrays})
            step = fused(tuple(segment.equations), tuple(numbers), segment.inputs)
            if open_tracer() is self:
                results = self.outside(self.note, step, segment.inputs)
            else:
                results = self.note(step, segment.inputs)
            made = dict(zip(numbers, results, strict=False))
            for number in segment.are_steep & made.keys():
                self.mark_steep(made[number])
            for x in arrays:
                x.become(made[x._pending[1]])

    def stop_deferring(self) -> None:
        self._defers = False
        self.flush()

    def close(self, *, is_kept: bool) -> None:
        self._segment.trace = None
        super().close(is_kept=is_kept)

    # What must not overtake the segment

    def handle(
        self, function: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        is_launch = function is Launcher.enter and self._segment.inputs
        if is_launch and Lazy in map(type, trees.leaves((arguments, keywords))):
            self.flush()
        if self.escape:
            return super().handle(function, arguments, keywords)
        return self.handlers[function](self, *arguments, **keywords)

    def note(self, operation: Operation, values: Sequence[Any], is_input: bool = False) -> Any:
        if (read := self._segment.buffers) and (
            Lazy in map(type, values) or any(values[k]._buffer in read for k in operation.writes)
        ):
            self.flush()
        return super().note(operation, values, is_input)

    def release(self, buffer: Buffer) -> None:
        if buffer in self._segment.buffers:
            self.flush()
        super().release(buffer)

    # Questions that need no memory

    def is_tracked(self, *values: object) -> bool:
        return any(map(self._owns, values)) or super().is_tracked(*values)

    def is_active(self, *values: Any) -> bool:
        return any(x._pending[2] if self._owns(x) else Trace.is_active(self, x) for x in values)

    def is_number(self, x: object) -> bool:
        return not self._owns(x) and super().is_number(x)

    def is_steep(self, x: Any) -> bool:
        return x._pending[1] in self._segment.are_steep if self._owns(x) else super().is_steep(x)

    def mark_steep(self, x: Any) -> None:
        if self._owns(x):
            self.has_roots = True
            self._segment.are_steep.add(x._pending[1])
        else:
            super().mark_steep(x)

    def _owns(self, x: object) -> bool:
        return type(x) is Lazy and x._pending[0] is self._segment


def _signature(
    describe: Describe, fixed: tuple[Any, ...], operands: Sequence[Any], key: list[Any]
) -> TypedOperation | None:
    if not (kind := described(describe, fixed, operands)):
        return None
    forms = [form_of(x) if isinstance(x, Array) else None for x in operands]
    actives = [bool(form and flag) for form, flag in zip(forms, key[3::2], strict=True)]
    return TypedOperation(kind, forms, actives, any(actives) and kind.is_differentiable)
