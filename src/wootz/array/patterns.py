"""Arrays whose elements follow from their positions."""

from __future__ import annotations

import cmath
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from wootz import dtypes
from wootz.array.core import Array, allocate, from_host
from wootz.array.creation import filled
from wootz.array.engine.operands import device_of
from wootz.array.layouts import Iota
from wootz.array.mapping import apply, itself
from wootz.array.precision import read_dtype
from wootz.dtypes import DType
from wootz.language.elementwise import floor, where
from wootz.language.tracing import primitive
from wootz.numpy.creation import stepped
from wootz.numpy.dispatch import DTypeLike
from wootz.numpy.shapes import diagonal
from wootz.places import moved_from
from wootz.runtime import registry
from wootz.runtime.base import Device
from wootz.runtime.registry import DeviceLike
from wootz.subclasses import require_plain

_LAST_EXACT_DOUBLE = 1 << 53


def _tabulated(
    f: Callable[..., Any], numbers: list[Any], size: int, dtype: DType, device: Device
) -> Array:
    """`f(position, *numbers)` as `dtype`. NumPy works out doubles sooner than software would."""
    is_whole = all(isinstance(number, int) for number in numbers)
    if not (device.has_doubles or is_whole):
        return from_host(dtype(f(np.arange(size), *numbers)), device)
    result = allocate((size,), dtype, device)
    apply(f, [Iota((size,), (1,)), *numbers], result, casts=True)
    return result


def _number(value: object) -> Any:
    require_plain(value)
    return value.item() if hasattr(value, "item") else value


def ranged(
    start: Any,
    /,
    stop: Any = None,
    step: Any = 1,
    dtype: DTypeLike = None,
    *,
    device: DeviceLike | None = None,
) -> Array:
    """The numbers from `start`, or 0, up to but without `stop`."""
    target = device_of([start, stop, step]) if device is None else registry.device(device)
    start, stop, step = map(_number, (0, start, step) if stop is None else (start, stop, step))
    if not step:
        raise ZeroDivisionError("the step of `arange` cannot be zero")
    is_whole = all(isinstance(n, int) for n in (start, stop, step))
    element = read_dtype((int if is_whole else float) if dtype is None else dtype, target)
    span = -((start - stop) // step) if is_whole else (stop - start) / step
    if not span < 1 << 63:
        raise ValueError(f"the range from {start} to {stop} by {step} is too long for an array")
    size = math.ceil(span) if span > 0 else int(span == 0 and (stop - start) * step > 0)
    if element.is_integer:
        start, step = int(start), int(start + step) - int(start)
        for end in (start, start + (size - 1) * step) if size else ():
            element.type(end)  # This raises if it does not fit.
        numbers: list[Any] = [dtypes.int64.wrap(start), dtypes.int64.wrap(step)]
    elif is_whole and max(abs(start), abs(stop), abs(step)) < 1 << 62:
        numbers = [start, step]
    else:
        numbers = [float(start), float(start + step - start)]
    return _tabulated(stepped, numbers, size, element, target)


def _spaced(k: Any, start: Any, step: Any, last: Any, stop: Any) -> Any:
    return where(k == last, stop, stepped(k, start, step))


def _spaced_down(k: Any, start: Any, step: Any, last: Any, stop: Any) -> Any:
    return floor(_spaced(k, start, step, last, stop))


def _spaced_widely(k: Any, start: Any, step: Any, last: Any, stop: Any) -> Any:
    """From halves, where the distance between the bounds is more than a double holds."""
    return 2 * _spaced(k, start, step, last, stop)


def _spaced_exactly(k: Any, start: Any, step: Any, rest: Any, steps: Any) -> Any:
    return start + k * step + k * rest // steps


def spaced(
    start: Any,
    stop: Any,
    /,
    num: int = 50,
    endpoint: bool = True,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike | None = None,
) -> Array:
    """`num` evenly spaced numbers from `start` to `stop`, or without the `endpoint` towards it."""
    target = device_of([start, stop]) if device is None else registry.device(device)
    start, stop, size = _number(start), _number(stop), operator.index(num)
    if size < 0:
        raise ValueError(f"the number of samples, {size}, cannot be negative")
    element = read_dtype(type(start * 1.0 + stop) if dtype is None else dtype, target)
    steps, f = max(size - bool(endpoint), 1), _spaced_down if element.is_integer else _spaced
    are_whole = element.is_integer and isinstance(start, int) and isinstance(stop, int)
    if are_whole and max(abs(start), abs(stop)) > _LAST_EXACT_DOUBLE:
        step, rest = divmod(stop - start, steps)
        for end in (start, start + (size - 1) * (stop - start) // steps) if size else ():
            element.type(end)  # This raises if it does not fit.
        numbers = [dtypes.int64.wrap(start), dtypes.int64.wrap(step), rest, steps]
        return _tabulated(_spaced_exactly, numbers, size, element, target)
    start, stop = start * 1.0, stop * 1.0
    if cmath.isinf(stop - start) and not element.is_integer:
        start, stop, f = start / 2, stop / 2, _spaced_widely
    numbers = [start, (stop - start) / steps, size - 1 if endpoint and size > 1 else -1, stop]
    return _tabulated(f, numbers, size, element, target)


def iota(like: Array, size: int) -> Array:
    return _tabulated(itself, [], size, dtypes.int64, like.device)


def ones_on_diagonal(shape: tuple[int, ...], k: int, dtype: DTypeLike, device: DeviceLike) -> Array:
    result = filled(None, shape, 0, dtype, device)
    diagonal(result, k)[...] = 1
    return result


def _between(x: Any, diagonal: Any, low: Any, high: Any) -> Any:
    return where((low <= diagonal) & (diagonal <= high), x, x.dtype(0))


@primitive
def triangle(x: Array, k: int, is_lower: bool) -> Array:
    result, (rows, columns) = allocate(x.shape, x.dtype, x.device, x.storage), x.shape[-2:]
    k = max(-rows, min(k, columns))
    limits = (-rows, k) if is_lower else (k, columns)
    apply(_between, [x, Iota((rows, columns), (-1, 1)), *limits], result)
    return result


__getattr__ = moved_from(__name__)
