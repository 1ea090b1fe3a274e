"""Lays out a whole module: its tables, its symbols, its bodies and the wrapper around them."""

from __future__ import annotations

import struct

from wootz.air.bitcode.body import CONVENTIONS, DEBUG_KIND, ONE, BodyWriter, alignment, lookup
from wootz.air.bitcode.metadata import LineTable, Nodes, Unit
from wootz.air.bitcode.stream import Bitstream
from wootz.air.bitcode.tables import Attributes, Types, Values
from wootz.native.module import Constant, Global, InlineAssembly, LLVMFunction, LLVMModule
from wootz.native.types import Pointer

_WRAPPER = struct.Struct("<5I")
_MODULE_BLOCK, _VERSION, _TRIPLE, _LAYOUT, _SECTION, _VARIABLE, _FUNCTION = 8, 1, 2, 3, 5, 7, 8
_IDENTIFICATION_BLOCK, _PRODUCER, _EPOCH = 13, 1, 2
_KIND_BLOCK, _KIND = 22, 6
_NAMES_BLOCK, _NAMES = 23, 1
_SCOPE_BLOCK, _SCOPE = 26, 1
_EXTERNAL, _INTERNAL = 0, 3


def module_bitcode(module: LLVMModule) -> bytes:
    """`module` as Metal loads it. Raises `ValueError` for what LLVM 14 cannot express."""
    writer = _Writer(module)
    file, identification, names = (
        Bitstream(None),
        Bitstream(_IDENTIFICATION_BLOCK),
        Bitstream(_NAMES_BLOCK),
    )
    identification.record(_PRODUCER, b"Wootz")
    identification.record(_EPOCH, [0])
    file.nest(identification)
    file.nest(writer.stream())
    names.blob(_NAMES, [], bytes(writer.names))
    file.nest(names)
    stream = b"BC\xc0\xde" + file.data
    wrapped = _WRAPPER.pack(0x0B17C0DE, 0, _WRAPPER.size, len(stream), 0xFFFFFFFF) + stream
    return wrapped + bytes(-len(wrapped) % 16)


class _Writer:
    def __init__(self, module: LLVMModule) -> None:
        self.module = module
        self.names = bytearray()
        self.sections = {"": 0}
        self.types = Types()
        self.attributes = Attributes()
        self.values = Values(self.types, [*module.globals, *module.functions.values()])
        self.nodes = Nodes(self.types, self.values)
        self.unit: Unit | None = None

    def stream(self) -> Bitstream:
        module, nodes = self.module, self.nodes
        # Instructions are numbered after all constants and refer to finished metadata, so those
        # come first. Types are met until the end, though the file has them at its start.
        symbols = [(_VARIABLE, self.variable(variable)) for variable in module.globals]
        symbols += [(_FUNCTION, self.function(function)) for function in module.functions.values()]
        for name, items in module.metadata.items():
            nodes.name(name, map(nodes.listing, items))
        lines = {f: self.survey(f) for f in module.functions.values() if f.blocks}
        scopes = {b"singlethread": 0, b"": 1}
        bodies = [
            BodyWriter(function, self.types, self.values, scopes).stream(nodes, table)
            for function, table in lines.items()
        ]

        stream, kinds, scope_names = (
            Bitstream(_MODULE_BLOCK),
            Bitstream(_KIND_BLOCK),
            Bitstream(_SCOPE_BLOCK),
        )
        kinds.record(_KIND, [DEBUG_KIND, *b"dbg"])
        for scope in scopes:
            scope_names.record(_SCOPE, scope)
        stream.record(_VERSION, [2])
        for table in (self.types.stream(), *self.attributes.streams()):
            stream.nest(table)
        stream.record(_TRIPLE, module.triple.encode())
        stream.record(_LAYOUT, module.layout.encode())
        for section in filter(None, self.sections):
            stream.record(_SECTION, section.encode())
        for symbol in symbols:
            stream.record(*symbol)
        for block in (self.values.stream, kinds, nodes.stream(), scope_names, *bodies):
            stream.nest(block)
        return stream

    def name(self, symbol: Global | LLVMFunction) -> list[int]:
        """Where the symbol's name lies in the file's table of names."""
        start = len(self.names)
        self.names += symbol.name.encode(errors="replace")
        return [start, len(self.names) - start]

    def variable(self, variable: Global) -> list[int]:
        assert isinstance(variable.type, Pointer)
        # Bit 1 says that the type given is that of the contents, not of the address.
        flags = variable.type.space << 2 | 2 | variable.constant
        head = [*self.name(variable), self.types[variable.type.pointee], flags]
        initializer = self.values.number(variable.initializer) + 1
        return [*head, initializer, _INTERNAL, alignment(variable.align), 0]

    def function(self, function: LLVMFunction) -> list[int]:
        convention = lookup(CONVENTIONS, function.convention, "calling convention")
        head = [*self.name(function), self.types[function.signature], convention]
        linkage = _INTERNAL if function.internal else _EXTERNAL
        section = self.sections.setdefault(function.section, len(self.sections))
        attributes = self.attributes[function]
        return [*head, not function.blocks, linkage, attributes, 0, section, 0, 0, 0]

    def survey(self, function: LLVMFunction) -> LineTable | None:
        """Number the constants and source positions in the body of `function`."""
        lines, last_span = None, None
        for block in function.blocks:
            for instruction in block.instructions:
                for operand in [ONE] if instruction.opcode == "alloca" else instruction.operands:
                    if isinstance(operand, (Constant, InlineAssembly)):
                        self.values.number(operand)
                if (span := instruction.span) and span is not last_span:
                    self.unit = self.unit or Unit(self.nodes, span.file)
                    lines = lines or LineTable(self.unit, function, span)
                    lines.locate(span)
                    last_span = span
        return lines
