"""NumPy's order of numbers, as unsigned integers that a radix sort can take apart."""

from __future__ import annotations

from wootz import dtypes
from wootz.dtypes import DType, uint8
from wootz.language.elementwise import bitcast, isnan, where
from wootz.operands import Number

_UNSIGNED = {bits: dtypes.integer(bits, signed=False) for bits in (8, 16, 32, 64)}


def key_of(value: Number, descending: int = False) -> tuple[Number, ...]:
    """Words that compare, as a tuple, as `value` sorts. NaN is last either way, and -0 is 0."""
    if value.dtype.kind != "c":
        return (_word(value, descending),)
    nans = 2 * uint8(isnan(value.real)) + uint8(isnan(value.imag))
    return nans, _word(value.real, descending), _word(value.imag, descending)


def word_bits(dtype: DType) -> tuple[int, ...]:
    """The width of each word of a key."""
    return (8, dtype.bits // 2, dtype.bits // 2) if dtype.kind == "c" else (dtype.bits,)


def _word(value: Number, descending: int) -> Number:
    dtype = value.dtype
    unsigned = _UNSIGNED[dtype.bits]
    middle, last = unsigned(1 << dtype.bits - 1), unsigned(-1)
    if dtype.kind != "f":
        word = unsigned(value) ^ middle if dtype.kind == "i" else unsigned(value)
        return word ^ where(descending, last, 0)
    bits = bitcast(value, unsigned) ^ where(descending, middle, 0)
    word = where(bits < middle, bits + middle, -bits)
    return where(isnan(value), last, word)
