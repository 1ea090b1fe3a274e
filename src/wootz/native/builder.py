"""Appends instructions to a function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from wootz.errors import Span
from wootz.native.module import BasicBlock, Constant, Instruction, LLVMFunction, LLVMModule, Value
from wootz.native.types import (
    I1,
    I32,
    VOID,
    Array,
    FunctionType,
    Pointer,
    Struct,
    Type,
    Vector,
    like,
)


class LLVMBuilder:
    """Writes `function` from its entry block on. New instructions get the position `span`."""

    def __init__(self, module: LLVMModule, function: LLVMFunction) -> None:
        self.module = module
        self.begin(function)

    def begin(self, function: LLVMFunction) -> None:
        self.function = function
        self.span: Span | None = None
        self.block = BasicBlock()
        function.blocks.append(self.block)

    def emit(self, opcode: str, type: Type, *operands: Value, **details: Any) -> Instruction:
        instruction = Instruction(opcode, type, list(operands), details, self.span)
        self.block.instructions.append(instruction)
        return instruction

    # Arithmetic

    def binary(self, opcode: str, a: Value, b: Value | int, flags: str = "") -> Value:
        return self.emit(opcode, a.type, a, _beside(a, b), flags=flags)

    def compare(self, opcode: str, predicate: str, a: Value, b: Value | int) -> Value:
        return self.emit(opcode, like(a.type, I1), a, _beside(a, b), predicate=predicate)

    def select(self, condition: Value, a: Value, b: Value) -> Value:
        return self.emit("select", a.type, condition, a, b)

    def cast(self, opcode: str, value: Value, type: Type) -> Value:
        return value if value.type == type else self.emit(opcode, type, value)

    # Vectors and aggregates

    def lane(self, vector: Value, index: Value | int) -> Value:
        position = Constant(I32, index) if isinstance(index, int) else index
        return self.emit("extractelement", vector.type.scalar, vector, position)

    def with_lane(self, vector: Value, index: Value | int, value: Value) -> Value:
        position = Constant(I32, index) if isinstance(index, int) else index
        return self.emit("insertelement", vector.type, vector, value, position)

    def shuffle(self, a: Value, b: Value, lanes: Sequence[int | None]) -> Value:
        order = Constant(Vector(I32, len(lanes)), tuple(Constant(I32, lane) for lane in lanes))
        return self.emit("shufflevector", Vector(a.type.scalar, len(lanes)), a, b, order)

    def splat(self, value: Value, count: int) -> Value:
        type = Vector(value.type, count)
        if isinstance(value, Constant):
            return Constant(type, value.value)
        first = self.with_lane(Constant(type, None), 0, value)
        zeros = Constant(Vector(I32, count), 0)
        return self.emit("shufflevector", type, first, Constant(type, None), zeros)

    def field(self, aggregate: Value, index: int) -> Value:
        assert isinstance(aggregate.type, Struct)
        return self.emit("extractvalue", aggregate.type.fields[index], aggregate, index=index)

    # Memory

    def alloca(self, type: Type, align: int) -> Value:
        """Stack memory, reserved once on entry wherever it is asked for."""
        slot = Instruction("alloca", Pointer(type), [], {"align": align})
        self.function.blocks[0].instructions.insert(0, slot)
        return slot

    def address(self, pointer: Value, *indices: Value) -> Value:
        """`getelementptr`: a vector of addresses if any operand is a vector."""
        base = pointer.type.scalar
        assert isinstance(base, Pointer)
        pointee = base.pointee
        for index in indices[1:]:
            if isinstance(pointee, Struct):
                assert isinstance(index, Constant) and isinstance(index.value, int)
                pointee = pointee.fields[index.value]
            else:
                assert isinstance(pointee, Array | Vector)
                pointee = pointee.element
        type: Type = Pointer(pointee, base.space)
        for operand in (pointer, *indices):
            type = like(operand.type, type.scalar) if isinstance(operand.type, Vector) else type
        return self.emit("getelementptr", type, pointer, *indices)

    def point_at(self, pointer: Value, pointee: Type) -> Value:
        """`pointer` as a pointer to `pointee`, in the same address space."""
        base = pointer.type.scalar
        assert isinstance(base, Pointer)
        return self.cast("bitcast", pointer, like(pointer.type, Pointer(pointee, base.space)))

    def load(self, pointer: Value, align: int, ordering: str = "") -> Value:
        assert isinstance(pointer.type, Pointer)
        return self.emit("load", pointer.type.pointee, pointer, align=align, ordering=ordering)

    def store(self, value: Value, pointer: Value, align: int, ordering: str = "") -> None:
        self.emit("store", VOID, value, pointer, align=align, ordering=ordering)

    # Calls

    def call(self, callee: Value, *arguments: Value) -> Value:
        assert isinstance(callee.type, Pointer) and isinstance(callee.type.pointee, FunctionType)
        return self.emit("call", callee.type.pointee.result, callee, *arguments)

    def call_named(self, name: str, result: Type, *arguments: Value) -> Value:
        """Call an intrinsic or external function, declaring it to suit its arguments."""
        signature = FunctionType(result, tuple(argument.type for argument in arguments))
        return self.call(self.module.function(name, signature), *arguments)

    # Control

    def enter(self, block: BasicBlock) -> None:
        """Place `block` last in the function and go on writing there."""
        self.function.blocks.append(block)
        self.block = block

    def jump(self, target: BasicBlock) -> None:
        self.emit("br", VOID).targets = [target]

    def branch(self, condition: Value, then: BasicBlock, otherwise: BasicBlock) -> None:
        self.emit("br", VOID, condition).targets = [then, otherwise]

    def ret(self, *value: Value) -> None:
        self.emit("ret", VOID, *value)

    def phi(self, *incoming: tuple[Value, BasicBlock]) -> Instruction:
        phi = self.emit("phi", incoming[0][0].type, *(value for value, _ in incoming))
        phi.targets = [block for _, block in incoming]
        return phi

    def choose(
        self,
        condition: Value,
        then: Callable[[], Sequence[Value]],
        otherwise: Callable[[], Sequence[Value]] = tuple,
    ) -> list[Value]:
        """Run one of two pieces of code, and merge the values that they give."""
        blocks, merge = (BasicBlock(), BasicBlock()), BasicBlock()
        self.branch(condition, *blocks)
        arms = []
        for block, write in zip(blocks, (then, otherwise), strict=True):
            self.enter(block)
            arms.append([(value, self.block) for value in write()])
            self.jump(merge)
        self.enter(merge)
        return [self.phi(*incoming) for incoming in zip(*arms, strict=True)]

    def repeat(
        self,
        initial: Sequence[Value],
        body: Callable[[Sequence[Value]], tuple[Value, Sequence[Value]]],
    ) -> Sequence[Value]:
        """Run `body` on its own results until the condition that it gives is false."""
        before, head, after = self.block, BasicBlock(), BasicBlock()
        self.jump(head)
        self.enter(head)
        carried = [self.phi((value, before)) for value in initial]
        again, results = body(carried)
        for phi, result in zip(carried, results, strict=True):
            phi.operands.append(result)
            phi.targets.append(self.block)
        self.branch(again, head, after)
        self.enter(after)
        return results


def _beside(model: Value, operand: Value | int) -> Value:
    return Constant(model.type, operand) if isinstance(operand, int) else operand
