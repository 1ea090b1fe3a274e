"""Copies IR through a builder. A pass overrides `rewrite` for the operations that it changes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from wootz.ir import ops
from wootz.ir.builder import Builder
from wootz.ir.core import Constant, Function, Op, Region, Value


class Rewriter:
    """`values` maps each old value to its new one. A value that is not there stands for itself."""

    def __init__(self, builder: Builder | None = None) -> None:
        self.b = builder or Builder(Region())
        self.values: dict[Value, Value] = {}

    def __getitem__(self, old: Value) -> Value:
        return self.values.get(old, old)

    def all(self, olds: Iterable[Value]) -> list[Value]:
        get = self.values.get
        return [get(old, old) for old in olds]

    def function(self, function: Function) -> Function:
        body = self.b.region
        body.arguments = list(function.parameters)
        body.results = self.region(function.body, function.parameters)
        return function.with_body(body)

    def region(self, region: Region, arguments: Sequence[Value] = ()) -> list[Value]:
        """Rewrite `region` in line, and give what it yields."""
        self.bind(region.arguments, arguments)
        self.run(region.ops)
        return self.all(region.results)

    def run(self, operations: Iterable[Op]) -> None:
        for op in operations:
            # Library code has no position of its own, and so takes that of its use.
            self.b.span = op.span or self.b.span
            self.bind(op.results, self.rewrite(op))

    def bind(self, olds: Sequence[Value], news: Sequence[Value]) -> None:
        for old, new in zip(olds, news, strict=True):
            self.values[old] = new
            if old.name and not new.name and not isinstance(new, Constant):
                new.name = old.name

    def rewrite(self, op: Op) -> Sequence[Value]:
        """The new results of `op`."""
        return self.copy(op, self.all(op.operands))

    def copy(self, op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        """`op` on other operands, with its regions rewritten."""
        b, kind = self.b, op.kind
        if not op.regions:
            if len(op.results) > 1:
                return b.append(kind, operands, [v.type for v in op.results], op.attributes).results
            if op.results:
                return [b(kind, *operands, type=op.results[0].type, **op.attributes)]
            b.effect(kind, *operands, **op.attributes)
            return []
        if kind is ops.if_:
            then, otherwise = op.regions
            return b.if_(operands[0], lambda: self.region(then), lambda: self.region(otherwise))

        def body(*arguments: Value) -> list[Value]:
            return self.region(op.regions[0], arguments)

        if kind is ops.loop:
            return b.loop(operands, body)
        return b.for_(operands[:3], operands[3:], body, **op.attributes)


def substitute(body: Region, new: Mapping[Value, Value]) -> None:
    """Use the `new` values in place of the old ones, throughout `body`."""
    for region in body.nested():
        for values in (region.results, *(op.operands for op in region.ops)):
            values[:] = [new.get(value, value) for value in values]
