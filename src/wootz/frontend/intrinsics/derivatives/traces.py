"""A function that is to be differentiated, compiled into a region of its own."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TypeAlias, TypeGuard

import numpy as np
from numpy.typing import NDArray

from wootz import dtypes
from wootz.frontend.context import Context, Mode, Unreachable
from wootz.frontend.intrinsics.derivatives import trees
from wootz.frontend.operations import matrices, views
from wootz.frontend.operations.join import Join
from wootz.frontend.state import Slot
from wootz.frontend.values import LazyArray, Object, View, clock, describe, expect, is_number
from wootz.ir import derivatives, ops
from wootz.ir.analyses.pointers import Origins, is_write
from wootz.ir.core import Function, Op, OpKind, Region, Value
from wootz.ir.types import Pointer, Space, Type

_NO_ROOM = "there is no room for what the derivative must keep"

WholeArray: TypeAlias = View | LazyArray | NDArray[np.generic]
Shadows: TypeAlias = dict[View, View]

MAX_ORDER = 32


@contextlib.contextmanager
def at_order(cx: Context, order: int) -> Iterator[None]:
    outer, cx.order = cx.order, order
    try:
        yield
    finally:
        cx.order = outer


def differentiated(cx: Context) -> contextlib.AbstractContextManager[None]:
    """One order is to spare, since a rule that is transposed is differentiated itself."""
    return at_order(cx, max(cx.order, 1) + 1)


def outer_writes(operations: list[Op], own: Collection[Value] = ()) -> list[Op]:
    """Those among and within `operations` that write an array which they did not make, and that
    is not their `own`.
    """
    code = Region()
    code.ops = operations
    outer, origins = {*derivatives.free_values(code)} - {*own}, Origins(Function("", code))
    return [
        op for op in code.walk() if is_write(op) and outer.intersection(origins[op.operands[0]])
    ]


class TracedRegion:
    """`function(inputs)` in a region, which takes the floats in `inputs`.

    With `has_aux`, only the first of its two results is the `output`. The `outputs` are the floats
    in that, and then the pointers of its `arrays`, which only a host function can give.
    """

    def __init__(
        self,
        cx: Context,
        function: Callable[..., Object],
        inputs: Object,
        has_aux: bool,
        mode: Mode | None = None,
    ) -> None:
        if cx.order > MAX_ORDER:
            cx.fail(f"derivatives are nested more than {MAX_ORDER} deep")
        self.cx = cx
        self.point = trees.floats(cx, inputs)
        self.region = Region([Value(value.type, value.name) for value in self.point])
        self.join, mark = Join(cx, next(clock)), cx.state.mark()
        try:
            with cx.b.inside(self.region), differentiated(cx), cx.in_modes(*cx.modes, mode):
                result = function(trees.refilled(cx, inputs, iter(self.region.arguments)))
                output = _first(cx, result) if has_aux else result
                if cx.host and arrays_in(cx, output):
                    output = trees.mapped(cx, self._packed, output)
                    result = (output, expect(result, tuple)[1]) if has_aux else output
                self.output = trees.mapped(cx, self._real, output)
                self.arrays = [expect(y, View) for y in arrays_in(cx, self.output)]
                self.outputs = [*trees.floats(cx, self.output), *(y.pointer for y in self.arrays)]
                self._yield(result, cx.state.undo(mark))
        except Unreachable:
            cx.b.append(derivatives.jacobian, self.point, [], {"outputs": 0}, [self.region])
            raise

    def _yield(self, result: Object, changes: dict[Slot, Object]) -> None:
        """Yield the output, the whole result, and what the function did to its surroundings."""
        read = self.cx.state.after(changes)
        self.slots = [slot for slot in changes if slot[0].born < self.join.start]
        leaving = [result, *map(read, self.slots)]
        self.templates = [self.join.opened(value, read) for value in leaving]
        handed = [
            value
            for template, item in zip(self.templates, leaving, strict=True)
            for value in self.join.flatten(template, item, read)
        ]
        self.region.results = [*self.outputs, *handed]

    def _packed(self, leaf: Object) -> Object:
        """Each array among the outputs is one of its own."""
        return copy_of(self.cx, leaf) if is_array(leaf) else leaf

    def _real(self, leaf: Object) -> Object:
        """An integer among the outputs is a float that does not change."""
        if trees.is_numeric(leaf) and not trees.inexact_type(self.cx, leaf):
            return matrices.apply(self.cx, "multiply", leaf, 1.0)
        if not (self.cx.host and isinstance(leaf, View) and leaf.dtype.is_float):
            require_real(self.cx, leaf, "the result to differentiate")
        return leaf

    def request(
        self, kind: OpKind, changes: Sequence[Value], types: Sequence[Type], **attributes: Object
    ) -> list[Value]:
        """Ask for derivatives of these `types`. Gives them after what the region yields."""
        yielded = [value.type for value in self.region.results]
        attributes["outputs"] = len(self.outputs) if types or changes else 0
        if self.cx.host:
            attributes["site"] = self.cx.site(lambda _: MemoryError(_NO_ROOM))
        operands, regions = [*self.point, *changes], [self.region]
        return self.cx.b.append(kind, operands, [*yielded, *types], attributes, regions).results

    def run(
        self, kind: OpKind, changes: Sequence[Value], types: Sequence[Type], **attributes: object
    ) -> tuple[Object, list[Value]]:
        """Call the function. Gives its result, and the derivatives."""
        values = iter(self.request(kind, changes, types, **attributes)[len(self.outputs) :])
        result, *changed = [self.join.fill(t, lambda _: next(values)) for t in self.templates]
        for slot, value in zip(self.slots, changed, strict=True):
            self.cx.state[slot] = value
        return self.cx.usable(result, "the function's result"), list(values)

    def value(self) -> Object:
        return self.run(derivatives.jacobian, [], [])[0]

    def jacobian(self, row: Sequence[Type]) -> tuple[Object, NDArray[np.object_]]:
        """The function's result, and for each output a `row` of derivatives."""
        self.cx.b.count_towards_limit(len(self.outputs) * len(self.point))
        result, entries = self.run(derivatives.jacobian, [], [*row] * len(self.outputs))
        return result, np.array(entries, object).reshape(len(self.outputs), len(self.point))

    @property
    def tangent_types(self) -> list[Type]:
        arrays = [Pointer(Space.DEVICE, y.dtype.computes_in) for y in self.arrays]
        return [*(y.type for y in self.outputs[: len(self.outputs) - len(arrays)]), *arrays]

    def tangent(self, output: Object, found: Sequence[Value]) -> Object:
        """What a `jvp` has `found`, in the form of the `output` that the function gave."""
        pointers = iter(found[len(found) - len(self.arrays) :])

        def of_array(leaf: Object) -> Object:
            if not isinstance(leaf, View):
                return leaf
            return dataclasses.replace(leaf, dtype=leaf.dtype.computes_in, pointer=next(pointers))

        numbers = trees.refilled(self.cx, self.output, iter(found))
        if not self.arrays:
            return numbers
        return trees.mapped(
            self.cx, lambda x, y: of_array(y) if isinstance(x, View) else x, numbers, output
        )


def _first(cx: Context, pair: Object) -> Object:
    if not (isinstance(pair, tuple) and len(pair) == 2):
        cx.fail(f"with `has_aux`, the function must return a pair, not {describe(pair)}")
    return pair[0]


def require_real(cx: Context, leaf: Object, what: str) -> None:
    type = trees.inexact_type(cx, leaf)
    if type and type.dtype.is_float:
        return
    hint = "write 2.0 for 2, or convert it with `float()`" if is_number(leaf) else None
    if type:
        hint = "use its real and imaginary parts, as a pair or a vector"
    elif is_array(leaf) and not cx.host:
        hint = "in a kernel, use `wz.load`, or the kernel's own `vjp`"
    cx.fail(f"{what} must be made of real floats, but it holds {describe(leaf)}", hint)


def require_shape(cx: Context, array: View | LazyArray, change: Object) -> None:
    if not isinstance(change, View | LazyArray) or len(change.shape) != len(array.shape):
        cx.fail(f"{describe(change)} cannot be the derivative of {describe(array)}")
    for own, wanted in zip(change.shape, array.shape, strict=True):
        message = "an axis of {} cannot be the derivative of one of {}"
        cx.check(cx.b(ops.eq, own, wanted), ValueError, message, own, wanted)


def is_array(leaf: Object) -> TypeGuard[WholeArray]:
    return isinstance(leaf, View | LazyArray | np.ndarray)


def arrays_in(cx: Context, tree: Object) -> list[WholeArray]:
    return list(filter(is_array, trees.leaves(cx, tree)))


def copy_of(cx: Context, leaf: WholeArray) -> View:
    assert cx.host
    array = views.as_view(cx, leaf) if isinstance(leaf, np.ndarray) else leaf
    return cx.host.full(array.shape, array.dtype, array)


def snapshot(cx: Context, tree: tuple[Object, ...]) -> tuple[tuple[Object, ...], Shadows]:
    """`tree` as it is now. What in it is no float is a constant, but something must be one.

    A host function's arrays of floats are copied, and each gets a shadow of zeros.
    """
    shadows: Shadows = {}

    def copied(leaf: Object) -> Object:
        if not (cx.host and is_array(leaf) and dtypes.as_dtype(leaf.dtype).is_float):
            return leaf
        copy = copy_of(cx, leaf)
        cx.varying_arrays.add(copy.pointer)
        shadows[copy] = cx.host.full(copy.shape, copy.dtype.computes_in, 0)
        return copy

    inputs = expect(trees.mapped(cx, copied, tree), tuple)
    for argument in inputs:
        leaves = trees.leaves(cx, argument)
        floats = [v for v in leaves if holds_floats(cx, v)]
        for leaf in floats or leaves:
            if not (isinstance(leaf, View) and leaf in shadows):
                require_real(cx, leaf, "the argument to differentiate by")
    return inputs, shadows


def holds_floats(cx: Context, leaf: Object) -> bool:
    if is_array(leaf):
        return dtypes.as_dtype(leaf.dtype).kind in "fc"
    return bool(trees.inexact_type(cx, leaf))


def gradient_of(cx: Context, inputs: Object, found: Sequence[Value], shadows: Shadows) -> Object:
    """What a `vjp` has `found`, in the form of its `inputs`."""
    return trees.refilled(cx, inputs, iter(found), change_in(shadows))


def change_in(shadows: Shadows) -> Callable[[Context, Object], Object]:
    """Gives the derivative of a leaf that is not made of numbers."""

    def change(cx: Context, leaf: Object) -> Object:
        return (isinstance(leaf, View) and shadows.get(leaf)) or trees.no_derivative(cx, leaf)

    return change


def pointers_of(shadows: Shadows) -> list[Value]:
    return [view.pointer for pair in shadows.items() for view in pair]
