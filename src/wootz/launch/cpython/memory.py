"""NumPy's arrays, made to behave as a kernel's do."""

from __future__ import annotations

from typing import Any

import numpy as np

from wootz.dtypes import DType, as_dtype
from wootz.language.matrices import MatrixValue, has_matrix_shape


class Typed(np.ndarray[Any, Any]):
    """An array whose `dtype` is Wootz's, which can be called. NumPy is shown a plain one."""

    @property
    def dtype(self) -> Any:
        return as_dtype(super().dtype)

    def view(self, kind: Any, /) -> Any:  # type: ignore[override]
        """NumPy's own would assign to `dtype`."""
        viewed = np.asarray(self).view(kind)
        is_class = isinstance(kind, type) and issubclass(kind, np.ndarray)
        return viewed if is_class else viewed.view(type(self))

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __str__(self) -> str:
        return str(np.asarray(self))


class CheckedArray(Typed):
    """An array argument, or a local or group array. In arithmetic, a small one is a vector."""

    def __setitem__(self, key: Any, value: Any) -> None:
        super().__setitem__(key, converted(value, self.dtype))

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if not (targets := options.pop("out", None)):
            return getattr(ufunc, method)(*map(_as_operand, inputs), **options)
        targets[0][...] = getattr(ufunc, method)(*map(_as_operand, inputs), **options)
        return targets[0]


def _as_operand(value: Any) -> Any:
    if not isinstance(value, CheckedArray):
        return value
    return np.asarray(value).view(MatrixValue if has_matrix_shape(value.shape) else np.ndarray)


def converted(value: Any, dtype: DType) -> Any:
    """`value` as a store converts it: a Python int must fit, and all else wraps or saturates."""
    if type(value) is dtype.type:
        return value
    if isinstance(value, tuple | list):
        return [converted(item, dtype) for item in value]
    if isinstance(value, MatrixValue) and value.weak:
        return converted(value.tolist(), dtype)
    if isinstance(value, int):
        return dtype.type(value)
    return dtype(np.asarray(value)[()] if isinstance(value, np.ndarray) else value)


def uninitialised(shape: Any, dtype: Any) -> CheckedArray:
    """An array of what is easy to notice if it is read: NaN, or bytes of 0xAB."""
    element = as_dtype(dtype)
    junk = np.nan if element.kind in "fc" else element(0xABAB_ABAB_ABAB_ABAB)
    return np.full(shape, junk, element.dtype).view(CheckedArray)
