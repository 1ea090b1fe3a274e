"""Short ways through `wootz.numpy`, for the functions that small programs call most.

Its source checks arguments and works out shapes, which takes longer than a small operation does.
What it has found for one form of array holds for the next of that form.
"""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Hashable
from typing import Any

from wootz.array import layouts
from wootz.array.algorithms.products import multiply
from wootz.array.core import Array, Template
from wootz.array.creation import filled
from wootz.array.deferral import fusions
from wootz.array.memo import remember
from wootz.dtypes import DType
from wootz.language.tracing import tracers
from wootz.numpy import products, shapes
from wootz.numpy.axes import read_shape
from wootz.numpy.dispatch import Axes, DTypeLike, Shape, body_of
from wootz.runtime.registry import DeviceLike

_WHOLE = frozenset([int])


def rearranging(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, which gives all of an array in another order or shape, by axes and sizes."""
    body, known = body_of(function), dict[Hashable, Template]()

    def rearranged(x: Any, /, *arguments: Any, **keywords: Any) -> Any:
        numbers = arguments[0] if len(arguments) == 1 and type(arguments[0]) is tuple else arguments
        is_plain = isinstance(x, Array) and _WHOLE.issuperset(map(type, numbers))
        if keywords or fusions or not is_plain:
            return body(x, *arguments, **keywords)
        if template := known.get(key := (x._form, arguments)):
            return x._seen(template, x._offset, True)
        seen = body(x, *arguments)
        if function is not shapes.reshape or layouts.reshaped(x._layout, seen.shape, x.itemsize):
            remember(known, key, seen._template())
        return seen

    return rearranged


_products: dict[Hashable, tuple[Shape, DType]] = {}


def matmul(x1: object, x2: object, /, out: object = None) -> Any:
    if fusions or not (out is None and isinstance(x1, Array) and isinstance(x2, Array)):
        return body_of(products.matmul)(x1, x2, out)
    if known := _products.get(key := (x1._form, x2._form)):
        return multiply(x1, x2, *known)
    product = body_of(products.matmul)(x1, x2)
    remember(_products, key, (product.shape, product.dtype))
    return product


def filling(value: int | None) -> Callable[..., Array]:
    untraced: Callable[..., Array] = inspect.unwrap(filled)

    def make(
        shape: Axes,
        dtype: DTypeLike = None,
        *,
        device: DeviceLike | None = None,
        storage: str | None = None,
    ) -> Array:
        sizes = tuple(map(operator.index, shape)) if type(shape) is tuple else read_shape(shape)
        fill = filled if tracers else untraced
        return fill(None, sizes, value, float if dtype is None else dtype, device, storage)

    return make
