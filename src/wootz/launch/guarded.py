"""Keeps what the front end has worked out, for as long as the guards on what it read hold.

As in a tracing compiler's cache, a key leads to a few versions, and the first whose guards hold is
taken. Failing that, a version may serve for objects that only look new: see `renaming.py`.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, NamedTuple, TypeVar

from wootz.frontend.captures import Guard, same_value
from wootz.launch.renaming import renamed

T = TypeVar("T")

MAX_VERSIONS = 64
"""Of one key, which differ in what they captured."""


class Guarded(NamedTuple, Generic[T]):
    """`value` was worked out for the compile-time `objects`, and is right while `guards` hold."""

    objects: Any
    guards: tuple[Guard, ...]
    value: T

    def is_current(self) -> bool:
        for guard in self.guards:  # noqa: SIM110  A generator would take twice as long.
            if not guard.holds():
                return False
        return True

    def stands_for(self, functions: Any) -> bool:
        """Whether its objects do what these functions do, which may be lambdas made anew."""
        return (not self.guards or self.is_current()) and (
            functions == self.objects or renamed(self.guards, self.objects, functions) is not None
        )


class GuardedCache(Generic[T]):
    def __init__(self, max_keys: int) -> None:
        self._max_keys = max_keys
        self._versions: OrderedDict[Hashable, list[Guarded[T]]] = OrderedDict()

    def lookup(
        self,
        key: Hashable,
        objects: Any,
        compute: Callable[[], tuple[tuple[Guard, ...], T]],
        rebind: Callable[[T, tuple[Guard, ...]], T] = lambda value, _: value,
    ) -> Guarded[T]:
        """The version for `objects`, whose `renaming.outline` must be part of `key`.

        `compute` makes one. `rebind` moves a value that refers to its old objects over to these.
        """
        versions = self._versions.get(key, [])
        for version in versions:
            if same_value(version.objects, objects) and version.is_current():
                return version
        for version in versions:
            if (guards := renamed(version.guards, version.objects, objects)) is not None:
                fresh = Guarded(objects, guards, rebind(version.value, guards))
                versions = [other for other in versions if other is not version]
                break
        else:
            fresh = Guarded(objects, *compute())
        self._versions[key] = [fresh, *versions[: MAX_VERSIONS - 1]]
        if len(self._versions) > self._max_keys:
            self._versions.popitem(last=False)
        return fresh

    def newest_first(self) -> list[tuple[Any, Guarded[T]]]:
        items = reversed(self._versions.copy().items())
        return [(key, version) for key, versions in items for version in versions]
