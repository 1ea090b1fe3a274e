"""Runs statements.

`break`, `continue` and `return` set the frame's `Exit` flags, and what follows them runs only
where those are clear. So all control flow stays structured, with one way out of each region.
"""

from __future__ import annotations

import ast
import functools
from collections import deque
from collections.abc import Callable, Sequence
from typing import NoReturn

from wootz.dtypes import int64
from wootz.frontend.constants import bounded
from wootz.frontend.context import Context, Loop, NeedsConstant, Unreachable
from wootz.frontend.forecast import forecaster
from wootz.frontend.operations import (
    containers,
    control,
    matrices,
    names,
    numbers,
    objects,
    operators,
    text,
    views,
)
from wootz.frontend.operations.overflow import checks
from wootz.frontend.operations.updates import AugmentedAssignment
from wootz.frontend.state import RESULT, UNBOUND, Exit
from wootz.frontend.syntax.expressions import (
    assign,
    closure,
    evaluate,
    iterable,
    locate,
    named,
    spread,
    test,
)
from wootz.frontend.values import (
    BatchRange,
    Fault,
    Items,
    Object,
    Producer,
    Range,
    Scalar,
    View,
    describe,
    expect,
    is_static,
)
from wootz.ir import ops
from wootz.ir.builder import FALSE, TRUE
from wootz.ir.core import Value, constant

# Code after an early exit nests inside it. After this many, it starts again from the left.
_MAX_NESTED_EXITS = 12
_MAX_NESTED_ARMS = 32
_MAX_UNROLLED_FOR_CONSTANTS = 256

_REFUSED: dict[type, tuple[str, str]] = {
    ast.Try: ("try", "test for the fault with `if` beforehand"),
    ast.TryStar: ("try", "test for the fault with `if` beforehand"),
    ast.With: ("with", "enter the context outside the kernel"),
    ast.Match: ("match", "use `if` and `elif`"),
    ast.ClassDef: ("class", "define the class outside the kernel"),
    ast.Import: ("import", "import it outside the kernel"),
    ast.ImportFrom: ("import", "import it outside the kernel"),
}


def run_block(cx: Context, statements: Sequence[ast.stmt]) -> None:
    forecaster(cx).foresee(statements)
    pending = deque(statements)

    def run(depth: int) -> None:
        rest = (lambda: run(depth + 1)) if depth < _MAX_NESTED_EXITS else None
        while pending:
            skipping = cx.state[cx.frame, Exit.SKIPPING]
            if skipping is False:
                _execute(cx, pending.popleft(), rest)
            elif skipping is True or not rest:
                return
            else:
                control.unless(cx, Exit.SKIPPING, rest)
                if depth:
                    return

    run(0)


def _execute(cx: Context, node: ast.stmt, rest: Callable[[], None] | None) -> None:
    locate(cx, node)
    match node:
        case ast.Assign(targets, value):
            result = evaluate(cx, value)
            for target in targets:
                assign(cx, target, result)
        case ast.AugAssign():
            _update(cx, node)
        case ast.AnnAssign(target, _, value) if value:
            assign(cx, target, evaluate(cx, value))
        case ast.Expr(ast.Yield(value)):
            _yield(cx, value and evaluate(cx, value))
        case ast.Expr(ast.YieldFrom(value)):
            with control.looping(cx, frozenset()) as loop:
                _for_each(cx, loop, evaluate(cx, value), functools.partial(_yield, cx))
            _finish_loop(cx, [])
        case ast.Expr(ast.Call(callee, arguments, keywords) as call):
            locate(cx, call)
            cx.perform(evaluate(cx, callee), *spread(cx, arguments), **named(cx, keywords))
        case ast.Expr(value):
            evaluate(cx, value)
        case ast.If() if len(chain := _elif_chain(node)) > _MAX_NESTED_ARMS:
            _long_if(cx, chain)
        case ast.If(condition, body, orelse):
            holds = test(cx, condition)
            locate(cx, condition)
            control.branch(
                cx, holds, lambda: run_block(cx, body), lambda: run_block(cx, orelse), rest
            )
        case ast.While():
            _while(cx, node)
        case ast.For():
            _for(cx, node)
        case ast.Continue():
            _leave(cx, Exit.SKIPPING)
        case ast.Break():
            _leave(cx, Exit.BROKEN)
        case ast.Return(value):
            cx.state[cx.frame, RESULT] = value and evaluate(cx, value)
            _leave(cx, Exit.RETURNED)
        case ast.Assert(condition, message):

            def fail() -> None:
                _raise(cx, Fault(AssertionError, (evaluate(cx, message),) if message else (), {}))

            control.branch(cx, test(cx, condition), lambda: None, fail)
        case ast.Raise(error):
            _raise(cx, error and evaluate(cx, error))
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
            decorators = spread(cx, node.decorator_list)
            function: Object = closure(cx, node)
            for decorator in reversed(decorators):
                function = cx.call(decorator, function)
            names.write(cx, name, function)
        case ast.Delete(targets) if all(isinstance(target, ast.Name) for target in targets):
            for name in names.assigned_in(node):
                names.write(cx, name, UNBOUND)
        case ast.Delete():
            cx.fail("a container cannot grow or shrink in a kernel", "use `wz.local_array`")
        case ast.Global(declared) if any(names.owner(cx, name) for name in declared):
            cx.fail("this global has the name of a variable of the kernel", "rename the variable")
        case ast.Pass() | ast.Nonlocal() | ast.Global() | ast.AnnAssign():
            pass
        case _ if type(node) in _REFUSED:
            word, hint = _REFUSED[type(node)]
            cx.fail(f"`{word}` cannot run in a kernel", hint)
        case _:
            cx.fail("this kind of statement cannot run in a kernel")


def _elif_chain(node: ast.If) -> list[ast.If]:
    chain = [node]
    while len(rest := chain[-1].orelse) == 1 and isinstance(rest[0], ast.If):
        chain.append(rest[0])
    return chain


def _long_if(cx: Context, chain: Sequence[ast.If]) -> None:
    """Find the number of the arm first and then go to it, so that the arms do not nest."""
    undecided = constant(int64, len(chain))
    chosen, bodies, is_exhaustive = undecided, [], False

    def try_arm(arm: ast.If) -> Value:
        nonlocal is_exhaustive
        holds = test(cx, arm.test)
        is_exhaustive = holds is TRUE
        if holds is not FALSE:
            bodies.append(arm.body)
        return cx.b(ops.select, holds, len(bodies) - 1, undecided)

    for arm in chain:
        is_open = cx.b(ops.eq, chosen, undecided)
        found = control.branch(cx, is_open, functools.partial(try_arm, arm), lambda: chosen)  # noqa: B023
        chosen = expect(found, Value)
        if is_exhaustive:
            break
    else:
        bodies.append(chain[-1].orelse)
    control.switch(cx, chosen, [functools.partial(run_block, cx, body) for body in bodies])


def _update(cx: Context, node: ast.AugAssign) -> None:
    """The target's container and key are evaluated once."""

    def combined(old: Object) -> Object:
        value = evaluate(cx, node.value)
        locate(cx, node)
        is_item = isinstance(node.target, ast.Subscript)
        with update.accessing(old):
            if is_item and isinstance(old, View) and matrices.is_matrix(value):
                old = views.load_matrix(cx, old, value.shape)
            op = operators.OPERATORS[type(node.op)]
            return bounded(cx, operators.augmented(cx, op, old, value))

    update = AugmentedAssignment(cx)
    locate(cx, node.target)
    match node.target:
        case ast.Name(name):
            names.write(cx, name, combined(names.read(cx, name)))
        case ast.Attribute(owner, name):
            holder, name = evaluate(cx, owner), names.mangled(cx, name)
            objects.set_attribute(cx, holder, name, combined(objects.attribute(cx, holder, name)))
        case ast.Subscript(container, index):
            holder, key = evaluate(cx, container), evaluate(cx, index)
            with update.accessing(holder):
                old = containers.get(cx, holder, key)
            new = combined(old)
            is_part = (
                isinstance(holder, View) and isinstance(old, View) and old.pointer is holder.pointer
            )
            if not (new is old and is_part):  # It was in place.
                with update.accessing(holder):
                    containers.put(cx, holder, key, new)


def _leave(cx: Context, farthest: Exit) -> None:
    exits = list(Exit)
    control.set_exits(cx, True, exits[: exits.index(farthest) + 1])
    loops = [loop for loop in cx.loops if loop.frame is cx.frame]
    for loop in loops if farthest is Exit.RETURNED else loops[-1:]:
        if loop.is_parallel and farthest is not Exit.SKIPPING:
            word = "break" if farthest is Exit.BROKEN else "return"
            cx.fail(
                f"`{word}` cannot leave a parallel loop, whose iterations run in no order",
                "use `range`, or a reduction",
            )
        loop.exits.add(farthest)


def _yield(cx: Context, item: Object) -> None:
    """Run the loop's body that consumes `item`. If that leaves its loop, the generator returns."""
    assert cx.frame.consumer, "a function that yields runs only as a generator"
    is_done = numbers.nonzero(cx, cx.frame.consumer(item))
    control.branch(cx, is_done, lambda: _leave(cx, Exit.RETURNED), lambda: None)


def _raise(cx: Context, error: Object) -> NoReturn:
    if isinstance(error, type) and issubclass(error, BaseException):
        error = Fault(error, (), {})
    elif isinstance(error, BaseException):  # Each fault adds its place to the message of a copy.
        error = Fault(functools.partial(_copy_of, error), (), {})
    elif not isinstance(error, Fault):
        cx.fail(f"`raise` needs an exception, not {describe(error)}")
    sent: list[Value] = []
    render = text.decoder(cx, error, sent)
    cx.b.effect(ops.check, FALSE, *sent, site=cx.site(render, *sent))
    raise Unreachable


def _copy_of(error: BaseException) -> BaseException:
    copy = type(error).__new__(type(error), *error.args)
    vars(copy).update(vars(error))
    return copy


def _while(cx: Context, node: ast.While) -> None:
    endless = False

    def iteration() -> None:
        nonlocal endless
        holds = test(cx, node.test)
        endless = holds is TRUE
        locate(cx, node.test)
        control.branch(
            cx,
            holds,
            lambda: run_block(cx, node.body),
            lambda: control.set_exits(cx, True, [Exit.STOPPING]),
        )

    with control.looping(cx, names.assigned_in(node.test, *node.body)) as loop:
        locate(cx, node.test)
        control.repeat(cx, loop, iteration)
    if endless and Exit.BROKEN not in loop.exits:
        if Exit.RETURNED in loop.exits:
            control.set_exits(cx, True)
            return
        (body,) = next(op.regions for op in reversed(cx.b.region.ops) if op.kind is ops.loop)
        if not any(op.kind is ops.check and "overflow" not in op.attributes for op in body.walk()):
            cx.fail("this loop never ends", "give it a `break` or a `return`")
    _finish_loop(cx, node.orelse)


def _for(cx: Context, node: ast.For) -> None:
    source = iterable(cx, node.iter)
    locate(cx, node.iter)
    with control.looping(cx, names.assigned_in(node.target, *node.body)) as loop:
        _for_each(
            cx,
            loop,
            source,
            lambda item: _iteration(cx, node, item),
            names.assigned_in(node.target),
        )
    _finish_loop(cx, node.orelse)


def _iteration(cx: Context, node: ast.For, item: Object) -> None:
    assign(cx, node.target, item)
    mark = cx.state.mark()
    run_block(cx, node.body)
    checks.join_since(cx, mark)


def _for_each(
    cx: Context,
    loop: Loop,
    source: Object,
    body: Callable[[Object], None],
    targets: frozenset[str] = frozenset(),
) -> None:
    """A real loop where one will do, and otherwise a copy of `body` for each item."""
    if isinstance(source, BatchRange) and cx.host:
        cx.host.run_batch(loop, source, body)
        return
    if isinstance(source, Range) and not is_static((source.start, source.stop, source.step)):
        control.repeat(cx, loop, body, containers.bounds(cx, source))
        return
    table = containers.tabulated(cx, source, _MAX_UNROLLED_FOR_CONSTANTS)
    items = table or containers.take(cx, source)
    if not isinstance(items, Items):
        _consume(cx, items, body)
        return
    count = items.unrolled
    if count is None and items.length != 0:
        try:
            if isinstance(source, Range):
                control.repeat(cx, loop, body, containers.bounds(cx, source))
            else:
                bounds = [views.ZERO, numbers.convert(cx, items.length, int64), views.ONE]
                control.repeat(cx, loop, lambda position: body(items.at(position)), bounds)
            return
        except NeedsConstant:
            if isinstance(items.length, Scalar) or items.length > _MAX_UNROLLED_FOR_CONSTANTS:
                raise
            count = items.length
    run = forecaster(cx).unrolled(count or 0, targets)
    for position in range(count or 0):
        run(functools.partial(_unrolled_iteration, cx, items, position, body))


def _consume(cx: Context, produce: Producer, body: Callable[[Object], None]) -> None:
    """The generator's own loops go round, with `body` in place of each of its `yield`s."""
    home, span = cx.frame, cx.b.span

    def iteration(item: Object) -> Object:
        with cx.visiting(home):
            cx.b.span = span
            control.set_exits(cx, False)
            body(item)
        return cx.state[home, Exit.BROKEN]

    produce(iteration)


def _unrolled_iteration(cx: Context, items: Items, at: int, body: Callable[[Object], None]) -> None:
    def iteration() -> None:
        exists = TRUE
        if items.length != items.unrolled:
            exists = cx.b(ops.lt, at, numbers.convert(cx, items.length, int64))
        control.branch(cx, exists, lambda: body(items.at(at)), lambda: None)

    cx.step()
    control.unless(cx, Exit.STOPPING, iteration)


def _finish_loop(cx: Context, orelse: Sequence[ast.stmt]) -> None:
    def resume() -> None:
        control.set_exits(cx, cx.state[cx.frame, Exit.RETURNED])

    if orelse:
        broken = numbers.nonzero(cx, cx.state[cx.frame, Exit.BROKEN])
        control.branch(cx, broken, resume, lambda: _run_else(cx, orelse))
    else:
        resume()


def _run_else(cx: Context, orelse: Sequence[ast.stmt]) -> None:
    control.set_exits(cx, False)
    run_block(cx, orelse)
