"""Expands the derivatives that a kernel asks for, innermost first."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence

from wootz.errors import CompileError
from wootz.ir import derivatives, ops
from wootz.ir.builder import Builder
from wootz.ir.core import Effect, Function, Op, Region, Role, Value, constant, literal
from wootz.ir.types import Pointer, dtype_of, shape_of
from wootz.passes.derivatives import lockstep, memory
from wootz.passes.derivatives.branch_points import expose_branch_points
from wootz.passes.derivatives.choices import repeat_choices
from wootz.passes.derivatives.copying import Copier
from wootz.passes.derivatives.forward import push_forward
from wootz.passes.derivatives.memory import Shadow
from wootz.passes.derivatives.primal import Primal
from wootz.passes.derivatives.pruning import prune
from wootz.passes.derivatives.requirements import LaunchRequirements
from wootz.passes.derivatives.reverse import Reversal
from wootz.passes.derivatives.roots import resolve_roots
from wootz.passes.derivatives.ties import align_ties

_MARKS = (derivatives.stop_gradient, derivatives.graft, derivatives.chain, derivatives.custom)

_TANGENTS_PER_REPLAY = 6
"""Reversing a loop costs about as much as carrying this many tangents through it."""


def expand_derivatives(function: Function, requirements: LaunchRequirements) -> Function:
    """Requires: `commit_updates`, if there is a request. Ensures, in place: no operation of
    `ir/derivatives.py`.
    """
    if any(op.kind in (*derivatives.REQUESTS, *_MARKS) for op in function.body.walk()):
        expanded = _Eraser().function(expand_requests(function, requirements))
        function.body, function.signature = expanded.body, expanded.signature
        requirements.take_workspaces(prune(function, requirements.workspaces))
    return function


def expand_requests(
    function: Function, requirements: LaunchRequirements, duals: Sequence[Value] = ()
) -> Function:
    """Ensures: no request, and the parameters that `requirements` has by then. The result is ready
    to be differentiated by the parameters `duals`.
    """
    repeat_choices(function)
    if duals:
        _mind_corners(function.body, duals, is_nested=False)
    expanded = _Expander(requirements, is_nested=bool(duals)).function(function)
    expanded.add_parameters(Role.HIDDEN, requirements.parameters[requirements.given :])
    return expanded


def _mind_corners(body: Region, inputs: Collection[Value], *, is_nested: bool) -> None:
    """This must see the user's own code, before any derivative in it has been expanded."""
    if is_nested:  # What it captures may vary with the inputs of an outer derivative.
        inputs = [*inputs, *(v for v in derivatives.free_values(body) if literal(v) is None)]
    align_ties(body, inputs, is_nested=is_nested)
    expose_branch_points(body, inputs)
    resolve_roots(body, inputs, is_nested=is_nested)


class _Expander(Copier):
    """While it `is_nested`, what it makes will be differentiated in turn."""

    def __init__(self, requirements: LaunchRequirements, *, is_nested: bool) -> None:
        super().__init__()
        self.requirements, self.is_nested = requirements, is_nested
        self.minded: set[Region] = set()
        self.turns: Value | None = None
        self.pullbacks: defaultdict[Region, list[Op]] = defaultdict(list)
        self.waiting: dict[Op, Reversal] = {}

    def function(self, function: Function) -> Function:
        for op in dict.fromkeys(function.body.walk()):  # A shared region is walked twice.
            if "written" in op.attributes:
                self.pullbacks[op.regions[0]].append(op)
        repeated = (op for loop in memory.loops(function.body) for op in loop.regions[0].walk())
        if self.requirements.geometry.rank and any(
            op.kind in derivatives.REQUESTS for op in repeated
        ):
            self.turns = memory.new_cursor(self.b)
        return super().function(function)

    def loop(self, op: Op) -> Sequence[Value]:
        outer, self.requirements.turns = self.requirements.turns, self.turns
        results = super().rewrite(op)
        self.requirements.turns = outer
        return results

    def rewrite(self, op: Op) -> Sequence[Value]:
        b, operands = self.b, self.all(op.operands)
        if op.kind is derivatives.custom:
            rule = _Expander(self.requirements, is_nested=True).apart(op.attributes["rule"])
            types = [result.type for result in op.results]
            return b.append(op.kind, operands, types, op.attributes | {"rule": rule}).results
        if op.kind not in derivatives.REQUESTS:
            return self.loop(op) if op.kind in (ops.loop, ops.for_) else super().rewrite(op)
        found = zip(self.request(op, operands), op.results, strict=True)
        return [
            value if value.type == wanted.type else b.convert(value, dtype_of(wanted.type))
            for value, wanted in found
        ]

    def request(self, op: Op, operands: list[Value]) -> list[Value]:
        b = self.b
        if run := self.waiting.pop(op, None):
            found = run.results + run.pull_back(operands[len(run.primal.body.arguments) :])
            _wait_for_others(b, op, run.primal)
            return found
        arrays = [value for value in operands if isinstance(value.type, Pointer)]
        shadows = {x: Shadow(dx, False) for x, dx in zip(arrays[::2], arrays[1::2], strict=True)}
        body, site = self.expanded(op), op.attributes.get("site", 0)
        primal = Primal(b, body, self.requirements, private=shadows, site=site)
        if op.kind is derivatives.jacobian and (pullback := self.unrepeatable(op, primal)):
            lockstep.require_one_kind(pullback, primal.geometry, pullback.operands)
            outputs = primal.body.results[: pullback.attributes["outputs"]]
            self.waiting[pullback] = Reversal(b, primal, operands, primal.body.arguments, outputs)
            return self.waiting[pullback].results
        inputs, outputs = primal.body.arguments, primal.body.results[: op.attributes["outputs"]]
        point, changes = (
            operands[: len(inputs)],
            operands[len(inputs) : len(operands) - len(arrays)],
        )
        if op.kind is derivatives.jacobian:
            found = _jacobian(b, op, primal, point, outputs)
        elif op.kind is derivatives.jvp:
            seed = dict(zip(inputs, changes, strict=True))
            results, (tangents,) = push_forward(
                b, primal, point, [seed], [*outputs, *shadows], shadows
            )
            found = results + tangents
        else:
            lockstep.require_one_kind(op, primal.geometry, op.operands)
            is_final = not (primal.geometry.rank or self.is_nested)
            levels = (1 + op.attributes.get("is_bounded", 0)) * is_final
            run = Reversal(b, primal, point, [*inputs, *shadows], outputs, shadows, levels=levels)
            found = run.results + run.pull_back(changes)
        if op.kind is not derivatives.jvp:
            _wait_for_others(b, op, primal)
        return found

    def expanded(self, request: Op) -> Region:
        """A copy of the function that `request` differentiates, with no request in it."""
        (region,), is_nested = request.regions, self.is_nested
        if region not in self.minded:
            self.minded.add(region)
            arrays = (value for value in request.operands if isinstance(value.type, Pointer))
            _mind_corners(region, [*region.arguments, *arrays], is_nested=is_nested)
        self.is_nested = True
        body = self.apart(region)
        self.is_nested = is_nested
        return body

    def unrepeatable(self, first_run: Op, primal: Primal) -> Op | None:
        """The pullback that cannot run the function again, and so must reverse its first run."""
        found = None
        for op in self.pullbacks[first_run.regions[0]]:
            written = self.all(op.attributes["written"])
            arrays = list(dict.fromkeys([*primal.outer_arrays, *written]))
            changed = {*written, *self.requirements.aliases(arrays, written)}
            primal.changed_later = changed.intersection(primal.outer_arrays)
            if primal.changed_later or any(o.kind is ops.report for o in primal.body.walk()):
                if found:
                    raise CompileError(
                        "this pullback can be called only once, since its function works across "
                        "threads and prints, or uses an array that may have been written since",
                        op.span,
                        hint="add the cotangents, or call `wz.vjp` again",
                    )
                found = op
        return found


def _wait_for_others(b: Builder, op: Op, primal: Primal) -> None:
    """After its last barrier the function was done with outer arrays, but its reverse is not."""
    if primal.geometry.block_level or all(map(primal.is_own, primal.outer_arrays)):
        return
    if op.effects & Effect.SYNCHRONISES:
        b.effect(ops.barrier)
    elif any(inner.kind is ops.simd_barrier for inner in primal.body.walk()):
        b.effect(ops.simd_barrier)


def _jacobian(
    b: Builder, op: Op, primal: Primal, point: list[Value], outputs: list[Value]
) -> list[Value]:
    inputs = primal.body.arguments
    if outputs and _goes_backward(op, primal, len(inputs), len(outputs)):
        lockstep.require_one_kind(op, primal.geometry, op.operands)
        found: list[Value] = []
        for y in outputs:
            run = Reversal(b, primal, point, inputs, [y])
            found = (found or run.results) + run.pull_back([constant(y.type, 1)])
        return found
    seeds = [{x: constant(x.type, 1)} for x in inputs]
    results, columns = push_forward(b, primal, point, seeds, outputs)
    return results + [column[row] for row in range(len(outputs)) for column in columns]


def _goes_backward(op: Op, primal: Primal, inputs: int, outputs: int) -> bool:
    """Forward mode needs a direction for each input, and reverse mode a run for each output."""
    operations = list(primal.body.walk())
    is_seen = any(map(primal.is_written, primal.outer_arrays))
    is_seen |= any(inner.kind is ops.report for inner in operations)
    if op.effects & (Effect.CONVERGES | Effect.SYNCHRONISES):
        # Each thread wants the derivative by its own inputs, and a tangent would mix them.
        if is_seen and outputs > 1:
            raise CompileError(
                "cannot take the Jacobian of a function that both works across threads and "
                "prints or writes an array from outside",
                op.span,
                hint="make its arrays inside it, or take one gradient at a time",
            )
        return True
    has_numbers = any(not shape_of(value.type) for value in primal.body.arguments)
    if has_numbers and lockstep.has_tiles(op) and not primal.geometry.block_level:
        return False
    if any(inner.attributes.get("backward") for inner in operations):
        # A rule that is not linear, as one that clips a gradient, has a meaning only this way.
        return not (is_seen and outputs > 1)
    has_loop = any(inner.kind in (ops.loop, ops.for_) for inner in operations)
    return not is_seen and inputs > outputs * (_TANGENTS_PER_REPLAY if has_loop else 1)


class _Eraser(Copier):
    def rewrite(self, op: Op) -> Sequence[Value]:
        b, operands = self.b, self.all(op.operands)
        if op.kind is derivatives.chain:
            # Each factor masks the other. To join the two masks would cost a vector's shuffles.
            pairs = (operands, operands[::-1])
            return [b(ops.mul, *(b(ops.select, b(ops.eq, x, 0), 0, y) for x, y in pairs))]
        return operands[: len(op.results)] if op.kind in _MARKS else super().rewrite(op)
