"""Tests of whether integer arithmetic is exact, which is to say that it does not wrap."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from wootz.ir import ops
from wootz.ir.core import OpKind
from wootz.ir.types import dtype_of

TESTED: dict[OpKind, OpKind] = {}
"""For each test: the operation that it is about."""

MODULAR = (ops.add, ops.sub, ops.mul, ops.neg, ops.and_, ops.or_, ops.xor, ops.not_, ops.select)
"""The low bits of these results depend only on the low bits of the operands."""


def _test(kind: OpKind, exact: Callable[[int, int], int]) -> OpKind:
    def reference(a: Any, b: Any) -> bool:
        limits = np.iinfo(a.dtype)
        return bool(limits.min <= exact(int(a), int(b)) <= limits.max)

    test = ops.define(
        f"{kind}_fits",
        lambda op: ops.lt.accepts(op) and dtype_of(op.operands[0].type).is_integer,
        result=ops.lt.result,
        elementwise=True,
        commutes=kind.commutes,
        reference=reference,
        arity=2,
        takes=ops.INTEGERS,
    )
    TESTED[test] = kind
    return test


add_fits = _test(ops.add, operator.add)
sub_fits = _test(ops.sub, operator.sub)
mul_fits = _test(ops.mul, operator.mul)
shl_fits = _test(ops.shl, lambda a, count: a << (count if 0 <= count < 64 else 64))
