"""Strided views of device memory."""

from __future__ import annotations

import ctypes
import functools
import math
import struct
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from wootz import dtypes
from wootz.dtypes import DType
from wootz.runtime.base import Buffer, Device, Pointer
from wootz.subclasses import require_plain

S = TypeVar("S", bound="Strided")

_CODES = {dtype: code for code, dtype in enumerate(dtypes.ALL)}


class Strided:
    """Elements of one type in a buffer, which it keeps alive. `offset` and `strides` count bytes.

    `_words` repeats all this for the native dispatcher: `kind(...)`, whether it is writable, the
    address, the sizes and the strides.
    """

    __slots__ = (
        "__weakref__",
        "_buffer",
        "_dtype",
        "_offset",
        "_shape",
        "_strides",
        "_words",
        "_writable",
    )

    def __init__(
        self,
        buffer: Buffer,
        offset: int,
        dtype: DType,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
        writable: bool = True,
    ) -> None:
        self._buffer = buffer
        self._offset = offset
        self._dtype = dtype
        self._shape = shape
        self._strides = strides
        self._writable = writable
        self._words = words(buffer.device, dtype, writable, buffer.address + offset, shape, strides)

    @property
    def _pointer(self) -> Pointer:
        return Pointer(self._buffer, self._offset)


def words(
    device: Device,
    dtype: DType,
    writable: bool,
    address: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
) -> bytes:
    head = kind(device, dtype, len(shape)), writable, address
    return struct.pack(f"qqQ{2 * len(shape)}q", *head, *shape, *strides)


def kind(device: Device, dtype: DType, ndim: int) -> int:
    """One word that tells apart devices, element types and ranks."""
    return (id(device) % (1 << 47) << 12) + (ndim << 5) + _CODES[dtype]


def row_major(shape: Sequence[int], itemsize: int) -> tuple[int, ...]:
    strides = []
    for size in reversed(shape):
        strides.append(itemsize)
        itemsize *= max(size, 1)
    return tuple(reversed(strides))


@functools.lru_cache(1024)
def is_row_major(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> bool:
    axes = zip(shape, strides, row_major(shape, itemsize), strict=True)
    return not math.prod(shape) or all(size == 1 or own == packed for size, own, packed in axes)


def extent(shape: Sequence[int], strides: Sequence[int], itemsize: int) -> tuple[int, int]:
    """The bytes that a view spans, from and to, counted from its first element."""
    if 0 in shape:
        return 0, 0
    reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    return sum(min(n, 0) for n in reaches), sum(max(n, 0) for n in reaches) + itemsize


def view_of_numpy(cls: type[S], cpu: Device, array: NDArray[Any]) -> S:
    """A view that shares a NumPy array's memory."""
    if type(array) is not np.ndarray:
        require_plain(array)
    dtype = dtypes.as_dtype(array.dtype)
    low, high = extent(array.shape, array.strides, array.itemsize)
    buffer = cpu.borrow(array.ctypes.data + low, high - low, array)
    return cls(buffer, -low, dtype, array.shape, array.strides, array.flags.writeable)


def is_addressable(view: Strided) -> bool:
    """Whether every element lies where a kernel can reach it by a whole index."""
    itemsize, start = view._dtype.itemsize, view._buffer.address + view._offset
    part = dtypes.real_part(view._dtype).itemsize
    return not (start % part or any(stride % itemsize for stride in view._strides))


def as_numpy(view: Strided) -> NDArray[Any]:
    """A NumPy array that shares the memory of a view on the CPU."""
    low, high = extent(view._shape, view._strides, view._dtype.itemsize)
    start = view._buffer.address + view._offset + low
    memory: Any = (ctypes.c_char * (high - low)).from_address(start)
    memory.owner = view._buffer
    array = np.ndarray(
        view._shape, view._dtype.dtype, memory if high else None, -low, view._strides
    )
    array.flags.writeable = view._writable
    return array


def download(view: Strided) -> NDArray[Any]:
    """The elements of a view on any device, in new host memory with the view's own strides."""
    low, high = extent(view._shape, view._strides, view._dtype.itemsize)
    if not high:
        return np.empty(view._shape, view._dtype.dtype)
    memory = np.empty(high - low, np.uint8)
    view._buffer.device.download(memory, Pointer(view._buffer, view._offset + low))
    return np.ndarray(view._shape, view._dtype.dtype, memory, -low, view._strides)


def span(view: Strided) -> tuple[int, int]:
    """The addresses that a view spans, from and to."""
    start = view._buffer.address + view._offset
    low, high = extent(view._shape, view._strides, view._dtype.itemsize)
    return start + low, start + high


def buffers_overlap(a: Buffer, b: Buffer) -> bool:
    return a.address < b.address + b.size and b.address < a.address + a.size


def overlap(a: Strided, b: Strided) -> bool:
    """Whether two views on one device may share memory."""
    if not buffers_overlap(a._buffer, b._buffer):
        return False
    (a_low, a_high), (b_low, b_high) = span(a), span(b)
    return max(a_low, b_low) < min(a_high, b_high)
