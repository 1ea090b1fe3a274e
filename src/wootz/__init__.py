"""Wootz: write a GPU kernel as a plain Python function, and run it on Metal, NVIDIA or the CPU.

Importing it loads neither LLVM nor a driver; each comes with the first kernel that needs it.
"""

from importlib import import_module as _import_module
from math import e, inf, nan, pi
from types import ModuleType as _ModuleType
from typing import TYPE_CHECKING
from typing import Any as _Any

from wootz.native import locks as _locks  # noqa: F401  So that a fork waits for this import too.

# isort: split
from wootz import metal
from wootz.array.core import API_VERSIONS as _API_VERSIONS
from wootz.array.core import Array
from wootz.array.creation import asarray, from_dlpack
from wootz.array.namespace import functions as _functions
from wootz.dtypes import (
    DType,
    bfloat16,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)
from wootz.dtypes import bool_ as bool
from wootz.errors import CompileError, DeviceError, PerformanceWarning, RaceError
from wootz.frontend.source import from_source
from wootz.host import HostFunction, jit
from wootz.language import atomic, group, simd, tile
from wootz.language.derivatives import (
    Dual,
    custom_jvp,
    custom_vjp,
    grad,
    hessian,
    jacobian,
    jvp,
    stop_gradient,
    value_and_grad,
    vjp,
)
from wootz.language.elementwise import (
    abs,
    absolute,
    acos,
    acosh,
    add,
    arccos,
    arccosh,
    arcsin,
    arcsinh,
    arctan,
    arctan2,
    arctanh,
    asin,
    asinh,
    astype,
    atan,
    atan2,
    atanh,
    bitcast,
    bitwise_and,
    bitwise_invert,
    bitwise_left_shift,
    bitwise_or,
    bitwise_right_shift,
    bitwise_xor,
    cbrt,
    ceil,
    clip,
    clz,
    conj,
    copysign,
    cos,
    cosh,
    ctz,
    divide,
    equal,
    erf,
    erfc,
    exp,
    exp2,
    expm1,
    floor,
    floor_divide,
    fma,
    fmod,
    greater,
    greater_equal,
    hypot,
    imag,
    invert,
    isfinite,
    isinf,
    isnan,
    left_shift,
    less,
    less_equal,
    log,
    log1p,
    log2,
    log10,
    logaddexp,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    maximum,
    minimum,
    mod,
    multiply,
    negative,
    nextafter,
    not_equal,
    popcount,
    positive,
    pow,
    power,
    real,
    reciprocal,
    remainder,
    right_shift,
    rint,
    round,
    rsqrt,
    sign,
    signbit,
    sin,
    sinh,
    sqrt,
    square,
    subtract,
    tan,
    tanh,
    trunc,
    where,
)
from wootz.language.loops import batch, worker
from wootz.language.small import load, mat, vec
from wootz.language.threads import Const, cdiv, grid_size, index, local_array
from wootz.launch.kernel import Kernel, kernel
from wootz.runtime.base import Device
from wootz.runtime.registry import device, devices, synchronize
from wootz.runtime.threads import threads, workers

if TYPE_CHECKING:
    from wootz import fft, linalg, random
    from wootz import testing as testing
    from wootz.array.algorithms.folding import mapreduce, reduce
    from wootz.array.algorithms.scanning import scan
    from wootz.array.fusion import fuse
    from wootz.array.inspection import (
        __array_namespace_info__,
        can_cast,
        finfo,
        iinfo,
        isdtype,
        result_type,
    )
    from wootz.array.mapping import Ref
    from wootz.interop import mlx as mlx
    from wootz.interop import torch as torch
    from wootz.launch.autotune import autotune
    from wootz.numpy.contraction import einsum
    from wootz.numpy.creation import (
        arange,
        empty,
        empty_like,
        eye,
        full,
        full_like,
        linspace,
        meshgrid,
        ones,
        ones_like,
        tril,
        triu,
        zeros,
        zeros_like,
    )
    from wootz.numpy.indexing import argwhere, flatnonzero, nonzero, take, take_along_axis
    from wootz.numpy.joining import concat, concatenate, diff, hstack, repeat, roll, stack, vstack
    from wootz.numpy.logic import allclose, array_equal, isclose
    from wootz.numpy.padding import pad
    from wootz.numpy.primitives import map
    from wootz.numpy.products import cross, dot, matmul, outer, tensordot, trace, vecdot
    from wootz.numpy.reductions import (
        all,
        any,
        count_nonzero,
        cumprod,
        cumsum,
        cumulative_prod,
        cumulative_sum,
        max,
        mean,
        median,
        min,
        prod,
        std,
        sum,
        var,
    )
    from wootz.numpy.shapes import (
        atleast_1d,
        atleast_2d,
        broadcast_arrays,
        broadcast_shapes,
        broadcast_to,
        diagonal,
        expand_dims,
        flip,
        matrix_transpose,
        moveaxis,
        permute_dims,
        ravel,
        reshape,
        split,
        squeeze,
        swapaxes,
        transpose,
        unstack,
    )
    from wootz.numpy.sorting import (
        argmax,
        argmin,
        argsort,
        searchsorted,
        sort,
        unique,
        unique_all,
        unique_counts,
        unique_inverse,
        unique_values,
    )
    from wootz.profiling import Profile, Timing, benchmark, profile
    from wootz.recording import Recording, record

__version__ = "0.1.0"

__array_api_version__ = _API_VERSIONS[-1]

newaxis = None


class _Tile(_ModuleType):
    """`wz.tile` is both the namespace of tiles and the array API's function of that name."""

    def __call__(self, x: object, repetitions: object, /) -> object:
        return _functions["tile"](x, repetitions)


class _Array(_ModuleType):
    """`wz.array` is both a package and NumPy's function: `asarray`, but a copy by default."""

    def __call__(self, obj: object, /, *arguments: _Any, **options: _Any) -> Array:
        options.setdefault("copy", True)
        return asarray(obj, *arguments, **options)


tile.__class__, _import_module("wootz.array").__class__ = _Tile, _Array

_LAZY = {
    **{name: f"wootz.{name}" for name in ("fft", "linalg", "random", "testing")},
    **{name: f"wootz.interop.{name}" for name in ("mlx", "torch")},
}
_TOOLS = {
    **dict.fromkeys(("Profile", "Timing", "benchmark", "profile"), "wootz.profiling"),
    **dict.fromkeys(("Recording", "record"), "wootz.recording"),
    "autotune": "wootz.launch.autotune",
}


def __dir__() -> list[str]:
    return sorted({*__all__, *_LAZY, "array", *(name for name in globals() if name[:2] == "__")})


if not TYPE_CHECKING:

    def __getattr__(name):
        """Array functions, and modules that import much, wait until they are named."""
        if name in _LAZY:
            found = _import_module(_LAZY[name])
        elif name in _TOOLS:
            found = getattr(_import_module(_TOOLS[name]), name)
        elif name in __all__:
            found = _functions[name]
        else:
            raise AttributeError(f"module 'wootz' has no attribute {name!r}")
        return globals().setdefault(name, found)


__all__ = [
    "Array",
    "CompileError",
    "Const",
    "DType",
    "Device",
    "DeviceError",
    "Dual",
    "HostFunction",
    "Kernel",
    "PerformanceWarning",
    "Profile",
    "RaceError",
    "Recording",
    "Ref",
    "Timing",
    "__array_namespace_info__",
    "abs",
    "absolute",
    "acos",
    "acosh",
    "add",
    "all",
    "allclose",
    "any",
    "arange",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "argmax",
    "argmin",
    "argsort",
    "argwhere",
    "array_equal",
    "asarray",
    "asin",
    "asinh",
    "astype",
    "atan",
    "atan2",
    "atanh",
    "atleast_1d",
    "atleast_2d",
    "atomic",
    "autotune",
    "batch",
    "benchmark",
    "bfloat16",
    "bitcast",
    "bitwise_and",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "bool",
    "broadcast_arrays",
    "broadcast_shapes",
    "broadcast_to",
    "can_cast",
    "cbrt",
    "cdiv",
    "ceil",
    "clip",
    "clz",
    "complex64",
    "complex128",
    "concat",
    "concatenate",
    "conj",
    "copysign",
    "cos",
    "cosh",
    "count_nonzero",
    "cross",
    "ctz",
    "cumprod",
    "cumsum",
    "cumulative_prod",
    "cumulative_sum",
    "custom_jvp",
    "custom_vjp",
    "device",
    "devices",
    "diagonal",
    "diff",
    "divide",
    "dot",
    "e",
    "einsum",
    "empty",
    "empty_like",
    "equal",
    "erf",
    "erfc",
    "exp",
    "exp2",
    "expand_dims",
    "expm1",
    "eye",
    "fft",
    "finfo",
    "flatnonzero",
    "flip",
    "float16",
    "float32",
    "float64",
    "floor",
    "floor_divide",
    "fma",
    "fmod",
    "from_dlpack",
    "from_source",
    "full",
    "full_like",
    "fuse",
    "grad",
    "greater",
    "greater_equal",
    "grid_size",
    "group",
    "hessian",
    "hstack",
    "hypot",
    "iinfo",
    "imag",
    "index",
    "inf",
    "int8",
    "int16",
    "int32",
    "int64",
    "invert",
    "isclose",
    "isdtype",
    "isfinite",
    "isinf",
    "isnan",
    "jacobian",
    "jit",
    "jvp",
    "kernel",
    "left_shift",
    "less",
    "less_equal",
    "linalg",
    "linspace",
    "load",
    "local_array",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "map",
    "mapreduce",
    "mat",
    "matmul",
    "matrix_transpose",
    "max",
    "maximum",
    "mean",
    "median",
    "meshgrid",
    "metal",
    "min",
    "minimum",
    "mod",
    "moveaxis",
    "multiply",
    "nan",
    "negative",
    "newaxis",
    "nextafter",
    "nonzero",
    "not_equal",
    "ones",
    "ones_like",
    "outer",
    "pad",
    "permute_dims",
    "pi",
    "popcount",
    "positive",
    "pow",
    "power",
    "prod",
    "profile",
    "random",
    "ravel",
    "real",
    "reciprocal",
    "record",
    "reduce",
    "remainder",
    "repeat",
    "reshape",
    "result_type",
    "right_shift",
    "rint",
    "roll",
    "round",
    "rsqrt",
    "scan",
    "searchsorted",
    "sign",
    "signbit",
    "simd",
    "sin",
    "sinh",
    "sort",
    "split",
    "sqrt",
    "square",
    "squeeze",
    "stack",
    "std",
    "stop_gradient",
    "subtract",
    "sum",
    "swapaxes",
    "synchronize",
    "take",
    "take_along_axis",
    "tan",
    "tanh",
    "tensordot",
    "threads",
    "tile",
    "trace",
    "transpose",
    "tril",
    "triu",
    "trunc",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "unique",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
    "unstack",
    "value_and_grad",
    "var",
    "vec",
    "vecdot",
    "vjp",
    "vstack",
    "where",
    "worker",
    "workers",
    "zeros",
    "zeros_like",
]
