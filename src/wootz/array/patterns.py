"""Arrays whose elements follow from their positions."""

from __future__ import annotations

import cmath
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from wootz import dtypes
from wootz.array.copying import movable
from wootz.array.core import Array, allocate, from_host
from wootz.array.creation import zeros
from wootz.array.engine.layouts import Ramp, read_shape
from wootz.array.engine.operands import as_array, as_arrays, device_of
from wootz.array.engine.precision import held, read_dtype
from wootz.array.manipulation import broadcast_to, diagonal
from wootz.array.mapping import apply
from wootz.dtypes import DType
from wootz.language.elementwise import floor, where
from wootz.runtime import registry
from wootz.runtime.base import Device
from wootz.runtime.registry import DeviceLike
from wootz.subclasses import require_plain

__all__ = ["arange", "eye", "linspace", "meshgrid", "tril", "triu"]

_LAST_EXACT_DOUBLE = 1 << 53


def _tabulated(
    f: Callable[..., Any], numbers: list[Any], size: int, dtype: DType, device: Device
) -> Array:
    """`f(position, *numbers)` as `dtype`. What needs doubles that `device` lacks, NumPy makes."""
    is_whole = all(isinstance(number, int) for number in numbers)
    if not device.has_doubles and not (is_whole and held(dtype, device) is dtype):
        return from_host(dtype(f(np.arange(size), *numbers)), device)
    result = allocate((size,), dtype, device)
    apply(f, [Ramp((size,), (1,)), *numbers], result, casts=True)
    return result


def _number(value: Any) -> Any:
    require_plain(value)
    return value.item() if hasattr(value, "item") else value


def _stepped(k: Any, start: Any, step: Any) -> Any:
    # The choice keeps the product from fusing with the sum, so that NumPy's zeros are exact.
    return start + where(k == 0, 0, k * step)


def arange(
    start: Any,
    /,
    stop: Any = None,
    step: Any = 1,
    dtype: Any = None,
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
    return _tabulated(_stepped, numbers, size, element, target)


def _spaced(k: Any, start: Any, step: Any, last: Any, stop: Any) -> Any:
    return where(k == last, stop, _stepped(k, start, step))


def _spaced_down(k: Any, start: Any, step: Any, last: Any, stop: Any) -> Any:
    return floor(_spaced(k, start, step, last, stop))


def _spaced_widely(k: Any, start: Any, step: Any, last: Any, stop: Any) -> Any:
    """From halves, where the distance between the bounds is more than a double holds."""
    return 2 * _spaced(k, start, step, last, stop)


def _spaced_exactly(k: Any, start: Any, step: Any, rest: Any, steps: Any) -> Any:
    return start + k * step + k * rest // steps


def linspace(
    start: Any,
    stop: Any,
    /,
    num: int = 50,
    endpoint: bool = True,
    *,
    dtype: Any = None,
    device: DeviceLike | None = None,
) -> Array:
    """`num` evenly spaced numbers from `start` to `stop`, or without the `endpoint` towards it."""
    target = device_of([start, stop]) if device is None else registry.device(device)
    start, stop, size = _number(start), _number(stop), operator.index(num)
    if size < 0:
        raise ValueError(f"the number of samples, {size}, cannot be negative")
    element = read_dtype(type(start * 1.0 + stop) if dtype is None else dtype, target)
    steps, spaced = max(size - bool(endpoint), 1), _spaced_down if element.is_integer else _spaced
    are_whole = element.is_integer and isinstance(start, int) and isinstance(stop, int)
    if are_whole and max(abs(start), abs(stop)) > _LAST_EXACT_DOUBLE:
        step, rest = divmod(stop - start, steps)
        for end in (start, start + (size - 1) * (stop - start) // steps) if size else ():
            element.type(end)  # This raises if it does not fit.
        numbers = [dtypes.int64.wrap(start), dtypes.int64.wrap(step), rest, steps]
        return _tabulated(_spaced_exactly, numbers, size, element, target)
    start, stop = start * 1.0, stop * 1.0
    if cmath.isinf(stop - start) and not element.is_integer:
        start, stop, spaced = start / 2, stop / 2, _spaced_widely
    numbers = [start, (stop - start) / steps, size - 1 if endpoint and size > 1 else -1, stop]
    return _tabulated(spaced, numbers, size, element, target)


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    k: int = 0,
    dtype: Any = None,
    *,
    device: DeviceLike | None = None,
) -> Array:
    """A matrix with ones on the diagonal `k`, counted upwards, and zeros elsewhere."""
    result = zeros((n_rows, n_rows if n_cols is None else n_cols), dtype, device=device)
    diagonal(result, operator.index(k))[...] = 1
    return result


def _between(x: Any, diagonal: Any, low: Any, high: Any) -> Any:
    return where((low <= diagonal) & (diagonal <= high), x, x.dtype(0))


def _band(x: Any, low: float, high: float) -> Array:
    array = as_array(x)
    if not array.ndim:
        raise ValueError("a 0-d array has no triangle")
    shape = array.shape if array.ndim > 1 else array.shape * 2
    result = allocate(shape, array.dtype, array.device, array.storage)
    limits = [int(np.clip(float(k), -shape[-2], shape[-1])) for k in (low, high)]
    for target, part in zip(movable(result), movable(array), strict=True):
        apply(_between, [part, Ramp(shape[-2:], (-1, 1)), *limits], target)
    return result


def tril(x: Any, /, k: int = 0) -> Array:
    """Each matrix of `x` with zeros above the diagonal `k`."""
    return _band(x, -math.inf, operator.index(k))


def triu(x: Any, /, k: int = 0) -> Array:
    """Each matrix of `x` with zeros below the diagonal `k`."""
    return _band(x, operator.index(k), math.inf)


def meshgrid(*arrays: Any, indexing: str = "xy") -> list[Array]:
    """Each vector's value at every point of their grid. "xy" exchanges the first two axes."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"`indexing` must be 'xy' or 'ij', not {indexing!r}")
    vectors, axes = [x.reshape(-1) for x in as_arrays(*arrays)], list(range(len(arrays)))
    if indexing == "xy" and len(axes) > 1:
        axes[:2] = 1, 0
    shape = read_shape([len(vectors[axis]) for axis in axes])
    return [
        broadcast_to(x[(..., *[None] * (len(axes) - 1 - axis))], shape).copy()
        for x, axis in zip(vectors, axes, strict=True)
    ]
