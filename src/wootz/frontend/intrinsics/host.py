"""The functions that only a `@wz.jit` function can call."""

from __future__ import annotations

from wootz.dtypes import int64
from wootz.frontend.context import Context, Host
from wootz.frontend.host import batches
from wootz.frontend.intrinsics.table import implements
from wootz.frontend.values import (
    Object,
    number,
)
from wootz.ir import ops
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
) -> Object:
    _host(cx, "`wz.batch` works", "use `range`: a kernel's threads already run in parallel")
    return batches.make_batch(cx, *bounds, minbatch=minbatch, per=per, stride=stride)


@implements(loops.worker)
def _worker(cx: Context) -> Object:
    _host(cx, "`wz.worker` has a meaning", "use `wz.index`")
    return number(cx.b(ops.worker, type=int64), weak=True)


@implements(loops.workers)
def _workers(cx: Context) -> Object:
    _host(cx, "`wz.workers` has a meaning", "use `wz.grid_size`")
    return number(cx.b(ops.workers, type=int64), weak=True)
