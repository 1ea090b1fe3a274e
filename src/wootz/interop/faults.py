"""Keeps the outputs of an operator that has faulted on a GPU from passing for results.

The host hears of a fault only after the kernel has ended, and another library may read the outputs
before Wootz is next called. So a second kernel fills them with NaN, or with an integer's extreme.
It follows only launches that can fault, and does nothing if none has.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from wootz.array.core import Array
from wootz.dtypes import int32
from wootz.interop.applications import Work
from wootz.language.threads import grid_size, index
from wootz.launch.kernel import kernel
from wootz.native import status
from wootz.runtime.base import Device

_THREADS = 1024


@kernel(boundscheck=False)
def _spoil(report: Any, output: Any) -> None:
    if report[status.FAULTED]:
        for flat in range(index(), output.size, grid_size()):
            place, rest = [0] * output.ndim, flat
            for axis in tuple(range(output.ndim))[::-1]:
                rest, place[axis] = divmod(rest, output.shape[axis])
            dtype = output.dtype
            output[tuple(place)] = (
                math.nan if dtype.kind in "fc" else dtype.limits[dtype.kind != "i"]
            )


class Watch:
    """`lend` makes an array of the library whose stream the work is on, if launches need one."""

    def __init__(self, device: Device, lend: Callable[[Array], Any] = lambda array: array) -> None:
        own = device.status
        self._launches = own.touched.data
        self._report = lend(Array(own.pointer.buffer, 0, int32, (1,), (int32.itemsize,)))

    def run(self, work: Work, read: list[Any], written: list[Any]) -> None:
        before = self._launches[0]
        work(*read, *written)
        if self._launches[0] != before:
            for output in written:
                _spoil(self._report, output, grid=_THREADS)


watch = functools.cache(Watch)
