"""Rules on address spaces. AIR has no generic space: 0 is a thread's own memory.

A cast to space 0 is harmless until memory is reached through it, which may be several
instructions or calls later, so each such cast is followed to its uses.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from wootz.air import abi, syntax
from wootz.air.assembly import Assembly, ParsedFunction, ParsedInstruction
from wootz.air.checker import rules
from wootz.air.checker.flow import Local, derived, follow
from wootz.air.checker.rules import Breach, Breaches

_ADDRESS_OPERAND = {"load": 1, "store": 1, "atomicrmw": 0, "cmpxchg": 0}
_CONSTANT_CAST = re.compile(r"\baddrspacecast\s*\(")


class _Cast(NamedTuple):
    """A pointer's move from one address space to another, at a position in the text."""

    source: int
    target: int
    position: int


def lost_spaces(module: Assembly) -> Breaches:
    if "addrspacecast" not in module.text and "inttoptr" not in module.text:
        return
    seeds: dict[Local, _Cast] = {}
    uses: list[tuple[ParsedFunction, ParsedInstruction, str, _Cast]] = []
    for function in module.functions.values():
        for instruction in function.instructions:
            for value, cast in _casts(function, instruction):
                if cast.source and cast.target and cast.source != cast.target:
                    yield _crossing(function, instruction, cast.source, cast.target)
                elif cast.source and not cast.target and value == instruction.result:
                    seeds[function, value] = cast
                elif cast.source and not cast.target:
                    seeds |= dict.fromkeys(derived(module, function, instruction, value), cast)
                    uses.append((function, instruction, value, cast))
    for (function, name), cast in follow(module, seeds).items():
        users = dict.fromkeys(function.users.get(name, ()))
        uses += [(function, user, name, cast) for user in users]
    for function, user, value, cast in uses:
        yield from _use(module, function, user, value, cast)


def _casts(function: ParsedFunction, instruction: ParsedInstruction) -> Iterator[tuple[str, _Cast]]:
    """The casts that an instruction is or holds, each with the value that it gives."""
    if instruction.opcode in ("addrspacecast", "inttoptr"):
        source = _space_of_origin(function, instruction)
        target = syntax.space(instruction.type) or 0
        yield instruction.result, _Cast(source, target, instruction.position)
    text = instruction.text
    if match := _CONSTANT_CAST.search(text):
        end = syntax.closing(text, match.end() - 1)
        before, _, after = text[match.end() : end - 1].rpartition(" to ")
        source, target = syntax.space(syntax.operand(before).type) or 0, syntax.space(after) or 0
        holders = [o.value for o in instruction.operands if text[match.start() : end] in o.value]
        yield holders[0] if holders else text, _Cast(source, target, instruction.position)


def _space_of_origin(function: ParsedFunction, cast: ParsedInstruction) -> int:
    """The space of the pointer that a cast starts from, seen through integer arithmetic."""
    step: ParsedInstruction | None = cast
    for _ in range(16):
        if step is None or step.opcode not in ("inttoptr", "add", "sub", "and", "or"):
            break
        inputs = [function.definitions.get(name) for name in step.uses]
        pointers = [i for i in inputs if i and i.opcode == "ptrtoint"]
        if len(pointers) > 1 or (step.opcode == "sub" and inputs[1:] == pointers != []):
            return 0  # A distance between two pointers is not an address.
        step = pointers[0] if pointers else next(filter(None, inputs), None)
    if step is None or step.opcode not in ("addrspacecast", "ptrtoint"):
        return 0
    return syntax.space(step.operand(0).type) or 0


def _use(
    module: Assembly, function: ParsedFunction, user: ParsedInstruction, value: str, cast: _Cast
) -> Breaches:
    """Judge one use of a pointer that `cast` brought to space 0."""
    pointer = (
        f"a {_name(cast.source)} pointer that was cast to address space 0 "
        f"on line {module.line(cast.position)}"
    )
    if user.opcode in _ADDRESS_OPERAND:
        if user.operand(_ADDRESS_OPERAND[user.opcode]).value == value:
            yield Breach(rules.LOST_SPACE, function, user, f"`{user.opcode}` uses {pointer}")
    elif user.opcode == "call":
        callee = module.functions.get(user.callee)
        inert = user.callee.startswith(("@llvm.dbg.", "@llvm.lifetime.")) or "token" in user.type
        if not (inert or (callee and callee.blocks)):
            cause = f"`{syntax.readable(user.callee)}` is given {pointer}"
            yield Breach(rules.LOST_SPACE, function, user, cause)
    elif user.opcode == "addrspacecast":
        if (target := syntax.space(user.type)) and target != cast.source:
            yield _crossing(function, user, cast.source, target)
    elif user.opcode == "icmp" and re.search(r"\bnull\b", user.text):
        definition = function.definitions.get(value)
        if definition and definition.opcode == "select":
            cause = f"null is compared with a `select` of {pointer}"
            yield Breach(rules.NULL_TEST, function, user, cause)


def _crossing(
    function: ParsedFunction, place: ParsedInstruction, source: int, target: int
) -> Breach:
    cause = f"a {_name(source)} pointer is cast to a {_name(target)} pointer"
    return Breach(rules.CROSS_SPACE, function, place, cause)


def _name(space: int) -> str:
    return abi.SPACE_NAMES.get(space, f"space-{space}")
