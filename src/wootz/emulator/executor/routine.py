"""Writes the small, straight functions that stand for intrinsics."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from wootz.emulator.msl.assembly import bits, lanes

FLOATS = {"half": "f16", "bfloat": "bf16", "float": "f32", "double": "f64"}


class Operand(NamedTuple):
    type: str
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def i32(number: int) -> Operand:
    return Operand("i32", str(int(number)))


def i64(number: int) -> Operand:
    return Operand("i64", str(int(number)))


SITE = Operand("i32", "%site")
"""Every routine's first parameter: the number of the place that calls it."""


class Routine:
    """A function being written. `signed` says how its name asks for integers to be read."""

    def __init__(self, result: str, parameters: Sequence[str], signed: bool) -> None:
        self.result = result
        self.parameters = [Operand(type, f"%p{k}") for k, type in enumerate(parameters)]
        self.signed = signed
        self.declarations: set[str] = set()
        self._lines: list[str] = []

    def text(self, name: str, result: Operand | None) -> str:
        parameters = ", ".join(map(str, [SITE, *self.parameters]))
        body = "\n  ".join([*self._lines, f"ret {result or 'void'}"])
        return f"define internal {self.result} {name}({parameters}) {{\n  {body}\n}}"

    def emit(self, type: str, instruction: str) -> Operand:
        value = Operand(type, f"%v{len(self._lines)}")
        self._lines.append(instruction if type == "void" else f"{value.name} = {instruction}")
        return value

    def call(self, type: str, function: str, *arguments: Operand) -> Operand:
        if not function.startswith("emulator_"):
            parameters = ", ".join(argument.type for argument in arguments)
            self.declarations.add(f"declare {type} @{function}({parameters})")
        return self.emit(type, f"call {type} @{function}({', '.join(map(str, arguments))})")

    def llvm(self, intrinsic: str, *arguments: Operand) -> Operand:
        """Call an intrinsic of LLVM that gives the type of its first argument."""
        type = arguments[0].type
        return self.call(type, f"llvm.{intrinsic}.{FLOATS.get(type, type)}", *arguments)

    def binary(self, opcode: str, a: Operand, b: Operand | float) -> Operand:
        type = "i1" if "cmp " in opcode else a.type
        return self.emit(type, f"{opcode} {a}, {b.name if isinstance(b, Operand) else b}")

    def select(self, condition: Operand, a: Operand, b: Operand) -> Operand:
        return self.emit(a.type, f"select {condition}, {a}, {b}")

    def cast(self, opcode: str, value: Operand, type: str) -> Operand:
        return value if value.type == type else self.emit(type, f"{opcode} {value} to {type}")

    def resize(self, value: Operand, type: str, signed: bool = False) -> Operand:
        """An integer as another integer, or a float as another float."""
        grows = bits(type) > bits(value.type)
        if type not in FLOATS:
            return self.cast("trunc" if not grows else "sext" if signed else "zext", value, type)
        if {type, value.type} == {"half", "bfloat"}:
            value = self.cast("fpext", value, "float")
        return self.cast("fpext" if grows else "fptrunc", value, type)

    def lane(self, value: Operand, k: int) -> Operand:
        """One lane of a vector. A scalar is the same in every lane."""
        count, type = lanes(value.type)
        return self.emit(type, f"extractelement {value}, i32 {k}") if count else value

    def vector(self, type: str, elements: Sequence[Operand]) -> Operand:
        """A vector that starts with `elements`, and has zeros after them."""
        vector = Operand(type, "zeroinitializer")
        for k, element in enumerate(elements):
            vector = self.emit(type, f"insertelement {vector}, {element}, i32 {k}")
        return vector

    def lanewise(self, scalar: Callable[..., Operand]) -> Operand:
        """The routine's result, from what `scalar` makes of each lane of the parameters."""
        count = lanes(self.result)[0]
        if not count:
            return scalar(*self.parameters)
        results = [scalar(*(self.lane(p, k) for p in self.parameters)) for k in range(count)]
        return self.vector(self.result, results)

    def load(self, type: str, pointer: Operand) -> Operand:
        """A checked load of a scalar."""
        size = bits(type) // 8
        host = self.call("ptr", "emulator_load", SITE, pointer, i64(size), i32(size))
        return self.emit(type, f"load {type}, {host}, align 1")

    def store(self, value: Operand, pointer: Operand) -> None:
        """A checked store of a scalar."""
        size, copy = bits(value.type) // 8, self.emit("ptr", f"alloca {value.type}")
        self.emit("void", f"store {value}, {copy}")
        self.call("void", "emulator_store", SITE, pointer, i64(size), i32(size), copy)
