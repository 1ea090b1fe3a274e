"""The intrinsics that one thread computes alone, each as a function of scalars.

Maths functions are the C library's, in double precision and rounded once. The `fast_` ones are the
same, except where the specification gives a formula that fails for some arguments.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from wootz.emulator.executor.routine import FLOATS, Operand, Routine, i32
from wootz.emulator.msl.assembly import bits, lanes

Scalar = Callable[..., Operand]
"""Takes the routine and its scalar arguments."""

_FALSE = Operand("i1", "false")


def _double(number: float) -> Operand:
    return Operand("double", f"{number:.17e}")


def _in_double(formula: Scalar) -> Scalar:
    def lower(r: Routine, *arguments: Operand) -> Operand:
        wide = [r.resize(a, "double" if a.type in FLOATS else "i32", True) for a in arguments]
        return r.resize(formula(r, *wide), arguments[0].type)

    return lower


def _libm(name: str) -> Scalar:
    return lambda r, *arguments: r.call("double", name, *arguments)


def _fast_tanh(r: Routine, x: Operand) -> Operand:
    t = r.resize(_in_double(_libm("exp"))(r, r.resize(r.binary("fadd", x, x), "float")), "double")
    return r.binary("fdiv", r.binary("fsub", t, 1.0), r.binary("fadd", t, 1.0))


def _powr(r: Routine, x: Operand, y: Operand) -> Operand:
    return r.call("double", "exp2", r.binary("fmul", y, r.call("double", "log2", x)))


def _of_turns(name: str) -> Scalar:
    def formula(r: Routine, x: Operand) -> Operand:
        angle = r.binary("fmul", r.call("double", "remainder", x, _double(2)), _double(math.pi))
        return r.call("double", name, angle)

    return formula


def _fract(r: Routine, x: Operand) -> Operand:
    below_one = _double(1 - 2.0 ** (-24 if "float" in r.result else -11))
    fraction = r.binary("fsub", x, r.call("double", "floor", x))
    return r.select(r.binary("fcmp ogt", fraction, below_one), below_one, fraction)


def _sign(r: Routine, x: Operand) -> Operand:
    zero = r.select(r.binary("fcmp oeq", x, 0.0), x, _double(0))
    return r.select(r.binary("fcmp one", x, 0.0), r.llvm("copysign", _double(1), x), zero)


def _sincos(r: Routine, x: Operand, cosine: Operand) -> Operand:
    r.store(FUNCTIONS["cos"](r, x), cosine)
    return FUNCTIONS["sin"](r, x)


def _fma(r: Routine, *arguments: Operand) -> Operand:
    if arguments[0].type == "float":
        return r.call("float", "fmaf", *arguments)
    return _in_double(_libm("fma"))(r, *arguments)


def _extreme(which: str) -> Scalar:
    """The least or greatest of two or three numbers, where a NaN counts as missing."""

    def pair(r: Routine, a: Operand, b: Operand) -> Operand:
        less = "fcmp olt" if a.type in FLOATS else "icmp slt" if r.signed else "icmp ult"
        better = r.binary(less, b, a) if which == "min" else r.binary(less, a, b)
        if a.type in FLOATS:
            better = r.binary("or", better, r.binary("fcmp uno", a, a))
        return r.select(better, b, a)

    return lambda r, *values: functools.reduce(functools.partial(pair, r), values)


_min, _max = _extreme("min"), _extreme("max")


def _mul_hi(r: Routine, a: Operand, b: Operand) -> Operand:
    width = bits(a.type)
    product = r.binary("mul", *(r.resize(x, f"i{2 * width}", r.signed) for x in (a, b)))
    return r.resize(r.binary("lshr", product, width), a.type)


def _partial(operation: str) -> Scalar:
    """Integer arithmetic that has no answer for some arguments. See `include/numbers.h`."""

    def lower(r: Routine, a: Operand, b: Operand) -> Operand:
        type = "i32" if bits(a.type) <= 32 else "i64"
        wide = [r.resize(x, type, not operation.startswith("u")) for x in (a, b)]
        return r.resize(r.call(type, f"emulator_{operation}_{type}", *wide), a.type)

    return lower


def convert(r: Routine, x: Operand, to_signed: bool, from_signed: bool) -> Operand:
    """A float that no integer of the type holds gives the nearest that does, and NaN gives 0."""
    type = lanes(r.result)[1]
    if type == "i1":
        return r.binary("fcmp une", x, 0.0) if x.type in FLOATS else r.binary("icmp ne", x, 0)
    if (type in FLOATS) == (x.type in FLOATS):
        return r.resize(x, type, from_signed)
    if type in FLOATS:
        between = "float" if type == "float" else "double"
        return r.resize(r.cast("sitofp" if from_signed else "uitofp", x, between), type)
    name = f"llvm.fpto{'s' if to_signed else 'u'}i.sat.{type}.f32"
    return r.call(type, name, r.resize(x, "float"))


def dot(r: Routine) -> Operand:
    a, b = r.parameters
    products = [r.binary("fmul", r.lane(a, k), r.lane(b, k)) for k in range(lanes(a.type)[0])]
    return functools.reduce(functools.partial(r.binary, "fadd"), products)


_IN_LIBM = """
    exp exp2 log log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh atan2 pow
    floor ceil trunc rint round fmod fdim ldexp
"""
_FORMULAS: dict[str, Scalar] = {
    **{name: _libm(name) for name in _IN_LIBM.split()},
    **{f"{name}pi": _of_turns(name) for name in ("sin", "cos", "tan")},
    "sqrt": lambda r, x: r.llvm("sqrt", x),
    "rsqrt": lambda r, x: r.binary("fdiv", _double(1), r.llvm("sqrt", x)),
    "exp10": lambda r, x: r.call("double", "pow", _double(10), x),
    "fabs": lambda r, x: r.llvm("fabs", x),
    "copysign": lambda r, x, y: r.llvm("copysign", x, y),
    "divide": lambda r, x, y: r.binary("fdiv", x, y),
    "saturate": lambda r, x: _min(r, _max(r, x, _double(0)), _double(1)),
    "mix": lambda r, x, y, t: r.binary("fadd", x, r.binary("fmul", r.binary("fsub", y, x), t)),
    "fract": _fract,
    "sign": _sign,
    "powr": _powr,
    "fast_pow": _powr,
    "fast_tanh": _fast_tanh,
}

FUNCTIONS: dict[str, Scalar] = {
    **{name: _in_double(formula) for name, formula in _FORMULAS.items()},
    **dict.fromkeys(("min", "min3", "fmin", "fmin3"), _min),
    **dict.fromkeys(("max", "max3", "fmax", "fmax3"), _max),
    "sincos": _sincos,
    "fma": _fma,
    "mul_hi": _mul_hi,
    "fmedian3": lambda r, a, b, c: _max(r, _min(r, a, b), _min(r, _max(r, a, b), c)),
    "clamp": lambda r, x, low, high: _min(r, _max(r, x, low), high),
    "abs": lambda r, x: r.llvm("abs", x, _FALSE) if r.signed else x,
    "abs_diff": lambda r, a, b: r.binary("sub", _max(r, a, b), _min(r, a, b)),
    "add_sat": lambda r, a, b: r.llvm("sadd.sat" if r.signed else "uadd.sat", a, b),
    "sub_sat": lambda r, a, b: r.llvm("ssub.sat" if r.signed else "usub.sat", a, b),
    "clz": lambda r, x, flag=None: r.llvm("ctlz", x, _FALSE),
    "ctz": lambda r, x, flag=None: r.llvm("cttz", x, _FALSE),
    "popcount": lambda r, x: r.llvm("ctpop", x),
    "reverse_bits": lambda r, x: r.llvm("bitreverse", x),
    "rotate": lambda r, x, count: r.llvm("fshl", x, x, count),
    "normalize_function_constant_predicate": (
        lambda r, x: r.resize(r.binary("icmp ne", x, 0), r.result)
    ),
    "get_simdgroup_size": lambda r: r.resize(i32(32), r.result),
    "get_thread_index_in_simdgroup": lambda r: r.resize(r.call("i32", "emulator_lane"), r.result),
    "simd_vote_any": lambda r, votes: r.binary("icmp ne", r.resize(votes, "i32"), 0),
    "simd_vote_all": lambda r, votes: r.binary("icmp eq", r.resize(votes, "i32"), -1),
}
"""By the word that follows `air.` in their names."""

INSTRUCTIONS: dict[str, Scalar] = {
    **{name: _partial(name) for name in ("sdiv", "srem", "udiv", "urem", "modulo")},
    "fptosi": lambda r, x: convert(r, x, True, True),
    "fptoui": lambda r, x: convert(r, x, False, False),
    "fmuladd": _fma,
    "fails_spuriously": lambda r: r.call("i1", "emulator_fails_spuriously"),
}
"""By the word that follows `emulator.`: what LLVM leaves undefined, or AIR has no name for."""
