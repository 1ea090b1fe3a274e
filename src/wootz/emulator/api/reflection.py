"""What a pipeline tells of its kernel's buffer parameters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from wootz.emulator.api import constants as c
from wootz.emulator.executor import BufferArgument


class MTLStructMember:
    def __init__(self, type: int) -> None:
        self._type = type

    def dataType(self) -> int:
        return self._type or c.MTLDataTypeStruct


class MTLStructType:
    def __init__(self, members: Sequence[int]) -> None:
        self._members = members

    def members(self) -> list[MTLStructMember]:
        return list(map(MTLStructMember, self._members))


class MTLBufferBinding:
    since: ClassVar[int] = 13

    def __init__(self, argument: BufferArgument) -> None:
        self._argument = argument

    def type(self) -> int:
        return c.MTLBindingTypeBuffer

    def index(self) -> int:
        return self._argument.slot

    def name(self) -> str:
        return self._argument.name

    def bufferDataSize(self) -> int:
        return self._argument.size

    def bufferDataType(self) -> int:
        other = c.MTLDataTypeStruct if self._argument.members else c.MTLDataTypeNone
        return self._argument.type or other

    def bufferStructType(self) -> MTLStructType | None:
        return MTLStructType(self._argument.members) if self._argument.members else None


class MTLComputePipelineReflection:
    since: ClassVar[int] = 0

    def __init__(self, arguments: Sequence[BufferArgument]) -> None:
        self._arguments = arguments

    def bindings(self) -> list[MTLBufferBinding]:
        return list(map(MTLBufferBinding, self._arguments))
