"""Takes arguments apart into the types that code is specialised on and the numbers it is given."""

from __future__ import annotations

import dataclasses
import enum
import struct
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from wootz import dtypes
from wootz.dtypes import DType
from wootz.frontend.signature import (
    ALIGNMENT,
    SMALL,
    ArgumentType,
    ArrayType,
    CompoundType,
    ScalarType,
    StaticType,
    member_name,
)
from wootz.language.matrices import MatrixValue
from wootz.launch.parameters import Bound
from wootz.runtime import dlpack, registry
from wootz.runtime.base import Pointer
from wootz.runtime.registry import DeviceLike
from wootz.runtime.view import Strided, view_of_numpy

_MAX_DEPTH = 32
_STATIC = (str, bytes, type(None), DType, np.dtype, ModuleType, enum.Enum, range, slice)


class ArrayArgument(NamedTuple):
    """`given` is the caller's object. A host array may be brought to another device."""

    name: str
    given: Any
    view: Strided
    is_host: bool


def members(value: Any) -> list[tuple[Any, Any]] | None:
    """The keys and values in a tuple, dataclass, vector or matrix; `None` for anything else."""
    if isinstance(value, tuple):
        return list(zip(getattr(value, "_fields", range(len(value))), value, strict=True))
    if isinstance(value, MatrixValue) and value.is_matrix:
        return list(enumerate(value.ravel().tolist() if value.weak else np.asarray(value).flat))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    return None


def is_array(value: Any) -> bool:
    if isinstance(value, Strided | np.ndarray):
        return not (isinstance(value, MatrixValue) and value.is_matrix)
    return hasattr(type(value), "__dlpack__")


def find_arrays(
    bound: Sequence[Bound], device: DeviceLike | None = None
) -> dict[int, ArrayArgument]:
    """The arrays among the arguments of a launch on `device`, by the identity of the caller's
    object. Wootz's own arrays decide the device, if there are any.
    """

    def within(name: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
        if depth > _MAX_DEPTH:
            raise ValueError(f"the argument `{name}` is nested more than {_MAX_DEPTH} deep")
        if is_array(value):
            yield name, value
        elif not isinstance(value, int | float):
            for key, member in members(value) or ():
                yield from within(member_name(name, key), member, depth + 1)

    found: dict[int, tuple[str, Any]] = {}
    for argument in bound:
        for name, value in () if argument.is_const else within(argument.name, argument.value, 0):
            found.setdefault(id(value), (name, value))
            if isinstance(value, Strided):
                device = value._buffer.device
    return {key: array_argument(name, value, device) for key, (name, value) in found.items()}


def array_argument(name: str, value: Any, device: DeviceLike | None = None) -> ArrayArgument:
    if isinstance(value, Strided):
        return ArrayArgument(name, value, value, is_host=False)
    try:
        if isinstance(value, np.ndarray):
            return ArrayArgument(
                name, value, view_of_numpy(Strided, registry.device("cpu"), value), True
            )
        view = dlpack.borrow(value, Strided, device)
    except TypeError as error:
        raise TypeError(f"the argument `{name}` cannot be passed: {error}") from None
    return ArrayArgument(name, value, view, is_host=view._buffer.device.name == "cpu")


def array_type(view: Strided, *, wants_alignment: bool) -> ArrayType:
    """The dispatcher's `unpack_array` must agree with this."""
    shape, itemsize = view._shape, view._dtype.itemsize
    unit = bool(shape) and (view._strides[-1] == itemsize or shape[-1] <= 1)
    steps = [abs(stride) // itemsize for stride in view._strides]
    reach = sum(max(size - 1, 0) * step for size, step in zip(shape, steps, strict=True))
    starts = (
        (view._buffer.address + view._offset, *view._strides[:-1])
        if wants_alignment and unit
        else (1,)
    )
    aligned = not any(start % ALIGNMENT for start in starts)
    return ArrayType(view._dtype, len(shape), unit, aligned, max(reach, 0, *shape, *steps) < SMALL)


class Flattener:
    """Gathers the kernel's parameters in `numbers`. `arrays` says whose each pointer is."""

    def __init__(
        self, grid: Sequence[int], views: dict[int, Strided], *, wants_alignment: bool
    ) -> None:
        self.numbers: list[Any] = list(grid)
        self.arrays: dict[int, int] = {}
        self._views = views
        self._wants_alignment = wants_alignment

    def add(self, name: str, value: Any) -> ArgumentType:
        if (view := self._views.get(id(value))) is not None:
            type = array_type(view, wants_alignment=self._wants_alignment)
            self.arrays[len(self.numbers)] = id(value)
            strides = view._strides[: type.ndim - type.unit_stride]
            self.numbers += [
                view._pointer,
                *view._shape,
                *(s // type.dtype.itemsize for s in strides),
            ]
            return type
        if isinstance(value, np.generic) and not isinstance(value, str):
            return self._numpy_scalar(name, value)
        if isinstance(value, int | float | complex):
            return self._python_number(name, value)
        if (parts := members(value)) is not None:
            types = tuple((key, self.add(member_name(name, key), member)) for key, member in parts)
            return CompoundType(_class_of(value), types)
        if isinstance(value, _STATIC) or callable(value):
            return StaticType(value)
        hint = "make it an array or a tuple" if isinstance(value, list) else "use a dataclass"
        raise TypeError(
            f"the argument `{name}` is a {value.__class__.__name__}, which a kernel cannot take; "
            f"{hint}, or annotate the parameter `wz.Const`"
        )

    def _python_number(self, name: str, value: int | float | complex) -> ScalarType:
        if isinstance(value, complex):
            self.numbers += [value.real, value.imag]
            return ScalarType(dtypes.complex128, weak=True)
        self.numbers.append(float(value) if isinstance(value, float) else int(value))
        if isinstance(value, float | bool):
            return ScalarType(
                dtypes.float64 if isinstance(value, float) else dtypes.bool_, weak=True
            )
        if dtypes.int64.wrap(value) != value:
            raise OverflowError(
                f"the argument `{name}` does not fit in 64 bits; pass a `wz.uint64` or a float"
            )
        return ScalarType(dtypes.int64, weak=True, small=abs(value) < SMALL)

    def _numpy_scalar(self, name: str, value: Any) -> ScalarType:
        try:
            dtype = dtypes.as_dtype(value.dtype)
        except TypeError as error:
            raise TypeError(f"the argument `{name}` cannot be passed: {error}") from None
        for part in (value.real, value.imag) if dtype.kind == "c" else (value,):
            is_signed = dtype.kind == "i" or part.itemsize == 8
            self.numbers.append(int.from_bytes(part.tobytes(), "little", signed=is_signed))
        return ScalarType(dtype, weak=False)


def _class_of(compound: Any) -> type | tuple[int, ...]:
    if isinstance(compound, MatrixValue):
        return tuple(compound.shape)
    is_plain = isinstance(compound, tuple) and not hasattr(compound, "_fields")
    return tuple if is_plain else type(compound)


def as_words(numbers: Sequence[Any]) -> list[int | Pointer]:
    """`numbers` with each Python float as its bits."""
    return [struct.unpack("q", struct.pack("d", n))[0] if type(n) is float else n for n in numbers]
