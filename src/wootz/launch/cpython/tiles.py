"""Tiles in CPython. Each thread holds a whole tile, and memory is reached once for the group."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from wootz import dtypes
from wootz.language.matrices import as_value, met
from wootz.launch.cpython.memory import Typed, converted
from wootz.numpy.catalogue import METHODS, SPELLINGS, respelt

if TYPE_CHECKING:
    from wootz.launch.cpython.threads import Thread

_DIVISIONS = (np.floor_divide, np.remainder, np.divmod)


class SimulatedTile(Typed):
    """A value, which `+=` rebinds. All that NumPy makes of one is one too."""

    is_tile = True
    __array_priority__ = 2

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__" and ufunc in SPELLINGS:
            return SPELLINGS[ufunc](*inputs, **options)
        if ufunc in _DIVISIONS and method == "__call__":
            _require_divisor(*_plain(inputs))
        operands = met([as_value(x) if isinstance(x, tuple | list) else x for x in inputs])
        return _tiled(getattr(ufunc, method)(*_plain(operands), **options))

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function in SPELLINGS:
            given, named = respelt(function, arguments, options)
            return SPELLINGS[function](*given, **named)
        return _tiled(function(*_plain(arguments), **options))

    def __getattribute__(self, name: str) -> Any:
        if name in METHODS:
            return functools.partial(METHODS[name], self)
        return super().__getattribute__(name)

    def _rebind(self, other: Any) -> Any:
        return NotImplemented

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ifloordiv__ = __imod__ = _rebind
    __ipow__ = __imatmul__ = __iand__ = __ior__ = __ixor__ = __ilshift__ = __irshift__ = _rebind

    def astype(self, dtype: Any, *_: Any, **__: Any) -> Any:
        return _tiled(dtypes.as_dtype(dtype)(np.asarray(self)))


def _require_divisor(a: Any, b: Any) -> None:
    if np.result_type(a, b).kind in "biu" and not np.all(b):
        raise ZeroDivisionError("integer division by zero")


def _plain(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return tuple(map(_plain, value))
    return np.asarray(value) if isinstance(value, SimulatedTile) else value


def _tiled(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_tiled, value))
    if not isinstance(value, np.ndarray):
        return value
    return value.view(SimulatedTile) if value.ndim else value[()]


def _full(thread: Thread, shape: Any, value: Any, dtype: Any) -> Any:
    thread.group.launch.has_tiles = True
    weak = dtypes.float32 if type(value) is float else np.result_type(value)
    element = dtypes.as_dtype(weak if dtype is None else dtype)
    return _tiled(np.full(shape, converted(value, element), element.dtype))


def _arange(thread: Thread, n: int) -> Any:
    return _full(thread, n, 0, dtypes.int32) + np.arange(n, dtype=np.int32)


# Memory


def _window(offset: Any, shape: Any) -> tuple[Any, ...]:
    """The indices of a tile of `shape` at `offset`, for each of the array's axes."""
    starts, sizes = ((v,) if np.ndim(v) == 0 else tuple(v) for v in (offset, shape))
    if len(sizes) > len(starts):
        raise IndexError(f"a tile of {sizes} has more axes than its offset {starts}")
    steps = [0] * (len(starts) - len(sizes)) + [*np.indices(sizes, sparse=True)]
    return tuple(operator.index(start) + step for start, step in zip(starts, steps, strict=True))


def _places(array: Any, indices: Any, values: Any) -> tuple[Any, tuple[Any, ...], Any]:
    """Which of `indices` lie within `array`, those indices, and `values` in their shape."""
    given = _plain(indices if isinstance(indices, tuple | list) else (indices,))
    if len(given) != array.ndim:
        raise IndexError(f"an array of {array.ndim} axes is given {len(given)} indices")
    typed = converted(_plain(values), dtypes.as_dtype(array.dtype))
    *axes, spread = np.broadcast_arrays(*given, typed)
    inside = np.all([(at >= 0) & (at < n) for at, n in zip(axes, array.shape, strict=True)], 0)
    return inside, tuple(at[inside] for at in axes), spread


def _gather(array: Any, indices: Any, fill: Any) -> Any:
    inside, at, fills = _places(array, indices, fill)
    result = fills.copy()
    result[inside] = np.asarray(array)[at]
    return _tiled(result)


def _scatter(array: Any, indices: Any, tile: Any, *, adds: bool = False) -> None:
    inside, at, values = _places(array, indices, tile)
    memory = np.asarray(array)
    memory[at] = memory[at] + values[inside] if adds else values[inside]


def _load(array: Any, offset: Any, shape: Any, fill: Any) -> Any:
    return _gather(array, _window(offset, shape), fill)


def _store(array: Any, offset: Any, tile: Any, *, adds: bool = False) -> None:
    _scatter(array, _window(offset, np.shape(tile)), tile, adds=adds)


def for_the_group(access: Callable[..., Any], thread: Thread, *arguments: Any) -> Any:
    """An access is a barrier too. While the first thread stands for all, it need not wait."""
    group, occasion = thread.group, thread.occasion()
    group.launch.has_tiles = True
    if group.is_unanimous:
        group.shared[occasion] = access(*arguments)
    if occasion in group.shared:
        return group.shared[occasion]
    return thread.meet(lambda met, _: [access(*arguments)] * len(met), None, whole_group=True)


_ACCESSES: dict[str, Callable[..., Any]] = {
    "load": _load,
    "store": _store,
    "atomic_add": functools.partial(_store, adds=True),
    "gather": _gather,
    "scatter": _scatter,
}
OPERATIONS: dict[str, Callable[..., Any]] = {
    **{f"tile.{name}": functools.partial(for_the_group, f) for name, f in _ACCESSES.items()},
    "tile.full": _full,
    "tile.arange": _arange,
}
