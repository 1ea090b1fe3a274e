"""The host's memory, in aligned blocks.

The system takes a large block back when it is freed, and then faults each page of the next one in,
which takes longer than a pass over it. So some are kept. They are few, since no one is told when a
host runs short.
"""

from __future__ import annotations

import numpy as np

from wootz.runtime.base import Bytes

_ALIGNMENT = 64
_MOST_KEPT = 1 << 28
"""Bytes. Before a new block is made, they are cut to half of that."""

HostBlock = tuple[int, Bytes]
"""An address, and the memory that it lies in."""


def aligned(size: int) -> HostBlock | None:
    """`None` if there is no room."""
    try:
        memory = np.empty(size + _ALIGNMENT, np.uint8)
    except (MemoryError, ValueError):
        return None
    start = memory.__array_interface__["data"][0]
    return start + -start % _ALIGNMENT, memory


class LargeBlocks:
    """A destructor may run in the middle of any method, so each change is a single operation."""

    def __init__(self) -> None:
        self.lent: dict[int, int] = {}
        self.kept: dict[int, list[HostBlock]] = {}

    def take(self, size: int) -> BlockOwner | None:
        try:
            block: HostBlock | None = self.kept[size].pop()
        except LookupError:
            for other, blocks in self.kept.copy().items():
                if not blocks or self.idle() > _MOST_KEPT // 2:
                    self.kept.pop(other, None)
            block = aligned(size)
        return block and BlockOwner(self, block, size)

    def idle(self) -> int:
        return sum([size * len(blocks) for size, blocks in self.kept.copy().items()])

    def usage(self) -> tuple[int, int]:
        """The bytes in use and the bytes idle."""
        return sum(self.lent.copy().values()), self.idle()


class BlockOwner:
    """Gives its block back when it dies. That uses no global, since an exit clears those."""

    _room, _largest = _MOST_KEPT, _MOST_KEPT // 8

    def __init__(self, home: LargeBlocks, block: HostBlock, size: int) -> None:
        self._home, self._block, self.address = home, block, block[0]
        home.lent[self.address] = size

    def __del__(self) -> None:
        size = self._home.lent.pop(self.address)
        if size <= self._largest and self._home.idle() + size <= self._room:
            self._home.kept.setdefault(size, []).append(self._block)
