"""Knows which arrays' memory another library can reach, and so change with no word to a device."""

from __future__ import annotations

import weakref

from wootz.runtime.base import Buffer

_shared: weakref.WeakValueDictionary[int, Buffer] = weakref.WeakValueDictionary()
"""By a buffer's identity, something that holds it and lives as long as it is shared."""


class _Loan(Buffer):
    __slots__ = ("_lender",)

    def __init__(self, lender: Buffer) -> None:
        super().__init__(lender.device, lender.address, lender.size)
        self._lender = lender


def share(buffer: Buffer) -> None:
    """Note that `buffer` is shared for good."""
    _shared[id(buffer)] = buffer


def lend(buffer: Buffer) -> Buffer:
    """The same memory, for a borrower to hold. `buffer` is shared until that lets go."""
    return _shared.setdefault(id(buffer), _Loan(buffer))


def is_shared(buffer: Buffer) -> bool:
    return id(buffer) in _shared
