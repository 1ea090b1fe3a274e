"""The instructions of one function, as records.

An operand is written as its distance back from the value being defined. Where the reader cannot
know its type, because it is defined further on, the type follows it.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import TypeVar

from wootz.air.bitcode.metadata import LineTable, Nodes
from wootz.air.bitcode.stream import Bitstream, signed
from wootz.air.bitcode.tables import Types, Values
from wootz.native.module import Constant, Instruction, LLVMFunction, Value
from wootz.native.text import unquote
from wootz.native.types import I32, Pointer, Void

T = TypeVar("T")
Record = tuple[int, list[int]]

ONE = Constant(I32, 1)
"""The element count of an `alloca` that is given none."""

DEBUG_KIND = 0
CONVENTIONS = {"": 0, "ccc": 0, "fastcc": 8, "coldcc": 9, "ptx_kernel": 71, "ptx_device": 72}


def _numbered(words: str, start: int = 0) -> dict[str, int]:
    """Number `words` in order. Those joined by a slash share a number."""
    return {
        word: number
        for number, alike in enumerate(words.split(), start)
        for word in alike.split("/")
    }


_BINARY = _numbered(
    "add/fadd sub/fsub mul/fmul udiv sdiv/fdiv urem srem/frem shl lshr ashr and or xor"
)
_CASTS = _numbered(
    "trunc zext sext fptoui fptosi uitofp sitofp fptrunc fpext ptrtoint inttoptr bitcast "
    "addrspacecast"
)
_PREDICATES = {
    "fcmp": _numbered("false oeq ogt oge olt ole one ord uno ueq ugt uge ult ule une true"),
    "icmp": _numbered("eq ne ugt uge ult ule sgt sge slt sle", 32),
}
_ORDERINGS = _numbered("unordered monotonic acquire release acq_rel seq_cst", 1)
_UPDATES = _numbered("xchg add sub and nand or xor max min umax umin fadd fsub")
_FLAGS = {"nuw": 1, "nsw": 2, "exact": 1, "fast": 0xFE} | {
    word: 1 << bit for word, bit in _numbered("nnan ninf nsz arcp contract afn reassoc", 1).items()
}

_BLOCK, _BLOCK_COUNT, _SAME_LOCATION, _LOCATION = 12, 1, 33, 35
_SYMBOL_BLOCK, _SYMBOL = 14, 1
_ATTACHMENT_BLOCK, _ATTACHMENT = 16, 11
_EXPLICIT_CALL_TYPE, _EXPLICIT_ALLOCA_TYPE = 1 << 15, 1 << 6
_ORDERING = re.compile(r'(?:syncscope\((".*")\) )?(.*)')


def lookup(table: Mapping[str, T], word: str, kind: str) -> T:
    if word not in table:
        raise ValueError(f"AIR has no {kind} `{word}`")
    return table[word]


def alignment(size: int) -> int:
    """An alignment as records hold it: its logarithm, plus 1."""
    if size.bit_count() != 1:
        raise ValueError(f"an alignment must be a power of two, not {size}")
    return size.bit_length()


class BodyWriter:
    """Writes `function`. `scopes` numbers the module's synchronisation scopes, and grows."""

    def __init__(
        self, function: LLVMFunction, types: Types, values: Values, scopes: dict[bytes, int]
    ) -> None:
        self._function = function
        self._types = types
        self._scopes = scopes
        self._blocks = {block: number for number, block in enumerate(function.blocks)}
        self._instructions = [i for block in function.blocks for i in block.instructions]
        results = [i for i in self._instructions if not isinstance(i.type, Void)]
        local = enumerate([*function.parameters, *results], values.count)
        self._numbers = values.numbers | {value: number for number, value in local}
        self._next = values.count + len(function.parameters)

    def stream(self, nodes: Nodes, lines: LineTable | None) -> Bitstream:
        stream = Bitstream(_BLOCK)
        stream.record(_BLOCK_COUNT, [len(self._blocks)])
        last_span = None
        for instruction in self._instructions:
            try:
                encode = lookup(_ENCODERS, instruction.opcode, "instruction")
                stream.record(*encode(self, instruction))
            except KeyError:
                raise ValueError(
                    f"a `{instruction.opcode}` in `{self._function.name}` refers to a value or "
                    "block that is not there"
                ) from None
            self._next += instruction in self._numbers
            span = instruction.span
            if span and span is last_span:
                stream.record(_SAME_LOCATION, ())
            elif lines and (span or instruction.opcode == "call"):
                stream.record(_LOCATION, [*map(nodes.operand, lines.locations[span]), 0])
                last_span = span
        if named := [i for i in self._instructions if "name" in i.details]:
            symbols = Bitstream(_SYMBOL_BLOCK)
            for value in named:
                symbols.record(_SYMBOL, [self._numbers[value], *value.details["name"].encode()])
            stream.nest(symbols)
        if lines:
            attachments = Bitstream(_ATTACHMENT_BLOCK)
            attachments.record(_ATTACHMENT, [DEBUG_KIND, nodes.number(lines.subprogram)])
            stream.nest(attachments)
        return stream

    def _bare(self, value: Value) -> int:
        return (self._next - self._numbers[value]) & 0xFFFFFFFF

    def _typed(self, *values: Value) -> list[int]:
        operands = []
        for value in values:
            distance = self._next - self._numbers[value]
            if distance > 0:
                operands.append(distance)
            else:
                operands += (distance & 0xFFFFFFFF, self._types[value.type])
        return operands

    def _pointee(self, pointer: Value) -> int:
        type = pointer.type.scalar
        assert isinstance(type, Pointer)
        return self._types[type.pointee]

    def _ordering(self, instruction: Instruction) -> list[int]:
        """The memory order and the scope of an atomic instruction."""
        match = _ORDERING.match(instruction.details["ordering"])
        assert match
        scope = self._scopes.setdefault(unquote(match[1] or '""'), len(self._scopes))
        return [lookup(_ORDERINGS, match[2], "memory order"), scope]

    def _pair(self, instruction: Instruction, operation: int) -> list[int]:
        a, b = instruction.operands
        flags = 0
        for word in instruction.details.get("flags", "").split():
            flags |= lookup(_FLAGS, word, "flag")
        return [*self._typed(a), self._bare(b), operation, *([flags] if flags else [])]

    # One method for each kind of record; each gives the record's code and its operands.

    def binary(self, instruction: Instruction) -> Record:
        return 2, self._pair(instruction, _BINARY[instruction.opcode])

    def compare(self, instruction: Instruction) -> Record:
        predicates = _PREDICATES[instruction.opcode]
        predicate = lookup(predicates, instruction.details["predicate"], "predicate")
        return 28, self._pair(instruction, predicate)

    def cast(self, instruction: Instruction) -> Record:
        target = self._types[instruction.type]
        return 3, [*self._typed(*instruction.operands), target, _CASTS[instruction.opcode]]

    def fneg(self, instruction: Instruction) -> Record:
        return 56, [*self._typed(*instruction.operands), 0]

    def freeze(self, instruction: Instruction) -> Record:
        return 58, self._typed(*instruction.operands)

    def select(self, instruction: Instruction) -> Record:
        condition, a, b = instruction.operands
        return 29, [*self._typed(a), self._bare(b), *self._typed(condition)]

    def extractelement(self, instruction: Instruction) -> Record:
        return 6, self._typed(*instruction.operands)

    def insertelement(self, instruction: Instruction) -> Record:
        vector, element, index = instruction.operands
        return 7, [*self._typed(vector), self._bare(element), *self._typed(index)]

    def shufflevector(self, instruction: Instruction) -> Record:
        a, b, mask = instruction.operands
        return 8, [*self._typed(a), self._bare(b), self._bare(mask)]

    def member(self, instruction: Instruction) -> Record:
        code = 26 if instruction.opcode == "extractvalue" else 27
        return code, [*self._typed(*instruction.operands), instruction.details["index"]]

    def alloca(self, instruction: Instruction) -> Record:
        align = alignment(instruction.details["align"]) | _EXPLICIT_ALLOCA_TYPE
        (count,) = instruction.operands or [ONE]
        return 19, [
            self._pointee(instruction),
            self._types[count.type],
            self._numbers[count],
            align,
        ]

    def getelementptr(self, instruction: Instruction) -> Record:
        operands = instruction.operands
        return 43, [0, self._pointee(operands[0]), *self._typed(*operands)]

    def load(self, instruction: Instruction) -> Record:
        operands = [*self._typed(*instruction.operands), self._types[instruction.type]]
        return self._access(instruction, operands, plain=20, atomic=41)

    def store(self, instruction: Instruction) -> Record:
        value, pointer = instruction.operands
        return self._access(instruction, self._typed(pointer, value), plain=44, atomic=45)

    def _access(
        self, instruction: Instruction, operands: list[int], *, plain: int, atomic: int
    ) -> Record:
        operands += (alignment(instruction.details["align"]), 0)
        if instruction.details.get("ordering"):
            return atomic, operands + self._ordering(instruction)
        return plain, operands

    def atomicrmw(self, instruction: Instruction) -> Record:
        update = lookup(_UPDATES, instruction.details["operation"], "atomic operation")
        return 59, [*self._typed(*instruction.operands), update, 0, *self._ordering(instruction)]

    def cmpxchg(self, instruction: Instruction) -> Record:
        pointer, expected, new = instruction.operands
        order, scope = self._ordering(instruction)
        return 46, [*self._typed(pointer, expected), self._bare(new), 0, order, scope, order, 0]

    def fence(self, instruction: Instruction) -> Record:
        return 36, self._ordering(instruction)

    def call(self, instruction: Instruction) -> Record:
        callee, *arguments = instruction.operands
        name = callee.convention if isinstance(callee, LLVMFunction) else ""
        convention = lookup(CONVENTIONS, name, "calling convention") << 1 | _EXPLICIT_CALL_TYPE
        head = [0, convention, self._pointee(callee), *self._typed(callee)]
        return 34, [*head, *map(self._bare, arguments)]

    def phi(self, instruction: Instruction) -> Record:
        operands = [self._types[instruction.type]]
        for value, block in zip(instruction.operands, instruction.targets, strict=True):
            operands += (signed(self._next - self._numbers[value]), self._blocks[block])
        return 16, operands

    def br(self, instruction: Instruction) -> Record:
        targets = [self._blocks[block] for block in instruction.targets]
        return 11, [*targets, *map(self._bare, instruction.operands)]

    def ret(self, instruction: Instruction) -> Record:
        return 10, self._typed(*instruction.operands)

    def unreachable(self, instruction: Instruction) -> Record:
        return 15, []


_ENCODERS: dict[str, Callable[[BodyWriter, Instruction], Record]] = {
    **dict.fromkeys(_BINARY, BodyWriter.binary),
    **dict.fromkeys(_PREDICATES, BodyWriter.compare),
    **dict.fromkeys(_CASTS, BodyWriter.cast),
    **dict.fromkeys(("extractvalue", "insertvalue"), BodyWriter.member),
    **{
        encoder.__name__: encoder
        for encoder in (
            *(BodyWriter.fneg, BodyWriter.freeze, BodyWriter.select),
            *(BodyWriter.extractelement, BodyWriter.insertelement, BodyWriter.shufflevector),
            *(BodyWriter.alloca, BodyWriter.getelementptr, BodyWriter.load, BodyWriter.store),
            *(BodyWriter.atomicrmw, BodyWriter.cmpxchg, BodyWriter.fence),
            *(
                BodyWriter.call,
                BodyWriter.phi,
                BodyWriter.br,
                BodyWriter.ret,
                BodyWriter.unreachable,
            ),
        )
    },
}
