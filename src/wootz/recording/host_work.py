"""Finds where Python itself computes on another library's array, which no device ever sees.

It reads the block's source and that of the functions which the block calls, and follows each name
to the object that it holds when the block has ended.
"""

from __future__ import annotations

import ast
import builtins
import contextlib
import inspect
from collections import ChainMap
from collections.abc import Iterable, Mapping
from types import FunctionType, MethodType
from typing import Any, NamedTuple

from wootz.array.core import Array
from wootz.errors import CompileError
from wootz.frontend import source
from wootz.language.generic import Generic
from wootz.launch.arguments import is_array
from wootz.provenance import is_foreign, is_users
from wootz.recording.snapshot import local_names

_VIEWS = {
    *("T", "mT", "real", "imag", "reshape", "ravel", "view", "transpose", "squeeze", "unsqueeze"),
    *("detach", "numpy", "asarray", "from_numpy", "from_dlpack", "broadcast_to"),
}
_INQUIRIES = {
    *("len", "print", "isinstance", "shape", "ndim", "size", "dim", "numel", "stride", "zip"),
    *("empty_like", "zeros_like", "ones_like", "full_like"),
}
_GENERATORS = {"default_rng", "RandomState", "Random", "SystemRandom"}
_STORES = {"fill", "put", "copyto", "shuffle", "at"}


class HostAccess(NamedTuple):
    """`node` reads the elements of `array`, or if `writes` changes them. With no array, it seeds
    one of the host's generators from the system's entropy.
    """

    array: Any
    writes: bool
    node: ast.AST


def accesses(block: Iterable[ast.stmt], scope: Mapping[str, object]) -> list[HostAccess]:
    finder = _Finder(scope, [], set())
    for statement in block:
        finder.value(statement)
    return finder.found


class _Finder:
    def __init__(
        self, scope: Mapping[str, object], found: list[HostAccess], active: set[object]
    ) -> None:
        self.found = found
        self._scope = ChainMap[str, object]({}, dict(scope), vars(builtins))
        self._active = active

    def value(self, node: ast.AST) -> Any:
        """What `node` gives, as far as can be told: for a view or a device's result, its source."""
        match node:
            case ast.Name(name):
                return self._scope.get(name)
            case ast.Constant(constant):
                return constant
            case ast.Attribute(owner, name):
                return _attribute(self.value(owner), name)
            case ast.Subscript():
                return self._item(node)
            case ast.Call():
                return self._call(node)
            case ast.BinOp() | ast.Compare() | ast.UnaryOp() if not _is_identity(node):
                return self._compute(node, list(map(self.value, ast.iter_child_nodes(node))))
            case ast.AugAssign(target, _, value):
                self._note(self.value(target), node, writes=True)
                self._compute(node, [self.value(target), self.value(value)])
            case ast.Assign([ast.Name(name)], value) if self._active:
                self._scope[name] = self.value(value)
            case ast.Assign([ast.Subscript() as target], value):
                self.value(target)
                self._note(self.value(value), node, writes=False)
            case ast.Lambda() | ast.FunctionDef():
                pass
            case _:
                for child in ast.iter_child_nodes(node):
                    self.value(child)

    def _note(self, thing: object, node: ast.AST, *, writes: bool) -> None:
        if is_array(thing) and not isinstance(thing, Array):
            self.found.append(HostAccess(thing, writes, node))

    def _compute(self, node: ast.AST, operands: list[Any]) -> Array | None:
        """With one of our arrays among the operands, the work is a device's."""
        result = _ours(operands)
        for operand in operands if result is None else ():
            self._note(operand, node, writes=False)
        return result

    def _item(self, node: ast.Subscript) -> Any:
        owner, key = self.value(node.value), self.value(node.slice)
        if type(owner) in (list, tuple, dict):
            with contextlib.suppress(LookupError, TypeError):
                return None if is_array(key) else owner[key]
        if not is_array(owner):
            return None
        keys = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        is_view = any(isinstance(k, ast.Slice) or ast.unparse(k) in ("...", "None") for k in keys)
        is_element = not is_view and len(keys) == getattr(owner, "ndim", None)
        if isinstance(node.ctx, ast.Store) or is_element:
            self._note(owner, node, writes=isinstance(node.ctx, ast.Store))
        return owner

    def _call(self, node: ast.Call) -> Any:
        callee = self.value(node.func)
        given = list(map(self.value, node.args))
        named = {str(keyword.arg): self.value(keyword.value) for keyword in node.keywords}
        if isinstance(callee, MethodType):
            given, callee = [callee.__self__, *given], callee.__func__
        if isinstance(callee, FunctionType) and is_users(callee):
            return self._enter(callee, given, named)
        name = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
        is_hosts = isinstance(callee, Generic) or (callee is not None and is_foreign(callee))
        if isinstance(node.func, ast.Attribute) and is_array(owner := self.value(node.func.value)):
            given, is_hosts = [owner, *given], True
        if is_hosts and name in _GENERATORS and not (node.args or node.keywords):
            self.found.append(HostAccess(None, False, node))
        is_copy = name == "array" or (name == "asarray" and (given[1:] or named.get("copy")))
        if name in _VIEWS and not is_copy:
            return next(iter(given), None)
        if name in _INQUIRIES or not (is_hosts or is_copy):
            return _ours(given)
        if (result := self._compute(node, [*given, *named.values()])) is None:
            is_store = given and (name in _STORES or name.endswith("_"))
            self._note(given[0] if is_store else named.get("out"), node, writes=True)
        return result

    def _enter(self, function: FunctionType, given: list[Any], named: dict[str, Any]) -> None:
        if function in self._active:
            return
        with contextlib.suppress(CompileError, TypeError, ValueError):
            body = source.definition(function)[1].body
            cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
            scope = function.__globals__ | dict.fromkeys(local_names(function))
            scope |= {name: cell.cell_contents for name, cell in cells}
            signature = inspect.signature(function, follow_wrapped=False)
            scope |= signature.bind_partial(*given, **named).arguments
            inner = _Finder(scope, self.found, self._active | {function})
            for statement in body if isinstance(body, list) else [body]:
                inner.value(statement)


def _ours(values: list[Any]) -> Array | None:
    return next((x for x in values if isinstance(x, Array)), None)


def _is_identity(node: ast.AST) -> bool:
    return isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Is | ast.IsNot)


def _attribute(owner: object, name: str) -> object:
    """As `getattr`, but it runs no code."""
    if is_array(owner):
        return owner if name in _VIEWS else None
    found = inspect.getattr_static(owner, name, None)
    is_classes = found is inspect.getattr_static(type(owner), name, None)
    if is_classes and (inspect.isfunction(found) or inspect.ismemberdescriptor(found)):
        return getattr(owner, name, None)
    return found
