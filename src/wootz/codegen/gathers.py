"""The accesses of a vector's lanes that a CPU has no instruction for.

LLVM would write a branch for each lane. Those are mispredicted, and slow to compile. Here every
lane makes the access, and those that are off go somewhere harmless.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from wootz.codegen.masks import MaskEmitter, count_of
from wootz.ir import core, ops
from wootz.ir.core import Op, literal
from wootz.native.builder import LLVMBuilder
from wootz.native.module import Constant, LLVMFunction, LLVMModule, Value
from wootz.native.types import I32, I64, Float, FunctionType, Int, Vector

_MAX_IN_LINE = 64
"""Further gathers call one routine, since a long kernel's time to compile is mostly theirs."""


class Masking(NamedTuple):
    """Whether a CPU has mask registers, and the sizes of element that it can access under a mask:
    side by side, and at any places.
    """

    has_registers: bool = False
    contiguous: tuple[int, ...] = ()
    gathers: tuple[int, ...] = ()


class GatherEmitter(MaskEmitter):
    def __init__(self, module: LLVMModule, function: LLVMFunction, masking: Masking) -> None:
        super().__init__(module, function, masking.has_registers)
        self.masking = masking
        self.gathers = 0

    def masked(self, name: str, address: Value, alignment: int, mask: Value, data: Value) -> Value:
        element, count = data.type.scalar, count_of(data)
        assert isinstance(element, Int | Float)
        size, is_consecutive = element.bits // 8, name in ("load", "store")
        if size in (self.masking.contiguous if is_consecutive else self.masking.gathers):
            result = super().masked(name, address, alignment, mask, data)
            # LLVM 22 merges a masked load into a later `select` by the same mask, and so moves it
            # past any store between the two. Freezing parts them, and costs no instruction.
            return self.emit("freeze", data.type, result) if name in ("load", "gather") else result
        if is_consecutive:
            address = self.address(self.point_at(address, element), self.counting(I32, count))
        places = self.select(mask, address, self.splat(self.alloca(element, size), count))
        everyone = Constant(mask.type, 1)
        if name in ("store", "scatter"):
            return super().masked("scatter", places, size, everyone, data)
        return self.select(mask, super().masked("gather", places, size, everyone, data), data)

    def emit_gather(self, op: Op, pointer: Value, index: Value, mask: Value) -> Value:
        """Indices are cheaper to take apart than addresses. If any lane is on, the array has a
        first element for the others to read.
        """
        type, size = self.stored_type(op.result.type), self.alignment(op.result.type)
        if size in self.masking.gathers or isinstance(pointer.type, Vector):
            return super().emit_gather(op, pointer, index, mask)
        assert isinstance(type, Vector)
        base = self.select(self.reduce("or", mask), pointer, self.alloca(type.scalar, size))
        index = self.select(mask, index, Constant(index.type, 0))
        self.gathers += 1
        if self.gathers > _MAX_IN_LINE:
            loaded = self.call(self.routine(type, size, base, index), base, index)
        else:
            loaded = _load_each(self, type, size, self.places(op, base, index))
        return self.from_memory(self.select(mask, loaded, Constant(type, 0)), op.result.type)

    def emit_scatter(self, op: Op, pointer: Value, index: Value, mask: Value, value: Value) -> None:
        size, is_whole = self.alignment(op.operands[3].type), literal(op.operands[2])
        if size in self.masking.gathers or isinstance(pointer.type, Vector) or not is_whole:
            return super().emit_scatter(op, pointer, index, mask, value)
        data = self.to_memory(value)
        for lane, place in enumerate(self.places(op, pointer, index)):
            self.store(self.lane(data, lane), place, size)

    def places(self, op: Op, pointer: Value, index: Value) -> Iterator[Value]:
        """Each lane's address. Those down a column are a step apart, and need no vector."""
        if not (literal(op.operands[2]) and _degree(op.operands[1]) <= 1):
            yield from _addresses(self, pointer, index)
            return
        first, second = (self.cast("sext", self.lane(index, k), I64) for k in (0, 1))
        place, step = self.address(pointer, first), self.binary("sub", second, first)
        for _ in range(count_of(index)):
            yield place
            place = self.address(place, step)

    def routine(self, type: Vector, size: int, pointer: Value, index: Value) -> LLVMFunction:
        name = f"gather.{type.suffix}.{index.type.suffix}"
        function = self.module.function(name, FunctionType(type, (pointer.type, index.type)))
        if not function.blocks:
            function.internal = True
            function.attributes += dict.fromkeys([*self.function.attributes, "noinline"])
            b = LLVMBuilder(self.module, function)
            b.ret(_load_each(b, type, size, _addresses(b, *function.parameters)))
        return function


def _addresses(b: LLVMBuilder, pointer: Value, index: Value) -> Iterator[Value]:
    return (b.address(pointer, b.lane(index, lane)) for lane in range(count_of(index)))


def _load_each(b: LLVMBuilder, type: Vector, size: int, places: Iterable[Value]) -> Value:
    loaded: Value = Constant(type, None)
    for lane, place in enumerate(places):
        loaded = b.with_lane(loaded, lane, b.load(place, size))
    return loaded


def _degree(lanes: core.Value, depth: int = 8) -> float:
    """That of a vector as a polynomial in the lane's number; infinite if it is not plain."""
    op = lanes.op
    if isinstance(lanes, core.Constant) or (op and op.kind is ops.splat):
        return 0
    if op and op.kind is ops.lane_numbers:
        return 1
    if not (op and depth and op.kind in (ops.add, ops.sub, ops.mul)):
        return math.inf
    degrees = [_degree(operand, depth - 1) for operand in op.operands]
    return sum(degrees) if op.kind is ops.mul else max(degrees)
