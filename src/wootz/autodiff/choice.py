"""Chooses who differentiates a function that the host calls: the compiler, or a trace.

The compiler takes numbers, vectors and NumPy's arrays, and makes one native function of the whole.
A trace takes array code on a `wz.Array`, and what the compiler has refused, as it does a launch.
"""

from __future__ import annotations

import dis
import functools
import math
from collections.abc import Callable, Hashable
from copy import deepcopy
from types import CodeType, FunctionType, MethodType
from typing import Any, NamedTuple

import numpy as np

from wootz import host
from wootz.array.core import Array
from wootz.array.deferral import fusions, open_fusion
from wootz.array.memo import remember
from wootz.array.precision import is_double
from wootz.autodiff import trees
from wootz.autodiff.reach import closed_over, names_in, reached
from wootz.errors import CompileError
from wootz.language import derivatives
from wootz.language.tracing import open_tracer
from wootz.launch.arguments import is_array
from wootz.launch.kernel import Kernel
from wootz.provenance import is_users
from wootz.runtime import registry, watching
from wootz.runtime.base import Device

Differentiable = Callable[..., Any]

_MAX_CAPTURES = _LARGE = 1 << 12
_SCALAR_NAMES = ("batch", "vec", "mat", "load", "local_array")
_PRODUCTS = ("@", "matmul", "dot", "einsum")
_PASSABLE = Array, np.ndarray, float, int, complex, np.generic, str, type(None), np.dtype
_refused: dict[Hashable, bool] = {}
_styles: dict[CodeType, _Style] = {}


def derive(
    f: Differentiable, options: Any, arguments: Any, keywords: Any, memory: int | None
) -> Any:
    def compiled() -> Any:
        call = functools.partial(_derive, f, options, tuple(keywords), is_bounded)
        return host.run(call, *arguments, *keywords.values())

    given, is_bounded = (*arguments, *keywords.values()), memory is not None
    plain = f._function if isinstance(f, host.HostFunction) else f
    if not (is_bounded or keywords or fusions) and _has_large_products(plain, trees.leaves(given)):
        from wootz.autodiff import transforms

        if found := transforms.staged(plain, options, arguments):
            return found
    first = None if is_bounded and _is_program(f, trees.leaves(given)) else compiled
    return _either(f, given, first, "derive", (*options, memory), arguments, keywords)


def _derive(f: Differentiable, options: Any, names: Any, is_bounded: bool, *given: Any) -> Any:
    count = len(given) - len(names)
    named = {name: given[count + k] for k, name in enumerate(names)}
    return derivatives.derive(f, options, given[:count], named, 0 if is_bounded else None)


def jvp(f: Differentiable, primals: Any, tangents: Any, has_aux: bool) -> Any:
    compiled = functools.partial(host.run, derivatives.jvp, f, primals, tangents)
    return _either(f, primals, None if has_aux else compiled, "jvp", primals, tangents, has_aux)


def vjp(f: Differentiable, primals: Any, has_aux: bool, memory: int | None) -> Any:
    def compiled() -> Any:
        saved, point = deepcopy(primals), deepcopy(primals)
        first = functools.partial(derivatives.first_run, f)
        seen = host.observe(first, *point)

        def pullback(cotangent: Any) -> Any:
            run = functools.partial(derivatives.second_run, None if seen.hold() else seen, f)
            return host.run(run, saved, cotangent, memory)

        return host.run(first, *point), pullback

    is_traced = has_aux or (memory is not None and _is_program(f, trees.leaves(primals)))
    return _either(f, primals, None if is_traced else compiled, "vjp", primals, has_aux, memory)


def _either(
    f: Differentiable, given: Any, compiled: Differentiable | None, name: str, *rest: Any
) -> Any:
    leaves = trees.leaves(given)
    devices = [x.device for x in leaves if isinstance(x, Array)]
    if not all(map(_is_passable, leaves)) and _is_program(f, leaves):
        compiled = None
    if compiled and (not devices or _is_for_host(f, devices)):
        key = (*_codes(f), *map(type, leaves)) if _refused else None
        try:
            if key not in _refused:
                return compiled()
        except CompileError:
            if not _is_program(f, leaves):
                raise
            remember(_refused, (*_codes(f), *map(type, leaves)), True)
    from wootz.autodiff import transforms

    device = devices[0] if devices else _home(f, leaves)
    traced = functools.partial(getattr(transforms, name), f, *rest, device)
    return fusion.eagerly(traced) if fusions and (fusion := open_fusion()) else traced()


def _is_passable(x: object) -> bool:
    return isinstance(x, _PASSABLE) or is_array(x) or callable(x)


def _wrapped(f: Any) -> Any:
    """The function that a derivative, a partial call or a method is made of."""
    if isinstance(f, functools.partial | MethodType):
        return _wrapped(f.func if isinstance(f, functools.partial) else f.__func__)
    if isinstance(f, FunctionType) and f.__globals__ is vars(derivatives) and f.__closure__:
        cells = dict(zip(f.__code__.co_freevars, f.__closure__, strict=True))
        return _wrapped(cells["f"].cell_contents) if "f" in cells else f
    return f


def _codes(f: Any) -> list[object]:
    """What tells a function from others, though not from itself made anew."""
    f = _wrapped(f)
    if not isinstance(f, FunctionType):
        return [id(f)]
    return [f.__code__, *[getattr(x, "__code__", type(x)) for x in closed_over(f)]]


def _is_for_host(f: Differentiable, devices: list[Device]) -> bool:
    """Whether it is written for the compiler, though it takes a `wz.Array`."""
    if not all(device.is_host for device in devices) or watching.is_recording() or open_tracer():
        return False
    f = _wrapped(f)
    if not isinstance(f, FunctionType):
        return isinstance(f, host.HostFunction)
    return _style_of(f).is_scalar


class _Style(NamedTuple):
    """What a function seems to do: work on elements one at a time, or multiply whole arrays."""

    is_scalar: bool
    has_products: bool


def _style_of(f: FunctionType) -> _Style:
    if not (style := _styles.get(f.__code__)):
        remember(_styles, f.__code__, style := _guessed_style(f))
    return style


def _guessed_style(f: FunctionType) -> _Style:
    helpers = [x for x in reached([f], _MAX_CAPTURES) if type(x) is FunctionType and is_users(x)]
    own, every = _words_in([f]), _words_in(helpers)
    has_products = not every.isdisjoint(_PRODUCTS) and every.isdisjoint(_SCALAR_NAMES)
    is_whole = "@" in own or (has_products and "math" not in every)
    loops = {"range", "[]"} <= own and not is_whole
    return _Style(loops or not own.isdisjoint(("math", *_SCALAR_NAMES)), has_products)


def _words_in(functions: list[FunctionType]) -> set[str]:
    """Their names, with "@" and "[]" for those operators."""
    steps = [step for f in functions for step in dis.get_instructions(f)]
    operators = {"[]" if "SUBSCR" in step.opname else step.argrepr for step in steps} & {"@", "[]"}
    return operators.union(*(names_in(f.__code__) for f in functions))


def _has_large_products(f: object, leaves: list[Any]) -> bool:
    """Those are faster as array operations than in compiled code."""
    is_large = any(getattr(x, "ndim", 0) > 1 and math.prod(x.shape) >= _LARGE for x in leaves)
    return is_large and type(f) is FunctionType and _style_of(f).has_products


def _is_program(f: Differentiable, leaves: list[Any]) -> bool:
    """Whether a trace might do what the compiler could not. Else that one's error stands."""
    if isinstance(_wrapped(f), host.HostFunction):
        return False
    has_arrays = any(map(is_array, leaves))
    return has_arrays or any(isinstance(x, Kernel | Array) for x in reached([f], _MAX_CAPTURES))


def _home(f: Differentiable, leaves: list[Any]) -> Device:
    """Where the host's inputs go: to the arrays that the function captures, if it does."""
    if tracer := open_tracer():
        return tracer.device  # type: ignore[attr-defined,no-any-return]
    found = [
        x for x in reached([f, *leaves], _MAX_CAPTURES) if isinstance(x, Array | host.HostFunction)
    ]
    if found:
        return next((x.device for x in found if isinstance(x, Array)), registry.device("cpu"))
    default = registry.device(None)
    is_slow = not default.has_doubles and any(map(is_double, leaves))
    return registry.device("cpu") if is_slow else default
