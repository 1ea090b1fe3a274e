"""Hides from LLVM the indices that go round as a loop goes on, such as `i % 4`.

Its vectorizer treats one as consecutive, behind a test that the loop ends before it wraps. Given
two periods, LLVM 22 tests only the longer, and the other index runs on past its end.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from wootz.ir import ops
from wootz.ir.analyses.graphs import reached
from wootz.ir.core import Function, Op, Value, literal
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import Lanes, dtype_of, is_integer

_ON_BITS = (ops.and_, ops.or_, ops.xor, ops.shr)
_SHORT = 64


def hide_periodic_indices(function: Function) -> Function:
    """Requires: legal IR, where a remainder by a power of two is an `and`. Ensures: in an innermost
    loop, each step by which an index may wrap is `opaque`.
    """
    loops = (op for op in function.body.walk() if op.kind is ops.loop and _may_be_innermost(op))
    hidden = {op for loop in loops for op in _periodic(loop)}
    return _Hider(hidden).function(function) if hidden else function


def _may_be_innermost(loop: Op) -> bool:
    """Whether it will be, once LLVM has unrolled the short loops within."""
    tests = (op.regions[0].results[0].op for op in loop.regions[0].walk() if op.kind is ops.loop)
    bounds = ([literal(side) for side in test.operands] if test else [] for test in tests)
    return all(any(n is not None and abs(n) <= _SHORT for n in sides) for sides in bounds)


def _periodic(loop: Op) -> Iterator[Op]:
    """The steps by which what a loop carries may wrap on its way to an index."""
    (body,), sources, indices = loop.regions, ops.sources(loop), []
    for op in body.walk():
        if op.kind in (ops.load, ops.store):
            indices.append(op.operands[1])
        else:
            sources |= ops.sources(op) if op.regions else dict.fromkeys(op.results, op.operands)
    users = defaultdict(list)
    for value, own in sources.items():
        for source in own:
            users[source].append(value)
    on_the_way = reached(users, body.arguments) & reached(sources, indices)
    return (value.op for value in on_the_way if value.op and _may_wrap(value.op))


def _may_wrap(op: Op) -> bool:
    if op.kind not in (*_ON_BITS, ops.convert):
        return False
    source, type = op.operands[0].type, op.result.type
    is_scalar = is_integer(source) and is_integer(type) and not isinstance(type, Lanes)
    return is_scalar and (op.kind is not ops.convert or dtype_of(source).bits < 32)


class _Hider(Rewriter):
    def __init__(self, hidden: set[Op]) -> None:
        super().__init__()
        self.hidden = hidden

    def rewrite(self, op: Op) -> Sequence[Value]:
        results = super().rewrite(op)
        return [self.b(ops.opaque, *results)] if op in self.hidden else results
