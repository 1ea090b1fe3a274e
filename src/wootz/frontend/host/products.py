"""`@` on whole arrays: plain loops where it is small, and the library's kernel where it is large.

The library's work is opaque to the passes that differentiate, so under one derivative a product has
a custom rule, which is made of more products. Under several it is always plain loops.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace

from wootz import dtypes
from wootz.frontend.context import Context, Mode
from wootz.frontend.host import memory, reductions
from wootz.frontend.host.lazy import LazyArrays, Position
from wootz.frontend.host.library import call_library
from wootz.frontend.operations import arithmetic, matrices, numbers
from wootz.frontend.values import Builtin, LazyArray, Object, View, expect
from wootz.ir import ops
from wootz.ir.builder import FALSE
from wootz.ir.core import Value
from wootz.language.derivatives import with_rule
from wootz.numpy.reducers import widened

_LARGE = 1 << 19
"""Multiplications. Fewer take less time as plain loops than a call of the library does."""


def matmul(host: LazyArrays, a: Object, b: Object) -> Object:
    """As NumPy's: of vectors, matrices, or stacks of matrices that broadcast."""
    cx, product = host.cx, _Product(host, host.array(a), host.array(b))
    if not product.shape:
        return product.at(())
    is_differentiated = bool(cx.modes) and product.dtype.kind in "fc"
    is_large = product.is_large()
    if not is_differentiated:
        return product.computed(is_large)
    if is_large is FALSE or product.dtype.kind == "c" or cx.modes[1:] or not cx.modes[0]:
        return product.computed(FALSE)
    return _with_rule(product, cx.modes[0])


class _Product:
    def __init__(self, host: LazyArrays, left: View | LazyArray, right: View | LazyArray) -> None:
        self.host, self.left, self.right = host, left, right
        self.dtype = dtypes.promote(left.dtype, right.dtype)
        self.stack = host.shapes.broadcast([left.shape[:-2], right.shape[:-2]])
        self.rows, self.columns = left.shape[-2:-1], right.shape[1:][-1:]
        self.shape = [*self.stack, *self.rows, *self.columns]

    def is_large(self) -> Value:
        """Whether it is one for the library, which is no faster with a single row or column."""
        b = self.host.b
        if not (self.rows and self.columns):
            return FALSE
        sizes = [*self.shape, self.left.shape[-1]]
        total, work = (
            functools.reduce(functools.partial(b, op), sizes) for op in (ops.add, ops.mul)
        )
        # Range analysis can decide a sum, and so leave the library out of the code for small sizes.
        may_be = b(
            ops.specialise_on, b(ops.le, int(len(sizes) * _LARGE ** (1 / len(sizes))), total)
        )
        sides = (b(ops.lt, 1, side) for side in (*self.rows, *self.columns))
        return b.all([may_be, b(ops.le, _LARGE, work), *sides])

    def computed(self, is_large: Value) -> View:
        host, cx = self.host, self.host.cx
        # Each element is read many times.
        operands = self.left, self.right = [*map(host.materialised, (self.left, self.right))]
        result = memory.allocate(cx, self.shape, self.dtype)

        def by_library() -> Sequence[Value]:
            call_library(cx, "matmul", [result], operands)
            return ()

        def by_loops() -> Sequence[Value]:
            with host.unseen():
                return host.fill_with(result, self.at)

        host.b.if_(is_large, by_library, by_loops)
        return result

    def at(self, position: Position) -> Object:
        host, cx, length = self.host, self.host.cx, self.left.shape[-1]
        wide = widened(self.dtype)
        stack, inner = position[: len(self.stack)], position[len(self.stack) :]
        row, column = inner[: len(self.rows)], inner[len(self.rows) :]

        def factor(array: View | LazyArray, own: Position) -> Object:
            shape = [*self.stack, *array.shape[-2:]]
            return numbers.cast(cx, host.element(array, shape, [*stack, *own]), wide)

        def term(k: Position) -> Object:
            x, y = factor(self.left, [*row, *k]), factor(self.right, [*k, *column])
            return arithmetic.apply(cx, "multiply", x, y)

        total = reductions.total_of(cx, "sum", wide, [length], term, along_rows=not self.columns)
        return numbers.cast(cx, total, self.dtype)


def _with_rule(product: _Product, mode: Mode) -> Object:
    """The product of real matrices, whose derivative in this `mode` is two more."""
    host = product.host

    def stretched(array: View | LazyArray) -> Object:
        """`array` in the type of the result, with each axis of its stack at full length."""
        shape = [*product.stack[len(product.shape) - len(array.shape) :], *array.shape[-2:]]

        def at(position: Position) -> Object:
            return numbers.cast(host.cx, host.element(array, shape, position), product.dtype)

        return host.generated(shape, at, host.reads_of(array))

    def multiply(cx: Context, a: Object, b: Object) -> Object:
        with cx.in_modes():
            return matmul(host, a, b)

    def jvp(cx: Context, primals: tuple[View, View], tangents: tuple[View, View]) -> Object:
        (a, b), (da, db) = primals, tangents
        return None, matrices.apply(cx, "add", multiply(cx, da, b), multiply(cx, a, db))

    def vjp(cx: Context, primals: tuple[View, View], cotangent: View) -> Object:
        def summed(like: View, *factors: View) -> Object:
            leading = tuple(range(len(cotangent.shape) - len(like.shape)))
            whole = expect(multiply(cx, *factors), View)
            return (
                reductions.reduce(host, whole, "sum", leading, False, whole.dtype)
                if leading
                else whole
            )

        a, b = primals
        return summed(a, cotangent, _transposed(b)), summed(b, _transposed(a), cotangent)

    saving = Builtin("@", lambda cx, *primals: (None, primals))
    rule = (Builtin("@", jvp),) if mode is Mode.FORWARD else (saving, Builtin("@", vjp))
    operands = stretched(product.left), stretched(product.right)
    return host.cx.call(with_rule, Builtin("@", multiply), rule, operands)


def _transposed(view: View) -> View:
    shape, strides = ((*axes[:-2], axes[-1], axes[-2]) for axes in (view.shape, view.strides))
    return replace(view, shape=shape, strides=strides)
