"""Takes a kernel or host function through each stage of the pipeline, and through the cache."""

from __future__ import annotations

import json
from typing import NamedTuple

from wootz.codegen.names import identifier
from wootz.compiler import decisions, manager, pipeline
from wootz.compiler.manager import Compilation
from wootz.compiler.targets import Lowered, Target
from wootz.frontend.kernel import Translation
from wootz.ir.core import Function, Geometry
from wootz.ir.printer import function_text
from wootz.native import disk_cache
from wootz.passes.arithmetic.reciprocals import Divisor
from wootz.passes.derivatives.requirements import LaunchRequirements, Overlaps
from wootz.passes.ranges.prover import Oracle


class KernelInfo(NamedTuple):
    """What a launch needs to know of compiled code.

    A work item covers `item` threads of the grid, and a GPU's group runs `items_per_group` items
    with `group_size` threads. `cost` guesses the operations in an item. After the kernel's own
    parameters come the reciprocals of its `divisors`; and then, with `reports`, the status buffer
    and the first site's number.
    """

    entry: str
    item: tuple[int, ...]
    items_per_group: int
    group_size: int
    cost: int
    reports: bool
    divisors: tuple[Divisor, ...]


class Binary(NamedTuple):
    info: KernelInfo
    code: bytes


def prepare(
    translation: Translation, target: Target, overlaps: Overlaps = ()
) -> LaunchRequirements:
    """Clean up the front end's work in place, and refuse what cannot be compiled.

    Gives what the derivatives in it need of a launch, whose site is the one after its own.
    """
    function, geometry = translation.function, translation.geometry
    c = Compilation(function, geometry, target)
    c.definition = translation.span
    c.requirements = LaunchRequirements(function, geometry, overlaps, len(translation.sites))
    c.check("the front end")
    manager.show(manager.FRONTEND, c)
    return manager.run(pipeline.PREPARATION, c).requirements


def specialise(
    function: Function, geometry: Geometry, target: Target, oracle: Oracle
) -> tuple[Function, Function | None]:
    """The variant for the launches that give the oracle's answers, and any prologue of it."""
    c = manager.run(pipeline.SPECIALISATION, Compilation(function, geometry, target, oracle=oracle))
    return c.function, c.prologue


def lower(
    function: Function, geometry: Geometry, target: Target, *, fastmath: bool
) -> tuple[Lowered, KernelInfo]:
    """From a specialised function to IR that an emitter can take."""
    c = manager.run(pipeline.LOWERING, Compilation(function, geometry, target, fastmath))
    per_group = c.group_size if target.is_simt and not geometry.cooperative else 1
    launch = decisions.item(c), per_group, c.group_size, decisions.cost_of_item(c), c.reports
    lowered = Lowered(c.function, c.group_size, [task.function for task in c.tasks])
    return lowered, KernelInfo(identifier(function.name), *launch, c.divisors)


def build(function: Function, geometry: Geometry, target: Target, *, fastmath: bool) -> Binary:
    """Compile a specialised function, or find it in the cache.

    The key is the IR itself, so nothing that the kernel reads from the host can be left out of it.
    """

    def compile_entry() -> bytes:
        lowered, info = lower(function, geometry, target, fastmath=fastmath)
        return json.dumps(info).encode() + b"\n" + target.binary(lowered)

    text = function_text(function, spans=target.names_source_lines)
    key = f"{target} {geometry} {fastmath}\n{text}"
    header, _, code = disk_cache.remember(key, compile_entry).partition(b"\n")
    entry, item, *rest, divisors = json.loads(header)
    return Binary(KernelInfo(entry, tuple(item), *rest, tuple(Divisor(*d) for d in divisors)), code)  # type: ignore[call-arg]
