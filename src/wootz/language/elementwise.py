"""Functions that act on each element: alike on numbers, vectors and arrays, in kernels and out."""

from __future__ import annotations

import builtins
from typing import Any, cast

import numpy as np

from wootz import dtypes
from wootz.language.generic import Generic, generic
from wootz.language.matrices import MatrixValue, is_weak, on_values
from wootz.operands import ArrayLike, Result, ScalarFunction
from wootz.subclasses import require_plain

__all__ = [
    "abs",
    "absolute",
    "acos",
    "acosh",
    "add",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "asin",
    "asinh",
    "astype",
    "atan",
    "atan2",
    "atanh",
    "bitcast",
    "bitwise_and",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "cbrt",
    "ceil",
    "clip",
    "clz",
    "conj",
    "copysign",
    "cos",
    "cosh",
    "ctz",
    "divide",
    "equal",
    "erf",
    "erfc",
    "exp",
    "exp2",
    "expm1",
    "floor",
    "floor_divide",
    "fma",
    "fmod",
    "greater",
    "greater_equal",
    "hypot",
    "imag",
    "invert",
    "isfinite",
    "isinf",
    "isnan",
    "left_shift",
    "less",
    "less_equal",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "maximum",
    "minimum",
    "mod",
    "multiply",
    "negative",
    "nextafter",
    "not_equal",
    "popcount",
    "positive",
    "pow",
    "power",
    "real",
    "reciprocal",
    "remainder",
    "right_shift",
    "rint",
    "round",
    "rsqrt",
    "sign",
    "signbit",
    "sin",
    "sinh",
    "sqrt",
    "square",
    "subtract",
    "tan",
    "tanh",
    "trunc",
    "where",
]


class Elementwise(Generic):
    """The function that NumPy, or else the IR, calls `name`. Weak operands give a weak result."""

    def __init__(self, name: str, doc: str = "") -> None:
        super().__init__(name)
        self.__doc__ = doc or f"As `numpy.{name}`, in and out of kernels."

    def on_host(self, *operands: object, **options: object) -> Result:
        host = getattr(np, self.__name__, None) or _from_reference(self.__name__)
        with np.errstate(all="ignore"):
            return host(*operands, **options) if options else on_values(host, *operands)

    def __reduce__(self) -> tuple[object, ...]:
        return Elementwise, (self.__name__,)


def _from_reference(name: str) -> ScalarFunction:
    """A function that NumPy lacks, from the IR's account of its meaning."""
    from wootz.ir import ops

    reference = ops.KINDS[name].reference
    assert reference
    on_floats = ops.KINDS[name].takes == ops.FLOATS

    def apply(*operands: Any) -> Any:
        require_plain(*operands)
        dtype = np.result_type(*operands)
        kind = dtypes.as_dtype(dtype).kind
        if kind not in (ops.ANY if on_floats else ops.BITS):
            raise TypeError(f"`{name}` is not defined for {dtype}")
        if on_floats and kind != "f":
            dtype = np.result_type(dtype, np.float16)
        elif kind == "b":
            dtype = np.dtype(np.int8)
        spread = np.broadcast(*(np.asarray(operand, dtype) for operand in operands))
        results = np.array([reference(*items) for items in spread]).astype(dtype)
        # As a ufunc would, it keeps the class of an array that is not NumPy's own.
        model = next((v for v in operands if isinstance(v, np.ndarray)), results)
        return model.__array_wrap__(results.reshape(spread.shape), None, False)

    return apply


@generic
def where(condition: Any, a: ArrayLike, b: ArrayLike, /) -> Result:
    """As `numpy.where`, in and out of kernels."""
    # The condition has no say in the result's type, so it is made weak where it can be.
    if np.ndim(condition) == 0 or isinstance(condition, MatrixValue):
        condition = np.asarray(condition, bool).astype(int).tolist()
    return on_values(np.where, condition, a, b)


@generic
def clip(x: ArrayLike, /, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Result:
    """As `numpy.clip`, in and out of kernels."""
    return on_values(np.clip, x, min, max)


@generic
def round(x: Any, /, decimals: int = 0) -> Result:
    """As `numpy.round`, in and out of kernels."""
    if type(x) in (int, float):
        return cast(Result, builtins.round(x, decimals))
    return on_values(lambda value: np.round(value, decimals), x)


@generic
def pow(base: Any, exponent: Any, /) -> Result:
    """`base ** exponent`, in and out of kernels."""
    are_ints = type(base) is type(exponent) is int
    return base**exponent if are_ints and base else Elementwise("pow")(base, exponent)


@generic
def astype(x: ArrayLike, dtype: Any, /, *, copy: bool = True, device: object = None) -> Result:
    """`x` converted to `dtype`, in and out of kernels."""
    return cast(Result, x.astype(dtype) if hasattr(x, "astype") else dtype(x))


@generic
def bitcast(x: ArrayLike, dtype: object) -> Result:
    """The bits of `x` as another type of the same size."""
    source, target = np.asanyarray(x), dtypes.as_dtype(dtype)
    if source.dtype == float and is_weak(x) and target.bits == 32:
        source = source.astype(np.float32)
    if source.itemsize != target.itemsize:
        raise TypeError(f"cannot bitcast {source.dtype} to {target}: their sizes differ")
    typed = source.astype(source.dtype)  # The copy of a weak vector is not weak.
    return cast(Result, typed.view(target.dtype)[()])


abs = Elementwise("abs")
acos = Elementwise("acos")
acosh = Elementwise("acosh")
asin = Elementwise("asin")
asinh = Elementwise("asinh")
atan = Elementwise("atan")
atan2 = Elementwise("atan2")
atanh = Elementwise("atanh")
cbrt = Elementwise("cbrt")
ceil = Elementwise("ceil")
conj = Elementwise("conj")
copysign = Elementwise("copysign")
cos = Elementwise("cos")
cosh = Elementwise("cosh")
exp = Elementwise("exp")
exp2 = Elementwise("exp2")
expm1 = Elementwise("expm1")
floor = Elementwise("floor")
fmod = Elementwise("fmod")
hypot = Elementwise("hypot")
imag = Elementwise("imag")
isfinite = Elementwise("isfinite")
isinf = Elementwise("isinf")
isnan = Elementwise("isnan")
ldexp = Elementwise("ldexp")
log = Elementwise("log")
log10 = Elementwise("log10")
log1p = Elementwise("log1p")
log2 = Elementwise("log2")
logaddexp = Elementwise("logaddexp")
maximum = Elementwise("maximum")
minimum = Elementwise("minimum")
nextafter = Elementwise("nextafter")
real = Elementwise("real")
reciprocal = Elementwise("reciprocal")
rint = Elementwise("rint")
sign = Elementwise("sign")
signbit = Elementwise("signbit")
sin = Elementwise("sin")
sinh = Elementwise("sinh")
sqrt = Elementwise("sqrt")
square = Elementwise("square")
tan = Elementwise("tan")
tanh = Elementwise("tanh")
trunc = Elementwise("trunc")

add = Elementwise("add")
bitwise_and = Elementwise("bitwise_and")
bitwise_invert = Elementwise("invert")
bitwise_left_shift = Elementwise("left_shift")
bitwise_or = Elementwise("bitwise_or")
bitwise_right_shift = Elementwise("right_shift")
bitwise_xor = Elementwise("bitwise_xor")
divide = Elementwise("divide")
equal = Elementwise("equal")
floor_divide = Elementwise("floor_divide")
greater = Elementwise("greater")
greater_equal = Elementwise("greater_equal")
less = Elementwise("less")
less_equal = Elementwise("less_equal")
logical_and = Elementwise("logical_and")
logical_not = Elementwise("logical_not")
logical_or = Elementwise("logical_or")
logical_xor = Elementwise("logical_xor")
multiply = Elementwise("multiply")
negative = Elementwise("negative")
not_equal = Elementwise("not_equal")
positive = Elementwise("positive")
remainder = Elementwise("remainder")
subtract = Elementwise("subtract")

erf = Elementwise("erf", "The error function.")
erfc = Elementwise("erfc", "`1 - erf(x)`, without the cancellation.")
rsqrt = Elementwise("rsqrt", "`1 / sqrt(x)`.")
fma = Elementwise("fma", "`a * b + c`, rounded once.")
popcount = Elementwise("popcount", "The number of bits that are set.")
clz = Elementwise("clz", "The number of zero bits above the highest set bit.")
ctz = Elementwise("ctz", "The number of zero bits below the lowest set bit.")

# NumPy's older spellings.
absolute, mod, power = abs, remainder, pow
arccos, arcsin, arctan, arctan2 = acos, asin, atan, atan2
arccosh, arcsinh, arctanh = acosh, asinh, atanh
invert, left_shift, right_shift = bitwise_invert, bitwise_left_shift, bitwise_right_shift
