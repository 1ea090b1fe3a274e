"""Floating-point contraction: fuses multiplications into the additions that use them.

Choosing here, and not in each back end, makes a kernel round alike in a vector's lanes, in its
tail and on every device that has the instruction.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Sequence

from wootz.dtypes import DType
from wootz.ir import ops
from wootz.ir.core import Function, Op, Value
from wootz.ir.module import callee_of
from wootz.ir.rewriter import Rewriter
from wootz.passes.dead_code import remove_dead_code


def fuse_multiply_add(function: Function) -> Function:
    """Requires: no dead code. Ensures: a product is fused into all its uses or into none, so that
    its rounding error is one number.

    The library's exact arithmetic depends on that. Each function of the module is fused by itself,
    so a routine rounds alike whether or not it is inlined afterwards.
    """
    users: defaultdict[Value, list[Op]] = defaultdict(list)
    products = []
    for op in function.body.walk():
        for value in (*op.operands, *(v for region in op.regions for v in region.results)):
            users[value].append(op)
        if op.kind is ops.mul and isinstance(type := op.result.type, DType) and type.is_float:
            products.append(op.result)
    fused: dict[Op, Value] = {}
    for product in products:
        sums = users[product]
        is_only_added = product not in function.body.results and len(set(sums)) == len(sums)
        if is_only_added and all(op.kind in (ops.add, ops.sub) and op not in fused for op in sums):
            fused.update(dict.fromkeys(sums, product))
    return _Fuser(fused).function(function) if fused or function.body.has(ops.call) else function


@functools.lru_cache(256)
def _fused_callee(callee: Function) -> Function:
    return remove_dead_code(fuse_multiply_add(callee))


class _Fuser(Rewriter):
    def __init__(self, fused: dict[Op, Value]) -> None:
        super().__init__()
        self.fused = fused

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.kind is ops.call:
            attributes = op.attributes | {"callee": _fused_callee(callee_of(op))}
            return [self.b(ops.call, *self.all(op.operands), type=op.result.type, **attributes)]
        product = self.fused.get(op)
        if not (product and product.op):
            return super().rewrite(op)
        is_first = op.operands[0] is product
        x, y, z = self.all([*product.op.operands, op.operands[is_first]])
        if op.kind is ops.sub:
            y, z = (y, self.b(ops.neg, z)) if is_first else (self.b(ops.neg, y), z)
        return [self.b(ops.fma, x, y, z)]
