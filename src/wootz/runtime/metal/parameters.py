"""What a kernel declares for its buffer slots, as Metal's reflection tells it.

Metal binds bytes and checks nothing, so a value of another type would be read as nonsense.
"""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from wootz import dtypes
from wootz.dtypes import DType
from wootz.runtime.metal.frameworks import Handle

Number: TypeAlias = "bool | int | float | np.generic"


class DeclaredParameter(NamedTuple):
    """A pointer or a reference to something of `size` bytes. `element` is the type of all the
    numbers in that, if they have one.
    """

    name: str
    element: DType | None
    size: int

    def encoded(self, what: str, number: Number) -> bytes:
        """A Python number in the declared type, or a NumPy scalar that has it."""
        if isinstance(number, np.void):
            return number.tobytes()
        element = self.element
        if isinstance(number, np.generic):
            part = dtypes.real_part(dtypes.as_dtype(number.dtype))
            if part is element and number.nbytes == self.size:
                return number.tobytes()
        elif element and element.itemsize == self.size:
            return encode(what, number, element).tobytes()
        raise TypeError(f"{what} {self._declaration}, and cannot be {number!r}")

    def check_array(self, what: str, dtype: np.dtype[Any]) -> None:
        """Integers may differ in sign, and be read as bytes. A complex number is two floats."""
        if not self.element or dtype.names or dtype == np.uint8 or dtype.type is np.void:
            return
        given, element = dtypes.real_part(dtypes.as_dtype(dtype)), self.element
        is_alike = given.itemsize == element.itemsize or element in (dtypes.int8, dtypes.uint8)
        if given is not element and (given.is_float or element.is_float or not is_alike):
            raise TypeError(
                f"{what} {self._declaration}, but the array holds {dtype}; convert it with "
                f"`.astype`, or pass its bits with `.view(np.uint8)`"
            )

    @property
    def _declaration(self) -> str:
        if not self.element:
            return "is a struct or has no type"
        count = self.size // self.element.itemsize
        return f"has type {self.element}" + f"[{count}]" * (count > 1)


def read(metal: Any, reflection: Handle) -> dict[int, DeclaredParameter]:
    """The buffer parameters in an `MTLComputePipelineReflection`, by slot."""
    elements, found = _element_types(metal), {}
    for binding in reflection.bindings():
        if binding.type() == metal.MTLBindingTypeBuffer:
            kinds = [binding.bufferDataType()]
            if kinds == [metal.MTLDataTypeStruct]:  # So is an atomic.
                kinds = [member.dataType() for member in binding.bufferStructType().members()]
            types = set(map(elements.get, kinds))
            element = types.pop() if len(types) == 1 else None
            found[binding.index()] = DeclaredParameter(
                str(binding.name()), element, binding.bufferDataSize()
            )
    return found


def scalar_types(metal: Any) -> dict[int, DType]:
    """By their `MTLDataType`."""
    return {
        metal.MTLDataTypeBool: dtypes.as_dtype(bool),
        metal.MTLDataTypeChar: dtypes.int8,
        metal.MTLDataTypeUChar: dtypes.uint8,
        metal.MTLDataTypeShort: dtypes.int16,
        metal.MTLDataTypeUShort: dtypes.uint16,
        metal.MTLDataTypeInt: dtypes.int32,
        metal.MTLDataTypeUInt: dtypes.uint32,
        metal.MTLDataTypeLong: dtypes.int64,
        metal.MTLDataTypeULong: dtypes.uint64,
        metal.MTLDataTypeHalf: dtypes.float16,
        metal.MTLDataTypeBFloat: dtypes.bfloat16,
        metal.MTLDataTypeFloat: dtypes.float32,
    }


def _element_types(metal: Any) -> dict[int, DType]:
    """After a scalar, `MTLDataType` numbers its 3 vectors and, for float and half, 9 matrices."""
    return {
        kind + k: dtype
        for kind, dtype in scalar_types(metal).items()
        for k in range(13 if dtype in (dtypes.float32, dtypes.float16) else 4)
    }


def encode(what: str, value: Number, dtype: DType) -> NDArray[Any]:
    """`value` as `dtype`, which must be able to hold it."""
    number = value.item() if isinstance(value, np.generic) else value
    if not isinstance(number, int | float if dtype.is_float else int):
        raise TypeError(f"{what} has type {dtype}, and cannot be {value!r}")
    if not (dtype.is_float or dtype.limits[0] <= number <= dtype.limits[1]):
        raise OverflowError(f"{what} has type {dtype}, which cannot hold {value!r}")
    return np.array(float(number) if dtype.is_float else number, dtype.dtype)
