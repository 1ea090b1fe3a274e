"""Splits off a kernel's prologue, which this machine runs once before each launch."""

from __future__ import annotations

from wootz.codegen.host import host_module
from wootz.compiler import pipeline
from wootz.compiler.targets import Cpu, Target
from wootz.ir.core import Function
from wootz.ir.printer import function_text
from wootz.native import llvm, store
from wootz.native.text import module_text
from wootz.passes.arithmetic.legalize import legalize
from wootz.passes.dead_code import remove_dead_code
from wootz.passes.doubles.hoist import hoist_doubles, round_parameters
from wootz.passes.doubles.narrow import narrow_doubles
from wootz.passes.ranges.prover import Oracle


def split(function: Function, oracle: Oracle, target: Target) -> tuple[Function, Function | None]:
    """A specialised kernel with no more doubles than its threads need, and any prologue."""
    run = pipeline.Run(function)
    # Narrowing leaves roundings of invariants, which are then hoisted with the rest.
    run(narrow_doubles, oracle)
    run(round_parameters)
    room = target.max_parameters - len(function.parameters)
    prologue = hoist_doubles(run.function, room if target.has_doubles else None)
    return pipeline.Run(run.function).function, prologue


def build(function: Function) -> bytes:
    """Object code, from the cache if it is there. No product is fused, as none is in Python."""
    target = Cpu(llvm.host())

    def compile_entry() -> bytes:
        run = pipeline.Run(function)
        run(legalize, pipeline.routine, target.converts)
        run(remove_dead_code)
        text = module_text(host_module(run.function, masking=target.masking))
        return llvm.object_code(llvm.optimise(text, target.machine, ()), target.machine)

    return store.remember(f"prologue {target}\n{function_text(function)}", compile_entry)
