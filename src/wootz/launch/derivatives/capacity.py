"""Launches code whose tapes have a length that only a run can tell.

What such a run computes may depend on the gradients that need the tapes, so nothing can measure
them beforehand. The launch is tried, and if a tape fills, undone and tried with more capacity.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from wootz.launch.derivatives.shadows import copy_of, transfer
from wootz.native.status import Site
from wootz.runtime.base import Device
from wootz.runtime.view import Strided

_LEAST_ENTRIES = 64
_GROWTH = 4


class TapeIsFull(Exception):
    """A fault that never leaves its launch."""


FULL_TAPE = Site(None, (), lambda _: TapeIsFull())


class TapeCapacity:
    """Remembers how many entries the last launch had in all, which the next is likely to need."""

    def __init__(self) -> None:
        self._total = 0

    def launch(
        self, device: Device, threads: int, changed: Iterable[Strided], run: Callable[[int], Any]
    ) -> None:
        """Call `run`, which may write the `changed` arrays, with enough entries for a thread."""
        device.synchronize()  # An earlier launch's fault would hide this one's.
        before = [(view, copy_of(view)) for view in changed]
        entries = max(_LEAST_ENTRIES, self._total // threads)
        while True:
            try:
                run(entries)
                device.synchronize()
            except TapeIsFull:
                for view, copy in before:
                    transfer(view, copy)
                entries *= _GROWTH
            else:
                self._total = entries * threads
                return
