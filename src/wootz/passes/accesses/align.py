"""Finds how well each access is aligned, so that a GPU can move 16 bytes with one instruction."""

from __future__ import annotations

import math

from wootz.ir import ops
from wootz.ir.analyses.multiples import Multiples
from wootz.ir.core import Function


def align_accesses(function: Function) -> Function:
    """Requires: threads are placed. Ensures, in place: each load and store, of one element or of
    lanes, has the greatest `align` that can be proved.
    """
    multiples = Multiples(function)
    for op in function.body.walk():
        if op.kind in (ops.load, ops.store, ops.load_lanes, ops.store_lanes):
            found = math.gcd(*(multiples[operand] for operand in op.operands[:2]))
            op.attributes["align"] = max(found, op.attributes.get("align", 1))
    return function
