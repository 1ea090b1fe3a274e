"""Type promotion, and what the namespace says of itself."""

from __future__ import annotations

import functools

from wootz import dtypes
from wootz.array.core import MAX_AXES, Array
from wootz.array.precision import DOUBLES, held
from wootz.dtypes import DType
from wootz.language.datatypes import dtype_of, finfo, iinfo, isdtype
from wootz.provenance import host_only
from wootz.runtime import registry
from wootz.runtime.base import Device
from wootz.runtime.registry import DeviceLike

__all__ = ["__array_namespace_info__", "can_cast", "finfo", "iinfo", "isdtype", "result_type"]

_WEAK: dict[type, tuple[str, DType]] = {
    bool: ("biufc", dtypes.bool_),
    int: ("iufc", dtypes.int64),
    float: ("fc", dtypes.float64),
    complex: ("c", dtypes.complex128),
}
"""For each of Python's numbers, the kinds that it leaves as they are, and its own type."""


@host_only
def result_type(*arrays_and_dtypes: object) -> DType:
    """The type in which these arrays, types and Python numbers meet."""
    if not arrays_and_dtypes:
        raise ValueError("at least one array or dtype is required")
    strong = [dtype_of(x) for x in arrays_and_dtypes if type(x) not in _WEAK]
    # Floats go first, as NumPy's promotion is not associative: float16 holds int8 and uint8.
    floats_first = sorted(strong, key=lambda dtype: dtype.kind not in "fc")
    result = functools.reduce(dtypes.promote, floats_first, dtypes.bool_)
    for number_class, (kinds, own) in reversed(_WEAK.items()):
        if number_class in map(type, arrays_and_dtypes) and result.kind not in kinds:
            result = dtypes.promote(result, dtypes.complex64) if result.is_float else own
    devices = [x.device for x in arrays_and_dtypes if isinstance(x, Array)]
    return held(result, devices[0]) if devices and DOUBLES.keys().isdisjoint(strong) else result


@host_only
def can_cast(from_: object, to: object, /) -> bool:
    """Whether promotion can take a type, or an array's, to the type `to`."""
    return dtypes.promote(dtype_of(from_), dtype_of(to)) is dtype_of(to)


class __array_namespace_info__:
    """The array API standard's questions about this namespace."""

    def capabilities(self) -> dict[str, object]:
        """Which of the standard's optional parts there are."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": MAX_AXES}

    def default_device(self) -> Device:
        """Where new arrays go."""
        return registry.device()

    def devices(self) -> list[Device]:
        """As `wz.devices`."""
        return registry.devices()

    def default_dtypes(self, *, device: DeviceLike | None = None) -> dict[str, DType]:
        """The types that Python's numbers and indices get on `device`."""
        return {
            "real floating": registry.device(device).default_float,
            "complex floating": held(dtypes.complex128, registry.device(device)),
            "integral": dtypes.int64,
            "indexing": dtypes.int64,
        }

    def dtypes(self, *, device: DeviceLike | None = None, kind: object = None) -> dict[str, DType]:
        """The standard's types, which every device has. It has the 16-bit floats too."""
        return {
            dtype.name: dtype
            for dtype in dtypes.ALL
            if not dtype.is_short and (kind is None or isdtype(dtype, kind))
        }
