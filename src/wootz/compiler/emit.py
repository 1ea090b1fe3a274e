"""From lowered IR to each target's text and binary."""

from __future__ import annotations

from wootz.air.kernel import package
from wootz.codegen.air import air_module
from wootz.codegen.host import host_module, is_scheduled
from wootz.codegen.msl import msl_source
from wootz.codegen.ptx import needs, ptx_module
from wootz.codegen.ptx_errata import mended
from wootz.compiler.targets import Cpu, Cuda, Metal, Target
from wootz.ir import ops
from wootz.ir.core import Function
from wootz.ir.types import Lanes
from wootz.native import llvm
from wootz.native.text import module_text

_TIDYING = ("sroa", "simplify_cfg", "instruction_combine")
"""For scheduled or simple code, where LLVM's usual passes would only add to the time to compile."""


def binary(function: Function, group_size: int, target: Target) -> bytes:
    """What the target's runtime loads."""
    if isinstance(target, Cpu):
        return llvm.object_code(optimised(function, group_size, target), target.machine)
    if isinstance(target, Metal) and target.compiler == "air":
        return package(air_module(function, group_size, overlapping=target.overlapping))
    return assembly(function, group_size, target).encode()


def assembly(function: Function, group_size: int, target: Target) -> str:
    """The last form of the code that is text."""
    if isinstance(target, Metal) and target.compiler == "air":
        return module_text(air_module(function, group_size, overlapping=target.overlapping))
    if isinstance(target, Metal):
        return msl_source(function, group_size, overlapping=target.overlapping)
    assert isinstance(target, Cpu | Cuda)
    text = llvm.assembly(optimised(function, group_size, target), target.machine)
    return needs(function).line + mended(text) if isinstance(target, Cuda) else text


def optimised(function: Function, group_size: int, target: Cpu | Cuda) -> llvm.Module:
    if isinstance(target, Cpu):
        text = module_text(host_module(function, masking=target.masking))
        passes = _TIDYING if is_scheduled(function) else None
        return llvm.optimise(text, target.machine, passes, vectorize=is_left_to_vectorize(function))
    text = module_text(ptx_module(function, group_size))
    return llvm.optimise(text, target.machine, _TIDYING if _is_simple(function) else None)


def is_left_to_vectorize(function: Function) -> bool:
    return not any(isinstance(value.type, Lanes) for value in function.body.uses())


def _is_simple(function: Function) -> bool:
    """Whether it has no memory of its own, and no loop that carries more than a counter."""
    return not any(
        op.kind is ops.allocate or (op.kind is ops.loop and len(op.results) > 1)
        for op in function.body.walk()
    )
