"""Exports an array's memory to other libraries, through DLPack and the CUDA array interface."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from wootz.array.deferral import open_fusion
from wootz.language.tracing import primitive
from wootz.provenance import package_of
from wootz.runtime import dlpack, dlpack_metal, sharing
from wootz.runtime.base import Device
from wootz.runtime.view import Strided, is_row_major

_NO_SYNCHRONISATION = -1
_HOST = dlpack.CPU, 0
_UNSAID: Any = object()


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
        """The same memory for another library to hold.

        That may write to it, so deferred work that reads it is queued first.
        """
        if fusion := open_fusion():
            fusion.release(self._buffer)
        buffer = sharing.export(self._buffer)
        return Strided(
            buffer, self._offset, self._dtype, self._shape, self._strides, self._writable
        )

    def _places(self) -> list[tuple[int, int]]:
        """The DLPack devices that can share it. Metal's shared storage is the host's too."""
        own = dlpack.device_of(self.device)
        places = [_HOST] * (getattr(self._buffer, "contents", None) is not None)
        return places + [own] * (own[0] != dlpack.METAL or dlpack_metal.is_metal(self.device))

    def __dlpack_device__(self) -> tuple[int, int]:
        """PyTorch asks for an array on MPS only if it hears that it is there. JAX refuses that."""
        places = self._places() or [dlpack.device_of(self.device)]
        return places[-1 if _caller() == "torch" else 0]

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = _UNSAID,
    ) -> object:
        """DLPack does not say who the consumer is, but two need a copy.

        PyTorch aborts the process on a negative stride. MLX on a Mac takes lent memory for its own,
        to read later and to put results in. It has no Python code, and is known by asking nothing.
        """
        caller, places = _caller(), self._places()
        is_bare = copy is _UNSAID and dl_device is None and max_version != (1, 0)
        is_mlx = is_bare and caller not in ("torch", "jax") and dlpack_metal.is_mlx_on_metal()
        is_returning = caller == "torch" and getattr(self._buffer, "is_borrowed", False)
        stays = places and (self.device.is_cuda or is_mlx or is_returning)
        wanted = tuple(dl_device or (places[-1] if stays else _HOST))
        if wanted in places:
            is_reversed = min(self._strides, default=0) < 0
            is_unfit = is_mlx or (is_reversed and (caller == "torch" or wanted[0] == dlpack.METAL))
            if is_unfit and copy is False:
                raise BufferError("this library takes no negative strides, so it needs a copy")
            array = self.copy() if is_unfit or (copy and copy is not _UNSAID) else self
        elif wanted == _HOST and copy is not False:
            array = self.to_device("cpu")
        else:
            raise BufferError(
                f"this array on {self.device} can be shared on the DLPack devices {places}, or "
                f"copied to the CPU; it cannot be shared on {wanted}"
            )
        view = array._exported()
        if wanted[0] != dlpack.CUDA:
            array.device.synchronize()
        elif stream not in (None, 0, dlpack.LEGACY_STREAM, _NO_SYNCHRONISATION):
            array.device.precede(stream)  # type: ignore[attr-defined]
        place = owner = None
        if wanted[0] == dlpack.METAL:
            place, owner = dlpack_metal.exported(array)
        elif wanted == _HOST and not array.device.is_host:
            view = dlpack_metal.on_host(array, view)
        versioned = bool(max_version and max_version[0] >= 1)
        return dlpack.capsule(view, place, owner, versioned=versioned, copied=array is not self)


def _caller() -> str:
    """The package whose Python code asks for an array, perhaps through wrappers of it."""
    frame = sys._getframe(1)
    while frame.f_code.co_name.startswith("__dlpack") and frame.f_back:
        frame = frame.f_back
    return package_of(frame)
