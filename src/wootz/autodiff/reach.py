"""Finds the objects that some Python code can get at."""

from __future__ import annotations

import gc
import itertools
from collections.abc import Iterable, Iterator
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from wootz.frontend.source import nested_code
from wootz.provenance import is_ours, is_users

_WRAPPED = "_function", "function", "__wrapped__", "value"
"""Where one of Wootz's objects may hold one of the user's."""


def reached(roots: Iterable[object], most: int | None = None) -> list[Any]:
    """The `roots`, what they hold and what the user's functions among that name; nearest first."""
    found = list({id(x): x for x in roots}.values())
    seen = set(map(id, found))
    for thing in itertools.islice(found, most):
        for part in itertools.islice(_parts(thing), most and max(most - len(found), 64)):
            if id(part) not in seen:
                seen.add(id(part))
                found.append(part)
    return found


def named_by(frame: FrameType) -> dict[str, object]:
    """What the frame's code can name."""
    return _globals(frame.f_code, frame.f_globals) | dict(frame.f_locals)


def _globals(code: CodeType, scope: dict[str, Any]) -> dict[str, object]:
    names = names_in(code)
    named = {name: scope[name] for name in names if name in scope}
    modules = [vars(x) for x in named.values() if isinstance(x, ModuleType) and not is_ours(x)]
    return {name: own[name] for own in modules for name in names if name in own} | named


def _parts(thing: Any) -> Iterable[object]:
    if isinstance(thing, FunctionType):
        named = _globals(thing.__code__, thing.__globals__) if is_users(thing) else {}
        return *closed_over(thing), *named.values(), thing.__defaults__, thing.__kwdefaults__
    if isinstance(thing, type):
        return (*vars(thing).values(), *thing.__bases__) if is_users(thing) else ()
    if isinstance(thing, ModuleType | FrameType):
        return ()
    if is_ours(type(thing)) and not isinstance(thing, tuple):
        return [getattr(thing, name, None) for name in _WRAPPED]
    return thing if type(thing) in (list, tuple) else gc.get_referents(thing)


def closed_over(f: FunctionType) -> Iterator[Any]:
    for cell in f.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # It is empty.
            continue


def names_in(code: CodeType) -> list[str]:
    return [name for own in nested_code(code) for name in own.co_names]
