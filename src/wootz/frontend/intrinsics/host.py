"""The functions that only a `@wz.jit` function can call."""

from __future__ import annotations

from wootz.dtypes import int64
from wootz.frontend.context import Context, Host
from wootz.frontend.host.batches import AUTOMATIC
from wootz.frontend.intrinsics.table import implements
from wootz.frontend.operations import numbers
from wootz.frontend.values import BatchRange, Object, Range, Scalar, describe, expect, number
from wootz.ir import ops
from wootz.ir.core import Value
from wootz.language import loops


def _host(cx: Context, what: str, hint: str | None = None) -> Host:
    return cx.host or cx.fail(f"{what} only in a `@wz.jit` function, and not in a kernel", hint)


@implements(loops.batch)
def _batch(
    cx: Context,
    *bounds: Object,
    minbatch: Object = None,
    per: Object = "core",
    stride: Object = False,
) -> BatchRange:
    _host(cx, "`wz.batch` works", "use `range`: a kernel's threads already run in parallel")
    if not isinstance(per, str) or per not in ("core", "thread"):
        given = f'"{per}"' if isinstance(per, str) else describe(per)
        cx.fail(f'`per` must be "core" or "thread", not {given}')
    if isinstance(stride, Scalar):
        cx.require_constant("`stride`")
    least: Value = AUTOMATIC
    if minbatch is not None:
        least = numbers.as_index(cx, minbatch, "`minbatch`")
        cx.check(cx.b(ops.lt, 0, least), ValueError, "minbatch must be positive, not {}", least)
    shape = bounds[0] if len(bounds) == 1 and isinstance(bounds[0], tuple) else None
    each = [bounds] if shape is None else [(size,) for size in shape]
    axes = tuple(expect(cx.call(range, *axis), Range) for axis in each)
    return BatchRange(axes, shape is not None, least, per, bool(stride))


@implements(loops.worker)
def _worker(cx: Context) -> Object:
    _host(cx, "`wz.worker` has a meaning", "use `wz.index`")
    return number(cx.b(ops.worker, type=int64), weak=True)


@implements(loops.workers)
def _workers(cx: Context) -> Object:
    _host(cx, "`wz.workers` has a meaning", "use `wz.grid_size`")
    return number(cx.b(ops.workers, type=int64), weak=True)
