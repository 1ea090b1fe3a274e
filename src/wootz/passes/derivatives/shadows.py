"""Finds a shadow for each active array of a primal."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NoReturn

from wootz.dtypes import int64
from wootz.errors import CompileError
from wootz.ir import ops, tiles
from wootz.ir.analyses.pointers import is_write
from wootz.ir.builder import Builder
from wootz.ir.core import Op, Value
from wootz.ir.types import dtype_of, shape_of
from wootz.passes.derivatives import heap, memory
from wootz.passes.derivatives.lockstep import agreed, is_collective
from wootz.passes.derivatives.memory import ONE, Shadow
from wootz.passes.derivatives.places import Place, place_of
from wootz.passes.derivatives.primal import Primal


class Shadows(dict[Value, Shadow]):
    """Those that are `given`, and new ones of zeros.

    An array on the heap gets its shadow when it is made. That of a kernel's argument is `hidden`:
    the launch zeroes it, but earlier turns of a loop around the primal may have used it since.
    """

    def __init__(
        self,
        b: Builder,
        primal: Primal,
        active: set[Value],
        given: Mapping[Value, Shadow],
        *,
        backward: bool,
    ) -> None:
        super().__init__((array, shadow) for array, shadow in given.items() if array in active)
        self.b, self.primal, self.active = b, primal, active
        self.hidden: set[Value] = set()
        for op in filter(is_write, primal.body.walk()):
            array, b.span = op.operands[0], op.span
            if array not in active or array in self:
                continue
            if array in primal.requirements.parameters or array in primal.aliases:
                arrays = [p for p in primal.outer_arrays if primal.may_share(array, p)]
                self.update(zip(arrays, self._of_arguments(arrays, backward=backward), strict=True))
            elif size := primal.requirements.workspaces.get(array):
                dtype = dtype_of(memory.shadow_type(array).element)
                self[array] = Shadow(primal.requirements.workspace(dtype, size, "shadow"), False)
                self.hidden.add(array)
            elif array in primal.outer_arrays or not heap.is_on_heap(array):
                self.renew(array, array)

    def renew(self, array: Value, like: Value) -> None:
        """Give `array` a new shadow here, if it is active. `like` stands for it in the new code."""
        if array in self.active and heap.is_on_heap(like):
            self[array] = heap.zeroed_shadow(self.b, like, self.primal.site)
        elif array in self.active and memory.length_of(like) is not None:
            self[array] = memory.zeroed_shadow(self.b, like, self.primal.geometry)
        elif array in self.active:
            self._refuse_choice()

    def _refuse_choice(self) -> NoReturn:
        raise CompileError(
            "cannot differentiate through an array from outside that is chosen at run time, when "
            "one of the choices was made in a branch, a loop or another derivative",
            self.b.span,
            hint="make the arrays beforehand, or choose inside the function",
        )

    def _of_arguments(self, arrays: Sequence[Value], *, backward: bool) -> Sequence[Shadow]:
        """Shadows that share memory just as `arrays` do."""
        b, primal, requirements = self.b, self.primal, self.primal.requirements
        if not all(array in requirements.parameters for array in arrays):
            self._refuse_choice()
        if len(set(map(memory.element_of, arrays))) > 1:
            raise CompileError(
                "cannot differentiate through memory that the function also has as another type",
                b.span,
                hint="pass arrays that do not overlap",
            )
        if not primal.geometry.rank:
            return heap.argument_shadows(b, {p: requirements.axes(p) for p in arrays}, primal.site)
        self.hidden.update(arrays)
        type = memory.shadow_type(arrays[0])
        pointers = requirements.hide(arrays, type)
        if backward or not requirements.turns:
            return [Shadow(pointer, shared=True) for pointer in pointers]
        for op in primal.body.walk():
            adds = is_write(op) and op.operands[0] in arrays and not memory.overwrites(op)
            if adds or op.kind is ops.simd_barrier:
                raise CompileError(
                    "cannot differentiate, again and again, a function that shares an array from "
                    "outside between threads in this way",
                    op.span,
                    hint="use `wz.group.array`, or differentiate the whole kernel",
                )
        stamps, stamp = requirements.hide(arrays, type._replace(element=int64)), self._new_stamp()
        return [
            _Stamped(pointer, shared=True, stamps=own, stamp=stamp)
            for pointer, own in zip(pointers, stamps, strict=True)
        ]

    def _new_stamp(self) -> Value:
        """A number that only this run of the primal has, in the threads that make it together."""
        b, requirements = self.b, self.primal.requirements
        assert requirements.turns
        turn = b(ops.add, memory.advance(b, requirements.turns, ONE), 1)
        if not requirements.geometry.block_level and any(map(is_collective, self.primal.body.ops)):
            return agreed(b, turn)
        thread, threads = requirements.flat_position(b)
        return b(ops.add, b(ops.mul, turn, threads), thread)

    def forget(self, op: Op, operands: Sequence[Value]) -> None:
        """Going backwards, only what is added to an element after `op` has written it may count."""
        if op.operands[0] in self.hidden:
            place_of(self.b, op, operands).clear(self[op.operands[0]].pointer)


@dataclass(frozen=True, kw_only=True)
class _Stamped(Shadow):
    """A tangent counts only if it was stored under the present `stamp`."""

    stamps: Value
    stamp: Value

    def load(self, place: Place) -> Value:
        b, tangent = place.b, super().load(place)
        is_current = b(ops.eq, place.load(self.stamps), self._beside(b, tangent))
        return b(ops.select, is_current, tangent, 0)

    def store(self, place: Place, value: Value) -> None:
        place.store(self.stamps, self._beside(place.b, value))
        super().store(place, value)

    def _beside(self, b: Builder, value: Value) -> Value:
        return tiles.broadcast_to(b, self.stamp, shape_of(value.type))
