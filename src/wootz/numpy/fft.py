"""Discrete Fourier transforms, of any length.

`n` or `s` crops the input or pads it with zeros. `norm` says which direction is divided by the
length: "backward", "forward", or "ortho" for both by its root. Results are complex64 for float32
and narrower floats, and else complex128; but for integers, that of the device's default float.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import TypeAlias

from wootz.dtypes import DType, as_dtype, complex64, promote, real_part
from wootz.language.elementwise import cos, minimum, sin, where
from wootz.numpy import primitives
from wootz.numpy.axes import read_axes, read_axis
from wootz.numpy.creation import tabulated
from wootz.numpy.dispatch import Axes, DTypeLike, array_function, compile_time
from wootz.numpy.elements import cast, inexact_type
from wootz.numpy.indexing import take
from wootz.numpy.joining import concat, roll
from wootz.numpy.primitives import as_array, by_library, has_library, iota, is_known, steps
from wootz.numpy.reducers import widened
from wootz.numpy.shapes import moveaxis
from wootz.operands import ArrayLike, T, Tensor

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
Lengths: TypeAlias = Sequence[int] | None

_POWERS = {None: 0, "backward": 0, "ortho": 0.5, "forward": 1}
"""Of the length by which the forward transform is divided."""

_DIRECT = 16
"""Up to this length, a transform is a product with the matrix of roots."""


@array_function(name="fft.fft")
def fft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The transform along `axis`."""
    return _along(of_complex, x, n, axis, norm, inverse=False)


@array_function(name="fft.ifft")
def ifft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The inverse of `fft`."""
    return _along(of_complex, x, n, axis, norm, inverse=True)


@array_function(name="fft.rfft")
def rfft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The first `n // 2 + 1` terms of the `fft` of real input; the rest are their conjugates."""
    return _along(from_real, x, n, axis, norm, inverse=False)


@array_function(name="fft.irfft")
def irfft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The inverse of `rfft`, for an output of length `n`, which is by default even."""
    return _along(to_real, x, n, axis, norm, inverse=True)


@array_function(name="fft.hfft")
def hfft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The real transform, of length `n`, of the Hermitian signal that begins with `x`."""
    return _along(to_real, as_array(x).conj(), n, axis, norm, inverse=False)


@array_function(name="fft.ihfft")
def ihfft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The inverse of `hfft`."""
    return _along(from_real, x, n, axis, norm, inverse=True).conj()


@compile_time("`norm`")
def _power(norm: Norm, inverse: bool) -> float:
    if norm not in _POWERS:
        raise ValueError(f'`norm` must be "backward", "ortho" or "forward", not {norm!r}')
    return 1 - _POWERS[norm] if inverse else _POWERS[norm]


def _along(
    transform: Callable[..., Tensor],
    x: ArrayLike,
    n: int | None,
    axis: int,
    norm: Norm,
    inverse: bool,
) -> Tensor:
    x = as_array(x)
    own = read_axis(axis, x.ndim)
    if transform is from_real and x.dtype.kind == "c":
        raise TypeError(f"this transform takes real input, not {x.dtype}")
    default = 2 * (x.shape[own] - 1) if transform is to_real else x.shape[own]
    size = default if n is None else operator.index(n)
    if size < 1:
        raise ValueError(f"invalid number of FFT data points ({size}) specified")
    scale = float(size) ** -_power(norm, inverse)
    direction = (inverse,) if transform is of_complex else ()
    return moveaxis(transform(moveaxis(x, own, -1), size, scale, *direction), -1, own)


def _passes(x: Tensor, s: Lengths, axes: Lengths) -> list[tuple[int | None, int]]:
    """The length and axis of each transform. A length of -1 is the axis's own."""
    if axes is None:
        axes = tuple(range(-(x.ndim if s is None else len(s)), 0))
    if s is not None and len(s) != len(axes):
        raise ValueError(f"the shape {tuple(s)} and the axes {tuple(axes)} differ in length")
    own = [read_axis(axis, x.ndim) for axis in axes]
    pairs = zip((None,) * len(own) if s is None else s, own, strict=True)
    return [(x.shape[axis] if n == -1 else n, axis) for n, axis in pairs]


def _in_turn(
    transform: Callable[..., Tensor],
    x: Tensor,
    passes: Sequence[tuple[int | None, int]],
    norm: Norm,
) -> Tensor:
    for n, axis in passes[::-1]:
        x = transform(x, n, axis, norm)
    return x


@array_function(name="fft.fftn")
def fftn(
    x: ArrayLike, /, s: Lengths = None, axes: Lengths = None, norm: Norm = "backward"
) -> Tensor:
    """`fft` along each of `axes`, by default all."""
    x = as_array(x)
    return _in_turn(fft, x, _passes(x, s, axes), norm)


@array_function(name="fft.ifftn")
def ifftn(
    x: ArrayLike, /, s: Lengths = None, axes: Lengths = None, norm: Norm = "backward"
) -> Tensor:
    """The inverse of `fftn`."""
    x = as_array(x)
    return _in_turn(ifft, x, _passes(x, s, axes), norm)


@array_function(name="fft.rfftn")
def rfftn(
    x: ArrayLike, /, s: Lengths = None, axes: Lengths = None, norm: Norm = "backward"
) -> Tensor:
    """`rfft` along the last of `axes`, and `fft` along the others."""
    x = as_array(x)
    passes = _passes(x, s, axes)
    return _in_turn(fft, rfft(x, *passes[-1], norm), passes[:-1], norm)


@array_function(name="fft.irfftn")
def irfftn(
    x: ArrayLike, /, s: Lengths = None, axes: Lengths = None, norm: Norm = "backward"
) -> Tensor:
    """The inverse of `rfftn`."""
    x = as_array(x)
    passes = _passes(x, s, axes)
    return irfft(_in_turn(ifft, x, passes[:-1], norm), *passes[-1], norm)


@array_function(name="fft.fft2")
def fft2(
    x: ArrayLike, /, s: Lengths = None, axes: Lengths = (-2, -1), norm: Norm = "backward"
) -> Tensor:
    """`fftn` over two axes."""
    return fftn(x, s, axes, norm)


@array_function(name="fft.ifft2")
def ifft2(
    x: ArrayLike, /, s: Lengths = None, axes: Lengths = (-2, -1), norm: Norm = "backward"
) -> Tensor:
    """`ifftn` over two axes."""
    return ifftn(x, s, axes, norm)


@array_function(name="fft.rfft2")
def rfft2(
    x: ArrayLike, /, s: Lengths = None, axes: Lengths = (-2, -1), norm: Norm = "backward"
) -> Tensor:
    """`rfftn` over two axes."""
    return rfftn(x, s, axes, norm)


@array_function(name="fft.irfft2")
def irfft2(
    x: ArrayLike, /, s: Lengths = None, axes: Lengths = (-2, -1), norm: Norm = "backward"
) -> Tensor:
    """`irfftn` over two axes."""
    return irfftn(x, s, axes, norm)


@array_function(name="fft.fftfreq")
def fftfreq(n: int, /, d: float = 1.0, *, dtype: DTypeLike = None, device: object = None) -> Tensor:
    """The frequency of each term of an `fft` of `n` samples that lie `d` apart."""
    return _frequencies(n, n, (n + 1) // 2, d, dtype, device)


@array_function(name="fft.rfftfreq")
def rfftfreq(
    n: int, /, d: float = 1.0, *, dtype: DTypeLike = None, device: object = None
) -> Tensor:
    """The frequency of each term of an `rfft` of `n` samples that lie `d` apart."""
    return _frequencies(n, n // 2 + 1, n + 1, d, dtype, device)


def _frequencies(
    n: int, count: int, positive: int, d: float, dtype: DTypeLike, device: object
) -> Tensor:
    if isinstance(n, float) or n < 0:
        raise ValueError(f"`n` must be a number of samples, not {n}")
    element = float if dtype is None else dtype
    if not as_dtype(element).is_float:
        raise ValueError(f"frequencies are real floats, and cannot be {as_dtype(element)}")
    if n == 0 or d == 0:
        raise ZeroDivisionError("samples that take no time have no frequencies")
    numbers = int(n), int(positive), 1 / (int(n) * float(d))
    return tabulated(_frequency, numbers, int(count), element, device, ())


def _frequency(k: Tensor, n: int, positive: int, step: float) -> Tensor:
    return where(k < positive, k, k - n) * step


@array_function(name="fft.fftshift")
def fftshift(x: ArrayLike, /, axes: Axes | None = None) -> Tensor:
    """`x` rolled along `axes`, by default all, so that frequency zero is in the middle."""
    return _shifted(as_array(x), axes, 1)


@array_function(name="fft.ifftshift")
def ifftshift(x: ArrayLike, /, axes: Axes | None = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shifted(as_array(x), axes, -1)


def _shifted(x: Tensor, axes: Axes | None, sign: int) -> Tensor:
    own = read_axes(axes, x.ndim)
    return roll(x, tuple([sign * (x.shape[k] // 2) for k in own]), own)


# Along the last axis, with the input fitted to `size` and the result multiplied by `scale`


@array_function
def of_complex(x: Tensor, size: int, scale: float, inverse: bool, /) -> Tensor:
    dtype, shape = complex_type(x), (*x.shape[:-1], size)
    if has_library(x):
        return by_library(of_complex, shape, (dtype,), x, size, scale, inverse)[0]
    rows = primitives.reshape(fitted(cast(x, dtype), size), (math.prod(shape[:-1]), size), True)
    found = _transformed(rows.conj()).conj() if inverse else _transformed(rows)
    return primitives.reshape(found * scale, shape, True)


@array_function
def from_real(x: Tensor, size: int, scale: float, /) -> Tensor:
    if has_library(x):
        shape = (*x.shape[:-1], size // 2 + 1)
        return by_library(from_real, shape, (complex_type(x),), x, size, scale)[0]
    return of_complex(x, size, scale, False)[..., : size // 2 + 1]


@array_function
def to_real(x: Tensor, size: int, scale: float, /) -> Tensor:
    if has_library(x):
        real = real_part(complex_type(x))
        return by_library(to_real, (*x.shape[:-1], size), (real,), x, size, scale)[0]
    k = iota(x, size)
    mirrored = take(fitted(x, size // 2 + 1), minimum(k, size - k), -1)
    return of_complex(where(2 * k > size, mirrored.conj(), mirrored), size, scale, True).real


def complex_type(x: Tensor) -> DType:
    return promote(widened(inexact_type(x)), complex64)


def fitted(x: T, size: int) -> T:
    """`x` cropped, or padded with zeros."""
    if size <= x.shape[-1]:
        return x[..., :size]
    return concat((x, primitives.full(x, (*x.shape[:-1], size - x.shape[-1]), 0, None)), -1)


def _roots(x: Tensor, k: Tensor, n: int) -> Tensor:
    """`exp(-2πik / n)`, in the precision of `x`."""
    angle = real_part(as_dtype(x.dtype))(k % n) * (-2 * math.pi / n)
    return cos(angle) + 1j * sin(angle)


def _transformed(rows: Tensor) -> Tensor:
    """As `array/algorithms/fourier.py` does, it makes an awkward length into a convolution."""
    size = rows.shape[1]
    if is_known(size) and size <= _DIRECT:
        return rows @ _roots(rows, iota(rows, size)[:, None] * iota(rows, size), size)
    if size & size - 1 == 0:
        return _by_halves(rows)
    padded = 1 << (2 * size - 2).bit_length()
    k = minimum(iota(rows, padded), padded - iota(rows, padded))
    chirp = where(k < size, _roots(rows, k * k, 2 * size), 0)
    spectrum = _by_halves(fitted(rows, padded) * chirp) * _by_halves(chirp.conj()[None])
    return (_by_halves(spectrum.conj()).conj() * chirp)[:, :size] / padded


def _by_halves(rows: Tensor) -> Tensor:
    """Stockham's radix-2 passes. After each, the middle axis holds transforms twice as long."""
    work = rows[:, None]
    for _ in steps((rows.shape[1] - 1).bit_length()):
        done, half = work.shape[1], work.shape[2] // 2
        odd = work[..., half:] * _roots(rows, iota(rows, done)[:, None], 2 * done)
        work = concat((work[..., :half] + odd, work[..., :half] - odd), 1)
    return work[..., 0]
