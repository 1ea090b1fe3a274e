"""Errors that name the user's line, and which reads of an array's elements need no care.

Where the caller's source shows that they are only compared or shown, they cannot come back. Any
other read is left to `escapes.py`.
"""

from __future__ import annotations

import ast
import functools
import inspect
import itertools
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import NoReturn

from wootz.errors import CompileError, Span
from wootz.frontend.source import lines_of
from wootz.provenance import is_ours, is_users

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
    raise refusal(cause, hint)()


def refusal(cause: str, hint: str) -> Callable[[], CompileError]:
    """What makes the error, for the line that is running now."""
    return functools.partial(CompileError, cause, _users_line(), hint=hint)


def refuse_other_thread() -> NoReturn:
    refuse("another thread is differentiating by this array", "use it in that thread alone")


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


def users_frames(caller: int) -> list[FrameType]:
    """Those that the frame `caller` is waiting for, innermost first."""
    return list(filter(is_users, itertools.takewhile(lambda f: id(f) != caller, _frames())))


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
        if isinstance(node, ast.Call) and _may_store(node):
            return False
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


def _may_store(call: ast.Call) -> bool:
    """As NumPy's functions do in `out`, which may be given by position."""
    is_method = isinstance(call.func, ast.Attribute) and _called(call) in _PASSES
    return any(own.arg in ("out", None) for own in call.keywords) or (
        is_method and len(call.args) > 1
    )


def _called(node: ast.AST) -> str | None:
    function = node.func if isinstance(node, ast.Call) else None
    return getattr(function, "id", None) or getattr(function, "attr", None)
