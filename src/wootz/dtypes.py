"""Element types, and NumPy 2's rules for combining them."""

from __future__ import annotations

import builtins
import functools
import importlib
import numbers
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np

from wootz.properties import cached_property
from wootz.subclasses import require_plain

if TYPE_CHECKING:
    from wootz.operands import Result

Kind = Literal["b", "i", "u", "f", "c"]


class DType:
    """An element type. Calling one converts a value to it, wrapping integers.

    NumPy accepts it wherever it takes a dtype, and it equals the NumPy dtype of the same name.

    A float is laid out as in IEEE 754: a sign, `exponent_bits` and `mantissa_bits`. One that
    `is_short` is only stored and converted; its arithmetic is that of the type it `computes_in`,
    rounded. `package` is the one that gives the type to NumPy.
    """

    def __init__(
        self,
        name: str,
        kind: Kind,
        itemsize: int,
        *,
        exponent_bits: int = 0,
        computes_in: DType | None = None,
        package: str = "numpy",
    ) -> None:
        self.name = name
        self.kind = kind
        self.itemsize = itemsize
        self.bits = 8 * itemsize
        self.is_integer = kind in "iu"
        self.is_float = kind == "f"
        self.exponent_bits = exponent_bits
        self.mantissa_bits = self.bits - 1 - exponent_bits if exponent_bits else 0
        self.exponent_bias = (1 << exponent_bits >> 1) - 1 if exponent_bits else 0
        self.computes_in = computes_in or self
        self.is_short = computes_in is not None
        self.package = package

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy dtype."""
        found: np.dtype[Any] = np.dtype(getattr(importlib.import_module(self.package), self.name))
        return found

    @property
    def type(self) -> builtins.type[Result]:
        """NumPy's scalar class."""
        scalar: builtins.type[Result] = self.dtype.type
        return scalar

    @cached_property
    def limits(self) -> tuple[int, int]:
        """The least and greatest value of an integer or boolean type."""
        if self.kind == "i":
            return -(1 << self.bits - 1), (1 << self.bits - 1) - 1
        return 0, 1 if self.kind == "b" else (1 << self.bits) - 1

    def wrap(self, value: int) -> int:
        """The value of this integer type that has the low bits of `value`."""
        low, high = self.limits
        return (value - low) % (high - low + 1) + low

    def bits_of(self, value: float) -> int:
        """The bits of `value` in this type, as an unsigned number."""
        return int(np.asarray(self(value)).view(f"u{self.itemsize}"))

    def __call__(self, value: Any = 0, /) -> Result:
        if isinstance(value, np.ndarray):
            require_plain(value)
        if hasattr(value, "astype") and np.ndim(value):
            is_float = isinstance(value, np.ndarray) and as_dtype(value.dtype).is_float
            whole = self._truncate_each(value) if self.is_integer and is_float else value
            with np.errstate(over="ignore"):
                return cast("Result", whole.astype(self))
        if self.is_integer:
            whole = value if isinstance(value, numbers.Integral) else self._truncate(float(value))
            return self.type(self.wrap(int(whole)))
        if isinstance(value, int) and self.kind != "b" and value.bit_length() > 63:
            value = float(value)
        with np.errstate(over="ignore"):
            return self.type(value)

    def _truncate(self, value: float) -> int:
        """Floats saturate at 32 bits or more, as GPUs do, and NaN gives zero."""
        low, high = (self if self.bits >= 32 else int32).limits
        return 0 if value != value else int(max(low, min(high, value)))

    def _truncate_each(self, floats: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
        wide = self if self.bits >= 32 else int32
        (low, high), exact = wide.limits, np.asarray(floats, float)
        with np.errstate(invalid="ignore"):
            whole = floats.astype(float).astype(wide)
        whole[exact <= low], whole[exact >= high], whole[np.isnan(exact)] = low, high, 0
        return whole

    def __eq__(self, other: object) -> builtins.bool:
        if isinstance(other, DType):
            return self is other
        return isinstance(other, np.dtype | type) and self.dtype == other

    __hash__ = object.__hash__

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"wootz.{self.name}"

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)


bool_ = DType("bool", "b", 1)
int8 = DType("int8", "i", 1)
int16 = DType("int16", "i", 2)
int32 = DType("int32", "i", 4)
int64 = DType("int64", "i", 8)
uint8 = DType("uint8", "u", 1)
uint16 = DType("uint16", "u", 2)
uint32 = DType("uint32", "u", 4)
uint64 = DType("uint64", "u", 8)
float32 = DType("float32", "f", 4, exponent_bits=8)
float64 = DType("float64", "f", 8, exponent_bits=11)
float16 = DType("float16", "f", 2, exponent_bits=5, computes_in=float32)
bfloat16 = DType("bfloat16", "f", 2, exponent_bits=8, computes_in=float32, package="ml_dtypes")
complex64 = DType("complex64", "c", 8)
complex128 = DType("complex128", "c", 16)

ALL = (
    *(bool_, int8, int16, int32, int64, uint8, uint16, uint32, uint64),
    *(float16, bfloat16, float32, float64, complex64, complex128),
)
BY_NAME = {dtype.name: dtype for dtype in ALL}


def as_dtype(spec: Any) -> DType:
    """The element type that `spec` names: anything that `numpy.dtype` takes."""
    if isinstance(spec, DType):
        return spec
    if isinstance(spec, str) and spec in BY_NAME:
        return BY_NAME[spec]
    return _from_numpy(np.dtype(spec))


@functools.cache
def _from_numpy(dtype: np.dtype[Any]) -> DType:
    if not dtype.isnative:
        raise TypeError(f"Wootz has no element type {dtype}: convert it to native byte order")
    if dtype.name not in BY_NAME:
        raise TypeError(f"Wootz has no element type {dtype}; it has {', '.join(BY_NAME)}")
    return BY_NAME[dtype.name]


def integer(bits: int, *, signed: builtins.bool) -> DType:
    return BY_NAME[f"{'' if signed else 'u'}int{bits}"]


def real_part(dtype: DType) -> DType:
    """The type of one component: float32 for complex64, and any real type for itself."""
    return BY_NAME[f"float{dtype.bits // 2}"] if dtype.kind == "c" else dtype


@functools.cache
def promote(a: DType, b: DType) -> DType:
    """The type in which `a` and `b` meet.

    A short float acts like float16, and two different ones meet in the type that they compute in.
    """
    if a is b:
        return a
    if a.is_short and b.is_short:
        return promote(a.computes_in, b.computes_in)
    if a.is_short or b.is_short:
        short, other = (a, b) if a.is_short else (b, a)
        result = as_dtype(np.promote_types(float16.dtype, other.dtype))
        return short if result is float16 else result
    return as_dtype(np.promote_types(a.dtype, b.dtype))
