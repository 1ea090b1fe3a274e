"""Takes the arguments of a kernel or host function apart, so that a step can hold each array."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wootz.array.core import Array
from wootz.autodiff import trees
from wootz.launch.arguments import is_array
from wootz.launch.launcher import Launcher
from wootz.runtime.view import Strided

FLAT = frozenset([Array, int, float, bool, np.float32, np.float64])


class FlatCall:
    """A call's arguments as a list of `leaves`, and how to make it with others in their place."""

    def __init__(self, launcher: Launcher[Any], arguments: Any, keywords: dict[str, Any]) -> None:
        named = {k: x for k, x in keywords.items() if k not in launcher.keywords}
        self.names, self.count = tuple(named), len(arguments)
        self.fixed = {k: x for k, x in keywords.items() if k in launcher.keywords}
        given = [*arguments, *named.values()]
        self.consts = {k: given[k] for k in _constants(launcher, self.count, self.names)}
        for k in self.consts:
            given[k] = None
        is_flat = FLAT.issuperset([type(x) for x in given if x is not None])
        self.skeleton = None if is_flat else trees.skeleton(given)
        self.leaves = given if is_flat else [_as_array(x) for x in trees.leaves(given)]
        self.twins: dict[int, int] = {}

    def merge(self, leaves: list[Any]) -> None:
        """Leave `None` for each array that is the same view as an earlier one, its twin."""
        first: dict[tuple[object, bytes], int] = {}
        for k, x in enumerate(leaves):
            if isinstance(x, Array) and (twin := first.setdefault((x._buffer, x._words), k)) < k:
                self.twins[k], leaves[k] = twin, None

    def whole(self, leaves: Sequence[Any]) -> list[Any]:
        """The arguments, and then the values of the keywords."""
        if self.twins:
            leaves = [leaves[self.twins.get(k, k)] for k in range(len(leaves))]
        given = list(leaves) if self.skeleton is None else trees.refilled(self.skeleton, leaves)
        for k, value in self.consts.items():
            given[k] = value
        return given

    def make(self, function: Callable[..., Any], leaves: Sequence[Any]) -> Any:
        if not (self.names or self.consts or self.skeleton or self.twins):
            return function(*leaves, **self.fixed)
        given = self.whole(leaves)
        named = dict(zip(self.names, given[self.count :], strict=True))
        return function(*given[: self.count], **named, **self.fixed)

    def plan(self, count: int) -> Any:
        """For `called`, when there are `count` leaves."""
        numbers = [self.twins.get(k, k) for k in range(count)]
        places = trees.refilled(self.skeleton or [None] * count, numbers)
        parts = [(self.consts[k],) if k in self.consts else _plan(x) for k, x in enumerate(places)]
        return tuple(parts[: self.count]), tuple(zip(self.names, parts[self.count :], strict=True))


def _plan(places: Any) -> Any:
    """How compiled code builds an argument: from the leaf of a number, a constant in a tuple of
    one, or a class and its members.
    """
    if isinstance(places, int):
        return places
    members = tuple(map(_plan, (trees.children(places) or {}).values()))
    return None if type(places) is tuple else type(places), members


def _built(plan: Any, leaves: Any) -> Any:
    if isinstance(plan, int):
        return leaves[plan]
    if len(plan) == 1:
        return plan[0]
    members = tuple(_built(part, leaves) for part in plan[1])
    return members if plan[0] is None else plan[0](*members)


def called(f: Any, plan: Any, leaves: Any) -> Any:
    """`Call.make`, in compiled code."""
    positional = tuple(_built(part, leaves) for part in plan[0])
    return f(*positional, **{name: _built(part, leaves) for name, part in plan[1]})


@functools.lru_cache(1024)
def _constants(launcher: Launcher[Any], count: int, names: tuple[str, ...]) -> list[int]:
    bound, _ = launcher._parameters.bind([None] * count, dict.fromkeys(names))
    sources = [own.source for own in bound if own.is_const and own.source is not None]
    return [k if isinstance(k, int) else count + names.index(k) for k in sources]


def _as_array(x: Any) -> Any:
    if type(x) is Strided:
        return Array(x._buffer, x._offset, x._dtype, x._shape, x._strides, x._writable)
    return x


def is_foreign(x: object) -> bool:
    return not isinstance(x, Array) and is_array(x)
