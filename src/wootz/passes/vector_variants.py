"""Offers LLVM's loop vectorizer a vector variant of each routine that a serial loop calls.

A call would otherwise keep the loop scalar. It is OpenMP's `declare simd`.
"""

from __future__ import annotations

from wootz.dtypes import DType
from wootz.ir import ops
from wootz.ir.core import Function
from wootz.ir.module import callee_of, calls_in
from wootz.ir.types import Lanes, dtype_of
from wootz.passes.vectorize import vector_variant

_PREFERRED_SIZE = 32
"""On many CPUs that have wider registers, LLVM uses no more bytes of them."""


def offer_vector_variants(function: Function, register_size: int) -> Function:
    """Requires: safepoints are in. Ensures, in place: each call in an innermost loop that LLVM may
    vectorize has a `variant`, of as many lanes as LLVM would take.
    """
    calls = calls_in(function)
    if not calls or any(isinstance(call.result.type, Lanes) for call in calls):
        return function
    for loop in (op for op in function.body.walk() if op.kind is ops.loop):
        (body,) = loop.regions
        if body.has(ops.loop, ops.safepoint):
            continue
        loaded = (op.result for op in body.walk() if op.kind is ops.load)
        stored = (op.operands[2] for op in body.walk() if op.kind is ops.store)
        sizes = [v.type.itemsize for v in (*loaded, *stored) if isinstance(v.type, DType)]
        for call in (op for op in body.walk() if op.kind is ops.call):
            widest = max([dtype_of(call.result.type).itemsize, *sizes])
            width = min(register_size, _PREFERRED_SIZE) // widest
            call.attributes = call.attributes | {"variant": vector_variant(callee_of(call), width)}
    return function
