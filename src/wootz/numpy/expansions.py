"""Primitives in terms of simpler ones, for the kinds of array in compiled code that lack them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from wootz.dtypes import DType, as_dtype, int64
from wootz.language.derivatives import stop_gradient
from wootz.language.elementwise import where
from wootz.numpy import primitives
from wootz.numpy.associative import Leaves
from wootz.numpy.creation import empty
from wootz.numpy.dispatch import Shape
from wootz.numpy.indexing import take
from wootz.numpy.joining import concat_into, stack
from wootz.numpy.reducers import Combine
from wootz.numpy.shapes import broadcast_to
from wootz.numpy.sorting import precedes
from wootz.operands import Tensor

# For values, whose sizes are known at compile time


def bitonic_masks(size: int) -> list[int]:
    """The stages of Batcher's bitonic sort. In each, element `i` meets element `i ^ mask`.

    Every comparison puts the lesser first, so one whose partner is past the end can be left out.
    """
    merges = range((size - 1).bit_length())
    return [(2 << k) - 1 if j == k else 1 << j for k in merges for j in range(k, -1, -1)]


def bitonic_sort(
    x: Tensor, descending: bool, with_order: bool, masks: Iterable[int]
) -> tuple[Tensor, Tensor]:
    own = primitives.iota(x, x.shape[-1])
    order = broadcast_to(own, x.shape)
    for mask in masks:
        partner = where((own ^ mask) < len(own), own ^ mask, own)
        other, is_lower = take(x, partner, -1), own < partner
        is_before, is_after = precedes(other, x, descending), precedes(x, other, descending)
        swaps = where(is_lower, is_before, is_after)
        if with_order:
            theirs = take(order, partner, -1)
            swaps = swaps | (~is_before & ~is_after & ((theirs < order) == is_lower))
            order = where(swaps, theirs, order)
        x = where(swaps, other, x)
    return x, int64(order)


def on_one(way: Callable[..., Leaves], x: Tensor, combine: Combine, axis: int) -> Tensor:
    """One of the ways of `associative.py`, for an accumulator that is one number."""
    return way((x,), lambda a, b: (combine(a, b),), axis)[0]


def stacked_products(a: Tensor, b: Tensor, shape: Shape) -> Tensor:
    """`a @ b`, by the members along the first axis of the batch."""
    rank = max(a.ndim, b.ndim)

    def member(x: Tensor, n: int) -> Tensor:
        return x[n % len(x)] if x.ndim == rank else x

    return stack([member(a, n) @ member(b, n) for n in range(shape[0])])


# For memory


def looped_concat(parts: Sequence[Tensor], axis: int, shape: Shape, dtype: DType) -> Tensor:
    return concat_into(empty(shape, dtype), parts, axis)


def looped_scatter(x: Tensor, indices: Sequence[Tensor], values: Tensor) -> None:
    """`values` has the shape of the result. The indices are copied, since `x` may overlap them."""
    places = [broadcast_to(index.copy(), values.shape) for index in indices]
    for at in np.ndindex(values.shape):
        x[tuple([index[at] for index in places])] = values[at]


def merge_sort(x: Tensor, descending: bool, with_order: bool, out: Tensor) -> None:
    """Bottom up, between two buffers. `out` gets the order, or else the values."""
    size = x.shape[-1]
    keys, places = empty((2, size), as_dtype(x.dtype)), empty((2, size), int64)
    for line in np.ndindex(x.shape[:-1]):
        for k in range(size):
            keys[0, k], places[0, k] = stop_gradient(x[(*line, k)]), k
        side, width = 0, 1
        while width < size:
            for start in range(0, size, 2 * width):
                middle, end = min(start + width, size), min(start + 2 * width, size)
                i, j = start, middle
                for k in range(start, end):
                    first, second = keys[side, min(i, end - 1)], keys[side, min(j, end - 1)]
                    is_right = (j < end) & ((i == middle) | precedes(second, first, descending))
                    keys[1 - side, k] = where(is_right, second, first)
                    places[1 - side, k] = places[side, where(is_right, j, i)]
                    i, j = i + int(not is_right), j + int(is_right)
            side, width = 1 - side, 2 * width
        for k in range(size):
            out[(*line, k)] = places[side, k] if with_order else keys[side, k]
