"""Jacobians of host functions that take or give arrays, a row or a column for each run."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence

from wootz import dtypes
from wootz.dtypes import int64
from wootz.errors import CompileError
from wootz.frontend.context import Context
from wootz.frontend.host.batches import over_shape
from wootz.frontend.intrinsics.derivatives import trees
from wootz.frontend.intrinsics.derivatives.traces import (
    Shadows,
    TracedRegion,
    copy_of,
    gradient_of,
    outer_writes,
    pointers_of,
)
from wootz.frontend.operations import numbers, views
from wootz.frontend.values import Object, View, expect
from wootz.ir import derivatives, ops
from wootz.ir.core import Value, constant
from wootz.ir.types import dtype_of


class _Line:
    """Lays the `leaves` of a tree that have derivatives end to end, along an axis of `length`."""

    def __init__(self, cx: Context, tree: Object) -> None:
        self.cx, self.tree, self.length = cx, tree, views.ZERO
        self.leaves = list(filter(self.has_derivative, trees.leaves(cx, tree)))
        self.starts: list[Value] = []
        for leaf in self.leaves:
            self.starts.append(self.length)
            self.length = cx.b(ops.add, self.length, self._strides(leaf, views.ONE)[0])

    def has_derivative(self, leaf: Object) -> bool:
        is_real = isinstance(leaf, View) and leaf.dtype.is_float
        return is_real or bool(trees.inexact_type(self.cx, leaf))

    def _strides(self, leaf: Object, unit: Value) -> list[Value]:
        """That of the whole leaf, and then those of its axes."""
        products = [unit]
        for size in reversed(_shape(leaf)):
            products.insert(0, self.cx.b(ops.mul, products[0], size))
        return products

    def parts(self, array: View, axis: int = 0) -> Iterator[tuple[Object, View]]:
        """Each leaf, and its part of `array`, in which its own axes stand for `axis`."""
        b, unit = self.cx.b, array.strides[axis]
        for leaf, start in zip(self.leaves, self.starts, strict=True):
            shape, strides = list(array.shape), list(array.strides)
            shape[axis : axis + 1] = _shape(leaf)
            strides[axis : axis + 1] = self._strides(leaf, unit)[1:]
            offset = b(ops.add, array.offset, b(ops.mul, start, unit))
            yield leaf, View(array.dtype, array.pointer, offset, tuple(shape), tuple(strides))

    def read(self, vector: View, shadows: Shadows) -> list[Value]:
        """The numbers' part of `vector`. That of the arrays goes into their `shadows`."""
        cx, found = self.cx, []
        for leaf, part in self.parts(vector):
            if isinstance(leaf, View):
                _fill(cx, shadows[leaf], part)
            else:
                shape = trees.shape_of(leaf)
                items = views.load_matrix(cx, part, shape) if shape else views.load(cx, part)
                found += trees.floats(cx, items, like=leaf)
        return found

    def write(self, vector: View, tree: Object) -> None:
        """Put in `vector` a tree like this one."""
        changes = filter(self.has_derivative, trees.leaves(self.cx, tree))
        for (_, part), change in zip(self.parts(vector), changes, strict=True):
            (_fill if isinstance(change, View) else views.store)(self.cx, part, change)


def _shape(leaf: Object) -> Sequence[Value]:
    if isinstance(leaf, View):
        return leaf.shape
    return [constant(int64, size) for size in trees.shape_of(leaf)]


def _fill(cx: Context, target: View, source: Object) -> None:
    assert cx.host
    cx.host.assign(target, source)


def jacobian_by_runs(
    trace: TracedRegion, inputs: Object, shadows: Shadows, has_aux: bool
) -> tuple[Object, Object]:
    """The function's result, and a tree like its output whose leaves are trees like `inputs`.

    It goes forwards if the function gives an array, and else backwards.
    """
    cx = trace.cx
    assert cx.host
    _require_repeatable(trace, shadows)
    saved = {array: copy_of(cx, array) for array in shadows}
    result = trace.value()
    output = trees.mapped(
        cx,
        lambda y, given: given if isinstance(y, View) else y,
        trace.output,
        expect(result, tuple)[0] if has_aux else result,
    )
    rows, columns = _Line(cx, output), _Line(cx, inputs)
    types = [*(dtype_of(x.type) for x in trace.point), *(s.dtype for s in shadows.values())]
    dtype = functools.reduce(dtypes.promote, types)
    seeded, found = (columns, rows) if trace.arrays else (rows, columns)
    matrix = cx.host.full([seeded.length, found.length], dtype, None)
    seed = cx.host.full([seeded.length], dtype, 0)

    def run(position: Sequence[Value]) -> None:
        (k,) = position
        for array, shadow in shadows.items():
            _fill(cx, array, saved[array])
            _fill(cx, shadow, 0)
        views.store(cx, views.row(cx, seed, k), 1)
        changes = [*seeded.read(seed, shadows), *pointers_of(shadows)]
        views.store(cx, views.row(cx, seed, k), 0)
        count = len(trace.region.results)
        if trace.arrays:
            tangents = trace.request(derivatives.jvp, changes, trace.tangent_types)[count:]
            change = trace.tangent(output, tangents)
        else:
            gradients = trace.request(derivatives.vjp, changes, [x.type for x in trace.point])
            change = gradient_of(cx, inputs, gradients[count:], shadows)
        found.write(views.row(cx, matrix, k), change)

    over_shape(cx, [seeded.length], run, is_parallel=False)
    if trace.arrays:
        matrix = View(
            dtype, matrix.pointer, matrix.offset, matrix.shape[::-1], matrix.strides[::-1]
        )
    return result, _blocks(rows, columns, matrix)


def _blocks(rows: _Line, columns: _Line, matrix: View) -> Object:
    cx, strips = rows.cx, rows.parts(matrix)

    def of_output(y: Object) -> Object:
        _, strip = next(strips)
        blocks = columns.parts(strip, len(strip.shape) - 1)

        def of_input(x: Object) -> Object:
            assert cx.host
            if not columns.has_derivative(x):
                return trees.no_derivative(cx, x)
            _, block = next(blocks)
            dtype = x.dtype if isinstance(x, View) else numbers.type_of(cx, trees.items_of(x)[0])[0]
            copy = cx.host.full(block.shape, dtype, block)
            return copy if copy.shape else views.load(cx, copy)

        return trees.mapped(cx, of_input, columns.tree)

    return trees.mapped(cx, of_output, rows.tree)


def _require_repeatable(trace: TracedRegion, shadows: Shadows) -> None:
    writes = set(outer_writes(trace.region.ops, pointers_of(shadows)))
    for op in trace.region.walk():
        if op.kind is ops.report or op in writes:
            raise CompileError(
                "a Jacobian with arrays runs the function many times, so that cannot print or "
                "write an array from outside",
                op.span,
                hint="make the array inside the function",
            )
