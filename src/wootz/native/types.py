"""LLVM's types. Pointers keep their pointee, which AIR needs and newer LLVM ignores."""

from __future__ import annotations

from dataclasses import dataclass

from wootz.properties import cached_property


class Type:
    @cached_property
    def text(self) -> str:
        return self.spell()

    def spell(self) -> str:
        raise TypeError("an abstract type has no spelling")

    @property
    def scalar(self) -> Type:
        """The type of one lane."""
        return self

    @property
    def suffix(self) -> str:
        """The type as it appears in the name of an overloaded intrinsic."""
        return self.text


@dataclass(frozen=True)
class Void(Type):
    def spell(self) -> str:
        return "void"


@dataclass(frozen=True)
class Int(Type):
    bits: int

    def spell(self) -> str:
        return f"i{self.bits}"


@dataclass(frozen=True)
class Float(Type):
    name: str
    bits: int

    def spell(self) -> str:
        return self.name

    @property
    def suffix(self) -> str:
        return "bf16" if self.name == "bfloat" else f"f{self.bits}"


@dataclass(frozen=True)
class Pointer(Type):
    pointee: Type
    space: int = 0

    def spell(self) -> str:
        return self.pointee.text + (f" addrspace({self.space})*" if self.space else "*")

    @property
    def suffix(self) -> str:
        return f"p{self.space}"


@dataclass(frozen=True)
class Vector(Type):
    element: Type
    count: int

    def spell(self) -> str:
        return f"<{self.count} x {self.element.text}>"

    @property
    def scalar(self) -> Type:
        return self.element

    @property
    def suffix(self) -> str:
        return f"v{self.count}{self.element.suffix}"


@dataclass(frozen=True)
class Array(Type):
    element: Type
    count: int

    def spell(self) -> str:
        return f"[{self.count} x {self.element.text}]"


@dataclass(frozen=True)
class Struct(Type):
    fields: tuple[Type, ...]

    def spell(self) -> str:
        return "{ " + ", ".join(field.text for field in self.fields) + " }"


@dataclass(frozen=True)
class FunctionType(Type):
    result: Type
    parameters: tuple[Type, ...]

    def spell(self) -> str:
        return f"{self.result.text} ({', '.join(p.text for p in self.parameters)})"


VOID = Void()
I1, I8, I16, I32, I64 = (Int(bits) for bits in (1, 8, 16, 32, 64))
HALF = Float("half", 16)
BFLOAT = Float("bfloat", 16)
FLOAT = Float("float", 32)
DOUBLE = Float("double", 64)


def like(model: Type, scalar: Type) -> Type:
    """`scalar` with as many lanes as `model` has."""
    return Vector(scalar, model.count) if isinstance(model, Vector) else scalar
