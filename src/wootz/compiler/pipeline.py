"""Every pass, in order, and the reasons for that order.

Kernels, host functions and their tasks all go through this one list. A pass that is not for all of
them has a condition, which asks the target for a capability and never for its vendor.
"""

from __future__ import annotations

import functools

from wootz import library
from wootz.codegen.host import is_left_to_vectorize, is_scheduled
from wootz.compiler import decisions
from wootz.compiler.concurrency import translating
from wootz.compiler.manager import FRONTEND, Compilation, Decision, Pass, Step, run_aside
from wootz.compiler.refusals import refuse_unsupported
from wootz.compiler.targets import Target
from wootz.frontend.function import OUT_OF_MEMORY
from wootz.frontend.kernel import translate_routine
from wootz.ir.analyses.cost import UNKNOWN
from wootz.ir.core import Effect, Function, Geometry, Role
from wootz.ir.derivatives import REQUESTS
from wootz.ir.tiles import has_tiles
from wootz.passes.accesses.align import align_accesses
from wootz.passes.accesses.if_conversion import convert_reads
from wootz.passes.accesses.offsets import separate_offsets
from wootz.passes.accesses.periodic import hide_periodic_indices
from wootz.passes.accesses.prefetch import ONE_PASS, SEVERAL_PASSES, insert_prefetches
from wootz.passes.accesses.redundant_loads import remove_redundant_loads
from wootz.passes.accesses.unguard import unguard_loads
from wootz.passes.accesses.widen import widen_accesses
from wootz.passes.arithmetic.division import work_around_divisions
from wootz.passes.arithmetic.divisors import share_divisors
from wootz.passes.arithmetic.fuse import fuse_multiply_add
from wootz.passes.arithmetic.halves import narrow_to_halves
from wootz.passes.arithmetic.inlining import inline_calls, outline_routines
from wootz.passes.arithmetic.legalize import legalize
from wootz.passes.arithmetic.reciprocals import divide_by_reciprocals
from wootz.passes.collisions.overlaps import decide_overlaps
from wootz.passes.collisions.privatisation import mark_privatisable, privatise
from wootz.passes.collisions.scratch import check_scratch
from wootz.passes.collisions.updates import commit_updates, resolve_updates, separate_updates
from wootz.passes.cooperation.aggregate import aggregate_atomics
from wootz.passes.cooperation.arena import merge_group_arrays
from wootz.passes.cooperation.atomics import lower_atomics
from wootz.passes.cooperation.barrier_scopes import scope_barriers
from wootz.passes.cooperation.barriers import check_barriers
from wootz.passes.cooperation.collectives import lower_group_operations, lower_simd_operations
from wootz.passes.cooperation.member_masks import add_member_masks
from wootz.passes.cooperation.shuffles import select_shuffles
from wootz.passes.dead_code import remove_dead_code
from wootz.passes.derivatives.requests import expand_derivatives
from wootz.passes.doubles.hoist import hoist_doubles, round_parameters
from wootz.passes.doubles.narrow import narrow_doubles
from wootz.passes.doubles.software import lower_doubles
from wootz.passes.faults.flags import lower_faults
from wootz.passes.faults.reports import lower_reports
from wootz.passes.host.any_of import serialise_short_circuits
from wootz.passes.host.gil import release_gil
from wootz.passes.host.outline import outline_batches
from wootz.passes.host.partitioning import partition_work
from wootz.passes.host.reductions import check_batches
from wootz.passes.host.scopes import scope_allocations
from wootz.passes.ranges.checks import remove_checks
from wootz.passes.ranges.narrow import narrow_integers
from wootz.passes.ranges.speculate import speculate_on_indices
from wootz.passes.safepoints import insert_safepoints
from wootz.passes.scalarise import scalarise
from wootz.passes.threads.interior import split_interior
from wootz.passes.threads.numbering import use_launched_threads
from wootz.passes.threads.placement import place_on_gpu, place_on_workers
from wootz.passes.tiles.cpu.barrier_insertion import insert_barriers_at_tiles
from wootz.passes.tiles.cpu.lowering import lower_tiles_to_loops
from wootz.passes.tiles.gpu.barrier_insertion import insert_barriers_between_accesses
from wootz.passes.tiles.gpu.lowering import lower_tiles_to_threads
from wootz.passes.tiles.simplify import drop_barriers, fuse_accumulation, specialise_windows
from wootz.passes.vector_variants import offer_vector_variants


@functools.cache
def routine(name: str, *arguments: object, group_size: int | None = None) -> Function:
    """A routine of the library, which is the same for every target."""
    with translating():
        function = translate_routine(library.find(name), arguments, group_size)
    return run_aside(_FOR_ROUTINES, Compilation(function, Geometry(0), Target()))


def kernel(c: Compilation) -> bool:
    return c.is_kernel


def host_code(c: Compilation) -> bool:
    return not c.is_kernel


def simt(c: Compilation) -> bool:
    return c.target.is_simt


def on_workers(c: Compilation) -> bool:
    """Whether it is a kernel or task whose threads the CPU's workers will share out."""
    return not c.target.is_simt and (c.is_kernel or c.task is not None)


def narrows(c: Compilation) -> bool:
    """Scalar host code gains nothing from 32 bits, and LLVM's own vectorizer would lose."""
    return c.is_kernel or (c.task is not None and c.task.on_lanes)


def widens(c: Compilation) -> bool:
    return c.target.has_wide_accesses or c.target.has_packed_accesses


def speculates(c: Compilation) -> bool:
    return not (c.target.is_simt or c.is_tiled)


def prefetches(c: Compilation) -> bool:
    gains = on_workers(c) and (c.geometry.cooperative or c.target.has_masks)
    return gains and not is_scheduled(c.function)


def left_to_llvm(c: Compilation) -> bool:
    """Whether LLVM's loop vectorizer will see it."""
    return not c.target.is_simt and (not c.is_kernel or is_left_to_vectorize(c.function))


def may_run_long(c: Compilation) -> bool:
    """Between the items of any other kernel, the pool polls for signals."""
    return not c.is_kernel or decisions.cost_of_item(c) >= UNKNOWN or c.job.updates > 0


PREPARATION: tuple[Step, ...] = (
    # It reads the marks of updates, before any is decided.
    Pass(check_scratch, when=host_code),
    Pass(decide_overlaps, lambda c: [c.requirements.keeps_apart]),
    # A derivative must know which updates are atomic.
    Pass(
        commit_updates,
        lambda c: [c.geometry, c.requirements.keeps_apart],
        when=lambda c: c.function.body.has(*REQUESTS),
    ),
    # No later pass knows the operations of derivatives.
    Pass(expand_derivatives, lambda c: [c.requirements]),
    # Dead code goes before the refusals, so that nothing is refused that would not run.
    Pass(separate_updates, lambda c: [c.geometry, c.requirements.keeps_apart], cleans=True),
    Pass(check_barriers, when=lambda c: not c.geometry.block_level),
    Pass(refuse_unsupported, lambda c: [c.target, c.definition]),
    Pass(check_batches, when=host_code),
    Pass(
        mark_privatisable,
        lambda c: [c.geometry, c.requirements.keeps_apart],
        when=lambda c: not c.target.is_simt,
    ),
)
"""Once for each signature. All of these work in place."""

SPECIALISATION: tuple[Step, ...] = (
    # First, as it makes the copy that the others change.
    Pass(remove_checks, lambda c: [c.oracle]),
    Pass(resolve_updates, lambda c: [c.geometry, c.oracle]),
    Pass(
        specialise_windows,
        lambda c: [c.oracle, simt(c) and c.target.for_tiles.unaligned],
        when=lambda c: has_tiles(c.function),
    ),
    Pass(remove_dead_code),
    # Narrowing leaves roundings of invariants, which are then hoisted with the rest.
    Pass(narrow_doubles, lambda c: [c.oracle], when=kernel),
    Pass(round_parameters, when=kernel),
    Pass(
        hoist_doubles,
        lambda c: [c.target.max_parameters],
        when=kernel,
        keeps=Compilation.keep_prologue,
    ),
)
"""Once for each set of answers about the launch. The result is the cache's key."""

ARITHMETIC: tuple[Step, ...] = (
    Pass(
        legalize,
        lambda c: [
            routine,
            c.target.converts,
            c.target.instructions(fastmath=c.fastmath),
            c.target.keeps_structure,
        ],
        cleans=True,
    ),
    # Only now are divisions unsigned, and by no power of two.
    Pass(work_around_divisions, when=lambda c: c.target.miscompiles_divisions),
    # It must see every use of a product, and no dead ones.
    Pass(fuse_multiply_add, when=lambda c: c.target.has_fma),
    Pass(narrow_to_halves, when=lambda c: c.target.computes_in_halves, cleans=True),
    # After fusing, so that a routine rounds alike whether or not it is inlined.
    Pass(inline_calls, when=lambda c: not c.target.keeps_structure),
    # After fusing too, so that doubles round as they do in hardware.
    Pass(lower_doubles, lambda c: [routine], when=lambda c: not c.target.has_doubles),
)
"""The part of `LOWERING` that the elements of a CPU's tiles go through later, by themselves."""

LOWERING: tuple[Step, ...] = (
    # It counts the source's uses, before tasks, tiles and loops are split or copied.
    Pass(outline_routines, lambda c: [routine, c.target.inline_budget]),
    # Host functions. A task gets its scopes along with the rest of its body, so it is split last.
    Pass(serialise_short_circuits, when=host_code),
    Pass(scope_allocations, when=host_code),
    Pass(release_gil, when=host_code),
    Pass(
        outline_batches,
        lambda c: [OUT_OF_MEMORY, c.target.lanes],
        when=host_code,
        keeps=Compilation.keep_tasks,
    ),
    # Tiles. A GPU's become threads' code at once; the passes below leave a CPU's whole.
    Decision(decisions.size_groups, when=kernel),
    Pass(fuse_accumulation, when=lambda c: c.is_tiled, cleans=True),
    # A block-level kernel faults as one, so no thread needs to hear of another's fault.
    Pass(drop_barriers, when=lambda c: c.geometry.block_level),
    Pass(
        lower_faults,
        lambda c: [c.geometry],
        when=lambda c: c.geometry.block_level,
        alias="lower_block_faults",
    ),
    Pass(
        insert_barriers_at_tiles,
        when=lambda c: c.is_tiled and not (c.target.is_simt or c.geometry.block_level),
    ),
    Decision(decisions.size_groups_for_tiles, when=lambda c: c.is_tiled and simt(c)),
    Pass(
        insert_barriers_between_accesses,
        lambda c: [c.geometry, c.target.has_overlap],
        when=lambda c: c.is_tiled and simt(c),
    ),
    Pass(
        lower_tiles_to_threads,
        lambda c: [c.geometry, c.group_size, c.target.for_tiles],
        when=lambda c: c.is_tiled and simt(c),
        cleans=True,
    ),
    # Integers. Narrowing learns from the checks that are left, so it runs before they are lowered.
    Pass(narrow_integers, when=narrows),
    Pass(remove_dead_code, alias="remove_unused_widths"),
    # Loops and checks are easiest to weigh as they are, and before speculation doubles them.
    Decision(decisions.weigh_for_workers, when=on_workers),
    Pass(split_interior, when=lambda c: c.function.having(Role.PHASE), cleans=True),
    Pass(
        convert_reads,
        when=lambda c: c.function.having(Role.PHASE) and c.target.has_few_predicates,
        cleans=True,
    ),
    Pass(
        remove_redundant_loads,
        when=lambda c: speculates(c) and narrows(c) and c.function.effects & Effect.FAULTS,
    ),
    Pass(speculate_on_indices, when=speculates),
    Pass(
        narrow_integers,
        when=lambda c: c.was_rewritten and narrows(c),
        cleans=True,
        alias="narrow_speculated_integers",
    ),
    # Cooperation. Collectives count as barriers for faults, and what they become is not masked.
    Pass(lower_faults, lambda c: [c.geometry, c.group_memory]),
    Pass(lower_group_operations, lambda c: [c.geometry, routine, c.target.has_simd_reductions]),
    # Each of these makes operations that the next one lowers.
    Pass(aggregate_atomics, lambda c: [c.geometry, c.group_size], when=simt),
    Pass(
        lower_simd_operations,
        lambda c: [c.group_size, routine, c.target.has_simd_reductions],
        when=simt,
    ),
    Pass(select_shuffles, when=lambda c: c.target.has_shuffle_patterns, cleans=True),
    Pass(
        lower_atomics,
        lambda c: [c.target.adds_floats_in, c.target.atomic_bits, c.target.atomic_size],
    ),
    # Everything above may add group arrays, and arithmetic that is not legal.
    Pass(merge_group_arrays, lambda c: [c.group_memory], when=kernel),
    # Legal code has no `for`, and so no count of its trips.
    Decision(decisions.choose_access_width, when=widens),
    Decision(decisions.measure, when=kernel),
    *ARITHMETIC,
    # Threads on a CPU. The vectorizer takes only legal code, which is also what decides its width.
    Decision(decisions.choose_vectors, when=on_workers),
    Pass(
        place_on_workers,
        lambda c: [c.geometry, c.vectors],
        when=lambda c: on_workers(c) and not c.task,
    ),
    Pass(partition_work, lambda c: [c.task, c.vectors], when=lambda c: c.task),
    # It wraps the loop that those two have made.
    Pass(privatise, lambda c: [c.job, None if c.task else decisions.item(c)], when=on_workers),
    # Only now does each operation on tiles run once for its group.
    Pass(
        lower_tiles_to_loops,
        lambda c: [c.target.core, functools.partial(_legal_element, c.target)],
        when=lambda c: c.is_tiled and not simt(c),
    ),
    Pass(
        insert_prefetches,
        lambda c: [SEVERAL_PASSES if c.geometry.cooperative else ONE_PASS],
        when=prefetches,
    ),
    # Threads on a GPU.
    Pass(
        place_on_gpu,
        lambda c: [
            c.geometry,
            c.vectors.lanes,
            c.group_size,
            c.target.has_packed_accesses,
            c.target.keeps_structure,
        ],
        when=simt,
    ),
    # It cleans, since the loads of lanes that nothing uses must not be widened.
    Pass(
        scalarise, when=lambda c: c.target.has_packed_accesses and c.vectors.lanes > 1, cleans=True
    ),
    Pass(
        use_launched_threads,
        lambda c: [c.group_size],
        when=lambda c: c.target.numbers_launched_threads,
    ),
    # Placing threads is what divides most often.
    Pass(
        divide_by_reciprocals,
        when=lambda c: c.target.divides_slowly,
        keeps=Compilation.keep_divisors,
    ),
    # A thread's lanes often have one divisor.
    Pass(share_divisors, when=lambda c: c.target.divides_slowly),
    # The status buffer, which is only reached by atomics, is not among the arrays yet.
    Pass(
        scope_barriers,
        lambda c: [c.group_size, c.target.has_overlap],
        when=lambda c: c.target.has_scoped_barriers,
    ),
    # Only now is there a branch for the threads past the grid's end.
    Pass(add_member_masks, lambda c: [c.group_size], when=lambda c: c.target.needs_member_masks),
    # A tile's loads have such a path already.
    Pass(unguard_loads, when=lambda c: c.target.has_few_predicates and not c.is_tiled),
    Pass(separate_offsets, when=lambda c: c.target.has_packed_accesses),
    Pass(align_accesses, when=widens),
    # It reads the alignments, and needs the neighbours that unguarding has brought together.
    Pass(
        widen_accesses, lambda c: [c.target.has_packed_accesses, c.target.has_overlap], when=widens
    ),
    # A vector's lanes report one at a time, so reports are expanded only now.
    Pass(lower_reports, lambda c: [c.target.has_alarm], cleans=True),
    # The rest is for LLVM on the CPU, and comes last so that no other pass meets it.
    Pass(hide_periodic_indices, when=left_to_llvm),
    Pass(insert_safepoints, when=lambda c: not simt(c) and may_run_long(c)),
    # A loop with a safepoint is not vectorized.
    Pass(offer_vector_variants, lambda c: [c.target.register_size], when=lambda c: not simt(c)),
)
"""For what is not in the cache."""

PASSES = {s.name: s for s in (*PREPARATION, *SPECIALISATION, *LOWERING) if isinstance(s, Pass)}
STAGES = (FRONTEND, *PASSES)
"""What the IR can be shown after."""

_FOR_ROUTINES: tuple[Step, ...] = (
    Pass(remove_dead_code),
    PASSES["remove_checks"],
    Pass(narrow_integers, cleans=True),
)


def _legal_element(target: Target, element: Function) -> Function:
    """It uses values from around it, which the verifier would refuse."""
    return run_aside(ARITHMETIC, Compilation(element, Geometry(0), target, verifies=False))
