"""Tells apart the launches that are tuned separately, in this process and on disk."""

from __future__ import annotations

import ast
import contextlib
import dis
import enum
import functools
from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from wootz.dtypes import DType
from wootz.errors import CompileError
from wootz.frontend import source
from wootz.launch.arguments import array_argument, is_array, members
from wootz.provenance import is_users
from wootz.runtime.view import Strided

TYPES, SHAPES, VALUES = range(3)
"""How much of an argument counts: its types; also its arrays' shapes; also its numbers."""

_NUMBERS = (int, float, complex, np.number, np.bool)
_PLAIN = (*_NUMBERS, str, bytes, type(None), range, slice, enum.Enum)
_MOST_WORDS = 10_000
"""What a function names may lead into a large library. The nearest things are described first."""


def outline(value: Any, detail: int, places: list[Any]) -> Hashable:
    """What counts of an argument. `places` gets the device of each array in it that has one."""
    if isinstance(value, Strided):
        places.append(value._buffer.device)
        return value._dtype.name, value._shape if detail else len(value._shape)
    if type(value) is np.ndarray:
        return _name_of(value.dtype), value.shape if detail else value.ndim
    if isinstance(value, _NUMBERS):
        return value if detail == VALUES else type(value).__name__
    if is_array(value):
        if not (hasattr(value, "shape") and hasattr(value, "dtype")):
            return outline(array_argument("an array", value).view, detail, places)
        places.append(None if isinstance(value, np.ndarray) else tuple(value.__dlpack_device__()))
        return _name_of(value.dtype), tuple(value.shape) if detail else len(value.shape)
    if (parts := members(value)) is not None:
        return tuple([outline(part, detail, places) for _, part in parts])
    return value if isinstance(value, Hashable) else described(value)


@functools.cache
def _name_of(dtype: Any) -> str:
    """Without the library's name, which PyTorch and MLX put before it."""
    return str(dtype).rpartition(".")[2]


def described(value: Any) -> str:
    """`value` in words that are the same in every process, and in later releases.

    A user's function is its source and all that it names, so editing any of that changes the words,
    and moving or commenting it does not. An array is only its type and shape.
    """
    words, pending, seen = list[str](), deque([value]), dict[int, Any]()
    while pending and len(words) < _MOST_WORDS:
        word, parts = _taken_apart(thing := pending.popleft())
        words.append(word)
        if isinstance(thing, tuple) or id(thing) not in seen:
            seen[id(thing)] = thing
            pending += parts
    return "\n".join(words)


def _taken_apart(value: Any) -> tuple[str, Sequence[Any]]:
    if isinstance(value, _PLAIN):
        return repr(value.item() if isinstance(value, np.generic) else value), ()
    if is_array(value):
        return repr(outline(value, SHAPES, [])), ()
    name = str(getattr(value, "__name__", None) or type(value).__name__)
    match value:
        case tuple() | list():
            return f"{len(value)} items", value
        case set() | frozenset():
            return repr(sorted(map(described, value))), ()
        case dict():
            return f"{len(value)} entries", list(value.items())
        case functools.partial():
            return name, (value.func, value.args, value.keywords)
        case MethodType():
            return name, (value.__func__, value.__self__)
        case property():
            return name, (value.fget,)
        case DType() | np.dtype():
            return value.name, ()
        case _ if hasattr(value, "__wrapped__") and not isinstance(value, FunctionType):
            return name, (value.__wrapped__,)
        case _ if isinstance(value, ModuleType) or not is_users(value):
            return name, ()
        case FunctionType():
            return _source(value), (*_named_by(value), value.__defaults__, value.__kwdefaults__)
        case type():
            return name, [member for member in vars(value).values() if _is_written(member)]
    return name, (type(value), members(value) or getattr(value, "__dict__", {}))


def _source(function: FunctionType) -> str:
    try:
        node = source.definition(function)[1]
    except CompileError:
        return function.__name__
    body = node.body if isinstance(node.body, list) else [node.body]
    return "\n".join(map(ast.unparse, [node.args, *body]))


def _is_written(member: Any) -> bool:
    """Whether a member of a class is a method of the user's, and not one that was generated."""
    if isinstance(member, FunctionType):
        return member.__code__.co_filename != "<string>" and not hasattr(member, "__wrapped__")
    return isinstance(member, property | staticmethod | classmethod)


def _named_by(function: FunctionType) -> Iterator[Any]:
    """What is in its cells and the globals that it names, and what it names in users' modules."""
    codes = source.nested_code(function.__code__)
    steps = [step for code in codes for step in dis.get_instructions(code)]
    names = sorted(
        {s.argval for s in steps if s.opname == "LOAD_GLOBAL" and s.argval.isidentifier()}
    )
    attributes = sorted({s.argval for s in steps if s.opname in ("LOAD_ATTR", "LOAD_METHOD")})
    pending = [function.__globals__[name] for name in names if name in function.__globals__]
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # It is empty.
            pending.append(cell.cell_contents)
    for k, value in enumerate(pending):
        yield value
        is_new = isinstance(value, ModuleType) and not any(value is old for old in pending[:k])
        if is_new and is_users(value):
            pending += [vars(value)[name] for name in attributes if name in vars(value)]
