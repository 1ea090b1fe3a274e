"""Gives a derived kernel the shadows that it expects.

Its code uses one index for an array and its shadow, so the two must be laid out alike, and shadows
must share memory just as their arrays do. The caller's shadows are used in place where that holds.
Otherwise, and where the caller gave none, the launch has hidden ones.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from wootz import dtypes
from wootz.dtypes import DType
from wootz.frontend.signature import ALIGNMENT
from wootz.language.threads import Const, index
from wootz.launch.kernel import kernel
from wootz.launch.staging import share_elements
from wootz.runtime.base import Device, Pointer
from wootz.runtime.view import Strided, row_major, span


class Pair(NamedTuple):
    """An argument and the caller's shadow. A number has no `primal`; a constant no `shadow`."""

    name: str
    primal: Strided | None
    shadow: Strided | None


@kernel(boundscheck=False)
def _transfer(target: Any, source: Any, adds: Const) -> None:
    place, rest = [0] * target.ndim, index()
    for axis in tuple(range(target.ndim))[::-1]:
        rest, place[axis] = divmod(rest, target.shape[axis])
    at = tuple(place)
    target[at] = target[at] + source[at] if adds else source[at]


def transfer(target: Strided, source: Strided, *, adds: bool = False) -> None:
    _transfer(target, source, adds, grid=math.prod(target._shape))


def plain(view: Strided) -> Strided:
    """The same elements without an array's operators, so that testing it reads none of them."""
    return Strided(
        view._buffer, view._offset, view._dtype, view._shape, view._strides, view._writable
    )


def packed(device: Device, dtype: DType, shape: tuple[int, ...]) -> Strided:
    """A new array that holds anything."""
    buffer = device.allocate(math.prod(shape) * dtype.itemsize)
    return Strided(buffer, 0, dtype, shape, row_major(shape, dtype.itemsize))


def copy_of(view: Strided) -> Strided:
    copy = packed(view._buffer.device, view._dtype, view._shape)
    transfer(copy, view)
    return copy


def copies_of(views: list[Strided]) -> list[Strided]:
    """Copies that lie as `views` do, and share memory alike."""
    device = views[0]._buffer.device
    low, high = min(span(v)[0] for v in views), max(span(v)[1] for v in views)
    low -= low % ALIGNMENT
    buffer = device.allocate(high - low)
    copies = [
        Strided(buffer, v._buffer.address + v._offset - low, v._dtype, v._shape, v._strides)
        for v in views
    ]
    for copy, view in zip(copies, views, strict=True):
        transfer(copy, view)
    return copies


def zeros_like(device: Device, models: list[Strided], part: DType) -> list[Strided]:
    """Arrays that lie as `models` do, but whose real numbers are the size of `part`."""
    pair = dtypes.complex64 if part.bits == 32 else dtypes.complex128
    low, high = min(span(v)[0] for v in models), max(span(v)[1] for v in models)

    def scaled(size: int) -> int:
        return size // dtypes.real_part(models[0]._dtype).itemsize * part.itemsize

    buffer = device.allocate(scaled(high - low))
    if high > low:
        device.fill(Pointer(buffer), 0, scaled(high - low))

    def like(view: Strided) -> Strided:
        start = scaled(view._buffer.address + view._offset - low)
        dtype = pair if view._dtype.kind == "c" else part
        return Strided(buffer, start, dtype, view._shape, tuple(map(scaled, view._strides)))

    return list(map(like, models))


def repeats_elements(view: Strided) -> bool:
    """Whether two indices may name one element, as in a broadcast array."""
    reach = view._dtype.itemsize
    for stride, size in sorted(zip(map(abs, view._strides), view._shape, strict=True)):
        if size > 1 and stride < reach:
            return 0 not in view._shape
        reach += (size - 1) * stride
    return False


def clusters(views: Mapping[int, Strided]) -> tuple[tuple[int, ...], ...]:
    """The keys of the views that share elements with others, in sets that hang together."""
    found = {key: {key} for key in views}
    for a, b in itertools.combinations(views, 2):
        if share_elements(views[a], views[b]):
            joined = found[a] | found[b]
            found.update(dict.fromkeys(joined, joined))
    return tuple(sorted({tuple(sorted(keys)) for keys in found.values() if len(keys) > 1}))


def _layout(views: list[Strided]) -> list[Any]:
    """Where the views' elements lie from the first's first, counted in elements."""
    starts = [view._buffer.address + view._offset for view in views]
    return [
        (
            (start - starts[0]) / view._dtype.itemsize,
            [
                s // view._dtype.itemsize
                for s, n in zip(view._strides, view._shape, strict=True)
                if n > 1
            ],
        )
        for start, view in zip(starts, views, strict=True)
    ]


def validate(pairs: Mapping[int, Pair], written: Collection[int]) -> None:
    """Refuse shadows for which the derivative would have no one meaning."""
    for (i, a), (j, b) in itertools.product(pairs.items(), repeat=2):
        if a.shadow and b.primal and share_elements(a.shadow, b.primal):
            raise ValueError(f"the shadow of `{a.name}` shares memory with the array `{b.name}`")
        if i >= j or not (i in written or j in written):
            continue
        both = f"`{a.name}` and `{b.name}`"
        arrays = [a.primal, b.primal] if a.primal and b.primal else []
        are_one = bool(arrays) and share_elements(*arrays)
        if are_one and arrays[0]._dtype is not arrays[1]._dtype:
            raise ValueError(f"{both} are one memory as two types, which has no derivative")
        if not (a.shadow and b.shadow and (are_one or share_elements(a.shadow, b.shadow))):
            continue
        if not are_one or _layout(arrays) != _layout([a.shadow, b.shadow]):
            raise ValueError(
                f"one of {both} is written, so their shadows must share memory just as they do"
            )


class LaunchShadows:
    """`views` has the shadows as the kernel will see them, by the keys of `pairs`."""

    def __init__(self, device: Device, pairs: Mapping[int, Pair], *, backward: bool) -> None:
        self._device = device
        self._pairs = pairs
        self._backward = backward
        self._stand_ins: dict[int, bool] = {}
        self.views: dict[int, Strided] = {}

    def provide(self, keys: Collection[int], dtype: DType, *, written: bool) -> None:
        """Find shadows, whose real numbers are of `dtype`, for arguments that share memory."""
        pairs = [self._pairs[key] for key in keys]
        given = [pair.shadow for pair in pairs if pair.shadow]
        models = [view for pair in pairs if (view := pair.primal or pair.shadow)]
        fits = len(given) == len(pairs) and _layout(given) == _layout(models)
        if fits and all(dtypes.real_part(shadow._dtype) is dtype for shadow in given):
            self.views.update(zip(keys, given, strict=True))
            return
        # The gradient of what is only read is added afterwards, since others may share its shadow.
        adds = self._backward and not written
        zeros = zeros_like(self._device, models, dtype)
        for key, pair, hidden in zip(keys, pairs, zeros, strict=True):
            self.views[key] = hidden
            if pair.shadow:
                self._stand_ins[key] = adds
                if not adds:
                    transfer(hidden, pair.shadow)

    @property
    def are_the_callers(self) -> bool:
        return all(view is self._pairs[key].shadow for key, view in self.views.items())

    def hand_back(self, changed: Collection[int]) -> None:
        """Bring the caller's shadows up to date."""
        for key, adds in self._stand_ins.items():
            if key in changed and (shadow := self._pairs[key].shadow):
                transfer(shadow, self.views[key], adds=adds)
