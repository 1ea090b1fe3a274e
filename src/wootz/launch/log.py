"""Says what is compiled and why: to profiles, and to standard error if `WOOTZ_LOG` is set."""

from __future__ import annotations

import itertools
import os
import reprlib
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from wootz.codegen.names import identifier
from wootz.frontend.captures import MISSING, Guard, HostRead, observe
from wootz.frontend.signature import (
    ArgumentType,
    ArrayType,
    CallSignature,
    CompoundType,
    ScalarType,
    member_name,
)
from wootz.runtime import watching
from wootz.runtime.base import Device

_MOST_SHOWN = 3

_dumped = itertools.count(1)


def _is_logging() -> bool:
    return os.environ.get("WOOTZ_LOG", "") not in ("", "0")


def report(kind: str, name: str, device: Device, start: float, why: Callable[[], str]) -> None:
    """`kind` of work on the kernel `name` began at `start`, and has just ended."""
    if not (_is_logging() or watching.watchers):
        return
    end, reason = time.perf_counter(), why()
    for watcher in watching.watchers.copy():
        watcher.compiled(device, kind, name, lambda: (start, end), reason)
    if _is_logging():
        line = f"wootz: {kind} `{name}` for {device}, {(end - start) * 1000:.1f} ms"
        print(f"{line}: {reason}" if reason else line, file=sys.stderr)


def dump(name: str, files: Callable[[], dict[str, str]]) -> None:
    """If `WOOTZ_DUMP` names a folder, write a kernel's code there. `files` go by suffix."""
    if folder := os.environ.get("WOOTZ_DUMP"):
        stem = f"{os.getpid()}-{next(_dumped):04}-{identifier(name)[:64]}"
        try:
            os.makedirs(folder, exist_ok=True)
            for suffix, text in files().items():
                Path(folder, stem + suffix).write_text(text, "utf-8", "backslashreplace")
        except OSError as error:
            error.add_note(f"the code of `{name}` cannot be written to WOOTZ_DUMP, {folder!r}")
            raise


def reason(
    kernel: FunctionType,
    signature: CallSignature,
    earlier: Sequence[tuple[CallSignature, Sequence[Guard]]],
) -> str:
    """Why none of the `earlier` translations for this device will do: how the nearest differs."""
    if not earlier:
        given = (f"`{name}` is {_described(type)}" for name, type in signature.arguments)
        return "; ".join(["first use", *given])
    differences = [
        [*_differences(old, signature), *(_change(kernel, g) for g in guards if not g.holds())]
        for old, guards in earlier
    ]
    nearest = min(differences, key=len)
    more = [f"and {len(nearest) - _MOST_SHOWN} more"] * (len(nearest) > _MOST_SHOWN)
    return "; ".join([*nearest[:_MOST_SHOWN], *more]) or "a compile-time argument has changed"


def _differences(old: CallSignature, new: CallSignature) -> Iterator[str]:
    before = dict(old.arguments)
    for name, type in new.arguments:
        if name in before:
            yield from _argument_differences(name, before[name], type)
    if before.keys() != dict(new.arguments).keys() or old.positional != new.positional:
        yield "the call has other arguments"
    facts = {"rank": "the grid's number of axes", "group_size": "`group_size`"}
    for field, what in facts.items():
        if getattr(old, field) != getattr(new, field):
            yield f"{what} was {getattr(old, field)} and is {getattr(new, field)}"
    if old.small_grid != new.small_grid:
        yield f"the grid {'now' if new.small_grid else 'no longer'} fits 32-bit indices"


def _argument_differences(name: str, old: ArgumentType, new: ArgumentType) -> Iterator[str]:
    if (
        isinstance(old, CompoundType)
        and isinstance(new, CompoundType)
        and (old.cls, len(old.members)) == (new.cls, len(new.members))
    ):
        for (key, before), (_, after) in zip(old.members, new.members, strict=True):
            yield from _argument_differences(member_name(name, key), before, after)
    elif old != new:
        yield _was_and_is(f"`{name}`", _described(old), _described(new))


def _was_and_is(what: str, old: str, new: str) -> str:
    return f"{what} is a new object" if old == new else f"{what} was {old} and is {new}"


def _described(type: ArgumentType) -> str:
    if isinstance(type, ArrayType):
        layout = ["strided"] * (type.ndim > 0 and not type.unit_stride) + ["aligned"] * type.aligned
        return " ".join([*["huge"] * (not type.small), *layout, f"{type.ndim}-d {type.dtype}"])
    if isinstance(type, ScalarType):
        python = {"b": "a bool", "f": "a float", "c": "a complex"}.get(type.dtype.kind)
        weak = python or ("an int" if type.small else "a large int")
        return weak if type.weak else str(type.dtype)
    if isinstance(type, CompoundType):
        cls = f"a value of shape {type.cls}" if isinstance(type.cls, tuple) else type.cls.__name__
        return f"{cls} of {len(type.members)}" if type.cls is tuple else cls
    return _shown(type.value)


def _shown(value: Any) -> str:
    if value is MISSING:
        return "undefined"
    return f"`{value.__name__}`" if isinstance(value, FunctionType | type) else reprlib.repr(value)


def _change(kernel: FunctionType, guard: Guard) -> str:
    holder = guard.holder
    cells = zip(kernel.__code__.co_freevars, kernel.__closure__ or (), strict=True)
    name = next((name for name, cell in cells if cell is holder), None)
    if guard.read not in (HostRead.ENTRY, HostRead.ATTRIBUTE):
        return f"a captured {type(holder).__name__} was edited"
    if guard.key == "cell_contents":
        what = f"`{name}`" if name else "a variable of an enclosing function"
    elif guard.read is HostRead.ENTRY:
        is_global = isinstance(holder, dict) and "__name__" in holder
        what = f"the global `{guard.key}`" if is_global else f"the entry {guard.key!r}"
    else:
        named = holder if isinstance(holder, ModuleType | FunctionType | type) else type(holder)
        what = f"`{named.__name__}.{guard.key}`"
    return _was_and_is(what, _shown(guard.expected), _shown(observe(*guard[:3])))
