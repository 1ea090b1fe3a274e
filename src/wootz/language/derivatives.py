"""Derivatives of functions, with JAX's conventions. They work alike in kernels and on the host.

An input or output may be a float, a vector or a matrix, on the host an array, or tuples, dicts and
dataclasses of these.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias, TypeVar, cast

import numpy as np

from wootz.language.threads import outside_kernel
from wootz.language.tracing import primitive
from wootz.operands import Result

__all__ = [
    "Dual",
    "custom_jvp",
    "custom_vjp",
    "grad",
    "hessian",
    "jacobian",
    "jvp",
    "stop_gradient",
    "value_and_grad",
    "vjp",
]

T = TypeVar("T")
Differentiable: TypeAlias = Callable[..., Any]
Positions: TypeAlias = int | Sequence[int]


class _Host(Protocol):
    derive: Callable[..., Result]
    jvp: Callable[..., Result]
    vjp: Callable[..., Result]


@functools.cache
def _host() -> _Host:
    """Outside a kernel, a derivative is made by what is built on this layer."""
    from wootz.autodiff import choice

    return cast(_Host, choice)


@dataclass(frozen=True, eq=False)
class Dual:
    """An argument of a kernel's `vjp` or `jvp`, and the array that holds its derivative."""

    primal: Any
    shadow: Any


def value_and_grad(
    f: Differentiable, argnums: Positions = 0, has_aux: bool = False, *, memory: int | None = None
) -> Differentiable:
    """A function that gives `f`'s result, a float, and its gradient by the arguments `argnums`.

    With `has_aux`, `f` returns a pair, of which only the first item is differentiated. `memory`
    bounds the bytes that a program of arrays keeps for the way back.
    """

    def value_and_gradient(*arguments: object, **keywords: object) -> Result:
        return derive(f, (argnums, has_aux, True), arguments, keywords, memory)

    return value_and_gradient


def grad(
    f: Differentiable, argnums: Positions = 0, has_aux: bool = False, *, memory: int | None = None
) -> Differentiable:
    """A function that gives the gradient of `f`; with `has_aux`, also its second result."""

    def gradient(*arguments: object, **keywords: object) -> object:
        value, derivative = derive(f, (argnums, has_aux, True), arguments, keywords, memory)
        return (derivative, value[1]) if has_aux else derivative

    return gradient


def jacobian(
    f: Differentiable, argnums: Positions = 0, has_aux: bool = False, *, memory: int | None = None
) -> Differentiable:
    """A function that gives, for each output of `f`, its derivative by each input.

    That of a vector by a vector is a matrix with a row for each output.
    """

    def derivatives(*arguments: object, **keywords: object) -> object:
        value, derivative = derive(f, (argnums, has_aux, False), arguments, keywords, memory)
        return (derivative, value[1]) if has_aux else derivative

    return derivatives


def hessian(
    f: Differentiable, argnums: Positions = 0, *, memory: int | None = None
) -> Differentiable:
    """A function that gives the second derivatives of `f`."""
    return jacobian(jacobian(f, argnums, memory=memory), argnums, memory=memory)


def derive(
    f: Differentiable,
    options: tuple[Positions, bool, bool],
    arguments: Sequence[object],
    keywords: Mapping[str, object],
    memory: int | None = None,
) -> Result:
    """`f`'s result and its derivative. `options` are `argnums`, `has_aux`, and whether the result
    must be one number.
    """
    return _host().derive(f, options, arguments, keywords, memory)


def jvp(
    f: Differentiable, primals: Sequence[object], tangents: Sequence[object], has_aux: bool = False
) -> Result:
    """`f(*primals)`, and how fast that changes as the primals move along `tangents`."""
    if not all(isinstance(given, tuple | list) for given in (primals, tangents)):
        raise TypeError("`wz.jvp` takes a tuple of primals and one of tangents, such as `(x,)`")
    return _host().jvp(f, tuple(primals), tuple(tangents), has_aux)


def vjp(
    f: Differentiable, *primals: object, has_aux: bool = False, memory: int | None = None
) -> Result:
    """`f(*primals)`, and a function from a cotangent of that to a tuple of the primals'."""
    return _host().vjp(f, primals, has_aux, memory)


def first_run(f: Differentiable, *primals: object) -> Result:
    """`f(*primals)`, compiled so that it reads all of the host's that its derivative would."""
    outside_kernel("derivatives.first_run")


def second_run(
    seen: object,
    f: Differentiable,
    primals: Sequence[object],
    cotangent: object,
    memory: int | None,
) -> Result:
    """`pull_back`, in silence, with the host's objects as they were `seen`."""
    outside_kernel("derivatives.second_run")


def pull_back(
    f: Differentiable, primals: Sequence[object], cotangent: object, memory: int | None = None
) -> object:
    every = tuple(range(len(primals)))
    return grad(lambda *point: weighed(f(*point), cotangent), every, memory=memory)(*primals)


def require_same(a: Result, b: Result) -> None:
    is_alike = getattr(a, "shape", ()) == getattr(b, "shape", ())
    if not (is_alike and np.all((a == b) | ((a != a) & (b != b)))):
        raise RuntimeError("a pullback's function cannot write an array that overlaps another")


def weighed(result: object, cotangent: object) -> Result:
    """The sum of all the numbers in `result`, each times its own in `cotangent`."""
    outside_kernel("derivatives.weighed")


@primitive
def stop_gradient(x: T) -> T:
    """`x`, as a constant to every derivative."""
    return x


@dataclass(eq=False)
class custom_jvp:
    """Decorates a function to give it a derivative of your own, by `defjvp`.

    A rule that is linear in the tangents serves reverse mode too.
    """

    function: Differentiable
    rule: Differentiable | None = None

    def defjvp(self, rule: Differentiable) -> Differentiable:
        """`rule(primals, tangents)` returns the function's result, and that result's tangent."""
        self.rule = rule
        return rule

    def __call__(self, *arguments: object) -> Result:
        return with_rule(self.function, (self.rule,), arguments)


@dataclass(eq=False)
class custom_vjp:
    """Decorates a function to give it a gradient of your own, by `defvjp`.

    A rule that is linear in the cotangent serves forward mode too.
    """

    function: Differentiable
    forward: Differentiable | None = None
    backward: Differentiable | None = None

    def defvjp(self, forward: Differentiable, backward: Differentiable) -> None:
        """`forward(*arguments)` returns the result and whatever it would save.
        `backward(saved, cotangent)` returns a tuple with a cotangent, or `None`, for each argument.
        """
        self.forward = forward
        self.backward = backward

    def __call__(self, *arguments: object) -> Result:
        return with_rule(self.function, (self.forward, self.backward), arguments)


@primitive
def with_rule(
    function: Differentiable, rule: tuple[Differentiable | None, ...], arguments: Sequence[object]
) -> Result:
    """`function(*arguments)`. `rule` has the one function of `defjvp`, or the two of `defvjp`."""
    result: Result = function(*arguments)
    return result
