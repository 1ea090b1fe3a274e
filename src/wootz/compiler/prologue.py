"""Compiles a kernel's prologue, which this machine runs once before each launch."""

from __future__ import annotations

from wootz.codegen.host import host_module
from wootz.compiler.manager import Compilation, run_aside
from wootz.compiler.pipeline import PASSES
from wootz.compiler.targets import Cpu
from wootz.ir.core import Function, Geometry
from wootz.ir.printer import function_text
from wootz.native import disk_cache, llvm
from wootz.native.text import module_text


def build(function: Function) -> bytes:
    """Object code, from the cache if it is there. No product is fused, as none is in Python."""
    target = Cpu(llvm.host())

    def compile_entry() -> bytes:
        legal = run_aside([PASSES["legalize"]], Compilation(function, Geometry(0), target))
        text = module_text(host_module(legal, masking=target.masking))
        return llvm.object_code(llvm.optimise(text, target.machine, ()), target.machine)

    return disk_cache.remember(f"prologue {target}\n{function_text(function)}", compile_entry)
