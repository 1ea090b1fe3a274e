"""Checks that a function is well formed.

Three faults need no rule here, because the IR cannot spell them: a trap, a jump, and a pointer
without an address space. The typing rules in `ops.py` keep a pointer in its space.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from weakref import WeakSet

from wootz.dtypes import DType
from wootz.errors import InternalError
from wootz.ir import derivatives, ops
from wootz.ir.core import Constant, Effect, Function, Op, Region, Value, literal
from wootz.ir.module import Module, named_in
from wootz.ir.printer import function_text
from wootz.ir.types import Pointer, Type, scalar_of

_WITH_REGIONS = (ops.if_, *ops.LOOPS, *derivatives.REQUESTS)
_TYPE = operator.attrgetter("type")

_well_typed: set[tuple[object, ...]] = set()
"""The forms of arithmetic that have passed. Its typing rules look at nothing but types."""

_sound_callees: WeakSet[Function] = WeakSet()
"""Callers share them, so no pass changes one in place."""


class _Malformed(Exception):
    pass


def verify(function: Function, stage: str = "the IR") -> None:
    """Raise `InternalError`, naming `stage`, at the first rule that its module breaks."""
    try:
        members = [function]
        for member in members:
            _check_signature(member)
            (verifier := _Verifier()).region(member.body)
            for callee in named_in(member) if verifier.has_calls else ():
                if callee not in _sound_callees:
                    _check_callee(callee, member)
                    members += [callee] * (callee not in members)
        _sound_callees.update(members[1:])
    except _Malformed as problem:
        raise InternalError(stage, str(problem), function_text(function)) from None


def _check_signature(function: Function) -> None:
    signature = function.signature
    extents = (v for array in signature.arrays.values() for axis in array.axes for v in axis)
    named = {*signature.roles, *signature.arrays, *(v for v in extents if literal(v) is None)}
    if not named.issubset(function.parameters):
        raise _Malformed("the signature names what is not a parameter")
    ranks = [signature.role_of(parameter).rank for parameter in function.parameters]
    if ranks != sorted(ranks):
        raise _Malformed("the parameters are not in the order of their roles")


def _check_callee(callee: Function, caller: Function) -> None:
    """With no pointer among its parameters, all that it can read is its own tables."""
    ends = (*callee.parameters, *callee.body.results)
    if len(callee.body.results) != 1 or any(isinstance(scalar_of(v.type), Pointer) for v in ends):
        raise _Malformed(f"`{callee.name}` is called, so must take numbers and give one")
    if callee.effects & ~Effect.READS:
        raise _Malformed(f"`{callee.name}` is called, so must be pure")
    if caller in Module(callee).functions:
        raise _Malformed(f"`{callee.name}` is recursive")


class _Verifier:
    def __init__(self) -> None:
        self.defined: set[Value] = set()
        self.visible: set[Value] = set()
        self.requested: set[Region] = set()
        self.has_calls = False

    def region(self, region: Region) -> None:
        self.define(region.arguments, None)
        self.block(region)

    def rule(self, region: Region) -> None:
        """Its arguments may be the very values that it captures."""
        self.visible.update(region.arguments)
        self.block(region)

    def block(self, region: Region) -> None:
        """Tests run this after every pass, so it spells out `use` and `define` for arithmetic."""
        own, scopes, visible, defined = list(region.arguments), [], self.visible, self.defined
        for position, op in enumerate(region.ops):
            kind, operands, results = op.kind, op.operands, op.results
            if not visible.issuperset(operands):
                self.use(operands, kind.name)
            own += results
            form = kind.arity and (kind, len(operands), *map(_TYPE, operands + results))
            if form in _well_typed and not op.regions:
                (value,) = results
                if value.op is op and value not in defined:
                    defined.add(value)
                    visible.add(value)
                    continue
            self.type_check(op)
            self.within(op)
            self.define(results, op)
            self.has_calls |= kind is ops.call
            if kind is ops.acquire:
                scopes.append(position)
            if form and len(results) == 1:
                _well_typed.add(form)
        self.use(region.results, "yield")
        for position in scopes:
            _check_released(region.ops[position].result, region.ops[position + 1 :])
        self.visible.difference_update(own)

    def within(self, op: Op) -> None:
        for inner in op.regions:
            if inner not in self.requested:
                self.region(inner)
        if op.kind in derivatives.REQUESTS:  # Several may share their region.
            self.requested.update(op.regions)
        elif op.kind is derivatives.custom:
            _Verifier().rule(op.attributes["rule"])

    def define(self, values: Sequence[Value], op: Op | None) -> None:
        for value in values:
            if value in self.defined or isinstance(value, Constant) or value.op is not op:
                raise _Malformed("a value has two definitions")
            if _is_complex(value.type):
                raise _Malformed("a complex number is not split into its parts")
            self.defined.add(value)
            self.visible.add(value)

    def use(self, values: Sequence[Value], user: str) -> None:
        for value in values:
            if isinstance(value, Constant):
                self.visible.add(value)
            elif value not in self.visible:
                raise _Malformed(f"`{user}` uses a value outside its scope")

    def type_check(self, op: Op) -> None:
        try:
            accepted = op.kind.accepts(op)
        except (AssertionError, IndexError, KeyError, ValueError):
            accepted = False
        if not accepted or (op.regions and op.kind not in _WITH_REGIONS):
            operands, results = (
                ", ".join(str(v.type) for v in vs) for vs in (op.operands, op.results)
            )
            raise _Malformed(f"`{op.kind}` cannot take ({operands}) to ({results})")


def _check_released(scope: Value, rest: Sequence[Op]) -> None:
    if _releases(scope, rest, {0}) != {1}:
        raise _Malformed("a scope is not released exactly once on every path")


def _releases(scope: Value, operations: Sequence[Op], counts: set[int]) -> set[int]:
    """How many times `scope` may have been released after `operations`, given that before them."""
    for op in operations:
        if op.kind is ops.if_:
            counts = {n for arm in op.regions for n in _releases(scope, arm.ops, counts)}
        elif op.regions:
            once = _releases(scope, op.regions[0].ops, counts)
            counts = counts | once | _releases(scope, op.regions[0].ops, once)
        elif op.kind is ops.release and op.operands[0] is scope:
            counts = {n + 1 for n in counts}
        elif scope in op.operands and counts != {0}:
            raise _Malformed(f"`{op.kind}` uses a scope that may have been released")
    return counts


@functools.cache
def _is_complex(type: Type) -> bool:
    return type.kind == "c" if isinstance(type, DType) else _is_complex(type.element)
