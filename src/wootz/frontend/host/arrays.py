"""Statements on whole arrays, and the rest of what the interpreter asks of a host function."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from wootz.dtypes import DType
from wootz.frontend.context import Loop
from wootz.frontend.host import batches, memory, products, reductions
from wootz.frontend.host.lazy import LazyArrays
from wootz.frontend.operations import views
from wootz.frontend.operations.overlap import may_clobber, space_of
from wootz.frontend.operations.views import ONE
from wootz.frontend.values import BatchRange, Object, View, number
from wootz.ir import ops
from wootz.ir.builder import FALSE
from wootz.ir.core import Value
from wootz.ir.types import Space


class WholeArrays(LazyArrays):
    def run_batch(self, loop: Loop, batch: BatchRange, body: Callable[[Object], None]) -> None:
        def iteration(position: Object) -> None:
            body(position)
            self.flush()  # Now, so that a fault in it names the iteration.

        batches.run_batch(self.cx, loop, batch, iteration)

    def reduce(
        self, x: Object, name: str, axes: Sequence[int], keepdims: bool, dtype: DType
    ) -> Object:
        return reductions.reduce(self, x, name, axes, keepdims, dtype)

    def matmul(self, a: Object, b: Object) -> Object:
        return products.matmul(self, a, b)

    def full(self, shape: Sequence[Value], dtype: DType, value: Object) -> View:
        """A new array with `value` throughout, or with `None` anything."""
        array = memory.allocate(self.cx, shape, dtype)
        if value is not None:
            source = self._fitted(value, array)
            with self.unseen():
                self.fill(array, source)
        return array

    def tabulate(self, length: Value, item: Callable[[Object], Object]) -> Object:
        """The lazy array of `item` of each index."""
        return self.generated([length], lambda position: item(number(position[0], weak=True)))

    def assign(self, target: View, value: Object) -> None:
        """`target[...] = value`, through a temporary array only if they overlap at run time."""
        if isinstance(value, View) and value == target:
            return
        b, source = self.b, self._fitted(value, target)
        is_hazard = may_clobber(b, target, self.reads_of(source))
        if is_hazard is FALSE:
            self.fill(target, source)
        elif space_of(target) is not Space.DEVICE:
            self.fill(target, self.stored(source))
        else:
            spare = memory.allocate(self.cx, target.shape, target.dtype, is_hazard)
            self.fill(memory.either(b, is_hazard, spare, target), source)
            b.if_(is_hazard, lambda: self.fill(target, spare))

    def update(self, target: View, combine: Callable[..., Object], value: Object) -> None:
        """`target[...] = combine(target, value)`, where other iterations may be doing the same: so
        each element is read from the target itself, just before it is written.
        """
        cx, source = self.cx, self._fitted(value, target)

        def apply(source: Object) -> Sequence[Value]:
            def each(position: Sequence[Value]) -> None:
                operand = self.element(source, target.shape, position)
                element = self.at(target, position)
                views.store(cx, element, combine(views.load(cx, element), operand))

            return batches.over_shape(cx, target.shape, each)

        is_hazard = may_clobber(self.b, target, self.reads_of(source))
        self.b.if_(is_hazard, lambda: apply(self.stored(source)), lambda: apply(source))

    def _fitted(self, value: Object, target: View) -> Object:
        """`value` as an operand, checked to broadcast to `target`."""
        source = self.operand(value)
        shape = getattr(source, "shape", ())
        room = [ONE] * (len(shape) - len(target.shape)) + list(target.shape)
        for size, wanted in zip(reversed(shape), reversed(room), strict=False):
            self.shapes.require_fit(size, wanted, self.b(ops.eq, size, 1))
        return source
