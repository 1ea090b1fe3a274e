"""Rules on control flow: every path must reach a `ret`, having ended what it began."""

from __future__ import annotations

from collections import deque

from wootz.air.assembly import Assembly, ParsedFunction, ParsedInstruction
from wootz.air.checker import rules
from wootz.air.checker.rules import Breach, Breaches
from wootz.air.syntax import readable


def dead_ends(module: Assembly) -> Breaches:
    """Report `unreachable`, and the calls that never come back. Traps have a rule of their own."""
    endless = {
        function.name: function
        for function in module.functions.values()
        if module.has_attribute(function.attributes, "noreturn")
        or (function.blocks and not function.having("ret"))
    }
    called = set()
    for function in module.functions.values():
        for instruction in function.having("unreachable", "call"):
            if instruction.opcode == "unreachable":
                cause = "a block ends in `unreachable`"
                yield Breach(rules.UNREACHABLE, function, instruction, cause)
                continue
            callee = instruction.callee
            called.add(callee)
            marked = module.has_attribute(instruction.call_attributes, "noreturn")
            if (marked or callee in endless) and not callee.startswith("@llvm."):
                cause = f"the call of `{readable(callee)}` never returns"
                yield Breach(rules.NO_RETURN, function, instruction, cause)
    for name, function in endless.items():
        # One that ends in `unreachable` has been reported there.
        if function.blocks and name not in called and not function.having("unreachable"):
            yield Breach(rules.NO_RETURN, None, function, f"`{readable(name)}` never returns")


def unended_tokens(module: Assembly) -> Breaches:
    """Report each call like `gc_preserve_begin` whose token some path does not end."""
    if "token" not in module.text:
        return
    for function in module.functions.values():
        for begin, leak in _leaks(function).items():
            how = "begins it again" if leak is begin else "returns"
            cause = (
                f"a path {how} on line {module.line(leak.position)} without ending the "
                f"token of `{readable(begin.callee)}`"
            )
            yield Breach(rules.UNENDED_TOKEN, function, begin, cause)


def _begins_region(instruction: ParsedInstruction) -> bool:
    return (
        instruction.opcode == "call"
        and instruction.result != ""
        and instruction.type.startswith("token")
        and any(word in instruction.callee for word in ("begin", "start", "enter"))
    )


def _leaks(function: ParsedFunction) -> dict[ParsedInstruction, ParsedInstruction]:
    """For each call whose token leaks, where a path returns or comes back with it still open.

    A forward data flow: the state is the set of tokens that may be open, as the bits of a number.
    """
    begins = list(filter(_begins_region, function.instructions))
    bits = {begin.result: 1 << number for number, begin in enumerate(begins)}
    leaks: dict[ParsedInstruction, ParsedInstruction] = {}
    on_entry = dict.fromkeys(function.blocks, 0)
    pending = deque(function.blocks if begins else ())
    reported = 0
    while pending:
        block = function.blocks[label := pending.popleft()]
        live = on_entry[label]
        for instruction in block:
            own = bits.get(instruction.result, 0)
            leaked = live & ~reported & (live if instruction.opcode == "ret" else own)
            reported |= leaked
            while leaked:
                number = leaked.bit_length() - 1
                leaks[begins[number]] = instruction
                leaked ^= 1 << number
            for name in instruction.uses if instruction.opcode == "call" else ():
                live &= ~bits.get(name, 0)
            live |= own
        for target in block[-1].successors:
            if live & ~on_entry[target]:
                on_entry[target] |= live
                pending.append(target)
    return leaks
