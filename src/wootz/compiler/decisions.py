"""The pipeline's heuristics. Each weighs the IR at the point where that is easiest."""

from __future__ import annotations

import math

from wootz.compiler.manager import Compilation
from wootz.compiler.targets import Target
from wootz.integers import cdiv, lowest_bit
from wootz.ir.analyses.cost import cost_of
from wootz.ir.analyses.lanes import is_one_chain, lanes_pay, works_on_bytes
from wootz.ir.analyses.uniformity import Uniformity
from wootz.ir.core import Effect, Function
from wootz.ir.tiles import has_tiles
from wootz.language import group, simd
from wootz.passes.collisions.privatisation import Job
from wootz.passes.faults.reports import has_reports
from wootz.passes.threads.coarsening import lanes_for_packed_access, lanes_for_wide_access
from wootz.passes.threads.placement import LanePlan, item_of
from wootz.passes.tiles.gpu.dot import choose_group_size


def size_groups(c: Compilation) -> None:
    c.is_tiled = c.geometry.block_level or has_tiles(c.function)
    c.group_size = math.prod(c.geometry.group_size or (group.DEFAULT_SIZE,))
    c.group_memory = c.target.group_memory


def size_groups_for_tiles(c: Compilation) -> None:
    asked, hardware = math.prod(c.geometry.group_shape), c.target.for_tiles
    c.group_size = choose_group_size(c.function, hardware) if c.geometry.any_size else asked
    c.group_memory = hardware.memory


def weigh_for_workers(c: Compilation) -> None:
    """Whether lanes would gain nothing, and how much there is to share out."""
    geometry, body = c.geometry, c.function.body
    if c.task:
        c.is_serial = not c.task.on_lanes
    else:
        c.is_serial = not (geometry.cooperative or lanes_pay(body, geometry.rank))
    c.job = Job.of(body, c.group_size if geometry.block_level else 1)


def measure(c: Compilation) -> None:
    c.cost, c.reports = cost_of(c.function.body), has_reports(c.function)


def choose_access_width(c: Compilation) -> None:
    choose = lanes_for_packed_access if c.target.has_packed_accesses else lanes_for_wide_access
    c.vectors = LanePlan(choose(c.function, c.geometry), False)


def choose_vectors(c: Compilation) -> None:
    if c.is_serial:
        c.vectors = LanePlan(1, c.target.has_masks)
    elif c.geometry.cooperative:
        c.vectors = LanePlan(_lanes_in_group(c), c.target.has_masks)
    else:
        c.vectors = _vectors_for(c.function, (c.task or c.geometry).rank, c.target)


def item(c: Compilation) -> tuple[int, ...]:
    """The threads of one work item, along each axis."""
    return item_of(c.geometry, c.vectors.lanes)


def cost_of_item(c: Compilation) -> int:
    return c.cost * (1 if c.geometry.block_level else cdiv(math.prod(item(c)), c.vectors.lanes))


def _vectors_for(function: Function, rank: int, target: Target) -> LanePlan:
    """For threads that do not cooperate, and that gain from lanes."""
    if updates := [op for op in function.body.walk() if "privatise" in op.attributes]:
        strides = Uniformity.along_last_axis(function.body, rank)
        if len(updates) == 1 or any(strides[op.operands[1]] != 1 for op in updates):
            return LanePlan(target.lanes // 2, target.has_masks)  # Each lane is taken out.
        # A stencil's runs overlap, and a load waits for the stores of the last, however long.
        # The lanes that take turns at an atomic are the bits of a word.
        return LanePlan(min(2 * target.lanes, 32), target.has_masks, target.lanes // 2)
    if rank == 1 and works_on_bytes(function.body):
        return LanePlan(2 * min(target.register_size, 32), target.has_masks, target.lanes)
    if not target.has_masks and is_one_chain(function.body, rank):
        return LanePlan(2 * target.lanes, False, target.lanes // 2)
    return LanePlan(target.lanes, target.has_masks)


def _lanes_in_group(c: Compilation) -> int:
    if c.function.effects & Effect.CONVERGES:
        return simd.size
    # A vector that stays within one row of the group finds its elements side by side.
    *rows, row = c.geometry.group_shape
    lanes, within_row = c.target.lanes, lowest_bit(row)
    return min(lanes, within_row) if math.prod(rows) > 1 and within_row >= 8 else lanes
