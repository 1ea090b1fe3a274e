"""The passes that lower tiles, in order."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from wootz.compiler.targets import Cpu, Cuda, Metal
from wootz.ir.core import Function, Geometry
from wootz.passes import RoutineLookup
from wootz.passes.arithmetic.fuse import fuse_multiply_add
from wootz.passes.arithmetic.inlining import inline_calls
from wootz.passes.arithmetic.legalize import legalize
from wootz.passes.dead_code import remove_dead_code
from wootz.passes.faults.flags import lower_faults
from wootz.passes.tiles.cpu import lowering as cpu
from wootz.passes.tiles.cpu.barrier_insertion import insert_barriers_at_tiles
from wootz.passes.tiles.cpu.loops import Core
from wootz.passes.tiles.gpu.barrier_insertion import insert_barriers_between_accesses
from wootz.passes.tiles.gpu.dot import choose_group_size
from wootz.passes.tiles.gpu.lowering import lower_tiles
from wootz.passes.tiles.simplify import drop_barriers, fuse_accumulation

if TYPE_CHECKING:
    from wootz.compiler.pipeline import Run


def to_threads(run: Run, geometry: Geometry, target: Cuda | Metal) -> int:
    """Ensures: no tile. Gives the number of threads that run a group."""
    _simplify(run, geometry)
    size = choose_group_size(run.function) if geometry.any_size else math.prod(geometry.group_shape)
    run(insert_barriers_between_accesses, geometry)
    run(lower_tiles, geometry, size, target.for_tiles)
    run(remove_dead_code)
    return size


def keep_whole(run: Run, geometry: Geometry) -> None:
    """Ready a CPU's kernel for the passes that deal with its threads, which leave tiles alone."""
    _simplify(run, geometry)
    if not geometry.block_level:
        run(insert_barriers_at_tiles)


def to_loops(run: Run, target: Cpu, library: RoutineLookup) -> None:
    """Requires: a kernel that is laid out on the workers. Ensures: no tile."""

    def make_legal(element: Function) -> Function:
        element = remove_dead_code(legalize(element, library, target.converts))
        return inline_calls(fuse_multiply_add(element) if target.has_fma else element)

    core = Core(target.registers, target.register_size, target.atomic_size, target.has_fma)
    run(cpu.lower_tiles, core, make_legal)


def _simplify(run: Run, geometry: Geometry) -> None:
    run(fuse_accumulation)
    run(remove_dead_code)
    if geometry.block_level:
        # Its group faults as one, so no thread needs to hear of another's fault.
        run(drop_barriers)
        run(lower_faults, geometry)
