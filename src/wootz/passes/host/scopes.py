"""Gives every allocation a scope that frees it.

A scope is acquired and released in one region. Regions have one way out, and a fault only clears
a flag, so neither `return`, `break` nor `raise` can pass by a release; the verifier checks that.
"""

from __future__ import annotations

from collections.abc import Sequence

from wootz.dtypes import int64
from wootz.ir import ops
from wootz.ir.core import Function, Op, Region, Role, Value
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import Pointer, Space
from wootz.native import activation

_SCOPE = Pointer(Space.THREAD, int64)


def scope_allocations(function: Function) -> Function:
    """Requires: the function yields the pointers that outlive it. Ensures: it yields nothing,
    and every `heap` names its scope.
    """
    scoper = _Scoper()
    b = scoper.b
    b.region.arguments = list(function.parameters)
    if not _allocates(function.body):
        scoper.run(function.body.ops)
        return function.with_body(b.region)
    scope = scoper.open()
    returned = scoper.region(function.body, function.parameters)
    (record,) = function.having(Role.ACTIVATION)
    kept = b(ops.alias, record, type=record.type, offset=8 * activation.KEPT)
    scoper.close(scope, returned, kept)
    return function.with_body(b.region)


def _allocates(region: Region) -> bool:
    """Whether `region` makes arrays that no loop within it frees."""
    for op in region.ops:
        passes_them_on = op.kind is ops.if_ or _on_heap(op.results)
        if op.kind is ops.heap or (passes_them_on and any(map(_allocates, op.regions))):
            return True
    return False


def _on_heap(values: Sequence[Value]) -> list[Value]:
    return [v for v in values if isinstance(v.type, Pointer) and v.type.space is Space.DEVICE]


class _Scoper(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.scopes: list[Value] = []

    def open(self) -> Value:
        self.scopes.append(self.b(ops.acquire, type=_SCOPE))
        return self.scopes[-1]

    def collect(self, scope: Value, survivors: Sequence[Value]) -> None:
        self.b.effect(ops.collect, scope, *_on_heap(survivors))

    def close(self, scope: Value, survivors: Sequence[Value], heir: Value) -> None:
        self.collect(scope, survivors)
        self.b.effect(ops.release, self.scopes.pop(), heir)

    def rewrite(self, op: Op) -> Sequence[Value]:
        b, operands = self.b, self.all(op.operands)
        if op.kind is ops.heap:
            return self.copy(op, [*operands, self.scopes[-1]])
        if op.kind is ops.if_ or not op.regions or not _allocates(op.regions[0]):
            return self.copy(op, operands)
        # An array that a loop carries outlives its iteration, so then one scope serves them all.
        shared = self.open() if _on_heap(op.results) else None

        def body(*arguments: Value) -> list[Value]:
            scope = shared or self.open()
            results = self.region(op.regions[0], arguments)
            if shared:
                self.collect(scope, results)
            else:
                self.close(scope, [], scope)
            return results

        if op.kind is ops.loop:
            results = b.loop(operands, body)
        else:
            results = b.for_(operands[:3], operands[3:], body, **op.attributes)
        if shared:
            self.close(shared, results, self.scopes[-2])
        return results
