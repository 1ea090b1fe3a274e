"""IR to LLVM: all that the CPU, NVIDIA and AIR have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from wootz.codegen.names import identifier
from wootz.dtypes import DType, bool_
from wootz.errors import InternalError
from wootz.ir import core, ops
from wootz.ir.core import Op, Region
from wootz.ir.module import callee_of
from wootz.ir.types import Lanes, Pointer, Space, Type, dtype_of, pointer_of, scalar_of
from wootz.native import types as ll
from wootz.native.builder import LLVMBuilder
from wootz.native.module import Constant, Global, LLVMFunction, LLVMModule, Value
from wootz.native.types import I1, I8, I32, VOID, like

# For each kind of number: floats, signed integers, and unsigned integers or booleans.
_BINARY = {
    ops.add: ("fadd", "add", "add"),
    ops.sub: ("fsub", "sub", "sub"),
    ops.mul: ("fmul", "mul", "mul"),
    ops.div: ("fdiv", "", ""),
    ops.floordiv: ("", "", "udiv"),
    ops.mod: ("", "", "urem"),
    ops.and_: ("", "and", "and"),
    ops.or_: ("", "or", "or"),
    ops.xor: ("", "xor", "xor"),
    ops.shl: ("", "shl", "shl"),
    ops.shr: ("", "ashr", "lshr"),
}
_PREDICATES = {
    ops.eq: ("oeq", "eq", "eq"),
    ops.ne: ("une", "ne", "ne"),
    ops.lt: ("olt", "slt", "ult"),
    ops.le: ("ole", "sle", "ule"),
}
_INTRINSICS = {
    **{k: (k.name, "", "") for k in (ops.fma, ops.sqrt, ops.copysign)},
    **{k: (k.name, "", "") for k in (ops.floor, ops.ceil, ops.trunc, ops.rint)},
    ops.abs_: ("fabs", "abs", ""),
    ops.minimum: ("minimum", "smin", "umin"),
    ops.maximum: ("maximum", "smax", "umax"),
    ops.popcount: ("", "ctpop", "ctpop"),
    ops.clz: ("", "ctlz", "ctlz"),
    ops.ctz: ("", "cttz", "cttz"),
}
_ACROSS = {
    "add": ("fadd", "add", "add"),
    "mul": ("fmul", "mul", "mul"),
    "minimum": ("fminimum", "smin", "umin"),
    "maximum": ("fmaximum", "smax", "umax"),
    "and": ("", "and", "and"),
    "or": ("", "or", "or"),
    "xor": ("", "xor", "xor"),
}
_ATOMICS = {
    **{name: ("f" + name, name, name) for name in ("add", "and", "or", "xor")},
    **{name: ("", name, "u" + name) for name in ("min", "max")},
    "exchange": ("xchg", "xchg", "xchg"),
}
_FLOATS = {"float16": ll.HALF, "bfloat16": ll.BFLOAT, "float32": ll.FLOAT, "float64": ll.DOUBLE}


def column(dtype: DType) -> int:
    return {"f": 0, "i": 1}.get(dtype.kind, 2)


class Emitter(LLVMBuilder, ABC):
    """The method `emit_x` writes an operation `x`, given it and its operands."""

    spaces: ClassVar[dict[Space, int]]
    holds_short_floats_as_bits: ClassVar[bool] = True
    """Otherwise LLVM may widen a mere move of one, with routines that are not there."""
    has_masks = False
    callee_attributes: ClassVar[tuple[str, ...]] = ("nounwind",)

    def __init__(self, module: LLVMModule, function: LLVMFunction) -> None:
        super().__init__(module, function)
        self.values: dict[core.Value, Value] = {}
        self.callees: dict[core.Function, LLVMFunction] = {}

    @abstractmethod
    def ordering(self, space: Space, strength: str) -> str:
        """How an atomic access to `space` is ordered, and among which threads."""

    # Types and values

    def type(self, type: Type) -> ll.Type:
        if isinstance(type, Lanes):
            return ll.Vector(self.type(type.element), type.width)
        if isinstance(type, Pointer):
            return ll.Pointer(self.stored_type(type.element), self.spaces[type.space])
        assert isinstance(type, DType), "tiles are lowered before any emitter"
        if type.name in _FLOATS and not (type.is_short and self.holds_short_floats_as_bits):
            return _FLOATS[type.name]
        return I1 if type is bool_ else ll.Int(type.bits)

    def stored_type(self, type: Type) -> ll.Type:
        held = self.type(type)
        return like(held, I8) if scalar_of(type) is bool_ else held

    def value(self, value: core.Value) -> Value:
        if not isinstance(value, core.Constant):
            return self.values[value]
        type, number = self.type(value.type), value.value
        if number is not None and isinstance(type.scalar, ll.Int) and dtype_of(value.type).is_float:
            number = dtype_of(value.type).bits_of(number)
        # Branching on LLVM's undef is undefined, and a faulted thread may branch on anything.
        return Constant(type, 0 if number is None else number)

    def from_memory(self, value: Value, type: Type) -> Value:
        return self.compare("icmp", "ne", value, 0) if scalar_of(type) is bool_ else value

    def to_memory(self, value: Value) -> Value:
        return self.cast("zext", value, like(value.type, I8)) if value.type.scalar == I1 else value

    def from_word(self, word: Value, type: Type) -> Value:
        """A number from the word in which it is passed."""
        bits = self.cast("trunc", word, ll.Int(dtype_of(type).bits))
        return self.from_memory(self.cast("bitcast", bits, self.stored_type(type)), type)

    # Regions

    def region(self, region: Region, arguments: Sequence[Value] = ()) -> list[Value]:
        self.values.update(zip(region.arguments, arguments, strict=True))
        self.run(region.ops)
        return list(map(self.value, region.results))

    def run(self, operations: Sequence[Op]) -> None:
        for op in operations:
            self.span = op.span or self.span
            emit: Callable[..., Any] = getattr(self, "emit_" + op.kind.name, self.elementwise)
            result = emit(op, *map(self.value, op.operands))
            several = op.regions or len(op.results) > 1
            self.values.update(zip(op.results, result if several else [result], strict=False))

    def emit_if(self, op: Op, condition: Value) -> Sequence[Value]:
        then, otherwise = op.regions
        return self.choose(condition, lambda: self.region(then), lambda: self.region(otherwise))

    def emit_loop(self, op: Op, *initial: Value) -> Sequence[Value]:
        def body(arguments: Sequence[Value]) -> tuple[Value, Sequence[Value]]:
            again, *carried = self.region(op.regions[0], arguments)
            return again, carried

        return self.repeat(initial, body)

    def emit_call(self, op: Op, *arguments: Value) -> Value:
        callee = callee_of(op)
        if callee not in self.callees:
            self.callees[callee] = self.define_callee(callee)
        return self.call(self.callees[callee], *arguments)

    def define_callee(self, callee: core.Function, *unused: ll.Type) -> LLVMFunction:
        result, *parameters = (
            self.type(value.type) for value in (*callee.body.results, *callee.parameters)
        )
        name = f"{identifier(callee.name)}{len(self.module.functions)}"
        function = self.module.function(name, ll.FunctionType(result, (*parameters, *unused)))
        function.internal = True
        function.attributes += ["noinline", *self.callee_attributes]
        caller = self.function, self.block, self.span
        self.begin(function)
        self.ret(*self.region(callee.body, function.parameters[: len(parameters)]))
        self.function, self.block, self.span = caller
        return function

    def emit_assume(self, op: Op, *values: Value) -> None:
        pass

    # Arithmetic

    def elementwise(self, op: Op, *operands: Value) -> Value:
        kind = op.kind
        if kind not in _BINARY and kind not in _PREDICATES and kind not in _INTRINSICS:
            raise InternalError(type(self).__name__, f"`{kind}` should have been lowered")
        dtype = dtype_of(op.operands[0].type)
        if kind in _PREDICATES:
            opcode = "fcmp" if dtype.is_float else "icmp"
            return self.compare(opcode, _PREDICATES[kind][column(dtype)], *operands)
        if kind in _INTRINSICS:
            return self.intrinsic(_INTRINSICS[kind][column(dtype)], *operands)
        a, b = operands
        if kind in (ops.floordiv, ops.mod) and not core.literal(op.operands[1]):
            b = self.intrinsic("umax", b, Constant(b.type, 1))  # Division by zero would trap.
        if kind in (ops.shl, ops.shr):  # An oversized count must give some value, and not poison.
            b = self.binary("and", b, dtype.bits - 1)
        return self.binary(_BINARY[kind][column(dtype)], a, b)

    def intrinsic(self, name: str, *operands: Value) -> Value:
        """The function that LLVM calls `llvm.name`."""
        type = operands[0].type
        flags = [Constant(I1, 0)] * (name in ("abs", "ctlz", "cttz"))
        return self.call_named(f"llvm.{name}.{type.suffix}", type, *operands, *flags)

    def emit_neg(self, op: Op, x: Value) -> Value:
        if dtype_of(op.result.type).is_float:
            return self.emit("fneg", x.type, x)
        return self.binary("sub", Constant(x.type, 0), x)

    def emit_not(self, op: Op, x: Value) -> Value:
        return self.binary("xor", x, 1 if x.type.scalar == I1 else -1)

    def emit_select(self, op: Op, condition: Value, a: Value, b: Value) -> Value:
        return self.select(condition, a, b)

    def emit_bitcast(self, op: Op, x: Value) -> Value:
        return self.cast("bitcast", x, self.type(op.result.type))

    def emit_convert(self, op: Op, x: Value) -> Value:
        source, target = dtype_of(op.operands[0].type), dtype_of(op.result.type)
        type = self.type(op.result.type)
        if source.is_float and target.is_float:
            old, new = (like(type, _FLOATS[dtype.name]) for dtype in (source, target))
            opcode = "fpext" if source.bits < target.bits else "fptrunc"
            return self.cast("bitcast", self.cast(opcode, self.cast("bitcast", x, old), new), type)
        if source.is_float or target.is_float:
            sign = "s" if "i" in (source.kind, target.kind) else "u"
            return self.cast(f"fpto{sign}i" if source.is_float else f"{sign}itofp", x, type)
        widens = source is bool_ or source.bits < target.bits
        return self.cast(("sext" if source.kind == "i" else "zext") if widens else "trunc", x, type)

    # Memory

    def alignment(self, type: Type) -> int:
        element = scalar_of(type)
        return element.itemsize if isinstance(element, DType) else 8

    def element(self, op: Op, pointer: Value, index: Value) -> tuple[Value, int]:
        """The address that `op` accesses, and its alignment."""
        size = self.alignment(pointer_of(op.operands[0].type).element)
        return self.address(pointer, index), size * op.attributes.get("align", 1)

    def emit_load(self, op: Op, pointer: Value, index: Value) -> Value:
        return self.from_memory(self.load(*self.element(op, pointer, index)), op.result.type)

    def emit_store(self, op: Op, pointer: Value, index: Value, value: Value) -> None:
        self.store(self.to_memory(value), *self.element(op, pointer, index))

    def first_element(self, array: Value) -> Value:
        return self.address(array, Constant(I32, 0), Constant(I32, 0))

    def variable(self, op: Op, content: Constant) -> Value:
        """The memory of an `allocate` or `table` as a variable of the module."""
        space = pointer_of(op.result.type).space
        name = f"{space}{len(self.module.globals)}"
        is_constant = space is Space.CONSTANT
        self.module.globals.append(
            Global(name, content, space=self.spaces[space], align=16, constant=is_constant)
        )
        pointee = self.stored_type(pointer_of(op.result.type).element)
        return self.point_at(self.first_element(self.module.globals[-1]), pointee)

    def emit_allocate(self, op: Op) -> Value:
        space, element = pointer_of(op.result.type)
        type = ll.Array(self.stored_type(element), op.attributes["count"])
        if space is Space.GROUP:
            return self.variable(op, Constant(type, None))
        return self.first_element(self.alloca(type, 16))

    def emit_address(self, op: Op, pointer: Value) -> Value:
        return self.cast("ptrtoint", pointer, self.type(op.result.type))

    def emit_table(self, op: Op) -> Value:
        data = op.attributes["data"]
        return self.variable(op, Constant(ll.Array(I8, len(data)), data))

    def emit_alias(self, op: Op, pointer: Value, *further: Value) -> Value:
        for offset in further:
            pointer = self.address(self.point_at(pointer, I8), offset)
        if known := op.attributes["offset"]:
            pointer = self.address(self.point_at(pointer, I8), Constant(I32, known))
        return self.point_at(pointer, self.stored_type(pointer_of(op.result.type).element))

    def emit_atomic(self, op: Op, pointer: Value, index: Value, *values: Value) -> Value | None:
        space, element = pointer_of(op.operands[0].type)
        operator, dtype, address = (
            op.attributes["operator"],
            dtype_of(element),
            self.address(pointer, index),
        )
        ordering = self.ordering(space, "monotonic")
        if operator == "load":
            return self.load(address, dtype.itemsize, ordering)
        if operator == "store":
            self.store(values[0], address, dtype.itemsize, ordering)
            return None
        type = values[0].type
        if operator == "compare_exchange":
            return self.field(
                self.emit("cmpxchg", ll.Struct((type, I1)), address, *values, ordering=ordering), 0
            )
        operation = _ATOMICS[operator][column(dtype)]
        return self.emit(
            "atomicrmw", type, address, *values, operation=operation, ordering=ordering
        )

    def emit_fence(self, op: Op) -> None:
        self.emit("fence", VOID, ordering=self.ordering(Space.DEVICE, "seq_cst"))

    # Lanes

    def emit_splat(self, op: Op, x: Value) -> Value:
        return self.splat(x, width_of(op.result))

    def emit_lane_numbers(self, op: Op) -> Value:
        return self.counting(self.type(op.result.type).scalar, width_of(op.result))

    def counting(self, type: ll.Type, count: int) -> Value:
        return Constant(ll.Vector(type, count), tuple(Constant(type, n) for n in range(count)))

    def emit_extract(self, op: Op, vector: Value, lane: Value) -> Value:
        return self.lane(vector, lane)

    def emit_insert(self, op: Op, vector: Value, lane: Value, value: Value) -> Value:
        return self.with_lane(vector, lane, value)

    def emit_permute(self, op: Op, vector: Value, lanes: Value) -> Value:
        """LLVM has no variable shuffle, but makes one out of this."""
        result: Value = Constant(vector.type, None)
        for lane in range(width_of(op.result)):
            result = self.with_lane(result, lane, self.lane(vector, self.lane(lanes, lane)))
        return result

    def emit_reduce_lanes(self, op: Op, vector: Value) -> Value:
        dtype, operator = dtype_of(op.result.type), op.attributes["operator"]
        if not dtype.is_float:
            return self.reduce(_ACROSS[operator][column(dtype)], vector)
        width, name = width_of(op.operands[0]), _ACROSS[operator][0]
        while width > 1:
            width //= 2
            a, b = (self.shuffle(vector, vector, range(k, k + width)) for k in (0, width))
            if operator in ("add", "mul"):
                vector = self.binary(name, a, b)
            else:
                wins = self.compare("fcmp", "olt" if operator == "minimum" else "ogt", a, b)
                vector = self.select(
                    self.binary("or", wins, self.compare("fcmp", "uno", a, a)), a, b
                )
        return self.lane(vector, 0)

    def reduce(self, name: str, vector: Value) -> Value:
        return self.call_named(
            f"llvm.vector.reduce.{name}.{vector.type.suffix}", vector.type.scalar, vector
        )

    def emit_mask_bits(self, op: Op, mask: Value) -> Value:
        return self.cast("zext", self.cast("bitcast", mask, ll.Int(width_of(op.operands[0]))), I32)

    def masked(self, name: str, address: Value, alignment: int, mask: Value, data: Value) -> Value:
        """A masked access. `data` is what is stored, or what the lanes that are off load."""
        callee = f"llvm.masked.{name}.{data.type.suffix}.{address.type.suffix}"
        if name in ("load", "gather"):
            return self.call_named(callee, data.type, address, Constant(I32, alignment), mask, data)
        return self.call_named(callee, VOID, data, address, Constant(I32, alignment), mask)

    def consecutive(
        self,
        op: Op,
        type: Type,
        plain: Callable[[Value, int], list[Value]],
        masked: Callable[[Value, int], list[Value]],
    ) -> list[Value]:
        pointer, index, mask = map(self.value, op.operands[:3])
        first, alignment = self.element(op, pointer, index)
        address = self.point_at(first, self.stored_type(type))
        if core.literal(op.operands[2]):
            return plain(address, alignment)
        if self.has_masks:
            return masked(address, alignment)
        everyone = self.reduce("and", mask)
        return self.choose(
            everyone, lambda: plain(address, alignment), lambda: masked(address, alignment)
        )

    def emit_load_lanes(self, op: Op, pointer: Value, index: Value, mask: Value) -> Value:
        zeros = Constant(self.stored_type(op.result.type), 0)
        (loaded,) = self.consecutive(
            op,
            op.result.type,
            lambda address, alignment: [self.load(address, alignment)],
            lambda address, alignment: [self.masked("load", address, alignment, mask, zeros)],
        )
        return self.from_memory(loaded, op.result.type)

    def emit_store_lanes(
        self, op: Op, pointer: Value, index: Value, mask: Value, value: Value
    ) -> None:
        data = self.to_memory(value)

        def plain(address: Value, alignment: int) -> list[Value]:
            self.store(data, address, alignment)
            return []

        def masked(address: Value, alignment: int) -> list[Value]:
            self.masked("store", address, alignment, mask, data)
            return []

        self.consecutive(op, op.operands[3].type, plain, masked)

    def emit_gather(self, op: Op, pointer: Value, index: Value, mask: Value) -> Value:
        type, addresses = op.result.type, self.address(pointer, index)
        zeros = Constant(self.stored_type(type), 0)
        return self.from_memory(
            self.masked("gather", addresses, self.alignment(type), mask, zeros), type
        )

    def emit_scatter(self, op: Op, pointer: Value, index: Value, mask: Value, value: Value) -> None:
        alignment = self.alignment(op.operands[3].type)
        self.masked("scatter", self.address(pointer, index), alignment, mask, self.to_memory(value))


def width_of(value: core.Value) -> int:
    assert isinstance(value.type, Lanes)
    return value.type.width
