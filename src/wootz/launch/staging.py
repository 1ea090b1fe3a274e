"""Decides where a launch runs, and brings host arrays there and back."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from wootz import dtypes
from wootz.launch import pytorch
from wootz.launch.arguments import ArrayArgument
from wootz.runtime import dlpack, registry, sharing, watching
from wootz.runtime.base import Device, Pointer
from wootz.runtime.registry import DeviceLike
from wootz.runtime.view import Strided, as_numpy, download, is_addressable, overlap, row_major, span

_ALIGNMENT = 16
_SPARSE = 4
_OVERLAP_EFFORT: Any = 1 << 16
"""Steps that NumPy may take to prove two views disjoint; its stubs allow only 0 and -1."""


def choose_device(wanted: DeviceLike | None, arrays: Collection[ArrayArgument]) -> Device:
    if wanted is None and any(dlpack.is_on_metal(array.given) for array in arrays):
        wanted = next((a.view._buffer.device for a in arrays if not a.is_host), "metal")
    fixed = [array for array in arrays if wanted is None or not array.is_host]
    device = fixed[0].view._buffer.device if fixed else registry.device(wanted)
    for array in fixed:
        if array.view._buffer.device is not device:
            hint = "pass `device=`" if array.is_host or fixed[0].is_host else "use `.to_device`"
            raise ValueError(
                f"the arrays are on two devices: `{fixed[0].name}` on {_where(fixed[0])} and "
                f"`{array.name}` on {_where(array)}; {hint}"
            )
    # A bare name stands for the arrays' own device, whatever its options.
    if fixed and wanted is not None and wanted != device and registry.device(wanted) is not device:
        raise ValueError(
            f"the launch is on {wanted}, but `{fixed[0].name}` is on another device, "
            f"{_where(fixed[0])}; use `.to_device`"
        )
    return device


def _where(array: ArrayArgument) -> str:
    device = array.view._buffer.device
    return "the host" if array.is_host else f"{device.name} ({device.description})"


class Staging:
    """`views` has each array as the kernel will see it, by the keys of `arrays`.

    With `in_place`, a device that can is given the host's own memory, until `bring_back`.
    """

    def __init__(
        self, device: Device, arrays: dict[int, ArrayArgument], *, in_place: bool = False
    ) -> None:
        self._device = device
        self._arrays = arrays
        self.views = {key: array.view for key, array in arrays.items()}
        self.moved: set[int] = set()
        self._wrapped: set[int] = set()
        self._parted: list[tuple[int, int]] = []
        away = [key for key, array in arrays.items() if array.view._buffer.device is not device]
        unaligned = [key for key, view in self.views.items() if not is_addressable(view)]
        if copied := away or unaligned:
            what = f"copy the host array `{arrays[copied[0]].name}` for each launch"
            watching.refuse_to_repeat(what, f"make it a `wz.Array` on {device} beforehand")
        if unaligned:
            self._align(unaligned)
        for cluster in self._clusters(key for key in away if key not in self.moved):
            if len(cluster) == 1 and _is_sparse(self.views[cluster[0]]):
                self._pack(cluster[0])
            else:
                self._mirror(cluster, in_place)

    def validate(self, written: Collection[int]) -> None:
        """Refuse a launch that could tell that arrays which shared memory no longer do."""
        note_footprint(self._arrays, written)
        for key in written:
            pytorch.note_write(self._arrays[key].name, self._arrays[key].given)
        for pair in self._parted:
            if any(key in written for key in pair):
                first, second = (self._arrays[key].name for key in pair)
                raise ValueError(
                    f"`{first}` and `{second}` share memory but their elements are not aligned, "
                    "and one is written; pass a copy of the other"
                )

    def _align(self, keys: list[int]) -> None:
        """Pack arrays whose elements a kernel cannot address. Equal views share one copy."""
        copies: dict[bytes, Strided] = {}
        for key in keys:
            layout = self.views[key]._words
            if layout not in copies:
                self._pack(key)
            self.views[key] = copies.setdefault(layout, self.views[key])
        self.moved.update(keys)
        for a, b in itertools.combinations(self._arrays, 2):
            is_parted = (a in keys or b in keys) and self.views[a] is not self.views[b]
            if is_parted and share_elements(self._arrays[a].view, self._arrays[b].view):
                self._parted.append((a, b))

    def _clusters(self, keys: Iterable[int]) -> list[list[int]]:
        """The arrays in sets whose memory overlaps."""
        clusters: list[list[int]] = []
        end = 0
        for (low, high), key in sorted((span(self.views[key]), key) for key in keys):
            if low >= end:
                clusters.append([])
            clusters[-1].append(key)
            end = max(end, high)
        return clusters

    def _pack(self, key: int) -> None:
        view = self.views[key]
        data = np.ascontiguousarray(as_numpy(view)).reshape(-1).view(np.uint8)
        buffer = self._device.allocate(len(data))
        self._device.upload(Pointer(buffer), data)
        strides = row_major(view._shape, view._dtype.itemsize)
        self.views[key] = Strided(buffer, 0, view._dtype, view._shape, strides, view._writable)
        self.moved.add(key)

    def _mirror(self, cluster: list[int], in_place: bool) -> None:
        """Wrap or copy all the memory that the arrays span, so that they share it as they did."""
        spans = [span(self.views[key]) for key in cluster]
        low, high = min(low for low, _ in spans), max(high for _, high in spans)
        owners = [self.views[key]._buffer for key in cluster]
        if in_place and (start := self._device.wrap(low, high - low, owners)):
            buffer, lead = start
            self._wrapped.update(cluster)
        else:
            lead = low % _ALIGNMENT if len(cluster) > 1 else 0
            buffer, cpu = self._device.allocate(lead + high - low), registry.device("cpu")
            whole = Strided(cpu.borrow(low, high - low, None), 0, dtypes.uint8, (high - low,), (1,))
            self._device.upload(Pointer(buffer, lead), as_numpy(whole))
        for key in cluster:
            view = self.views[key]
            offset = lead + view._buffer.address + view._offset - low
            self.views[key] = Strided(
                buffer, offset, view._dtype, view._shape, view._strides, view._writable
            )
        self.moved.update(cluster)

    def bring_back(self, written: Iterable[int]) -> None:
        """Copy the written views' own elements, and nothing that lies between them."""
        if self._wrapped:
            self._device.wait()  # An earlier wait may have been interrupted.
        for key in (self.moved - self._wrapped).intersection(written):
            as_numpy(self._arrays[key].view)[...] = download(self.views[key])


def note_footprint(arrays: Mapping[int, ArrayArgument], written: Collection[int]) -> None:
    """Tell any recording of the arrays of a launch."""
    for footprint in watching.footprints():
        for key, (name, given, view, _) in arrays.items():
            is_theirs = not isinstance(given, Strided) or sharing.is_shared(view._buffer)
            their_name = name if is_theirs else None
            footprint.add(view._buffer, is_written=key in written, their_name=their_name)


def _is_sparse(view: Strided) -> bool:
    low, high = span(view)
    return high - low > _SPARSE * view._dtype.itemsize * math.prod(view._shape)


def share_elements(a: Strided, b: Strided) -> bool:
    """The fields of one structured array overlap as spans, yet share nothing."""
    if a._buffer.device is not b._buffer.device or not overlap(a, b):
        return False
    return bool(np.may_share_memory(as_numpy(a), as_numpy(b), max_work=_OVERLAP_EFFORT))
