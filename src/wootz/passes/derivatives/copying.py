"""What the transformations here share in copying code."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from wootz.ir import derivatives, ops
from wootz.ir.builder import Body, Builder
from wootz.ir.core import Op, Region, Value
from wootz.ir.rewriter import Rewriter, substitute


class Copier(Rewriter):
    """A rewriter that can also copy `custom`, which has several results and no region."""

    def copy(self, op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        if op.kind is derivatives.custom:
            types = [result.type for result in op.results]
            return self.b.append(op.kind, operands, types, op.attributes).results
        return super().copy(op, operands)

    def looped(self, op: Op, operands: Sequence[Value], body: Body) -> Sequence[Value]:
        """A loop of the same kind as `op`, which may carry more."""
        if op.kind is ops.loop:
            return self.b.loop(operands, body)
        return self.b.for_(operands[:3], operands[3:], body, **op.attributes)

    def apart(self, region: Region) -> Region:
        """A rewritten copy of `region` that belongs to no operation."""
        fresh = Region([Value(argument.type, argument.name) for argument in region.arguments])
        with self.b.inside(fresh):
            fresh.results = self.region(region, fresh.arguments)
        return fresh


@contextlib.contextmanager
def inserted_before(body: Region, op: Op) -> Iterator[Builder]:
    """A builder whose work goes just before `op`, which is somewhere in `body`."""
    b = Builder(Region())
    b.span = op.span
    yield b
    around = next(region.ops for region in _regions(body) if op in region.ops)
    around[around.index(op) : around.index(op)] = b.region.ops


def replace(body: Region, op: Op, results: Sequence[Value]) -> None:
    """Take `op` out of `body`, and use other `results` in place of its own."""
    for region in _regions(body):
        region.ops = [other for other in region.ops if other is not op]
    substitute(body, dict(zip(op.results, results, strict=True)))


def _regions(body: Region) -> list[Region]:
    return [body, *(region for op in body.walk() for region in op.regions)]


def applied(b: Builder, region: Region, leading: Sequence[Value]) -> Region:
    """A copy of `region` that has been given its first arguments, and takes the others."""
    rest = Region(region.arguments[len(leading) :])
    rest.ops, rest.results = region.ops, region.results
    copier = Copier(b)
    copier.bind(region.arguments[: len(leading)], leading)
    return copier.apart(rest)
