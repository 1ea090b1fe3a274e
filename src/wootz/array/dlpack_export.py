"""Exports an array's memory to other libraries, through DLPack and the CUDA array interface."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from wootz.array.deferral import open_fusion
from wootz.runtime import dlpack, registry, sharing
from wootz.runtime.view import Strided

if TYPE_CHECKING:
    from wootz.array.core import Array

_NO_SYNCHRONISATION = -1


def cuda_array_interface(x: Array) -> dict[str, Any]:
    if dlpack.device_of(x.device)[0] != dlpack.CUDA or x._dtype.package != "numpy":
        raise AttributeError(f"a {x._dtype} array on {x.device} has no CUDA array interface")
    exported(x)
    sharing.share(x._buffer)  # Nothing tells when the borrower is done.
    return {
        "version": 3,
        "shape": x._shape,
        "typestr": x._dtype.dtype.str,
        "data": (x._buffer.address + x._offset if x.size else 0, not x._writable),
        "strides": None if x._is_packed else x._strides,
        "stream": dlpack.LEGACY_STREAM,
    }


def exported(x: Array) -> Strided:
    """The same memory as other libraries can reach it: Metal's shared storage is the host's.

    They may write to it, so deferred work that reads it is queued first.
    """
    if fusion := open_fusion():
        fusion.release(x._buffer)
    buffer = sharing.export(x._buffer)
    if (contents := getattr(x._buffer, "contents", None)) is not None:
        buffer = registry.device("cpu").borrow(contents.ctypes.data, buffer.size, buffer)
    return Strided(buffer, x._offset, x._dtype, x._shape, x._strides, x._writable)


def dlpack_device(x: Array) -> tuple[int, int]:
    is_mapped = getattr(x._buffer, "contents", None) is not None
    return (dlpack.CPU, 0) if is_mapped else dlpack.device_of(x.device)


def to_dlpack(
    x: Array,
    *,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    own = dlpack_device(x)
    wanted = tuple(dl_device or ((dlpack.CPU, 0) if own[0] == dlpack.METAL else own))
    array = x.copy() if copy and wanted == own else x
    if wanted != own:
        if copy is False or wanted[0] != dlpack.CPU:
            raise BufferError(
                f"an array on {x.device} is exported where it is, or as a copy on the CPU"
            )
        array = x.to_device("cpu")
    view = exported(array)
    if wanted[0] != dlpack.CUDA:
        array.device.synchronize()
    elif stream not in (None, 0, dlpack.LEGACY_STREAM, _NO_SYNCHRONISATION):
        array.device.precede(stream)  # type: ignore[attr-defined]
    versioned = bool(max_version and max_version[0] >= 1)
    return dlpack.export(view, versioned=versioned, copied=array is not x)
