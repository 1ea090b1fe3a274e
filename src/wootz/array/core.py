"""`wz.Array`."""

from __future__ import annotations

import functools
import math
import operator
import struct
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

import wootz
from wootz.array import layouts
from wootz.array.dlpack_export import Exportable
from wootz.array.layouts import StridedLayout
from wootz.array.memo import remember
from wootz.array.namespace import functions
from wootz.array.operators import Operators
from wootz.array.precision import read_dtype
from wootz.dtypes import DType, as_dtype, real_part
from wootz.language.tracing import primitive
from wootz.numpy.dispatch import Axes, DTypeLike
from wootz.runtime import registry, view
from wootz.runtime.base import Buffer, Device
from wootz.runtime.registry import DeviceLike
from wootz.runtime.view import Strided, is_addressable

FORMAT_VERSION = 1
MAX_AXES = 64
API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12")

_SPARSE = 4


class Array(Exportable, Operators):
    """An array in a device's memory. Make one with `wz.asarray`, `wz.zeros` and the like.

    Work on it is queued; reading its elements waits, and raises a kernel's fault if there was one.
    Slices are views, and as in NumPy one element is a copy.
    """

    __slots__ = ("_form", "_pending")

    def __init__(
        self,
        buffer: Buffer,
        offset: int,
        dtype: DType,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
        writable: bool = True,
    ) -> None:
        super().__init__(buffer, offset, dtype, shape, strides, writable)
        self._form = _form(self._words, getattr(buffer, "storage", None))

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis."""
        return self._shape

    @property
    def strides(self) -> tuple[int, ...]:
        """In bytes, as NumPy's."""
        return self._strides

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self._shape)

    @property
    def itemsize(self) -> int:
        """The bytes in one element."""
        return self._dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes in all the elements."""
        return self.size * self.itemsize

    @property
    def device(self) -> Device:
        """The device whose memory it is in."""
        return self._buffer.device

    @property
    def storage(self) -> str | None:
        """On Metal, "shared" or "private"; elsewhere `None`."""
        return getattr(self._buffer, "storage", None)

    # Views

    @property
    def _layout(self) -> StridedLayout:
        return StridedLayout(self._offset, self._shape, self._strides)

    def _viewed(
        self, layout: StridedLayout, dtype: DType | None = None, *, writable: bool = True
    ) -> Array:
        offset, shape, strides = layout
        key = self._form, dtype or self._dtype, shape, strides
        if not (template := _templates.get(key)):
            remember(_templates, key, template := Template(self.device, *key[1:], self.storage))
        return self._seen(template, offset, writable)

    def _template(self) -> Template:
        return Template(self.device, self._dtype, self._shape, self._strides, self.storage)

    def _seen(self, template: Template, offset: int, writable: bool) -> Array:
        return template.at(self._buffer, offset, writable and self._writable)

    @property
    def T(self) -> Array:
        """The view with the axes reversed."""
        return self._viewed(StridedLayout(self._offset, self._shape[::-1], self._strides[::-1]))

    @property
    def mT(self) -> Array:
        """The view with the last two axes exchanged."""
        return _call("matrix_transpose", self)

    @property
    def real(self) -> Array:
        """The view of the real parts."""
        return self._viewed(self._layout, real_part(self._dtype))

    @real.setter
    def real(self, value: object) -> None:
        self.real[...] = value

    @property
    def imag(self) -> Array:
        """The view of the imaginary parts. Those of a real array are read-only zeros."""
        if self._dtype.kind != "c":
            zero = from_host(np.zeros((), self._dtype.dtype), self.device, self.storage)
            return _call("broadcast_to", zero, self._shape)
        shifted = self._layout._replace(offset=self._offset + self.itemsize // 2)
        return self._viewed(shifted, real_part(self._dtype))

    @imag.setter
    def imag(self, value: object) -> None:
        self.imag[...] = value

    def reshape(self, *shape: object, order: str = "C", copy: bool | None = None) -> Array:
        """The elements in another shape: a view if one can reach them, and else a copy."""
        sizes = shape[0] if len(shape) == 1 else shape
        if order == "C" and copy is None:
            return _call("reshape", self, sizes)
        return _call("reshape", self, sizes, order, copy=copy)

    def transpose(self, *axes: Axes) -> Array:
        """The view with the axes in this order; by default, reversed."""
        is_one = len(axes) == 1 and not isinstance(axes[0], int)
        return _call("transpose", self, axes[0] if is_one else axes) if axes else self.T

    def view(self, dtype: DTypeLike = None) -> Array:
        """The same memory as elements of `dtype`. If their size differs, so does the last axis."""
        element = self._dtype if dtype is None else as_dtype(dtype)
        layout = layouts.retyped(self._layout, self.itemsize, element.itemsize)
        retyped = self._viewed(layout, element)
        if not is_addressable(retyped):
            raise ValueError(f"this view's elements do not lie on the boundaries of {element}")
        return retyped

    def __getitem__(self, key: object) -> Array:
        layout = layouts.indexed((self._offset, self._shape, self._strides), key)
        if not layout:
            return _call("gather", self, key)
        keys = key if isinstance(key, tuple) else (key,)
        is_element = not layout.shape and not any(item is ... for item in keys)
        return self._viewed(layout).copy() if is_element else self._viewed(layout)

    def __setitem__(self, key: object, value: object) -> None:
        if not self._writable:
            raise ValueError("assignment destination is read-only")
        if layout := layouts.indexed(self._layout, key):
            functions["assign"](self._viewed(layout), value)
        else:
            functions["scatter"](self, key, value)

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("a 0-d array has no length")
        return self._shape[0]

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    # Copies

    def astype(
        self, dtype: DTypeLike, *, copy: bool = True, device: DeviceLike | None = None
    ) -> Array:
        """The elements converted to `dtype`, in a new array unless `copy` is false and they are."""
        moved = self if device is None else self.to_device(device)
        element = read_dtype(dtype, moved.device)
        if element is self._dtype and (moved is not self or not copy):
            return moved
        return _call("converted", moved, element)

    def copy(self) -> Array:
        """The elements in a new row-major array."""
        return _call("converted", self, self._dtype)

    def flatten(self) -> Array:
        """A copy of the elements along one axis."""
        return self.reshape(-1, copy=True)

    def fill(self, value: object) -> None:
        """Set every element to `value`."""
        self[...] = value

    def sort(self, axis: int = -1) -> None:
        """Sort in place."""
        self[...] = _call("sort", self, axis=axis)

    def to_device(
        self, device: DeviceLike, /, *, storage: str | None = None, stream: None = None
    ) -> Array:
        """The array on `device`: itself if it is there already, and else a copy."""
        if stream is not None:
            raise ValueError("a device has one queue, so `stream` must be None")
        target = self.device if device == self.device else registry.device(device)
        if target is self.device and storage in (None, self.storage):
            return self
        return self._moved(target, storage)

    @primitive
    def _moved(self, device: Device, storage: str | None) -> Array:
        return from_host(self.__array__(), device, storage)

    @primitive
    def numpy(self) -> NDArray[Any]:
        """A copy of the elements on the host."""
        self.device.synchronize()
        if self.device.is_host:
            return view.as_numpy(self).copy()
        low, high = view.extent(self._shape, self._strides, self.itemsize)
        is_sparse = high - low > _SPARSE * self.nbytes + (1 << 20)
        return np.require(view.download(self.copy() if is_sparse else self), requirements="C")

    @primitive
    def __array__(self, dtype: DTypeLike = None, copy: bool | None = None) -> NDArray[Any]:
        if self.device.is_host:
            exported = self._exported()
            self.device.synchronize()
            return np.array(view.as_numpy(exported), dtype, copy=copy)
        if copy is False:
            raise ValueError(f"an array on {self.device} cannot reach NumPy without a copy")
        return np.asarray(self.numpy(), dtype)

    def item(self, *index: object) -> Any:
        """As a Python number: the only element, or that at a flat index or one for each axis."""
        if len(index) == 1 and not isinstance(index[0], tuple):
            return self.reshape(-1)[index[0], ...].item()
        return (
            self[index[0] if len(index) == 1 else index].item()
            if index
            else self._single(ValueError)
        )

    def _single(self, error: type[Exception]) -> Any:
        if self.size != 1:
            raise error(f"an array of shape {self._shape} is not a single number")
        return self.numpy().item()

    def tolist(self) -> Any:
        """The elements as nested lists of Python's numbers."""
        return self.numpy().tolist()

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(
                f"the truth value of an array of shape {self._shape} is ambiguous; "
                "use `.any()` or `.all()`"
            )
        return bool(self.item())

    def __int__(self) -> int:
        return int(self._single(TypeError))

    def __float__(self) -> float:
        return float(self._single(TypeError))

    def __complex__(self) -> complex:
        return complex(self._single(TypeError))

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(self._single(TypeError), ndigits)

    def __index__(self) -> int:
        if self._shape or not self._dtype.is_integer:
            raise TypeError("only a 0-d integer array can be an index")
        return operator.index(self.item())

    def __repr__(self) -> str:
        elements = functions["elements_as_text"](self, separator=", ", prefix="Array(")
        is_hidden = "..." in elements or (not self.size and self.ndim > 1)
        shape = f"shape={self._shape}, " * is_hidden
        return f"Array({elements}, {shape}dtype={self._dtype}, device={self.device.name!r})"

    def __str__(self) -> str:
        return str(functions["elements_as_text"](self) if self._shape else self.numpy())

    def __format__(self, spec: str) -> str:
        return format(self._single(TypeError), spec) if spec else str(self)

    def __copy__(self) -> Array:
        return self.copy()

    def __deepcopy__(self, memo: dict[int, object]) -> Array:
        return self.copy()

    def __reduce__(self) -> tuple[object, ...]:
        data = self.numpy().tobytes()
        return restore, (
            FORMAT_VERSION,
            self._dtype.name,
            self._shape,
            data,
            self.device.name,
            self.storage,
        )

    # Other libraries

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version not in (None, *API_VERSIONS):
            raise ValueError(
                f"Wootz follows the array API up to {API_VERSIONS[-1]}, not {api_version!r}"
            )
        return wootz

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, /, *inputs: object, **options: object
    ) -> object:
        return functions["call_ufunc"](ufunc, method, *inputs, **options)

    def __array_function__(
        self, function: Any, types: object, arguments: object, keywords: dict[str, object]
    ) -> object:
        return functions["call_function"](function, arguments, keywords)


def _call(name: str, /, *arguments: object, **keywords: object) -> Array:
    result: Array = functions[name](*arguments, **keywords)
    return result


def _form(words: bytes, storage: str | None) -> bytes:
    """All about an array but where it lies and whether it is writable, as a key."""
    return words[:8] + words[24:] + b"p" * (storage == "private")


class Template:
    """Makes arrays of one form, several times as fast as their class does."""

    __slots__ = (
        "_allocate",
        "_bytes",
        "_dtype",
        "_form",
        "_kind",
        "_shape",
        "_sizes",
        "_storage",
        "_strides",
    )

    def __init__(
        self,
        device: Device,
        dtype: DType,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
        storage: str | None = None,
    ) -> None:
        words = view.words(device, dtype, True, 0, shape, strides)
        self._kind, self._sizes, self._form = words[:8], words[24:], _form(words, storage)
        self._dtype, self._shape, self._strides = dtype, shape, strides
        self._allocate, self._storage = device.allocate, storage
        self._bytes = math.prod(shape) * dtype.itemsize

    @staticmethod
    @functools.lru_cache(1024)
    def packed(
        device: Device, dtype: DType, shape: tuple[int, ...], storage: str | None
    ) -> Template:
        if min(shape, default=0) < 0 or len(shape) > MAX_AXES:
            raise ValueError(
                f"{shape} is no shape: sizes cannot be negative, and {MAX_AXES} axes are the most"
            )
        if math.prod(max(size, 1) for size in shape) * dtype.itemsize >= 1 << 62:
            raise MemoryError(f"no device has room for an array of shape {shape}")
        return Template(device, dtype, shape, view.row_major(shape, dtype.itemsize), storage)

    def new(self) -> Array:
        """An array in new memory. The template must be packed."""
        return self.at(self._allocate(self._bytes, self._storage), 0, True)

    def at(self, buffer: Buffer, offset: int, writable: bool) -> Array:
        array = _blank(Array)
        array._buffer, array._offset, array._writable = buffer, offset, writable
        array._dtype, array._shape, array._strides = self._dtype, self._shape, self._strides
        array._words = _head(self._kind, writable, buffer.address + offset) + self._sizes
        array._form = self._form
        return array

    def over(self, other: Array) -> Strided:
        """A view, for a kernel only, that starts where `other` does."""
        seen = _blank(Strided)
        seen._buffer, seen._offset, seen._writable = other._buffer, other._offset, other._writable
        seen._dtype, seen._shape, seen._strides = self._dtype, self._shape, self._strides
        seen._words = self._kind + other._words[8:24] + self._sizes
        return seen


_templates: dict[object, Template] = {}
_blank = object.__new__
_head = struct.Struct("8sqQ").pack


def allocate(
    shape: tuple[int, ...], dtype: DType, device: Device, storage: str | None = None
) -> Array:
    """A row-major array that holds anything."""
    return Template.packed(device, dtype, shape, storage).new()


def from_host(data: NDArray[Any], device: Device, storage: str | None = None) -> Array:
    """A copy of `data` on `device`."""
    array = allocate(data.shape, as_dtype(data.dtype), device, storage)
    if data.size:
        device.upload(array._pointer, np.ascontiguousarray(data).reshape(-1).view(np.uint8))
    return array


def restore(version: int, *content: Any) -> Array:
    """Unpickle an array: on its own device if this machine has that, and else on the CPU.

    Pickles name this function, so it must keep its name and read every version.
    """
    if version > FORMAT_VERSION:
        raise ValueError(
            f"this array was pickled in format {version}, by a newer Wootz; upgrade to read it"
        )
    dtype, shape, data, name, storage = content
    device = registry.device_or_cpu(name)
    storage = None if device.is_host else storage
    return from_host(np.frombuffer(data, as_dtype(dtype).dtype).reshape(shape), device, storage)
