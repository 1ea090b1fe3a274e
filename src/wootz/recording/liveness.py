"""Which names some Python reads before it has assigned them: its upward-exposed uses.

A variable is known by its name, and an attribute by its name after a dot, whatever its owner.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable
from types import CodeType

from wootz.frontend.source import nested_code


class Uses:
    """Of the names that the code has `mentioned`, the earlier value of some is `read`, of some
    `tested` by a condition, and of some only `updated`, as by `+=` or `append`.
    """

    def __init__(self) -> None:
        self.mentioned: set[str] = set()
        self.read: set[str] = set()
        self.tested: set[str] = set()
        self.updated: set[str] = set()

    def add(self, nodes: Iterable[ast.AST], local: Iterable[str] = ()) -> None:
        """Take in statements that run in this order. `local` names begin with no value."""
        self._sequence(nodes, set(local))

    def assume(self, code: CodeType, variables: Iterable[str]) -> None:
        """Take in code that has no source, and so may read all that it names."""
        names = {name for inner in nested_code(code) for name in inner.co_names}
        names |= {f".{name}" for name in names}.union(variables)
        self.mentioned |= names
        self.read |= names

    def _sequence(self, nodes: Iterable[ast.AST | None], assigned: set[str]) -> set[str]:
        for node in filter(None, nodes):
            self._visit(node, assigned)
        return assigned

    def _visit(self, node: ast.AST, assigned: set[str]) -> None:
        match node:
            case ast.Name(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
                self._use(node, assigned, set())
                assigned.add(ast.unparse(node))
            case ast.Name() | ast.Attribute():
                self._use(node, assigned, self.read)
            case ast.Constant(str(text)):  # It may be given to `getattr`.
                self.mentioned.add(f".{text}")
            case ast.Assign(targets, value):
                self._sequence([value, *targets], assigned)
            case ast.AnnAssign(target=target, value=given) | ast.NamedExpr(target, given):
                self._sequence([given, target], assigned)
            case ast.AugAssign(target, _, value):
                self._visit(value, assigned)
                self._use(target, assigned, self.updated)
            case ast.Subscript(ctx=ast.Store()):
                self._use(node, assigned, self.updated)
            case ast.Call(ast.Attribute(owner, "append"), arguments):
                self.mentioned.add(".append")
                self._use(owner, assigned, self.updated)
                self._sequence(arguments, assigned)
            case ast.If(test, body, orelse) | ast.While(test, body, orelse):
                self._visit(test, assigned)
                self.tested.update(map(_name, ast.walk(test)))
                ends = [self._sequence(branch, set(assigned)) for branch in (body, orelse)]
                assigned |= ends[0] & ends[1]
            case ast.For(target, items, body, orelse):
                self._visit(items, assigned)
                self._sequence([target, *body, *orelse], set(assigned))
            case ast.comprehension(target, items, conditions):
                self._sequence([items, target, *conditions], assigned)
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                self._sequence([*node.generators, *ast.iter_child_nodes(node)], set(assigned))
            case ast.Lambda(parameters) | ast.FunctionDef(_, parameters):
                own = {part.arg for part in ast.walk(parameters) if isinstance(part, ast.arg)}
                self._sequence(ast.iter_child_nodes(node), assigned | own)
            case _:
                self._sequence(ast.iter_child_nodes(node), assigned)

    def _use(self, node: ast.expr, assigned: set[str], kind: set[str]) -> None:
        if isinstance(node, ast.Subscript):
            self._visit(node.slice, assigned)
            self._use(node.value, assigned, kind)
        elif isinstance(node, ast.Name | ast.Attribute):
            self.mentioned.add(_name(node))
            if ast.unparse(node) not in assigned:
                kind.add(_name(node))
            if isinstance(node, ast.Attribute):
                self._visit(node.value, assigned)
        else:
            self._visit(node, assigned)


def _name(node: ast.AST) -> str:
    return f".{node.attr}" if isinstance(node, ast.Attribute) else getattr(node, "id", "")
