"""Holds a kernel from `generator.py` against the same source in CPython, faults included."""

import ast
import itertools
import math
import operator
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from programs.indices import generator
from programs.indices.generator import TYPED

import wootz as wz

FAULTS = (IndexError, ZeroDivisionError, OverflowError, ValueError)
LAUNCHES = 6
STEPS = 30_000
_LIMITS = {name: np.iinfo(name) for name in TYPED.values()}
_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.Pow: "pow",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and_",
    ast.BitOr: "or_",
    ast.BitXor: "xor",
    ast.USub: "neg",
    ast.Invert: "invert",
    ast.Not: "not_",
}


class Meaningless(Exception):
    """The launch runs too long, or its numbers grow too long."""


class Outcome(NamedTuple):
    """The classes of CPython's faults. A kernel `may_overflow` if some Python int had no room: in
    64 bits, or in the type that it may have been joined with.
    """

    faults: set
    may_overflow: bool


def _call(name, *arguments):
    return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])


def _joined_type(node):
    names = (name.id for name in ast.walk(node) if isinstance(name, ast.Name))
    return next(
        (generator.TYPED[generator.JOINED[n]] for n in names if n in generator.JOINED), None
    )


class _Watcher(ast.NodeTransformer):
    """Passes every result through `watch`, which changes none. Arithmetic goes through
    `compute`, which for a joined variable also looks at the result in Python's ints.
    """

    def visit_Assign(self, node):
        type = _joined_type(node.targets[0])
        node = self.generic_visit(node)
        if type:
            node.value = _call("watch", node.value, ast.Constant(type))
        return node

    def visit_AugAssign(self, node):
        if not isinstance(node.target, ast.Name):
            return ast.AugAssign(self.visit(node.target), node.op, self.visit(node.value))
        old = ast.Name(node.target.id, ast.Load())
        return self.visit(ast.Assign([node.target], ast.BinOp(old, node.op, node.value)))

    def visit_BinOp(self, node):
        return self.arithmetic(node, _OPERATORS[type(node.op)], node.left, node.right)

    def visit_UnaryOp(self, node):
        return self.arithmetic(node, _OPERATORS[type(node.op)], node.operand)

    def visit_Call(self, node):
        if ast.unparse(node.func) == "abs":
            return self.arithmetic(node, "abs", *node.args)
        return _call("watch", self.generic_visit(node))

    def visit_For(self, node):
        node = self.generic_visit(node)
        node.body[:0] = ast.parse("watch(0)").body
        return node

    def arithmetic(self, node, name, *operands):
        type = _joined_type(node)
        return _call("compute", ast.Constant(name), ast.Constant(type), *map(self.visit, operands))


def in_cpython(source, launch):
    """Run the kernel once for each thread."""
    steps, faults, cramped = itertools.count(), set(), []

    def watch(value, joined=None):
        if next(steps) > STEPS or (type(value) is int and value.bit_length() > 4096):
            raise Meaningless
        limits = _LIMITS[joined or "int64"]
        if type(value) is int and not limits.min <= value <= limits.max:
            cramped.append(value)
        return value

    def compute(name, joined, *operands):
        function = getattr(operator, name)
        if joined:
            watch(function(*(watch(int(operand), joined) for operand in operands)), joined)
        return watch(function(*operands))

    language = SimpleNamespace(
        local_array=lambda size, dtype: np.zeros(size, dtype.dtype),
        **{name: getattr(wz, name) for name in (*TYPED.values(), "float32")},
    )
    names = {"wz": language, "math": math, "watch": watch, "compute": compute}
    tree = ast.fix_missing_locations(_Watcher().visit(ast.parse(source)))
    exec(compile(tree, "<oracle>", "exec"), names)
    for position in np.ndindex(launch.grid):
        language.index = lambda rank, position=position: position if rank > 1 else position[0]
        try:
            with np.errstate(all="ignore", divide="raise"):
                names["kernel"](*launch.arguments)
        except FloatingPointError:
            faults.add(ZeroDivisionError)
        except FAULTS as fault:
            faults.add(type(fault))
    return Outcome(faults, bool(cramped))


def source(seed, device):
    return generator.program(seed).source


def disagreement(source, seed, device):
    """How `device` first departs from CPython over the launches of `seed`, if it does."""
    kernel = wz.kernel(wz.from_source(source, {"wz": wz, "math": math}))
    rank = generator.program(seed).rank
    for number in range(LAUNCHES):
        expected, found = (generator.launch(seed, rank, number) for _ in range(2))
        try:
            faults, may_overflow = in_cpython(source, expected)
        except Meaningless:
            continue
        raised = None
        try:
            kernel(*found.arguments, grid=found.grid, device=device)
        except wz.CompileError as error:
            if "bounds of a `range` must fit in 64 bits" in str(error):
                return None
            raise
        except FAULTS as fault:
            raised = fault
        if may_overflow and type(raised) in (OverflowError, *faults):
            continue  # Some thread may have stopped early, whichever fault was reported.
        scalars = f"launch {number}, grid {found.grid}, scalars {found.arguments[-4:]}"
        if type(raised) not in (faults or {type(None)}):
            return f"raised {raised!r} and not one of {faults}: {scalars}"
        for mine, theirs in zip(found.memory, expected.memory, strict=True):
            if len(wrong := np.flatnonzero(mine != theirs)):
                return f"wrote {mine[wrong][:6]} and not {theirs[wrong][:6]}: {scalars}"
    return None
