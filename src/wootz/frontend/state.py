"""What every variable and field holds at the point being compiled."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from enum import Enum
from typing import TypeAlias

from wootz.errors import Span
from wootz.frontend.values import Frame, Instance, LazyArray, Object, resolved

Slot: TypeAlias = tuple[Frame | Instance, Hashable]
Reader: TypeAlias = Callable[[Slot], Object]


class Absent(Enum):
    UNBOUND = "never assigned"
    IRRELEVANT = "on a path that will not look at it"


UNBOUND, IRRELEVANT = Absent


@dataclass(frozen=True, slots=True)
class MaybeBound:
    """A variable that only some paths have assigned."""

    is_bound: Object
    value: Object


@dataclass(frozen=True, slots=True)
class Clash:
    """What paths that cannot be merged leave in a slot. It is an error only if it is read.

    Unless it is `final`, unrolling the loops around that read is worth a try. If `lazy` arrays are
    to blame, real ones could be merged, and a draft goes on with one path's value, the `stand_in`.
    """

    cause: str
    hint: str
    span: Span | None
    final: bool = False
    lazy: tuple[LazyArray, ...] = ()
    stand_in: Object = None


class Exit(Enum):
    """A frame's slots that say how control is leaving. They stand in for jumps."""

    SKIPPING = "the rest of the block must not run"
    STOPPING = "the loop must not go round again"
    BROKEN = "the loop's else clause must not run"
    RETURNED = "the function must do no more"

    __hash__ = object.__hash__  # Every statement looks one up, and `Enum` hashes slowly.


RESULT = "<result>"


class State:
    """Slots and their values, with a trail so that a branch can be run and then undone."""

    def __init__(self) -> None:
        self._values: dict[Slot, Object] = {}
        self._trail: list[tuple[Slot, Object]] = []

    def __getitem__(self, slot: Slot) -> Object:
        if slot in self._values:
            return self._values[slot]
        owner, key = slot
        if isinstance(owner, Instance):
            return resolved(owner.fields.get(key, UNBOUND))
        return False if isinstance(key, Exit) else IRRELEVANT if key == RESULT else UNBOUND

    def __setitem__(self, slot: Slot, value: Object) -> None:
        self._trail.append((slot, self[slot]))
        self._values[slot] = value

    def mark(self) -> int:
        return len(self._trail)

    def replaced_since(self, mark: int) -> dict[Slot, Object]:
        """What the slots that have been written since `mark` held then."""
        return dict(reversed(self._trail[mark:]))

    def undo(self, mark: int) -> dict[Slot, Object]:
        """Go back to `mark`, and give the values that had been written since."""
        changes = {slot: self._values[slot] for slot, _ in self._trail[mark:]}
        while len(self._trail) > mark:
            slot, old = self._trail.pop()
            self._values[slot] = old
        return changes

    def after(self, changes: dict[Slot, Object]) -> Reader:
        """Reads the state as it would be with `changes`."""
        return lambda slot: changes[slot] if slot in changes else self[slot]
