"""`@wz.fuse`.

The function runs as plain Python, but its elementwise operations and reductions only build a graph.
A graph is computed when the function returns or needs the elements, by kernels that are cached by
its structure. So any Python and any array function may appear. Where running the Python again is
sure to give the same graph, `replay.py` skips it.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from types import MethodType
from typing import Any, TypeVar, cast

import numpy as np

from wootz.array.core import Array
from wootz.array.creation import asarray
from wootz.array.deferral import fusions, open_fusion
from wootz.array.engine.operands import device_of
from wootz.array.fusion.pending import Fusion, Pending
from wootz.array.fusion.purity import Purity, Transparent, key_of
from wootz.array.fusion.replay import Replay
from wootz.array.memo import remember
from wootz.language.tracing import open_tracer, tracers
from wootz.launch.arguments import is_array, members
from wootz.operands import ScalarFunction
from wootz.provenance import host_only
from wootz.runtime.base import Device
from wootz.subclasses import changes_meaning

__all__ = ["fuse"]

F = TypeVar("F", bound=Callable[..., Any])


class Fused(Transparent):
    """A function whose array operations are fused. In a kernel it is just that function."""

    is_inlined = True
    __qualname__: str

    def __init__(self, function: ScalarFunction) -> None:
        if not callable(function):
            raise TypeError(f"`wz.fuse` takes a function, not {function!r}")
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._known: tuple[Purity, dict[Any, Replay]] | None = None

    def __call__(self, /, *arguments: object, **keywords: object) -> object:
        if (fusions and open_fusion()) or (tracers and open_tracer()):
            return self._call(arguments, keywords)
        if not (self._known and self._known[0].is_current()):
            self._known = Purity(self._function), {}
        (purity, replays), given = self._known, (*arguments, *keywords.values())
        key = *keywords, *[x._form if type(x) is Array else key_of(x) for x in given]
        if len(set(identities := [id(x) for x in given if type(x) is Array])) < len(identities):
            key += tuple(map(identities.index, identities))
        if (replay := replays.get(key)) and not replay.is_spoilt:
            return replay.run(given)
        if None in key or not purity.is_pure:
            return self._call(arguments, keywords)
        trusted = [x for x in given if type(x) is Array] + purity.arrays
        if replay:
            return self._call(arguments, keywords, trusted)
        result = self._call(arguments, keywords, trusted, replay := Replay(given, purity.arrays))
        replay.close(result)
        remember(replays, key, replay)
        return result

    def _call(
        self,
        arguments: Sequence[object],
        keywords: dict[str, object],
        trusted: Sequence[Array] = (),
        replay: Replay | None = None,
    ) -> object:
        given = [*arguments, *keywords.values()]
        if any(map(_is_foreign, given)):
            device = device_of(given)
            ours = [_adopted(x, device) if _is_foreign(x) else x for x in given]
            if any(map(operator.is_not, given, ours)):
                named = dict(zip(keywords, ours[len(arguments) :], strict=True))
                return self(*ours[: len(arguments)], **named)
        if open_fusion() or open_tracer():
            return self._function(*arguments, **keywords)
        with Fusion(replay, trusted) as fusion:
            result = None
            try:
                result = self._function(*arguments, **keywords)
            finally:
                fusion.finish(list(_pending_in(result)))
        return result

    def __get__(self, instance: object, owner: type | None = None) -> object:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str:
        return self.__qualname__

    def __repr__(self) -> str:
        return f"<wootz fuse {getattr(self, '__qualname__', self._function)}>"


def _is_foreign(value: Any) -> bool:
    is_ours = isinstance(value, Array | int | float)
    return not is_ours and is_array(value) and not changes_meaning(value.__class__)


def _adopted(foreign: object, device: Device) -> object:
    """Another library's array as ours. A write to a copy would be lost, so where the memory cannot
    be shared NumPy's array stays as it is, and any other's copy is read-only.
    """
    is_numpys = isinstance(foreign, np.ndarray)
    with contextlib.suppress(ValueError):
        if device.is_host or not is_numpys:
            return asarray(foreign, device=device, copy=False)
    if is_numpys:
        return foreign
    copy = asarray(foreign, device=device)
    return copy._viewed(copy._layout, writable=False)


def _pending_in(result: object) -> Iterator[Pending]:
    if isinstance(result, Pending):
        yield result
    elif isinstance(result, list | dict):
        yield from _pending_in(tuple(result.values() if isinstance(result, dict) else result))
    elif isinstance(result, tuple) or dataclasses.is_dataclass(result):
        for _, member in members(result) or ():
            yield from _pending_in(member)


@host_only
def fuse(function: F, /) -> F:
    """Make one kernel of each chain of elementwise operations, and the reductions that it feeds.

    The function takes arrays and numbers, and gives what it would without this.
    """
    return cast(F, Fused(function))
