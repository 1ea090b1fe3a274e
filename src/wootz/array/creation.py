"""Makes a `wz.Array` of other data, or of one value."""

from __future__ import annotations

import array as typed
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wootz.array.core import Array, Template, allocate, from_host
from wootz.array.namespace import functions
from wootz.array.precision import held, read_dtype
from wootz.dtypes import DType, as_dtype
from wootz.language.tracing import primitive
from wootz.numpy.dispatch import DTypeLike
from wootz.places import moved_from
from wootz.provenance import host_only
from wootz.runtime import dlpack, registry, sharing, watching
from wootz.runtime.base import Device
from wootz.runtime.registry import DeviceLike
from wootz.runtime.view import as_numpy, is_addressable, view_of_numpy
from wootz.subclasses import require_plain


@host_only
def asarray(
    obj: object,
    /,
    dtype: DTypeLike = None,
    *,
    device: DeviceLike | None = None,
    copy: bool | None = None,
    storage: str | None = None,
) -> Array:
    """`obj` as an array. It shares memory with `obj` where it can, unless `copy` is true.

    An array that is on a GPU stays there by default; anything else goes to the default device.
    """
    if not isinstance(obj, Array | np.ndarray) and hasattr(type(obj), "__dlpack__"):
        obj, device = _borrowed(obj, device)
    elif isinstance(obj, list | tuple) and obj and isinstance(obj[0], Array) and copy is not False:
        obj = functions["stack"](obj)
    if isinstance(obj, Array):
        moved = obj.to_device(device or obj.device, storage=storage)
        element = None if dtype is None else read_dtype(dtype, moved.device)
        result = moved.astype(element or obj.dtype, copy=bool(copy) and moved is obj)
        is_shared = result is obj
    else:
        target = registry.device(device)
        element = None if dtype is None else read_dtype(dtype, target)
        data, is_shared = _on_host(obj, element, target)
        if copy is None and not is_shared and watching.watchers:
            copy = True  # A replay must make it anew too.
        result, is_copy = imported(data, target, storage, bool(copy))
        if is_copy:
            is_shared = False
        elif is_shared or not isinstance(obj, np.ndarray | list | tuple | int | float):
            sharing.share(result._buffer)
    if copy is False and not is_shared and result.size:
        raise ValueError("`copy` is false, but this array cannot be made without a copy")
    return result


@primitive
def imported(
    data: NDArray[Any], device: Device, storage: str | None, copy: bool
) -> tuple[Array, bool]:
    """`data` on `device`, and whether that is a copy."""
    result = view_of_numpy(Array, registry.device("cpu"), data)
    if copy or storage or device is not result.device or not is_addressable(result):
        return from_host(data, device, storage), True
    return result, False


def _borrowed(producer: object, device: DeviceLike | None) -> tuple[Any, DeviceLike | None]:
    """Another library's memory, as an `Array` or on the host as NumPy's; and where it is wanted."""
    array = dlpack.borrow(producer, Array, device, is_kept=True)
    sharing.share(array._buffer)
    device = device or ("metal" if dlpack.is_on_metal(producer) else None)
    return as_numpy(array) if array.device.name == "cpu" else array, device


def _on_host(obj: object, dtype: DType | None, device: Device) -> tuple[NDArray[Any], bool]:
    """`obj` as NumPy's array of a type that Wootz has, and whether that is its own memory."""
    if isinstance(obj, memoryview | bytearray | typed.array | np.matrix):
        obj = np.asarray(obj)
    data = plain(obj, dtype)
    if not data.dtype.isnative:
        data = data.astype(data.dtype.newbyteorder("="))
    if not (dtype or isinstance(obj, np.ndarray | np.generic)):
        data = data.astype(held(as_dtype(data.dtype), device).dtype, copy=False)
    return data, isinstance(obj, np.ndarray) and bool(np.may_share_memory(data, obj))


def plain(obj: object, dtype: DType | None = None) -> NDArray[Any]:
    """`np.asarray`, where that would lose no mask or the like."""
    data = np.asanyarray(obj, dtype and dtype.dtype)
    if data.ndim or type(data) is not np.ndarray:  # A plain number needs no search.
        require_plain(obj, data)
    return np.asarray(data)


@host_only
def from_dlpack(
    x: object, /, *, device: DeviceLike | None = None, copy: bool | None = None
) -> Array:
    """Another library's array, sharing its memory unless it must move or `copy` is true."""
    if not hasattr(type(x), "__dlpack__"):
        raise TypeError(f"a {type(x).__name__} does not support DLPack")
    if not isinstance(x, Array | np.ndarray):
        x, device = _borrowed(x, device)
    return asarray(x, device=device or x.device, copy=copy)


@primitive
def filled(
    like: object,
    shape: tuple[int, ...] | None,
    fill_value: object,
    dtype: DTypeLike,
    device: DeviceLike | None = None,
    storage: str | None = None,
) -> Array:
    """The primitive `full`."""
    if like is not None:
        is_array = hasattr(type(like), "__dlpack__")
        model = from_dlpack(like) if is_array else asarray(like, device=device)
        if device is None and (model is like or model.device.name != "cpu"):
            device, storage = model.device, storage or model.storage
        shape, dtype = (
            model.shape if shape is None else shape,
            model.dtype if dtype is None else dtype,
        )
    assert shape is not None
    target = device if isinstance(device, Device) else registry.device(device)
    element = dtype if dtype is None or type(dtype) is DType else read_dtype(dtype, target)
    if element and (fill_value is None or (type(fill_value) is int and not fill_value)):
        array = Template.packed(target, element, shape, storage).new()
        if fill_value is not None and (size := array._buffer.size):
            target.fill(array._pointer, 0, size)
        return array
    value = plain(fill_value, element)
    if not (element or hasattr(fill_value, "dtype")):
        value = value.astype(held(as_dtype(value.dtype), target).dtype)
    array = allocate(shape, as_dtype(value.dtype), target, storage)
    if len(pattern := set(value.tobytes())) == 1 and not value.ndim:
        if array.size:
            target.fill(array._pointer, pattern.pop(), array.nbytes)
    else:
        array[...] = value[()]
    return array


__getattr__ = moved_from(__name__)
