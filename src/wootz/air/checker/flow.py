"""Follows pointers forward through a module: to those derived from them, and into calls."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeAlias, TypeVar

from wootz.air.assembly import Assembly, ParsedFunction, ParsedInstruction

T = TypeVar("T")
Local: TypeAlias = tuple[ParsedFunction, str]

# `*%slot` stands for what has been stored at `%slot`.
_STORED = "*"
_DERIVING = (
    *("getelementptr", "bitcast", "phi", "select", "freeze"),
    *("insertelement", "extractelement", "shufflevector", "insertvalue"),
)


def follow(module: Assembly, seeds: Mapping[Local, T]) -> dict[Local, T]:
    """Every value that may point where a seed does, with what is known of that seed."""
    calls: dict[str, list[Local]] = {}
    for caller in module.functions.values() if seeds else ():
        for call in caller.having("call"):
            calls.setdefault(call.callee, []).append((caller, call.result))
    reached, pending = dict(seeds), list(seeds)
    while pending:
        function, name = source = pending.pop()
        found: list[Local] = []
        if name.startswith(_STORED):
            users = function.users.get(name.removeprefix(_STORED), ())
            found += [(function, user.result) for user in users if user.opcode == "load"]
        for user in function.users.get(name, ()):
            found += derived(module, function, user, name)
            if user.opcode == "ret":
                found += calls.pop(function.name, ())
        for local in found:
            if local not in reached:
                reached[local] = reached[source]
                pending.append(local)
    return reached


def derived(
    module: Assembly, function: ParsedFunction, user: ParsedInstruction, value: str
) -> list[Local]:
    """The values that the instruction `user` makes out of the pointer `value`."""
    if user.opcode in _DERIVING:
        return [(function, user.result)]
    if user.opcode == "extractvalue":
        return [(function, user.result)] if _is_used_as_pointer(function, user.result) else []
    if user.opcode == "store" and user.operand(0).value == value:
        return [(function, _STORED + user.operand(1).value)]
    if user.opcode == "call" and (callee := module.functions.get(user.callee)):
        passed = zip(callee.parameters, user.operands, strict=False)
        return [(callee, parameter.value) for parameter, given in passed if given.value == value]
    return []


def _is_used_as_pointer(function: ParsedFunction, name: str) -> bool:
    return any(
        operand.value == name and operand.type.endswith(("*", "ptr"))
        for user in function.users.get(name, ())
        for operand in user.operands
    )
