"""The steps of `wootz.numpy.fft` for a `wz.Array`, whose lines become the rows of a matrix."""

from __future__ import annotations

import math

from wootz.array.algorithms import fourier
from wootz.array.core import Array, allocate
from wootz.dtypes import DType, real_part
from wootz.language.tracing import primitive
from wootz.numpy.fft import complex_type, fitted
from wootz.places import moved_from


def _rows(x: Array, length: int, dtype: DType) -> Array:
    lines = x if length == x.shape[-1] else fitted(x, length)
    return lines.astype(dtype, copy=False).reshape(math.prod(x.shape[:-1]), length)


def _new_rows(x: Array, length: int, dtype: DType) -> Array:
    return allocate((math.prod(x.shape[:-1]), length), dtype, x.device, x.storage)


@primitive
def of_complex(x: Array, size: int, scale: float, inverse: bool) -> Array:
    target = _new_rows(x, size, dtype := complex_type(x))
    fourier.transform(_rows(x, size, dtype), target, scale, inverse=inverse)
    return target.reshape(*x.shape[:-1], size)


@primitive
def from_real(x: Array, size: int, scale: float) -> Array:
    target = _new_rows(x, size // 2 + 1, dtype := complex_type(x))
    fourier.transform_real(_rows(x, size, real_part(dtype)), target, scale)
    return target.reshape(*x.shape[:-1], size // 2 + 1)


@primitive
def to_real(x: Array, size: int, scale: float) -> Array:
    target = _new_rows(x, size, real_part(dtype := complex_type(x)))
    fourier.invert_real(_rows(x, size // 2 + 1, dtype), target, scale)
    return target.reshape(*x.shape[:-1], size)


__getattr__ = moved_from(__name__)
