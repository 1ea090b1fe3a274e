"""Hoists launch-invariant float64 arithmetic out of a kernel, into a prologue for the host.

So `x[i] * (dt * dt / 2)` costs a thread one float32 product, and still has the answer that Python
gives.
"""

from __future__ import annotations

from collections.abc import Sequence

from wootz import dtypes
from wootz.dtypes import float32, float64, int64
from wootz.ir import ops
from wootz.ir.analyses.invariance import Invariants, inputs_of
from wootz.ir.builder import Builder
from wootz.ir.core import Constant, Function, Op, Region, Role, Value, constant
from wootz.ir.rewriter import substitute
from wootz.ir.types import Pointer, Space, dtype_of
from wootz.passes.dead_code import remove_dead_code

_REPORTS = (ops.check, ops.report)
"""These send their operands to the host as bits, and so need no arithmetic on doubles."""


def round_parameters(function: Function) -> Function:
    """Make float32 those `PYTHON_FLOAT` parameters that are only ever rounded to it, in place.

    The launch then rounds them, which is all that most kernels need of a prologue.

    Requires: no dead code. Ensures: a `PYTHON_FLOAT` is a float64 only if some use needs that.
    """
    users: dict[Value, list[Op]] = {p: [] for p in function.having(Role.PYTHON_FLOAT)}
    for op in function.body.walk() if users else ():
        for value in _used_by(op):
            if value in users:
                users[value].append(op)
    new: dict[Value, Value] = {}
    for parameter, own in users.items():
        if all(op.kind is ops.convert and op.result.type is float32 for op in own):
            single = Value(float32, parameter.name)
            new |= dict.fromkeys([parameter, *(op.result for op in own)], single)
    return _replaced(function, new)


def hoist_doubles(function: Function, limit: int) -> tuple[Function, Function | None]:
    """Also gives the prologue, if there is work for one. It takes the kernel's parameters and a
    pointer, at which it stores a word for each parameter that the kernel has gained.

    Requires: a kernel with no dead code. Ensures, in place, unless that takes it past `limit`
    parameters: no operation on invariant doubles alone; a parameter is a float64 only where it
    meets a thread's own double; an invariant double is reported as an int64 of its bits.
    """
    if not any(value.type is float64 for value in function.body.uses()):
        return function, None
    most = limit - len(function.parameters)
    invariants = Invariants(set(function.parameters))
    _report_bits(function, invariants)
    hoisted = [value for value in frontier(function, invariants) if value.op][:most]
    prologue = _prologue(function, hoisted) if hoisted else None
    gained = {value: Value(value.type, value.name) for value in hoisted}
    function.add_parameters(Role.HOISTED, list(gained.values()))
    used = set(_replaced(function, gained).body.uses())
    unused = (p for p in function.parameters if p.type is float64 and p not in used)
    function.replace_parameters({p: Value(int64, p.name) for p in unused})
    return function, prologue


def frontier(function: Function, invariants: Invariants) -> list[Value]:
    """The invariants that are doubles or are made from one, and that threads compute with."""

    def is_hoisted(value: Value) -> bool:
        has_double = any(v.type is float64 for v in (value, *inputs_of(value)))
        return has_double and not isinstance(value, Constant) and value in invariants

    used: list[Value] = []
    for op in function.body.walk():
        if op.kind is ops.if_:
            kept = (arms for result, *arms in ops.merged(op) if not is_hoisted(result))
            used += [*op.operands, *(value for arms in kept for value in arms)]
        elif op.kind in _REPORTS:
            used += [value for value in op.operands if value.type is not float64]
        elif not (op.results and all(map(is_hoisted, op.results))):
            used += _used_by(op)
    return list(filter(is_hoisted, dict.fromkeys(used)))


def recompute(b: Builder, wanted: Sequence[Value], known: dict[Value, Value]) -> list[Value]:
    """Build invariants again, from the `known` stand-ins for parameters. No arithmetic can trap, so
    both arms of a branch are worked out.
    """
    pending = list(wanted[::-1])
    while pending:
        value = pending[-1]
        if missing := [v for v in inputs_of(value) if v.op and v not in known]:
            pending += missing
        elif (op := pending.pop().op) and value not in known:
            b.span, inputs = op.span, [known.get(v, v) for v in inputs_of(value)]
            if op.kind is ops.if_:
                known[value] = b(ops.select, *inputs) if len(inputs) > 1 else inputs[0]
            else:
                copy = b.append(op.kind, inputs, [v.type for v in op.results], op.attributes)
                known.update(zip(op.results, copy.results, strict=True))
    return [known[value] for value in wanted]


def _used_by(op: Op) -> list[Value]:
    return [*op.operands, *(value for region in op.regions for value in region.results)]


def _replaced(function: Function, new: dict[Value, Value]) -> Function:
    if not new:
        return function
    function.replace_parameters(new)
    substitute(function.body, new)
    return remove_dead_code(function)


def _report_bits(function: Function, invariants: Invariants) -> None:
    for region in list(function.body.nested()):
        b = Builder(Region())
        for op in region.ops:
            for k, value in enumerate(op.operands if op.kind in _REPORTS else ()):
                if value.type is float64 and value in invariants:
                    op.operands[k] = b.bitcast(value, int64)
            b.region.ops.append(op)
        region.ops = b.region.ops


def _prologue(function: Function, hoisted: Sequence[Value]) -> Function:
    words = Value(Pointer(Space.DEVICE, int64), "words")
    b = Builder(Region(function.parameters))
    prologue = Function("prologue", b.region, function.signature)
    prologue.add_parameters(Role.RESULTS, [words])
    for position, value in enumerate(recompute(b, hoisted, {})):
        dtype = dtype_of(value.type)
        if dtype.is_float:
            value = b.bitcast(value, dtypes.integer(dtype.bits, signed=False))
        b.effect(ops.store, words, constant(int64, position), b.convert(value, int64))
    return prologue
