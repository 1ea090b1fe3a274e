"""`pad`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from wootz.dtypes import as_dtype
from wootz.language.elementwise import clip, floor, rint, where
from wootz.numpy import primitives, reductions
from wootz.numpy.axes import along_axis, has_items, read_axis, resized
from wootz.numpy.dispatch import array_function, compile_time
from wootz.numpy.elements import cast, inexact_type
from wootz.numpy.indexing import take
from wootz.numpy.joining import concat
from wootz.numpy.primitives import as_array, iota, is_known
from wootz.numpy.shapes import broadcast_to, placed
from wootz.operands import ArrayLike, Tensor

__all__ = ["pad"]


_STATISTICS = {
    "maximum": reductions.max,
    "minimum": reductions.min,
    "mean": reductions.mean,
    "median": reductions.median,
}
_OPTIONS = {
    **dict.fromkeys(("edge", "wrap", "empty"), ("", None)),
    **dict.fromkeys(("reflect", "symmetric"), ("reflect_type", "even")),
    **dict.fromkeys(_STATISTICS, ("stat_length", None)),
    "constant": ("constant_values", 0),
    "linear_ramp": ("end_values", 0),
}
"""The keyword that each mode takes, and its default."""


@compile_time("the mode")
def _option_of(mode: str, given: Sequence[str]) -> tuple[str, object, Any]:
    if mode not in _OPTIONS:
        raise ValueError(f"mode {mode!r} is not supported; there are {', '.join(sorted(_OPTIONS))}")
    if unknown := set(given) - {_OPTIONS[mode][0]}:
        raise ValueError(f"unsupported keyword arguments for mode {mode!r}: {unknown}")
    return *_OPTIONS[mode], _STATISTICS.get(mode)


@array_function
def pad(
    array: ArrayLike, pad_width: ArrayLike, mode: str = "constant", **options: ArrayLike
) -> Tensor:
    """`array` with more elements before and after each axis, as `numpy.pad` gives them.

    `pad_width` is a number, a pair, a pair for each axis, or a dict of those by axis. The modes are
    "constant" (with `constant_values=`), "edge", "wrap", "reflect" and "symmetric"
    (`reflect_type=`), "maximum", "minimum", "mean" and "median" (`stat_length=`), "linear_ramp"
    (`end_values=`) and "empty".
    """
    x = as_array(array)
    keyword, default, statistic = _option_of(mode, tuple(options))
    option = options.get(keyword, default)
    widths = _widths(pad_width, x.ndim)
    repeats = mode in ("edge", "wrap", "reflect", "symmetric")
    values = _pairs(None if repeats else option, x.ndim)
    result: Tensor = x
    for axis in tuple(range(x.ndim)):
        before, after = widths[axis]
        if before < 0 or after < 0:
            raise ValueError(f"the widths {(before, after)} of a padding cannot be negative")
        if mode not in ("constant", "empty") and x.shape[axis] == 0 and before + after > 0:
            raise ValueError(f"can't extend empty axis {axis} using modes other than 'constant'")
        if is_known(before + after) and before + after == 0:
            continue
        if repeats:
            result = _repeating(result, axis, before, after, mode, option)
            continue
        margins = [
            ()
            if is_known(width) and width == 0
            else (_margin(result, axis, width, side == 1, mode, statistic, values[axis][side]),)
            for side, width in enumerate(widths[axis])
        ]
        result = concat((*margins[0], result, *margins[1]), axis)
    return result.copy() if is_known(widths) and sum([a + b for a, b in widths]) == 0 else result


def _widths(given: Any, ndim: int) -> list[tuple[int, int]]:
    if isinstance(given, dict):
        by_axis = {read_axis(axis, ndim): _pairs(width, 1)[0] for axis, width in given.items()}
        given = [by_axis.get(axis, (0, 0)) for axis in range(ndim)]
    return [(operator.index(a), operator.index(b)) for a, b in _pairs(given, ndim)]


def _pairs(given: Any, ndim: int) -> Sequence[tuple[Any, Any]]:
    """`given`, broadcast to a pair for each axis."""
    rows = tuple(given) if has_items(given) else (given,)
    rows = tuple([tuple(row) for row in rows]) if rows and has_items(rows[0]) else (rows,)
    if len(rows) == 2 and ndim != 2 and len(rows[0]) == 1 == len(rows[1]):
        rows = (rows[0] + rows[1],)
    if len(rows) not in (1, ndim) or not all(len(row) in (1, 2) for row in rows):
        raise ValueError(f"{given} cannot be broadcast to a pair for each of {ndim} axes")
    return [(row[0], row[-1]) for row in (rows if len(rows) == ndim else rows * ndim)]


def _repeating(x: Tensor, axis: int, before: int, after: int, mode: str, style: object) -> Tensor:
    """Each new element is an old one, or for the "odd" style its reflection in the end's value."""
    size = x.shape[axis]
    places = iota(x, before + size + after) - before
    if mode == "edge":
        return take(x, clip(places, 0, size - 1), axis)
    if mode == "wrap":
        return take(x, places % max(size, 1), axis)
    skipped = int(mode == "reflect")
    period = max(2 * (size - skipped), 1)
    turns, phase = divmod(places, period)
    even = take(x, where(phase < size, phase, period - 1 + skipped - phase), axis)
    if style != "odd":
        return even
    first, last = along_axis(x, axis, slice(1)), along_axis(x, axis, slice(-1, None))
    turns, is_mirrored = placed(turns, (axis,), x.ndim), placed(phase >= size, (axis,), x.ndim)
    mirror = where(turns < 0, first, last)
    shifts = cast(2 * where(is_mirrored & (turns < 0), turns + 1, turns), as_dtype(x.dtype))
    found = where(is_mirrored, 2 * mirror - even, even)
    return cast(where(shifts == 0, found, found + shifts * (last - first)), as_dtype(x.dtype))


def _margin(
    x: Tensor,
    axis: int,
    width: int,
    is_after: bool,
    mode: str,
    statistic: Callable[..., Tensor],
    value: Any,
) -> Tensor:
    shape, dtype = resized(x.shape, axis, width), as_dtype(x.dtype)
    if mode in ("constant", "empty"):
        return primitives.full(x, shape, value, dtype)
    if mode == "linear_ramp":
        wide = inexact_type(x)
        edge = cast(along_axis(x, axis, slice(-1, None) if is_after else slice(1)), wide)
        steps = width - 1 - iota(x, width) if is_after else iota(x, width)
        end = wide(value)
        ramp = placed(cast(steps, wide), (axis,), x.ndim) * ((edge - end) / max(width, 1)) + end
        return cast(floor(ramp) if dtype.is_integer else ramp, dtype)
    size = x.shape[axis]
    length = size if value is None else min(operator.index(value), size)
    if length < 0:
        raise ValueError(f"`stat_length` cannot be negative, but it is {value}")
    near = along_axis(x, axis, slice(size - length, size) if is_after else slice(length))
    found = statistic(near, axis, keepdims=True)
    is_rounded = dtype.is_integer and mode in ("mean", "median")
    return broadcast_to(cast(rint(found) if is_rounded else found, dtype), shape)
