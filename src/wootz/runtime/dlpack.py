"""DLPack: imports the arrays of other libraries, and exports Wootz's to them."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from wootz import dtypes
from wootz.dtypes import DType
from wootz.errors import DeviceError
from wootz.provenance import package_of
from wootz.runtime import registry
from wootz.runtime.base import Device, Pointer
from wootz.runtime.registry import DeviceLike
from wootz.runtime.view import S, Strided, extent, is_addressable, row_major, view_of_numpy

CPU, CUDA, CUDA_HOST, METAL, CUDA_MANAGED = 1, 2, 3, 8, 13
LEGACY_STREAM = 1

_READ_ONLY, _COPIED = 1, 2
_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_BFLOAT = 4
_NAMES = {False: b"dltensor", True: b"dltensor_versioned"}
_USED_NAMES = {versioned: b"used_" + name for versioned, name in _NAMES.items()}


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint32),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Managed(ctypes.Structure):
    _fields_ = (("tensor", _Tensor), ("context", ctypes.c_void_p), ("deleter", ctypes.c_void_p))


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


def _api(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


_is_valid = _api("PyCapsule_IsValid", ctypes.c_int, ctypes.py_object, ctypes.c_char_p)
capsule_pointer = _api("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
_set_name = _api("PyCapsule_SetName", ctypes.c_int, ctypes.py_object, ctypes.c_char_p)
_new_capsule = _api(
    "PyCapsule_New", ctypes.py_object, *[ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p]
)
_incref = _api("Py_IncRef", None, ctypes.py_object)
_Deleter = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)


def type_code(dtype: DType) -> int:
    """A `DLDataType` as one little-endian word."""
    return (_BFLOAT if dtype is dtypes.bfloat16 else _CODES[dtype.kind]) | dtype.bits << 8 | 1 << 16


_DTYPES = {type_code(dtype): dtype for dtype in dtypes.ALL}


def device_of(device: Device) -> tuple[int, int]:
    if device.is_cuda:
        return CUDA, int(device.name.partition(":")[2] or 0)
    return (CPU if device.is_host else METAL), 0


class _ImportedTensor:
    """Gives a tensor back to its producer when the last view of it goes."""

    def __init__(self, deleter: int | None, address: int) -> None:
        self._give_back = functools.partial(_Deleter(deleter), address) if deleter else None

    def __del__(self) -> None:
        if self._give_back:
            self._give_back()


def is_on_metal(producer: Any) -> bool:
    """Whether it is another library's array on an Apple GPU."""
    return not isinstance(producer, Strided | np.ndarray) and bool(
        producer.__dlpack_device__()[0] == METAL
    )


def borrow(
    producer: Any,
    cls: type[S],
    wanted: DeviceLike | None = None,
    *,
    is_kept: bool = False,
    stream: int | None = None,
) -> S:
    """A view of `producer`'s memory. On a GPU, our work will wait for the producer's.

    On CUDA, a view that `is_kept` is for our own stream. Any other is for the producer's, if that
    is the `stream` or can be found: see `on_their_streams`. On a Mac, see `dlpack_metal.imported`.
    """
    kind, ordinal = producer.__dlpack_device__()
    if kind == METAL:
        from wootz.runtime import dlpack_metal

        if not dlpack_metal.queue_of(producer):  # Only it can wait for its own work.
            memory = np.from_dlpack(producer, device="cpu")
            memory.flags.writeable = False  # DLPack has no way back.
            return view_of_numpy(cls, registry.device("cpu"), memory)
    elif kind not in (CPU, CUDA, CUDA_HOST, CUDA_MANAGED):
        raise DeviceError(
            f"Wootz cannot share memory of DLPack's device type {int(kind)}; copy it to the host"
        )
    if hasattr(producer, "is_neg") and producer.is_neg():  # Its capsule would drop the sign.
        raise BufferError("this tensor is negated lazily; pass `tensor.resolve_neg()`")
    if getattr(producer, "requires_grad", False):
        producer = producer.detach()
    device: Any = device_at(kind, ordinal)
    options, is_ordered = {}, False
    if device.is_cuda:
        theirs = current_stream(producer) if stream is None else stream
        used = device.streams.current if is_kept or theirs is None else theirs
        options, is_ordered = (
            {"stream": used or LEGACY_STREAM},
            used == theirs and not (is_kept and used),
        )
    with _on_its_device(producer) if options else contextlib.nullcontext():
        try:
            given = producer.__dlpack__(max_version=(1, 0), **options)
        except TypeError:
            given = producer.__dlpack__(**options)
    versioned = bool(_is_valid(given, _NAMES[True]))
    address = capsule_pointer(given, _NAMES[versioned])
    managed = (_Versioned if versioned else _Managed).from_address(address)
    tensor = managed.tensor
    if versioned and managed.major != 1:
        raise BufferError(f"Wootz reads DLPack 1, not DLPack {managed.major}")
    if tensor.dtype not in _DTYPES:
        raise TypeError(
            f"Wootz has no element type for {getattr(producer, 'dtype', 'this tensor')}"
        )
    _set_name(given, _USED_NAMES[versioned])
    owner, dtype = _ImportedTensor(managed.deleter, address), _DTYPES[tensor.dtype]
    shape = tuple(tensor.shape[: tensor.ndim])
    strides = row_major(shape, dtype.itemsize)
    if tensor.strides:
        strides = tuple(stride * dtype.itemsize for stride in tensor.strides[: tensor.ndim])
    if tensor.device_type == METAL:  # Before 0.32, MLX says so and then gives the host's address.
        place = tensor.data, tensor.byte_offset
        start = dlpack_metal.imported(producer, *place, owner, wanted, is_kept=is_kept)
    else:
        low, high = extent(shape, strides, dtype.itemsize)
        address = tensor.data + tensor.byte_offset + low
        start = Pointer(device.borrow(address, high - low, owner, is_ordered), -low)
    # JAX's arrays must never change, though its capsules have no way to say so.
    frozen = (versioned and managed.flags & _READ_ONLY) or library(producer) in ("jax", "jaxlib")
    view = cls(*start, dtype, shape, strides, not frozen)
    if not start.buffer.device.is_host and not is_addressable(view):
        raise BufferError("the elements of this array on a GPU are not aligned; pass a copy")
    return view


def device_at(kind: int, ordinal: int) -> Device:
    """The device that works on such memory, where that is not a Mac's."""
    return registry.device(f"cuda:{ordinal}" if kind in (CUDA, CUDA_MANAGED) else "cpu")


def _on_its_device(producer: Any) -> Any:
    """PyTorch exports only what lies on its current GPU."""
    if (torch := sys.modules.get("torch")) and isinstance(producer, torch.Tensor):
        return torch.cuda.device(producer.device)
    return contextlib.nullcontext()


def on_their_streams(device: Device, arrays: Iterable[Any]) -> AbstractContextManager[None]:
    """Within this, the work on `device` goes on the current stream of the arrays' library."""
    streams = [s for s in map(current_stream, arrays) if s is not None] if device.is_cuda else ()
    return device.working_on(streams) if streams else contextlib.nullcontext()


def library(producer: Any) -> str:
    """The package that defines `producer`'s class."""
    return package_of(type(producer))


def current_stream(producer: Any) -> int | None:
    """The CUDA stream on which `producer`'s library will next work, if it can be found."""
    if (torch := sys.modules.get("torch")) and isinstance(producer, torch.Tensor):
        return torch.cuda.current_stream(producer.device).cuda_stream if producer.is_cuda else None
    if (cupy := sys.modules.get("cupy")) and isinstance(producer, cupy.ndarray):
        with producer.device:
            return int(cupy.cuda.get_current_stream().ptr)
    return None


def capsule(
    view: Strided,
    place: tuple[int, int] | None = None,
    owner: object = None,
    *,
    versioned: bool = False,
    copied: bool = False,
) -> Any:
    """It holds `view` and `owner` until the consumer has done with them.

    `place` is an opaque handle and an offset, for memory that is not known by its address.
    """
    if not (view._writable or versioned):
        raise BufferError("a read-only array needs DLPack 1 or later, which can say that it is")
    ndim, itemsize = len(view._shape), view._dtype.itemsize
    shape = (ctypes.c_int64 * ndim)(*view._shape)
    strides = (ctypes.c_int64 * ndim)(*(stride // itemsize for stride in view._strides))
    data, offset = place or (view._buffer.address + view._offset, 0)
    device = device_of(view._buffer.device)
    tensor = _Tensor(data, *device, ndim, type_code(view._dtype), shape, strides, offset)
    held: list[Any] = [view, owner, shape, strides]
    code, suffix = _deleters(), "_versioned" * versioned
    header = id(held), code["delete" + suffix]
    flags = _READ_ONLY * (not view._writable) | _COPIED * copied
    held.append(
        _Versioned(1, 0, *header, flags, tensor) if versioned else _Managed(tensor, *header)
    )
    _incref(held)
    return _new_capsule(ctypes.addressof(held[-1]), _NAMES[versioned], code["destroy" + suffix])


@functools.cache
def _deleters() -> Any:
    from wootz.native import translate
    from wootz.runtime import dlpack_deleters

    code = translate.load(dlpack_deleters)
    _incref((code, _NAMES, _USED_NAMES))  # Consumers may outlive this module.
    return code
