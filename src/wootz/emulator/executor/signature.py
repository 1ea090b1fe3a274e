"""Reads from AIR's metadata what a kernel takes."""

from __future__ import annotations

import itertools
import re
from typing import NamedTuple

from wootz.air import abi
from wootz.air.metallib import FunctionConstant
from wootz.emulator.executor.protocol import MOST_THREADS, Builtin
from wootz.emulator.msl.assembly import Metadata, plain_name, string
from wootz.emulator.msl.clang import BuildError, beyond_emulator

# `MTLDataType` numbers each scalar type, and next its vectors of 2, 3 and 4, and its matrices.
_DATA_TYPES = dict(
    zip(
        (
            "float",
            "half",
            "int",
            "uint",
            "short",
            "ushort",
            "char",
            "uchar",
            "bool",
            "long",
            "ulong",
        ),
        (3, 16, 29, 33, 37, 41, 45, 49, 53, 81, 85),
        strict=True,
    ),
    bfloat=121,
)


class BufferArgument(NamedTuple):
    """A pointer that a kernel takes. `size` is that of one element. `type` is its `MTLDataType`,
    or 0 for any but a scalar, vector or matrix; a struct has those of its `members`.
    """

    slot: int
    name: str
    space: str
    alignment: int
    size: int
    writable: bool
    used: bool
    type: int
    members: list[int]


class ConstantVariable(NamedTuple):
    """A function constant, and the variable that takes its value."""

    constant: FunctionConstant
    symbol: str
    required: bool


class KernelInterface(NamedTuple):
    """A kernel's function, and for each parameter a buffer or the number of a `Builtin`."""

    symbol: str
    parameters: list[BufferArgument | int]
    max_threads: int


def kernels(metadata: Metadata) -> dict[str, str]:
    """The node of each kernel of a module, by the kernel's name."""
    nodes = {}
    for node in metadata.items("!air.kernel"):
        function, *_ = metadata.items(node) or [""]
        name = _options(metadata, node).get("emulator.name")
        nodes[string(name) if name else plain_name(function.removeprefix("ptr "))] = node
    return nodes


def signature(metadata: Metadata, node: str) -> KernelInterface:
    items = metadata.items(node)
    if len(items) < 3:
        raise BuildError("the kernel's metadata does not list its parameters")
    described = [metadata.items(parameter) for parameter in metadata.items(items[2])]
    if [_number(parameter[:1]) for parameter in described] != list(range(len(described))):
        raise BuildError("the kernel's metadata does not describe each parameter once, in order")
    limit = _options(metadata, node).get("air.max_work_group_size", f"i32 {MOST_THREADS}")
    parameters = [_parameter(metadata, items) for items in described]
    return KernelInterface(
        items[0].removeprefix("ptr "), parameters, min(_number([limit]), MOST_THREADS)
    )


def constants(metadata: Metadata) -> list[ConstantVariable]:
    found = []
    for items in map(metadata.items, metadata.items("!air.function_constants")):
        if len(items) <= 3 or not (number := _data_type(items[1])):
            raise BuildError("a function constant is not a scalar or a vector")
        constant = FunctionConstant(_number(items[3:]), string(items[2]), number)
        required = items[4:] in (["i1 true"], ["i32 1"])
        found.append(ConstantVariable(constant, items[0].rpartition(" ")[2], required))
    return found


def _data_type(name: str) -> int:
    found = re.fullmatch(r'!"(?:packed_)?([a-z]+)([234])?(?:x([234]))?"', name)
    if not found or found[1] not in _DATA_TYPES:
        return 0
    lanes = int(found[2] or 1)
    return _DATA_TYPES[found[1]] + (3 * lanes + int(found[3]) - 4 if found[3] else lanes - 1)


def _members(items: list[str]) -> list[int]:
    """Each field is three numbers, its type's name and then its own, among other keys."""
    pairs = itertools.pairwise(items)
    names = [b for a, b in pairs if a.startswith("i32") and re.match(r'!"(?!air\.)', b)]
    return list(map(_data_type, names))


def _options(metadata: Metadata, node: str) -> dict[str, str]:
    pairs = map(metadata.items, metadata.items(node)[3:])
    return {string(pair[0]): pair[1] for pair in pairs if len(pair) == 2}


def _number(items: list[str]) -> int:
    """The first of some operands, which must be a count."""
    if not items or not re.fullmatch(r"i\d+ \d+", items[0]):
        raise BuildError("the kernel's metadata lacks a number where one belongs")
    return int(items[0].split()[1])


def _parameter(metadata: Metadata, items: list[str]) -> BufferArgument | int:
    # Each key maps to the operands that follow it.
    keys = {
        string(item).removeprefix("air."): items[k + 1 :]
        for k, item in enumerate(items)
        if item.startswith('!"air.') and items[k - 1] != '!"air.arg_name"'
    }
    name = string(keys["arg_name"][0]) if keys.get("arg_name") else f"parameter {_number(items)}"
    role = next((key for key in keys if key != "function_constant"), "")
    if role.upper() in Builtin.__members__:
        return int(Builtin[role.upper()])
    if role not in ("buffer", "indirect_buffer"):
        raise BuildError(beyond_emulator(f"the [[{role}]] parameter `{name}`"))
    space = _number(keys.get("address_space", ["i32 1"]))
    if space not in (abi.DEVICE, abi.CONSTANT, abi.THREADGROUP):
        raise BuildError(f"the buffer `{name}` is in address space {space}, which no buffer can be")
    return BufferArgument(
        slot=_number(keys.get("location_index", [])),
        name=name,
        space=abi.SPACE_NAMES[space],
        alignment=max(_number(keys.get("arg_type_align_size", ["i32 1"])), 1),
        size=_number(keys.get("arg_type_size", ["i32 1"])),
        writable="read" not in keys and space != abi.CONSTANT,
        # One that a function constant can switch off need not be bound.
        used="function_constant" not in keys,
        type=_data_type("".join(keys.get("arg_type_name", [])[:1])),
        members=_members(metadata.items("".join(keys.get("struct_type_info", [])[:1]))),
    )
