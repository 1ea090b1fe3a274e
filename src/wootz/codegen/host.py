"""IR to LLVM for the CPU."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import ClassVar

from wootz.codegen.gathers import GatherEmitter, Masking
from wootz.codegen.llvm import width_of
from wootz.codegen.names import identifier
from wootz.dtypes import uint32
from wootz.ir import core, ops
from wootz.ir.core import Op, Role
from wootz.ir.module import callee_of
from wootz.ir.types import CACHE_LINE, Lanes, Pointer, Space, dtype_of, pointer_of
from wootz.native import polling
from wootz.native import types as ll
from wootz.native.module import (
    BasicBlock,
    Constant,
    InlineAssembly,
    LLVMFunction,
    LLVMModule,
    Value,
)
from wootz.native.types import DOUBLE, I1, I8, I32, I64, VOID, like

_ENTRY = ll.FunctionType(I64, (ll.Pointer(I64), I64, I64))
_MANY_ACCESSES, _HUGE_BLOCK, _PIECE = 512, 2048, 256
_ATTRIBUTES = ("nounwind", '"min-legal-vector-width"="512"', '"no-builtins"')
_VARIANT = '"vector-function-abi-variant"'
_MAX_STACK = 128 * 1024
"""A thread's stack may be as small as 512 KiB. Kernels that need more than this use the heap."""


def host_module(
    function: core.Function,
    *,
    masking: Masking,
    tasks: Sequence[core.Function] = (),
) -> LLVMModule:
    """Every function is `int64 f(int64 *words, int64, int64)`, and gives 1 if it ran out of
    memory or was stopped at a safepoint.

    The two integers are any `RANGE` or `SHARE` that it takes, and the words its other parameters.
    """
    module = LLVMModule()
    callees: dict[core.Function, LLVMFunction] = {}

    def declare(name: str) -> LLVMFunction:
        declared = module.function(name, _ENTRY)
        declared.attributes += _ATTRIBUTES
        return declared

    def emitter(declared: LLVMFunction) -> _HostEmitter:
        made = _HostEmitter(module, declared, masking)
        made.callees = callees
        return made

    for number, task in enumerate(tasks):
        declared = declare(f"task{number}")
        declared.internal = True
        declared.attributes.append("noinline")
        emitter(declared).define(task)
    emitter(declare(identifier(function.name))).define(function)
    return module


def is_scheduled(function: core.Function) -> bool:
    """Whether its loops already fetch ahead and are unrolled as they should be, as for tiles."""
    return any(op.kind is ops.scratch for op in function.body.walk())


def is_left_to_vectorize(function: core.Function) -> bool:
    return not any(isinstance(value.type, Lanes) for value in function.body.uses())


class _HostEmitter(GatherEmitter):
    spaces: ClassVar = dict.fromkeys(Space, 0)
    callee_attributes = _ATTRIBUTES

    def ordering(self, space: Space, strength: str) -> str:
        return strength

    def define(self, function: core.Function) -> None:
        words, *integers = self.function.parameters
        limits = dict(zip(function.having(Role.RANGE, Role.CHUNK), integers, strict=False))
        arguments: list[Value] = []
        for position, parameter in enumerate(function.parameters):
            if parameter in limits:
                arguments.append(limits[parameter])
                continue
            address = self.address(words, Constant(I32, position))
            if isinstance(parameter.type, Pointer):
                arguments.append(self.load(self.point_at(address, self.type(parameter.type)), 8))
            else:
                arguments.append(self.from_word(self.load(address, 8), parameter.type))

        def body() -> list[Value]:
            return [self.run_until_stopped(function.body, arguments)]

        self.uses = Counter(function.body.uses())
        self.offsets, size = {}, 0
        for op in function.body.walk():
            if op.kind is ops.allocate or op.kind is ops.scratch:
                self.offsets[op], element = size, pointer_of(op.result.type).element
                lanes = element.width if isinstance(element, Lanes) else 1
                size += op.attributes["count"] * lanes * self.alignment(element)
                size += -size % CACHE_LINE
        self.frame: Value | None = None
        if size <= _MAX_STACK:
            self.ret(*body())
            return
        request = Constant(I64, CACHE_LINE), Constant(I64, size)
        self.frame = self.call_named("aligned_alloc", ll.Pointer(I8), *request)
        (failed,) = self.choose(
            self.compare("icmp", "ne", self.frame, 0), body, lambda: [Constant(I64, 1)]
        )
        self.call_named("free", VOID, self.frame)
        self.ret(failed)

    def run_until_stopped(self, body: core.Region, arguments: Sequence[Value]) -> Value:
        """Run `body`, and give 1 if a safepoint ended it."""
        self.scopes = {op: self.word(0) for op in body.walk() if op.kind is ops.acquire}
        self.undoing: list[tuple[str, Value]] = []
        if not body.has(ops.safepoint):
            self.region(body, arguments)
            return Constant(I64, 0)
        self.countdown, self.stopped, end = self.word(polling.INTERVAL), BasicBlock(), BasicBlock()
        self.region(body, arguments)
        finished = self.block
        self.jump(end)
        self.enter(self.stopped)
        for scope in self.scopes.values():
            self.service("collect", scope)
        for name, record in self.undoing:
            self.service(name, record)
        self.jump(end)
        self.enter(end)
        return self.phi((Constant(I64, 0), finished), (Constant(I64, 1), self.stopped))

    def word(self, initial: int) -> Value:
        slot = self.alloca(I64, 8)
        self.store(Constant(I64, initial), slot, 8)
        return slot

    def emit_safepoint(self, op: Op, operations: Value) -> None:
        left = self.binary("sub", self.load(self.countdown, 8), operations)
        self.store(left, self.countdown, 8)
        poll, onward = BasicBlock(), BasicBlock()
        self.branch(self.compare("icmp", "slt", left, 0), poll, onward)
        self.enter(poll)
        self.store(Constant(I64, polling.INTERVAL), self.countdown, 8)
        must_stop = self.service(
            "poll", self.module.function("wootz_pool", ll.FunctionType(VOID, ()))
        )
        # So that the loop around it keeps its values in registers.
        self.module.functions["wootz_poll"].attributes = ["cold", "inaccessiblememonly", "nounwind"]
        self.branch(self.compare("icmp", "ne", must_stop, 0), self.stopped, onward)
        self.enter(onward)

    def emit_allocate(self, op: Op) -> Value:
        element = self.stored_type(pointer_of(op.result.type).element)
        if self.frame:
            first = self.point_at(
                self.address(self.frame, Constant(I64, self.offsets[op])), element
            )
        else:
            array = self.alloca(ll.Array(element, op.attributes["count"]), CACHE_LINE)
            first = self.first_element(array)
        # LLVM goes through all the uses of an allocation whenever it changes one.
        return self.emit_opaque(op, first) if self.uses[op.result] > _MANY_ACCESSES else first

    def run(self, operations: Sequence[Op]) -> None:
        """LLVM schedules a block in quadratic time, but not across an unknown effect."""
        length = _PIECE if len(operations) > _HUGE_BLOCK else _HUGE_BLOCK
        for start in range(0, len(operations), length):
            if start:
                self.call(InlineAssembly(ll.FunctionType(VOID, ()), "", "", has_effects=True))
            super().run(operations[start : start + length])

    emit_scratch = emit_allocate

    def emit_prefetch(self, op: Op, pointer: Value, index: Value) -> None:
        address = self.point_at(self.address(pointer, index), I8)
        reads, locality, data = (Constant(I32, n) for n in (0, 4 - op.attributes["level"], 1))
        self.call_named("llvm.prefetch.p0", VOID, address, reads, locality, data)

    def emit_copy(
        self, op: Op, to: Value, at: Value, source: Value, start: Value, n: Value
    ) -> None:
        ends = (self.point_at(self.address(*pair), I8) for pair in ((to, at), (source, start)))
        size = self.binary("mul", n, self.alignment(pointer_of(op.operands[0].type).element))
        self.call_named("llvm.memcpy.p0.p0.i64", VOID, *ends, size, Constant(I1, 0))

    def emit_call(self, op: Op, *arguments: Value) -> Value:
        """A variant is named as LLVM's vector function ABI has it. It takes a mask, so that calls
        under a condition can use it, and is external, so that it lasts until the vectorizer runs.
        """
        result = super().emit_call(op, *arguments)
        scalar, variant = self.callees[callee_of(op)], op.attributes.get("variant")
        if variant and not any(a.startswith(_VARIANT) for a in scalar.attributes):
            width = width_of(variant.parameters[0])
            vector = self.define_callee(variant, ll.Vector(I1, width))
            vector.internal = False
            mangled = f"_ZGV_LLVM_M{width}{'v' * len(arguments)}_{scalar.name}({vector.name})"
            scalar.attributes.append(f'{_VARIANT}="{mangled}"')
        return result

    def emit_opaque(self, op: Op, x: Value) -> Value:
        signature = ll.FunctionType(x.type, (x.type,))
        return self.call(InlineAssembly(signature, "", "=r,0", has_effects=False), x)

    def emit_likely(self, op: Op, condition: Value) -> Value:
        return self.call_named("llvm.expect.i1", I1, condition, Constant(I1, 1))

    def emit_shuffle(self, op: Op, x: Value, y: Value) -> Value:
        return self.shuffle(x, y, op.attributes["lanes"])

    def emit_add_lanes(self, op: Op, pointer: Value, index: Value, lanes: Value) -> None:
        """The first load is only a guess, so it may tear."""
        dtype = dtype_of(op.operands[2].type)
        size = dtype.itemsize * width_of(op.operands[2])
        word = ll.Int(8 * size)
        address = self.point_at(self.address(pointer, index), word)

        def attempt(carried: Sequence[Value]) -> tuple[Value, list[Value]]:
            old = self.cast("bitcast", carried[0], lanes.type)
            new = self.cast("bitcast", self.binary("f" * dtype.is_float + "add", old, lanes), word)
            outcome = self.emit(
                "cmpxchg", ll.Struct((word, I1)), address, *carried, new, ordering="monotonic"
            )
            return self.binary("xor", self.field(outcome, 1), 1), [self.field(outcome, 0)]

        self.repeat([self.emit("freeze", word, self.load(address, size))], attempt)

    def emit_floordiv(self, op: Op, x: Value, y: Value) -> Value:
        """No SIMD unit divides integers, but doubles give the whole part of a uint32 quotient."""
        if not self.divides_in_doubles(op):
            return self.elementwise(op, x, y)
        top, bottom = (self.cast("uitofp", v, like(x.type, DOUBLE)) for v in (x, y))
        safe = self.select(self.compare("icmp", "eq", y, 0), Constant(bottom.type, 1.0), bottom)
        return self.cast("fptoui", self.binary("fdiv", top, safe), x.type)

    def emit_mod(self, op: Op, x: Value, y: Value) -> Value:
        if not self.divides_in_doubles(op):
            return self.elementwise(op, x, y)
        return self.binary("sub", x, self.binary("mul", self.emit_floordiv(op, x, y), y))

    def divides_in_doubles(self, op: Op) -> bool:
        type = op.result.type
        return (
            isinstance(type, Lanes) and type.element is uint32 and not core.literal(op.operands[1])
        )

    # Host functions. The services are in `runtime/cpu/services.py`.

    def service(self, name: str, *arguments: Value) -> Value:
        return self.call_named(
            f"wootz_{name}", I64, *(self.cast("ptrtoint", v, I64) for v in arguments)
        )

    def emit_service(self, op: Op, *arguments: Value) -> Value:
        if undo := op.attributes.get("undo"):
            self.undoing.append((undo, arguments[0]))
        result = self.service(op.attributes["name"], *arguments)
        return self.cast("inttoptr", result, self.type(op.result.type))

    def emit_volatile_load(self, op: Op, pointer: Value, index: Value) -> Value:
        return self.load(self.address(pointer, index), 8, "monotonic")

    def emit_release_gil(self, op: Op, record: Value) -> None:
        self.service("release_gil", record)

    def emit_acquire(self, op: Op) -> Value:
        return self.scopes[op]  # It is empty: at the start, and after each release.

    def emit_heap(self, op: Op, count: Value, scope: Value) -> Value:
        size = self.binary("mul", count, self.alignment(pointer_of(op.result.type).element))
        address = self.service("zeros" if op.attributes.get("zeroed") else "heap", scope, size)
        return self.cast("inttoptr", address, self.type(op.result.type))

    def emit_collect(self, op: Op, scope: Value, *survivors: Value) -> None:
        for survivor in survivors:
            self.service("keep", scope, survivor)
        self.service("collect", scope)

    def emit_release(self, op: Op, scope: Value, heir: Value) -> None:
        self.service("release", scope, heir)

    def emit_lend(self, op: Op, pointer: Value, index: Value) -> Value:
        return self.cast("ptrtoint", self.address(pointer, index), I64)

    def emit_library(self, op: Op, request: Value, *arguments: Value) -> Value:
        return self.service("library", request, self.in_words(arguments))

    def in_words(self, arguments: Sequence[Value]) -> Value:
        words = self.first_element(self.alloca(ll.Array(I64, len(arguments)), 8))
        for position, argument in enumerate(map(self.to_memory, arguments)):
            self.store(
                argument,
                self.point_at(self.address(words, Constant(I32, position)), argument.type),
                8,
            )
        return words

    def emit_parallel(self, op: Op, record: Value, chunks: Value, *arguments: Value) -> Value:
        task = self.module.functions[f"task{op.attributes['task']}"]
        words = self.in_words(arguments)
        return self.choose(
            self.compare("icmp", "eq", chunks, 1),
            lambda: [self.call(task, words, Constant(I64, 0), chunks)],
            lambda: [self.service("parallel", record, task, words, chunks)],
        )[0]
