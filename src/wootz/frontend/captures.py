"""Reads the host's objects for the interpreter, and keeps a guard for each thing that it read.

Compiled code is right for a later call exactly while all its guards hold.
"""

from __future__ import annotations

import dataclasses
import functools
import operator
import struct
from collections.abc import Callable, Hashable
from enum import IntEnum
from types import CellType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wootz import dtypes
from wootz.errors import CompileError
from wootz.frontend.values import PYTHON_NUMBERS, Instance, Matrix, Object, Thunk
from wootz.language.matrices import MatrixValue
from wootz.subclasses import require_plain

MAX_ARRAY_BYTES = 1 << 22
MISSING = object()


class HostRead(IntEnum):
    ATTRIBUTE = 0
    ENTRY = 1
    """One key of a dict."""
    LIST = 2
    ARRAY = 3
    KEYS = 4
    """All the keys of a dict or set."""


class Guard(NamedTuple):
    read: HostRead
    holder: object
    key: Hashable
    expected: object

    def holds(self) -> bool:
        found = observe(self.read, self.holder, self.key)
        return found is self.expected or same_value(found, self.expected)


class Observations:
    """What one translation read of the host's objects, for another to read in their place."""

    def __init__(self, guards: tuple[Guard, ...]) -> None:
        self.guards = guards
        self._expected = [guard.expected for guard in guards]
        self._readers = [_reader(*guard[:3]) for guard in guards]

    def hold(self) -> bool:
        """Usually each is the very object that it was, which takes no Python to see."""
        are_same = map(operator.is_, map(operator.call, self._readers), self._expected)
        return all(are_same) or all(guard.holds() for guard in self.guards)


def _reader(read: HostRead, holder: Any, key: Any) -> Callable[[], Any]:
    if read is HostRead.ENTRY:
        return functools.partial(dict.get, holder, key, MISSING)
    if read is HostRead.ATTRIBUTE and not isinstance(holder, CellType):
        return functools.partial(getattr, holder, key, MISSING)
    return functools.partial(observe, read, holder, key)


def observe(read: HostRead, holder: Any, key: Any) -> Any:
    if read is HostRead.ENTRY:
        return dict.get(holder, key, MISSING)
    if read is HostRead.ATTRIBUTE:
        try:
            return getattr(holder, key)
        except (AttributeError, ValueError):  # An empty cell raises the second.
            return MISSING
    return (
        (holder.dtype, holder.shape, holder.tobytes()) if read is HostRead.ARRAY else tuple(holder)
    )


def same_value(a: Any, b: Any) -> bool:
    """Whether two compile-time values have the same type and bits, or are the same object."""
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if isinstance(a, np.generic):
        return bool(a.tobytes() == b.tobytes())
    if isinstance(a, float | complex):
        return struct.pack("dd", a.real, a.imag) == struct.pack("dd", b.real, b.imag)
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(same_value, a, b))
    return isinstance(a, int | str | bytes | range | np.dtype) and bool(a == b)


class Captures:
    def __init__(self) -> None:
        self._guards: dict[tuple[HostRead, int, Hashable], Guard] = {}
        self._assumed: dict[tuple[HostRead, int, Hashable], object] = {}
        self._adopted: dict[int, tuple[object, Object]] = {}

    @property
    def guards(self) -> tuple[Guard, ...]:
        return tuple(self._guards.values())

    def assume(self, seen: Observations) -> None:
        """From here on, take the objects to be as they were `seen`, whatever they are now."""
        self._assumed |= {(read, id(holder), key): was for read, holder, key, was in seen.guards}

    def watch(self, read: HostRead, holder: object, key: Hashable = None) -> Any:
        """What `holder` has now, or `MISSING`."""
        identity = (read, id(holder), key)
        if identity in self._assumed:
            return self._assumed[identity]
        if identity not in self._guards:
            self._guards[identity] = Guard(read, holder, key, observe(read, holder, key))
        return self._guards[identity].expected

    def adopt(self, thing: object) -> Object:
        """A host object as a value of the program: a snapshot, if the host could change it."""
        if type(thing) in PYTHON_NUMBERS or isinstance(thing, str | type | np.generic):
            return thing
        if id(thing) not in self._adopted:
            self._adopted[id(thing)] = thing, thing  # Ends any cycle.
            try:
                self._adopted[id(thing)] = thing, self._snapshot(thing)
            except CompileError:
                del self._adopted[id(thing)]
                raise
        return self._adopted[id(thing)][1]

    def _snapshot(self, thing: object) -> Object:
        if isinstance(thing, tuple):
            return tuple.__new__(
                type(thing) if hasattr(thing, "_fields") else tuple, map(self.adopt, thing)
            )
        if isinstance(thing, list):
            items = map(self.adopt, self.watch(HostRead.LIST, thing))
            return Instance(list, dict(enumerate(items)), read_only=True, born=-1)
        if isinstance(thing, set):
            members = self.watch(HostRead.KEYS, thing)
            return thing if same_value(members, tuple(thing)) else set(members)
        if isinstance(thing, dict):
            keys = self.watch(HostRead.KEYS, thing)
            return {key: self._part(HostRead.ENTRY, thing, key) for key in keys}
        if isinstance(thing, np.ndarray):
            return self._array(thing)
        if hasattr(type(thing), "__dlpack__"):
            raise CompileError(
                f"a kernel cannot capture this `{type(thing).__name__}`, which is not a constant",
                hint="pass it as an argument",
            )
        if dataclasses.is_dataclass(thing) and not isinstance(thing, BaseException):
            names = [field.name for field in dataclasses.fields(thing)]
            names += [name for name in getattr(thing, "__dict__", ()) if name not in names]
            fields: dict[Hashable, Object] = {
                name: self._part(HostRead.ATTRIBUTE, thing, name) for name in names
            }
            return Instance(type(thing), fields, read_only=True, born=-1)
        return thing

    def _part(self, read: HostRead, holder: object, key: Hashable) -> Thunk:
        return Thunk(functools.cache(lambda: self.adopt(self.watch(read, holder, key))))

    def _array(self, array: NDArray[np.generic]) -> Object:
        if array.nbytes > MAX_ARRAY_BYTES:
            raise CompileError(
                f"a captured array is compiled into the kernel, and this one has {array.nbytes:,} "
                f"bytes; the limit is {MAX_ARRAY_BYTES:,}",
                hint="pass it as an argument",
            )
        try:
            require_plain(array)
            dtypes.as_dtype(array.dtype)
        except TypeError as error:
            raise CompileError(str(error)) from None
        dtype, shape, data = self.watch(HostRead.ARRAY, array)
        snapshot = np.frombuffer(data, dtype).reshape(shape)
        if isinstance(array, MatrixValue) and array.is_matrix:
            return Matrix(shape, tuple(snapshot.ravel().tolist() if array.weak else snapshot.flat))
        return snapshot
