"""The host's state that a block of Python can reach, as it was when the block began."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import io
import pickle
import random
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from types import FrameType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy.random as numpy_random

from wootz.errors import CompileError
from wootz.frontend import source
from wootz.frontend.captures import MISSING, same_value
from wootz.language.random import Stream
from wootz.launch.arguments import is_array
from wootz.provenance import is_ours, is_users, package_of
from wootz.recording.liveness import Uses

_ATOMS = {int, float, complex, bool, str, bytes, type(None)}
_CONTAINERS = (list, tuple, dict)
_IMPLICIT = (
    *("__call__", "__getitem__", "__setitem__", "__iter__", "__next__", "__getattr__"),
    *("__enter__", "__exit__", "__iadd__", "__isub__", "__imul__"),
)
"""The methods that code runs without naming them."""


class Change(NamedTuple):
    """What the variable or attribute `name` holds, or its item `key`, went from `old` to `new`."""

    name: str
    key: object
    old: object
    new: object


class _Globals(NamedTuple):
    names: dict[str, object]


class _Contents(NamedTuple):
    """What can be assigned in an object, by name and by key."""

    named: dict[str, object]
    items: dict[object, object]


class Snapshot:
    """Follows only the names that the block mentions, and those that its functions do.

    `arrays` are all that it reached, and `iterators` are by the names that lead to them.
    """

    def __init__(self, frame: FrameType, block: Sequence[ast.stmt] | None) -> None:
        self.uses = Uses()
        self.arrays: list[Any] = []
        self.iterators: list[str] = []
        self._before: list[tuple[str, object, _Contents]] = []
        self._generators: list[tuple[str, object, object]] = []
        self._seen: dict[tuple[bool, int], object] = {}
        self._parked: defaultdict[str, list[object]] = defaultdict(list)
        self._queue: deque[tuple[str, object]] = deque([("", frame)])
        if block is None:
            self.uses.assume(frame.f_code, frame.f_locals)
        else:
            self.uses.add(block)
        while self._queue:
            self._visit(*self._queue.popleft())
            if not self._queue:
                for name in sorted(self._parked.keys() & self.uses.mentioned):
                    self._queue += [(name, thing) for thing in self._parked.pop(name)]

    def _visit(self, name: str, thing: object) -> None:
        key = (True, id(thing.names)) if type(thing) is _Globals else (False, id(thing))
        if key in self._seen:
            return
        self._seen[key] = thing
        if type(thing) not in _CONTAINERS:
            if is_array(thing):
                self.arrays.append(thing)
                return
            self._inspect(name, thing)
        contents = _contents(thing)
        self._before.append((name, thing, contents))
        for own, value in contents.named.items():
            if type(value) not in _ATOMS:
                self._parked[own].append(value)
        self._queue += [(name, x) for x in contents.items.values() if type(x) not in _ATOMS]

    def _inspect(self, name: str, thing: object) -> None:
        if (state := _random_state(thing)) is not None:
            self._generators.append((name, thing, state))
        if isinstance(thing, Iterator) and not isinstance(thing, io.IOBase):
            self.iterators.append(name)
        if isinstance(thing, FunctionType) and is_users(thing):
            self._read(thing)
        self._queue += [(name, link) for link in _links(thing) if link is not None]

    def _read(self, function: FunctionType) -> None:
        code = function.__code__
        try:
            body = source.definition(function)[1].body
        except CompileError:
            self.uses.assume(code, code.co_freevars)
        else:
            self.uses.add(body if isinstance(body, list) else [body], local_names(function))

    def changes(self) -> Iterator[Change]:
        """A new name is no change, unless it hides one in a class. A new item is."""
        for name, thing, before in self._before:
            after = _contents(thing)
            for own, new in after.named.items():
                old = before.named.get(own, MISSING)
                if old is MISSING and own.startswith("."):
                    hidden = inspect.getattr_static(type(thing), own[1:], MISSING)
                    old = MISSING if hasattr(type(hidden), "__get__") else hidden
                if not (old is MISSING or same_value(old, new)):
                    yield Change(own, None, old, new)
            for key in before.items | after.items:
                old, new = before.items.get(key, MISSING), after.items.get(key, MISSING)
                if old is not new and not same_value(old, new):
                    yield Change(name, key, old, new)

    def drawn_from(self) -> list[str]:
        """The names of the host's generators of random numbers that have moved on."""
        return [name for name, thing, state in self._generators if _random_state(thing) != state]


def local_names(function: FunctionType) -> tuple[str, ...]:
    return function.__code__.co_varnames + function.__code__.co_cellvars


def _contents(thing: Any) -> _Contents:
    if type(thing) in _CONTAINERS:
        return _Contents({}, _items(thing))
    named: dict[str, object] = {}
    if type(thing) is _Globals:
        return _Contents(dict(thing.names), {})
    if isinstance(thing, FrameType):
        return _Contents(dict(thing.f_locals), {})
    if isinstance(thing, FunctionType) and is_users(thing):
        for name, cell in zip(thing.__code__.co_freevars, thing.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # It is empty.
                named[name] = cell.cell_contents
    if not (is_ours(type(thing)) or (isinstance(thing, ModuleType | type) and is_ours(thing))):
        named |= {f".{name}": value for name, value in _attributes(thing)}
    return _Contents(named, _items(thing))


def _items(thing: object) -> dict[object, object]:
    if isinstance(thing, dict):
        return dict(dict.items(thing))
    return dict(enumerate(thing)) if isinstance(thing, (list, tuple, deque)) else {}


def _attributes(thing: object) -> Iterator[tuple[str, object]]:
    with contextlib.suppress(AttributeError):
        yield from list(object.__getattribute__(thing, "__dict__").items())
    for cls in type(thing).__mro__:
        for name, slot in vars(cls).items() if "__slots__" in vars(cls) else ():
            with contextlib.suppress(AttributeError):  # It is empty.
                if inspect.ismemberdescriptor(slot):
                    yield name, slot.__get__(thing)


def _links(thing: Any) -> list[object]:
    """What an object leads to without being asked for it by name."""
    match thing:
        case FrameType():
            return [_Globals(thing.f_globals)]
        case FunctionType() if is_users(thing):
            return [_Globals(thing.__globals__), thing.__defaults__, thing.__kwdefaults__]
        case MethodType() | classmethod() | staticmethod():
            return [thing.__func__, getattr(thing, "__self__", None)]
        case functools.partial():
            return [thing.func, thing.args, thing.keywords]
        case property():
            return [thing.fget, thing.fset]
        case type():
            return [*thing.__bases__, *map(vars(thing).get, _IMPLICIT)]
        case ModuleType() if thing.__name__ == "torch":
            return [thing.default_generator, thing.cuda.default_generators]
    owner = thing.__self__ if inspect.isbuiltin(thing) else None
    return [type(thing), owner, inspect.getattr_static(thing, "__wrapped__", None)]


def _random_state(thing: Any) -> object:
    match thing:
        case random.SystemRandom():
            return object()  # It is never as it was.
        case random.Random():
            return thing.getstate()
        case numpy_random.Generator():
            return pickle.dumps(thing.bit_generator.state)
        case numpy_random.RandomState():
            return pickle.dumps(thing.get_state(legacy=False))
        case Stream():
            return repr(thing)
    is_torchs = (package_of(type(thing)), type(thing).__name__) == ("torch", "Generator")
    return thing.get_state().tolist() if is_torchs else None
