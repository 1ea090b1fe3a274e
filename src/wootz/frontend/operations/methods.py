"""The attributes and methods that NumPy gives numbers and arrays, for every value like those."""

from __future__ import annotations

import functools
import math

import numpy as np

from wootz import dtypes
from wootz.frontend.captures import MISSING
from wootz.frontend.context import Context
from wootz.frontend.operations import matrices, numbers, views
from wootz.frontend.values import (
    Builtin,
    LazyArray,
    Matrix,
    Method,
    Object,
    Scalar,
    TileValue,
    View,
    as_int,
    number,
)
from wootz.language import elementwise, math_module
from wootz.numpy import shapes
from wootz.numpy.catalogue import METHODS


def of_numeric(cx: Context, owner: Object, name: str) -> Object:
    """`owner.name`, or `MISSING`."""
    shape: tuple[int | Scalar, ...]
    if isinstance(owner, TileValue):
        shape, dtype = owner.shape, owner.dtype
    elif isinstance(owner, View | LazyArray):
        shape, dtype = views.shape_of(owner), owner.dtype
    elif isinstance(owner, np.ndarray):
        shape, dtype = owner.shape, dtypes.as_dtype(owner.dtype)
    else:
        shape = getattr(owner, "shape", ())
        dtype = numbers.type_of(cx, owner.items[0] if isinstance(owner, Matrix) else owner).dtype
    match name, owner:
        case "shape" | "ndim" | "dtype" | "itemsize", _:
            return {"shape": shape, "ndim": len(shape), "dtype": dtype}.get(name, dtype.itemsize)
        case "size", View() | LazyArray():
            return number(views.size(cx, owner), weak=True)
        case "size", _:
            return math.prod(map(as_int, shape))
        case "nbytes", _:
            return matrices.apply(cx, "multiply", of_numeric(cx, owner, "size"), dtype.itemsize)
        case "T" | "mT", _ if shape:
            return cx.call(shapes.transpose if name == "T" else shapes.matrix_transpose, owner)
        case "item", _ if not shape:
            return Builtin(name, lambda cx: _as_python(cx, views.as_operand(cx, owner)))
        case _ if name in METHODS:
            return Method(METHODS[name], owner)
        case _, View() if not (cx.host or matrices.fixed_shape(owner)):
            return MISSING
        case "real" | "imag", View() if name == "real" or dtype.kind == "c":
            return views.part(cx, owner, name)
        case "fill", View():
            return Builtin(name, lambda cx, value: views.store(cx, owner, value))
        case "copy", _:
            return Builtin(name, lambda cx: matrices.elementwise(cx, lambda item: item, owner))
        case "real" | "imag", _:
            return matrices.apply(cx, name, owner)
        case "conjugate" | "conj", _:
            return Builtin(name, lambda cx: matrices.apply(cx, "conjugate", owner))
        case "bit_length" | "bit_count", _ if not shape and dtype.is_integer:
            return Method(getattr(math_module, name), owner)
        case "view", _ if not isinstance(owner, View | LazyArray):
            return Method(elementwise.bitcast, owner)
        case "astype", _:
            return Builtin(name, functools.partial(_converted, owner))
        case "x" | "y" | "z" | "w", Matrix() | np.ndarray() if (
            len(shape) == 1 and "xyzw".index(name) < owner.shape[0]
        ):
            return matrices.as_grid(cx, owner)["xyzw".index(name)]
    return MISSING


def _as_python(cx: Context, value: Object) -> Object:
    kind = numbers.type_of(cx, value).dtype.kind
    return cx.call({"b": bool, "f": float, "c": complex}.get(kind, int), value)


def _converted(x: Object, cx: Context, dtype: Object, *, copy: Object = True) -> Object:
    element = numbers.as_dtype(cx, dtype)
    is_kept = copy is False and isinstance(x, View | LazyArray) and x.dtype is element
    return x if is_kept else cx.call(element, x)
