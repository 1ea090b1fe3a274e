"""Finds what a parallel loop's carried values are reductions by, and refuses any that is none."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, NoReturn

from wootz.dtypes import DType
from wootz.errors import CompileError, Note
from wootz.ir import ops
from wootz.ir.analyses.intervals import is_whole
from wootz.ir.analyses.liveness import controls
from wootz.ir.builder import Builder
from wootz.ir.core import Function, Op, OpKind, Region, Value, is_undefined, literal
from wootz.ir.types import dtype_of
from wootz.passes.host import marker
from wootz.passes.host.any_of import any_of
from wootz.passes.host.complex_products import is_complex_product
from wootz.passes.vectorize import identity

_OPERATORS = (ops.add, ops.mul, ops.and_, ops.or_, ops.xor, ops.minimum, ops.maximum)
_OVERWRITTEN = "keeps the value of one iteration, but a batch's iterations run in no order"


class Reduction(NamedTuple):
    """How one carried value accumulates. A complex product takes two, the second `is_imaginary`.

    An integer flag is left alone, or else set to the constant `raised`. Among partial results, that
    is a minimum or a maximum.
    """

    operator: OpKind
    is_imaginary: bool = False
    raised: int | None = None

    def neutral(self, dtype: DType) -> float:
        return 0 if self.is_imaginary else identity(self.operator.name, dtype)

    def apply(self, b: Builder, x: Value, y: Value) -> Value:
        if self.raised is None:
            return b(self.operator, x, y)
        neutral = self.neutral(dtype_of(y.type))
        is_kept = b(ops.or_, b(ops.eq, x, self.raised), b(ops.eq, y, neutral))
        return b(ops.select, is_kept, x, y)


def check_batches(function: Function) -> Function:
    """Requires: no dead code. Ensures: all that a parallel loop carries is a reduction."""
    for op in function.body.walk():
        if marker(op):
            reductions_of(op)
    return function


def reductions_of(loop: Op) -> list[Reduction]:
    """One for each value that `loop` carries."""
    found: list[Reduction] = []
    while len(found) < len(loop.results):
        if is_complex_product(loop, len(found)):
            found += [Reduction(ops.mul), Reduction(ops.mul, is_imaginary=True)]
        elif flag := any_of(loop, len(found)):
            found.append(Reduction(flag.operator))
        else:
            found.append(_Accumulator(loop, len(found)).reduction)
    return found


def combine(
    b: Builder, reductions: Sequence[Reduction], left: Sequence[Value], right: Sequence[Value]
) -> list[Value]:
    """Two sets of partial results as one."""
    totals = [r.apply(b, x, y) for r, x, y in zip(reductions, left, right, strict=True)]
    for imag, reduction in enumerate(reductions):
        if reduction.is_imaginary:
            real = imag - 1
            crossed = b(ops.mul, left[real], right[imag]), b(ops.mul, left[imag], right[real])
            totals[real] = b(ops.sub, totals[real], totals[imag])
            totals[imag] = b(ops.add, *crossed)
    return totals


class _Accumulator:
    """Follows one carried value through the body. `partial` holds it at each step on its way."""

    def __init__(self, loop: Op, position: int) -> None:
        self.loop = loop
        _, argument, following, result = ops.carried(loop)[position]
        self.name = argument.name or following.name or result.name
        self.partial = {argument}
        self.comparisons: set[Value] = set()
        self.found: set[OpKind] = set()
        self.assigned: dict[Value, Op] = {}
        (body,) = loop.regions
        self.visit(body)
        if following not in self.partial:
            self.refuse(_OVERWRITTEN, following.op)
        if sum(map(self.is_tainted, body.results)) > 1:
            self.refuse("passes from one iteration into another variable", None)
        self.reduction = Reduction(next(iter(self.found), ops.add))
        for value, op in self.assigned.items():
            raised = literal(value) if is_whole(value) else None
            if raised is None or self.found or len(self.assigned) > 1:
                self.refuse(_OVERWRITTEN, op)
            self.reduction = Reduction(
                ops.maximum if raised > 0 else ops.minimum, raised=int(raised)
            )

    def refuse(self, why: str, op: Op | None) -> NoReturn:
        span = (op and op.span) or self.loop.span
        header = self.loop.span
        notes = [Note(header, "in this parallel loop")] if header and header != span else []
        what = f"`{self.name}`" if self.name.isidentifier() else "something"
        hint = "only accumulate it, by one of `+ * & | ^ min max`; or use an array, or `range`"
        raise CompileError(f"{what} {why}", span, notes=notes, hint=hint)

    def is_tainted(self, value: Value) -> bool:
        return value in self.partial or value in self.comparisons

    def misread(self, op: Op) -> NoReturn:
        self.refuse("is carried between iterations and read here, so it is no reduction", op)

    def visit(self, region: Region) -> None:
        for op in region.ops:
            if op.regions:
                self.control(op)
            elif any(map(self.is_tainted, op.operands)):
                self.step(op)

    def merge(self, op: Op, result: Value, sources: Sequence[Value]) -> None:
        if any(map(self.is_tainted, sources)):
            for source in sources:
                if literal(source) is not None:
                    self.assigned.setdefault(source, op)
                elif not (source in self.partial or is_undefined(source)):
                    self.refuse(_OVERWRITTEN, op)
            self.partial.add(result)

    def control(self, op: Op) -> None:
        carried = [] if op.kind is ops.if_ else ops.carried(op)
        self.partial.update(
            argument for initial, argument, _, _ in carried if initial in self.partial
        )
        for region in op.regions:
            self.visit(region)
        if any(map(self.is_tainted, controls(op))):
            self.misread(op)
        for initial, _, following, result in carried:
            self.merge(op, result, (initial, following))
        if op.kind is ops.if_:
            for result, *yields in ops.merged(op):
                self.merge(op, result, yields)

    def step(self, op: Op) -> None:
        kind, operands = op.kind, op.operands
        own = [operand in self.partial for operand in operands]
        if kind is ops.select and not self.is_tainted(operands[0]):
            self.merge(op, op.result, operands[1:])
            return
        if kind in (ops.lt, ops.le) and sum(own) == 1:
            self.comparisons.add(op.result)
            return
        if kind is ops.select and (test := operands[0].op) and operands[0] in self.comparisons:
            # Python's `min` and `max` of floats: one of the two values that were compared.
            if set(test.operands) != set(operands[1:]):
                self.misread(test)
            kind = ops.minimum if test.operands == operands[1:] else ops.maximum
        elif kind is ops.sub and own == [True, False]:
            kind = ops.add
        elif kind not in _OPERATORS or sum(map(self.is_tainted, operands)) != 1 or not any(own):
            self.misread(op)
        self.found.add(kind)
        if len(self.found) > 1:
            self.refuse("is accumulated by two different operators, so it is no reduction", op)
        self.partial.add(op.result)
