"""Products with a vector, or a few, which would leave most of a matrix instruction idle.

The wide operand stays in the threads that loaded it. Each of them sums its own terms, and the
partial sums meet by a reduction: once for a whole loop, if nothing looks at them sooner.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

from wootz.ir import ops, tiles
from wootz.ir.core import Function, Op, Value, literal
from wootz.ir.types import dtype_of, shape_of
from wootz.passes.tiles.gpu import reductions
from wootz.passes.tiles.gpu.group import Group
from wootz.passes.tiles.gpu.layouts import Axis, Fragment, Layout, bits_of, numbering
from wootz.passes.tiles.gpu.nesting import viewed


class ThinProduct:
    """A `dot` whose operand on `side` is `wide`, and has the result's axis of that number."""

    def __init__(self, op: Op) -> None:
        shape = shape_of(op.result.type)
        self.side = int(shape[0] < shape[1])
        self.wide, self.narrow = op.operands[self.side], op.operands[1 - self.side]
        self._vectors = Axis((), tuple(range(min(shape))))

    def terms(self, wide: Layout) -> Axis:
        return wide[1 - self.side]

    def narrow_layout(self, wide: Layout) -> Layout:
        return (self._vectors, wide[0]) if self.side else (wide[1], self._vectors)

    def result_layout(self, wide: Layout) -> Layout:
        return (self._vectors, wide[1]) if self.side else (wide[0], self._vectors)

    def split(self, group: Group, total: Fragment, wide: Layout) -> Fragment:
        """`total` as partial sums, of which the first is all of it."""
        is_first = group.b(ops.eq, group.base(self.terms(wide)), 0)
        values = {k: group.b(ops.select, is_first, v, 0) for k, v in total.values.items()}
        return total._replace(values=values)

    def accumulate(self, group: Group, sums: Fragment, factors: Sequence[Fragment]) -> Fragment:
        b, values, (left, right) = group.b, dict(sums.values), factors
        for k, (i, j) in itertools.product(left.layout[1].offsets, values):
            dtype = dtype_of(values[i, j].type)
            x, y = b.convert(left.values[i, k], dtype), b.convert(right.values[k, j], dtype)
            is_real = group.is_real(left.shape[1:], left.layout[1:], (k,))
            values[i, j] = b(ops.add, values[i, j], b(ops.select, is_real, b(ops.mul, x, y), 0))
        return sums._replace(values=values)

    def gather(self, group: Group, sums: Fragment, wide: Layout) -> Fragment:
        """The total of partial `sums`."""
        parts = numbering(bits_of([self.terms(wide)]))
        values = {(*key, 0): value for key, value in sums.values.items()}
        stacked = Fragment((*sums.shape, parts.extent), (*sums.layout, parts), values)
        return reductions.reduced(group, stacked, len(sums.shape), "add")


def is_thin(op: Op, most: int) -> bool:
    return op.kind is tiles.dot and min(shape_of(op.result.type)) <= most


def find_thin_products(function: Function, most: int) -> dict[Op, ThinProduct]:
    return {op: ThinProduct(op) for op in function.body.walk() if is_thin(op, most)}


def accumulated(loop: Op, uses: Counter[Value]) -> Iterator[tuple[Value, Value]]:
    """The results of `loop` that it only adds a `dot` to, each with that or with its view."""
    for _, own, new, result in ops.carried(loop):
        terms = new.made_by(ops.add) or []
        term = terms[terms[0] is own] if own in terms else new
        product, factors = viewed(term), viewed(term).made_by(tiles.dot)
        if (
            factors
            and product.op in loop.regions[0].ops
            and (factors[2] is own and product is new if term is new else literal(factors[2]) == 0)
            and all(uses[value] == 1 for value in (own, new, term, product))
        ):
            yield result, term
