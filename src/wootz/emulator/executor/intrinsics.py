"""Gives each intrinsic that a kernel calls a body.

A name chooses the family and says whether integers are signed. Types come from the call, so one
rule serves every scalar and vector form, and the trailing parameters that AIR's versions disagree
on are simply not read.
"""

from __future__ import annotations

import functools
import re
from typing import NamedTuple

from wootz.air.tensors import PREFIX
from wootz.emulator.executor import arithmetic, cooperation, tensors
from wootz.emulator.executor.routine import SITE, Operand, Routine
from wootz.emulator.msl.clang import BuildError, beyond_emulator

_CONVERGENT = re.compile(r"air\.(simd_(?!vote)|quad_|is_uniform|\w+\.barrier|\w+_multiply)")
_NATIVE = re.compile(
    r"""llvm\.(
        [su](min|max|cmp) | abs | fsh[lr] | ct(pop|lz|tz) | bswap | bitreverse | expect
      | [su](add|sub)\.sat | [su](add|sub|mul)\.with\.overflow | fpto[su]i\.sat | is\.fpclass
      | fabs | copysign | (min|max)(num|imum) | sqrt | floor | ceil | trunc | rint | round | fma
    )\.""",
    re.VERBOSE,
)


class Body(NamedTuple):
    text: str
    declarations: frozenset[str]


def is_native(name: str) -> bool:
    """Whether LLVM compiles a call as it stands, into code that cannot fault."""
    return bool(_NATIVE.match(name))


def is_convergent(name: str) -> bool:
    """Whether the threads that call it must do so together."""
    return bool(_CONVERGENT.match(name)) or name.startswith(PREFIX + "run")


@functools.lru_cache(maxsize=4096)
def body(symbol: str, name: str, result: str, parameters: tuple[str, ...]) -> Body:
    """A function `symbol` that does what `name` does, and takes the calling site first."""
    routine = Routine(result, parameters, signed=".s." in name)
    try:
        text = routine.text(symbol, _lower(routine, name))
    except (LookupError, TypeError, ValueError):
        if name.startswith("llvm.vector.reduce."):
            raise BuildError(f"Apple's compiler cannot compile {name}") from None
        call = f"{result} {name}({', '.join(parameters)})"
        raise BuildError(beyond_emulator(f"the function `{call}`")) from None
    return Body(text, frozenset(routine.declarations))


def _lower(r: Routine, name: str) -> Operand | None:
    """Raises `LookupError` for an unknown name, and the other two for the wrong parameters."""
    match name.split("."):
        case ["emulator" | "llvm", operation, *_] if operation in arithmetic.INSTRUCTIONS:
            return r.lanewise(functools.partial(arithmetic.INSTRUCTIONS[operation], r))
        case ["llvm", "trap" | "debugtrap" | "ubsantrap"] | ["air", "trap"]:
            r.call("void", "emulator_trap", SITE)
        case ["llvm" | "emulator", "memcpy" | "memmove", *_]:
            target, source, size, _ = r.parameters
            r.call("void", "emulator_copy", SITE, target, source, r.resize(size, "i64"))
        case ["llvm", "memset", *_]:
            target, byte, size, _ = r.parameters
            r.call(
                "void", "emulator_fill", SITE, target, r.resize(byte, "i32"), r.resize(size, "i64")
            )
        case ["air", "wg" | "simdgroup" as scope, "barrier"]:
            cooperation.barrier(r, scope)
        case ["air", "atomic", "fence"]:
            r.call("void", "emulator_fence", *r.parameters[:2], r.parameters[2])
        case ["air", "atomic", "global" | "local", operation, *_]:
            return cooperation.atomic(r, operation)
        case ["air", "load", "device_coherent" | "system_coherent", *_]:
            (pointer,) = r.parameters
            return r.load(r.result, pointer)
        case ["air", "store", "device_coherent" | "system_coherent", *_]:
            value, pointer = r.parameters
            r.store(value, pointer)
        case ["air", "convert", to, _, source, _]:
            return r.lanewise(lambda x: arithmetic.convert(r, x, to == "s", source == "s"))
        case ["air", "dot", _]:
            return arithmetic.dot(r)
        case ["air", family, *_]:
            return _lower_family(r, family)
        case _ if name.startswith(PREFIX):
            return tensors.operation(r, name.removeprefix(PREFIX))
        case _:
            raise KeyError(name)
    return None


def _lower_family(r: Routine, family: str) -> Operand | None:
    for name in (family, family.removeprefix("fast_")):
        if name in arithmetic.FUNCTIONS:
            return r.lanewise(functools.partial(arithmetic.FUNCTIONS[name], r))
    if family.startswith("simdgroup_matrix_8x8_"):
        return cooperation.matrix(r, family.removeprefix("simdgroup_matrix_8x8_"))
    if family == "is_uniform":
        return cooperation.collective(r, family, 32)
    scope, _, name = family.partition("_")
    return cooperation.collective(r, name, {"simd": 32, "quad": 4}[scope])
