"""Prints a module as LLVM assembly."""

from __future__ import annotations

import math
import re
import struct

from wootz.native.module import (
    BasicBlock,
    Constant,
    Global,
    InlineAssembly,
    Instruction,
    LLVMFunction,
    LLVMModule,
    Metadata,
    Value,
)
from wootz.native.types import VOID, Array, Float, Int, Pointer, Vector

CASTS = frozenset(
    {"trunc", "zext", "sext", "fptrunc", "fpext", "fptoui", "fptosi", "uitofp", "sitofp"}
    | {"ptrtoint", "inttoptr", "bitcast", "addrspacecast"}
)
_ESCAPES = [
    chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\' else f"\\{byte:02X}"
    for byte in range(256)
]


def module_text(module: LLVMModule) -> str:
    return _Printer().module(module)


def quote(text: str | bytes) -> str:
    data = text.encode(errors="replace") if isinstance(text, str) else text
    return '"' + "".join([_ESCAPES[byte] for byte in data]) + '"'


def unquote(text: str) -> bytes:
    """The bytes that a quoted string of LLVM's text stands for."""
    return re.sub(
        rb"\\(?:([0-9A-Fa-f]{2})|\\)",
        lambda escape: bytes([int(escape[1] or b"5C", 16)]),
        text[1:-1].encode(errors="replace"),
    )


def float_bits(type: Float, value: float) -> int:
    """The encoding of `value`, which `type` can hold exactly."""
    if type.name == "bfloat":
        return int.from_bytes(struct.pack("<f", value)[2:], "little")
    return int.from_bytes(struct.pack({16: "<e", 32: "<f", 64: "<d"}[type.bits], value), "little")


class _Printer:
    def __init__(self) -> None:
        self.names: dict[Value | BasicBlock, str] = {}
        self.nodes: list[str] = []

    def module(self, module: LLVMModule) -> str:
        lines = [f"target datalayout = {quote(module.layout)}"] if module.layout else []
        lines += [f"target triple = {quote(module.triple)}"] if module.triple else []
        lines += map(self.variable, module.globals)
        lines += map(self.function, module.functions.values())
        for name, nodes in module.metadata.items():
            lines.append(f"!{name} = !{{{', '.join(map(self.metadata, nodes))}}}")
        return "\n".join([*lines, *self.nodes, ""])

    def metadata(self, item: Metadata) -> str:
        if item is None:
            return "null"
        if isinstance(item, str):
            return "!" + quote(item)
        if isinstance(item, Value):
            return self.typed(item)
        operands = ", ".join(map(self.metadata, item))
        self.nodes.append(f"!{len(self.nodes)} = !{{{operands}}}")
        return f"!{len(self.nodes) - 1}"

    def variable(self, variable: Global) -> str:
        assert isinstance(variable.type, Pointer)
        kind = "constant" if variable.constant else "global"
        linkage, content = "internal", self.typed(variable.initializer)
        if variable.is_external:
            linkage, content = "external", variable.initializer.type.text
        return (
            f"{self.value(variable)} = {linkage} addrspace({variable.type.space}) {kind} "
            f"{content}, align {variable.align}"
        )

    def function(self, function: LLVMFunction) -> str:
        self.names = {p: f"%p{n}" for n, p in enumerate(function.parameters)}
        for number, block in enumerate(function.blocks):
            self.names[block] = f"%b{number}"
            for instruction in block.instructions:
                self.names[instruction] = "%" + instruction.details.get(
                    "name", f"v{len(self.names)}"
                )
        parameters = ", ".join(
            " ".join([p.type.text, *p.attributes, self.names[p]]) for p in function.parameters
        )
        head = [
            "define" if function.blocks else "declare",
            "internal" if function.internal else "",
            function.convention,
            f"{function.signature.result.text} {self.value(function)}({parameters})",
            *function.attributes,
            f"section {quote(function.section)}" if function.section else "",
            "{" if function.blocks else "",
        ]
        lines = [" ".join(filter(None, head))]
        for block in function.blocks:
            lines.append(self.names[block][1:] + ":")
            for instruction in block.instructions:
                result = "" if instruction.type is VOID else self.names[instruction] + " = "
                lines.append(f"  {result}{self.instruction(instruction)}")
        return "\n".join([*lines, "}"] if function.blocks else lines)

    def instruction(self, instruction: Instruction) -> str:
        opcode, operands, details = instruction.opcode, instruction.operands, instruction.details
        type = instruction.type
        if "flags" in details or "predicate" in details:
            words = [opcode, details.get("flags"), details.get("predicate")]
            a, b = operands
            return f"{' '.join(filter(None, words))} {self.typed(a)}, {self.value(b)}"
        if opcode == "phi":
            incoming = zip(operands, instruction.targets, strict=True)
            return f"phi {type.text} " + ", ".join(
                f"[{self.value(value)}, {self.names[block]}]" for value, block in incoming
            )
        if opcode == "call":
            arguments = ", ".join(map(self.typed, operands[1:]))
            callee = operands[0]
            call = f"call {callee.convention}" if isinstance(callee, LLVMFunction) else "call"
            return f"{call.rstrip()} {type.text} {self.value(callee)}({arguments})"
        listed = ", ".join(map(self.typed, operands))
        ordering = details.get("ordering", "")
        if opcode in CASTS:
            return f"{opcode} {listed} to {type.text}"
        match opcode:
            case "br":
                labels = [f"label {self.names[block]}" for block in instruction.targets]
                return "br " + ", ".join([listed, *labels] if operands else labels)
            case "ret":
                return f"ret {listed or 'void'}"
            case "alloca":
                assert isinstance(type, Pointer)
                count = listed and f", {listed}"
                return f"alloca {type.pointee.text}{count}, align {details['align']}"
            case "getelementptr":
                base = operands[0].type.scalar
                assert isinstance(base, Pointer)
                return f"getelementptr {base.pointee.text}, {listed}"
            case "load" | "store":
                listed = f"{type.text}, {listed}" if opcode == "load" else listed
                access = f"atomic {listed} {ordering}" if ordering else listed
                return f"{opcode} {access}, align {details['align']}"
            case "atomicrmw":
                return f"atomicrmw {details['operation']} {listed} {ordering}"
            case "cmpxchg":
                return f"cmpxchg {listed} {ordering} {ordering.split()[-1]}"
            case "fence":
                return f"fence {ordering}"
            case "extractvalue" | "insertvalue":
                return f"{opcode} {listed}, {details['index']}"
        return f"{opcode} {listed}"

    def typed(self, value: Value) -> str:
        return f"{value.type.text} {self.value(value)}"

    def value(self, value: Value) -> str:
        if isinstance(value, Constant):
            return self.constant(value)
        if isinstance(value, LLVMFunction | Global):
            return "@" + quote(value.name)
        if isinstance(value, InlineAssembly):
            effects = "sideeffect " if value.has_effects else ""
            return f"asm {effects}{quote(value.template)}, {quote(value.constraints)}"
        return self.names[value]

    def constant(self, constant: Constant) -> str:
        type, value = constant.type, constant.value
        if value is None:
            return "undef"
        if isinstance(value, bytes):
            return "c" + quote(value)
        if isinstance(value, tuple):
            brackets = (
                "<>" if isinstance(type, Vector) else "[]" if isinstance(type, Array) else "{}"
            )
            return brackets[0] + ", ".join(map(self.typed, value)) + brackets[1]
        if isinstance(type, Int):
            return str(int(value))
        if isinstance(type, Float):
            if type.bits == 16:
                return f"0x{'R' if type.name == 'bfloat' else 'H'}{float_bits(type, value):04X}"
            return "0x" + struct.pack(">d", value).hex().upper()
        if value == 0 and math.copysign(1, value) > 0:
            return "zeroinitializer"
        assert isinstance(type, Vector)
        return "<" + ", ".join([self.typed(Constant(type.element, value))] * type.count) + ">"
