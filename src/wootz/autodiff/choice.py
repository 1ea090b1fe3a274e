"""Chooses who differentiates a function that the host calls: the compiler, or a trace.

The compiler takes numbers, vectors and NumPy's arrays, and makes one native function of the whole.
A trace takes array code on a `wz.Array`, and what the compiler has refused, as it does a launch.
"""

from __future__ import annotations

import dis
import functools
from collections.abc import Callable, Hashable
from copy import deepcopy
from types import CodeType, FunctionType, MethodType
from typing import Any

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

_MAX_CAPTURES = 1 << 12
_SCALAR_NAMES = ("batch", "math", "vec", "mat", "load", "local_array")
_PRODUCTS = ("@", "matmul", "dot", "einsum")
_PASSABLE = Array, np.ndarray, float, int, complex, np.generic, str, type(None), np.dtype
_refused: dict[Hashable, bool] = {}
_are_scalar: dict[CodeType, bool] = {}


def derive(
    f: Differentiable, options: Any, arguments: Any, keywords: Any, memory: int | None
) -> Any:
    def compiled() -> Any:
        call = functools.partial(_derive, f, options, tuple(keywords), is_bounded)
        return host.run(call, *arguments, *keywords.values())

    given, is_bounded = (*arguments, *keywords.values()), memory is not None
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
    if (known := _are_scalar.get(f.__code__)) is None:
        remember(_are_scalar, f.__code__, known := _is_scalar(f))
    return known


def _is_scalar(f: FunctionType) -> bool:
    """Whether it seems to work on elements, one at a time. A wrong guess costs only time."""
    names = set(names_in(f.__code__))
    if not names.isdisjoint(_SCALAR_NAMES):
        return True
    steps = dis.get_instructions(f.__code__)
    if "range" not in names or not any(
        "SUBSCR" in own.opname or own.argrepr == "[]" for own in steps
    ):
        return False
    helpers = [
        x.__code__ for x in reached([f], _MAX_CAPTURES) if type(x) is FunctionType and is_users(x)
    ]
    return not any(
        own.argrepr in _PRODUCTS for code in helpers for own in dis.get_instructions(code)
    )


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
