"""Launches a kernel or its `backward` out of place, for a program's tape.

The caller vouches that no two arrays overlap, and that each source and target lies as its array
does. So they are plain arguments of a plain kernel, which is dispatched as any other is.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from wootz.dtypes import bool_
from wootz.errors import CompileError
from wootz.frontend.kernel import Translation
from wootz.frontend.signature import SMALL, CallSignature, StaticType, member_name, positions
from wootz.ir import ops
from wootz.ir.core import Function, Role, Value
from wootz.ir.derivatives import REQUESTS
from wootz.language.threads import Const
from wootz.launch.derivatives.tangents import differentiable, shadows_as_arguments
from wootz.launch.grid import Grid
from wootz.launch.kernel_launcher import KernelLauncher
from wootz.launch.specialise import Options, Specialisation
from wootz.passes.collisions.overlaps import decide_overlaps
from wootz.passes.dead_code import remove_dead_code
from wootz.passes.derivatives import launches, memory
from wootz.passes.derivatives.gathers import widened
from wootz.passes.derivatives.out_of_place import Fact, Mode, Renamed, copy_on_write, rename
from wootz.passes.derivatives.stencils import sites_of
from wootz.passes.derivatives.straightening import is_solitary, promote
from wootz.passes.ranges.polynomial import Polynomial
from wootz.runtime.base import Device

_MOST_REMEMBERED = 1 << 13


class Request(NamedTuple):
    """`body` is a function and its first arguments, and its last is a tuple of `length` values.

    `facts` are of the arrays at `places` among those, or if `backward`, of their shadows. With
    `rows` for them in place of facts, they are copied.
    """

    name: str
    body: tuple[Any, ...]
    length: int
    backward: bool
    places: tuple[int, ...]
    facts: tuple[Fact, ...] = ()
    rows: tuple[tuple[int, ...], ...] = ()


def _out_of_place(body: Const, count: Const, request: Const, *values: Any) -> None:
    """After its own values come the sources, any shadows' targets, and the numbers of
    `Role.PHASE` and `Role.DESCENDS`.
    """
    body[0](*body[1:], values[:count])


class _NoGain(Exception):
    pass


class _Renaming(Specialisation):
    def interpret(self, signature: CallSignature) -> Translation:
        request = cast(Request, cast(StaticType, dict(signature.arguments)["request"]).value)
        kernel = super().interpret(signature)
        function, self.name = kernel.function, request.name + ".backward" * request.backward
        function.name = request.name
        if not is_solitary(function, kernel.geometry) or function.body.has(*REQUESTS):
            raise _NoGain
        named = {name: function.parameters[k] for name, _, k in positions(signature)}
        arrays = [named[member_name("values", k)] for k in request.places]
        extras = range(request.length, request.length + len(arrays) * (1 + request.backward))
        sources = [named[member_name("values", k)] for k in extras]
        del function.parameters[-2 - signature.rank :]
        function.body.ops = [
            op
            for op in function.body.ops
            if op.kind is not ops.assume or op.operands[0] in function.parameters
        ]
        if request.backward:
            targets = sources[len(arrays) :]
            function, arrays = _backward(kernel, arrays, targets), targets
        else:
            function = remove_dead_code(decide_overlaps(function, lambda *_: True))
        self.renamed = _renamed(function, request, arrays, sources)
        self.renamed.function.add_parameters(Role.DESCENDS, [Value(bool_, "descends")])
        self.modes = [self.renamed.modes[array] for array in arrays]
        return kernel._replace(function=self.renamed.function)


def _backward(kernel: Translation, arrays: list[Value], targets: list[Value]) -> Function:
    position = kernel.function.parameters.index
    request = launches.Request(True, tuple(map(position, arrays)), runs_kernel=False)
    derived = launches.differentiate(differentiable(kernel), kernel.geometry, request, 0)
    partners = dict(zip(request.duals, map(position, targets), strict=True))
    function = shadows_as_arguments(derived, partners)
    if not (function and derived.is_straight):
        raise _NoGain
    if {*memory.writes(function.body.walk())}.intersection(function.parameters).difference(targets):
        raise _NoGain  # It would need a copy of an array that it reads back.
    return function


def _renamed(
    function: Function, request: Request, arrays: list[Value], sources: list[Value]
) -> Renamed:
    origins, layouts = dict(zip(arrays, sources, strict=False)), function.signature.arrays
    alike = {source: layouts[array] for array, source in origins.items()}
    function.signature = function.signature._replace(arrays={**layouts, **alike})
    facts = dict(zip(arrays, request.facts, strict=False))
    if request.rows:
        renamed = copy_on_write(function, dict(zip(arrays, request.rows, strict=True)), origins)
    elif request.backward:
        renamed = rename(function, sites_of(function, arrays), facts, origins)
    else:
        renamed = rename(promote(function, arrays), {}, facts, origins)
    if not renamed:
        raise _NoGain
    return renamed


class _Launcher(KernelLauncher):
    specialisation_class = _Renaming


class OutOfPlace:
    """Launches of one `request`, with one grid and arrays of the same shapes.

    `modes` says what becomes of the array at each of `places`. What was proved of the first launch
    holds for each that `suits`. So one that moves an array cannot fault, which would leave elements
    unwritten; nor can one whose threads have other numbers than the author's. `kept` has the
    positions of each source that is used and of its array, and whether that moves.
    """

    def __init__(
        self, request: Request, options: Options, grid: Grid, device: Device, values: Sequence[Any]
    ) -> None:
        launcher = _Launcher(_out_of_place, options, grid.group_size)  # type: ignore[arg-type]
        self._launch, self._head = launcher.plans.entry, (request.body, request.length, request)
        self._threads, self._descends = grid.threads, False
        extras = [values[k] for k in request.places] * (1 + request.backward)
        arguments = *self._head, *values, *extras, True, *grid.threads, False
        call = launcher._bind(arguments, {"grid": grid.threads}).staged(device)[1]
        found = launcher._specialisation(device, call.signature)
        assert isinstance(found, _Renaming)
        self.places, self.modes = request.places, found.modes
        shifted = map(operator.add, grid.threads, found.renamed.shift)
        wider = widened(grid.threads, found.renamed.reaches, call.numbers)
        self._grid = tuple(map(max, shifted, wider))
        self._numbers = [*self._grid, *call.numbers[len(wider) :]]
        function, _, answers = found.specialised(self._numbers)
        may_fault = request.backward or (request.rows and not any(found.renamed.shift))
        is_faulty = function.body.has(ops.check, ops.report) and not may_fault
        if is_faulty or math.prod(self._grid) >= SMALL:
            raise _NoGain
        self._has_strays = any(
            op.kind is ops.atomic and "rare" in op.attributes for op in function.body.walk()
        )
        places = {name: position for name, _, position in positions(call.signature)}
        self._integers = {
            k: places[member_name("values", k)]
            for k, x in enumerate(values)
            if isinstance(x, int | np.integer)
        }
        varying = set(self._integers.values())
        self._conditions: list[Polynomial] = [
            question for question, yes in answers.items() if yes and question.unknowns & varying
        ]
        self.depends_on_numbers = bool(varying)
        self._suited = set[tuple[int, ...]]()
        self.kept = [
            (len(values) + n, k, mode is Mode.MOVED)
            for n, (k, mode) in enumerate(zip(self.places, self.modes, strict=True))
            if mode is not Mode.IN_PLACE
        ]

    @classmethod
    def of(cls, *parts: Any) -> OutOfPlace | None:
        """`None` where the launch must be made in place."""
        try:
            return cls(*parts)
        except (_NoGain, CompileError):
            return None

    def suits(self, values: Sequence[Any]) -> bool:
        if (key := tuple([values[k] for k in self._integers])) in self._suited:
            return True
        numbers = list(self._numbers)
        for position, value in zip(self._integers.values(), map(int, key), strict=True):
            if not -SMALL < value < SMALL:
                return False
            numbers[position] = value
        suits = all(question.at(numbers) >= 0 for question in self._conditions)
        if suits and len(self._suited) < _MOST_REMEMBERED:
            self._suited.add(key)
        return suits

    def __call__(self, *values: Any) -> None:
        """Takes the kernel's values, the sources and any targets. For one unused, its array."""
        self._descends = not self._descends
        self._launch(*self._head, *values, True, *self._threads, self._descends, grid=self._grid)
        if self._has_strays:
            self._launch(*self._head, *values, False, *self._threads, False, grid=self._grid)
