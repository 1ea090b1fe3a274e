"""`wz.stop_gradient` and custom rules, in a program."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from wootz.array.core import Array
from wootz.array.creation import asarray
from wootz.autodiff import trees
from wootz.autodiff.cells import form_of
from wootz.autodiff.lazy import Deferrable
from wootz.autodiff.maps import conversion
from wootz.autodiff.operations import Pure
from wootz.autodiff.refusals import refuse
from wootz.autodiff.shadows import zeros
from wootz.autodiff.tape import NonDifferentiable
from wootz.autodiff.trace import Trace, handles
from wootz.language.derivatives import stop_gradient, with_rule


@handles(stop_gradient)
def _stop_gradient(trace: Trace, tree: Any) -> Any:
    def stopped(x: Any) -> Any:
        if trace.is_number(x):
            x = trace.outside(float, trace.outside(stop_gradient, x))
        if trace.escape:
            trace.escape.allow([x])
        if not trace.is_active(x):
            return trace.outside(stop_gradient, x)
        if (lazy := trace.defer(_constant_copy, (), (x,))) is not None:
            return lazy
        return trace.apply(NonDifferentiable(_copied), x)

    return trees.mapped(stopped, tree)


def _copied(x: Array) -> Any:
    return stop_gradient(x).copy()


def _constant_copy(x: Array) -> Deferrable:
    kind = conversion(x.dtype, x)
    kind.operation.run, kind.operation.is_differentiable = _copied, False
    return kind


def _held(trace: Trace, x: Any) -> Any:
    """`x` as a constant to this trace alone."""
    return trace.apply(NonDifferentiable(Array.copy), x) if trace.is_active(x) else x


@handles(with_rule)
def _with_rule(trace: Trace, function: Callable[..., Any], rule: Any, arguments: Any) -> Any:
    leaves = trees.leaves(arguments)
    if not trace.is_active_anywhere(*leaves):
        return function(*arguments)
    name = getattr(function, "__name__", "f")
    if None in rule:
        refuse(f"`{name}` has been given no rule", "call its `defjvp` or `defvjp`")
    if not trace.is_active(*leaves):
        return trace.outside(with_rule, function, rule, arguments)
    primals = trees.mapped(lambda x: _held(trace, x), arguments)
    copies = [own for x, own in zip(leaves, trees.leaves(primals), strict=True) if own is not x]
    stamps = [(cell, cell.version) for cell in map(trace.cell_of, copies) if cell]
    if len(rule) == 1:
        result = function(*primals)
        other = rule[0](primals, trees.mapped(lambda x: _tangent(trace, x), arguments))[1]
    else:
        result, other = rule[0](*primals)
    if trace.is_active(*trees.leaves(result if len(rule) == 1 else (result, other))):
        refuse(
            f"the rule of `{name}` has no derivative by a value that it captures",
            "pass it as an argument",
        )
    if any(cell.version != count for cell, count in stamps):
        refuse(f"functions with rules, as `{name}`, may write only their own arrays", "return one")
    if len(rule) == 1:
        return trees.mapped(lambda y, tangent: _grafted(trace, y, tangent), result, other)
    return _with_pullback(trace, rule[1], arguments, result, other)


def _tangent(trace: Trace, x: Any) -> Any:
    """A rule is linear in its tangents, so at any values it has the same derivative by them."""
    if trace.is_active(x):
        return x
    if isinstance(x, Array):
        return trace.outside(zeros, form_of(x))
    return 0.0 if isinstance(x, float) else 0 * x if hasattr(x, "dtype") else 0


def _grafted(trace: Trace, value: Any, tangent: Any) -> Any:
    """`value`, with the derivative of `tangent`."""
    if not trace.is_active(tangent):
        return value
    operation = Pure(lambda y, _: y.copy(), lambda _, gradient, *rest: [gradient])
    return trace.apply(operation, asarray(value, device=tangent.device), tangent)


def _with_pullback(
    trace: Trace, backward: Callable[..., Any], arguments: Any, result: Any, saved: Any
) -> Any:
    """The step's operands are the leaves of the arguments, of what was saved, and of the result."""
    given, residuals, items = map(trees.leaves, (arguments, saved, result))
    skeletons = [trees.skeleton(tree) for tree in (arguments, saved, result)]
    arrays = [k for k, y in enumerate(items) if isinstance(y, Array)]
    first, last, count = len(given), len(given) + len(residuals), len(items)

    def pull(wanted: list[int], *rest: Any) -> Sequence[Array | None]:
        values = rest[len(arrays) :]
        weights: list[Array | None] = [None] * count
        for k, gradient, y in zip(arrays, rest, rest[-len(arrays) :], strict=False):
            form = form_of(y) if isinstance(y, Array) else y.form
            weights[k] = zeros(form) if gradient is None else gradient.copy()
        own = trees.refilled(skeletons[1], values[first:last])
        found = backward(own, trees.refilled(skeletons[2], weights))
        if not isinstance(found, tuple | list) or len(found) != len(skeletons[0]):
            raise TypeError(
                "a `custom_vjp` rule must return a tuple with an item for each argument"
            )
        terms = trees.paired(skeletons[0], found)
        return [_term(terms[k], values[k]) for k in wanted]

    def run(*values: Array) -> list[Array]:
        return [y.copy() for y in values[last:]]

    operation = Pure(run, pull, range(first, last))
    operation.is_linear = False
    made = trace.apply(operation, *given, *residuals, *[items[k] for k in arrays])
    new = dict(enumerate(items)) | dict(zip(arrays, made, strict=True))
    return trees.refilled(skeletons[2], new.values())


def _term(given: Any, argument: Any) -> Array | None:
    if given is None:
        return None
    term = asarray(given, device=getattr(argument, "form", argument).device)
    if term.shape != argument.shape:
        raise ValueError(
            f"a `custom_vjp` rule gives the shape {term.shape} for an argument of {argument.shape}"
        )
    return term.copy()
