"""The status buffer, through which kernels report faults and printed lines without a trap.

It is an array of 32-bit words, all zero until something is reported. A record is a site's
number, never zero, and then the site's values: two words for a 64-bit one, low word first, and
one word for any other. A fault's record ends with the thread's position, as 64-bit values.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from wootz.dtypes import DType
from wootz.errors import Span

FAULTED = 0
"""The first site of the kernel that faulted last. Whoever finds it zero writes the record."""
PRINTED = 1
"""How many words of printed records have been claimed."""
DROPPED = 2
"""How many printed records found no room."""
FAULT_RECORD = 4
PRINT_RECORDS = 1024
PRINT_CAPACITY = 1 << 18
ALARM = PRINT_RECORDS + PRINT_CAPACITY
"""Two words, with the bytes from the buffer's start to one that a fault also sets."""
SIZE = 4 * (ALARM + 2)


class Site(NamedTuple):
    """A place where a kernel can fault or print. The IR holds only its number.

    `render` makes the exception, or the text to print, from NumPy scalars of `dtypes`. In a
    parallel loop, that many `counters` follow them in place of a thread's position.
    """

    span: Span | None
    dtypes: tuple[DType, ...]
    render: Callable[[Iterator[Any]], object]
    counters: int = 0
