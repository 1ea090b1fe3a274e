"""Arrays whose elements follow from their positions."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from wootz import dtypes
from wootz.array.core import Array, allocate, from_host
from wootz.array.creation import filled
from wootz.array.engine.operands import device_of
from wootz.array.layouts import Iota
from wootz.array.mapping import apply, itself
from wootz.array.precision import read_dtype
from wootz.language.elementwise import where
from wootz.language.tracing import primitive
from wootz.numpy.dispatch import DTypeLike
from wootz.numpy.shapes import diagonal
from wootz.operands import Number, ScalarFunction
from wootz.places import moved_from
from wootz.runtime import registry
from wootz.runtime.registry import DeviceLike


def tabulated(
    f: ScalarFunction,
    numbers: Sequence[complex],
    size: int,
    spec: DTypeLike,
    device: DeviceLike | None,
    bounds: Sequence[object],
) -> Array:
    """NumPy works out doubles sooner than a device's software would."""
    target = device_of(bounds) if device is None else registry.device(device)
    dtype, is_whole = read_dtype(spec, target), all(isinstance(n, int) for n in numbers)
    if not (target.has_doubles or is_whole):
        return from_host(dtype(f(np.arange(size), *numbers)), target)
    result = allocate((size,), dtype, target)
    apply(f, [Iota((size,), (1,)), *numbers], result, casts=True)
    return result


def iota(like: Array, size: int) -> Array:
    return tabulated(itself, (), size, dtypes.int64, like.device, ())


def ones_on_diagonal(shape: tuple[int, ...], k: int, dtype: DTypeLike, device: DeviceLike) -> Array:
    result = filled(None, shape, 0, dtype, device)
    diagonal(result, k)[...] = 1
    return result


def _between(x: Number, diagonal: Number, low: int, high: int) -> Number:
    return where((low <= diagonal) & (diagonal <= high), x, x.dtype(0))


@primitive
def triangle(x: Array, k: int, is_lower: bool) -> Array:
    result, (rows, columns) = allocate(x.shape, x.dtype, x.device, x.storage), x.shape[-2:]
    k = max(-rows, min(k, columns))
    limits = (-rows, k) if is_lower else (k, columns)
    apply(_between, [x, Iota((rows, columns), (-1, 1)), *limits], result)
    return result


__getattr__ = moved_from(__name__)
