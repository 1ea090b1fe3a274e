"""Copies between arrays of any layout, on one device."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from wootz.array import layouts
from wootz.array.core import Array, allocate
from wootz.array.creation import asarray
from wootz.array.deferral import fusions, open_fusion
from wootz.array.elementwise import Ufunc
from wootz.array.mapping import apply, is_number, itself
from wootz.dtypes import DType
from wootz.language.tracing import primitive
from wootz.runtime import view, watching

__all__ = ["assign", "converted"]

_WORTH_SHARING = 1 << 20
"""Bytes. On the CPU, a kernel copies more on all cores faster than `memmove` does on one."""


def assign(target: Array, value: object) -> None:
    """`target[...] = value`."""
    if is_number(value):
        apply(itself, [np.asarray(value, target.dtype.dtype)[()]], target)
    else:
        copy_into(target, _beside(value, target))


def stored_as(value: object, target: Array) -> Array:
    """`value` in the type and on the device of `target`."""
    return _beside(value, target).astype(target.dtype, copy=False)


def _beside(value: object, target: Array) -> Array:
    if isinstance(value, Array) and value.device is target.device:
        return value
    is_foreign = hasattr(type(value), "__dlpack__") and not isinstance(value, np.ndarray)
    # A recording must keep the host's values as they are now.
    copy = True if watching.watchers and not is_foreign else None
    return asarray(value, None if is_foreign else target.dtype, device=target.device, copy=copy)


@primitive
def copy_into(target: Array, source: Array) -> None:
    """Broadcast, convert and copy. The two may overlap."""
    dtype = target.dtype
    _require_whole(source.dtype, dtype)
    if source.shape != target.shape:
        spread = layouts.broadcast(source._layout, target.shape)
        source = source._viewed(spread) if source.ndim > target.ndim else source
    if type(source) is not Array:  # It is pending.
        apply(itself, [source], target, casts=True)
        return
    if not target.size or (source._form == target._form and source._pointer == target._pointer):
        return
    if source.dtype is not dtype:
        apply(itself, [source], target, casts=True)
        return
    if view.overlap(target, source):
        source = source.copy()
    _move(target, source)


def _move(target: Array, source: Array) -> None:
    """Copy between arrays of one type that share no memory."""
    device, size = target.device, target.nbytes
    is_plain = source._shape == target._shape and target._is_packed and source._is_packed
    if size and is_plain and not (device.is_host and size >= _WORTH_SHARING):
        device.copy(target._pointer, source._pointer, size)
    elif size:
        apply(itself, [source], target)


@primitive
def converted(x: Array, dtype: DType) -> Array:
    """The elements as `dtype`, in a new row-major array."""
    if x._dtype is not dtype or (fusions and open_fusion()):
        _require_whole(x._dtype, dtype)
        result: Array = _conversion(dtype)(x)
        return result
    result = allocate(x._shape, dtype, x.device, x.storage)
    _move(result, x)
    return result


@functools.cache
def _conversion(dtype: DType) -> Callable[[Array], Array]:
    return Ufunc("astype", dtype).call


def _require_whole(source: DType, target: DType) -> None:
    if source.kind == "c" and target.kind not in "bc":
        raise TypeError(
            f"converting {source} to {target} would drop the imaginary part; take `.real`"
        )
