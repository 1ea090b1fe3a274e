"""Compiles word code (see `words.py`) and loads it."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

from wootz.errors import InternalError
from wootz.native import disk_cache, llvm, words
from wootz.native.builder import LLVMBuilder
from wootz.native.module import BasicBlock, Constant, LLVMFunction, LLVMModule, Value
from wootz.native.text import module_text
from wootz.native.types import (
    DOUBLE,
    FLOAT,
    I1,
    I32,
    I64,
    VOID,
    Array,
    FunctionType,
    Int,
    Pointer,
    Struct,
)

_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.FloorDiv: "sdiv",
    ast.Mod: "srem",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.LShift: "shl",
    ast.RShift: "ashr",
}
_PREDICATES = {
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "slt",
    ast.LtE: "sle",
    ast.Gt: "sgt",
    ast.GtE: "sge",
}
_C_TYPES = {"w": I64, "i": I32, "d": DOUBLE, "v": VOID}


def load(source: ModuleType, imports: Mapping[str, int] | None = None) -> llvm.LoadedObject:
    """The routines of a Python module as machine code, each exported under its own name."""
    machine = llvm.host()

    def build() -> bytes:
        text = module_text(translate(source, machine))
        return llvm.object_code(llvm.optimise(text, machine), machine)

    code = disk_cache.remember(f"word code {source.__name__} {machine}", build)
    return llvm.LoadedObject(code, _routines(source), imports)


def translate(source: ModuleType, machine: llvm.Machine) -> LLVMModule:
    """The routines of a Python module as an LLVM module, with all that they call."""
    module = LLVMModule()
    for function in _routines(source).values():
        _define(module, function, machine)
    return module


def _routines(source: ModuleType) -> dict[str, Callable[..., object]]:
    return {
        v.__name__: v for v in vars(source).values() if inspect.isfunction(v) and _is_routine(v)
    }


def _is_routine(candidate: object) -> bool:
    return hasattr(candidate, "is_routine")


def _define(module: LLVMModule, routine: Any, machine: llvm.Machine) -> LLVMFunction:
    signature = FunctionType(I64, (I64,) * routine.__code__.co_argcount)
    function = module.function(routine.__name__, signature)
    if not function.blocks:
        function.attributes.append("nounwind")
        definition = ast.parse(inspect.getsource(routine)).body[0]
        assert isinstance(definition, ast.FunctionDef)
        _Routine(module, function, routine, machine).define(definition)
    return function


def _word(value: int) -> Constant:
    return Constant(I64, value)


class _Routine(LLVMBuilder):
    def __init__(
        self, module: LLVMModule, function: LLVMFunction, routine: Any, machine: llvm.Machine
    ) -> None:
        super().__init__(module, function)
        self.machine = machine
        self.namespace: dict[str, Any] = routine.__globals__
        self.variables = {name: self.alloca(I64, 8) for name in routine.__code__.co_varnames}
        self.loops: list[tuple[BasicBlock, BasicBlock]] = []

    def define(self, definition: ast.FunctionDef) -> None:
        for argument, value in zip(definition.args.args, self.function.parameters, strict=True):
            self.store(value, self.variables[argument.arg], 8)
        self.run(definition.body)
        self.ret(_word(0))

    def refuse(self, node: ast.AST) -> InternalError:
        return InternalError(self.function.name, f"`{ast.unparse(node)}` is not word code")

    def constant(self, node: ast.expr) -> Any:
        """What a global name, or a chain of attributes on one, stands for."""
        return eval(ast.unparse(node), self.namespace)

    # Statements

    def run(self, statements: list[ast.stmt]) -> list[Value]:
        for statement in statements:
            self.statement(statement)
        return []

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Pass() | ast.Expr(ast.Constant()):
                pass
            case ast.Expr(value):
                self.value(value)
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(sources)):
                for target, result in zip(targets, list(map(self.value, sources)), strict=True):
                    self.assign(target, result)
            case ast.Assign(targets, value):
                result = self.value(value)
                for target in targets:
                    self.assign(target, result)
            case ast.AugAssign(target, operator, value):
                self.assign(target, self.value(ast.BinOp(target, operator, value)))
            case ast.If(test, body, orelse):
                self.choose(self.truth(test), lambda: self.run(body), lambda: self.run(orelse))
            case ast.While(test, body, []):
                self.loop(lambda: self.truth(test), body)
            case ast.For(target, ast.Call(ast.Name("range"), bounds), body, []):
                self.count(target, [self.value(bound) for bound in bounds], body)
            case ast.Break() | ast.Continue():
                self.jump(self.loops[-1][isinstance(node, ast.Break)])
                self.enter(BasicBlock())
            case ast.Return(value):
                self.ret(self.value(value) if value else _word(0))
                self.enter(BasicBlock())
            case _:
                raise self.refuse(node)

    def loop(self, test: Callable[[], Value], body: list[ast.stmt]) -> None:
        head, inside, after = BasicBlock(), BasicBlock(), BasicBlock()
        self.jump(head)
        self.enter(head)
        self.branch(test(), inside, after)
        self.enter(inside)
        self.loops.append((head, after))
        self.run(body)
        self.loops.pop()
        self.jump(head)
        self.enter(after)

    def count(self, target: ast.expr, bounds: list[Value], body: list[ast.stmt]) -> None:
        bounds = [_word(0), *bounds] if len(bounds) == 1 else bounds
        start, stop, step, *_ = *bounds, _word(1)
        counter = self.alloca(I64, 8)
        self.store(start, counter, 8)

        def advance() -> Value:
            current = self.load(counter, 8)
            self.assign(target, current)
            self.store(self.binary("add", current, step), counter, 8)
            return self.compare("icmp", "slt", current, stop)

        self.loop(advance, body)

    def assign(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name):
            self.store(value, self.variables[target.id], 8)
        elif isinstance(target, ast.Subscript):
            memory, pointer = self.element(target)
            narrow = self.cast("trunc", value, Int(memory.bits))
            self.store(narrow, pointer, memory.bits // 8, "seq_cst" if memory.atomic else "")
        else:
            raise self.refuse(target)

    # Expressions

    def element(self, node: ast.Subscript) -> tuple[words.WordMemory, Value]:
        memory = self.constant(node.value)
        address, *index = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        pointer = self.cast("inttoptr", self.value(address), Pointer(Int(memory.bits)))
        return memory, self.address(pointer, self.value(index[0])) if index else pointer

    def truth(self, node: ast.expr) -> Value:
        match node:
            case ast.Compare(left, [operator], [right]):
                predicate = _PREDICATES[type(operator)]
                return self.compare("icmp", predicate, self.value(left), self.value(right))
            case ast.Compare(left, [operator, *operators], [middle, *others]):
                first = ast.Compare(left, [operator], [middle])
                return self.truth(
                    ast.BoolOp(ast.And(), [first, ast.Compare(middle, operators, others)])
                )
            case ast.UnaryOp(ast.Not(), operand):
                return self.binary("xor", self.truth(operand), 1)
            case ast.BoolOp(_, [only]):
                return self.truth(only)
            case ast.BoolOp(operator, [head, *tail]):
                decided = isinstance(operator, ast.Or)
                arms = (
                    lambda: [self.truth(ast.BoolOp(operator, tail))],
                    lambda: [Constant(I1, decided)],
                )
                return self.choose(self.truth(head), arms[decided], arms[not decided])[0]
        return self.compare("icmp", "ne", self.value(node), 0)

    def value(self, node: ast.expr) -> Value:
        match node:
            case ast.Name(name) if name in self.variables:
                return self.load(self.variables[name], 8)
            case ast.Name() | ast.Attribute() | ast.Constant():
                return _word(int(self.constant(node)))
            case ast.BinOp(left, operator, right):
                return self.binary(_OPERATORS[type(operator)], self.value(left), self.value(right))
            case ast.UnaryOp(ast.USub(), operand):
                return self.binary("sub", _word(0), self.value(operand))
            case ast.UnaryOp(ast.Invert(), operand):
                return self.binary("xor", self.value(operand), -1)
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp(ast.Not()):
                return self.cast("zext", self.truth(node), I64)
            case ast.IfExp(test, a, b):
                arms = (lambda: [self.value(a)], lambda: [self.value(b)])
                return self.choose(self.truth(test), *arms)[0]
            case ast.Subscript():
                memory, pointer = self.element(node)
                loaded = self.load(pointer, memory.bits // 8, "seq_cst" if memory.atomic else "")
                return self.cast("sext" if memory.signed else "zext", loaded, I64)
            case ast.Call(callee, arguments, []):
                return self.apply(node, self.constant(callee), arguments)
        raise self.refuse(node)

    def apply(self, node: ast.Call, callee: Any, nodes: list[ast.expr]) -> Value:
        if callee is words.stack:
            return self.cast("ptrtoint", self.alloca(Array(I64, self.constant(nodes[0])), 16), I64)
        if callee is words.address_of:
            code = self.constant(nodes[0])
            if _is_routine(code):
                return self.cast("ptrtoint", _define(self.module, code, self.machine), I64)
            return self.cast(
                "ptrtoint", self.module.function(code.name, FunctionType(VOID, ())), I64
            )
        arguments = [self.value(argument) for argument in nodes]
        if _is_routine(callee):
            return self.call(_define(self.module, callee, self.machine), *arguments)
        if isinstance(callee, words.Foreign):
            return self.foreign(callee, arguments)
        if callee in (min, max):
            return self.call_named(f"llvm.s{callee.__name__}.i64", I64, *arguments)
        if callee in (words.fetch_add, words.compare_and_swap):
            arguments[0] = self.cast("inttoptr", arguments[0], Pointer(I64))
        pair = Struct((I64, I1))
        match callee:
            case words.fetch_add:
                return self.emit("atomicrmw", I64, *arguments, operation="add", ordering="seq_cst")
            case words.compare_and_swap:
                outcome = self.emit("cmpxchg", pair, *arguments, ordering="seq_cst")
                return self.cast("zext", self.field(outcome, 1), I64)
            case words.product_overflows:
                product = self.call_named("llvm.smul.with.overflow.i64", pair, *arguments)
                return self.cast("zext", self.field(product, 1), I64)
            case words.to_float32:
                single = self.cast("fptrunc", self.cast("bitcast", arguments[0], DOUBLE), FLOAT)
                return self.cast("zext", self.cast("bitcast", single, I32), I64)
            case words.pause:
                if self.machine.triple.startswith("x86"):
                    self.call_named("llvm.x86.sse2.pause", VOID)
                elif self.machine.triple.startswith(("arm64", "aarch64")):
                    # `yield` would take no time at all.
                    self.call_named("llvm.aarch64.isb", VOID, Constant(I32, 15))
                return _word(0)
        raise self.refuse(node)

    def foreign(self, callee: words.Foreign, arguments: list[Value]) -> Value:
        signature = FunctionType(
            _C_TYPES[callee.result], tuple(_C_TYPES[p] for p in callee.parameters)
        )
        if callee.name:
            function: Value = self.module.function(callee.name, signature)
        else:
            function = self.cast("inttoptr", arguments.pop(0), Pointer(signature))
        converted = [
            self.cast("bitcast" if type is DOUBLE else "trunc", argument, type)
            for argument, type in zip(arguments, signature.parameters, strict=True)
        ]
        result = self.call(function, *converted)
        if signature.result is VOID:
            return _word(0)
        return self.cast("bitcast" if signature.result is DOUBLE else "sext", result, I64)
