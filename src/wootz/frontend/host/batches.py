"""`wz.batch`. It is an ordinary `for` whose body opens with the operation `batch`."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from wootz.dtypes import int64
from wootz.frontend.context import Context, Loop
from wootz.frontend.operations import containers, control
from wootz.frontend.values import BatchRange, Object, Range, Scalar
from wootz.ir import ops
from wootz.ir.builder import TRUE
from wootz.ir.core import Op, Value, constant

AUTOMATIC = constant(int64, 0)


def run_batch(cx: Context, loop: Loop, batch: BatchRange, body: Callable[[Object], None]) -> None:
    """A shape gives a loop for each axis, which are merged again when they are shared out."""
    loop.is_parallel = True

    def nest(loop: Loop, axes: Sequence[Range], *outer: Scalar) -> None:
        def iteration(counter: Scalar) -> None:
            position, region = (*outer, counter), cx.b.region
            cx.b.effect(
                ops.batch, batch.minbatch, axis=len(outer), per=batch.per, stride=batch.stride
            )
            if axes[1:]:
                with control.looping(cx, loop.assigned) as inner:
                    inner.is_parallel = True
                    nest(inner, axes[1:], *position)
                return
            try:
                body(position if batch.is_shape else counter)
            finally:
                _name_iteration(cx, [op for op in region.walk() if op.kind is ops.check], position)

        control.repeat(cx, loop, iteration, containers.bounds(cx, axes[0]))

    if batch.axes:
        nest(loop, batch.axes)
    else:
        body(())


def _name_iteration(cx: Context, checks: Sequence[Op], position: Sequence[Scalar]) -> None:
    """Make each check send this loop's counters, before those of any loops within it."""
    for check in checks:
        site = cx.sites[check.attributes["site"]]
        cx.sites.append(site._replace(counters=site.counters + len(position)))
        place = len(check.operands) - site.counters
        check.operands[place:place] = [counter.value for counter in position]
        check.attributes = check.attributes | {"site": len(cx.sites) - 1}


def over_shape(
    cx: Context,
    shape: Sequence[Value],
    body: Callable[..., Sequence[Value] | None],
    initial: Sequence[Value] = (),
    *,
    is_parallel: bool = True,
) -> Sequence[Value]:
    """A loop of the compiler's own. `body` takes the position and the carried values."""

    def nest(position: Sequence[Value], carried: Sequence[Value]) -> Sequence[Value]:
        axis = len(position)
        if axis == len(shape):
            return body(position, *carried) or ()

        def iteration(counter: Value, *inner: Value) -> list[Value]:
            if is_parallel:
                cx.b.effect(ops.batch, AUTOMATIC, axis=axis, per="core", stride=False)
            return [TRUE, *nest([*position, counter], inner)]

        return cx.b.for_([constant(int64, 0), shape[axis], constant(int64, 1)], carried, iteration)

    return nest([], initial)
