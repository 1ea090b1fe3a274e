"""Reads the outline of a module from LLVM text: symbols, blocks, instructions and metadata.

This is what the checker and `wootz dump` look at. It accepts the text of any LLVM from 11 on,
keeps line numbers, and leaves each instruction as a string until someone asks for its operands.
It does not verify types or dominance: that is LLVM's work.
"""

from __future__ import annotations

import bisect
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from wootz.air import syntax
from wootz.air.errors import FormatError
from wootz.air.syntax import NAME, Operand
from wootz.properties import cached_property

_EDGE = r'(?<![-\w$.%@!#"\\])'
_ENTITY = re.compile(
    rf"^[ \t]*(?:(define|declare|attributes|target|source_filename|module|uselistorder)\b"
    rf"|([@%!$^]{NAME})\s*=)",
    re.MULTILINE,
)
_VOID_OPCODES = "store|br|ret|unreachable|switch|indirectbr|fence|call|invoke|resume"
_STATEMENT = re.compile(
    rf"{_EDGE}(?:(?P<label>{NAME}):(?=\s)"
    rf"|(?:(?P<result>%{NAME})\s*=\s*)?(?:(?:must|no)?tail\s+)?"
    rf"(?P<opcode>(?(result)[a-z_]+|(?:{_VOID_OPCODES}|atomicrmw|cmpxchg)))(?![-\w$.]))"
)
_OPCODES = frozenset(
    f"{_VOID_OPCODES}|add|fadd|sub|fsub|mul|fmul|udiv|sdiv|fdiv|urem|srem|frem|shl|lshr|ashr|and|"
    "or|xor|fneg|freeze|icmp|fcmp|select|phi|alloca|load|getelementptr|atomicrmw|cmpxchg|trunc|"
    "zext|sext|fptrunc|fpext|fptoui|fptosi|uitofp|sitofp|ptrtoint|ptrtoaddr|inttoptr|bitcast|"
    "addrspacecast|extractelement|insertelement|shufflevector|extractvalue|insertvalue|va_arg|"
    "landingpad".split("|")
)
_TERMINATORS = ("br", "ret", "unreachable", "switch", "indirectbr", "invoke", "resume")
# What may stand between an opcode, `define` or `declare` and the first type.
_MODIFIERS = re.compile(
    r"(?:\s*(?:![\w.]+ !\d+|(?!(?:i\d+|ptr|void|half|bfloat|float|double|fp128|token)\b)"
    r"\w+(?:\([^()]*\))?))*\s*"
)
_CALLEE = re.compile(rf"(@{NAME})\s*\(|(%{NAME})\(")
_SYMBOL = re.compile(rf"(@{NAME})\s*\(")
_LOCAL = re.compile(rf"%{NAME}")
_TARGET = re.compile(rf"\blabel\s+(%{NAME})")
_VARIABLE = re.compile(r"(.*?)\b(global|constant)\s+(.*)")
_BRACE = re.compile("[{}]")
_INTEGER = re.compile(r"i\d+ (-?\d{1,20})")


@dataclass(eq=False)
class ParsedInstruction:
    """`text` is what follows the opcode; `position` is an offset into the flattened text."""

    position: int
    result: str
    opcode: str
    text: str

    @cached_property
    def items(self) -> list[str]:
        """The parts between commas, from the first type on."""
        return syntax.split(_skip_modifiers(self.text))

    @cached_property
    def operands(self) -> list[Operand]:
        """A call's arguments; of other instructions, every part that starts with a type."""
        if self.opcode == "call":
            items = syntax.split(self.text[self._call[1] + 1 : self._call[2] - 1])
        else:
            items = [item.rpartition(" to ")[0] if self.is_cast else item for item in self.items]
        return list(map(syntax.operand, items))

    def operand(self, index: int) -> Operand:
        if index >= len(self.operands):
            raise FormatError(f"not LLVM text: a `{self.opcode}` lacks an operand")
        return self.operands[index]

    @property
    def is_cast(self) -> bool:
        return self.opcode in ("bitcast", "addrspacecast", "inttoptr", "ptrtoint")

    @property
    def type(self) -> str:
        """The type that a cast gives; otherwise the first one named, which a load or phi gives."""
        first = self.items[0] if self.items else ""
        return syntax.operand(first.rpartition(" to ")[2] if self.is_cast else first).type

    @cached_property
    def uses(self) -> list[str]:
        """The local names that it mentions: values, blocks and named types."""
        return _LOCAL.findall(self.text)

    @cached_property
    def _call(self) -> tuple[str, int, int]:
        match = _CALLEE.search(self.text)
        if not match:
            return "", 0, 1
        return match[1] or match[2], match.end() - 1, syntax.closing(self.text, match.end() - 1)

    @property
    def callee(self) -> str:
        """What a call calls, with its sigil; empty for an expression or assembly."""
        return self._call[0]

    @property
    def call_attributes(self) -> str:
        return self.text[self._call[2] :]

    @property
    def successors(self) -> list[str]:
        return _TARGET.findall(self.text)


@dataclass(eq=False)
class ParsedFunction:
    """`blocks` maps labels to instructions; it is empty in a declaration."""

    position: int
    name: str
    result: str
    parameters: list[Operand]
    attributes: str
    blocks: dict[str, list[ParsedInstruction]] = field(default_factory=dict)

    @cached_property
    def instructions(self) -> list[ParsedInstruction]:
        return [instruction for block in self.blocks.values() for instruction in block]

    @cached_property
    def definitions(self) -> dict[str, ParsedInstruction]:
        return {i.result: i for i in self.instructions if i.result}

    @cached_property
    def users(self) -> dict[str, list[ParsedInstruction]]:
        users: dict[str, list[ParsedInstruction]] = {}
        for instruction in self.instructions:
            for name in instruction.uses:
                users.setdefault(name, []).append(instruction)
        return users

    def having(self, *opcodes: str) -> list[ParsedInstruction]:
        return [i for i in self.instructions if i.opcode in opcodes]


class Variable(NamedTuple):
    position: int
    name: str
    space: int
    constant: bool
    contents: Operand


class Argument(NamedTuple):
    """The metadata of a kernel's parameter. `items` holds numbers, and strings with no quotes."""

    position: int
    items: list[int | str]

    @property
    def kind(self) -> str:
        """`buffer`, `texture`, `thread_position_in_grid`..."""
        keys = (item for item in self.items if str(item).startswith("air."))
        return str(next((key for key in keys if key != "air.function_constant"), ""))[4:]

    def get(self, key: str) -> int | str | None:
        """The item that follows `key`."""
        return self.items[self.items.index(key) + 1] if key in self.items[:-1] else None


class Assembly:
    """A module. Names are as in the flattened text, with their sigils."""

    def __init__(self, source: str) -> None:
        self.text = text = syntax.flatten(source)
        self.functions: dict[str, ParsedFunction] = {}
        self.variables: list[Variable] = []
        self._types: dict[str, str] = {}
        self.attribute_groups: dict[str, set[str]] = {}
        self._nodes: dict[str, tuple[int, str]] = {}

        entities = list(_ENTITY.finditer(text))
        if not entities:
            raise FormatError("not LLVM text: it defines nothing")
        self._expect_nothing(0, entities[0].start())
        done = 0
        for entity, following in zip(entities, [*entities[1:], None], strict=True):
            if entity.start() < done:
                continue
            if entity[1] == "define":
                done = self._define(entity.end())
                after = _ENTITY.search(text, done)
                self._expect_nothing(done, after.start() if after else len(text))
            else:
                rest = text[entity.end() : following.start() if following else None]
                self._declare(entity.end(), entity[1] or entity[2], " ".join(rest.split()))

    def line(self, position: int) -> int:
        return bisect.bisect_left(self._line_ends, position) + 1

    def has_attribute(self, text: str, attribute: str) -> bool:
        """Whether `text` holds `attribute`, itself or in a group such as `#3` that it names."""
        words = text.replace(",", " ").split()
        return any(attribute in self.attribute_groups.get(word, (word,)) for word in words)

    def type_search(self, pattern: re.Pattern[str]) -> Callable[[str], str]:
        """A search for `pattern` in a text, which also looks inside the types named there."""
        holders: dict[str, list[str]] = {}
        found: dict[str, str] = {}
        for name, definition in self._types.items():
            for member in _LOCAL.findall(definition):
                holders.setdefault(member, []).append(name)
            if match := pattern.search(definition):
                found[name] = match[0]
        pending = list(found)
        for name in pending:
            fresh = [holder for holder in holders.get(name, ()) if holder not in found]
            found |= dict.fromkeys(fresh, found[name])
            pending += dict.fromkeys(fresh)

        def search(text: str) -> str:
            if match := pattern.search(text):
                return match[0]
            return next((found[name] for name in _LOCAL.findall(text) if name in found), "")

        return search

    def node(self, reference: str) -> list[str]:
        """The operands of `!7`, `!name` or `!{...}`; none if it is not such a list."""
        text = self._nodes.get(reference, (0, reference))[1].removeprefix("distinct ")
        return syntax.split(text[2:-1]) if text.startswith("!{") else []

    def items(self, reference: str) -> list[int | str]:
        """The operands of a node, with numbers and strings read."""
        return [
            int(number[1])
            if (number := _INTEGER.fullmatch(item))
            else syntax.readable(item)
            if item.startswith('!"')
            else item
            for item in self.node(reference)
        ]

    def kernels(self) -> Iterator[tuple[ParsedFunction, list[Argument]]]:
        for reference in dict.fromkeys(self.node("!air.kernel")):
            operands = self.node(reference)
            kernel = self.functions.get(syntax.operand(operands[0]).value) if operands else None
            if kernel is None or len(operands) < 3:
                raise FormatError("not AIR: a node of `!air.kernel` does not describe a function")
            yield (
                kernel,
                [
                    Argument(self._nodes.get(node, (kernel.position,))[0], self.items(node))
                    for node in self.node(operands[2])
                ],
            )

    def origin(self, instruction: ParsedInstruction) -> str:
        """The source file and line that the debug information gives, or nothing."""
        attachment = re.search(r"!dbg (!\d+)", instruction.text)
        location = attachment[1] if attachment else ""
        file = self._field(self._field(self._field(location, "scope"), "file"), "filename")
        line = self._field(location, "line")
        return f"{syntax.readable(file)}:{line}" if file and line not in ("", "0") else ""

    def _field(self, reference: str, name: str) -> str:
        match = re.search(rf"\b{name}: ([^,)]+)", self._nodes.get(reference, (0, ""))[1])
        return match[1] if match else ""

    @cached_property
    def _line_ends(self) -> list[int]:
        return [match.start() for match in re.finditer("\n", self.text)]

    def _refuse(self, position: int, problem: str) -> FormatError:
        return FormatError(f"not LLVM text: line {self.line(position)}: {problem}")

    def _expect_nothing(self, start: int, end: int) -> None:
        if stray := self.text[start:end].lstrip():
            word = syntax.printable(stray.split(maxsplit=1)[0][:40])
            raise self._refuse(end - len(stray), f"`{word}` is unexpected")

    def _declare(self, position: int, name: str, rest: str) -> None:
        if name == "declare":
            self._add_function(position, rest)
        elif name == "attributes":
            group, _, words = rest.partition("=")
            self.attribute_groups[group.strip()] = set(words.strip("{ }").split())
        elif name[0] == "!":
            self._nodes[name] = position, rest
        elif name[0] == "%":
            self._types[name] = rest.removeprefix("type ")
        elif name[0] == "@" and (variable := _VARIABLE.match(rest)):
            space = re.search(r"addrspace\((\d{1,9})\)", variable[1])
            contents = syntax.operand(syntax.split(variable[3])[0])
            constant = variable[2] == "constant"
            self.variables.append(
                Variable(position, name, int(space[1]) if space else 0, constant, contents)
            )

    def _add_function(self, position: int, head: str) -> ParsedFunction:
        symbol = _SYMBOL.search(head)
        if not symbol:
            raise self._refuse(position, "the function has no name")
        end = syntax.closing(head, symbol.end() - 1)
        parameters, unnamed = [], 0
        for text in syntax.split(head[symbol.end() : end - 1]):
            type, name = syntax.operand(text)
            if not name.startswith("%") or name[1:].isdigit():
                name, unnamed = f"%{unnamed}", unnamed + 1
            parameters.append(Operand(type or text, name))
        result = syntax.operand(_skip_modifiers(head[: symbol.start()])).type
        function = ParsedFunction(position, symbol[1], result, parameters, head[end:])
        if self.functions.setdefault(function.name, function) is not function:
            raise self._refuse(position, f"`{syntax.readable(function.name)}` appears twice")
        return function

    def _define(self, position: int) -> int:
        """Read the definition that starts at `position`, and return where it ends."""
        text = self.text
        symbol = _SYMBOL.search(text, position)
        start = text.find("{", syntax.closing(text, symbol.end() - 1)) if symbol else -1
        if start < 0:
            raise self._refuse(position, "the function has no body")
        depth = 0
        for brace in _BRACE.finditer(text, start):
            depth += 1 if brace[0] == "{" else -1
            if depth == 0:
                function = self._add_function(position, " ".join(text[position:start].split()))
                self._read_body(function, start + 1, brace.start())
                return brace.end()
        raise self._refuse(position, "the function has no end")

    def _read_body(self, function: ParsedFunction, start: int, end: int) -> None:
        statements = list(_STATEMENT.finditer(self.text, start, end))
        ends = [statement.start() for statement in statements] + [end]
        self._expect_nothing(start, ends[0])
        block: list[ParsedInstruction] | None = None
        # A block without a label takes the number after that of the last numbered value.
        number = sum(name[1:].isdigit() for _, name in function.parameters)
        for statement, stop in zip(statements, ends[1:], strict=True):
            label, result, opcode = statement.groups("")
            text = " ".join(self.text[statement.end() : stop].split())
            if label and text:
                continue  # Not a label, but a field of some metadata.
            if "%" + label in function.blocks:
                raise self._refuse(statement.start(), "two blocks have this label")
            if label and block is not None:
                raise self._refuse(statement.start(), "the block before this one has no end")
            if block is None:
                label = label or str(number)
                block = function.blocks["%" + label] = []
            for name in (label, result[1:]):
                number = int(name) + 1 if name.isdecimal() and len(name) < 10 else number
            if opcode:
                if opcode not in _OPCODES:
                    raise self._refuse(statement.start(), f"`{opcode[:40]}` is not an instruction")
                block.append(ParsedInstruction(statement.start(), result, opcode, text))
                block = None if opcode in _TERMINATORS else block
        if block is not None or not function.blocks:
            raise self._refuse(end, "the last block has no end")
        for *_, terminator in function.blocks.values():
            for target in terminator.successors:
                if target not in function.blocks:
                    name = syntax.readable(target)
                    raise self._refuse(terminator.position, f"there is no block `{name}`")


def _skip_modifiers(text: str) -> str:
    match = _MODIFIERS.match(text)
    return text[match.end() :] if match else text
