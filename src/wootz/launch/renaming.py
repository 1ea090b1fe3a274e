"""Finds that a translation suits other objects than those it was made for.

A lambda or a list that is written in a call is a new object each time. The front end learns about
such things only through its guards, and by telling one object from another. So if the old objects
can be paired one to one with new ones, in such a way that every guard sees in the new what it saw
in the old, translating again would give the same code.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable
from types import CellType, FunctionType, MethodType
from typing import Any

import numpy as np

from wootz.frontend.captures import Captures, Guard, same_value
from wootz.language import derivatives
from wootz.language.matrices import MatrixValue
from wootz.provenance import is_ours

_VALUES = (int, float, complex, str, bytes, range, np.generic, np.dtype)
_WATCHED = (list, dict, set, frozenset, CellType)
"""All that the front end reads in these, it reads through guards."""


def outline(value: Any) -> Any:
    """A key that is equal for any two compile-time values that can be paired."""
    if isinstance(value, tuple):
        return type(value), *map(outline, value)
    if isinstance(value, FunctionType) and _is_derivative(value):
        return id(value.__code__), *(outline(c.cell_contents) for c in value.__closure__ or ())
    if isinstance(value, FunctionType):
        return id(value if _is_unique(value) else value.__code__)
    if type(value) is functools.partial:
        return functools.partial, outline(value.func), outline(value.args)
    if isinstance(value, float | complex | np.generic):
        return type(value), np.asarray(value).tobytes()
    if isinstance(value, _VALUES):
        return type(value), value
    return type(value) if _parts(value) is not None else id(value)


def renamed(guards: Iterable[Guard], old: Any, new: Any) -> tuple[Guard, ...] | None:
    """The guards of a translation for `old` as they would be for `new`, if it gives the same code.

    Each guard comes after the one through which its holder was found.
    """
    pairing, captures = _Pairing(), Captures()
    if not pairing.pair(old, new):
        return None
    for read, holder, key, expected in guards:
        if id(holder) not in pairing.partners and not pairing.pair(holder, holder):
            return None
        holder, key = (pairing.partners.get(id(thing), thing) for thing in (holder, key))
        if not pairing.pair(expected, captures.watch(read, holder, key)):
            return None
    return captures.guards


class _Pairing:
    def __init__(self) -> None:
        self.partners: dict[int, Any] = {}
        # Holding the old objects too keeps their identities from being used again.
        self._taken: dict[int, Any] = {}

    def pair(self, old: Any, new: Any) -> bool:
        if type(old) is not type(new):
            return False
        if isinstance(old, _VALUES):
            return same_value(old, new)
        if isinstance(old, tuple):
            return len(old) == len(new) and all(map(self.pair, old, new))
        if id(old) in self.partners or id(new) in self._taken:
            return id(old) in self.partners and self.partners[id(old)] is new
        self.partners[id(old)], self._taken[id(new)] = new, old
        if (parts := _parts(old)) is None:
            return old is new
        return self.pair(parts, _parts(new))


def _is_unique(function: FunctionType) -> bool:
    """The front end may know one of our functions by its identity, unless it is made on demand."""
    return is_ours(function) and not _is_derivative(function)


def _is_derivative(function: FunctionType) -> bool:
    """Whether `wz.grad` or one of its kin made it."""
    return function.__globals__ is vars(derivatives) and function.__closure__ is not None


def _parts(thing: Any) -> tuple[Any, ...] | None:
    """What the front end may read of `thing` with no guard; `None` if only itself will do."""
    if isinstance(thing, FunctionType):
        if _is_unique(thing):
            return None
        return id(thing.__code__), id(thing.__globals__), thing.__closure__, *vars(thing).items()
    if isinstance(thing, MethodType):
        return thing.__func__, thing.__self__
    if type(thing) is functools.partial:
        return thing.func, thing.args, *thing.keywords.items()
    if isinstance(thing, slice):
        return thing.start, thing.stop, thing.step
    if dataclasses.is_dataclass(thing) and not isinstance(thing, type):
        return tuple(getattr(thing, "__dict__", ()))
    if isinstance(thing, np.ndarray):
        return (isinstance(thing, MatrixValue) and thing.weak,)
    return () if type(thing) in _WATCHED else None
