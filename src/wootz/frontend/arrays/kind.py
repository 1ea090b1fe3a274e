"""What a kind of array is. `wootz.numpy.primitives` gives the meaning of each method."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from wootz import dtypes
from wootz.dtypes import DType
from wootz.frontend.context import Context
from wootz.frontend.operations import containers, matrices, numbers
from wootz.frontend.values import (
    LazyArray,
    Matrix,
    NumberType,
    Object,
    Scalar,
    TileValue,
    View,
    describe,
)
from wootz.numpy.primitives import Places

Sizes: TypeAlias = Sequence[int | Scalar]
"""A shape, which only memory may have unknown at compile time."""


def element_type(cx: Context, x: Object) -> NumberType:
    if isinstance(x, TileValue):
        return x.type
    if isinstance(x, View | LazyArray | np.ndarray):
        return NumberType(dtypes.as_dtype(x.dtype))
    return numbers.type_of(cx, x.items[0] if isinstance(x, Matrix) else x)


class ArrayKind(ABC):
    def __init__(self, cx: Context) -> None:
        self.cx = cx

    def fixed(self, shape: Sizes, what: str) -> tuple[int, ...]:
        return tuple(self.cx.static_int(size, f"the shape of {what}") for size in shape)

    @abstractmethod
    def iota(self, size: int | Scalar) -> Object: ...

    @abstractmethod
    def full(self, shape: Sizes, value: Object, dtype: DType) -> Object: ...

    @abstractmethod
    def reduce(
        self, x: Object, name: str, axes: Sequence[int], keepdims: bool, dtype: DType | None
    ) -> Object: ...

    @abstractmethod
    def scan(self, x: Object, name: str, axis: int, dtype: DType | None) -> Object: ...

    @abstractmethod
    def matmul(self, a: Object, b: Object, shape: Sizes, dtype: DType) -> Object: ...

    @abstractmethod
    def sort(self, x: Object, descending: bool, with_order: bool) -> Object: ...

    @abstractmethod
    def view(self, x: Object, places: Places, shape: Sizes) -> Object: ...

    @abstractmethod
    def reshape(self, x: Object, shape: Sizes, may_copy: bool) -> Object: ...

    @abstractmethod
    def concat(self, parts: Sequence[Object], axis: int, shape: Sizes, dtype: DType) -> Object: ...

    def gather(self, x: Object, indices: Sequence[Object]) -> Object:
        """A map over the indices, which reads `x`."""
        read = functools.partial(containers.get, self.cx, x)
        return matrices.elementwise(self.cx, lambda *position: read(position), *indices)

    def scatter(self, x: Object, indices: Sequence[Object], values: Object) -> None:
        self.cx.fail(f"the elements of {describe(x)} cannot be assigned", "use `wz.where`")
