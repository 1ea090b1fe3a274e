"""The derivatives of a program's buffers.

A buffer's shadow has its layout, so the derivative of a view is the same view of the shadow, and
views need no rules. A shadow that is zero has no memory. The first term of a sum becomes the shadow
without a copy, and since others may hold that term too, it is copied before it is changed.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator

from wootz.array.algorithms.statistics import reduce
from wootz.array.core import Array, allocate
from wootz.array.layouts import StridedLayout
from wootz.array.views import reshape
from wootz.autodiff.cells import Cell, CellView, Form
from wootz.language.tracing import tracers
from wootz.runtime.base import Buffer


def zeros(form: Form) -> Array:
    return _zeroed(allocate(form.shape, form.dtype, form.device, form.storage))


def _zeroed(x: Array) -> Array:
    if x.size:
        x.device.fill(x._pointer, 0, x.nbytes)
    return x


class BufferShadows:
    def __init__(self) -> None:
        self.buffers: dict[Cell, Buffer] = {}
        self._borrowed: set[Cell] = set()
        self._scratch: dict[tuple[Form, int], Array] = {}

    def get(self, place: CellView) -> Array | None:
        """The derivative, to be read at once; `None` for zeros."""
        buffer = self.buffers.get(place.cell)
        return None if buffer is None else place.within(buffer)

    def drop(self, cell: Cell) -> None:
        self.buffers.pop(cell, None)
        self._borrowed.discard(cell)

    def share(self, cell: Cell, others: Iterable[Array | None]) -> None:
        """If one of these is the cell's shadow, that must be copied before it is changed."""
        if any(x is not None and x._buffer is self.buffers[cell] for x in others):
            self._borrowed.add(cell)

    def take(self, place: CellView) -> Array | None:
        """The derivative, which is left zero."""
        if (found := self.get(place)) is None or place.is_whole:
            self.drop(place.cell)
            return found
        taken = found.copy()
        if place.form.is_packed and not tracers:
            _zeroed(self.view(place))
        else:
            self.view(place)[...] = 0
        return taken

    def view(self, place: CellView) -> Array:
        """The derivative, to be changed in place."""
        cell = place.cell
        if (buffer := self.buffers.get(cell)) is None:
            buffer = self.buffers[cell] = _zeroed(cell.template.new())._buffer
        elif cell in self._borrowed:
            buffer = self.buffers[cell] = cell.flat(buffer).copy()._buffer
            self._borrowed.remove(cell)
        return place.within(buffer)

    def renew(self, place: CellView) -> Array:
        """A derivative that holds anything, for a view that is whole."""
        cell = place.cell
        self._borrowed.discard(cell)
        self.buffers[cell] = buffer = cell.form.device.allocate(cell.size, cell.form.storage)
        return place.within(buffer)

    @contextlib.contextmanager
    def adding_to(self, place: CellView) -> Iterator[Array]:
        """An array with an element for each of the view's, even if that is broadcast."""
        if place.form.repeats:
            yield (terms := zeros(place.form))
            self.add(place, terms)
        else:
            yield self.view(place)

    def add(self, place: CellView, term: Array) -> None:
        """Add what came back from an operation, which may have broadcast or converted the view."""
        form, cell = place.form, place.cell
        if term._form != form.key:
            term = fitted(term, form)
        if form.repeats:
            self._add_repeated(place, term)
        elif place.is_whole and (cell not in self.buffers or cell in self._borrowed):
            earlier = self.get(place)
            self._become(place, term if earlier is None else earlier + term, earlier is None)
        elif term.size:
            own = self.view(place)
            own += term

    def _become(self, place: CellView, total: Array, is_borrowed: bool) -> None:
        cell = place.cell
        self._borrowed.discard(cell)
        lies_alike = total._form == place.form.key and total._offset == place.offset
        if lies_alike and total._buffer.size == cell.size:
            self.buffers[cell] = total._buffer
            if is_borrowed:
                self._borrowed.add(cell)
        else:
            self.renew(place)[...] = total

    def _add_repeated(self, place: CellView, term: Array) -> None:
        form = place.form
        axes = tuple(axis for axis, stride in enumerate(form.strides) if not stride)
        total, own = term.sum(axes, keepdims=True), self.view(place)
        own = own._viewed(StridedLayout(own._offset, total.shape, form.strides))
        if Form(own).repeats:
            raise ValueError("an array whose elements overlap has no derivative; pass a copy")
        own += total

    def scratch(self, form: Form, number: int) -> Array:
        """An array of this form that holds anything, and is apart from those of other numbers."""
        if (found := self._scratch.get((form, number))) is None:
            buffer = form.device.allocate(form.high - form.low, form.storage)
            found = self._scratch[form, number] = form.at(buffer, -form.low, True)
        return found


def fitted(term: Array, form: Form) -> Array:
    """The transpose of broadcasting and converting an array of `form` to be like `term`."""
    shape = form.shape
    if term.dtype.kind == "c" and form.dtype.kind != "c":
        term = term.real
    if term.shape != shape:
        own = (1,) * (term.ndim - len(shape)) + shape
        if axes := tuple(k for k in range(term.ndim) if own[k] != term.shape[k]):
            term = reduce(term, "sum", axes, True, None)
        term = reshape(term, shape, True)
    if term.device is not form.device:
        term = term.to_device(form.device)
    return term if term.dtype is form.dtype else term.astype(form.dtype)
