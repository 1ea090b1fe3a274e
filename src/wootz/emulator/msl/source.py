"""Turns MSL text into C++ that clang accepts, and marks what Metal would refuse.

Most of the language is macros in `include/language.h`. What a macro cannot reach is rewritten
here, token by token and without moving any line: attributes, literals and `threadgroup`
variables. A refusal is planted as a pragma, so clang reports it with its place, after `#line`
and only where the preprocessor keeps the code.
"""

from __future__ import annotations

import re

from wootz.air.syntax import split
from wootz.emulator.msl.clang import beyond_emulator

_UNINITIALISED = "static __attribute__((loader_uninitialized)) "
_SPACES = {"device", "constant", "threadgroup", "thread"}
_SCALARS = "bool|u?char|u?short|u?int|u?long|half|bfloat|float"
_BUILT_IN_TYPES = (
    rf"(?:packed_|atomic_)?(?:{_SCALARS})(?:[234](?:x[234])?)?|void|unsigned|u?int\d+_t"
    r"|size_t|simdgroup_\w+8x8|(?:atomic|vec|array|(?:simdgroup_)?matrix)\s*<[^<>;]*>"
)
_COMMENTS = re.compile(r"""("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])')|//[^\n]*|/\*.*?\*/""", re.S)
# How the arguments of `float2 v(...)` start, and the parameters of a function do not.
_VALUE = r"(?:[-.\d]|(?!(?:TYPES)\s*[,)*\[])[a-z_]\w*\s*[-+*/,.()\[])"
_TOKENS = r"""
    (?P<kept>"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])')
  | \#[ \t]*include[ \t]*<(?P<header>[^>\n]*)>
  | \#[ \t]*pragma[ \t]+METAL[ \t]+fp[ \t]+(?P<contract>contract)
  | \[\[(?P<attributes>[^\[\]]*)\]\](?P<ends>\s*;)?
  | (?<![\w>])(?<!sizeof\s)(?P<cast>\((?:half|bfloat)\))(?=\s*[-\w(*])
  | (?<![\w.])(?:
        (?P<number>\.?\d(?:[eEpP][-+]|[\w.'])*)
      | (?P<absent>double|long\s+(?:unsigned\s+)?long|goto|virtual|new|try|throw)\b
      | (?P<variable>threadgroup\s+(?:[\w:\s]|<[^;(){}]*>)+?[\s>]\w+\s*(?=[\[;,])(?!\[\[))
      | (?<!operator\s)(?P<narrowed>(?:half|bfloat)|static_cast<(?:half|bfloat)>)(?=\s*\()
      | (?P<element>SCALARS)(?P<length>[234])(?:\s+(?P<declared>\w+)(?=\s*\(\s*VALUE))?(?=\s*\()
      | (?<!operator\s)(?:vec<(?P<generic>[^<>;()]*)>|static_cast<(?P<to>(?:SCALARS)[234])>)
        (?=\s*\()
      | (?P<pointee>TYPES)(?P<pointer>(?:\s+(?:const|volatile))*\s*[*&])
    )
""".replace("SCALARS", _SCALARS.removeprefix("bool|")).replace("VALUE", _VALUE)
_FLOAT = re.compile(
    r"(0[xX][\da-fA-F.']+[pP][-+]?\d+|[\d']*\.[\d']*(?:[eE][-+]?\d+)?|[\d']+[eE][-+]?\d+)(\w*)"
)
_SUFFIXES = {"": "f", "f": "f", "h": "f16"}
_HEADERS = re.compile(
    r"metal_(stdlib|atomic|common|compute|geometric|integer|math|relational|simdgroup(_matrix)?)"
)
_TENSOR_HEADERS = ("metal_tensor", "MetalPerformancePrimitives/MetalPerformancePrimitives.h")
_FUNCTION_CONSTANT = re.compile(r"\b(?=constant\s[\w\s:]+\[\[\s*function_constant[^\]]*\]\]\s*;)")
_CPP_ATTRIBUTES = {"maybe_unused", "nodiscard", "fallthrough", "deprecated", "noreturn"}


def translate(source: str) -> str:
    """The C++ for `source`, line for line."""
    text = _COMMENTS.sub(lambda found: found[1] or _blank(found[0]), source.removeprefix("\ufeff"))
    structs = set(re.findall(r"\b(?:struct|class|union)\s+(\w+)\s*\{", text))
    aliases = set(re.findall(rf"\btypedef\s+(?:{_BUILT_IN_TYPES})\s+(\w+)\s*;", text))
    aliases |= set(re.findall(rf"\busing\s+(\w+)\s*=\s*(?:{_BUILT_IN_TYPES})\s*;", text))
    types = "|".join([_BUILT_IN_TYPES, *sorted(structs | aliases)])
    # A macro or its parameter may stand for a space. If not, the compiled code will show it.
    macros = re.findall(r"#[ \t]*define[ \t]+(\w+(?:\([^)]*)?)", text)
    spaces = _SPACES.union(re.findall(r"\w+", " ".join(macros)))

    def rewrite(found: re.Match[str]) -> str:
        if found["number"]:
            return _number(found[0])
        if found["pointee"]:
            return _pointer(found, spaces)
        if found["narrowed"]:
            return f"__narrow<{'half' if 'half' in found[0] else 'bfloat'}>"
        if found["cast"]:
            return f"{found[0]}(float)"
        if found["element"]:
            call = f"__vector<{found['element']}, {found['length']}>"
            return f"{found[0]} = {call}" if found["declared"] else call
        if found["generic"] or found["to"]:
            return f"__vector<{found['generic'] or found['to'][:-1] + ', ' + found['to'][-1]}>"
        if found["attributes"]:
            return _attributes(found["attributes"], found["ends"] or "")
        if found["variable"] and _starts_statement(text, found.start()):
            return _UNINITIALISED + found[0]
        if found["absent"]:
            return _refuse(f"`{' '.join(found[0].split())}` is not supported in Metal") + found[0]
        if found["header"]:
            if _HEADERS.fullmatch(found["header"]):
                return "#include <metal_stdlib>"
            if found["header"] in _TENSOR_HEADERS:
                return "#include <tensors.h>"
            return f"#error {beyond_emulator('the header <' + found['header'] + '>')}"
        return "#pragma clang fp contract" if found["contract"] else found[0]

    text = _FUNCTION_CONSTANT.sub("extern ", text)
    return re.sub(_TOKENS.replace("TYPES", types), rewrite, text, flags=re.VERBOSE)


def restore(line: str) -> str:
    """A line of the translation, much as it was written."""
    line = re.sub(r'_Pragma\("GCC error .*?\\""\) ', "", line).replace(_UNINITIALISED, "")
    line = re.sub(r"__(?:narrow|vector)<(\w+)(?:, (\d))?>", r"\1\2", line)
    line = re.sub(r' ?__attribute__\(\(annotate\("(\w+)"\)\)\)', r"[[\1]]", line)
    return re.sub(r' ?__attribute__\(\(annotate\("(\w+)", (.*?)\)\)\)', r"[[\1(\2)]]", line)


def _blank(comment: str) -> str:
    """A comment with nothing in it but its line ends."""
    return "/*" + "\n" * comment.count("\n") + "*/" if "\n" in comment else " "


def _refuse(reason: str) -> str:
    return f'_Pragma("GCC error \\"{reason}\\"") '


def _number(literal: str) -> str:
    """Metal has no `double`, so a literal without a suffix is a `float`."""
    found = _FLOAT.fullmatch(literal)
    if not found:
        wide = "ll" in literal.lower()
        return _refuse("`long long` is not supported in Metal") + literal if wide else literal
    digits, suffix = found[1], found[2].lower()
    if suffix == "bf":
        return f"bfloat({digits}f)"
    if suffix not in _SUFFIXES:
        return _refuse(f"the suffix `{suffix}` is not supported in Metal") + literal
    return digits + _SUFFIXES[suffix]


def _specifiers(text: str, end: int) -> tuple[list[str], str]:
    """The words just before a position, and the character before those."""
    start = end
    while start and (text[start - 1].isalnum() or text[start - 1] in "_: \t\r\n"):
        start -= 1
    return re.findall(r"\w+", text[start:end]), text[start - 1 : start]


def _starts_statement(text: str, position: int) -> bool:
    words, before = _specifiers(text, position)
    return before not in ("(", ",", "<", "=") and not {"typedef", "static"} & set(words)


def _pointer(found: re.Match[str], spaces: set[str]) -> str:
    if spaces.intersection(_specifiers(found.string, found.start())[0]):
        return found[0]
    kind = "pointer" if found[0].endswith("*") else "reference"
    type = " ".join(found[0].split())
    return _refuse(f"{kind} type `{type}` must have an explicit address space qualifier") + found[0]


def _attributes(listed: str, end: str) -> str:
    """Metal's attributes become annotations, which clang evaluates and leaves in its output."""
    written = []
    for attribute in split(listed):
        name, _, arguments = (part.strip() for part in attribute.partition("("))
        if name in _CPP_ATTRIBUTES or "::" in name:
            written.append(f"[[{' '.join(attribute.split())}]]")
            continue
        values = f", {' '.join(arguments.split())}" if arguments else ")"
        if name == "function_constant" and end:
            # `weak` keeps clang from assuming the value.
            written.append(f'__attribute__((annotate("{name}"{values}, weak)) = {{}}')
        else:
            written.append(f'__attribute__((annotate("{name}"{values}))')
    return " " + " ".join(written) + "\n" * listed.count("\n") + end
