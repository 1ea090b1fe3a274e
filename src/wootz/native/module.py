"""An LLVM module as plain data, from which both LLVM text and AIR bitcode are written."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, TypeAlias

from wootz.errors import Span
from wootz.native.types import FunctionType, Pointer, Type


class Value:
    __slots__ = ("type",)

    def __init__(self, type: Type) -> None:
        self.type = type


class Constant(Value):
    """A number (in every lane, for a vector), a tuple of constants, bytes, or `None` for undef.

    Zero is also the null pointer and the all-zero aggregate.
    """

    __slots__ = ("value",)

    def __init__(
        self, type: Type, value: int | float | bytes | tuple[Constant, ...] | None
    ) -> None:
        self.type = type
        self.value = value


class Parameter(Value):
    __slots__ = ("attributes",)

    def __init__(self, type: Type) -> None:
        self.type = type
        self.attributes: list[str] = []


class InlineAssembly(Value):
    """A callee that is a piece of assembly."""

    __slots__ = ("constraints", "has_effects", "template")

    def __init__(
        self, signature: FunctionType, template: str, constraints: str, *, has_effects: bool
    ) -> None:
        self.type = Pointer(signature)
        self.template = template
        self.constraints = constraints
        self.has_effects = has_effects


class Instruction(Value):
    """One instruction, with its operands in the order of LLVM's text.

    `targets` are a branch's successors or a phi's predecessors. `details` holds what is not an
    operand: `predicate`, `flags`, `align`, `ordering`, `operation`, `index` and its own `name`.
    """

    __slots__ = ("details", "opcode", "operands", "span", "targets")

    def __init__(
        self,
        opcode: str,
        type: Type,
        operands: list[Value],
        details: dict[str, Any],
        span: Span | None = None,
    ) -> None:
        self.type = type
        self.opcode = opcode
        self.operands = operands
        self.details = details
        self.span = span
        self.targets: list[BasicBlock] = []


@dataclass(eq=False)
class BasicBlock:
    instructions: list[Instruction] = field(default_factory=list)


class Global(Value):
    """A variable. Its value is its address. Of one that `is_external`, only the type is known."""

    __slots__ = ("align", "constant", "initializer", "is_external", "name")

    def __init__(
        self, name: str, initializer: Constant, *, space: int, align: int, constant: bool
    ) -> None:
        self.type = Pointer(initializer.type, space)
        self.name = name
        self.initializer = initializer
        self.align = align
        self.constant = constant
        self.is_external = False


class LLVMFunction(Value):
    """A definition, or a declaration while it has no blocks.

    Attributes are spelled as in LLVM's text, string attributes with their quotes.
    """

    __slots__ = (
        "attributes",
        "blocks",
        "convention",
        "internal",
        "name",
        "parameters",
        "section",
        "signature",
    )

    def __init__(self, name: str, signature: FunctionType) -> None:
        self.type = Pointer(signature)
        self.name = name
        self.signature = signature
        self.parameters = [Parameter(type) for type in signature.parameters]
        self.blocks: list[BasicBlock] = []
        self.attributes: list[str] = []
        self.convention = ""
        self.section = ""
        self.internal = False


Metadata: TypeAlias = "tuple[Metadata, ...] | str | Value | None"


@dataclass(eq=False)
class LLVMModule:
    triple: str = ""
    layout: str = ""
    globals: list[Global] = field(default_factory=list)
    functions: dict[str, LLVMFunction] = field(default_factory=dict)
    metadata: dict[str, list[tuple[Metadata, ...]]] = field(default_factory=dict)

    def function(self, name: str, signature: FunctionType) -> LLVMFunction:
        """The function called `name`, declared now if it is new."""
        if name not in self.functions:
            self.functions[name] = LLVMFunction(name, signature)
        return self.functions[name]
