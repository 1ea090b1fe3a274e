"""Reading axes and shapes, and the rule of broadcasting."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from wootz.numpy.dispatch import Axes, Shape, compile_time
from wootz.operands import T


@compile_time("an axis")
def read_axis(axis: int, ndim: int) -> int:
    """`axis` counted from the front, or NumPy's `AxisError`."""
    return normalize_axis_index(operator.index(axis), ndim)


@compile_time("an axis")
def read_axes(axes: Axes | None, ndim: int) -> tuple[int, ...]:
    """One axis or several, each once, counted from the front; for `None`, all."""
    if axes is None:
        return tuple(range(ndim))
    if type(axes) is int or not isinstance(axes, Sequence | np.ndarray):
        return (read_axis(axes, ndim),)
    return normalize_axis_tuple(axes, ndim)


@compile_time("an axis")
def other_axes(axes: Sequence[int], ndim: int) -> tuple[int, ...]:
    return tuple([axis for axis in range(ndim) if axis not in axes])


def has_items(value: object) -> bool:
    return isinstance(value, (tuple, list, Sequence)) or len(getattr(value, "shape", ())) > 0


def read_shape(shape: Any) -> Shape:
    if type(shape) is int:
        return (shape,)
    return tuple(map(operator.index, shape if has_items(shape) else (shape,)))


def resized(shape: Shape, axis: int, *sizes: int) -> Shape:
    """`shape` with `sizes` in the place of that of `axis`."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def sizes_of(shape: Shape, axes: Sequence[int]) -> Shape:
    return tuple([shape[axis] for axis in axes])


def along_axis(x: T, axis: int, key: object) -> T:
    """`x` indexed by `key` along `axis`."""
    return x[(*(slice(None),) * axis, key, ...)]


def broadcast_pair(first: Shape, second: Shape) -> tuple[Shape, bool]:
    """The rule of broadcasting: the shape in which two meet, and whether they can."""
    a = (1,) * (len(second) - len(first)) + first
    b = (1,) * (len(first) - len(second)) + second
    fits = True
    for m, n in zip(a, b):  # noqa: B905
        fits = fits and (m == n or m == 1 or n == 1)
    return tuple([n if m == 1 else m for m, n in zip(a, b)]), fits  # noqa: B905


def broadcast_shapes(*shapes: Axes) -> Shape:
    """The shape to which arrays of these shapes broadcast."""
    common: Shape = ()
    for given in shapes:
        shape = given if type(given) is tuple else read_shape(given)
        both, fits = broadcast_pair(common, shape)
        if not fits:
            raise ValueError(
                f"operands could not be broadcast together with shapes {common} {shape}"
            )
        common = both
    return common
