"""What arrays do about Metal's lack of float64."""

from __future__ import annotations

from wootz import dtypes
from wootz.dtypes import DType
from wootz.errors import CompileError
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


def require_supported(dtype: DType, device: Device) -> None:
    """Refuse to compute with a `dtype` that `device` lacks."""
    if held(dtype, device) is not dtype:
        raise CompileError(
            f"Metal has no float64 or complex128, but an array here is {dtype}",
            hint=f"convert it with `.astype(wz.{DOUBLES[dtype]})`",
        )
