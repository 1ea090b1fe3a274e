"""Questions about element types. In a kernel they are answered at compile time."""

from __future__ import annotations

from importlib import import_module
from typing import NamedTuple

from wootz import dtypes
from wootz.dtypes import DType

_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}


class FloatInfo(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType

    @property
    def tiny(self) -> float:
        return self.smallest_normal


class IntegerInfo(NamedTuple):
    bits: int
    max: int
    min: int
    dtype: DType


def dtype_of(thing: object) -> DType:
    """The type that `thing` names, or that its elements have."""
    if thing is None:
        raise TypeError("an element type or an array is needed here, not None")
    return dtypes.as_dtype(thing if isinstance(thing, type) else getattr(thing, "dtype", thing))


def finfo(type: object, /) -> FloatInfo:
    """The limits of a floating type, or of one part of a complex type."""
    part = dtypes.real_part(dtype_of(type))
    if not part.is_float:
        raise ValueError(f"{part} is not a floating type")
    info = import_module(part.package).finfo(part.dtype)
    eps, most, normal = float(info.eps), float(info.max), float(info.smallest_normal)
    return FloatInfo(part.bits, eps, most, -most, normal, part)


def iinfo(type: object, /) -> IntegerInfo:
    """The limits of an integer type."""
    dtype = dtype_of(type)
    if not dtype.is_integer:
        raise ValueError(f"{dtype} is not an integer type")
    return IntegerInfo(dtype.bits, dtype.limits[1], dtype.limits[0], dtype)


def isdtype(dtype: object, kind: object) -> bool:
    """Whether `dtype` is the type `kind`, of a kind such as "integral", or in a tuple of such."""
    if isinstance(kind, tuple):
        return True in [isdtype(dtype, each) for each in kind]
    if not isinstance(kind, str):
        return dtypes.as_dtype(dtype) is dtypes.as_dtype(kind)
    if kind not in _KINDS:
        raise ValueError(f"there is no kind {kind!r}; the kinds are {', '.join(map(repr, _KINDS))}")
    return dtypes.as_dtype(dtype).kind in _KINDS[kind]
