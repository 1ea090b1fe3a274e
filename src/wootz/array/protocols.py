"""How NumPy sees an array: its functions and ufuncs, and its way of printing."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from wootz.array import elementwise
from wootz.array.core import Array
from wootz.array.creation import asarray
from wootz.array.engine.operands import as_arrays, device_of
from wootz.array.namespace import functions
from wootz.dtypes import BY_NAME
from wootz.numpy.axes import along_axis
from wootz.numpy.catalogue import SPELLINGS, respelt
from wootz.numpy.dispatch import DTypeLike
from wootz.numpy.reducers import REDUCERS
from wootz.operands import ScalarFunction
from wootz.subclasses import changes_meaning

__all__ = ["call_function", "call_ufunc", "elements_as_text"]

_OWN_NAMES = {"power": "pow"}
_BY_NAME = {
    "reduce": {reducer.ufunc: name for name, reducer in REDUCERS.items()},
    "accumulate": {"add": "cumsum", "multiply": "cumprod"},
}


def call_function(
    function: Any, arguments: Sequence[object], keywords: dict[str, object]
) -> object:
    """One of NumPy's other functions: Wootz's own, if it has one that takes these arguments and one
    device can compute with them; and else NumPy's, which reads the elements on the host.
    """
    if _are_at_home([*arguments, *keywords.values()]):
        if function is np.where:
            return elementwise.where(*arguments)
        if ours := SPELLINGS.get(function):
            given, named = respelt(function, arguments, keywords)
            if _takes(ours, len(given), *named):
                return ours(*given, **named)
    return function.__wrapped__(*arguments, **keywords)


def _are_at_home(values: Sequence[object]) -> bool:
    items = [v for value in values for v in (value if isinstance(value, list | tuple) else [value])]
    devices = {id(x.device): x.device for x in items if isinstance(x, Array)}
    types = [BY_NAME.get(x.dtype.name) for x in items if isinstance(x, Array | np.ndarray)]
    if len(devices) != 1 or any(changes_meaning(cast(type, type(x))) for x in items):
        return False
    return all(types)


@functools.lru_cache(1024)
def _takes(function: ScalarFunction, count: int, /, *names: str) -> bool:
    try:
        inspect.signature(function).bind(*range(count), **dict.fromkeys(names))
    except TypeError:
        return False
    return True


def call_ufunc(ufunc: np.ufunc, method: str, *inputs: object, **options: Any) -> object:
    """One of NumPy's ufuncs, on the device. What is not done there is not done."""
    name = _OWN_NAMES.get(ufunc.__name__, ufunc.__name__)
    is_known = name in ("matmul", "vecdot", "divmod") or elementwise.ufunc(name)
    if getattr(np, ufunc.__name__, None) is not ufunc or not is_known:
        return NotImplemented
    out, dtype = options.pop("out", None), options.pop("dtype", None)
    mask = options.pop("where", True)
    if method in _BY_NAME and mask is True:
        return _stored(_reduction(ufunc, method, inputs[0], dtype, options), out)
    if method == "outer":
        left, right = as_arrays(*inputs)
        inputs = left[(..., *[None] * right.ndim)], right
    elif method != "__call__":
        return NotImplemented
    if dtype is not None:
        inputs = tuple(asarray(x, dtype, device=device_of([*inputs, out])) for x in inputs)
    if name == "divmod":
        return _stored(tuple(functions[f](*inputs) for f in ("floor_divide", "remainder")), out)
    if name in ("matmul", "vecdot"):
        return _stored(functions[name](*inputs, **options), out)
    if options:
        raise TypeError(f"`{ufunc.__name__}` takes no `{min(options)}` with a Wootz array")
    if mask is True or out is None:
        return functions[name](*inputs, out=out)
    return _stored(elementwise.where(mask, functions[name](*inputs), out[0]), out)


def _reduction(
    ufunc: np.ufunc, method: str, x: Any, dtype: DTypeLike, options: dict[str, object]
) -> object:
    options = {"axis": 0} | options
    name = _BY_NAME[method].get(ufunc.__name__)
    if name and "initial" not in options:
        typed = {"dtype": dtype} if dtype is not None and name not in ("max", "min") else {}
        return functions[name](x, **({} if name in ("all", "any") else typed), **options)
    combined = functions["reduce" if method == "reduce" else "scan"]
    return combined(ufunc, x if dtype is None else x.astype(dtype), **options)


def _stored(result: object, out: tuple[Array, ...] | None) -> object:
    if out is None:
        return result
    results = result if isinstance(result, tuple) else (result,)
    stored = tuple(elementwise.same(x, out=own) for x, own in zip(results, out, strict=True))
    return stored if isinstance(result, tuple) else stored[0]


def elements_as_text(x: Array, **style: Any) -> str:
    """As NumPy prints them. Of a large array, only those that are shown are read."""
    options = np.get_printoptions()
    if x.size <= options["threshold"] or not x.ndim:
        return np.array2string(x.numpy(), **style)
    return np.array2string(_edges(x, 0, options["edgeitems"]), threshold=0, **style)


def _edges(x: Array, axis: int, count: int) -> NDArray[Any]:
    """The first and last `count` along each axis from `axis` on, and one between to be left out."""
    if axis == x.ndim:
        return x.numpy()
    if (size := x.shape[axis]) <= 2 * count:
        return _edges(x, axis + 1, count)
    ends = slice(count + 1), slice(size - count, size)
    return np.concatenate([_edges(along_axis(x, axis, end), axis + 1, count) for end in ends], axis)
