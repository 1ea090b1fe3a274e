"""The floats that arrays get where nobody names a type.

They are doubles, as NumPy's are, but on a device that has those only in software. There an array
is a double only if that is asked for, or if it is made from one.
"""

from __future__ import annotations

from wootz import dtypes
from wootz.dtypes import DType
from wootz.numpy.dispatch import DTypeLike
from wootz.runtime.base import Device

DOUBLES = {dtypes.float64: dtypes.float32, dtypes.complex128: dtypes.complex64}


def held(dtype: DType, device: Device) -> DType:
    """The type in which `device` holds a `dtype` that nobody asked for by name."""
    return dtype if device.has_doubles else DOUBLES.get(dtype, dtype)


def read_dtype(spec: DTypeLike, device: Device) -> DType:
    """The type that `spec` names. Python's `float` and `complex` are as `device` holds them."""
    dtype = dtypes.as_dtype(spec)
    return held(dtype, device) if spec is float or spec is complex else dtype


def is_double(value: object) -> bool:
    """Whether it is an array of doubles, or one of NumPy's scalars that is a double."""
    dtype = getattr(value, "dtype", None)
    return getattr(dtype, "name", None) in ("float64", "complex128")
