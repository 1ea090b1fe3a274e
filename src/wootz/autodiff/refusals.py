"""Errors that name the user's line, and what becomes of a value that leaves for Python.

Such a value has no derivative, which is harmless if it is only compared or shown. Nothing can
follow a Python float, so the caller's source is read to find what is done with it.
"""

from __future__ import annotations

import ast
import functools
import inspect
import itertools
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import NoReturn

import numpy as np
from numpy.lib.array_utils import byte_bounds

from wootz.errors import CompileError, Span
from wootz.frontend.source import lines_of
from wootz.provenance import is_ours, is_users
from wootz.runtime.base import Buffer

_SHOWING = {"__repr__", "__str__", "__format__", "__bool__", "__int__"}
_ENDS = {"print", "repr", "str", "format", "bool", "int", "len", "isnan", "isinf", "isfinite"}
_ENDS |= {"allclose", "isclose", "array_equal", "stop_gradient"}
_PASSES = {"abs", "float", "min", "max", "sum", "mean", "round", "sqrt", "log", "log10", "norm"}
_PASSES |= {"item", "tolist", "numpy", "asarray", "array"}
_SCOPES = ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda

Position = tuple[int | None, ...]


def _frames() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        yield frame


def _position(frame: FrameType) -> Position:
    return next(itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))


def refuse(cause: str, hint: str) -> NoReturn:
    raise CompileError(cause, _users_line(), hint=hint)


def _users_line() -> Span | None:
    if not (frame := next(filter(is_users, _frames()), None)):
        return None
    file, line = frame.f_code.co_filename, frame.f_lineno
    text = "".join(lines_of(file, frame.f_globals)[line - 1 : line])
    _, last, start, end = _position(frame)
    return Span(file, line, start or 0, (end or 0) if last == line else len(text), text)


def users_caller() -> int:
    """The identity of the innermost frame that is the user's."""
    return id(next(filter(is_users, _frames()), None))


def require_unnamed(buffer: Buffer, caller: int) -> None:
    """Refuse if the code that `caller` is waiting for names a NumPy array that lies in `buffer`."""
    for frame in filter(is_users, itertools.takewhile(lambda f: id(f) != caller, _frames())):
        used = {name: frame.f_globals.get(name) for name in frame.f_code.co_names}
        for name, value in (used | dict(frame.f_locals)).items():
            low, high = byte_bounds(value) if isinstance(value, np.ndarray) else (0, 0)
            if max(low, buffer.address) < min(high, buffer.address + buffer.size):
                refuse(
                    f"this writes a value that has a derivative where NumPy's `{name}` can read it",
                    "make the array with `wz.array`, which copies",
                )


def is_only_looked_at() -> bool:
    """Whether the elements that are being read cannot reach the function's result."""
    for frame in _frames():
        if is_users(frame):
            text = "".join(lines_of(frame.f_code.co_filename, frame.f_globals))
            return _is_harmless(text, frame.f_code, _position(frame))
        if is_ours(frame) and frame.f_code.co_name in _SHOWING:
            return True
    return False


@functools.lru_cache(256)
def _is_harmless(text: str, code: CodeType, position: Position) -> bool:
    try:
        tree = ast.parse(text)
    except SyntaxError:
        return False
    for node in [node for node in ast.walk(tree) if isinstance(node, ast.expr)]:
        if position == (node.lineno, node.end_lineno, node.col_offset, node.end_col_offset):
            return _Uses(tree, code).end(node)
    return False


class _Uses:
    """Follows a value through arithmetic and local names."""

    def __init__(self, tree: ast.AST, code: CodeType) -> None:
        self._parents = {own: node for node in ast.walk(tree) for own in ast.iter_child_nodes(node)}
        self._locals = {*code.co_varnames, *code.co_cellvars}
        self._followed: set[str] = set()

    def end(self, node: ast.AST) -> bool:
        """Whether all that is made of this expression ends in a comparison or in text."""
        if isinstance(node, ast.Compare) or _called(node) in _ENDS:
            return True
        match parent := self._parents[node]:
            case ast.Compare() | ast.FormattedValue():
                return True
            case ast.If() | ast.While() | ast.Assert():
                return True
            case ast.Expr():
                return _called(node) in _PASSES
            case ast.IfExp() if node is parent.test:
                return True
            case ast.BinOp() | ast.UnaryOp() | ast.BoolOp() | ast.IfExp() | ast.Tuple():
                return self.end(parent)
            case ast.Subscript() | ast.Attribute():
                return isinstance(parent.ctx, ast.Load) and self.end(parent)
            case ast.Call():
                return _called(parent) in _ENDS | _PASSES and self.end(parent)
            case ast.Assign(targets=[target]) | ast.AugAssign(target=target):
                return self._name_ends(target)
            case ast.NamedExpr(target=target):
                return self._name_ends(target) and self.end(parent)
        return False

    def _name_ends(self, target: ast.AST) -> bool:
        if not (isinstance(target, ast.Name) and target.id in self._locals):
            return False
        if target.id in self._followed:
            return True
        self._followed.add(target.id)
        scope: ast.AST = target
        while not isinstance(scope, _SCOPES) and scope in self._parents:
            scope = self._parents[scope]
        names = [n for n in ast.walk(scope) if isinstance(n, ast.Name) and n.id == target.id]
        return all(self.end(name) for name in names if isinstance(name.ctx, ast.Load))


def _called(node: ast.AST) -> str | None:
    function = node.func if isinstance(node, ast.Call) else None
    return getattr(function, "id", None) or getattr(function, "attr", None)
