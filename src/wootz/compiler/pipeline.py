"""The passes, in order, and the reasons for that order."""

from __future__ import annotations

import contextlib
import functools
import gc
import json
import math
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from wootz import library
from wootz.codegen import names, ptx
from wootz.codegen.host import is_scheduled
from wootz.compiler import emit, tiles
from wootz.compiler.refusals import refuse_unsupported
from wootz.compiler.targets import Cpu, Cuda, Metal, Target
from wootz.frontend.kernel import Translation, translate_routine
from wootz.integers import cdiv, lowest_bit
from wootz.ir import derivatives
from wootz.ir.analyses.cost import UNKNOWN, cost_of
from wootz.ir.analyses.lanes import is_one_chain, lanes_pay, works_on_bytes
from wootz.ir.core import Effect, Function, Geometry
from wootz.ir.printer import function_text
from wootz.ir.tiles import has_tiles
from wootz.ir.verifier import verify
from wootz.language import group, simd
from wootz.native import locks, store
from wootz.passes.accesses.align import align_accesses
from wootz.passes.accesses.periodic import hide_periodic_indices
from wootz.passes.accesses.prefetch import ONE_PASS, SEVERAL_PASSES, fetch_ahead
from wootz.passes.accesses.reload import reuse_loads
from wootz.passes.accesses.unguard import unguard_loads
from wootz.passes.accesses.widen import widen_accesses
from wootz.passes.arithmetic.division import sidestep_divisions
from wootz.passes.arithmetic.fuse import fuse_multiply_add
from wootz.passes.arithmetic.inlining import inline_calls, outline_routines
from wootz.passes.arithmetic.legalize import legalize
from wootz.passes.collisions.overlaps import decide_overlaps
from wootz.passes.collisions.privatisation import Job, privatise
from wootz.passes.collisions.updates import commit_updates, resolve_updates, separate_updates
from wootz.passes.cooperation.aggregate import aggregate_atomics
from wootz.passes.cooperation.arena import merge_group_arrays
from wootz.passes.cooperation.atomics import lower_atomics
from wootz.passes.cooperation.barriers import check_barriers
from wootz.passes.cooperation.collectives import lower_group_operations, lower_simd_operations
from wootz.passes.cooperation.warps import name_members
from wootz.passes.dead_code import remove_dead_code
from wootz.passes.derivatives.requests import expand_derivatives
from wootz.passes.derivatives.requirements import LaunchRequirements, Overlaps
from wootz.passes.faults.flags import lower_faults
from wootz.passes.faults.reports import has_reports, lower_reports
from wootz.passes.ranges.checks import remove_checks
from wootz.passes.ranges.narrow import narrow_integers
from wootz.passes.ranges.prover import Oracle
from wootz.passes.ranges.speculate import speculate_on_indices
from wootz.passes.safepoints import insert_safepoints
from wootz.passes.threads import placement
from wootz.passes.tiles.simplify import specialise_windows
from wootz.passes.vector_variants import offer_vector_variants

_RECURSION_LIMIT = 20_000


class KernelInfo(NamedTuple):
    """What a launch needs to know of compiled code.

    A work item covers `item` threads of the grid, and a GPU's group runs `items_per_group` items
    with `group_size` threads. `cost` guesses the operations in an item. With `reports`, the status
    buffer and the first site's number follow the kernel's own parameters.
    """

    entry: str
    item: tuple[int, ...]
    items_per_group: int
    group_size: int
    cost: int
    reports: bool


class Binary(NamedTuple):
    layout: KernelInfo
    code: bytes


class Run:
    """Applies passes to a function. With `WOOTZ_VERIFY` set, it checks the result of each."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.verifies = bool(os.environ.get("WOOTZ_VERIFY"))
        if self.verifies:
            verify(function, "the front end")

    def __call__(self, run: Callable[..., Function], *arguments: Any, **options: Any) -> None:
        self.function = run(self.function, *arguments, **options)
        if self.verifies:
            verify(self.function, run.__name__)


def prepare(
    translation: Translation, target: Target, overlaps: Overlaps = ()
) -> LaunchRequirements:
    """Clean up the front end's work, and refuse what cannot be compiled.

    Gives what the derivatives in it need of a launch, whose site is the one after its own.
    """
    requirements = LaunchRequirements(
        translation.function, translation.geometry, overlaps, len(translation.sites)
    )
    function, geometry = translation.function, translation.geometry
    decide_overlaps(function, requirements.keeps_apart)
    if function.body.has(*derivatives.REQUESTS):
        commit_updates(function, geometry, requirements.keeps_apart)
    run = Run(expand_derivatives(function, requirements))
    run(separate_updates, geometry, requirements.keeps_apart)
    run(remove_dead_code)
    if not translation.geometry.block_level:
        run(check_barriers)
    refuse_unsupported(translation, target)
    return requirements


def specialise(function: Function, geometry: Geometry, oracle: Oracle) -> Function:
    """The variant of a prepared kernel for the launches that give the oracle's answers."""
    run = Run(function)
    run(remove_checks, oracle)
    run(resolve_updates, geometry, oracle)
    if has_tiles(function):
        run(specialise_windows, oracle)
    run(remove_dead_code)
    return run.function


def lower(
    function: Function, geometry: Geometry, target: Target, *, fastmath: bool
) -> tuple[Function, KernelInfo]:
    """From a specialised kernel to IR that an emitter can take."""
    run = Run(function)
    run(outline_routines, routine, target.inline_budget)
    size, memory = math.prod(geometry.group_size or (group.DEFAULT_SIZE,)), target.group_memory
    is_tiled = geometry.block_level or has_tiles(function)
    if is_tiled and isinstance(target, Cuda | Metal):
        size, memory = tiles.to_threads(run, geometry, target), target.for_tiles.memory
    elif is_tiled:
        tiles.keep_whole(run, geometry)
    # Narrowing learns from the checks that are left, so it runs before they are lowered.
    run(narrow_integers)
    run(remove_dead_code)
    # Loops and checks are easiest to weigh before they are lowered.
    is_serial = isinstance(target, Cpu) and not (
        geometry.cooperative or lanes_pay(run.function.body, geometry.rank)
    )
    job = Job.of(run.function.body, size if geometry.block_level else 1)
    if isinstance(target, Cpu) and not is_tiled:
        speculate(run, narrows=True)
    # Collectives count as barriers for faults; what they are lowered to must not be masked.
    run(lower_faults, geometry, memory)
    run(lower_group_operations, geometry, routine)
    if not isinstance(target, Cpu):
        run(aggregate_atomics, geometry, size)
        run(lower_simd_operations, size, routine, has_reductions=isinstance(target, Metal))
    run(lower_atomics, target.adds_floats_in, target.atomic_bits, target.atomic_size)
    # Everything above may add group arrays, and arithmetic that is not legal.
    run(merge_group_arrays, memory)
    lanes = (
        placement.lanes_for_wide_access(run.function, geometry) if isinstance(target, Cuda) else 1
    )
    cost, reports = cost_of(run.function.body), has_reports(run.function)
    run(
        legalize,
        routine,
        target.converts,
        ptx.native_instructions(target.capability, fastmath=fastmath)
        if isinstance(target, Cuda)
        else {},
    )
    if isinstance(target, Metal):
        run(sidestep_divisions)
    run(remove_dead_code)
    if target.has_fma:
        # Fusing needs to see every use of a product, and no dead ones.
        run(fuse_multiply_add)
    run(inline_calls)

    if isinstance(target, Cpu):
        if is_serial or geometry.cooperative:
            lanes = 1 if is_serial else _lanes_in_group(run.function, geometry, target)
            vectors = placement.Vectors(lanes, target.has_masks)
        else:
            vectors = vectors_for(run.function, geometry.rank, target)
        lanes = vectors.lanes
        run(placement.on_workers, geometry, vectors)
        run(privatise, job, placement.item_of(geometry, lanes))
        if is_tiled:
            tiles.to_loops(run, target, routine)
        if (geometry.cooperative or target.has_masks) and not is_scheduled(run.function):
            run(fetch_ahead, SEVERAL_PASSES if geometry.cooperative else ONE_PASS)
    else:
        run(placement.on_gpu, geometry, lanes, size)
        if isinstance(target, Cuda):
            # Only now is there a branch for the threads past the grid's end.
            run(name_members, size)
            if not is_tiled:  # A tile's loads have such a path already.
                run(unguard_loads)
            run(align_accesses)
            run(widen_accesses)
    # A vector's lanes report one at a time, so reports are expanded only now.
    run(lower_reports)
    run(remove_dead_code)
    if isinstance(target, Cpu) and emit.is_left_to_vectorize(run.function):
        run(hide_periodic_indices)

    item = placement.item_of(geometry, lanes)
    per_group = 1 if geometry.cooperative or isinstance(target, Cpu) else size
    cost *= 1 if geometry.block_level else cdiv(math.prod(item), lanes)
    if isinstance(target, Cpu) and (cost >= UNKNOWN or job.updates):  # Else the pool polls.
        run(insert_safepoints)
    if isinstance(target, Cpu):
        run(offer_vector_variants, target.register_size)
    return run.function, KernelInfo(
        names.identifier(function.name), item, per_group, size, cost, reports
    )


def speculate(run: Run, *, narrows: bool) -> None:
    """After the choice of lanes, which would weigh both versions of the code."""
    if narrows and run.function.effects & Effect.FAULTS:
        run(reuse_loads)
    before = run.function
    run(speculate_on_indices)
    if narrows and run.function is not before:
        run(narrow_integers)
        run(remove_dead_code)


def build(function: Function, geometry: Geometry, target: Target, *, fastmath: bool) -> Binary:
    """Compile a specialised kernel, or find it in the cache.

    The key is the IR itself, so nothing that the kernel reads from the host can be left out of it.
    """

    def compile_entry() -> bytes:
        lowered, layout = lower(function, geometry, target, fastmath=fastmath)
        return json.dumps(layout).encode() + b"\n" + emit.binary(lowered, layout.group_size, target)

    text = function_text(function, spans=isinstance(target, Metal))
    key = f"{target} {geometry} {fastmath}\n{text}"
    header, _, code = store.remember(key, compile_entry).partition(b"\n")
    entry, item, *rest = json.loads(header)
    return Binary(KernelInfo(entry, tuple(item), *rest), code)


@functools.cache
def routine(name: str, *arguments: Any, group_size: int | None = None) -> Function:
    run = Run(translate_routine(library.find(name), arguments, group_size))
    run(remove_dead_code)
    run(remove_checks, lambda condition: False)
    run(narrow_integers)
    run(remove_dead_code)
    return run.function


def vectors_for(function: Function, rank: int, target: Cpu) -> placement.Vectors:
    """For threads that do not cooperate, and that gain from lanes."""
    if any("privatise" in op.attributes for op in function.body.walk()):
        return placement.Vectors(target.lanes // 2, target.has_masks)  # Each lane is taken out.
    if rank == 1 and works_on_bytes(function.body):
        return placement.Vectors(2 * min(target.register_size, 32), target.has_masks, target.lanes)
    if not target.has_masks and is_one_chain(function.body, rank):
        return placement.Vectors(2 * target.lanes, False, target.lanes // 2)
    return placement.Vectors(target.lanes, target.has_masks)


def _lanes_in_group(function: Function, geometry: Geometry, target: Cpu) -> int:
    if function.effects & Effect.CONVERGES:
        return simd.size
    # A vector that stays within one row of the group finds its elements side by side.
    *rows, row = geometry.group_shape
    within_row = lowest_bit(row)
    return (
        min(target.lanes, within_row) if math.prod(rows) > 1 and within_row >= 8 else target.lanes
    )


_compiling = locks.new()


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """One compilation at a time, with room to recurse as deep as a kernel may nest.

    The cycle collector rests meanwhile: it would walk the growing IR over and over.
    """
    with _compiling:
        limit, collects = sys.getrecursionlimit(), gc.isenabled()
        sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
        gc.disable()
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)
            if collects:
                gc.enable()
