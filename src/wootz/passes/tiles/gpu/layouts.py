"""Which thread holds which elements of a tile.

Along each axis, an element's coordinate is the sum of a base, made of bits of the thread's number,
and an offset, which is a constant of the code. So transposing permutes a layout's axes, and
reducing or broadcasting drops one. Threads that differ only in bits that no axis uses hold copies.
A layout may reach past the tile's shape; what it holds there is garbage.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from wootz.integers import ceil_log2, floor_log2, lowest_bit
from wootz.ir.core import Value

LANE_BITS = 5


class Axis(NamedTuple):
    """`bits` pairs each bit of the thread's number with its weight. Weights are powers of two,
    and no offset has one of them set.
    """

    bits: tuple[tuple[int, int], ...] = ()
    offsets: tuple[int, ...] = (0,)

    @property
    def reach(self) -> int:
        """The greatest base."""
        return sum(weight for _, weight in self.bits)

    @property
    def extent(self) -> int:
        return self.reach + self.offsets[-1] + 1

    @property
    def run(self) -> int:
        """How many neighbours a thread holds."""
        count = next((n for n, at in enumerate(self.offsets) if n != at), len(self.offsets))
        return lowest_bit(count)

    @property
    def stretch(self) -> int:
        """How many neighbours the lanes of a SIMD-group hold, in one run each."""
        weights, count = {weight for bit, weight in self.bits if bit < LANE_BITS}, self.run
        while count in weights:
            count *= 2
        return count

    def tiled(self, bits: Iterable[int], size: int) -> Axis:
        """This axis repeated until it covers `size`: first across more bits, then in the thread."""
        added = tuple((bit, self.extent << n) for n, bit in enumerate(bits))
        starts = range(0, size, self.extent << len(added))
        return Axis(self.bits + added, tuple(s + at for s in starts for at in self.offsets))


Layout: TypeAlias = tuple[Axis, ...]
Key: TypeAlias = tuple[int, ...]
"""An offset along each axis."""


class Fragment(NamedTuple):
    """One thread's part of a tile."""

    shape: tuple[int, ...]
    layout: Layout
    values: dict[Key, Value]


def keys(layout: Layout) -> list[Key]:
    return list(itertools.product(*(axis.offsets for axis in layout)))


def bits_of(layout: Iterable[Axis]) -> list[int]:
    return [bit for axis in layout for bit, _ in axis.bits]


def numbering(bits: Iterable[int]) -> Axis:
    """The axis whose base numbers the threads that differ in `bits`."""
    return Axis().tiled(bits, 1)


def fastest_axis(layout: Layout) -> int:
    """The axis along which neighbouring lanes, or else a thread's neighbours, lie."""

    def rank(n: int) -> tuple[int, int, int]:
        return layout[n].run, -min(bits_of([layout[n]]), default=32), n

    return max(range(len(layout)), key=rank)


def before_broadcast(layout: Layout, axes: Sequence[int | None], rank: int) -> Layout:
    """The layout from which a `tile_broadcast` reaches `layout` with no element moved."""
    return tuple(layout[axes.index(n)] if n in axes else Axis() for n in range(rank))


def after_broadcast(layout: Layout, axes: Sequence[int | None], shape: Sequence[int]) -> Layout:
    """The layout that a `tile_broadcast` to `shape` reaches with no element moved."""
    pairs = zip(axes, shape, strict=True)
    return tuple(Axis().tiled((), size) if n is None else layout[n] for n, size in pairs)


def after_concat(layout: Layout, shapes: Sequence[Key], axis: int) -> Layout | None:
    """That of parts of `shapes` in one `layout`, if they can be joined with no element moved."""
    own, sizes = layout[axis], [shape[axis] for shape in shapes]
    if own.extent.bit_count() > 1 or set(sizes) != {own.extent}:
        return None
    return (*layout[:axis], own.tiled((), sum(sizes)), *layout[axis + 1 :])


def after_reshape(layout: Layout, old: Key, new: Key) -> Layout | None:
    """The layout that a `tile_reshape` reaches with no element moved, if there is one."""
    if math.prod(old).bit_count() > 1 or tuple(axis.extent for axis in layout) != old:
        return None
    pairs = zip(layout, strides_of(old), strict=True)
    bits = sorted((bit, weight * stride) for axis, stride in pairs for bit, weight in axis.bits)
    offsets = [flat_index(key, old) for key in keys(layout)]
    return tuple(
        Axis(
            tuple((bit, weight // stride) for bit, weight in bits if weight // stride % size),
            tuple(sorted({at // stride % size for at in offsets})),
        )
        for size, stride in zip(new, strides_of(new), strict=True)
    )


def strides_of(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def flat_index(key: Key, shape: Sequence[int]) -> int:
    return sum(map(int.__mul__, key, strides_of(shape)))


def blocked(
    shape: Sequence[int], bits: int, fastest: int, run: int, *, exactly: bool = False
) -> Layout:
    """A layout for moving memory: lanes side by side along `fastest`, each with `run` neighbours,
    or unless `exactly`, with fewer if threads would stand idle.
    """
    run = min(run, lowest_bit(shape[fastest]))
    while run > 1 and math.prod(shape) < run << bits and not exactly:
        run //= 2
    order = [fastest, *(n for n in reversed(range(len(shape))) if n != fastest)]
    counts = {n: shape[n] // (run if n == fastest else 1) for n in order}
    shares = dict.fromkeys(order, 0)
    for n in order:  # First the bits that waste no thread, keeping a row within a SIMD-group.
        exact = floor_log2(lowest_bit(counts[n]))
        if n == fastest:
            exact = min(max(exact, 3), ceil_log2(counts[n]), LANE_BITS)
        shares[n] = min(exact, bits - sum(shares.values()))
    for _ in range(bits - sum(shares.values())):
        longest = max(order, key=lambda n: counts[n] / (1 << shares[n]))
        shares[longest] += counts[longest] > 1 << shares[longest]
    free, axes = iter(range(bits)), {}
    for n in order:
        own = Axis((), tuple(range(run if n == fastest else 1)))
        axes[n] = own.tiled(itertools.islice(free, shares[n]), shape[n])
    return tuple(axes[n] for n in range(len(shape)))
