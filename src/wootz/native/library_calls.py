"""What a compiled host function and the array library say to each other in a call.

The code holds a request as text, so it can be cached. It passes that, and for each array its
address, sizes and strides in elements. The answer is 0, or the ticket of an exception.
"""

from __future__ import annotations

import itertools
import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

Option: TypeAlias = bool | int | float | str | None


class LibraryRequest(NamedTuple):
    """`arrays` has the name of the element type and the rank of each."""

    routine: str
    arrays: Sequence[tuple[str, int]]
    options: Mapping[str, Option]

    def encoded(self) -> bytes:
        return json.dumps(self).encode() + b"\0"

    @staticmethod
    def decoded(text: bytes) -> LibraryRequest:
        return LibraryRequest(*json.loads(text))


_MAX_WAITING = 1024
"""Several workers may fail at once, and only the exception of the first is claimed."""

_tickets = itertools.count()
_raised: dict[int, BaseException] = {}


def ticket_for(error: BaseException) -> int:
    ticket = 1 + next(_tickets) % _MAX_WAITING
    _raised[ticket] = error.with_traceback(None)
    return ticket


def claim(ticket: int) -> BaseException:
    """With no valid ticket, Python could not even begin the call."""
    return _raised.pop(ticket, MemoryError())
