"""Random numbers that depend only on a seed and a stream's index: not on the device or the grid.

The generator is Philox4x32-10, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as
easy as 1, 2, 3" (2011). The seed is its key; its counter is the number of the block within the
stream, and then the stream's index. All of this is plain Python, and runs on the host too.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import factorial, log, pi
from operator import index as _index
from typing import SupportsIndex

import numpy as np

from wootz.dtypes import float32, int32, int64, uint32, uint64
from wootz.language.elementwise import clz, fma, sqrt
from wootz.operands import Number

__all__ = ["Stream", "stream"]

Block = tuple[Number, Number, Number, Number]

_INTEGERS = (int, np.integer)
_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_OFFSETS = tuple((n * 0x9E3779B9 % 2**32, n * 0xBB67AE85 % 2**32) for n in range(10))

_LN_2 = log(2)
_ATANH_SERIES = tuple(1 / n for n in range(13, 0, -2))
_SINE_SERIES = tuple((-1) ** (n // 2) / factorial(n) for n in range(13, 0, -2))


def stream(seed: SupportsIndex, i: SupportsIndex) -> Stream:
    """Stream number `i` of `seed`, at its start. The low 64 bits of each integer count."""
    if not (isinstance(seed, _INTEGERS) and isinstance(i, _INTEGERS)):
        raise TypeError("the seed and the index of a stream must be integers")
    zero = uint32(0)
    return Stream(_halves(uint64(seed)), _halves(uint64(i)), 0, (zero, zero, zero, zero))


@dataclass
class Stream:
    """Random numbers for one thread, from `wz.random.stream`. Floats have float32's precision.

    Every draw advances it, for all who hold it.
    """

    _key: tuple[Number, Number]
    _index: tuple[Number, Number]
    _drawn: int
    _unused: Block

    def uniform(self) -> float:
        """A multiple of `2**-24` in [0, 1)."""
        return float(self._word() >> 8) * 2.0**-24

    def normal(self) -> float:
        """A standard normal deviate, by the Box-Muller transform."""
        # `log` and `sin` may differ in their last bit between the host and the devices, so this
        # sums their series with operations that IEEE 754 fixes.
        radius = sqrt(2 * _minus_log(self._word() | 1))
        angle = float32(int32(self._word())) * (pi / 2**32)
        return float(radius * _odd_series(angle, _SINE_SERIES))

    def integers(self, lo: SupportsIndex, hi: SupportsIndex) -> int:
        """An int from `lo` up to but without `hi`, each as likely as any other."""
        first, stop = _index(lo), _index(hi)
        if first >= stop:
            raise ValueError(f"there is no integer from {first} up to {stop}")
        return int(int64(first + int(int64(self._up_to(uint64(stop - 1 - first))))))

    def _up_to(self, last: Number) -> Number:
        """A uint64 from 0 to `last`, which is one too."""
        return self._below_32_bits(last + 1) if last < 2**32 else self._up_to_64_bits(last)

    def _below_32_bits(self, count: Number) -> Number:
        """Lemire's method, which seldom divides and more seldom draws again."""
        while True:
            low, high = _halves(uint64(self._word()) * count)
            if low >= count or low >= 2**32 % count:
                return uint64(high)

    def _up_to_64_bits(self, last: Number) -> Number:
        while True:
            bits = (uint64(self._word()) << 32 | self._word()) >> clz(last)
            if bits <= last:
                return bits

    def _word(self) -> Number:
        if self._drawn % 4 == 0:
            self._unused = _philox((*_halves(uint64(self._drawn // 4)), *self._index), self._key)
        first, second, third, fourth = self._unused
        self._unused = second, third, fourth, fourth
        self._drawn += 1
        return first


def _halves(bits: Number) -> tuple[Number, Number]:
    return uint32(bits), uint32(bits >> 32)


def _philox(counter: Block, key: tuple[Number, Number]) -> Block:
    a, b, c, d = counter
    for offsets in _KEY_OFFSETS:
        # The sums are taken in 64 bits because NumPy warns of a scalar that wraps.
        key_0, key_1 = uint32(uint64(key[0]) + offsets[0]), uint32(uint64(key[1]) + offsets[1])
        low_a, high_a = _halves(uint64(a) * _MULTIPLIERS[0])
        low_c, high_c = _halves(uint64(c) * _MULTIPLIERS[1])
        a, b, c, d = high_c ^ b ^ key_0, low_c, high_a ^ d ^ key_1, low_a
    return a, b, c, d


def _minus_log(word: Number) -> Number:
    """`-log(word / 2**32)`, from `log(m) = -2 atanh((1 - m) / (1 + m))` for m near 1."""
    halvings = clz(word)
    m = float32(word << halvings) * 2.0**-32
    return fma(float32(halvings), _LN_2, 2 * _odd_series((1 - m) / (1 + m), _ATANH_SERIES))


def _odd_series(x: Number, coefficients: tuple[float, ...]) -> Number:
    total = float32(coefficients[0])
    for coefficient in coefficients[1:]:
        total = fma(total, x * x, coefficient)
    return total * x
