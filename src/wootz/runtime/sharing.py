"""Knows which arrays' memory another library can reach, and so change with no word to a device."""

from __future__ import annotations

import weakref

from wootz.runtime.base import Buffer

_shared: weakref.WeakValueDictionary[int, Buffer] = weakref.WeakValueDictionary()
"""By a buffer's identity, something that holds it and lives as long as it is shared."""


class _ExportedBuffer(Buffer):
    __slots__ = ("_original",)

    def __init__(self, original: Buffer) -> None:
        super().__init__(original.device, original.address, original.size)
        self._original = original


def share(buffer: Buffer) -> None:
    """Note that `buffer` is shared for good."""
    _shared[id(buffer)] = buffer


def export(buffer: Buffer) -> Buffer:
    """The same memory, for a borrower to hold. `buffer` is shared until that lets go."""
    return _shared.setdefault(id(buffer), _ExportedBuffer(buffer))


def is_shared(buffer: Buffer) -> bool:
    return id(buffer) in _shared
