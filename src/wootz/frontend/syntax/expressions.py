"""Evaluates expressions, and assigns to targets."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

from wootz.errors import CompileError
from wootz.frontend.constants import bounded
from wootz.frontend.context import Context, NeedsConstant
from wootz.frontend.forecast import forecaster
from wootz.frontend.operations import containers, control, names, objects, operators, text
from wootz.frontend.operations.operators import OPERATORS, truth
from wootz.frontend.source import Definition
from wootz.frontend.values import (
    BatchRange,
    Closure,
    Frame,
    Items,
    Object,
    OneShotIterator,
    Range,
    Scalar,
    T,
    clock,
    describe,
    is_list,
    is_static,
    number,
    resolved,
)
from wootz.ir.core import Constant, Value

_SOURCE = "<source>"
"""The variable that holds what a generator expression goes through."""


def locate(cx: Context, node: ast.expr | ast.stmt) -> None:
    """Point errors and new operations at `node`. Wootz's own code counts as its caller's line."""
    if not cx.frame.in_library:
        cx.b.span = cx.frame.source.span(node, cx.frame.name, cx.frame.caller)


def evaluate(cx: Context, node: ast.expr) -> Object:
    if isinstance(node, ast.Constant):
        return bounded(cx, node.value)
    cx.step()
    outer = cx.b.span
    locate(cx, node)
    try:
        value = bounded(cx, _evaluate(cx, node))
    except MemoryError:
        cx.fail("there is no memory to work this out at compile time")
    except CompileError as error:
        error.span = error.span or cx.b.span
        raise
    cx.b.span = outer
    return value


def _evaluate(cx: Context, node: ast.expr) -> Object:
    match node:
        case ast.Name(name):
            return names.read(cx, name)
        case ast.BinOp(left, op, right):
            return operators.binary(
                cx, OPERATORS[type(op)], evaluate(cx, left), evaluate(cx, right)
            )
        case ast.Subscript(container, key):
            return containers.get(cx, evaluate(cx, container), evaluate(cx, key))
        case ast.Attribute(owner, name):
            return objects.attribute(cx, evaluate(cx, owner), names.mangled(cx, name))
        case ast.Call(callee, arguments, keywords):
            function, positional = evaluate(cx, callee), spread(cx, arguments)
            return cx.call(function, *positional, **named(cx, keywords))
        case ast.Tuple(items):
            return tuple(spread(cx, items))
        case ast.Set(items):
            return {_key(cx, item) for item in spread(cx, items)}
        case ast.List(items):
            return containers.new_list(spread(cx, items))
        case ast.UnaryOp(ast.Not(), operand):
            return operators.negation(cx, number(test(cx, operand), weak=True))
        case ast.UnaryOp(op, operand):
            return operators.unary(cx, OPERATORS[type(op)], evaluate(cx, operand))
        case ast.Compare(left, ops, others):
            return _chain(cx, evaluate(cx, left), ops, others)
        case ast.BoolOp(op, operands):
            return _short_circuit(cx, op, operands, as_test=False)
        case ast.IfExp(condition, a, b):
            return _conditional(cx, test(cx, condition), a, b)
        case ast.Slice(start, stop, step):
            return slice(*(part and evaluate(cx, part) for part in (start, stop, step)))
        case ast.NamedExpr(target, value):
            result = evaluate(cx, value)
            assign(cx, target, result)
            return result
        case ast.Lambda():
            return closure(cx, node)
        case ast.GeneratorExp():
            return _generator(cx, node)
        case ast.ListComp(item, clauses):
            return containers.new_list(_comprehend(cx, clauses, lambda: evaluate(cx, item)))
        case ast.DictComp(key, value, clauses):
            return dict(_comprehend(cx, clauses, lambda: _entry(cx, key, value)))
        case ast.Dict(keys, values):
            return _dictionary(cx, keys, values)
        case ast.JoinedStr(pieces):
            return text.concatenate(cx, [evaluate(cx, piece) for piece in pieces])
        case ast.FormattedValue(value, conversion, spec):
            shown, style = evaluate(cx, value), evaluate(cx, spec) if spec else ""
            return text.field(cx, shown, chr(conversion) if conversion > 0 else "", style)
        case ast.Yield() | ast.YieldFrom():
            cx.fail("in a kernel, `yield` gives nothing back", "make it a statement of its own")
    cx.fail("this kind of expression cannot run in a kernel")


def test(cx: Context, node: ast.expr) -> Value:
    """Whether `node` is true. Only the truth of the sides of `and` and `or` need agree in type."""
    outer = cx.b.span
    locate(cx, node)
    if isinstance(node, ast.BoolOp):
        holds = truth(cx, _short_circuit(cx, node.op, node.values, as_test=True))
    else:
        holds = truth(cx, evaluate(cx, node))
    cx.b.span = outer
    return _noted(cx, holds)


def _noted(cx: Context, holds: Value) -> Value:
    if isinstance(holds, Constant):
        forecaster(cx).note(holds.value, is_decision=True)
    return holds


def iterable(cx: Context, node: ast.expr) -> Object:
    """What a loop goes through. One row of a table says nothing of the next one's length."""
    source = evaluate(cx, node)
    if isinstance(node, ast.Name | ast.Subscript) and (
        isinstance(source, tuple) or is_list(source)
    ):
        forecaster(cx).note(id(source))
    return source


def _conditional(cx: Context, holds: Value, a: ast.expr, b: ast.expr) -> Object:
    """A choice between two written strings is left to the host, so that a message can hold it."""
    if isinstance(choice := number(holds, weak=True), Scalar):
        match a, b:
            case ast.Constant(str(first)), ast.Constant(str(second)):
                return text.computed(cx, lambda holds: first if holds else second, choice)
    return control.branch(cx, holds, lambda: evaluate(cx, a), lambda: evaluate(cx, b))


def _short_circuit(
    cx: Context, op: ast.boolop, nodes: Sequence[ast.expr], *, as_test: bool
) -> Object:
    first = number(test(cx, nodes[0]), weak=True) if as_test else evaluate(cx, nodes[0])
    if len(nodes) == 1:
        return first
    arms = [lambda: _short_circuit(cx, op, nodes[1:], as_test=as_test), lambda: first]
    then, otherwise = arms if isinstance(op, ast.And) else arms[::-1]
    return control.branch(cx, _noted(cx, truth(cx, first)), then, otherwise)


def _chain(
    cx: Context, left: Object, ops: Sequence[ast.cmpop], nodes: Sequence[ast.expr]
) -> Object:
    if isinstance(nodes[0], ast.Set) and isinstance(ops[0], ast.In | ast.NotIn):
        # Unlike a set, a tuple can hold run-time values.
        right: Object = tuple(spread(cx, nodes[0].elts))
    else:
        right = evaluate(cx, nodes[0])
    first = operators.compare(cx, ops[0], left, right)
    if len(ops) == 1:
        return first
    return control.branch(
        cx,
        _noted(cx, truth(cx, first)),
        lambda: _chain(cx, right, ops[1:], nodes[1:]),
        lambda: first,
    )


def spread(cx: Context, nodes: Sequence[ast.expr]) -> list[Object]:
    values = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            values += containers.listed(cx, evaluate(cx, node.value))
        else:
            values.append(evaluate(cx, node))
    return values


def named(cx: Context, nodes: Sequence[ast.keyword]) -> dict[str, Object]:
    keywords: dict[str, Object] = {}
    for node in nodes:
        value = evaluate(cx, node.value)
        more = {node.arg: value} if node.arg else value
        if not isinstance(more, dict) or not all(isinstance(key, str) for key in more):
            cx.fail(f"`**` needs a dict with strings for keys, not {describe(more)}")
        for key, item in more.items():
            if key in keywords:
                cx.fail(f"the keyword `{key}` is given twice")
            keywords[key] = resolved(item)
    return keywords


def _key(cx: Context, key: Object) -> Object:
    if not is_static(key):
        cx.require_constant("a key")
    try:
        hash(key)
    except TypeError:
        cx.fail(f"{describe(key)} cannot be a key")
    return key


def _entry(cx: Context, key: ast.expr, value: ast.expr) -> tuple[Object, Object]:
    return _key(cx, evaluate(cx, key)), evaluate(cx, value)


def _dictionary(
    cx: Context, keys: Sequence[ast.expr | None], values: Sequence[ast.expr]
) -> dict[Object, Object]:
    entries: dict[Object, Object] = {}
    for key, value in zip(keys, values, strict=True):
        more = dict([_entry(cx, key, value)]) if key else evaluate(cx, value)
        if not isinstance(more, dict):
            cx.fail(f"`**` needs a dict, not {describe(more)}")
        entries |= more
    return entries


def closure(cx: Context, node: Definition) -> Closure:
    cx.frame.capture()
    pairs = zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
    keyword_defaults = {name.arg: evaluate(cx, default) for name, default in pairs if default}
    return Closure(node, cx.frame, tuple(spread(cx, node.args.defaults)), keyword_defaults)


def _scope(cx: Context, clauses: Sequence[ast.comprehension]) -> Frame:
    """A frame for the variables of a comprehension."""
    variables = names.assigned_in(*(clause.target for clause in clauses)) | {_SOURCE}
    return replace(cx.frame, names=variables, parent=cx.frame, born=next(clock))


def _comprehend(
    cx: Context, clauses: Sequence[ast.comprehension], make: Callable[[], T]
) -> list[T]:
    """What `make` gives for each binding of the variables that the clauses keep."""
    made: list[T] = []

    def nest(source: Object, clause: ast.comprehension, *inner: ast.comprehension) -> None:
        def visit(item: Object) -> None:
            assign(cx, clause.target, item)
            if not all(_keeps(cx, condition) for condition in clause.ifs):
                return
            if inner:
                nest(iterable(cx, inner[0].iter), *inner)
            else:
                made.append(make())

        def visit_or_skip(item: Object) -> None:
            size = len(made)
            if run(functools.partial(visit, item)):
                made.extend(latest)
            else:
                latest[:] = made[size:]

        latest: list[T] = []
        has_length = isinstance(source, tuple | Range) or is_list(source)
        length = containers.sequence(cx, source).length if has_length else 0
        run = forecaster(cx).unrolled(length if isinstance(length, int) else 0, cx.frame.names)
        containers.unroll(cx, source, visit_or_skip)

    source = iterable(cx, clauses[0].iter)
    with cx.visiting(_scope(cx, clauses)):
        nest(source, *clauses)
    return made


def _keeps(cx: Context, condition: ast.expr) -> bool:
    holds = number(test(cx, condition), weak=True)
    if not isinstance(holds, bool):
        raise NeedsConstant(
            "a comprehension's length must be known at compile time, but its `if` is not",
            cx.b.span,
            hint="use a generator expression, as in `sum(v for v in row if v > 0)`, or a loop",
        )
    return holds


def _generator(cx: Context, node: ast.GeneratorExp) -> OneShotIterator:
    """Lazy, as Python's is: `any` stops early, and `sum` takes a length known only at run time."""
    first, *others = node.generators
    given = evaluate(cx, first.iter)
    source = given if isinstance(given, BatchRange) else containers.take(cx, given)
    scope = _scope(cx, node.generators)
    cx.frame.capture()
    if first.ifs or others or not isinstance(source, Items):
        cx.state[scope, _SOURCE] = (
            source if isinstance(source, BatchRange) else OneShotIterator(source)
        )
        return cx.generator(scope, [_as_loops(node)])

    def at(position: Object) -> Object:
        value = source.at(position)
        with cx.visiting(replace(scope, born=next(clock))):
            assign(cx, first.target, value)
            return evaluate(cx, node.elt)

    # It has a length and positions, so `zip` can take it.
    return OneShotIterator(replace(source, at=at))


@functools.lru_cache(1024)
def _as_loops(node: ast.GeneratorExp) -> ast.stmt:
    """The body of the generator function that `node` stands for."""
    body: ast.stmt = ast.copy_location(ast.Expr(ast.Yield(node.elt)), node.elt)
    for clause in reversed(node.generators):
        for condition in reversed(clause.ifs):
            body = ast.copy_location(ast.If(condition, [body], []), condition)
        source = clause.iter
        if clause is node.generators[0]:
            source = ast.copy_location(ast.Name(_SOURCE, ast.Load()), source)
        body = ast.copy_location(ast.For(clause.target, source, [body], []), node)
    return body


def assign(cx: Context, target: ast.expr, value: Object) -> None:
    if isinstance(target, ast.Name) and target.id in cx.frame.names:
        names.write(cx, target.id, value)
        return
    outer = cx.b.span
    locate(cx, target)
    match target:
        case ast.Name(name):
            names.write(cx, name, value)
        case ast.Subscript(container, key):
            containers.put(cx, evaluate(cx, container), evaluate(cx, key), value)
        case ast.Attribute(owner, name):
            objects.set_attribute(cx, evaluate(cx, owner), names.mangled(cx, name), value)
        case ast.Starred(inner):
            assign(cx, inner, value)
        case ast.Tuple(targets) | ast.List(targets):
            for inner, item in zip(targets, _unpack(cx, targets, value), strict=True):
                assign(cx, inner, item)
    cx.b.span = outer


def _unpack(cx: Context, targets: Sequence[ast.expr], value: Object) -> list[Object]:
    star = next((at for at, node in enumerate(targets) if isinstance(node, ast.Starred)), None)
    if star is None:
        return containers.unpack(cx, value, len(targets))
    items = containers.listed(cx, value)
    end = len(items) - (len(targets) - star - 1)
    if end < star:
        cx.fail(f"{describe(value)} cannot be unpacked into {len(targets) - 1} or more targets")
    return [*items[:star], containers.new_list(items[star:end]), *items[end:]]
