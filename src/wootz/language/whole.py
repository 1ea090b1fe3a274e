"""NumPy's functions of whole arrays that are written in terms of simpler ones.

They are for `@wz.jit` functions, where the front end inlines them in place of NumPy's and Wootz's
functions of the same names. So they have derivatives too.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np


def _axis(axis: int, ndim: int) -> int:
    if not -ndim <= axis < ndim:
        raise ValueError(f"axis {axis} is out of bounds for an array of {ndim} axes")
    return axis % ndim


def _at(x: Any, axis: int, key: Any) -> Any:
    """The view that `key` picks along `axis`."""
    return x[(*(slice(None),) * axis, key, ...)]


def _resized(shape: Any, axis: int, size: int) -> Any:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _lined_up(x: Any, axis: int | None) -> Any:
    """An array and an axis of it, where `None` means that of the flattened array."""
    if axis is not None:
        return x, _axis(axis, x.ndim)
    return (x if x.ndim == 1 else flatten(x)), 0


def flatten(x: Any, /) -> Any:
    return x.copy().ravel()


def expand_dims(x: Any, /, axis: int = 0) -> Any:
    return _at(x, _axis(axis, x.ndim + 1), None)


def degrees_lost(ddof: Any, correction: Any) -> float:
    """What a variance takes from its count. The two are one argument, under two names."""
    if correction is not None and ddof != 0:
        raise ValueError("`ddof` and `correction` are one thing, and cannot both be given")
    return float(ddof if correction is None else correction)


def var(
    x: Any, /, axis: Any = None, *, ddof: Any = 0, correction: Any = None, keepdims: bool = False
) -> Any:
    lost = degrees_lost(ddof, correction)
    mean = x.mean(axis, keepdims=True)
    spread = (abs(x - mean) ** 2).mean(axis, keepdims=keepdims)
    count = x.size // max(mean.size, 1)
    return spread * (float(count) / max(count - lost, 0.0))


def std(
    x: Any, /, axis: Any = None, *, ddof: Any = 0, correction: Any = None, keepdims: bool = False
) -> Any:
    return np.sqrt(var(x, axis, ddof=ddof, correction=correction, keepdims=keepdims))


def _first(extreme: Any, array: Any, axis: int | None, keepdims: bool) -> Any:
    x, along = _lined_up(array, axis)
    size = x.shape[along]
    places = np.arange(size)[(slice(None), *(None,) * (x.ndim - along - 1))]
    is_it = (x == extreme(x, along, keepdims=True)) | (x != x)
    found = np.where(is_it, places, size).min(along, keepdims=keepdims)
    return found.reshape((1,) * array.ndim) if keepdims and axis is None else found


def argmin(x: Any, /, axis: int | None = None, *, keepdims: bool = False) -> Any:
    return _first(np.min, x, axis, keepdims)


def argmax(x: Any, /, axis: int | None = None, *, keepdims: bool = False) -> Any:
    return _first(np.max, x, axis, keepdims)


def _running(op: Any, array: Any, axis: int | None) -> Any:
    x, along = _lined_up(array, axis)
    dtype = _at(x, along, slice(0)).sum().dtype
    totals = np.empty(x.shape, np.float32 if dtype.bits == 16 else dtype)
    totals[...] = x
    for k in range(1, x.shape[along]):
        if x.ndim == 1:
            totals[k] = op(totals[k - 1], totals[k])
        else:
            _at(totals, along, k)[...] = op(_at(totals, along, k - 1), _at(x, along, k))
    return totals.astype(dtype) if dtype.bits == 16 else totals


def cumsum(x: Any, /, axis: int | None = None) -> Any:
    return _running(np.add, x, axis)


def cumprod(x: Any, /, axis: int | None = None) -> Any:
    return _running(np.multiply, x, axis)


def diff(x: Any, /, *, axis: int = -1) -> Any:
    along = _axis(axis, x.ndim)
    later, earlier = _at(x, along, slice(1, None)), _at(x, along, slice(-1))
    return later != earlier if x.dtype.kind == "b" else later - earlier


def flip(x: Any, /, axis: int | None = None) -> Any:
    backwards = slice(None, None, -1)
    return x[(backwards,) * x.ndim] if axis is None else _at(x, _axis(axis, x.ndim), backwards)


def roll(array: Any, /, shift: int, axis: int | None = None) -> Any:
    x, along = _lined_up(array, axis)
    cut = -operator.index(shift) % max(x.shape[along], 1)
    rolled = concat((_at(x, along, slice(cut, None)), _at(x, along, slice(cut))), along)
    return rolled.reshape(array.shape) if axis is None else rolled


def concat(arrays: Any, /, axis: int | None = 0) -> Any:
    parts = [_lined_up(x, axis)[0] for x in arrays]
    first = parts[0]
    along = 0 if axis is None else _axis(axis, first.ndim)
    for x in parts:
        if _resized(x.shape, along, 0) != _resized(first.shape, along, 0):
            raise ValueError(f"arrays of shapes {first.shape} and {x.shape} cannot be joined")
    shape = _resized(first.shape, along, sum(x.shape[along] for x in parts))
    floats_last = [x for last in (False, True) for x in parts if (x.dtype.kind in "fc") == last]
    joined, start = np.empty(shape, _common_type(*floats_last)), 0
    for x in parts:
        _at(joined, along, slice(start, start + x.shape[along]))[...] = x
        start += x.shape[along]
    return joined


def _common_type(first: Any, *others: Any) -> Any:
    return (first.dtype(0) + _common_type(*others)(0)).dtype if others else first.dtype


def stack(arrays: Any, /, axis: int = 0) -> Any:
    return concat([expand_dims(x, axis) for x in arrays], axis)


def outer(a: Any, b: Any, /) -> Any:
    return _lined_up(a, None)[0][:, None] * _lined_up(b, None)[0]


def norm(x: Any, /, *, axis: Any = None, keepdims: bool = False) -> Any:
    wide = x.astype(float) if x.dtype.kind not in "fc" else x * np.float32(1)
    length = np.sqrt((wide * wide.conjugate()).real.sum(axis, keepdims=keepdims))
    return length.astype(x.dtype) if x.dtype.kind == "f" else length


FUNCTIONS: dict[str, Callable[..., Any]] = {
    function.__name__: function
    for function in (
        *(argmax, argmin, cumprod, cumsum, diff, norm, outer, std, var),
        *(concat, expand_dims, flatten, flip, roll, stack),
    )
} | {"concatenate": concat}
