"""The primitives that rearrange a `wz.Array`."""

from __future__ import annotations

import math
from collections.abc import Sequence

from wootz.array import layouts
from wootz.array.core import MAX_AXES, Array, allocate
from wootz.array.layouts import StridedLayout
from wootz.dtypes import DType
from wootz.numpy.dispatch import Shape
from wootz.numpy.joining import concat_into
from wootz.numpy.primitives import Places


def _require_few(shape: Shape) -> None:
    if len(shape) > MAX_AXES:
        raise ValueError(f"an array has at most {MAX_AXES} axes, not {len(shape)}")


def view(x: Array, places: Places, shape: Shape) -> Array:
    _require_few(shape)
    strides = [0] * len(shape)
    for place, size, stride in zip(places, x._shape, x._strides, strict=True):
        if place is not None and size == shape[place]:
            strides[place] += stride
    return x._viewed(
        StridedLayout(x._offset, shape, tuple(strides)), writable=math.prod(shape) <= x.size
    )


def read_only(x: Array) -> Array:
    return x._viewed(x._layout, writable=False)


def reshape(x: Array, shape: Shape, may_copy: bool) -> Array:
    _require_few(shape)
    if layout := layouts.reshaped(x._layout, shape, x.itemsize):
        return x._viewed(layout)
    if not may_copy:
        raise ValueError(f"this view of shape {x.shape} cannot take {shape} without a copy")
    return reshape(x.copy(), shape, False)


def concat(parts: Sequence[Array], axis: int, shape: Shape, dtype: DType) -> Array:
    return concat_into(allocate(shape, dtype, parts[0].device, parts[0].storage), parts, axis)
