"""Arrays of random numbers, drawn from the streams that kernels use."""

from __future__ import annotations

import functools
import math
import operator
import weakref
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from wootz import dtypes
from wootz.array.core import Array, allocate
from wootz.array.creation import asarray, plain
from wootz.array.mapping import apply
from wootz.array.precision import read_dtype
from wootz.dtypes import DType, float32, float64, int64, uint64
from wootz.language.datatypes import finfo
from wootz.language.elementwise import (
    cos,
    floor,
    fma,
    log,
    maximum,
    minimum,
    nextafter,
    sqrt,
    where,
)
from wootz.language.random import Stream, stream
from wootz.language.threads import cdiv, index
from wootz.launch.arguments import is_array
from wootz.launch.kernel import Kernel, kernel
from wootz.native import locks
from wootz.numpy.axes import along_axis, broadcast_shapes, read_axis, read_shape
from wootz.numpy.dispatch import Axes, DTypeLike
from wootz.numpy.reducers import widened
from wootz.numpy.sorting import argsort
from wootz.operands import ArrayLike, Number, ScalarFunction, Tensor
from wootz.provenance import host_only
from wootz.runtime import registry, watching
from wootz.runtime.registry import DeviceLike

__all__ = ["Generator", "default_rng"]

Floats = Array | NDArray[np.float64]

FORMAT_VERSION = 1

_LANES, _DRAWS = 32, 4
"""A stream makes four words at a time, so each gives four elements, which lie 32 apart."""

_drawing = locks.new()


@host_only
def default_rng(seed: object = None, device: DeviceLike | None = None) -> Generator:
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
        # A recorded block that seeds a generator starts it afresh each time.
        self._restarting = weakref.WeakSet([] if seed is None else watching.footprints())
        if self._restarting:
            self.device.fill(self._counter._pointer, 0, self._counter.nbytes)

    @locks.once
    def _counter(self) -> Array:
        """The number of the next stream, where recorded draws find it and advance it."""
        return allocate((1,), uint64, self.device)

    def __copy__(self) -> Generator:
        return restore(FORMAT_VERSION, *self._state(), self.device)

    def __deepcopy__(self, memo: dict[int, object]) -> Generator:
        return self.__copy__()

    def __reduce__(self) -> tuple[object, ...]:
        return restore, (FORMAT_VERSION, *self._state(), self.device.name)

    def _state(self) -> tuple[int, int]:
        watching.refuse_to_repeat("copy a generator", "copy it before the block")
        return int(self._key), self._used

    def random(self, size: Axes | None = None, dtype: DTypeLike = None) -> Array:
        """Floats that are uniform in [0, 1)."""
        return self._draw(_uniform, size, self._float(dtype))

    def standard_normal(self, size: Axes | None = None, dtype: DTypeLike = None) -> Array:
        """Floats that are normal, with mean 0 and variance 1."""
        return self._draw(_normal, size, self._float(dtype))

    def uniform(
        self,
        low: ArrayLike = 0.0,
        high: ArrayLike = 1.0,
        size: Axes | None = None,
        dtype: DTypeLike = None,
    ) -> Array:
        """Floats that are uniform from `low` up to but without `high`, which may be arrays."""
        element = self._float(dtype)
        bounds = [self._read(bound, element) for bound in (low, high)]
        for bound in bounds:
            if not isinstance(bound, Array) and not np.all(abs(bound) <= finfo(element).max):
                raise OverflowError(f"the bounds of `uniform` must be finite in {element}")
        if any(isinstance(bound, Array) for bound in bounds):
            bounds = [self._widened(bound, element) for bound in bounds]
        low, high = bounds
        draws = self.random(_shape(size, low, high), widened(element))
        return self._spread(_between, draws, element, high * 0.5 - low * 0.5, low, high)

    def normal(
        self,
        loc: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        size: Axes | None = None,
        dtype: DTypeLike = None,
    ) -> Array:
        """Floats that are normal, with mean `loc` and deviation `scale`, which may be arrays."""
        element = self._float(dtype)
        loc, scale = self._read(loc, element), self._read(scale, element)
        if not isinstance(scale, Array) and np.any(scale < 0):
            raise ValueError(f"`scale` cannot be negative, but it is {scale.min()}")
        draws = self.standard_normal(_shape(size, loc, scale), widened(element))
        return self._spread(_stretched, draws, element, scale * 0.5, loc)

    def _read(self, parameter: object, element: DType) -> Floats:
        """As floats that are at least as wide as the default where it is."""
        if isinstance(parameter, np.ndarray) or not is_array(parameter):
            return plain(parameter, float64)
        return self._widened(parameter, element)

    def _widened(self, parameter: object, element: DType) -> Array:
        return asarray(parameter, float64 if element is float64 else float, device=self.device)

    def _spread(self, f: ScalarFunction, draws: Array, dtype: DType, *parameters: Floats) -> Array:
        """`f` of the draws and the parameters, which is rounded to `dtype` only at the end."""
        wide = draws.dtype
        given = [p.astype(wide, copy=False) for p in parameters]
        return cast(Array, apply(f, [draws, dtype(0), *given]))

    def integers(
        self,
        low: int,
        high: int | None = None,
        size: Axes | None = None,
        dtype: DTypeLike = int64,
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

    def permutation(self, x: ArrayLike, axis: int = 0) -> Array:
        """The integers below `x`, or the array `x`, in a random order along `axis`."""
        if isinstance(x, int | np.integer):
            return argsort(self.integers(1 << 64, size=max(int(x), 0), dtype=uint64))
        x = asarray(x, device=self.device)
        axis = read_axis(axis, x.ndim)
        return along_axis(x, axis, self.permutation(x.shape[axis]))

    def _float(self, dtype: DTypeLike) -> DType:
        element = read_dtype(float if dtype is None else dtype, self.device)
        if not element.is_float:
            raise TypeError(f"real floats are drawn here, and not {element}")
        return element

    def _draw(
        self, draw: ScalarFunction, size: Axes | None, dtype: DType, *parameters: object
    ) -> Array:
        result = allocate(() if size is None else read_shape(size), dtype, self.device)
        blocks = cdiv(result.size, _LANES * _DRAWS)
        streams, is_recorded = blocks * _LANES, watching.is_recording()
        first = self._hand_over(streams) if is_recorded else uint64(self._reserve(streams))
        flat = result.reshape(result.size)
        _filler(draw, is_recorded)(flat, self._key, first, *parameters, grid=(blocks, _LANES))
        if is_recorded:
            _advance(first, uint64(streams), grid=1)
        return result

    def _reserve(self, streams: int) -> int:
        """The first of so many streams that nothing else will use."""
        with _drawing:
            first, self._used = self._used, self._used + streams
        return first

    def _hand_over(self, streams: int) -> Array:
        """Reserve streams for recorded draws, or for replays of them, and give their counter."""
        for footprint in watching.footprints():
            if footprint not in self._restarting:
                taken = footprint.streams
                taken[self._hand_over] = taken.get(self._hand_over, 0) + streams
        first = np.array([self._reserve(streams)], np.uint64)
        with watching.hidden():
            self.device.upload(self._counter._pointer, first.view(np.uint8))
        return self._counter


def restore(version: int, key: int, used: int, device: DeviceLike) -> Generator:
    """Pickles name this function, so it must keep its name and read every version."""
    if version > FORMAT_VERSION:
        raise ValueError(
            f"this generator was pickled in format {version}, by a newer Wootz; upgrade to read it"
        )
    generator = Generator(None, registry.device_or_cpu(device))
    generator._key, generator._used = np.uint64(key), used
    return generator


def _shape(size: Axes | None, *parameters: Floats) -> tuple[int, ...]:
    shape = broadcast_shapes(*map(np.shape, parameters))
    wanted = shape if size is None else read_shape(size)
    if broadcast_shapes(shape, wanted) != wanted:
        raise ValueError(f"parameters of shape {shape} cannot give an array of shape {wanted}")
    return wanted


@functools.cache
def _filler(draw: ScalarFunction, is_counted: bool) -> Kernel:
    @kernel(boundscheck=False)
    def fill(out: Tensor, key: Number, first: Tensor, *parameters: Number) -> None:
        block, lane = index(2)
        source = stream(key, (first[0] if is_counted else first) + uint64(block * _LANES + lane))
        for k in range(_DRAWS):
            at, value = (block * _DRAWS + k) * _LANES + lane, draw(source, out.dtype, *parameters)
            if at < len(out):
                out[at] = value

    return fill


@kernel(boundscheck=False)
def _advance(counter: Tensor, streams: Number) -> None:
    counter[0] = counter[0] + streams


def _stretched(draw: Number, model: Number, half: Number, start: Number) -> Number:
    """`start + draw * 2 * half`, of which only the sum can overflow."""
    return model.dtype(fma(draw * half, 2, start))


def _between(draw: Number, model: Number, half: Number, low: Number, high: Number) -> Number:
    """Rounding may have taken the value out of its range, by one step."""
    value, least, most = _stretched(draw, model, half, low), minimum(low, high), maximum(low, high)
    value = where(value < most, value, nextafter(value, model.dtype(-math.inf)))
    return where(value >= least, value, nextafter(value, model.dtype(math.inf)))


def _uniform(source: Stream, dtype: DType) -> float:
    if dtype is float64:
        return float64((uint64(source._word()) << 32 | source._word()) >> 11) * 2.0**-53
    if dtype.is_short:  # Rounding could give 1.
        steps = 2 << dtype.mantissa_bits
        return floor(float32(source.uniform()) * steps) / steps
    return source.uniform()


def _normal(source: Stream, dtype: DType) -> float:
    if dtype is not float64:
        return source.normal()
    radius = sqrt(-2 * log(1 - _uniform(source, dtype)))
    return radius * cos(math.pi * _uniform(source, dtype))


def _integer(source: Stream, dtype: DType, first: Number, span: Number) -> Number:
    return dtype(first + source._up_to(span))
