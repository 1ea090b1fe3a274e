"""Arrays of random numbers, drawn from the streams that kernels use."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np

from wootz import dtypes
from wootz.array.algorithms.sorting import argsort
from wootz.array.core import Array, allocate
from wootz.array.creation import asarray
from wootz.array.engine import layouts
from wootz.array.engine.precision import held, read_dtype, require_supported
from wootz.array.manipulation import along_axis
from wootz.dtypes import DType, float32, float64, int64, uint64
from wootz.language.elementwise import cos, floor, log, sqrt
from wootz.language.random import stream
from wootz.language.threads import cdiv, index
from wootz.launch.kernel import kernel
from wootz.native import locks
from wootz.runtime import registry
from wootz.runtime.registry import DeviceLike

__all__ = ["Generator", "default_rng"]

_LANES, _DRAWS = 32, 4
"""A stream makes four words at a time, so each gives four elements, which lie 32 apart."""

_PRECISION = {dtypes.float16: 11, dtypes.bfloat16: 8}
_drawing = locks.new()


def default_rng(seed: Any = None, device: DeviceLike | None = None) -> Generator:
    """A generator of arrays on `device`. `seed` is what NumPy takes; `None` is a fresh one."""
    return seed if isinstance(seed, Generator) else Generator(seed, device)


class Generator:
    """Each call draws from streams that no earlier call used, so a sequence of calls repeats.

    The same seed gives the same numbers on every device, but for the last bits of float64 normal
    deviates. They are not NumPy's numbers. Floats are float64 by default, and float32 on Metal.
    """

    def __init__(self, seed: Any = None, device: DeviceLike | None = None) -> None:
        sequence = (
            seed if isinstance(seed, np.random.SeedSequence) else np.random.SeedSequence(seed)
        )
        self._key = sequence.generate_state(1, np.uint64)[0]
        self._used = 0
        self.device = registry.device(device)

    def random(self, size: Any = None, dtype: Any = None) -> Array:
        """Floats that are uniform in [0, 1)."""
        return self._draw(_uniform, size, self._float(dtype))

    def standard_normal(self, size: Any = None, dtype: Any = None) -> Array:
        """Floats that are normal, with mean 0 and variance 1."""
        return self._draw(_normal, size, self._float(dtype))

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None, dtype: Any = None) -> Any:
        """Floats that are uniform from `low` to `high`, which may be arrays."""
        return self.random(_shape(size, low, high), dtype) * (high - low) + low

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None, dtype: Any = None) -> Any:
        """Floats that are normal, with mean `loc` and deviation `scale`, which may be arrays."""
        if isinstance(scale, int | float) and scale < 0:
            raise ValueError(f"`scale` cannot be negative, but it is {scale}")
        return self.standard_normal(_shape(size, loc, scale), dtype) * scale + loc

    def integers(
        self,
        low: int,
        high: int | None = None,
        size: Any = None,
        dtype: Any = int64,
        endpoint: bool = False,
    ) -> Array:
        """Integers from `low` up to `high`, or from 0 up to `low`. `endpoint` includes the end."""
        element = dtypes.as_dtype(dtype)
        if element.kind not in "biu":
            raise TypeError(f"`integers` cannot give {element}")
        first, stop = map(operator.index, (0, low) if high is None else (low, high))
        last = stop if endpoint else stop - 1
        if first > last:
            raise ValueError(f"there is no integer from {first} up to {stop}")
        if first < element.limits[0] or last > element.limits[1]:
            raise ValueError(f"the integers from {first} to {last} are out of bounds for {element}")
        return self._draw(_integer, size, element, uint64(first), uint64(last - first))

    def permutation(self, x: Any, axis: int = 0) -> Array:
        """The integers below `x`, or the array `x`, in a random order along `axis`."""
        if isinstance(x, int | np.integer):
            return argsort(self.integers(1 << 64, size=max(x, 0), dtype=uint64))
        x = asarray(x, device=self.device)
        axis = layouts.read_axis(axis, x.ndim)
        return along_axis(x, axis, self.permutation(x.shape[axis]))

    def _float(self, dtype: Any) -> DType:
        element = held(float64, self.device) if dtype is None else read_dtype(dtype, self.device)
        if not element.is_float:
            raise TypeError(f"real floats are drawn here, and not {element}")
        require_supported(element, self.device)
        return element

    def _draw(self, draw: Any, size: Any, dtype: DType, *parameters: Any) -> Array:
        result = allocate(() if size is None else layouts.read_shape(size), dtype, self.device)
        blocks = cdiv(result.size, _LANES * _DRAWS)
        with _drawing:
            first, self._used = self._used, self._used + blocks * _LANES
        flat = result.reshape(result.size)
        _filler(draw)(flat, self._key, uint64(first), *parameters, grid=(blocks, _LANES))
        return result


def _shape(size: Any, *parameters: Any) -> tuple[int, ...]:
    shape = layouts.broadcast_shapes(*map(np.shape, parameters))
    wanted = shape if size is None else layouts.read_shape(size)
    if layouts.broadcast_shapes(shape, wanted) != wanted:
        raise ValueError(f"parameters of shape {shape} cannot give an array of shape {wanted}")
    return wanted


@functools.cache
def _filler(draw: Any) -> Any:
    @kernel(boundscheck=False)
    def fill(out: Any, key: Any, first: Any, *parameters: Any) -> None:
        block, lane = index(2)
        source = stream(key, first + uint64(block * _LANES + lane))
        for k in range(_DRAWS):
            at, value = (block * _DRAWS + k) * _LANES + lane, draw(source, out.dtype, *parameters)
            if at < len(out):
                out[at] = value

    return fill


def _uniform(source: Any, dtype: DType) -> Any:
    if dtype is float64:
        return float64((uint64(source._word()) << 32 | source._word()) >> 11) * 2.0**-53
    if dtype in _PRECISION:  # Rounding could give 1.
        return floor(float32(source.uniform()) * 2 ** _PRECISION[dtype]) / 2 ** _PRECISION[dtype]
    return source.uniform()


def _normal(source: Any, dtype: DType) -> Any:
    if dtype is not float64:
        return source.normal()
    radius = sqrt(-2 * log(1 - _uniform(source, dtype)))
    return radius * cos(math.pi * _uniform(source, dtype))


def _integer(source: Any, dtype: DType, first: Any, span: Any) -> Any:
    return dtype(first + source._up_to(span))
