"""Discrete Fourier transforms, of any length.

`n` or `s` crops the input or pads it with zeros. `norm` says which direction is divided by the
length: "backward", "forward", or "ortho" for both by its root. Results are complex64 for float32
and narrower floats, and else complex128; but for integers, that of the device's default float.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, cast

from wootz import dtypes
from wootz.array.algorithms import fourier
from wootz.array.algorithms.statistics import inexact
from wootz.array.core import Array, allocate
from wootz.array.engine.operands import as_array
from wootz.array.precision import read_dtype
from wootz.dtypes import DType, real_part
from wootz.language.threads import index
from wootz.language.tracing import primitive
from wootz.launch.kernel import kernel
from wootz.numpy.axes import read_axes, read_axis
from wootz.numpy.creation import zeros
from wootz.numpy.dispatch import Axes, DTypeLike
from wootz.numpy.joining import roll
from wootz.numpy.reducers import widened
from wootz.numpy.shapes import moveaxis
from wootz.provenance import host_only
from wootz.runtime import registry
from wootz.runtime.registry import DeviceLike

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]

Norm: TypeAlias = str | None
Sizes: TypeAlias = Sequence[int] | None

_POWERS = {None: 0, "backward": 0, "ortho": 0.5, "forward": 1}
"""Of the length by which the forward transform is divided."""


@host_only
def fft(x: object, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Array:
    """The transform along `axis`."""
    return _along(of_complex, x, n, axis, norm, inverse=False)


@host_only
def ifft(x: object, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Array:
    """The inverse of `fft`."""
    return _along(of_complex, x, n, axis, norm, inverse=True)


@host_only
def rfft(x: object, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Array:
    """The first `n // 2 + 1` terms of the `fft` of real input; the rest are their conjugates."""
    return _along(from_real, x, n, axis, norm, inverse=False)


@host_only
def irfft(x: object, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Array:
    """The inverse of `rfft`, for an output of length `n`, which is by default even."""
    return _along(to_real, x, n, axis, norm, inverse=True)


@host_only
def hfft(x: object, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Array:
    """The real transform, of length `n`, of the Hermitian signal that begins with `x`."""
    return _along(to_real, as_array(x).conj(), n, axis, norm, inverse=False)


@host_only
def ihfft(x: object, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Array:
    """The inverse of `hfft`."""
    conjugate: Array = _along(from_real, x, n, axis, norm, inverse=True).conj()
    return conjugate


def _size_and_scale(n: int | None, default: int, norm: Norm, inverse: bool) -> tuple[int, float]:
    size = default if n is None else operator.index(n)
    if size < 1:
        raise ValueError(f"invalid number of FFT data points ({size}) specified")
    if norm not in _POWERS:
        raise ValueError(f'`norm` must be "backward", "ortho" or "forward", not {norm!r}')
    return size, float(size ** -(1 - _POWERS[norm] if inverse else _POWERS[norm]))


def _along(
    transform: Callable[..., Array], x: object, n: int | None, axis: int, norm: Norm, inverse: bool
) -> Array:
    given = as_array(x)
    own = read_axis(axis, given.ndim)
    length = given.shape[own]
    if transform is from_real and given.dtype.kind == "c":
        raise TypeError(f"this transform takes real input, not {given.dtype}")
    default = 2 * (length - 1) if transform is to_real else length
    options = *_size_and_scale(n, default, norm, inverse), *[inverse] * (transform is of_complex)
    return cast(Array, moveaxis(transform(moveaxis(given, own, -1), *options), -1, own))


class _Lines:
    """An array's lines along its last axis, as the rows of a matrix."""

    def __init__(self, x: Array) -> None:
        self.x, self.count = x, math.prod(x.shape[:-1])
        self.complex = dtypes.promote(widened(inexact(x.dtype, x.device)), dtypes.complex64)

    def read(self, length: int, dtype: DType) -> Array:
        x = self.x
        if length <= x.shape[-1]:
            rows = x if length == x.shape[-1] else x[..., :length]
            return rows.astype(dtype, copy=False).reshape(self.count, length)
        padded = zeros((*x.shape[:-1], length), dtype, device=x.device)
        padded[..., : x.shape[-1]] = x
        return cast(Array, padded.reshape(self.count, length))

    def new(self, length: int, dtype: DType) -> Array:
        return allocate((self.count, length), dtype, self.x.device, self.x.storage)

    def restore(self, rows: Array) -> Array:
        return rows.reshape(*self.x.shape[:-1], rows.shape[1])


@primitive
def of_complex(x: Array, size: int, scale: float, inverse: bool) -> Array:
    lines = _Lines(x)
    source, target = lines.read(size, lines.complex), lines.new(size, lines.complex)
    fourier.transform(source, target, scale, inverse=inverse)
    return lines.restore(target)


@primitive
def from_real(x: Array, size: int, scale: float) -> Array:
    lines = _Lines(x)
    target = lines.new(size // 2 + 1, lines.complex)
    fourier.transform_real(lines.read(size, real_part(lines.complex)), target, scale)
    return lines.restore(target)


@primitive
def to_real(x: Array, size: int, scale: float) -> Array:
    lines = _Lines(x)
    target = lines.new(size, real_part(lines.complex))
    fourier.invert_real(lines.read(size // 2 + 1, lines.complex), target, scale)
    return lines.restore(target)


def _steps(x: Array, s: Sizes, axes: Sizes) -> list[tuple[int | None, int]]:
    """The length and axis of each transform. A length of -1 is the axis's own."""
    if axes is None:
        axes = range(-(x.ndim if s is None else len(s)), 0)
    if s is not None and len(s) != len(axes):
        raise ValueError(f"the shape {tuple(s)} and the axes {tuple(axes)} differ in length")
    own = [read_axis(axis, x.ndim) for axis in axes]
    pairs = zip([None] * len(own) if s is None else s, own, strict=True)
    return [(x.shape[axis] if n == -1 else n, axis) for n, axis in pairs]


def _in_turn(transform: Callable[..., Array], x: Array, steps: Sequence[Any], norm: Norm) -> Array:
    for n, axis in reversed(steps):
        x = transform(x, n, axis, norm)
    return x


@host_only
def fftn(x: object, /, s: Sizes = None, axes: Sizes = None, norm: Norm = "backward") -> Array:
    """`fft` along each of `axes`, by default all."""
    x = as_array(x)
    return _in_turn(fft, x, _steps(x, s, axes), norm)


@host_only
def ifftn(x: object, /, s: Sizes = None, axes: Sizes = None, norm: Norm = "backward") -> Array:
    """The inverse of `fftn`."""
    x = as_array(x)
    return _in_turn(ifft, x, _steps(x, s, axes), norm)


@host_only
def rfftn(x: object, /, s: Sizes = None, axes: Sizes = None, norm: Norm = "backward") -> Array:
    """`rfft` along the last of `axes`, and `fft` along the others."""
    x = as_array(x)
    steps = _steps(x, s, axes)
    return _in_turn(fft, rfft(x, *steps[-1], norm), steps[:-1], norm)


@host_only
def irfftn(x: object, /, s: Sizes = None, axes: Sizes = None, norm: Norm = "backward") -> Array:
    """The inverse of `rfftn`."""
    x = as_array(x)
    steps = _steps(x, s, axes)
    return irfft(_in_turn(ifft, x, steps[:-1], norm), *steps[-1], norm)


@host_only
def fft2(x: object, /, s: Sizes = None, axes: Sizes = (-2, -1), norm: Norm = "backward") -> Array:
    """`fftn` over two axes."""
    return fftn(x, s, axes, norm)


@host_only
def ifft2(x: object, /, s: Sizes = None, axes: Sizes = (-2, -1), norm: Norm = "backward") -> Array:
    """`ifftn` over two axes."""
    return ifftn(x, s, axes, norm)


@host_only
def rfft2(x: object, /, s: Sizes = None, axes: Sizes = (-2, -1), norm: Norm = "backward") -> Array:
    """`rfftn` over two axes."""
    return rfftn(x, s, axes, norm)


@host_only
def irfft2(x: object, /, s: Sizes = None, axes: Sizes = (-2, -1), norm: Norm = "backward") -> Array:
    """`irfftn` over two axes."""
    return irfftn(x, s, axes, norm)


@host_only
def fftfreq(
    n: int, /, d: float = 1.0, *, dtype: DTypeLike = None, device: DeviceLike | None = None
) -> Array:
    """The frequency of each term of an `fft` of `n` samples that lie `d` apart."""
    return _frequencies(n, n, (n + 1) // 2, d, dtype, device)


@host_only
def rfftfreq(
    n: int, /, d: float = 1.0, *, dtype: DTypeLike = None, device: DeviceLike | None = None
) -> Array:
    """The frequency of each term of an `rfft` of `n` samples that lie `d` apart."""
    return _frequencies(n, n // 2 + 1, n + 1, d, dtype, device)


def _frequencies(
    n: int, count: int, positive: int, d: float, dtype: DTypeLike, device: Any
) -> Array:
    if not hasattr(n, "__index__") or n < 0:
        raise ValueError(f"`n` must be a number of samples, not {n!r}")
    device, step = registry.device(device), 1 / (int(n) * float(d))
    element = read_dtype(float if dtype is None else dtype, device)
    if not element.is_float:
        raise ValueError(f"frequencies are real floats, and cannot be {element}")
    result = allocate((int(count),), element, device)
    _write_frequencies(result, int(n), int(positive), step, grid=count)
    return result


@kernel(boundscheck=False)
def _write_frequencies(out: Any, n: Any, positive: Any, step: Any) -> None:
    k, real = index(), dtypes.float64 if out.dtype is dtypes.float64 else dtypes.float32
    out[k] = real(k if k < positive else k - n) * step


@host_only
def fftshift(x: object, /, axes: Axes | None = None) -> Array:
    """`x` rolled along `axes`, by default all, so that frequency zero is in the middle."""
    return _shifted(as_array(x), axes, 1)


@host_only
def ifftshift(x: object, /, axes: Axes | None = None) -> Array:
    """The inverse of `fftshift`."""
    return _shifted(as_array(x), axes, -1)


def _shifted(x: Array, axes: Axes | None, sign: int) -> Array:
    own = read_axes(axes, x.ndim)
    return cast(Array, roll(x, tuple(sign * (x.shape[k] // 2) for k in own), axis=own))
