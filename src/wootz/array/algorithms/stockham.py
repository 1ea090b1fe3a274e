"""Fourier transforms of rows whose length has only small prime factors.

There is one pass over memory for each radix, in Stockham's order, which needs no reversal of bits.
A thread takes a small radix in its registers. A GPU's group takes a large power of two, by making
the same passes over group memory.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from wootz import dtypes
from wootz.array.algorithms.butterflies import butterfly, from_parts, root, twiddled
from wootz.array.algorithms.lines import kind_of
from wootz.array.core import Array, allocate
from wootz.array.precision import is_double
from wootz.dtypes import DType, real_part
from wootz.language import group
from wootz.language.threads import Const, cdiv, index
from wootz.launch.kernel import kernel
from wootz.operands import Number

Rows: TypeAlias = Array | tuple[Array, Array]
"""A complex matrix, or its real parts and its imaginary parts."""

_PRIMES = (13, 11, 7, 5, 3)
_EACH = 16
"""The elements that a GPU's thread holds."""
_WIDEST_BITS = {"cpu": 3, "gpu": 8}
"""Of a radix among others. On a GPU it leaves 8 neighbouring transforms to a group."""


def staged_for(rows: Rows) -> int:
    """The elements that a group holds. Metal's shared memory has no room for 2,048 complex128s."""
    model = model_of(rows)
    return 1024 if is_double(model) and not model.device.has_doubles else 2048


@functools.lru_cache(1024)
def radices_of(length: int, kind: str, staged: int) -> tuple[int, ...] | None:
    """The radix of each pass, or `None` if the length has a large prime factor."""
    bits = (length & -length).bit_length() - 1
    if length == 1 or (kind == "gpu" and length == 1 << bits <= staged):
        return (length,)
    passes, rest = cdiv(bits, _WIDEST_BITS[kind]), length >> bits
    radices = [1 << (bits + k) // passes for k in reversed(range(passes))]
    for prime in _PRIMES:
        while rest % prime == 0:
            radices.append(prime)
            rest //= prime
    return tuple(radices) if rest == 1 else None


def model_of(rows: Rows) -> Array:
    """An array with the shape, device and precision of `rows`."""
    return rows[0] if isinstance(rows, tuple) else rows


def scratch(like: Rows, length: int, count: int | None = None) -> Rows:
    """The CPU's lanes want the parts apart, and a GPU's threads want them together."""
    model = model_of(like)
    shape, device = (model.shape[0] if count is None else count, length), model.device
    if kind_of(device) == "gpu":
        return allocate(shape, dtypes.promote(model.dtype, dtypes.complex64), device)
    real = real_part(model.dtype)
    return allocate(shape, real, device), allocate(shape, real, device)


class RadixStage(NamedTuple):
    """It joins transforms of length `done`, whose elements lie `part` apart.

    The imaginary parts that it reads are multiplied by `sign`, and the parts that it writes by
    `scales`: an inverse transform is the conjugate of that of the conjugate.
    """

    part: int
    done: int
    sign: float
    scales: tuple[float, float]


def run_passes(
    source: Rows, target: Rows, radices: tuple[int, ...], scale: float, sign: float
) -> None:
    """Write the transform of each row times `scale`; if `sign` is -1, the inverse transform."""
    (count, length), done = model_of(source).shape, 1
    for radix in radices:
        part, is_last = length // radix, done * radix == length
        result = target if is_last else scratch(target, length)
        scales = (scale, sign * scale) if is_last else (1.0, 1.0)
        step = RadixStage(part, done, sign if done == 1 else 1.0, scales)
        if radix <= _EACH:
            _by_threads(source, result, step, radix, grid=count * part)
        else:
            staged = staged_for(target)
            launch: Any = {"groups": cdiv(count * length, staged), "group_size": staged // _EACH}
            _by_groups(source, result, step, radix, (part > 1, done > 1), **launch)
        source, done = result, done * radix


def get(rows: Rows, *at: int) -> Number:
    return from_parts(rows[0][at], rows[1][at]) if isinstance(rows, tuple) else rows[at]


def put(rows: Rows, value: Number | complex, *at: int) -> None:
    if isinstance(rows, tuple):
        rows[0][at], rows[1][at] = value.real, value.imag
    else:
        rows[at] = value


def precision_of(rows: Rows) -> DType:
    real: DType = model_of(rows).dtype(0).real.dtype
    return real


class _Butterfly(NamedTuple):
    """One of a pass's transforms, which makes term `k` of its longer ones and every `done`th."""

    step: RadixStage
    radix: int
    row: int
    j: int
    k: int

    def read(self, source: Rows, r: int) -> Number:
        value = get(source, self.row, self.j + r * self.step.part)
        return from_parts(value.real, value.imag * self.step.sign)

    def write(self, target: Rows, r: int, value: Number) -> None:
        _, done, _, (real, imag) = self.step
        at = (self.j - self.k) * self.radix + self.k + r * done
        put(target, from_parts(value.real * real, value.imag * imag), self.row, at)


def _numbered(number: int, step: RadixStage, radix: int) -> _Butterfly:
    row, j = divmod(number, max(step.part, 1))
    return _Butterfly(step, radix, row, j, j % max(step.done, 1))


@kernel(boundscheck=False)
def _by_threads(source: Rows, target: Rows, step: RadixStage, radix: Const) -> None:
    own = _numbered(index(), step, radix)
    values = [own.read(source, r) for r in range(radix)]
    turned = twiddled(values, own.k, step.done * radix, precision_of(target))
    for r, value in enumerate(butterfly(turned)):
        own.write(target, r, value)


@kernel(boundscheck=False)
def _by_groups(
    source: Rows, target: Rows, step: RadixStage, radix: Const, are_apart: Const
) -> None:
    """`are_apart` says of the source and of the target whether a transform's elements are, so that
    neighbouring threads should take neighbouring transforms.
    """
    real, columns, done = precision_of(target), group.size() * _EACH // radix, 1
    last = model_of(target).size // radix - 1
    shape = columns, radix + radix // _EACH + 1  # The padding spreads them over the banks.
    staged = group.array(shape, real), group.array(shape, real)

    def outer(column: int) -> _Butterfly:
        return _numbered(max(min(group.index() * columns + column, last), 0), step, radix)

    def first_values(column: int, places: Sequence[int]) -> Sequence[Number]:
        own = outer(column)
        values = [own.read(source, at) for at in places]
        if not are_apart[1]:
            return values
        common = root(own.k * places[0], step.done * radix, real)
        return twiddled([v * common for v in values], own.k, step.done * len(places), real)

    def results(column: int, j: int, small: int, done: int) -> Sequence[Number]:
        places = [j + r * (radix // small) for r in range(small)]
        if done == 1:
            return butterfly(tuple(first_values(column, places)))
        values = [get(staged, column, at + at // _EACH) for at in places]
        return butterfly(twiddled(values, j % done, done * small, real))

    for small in _stages(radix):
        part, is_last = radix // small, done * small == radix
        numbers = [group.thread() + n * group.size() for n in range(_EACH // small)]
        is_across = are_apart[1] if is_last else done == 1 and are_apart[0]
        owns = [divmod(n, columns)[::-1] if is_across else divmod(n, part) for n in numbers]
        found = [results(column, j, small, done) for column, j in owns]
        if done > 1 and not is_last:
            group.barrier()
        for (column, j), values in zip(owns, found, strict=True):
            for r, value in enumerate(values):
                at = j // done * done * small + j % done + r * done
                if is_last:
                    outer(column).write(target, at, value)
                else:
                    put(staged, value, column, at + at // _EACH)
        if not is_last:
            group.barrier()
        done *= small


def _stages(radix: int) -> tuple[int, ...]:
    return (radix,) if radix <= _EACH else (_EACH, *_stages(radix // _EACH))
