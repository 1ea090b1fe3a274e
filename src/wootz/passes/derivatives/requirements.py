"""A function, and what its derivatives and updates come to need of its launches."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Sequence
from typing import NamedTuple, TypeAlias

from wootz.dtypes import DType, int64
from wootz.errors import CompileError
from wootz.ir import ops
from wootz.ir.analyses.pointers import layouts
from wootz.ir.builder import Builder
from wootz.ir.core import Axes, Function, Geometry, Op, Role, Value
from wootz.ir.types import Pointer, Space, Tile, Type, dtype_of
from wootz.passes.dead_code import remove_dead_code
from wootz.passes.derivatives import memory
from wootz.passes.derivatives.copying import replace
from wootz.passes.derivatives.memory import Column

Overlaps: TypeAlias = tuple[tuple[int, ...], ...]
"""Sets of arrays that share memory, as the positions of their parameters. A set of one is an array
that has some element twice."""


class Workspace(NamedTuple):
    """So many `elements` for each group, or else for each thread. One that `grows` has as many
    times that as the launch has room for.
    """

    elements: int
    by_group: bool = True
    grows: bool = False


class LaunchRequirements:
    """Arrays are taken to share memory only as `overlaps` says.

    `apart` gathers the pairs of parameters for which that made a difference. Past the `given`
    number, `parameters` are new: each of `hidden` has the positions of some arrays, laid out like
    which the launch must pass others of zeros. After those come the `workspaces`, and if one of
    them grows, the `capacity`. A thread that needs more of that faults at `site`. Within a kernel's
    loops, `turns` is a cursor that is free to count with.
    """

    def __init__(
        self, function: Function, geometry: Geometry, overlaps: Overlaps, site: int
    ) -> None:
        self.geometry = geometry
        self._layouts, self._grid = layouts(function), function.having(Role.GRID)
        self.parameters = list(function.parameters)
        self.given = len(self.parameters)
        self.overlaps = list(overlaps)
        self.apart: set[tuple[int, int]] = set()
        self.hidden: list[tuple[int, ...]] = []
        self.workspaces: dict[Value, Workspace] = {}
        self.capacity, self.site = Value(int64, "capacity"), site
        self.turns: Value | None = None

    @property
    def grows(self) -> bool:
        return any(workspace.grows for workspace in self.workspaces.values())

    def hide(self, arrays: Sequence[Value], type: Pointer) -> list[Value]:
        """New parameters, which share memory just as `arrays` do."""
        first = len(self.parameters)
        self.hidden.append(tuple(map(self.parameters.index, arrays)))
        self.parameters += (Value(type, f"d_{array.name}") for array in arrays)
        if len(arrays) > 1:
            self.overlaps.append(tuple(range(first, len(self.parameters))))
        return self.parameters[first:]

    def workspace(self, dtype: DType, size: Workspace, name: str) -> Value:
        pointer = Value(Pointer(Space.DEVICE, dtype), name)
        self.workspaces[pointer] = size
        return pointer

    def column(self, b: Builder, type: Type, count: int, name: str) -> Column:
        """Room for `count` values: in the thread's own memory, or for tiles in a workspace."""
        if isinstance(type, Tile):
            pointer = self.workspace(type.element, Workspace(count * math.prod(type.shape)), name)
            return Column(pointer, type, *self.flat_position(b, of_group=True))
        return Column(memory.local_array(b, dtype_of(type), count, name), type)

    def take_workspaces(self, function: Function) -> None:
        """Make those that `function` uses its parameters, in place, and forget the others."""
        used = set(function.body.uses())
        self.workspaces = {p: size for p, size in self.workspaces.items() if p in used}
        function.add_parameters(Role.WORKSPACE, list(self.workspaces))
        function.add_parameters(Role.CAPACITY, [self.capacity] * self.grows)
        function.body.ops[:0] = map(may_be_large, self.workspaces)
        everything = list(function.body.walk())
        checks = [op for op in everything if op.attributes.get("site") == self.site]
        if not self.grows:
            for check in checks:
                replace(function.body, check, [])
            if checks:
                remove_dead_code(function)
        elif any(op.kind is ops.report for op in everything):
            raise CompileError(
                "cannot print in a kernel that may have to run twice, to find room for what a "
                "gradient reads here and then overwrites",
                checks[0].span,
                hint="use `wz.local_array`, or a loop of constant length",
            )

    def flat_position(self, b: Builder, *, of_group: bool = False) -> tuple[Value, Value]:
        """The number of the thread, or its group, in the whole grid; and how many there are."""
        number, total, geometry = memory.ZERO, memory.ONE, self.geometry
        kind = ops.group_index if of_group or geometry.block_level else ops.index
        for axis, size in enumerate(self._grid):
            count = size if kind is ops.index else b(ops.floordiv, size, geometry.group_shape[axis])
            number = b(ops.add, b(ops.mul, number, count), b(kind, count, axis=axis))
            total = b(ops.mul, total, count)
        return number, total

    def layout(self, array: Value) -> Axes:
        """That of a parameter; for any other array, no axes."""
        return self._layouts.get(array, Axes(())) if array in self.parameters else Axes(())

    def axes(self, array: Value) -> tuple[list[Value], list[Value]]:
        """The sizes of a parameter's axes, and those of their strides that may not be 1."""
        axes = self._layouts.get(array, Axes(())).axes
        return [size for size, _ in axes], [
            stride for _, stride in axes if stride is not memory.ONE
        ]

    def keeps_apart(self, array: Value, others: Collection[Value]) -> bool:
        """Whether `array` shares memory with none of `others`; or, being among them, has no element
        twice. If so, launches must see to it.
        """
        given = self.parameters[: self.given]
        if array not in given:
            return array.op is not None
        own, may_repeat = given.index(array), self.axes(array)[1]
        pairs = {(own, position) for position, other in enumerate(given) if other in others}
        pairs -= set() if may_repeat else {(own, own)}
        shared = {pair for cluster in self.overlaps for pair in itertools.permutations(cluster, 2)}
        repeating = {cluster * 2 for cluster in self.overlaps if len(cluster) == 1}
        if not pairs.isdisjoint(shared | repeating):
            return False
        self.apart |= pairs
        return True

    def aliases(self, arrays: Sequence[Value], written: Collection[Value]) -> dict[Value, Value]:
        """For those `arrays` that may share written memory, one that stands for them all."""
        position = self.parameters.index
        given = [array for array in arrays if array in self.parameters]
        clusters = [[self.parameters[k] for k in cluster] for cluster in self.overlaps]
        self.apart.update(
            (position(p), position(q))
            for p, q in itertools.combinations(given, 2)
            if (p in written or q in written) and not any({p, q} <= {*c} for c in clusters)
        )
        for chosen in arrays:  # What was chosen at run time may be any array in its space.
            if not (chosen in given or chosen in self.workspaces or memory.is_allocation(chosen)):
                clusters.append(
                    [p for p in arrays if memory.space_of(p) is memory.space_of(chosen)]
                )
        changing = [c for c in clusters if len(c) > 1 and any(p in written for p in c)]
        found: dict[Value, Value] = {}
        for cluster in changing:
            joined = {found.get(array, array) for array in cluster}
            members = [*cluster, *(array for array in found if found[array] in joined)]
            found.update(dict.fromkeys(members, cluster[0]))
        return found


def may_be_large(array: Value) -> Op:
    """The fact that indices on a parameter may need more than 32 bits."""
    return Op(ops.assume, [array], [], {"small": False, "multiple": 1})
