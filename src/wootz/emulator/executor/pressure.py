"""Estimates register pressure: the most that is live at one place, by backward liveness analysis.

The order of instructions is taken as it stands. Values that all threads of a launch share are left
out, since Apple's GPUs have separate registers for those.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wootz.air import tensors
from wootz.air.syntax import split
from wootz.emulator.msl.assembly import NAME, DataLayout, lanes, leading_type
from wootz.integers import cdiv

_LINE = re.compile(
    rf"^  (?:(%{NAME}) = )?(?:\w*tail )?(\w+) ?"
    r"((?:(?:nuw|nsw|nusw|exact|disjoint|nneg|samesign|inbounds|volatile|fast|nnan|ninf|nsz|arcp"
    r"|contract|afn|reassoc|noundef|nonnull|align \d+|signext|zeroext|fastcc"
    r"|(?:range|nofpclass|dereferenceable)\(.*?\)) )*)"
    r"((?:.*\[\n(?:.*\n)*?  \])?.*)",
    re.MULTILINE,
)
_CAST = re.compile(r"(trunc|ext|to(fp|[su]i|int|ptr)|cast)$")


class Instruction(NamedTuple):
    """`text` is what follows the flags, and `uses` the local names in that."""

    result: str
    opcode: str
    flags: list[str]
    text: str
    uses: list[str]

    @property
    def type(self) -> str:
        """That of the result. A part of an aggregate is taken for one word."""
        opcode, operands = self.opcode, split(self.text)
        if _CAST.search(opcode):
            return self.text.rpartition(" to ")[2]
        if opcode in ("icmp", "fcmp", "extractvalue", "alloca"):
            return "i16" if opcode.endswith("cmp") else "i32"
        type = leading_type(operands[opcode in ("select", "getelementptr")])[0]
        if opcode == "shufflevector":
            return f"<{lanes(leading_type(operands[2])[0])[0]} x {lanes(type)[1]}>"
        return lanes(type)[1] if opcode == "extractelement" else type


def parse(body: str) -> dict[str, list[Instruction]]:
    """The instructions of each block, by the name that branches use."""
    _, *pieces = re.split(rf"^({NAME}):.*\n", body, flags=re.MULTILINE)
    return {
        f"%{name}": [
            Instruction(result, opcode, flags.split(), text, re.findall(f"%{NAME}", text))
            for result, opcode, flags, rest in _LINE.findall(block)
            for text in [rest.partition(", !")[0]]
        ]
        for name, block in zip(pieces[::2], pieces[1::2], strict=True)
    }


def live_registers(blocks: Mapping[str, Sequence[Instruction]], layout: DataLayout) -> int:
    """In registers of 32 bits. A thread's arrays count too."""
    instructions = [each for block in blocks.values() for each in block]
    holders, halves = _holders(instructions, layout)
    incoming: dict[str, set[str]] = {name: set() for name in blocks}
    for each in instructions:
        for value, source in re.findall(rf"\[ (%{NAME}), (%{NAME}) \]", each.text):
            incoming[source] |= holders.get(value, set())
    live_in: dict[str, set[str]] = {name: set() for name in blocks}
    most, changed = 0, True
    while changed:
        changed = False
        for name, block in reversed(list(blocks.items())):
            live = incoming[name].union(*(live_in.get(target, ()) for target in block[-1].uses))
            size = sum(halves[value] for value in live)
            for each in reversed(block):
                most = max(most, size)
                size -= halves[each.result] if each.result in live else 0
                live.discard(each.result)
                uses = () if each.opcode == "phi" else each.uses
                for value in set().union(*(holders.get(use, ()) for use in uses)) - live:
                    live.add(value)
                    size += halves[value]
            changed |= live != live_in[name]
            live_in[name] = live
    # A cooperative tensor's storage holds copies of values that are counted already.
    stored = {name for each in instructions if tensors.PREFIX in each.text for name in each.uses}
    variables = (e for e in instructions if e.opcode == "alloca" and e.result not in stored)
    arrays = sum(layout[split(each.text)[0]].size for each in variables)
    return cdiv(2 * most + arrays, 4)


def _holders(
    instructions: Sequence[Instruction], layout: DataLayout
) -> tuple[dict[str, set[str]], dict[str, int]]:
    """For each value, those whose registers it is read from; and the size of each, in 16 bits.

    An address is formed by the access that uses it, so it holds only its base and its index.
    """
    results = {each.result for each in instructions}
    holders: dict[str, set[str]] = {}
    halves: dict[str, int] = {}
    shared = {each.result for each in instructions if each.opcode == "alloca"}
    for each in instructions:
        if not each.result or each.opcode == "alloca":
            continue
        is_pure = each.opcode not in ("phi", "call", "load") or "ptr addrspace(2)" in each.text
        is_position = not results.issuperset(each.uses) and "ptr" not in each.text
        if is_pure and not is_position and shared.issuperset(results.intersection(each.uses)):
            shared.add(each.result)
            continue
        sources = set().union(*(holders.get(use, ()) for use in each.uses))
        if each.opcode in ("getelementptr", "sext", "zext", "bitcast") and sources:
            holders[each.result] = sources
            continue
        count, scalar = lanes(each.type)
        size = 4 if scalar in ("ptr", "ptr addrspace(3)") else layout[scalar].size
        holders[each.result] = {each.result}
        halves[each.result] = cdiv(size, 2) * {0: 1, 64: 2}.get(count, count)
    return holders, halves
