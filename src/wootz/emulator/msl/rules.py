"""Metal's rules that C++ lacks, and that show only once the types are known."""

from __future__ import annotations

import re
from collections.abc import Collection

from wootz.air.abi import SPACE_NAMES
from wootz.emulator.msl.assembly import NAME, Metadata, SourceLine, plain_name
from wootz.emulator.msl.clang import BuildError, beyond_emulator

_CAST = re.compile(
    r"addrspacecast \(?ptr(?: addrspace\((\d)\))? .*? to ptr(?: addrspace\((\d)\))?(?=[,)\n])"
)
# Clang drops a pointer's space to copy a struct, and to call one of the library's inlined methods.
_EXCUSED = re.compile(r"@llvm\.|  call void @llvm\.mem|  store .*, ptr %this\.addr\.i")
_TYPE = r"'[^']*\b(?:__bf16|bfloat)'"
_CONVERSIONS = re.compile(
    rf"ImplicitCastExpr .*{_TYPE} <FloatingCast>$"
    rf"|ImplicitCastExpr .*(?:_Float16' <FloatingCast>|<FloatingToIntegral>)\n[^']*{_TYPE}"
    rf"|CompoundAssignOperator .*{_TYPE} lvalue .*ComputeResultTy='(?:float|half|_Float16)'",
    re.MULTILINE,
)


def error(place: SourceLine | None, message: str) -> BuildError:
    return BuildError(f"{place or 'program_source'}: error: {message}")


def check_module(text: str, metadata: Metadata, kernels: Collection[str]) -> None:
    """Refuse the first thing in clang's output that Metal's compiler would not have produced."""

    def refuse(line: str, message: str) -> BuildError:
        node = re.search(r"!dbg (!\d+)", line)
        variable = node and metadata.fields(node[1]).get("var", node[1])
        return error(metadata.place(variable) if variable else None, message)

    for found in _CAST.finditer(text):
        line = _line_at(text, found.start())
        if not _EXCUSED.match(line) and (found[2] or not _uses_are_excused(text, found)):
            source, target = (SPACE_NAMES.get(int(space or 0)) for space in found.groups())
            message = f"a {source} pointer or reference cannot become a {target} one"
            raise refuse(line, f"{message}: address spaces are disjoint")

    for found in re.finditer(r"= bitcast <\d+ x \w+> \S+ to <.*", text):
        what = "this cast between vectors (write `float4(v)` or `as_type<float4>(v)`)"
        raise refuse(found[0], beyond_emulator(what))

    scopes = tuple("@_ZZ" + kernel.removeprefix("@_Z") for kernel in kernels)
    for found in re.finditer(rf"^(@{NAME}) = (?!private|appending).*", text, re.MULTILINE):
        space = re.match(r"[^(]* addrspace\((\d)\) (?:global|constant)", found[0])
        if space and space[1] == "3" and not found[1].startswith(scopes):
            raise refuse(found[0], "a threadgroup variable must be declared in a kernel")
        if (not space and " constant " not in found[0]) or (space and space[1] == "1"):
            raise refuse(found[0], "a static or program-scope variable must be `constant`")

    for found in re.finditer(rf"^declare .*?(@_Z{NAME})\(", text, re.MULTILINE):
        call = _line_at(text, text.find(found[1] + "("))
        raise refuse(call, f"the function {plain_name(found[1])} is called but never defined")


def _line_at(text: str, position: int) -> str:
    return text[text.rfind("\n", 0, position) + 1 : text.find("\n", position)]


def _uses_are_excused(text: str, cast: re.Match[str]) -> bool:
    line = _line_at(text, cast.start())
    result = re.match(rf"  (%{NAME}) = addrspacecast", line)
    if not result:
        return False
    uses = re.compile(re.escape(result[1]) + r"[,) ]")
    rest = uses.finditer(text, cast.end(), text.find("\n}", cast.end()))
    return all(_EXCUSED.match(_line_at(text, use.start())) for use in rest)


def check_bfloat(tree: str) -> None:
    """Refuse implicit conversions to `bfloat`, and from it to all but `float`.

    `tree` is clang's dump of the syntax tree, in which a place leaves out what it shares with the
    one before it.
    """
    found = _CONVERSIONS.search(tree)
    if not found:
        return
    file, line = "", 0
    before = tree[: tree.find("\n", found.start())]
    for name, number in re.findall(r"(?:<|, |> )((?:<[^<>\n]*>|[^<>,\n])+?):(\d+):\d+", before):
        file, line = file if name == "line" else name, int(number)
    message = "`bfloat` converts implicitly to `float` only, and no float converts implicitly to it"
    raise error(SourceLine(file, line), message)
