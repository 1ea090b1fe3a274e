"""The types of a kernel's arguments: all that its code is specialised on.

A kernel's parameters are the grid's sizes and then, for each argument in turn: an array's pointer,
sizes and strides (but for a last stride of 1); a number's one or two parts; a compound's members.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from wootz.dtypes import DType, float64, real_part
from wootz.frontend.captures import same_value
from wootz.frontend.values import Instance, Matrix, Object

SMALL = 1 << 30
"""Sizes and integers of a smaller magnitude can be added and doubled in 32 bits."""

ALIGNMENT = 16


class ArrayType(NamedTuple):
    """`aligned`: every row starts at a multiple of `ALIGNMENT` bytes. `small`: see `SMALL`."""

    dtype: DType
    ndim: int
    unit_stride: bool
    aligned: bool
    small: bool


class ScalarType(NamedTuple):
    dtype: DType
    weak: bool
    small: bool = False


class CompoundType(NamedTuple):
    """A tuple, named tuple or dataclass `cls`; or, with a shape for `cls`, a vector or matrix."""

    cls: type | tuple[int, ...]
    members: tuple[tuple[Hashable, ArgumentType], ...]


@dataclass(frozen=True, eq=False)
class StaticType:
    value: object

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StaticType) and same_value(self.value, other.value)

    def __hash__(self) -> int:
        return hash(self.value if type(self.value) in (int, str) else type(self.value))


ArgumentType: TypeAlias = ArrayType | ScalarType | CompoundType | StaticType


class CallSignature(NamedTuple):
    """`arguments` has a name for each, and for one passed by keyword that keyword."""

    arguments: tuple[tuple[str, ArgumentType], ...]
    positional: int
    rank: int
    small_grid: bool
    group_size: tuple[int, ...] | None


def leaves(name: str, type: ArgumentType) -> Iterator[tuple[str, ArrayType | ScalarType]]:
    """The arrays and numbers in an argument, each as the kernel would spell it."""
    if isinstance(type, CompoundType):
        for key, member in type.members:
            yield from leaves(member_name(name, key), member)
    elif not isinstance(type, StaticType):
        yield name, type


def holds_doubles(type: ArgumentType) -> bool:
    """Whether an argument has a float64 or a complex128, other than Python's own."""
    return any(
        real_part(leaf.dtype) is float64 and not (isinstance(leaf, ScalarType) and leaf.weak)
        for _, leaf in leaves("", type)
    )


def positions(signature: CallSignature) -> Iterator[tuple[str, ArrayType | ScalarType, int]]:
    """The `leaves` of all the arguments, each with the position of its first parameter."""
    position = signature.rank
    for argument in signature.arguments:
        for name, type in leaves(*argument):
            yield name, type, position
            position += 1 + (
                2 * type.ndim - type.unit_stride
                if isinstance(type, ArrayType)
                else type.dtype.kind == "c"
            )


def compound(type: CompoundType, members: dict[Hashable, Object], *, read_only: bool) -> Object:
    """The front end's value of `type`."""
    if isinstance(type.cls, tuple):
        return Matrix(type.cls, tuple(members.values()))
    if issubclass(type.cls, tuple):
        return tuple.__new__(type.cls, members.values())
    return Instance(type.cls, members, read_only=read_only)


def member_name(name: str, key: Hashable) -> str:
    return f"{name}.{key}" if isinstance(key, str) else f"{name}[{key}]"
