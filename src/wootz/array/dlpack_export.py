"""Exports an array's memory to other libraries, through DLPack and the CUDA array interface."""

from __future__ import annotations

from typing import TYPE_CHECKING

from wootz.array.deferral import open_fusion
from wootz.language.tracing import primitive
from wootz.runtime import dlpack, registry, sharing
from wootz.runtime.base import Device
from wootz.runtime.view import Strided, is_row_major

_NO_SYNCHRONISATION = -1


class Exportable(Strided):
    """The part of `wz.Array` that other libraries call."""

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def device(self) -> Device: ...
        def copy(self) -> Exportable: ...
        def to_device(self, device: str, /) -> Exportable: ...

    @property
    def _is_packed(self) -> bool:
        return is_row_major(self._shape, self._strides, self._dtype.itemsize)

    @property
    def __cuda_array_interface__(self) -> dict[str, object]:
        if dlpack.device_of(self.device)[0] != dlpack.CUDA or self._dtype.package != "numpy":
            raise AttributeError(
                f"a {self._dtype} array on {self.device} has no CUDA array interface"
            )
        self._exported()
        sharing.share(self._buffer)  # Nothing tells when the borrower is done.
        return {
            "version": 3,
            "shape": self._shape,
            "typestr": self._dtype.dtype.str,
            "data": (
                self._buffer.address + self._offset if 0 not in self._shape else 0,
                not self._writable,
            ),
            "strides": None if self._is_packed else self._strides,
            "stream": dlpack.LEGACY_STREAM,
        }

    @primitive
    def _exported(self) -> Strided:
        """The same memory as other libraries can reach it: Metal's shared storage is the host's.

        They may write to it, so deferred work that reads it is queued first.
        """
        if fusion := open_fusion():
            fusion.release(self._buffer)
        buffer = sharing.export(self._buffer)
        if (contents := getattr(self._buffer, "contents", None)) is not None:
            buffer = registry.device("cpu").borrow(contents.ctypes.data, buffer.size, buffer)
        return Strided(
            buffer, self._offset, self._dtype, self._shape, self._strides, self._writable
        )

    def __dlpack_device__(self) -> tuple[int, int]:
        is_mapped = getattr(self._buffer, "contents", None) is not None
        return (dlpack.CPU, 0) if is_mapped else dlpack.device_of(self.device)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        own = self.__dlpack_device__()
        wanted = tuple(dl_device or ((dlpack.CPU, 0) if own[0] == dlpack.METAL else own))
        array = self.copy() if copy and wanted == own else self
        if wanted != own:
            if copy is False or wanted[0] != dlpack.CPU:
                raise BufferError(
                    f"an array on {self.device} is exported where it is, or as a copy on the CPU"
                )
            array = self.to_device("cpu")
        view = array._exported()
        if wanted[0] != dlpack.CUDA:
            array.device.synchronize()
        elif stream not in (None, 0, dlpack.LEGACY_STREAM, _NO_SYNCHRONISATION):
            array.device.precede(stream)  # type: ignore[attr-defined]
        versioned = bool(max_version and max_version[0] >= 1)
        return dlpack.export(view, versioned=versioned, copied=array is not self)
