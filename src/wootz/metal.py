"""Metal directly: hand-written MSL, and libraries that Apple's compiler made."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from wootz.array.core import Array, from_host
from wootz.runtime import registry, watching
from wootz.runtime.base import Device, Pointer
from wootz.runtime.registry import DeviceLike
from wootz.runtime.view import is_row_major
from wootz.subclasses import require_plain

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from wootz.runtime.metal import MetalDevice, MetalLibrary
    from wootz.runtime.metal.parameters import DeclaredParameter

__all__ = ["Function", "Library", "capture", "compile", "load"]

Sizes: TypeAlias = int | Sequence[int]

_DEFAULT_GROUP_SIZE = 32
_MOST_ALIGNED = 64


def compile(source: str, device: DeviceLike = "metal") -> Library:
    """Compile Metal Shading Language. Raises `CompileError` with the compiler's log."""
    return Library(_metal_device(device).compile(source))


def load(path_or_bytes: str | os.PathLike[str] | bytes, device: DeviceLike = "metal") -> Library:
    """Open a `.metallib`."""
    target = _metal_device(device)
    if isinstance(path_or_bytes, bytes | bytearray | memoryview):
        return Library(target.open_library(bytes(path_or_bytes)))
    with open(os.fspath(path_or_bytes), "rb") as file:
        return Library(target.open_library(file.read()))


def capture(
    path: str | os.PathLike[str], device: DeviceLike = "metal"
) -> contextlib.AbstractContextManager[None]:
    """Within `with wz.metal.capture("run.gputrace"):`, write the GPU's work to a trace for Xcode.

    Python must have been started with `MTL_CAPTURE_ENABLED=1`.
    """
    place = os.path.abspath(os.fsdecode(path))
    if not place.endswith(".gputrace"):
        raise ValueError(f"the name of a GPU trace must end in .gputrace, and {place!r} does not")
    if os.path.lexists(place):
        raise FileExistsError(f"a GPU trace cannot replace {place!r}; remove that first")
    return _metal_device(device).capture(place)


def _metal_device(name: DeviceLike) -> MetalDevice:
    from wootz.runtime.metal import MetalDevice

    device = registry.device(name)
    if not isinstance(device, MetalDevice):
        raise ValueError(f"Metal's code runs on 'metal' or 'emulator', not on {device.name!r}")
    return device


class Library(Mapping[str, "Function"]):
    """Kernels by name."""

    def __init__(self, library: MetalLibrary) -> None:
        self._library = library

    @property
    def names(self) -> list[str]:
        """The names of its kernels."""
        return list(self)

    def __iter__(self) -> Iterator[str]:
        return iter(self._library.names)

    def __len__(self) -> int:
        return len(self._library.names)

    def __contains__(self, name: object) -> bool:
        return name in self._library.names

    def __getitem__(self, name: str) -> Function:
        self._library.require(name)
        return Function(self._library, name)


class Function:
    """A kernel of a `Library`."""

    def __init__(self, library: MetalLibrary, name: str) -> None:
        self._device = library.device
        self._library = library
        self.name = name

    def __call__(
        self,
        *buffers: Any,
        grid: Sizes | None = None,
        groups: Sizes | None = None,
        group_size: Sizes | None = None,
        constants: Mapping[int, Any] | None = None,
    ) -> None:
        """Launch with arrays and numbers in the buffer slots, in order; `None` skips one.

        Axes are in Metal's order: x, y, z. With NumPy arrays the call waits, and brings back
        those that are writable.
        """
        if (grid is None) == (groups is None):
            raise TypeError("give `grid=` or `groups=`, and not both")
        if grid is None and group_size is None:
            raise TypeError("`groups=` needs `group_size=`")
        _, declared = self._library.built(self.name, constants or {})
        buffers = tuple(_checked(slot, b, declared.get(slot)) for slot, b in enumerate(buffers))
        hosted = {id(buffer): buffer for buffer in buffers if isinstance(buffer, np.ndarray)}
        _refuse_overlap(hosted.values())
        sizes = [parameter.size for parameter in declared.values()]
        alignment = min(max([size & -size for size in sizes], default=1), _MOST_ALIGNED)
        wrapped = {key: _wrapped(array, self._device, alignment) for key, array in hosted.items()}
        copies = {
            key: from_host(np.frombuffer(array.tobytes(), np.uint8), self._device)
            for key, array in hosted.items()
            if not wrapped[key]
        }
        dispatch = functools.partial(
            self._library.dispatch,
            self.name,
            [
                wrapped.get(id(b)) or self._binding(k, copies.get(id(b), b))
                for k, b in enumerate(buffers)
            ],
            threads=None if grid is None else _axes(grid),
            groups=None if groups is None else _axes(groups),
            group_size=_axes(_DEFAULT_GROUP_SIZE if group_size is None else group_size),
            constants=dict(constants or {}),
        )
        for footprint in watching.footprints():
            footprint.used.update(b._buffer for b in buffers if isinstance(b, Array))
        watching.call(self._device, self.name, dispatch)
        if not hosted:
            return
        try:
            self._device.synchronize()
        finally:
            self._device.wait()  # Ctrl-C may have ended the first wait.
            for key, copy in copies.items():
                if (array := hosted[key]).flags.writeable:
                    array[...] = copy.numpy().view(array.dtype).reshape(array.shape)

    def _binding(self, slot: int, buffer: Array | bytes | None) -> Pointer | bytes | None:
        if not isinstance(buffer, Array):
            return buffer
        if buffer.device is not self._device:
            raise ValueError(
                f"buffer {slot} is on another device than the library: {buffer.device}"
            )
        if not is_row_major(buffer.shape, buffer.strides, buffer.itemsize):
            raise ValueError(
                f"buffer {slot} is not contiguous, and MSL knows no strides; pass a copy"
            )
        return buffer._pointer


def _checked(
    slot: int, buffer: object, parameter: DeclaredParameter | None
) -> Array | NDArray[Any] | bytes | None:
    """`buffer`, or for a number its bytes, if it suits the slot's `parameter`."""
    if isinstance(buffer, np.generic | np.ndarray):
        require_plain(buffer)
        if not _is_metals(buffer.dtype):
            raise TypeError(
                f"buffer {slot} holds {buffer.dtype}, which Metal has no type for; convert it, "
                "with `.astype(np.float32)` for instance"
            )
    elif not isinstance(buffer, Array | int | float | bytes | None):
        raise TypeError(
            f"buffer {slot} must be an array, a number, bytes or None, "
            f"not a {type(buffer).__name__}"
        )
    if not parameter:
        if isinstance(buffer, int | float):
            raise TypeError(f"the kernel has no buffer {slot} to give {buffer!r} a type")
        return buffer.tobytes() if isinstance(buffer, np.generic) else buffer
    what = f"buffer {slot} (`{parameter.name}`)"
    if isinstance(buffer, int | float | np.generic):
        return parameter.encoded(what, buffer)
    if isinstance(buffer, Array | np.ndarray):
        parameter.check_array(what, np.dtype(buffer.dtype))
    return buffer


def _wrapped(array: NDArray[Any], device: Device, alignment: int) -> Pointer | None:
    """Nothing says whether the kernel writes it, so only one that may be written is shared."""
    address, flags = array.ctypes.data, array.flags
    is_suitable = flags.writeable and flags.c_contiguous and not address % alignment
    return device.wrap(address, array.nbytes, array) if is_suitable else None


def _is_metals(dtype: np.dtype[Any]) -> bool:
    if dtype.names:
        return all(_is_metals(dtype[name].base) for name in dtype.names)
    most_bytes = {"b": 1, "i": 8, "u": 8, "f": 4, "c": 8, "V": dtype.itemsize}
    return dtype.isnative and dtype.itemsize <= most_bytes.get(dtype.kind, -1)


def _refuse_overlap(arrays: Iterable[NDArray[Any]]) -> None:
    """Each gets a copy of its own, so writing one back would undo what was written to another."""
    for a, b in itertools.combinations(arrays, 2):
        if a.flags.writeable and b.flags.writeable and np.shares_memory(a, b):
            raise ValueError(
                "two of the NumPy arrays share memory; pass copies, or views of one `wz.asarray`"
            )


def _axes(sizes: Sizes) -> tuple[int, ...]:
    return tuple(sizes) if isinstance(sizes, Sequence) else (sizes,)
