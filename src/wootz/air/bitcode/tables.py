"""The numbered things that records refer to: types, constants and attribute lists.

Each table writes an entry the first time that it is asked for its number, after the entries that
this one needs, so nothing in them refers forward.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from wootz.air.bitcode.stream import Bitstream, signed
from wootz.native.module import Constant, InlineAssembly, LLVMFunction, Value
from wootz.native.text import float_bits, unquote
from wootz.native.types import Array, Float, FunctionType, Int, Pointer, Struct, Type, Vector, Void

_FLOAT_CODES = {"float": 3, "double": 4, "half": 10, "bfloat": 23}


class Types:
    _BLOCK, _COUNT = 17, 1
    _VOID, _INTEGER, _POINTER, _ARRAY, _VECTOR, _STRUCT, _FUNCTION = 2, 7, 8, 11, 12, 18, 21

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._records: list[tuple[int, list[int]]] = []

    def __getitem__(self, type: Type) -> int:
        number = self._numbers.get(type.text)
        if number is None:
            self._records.append(self._record(type))
            number = self._numbers[type.text] = len(self._numbers)
        return number

    def _record(self, type: Type) -> tuple[int, list[int]]:
        match type:
            case Void():
                return self._VOID, []
            case Int(bits):
                return self._INTEGER, [bits]
            case Float(name):
                return _FLOAT_CODES[name], []
            case Pointer(pointee, space):
                return self._POINTER, [self[pointee], space]
            case Array(element, count):
                return self._ARRAY, [count, self[element]]
            case Vector(element, count):
                return self._VECTOR, [count, self[element]]
            case Struct(fields):
                return self._STRUCT, [0, *(self[field] for field in fields)]
            case FunctionType(result, parameters):
                return self._FUNCTION, [0, *(self[part] for part in (result, *parameters))]
        raise ValueError(f"AIR has no type {type.text}")

    def stream(self) -> Bitstream:
        stream = Bitstream(self._BLOCK)
        stream.record(self._COUNT, [len(self._records)])
        for record in self._records:
            stream.record(*record)
        return stream


class Values:
    """Numbers the module's variables and functions, and then every constant that it uses."""

    _BLOCK, _SET_TYPE = 11, 1
    _NULL, _UNDEF, _INTEGER, _WIDE_INTEGER, _FLOAT, _AGGREGATE, _STRING = range(2, 9)
    _ASSEMBLY = 30

    def __init__(self, types: Types, symbols: Sequence[Value]) -> None:
        self.numbers = {symbol: number for number, symbol in enumerate(symbols)}
        self.count = len(symbols)
        self.stream = Bitstream(self._BLOCK)
        self._types = types
        self._by_record: dict[tuple[int, ...], int] = {}
        self._current_type = -1

    def number(self, value: Value) -> int:
        if value not in self.numbers:
            type = self._types[value.type]
            code, operands = self._record(value)
            number = self._by_record.setdefault((type, code, *operands), self.count)
            if number == self.count:
                if type != self._current_type:
                    self.stream.record(self._SET_TYPE, [type])
                    self._current_type = type
                self.stream.record(code, operands)
                self.count += 1
            self.numbers[value] = number
        return self.numbers[value]

    def _record(self, constant: Value) -> tuple[int, Sequence[int]]:
        type = constant.type
        if isinstance(constant, InlineAssembly):
            assert isinstance(type, Pointer)
            operands = [self._types[type.pointee], int(constant.has_effects)]
            for text in (constant.template.encode(), constant.constraints.encode()):
                operands += [len(text), *text]
            return self._ASSEMBLY, operands
        if not isinstance(constant, Constant):
            raise ValueError(f"a value of type {type.text} is used but not in the module")
        value = constant.value
        if value is None:
            return self._UNDEF, []
        if isinstance(value, bytes | tuple):
            if not value:
                return self._NULL, []
            if isinstance(value, bytes):
                return self._STRING, value
            return self._AGGREGATE, list(map(self.number, value))
        if value == 0 and math.copysign(1, value) > 0:
            return self._NULL, []
        if isinstance(type, Int):
            words = [
                signed(_wrap(int(value) >> shift, min(type.bits - shift, 64)))
                for shift in range(0, type.bits, 64)
            ]
            return self._INTEGER if len(words) == 1 else self._WIDE_INTEGER, words
        if isinstance(type, Float):
            return self._FLOAT, [float_bits(type, value)]
        if isinstance(type, Vector):
            return self._AGGREGATE, [self.number(Constant(type.element, value))] * type.count
        raise ValueError(f"{value} is not a constant of type {type.text}")


def _wrap(value: int, bits: int) -> int:
    """The low `bits` of `value`, as a signed number."""
    half = 1 << bits - 1
    return (value + half) % (2 * half) - half


# fmt: off
_ATTRIBUTE_KINDS = {
    "align": 1, "alwaysinline": 2, "inlinehint": 4, "inreg": 5, "minsize": 6, "noalias": 9,
    "nobuiltin": 10, "nocapture": 11, "noduplicate": 12, "noinline": 14, "noreturn": 17,
    "nounwind": 18, "optsize": 19, "readnone": 20, "readonly": 21, "returned": 22, "signext": 24,
    "zeroext": 34, "cold": 36, "optnone": 37, "nonnull": 39, "dereferenceable": 41,
    "dereferenceable_or_null": 42, "convergent": 43, "argmemonly": 45, "norecurse": 48,
    "inaccessiblememonly": 49, "writeonly": 52, "speculatable": 53, "immarg": 60,
    "willreturn": 61, "nofree": 62, "nosync": 63, "nomerge": 66, "noundef": 68,
    "mustprogress": 70, "hot": 72,
}
# fmt: on
_ATTRIBUTE = re.compile(r'("[^"]*")(?:=("[^"]*"))?|(\w+)(?:[ (](\d+)\)?)?(?!\S)|\S+')


class Attributes:
    """Numbers the attribute lists of functions from 1; 0 is the empty list.

    A list is made of groups: one for the function itself, and one for each parameter.
    """

    _LIST_BLOCK, _GROUP_BLOCK, _LIST, _GROUP = 9, 10, 2, 3
    _FLAG, _NUMBER, _KEY, _KEY_AND_VALUE = 0, 1, 3, 4
    _FUNCTION_INDEX = 0xFFFFFFFF

    def __init__(self) -> None:
        self._groups: dict[tuple[int, str], int] = {}
        self._lists: dict[tuple[int, ...], int] = {(): 0}

    def __getitem__(self, function: LLVMFunction) -> int:
        places = [(self._FUNCTION_INDEX, function.attributes)]
        places += enumerate((parameter.attributes for parameter in function.parameters), 1)
        groups = tuple(
            self._groups.setdefault((index, " ".join(attributes)), len(self._groups) + 1)
            for index, attributes in places
            if attributes
        )
        return self._lists.setdefault(groups, len(self._lists))

    def streams(self) -> list[Bitstream]:
        groups, lists = Bitstream(self._GROUP_BLOCK), Bitstream(self._LIST_BLOCK)
        for (index, text), number in self._groups.items():
            operands = [number, index]
            for attribute in _ATTRIBUTE.finditer(text):
                operands += self._encode(attribute)
            groups.record(self._GROUP, operands)
        for members in filter(None, self._lists):
            lists.record(self._LIST, members)
        return [groups, lists] if self._groups else []

    def _encode(self, attribute: re.Match[str]) -> list[int]:
        key, value, word, number = attribute.groups()
        if key and value:
            return [self._KEY_AND_VALUE, *unquote(key), 0, *unquote(value), 0]
        if key:
            return [self._KEY, *unquote(key), 0]
        if word not in _ATTRIBUTE_KINDS:
            raise ValueError(f"AIR has no attribute `{attribute[0]}`")
        kind = _ATTRIBUTE_KINDS[word]
        return [self._NUMBER, kind, int(number)] if number else [self._FLAG, kind]
