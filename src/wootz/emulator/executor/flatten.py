"""Reduces a module to one kernel, with its calls inlined and its locals in registers.

Then a place in the code is one number, and each variable that stays in memory exists once in a
thread. Long arithmetic needs neither, and is still called, since its copies would take long to
compile. Nothing else is optimised: that would take longer than most kernels run, and could remove
the very access that is at fault. Debug information is replaced by the number of a source line.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from wootz.air.syntax import closing, split
from wootz.emulator.executor import views
from wootz.emulator.executor.machine import target
from wootz.emulator.executor.protocol import SITE_BITS
from wootz.emulator.executor.reachability import VARIABLE, Reachable
from wootz.emulator.msl.assembly import (
    NAME,
    DataLayout,
    Metadata,
    SourceLine,
    leading_type,
    plain_name,
    tame,
)
from wootz.emulator.msl.clang import BuildError, beyond_emulator
from wootz.native import llvm
from wootz.native.text import quote

SETUP = "@.setup"
"""The function that initialises what is computed from function constants."""

_MOST_LINES = 1 << (SITE_BITS - 1)
_FIRST_LOOP = 1 << 24  # The numbers of places lie below.
_LINKAGE = re.compile(
    r"\b(?:private|internal|available_externally|(?:linkonce|weak)(?:_odr)?|common|external"
    r"|dso_local|hidden|protected|externally_initialized) "
)
DROPPED = re.compile(
    r" *#dbg_|.* @llvm\.(?:lifetime|dbg|assume|var\.annotation|experimental\.noalias)\b.*\("
)
_NOT_IN_METAL = ("double", "fp128", "x86_fp80", "ppc_fp128", "i128", "vscale")
# A copy to or from shared memory is hidden from LLVM, which would split off a struct's padding.
_COPY, _WHOLE_COPY = "@llvm.memcpy.", "@emulator.memcpy."
_LOCATED = re.compile(r"(?:= load|store|call|unreachable)\b")


class Flat(NamedTuple):
    """A flattened module. `!line` attachments name nodes that index `places`."""

    text: str
    places: list[SourceLine]
    called: Collection[str]
    """The functions that were not inlined."""


def flatten(
    module: str, metadata: Metadata, kernel: str, reach: Reachable, values: Mapping[str, bytes]
) -> Flat:
    """`values` gives the bytes of the variables that hold function constants."""
    if reach.lines > _MOST_LINES:
        raise BuildError(beyond_emulator(f"kernels of over {_MOST_LINES} instructions"))
    places: dict[SourceLine, int] = {}
    loops: list[str] = []
    lines = re.findall(rf"^%{NAME} = type .*", module, re.MULTILINE)
    lines += [_variable(found, module, values) for found in VARIABLE.finditer(module)]
    for declaration in re.findall(r"^declare (?:!dbg !\d+ )?(.*\))", module, re.MULTILINE):
        if not DROPPED.match(declaration):
            lines.append(f"declare {declaration}")
        if _COPY in declaration:
            lines.append(lines[-1].replace(_COPY, _WHOLE_COPY).replace(" immarg", ""))
    for result, name, parameters, body in (found.groups() for found in reach.functions):
        head = _LINKAGE.sub("", result) + name + parameters[: closing(parameters, 0)]
        inlining = "noinline" if name in reach.called else "alwaysinline"
        head = head if name == kernel else f"internal {head} {inlining}"
        lines += [f"define {head} {{", *_body(body, metadata, places, loops), "}"]
    calls = [f"  call void {constructor}()" for constructor in reach.constructors]
    lines += [f"define void {SETUP}() {{", *calls, "  ret void", "}"]
    lines += [f"!{number} = !{{i32 {number}}}" for number in places.values()]
    lines += [f'{loop} = distinct !{{{loop}, !{{!"llvm.loop.unroll.full"}}}}' for loop in loops]
    return Flat(_inline("\n".join(lines)), list(places), reach.called.keys())


def _variable(found: re.Match[str], module: str, values: Mapping[str, bytes]) -> str:
    name, prefix, kind, rest = found.groups()
    if name.startswith("@llvm.") or 'section "llvm.metadata"' in rest:
        return ""
    content, *options = split(rest)
    type, initial = leading_type(content)
    if name in values:
        data, size = values[name], DataLayout(module)[type]
        if len(data) not in (size.size, size.stride):
            raise BuildError(f"a function constant of {size.stride} bytes is given {len(data)}")
        content = f"[{len(data)} x i8] c{quote(data)}"
    elif not initial:
        raise BuildError(f"the variable {plain_name(name)} is declared but never defined")
    space = "".join(re.findall(r"addrspace\(\d+\) ", prefix))
    alignment = [option for option in options if option.startswith("align ")]
    return ", ".join([f"{name} = internal {space}{kind} {content}", *alignment])


def _body(
    text: str, metadata: Metadata, places: dict[SourceLine, int], loops: list[str]
) -> list[str]:
    lines: list[str] = []
    casts = set(re.findall(f"(%{NAME}) = addrspacecast", text))
    for line in text.splitlines():
        if ("@llvm." in line or "#dbg_" in line) and DROPPED.match(line):
            continue
        code, _, attachments = line.partition(", !")
        if " #" in code:
            code = code[: code.rindex(" #")]
        if _COPY in code and ("addrspace" in code or casts & set(re.findall(f"%{NAME}", code))):
            code = code.replace(_COPY, _WHOLE_COPY)
        located = attachments.startswith("dbg ") and _LOCATED.search(code)
        if located and (place := metadata.place(attachments[4:].partition(",")[0])):
            code += f", !line !{places.setdefault(place, len(places))}"
        if (loop := re.search(r"llvm\.loop (!\d+)", attachments)) and _is_unrolled(
            metadata, loop[1]
        ):
            loops.append(f"!{_FIRST_LOOP + len(loops)}")
            code += f", !llvm.loop {loops[-1]}"
        lines += views.mark(code, len(lines))
    for type in _NOT_IN_METAL:
        if type in text and re.search(rf"[ (<]{type}\b", "\n".join(lines)):
            raise BuildError(f"Metal has no type `{type}`")
    return lines


def _is_unrolled(metadata: Metadata, loop: str) -> bool:
    """Whether the source asks for that, which matters when the kernel's work is counted."""
    hints = {hint for node in metadata.items(loop)[1:] for hint in metadata.items(node)}
    return bool(hints & {'!"llvm.loop.unroll.full"', '!"llvm.loop.unroll.enable"'})


def _inline(text: str) -> str:
    try:
        module = llvm.ParsedModule(text)
    except RuntimeError as error:
        reason = str(error).removeprefix("LLVM IR parsing error").strip()
        raise BuildError(beyond_emulator("this code") + f"\n{reason}") from None
    passes = "always_inliner", "global_dead_code_eliminate", "sroa", "instruction_namer"
    module.run(target(), passes)
    # The inliner marks the lifetimes of the variables that it moves.
    return re.sub(r"(?m)^.* @llvm\.lifetime\..*\n", "", tame(str(module)))
