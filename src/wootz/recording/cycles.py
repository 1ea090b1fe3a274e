"""Whether a block is a cycle: whether running it again would give a device the very same work.

A replay runs no Python. So the block must leave the host as it found it, as far as its work can
depend on that, and whatever it does to the memory of that work must itself be work on a device.
"""

from __future__ import annotations

import ast
import contextlib
import inspect
import linecache
from collections.abc import Collection, Iterator
from types import FrameType
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from wootz.array.core import Array
from wootz.errors import DeviceError
from wootz.frontend.captures import MISSING
from wootz.launch.arguments import array_argument, is_array
from wootz.provenance import package_of
from wootz.recording import host_work
from wootz.recording.snapshot import Change, Snapshot
from wootz.runtime import registry, view
from wootz.runtime.base import Buffer
from wootz.runtime.watching import Footprint


class WithBlock:
    """The `with` block that the calling thread is entering."""

    def __init__(self) -> None:
        self._frame = frame = _users_frame()
        self.place = f"{frame.f_code.co_filename}:{frame.f_lineno}"
        self._body = _body_at(frame)
        self._snapshot = Snapshot(frame, self._body)

    def objections(self, footprint: Footprint) -> Iterator[str]:
        """Once the block has ended: what it did that a replay could not, and the remedy."""
        snapshot, uses = self._snapshot, self._snapshot.uses
        for change in snapshot.changes():
            yield from self._carried(change, footprint.used)
        scope = self._frame.f_globals | dict(self._frame.f_locals)
        found = host_work.accesses(self._body or (), scope)
        unseeded = [ast.unparse(node) for array, _, node in found if array is None]
        for name in snapshot.drawn_from() + unseeded:
            yield (
                f"draws random numbers on the host, through `{name.lstrip('.')}`; "
                "draw them from `wz.random.default_rng`"
            )
        for name in uses.read.intersection(snapshot.iterators):
            yield f"advances the iterator `{name.lstrip('.')}`; put its items in an array"
        if not (found or footprint.theirs):
            return
        earlier = [memory for array in snapshot.arrays for memory in _memory(array)]
        for array, writes, node in found:
            if _meets(_memory(array), earlier if writes else footprint.written):
                yield (
                    f"works on an array with its own library, in `{ast.unparse(node)}`; "
                    "use a `wz.Array` there"
                )
        for buffer, name in footprint.theirs.items():
            if buffer.size and not _meets([buffer], earlier):
                yield (
                    f"writes `{name}` in an array that it has another library make; "
                    "make that with `wz.zeros` or the like, or name it before the block"
                )

    def _carried(self, change: Change, used: Collection[Buffer]) -> Iterator[str]:
        """An objection, if the next run of the block would start from this change."""
        name, key, old, new = change
        uses, shown = self._snapshot.uses, name.lstrip(".")
        is_named = name in uses.read or name in uses.updated
        if callable(new) and (old is None or old is MISSING):  # A kernel has been put in a cache.
            return
        if _holds_array(old) and not _is_same_view(old, new):
            if is_named and _meets(_memory(old), used):
                yield (
                    f"leaves another array in `{shown}` than it found there; update it in place, "
                    "or record as many steps as bring it back"
                )
        elif old is MISSING and type(key) is int and _meets(_memory(new), used):
            yield f"adds an array to `{shown}`, which a replay would overwrite; fill a row of one"
        elif not _holds_array(old) and name in (uses.tested if old is None else uses.read):
            yield (
                f"changes `{shown}`, which it also reads; keep a value that changes in an array, "
                "and set any other before the block"
            )


def _users_frame() -> FrameType:
    """The nearest that is part of no context manager."""
    frame = inspect.currentframe()
    assert frame
    while frame.f_back and (
        frame.f_globals is globals()
        or package_of(frame) == "contextlib"
        or "__enter__" in (frame.f_code.co_name, frame.f_back.f_code.co_name)
    ):
        frame = frame.f_back
    return frame


def _body_at(frame: FrameType) -> list[ast.stmt] | None:
    """The statements of the `with` that `frame` is at, if its source is kept."""
    text = "".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals))
    with contextlib.suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.With):
                last = node.items[-1].context_expr.end_lineno or 0
                if node.lineno <= frame.f_lineno <= last:
                    return node.body
    return None


def _holds_array(thing: object) -> bool:
    return any(map(_holds_array, thing)) if type(thing) is tuple else is_array(thing)


def _is_same_view(old: object, new: object) -> bool:
    return isinstance(old, Array) and isinstance(new, Array) and old._words == new._words


def _memory(thing: Any) -> list[Buffer]:
    """Where the elements of an array lie, or those of the arrays in a tuple."""
    if type(thing) is tuple:
        return [memory for item in thing for memory in _memory(item)]
    if isinstance(thing, np.ndarray):
        device, (low, high) = registry.device("cpu"), byte_bounds(thing)
        return [Buffer(device, low, high - low)]
    with contextlib.suppress(TypeError, BufferError, DeviceError):  # No kernel could take it.
        if is_array(thing):
            seen = array_argument("", thing).view
            low, high = view.span(seen)
            return [Buffer(seen._buffer.device, low, high - low)]
    return []


def _meets(some: Collection[Buffer], others: Collection[Buffer]) -> bool:
    return any(a.device is b.device and view.buffers_overlap(a, b) for a in some for b in others)
