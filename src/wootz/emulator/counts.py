"""What a kernel did, counted; and how a profile asks for that.

Counting takes a second, optimised build of the kernel, which most profiles never look at. So a
launch in a profile only keeps a copy of its memory, and is run again when its counts are read.
"""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple


@dataclass
class Counts:
    """The work of some launches. None of it is a time.

    `instructions` has, for each class, how many the SIMD-groups issued. `loads` and `stores` have
    the threads' accesses, by memory ("device", "group", "constant" or "thread") and bytes; an
    atomic is both. `barriers` has those that groups passed, by the memory that they order.
    `registers` estimates the most 32-bit registers that a thread has live.
    """

    instructions: Counter[str] = field(default_factory=Counter)
    loads: Counter[tuple[str, int]] = field(default_factory=Counter)
    stores: Counter[tuple[str, int]] = field(default_factory=Counter)
    barriers: Counter[str] = field(default_factory=Counter)
    registers: int = 0

    def __add__(self, other: Counts) -> Counts:
        return Counts(
            self.instructions + other.instructions,
            self.loads + other.loads,
            self.stores + other.stores,
            self.barriers + other.barriers,
            max(self.registers, other.registers),
        )

    def __str__(self) -> str:
        def by_width(accesses: Counter[tuple[str, int]]) -> list[tuple[str, int]]:
            return [(f"{space} {size} B", n) for (space, size), n in sorted(accesses.items())]

        parts = {
            "instructions": self.instructions.most_common(),
            "loads": by_width(self.loads),
            "stores": by_width(self.stores),
            "barriers": self.barriers.most_common(),
        }
        lines = [
            f"{title}: " + (", ".join(f"{n:,} {name}" for name, n in items) or "none")
            for title, items in parts.items()
        ]
        return "\n".join([*lines, f"live registers: about {self.registers}"])


class Snapshot(NamedTuple):
    """A launch that holds a copy of `nbytes` of memory, on which `counts` runs it."""

    nbytes: int
    counts: Callable[[], Counts]


requests: ContextVar[tuple[list[Snapshot], ...]] = ContextVar("requests", default=())
"""Where the launches that this thread encodes are to leave their snapshots."""


@contextlib.contextmanager
def requested() -> Iterator[list[Snapshot]]:
    """Gives the list to which each launch encoded meanwhile is added, when it has run."""
    found: list[Snapshot] = []
    token = requests.set((*requests.get(), found))
    try:
        yield found
    finally:
        requests.reset(token)
