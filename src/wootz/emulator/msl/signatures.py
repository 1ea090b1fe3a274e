"""Writes AIR's metadata for the kernels and function constants in clang's output.

Attributes arrive as annotations. What LLVM's types have lost (names, `const`, the type that a
pointer points to) comes from the debug information.
"""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from wootz.air.abi import BUFFER_SLOTS, BUILTINS, builtin_types
from wootz.air.syntax import split
from wootz.emulator.msl import assembly
from wootz.emulator.msl.assembly import NAME, Metadata, SourceLine, string
from wootz.emulator.msl.clang import beyond_emulator
from wootz.emulator.msl.rules import error
from wootz.native.text import quote

# What is annotated, the annotation's name and its arguments. A file and a line lie between.
_ANNOTATION = rf"([%@]{NAME})(?: to ptr\))?, ptr (@{NAME}), [^,]*, i32 \d+, ptr (\S+?)"
_STAGES = {"vertex", "fragment", "visible", "mesh", "object", "intersection", "stitchable"}
_SCALARS = {
    "_Float16": "half",
    "__bf16": "bfloat",
    "unsigned int": "uint",
    "unsigned long": "ulong",
    "unsigned short": "ushort",
    "unsigned char": "uchar",
    "signed char": "char",
}

Attributes = dict[str, str]


class _Parameter(NamedTuple):
    number: int
    name: str
    place: SourceLine | None
    type: str
    source_type: str
    attributes: Attributes

    @property
    def kind(self) -> str:
        """The attribute that gives a pointer its index. Other parameters have none."""
        space = re.fullmatch(r"ptr addrspace\((\d)\)", self.type)
        return "" if not space else "threadgroup" if space[1] == "3" else "buffer"


class _Pointee(NamedTuple):
    name: str
    size: int
    alignment: int
    constant: bool
    fields: list[str | int]
    """For each member of a struct: its offset, size and length, its type's name and its own."""


class Signatures:
    """The entry points of a module. `text` is their metadata, and `kernels` their symbols."""

    def __init__(self, module: str, metadata: Metadata) -> None:
        self._module = module
        self._metadata = metadata
        self._values = dict(re.findall(rf"^(@\.{NAME}) = .*? constant (.*)", module, re.MULTILINE))
        self._lines: list[str] = []
        self._first_node = module.count("\n!")
        self._names: set[str] = set()
        listed = re.search(r"^@llvm.global.annotations = .*", module, re.MULTILINE)
        annotated = self._annotations(listed[0] if listed else "", " }")
        for attributes in annotated.values():
            if stage := _STAGES.intersection(attributes):
                raise error(None, beyond_emulator(f"{stage.pop()} functions"))
        self.kernels = [symbol for symbol in annotated if "kernel" in annotated[symbol]]
        kernels = [self._kernel(symbol, annotated[symbol]) for symbol in self.kernels]
        constants = [
            self._constant(symbol, attributes["function_constant"])
            for symbol, attributes in annotated.items()
            if "function_constant" in attributes
        ]
        self._lines.append(f"!air.kernel = !{{{', '.join(kernels)}}}")
        self._lines.append(f"!air.function_constants = !{{{', '.join(constants)}}}")
        self.text = "\n".join([*self._lines, ""])

    def _annotations(self, text: str, end: str) -> dict[str, Attributes]:
        annotated: dict[str, Attributes] = defaultdict(dict)
        for subject, name, arguments in re.findall(_ANNOTATION + re.escape(end), text):
            annotated[subject][self._value(name)] = self._value(arguments)
        return annotated

    def _value(self, symbol: str) -> str:
        """The string, or the one number, in a constant of an annotation."""
        text = self._values.get(symbol, "")
        if found := re.search(r'c("[^"]*")|(@\.[\w.]+)|i\d+ (-?\d+)|zeroinitializer', text):
            if found[1]:
                return string(found[1]).rstrip("\0")
            return self._value(found[2]) if found[2] else found[3] or "0"
        return ""

    def _node(self, *items: str | int) -> str:
        """A new tuple. A string is quoted unless it is a node or a pointer."""
        operands = [
            f"i32 {item}" if isinstance(item, int) else item if _is_operand(item) else _text(item)
            for item in items
        ]
        name = f"!{self._first_node + len(self._lines)}"
        self._lines.append(f"{name} = !{{{', '.join(operands)}}}")
        return name

    def _kernel(self, symbol: str, attributes: Attributes) -> str:
        pattern = rf"^define (.*){re.escape(symbol)}\((.*)\).* !dbg (!\d+) \{{\n(?s:.*?)\n\}}"
        definition = re.search(pattern, self._module, re.MULTILINE)
        assert definition, "only definitions are annotated"
        place = self._metadata.place(definition[3])
        name = attributes.get("host_name") or string(self._metadata.fields(definition[3])["name"])
        if not definition[1].endswith("void "):
            raise error(place, f"the kernel `{name}` must return void")
        if name in self._names:
            raise error(place, f"two kernels are named `{name}`")
        self._names.add(name)
        options = [self._node("emulator.name", _text(name))]
        if "max_total_threads_per_threadgroup" in attributes:
            limit = int(attributes["max_total_threads_per_threadgroup"] or 0)
            if limit <= 0:
                raise error(place, "max_total_threads_per_threadgroup must be positive")
            options.append(self._node("air.max_work_group_size", limit))
        parameters = self._describe(self._parameters(split(definition[2]), definition[0]))
        return self._node(f"ptr {symbol}", self._node(), self._node(*parameters), *options)

    def _parameters(self, declared: list[str], body: str) -> list[_Parameter]:
        annotated = self._annotations(body, ")")
        found: dict[int, _Parameter] = {}
        for slot, node in re.findall(rf"#dbg_declare\(ptr (%{NAME}), (!\d+)", body):
            fields = self._metadata.fields(node)
            if "arg" in fields:
                number = int(fields["arg"]) - 1
                name, place = string(fields.get("name", '""')), self._metadata.place(node)
                type = assembly.leading_type(declared[number])[0]
                found[number] = _Parameter(
                    number, name, place, type, fields["type"], annotated[slot]
                )
        return [found[number] for number in sorted(found)]

    def _describe(self, parameters: list[_Parameter]) -> Iterator[str]:
        """A pointer with no index gets the first that no other has."""
        named = {(p.kind, int(p.attributes.get(p.kind) or -1)) for p in parameters}
        taken: set[tuple[str, int]] = set()
        widths = {
            assembly.lanes(p.type)[0]
            for p in parameters
            if any(BUILTINS.get(role) == 3 for role in p.attributes)
        }
        if len(widths) > 1:
            raise error(parameters[0].place, "positions must be all scalars, or all of one length")
        for parameter in parameters:
            kind = parameter.kind
            if not kind:
                yield self._builtin(parameter)
                continue
            free = (n for n in itertools.count() if (kind, n) not in named | taken)
            slot = int(parameter.attributes.get(kind) or next(free))
            if not 0 <= slot < BUFFER_SLOTS or (kind, slot) in taken:
                raise error(
                    parameter.place, f"{kind} index {slot} is used twice or is not in 0 to 30"
                )
            taken.add((kind, slot))
            yield self._buffer(parameter, slot)

    def _builtin(self, parameter: _Parameter) -> str:
        number, name, place, type, _, attributes = parameter
        role = next(iter(attributes)) if len(attributes) == 1 else "buffer"
        if role not in (*BUILTINS, "buffer", "threadgroup"):
            raise error(place, beyond_emulator(f"[[{role}]] on the parameter `{name}`"))
        if role not in BUILTINS or type not in builtin_types(role):
            raise error(
                place,
                f"the parameter `{name}` must be a device, constant or threadgroup pointer or "
                "reference, or a uint or ushort with an attribute that gives its value",
            )
        return self._node(number, f"air.{role}", "air.arg_name", _text(name))

    def _buffer(self, parameter: _Parameter, slot: int) -> str:
        number, name, place, type, source_type, attributes = parameter
        if others := attributes.keys() - {parameter.kind}:
            raise error(place, beyond_emulator(f"[[{min(others)}]] on the parameter `{name}`"))
        pointee = self._measure(self._resolve(source_type)[0].get("baseType", ""))
        return self._node(
            *(number, "air.buffer", "air.location_index", slot, 1),
            "air.read" if pointee.constant else "air.read_write",
            *("air.address_space", int(type[-2])),
            *(("air.struct_type_info", self._node(*pointee.fields)) if pointee.fields else ()),
            *("air.arg_type_size", pointee.size, "air.arg_type_align_size", pointee.alignment),
            *("air.arg_type_name", _text(pointee.name), "air.arg_name", _text(name)),
        )

    def _constant(self, symbol: str, index: str) -> str:
        declared = re.search(rf"^{re.escape(symbol)} = .*!dbg (!\d+)", self._module, re.MULTILINE)
        if not declared:
            raise error(None, "only a program-scope variable can be a function constant")
        variable = self._metadata.fields(self._metadata.fields(declared[1])["var"])
        type, name = self._measure(variable["type"]).name, string(variable["name"])
        return self._node(f"ptr addrspace(2) {symbol}", type, _text(name), int(index or 0), 1)

    def _resolve(self, node: str) -> tuple[dict[str, str], bool]:
        """A type without its typedefs and qualifiers, and whether it was `const`."""
        fields, constant = self._metadata.fields(node), False
        while re.fullmatch(
            r"DW_TAG_(typedef|(const|volatile|restrict)_type)", fields.get("tag", "")
        ):
            constant |= fields["tag"] == "DW_TAG_const_type"
            fields = self._metadata.fields(fields.get("baseType", ""))
        return fields, constant

    def _measure(self, node: str) -> _Pointee:
        fields, constant = self._resolve(node)
        size = alignment = max(int(fields.get("size", 8)) // 8, 1)
        name = string(fields.get("name", '""'))
        described: list[str | int] = []
        elements = list(
            map(self._metadata.fields, self._metadata.items(fields.get("elements", "")))
        )
        if fields.get("tag") == "DW_TAG_array_type":
            element = self._measure(fields["baseType"])
            constant |= element.constant
            if "Vector" in fields.get("flags", ""):
                name = element.name + elements[0]["count"]
            else:
                name, alignment = element.name, element.alignment
        elif re.fullmatch(r"DW_TAG_(structure|class|union)_type", fields.get("tag", "")):
            members = [m for m in elements if m.get("tag") == "DW_TAG_member"]
            alignment = max(int(fields.get("align", 8)) // 8, 1)
            for member in members:
                inner = self._measure(member["baseType"])
                alignment = max(alignment, inner.alignment)
                own = string(member.get("name", '""'))
                offset = int(member.get("offset", 0)) // 8
                described += offset, inner.size, 0, _text(inner.name), _text(own)
        return _Pointee(_SCALARS.get(name, name), size, alignment, constant, described)


def _text(text: str) -> str:
    return "!" + quote(text)


def _is_operand(item: str) -> bool:
    return item.startswith(("!", "ptr "))
