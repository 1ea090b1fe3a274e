"""Variables: which frame owns a name, and reading and writing it."""

from __future__ import annotations

import ast
import functools
import itertools
from typing import Any, cast

from wootz.errors import CompileError
from wootz.frontend.captures import MISSING, HostRead
from wootz.frontend.context import Context, Unreachable
from wootz.frontend.operations import objects
from wootz.frontend.source import Definition
from wootz.frontend.state import UNBOUND, MaybeBound
from wootz.frontend.values import Frame, Object, Scalar, View
from wootz.ir.builder import FALSE
from wootz.provenance import is_ours

_BINDING = (ast.FunctionDef, ast.AsyncFunctionDef)
_DECLARING, _YIELDING = (ast.Nonlocal, ast.Global), (ast.Yield, ast.YieldFrom)
_NOTABLE = frozenset((*_BINDING, *_DECLARING, *_YIELDING))


@functools.lru_cache(4096)
def _in_scope(*nodes: ast.AST) -> list[ast.AST]:
    """What binds, declares or yields within `nodes`, but for what belongs to an inner scope."""
    pending, found = list(nodes), list[ast.AST]()
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name):
            found += [] if isinstance(node.ctx, ast.Load) else [node]
        elif isinstance(node, ast.BinOp):  # Most nodes are of these first kinds.
            pending += node.left, node.right
        elif isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif not isinstance(node, ast.Constant):
            found += [node] * (type(node) in _NOTABLE)
            if not isinstance(node, (*_BINDING, ast.Lambda, ast.ClassDef)):
                pending += ast.iter_child_nodes(node)
    return found


@functools.lru_cache(4096)
def assigned_in(*nodes: ast.AST) -> frozenset[str]:
    return frozenset(
        node.id if isinstance(node, ast.Name) else node.name
        for node in _in_scope(*nodes)
        if isinstance(node, ast.Name | ast.FunctionDef | ast.AsyncFunctionDef)
    )


@functools.lru_cache(4096)
def locals_of(function: Definition) -> frozenset[str]:
    body = _body(function)
    signature = ast.iter_child_nodes(function.args)
    parameters = {node.arg for node in signature if isinstance(node, ast.arg)}
    declared = (node for node in _in_scope(*body) if isinstance(node, _DECLARING))
    return assigned_in(*body).union(parameters).difference(*(node.names for node in declared))


@functools.lru_cache(4096)
def yields(function: Definition) -> bool:
    return any(isinstance(node, _YIELDING) for node in _in_scope(*_body(function)))


def _body(function: Definition) -> list[ast.AST]:
    return [*function.body] if isinstance(function.body, list) else [function.body]


def mangled(cx: Context, attribute: str) -> str:
    """Within a class, Python puts the class's name before an attribute such as `__size`."""
    if not attribute.startswith("__") or attribute.endswith("__"):
        return attribute
    scopes = itertools.pairwise(cx.frame.function.__code__.co_qualname.split("."))
    classes = [outer for outer, inner in scopes if "<locals>" not in (outer, inner)]
    return f"_{classes[-1].lstrip('_')}{attribute}" if classes else attribute


def owner(cx: Context, name: str) -> Frame | None:
    frame: Frame | None = cx.frame
    while frame and name not in frame.names:
        frame = frame.parent
    return frame


def write(cx: Context, name: str, value: Object) -> None:
    if not (frame := owner(cx, name)):
        cx.fail(
            f"`{name}` belongs to the host, and a kernel cannot assign it",
            "store the value in an array argument",
        )
    if isinstance(value, Scalar | View) and not cx.frame.in_library:
        held = value.value if isinstance(value, Scalar) else value.pointer
        held.name = held.name or name
    cx.state[frame, name] = value


def read(cx: Context, name: str) -> Object:
    if not (frame := owner(cx, name)):
        return _from_host(cx, name)
    value = cx.state[frame, name]
    if value is UNBOUND or isinstance(value, MaybeBound):
        # An earlier iteration may have assigned it, which only the loop can find out.
        attempts = [found for found in cx.attempts if frame.born < found.start]
        for found in attempts:
            found.read_unbound.setdefault((frame, name), None)
        if value is UNBOUND:
            hint = "give it a value first"
            if name in frame.function.__globals__:
                hint = "assigning it makes it a local variable; give the local one another name"
            error = CompileError(f"`{name}` is read before it is assigned", cx.b.span, hint=hint)
            if not attempts:
                raise error
            attempts[0].read_unbound[frame, name] = error
            cx.check(FALSE, UnboundLocalError, error.cause)
            raise Unreachable
    return cx.usable(value, f"`{name}`")


def _from_host(cx: Context, name: str) -> Object:
    function = cx.frame.function
    free = function.__code__.co_freevars
    builtins = cast(Any, function).__builtins__
    if name in free and function.__closure__:
        cell = function.__closure__[free.index(name)]
        found = cx.captures.watch(HostRead.ATTRIBUTE, cell, "cell_contents")
    elif is_ours(function):
        found = function.__globals__.get(name, builtins.get(name, MISSING))
    else:
        found = cx.captures.watch(HostRead.ENTRY, function.__globals__, name)
        if found is MISSING:
            found = cx.captures.watch(HostRead.ENTRY, builtins, name)
    if found is MISSING:
        known = [*sorted(cx.frame.names), *function.__globals__, *builtins]
        cx.fail(f"`{name}` is not defined", objects.closest(name, known))
    return cx.captures.adopt(found)
