"""Follows one run of a function, and tells which buffers depend on its inputs.

While the function's own code runs, the trace is its thread's tracer, and a watcher that closes the
native way to kernels. It steps aside to run each operation, which an outer trace then sees.
"""

from __future__ import annotations

import ctypes
import functools
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from threading import get_ident
from typing import Any, ClassVar, NoReturn, Self, TypeVar

from wootz.array.core import Array
from wootz.autodiff.cells import Cell, CellView, Form, Saved, Slabs, form_of
from wootz.autodiff.escapes import Escape, require_out_of_reach
from wootz.autodiff.refusals import refuse, refuse_other_thread, users_caller, users_frames
from wootz.autodiff.shadows import BufferShadows
from wootz.autodiff.tape import NonDifferentiable, Operation, Step, Tape, arrays_in
from wootz.frontend.captures import Guard
from wootz.language.derivatives import stop_gradient
from wootz.language.tracing import tracers
from wootz.runtime import sharing, watching
from wootz.runtime.base import Buffer, Device, Launch, Pointer
from wootz.runtime.view import buffers_overlap

T = TypeVar("T")
Handler = TypeVar("Handler", bound=Callable[..., Any])

_memcmp = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)(
    ("memcmp", ctypes.CDLL(None))
)


def handles(*primitives: Callable[..., Any]) -> Callable[[Handler], Handler]:
    """Decorates what is called in place of these, with the trace before their own arguments."""

    def register(handler: Handler) -> Handler:
        Trace.handlers.update(dict.fromkeys(primitives, handler))
        return handler

    return register


class Trace:
    """It writes its steps on a `tape`, or else carries `tangents` along at once."""

    handlers: ClassVar[dict[Callable[..., Any], Callable[..., Any]]] = {}

    def __init__(self, device: Device, tape: Tape | None) -> None:
        self.device, self.tape, self.tangents = device, tape, BufferShadows()
        self.cells: dict[int, Cell] = {}
        self.has_numbers = self.has_roots = False
        self.escape: Escape | None = None
        self.guards: dict[int, tuple[str, Sequence[Guard]]] = {}
        self.launches: dict[Hashable, Any] = {}
        self.chains: dict[int, tuple[Any, object]] = {}
        """By the identities of arrays; see `corners.py`."""
        self._slabs = Slabs(tape.bytes_to_spare if tape else int)
        self._snapshots: dict[bytes, Saved] = {}
        self._shared: weakref.WeakSet[Buffer] = weakref.WeakSet()
        self._steep: weakref.WeakSet[Buffer] = weakref.WeakSet()
        self._thread, self._caller = get_ident(), users_caller()
        self.outer: Any = tracers.get(self._thread)

    def __enter__(self) -> Self:
        if not self.outer:
            watching.watchers.append(_WATCHER)
        tracers[self._thread] = self
        return self

    def __exit__(self, *error: object) -> None:
        if self.outer:
            tracers[self._thread] = self.outer
        else:
            del tracers[self._thread]
            watching.watchers.remove(_WATCHER)

    def outside(self, function: Callable[..., T], /, *arguments: Any, **keywords: Any) -> T:
        """Make a call that this trace does not see."""
        self.__exit__()
        try:
            return function(*arguments, **keywords)
        finally:
            self.__enter__()

    def handle(
        self, function: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        if self.escape and function is not stop_gradient:
            self.escape.admit((*arguments, *keywords.values()))
        return self.handlers[function](self, *arguments, **keywords)

    def see(self, work: watching.Work) -> None:
        """The function gives a device work that no primitive has accounted for."""
        if self.escape and work.kind == "upload":
            raise self.escape.error()

    def let_out(self, cause: str, hint: str) -> None:
        """A value that has a derivative is about to leave. It is an error if that comes back."""
        if not self.escape:
            self.escape = Escape(cause, hint, users_frames(self._caller), self.is_active)

    def forbid(self, values: Iterable[object]) -> None:
        if self.is_active_anywhere(*values):
            refuse_other_thread()

    def close(self, *, is_kept: bool) -> None:
        """The function has ended. If the tape `is_kept`, others may now change what it read."""
        for cell in list(self.cells.values()):
            if is_kept:
                cell.overwrite()
            cell.forget_readers()
            cell.owner = cell.snapshot = cell.view = None
        self.cells.clear()
        self._snapshots.clear()
        self.launches.clear()
        self.chains.clear()
        self.escape = None
        self._slabs.close()

    # Questions

    def cell_of(self, x: object) -> Cell | None:
        return self.cells.get(id(x._buffer)) if isinstance(x, Array) else None

    def is_tracked(self, *values: object) -> bool:
        for x in values:
            if isinstance(x, Array) and (cell := self.cells.get(id(x._buffer))) and cell.is_tracked:
                return True
        return False

    def is_active(self, *values: object) -> bool:
        for x in values:
            if isinstance(x, Array) and (cell := self.cells.get(id(x._buffer))) and cell.is_active:
                return True
        return False

    def is_number(self, x: object) -> bool:
        return bool((cell := self.cell_of(x)) and cell.is_number and not getattr(x, "shape", 1))

    def is_steep(self, x: object) -> bool:
        """See `roots.py`."""
        return isinstance(x, Array) and x._buffer in self._steep

    def mark_steep(self, x: Array) -> None:
        self.has_roots = True
        self._steep.add(x._buffer)

    def passed_on(self, source: object, result: T) -> T:
        """`result`, which is steep if `source` is."""
        if self.has_roots and self.is_steep(source) and isinstance(result, Array):
            self.mark_steep(result)
        return result

    def mark_number(self, x: Array) -> None:
        self._cell(x).is_number = self.has_numbers = True

    @property
    def has_shared(self) -> bool:
        """Whether NumPy may reach an active buffer."""
        return bool(self._shared)

    def whole(self, x: Array) -> Array:
        """All the numbers in the buffer of `x`."""
        return Cell(form_of(x), x._buffer.size, self._slabs).flat(x._buffer)

    def place_of(self, x: Array) -> CellView | None:
        """Where `x` is, if it is active."""
        cell = self.cell_of(x)
        return self._place(cell, x) if cell and cell.is_active else None

    # Steps

    def defer(
        self, describe: Any, fixed: tuple[Any, ...], operands: Sequence[Any], out: Any = None
    ) -> Array | None:
        """The result of a pure operation, if that is put off. See `segments.py`."""
        return None

    def may_gather(self, source: Array, indices: Sequence[Array], axes: Sequence[int]) -> bool:
        """Whether a gather along these axes may be put off."""
        return False

    def stop_deferring(self) -> None:
        """Do what has been put off, and put off no more."""

    def apply(self, operation: Operation, *values: Any) -> Any:
        """Run an operation, and note it if it takes anything that is tracked."""
        written = [values[k] for k in operation.writes]
        if self.is_tracked(*values) and (
            not written or self.is_active(*values) or not any(map(_is_shared, written))
        ):
            return self.outside(self.note, operation, values)
        return self.untraced(written, operation.run, *values)

    def adopt(self, x: Array, remake: Callable[[], Array]) -> None:
        """Track a new array, which is constant."""
        if self.tape:
            step = Step(NonDifferentiable(remake), [], False)
            step.results = [self._made(x, False, len(self.tape.steps))]
            self.tape.append(step, 0, self._live)

    def untraced(
        self, written: Sequence[Array], function: Callable[..., T], /, *arguments: Any
    ) -> T:
        """Make a call that takes nothing active, and that the tape will not repeat."""
        for x in written:
            self.release(x._buffer)
        for x in arguments if self._shared else ():
            if isinstance(x, Array):
                self._require_apart(x._buffer)
        return self.outside(function, *arguments)

    def release(self, buffer: Buffer) -> None:
        """Something that the tape cannot repeat may write to this buffer, which is not active."""
        self.chains.clear()
        if cell := self.cells.pop(id(buffer), None):
            self.outside(cell.overwrite)
            cell.owner = cell.view = None

    def note(self, operation: Operation, values: Sequence[Any], is_input: bool = False) -> Any:
        """Run an operation, and track what it makes or changes. The trace must have stepped aside.

        The result of one that `is_input` is active.
        """
        cells, tape = self.cells, self.tape
        for k in operation.writes:
            self.chains.clear()
            if not ((cell := cells.get(id(values[k]._buffer))) and cell.is_tracked):
                self._track(values[k])
        position = len(tape.steps) if tape else 0
        operands, is_active = list(values), is_input
        for k, x in enumerate(values):
            if isinstance(x, Array):
                if (cell := cells.get(id(x._buffer))) and cell.is_tracked:
                    operands[k], cell.last = self._place(cell, x), position
                    is_active |= cell.is_active
                else:
                    operands[k] = self._constant(x)
        is_active &= operation.is_differentiable
        for k in operation.writes if is_active else ():
            if operands[k].form.is_inexact and not operands[k].is_active:
                self._activate(operands, k, values[k]._buffer)
        step = Step(operation, operands, is_active)
        keeps = tape is not None and tape.keeps
        weight = step.before(values, keeps)
        tangents: Sequence[Array | None]
        if tape or not is_active:
            result, tangents = operation.run(*values), ()
        else:
            result, tangents = operation.forward(self.tangents, operands, values)
        if result is not None:
            results = arrays_in(result)
            step.results = [
                self._made(results[k], is_active and k not in operation.constant_results, position)
                for k in range(len(results) - operation.residuals)
            ]
            weight += step.after(results, keeps)
            if tangents:
                step.give(tangents, self.tangents)
        if tape:
            tape.append(step, weight, self._live)
        return result

    def _place(self, cell: Cell, x: Array) -> CellView:
        if (view := cell.view) and view.form.key == x._form and view.offset == x._offset:
            return view
        form = cell.form if x._form == cell.form.key else form_of(x)
        if cell.is_active and form.part is not cell.form.part:
            _refuse_bits(cell, form)
        view = CellView(cell, form, x._offset)
        cell.view = view if cell.is_active else None
        return view

    def _activate(self, operands: list[Any], k: int, buffer: Buffer) -> None:
        cell = operands[k].cell
        if operands[k].form.part is not cell.part:
            _refuse_bits(cell, operands[k].form)
        if sharing.is_shared(buffer):
            self._require_apart(buffer)
            require_out_of_reach(buffer, users_frames(self._caller))
            self._shared.add(buffer)
        cell.is_active = True
        for place in operands:
            if type(place) is CellView and place.cell is cell:
                place.is_active = True

    def _cell(self, x: Array) -> Cell:
        key = id(buffer := x._buffer)
        if not (cell := self.cells.get(key)):
            cell = self.cells[key] = Cell(form_of(x), buffer.size, self._slabs)
            cell.owner = weakref.ref(buffer, functools.partial(self._freed, key))
        return cell

    def _freed(self, key: int, _: object) -> None:
        if cell := self.cells.pop(key, None):
            cell.owner = cell.snapshot = cell.view = None
            self.tangents.drop(cell)

    def _made(self, x: Array, is_active: bool, position: int) -> CellView:
        cell = self._cell(x)
        cell.is_tracked, cell.last = True, position
        cell.is_active, cell.view = is_active and cell.form.is_inexact, None
        return CellView(cell, cell.form, x._offset)

    def _track(self, x: Array) -> None:
        """`x` is about to be written by a step, which a replay must find as it is now."""
        cell = self._cell(x)
        cell.form = form_of(x)
        flat = cell.flat(x._buffer)
        step = Step(NonDifferentiable(Array.copy), [self._constant(flat)], False)
        cell.overwrite()
        step.results, cell.is_tracked = [CellView(cell, form_of(flat), 0)], True
        if self.tape:
            self.tape.append(step, 0, self._live)

    def _live(self) -> dict[Cell, Buffer]:
        state = {}
        for cell in list(self.cells.values()):
            if cell.is_tracked and cell.owner and (buffer := cell.owner()):  # type: ignore[operator]
                if cell.snapshot is None:
                    cell.snapshot = cell.flat(buffer).copy()
                state[cell] = cell.snapshot._buffer
        return state

    # Constants

    def _constant(self, x: Array) -> Saved:
        """Nothing tells of a write by NumPy, so what that can reach is copied whenever it differs
        from its last copy.
        """
        form = form_of(x)
        if not (form.device.is_host and sharing.is_shared(x._buffer)):
            return self._cell(x).save(x, form) if self.tape else Saved(x, 0, 0)
        self._require_apart(x._buffer)
        if not (self.tape and x.size):
            return Saved(x, 0, 0)
        saved, size = self._snapshots.get(x._words), form.high - form.low
        start = x._buffer.address + x._offset + form.low
        if not saved or _memcmp(saved.array._buffer.address, start, size):
            if self.outer and self.outer.is_active_anywhere(x):
                return Saved(x.copy(), 0, 0)
            copy = form.at(form.device.allocate(size), -form.low, True)
            source = Pointer(x._buffer, x._offset + form.low)
            form.device.copy(Pointer(copy._buffer), source, size)
            saved = self._snapshots[x._words] = Saved(copy, 0, 0)
        return saved

    def is_active_anywhere(self, *values: object) -> bool:
        return any(trace.is_active(*values) for trace in self.nest())

    def nest(self) -> Iterator[Trace]:
        """This trace, and those around it."""
        yield self
        yield from self.outer.nest() if self.outer else ()

    def _require_apart(self, buffer: Buffer) -> None:
        if any(own is not buffer and buffers_overlap(own, buffer) for own in self._shared):
            refuse(
                "this array shares NumPy's memory with another, which holds a value that has a "
                "derivative",
                "use that array or views of it, or make it with `wz.array`, which copies",
            )

    def require_unchanged(self) -> None:
        """The way back compiles kernels again, which must read of the host what they did."""
        for name, guards in self.guards.values():
            if changed := [guard for guard in guards if not guard.holds()]:
                key = changed[0].key
                what = f"`{key}`" if isinstance(key, str) and key != "cell_contents" else "a value"
                refuse(
                    f"`{name}` captures {what}, which has changed since it ran",
                    "pass that as an argument",
                )


def _is_shared(x: Array) -> bool:
    return sharing.is_shared(x._buffer)


def _refuse_bits(cell: Cell, form: Form) -> NoReturn:
    refuse(
        f"the bits of {cell.part} are taken as {form.dtype}, which has no derivative",
        "use `wz.stop_gradient`, or `wz.custom_jvp`",
    )


class _Watcher(watching.Watcher):
    """Sees the work that no primitive has accounted for."""

    def admit(self, work: watching.Work) -> None:
        given = work.arguments
        if work.kind == "call" and get_ident() in tracers:
            refuse(
                f"a derivative cannot follow what `{given[0]}` does to arrays",
                "do that outside the function that is differentiated",
            )
        words = given[0].arguments if given and isinstance(given[0], Launch) else given
        for thread, innermost in list(tracers.items()):
            assert isinstance(innermost, Trace)
            for trace in innermost.nest() if thread == get_ident() else ():
                trace.see(work)
            for buffer in [word.buffer for word in words if isinstance(word, Pointer)]:
                cells = [trace.cells.get(id(buffer)) for trace in innermost.nest()]
                if any(cell and cell.is_active for cell in cells):
                    if thread != get_ident():
                        refuse_other_thread()
                    refuse(
                        "this work takes a value that has a derivative, but has none itself",
                        "use `wz.stop_gradient`, or `wz.custom_vjp`",
                    )
                if thread == get_ident() and work.kind != "download" and any(cells):
                    _release_everywhere(innermost, buffer)


def _release_everywhere(trace: Trace, buffer: Buffer) -> None:
    trace.release(buffer)
    if trace.outer:
        trace.outside(_release_everywhere, trace.outer, buffer)


_WATCHER = _Watcher()
