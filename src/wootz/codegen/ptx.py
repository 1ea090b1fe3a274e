"""IR to LLVM for NVIDIA's GPUs."""

from __future__ import annotations

import math
import struct
from collections import Counter
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from wootz.codegen.llvm import width_of
from wootz.codegen.names import identifier
from wootz.codegen.ptx_mma import MmaEmitter, registers
from wootz.dtypes import bool_
from wootz.ir import core, mma, ops
from wootz.ir.core import Op, OpKind
from wootz.ir.types import Pointer, Space, dtype_of, pointer_of
from wootz.native import types as ll
from wootz.native.module import (
    BasicBlock,
    Constant,
    Global,
    InlineAssembly,
    LLVMFunction,
    LLVMModule,
    Value,
)
from wootz.native.ptx import MAP_ALIGNMENT, MAP_SIZE, STATIC_MEMORY, Needs
from wootz.native.types import FLOAT, I1, I32, I64, VOID


def _float(value: float) -> str:
    return "0f" + struct.pack(">f", value).hex().upper()


_LOG_2, _LOG2_E = math.log(2), _float(math.log2(math.e))
_LOG_2_HIGH = float(np.float32(_LOG_2))

# `ex2` is within 2 ulp. What rounding took from its argument is given back as a factor.
_EXP = f"""{{
    .reg .f32 x, t;
    max.NaN.f32 x, $1, {_float(-110)};
    min.NaN.f32 x, x, {_float(90)};
    mul.rn.f32 t, x, {_LOG2_E};
    fma.rn.f32 x, t, {_float(-_LOG_2_HIGH)}, x;
    fma.rn.f32 x, t, {_float(_LOG_2_HIGH - _LOG_2)}, x;
    add.rn.f32 x, x, {_float(1)};
    ex2.approx.f32 t, t;
    mul.rn.f32 $0, t, x;
}}"""


def _tanh() -> str:
    """From `ex2`, but near zero, where that cancels, a polynomial through Chebyshev's nodes."""
    edge = 0.6
    squares = edge**2 * np.cos(np.arange(1, 10, 2) * np.pi / 20) ** 2
    excess = (np.tanh(np.sqrt(squares)) / np.sqrt(squares) - 1) / squares
    first, *others = map(_float, np.linalg.solve(np.vander(squares), excess))
    return f"""{{
    .reg .f32 x, s, p, t;
    .reg .pred is_far;
    abs.f32 x, $1;
    mul.rn.f32 s, x, x;
    mov.f32 p, {first};
    {" ".join(f"fma.rn.f32 p, p, s, {coefficient};" for coefficient in others)}
    mul.rn.f32 p, p, s;
    fma.rn.f32 p, p, x, x;
    mul.rn.f32 t, x, {_float(2 * math.log2(math.e))};
    ex2.approx.ftz.f32 t, t;
    add.rn.f32 t, t, {_float(1)};
    rcp.approx.ftz.f32 t, t;
    setp.ge.f32 is_far, x, {_float(edge)};
    @is_far fma.rn.f32 p, t, {_float(-2)}, {_float(1)};
    copysign.f32 $0, $1, p;
}}"""


_SINCE_AMPERE = {
    ops.tanh: _tanh(),
    ops.minimum: "min.NaN.f32 $0, $1, $2;",
    ops.maximum: "max.NaN.f32 $0, $1, $2;",
    ops.exp: _EXP,
    ops.exp2: "ex2.approx.f32 $0, $1;",
}
_APPROXIMATE = {
    ops.div: "div.approx.ftz.f32 $0, $1, $2;",
    ops.tanh: "tanh.approx.f32 $0, $1;",
    ops.exp2: "ex2.approx.ftz.f32 $0, $1;",
    ops.log2: "lg2.approx.ftz.f32 $0, $1;",
    ops.exp: f"mul.f32 $0, $1, {_LOG2_E}; ex2.approx.ftz.f32 $0, $0;",
    ops.log: f"lg2.approx.ftz.f32 $0, $1; mul.f32 $0, $0, {_float(_LOG_2)};",
    **{op: f"{op}.approx.ftz.f32 $0, $1;" for op in (ops.sqrt, ops.rsqrt, ops.sin, ops.cos)},
}
_MAX_REPEATED = 6
_MAX_COMPARED = 64
_PREDICABLE = (ops.load, ops.store, ops.load_lanes, ops.store_lanes)
_FAR = 1 << 16
"""An index in bounds is this far from wrapping, so a nearer constant can be split off it."""


def native_instructions(capability: int, *, fastmath: bool) -> dict[OpKind, str]:
    """The float32 operations that the GPU does itself, better than the library would."""
    return (_SINCE_AMPERE if capability >= 80 else {}) | (_APPROXIMATE if fastmath else {})


def needs(function: core.Function) -> Needs:
    """Requires: group memory is in an arena."""
    blocks = (op for op in function.body.walk() if op.kind is ops.allocate)
    in_group = [op for op in blocks if pointer_of(op.result.type).space is Space.GROUP]
    total = sum(op.attributes["count"] for op in in_group)
    is_plain = total <= STATIC_MEMORY and not any("align" in op.attributes for op in in_group)
    return Needs(0 if is_plain else total, tuple(mma.tensor_maps(function)))


def ptx_module(function: core.Function, group_size: int) -> LLVMModule:
    """Requires: `place_on_gpu` and `add_member_masks` have run."""
    module = LLVMModule()
    types = [
        ll.Pointer(ll.I8, 1) if isinstance(parameter.type, Pointer) else I64
        for parameter in function.parameters
    ]
    memory, maps = needs(function)
    types += [ll.Pointer(ll.I8)] * len(maps)
    entry = module.function(identifier(function.name), ll.FunctionType(VOID, tuple(types)))
    entry.convention = "ptx_kernel"
    entry.attributes += ["convergent", "nounwind", f'"nvvm.maxntid"="{group_size}"']
    emitter, by_value = _PtxEmitter(module, entry), entry.parameters[len(function.parameters) :]
    emitter.maps = dict(zip(maps, by_value, strict=True))
    for parameter in by_value:
        parameter.attributes += [
            f'byval([{MAP_SIZE} x i8]) align {MAP_ALIGNMENT} "nvvm.grid_constant"'
        ]
    if memory:
        unsized = Constant(ll.Array(ll.I8, 0), None)
        emitter.asked_for = Global("group", unsized, space=3, align=1024, constant=False)
        emitter.asked_for.is_external = True
        module.globals.append(emitter.asked_for)
    emitter.define(function)
    return module


def _lone_access(branch: Op) -> Op | None:
    """The access to device memory that is all but the whole of what `branch` does."""
    then, otherwise = branch.regions
    effects = [op for op in then.ops if op.regions or op.kind.effects]
    if otherwise.ops or len(effects) != 1 or (access := effects[0]).kind not in _PREDICABLE:
        return None
    place, (space, element) = then.ops.index(access), pointer_of(access.operands[0].type)
    before, after = (
        [op for op in then.ops[:place] if op.kind is not ops.insert],
        then.ops[place + 1 :],
    )
    if access.kind in (ops.load, ops.store):
        is_plain = dtype_of(element).bits > 8 and not after and then.results == access.results
    else:
        lanes = access.results[0] if access.results else access.operands[-1]
        picked = [core.literal(op.operands[1]) for op in after if op.kind is ops.extract]
        is_plain = (
            bool(core.literal(access.operands[2]))
            and access.attributes["align"] % width_of(lanes) == 0
            and 16 <= width_of(lanes) * dtype_of(element).bits <= 128
            and element is not bool_
            and picked == list(range(width_of(lanes) * len(access.results)))
            and then.results == [op.result for op in after]
        )
    return access if is_plain and space is Space.DEVICE and len(before) <= _MAX_REPEATED else None


class _PtxEmitter(MmaEmitter):
    """`asked_for` is the group memory that the launch provides; `taken` bytes are in use."""

    asked_for: Global | None = None
    taken = 0
    # Tables go in global memory: constant memory is small, and slow at divergent indices.
    spaces: ClassVar = {Space.THREAD: 0, Space.DEVICE: 1, Space.CONSTANT: 1, Space.GROUP: 3}

    def __init__(self, module: LLVMModule, function: LLVMFunction) -> None:
        super().__init__(module, function)
        self.accesses: Counter[Value] = Counter()
        self.copies: dict[tuple[Value, BasicBlock, int], Value] = {}

    def ordering(self, space: Space, strength: str) -> str:
        return f'syncscope("{"block" if space is Space.GROUP else "device"}") {strength}'

    def define(self, function: core.Function) -> None:
        arguments = [
            self.cast("bitcast", word, self.type(parameter.type))
            if isinstance(parameter.type, Pointer)
            else self.from_word(word, parameter.type)
            for word, parameter in zip(self.function.parameters, function.parameters, strict=False)
        ]
        self.region(function.body, arguments)
        self.ret()

    def emit_allocate(self, op: Op) -> Value:
        if not self.asked_for or pointer_of(op.result.type).space is not Space.GROUP:
            return super().emit_allocate(op)
        start, self.taken = self.taken, self.taken + op.attributes["count"]
        return self.address(self.asked_for, Constant(I32, 0), Constant(I32, start))

    def emit_if(self, op: Op, condition: Value) -> Sequence[Value]:
        """Make a guarded access one predicated instruction, so that many are in flight at once.

        Behind branches of their own, `ptxas` waits for one load before it starts the next, and
        LLVM takes seconds over the edge of a tile.
        """
        access = _lone_access(op)
        if not access:
            return super().emit_if(op, condition)
        then, otherwise = op.regions
        self.run(then.ops[: then.ops.index(access)])
        pointer, index, *stored = map(self.value, access.operands)
        address, defaults = self.address(pointer, index), list(map(self.value, otherwise.results))
        if not access.results:
            self.predicated("st", condition, address, stored[-1])
            return []
        if access.kind is ops.load:
            return [self.predicated("ld", condition, address, defaults[0])]
        vector: Value = Constant(self.type(access.result.type), None)
        for lane, default in enumerate(defaults):
            vector = self.with_lane(vector, lane, default)
        vector = self.predicated("ld", condition, address, vector)
        return [self.lane(vector, lane) for lane in range(len(defaults))]

    def predicated(self, name: str, condition: Value, address: Value, data: Value) -> Value:
        """Store `data`, or load over it."""
        lane = data.type.scalar
        assert isinstance(lane, ll.Int | ll.Float)
        bits = lane.bits * (data.type.count if isinstance(data.type, ll.Vector) else 1)
        type = ll.Vector(ll.Int(min(bits, 32)), max(bits // 32, 1))
        packed = self.cast("bitcast", data, type)
        words, count = [self.lane(packed, n) for n in range(type.count)], type.count
        name += f".global{f'.v{count}' * (count > 1)}.b{min(bits, 32)}"
        if name.startswith("st"):
            text = f"@${count} {name} [${count + 1}], {registers(range(count))};"
            self.assembly(text, *words, condition, address)
            return data
        text = f"@${count} {name} {registers(range(count))}, [${count + 1}];"
        for n, word in enumerate(self.assembly(text, condition, address, updated=words)):
            packed = self.with_lane(packed, n, word)
        return self.cast("bitcast", packed, data.type)

    def element(self, op: Op, pointer: Value, index: Value) -> tuple[Value, int]:
        """Split a constant off the index, so that it becomes part of the instruction."""
        terms = op.operands[1].made_by(ops.add)
        if terms and abs(core.literal(terms[1]) or _FAR) < _FAR:
            pointer, index = self.address(pointer, self.value(terms[0])), self.value(terms[1])
        elif pointer_of(op.operands[0].type).space is Space.DEVICE:
            pointer = self.renamed(pointer)
        return super().element(op, pointer, index)

    def renamed(self, pointer: Value) -> Value:
        """LLVM compares every two accesses through a pointer, so many of them go through copies."""
        self.accesses[pointer] += 1
        if self.accesses[pointer] <= _MAX_COMPARED:
            return pointer
        key = pointer, self.block, self.accesses[pointer] // (_MAX_COMPARED // 4)
        if key not in self.copies:
            signature = ll.FunctionType(pointer.type, (pointer.type,))
            code = InlineAssembly(signature, "mov.b64 $0, $1;", "=l,l", has_effects=False)
            self.copies[key] = self.call(code, pointer)
        return self.copies[key]

    def emit_loop(self, op: Op, *initial: Value) -> Sequence[Value]:
        """Let each arm of a loop's last branch leave or go round by itself.

        Otherwise LLVM blends the arms' values on every iteration, only to leave after one of them.
        """
        (body,) = op.regions
        last = max((n for n, inner in enumerate(body.ops) if inner.regions), default=None)
        if last is None or body.ops[last].kind is not ops.if_:
            return super().emit_loop(op, *initial)
        branch, rest = body.ops[last], body.ops[last + 1 :]
        if len(rest) > _MAX_REPEATED or any(inner.kind.effects for inner in rest):
            return super().emit_loop(op, *initial)

        before, head, after, arms = (
            self.block,
            BasicBlock(),
            BasicBlock(),
            (BasicBlock(), BasicBlock()),
        )
        self.jump(head)
        self.enter(head)
        carried = [self.phi((value, before)) for value in initial]
        self.values.update(zip(body.arguments, carried, strict=True))
        self.run(body.ops[:last])
        self.branch(self.value(branch.operands[0]), *arms)
        leaving = []
        for block, region, truth in zip(arms, branch.regions, (1, 0), strict=True):
            self.enter(block)
            outer, self.values = (
                self.values,
                self.values | {branch.operands[0]: Constant(I1, truth)},
            )
            self.values.update(zip(branch.results, self.region(region), strict=True))
            self.run(rest)
            again, *results = map(self.value, body.results)
            self.values = outer
            for phi, result in zip(carried, results, strict=True):
                phi.operands.append(result)
                phi.targets.append(self.block)
            leaving.append([(result, self.block) for result in results])
            self.branch(again, head, after)
        self.enter(after)
        return [self.phi(*incoming) for incoming in zip(*leaving, strict=True)]

    def elementwise(self, op: Op, *operands: Value) -> Value:
        if "instruction" not in op.attributes:
            return super().elementwise(op, *operands)
        type = operands[0].type
        if not isinstance(type, ll.Vector):
            return self.instruction(op, *operands)
        result: Value = Constant(type, None)
        for lane in range(type.count):
            result = self.with_lane(
                result, lane, self.instruction(op, *(self.lane(v, lane) for v in operands))
            )
        return result

    def instruction(self, op: Op, *operands: Value) -> Value:
        signature = ll.FunctionType(FLOAT, (FLOAT,) * len(operands))
        constraints = "=f" + ",f" * len(operands)
        code = InlineAssembly(
            signature,
            op.attributes["instruction"],
            constraints,
            has_effects=False,
        )
        return self.call(code, *operands)

    def register(self, op: Op, name: str) -> Value:
        value = self.call_named(f"llvm.nvvm.read.ptx.sreg.{name}.x", I32)
        return self.cast("zext", value, self.type(op.result.type))

    def emit_launched_group(self, op: Op) -> Value:
        return self.register(op, "ctaid")

    def emit_thread_index(self, op: Op, size: Value) -> Value:
        return self.register(op, "tid")

    def emit_no_unroll(self, op: Op) -> None:
        self.assembly('.pragma "nounroll";')

    def emit_barrier(self, op: Op) -> None:
        self.call_named("llvm.nvvm.barrier.cta.sync.aligned.all", VOID, Constant(I32, 0))

    def emit_warp_barrier(self, op: Op, members: Value) -> None:
        self.call_named("llvm.nvvm.bar.warp.sync", VOID, members)

    def emit_warp_ballot(self, op: Op, members: Value, vote: Value) -> Value:
        return self.call_named("llvm.nvvm.vote.ballot.sync", I32, members, vote)

    def emit_warp_shuffle(self, op: Op, members: Value, value: Value, lane: Value) -> Value:
        return self.call_named(
            "llvm.nvvm.shfl.sync.idx.i32", I32, members, value, lane, Constant(I32, 31)
        )
