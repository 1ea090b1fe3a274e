"""Rules on what Metal sees from outside: a kernel's parameters, and the module's variables."""

from __future__ import annotations

import re
from typing import NamedTuple

from wootz.air import abi, syntax
from wootz.air.assembly import Argument, Assembly, ParsedFunction, Variable
from wootz.air.checker import rules
from wootz.air.checker.flow import Local, follow
from wootz.air.checker.rules import Breach, Breaches
from wootz.air.syntax import Operand

_BUFFERS = ("buffer", "indirect_buffer")
# Any load but that of a number or a vector. Few kernels have one, so most need no search.
_LOAD_OF_POINTERS = re.compile(r"load\s+(?!(?:i\d+|half|b?float|<\d+ x \w+(?<!ptr)>),)")
_POINTER = re.compile(r"\*|(?<![-\w$.%])ptr\b")


class _Buffer(NamedTuple):
    """A parameter that its metadata calls a plain buffer."""

    kernel: ParsedFunction
    number: int
    argument: Argument


def variables(module: Assembly) -> Breaches:
    for variable in module.variables:
        name = syntax.readable(variable.name)
        if variable.space == abi.THREADGROUP:
            if variable.contents.value not in ("undef", "poison", ""):
                cause = f"the threadgroup variable `{name}` has an initial value"
                yield Breach(rules.GROUP_INITIALIZER, None, variable, cause)
        elif variable.constant and variable.space != abi.CONSTANT and not _is_exempt(variable):
            cause = f"the constant `{name}` is in address space {variable.space}"
            yield Breach(rules.CONSTANT_SPACE, None, variable, cause)


def _is_exempt(constant: Variable) -> bool:
    """LLVM's own tables never reach the GPU, and tensor descriptors belong in space 0."""
    return (
        constant.name.startswith("@llvm.") or "tensor_ops" in constant.name + constant.contents.type
    )


def parameters(module: Assembly) -> Breaches:
    buffers: dict[Local, _Buffer] = {}
    for kernel, arguments in module.kernels():
        described: dict[int | str, list[Argument]] = {}
        for argument in arguments:
            described.setdefault(argument.items[0] if argument.items else "", []).append(argument)
        for index, parameter in enumerate(kernel.parameters):
            nodes = described.pop(index, [])
            if len(nodes) == 1:
                yield from _parameter(kernel, f"parameter {index}", parameter, nodes[0])
                if nodes[0].kind == "buffer":
                    buffers[kernel, parameter.value] = _Buffer(kernel, index, nodes[0])
            else:
                cause = f"parameter {index} has {len(nodes)} metadata nodes"
                yield Breach(rules.PARAMETER, kernel, kernel, cause)
        for stray, *_ in described.values():
            yield Breach(rules.PARAMETER, kernel, stray, "a metadata node describes no parameter")
        yield from _slots(kernel, arguments)
    for kernel, index, argument in _holding_pointers(module, buffers):
        cause = f"parameter {index} holds pointers, but its metadata calls it a plain `air.buffer`"
        yield Breach(rules.PLAIN_POINTERS, kernel, argument, cause)


def _parameter(
    kernel: ParsedFunction, label: str, parameter: Operand, argument: Argument
) -> Breaches:
    kind, type, space = argument.kind, syntax.opaque(parameter.type), syntax.space(parameter.type)
    problem = ""
    if kind in abi.BUILTINS:
        if type not in abi.builtin_types(kind):
            problem = f"is `{kind}`, which cannot be `{type}`"
    elif space is None:
        problem = "" if kind == "stage_in" else f"is passed by value, as `{type}`"
    elif space == abi.THREAD:
        problem = "is a pointer to address space 0"
    elif argument.get("air.address_space") not in (space, None):
        problem = (
            f"points to address space {space}, "
            f"but its metadata says {argument.get('air.address_space')}"
        )
    if problem:
        yield Breach(rules.PARAMETER, kernel, argument, f"{label} {problem}")
    elif kind in _BUFFERS and space == abi.CONSTANT and "air.read" not in argument.items:
        cause = f"{label} is in the constant address space, but is not `air.read`"
        yield Breach(rules.WRITABLE_CONSTANT, kernel, argument, cause)


def _holding_pointers(module: Assembly, buffers: dict[Local, _Buffer]) -> list[_Buffer]:
    """The buffers whose type says so, and those from which a pointer is read."""
    has_pointer = module.type_search(_POINTER)
    found = [
        buffer
        for buffer in buffers.values()
        if has_pointer(buffer.kernel.parameters[buffer.number].type.rpartition("*")[0])
    ]
    if _LOAD_OF_POINTERS.search(module.text):
        found += [
            buffer
            for (function, name), buffer in follow(module, buffers).items()
            for user in function.users.get(name, ())
            if user.opcode == "load" and has_pointer(user.type)
        ]
    return list({id(buffer): buffer for buffer in found}.values())


def _slots(kernel: ParsedFunction, arguments: list[Argument]) -> Breaches:
    taken = set()
    for argument in arguments:
        slot = argument.get("air.location_index")
        if argument.kind not in _BUFFERS or not isinstance(slot, int):
            continue
        # Threadgroup memory has slots of its own, and optional buffers may share one.
        place = (slot, argument.get("air.address_space") == abi.THREADGROUP)
        if not 0 <= slot < abi.BUFFER_SLOTS:
            yield Breach(rules.BUFFER_SLOT, kernel, argument, f"a buffer is in slot {slot}")
        elif "air.function_constant" not in argument.items:
            if place in taken:
                yield Breach(rules.BUFFER_SLOT, kernel, argument, f"two buffers share slot {slot}")
            taken.add(place)
