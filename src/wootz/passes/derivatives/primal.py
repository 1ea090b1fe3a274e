"""The code that is being differentiated, and what both modes need to know of it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from wootz.errors import CompileError
from wootz.ir import derivatives, ops, tiles
from wootz.ir.analyses.pointers import is_write
from wootz.ir.builder import Builder
from wootz.ir.core import Function, Op, Region, Value
from wootz.ir.rewriter import substitute
from wootz.ir.types import Pointer, Space
from wootz.passes.dead_code import remove_dead_code
from wootz.passes.derivatives import memory, rules
from wootz.passes.derivatives.activity import Flow
from wootz.passes.derivatives.checkpoints import LoopState
from wootz.passes.derivatives.collectives import COLLECTIVES
from wootz.passes.derivatives.copying import applied
from wootz.passes.derivatives.expressions import bends, is_kink
from wootz.passes.derivatives.lockstep import is_collective
from wootz.passes.derivatives.places import is_take
from wootz.passes.derivatives.pointers import SOURCES, name_arrays
from wootz.passes.derivatives.requirements import LaunchRequirements
from wootz.passes.derivatives.tile_algebra import TILE_ALGEBRA
from wootz.properties import cached_property

KNOWN = frozenset(
    (
        *rules.LOCAL,
        *rules.STEPS,
        *COLLECTIVES,
        *(kind for kind in ops.KINDS.values() if kind.elementwise),
        *(ops.if_, ops.loop, ops.for_, derivatives.custom, ops.fit, ops.check, ops.report),
        *(ops.load, ops.store, ops.atomic, *SOURCES, ops.barrier, ops.simd_barrier, ops.fence),
        *(ops.index, ops.group_index, ops.thread_index, ops.simd_ballot),
        *(*TILE_ALGEBRA, *tiles.ACCESSES, tiles.arange),
        *(ops.batch, ops.worker, ops.workers, ops.specialise_on, ops.address, ops.heap),
        *(ops.lend, ops.library),
    )
)
"""What the transformations can copy and replay. Any other operation is refused, active or not."""

_LARGEST_SHARE = 2048
"""Bytes of a group's array that a thread may keep in one checkpoint."""


class Segments(NamedTuple):
    """What `segments.py` has made of a loop. A segment runs again once its `arrays` are put back,
    and then has all those that are `written`.

    The innermost of these loops has two `ends`. Each tape starts afresh before the first, and
    before the second raises the cell `entries` to the number that it has.
    """

    arrays: Sequence[Value]
    written: set[Value]
    is_outermost: bool
    entries: Value
    ends: Sequence[Op]


class Primal:
    """`body` may use values from around it, which are constants.

    No other pointer leads to the `private` arrays. A lack of memory is a fault at `site`.
    The arrays `changed_later` may be written between its run and its reverse. `read_once` has
    loads that run at most once each time that a loop around them is entered.
    """

    def __init__(
        self,
        b: Builder,
        body: Region,
        requirements: LaunchRequirements,
        *,
        private: Collection[Value] = (),
        site: int = 0,
    ) -> None:
        remove_dead_code(Function("", body))
        for op in body.walk():
            if op.kind not in KNOWN:
                rules.refuse(op)
        self.body, self.rings = name_arrays(b, body, site)
        self.requirements = requirements
        self.geometry = requirements.geometry
        self.site = site
        self.outer_arrays = [
            value
            for value in derivatives.free_values(self.body)
            if isinstance(value.type, Pointer) and value.type.space is not Space.CONSTANT
        ]
        self.written = set(memory.writes(self.body.walk()))
        exposed = [array for array in self.outer_arrays if array not in private]
        self.aliases = requirements.aliases(exposed, self.written)
        self.changed_later: set[Value] = set()
        self.read_once: dict[Op, Op] = {}
        self.segments: dict[Op, Segments] = {}
        repeated: dict[Value, Value] = {}
        self._drop_repeated_loads(self.body, {}, repeated)
        substitute(self.body, repeated)

    def _drop_repeated_loads(
        self, region: Region, loaded: dict[tuple[Value, ...], Value], repeated: dict[Value, Value]
    ) -> None:
        """The gradient of an element that is read twice is then summed before it goes to memory."""
        for op in region.ops:
            for inner in op.regions:
                self._drop_repeated_loads(
                    inner, dict(loaded) if op.kind is ops.if_ else {}, repeated
                )
            if op.kind is ops.load and not self.is_written(op.operands[0]):
                first = loaded.setdefault(tuple(op.operands), op.result)
                if first is not op.result:
                    repeated[op.result] = first
        region.ops = [op for op in region.ops if repeated.keys().isdisjoint(op.results)]

    def may_share(self, a: Value, b: Value) -> bool:
        return self.aliases.get(a, a) is self.aliases.get(b, b)

    def writes_to(self, array: Value, operations: Iterable[Op]) -> bool:
        return any(self.may_share(array, target) for target in memory.writes(operations))

    def is_written(self, array: Value) -> bool:
        return array in self.written or array in self.aliases or array in self.changed_later

    def is_own(self, pointer: Value) -> bool:
        """Whether `pointer` is the only way to a local array."""
        is_local = memory.space_of(pointer) is Space.THREAD and memory.is_allocation(pointer)
        return is_local and pointer not in self.aliases

    def segments_around(self, steps: Op) -> Op | None:
        """The loop over segments whose steps are this loop's."""
        return next((loop for loop in self.segments if steps in loop.regions[0].ops), None)

    def is_run_together(self, op: Op) -> bool:
        return self.geometry.block_level or is_collective(op)

    @cached_property
    def kept_by_group(self) -> set[Value]:
        """The group arrays that nothing outside can see, and that a replay would fill alike."""
        used, everything = set(self.body.uses()), list(self.body.walk())
        made = (op.result for op in everything if op.kind is ops.allocate)
        racing = {
            op.operands[0]
            for op in everything
            if op.kind in (ops.atomic, tiles.exchange)
            if op.attributes.get("operator") not in ops.ATOMIC_COMBINERS or op.result in used
        }
        is_seen = any(isinstance(value.type, Pointer) for value in self.body.results)
        return {
            array
            for array in made
            if memory.space_of(array) is Space.GROUP and not (is_seen or array in racing)
            if LoopState(arrays=[array]).size(self.geometry) <= _LARGEST_SHARE
        }

    def active(self, inputs: Iterable[Value], outputs: Iterable[Value]) -> set[Value]:
        active = Flow(self.body, self.aliases).between(inputs, outputs)
        for op in self.body.walk():
            gives = not active.isdisjoint(op.results)
            updates = is_write(op) and op.operands[0] in active
            is_other_atomic = updates and op.attributes.get("operator", "add") != "add"
            is_opaque = is_other_atomic or (gives and op.kind in (ops.bitcast, ops.atomic))
            if is_opaque and not is_take(op):
                rules.refuse(op)
            if op.kind is derivatives.custom and gives:
                self._check_custom(op, active)
        return active

    def _check_custom(self, op: Op, active: set[Value]) -> None:
        own = [array.pointer for array in derivatives.arrays_of(op)]
        made = own[op.attributes["arrays"][0] :] if own else []
        stores = (
            (w for w in self.body.walk() if is_write(w) and w.operands[0] in made) if made else ()
        )
        if not active.isdisjoint(
            [*op.operands[: len(op.results)], *(w.operands[-1] for w in stores)]
        ):
            rules.refuse(op)
        captured = (v for v in op.operands if isinstance(v.type, Pointer) and v not in own)
        if any(map(self.is_written, captured)):
            raise CompileError(
                "this custom rule uses an array that may be written while the derivative is taken",
                op.span,
                hint="pass the rule the values that it needs",
            )

    def require_linear(self, inputs: Iterable[Value], outputs: Iterable[Value]) -> None:
        """Only a linear rule has a transpose."""
        active = self.active(inputs, outputs)
        for op in self.body.walk():
            if not active.isdisjoint(op.results) and (
                is_kink(op) or bends(op, active.__contains__)
            ):
                raise CompileError(
                    "this custom rule is not linear, so it cannot serve the other mode",
                    op.span,
                    hint="use `wz.vjp` with a `custom_vjp`, and `wz.jvp` with a `custom_jvp`",
                )

    def rule_of(self, b: Builder, op: Op, operands: list[Value]) -> Primal:
        """The linear function that a `custom` operation's rule is at `operands`, which end with
        the arrays that it is linear in.
        """
        rule = applied(b, op.attributes["rule"], operands[len(op.results) :])
        return Primal(b, rule, self.requirements, site=self.site)
