"""What a trace knows of a buffer, and of the views of it that operations take.

Nothing here keeps a buffer alive but a `Saved`, so a value that the way back does not read is freed
when the function drops it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable

from wootz.array.core import Array, Template
from wootz.array.memo import remember
from wootz.dtypes import DType, real_part
from wootz.language.tracing import tracers
from wootz.launch.derivatives.shadows import repeats_elements
from wootz.runtime.base import Buffer
from wootz.runtime.view import extent


class Form:
    """All about a view but where it lies. It spans the bytes from `low` to `high` of its start."""

    def __init__(self, x: Array) -> None:
        self.shape, self.strides, self.dtype = x.shape, x.strides, x.dtype
        self.device, self.storage, self.nbytes = x.device, x.storage, x.nbytes
        self.key, self.part, self.is_inexact = x._form, real_part(x.dtype), x.dtype.kind in "fc"
        self.low, self.high = extent(x.shape, x.strides, x.itemsize)
        self.repeats = repeats_elements(x)
        self.is_packed = x._is_packed
        template = Template(x.device, x.dtype, x.shape, x.strides, x.storage)
        self.at, self.new = template.at, template.new


_ALIGNMENT, _LARGEST_SLAB = 256, 16 << 20
LARGEST_IN_SLAB = 2 << 20
_forms: dict[Hashable, Form] = {}


def form_of(x: Array) -> Form:
    if not (form := _forms.get(x._form)):
        remember(_forms, x._form, form := Form(x))
    return form


class Saved:
    """An array as it was when it was read: the view itself, until something overwrites that.

    One that `is_apart` has memory of its own already, and needs no copy.
    """

    __slots__ = ("array", "high", "is_apart", "low")

    def __init__(self, array: Array, low: int, high: int) -> None:
        self.array, self.low, self.high, self.is_apart = array, low, high, False


class Slabs:
    """Makes the copies that a tape keeps. Many small ones share a large block, which takes one
    allocation and on a CPU few page faults. `spare` gives the bytes that may be idle.
    """

    def __init__(self, spare: Callable[[], int]) -> None:
        self._spare, self._used = spare, 0
        self._slab: Buffer | None = None
        self._home: object = None

    def copy(self, x: Array) -> Array:
        form = form_of(x)
        if tracers or not (form.is_packed and form.nbytes):
            return x.copy()
        copy = self.room(form)
        form.device.copy(copy._pointer, x._pointer, form.nbytes)
        return copy

    def room(self, form: Form) -> Array:
        """An array that holds anything, of a form that is packed."""
        size, slab = form.nbytes + -form.nbytes % _ALIGNMENT, self._slab
        if size > LARGEST_IN_SLAB:
            return form.new()
        if not (
            slab and self._home == (form.device, form.storage) and self._used + size <= slab.size
        ):
            if (spare := min(self._spare(), _LARGEST_SLAB)) < 4 * size:
                return form.new()
            slab = self._slab = form.device.allocate(1 << spare.bit_length() - 1, form.storage)
            self._used, self._home = 0, (form.device, form.storage)
        self._used += size
        return form.at(slab, self._used - size, True)

    def close(self) -> None:
        self._slab, self._spare = None, int


class Cell:
    """One buffer, as numbers of the type `part`.

    It is *tracked* if the tape's steps can make its content again, and *active* if that may depend
    on what the function is differentiated by. One that `is_number` stands for a Python float.
    `readers` are the views that must be copied before they are overwritten. `view` is the last that
    was taken while it was active, which a loop's steps share.
    """

    __slots__ = (
        "counted",
        "form",
        "high",
        "is_active",
        "is_number",
        "is_tracked",
        "last",
        "low",
        "owner",
        "readers",
        "size",
        "slabs",
        "snapshot",
        "version",
        "view",
    )

    owner: object

    def __init__(self, form: Form, size: int, slabs: Slabs) -> None:
        self.slabs = slabs
        self.form, self.size, self.last, self.version = form, size, 0, 0
        self.is_tracked = self.is_active = self.is_number = False
        self.readers: dict[Hashable, Saved] = {}
        self.low, self.high = size, 0
        self.counted: Hashable = None
        self.snapshot: Array | None = None
        self.view: CellView | None = None

    @property
    def part(self) -> DType:
        return self.form.part

    @property
    def template(self) -> Template:
        """That of all the buffer's numbers, along one axis."""
        form = self.form
        count = self.size // form.part.itemsize
        return Template.packed(form.device, form.part, (count,), form.storage)

    def flat(self, buffer: Buffer) -> Array:
        return self.template.at(buffer, 0, True)

    def save(self, x: Array, form: Form) -> Saved:
        key = x._offset, form
        if not (saved := self.readers.get(key)):
            saved = self.readers[key] = Saved(x, x._offset + form.low, x._offset + form.high)
            if saved.low < self.low:
                self.low = saved.low
            if saved.high > self.high:
                self.high = saved.high
        return saved

    def overwrite(self, low: float = 0, high: float = math.inf) -> None:
        """Call this before these bytes change."""
        self.counted = self.snapshot = None
        self.version += 1
        if self.readers and low < self.high and self.low < high:
            for key, saved in list(self.readers.items()):
                if low < saved.high and saved.low < high:
                    saved.array = saved.array if saved.is_apart else self.slabs.copy(saved.array)
                    del self.readers[key]
            if not self.readers:
                self.forget_readers()

    def forget_readers(self) -> None:
        self.readers.clear()
        self.low, self.high = self.size, 0


class CellView:
    """A view of a tracked cell. To a rule it stands for an array whose elements were not saved."""

    __slots__ = ("cell", "form", "is_active", "offset")

    def __init__(self, cell: Cell, form: Form, offset: int) -> None:
        self.cell, self.form, self.offset, self.is_active = cell, form, offset, cell.is_active

    @property
    def shape(self) -> tuple[int, ...]:
        return self.form.shape

    @property
    def ndim(self) -> int:
        return len(self.form.shape)

    @property
    def dtype(self) -> DType:
        return self.form.dtype

    @property
    def is_whole(self) -> bool:
        """Whether it has each of its cell's numbers, once."""
        return self.form.nbytes == self.cell.size and not self.form.repeats

    def within(self, buffer: Buffer, start: int = 0) -> Array:
        """The same view of a copy of the buffer, which lies at `start` in another."""
        return self.form.at(buffer, start + self.offset, True)

    def overwrite(self) -> None:
        self.cell.overwrite(self.offset + self.form.low, self.offset + self.form.high)
