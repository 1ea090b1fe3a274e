"""The functions that only a `@wz.jit` function can call."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from wootz import dtypes
from wootz.dtypes import int64
from wootz.frontend.captures import is_ours
from wootz.frontend.context import Context, Host
from wootz.frontend.host import batches, folds, memory
from wootz.frontend.intrinsics.table import implements
from wootz.frontend.operations import arithmetic, containers, numbers, objects, small
from wootz.frontend.values import (
    Builtin,
    LazyArray,
    Object,
    View,
    describe,
    is_list,
    is_number,
    number,
)
from wootz.ir import ops
from wootz.ir.core import Value
from wootz.language import loops, whole

_FILLS = {"empty": None, "zeros": 0, "ones": 1}


def _host(cx: Context, what: str, hint: str | None = None) -> Host:
    return cx.host or cx.fail(f"{what} only in a `@wz.jit` function, and not in a kernel", hint)


@implements(loops.batch)
def _batch(
    cx: Context,
    *bounds: Object,
    minbatch: Object = None,
    per: Object = "core",
    stride: Object = False,
) -> Object:
    _host(cx, "`wz.batch` works", "use `range`: a kernel's threads already run in parallel")
    return batches.make_batch(cx, *bounds, minbatch=minbatch, per=per, stride=stride)


@implements(loops.worker)
def _worker(cx: Context) -> Object:
    _host(cx, "`wz.worker` has a meaning", "use `wz.index`")
    return number(cx.b(ops.worker, type=int64), weak=True)


def _workers(cx: Context) -> Object:
    _host(cx, "`wz.workers` has a meaning", "use `wz.grid_size`")
    return number(cx.b(ops.workers, type=int64), weak=True)


def _allocator(cx: Context, device: Object) -> Host:
    hint = "use `wz.local_array`, or pass the array as an argument"
    host = _host(cx, "arrays can be allocated", hint)
    if device is not None and getattr(device, "name", device) != "cpu":
        cx.fail("a compiled function can allocate only on the cpu")
    return host


def _sizes(cx: Context, shape: Object) -> list[Value]:
    sizes = [shape] if is_number(shape) else containers.listed(cx, shape)
    return [numbers.as_index(cx, size, "a size") for size in sizes]


def _full(
    cx: Context, shape: Object, fill_value: Object, dtype: Object = None, *, device: Object = None
) -> Object:
    host = _allocator(cx, device)
    if dtype is None:
        dtype = objects.attribute(cx, fill_value, "dtype")
    return host.full(_sizes(cx, shape), numbers.as_dtype(cx, dtype), fill_value)


def _full_like(
    cx: Context, x: Object, /, fill_value: Object, dtype: Object = None, *, device: Object = None
) -> Object:
    if not hasattr(x, "shape"):
        cx.fail(f"an array is needed here, not {describe(x)}")
    element = objects.attribute(cx, x, "dtype") if dtype is None else dtype
    return _full(cx, objects.attribute(cx, x, "shape"), fill_value, element, device=device)


def _filled(
    fill: Object, cx: Context, shape: Object, dtype: Object = None, *, device: Object = None
) -> Object:
    return _full(cx, shape, fill, float if dtype is None else dtype, device=device)


def _filled_like(
    fill: Object, cx: Context, x: Object, /, dtype: Object = None, *, device: Object = None
) -> Object:
    return _full_like(cx, x, fill, dtype, device=device)


def _arange(cx: Context, *bounds: Object, dtype: Object = None, device: Object = None) -> Object:
    host, items = _allocator(cx, device), containers.sequence(cx, cx.call(range, *bounds))
    element = numbers.as_dtype(cx, int if dtype is None else dtype)
    length = numbers.as_index(cx, items.length, "a size")

    def item(k: Object) -> Object:
        return numbers.from_parts(numbers.parts(cx, items.at(k), element), weak=False)

    return host.tabulate(length, item)


def _mean(cx: Context, x: Object, /, axis: Object = None, *, keepdims: Object = False) -> Object:
    dtype, shape = (objects.attribute(cx, x, name) for name in ("dtype", "shape"))
    result = dtype if dtype.kind in "fc" else cx.float
    terms = cx.call(dtypes.promote(result, dtypes.float32), x)
    total = small.reduce(cx, "sum", terms, axis, keepdims=keepdims)
    count: Object = 1
    for reduced in folds.axes_of(cx, x, axis):
        count = arithmetic.apply(cx, "multiply", count, shape[reduced])
    return cx.call(result, small.apply(cx, "divide", total, cx.call(float, count)))


def _reshape(cx: Context, x: Object, /, shape: Object) -> Object:
    _host(cx, "an array can change its shape")
    if not isinstance(x := cx.in_memory(x), View):
        cx.fail(f"an array is needed here, not {describe(x)}")
    return memory.reshaped(cx, x, _sizes(cx, shape))


@implements(np.ravel)
def _ravel(cx: Context, x: Object, /) -> Object:
    return _reshape(cx, x, -1)


@implements(np.copy)
def _copy(cx: Context, x: Object, /) -> Object:
    return small.elementwise(cx, lambda item: item, x)


_BY_NAME: dict[str, Any] = {
    "workers": _workers,
    "arange": _arange,
    "mean": _mean,
    "reshape": _reshape,
    "full": _full,
    "full_like": _full_like,
    **{name: functools.partial(_filled, fill) for name, fill in _FILLS.items()},
    **{f"{name}_like": functools.partial(_filled_like, fill) for name, fill in _FILLS.items()},
}
for _name in _BY_NAME.keys() - {"workers"}:
    implements(getattr(np, _name))(_BY_NAME[_name])


def _map(cx: Context, function: Object, /, *operands: Object) -> Object:
    return small.elementwise(cx, functools.partial(cx.call, function), *operands)


def on_arrays(cx: Context, callee: Object, arguments: tuple[Object, ...]) -> Builtin | None:
    """What NumPy's or Wootz's `callee` means here, if it is one for the whole arrays given."""
    name, module = (str(getattr(callee, key, "")) for key in ("__name__", "__module__"))
    is_known = (is_ours(module) and module != whole.__name__) or module.partition(".")[0] == "numpy"
    if not (cx.host and is_known and (name in whole.FUNCTIONS or name == "map")):
        return None
    groups = (
        containers.listed(cx, given) if isinstance(given, tuple) or is_list(given) else [given]
        for given in arguments
    )
    if not any(isinstance(item, View | LazyArray) for group in groups for item in group):
        return None
    return Builtin(name, _map if name == "map" else functools.partial(_inline, name))


def _inline(name: str, cx: Context, /, *arguments: Object, **keywords: Object) -> Object:
    return cx.call(whole.FUNCTIONS[name], *arguments, **keywords)


def find(callee: Object) -> Builtin | None:
    """Wootz's own functions of these names lie in higher layers, so they are known by name."""
    name = str(getattr(callee, "__name__", ""))
    is_ours = str(getattr(callee, "__module__", "")).startswith(("wootz.array", "wootz.runtime"))
    return Builtin(name, _BY_NAME[name]) if is_ours and name in _BY_NAME else None
