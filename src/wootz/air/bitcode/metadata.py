"""The module's metadata, and the line tables that are made from the spans of instructions.

A span inside an inlined call becomes a location whose `inlinedAt` is the location of its caller,
so a reader sees the whole chain of calls, each in its own file.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from wootz.air.bitcode.stream import Bitstream, packed
from wootz.air.bitcode.tables import Types, Values
from wootz.errors import Span
from wootz.native.module import Constant, LLVMFunction, Metadata, Value
from wootz.native.types import I32

_BLOCK = 15
_VALUE, _TUPLE, _NAME, _LOCATION, _NAMED_NODE = 2, 3, 4, 7, 10
_FILE, _SUBROUTINE_TYPE, _UNIT, _SUBPROGRAM, _BLOCK_FILE, _STRINGS = 16, 19, 20, 21, 23, 35
_PYTHON, _LINE_TABLES_ONLY, _DEFINITION = 0x14, 2, 8


@dataclass(eq=False)
class MetadataRecord:
    """A record of the metadata block. Its numbers are written as they are."""

    code: int
    fields: tuple[int | Reference, ...]


Reference: TypeAlias = "MetadataRecord | str | None"


class Location(NamedTuple):
    line: int
    column: int
    scope: MetadataRecord
    inlined_at: MetadataRecord | None


class Nodes:
    """Numbers metadata: first all strings, then each node after those that it refers to."""

    def __init__(self, types: Types, values: Values) -> None:
        self._types = types
        self._values = values
        self._strings: dict[str, int] = {}
        self._unique: dict[tuple[int | Reference, ...], MetadataRecord] = {}
        self._nodes: dict[MetadataRecord, int] = {}
        self._named: dict[str, list[MetadataRecord]] = {}

    def node(self, code: int, *fields: int | Reference, distinct: bool = False) -> MetadataRecord:
        node = MetadataRecord(code, fields)
        if not distinct:
            node = self._unique.setdefault((code, *fields), node)
        if node not in self._nodes:
            self._nodes[node] = len(self._nodes)
            for field in fields:
                if isinstance(field, str):
                    self._strings.setdefault(field, len(self._strings))
        return node

    def listing(self, items: Iterable[Metadata]) -> MetadataRecord:
        return self.node(_TUPLE, *map(self._item, items))

    def _item(self, item: Metadata) -> Reference:
        if isinstance(item, Value):
            return self.node(_VALUE, self._types[item.type], self._values.number(item))
        return self.listing(item) if isinstance(item, tuple) else item

    def name(self, name: str, nodes: Iterable[MetadataRecord]) -> None:
        self._named.setdefault(name, []).extend(nodes)

    def number(self, node: MetadataRecord) -> int:
        """The number of `node`, which is final once no more nodes are made."""
        return len(self._strings) + self._nodes[node]

    def operand(self, field: int | Reference) -> int:
        """`field` as a record holds it: a reference counts from 1, leaving 0 for none."""
        if isinstance(field, MetadataRecord):
            return self.number(field) + 1
        return self._strings[field] + 1 if isinstance(field, str) else field or 0

    def stream(self) -> Bitstream:
        stream = Bitstream(_BLOCK)
        if strings := [string.encode(errors="replace") for string in self._strings]:
            lengths = packed(map(len, strings))
            stream.blob(_STRINGS, [len(strings), len(lengths)], lengths + b"".join(strings))
        for node in self._nodes:
            operands = list(map(self.operand, node.fields))
            if node.code == _LOCATION:
                operands[3] -= 1  # A location always has a scope, so that counts from 0.
            stream.record(node.code, operands)
        for name, nodes in self._named.items():
            stream.record(_NAME, name.encode())
            stream.record(_NAMED_NODE, list(map(self.number, nodes)))
        return stream


class LineTable:
    """The source positions of one function's instructions. `first` is the first of its spans."""

    def __init__(self, unit: Unit, function: LLVMFunction, first: Span) -> None:
        while first.caller:
            first = first.caller
        self._unit = unit
        self._file = first.file
        self.subprogram = unit.subprogram(function.name, first.file, first.line)
        # LLVM wants a location on every call that it might inline; line 0 stands for none.
        self.locations: dict[Span | None, Location] = {None: Location(0, 0, self.subprogram, None)}

    def locate(self, span: Span) -> Location:
        location = self.locations.get(span)
        if location is None:
            unit, inlined_at = self._unit, None
            if span.caller:
                scope = unit.inlined(span.function, span.file)
                inlined_at = unit.nodes.node(_LOCATION, 0, *self.locate(span.caller), 0)
            elif span.file == self._file:
                scope = self.subprogram
            else:
                scope = unit.nodes.node(_BLOCK_FILE, 0, self.subprogram, unit.file(span.file), 0)
            location = Location(span.line, span.column + 1, scope, inlined_at)
            self.locations[span] = location
        return location


class Unit:
    """The compile unit that all line tables of a module belong to."""

    def __init__(self, nodes: Nodes, file: str) -> None:
        self.nodes = nodes
        self._inlined: dict[tuple[str, str], MetadataRecord] = {}
        self._type = nodes.node(_SUBROUTINE_TYPE, 2, 0, nodes.listing(()), 0)
        head = (1, _PYTHON, self.file(file), "Wootz", 1, None, 0, None, _LINE_TABLES_ONLY)
        self._node = nodes.node(_UNIT, *head, *[0] * 10, distinct=True)
        nodes.name("llvm.dbg.cu", [self._node])
        for behaviour, key, version in ((7, "Dwarf Version", 4), (2, "Debug Info Version", 3)):
            flag = nodes.listing((Constant(I32, behaviour), key, Constant(I32, version)))
            nodes.name("llvm.module.flags", [flag])

    def file(self, name: str) -> MetadataRecord:
        return self.nodes.node(_FILE, 0, name or None, None, 0, None)

    def subprogram(self, name: str, file: str, line: int) -> MetadataRecord:
        source = self.file(file)
        # The first field says: distinct, with a unit, and with its flags in one word.
        head = (0b111, source, name or None, None, source, line, self._type, line, None)
        tail = (_DEFINITION, 0, 0, self._node, None, None, None, 0, None)
        return self.nodes.node(_SUBPROGRAM, *head, *tail, distinct=True)

    def inlined(self, name: str, file: str) -> MetadataRecord:
        """The scope that all inlined copies of a function share."""
        if (name, file) not in self._inlined:
            self._inlined[name, file] = self.subprogram(name, file, 0)
        return self._inlined[name, file]
