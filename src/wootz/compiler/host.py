"""The passes for a host function, in order, and the reasons for that order."""

from __future__ import annotations

from wootz.codegen.host import host_module
from wootz.codegen.names import identifier
from wootz.compiler import pipeline
from wootz.compiler.pipeline import Run
from wootz.compiler.targets import Cpu
from wootz.frontend.host.function import OUT_OF_MEMORY
from wootz.frontend.kernel import Translation
from wootz.ir.core import Function, Geometry
from wootz.ir.printer import function_text
from wootz.native import llvm, store
from wootz.native.text import module_text
from wootz.passes.accesses.periodic import hide_periodic_indices
from wootz.passes.accesses.prefetch import ONE_PASS, fetch_ahead
from wootz.passes.arithmetic.fuse import fuse_multiply_add
from wootz.passes.arithmetic.inlining import inline_calls, outline_routines
from wootz.passes.arithmetic.legalize import legalize
from wootz.passes.collisions.privatisation import Job, mark_privatisable, privatise
from wootz.passes.collisions.scratch import check_scratch
from wootz.passes.cooperation.atomics import lower_atomics
from wootz.passes.dead_code import remove_dead_code
from wootz.passes.derivatives.requirements import LaunchRequirements, Overlaps
from wootz.passes.faults.flags import lower_faults
from wootz.passes.faults.reports import lower_reports
from wootz.passes.host import outermost_batches
from wootz.passes.host.any_of import serialise_short_circuits
from wootz.passes.host.gil import release_gil
from wootz.passes.host.outline import Task, outline_batches
from wootz.passes.host.partitioning import partition_work
from wootz.passes.host.preserve import preserve_allocations
from wootz.passes.host.reductions import check_batches
from wootz.passes.ranges.narrow import narrow_integers
from wootz.passes.safepoints import insert_safepoints
from wootz.passes.threads.placement import Vectors
from wootz.passes.vector_variants import offer_vector_variants


def prepare(translation: Translation, target: Cpu, overlaps: Overlaps = ()) -> LaunchRequirements:
    check_scratch(translation.function)
    requirements = pipeline.prepare(translation, target, overlaps)
    # Only now is it known which of the values that a loop carries are ever used.
    Run(translation.function)(check_batches)
    for loop in outermost_batches(translation.function.body):
        mark_privatisable(translation.function, loop.regions[0], requirements.keeps_apart)
    return requirements


def lower(function: Function, target: Cpu) -> tuple[Function, list[Function]]:
    """From a specialised function to IR that the emitter can take: its own, and its tasks'."""
    run = Run(function)
    run(outline_routines, pipeline.routine, target.inline_budget)
    run(serialise_short_circuits)
    # A task gets its scopes along with the rest of its body.
    run(preserve_allocations)
    run(release_gil)
    outlined, tasks = outline_batches(run.function, OUT_OF_MEMORY, target.lanes)
    return _finish(outlined, None, target), [_finish(task.function, task, target) for task in tasks]


def _finish(function: Function, task: Task | None, target: Cpu) -> Function:
    run, on_lanes = Run(function), bool(task and task.on_lanes)
    if on_lanes:  # Scalar code gains nothing from 32 bits, and LLVM's own vectorizer would lose.
        run(narrow_integers)
    run(remove_dead_code)
    job = Job.of(run.function.body)
    pipeline.speculate(run, narrows=on_lanes)
    run(lower_faults, Geometry(0))
    run(lower_atomics, target.adds_floats_in, target.atomic_bits, target.atomic_size)
    run(legalize, pipeline.routine, target.converts)
    run(remove_dead_code)
    if target.has_fma:
        run(fuse_multiply_add)
    run(inline_calls)
    if task:
        vectors = pipeline.vectors_for(run.function, task.rank, target)
        run(partition_work, task, vectors if on_lanes else Vectors(1, target.has_masks))
        run(privatise, job)
        if target.has_masks:
            run(fetch_ahead, ONE_PASS)
    run(hide_periodic_indices)
    run(lower_reports)
    run(remove_dead_code)
    run(insert_safepoints)
    run(offer_vector_variants, target.register_size)
    return run.function


def optimised(function: Function, target: Cpu) -> llvm.Module:
    lowered, tasks = lower(function, target)
    module = host_module(lowered, masking=target.masking, tasks=tasks)
    return llvm.optimise(module_text(module), target.machine, vectorize=True)


def entry_name(function: Function) -> str:
    return identifier(function.name)


def build(function: Function, target: Cpu) -> bytes:
    """Object code for a specialised function, from the cache if it is there."""
    key = f"host function {target}\n{function_text(function)}"
    return store.remember(
        key, lambda: llvm.object_code(optimised(function, target), target.machine)
    )
