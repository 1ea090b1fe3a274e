"""The Fourier transform of the rows of a matrix, of any length, complex or real."""

from __future__ import annotations

from wootz.array.algorithms.butterflies import from_parts, root, times_minus_i
from wootz.array.algorithms.lines import kind_of
from wootz.array.algorithms.stockham import (
    Rows,
    get,
    model_of,
    precision_of,
    put,
    radices_of,
    run_passes,
    scratch,
    staged_for,
)
from wootz.array.core import Array
from wootz.language.elementwise import where
from wootz.language.threads import index
from wootz.launch.kernel import kernel
from wootz.numpy.creation import empty_like, zeros_like
from wootz.operands import Tensor


def transform(source: Rows, target: Rows, scale: float, *, inverse: bool = False) -> None:
    """Write the transform of each row, times `scale`.

    For a length with a large prime factor, `2jk = j² + k² - (k - j)²` makes it a convolution with a
    chirp, which can be padded to a power of two (Bluestein, 1970).
    """
    model, sign = model_of(source), -1.0 if inverse else 1.0
    count, length = model.shape
    if radices := radices_of(length, kind_of(model.device), staged_for(target)):
        run_passes(source, target, radices, scale, sign)
        return
    size = 1 << (2 * length - 2).bit_length()
    signal, spectrum = scratch(target, size), scratch(target, size)
    chirp, response = scratch(target, size, 1), scratch(target, size, 1)
    _write_chirp(chirp, length, sign, grid=size)
    _modulate(source, chirp, signal, grid=(count, size))
    transform(signal, spectrum, 1.0)
    transform(chirp, response, 1.0)
    _filter(spectrum, response, grid=(count, size))
    transform(spectrum, signal, scale / size, inverse=True)
    _modulate(signal, chirp, target, grid=(count, length))


@kernel(boundscheck=False)
def _write_chirp(chirp: Rows, length: int, sign: float) -> None:
    """`exp(∓πik² / length)` for the k of either sign within `length` of 0, wrapped around."""
    k = min(index(), model_of(chirp).shape[1] - index())
    value = root(k * k % (2 * length), 2 * length, precision_of(chirp))
    put(chirp, where(k < length, from_parts(value.real, value.imag * sign), 0), 0, index())


@kernel(boundscheck=False)
def _modulate(source: Rows, chirp: Rows, target: Rows) -> None:
    row, k = index(2)
    value = get(source, row, k) * get(chirp, 0, k) if k < model_of(source).shape[1] else 0j
    put(target, value, row, k)


@kernel(boundscheck=False)
def _filter(spectrum: Rows, response: Rows) -> None:
    row, k = index(2)
    put(spectrum, get(spectrum, row, k) * get(response, 0, k).conjugate(), row, k)


def transform_real(source: Array, target: Array, scale: float) -> None:
    """Write the first half of each real row's transform, and one term more.

    Even and odd elements are transformed together, as the parts of a row of half the length.
    """
    length = source.shape[1]
    if length % 2:
        whole = scratch(target, length)
        transform((source, zeros_like(source)), whole, scale)
        _crop(whole, target, grid=target.shape)
        return
    halves = scratch(target, length // 2)
    transform((source[:, ::2], source[:, 1::2]), halves, scale / 2)
    _part_halves(halves, target, grid=target.shape)


@kernel(boundscheck=False)
def _crop(whole: Rows, target: Tensor) -> None:
    target[index(2)] = get(whole, *index(2))


@kernel(boundscheck=False)
def _part_halves(halves: Rows, target: Array) -> None:
    (row, k), half = index(2), model_of(halves).shape[1]
    own = get(halves, row, where(k < half, k, 0))
    other = get(halves, row, where(k > 0, half - k, 0)).conjugate()
    odd = times_minus_i(own - other) * root(k, 2 * half, precision_of(target))
    target[row, k] = own + other + odd


def invert_real(source: Array, target: Array, scale: float) -> None:
    """The inverse of `transform_real`, but for the division by the length."""
    count, length = target.shape
    if length % 2:
        whole = scratch(source, length)
        _reflect(source, whole, grid=target.shape)
        transform(whole, (target, empty_like(target)), scale, inverse=True)
        return
    halves = scratch(source, length // 2)
    _join_halves(source, halves, grid=(count, length // 2))
    transform(halves, (target[:, ::2], target[:, 1::2]), scale, inverse=True)


@kernel(boundscheck=False)
def _reflect(source: Tensor, whole: Rows) -> None:
    (row, k), length = index(2), model_of(whole).shape[1]
    value = source[row, min(k, length - k)]
    put(whole, where(2 * k > length, value.conjugate(), value) if k else value.real, row, k)


@kernel(boundscheck=False)
def _join_halves(source: Tensor, halves: Rows) -> None:
    (row, k), half = index(2), model_of(halves).shape[1]
    own, other = source[row, k], source[row, half - k].conjugate()
    if k == 0:  # The first and last terms of a real row's transform are real.
        own, other = own.real, other.real
    odd = times_minus_i(other - own) * root(k, 2 * half, precision_of(halves)).conjugate()
    put(halves, own + other + odd, row, k)
