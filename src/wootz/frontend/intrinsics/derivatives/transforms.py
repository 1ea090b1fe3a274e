"""Derivatives. The function is compiled into a region, and a pass does the calculus later."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wootz.frontend.context import Context, Mode
from wootz.frontend.intrinsics.derivatives import trees
from wootz.frontend.intrinsics.derivatives.integers import as_meant
from wootz.frontend.intrinsics.derivatives.pullbacks import vjp_of_arrays
from wootz.frontend.intrinsics.derivatives.traces import (
    TracedRegion,
    arrays_in,
    gradient_of,
    pointers_of,
    require_shape,
    snapshot,
)
from wootz.frontend.intrinsics.table import implements
from wootz.frontend.operations import containers, matrices, numbers, views
from wootz.frontend.values import Builtin, LazyArray, Object, View, describe, is_number, is_static
from wootz.ir import derivatives, ops
from wootz.ir.analyses.pointers import is_write
from wootz.ir.core import Effect, Op, Region, Value, constant
from wootz.ir.tiles import involves_tiles
from wootz.ir.types import Pointer, Space, Type, dtype_of, shape_of
from wootz.language import derivatives as language
from wootz.numpy import reductions


@implements(language.derive)
def _derive(
    cx: Context,
    f: Object,
    options: tuple[Object, bool, bool],
    arguments: tuple[Object, ...],
    keywords: dict[str, Object],
    memory: Object = None,
) -> Object:
    argnums, has_aux, is_gradient = options
    listed = [argnums] if is_number(argnums) else containers.listed(cx, argnums)
    positions = [cx.static_int(position, "`argnums`") for position in listed]
    if not all(-len(arguments) <= position < len(arguments) for position in positions):
        cx.fail(f"`argnums` is {argnums}, but {len(arguments)} arguments are passed by position")
    positions = [position % len(arguments) for position in positions]
    if len(set(positions)) < len(positions):
        cx.fail("`argnums` names an argument twice")
    if not is_static(has_aux):
        cx.require_constant("`has_aux`")

    def call(chosen: tuple[Object, ...]) -> Object:
        changed = dict(enumerate(arguments)) | dict(zip(positions, chosen, strict=True))
        return cx.call(f, *changed.values(), **keywords)

    chosen = tuple(arguments[k] for k in positions)
    inputs, shadows = snapshot(cx, as_meant(cx, call, chosen, has_aux))
    trace = TracedRegion(cx, call, inputs, has_aux, Mode.REVERSE if is_gradient else None)
    if is_gradient and not is_number(trace.output):
        cx.fail(
            f"a gradient is that of one number, but the function returns {describe(trace.output)}",
            "use `wz.jacobian`, or `has_aux=True`",
        )
    wanted = inputs[0] if is_number(argnums) else inputs
    has_tiles = any(shape_of(value.type) for value in (*trace.point, *trace.outputs))
    if has_tiles and not is_number(trace.output):
        cx.fail("a Jacobian cannot be that of a tile, or by one", "use `wz.jvp` or `wz.vjp`")
    if trace.arrays or (shadows and not is_number(trace.output)):
        from wootz.frontend.intrinsics.derivatives.jacobians import jacobian_by_runs

        return jacobian_by_runs(trace, wanted, shadows, has_aux)
    if not (shadows or has_tiles):
        result, matrix = trace.jacobian([x.type for x in trace.point])
        return result, _blocks(cx, trace.output, wanted, matrix)
    changes = [constant(trace.outputs[0].type, 1), *pointers_of(shadows)]
    types, is_bounded = [x.type for x in trace.point], memory is not None
    result, found = trace.run(derivatives.vjp, changes, types, is_bounded=is_bounded)
    return result, gradient_of(cx, wanted, found, shadows)


def _blocks(cx: Context, output: Object, inputs: Object, matrix: NDArray[np.object_]) -> Object:
    """A Jacobian as a tree like `output`, whose leaves are trees like `inputs`."""
    rows = iter(matrix)

    def of_output(y: Object) -> Object:
        columns = iter(np.array([next(rows) for _ in trees.items_of(y)]).T)

        def of_input(x: Object) -> Object:
            if not (type := trees.inexact_type(cx, x)):
                return trees.no_derivative(cx, x)
            block = np.array([next(columns) for _ in trees.items_of(x)]).T
            return _nested(cx, block.reshape(trees.shape_of(y) + trees.shape_of(x)), type.weak)

        return trees.mapped(cx, of_input, inputs)

    return trees.mapped(cx, of_output, output)


def _nested(cx: Context, block: NDArray[np.object_], weak: bool) -> Object:
    """Numbers as a vector or matrix, and with more axes than those have, tuples of matrices."""
    if block.ndim > 2:
        return tuple(_nested(cx, part, weak) for part in block)
    return matrices.make(
        cx, block.shape, [numbers.from_parts([v], weak) for v in block.ravel().tolist()]
    )


def _spread(cx: Context, f: Object, arguments: tuple[Object, ...]) -> Object:
    return cx.call(f, *arguments)


@implements(language.jvp)
def _jvp(cx: Context, f: Object, primals: Object, tangents: Object) -> Object:
    call = functools.partial(_spread, cx, f)
    inputs, shadows = snapshot(cx, as_meant(cx, call, tuple(containers.listed(cx, primals))))
    tangents = tuple(containers.listed(cx, tangents))

    def seed(leaf: Object, tangent: Object) -> None:
        if cx.host and isinstance(leaf, View) and leaf in shadows and tangent is not None:
            require_shape(cx, leaf, tangent)
            cx.host.assign(shadows[leaf], tangent)

    trees.mapped(cx, seed, inputs, tangents)
    changes = [*trees.floats(cx, tangents, like=inputs), *pointers_of(shadows)]
    trace = TracedRegion(cx, call, inputs, has_aux=False, mode=Mode.FORWARD)
    result, found = trace.run(derivatives.jvp, changes, trace.tangent_types)
    return result, trace.tangent(result, found)


@implements(language.weighed)
def _weighed(cx: Context, result: Object, cotangent: Object) -> Object:
    terms: list[Object] = [0.0]

    def weigh(leaf: Object, weight: Object) -> None:
        if weight is None:
            return
        if isinstance(leaf, View | LazyArray):
            require_shape(cx, leaf, weight)
        else:
            weight = views.as_operand(cx, weight) if is_number(leaf) else weight
            weight = trees.refilled(cx, leaf, iter(trees.floats(cx, weight, like=leaf)))
        terms.append(cx.call(reductions.sum, matrices.apply(cx, "multiply", leaf, weight)))

    trees.mapped(cx, weigh, result, cotangent)
    return functools.reduce(functools.partial(matrices.apply, cx, "add"), terms)


@implements(language.vjp)
def _vjp(cx: Context, f: Object, *primals: Object) -> Object:
    """The pullback runs the function again. If memory could change meanwhile, or the host could
    tell, the whole Jacobian is taken at once instead; or if the function works across threads, its
    first run is kept for the pullback.
    """
    if cx.host and arrays_in(cx, primals):
        return vjp_of_arrays(cx, f, primals)
    call = functools.partial(_spread, cx, f)
    inputs, _ = snapshot(cx, as_meant(cx, call, primals))
    trace = TracedRegion(cx, call, inputs, has_aux=False)
    if trace.arrays:
        return vjp_of_arrays(cx, f, primals)
    types = [x.type for x in trace.point]

    def by_running(cotangents: list[Value]) -> list[Value]:
        written = [] if is_closed else _written_since(cx, trace.region, *place)
        found = trace.request(derivatives.vjp, cotangents, types, written=written)
        return found[len(trace.region.results) :]

    def by_matrix(cotangents: list[Value]) -> list[Value]:
        return [_dot(cx, cotangents, *pair) for pair in zip(matrix.T, types, strict=True)]

    is_closed, place = _is_self_contained(trace.region), (cx.b.region, len(cx.b.region.ops))
    if runs_again := is_closed or any(map(_works_across_threads, trace.region.walk())):
        result = trace.value()
    else:
        result, matrix = trace.jacobian([v.type for v in trees.floats(cx, None, like=inputs)])

    def pull_back(cx: Context, cotangent: Object) -> Object:
        pull = by_running if runs_again else by_matrix
        found = pull(trees.floats(cx, cotangent, like=trace.output))
        return trees.refilled(cx, inputs, iter(found), trees.no_derivative)

    return result, Builtin("pullback", pull_back)


def _written_since(cx: Context, function: Region, region: Region, start: int) -> list[Value]:
    """The arrays that may have been written from the call of `function`, at `start` in `region`,
    to here.
    """
    if cx.b.region is not region:
        cx.fail(
            "this pullback is of a function that works across threads and uses outer arrays, so it "
            "cannot be called in a branch or loop that its `wz.vjp` is not in",
            "call `wz.vjp` there too",
        )
    since = Region()
    since.ops = region.ops[start:]
    written = [op.operands[0] for op in since.walk() if is_write(op)]
    has_barrier = (any(op.effects & Effect.SYNCHRONISES for op in r.ops) for r in (function, since))
    if tuple(has_barrier) == (False, True):
        # Behind a barrier that the function lacks, a faster thread could write what it reads again.
        written += _outer_arrays(function)
    return written


def _dot(cx: Context, cotangents: list[Value], column: Sequence[Value], type: Type) -> Value:
    terms = [
        cx.b(derivatives.chain, cx.b.convert(cotangent, dtype_of(entry.type)), entry)
        for cotangent, entry in zip(cotangents, column, strict=True)
    ]
    if not terms:
        return constant(type, 0)
    return cx.b.convert(functools.reduce(functools.partial(cx.b, ops.add), terms), dtype_of(type))


def _works_across_threads(op: Op) -> bool:
    return bool(op.kind.effects & (Effect.CONVERGES | Effect.SYNCHRONISES)) or involves_tiles(op)


def _is_self_contained(region: Region) -> bool:
    return not _outer_arrays(region) and all(op.kind is not ops.report for op in region.walk())


def _outer_arrays(region: Region) -> list[Value]:
    values = derivatives.free_values(region)
    return [v for v in values if isinstance(v.type, Pointer) and v.type.space is not Space.CONSTANT]
