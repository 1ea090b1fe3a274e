"""IR to AIR, the LLVM dialect that Metal loads.

No optimiser runs on it, since what LLVM's would make of it is what Apple's back end fails on.
Blocks stay in the order of the source, and all that is not plain arithmetic is an `air.*` call.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from wootz.air import abi, intrinsics, tensors
from wootz.air.kernel import BufferParameter, BuiltinParameter, Field, MetalType, describe
from wootz.codegen import matmul2d, metal
from wootz.codegen.llvm import Emitter
from wootz.codegen.names import Namer
from wootz.dtypes import DType, uint64
from wootz.errors import InternalError
from wootz.ir import core, mma, ops
from wootz.ir.core import Op
from wootz.ir.module import callee_of
from wootz.ir.types import Pointer, Space, Type, dtype_of, pointer_of
from wootz.native import types as ll
from wootz.native.module import Constant, Global, Instruction, LLVMModule, Value
from wootz.native.types import I1, I8, I16, I32, I64, VOID

_FIRST_WITH_FENCES = (2, 7)
_FUNCTIONS = {
    **{name: name for name in ("fma", "sqrt", "fabs", "floor", "ceil", "trunc", "rint")},
    **{sign + name: f"{name}.{sign}" for name in ("min", "max") for sign in "su"},
    "abs": "abs.s",
    "ctpop": "popcount",
    "ctlz": "clz",
    "cttz": "ctz",
}

# The operands of barriers, fences and atomics: which memory, in what order, among which threads.
_MEMORY_FLAGS = {Space.DEVICE: 1, Space.GROUP: 2}
_RELAXED, _SEQUENTIAL = Constant(I32, 0), Constant(I32, 5)
_SCOPES = {Space.GROUP: Constant(I32, 1), Space.DEVICE: Constant(I32, 2)}
_VOLATILE = Constant(I1, 1)


def air_module(function: core.Function, group_size: int, *, overlapping: bool) -> LLVMModule:
    """Without `overlapping`, Metal is told that no written buffer shares memory with another.

    Requires: `place_on_gpu` has run, and lanes are only moved to and from memory.
    """
    emitter = _AirEmitter(function)
    emitter.define(function)
    arguments: list[BufferParameter | BuiltinParameter] = [*_buffers(emitter.parameters)]
    arguments += [BuiltinParameter(kind, name) for name, kind in metal.BUILTINS.items()]
    for argument, parameter in zip(arguments, emitter.function.parameters, strict=True):
        if isinstance(argument, BufferParameter) and not overlapping:
            parameter.attributes.append('"air-buffer-no-alias"')
    module, kernel = emitter.module, emitter.function
    describe(module, kernel, arguments, max_threads=group_size, version=emitter.version)
    return module


def _buffers(parameters: Sequence[metal.KernelParameter]) -> list[BufferParameter]:
    """The block of words, and then the pointers that have slots."""
    fields, bound = [], []
    for position, parameter in enumerate(parameters):
        (value, name, slot), offset = parameter, metal.WORD * position
        if not isinstance(value.type, Pointer):
            fields.append(Field(name, offset, _element(value.type)))
        elif slot:
            fields.append(Field(f"unused{position}", offset, _element(uint64)))
            bound.append(BufferParameter(name, slot, _element(value.type.element), writable=True))
        else:
            element = _element(value.type.element)
            fields.append(Field(name, offset, element, space=abi.DEVICE, writable=True))
        if padding := parameter.padding:
            start = offset + metal.WORD - padding
            fields.append(Field(f"pad{position}", start, MetalType("char", 1, 1), padding))
    alignment = max(metal.WORD if field.space else field.element.align for field in fields)
    block = MetalType("Arguments", metal.WORD * len(parameters), alignment, fields)
    return [BufferParameter("arguments", 0, block, reference=True), *bound]


def _element(type: Type) -> MetalType:
    size = dtype_of(type).itemsize
    return MetalType(metal.stored_name(type), size, size)


def _is_bytes(pointer: Value) -> bool:
    return isinstance(pointer.type, ll.Pointer) and pointer.type.pointee == I8


def _flags(op: Op) -> Value:
    return Constant(I32, sum(_MEMORY_FLAGS[space] for space in metal.ordered_spaces(op)))


def _kind(dtype: DType) -> str:
    return {"f": "f", "i": "s"}.get(dtype.kind, "u")


class _AirEmitter(Emitter):
    spaces: ClassVar = {
        Space.THREAD: abi.THREAD,
        Space.DEVICE: abi.DEVICE,
        Space.CONSTANT: abi.CONSTANT,
        Space.GROUP: abi.THREADGROUP,
    }
    holds_short_floats_as_bits = False

    def __init__(self, function: core.Function) -> None:
        self.namer, module = Namer(), LLVMModule()
        name = self.namer(function.name)
        self.parameters = metal.parameters(function, self.namer)
        self.exact = metal.exact_results(function)
        self.is_fenced = metal.is_fenced(function)
        self.version = _FIRST_WITH_FENCES if self.is_fenced else intrinsics.AIR_VERSION
        if function.body.has(mma.tensor_mma):
            self.version = tensors.VERSION
        block = ll.Struct(tuple(field for p in self.parameters for field in self.fields(p)))
        types = (
            ll.Pointer(block, abi.CONSTANT),
            *(self.type(parameter.value.type) for parameter in self.parameters if parameter.slot),
            *[ll.Vector(I32, 3)] * len(metal.BUILTINS),
        )
        super().__init__(module, module.function(name, ll.FunctionType(VOID, types)))
        builtins = self.function.parameters[-len(metal.BUILTINS) :]
        self.builtins = dict(zip(metal.BUILTINS, builtins, strict=True))

    def fields(self, parameter: metal.KernelParameter) -> list[ll.Type]:
        """The members of the block that make up the word of `parameter`."""
        own = I64 if parameter.slot else self.stored_type(parameter.value.type)
        return [own, ll.Array(I8, parameter.padding)] if parameter.padding else [own]

    def define(self, function: core.Function) -> None:
        block, field = self.function.parameters[0], 0
        arguments: list[Value] = []
        for parameter in self.parameters:
            type = parameter.value.type
            if parameter.slot:
                arguments.append(self.function.parameters[parameter.slot])
            else:
                word = self.address(block, Constant(I64, 0), Constant(I32, field))
                arguments.append(self.from_memory(self.load(word, self.alignment(type)), type))
            field += len(self.fields(parameter))
        self.region(function.body, arguments)
        self.ret()

    def air(self, name: str, *arguments: Value) -> Value:
        return self.call(intrinsics.declare(self.module, f"air.{name}", self.version), *arguments)

    def overloaded(self, name: str, type: Type, *arguments: Value) -> Value:
        """Call the form of `name` for `type`, of those that tell signed from unsigned."""
        suffix = intrinsics.suffix(self.type(type), signed=dtype_of(type).kind == "i")
        return self.air(f"{name}.{suffix}", *arguments)

    def ordering(self, space: Space, strength: str) -> str:
        raise InternalError("the AIR emitter", "AIR has none of LLVM's atomic instructions")

    # Control

    def emit_for(
        self, op: Op, start: Value, stop: Value, step: Value, *initial: Value
    ) -> Sequence[Value]:
        predicate = (
            "slt" if (op.attributes.get("sign") or core.literal(op.operands[2])) > 0 else "sgt"
        )

        def body(arguments: Sequence[Value]) -> tuple[Value, Sequence[Value]]:
            again, *carried = self.region(op.regions[0], arguments)
            following = self.binary("add", arguments[0], step, "nsw")
            goes_on = self.compare("icmp", predicate, following, stop)
            is_certain = core.literal(op.regions[0].results[0])
            return goes_on if is_certain else self.binary("and", again, goes_on), [
                following,
                *carried,
            ]

        is_entered = self.compare("icmp", predicate, start, stop)
        return self.choose(
            is_entered, lambda: self.repeat([start, *initial], body)[1:], lambda: initial
        )

    def emit_call(self, op: Op, *arguments: Value) -> Value:
        if op.attributes.get("outlined"):
            return super().emit_call(op, *arguments)
        return self.region(callee_of(op).body, arguments)[0]

    def emit_no_unroll(self, op: Op) -> None:
        pass

    # Arithmetic

    def elementwise(self, op: Op, *operands: Value) -> Value:
        name, a, b = op.attributes.get("instruction"), operands[0], operands[-1]
        if name == "fast_divide":
            return self.binary("fdiv", a, b, flags="arcp afn")
        if name:
            return self.air(f"{name}.f32", *operands)
        if op.kind in (ops.add, ops.sub, ops.mul) and op.result in self.exact:
            return self.binary(
                op.kind.name, a, b, flags="nsw" * (_kind(dtype_of(op.result.type)) == "s")
            )
        return super().elementwise(op, *operands)

    def emit_mul_high(self, op: Op, a: Value, b: Value) -> Value:
        return self.overloaded("mul_hi", op.result.type, a, b)

    def intrinsic(self, name: str, *operands: Value) -> Value:
        zero_is_undefined = [Constant(I1, 0)] * (name in ("ctlz", "cttz"))
        callee = f"{_FUNCTIONS[name]}.{operands[0].type.suffix}"
        return self.air(callee, *operands, *zero_is_undefined)

    def emit_copysign(self, op: Op, magnitude: Value, sign: Value) -> Value:
        a, b = (self.cast("bitcast", value, I32) for value in (magnitude, sign))
        bits = self.binary("or", self.binary("and", a, 2**31 - 1), self.binary("and", b, -(2**31)))
        return self.cast("bitcast", bits, magnitude.type)

    def emit_convert(self, op: Op, x: Value) -> Value:
        source, target = dtype_of(op.operands[0].type), dtype_of(op.result.type)
        if source.is_float == target.is_float:
            return super().emit_convert(op, x)
        to, origin = (f"{_kind(dtype)}.{self.type(dtype).suffix}" for dtype in (target, source))
        return self.air(f"convert.{to}.{origin}", x)

    # Memory

    def address(self, pointer: Value, *indices: Value) -> Value:
        """Apple's back end can lose an access through one byte offset on top of another."""
        match pointer:
            case Instruction(opcode="getelementptr", operands=[base, offset]) if _is_bytes(base):
                first, second = (self.cast("sext", index, I64) for index in (offset, *indices))
                return super().address(base, self.binary("add", first, second))
        return super().address(pointer, *indices)

    def emit_alias(self, op: Op, pointer: Value, *further: Value) -> Value:
        """A part of a variable keeps its name, which reaches the emulator's reports this way."""
        match pointer:
            case Instruction(opcode="getelementptr", operands=[Global() as variable, zero, _]) if (
                _is_bytes(pointer)
            ):
                start = self.address(variable, zero, Constant(I32, op.attributes["offset"]))
                name = self.namer(op.result.name)
                return self.emit("bitcast", self.type(op.result.type), start, name=name)
        return super().emit_alias(op, pointer, *further)

    def coherent(self, verb: str, address: Value, type: Type, *stored: Value) -> Value:
        """A load or store, of the bits of a number, that other groups can see."""
        bits = ll.Int(8 * dtype_of(type).itemsize)
        operands = [self.cast("bitcast", value, bits) for value in stored]
        name = f"{verb}.device_coherent.{bits.suffix}.p1{bits.suffix}"
        return self.air(name, *operands, self.point_at(address, bits))

    def needs_coherence(self, op: Op) -> bool:
        return self.is_fenced and pointer_of(op.operands[0].type).space is Space.DEVICE

    def emit_load(self, op: Op, pointer: Value, index: Value) -> Value:
        if not self.needs_coherence(op):
            return super().emit_load(op, pointer, index)
        type = op.result.type
        bits = self.coherent("load", self.address(pointer, index), type)
        return self.from_memory(self.cast("bitcast", bits, self.stored_type(type)), type)

    def emit_store(self, op: Op, pointer: Value, index: Value, value: Value) -> None:
        if self.needs_coherence(op):
            address = self.address(pointer, index)
            self.coherent("store", address, op.operands[2].type, self.to_memory(value))
        else:
            super().emit_store(op, pointer, index, value)

    def emit_atomic(self, op: Op, pointer: Value, index: Value, *values: Value) -> Value:
        space, element = pointer_of(op.operands[0].type)
        family = "atomic.local" if space is Space.GROUP else "atomic.global"
        operator, address = op.attributes["operator"], self.address(pointer, index)
        manner = _RELAXED, _SCOPES[space], _VOLATILE
        if operator in ops.ATOMIC_COMBINERS:
            return self.overloaded(f"{family}.{operator}", element, address, *values, *manner)
        if operator != "compare_exchange":
            name = "xchg" if operator == "exchange" else operator
            return self.air(f"{family}.{name}.i32", address, *values, *manner)

        # Metal's only compare-exchange may fail although the value was as expected.
        (expected, new), slot = values, self.alloca(I32, 4)

        def attempt(_: Sequence[Value]) -> tuple[Value, Sequence[Value]]:
            old = self.air(f"{family}.cmpxchg.weak.i32", address, slot, new, _RELAXED, *manner)
            has_failed = self.compare("icmp", "ne", old, expected)
            was_expected = self.compare("icmp", "eq", self.load(slot, 4), expected)
            return self.binary("and", has_failed, was_expected), []

        self.store(expected, slot, 4)
        self.repeat([], attempt)
        return self.load(slot, 4)

    def emit_fence(self, op: Op) -> None:
        self.air("atomic.fence", _flags(op), _SEQUENTIAL, _SCOPES[Space.DEVICE])

    # Threads

    def builtin(self, op: Op, name: str, axis: int = 0) -> Value:
        return self.cast("zext", self.lane(self.builtins[name], axis), self.type(op.result.type))

    def emit_launched_group(self, op: Op) -> Value:
        column = self.builtin(op, "group")
        if column.type == I32:
            return column
        rows = self.binary("mul", self.builtin(op, "group", 1), self.builtin(op, "groups"))
        return self.binary("add", rows, column)

    def emit_launched_thread(self, op: Op) -> Value:
        return self.builtin(op, "launched")

    def emit_thread_index(self, op: Op, size: Value) -> Value:
        return self.builtin(op, "position")

    def emit_barrier(self, op: Op) -> None:
        self.air("wg.barrier", _flags(op), _SCOPES[Space.GROUP])

    def emit_simd_barrier(self, op: Op) -> None:
        scope = Constant(I32, 4) if self.version >= (2, 8) else _SCOPES[Space.GROUP]
        self.air("simdgroup.barrier", _flags(op), scope)

    def emit_simd_reduce(self, op: Op, x: Value) -> Value:
        return self.overloaded(metal.simd_function(op), op.result.type, x)

    emit_simd_scan = emit_simd_reduce

    def emit_simd_shuffle(self, op: Op, x: Value, lane: Value) -> Value:
        return self.overloaded(
            metal.simd_function(op), op.result.type, x, self.cast("trunc", lane, I16)
        )

    def emit_simd_ballot(self, op: Op, vote: Value) -> Value:
        return self.cast("trunc", self.air("simd_ballot.i64", vote), I32)

    def matrix(self, first: Value, second: Value) -> Value:
        """As Apple's compiler makes one: 64 lanes, of which a thread's own are the first two."""
        nothing = Constant(ll.Vector(first.type, 2), None)
        pair = self.with_lane(self.with_lane(nothing, 0, first), 1, second)
        return self.shuffle(pair, nothing, [0, 1, *[None] * 62])

    def emit_simd_mma(self, op: Op, *elements: Value) -> list[Value]:
        a, b, c = map(self.matrix, elements[::2], elements[1::2])
        types = ".".join(matrix.type.suffix for matrix in (c, a, b, c))
        sums = self.air(f"simdgroup_matrix_8x8_multiply_accumulate.{types}", a, b, c)
        pair = self.shuffle(sums, Constant(sums.type, None), [0, 1])
        return [self.lane(pair, 0), self.lane(pair, 1)]

    def emit_tensor_mma(self, op: Op, *elements: Value) -> list[Value]:
        sums = self.call(matmul2d.air_function(self.module, elements[0].type), *elements)
        return [self.lane(sums, slot) for slot in range(len(op.results))]
