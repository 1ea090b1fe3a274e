"""Compiles the Metal Shading Language to the text of an AIR module, with clang.

MSL is C++ with address spaces. Clang has those for any target, and for NVPTX it also lets a struct
be copied between them, so that target's output is the nearest to AIR. The library in `include/`
is declarations of `air.*` intrinsics, so the executor cannot tell this AIR from any other.
"""

from __future__ import annotations

import contextlib
import functools
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from wootz.emulator.msl import assembly, clang, rules, source
from wootz.emulator.msl.assembly import SOURCE_NAME
from wootz.emulator.msl.clang import BuildError, beyond_emulator
from wootz.emulator.msl.signatures import Signatures
from wootz.native import disk_cache

__all__ = ["SOURCE_NAME", "to_air"]

_INCLUDE = Path(__file__).with_name("include")
_LANGUAGE = """
    -triple nvptx64 -x c++ -nostdsysteminc -nobuiltininc -fno-builtin -fno-rtti
    -fno-threadsafe-statics -flax-vector-conversions=none -ffp-contract=on
    -ffloat16-excess-precision=none -fbfloat16-excess-precision=none -ferror-limit 5
    -Wno-everything -Werror=return-type -Werror=vla -Werror=c++11-narrowing
    -fbracket-depth 256 -fno-spell-checking -fno-diagnostics-show-option -fno-diagnostics-fixit-info
"""
_OUTPUT = """
    -disable-O0-optnone -disable-llvm-verifier -debug-info-kind=standalone
    -gno-column-info -fdebug-compilation-dir=.
"""
_PRELUDE = ("-include", "language.h")
_LIBRARY = "#include <metal_stdlib>\n"
_TENSORS = "#include <tensors.h>\n"
_OPENS_WITH_LIBRARY = re.compile(rf"(?:\s|//[^\\\n]*\n)*{_LIBRARY}")
_MODULO = r"= call \1 @emulator.modulo.\1(\1 \2, \1 \3)"
_MODULO_DECLARATIONS = """
declare i32 @emulator.modulo.i32(i32, i32)
declare i64 @emulator.modulo.i64(i64, i64)
"""
_DIAGNOSTIC = re.compile(r"^(.*:\d+):\d+: (?:fatal )?(error|note): (.*)(?:\n *\d+ \| (.*))?", re.M)
_UNKNOWN = re.compile(r"undeclared identifier|unknown type name|no (member|template|type) named")
_LEFT_OUT = re.compile(
    r"""'(?:metal::)?(
        texture\w* | depth\w*d\w* | sampler | imageblock | tensor\w* | raytracing | os_log
      | access | is_function_constant_defined | atomic_bool
      | (?:un)?pack_\w+ | frexp | modf | ilogb | nextafter | (?:insert|extract)_bits | r?hadd
      | m(?:ad|ul)24 | mad(?:hi|sat) | refract | faceforward | quad_vote | uniform
    )'""",
    re.VERBOSE,
)


def to_air(text: str, language_version: tuple[int, int], fast_math: bool) -> str:
    """The AIR for a program in MSL, tamed as `assembly.tame` does. Raises `BuildError`."""
    major, minor = language_version
    options = (
        *_LANGUAGE.split(),
        f"-I{_INCLUDE}",
        f"-std=c++{17 if major >= 4 else 14}",
        f"-D__METAL_VERSION__={100 * major + 10 * minor}",
        *(["-D__FAST_MATH__"] if fast_math else []),
    )
    program = f'#line 1 "{SOURCE_NAME}"\n{source.translate(text)}\n'
    try:
        output = _compile(text, program, options).decode(errors="replace")
    except BuildError as error:
        raise BuildError(_explain(str(error))) from None
    if re.search(r"\bbfloat|[\d.]bf\b", text):
        rules.check_bfloat(_syntax_tree(program, [*options, *_PRELUDE]))

    module = assembly.tame(output).replace("addrspace(4)", "addrspace(2)")
    metadata = assembly.Metadata(module)
    signatures = Signatures(module, metadata)
    rules.check_module(module, metadata, signatures.kernels)
    # A true lane of a comparison is 1 in MSL and -1 in clang.
    module = re.sub(r"= sext (?=<\d x i1>)", "= zext ", module)
    # LLVM defines the remainder of negative numbers. MSL does not.
    module = re.sub(r"= srem (i32|i64) (\S+), ([^,\n]+)", _MODULO, module)
    return module + _MODULO_DECLARATIONS + assembly.tame(signatures.text)


def _compile(text: str, program: str, options: tuple[str, ...]) -> bytes:
    if _OPENS_WITH_LIBRARY.match(text):
        with contextlib.suppress(OSError), tempfile.NamedTemporaryFile(suffix=".pch") as header:
            header.write(_precompiled(options))
            header.flush()
            precompiled = ["-include-pch", header.name, "-fno-validate-pch"]
            return clang.run([*options, *precompiled, *_OUTPUT.split(), "-emit-llvm"], program)
    return clang.run([*options, *_PRELUDE, *_OUTPUT.split(), "-emit-llvm"], program)


@functools.cache
def _precompiled(options: tuple[str, ...]) -> bytes:
    """Reading the library's text takes clang twice as long as all the rest of a small kernel."""
    arguments = [*options, *_PRELUDE, *_OUTPUT.split(), "-emit-pch"]
    key = f"emulator header {clang.identity()} {options}"
    return disk_cache.remember(key, lambda: clang.run(arguments, _LIBRARY))


def _syntax_tree(program: str, options: Sequence[str]) -> str:
    """Clang's dump of a program, which a namespace sets apart from the much larger library."""
    tensors = _TENSORS * (_TENSORS in program)
    enclosed = f"{_LIBRARY}{tensors}namespace __program {{\n{program}}}"
    try:
        tree = clang.run([*options, "-ast-dump", "-ast-dump-filter=__program"], enclosed)
    except BuildError:  # It reopens `metal`, say, and so cannot be enclosed.
        tree = clang.run([*options, "-ast-dump"], program)
    return tree.decode(errors="replace")


def _explain(diagnostics: str) -> str:
    """Clang's errors without the traces of this translation, and whose limit they are."""
    found, lines = _DIAGNOSTIC.findall(diagnostics), []
    for number, (_, severity, message, _) in enumerate(found):
        if severity == "note":
            continue
        # An error inside the library is followed by a note of the line that called it.
        outside = (d for d in found[number:] if not d[0].startswith(str(_INCLUDE)))
        place, _, _, code = next(outside, found[number])
        if _UNKNOWN.search(message) and (name := _LEFT_OUT.search(message)):
            message = beyond_emulator(f"`{name[1]}`")
        lines.append(f"{place}: error: {message}")
        if code:
            lines.append("    " + source.restore(code).strip())
    if not all("Metal" in line or "address space" in line for line in lines if line[0] != " "):
        lines.append(
            "note: the emulator compiles a subset of MSL; if Metal accepts this code, "
            "the limit is the emulator's"
        )
    return "\n".join(lines) or diagnostics
