"""Chooses between calling the library's routines and inlining them.

LLVM's time grows with the code that it is given, and a maths routine is up to 550 operations for
each width of vector. A call costs little beside that much work, but it spills the caller's vector
registers and reloads the routine's constants. So a routine is called only if its copies would be
large.

The choice cannot change a result: until multiply-adds have been fused, every routine is a call.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from wootz.dtypes import DType
from wootz.ir import ops
from wootz.ir.core import Function, Op, OpKind, Value
from wootz.ir.module import callee_of, size_of
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import dtype_of
from wootz.passes import RoutineLookup
from wootz.passes.arithmetic.legalize import computed_in, is_routine
from wootz.passes.dead_code import remove_dead_code

_FEW_USES = 2
_SMALL = 16
"""Operations that take no longer to compile than the spills around a call."""


def outline_routines(function: Function, library: RoutineLookup, budget: int) -> Function:
    """Requires: maths functions are still operations. Ensures, in place: `outlined` is set on each
    use of a routine whose further copies would be more than `budget` operations.

    It counts the source's uses, so it runs before tasks, tiles and loops are split or copied.
    """
    uses: defaultdict[tuple[OpKind, DType], list[Op]] = defaultdict(list)
    for op in function.body.walk():
        if op.kind.reference and is_routine(op.kind, dtype := dtype_of(op.operands[0].type)):
            uses[op.kind, computed_in(op.kind, dtype)].append(op)
    for (kind, dtype), users in uses.items():
        if len(users) > _FEW_USES:
            size = size_of(library(kind.name, *[dtype] * kind.arity))
            if size > _SMALL and size * (len(users) - 1) > budget:
                for op in users:
                    op.attributes = op.attributes | {"outlined": True}
    return function


def inline_calls(function: Function) -> Function:
    """Requires: no recursion. Ensures: every `call` that is left is `outlined`."""
    if not any(map(_is_inlined, function.body.walk())):
        return function
    return remove_dead_code(_Inliner().function(function))


def _is_inlined(op: Op) -> bool:
    return op.kind is ops.call and not op.attributes.get("outlined")


class _Inliner(Rewriter):
    def rewrite(self, op: Op) -> Sequence[Value]:
        if not _is_inlined(op):
            return super().rewrite(op)
        return _Inliner(self.b).region(callee_of(op).body, self.all(op.operands))
