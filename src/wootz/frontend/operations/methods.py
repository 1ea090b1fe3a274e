"""The attributes and methods that NumPy gives numbers and arrays, for every value like those."""

from __future__ import annotations

import functools
from dataclasses import replace

import numpy as np

from wootz import dtypes
from wootz.frontend.captures import MISSING
from wootz.frontend.context import Context
from wootz.frontend.operations import numbers, small, views
from wootz.frontend.tiles import functions as tile_functions
from wootz.frontend.tiles import shapes
from wootz.frontend.values import (
    Builtin,
    LazyArray,
    Method,
    Object,
    Small,
    Tile,
    View,
    is_static,
    number,
)
from wootz.language import elementwise, math_module, whole


def of_tile(cx: Context, tile: Tile, name: str) -> Object:
    if name in ("T", "mT"):
        return (shapes.transpose if name == "T" else shapes.swapaxes)(cx, tile)
    method = tile_functions.named(name)
    return Method(method, tile) if method else of_numeric(cx, tile, name)


def of_numeric(cx: Context, owner: Object, name: str) -> Object:
    """`owner.name`, or `MISSING`."""
    if isinstance(owner, Tile):
        shape, dtype = owner.shape, owner.dtype
    elif isinstance(owner, View | LazyArray):
        shape, dtype = views.shape_of(owner), owner.dtype
    elif isinstance(owner, np.ndarray):
        shape, dtype = owner.shape, dtypes.as_dtype(owner.dtype)
    else:
        shape = getattr(owner, "shape", ())
        dtype = numbers.type_of(cx, owner.items[0] if shape else owner).dtype
    match name, owner:
        case "shape" | "ndim" | "dtype" | "itemsize", _:
            return {"shape": shape, "ndim": len(shape), "dtype": dtype}.get(name, dtype.itemsize)
        case "size", View() | LazyArray():
            return number(views.size(cx, owner), weak=True)
        case "size", _:
            return int(np.prod(shape))
        case "T", View():
            return replace(owner, shape=owner.shape[::-1], strides=owner.strides[::-1])
        case "T", LazyArray():
            return of_numeric(cx, cx.in_memory(owner), name)
        case "T", _ if shape:
            return owner.T if is_static(owner) else small.from_grid(cx, small.as_grid(cx, owner).T)
        case "item", _ if not shape:
            return Builtin(name, lambda cx: _as_python(cx, views.as_operand(cx, owner)))
        case _, View() if not (cx.host or name in small.REDUCTIONS):
            return MISSING
        case "real" | "imag", View() if name == "real" or dtype.kind == "c":
            return views.part(cx, owner, name)
        case "fill", View():
            return Builtin(name, lambda cx, value: views.store(cx, owner, value))
        case "mean" | "dot" | "ravel", View() | LazyArray():
            return Method(getattr(np, name), owner)
        case "argmax" | "argmin" | "cumprod" | "cumsum" | "flatten" | "std" | "var", (
            View() | LazyArray()
        ):
            return Method(whole.FUNCTIONS[name], owner)
        case "reshape", View() | LazyArray():
            return Builtin(name, functools.partial(_reshape, owner))
        case "copy", View() | LazyArray():
            return Builtin(name, lambda cx: small.elementwise(cx, lambda item: item, owner))
        case "real" | "imag", _:
            return small.apply(cx, name, owner)
        case "conjugate" | "conj", _:
            return Builtin(name, lambda cx: small.apply(cx, "conjugate", owner))
        case "bit_length" | "bit_count", _ if not shape and dtype.is_integer:
            return Method(getattr(math_module, name), owner)
        case "view", _ if not isinstance(owner, View | LazyArray):
            return Method(elementwise.bitcast, owner)
        case "astype", _:
            return Builtin(name, lambda cx, dtype: cx.call(numbers.as_dtype(cx, dtype), owner))
        case "x" | "y" | "z" | "w", Small() | np.ndarray() if (
            len(shape) == 1 and "xyzw".index(name) < shape[0]
        ):
            return small.as_grid(cx, owner)["xyzw".index(name)]
    if name in small.REDUCTIONS:
        return Builtin(
            name, lambda cx, *rest, **named: small.reduce(cx, name, owner, *rest, **named)
        )
    return MISSING


def _reshape(array: Object, cx: Context, first: Object, /, *more: Object) -> Object:
    return cx.call(np.reshape, array, (first, *more) if more else first)


def _as_python(cx: Context, value: Object) -> Object:
    kind = numbers.type_of(cx, value).dtype.kind
    return cx.call({"b": bool, "f": float, "c": complex}.get(kind, int), value)
