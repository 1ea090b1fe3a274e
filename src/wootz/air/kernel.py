"""Makes a module into a Metal kernel: the metadata that Apple's compiler writes, and the library.

`describe` says what each parameter of the kernel is; `package` checks the module and gives the
bytes that Metal loads.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from wootz.air import abi, metallib
from wootz.air.bitcode import module_bitcode
from wootz.air.checker import check
from wootz.air.intrinsics import AIR_VERSION, Version
from wootz.errors import InternalError
from wootz.native.module import Constant, LLVMFunction, LLVMModule, Metadata
from wootz.native.text import module_text
from wootz.native.types import I32, Array, Pointer, Type

__all__ = ["BufferParameter", "BuiltinParameter", "Field", "MetalType", "describe", "package"]

_TRIPLES = {
    version: f"air64_v{version[0]}{version[1]}-apple-macosx{release.macos}.0.0"
    for version, release in abi.RELEASES.items()
}
_LIMITS = {
    "air.max_device_buffers": abi.BUFFER_SLOTS,
    "air.max_constant_buffers": abi.BUFFER_SLOTS,
    "air.max_threadgroup_buffers": abi.BUFFER_SLOTS,
    "air.max_textures": 128,
    "air.max_read_write_textures": 8,
    "air.max_samplers": 16,
}
# Apple's also say `mustprogress`, but a loop that spins on a flag is not undefined in Wootz.
_ATTRIBUTES = ("convergent", "nounwind", '"frame-pointer"="all"', '"no-builtins"')


class MetalType(NamedTuple):
    """A type as Metal's language names and lays it out. A struct has `fields`."""

    name: str
    size: int
    align: int
    fields: Sequence[Field] = ()


class Field(NamedTuple):
    """A member of a struct: an `element`, or an array of `length` of them.

    With a `space`, it is a pointer to `element` in that address space.
    """

    name: str
    offset: int
    element: MetalType
    length: int = 0
    space: int | None = None
    writable: bool = False


class BufferParameter(NamedTuple):
    """A pointer parameter, whose own type gives the address space.

    A `reference` points at exactly one element, and Metal checks that the buffer holds it.
    """

    name: str
    slot: int
    element: MetalType
    writable: bool = False
    reference: bool = False


class BuiltinParameter(NamedTuple):
    """A parameter that Metal fills in, such as `thread_position_in_grid`."""

    kind: str
    name: str = ""


def describe(
    module: LLVMModule,
    kernel: LLVMFunction,
    arguments: Sequence[BufferParameter | BuiltinParameter],
    *,
    max_threads: int | None = None,
    version: Version = AIR_VERSION,
) -> None:
    """Make `module` AIR with the one entry point `kernel`, given one argument a parameter.

    Call it once every function has its body.
    """
    if len(arguments) != len(kernel.parameters):
        raise ValueError(
            f"`{kernel.name}` has {len(kernel.parameters)} parameters, "
            f"but {len(arguments)} are described"
        )
    nodes = tuple(
        _argument(index, argument, kernel.parameters[index].type)
        for index, argument in enumerate(arguments)
    )
    limit = [] if max_threads is None else [_node("air.max_work_group_size", max_threads)]
    release = abi.RELEASES[version]
    sdk = Constant(Array(I32, 2), (Constant(I32, release.macos), Constant(I32, 0)))
    options = ("denorms_disable", "fast_math_disable", "framebuffer_fetch_enable")
    module.triple, module.layout = _TRIPLES[version], abi.LAYOUT
    module.metadata |= {
        "llvm.module.flags": [
            _node(2, "SDK Version", sdk),
            _node(1, "wchar_size", 4),
            _node(7, "frame-pointer", 2),
            *(_node(7, key, value) for key, value in _LIMITS.items()),
        ],
        "llvm.ident": [("Wootz",)],
        "air.version": [_node(*version, 0)],
        "air.language_version": [_node("Metal", *release.language, 0)],
        "air.compile_options": [(f"air.compile.{option}",) for option in options],
        "air.kernel": [(kernel, (), nodes, *limit)],
    }
    for function in module.functions.values():
        if function.blocks and "speculatable" not in function.attributes:
            function.attributes += [a for a in _ATTRIBUTES if a not in function.attributes]


def package(module: LLVMModule) -> bytes:
    """The metallib of a module that `describe` has finished. An error in it is a bug in Wootz."""
    if "air.kernel" not in module.metadata:
        raise ValueError("the module has no kernel: `describe` must come first")
    text = module_text(module)
    if errors := [finding for finding in check(text) if finding.severity == "error"]:
        raise InternalError("the AIR emitter", "\n".join(map(str, errors)), text)
    ((kernel, *_),) = module.metadata["air.kernel"]
    assert isinstance(kernel, LLVMFunction)
    (version,) = (version for version, triple in _TRIPLES.items() if triple == module.triple)
    release = abi.RELEASES[version]
    entry = metallib.Entry(kernel.name, module_bitcode(module), version, release.language)
    return metallib.write([entry], release)


def _node(*items: Metadata | int) -> tuple[Metadata, ...]:
    return tuple(Constant(I32, item) if isinstance(item, int) else item for item in items)


def _names(type_name: str, name: str) -> tuple[str, ...]:
    return "air.arg_type_name", type_name, "air.arg_name", name


def _argument(index: int, argument: BufferParameter | BuiltinParameter, type: Type) -> Metadata:
    if isinstance(argument, BufferParameter):
        if not isinstance(type, Pointer):
            raise ValueError(f"the buffer `{argument.name}` has the type {type.text}")
        return _buffer(index, argument, type.space)
    if argument.kind not in abi.BUILTINS:
        raise ValueError(f"Metal has no builtin `{argument.kind}`")
    spelling = abi.builtin_types(argument.kind).get(type.text)
    if spelling is None:
        raise ValueError(f"the builtin `{argument.kind}` cannot have the type {type.text}")
    return _node(index, f"air.{argument.kind}", *_names(spelling, argument.name or argument.kind))


def _buffer(index: int, buffer: BufferParameter, space: int) -> Metadata:
    element = buffer.element
    indirect = any(field.space is not None for field in element.fields)
    return _node(
        index,
        "air.indirect_buffer" if indirect else "air.buffer",
        *(("air.buffer_size", element.size) if buffer.reference else ()),
        *("air.location_index", buffer.slot, 1),
        "air.read_write" if buffer.writable else "air.read",
        *("air.address_space", space),
        *(("air.struct_type_info", _layout(element, indirect)) if element.fields else ()),
        *("air.arg_type_size", element.size, "air.arg_type_align_size", element.align),
        *_names(element.name, buffer.name),
    )


def _layout(struct: MetalType, indirect: bool) -> Metadata:
    """The fields of a struct. In one that holds pointers, each is also an argument of its own."""
    items: list[Metadata | int] = []
    location = 0
    for index, (name, offset, element, length, space, writable) in enumerate(struct.fields):
        if space is None and element.fields:
            raise ValueError(f"the field `{name}` of `{struct.name}` is a struct: flatten it")
        items += [offset, element.size if space is None else 8, length, element.name, name]
        if space is not None:
            pointer = BufferParameter(name, location, element, writable)
            items += ["air.indirect_argument", _buffer(index, pointer, space)]
        elif indirect:
            place = ("air.indirect_constant", "air.location_index", location, 1)
            items += ["air.indirect_argument", _node(index, *place, *_names(element.name, name))]
        location += length or 1
    return _node(*items)
