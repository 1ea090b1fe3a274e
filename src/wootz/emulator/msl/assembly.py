"""Picks apart LLVM text, as clang and LLVM print it: operands, metadata and the sizes of types.

Only text that LLVM has verified comes here, so lines have their usual form. Names and strings are
anyone's, so `tame` first takes out of them whatever could be mistaken for syntax.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from wootz.air.syntax import closing, split
from wootz.emulator.msl.clang import BuildError, beyond_emulator
from wootz.native.text import unquote

SOURCE_NAME = "program_source"
"""What Metal calls source that came from no file."""
NAME = r"[-\w$.]+"
_QUOTED = re.compile(r'"([^"\n]*)"(:?)')
_SPECIAL = re.compile(r"\\\\|\\[0-9A-Fa-f]{2}|[^\w.]")
_SEQUENCE = re.compile(r"([<\[])(\d+) x (.*)[>\]]")
_FLOAT_BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64}


def tame(text: str) -> str:
    """The same module, with no quoted name and only letters, digits and escapes in strings."""

    def escape(found: re.Match[str]) -> str:
        return found[0] if len(found[0]) == 3 else f"\\{ord(found[0][0]):02X}"

    def replace(found: re.Match[str]) -> str:
        content, colon = found.groups()
        if colon or text[found.start() - 1] in "%@$":
            return f"quoted.{content.encode().hex()}{colon}"
        return f'"{_SPECIAL.sub(escape, content)}"'

    return _QUOTED.sub(replace, text)


def string(literal: str) -> str:
    """The content of `"..."`, `!"..."` or `c"..."`."""
    return unquote(literal[literal.find('"') :]).decode(errors="replace")


def plain_name(name: str) -> str:
    """What `%name` or `@name` was called before it was tamed."""
    found = re.match(r"quoted\.((?:[0-9a-f]{2})+)", name[1:])
    return string(f'"{bytes.fromhex(found[1]).decode(errors="replace")}"') if found else name[1:]


def leading_type(text: str) -> tuple[str, str]:
    """The type with which an operand starts, and the rest."""
    if text[0] in "[{<" or text.startswith("ptr addrspace("):
        end = closing(text, 0)
        return text[:end], text[end:].lstrip()
    type, _, rest = text.partition(" ")
    return type, rest


def lanes(type: str) -> tuple[int, str]:
    """The length and element type of a vector. A scalar has length 0."""
    found = _SEQUENCE.fullmatch(type)
    return (int(found[2]), found[3]) if found and found[1] == "<" else (0, type)


def bits(type: str) -> int:
    """The width of a scalar type."""
    if type[0] == "i" and type[1:].isdecimal():
        return int(type[1:])
    if type not in _FLOAT_BITS and not type.startswith("ptr"):
        raise BuildError(beyond_emulator(f"the type `{type}` here"))
    return _FLOAT_BITS.get(type, 64)


class SizeAndAlignment(NamedTuple):
    """The bytes that a load of a type reads, and its alignment."""

    size: int
    alignment: int

    @property
    def stride(self) -> int:
        return self.size + -self.size % self.alignment


class DataLayout(dict[str, SizeAndAlignment]):
    """The extent of each type of a module."""

    def __init__(self, text: str) -> None:
        self._named = dict(re.findall(rf"^(%{NAME}) = type (.*)$", text, re.MULTILINE))

    def __missing__(self, type: str) -> SizeAndAlignment:
        self[type] = self._measure(self._named.get(type, type))
        return self[type]

    def _measure(self, type: str) -> SizeAndAlignment:
        if type.startswith(("{", "<{")):
            packed, size, alignment = type[0] == "<", 0, 1
            for field in map(self.__getitem__, split(type[1 + packed : -1 - packed])):
                step = 1 if packed else field.alignment
                size += -size % step + field.stride
                alignment = max(alignment, step)
            return SizeAndAlignment(size + -size % alignment, alignment)
        if found := re.fullmatch(r"\[(\d+) x (.*)\]", type):
            element = self[found[2]]
            return SizeAndAlignment(int(found[1]) * element.stride, element.alignment)
        count, scalar = lanes(type)
        size = (max(count, 1) * bits(scalar) + 7) // 8
        alignment = 1 << (size - 1).bit_length()
        return SizeAndAlignment(size, alignment if count else min(alignment, 16))


class SourceLine(NamedTuple):
    """A line of source."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def is_generated(self) -> bool:
        """Whether a compiler wrote the code for this line, which is in another language."""
        return self.file != SOURCE_NAME and not self.file.endswith((".metal", ".h"))


class Metadata:
    """The metadata nodes of a tamed module, each named as in the text: `!7`, `!air.kernel`."""

    def __init__(self, text: str) -> None:
        self._nodes = dict(re.findall(rf"^(!{NAME}) = (?:distinct )?(.*)$", text, re.MULTILINE))
        self._files: dict[str, str] = {}

    def items(self, node: str) -> list[str]:
        """The operands of a tuple. There are none if the module lacks it."""
        text = self._nodes.get(node, "")
        return split(text[2:-1]) if text.startswith("!{") else []

    def fields(self, node: str) -> dict[str, str]:
        """The fields of a debug-information node."""
        return dict(re.findall(r"(\w+): ([^,)]*)", self._nodes.get(node, "")))

    def place(self, node: str) -> SourceLine | None:
        """The source line of a location or a declaration."""
        fields = self.fields(node)
        scope = node if "file" in fields else fields.get("scope", "")
        if scope not in self._files:
            file = self.fields(self.fields(scope).get("file", ""))
            name, folder = (string(file.get(key, '""')) for key in ("filename", "directory"))
            relative = folder not in ("", ".") and not name.startswith(("/", "<"))
            self._files[scope] = f"{folder.rstrip('/')}/{name}" if relative else name
        line = int(fields.get("line", 0))
        return SourceLine(self._files[scope], line) if line else None
