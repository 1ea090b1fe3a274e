"""Finds Metal 4 commands that depend on each other with no barrier between.

Commands are numbered in the order of their queue, and the emulator runs them in that order. A GPU
need not, so each command's accesses are compared with the latest earlier ones, a whole buffer at
a time. An earlier command is ordered before it by a barrier in its own encoder, or by having
finished before the commit.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterable

from wootz.emulator.api import constants as c
from wootz.emulator.api.buffers import MTLBuffer
from wootz.emulator.api.rules import Misuse, ValidationRule

_STAGES = {c.MTLStageDispatch: "dispatch", c.MTLStageBlit: "blit"}


class Hazards:
    """The accesses of one queue. `count` is how many of its commands have run."""

    def __init__(self) -> None:
        self.count = 0
        self._latest: weakref.WeakKeyDictionary[MTLBuffer, dict[tuple[int, bool], int]]
        self._latest = weakref.WeakKeyDictionary()
        self._finished = 0
        self._before_encoder = 0
        self._queue_barriers: set[tuple[int, int]] = set()
        self._encoder_barriers: dict[tuple[int, int], int] = {}

    def start_commit(self, finished: int) -> None:
        """What follows was committed when `finished` commands had run."""
        self._finished = finished

    def start_encoder(self) -> None:
        self._before_encoder = self.count
        self._queue_barriers.clear()
        self._encoder_barriers.clear()

    def queue_barrier(self, after: int, before: int, visibility: int) -> None:
        self._queue_barriers.update(_ordered_stages(after, before, visibility))

    def encoder_barrier(self, after: int, before: int, visibility: int) -> None:
        for stages in _ordered_stages(after, before, visibility):
            self._encoder_barriers[stages] = self.count

    def command(self, stage: int, read: Iterable[MTLBuffer], written: Iterable[MTLBuffer]) -> None:
        self.count += 1
        accesses = dict.fromkeys(read, False) | dict.fromkeys(written, True)
        for buffer, writes in accesses.items():
            latest = self._latest.setdefault(buffer, {})
            for (earlier, wrote), number in latest.items():
                if (writes or wrote) and not self._is_ordered(number, earlier, stage):
                    raise Misuse(
                        ValidationRule.BARRIER,
                        f"a {_STAGES[stage]} {'writes' if writes else 'reads'} a buffer that "
                        f"a {_STAGES[earlier]} may still be {'writing' if wrote else 'reading'}",
                    )
            latest[stage, writes] = self.count

    def _is_ordered(self, number: int, earlier: int, stage: int) -> bool:
        if number > self._before_encoder:
            return number <= self._encoder_barriers.get((earlier, stage), 0)
        return number <= self._finished or (earlier, stage) in self._queue_barriers


def _ordered_stages(after: int, before: int, visibility: int) -> list[tuple[int, int]]:
    """A barrier that flushes no cache orders execution, but not memory."""
    if not visibility & c.MTL4VisibilityOptionDevice:
        return []
    return [(a, b) for a in _STAGES if a & after for b in _STAGES if b & before]
