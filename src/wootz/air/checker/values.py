"""Rules on single instructions and the types of their values."""

from __future__ import annotations

import re

from wootz.air import syntax
from wootz.air.assembly import Assembly, ParsedFunction, ParsedInstruction
from wootz.air.checker import rules
from wootz.air.checker.rules import Breach, Breaches

_WIDE = re.compile(r'(?<![-\w$.%@!"\\])(?:double|i128|fp128)(?![-\w$.])')
_MOST_POINTER_PHIS = 63


def wide_types(module: Assembly) -> Breaches:
    """Report the first use in each function, since one such value begets many."""
    if not any(word in module.text for word in ("double", "i128", "fp128")):
        return
    search = module.type_search(_WIDE)
    for variable in module.variables:
        if wide := search(variable.contents.type):
            cause = f"`{syntax.readable(variable.name)}` holds `{wide}`"
            yield Breach(rules.WIDE_TYPE, None, variable, cause)
    for function in module.functions.values():
        if not function.blocks:
            continue
        signature = " ".join([function.result, *(type for type, _ in function.parameters)])
        places: list[tuple[ParsedInstruction | ParsedFunction, str]] = [
            (i, i.text) for i in function.instructions if not _only_logs(function, i)
        ]
        for place, text in [*places, (function, signature)]:
            if wide := search(text):
                yield Breach(rules.WIDE_TYPE, function, place, f"`{wide}` is used")
                break


def _only_logs(function: ParsedFunction, instruction: ParsedInstruction) -> bool:
    """Whether it logs, or widens a float to be logged: the one use that `double` has."""
    users = [instruction]
    if instruction.opcode == "fpext":
        users = function.users.get(instruction.result, users)
    return all(user.opcode == "call" and "os_log" in user.callee for user in users)


def memory_accesses(module: Assembly) -> Breaches:
    for function in module.functions.values():
        for instruction in function.instructions:
            opcode, text = instruction.opcode, instruction.text
            if opcode in ("atomicrmw", "cmpxchg", "fence"):
                yield Breach(rules.LLVM_ATOMIC, function, instruction, f"`{opcode}` is used")
            elif opcode in ("load", "store"):
                if text.startswith("atomic "):
                    cause = f"`{opcode} atomic` is used"
                    yield Breach(rules.LLVM_ATOMIC, function, instruction, cause)
                if "i1" in text and instruction.type == "i1":
                    cause = f"`{opcode}` moves an `i1`"
                    yield Breach(rules.BIT_IN_MEMORY, function, instruction, cause)
            elif opcode == "getelementptr" and _counts_bytes(instruction):
                base = function.definitions.get(instruction.operand(1).value)
                if base and base.opcode == opcode and _counts_bytes(base):
                    cause = "an `i8` `getelementptr` is based on another"
                    yield Breach(rules.BYTE_OFFSETS, function, instruction, cause)
        sources = (i.operand(0).value for i in function.having("extractvalue"))
        for load in dict.fromkeys(map(function.definitions.get, sources)):
            if load and load.opcode == "load":
                cause = "a whole aggregate is loaded and then taken apart"
                yield Breach(rules.AGGREGATE_LOAD, function, load, cause)


def _counts_bytes(address: ParsedInstruction) -> bool:
    return "i8," in address.text and address.type == "i8"


def phis(module: Assembly) -> Breaches:
    for function in module.functions.values():
        for block in function.blocks.values():
            pointers = 0
            for phi in block:
                if phi.opcode != "phi":
                    break
                type = phi.type
                if syntax.space(type) is None:
                    if type.startswith(("{", "<{", "%")):
                        yield Breach(rules.STRUCT_PHI, function, phi, "a phi merges structs")
                    continue
                if re.search(r"\[ ?(undef|poison) ?,", phi.text):
                    cause = "a phi of pointers has an undefined input"
                    yield Breach(rules.UNDEF_POINTER, function, phi, cause)
                pointers += 1
                if pointers == _MOST_POINTER_PHIS + 1:
                    cause = f"a block has more than {_MOST_POINTER_PHIS} phis of pointers"
                    yield Breach(rules.MANY_POINTERS, function, phi, cause)


def constant_expressions(module: Assembly) -> Breaches:
    """Report the first in each function."""
    for function in module.functions.values():
        for instruction in function.instructions:
            if "(" in instruction.text and syntax.constant_expression(instruction.text):
                cause = "an operand is a constant expression"
                yield Breach(rules.CONSTANT_EXPRESSION, function, instruction, cause)
                break
