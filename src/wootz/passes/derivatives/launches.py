"""Differentiates a whole kernel. The result may do the kernel's work too, in the same launch.

It takes more parameters after the kernel's own: those that its `LaunchRequirements` asks for, a
pointer for each shadow, and then for each tape a pointer and the number of entries that a thread
has in it.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

from wootz.dtypes import float32, int32, int64
from wootz.ir import ops
from wootz.ir.builder import Builder
from wootz.ir.core import Axes, Function, Geometry, Op, Region, Role, Value, constant
from wootz.ir.types import Pointer, Space, Tile, Type, dtype_of
from wootz.passes.derivatives import gathers, memory, tapes
from wootz.passes.derivatives.copying import Copier
from wootz.passes.derivatives.forward import push_forward
from wootz.passes.derivatives.invariants import linearise_invariants
from wootz.passes.derivatives.memory import ZERO, Column, Shadow
from wootz.passes.derivatives.ownership import private_arrays
from wootz.passes.derivatives.places import Element
from wootz.passes.derivatives.primal import Primal
from wootz.passes.derivatives.pruning import prune
from wootz.passes.derivatives.requests import expand_requests
from wootz.passes.derivatives.requirements import LaunchRequirements, Overlaps, may_be_large
from wootz.passes.derivatives.reverse import Reversal
from wootz.passes.derivatives.scalar_promotion import promote_elements
from wootz.passes.derivatives.store_sinking import sink_stores
from wootz.passes.derivatives.straightening import can_straighten, promote, straighten
from wootz.passes.derivatives.tapes import LoopTape, Read


class Request(NamedTuple):
    """What to differentiate. All numbers are positions of parameters.

    `duals` have shadows. Each of `overlaps` has arrays that may share memory, and `crowded` are
    the arrays whose shadows may. Without `runs_kernel`, the result prints nothing, and writes an
    array only to read it back. With `has_room`, the grid could be widened for a gather.
    """

    backward: bool
    duals: tuple[int, ...]
    overlaps: Overlaps = ()
    crowded: tuple[int, ...] = ()
    runs_kernel: bool = True
    has_room: bool = False

    @property
    def name(self) -> str:
        return "jvp" if not self.backward else "vjp" if self.runs_kernel else "backward"


class TapeRequest(NamedTuple):
    """A tape that a launch must make room for: `entries` for each thread, or with `by_group` for
    each group; or as many as `counting` finds in its element number `counter`.
    """

    type: Type
    by_group: bool
    entries: int | None
    counter: int


class Derived(NamedTuple):
    """`shadowed` has the parameter that each shadow belongs to, and `written` the arrays that the
    kernel may write. `counting` fills `counters` elements. `overlaps` is for all the parameters.
    With `reaches`, it is launched in the two phases of `gathers.py`. If it `is_straight`, it has
    been through `straightening.py`.
    """

    function: Function
    requirements: LaunchRequirements
    shadowed: list[int]
    written: set[int]
    tapes: list[TapeRequest]
    counters: int
    overlaps: Overlaps
    reaches: list[gathers.Reach] | None
    is_straight: bool


def differentiate(kernel: Function, geometry: Geometry, request: Request, site: int) -> Derived:
    """The kernel's `vjp`, `backward` or `jvp`. A thread that outruns a tape faults at `site`, and
    the site after that is for a full tape.
    """
    launch = _Launch(kernel, geometry, request, site)
    launch.backward(site) if request.backward else launch.forward()
    scratch, aliases = [*launch.tapes, *launch.requirements.workspaces], launch.primal.aliases
    unwanted = {p: aliases.get(p, p) for p in launch.parameters if not request.runs_kernel}
    function = prune(launch.function, scratch, launch.checks, unwanted)
    launch.requirements.take_workspaces(function)
    private = [shadow.pointer for shadow in launch.shadows.values() if not shadow.shared]
    sink_stores(function.body, private)
    used = set(function.body.uses())
    needed = {pointer: tape for pointer, tape in launch.tapes.items() if pointer in used}
    for pointer in needed:
        function.add_parameters(Role.TAPE, [pointer, launch.sizes[pointer]])
    function.body.ops[:0] = map(may_be_large, needed)
    position, reaches = launch.parameters.index, None
    is_plain = not (needed or launch.requirements.workspaces or launch.crowded)
    if is_straight := request.backward and is_plain and can_straighten(function, geometry):
        arrays = [shadow.pointer for shadow in launch.shadows.values()]
        function = promote(straighten(function), [*arrays, *unwanted], unwanted)
        if request.has_room:
            function, reaches = gathers.gather(function, arrays) or (function, None)
    crowded = [
        function.parameters.index(shadow.pointer)
        for array, shadow in launch.shadows.items()
        if array in launch.crowded
    ]
    return Derived(
        function,
        launch.requirements,
        list(map(position, launch.shadows)),
        set(map(position, launch.written)),
        list(needed.values()),
        len(launch.reads),
        (*launch.requirements.overlaps, tuple(crowded)),
        reaches,
        is_straight,
    )


def counting(
    kernel: Function, geometry: Geometry, request: Request, site: int
) -> tuple[Function, LaunchRequirements]:
    """The kernel, silent, with one more parameter: an int32 array, in which it leaves the most
    entries that a thread would put in each tape.
    """
    launch = _Launch(kernel, geometry, request, site)
    b, counts = launch.b, Value(Pointer(Space.DEVICE, int32), "counts")
    launch.function.add_parameters(Role.COUNTS, [counts])
    counters = {op: memory.local_array(b, int32, 1, "count") for op in launch.reads}
    for counter in counters.values():
        b.effect(ops.store, counter, ZERO, constant(int32, 0))
    _Counter(b, counters).region(launch.primal.body)
    for number, counter in enumerate(counters.values()):
        count = b(ops.load, counter, ZERO)
        b(ops.atomic, counts, constant(int64, number), count, type=int32, operator="max")
    launch.requirements.take_workspaces(prune(launch.function, launch.requirements.workspaces))
    return launch.function, launch.requirements


class _Launch:
    def __init__(self, kernel: Function, geometry: Geometry, request: Request, site: int) -> None:
        self.request, self.requirements = (
            request,
            LaunchRequirements(kernel, geometry, request.overlaps, site + 1),
        )
        for region in () if request.runs_kernel else kernel.body.nested():
            region.ops = [op for op in region.ops if op.kind is not ops.report]
        self.singles = linearise_invariants(kernel, [kernel.parameters[k] for k in request.duals])
        self.duals = [kernel.parameters[k] for k in request.duals]
        kernel = expand_requests(kernel, self.requirements, self.duals)
        self.parameters = kernel.parameters
        self.b = b = Builder(Region(kernel.parameters))
        self.function = kernel.with_body(b.region)
        self.function.name += f"_{request.name}"
        body = Region()
        for op in kernel.body.ops:
            (b.region if op.kind is ops.assume else body).ops.append(op)
        self.assumed = {op.operands[0]: op.attributes for op in b.region.ops}
        self.primal = Primal(b, body, self.requirements)
        self.written = self.primal.written.intersection(self.parameters)
        self.crowded = {*(self.parameters[k] for k in request.crowded), *self.primal.aliases}
        if request.backward:
            promote_elements(self.primal)
        self.reads = [read.op for read in tapes.unrepeatable(self.primal)]
        self.scalars = [dual for dual in self.duals if not isinstance(dual.type, Pointer)]
        self.arrays = [dual for dual in self.duals if isinstance(dual.type, Pointer)]
        self.shadows: dict[Value, Shadow] = {}
        self.tapes: dict[Value, TapeRequest] = {}
        self.sizes: dict[Value, Value] = {}
        self.checks: dict[Op, Value] = {}

    def add_shadows(self) -> None:
        """One for each active array, be it a dual or not, and for each scalar dual."""
        active = self.primal.active(self.duals, self.arrays)
        whole = Region(self.parameters)
        whole.ops = [*self.b.region.ops, *self.primal.body.ops]
        lonely = active.difference(self.crowded)
        private = private_arrays(self.function.with_body(whole), self.primal.geometry, lonely)
        layouts = dict(self.function.signature.arrays)
        for parameter in self.parameters:
            if parameter in self.scalars:
                type = float32 if parameter in self.singles else parameter.type
                wide = memory.shadow_type(Value(Pointer(Space.DEVICE, type)))
                self.shadows[parameter] = Shadow(Value(wide, f"d_{parameter.name}"), shared=True)
                layouts[self.shadows[parameter].pointer] = Axes(())
            elif parameter in active and isinstance(parameter.type, Pointer):
                pointer = Value(memory.shadow_type(parameter), f"d_{parameter.name}")
                self.shadows[parameter] = Shadow(pointer, parameter not in private)
                if parameter in layouts:
                    layouts[pointer] = layouts[parameter]
                if facts := self.assumed.get(parameter):
                    self.b.effect(ops.assume, pointer, **facts | {"multiple": 1})
        self.function.add_parameters(Role.SHADOW, [s.pointer for s in self.shadows.values()])
        self.function.signature = self.function.signature._replace(arrays=layouts)

    def forward(self) -> None:
        self.add_shadows()
        b = self.b
        seed = {x: self.shadows[x].load(Element(b, ZERO)) for x in self.scalars}
        push_forward(b, self.primal, [], [seed], self.arrays, self.shadows)

    def backward(self, site: int) -> None:
        self.add_shadows()
        make_tape = functools.partial(self.make_tape, site)
        run = Reversal(self.b, self.primal, [], self.duals, [], self.shadows, make_tape)
        for scalar, cotangent in zip(self.scalars, run.pull_back([]), strict=True):
            self.shadows[scalar].add(Element(self.b, ZERO), cotangent)

    def make_tape(self, site: int, b: Builder, primal: Primal, read: Read) -> LoopTape:
        """The threads' entries are interleaved, so that neighbours write side by side."""
        type, (extents, entries) = read.op.result.type, tapes.known_extents(read.repeating)
        pointer = Value(Pointer(Space.DEVICE, dtype_of(type)), "tape")
        by_group = isinstance(type, Tile) or primal.geometry.block_level
        self.tapes[pointer] = TapeRequest(type, by_group, entries, self.reads.index(read.op))
        self.sizes[pointer] = Value(int64, "log_size")
        column = Column(pointer, type, *self.requirements.flat_position(b, of_group=by_group))

        def check(slot: Value) -> None:
            fits = b(ops.lt, slot, self.sizes[pointer])
            self.checks[b.append(ops.check, [fits], [], {"site": site})] = pointer

        if extents is None:
            return LoopTape(column, {}, tapes.counted(b, primal, read.op), check)
        return LoopTape(column, extents)


class _Counter(Copier):
    def __init__(self, b: Builder, counters: dict[Op, Value]) -> None:
        super().__init__(b)
        self.counters = counters

    def rewrite(self, op: Op) -> Sequence[Value]:
        if counter := self.counters.get(op):
            self.b.effect(
                ops.store, counter, ZERO, self.b(ops.add, self.b(ops.load, counter, ZERO), 1)
            )
        return [] if op.kind is ops.report else super().rewrite(op)
