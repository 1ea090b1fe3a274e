"""Sorts the instructions of each block of an optimised kernel into the classes of Apple's GPUs.

The runtime counts how often each block runs; the product of the two is the kernel's work. Vector
arithmetic counts once for each element, since those GPUs have none. What only renames a register
is free, as is the one scaled index that an access can add to its address. An access moves at most
16 bytes, in a vector of up to 4 elements that are each aligned.
"""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

from wootz.air import tensors
from wootz.air.syntax import closing, split
from wootz.emulator.counts import Counts
from wootz.emulator.executor.pressure import Instruction, live_registers, parse
from wootz.emulator.msl.assembly import NAME, DataLayout, lanes, leading_type, plain_name

K = TypeVar("K")

_WIDEST_ACCESS = 16
_BLOCKS_IN_TENSOR = tensors.ROWS * tensors.COLUMNS * tensors.TERMS // 8**3
_COUNTERS = "instructions", "loads", "stores", "barriers"
_SPACES = {"1": "device", "2": "constant", "3": "group"}
_FENCED = {0: "none", 1: "device", 2: "group", 3: "device and group"}
_FREE = re.compile(
    r"phi|ret|unreachable|alloca|freeze|fneg|bitcast|addrspacecast|[sz]ext|trunc|ptrtoint|inttoptr"
    r"|(extract|insert)(element|value)|shufflevector"
)
_FUNCTIONS = {
    None: "fabs init_filled get_simdgroup_size fails_spuriously expect",
    "float": "fma fmuladd fmin fmax fmin3 fmax3 minnum maxnum saturate copysign fpclass",
    "integer": "abs min max min3 max3 clamp smin smax umin umax sadd uadd ssub usub extract_bits"
    " fshl fshr is",
    "high multiply": "mul_hi smul umul",
    "bit count": "popcount clz ctz reverse_bits ctpop ctlz cttz bitreverse",
    "conversion": "convert floor ceil trunc rint round fract fptosi fptoui",
    "exp or log": "exp2 log2 fast_exp2 fast_log2 fast_exp fast_log fast_exp10 fast_log10",
    "fast divide": "fast_divide",
    "fast root": "fast_sqrt fast_rsqrt rsqrt",
    "fast sine": "fast_sin fast_cos",
    "sine": "sin cos",
    "root": "sqrt",
    "divide": "divide",
    "integer divide": "modulo",
    "shuffle": "simd_broadcast simd_broadcast_first simd_ballot simd_any simd_all simd_is_first"
    " simd_shuffle_up simd_shuffle_down simd_shuffle_xor simd_shuffle_rotate_up is_uniform"
    " simd_shuffle_rotate_down simd_shuffle_and_fill_up simd_shuffle_and_fill_down",
    "permutation": "simd_shuffle",
    "SIMD reduction": "simd_sum simd_product simd_min simd_max simd_and simd_or simd_xor",
    "precise exp or log": "exp log exp10 log10",
}
_CLASSES = {name: kind for kind, names in _FUNCTIONS.items() for name in names.split()}


class Census(NamedTuple):
    """The counts for one run of each block, in the order of the text."""

    blocks: list[Counts]
    registers: int

    def encoded(self) -> str:
        """As text, for the cache."""
        blocks = [[dict(getattr(block, name)) for name in _COUNTERS] for block in self.blocks]
        return repr((blocks, self.registers))

    @classmethod
    def decoded(cls, text: str) -> Census:
        blocks, registers = ast.literal_eval(text)
        return cls([Counts(*map(Counter, block)) for block in blocks], registers)  # type: ignore[arg-type]

    def total(self, visits: Sequence[int]) -> Counts:
        """`visits` has three numbers for each block: by threads, by SIMD-groups and by groups."""
        total = Counts(registers=self.registers)
        for k, block in enumerate(self.blocks):
            threads, simd_groups, groups = visits[3 * k : 3 * k + 3]
            total.instructions += _times(block.instructions, simd_groups)
            total.loads += _times(block.loads, threads)
            total.stores += _times(block.stores, threads)
            total.barriers += _times(block.barriers, groups)
        return total


def _times(counter: Counter[K], factor: int) -> Counter[K]:
    return Counter({key: n * factor for key, n in counter.items()})


def census(body: str, layout: DataLayout) -> Census:
    """For the text of a function whose blocks all have names."""
    blocks = parse(body)
    instructions = [each for block in blocks.values() for each in block]
    counter = _Counter(instructions, layout)
    return Census(list(map(counter.block, blocks.values())), live_registers(blocks, layout))


class _Counter:
    def __init__(self, instructions: Sequence[Instruction], layout: DataLayout) -> None:
        self.layout = layout
        self.definitions = {each.result: each for each in instructions}
        self.materialised = {
            name
            for each in instructions
            for name in (each.uses if each.opcode not in ("load", "store", "addrspacecast") else ())
        }

    def block(self, instructions: Sequence[Instruction]) -> Counts:
        self.counts = Counts()
        for each in instructions:
            self.counts.instructions.update(self.classes(each))
        return self.counts

    def classes(self, each: Instruction) -> Iterator[str]:
        match each.opcode:
            case "br" | "switch":
                yield from ["branch"] * (each.text.count("label ") - 1)
            case "load" | "store":
                value, pointer, alignment = split(each.text)
                size = self.size(leading_type(value)[0])
                yield from self.access(each.opcode, pointer, size, alignment)
            case "getelementptr":
                yield from self.offset(each)
            case "call":
                yield from self.call(each)
            case opcode if not _FREE.fullmatch(opcode):
                compared = opcode.endswith("cmp")
                type = leading_type(each.text.partition(" ")[2])[0] if compared else each.type
                yield from self.arithmetic(each, lanes(type)[1]) * _elements(type)

    def size(self, type: str) -> int:
        return (
            self.layout[lanes(type)[1]].size * 2 if lanes(type)[0] == 64 else self.layout[type][0]
        )

    def access(self, kind: str, pointer: str, size: int, alignment: str = "") -> Iterator[str]:
        aligned = re.search(r"align (\d+)", alignment or pointer)
        widest = min(4 * int(aligned[1]), _WIDEST_ACCESS) if aligned else _WIDEST_ACCESS
        accesses = self.counts.loads if kind == "load" else self.counts.stores
        for start in range(0, size, widest):
            accesses[self.space(pointer), min(size - start, widest)] += 1
            yield "access"

    def space(self, pointer: str) -> str:
        """A method takes its object by a pointer that has no space, and so do its members."""
        while not (found := re.match(r"ptr addrspace\((\d+)\)", pointer)):
            source = self.definitions.get(pointer.rpartition(" ")[2])
            if not source or source.opcode not in ("addrspacecast", "getelementptr"):
                found = re.search(r"addrspace\((\d+)\)", pointer)
                break
            pointer = split(source.text)[source.opcode == "getelementptr"]
        return _SPACES[found[1]] if found else "thread"

    def offset(self, each: Instruction) -> Iterator[str]:
        _, base, *indices = split(each.text)
        variables = sum("%" in index for index in indices)
        is_near = self.space(base) in ("group", "thread")
        terms = max(variables, 1) - (each.result not in self.materialised)
        yield from ["integer" if is_near else "address"] * terms

    def arithmetic(self, each: Instruction, scalar: str) -> list[str]:
        opcode, operands = each.opcode, [o.rpartition(" ")[2] for o in split(each.text)]
        is_long = scalar in ("i64", "ptr addrspace(1)", "ptr addrspace(2)")
        by_constant = "%" not in operands[-1]
        match opcode:
            case "fdiv" | "frem":
                return ["fast divide" if {"arcp", "fast"} & set(each.flags) else "divide"]
            case "sitofp" | "uitofp" | "fptosi" | "fptoui":
                return ["conversion"]
            case _ if opcode[0] == "f":
                return ["float"]
            case "sdiv" | "udiv" | "srem" | "urem" if not by_constant:
                return ["long divide" if is_long else "integer divide"]
            case "sdiv" | "udiv" | "srem" | "urem":  # By a reciprocal, and back for a remainder.
                steps = ["long multiply" if is_long else "high multiply", "integer"]
                return steps + ["multiply", "integer"] * opcode.endswith("rem")
            case "mul" if is_long:
                return ["high multiply" if all(map(self.is_short, operands)) else "long multiply"]
            case "mul":
                return ["multiply"]
            case "shl" | "lshr" | "ashr" if not by_constant:
                return ["left shift" if opcode == "shl" else "right shift"] * (1 + is_long)
            case "add" | "sub" if is_long:
                return ["long add"]
        return ["integer"] * (1 + is_long)

    def is_short(self, operand: str) -> bool:
        """Whether a 64-bit operand was widened from 32 bits."""
        if operand in self.definitions:
            return self.definitions[operand].opcode in ("sext", "zext")
        return bool(re.fullmatch(r"-?\d{1,9}", operand))

    def call(self, each: Instruction) -> Iterator[str]:
        found = re.search(rf"(@{NAME})\(", each.text)
        assert found
        arguments = split(each.text[found.end() : closing(each.text, found.end() - 1) - 1])
        numbers = [a.rpartition(" ")[2] for a in arguments]
        match plain_name(found[1]).replace("simdgroup_matrix_8x8_", "matrix.").split("."):
            case ["air", "wg", "barrier"]:
                self.counts.barriers[
                    _FENCED[int(numbers[0]) & 3 if numbers[0].isdecimal() else 3]
                ] += 1
                yield "barrier"
            case ["air", "simdgroup", "barrier"] | ["air", "atomic", "fence"]:
                yield "fence"
            case ["air", "atomic", _, operation, *_]:
                for kind in {"load", "store"} & {operation} or ("load", "store"):
                    next(self.access(kind, arguments[0], 4))
                yield "atomic"
            case [_, "memcpy" | "memmove" | "memset" as kind, *_]:
                size = int(numbers[2]) if numbers[2].isdecimal() else _WIDEST_ACCESS
                yield from self.access("store", arguments[0], size)
                yield from self.access("load", arguments[1], size * (kind != "memset"))
            case ["air", "matrix", "load", *_]:
                yield from self.access("load", arguments[0], self.size(each.type))
            case ["air", "matrix", "store", *_]:
                yield from self.access(
                    "store", arguments[1], self.size(leading_type(arguments[0])[0])
                )
            case ["air", "matrix", "multiply_accumulate", *_]:
                yield "matrix"
            case [name] if name.startswith(tensors.PREFIX):  # As so many products of 8 x 8.
                yield from ["matrix"] * _BLOCKS_IN_TENSOR * ("_run_" in name)
            case ["air", "load", *_]:
                yield from self.access("load", arguments[0], self.size(each.type))
            case ["air", "store", *_]:
                yield from self.access(
                    "store", arguments[1], self.size(leading_type(arguments[0])[0])
                )
            case ["air", "dot", _]:
                yield from ["float"] * _elements(leading_type(arguments[0])[0])
            case ["air", "convert", to, _, source, _] if (to == "f") == (source == "f"):
                yield from ["float"] * _elements(each.type) * (to == "f")
            case ["air", "matrix", name, *_] | [_, name, *_]:
                if own := _function(name, lanes(each.type)[1], arguments):
                    yield from [own] * _elements(each.type)
            case _:
                yield "other"


def _function(name: str, scalar: str, arguments: Sequence[str]) -> str | None:
    if name == "simd_shuffle" and "%" not in arguments[1]:
        return "shuffle"
    if name.startswith(("quad_", "simd_prefix_")):
        return "shuffle" if name[0] == "q" else "SIMD scan"
    if scalar == "half" and f"fast_{name}" in _CLASSES:
        name = f"fast_{name}"
    return _CLASSES.get(name, _CLASSES.get(name.removeprefix("fast_"), "other"))


def _elements(type: str) -> int:
    """A lane has 2 of the 64 elements of a SIMD-group's matrix."""
    return {0: 1, 64: 2}.get(count := lanes(type)[0], count)
