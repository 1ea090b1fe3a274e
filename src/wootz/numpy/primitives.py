"""All that a kind of array must implement, besides `x[key]` for integers, slices and `None`.

A primitive trusts its arguments. Axes count from the front, and the shape and type of the result
are given or follow from one rule here, so that no two kinds can differ in them. The bodies are the
meaning on NumPy's arrays, which stand for a kernel's values in CPython.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from wootz import dtypes
from wootz.dtypes import DType, as_dtype
from wootz.language.matrices import MatrixValue, as_value, has_matrix_shape, is_weak, met
from wootz.numpy.dispatch import DTypeLike, Shape, Takes, array_function, compile_time
from wootz.numpy.reducers import REDUCERS, widened
from wootz.operands import ArrayLike, Output, Result, Tensor
from wootz.subclasses import changes_meaning, require_plain

Places = tuple[int | None, ...]
"""For each axis of an operand, the axis of the result that it runs along."""


# Questions


@array_function
def as_array(x: ArrayLike, /) -> Tensor:
    """`x` as an array of some kind."""
    return cast(Result, x) if isinstance(x, np.ndarray) else as_value(x)


@array_function
def as_arrays(*given: ArrayLike) -> Sequence[Tensor]:
    """Each as an array, and all of kinds that can meet."""
    return [as_array(x) for x in given]


@array_function
def common_type(*arrays: Tensor) -> DType:
    """The type in which arrays meet."""
    return functools.reduce(dtypes.promote, [as_dtype(x.dtype) for x in met(arrays)])


@array_function
def named_type(x: Tensor, spec: DTypeLike, /) -> DType:
    """The type that `spec` names beside `x`, whose device says what Python's `float` is."""
    return as_dtype(spec)


def is_known(value: object) -> bool:
    """Whether `value` is known at compile time. In CPython, all is."""
    return True


def is_thread_local(x: Tensor) -> bool:
    """Whether `x` is a matrix that one thread holds."""
    return x.ndim == 2 and has_matrix_shape(x.shape) and not hasattr(x, "is_tile")


def has_library(x: Tensor) -> bool:
    """Whether `by_library` can take `x`: a host function's array, outside any derivative."""
    return False


def by_library(
    step: Callable[..., object], shape: Shape, dtypes: Sequence[DType], /, *arguments: object
) -> tuple[Tensor, ...]:
    """The results of `step`, which have `shape` and `dtypes`, by the kernels of a `wz.Array`.

    Those take less time for heavy work than inlined code would.
    """
    return leaves(step(*arguments))


def steps(count: int) -> Sequence[int]:
    """A range, over which a loop is unrolled if it can be, so that shapes may change in it."""
    return tuple(range(count)) if is_known(count) else range(count)


# Structures


def leaves(tree: Any) -> tuple[Tensor, ...]:
    """What nested tuples and dataclasses hold."""
    members = _members(tree)
    return (tree,) if members is None else tuple(x for part in members for x in leaves(part))


def rebuilt(model: object, items: Iterable[object]) -> Result:
    """The inverse of `leaves`, for a tree like `model`."""
    items, members = iter(items), _members(model)
    if members is None:
        return cast(Result, next(items))
    parts = [rebuilt(member, items) for member in members]
    if isinstance(model, tuple):
        return cast(Result, tuple.__new__(type(model), parts))
    made = object.__new__(type(model))
    for name, part in zip(_fields(model), parts, strict=True):
        object.__setattr__(made, name, part)
    return cast(Result, made)


def _fields(tree: object) -> list[str]:
    return [f.name for f in dataclasses.fields(tree)] if dataclasses.is_dataclass(tree) else []


def _members(tree: object) -> Sequence[object] | None:
    return tree if isinstance(tree, tuple) else [getattr(tree, k) for k in _fields(tree)] or None


# Making


@array_function
def iota(like: ArrayLike | None, size: int, device: object = None, /) -> Tensor:
    """The integers from 0 up to `size`, in the kind of `like`, if there is one."""
    return _adopted(np.arange(size), like)


@array_function(takes=Takes.NONE)
def full(
    like: ArrayLike | None,
    shape: Shape | None,
    value: ArrayLike | None,
    dtype: DTypeLike,
    device: object = None,
    storage: str | None = None,
    /,
) -> Tensor:
    """A new array of `value`, or with `None` of anything. It has the kind of `like`, and by default
    its shape and type; or with no `like`, the type of `value`.
    """
    model = as_array(like if like is not None else 0.0 if value is None else value)
    element = as_dtype(model.dtype if dtype is None else dtype)
    item = element(0 if value is None else value)
    return _adopted(np.full(model.shape if shape is None else shape, item, element.dtype), model)


# Computing


@array_function
def map(f: Callable[..., Any], /, *args: object, out: Output = None) -> object:
    """`f` of the matching elements of the broadcast `args`, in one kernel.

    `f` is any scalar function in the kernel language. Beside a `wz.Array`, numbers, tuples,
    dataclasses and vectors are passed to it as they are, and so is an array in a `wz.Ref`. If it
    returns a tuple or dataclass, the result is one of arrays; a vector or matrix adds axes at the
    end.
    """
    arrays = [x for x in args if isinstance(x, np.ndarray)]
    shape = np.broadcast_shapes(*(x.shape for x in arrays))
    spread = [np.broadcast_to(_plain(x), shape) if isinstance(x, np.ndarray) else x for x in args]
    results = [
        f(*[x[at] if isinstance(x, np.ndarray) else x for x in spread]) for at in np.ndindex(shape)
    ]
    columns = zip(*[leaves(result) for result in results], strict=True)
    made = (np.array(column, np.result_type(*set(column))).reshape(shape) for column in columns)
    found = rebuilt(results[0], (_adopted(column, *arrays) for column in made))
    if out is not None:
        out[...] = found
    return found if out is None else out


@array_function
def reduce(x: Tensor, name: str, axes: Shape, keepdims: bool, dtype: DType | None, /) -> Tensor:
    """The elements along `axes` combined, in any order, by one of `REDUCERS`.

    That gives the types, and for no elements the result.
    """
    if changes_meaning(x.__class__):  # NumPy knows what to do with its mask or its unit.
        return cast(Result, getattr(np, name)(x, axes, **({"keepdims": True} if keepdims else {})))
    reducer = REDUCERS[name]
    result = reducer.result_type(as_dtype(x.dtype), dtype)
    wide, combine = widened(result), getattr(np, reducer.ufunc)
    terms = _converted(_plain(x), result)
    total = combine.reduce(terms, axes, wide.dtype, None, keepdims, reducer.neutral(wide))
    return _adopted(np.asarray(total, result.dtype), x, weak=is_weak(x) and not dtype)


@array_function
def scan(x: Tensor, name: str, axis: int, dtype: DType | None, /) -> Tensor:
    """Each element combined with those before it along `axis`, in the types of `reduce`."""
    result = REDUCERS[name].result_type(as_dtype(x.dtype), dtype)
    combine = getattr(np, REDUCERS[name].ufunc)
    totals = combine.accumulate(_converted(_plain(x), result), axis, widened(result).dtype)
    return _adopted(totals.astype(result.dtype), x, weak=is_weak(x) and not dtype)


@array_function
def matmul(a: Tensor, b: Tensor, shape: Shape, dtype: DType, /) -> Tensor:
    """NumPy's `a @ b`. Tiles give it as their `accumulator`."""
    is_tile = any(getattr(x, "is_tile", False) for x in (a, b))
    result = accumulator(dtype) if is_tile else dtype
    left, right = (_plain(x).astype(widened(result).dtype, copy=False) for x in met((a, b)))
    return _adopted(np.asarray(left @ right, result.dtype), a, b, weak=is_weak(a) and is_weak(b))


@compile_time("an element type")
def accumulator(dtype: DType) -> DType:
    """The type in which matrix hardware sums products of `dtype`."""
    return dtypes.int32 if dtype.is_integer and dtype.bits < 32 else widened(dtype)


@array_function
def sort(x: Tensor, descending: bool, with_order: bool, /) -> tuple[Tensor, Tensor]:
    """The elements in order along the last axis, stably and with NaN last; and if it is asked for,
    the int64 index that each came from.
    """
    plain = _plain(x)
    keys = plain.astype(widened(as_dtype(x.dtype)).dtype)
    if descending:
        keys = -keys if keys.dtype.kind in "fc" else ~keys
    order = np.argsort(keys, stable=True)
    values = np.take_along_axis(plain, order, -1)
    return _adopted(values, x, weak=is_weak(x)), _adopted(order, x)


# Rearranging


@array_function
def view(x: Tensor, places: Places, shape: Shape, /) -> Tensor:
    """`x` with its axes in these `places` of `shape`, and repeated along the others.

    An axis of size 1 stretches, or has no place. Axes that share a place give their diagonal. Where
    a kind has memory this is a view of it, which is read-only if it repeats.
    """
    plain, strides = _plain(x), [0] * len(shape)
    for place, size, stride in zip(places, plain.shape, plain.strides, strict=True):
        if place is not None and size != 1:
            strides[place] += stride
    bits = plain.view(f"V{plain.itemsize}")  # NumPy's interface cannot describe bfloat16.
    repeats = np.prod(shape) > plain.size
    seen = np.lib.stride_tricks.as_strided(bits, shape, strides, writeable=not repeats)
    return _adopted(seen.view(plain.dtype), x, weak=is_weak(x))


@array_function
def reshape(x: Tensor, shape: Shape, may_copy: bool, /) -> Tensor:
    """The elements in row-major order in `shape`: a view, if the kind has any and one will do."""
    return _adopted(_plain(x).reshape(shape), x, weak=is_weak(x))


@array_function
def concat(parts: Sequence[Tensor], axis: int, shape: Shape, dtype: DType, /) -> Tensor:
    """The parts one after another along `axis`, in a new array."""
    joined = np.concatenate([_converted(_plain(x), dtype) for x in parts], axis)
    return _adopted(joined, *parts, weak=all(is_weak(x) and x.dtype == dtype for x in parts))


@array_function
def gather(x: Tensor, indices: Sequence[Tensor], /) -> Tensor:
    """`x[indices]`, for integers along each axis. They broadcast, wrap and are checked."""
    found = _plain(x)[tuple([_plain(index) for index in indices])]
    return _adopted(np.array(found), x, *indices, weak=is_weak(x))


@array_function
def scatter(x: Tensor, indices: Sequence[Tensor], values: Tensor, /) -> None:
    """`x[indices] = values`, where the kind has memory. Of equal indices the last wins."""
    _plain(x)[tuple([_plain(index) for index in indices])] = _plain(values)


def _plain(x: object) -> NDArray[Any]:
    require_plain(x)
    return np.asarray(x)


def _converted(x: NDArray[Any], dtype: DType) -> NDArray[Any]:
    return x if x.dtype == dtype.dtype else np.asarray(dtype(x))


def _adopted(result: NDArray[Any], *operands: object, weak: bool = False) -> Result:
    """`result` as the kind of value that the operands are; with no axes, a number."""
    if not result.ndim:
        return cast(Result, result.item() if weak and result.dtype != bool else result[()])
    shaped = [x for x in operands if isinstance(x, np.ndarray) and x.ndim] or operands
    model = max(shaped, key=lambda x: getattr(x, "__array_priority__", 0), default=None)
    if isinstance(model, MatrixValue):
        return as_value(result, weak)
    return cast(Result, result.view(type(model)) if hasattr(model, "is_tile") else result)
