"""The processor that kernels are compiled for, and the native runtime that they are linked to.

The processor is the plainest of its architecture, whatever this machine has. So results, and the
paths that the tests cover, are the same on every machine.
"""

from __future__ import annotations

import ctypes
import functools
import re
from pathlib import Path
from typing import Any, NamedTuple

from wootz.emulator.executor import protocol
from wootz.emulator.msl import clang
from wootz.native import disk_cache, llvm

_INCLUDE = Path(__file__).with_name("include")
_OPTIONS = """
    -x c -std=c23 -O2 -emit-obj -nostdsysteminc -nobuiltininc -mrelocation-model pic -pic-level 2
    -pic-is-pie -ffp-contract=off -fwrapv -relaxed-aliasing -vectorize-loops -vectorize-slp
"""

DECLARATIONS = """
@emulator_arguments = external global i64
@emulator_builtins = external global i32
declare ptr @emulator_load(i32, ptr, i64, i32)
declare ptr @emulator_load_for_update(i32, ptr, i64, i32)
declare ptr @emulator_load_joined(i32, ptr, i64, i32)
declare void @emulator_store(i32, ptr, i64, i32, ptr)
declare void @emulator_copy(i32, ptr, ptr, i64)
declare void @emulator_fill(i32, ptr, i32, i64)
declare i64 @emulator_atomic(i32, ptr, i32, i32, i32, i64, i64, i32)
declare void @emulator_fence(i32, i32, i32)
declare zeroext i1 @emulator_fails_spuriously()
declare i64 @emulator_collective(i32, i32, i32, i32, i64, i64, i64)
declare void @emulator_barrier(i32, i32)
declare void @emulator_converge(i32)
declare void @emulator_iterate()
declare void @emulator_visit(i32)
declare i32 @emulator_lane()
declare void @emulator_trap(i32)
declare void @emulator_multiply_tensors(i32, ptr, ptr, ptr, ptr, i32, i32, i32)
declare void @emulator_locate_in_tensor(i32, i32, i32, i32, ptr)
""" + "".join(
    f"declare {type} @emulator_{operation}_{type}({type}, {type})\n"
    for operation in ("add", "sub", "mul", "sdiv", "srem", "udiv", "urem", "modulo")
    for type in ("i32", "i64")
)
"""What the runtime offers to kernels. A first `i32` is the number of the calling site."""

_CONVERSIONS = ["__extendhfsf2", "__truncsfhf2", "__truncdfhf2", "__truncsfbf2", "__truncdfbf2"]


class Runtime(NamedTuple):
    library: llvm.LoadedObject
    symbols: dict[str, int]
    launch: Any
    resume: Any
    report: int


def target(triple: str | None = None) -> llvm.Machine:
    """Any processor of a platform, by default this one."""
    return llvm.Machine(triple or llvm.host().triple, "")


def compile_runtime(triple: str) -> bytes:
    source = protocol.header() + '#include "runtime.c"\n'
    return clang.run(["-triple", triple, *_OPTIONS.split(), f"-I{_INCLUDE}"], source)


@functools.cache
def runtime() -> Runtime:
    triple = llvm.host().triple
    key = f"emulator runtime {triple} {clang.identity()}"
    offered = [*re.findall(r"@(\w+)", DECLARATIONS), *_CONVERSIONS]
    library = llvm.LoadedObject(
        disk_cache.remember(key, lambda: compile_runtime(triple)),
        [*offered, "emulator_launch", "emulator_resume", "emulator_report"],
    )
    return Runtime(
        library,
        {name: library[name] for name in offered},
        ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(library["emulator_launch"]),
        ctypes.CFUNCTYPE(ctypes.c_int)(library["emulator_resume"]),
        library["emulator_report"],
    )
