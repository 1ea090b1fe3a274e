"""Calls. A Python function is inlined; anything else must be an intrinsic."""

from __future__ import annotations

import ast
import functools
import inspect
from collections.abc import Sequence
from dataclasses import replace
from types import FunctionType, MethodType
from typing import Any

from wootz.dtypes import DType
from wootz.frontend import intrinsics, source
from wootz.frontend.captures import HostRead
from wootz.frontend.forecast import Forecaster
from wootz.frontend.operations import control, names, objects
from wootz.frontend.state import RESULT, Clash, Exit
from wootz.frontend.syntax.expressions import evaluate
from wootz.frontend.syntax.statements import run_block
from wootz.frontend.values import (
    Builtin,
    Closure,
    Consumer,
    Fault,
    Frame,
    Matrix,
    Method,
    Object,
    OneShotIterator,
    TileValue,
    View,
    describe,
    expect,
    is_number,
    is_static,
    resolved,
)
from wootz.ir.core import Region
from wootz.provenance import HOST_ONLY, is_foreign, is_ours, is_users

MAX_CALL_DEPTH = 100

_HINTS = {
    **dict.fromkeys(
        ("breakpoint", "set_trace"), 'to debug a kernel, launch it with `device="python"`'
    ),
    **dict.fromkeys(("array", "asarray"), "use `wz.vec`, `wz.mat`, a tuple or `wz.local_array`"),
    **dict.fromkeys(("random", "rand", "randn", "randint", "uniform"), "use `wz.random.stream`"),
}


class Interpreter(Forecaster):
    def __init__(
        self, entry: FunctionType, body: Region, float: DType, *, boundscheck: bool
    ) -> None:
        self._definition = functools.cache(source.definition)
        text, node = self._definition(entry)
        super().__init__(Frame(entry, text, "", frozenset()), body, float, boundscheck=boundscheck)
        if not is_ours(entry):
            self.b.span = text.span(node, entry.__name__, None)

    def call(self, callee: Object, /, *arguments: Object, **keywords: Object) -> Object:
        return self.usable(self.perform(callee, *arguments, **keywords), "the result")

    def perform(self, callee: Object, /, *arguments: Object, **keywords: Object) -> Object:
        builtin = callee if isinstance(callee, Builtin) else None
        if builtin := builtin or intrinsics.find(callee):
            return self._call_builtin(builtin, arguments, keywords)
        if getattr(type(callee), "is_inlined", False) and hasattr(callee, "__wrapped__"):
            return self.call(callee.__wrapped__, *arguments, **keywords)
        adopt = self.captures.adopt
        match callee:
            case Method(function, receiver):
                return self.perform(function, receiver, *arguments, **keywords)
            case Closure():
                return self._call_python(callee, callee, arguments, keywords)
            case FunctionType() if instead := HOST_ONLY.get(callee):
                return self.perform(instead, *arguments, **keywords)
            case FunctionType() if not (callee in HOST_ONLY or is_foreign(callee)):
                return self._call_python(callee, self._as_closure(callee), arguments, keywords)
            case MethodType() if not is_foreign(callee):
                return self.call(callee.__func__, adopt(callee.__self__), *arguments, **keywords)
            case functools.partial():
                given = {
                    name: resolved(value)
                    for name, value in expect(adopt(callee.keywords), dict).items()
                }
                return self.call(
                    adopt(callee.func), *map(adopt, callee.args), *arguments, **given | keywords
                )
            case functools._lru_cache_wrapper() | staticmethod():
                return self.call(callee.__wrapped__, *arguments, **keywords)
            case type() if issubclass(callee, BaseException):
                return Fault(callee, arguments, keywords)
            case type() if objects.can_construct(callee):
                return objects.construct(self, callee, arguments, keywords)
        is_kernel = getattr(type(callee), "is_kernel", False)
        if not is_kernel and (method := objects.special_method(self, callee, "__call__")):
            return self.call(method, *arguments, **keywords)
        self.fail(*_refusal(callee, "compiled function" if self.host else "kernel"))

    def generator(self, frame: Frame, body: Sequence[ast.stmt]) -> OneShotIterator:
        def produce(consumer: Consumer) -> None:
            frame.consumer = consumer
            with self.visiting(frame):
                run_block(self, body)

        return OneShotIterator(produce)

    def _call_builtin(
        self, builtin: Builtin, arguments: tuple[Object, ...], keywords: dict[str, Object]
    ) -> Object:
        try:
            return builtin.implementation(self, *arguments, **keywords)
        except TypeError:
            try:
                inspect.signature(builtin.implementation).bind(self, *arguments, **keywords)
            except TypeError as mismatch:
                self.fail(f"`{builtin.name}` is called wrongly: {mismatch}")
            raise

    def _as_closure(self, function: FunctionType) -> Closure:
        """A function of the host, as if it were defined in a frame that has no variables."""
        ours = is_ours(function)

        def read(name: str) -> Any:
            value = getattr(function, name)
            if value and not ours:
                self.captures.watch(HostRead.ATTRIBUTE, function, name)
            if ours and isinstance(value, dict):  # Nobody changes it, so it needs no guard.
                return {key: self.captures.adopt(default) for key, default in value.items()}
            return self.captures.adopt(value)

        name = read("__code__").co_name
        text, node = self._definition(function)
        home = Frame(function, text, name, frozenset(), in_library=ours)
        return Closure(node, home, read("__defaults__") or (), read("__kwdefaults__") or {})

    def _call_python(
        self,
        callee: Object,
        closure: Closure,
        arguments: tuple[Object, ...],
        keywords: dict[str, Object],
    ) -> Object:
        inline = functools.partial(self._inline, callee, closure, arguments, keywords)
        if not self.frame.calls:
            return self.exactly(inline)
        return self.inlined(callee, (*arguments, *keywords.items()), inline)

    def _inline(
        self,
        identity: Object,
        closure: Closure,
        arguments: tuple[Object, ...],
        keywords: dict[str, Object],
    ) -> Object:
        node, home = closure.node, closure.frame
        name = getattr(node, "name", "<lambda>")
        if not (self.b.span or home.in_library):
            self.user_span = home.source.span(node, name, None)
        # It is no recursion to enter a function again with other functions or objects to work on,
        # as `twice(twice(f))` does, or a method of a tree that is known at compile time.
        given = (*arguments, *keywords.values())
        objects_given = (
            v for v in given if not (is_number(v) or isinstance(v, View | Matrix | TileValue))
        )
        call, calls = (id(identity), *map(id, objects_given)), self.frame.calls
        if len(calls) > MAX_CALL_DEPTH:
            self.fail(
                f"calls are nested more than {MAX_CALL_DEPTH} deep, and a kernel cannot recurse",
                "use a loop",
            )
        if call in calls and not home.in_library:
            self.fail(f"`{name}` calls itself, and a kernel cannot recurse", "use a loop")
        if isinstance(node, ast.AsyncFunctionDef):
            self.fail("coroutines cannot run in a kernel", "drop the `async`")
        if isinstance(node, ast.FunctionDef):  # Even finding its variables takes time.
            self.foresee(node.body)
        frame = Frame(
            home.function,
            home.source,
            name,
            names.locals_of(node),
            home,
            caller=self.b.span if calls else None,
            calls=(*calls, call),
            in_library=home.in_library,
        )
        self._bind(frame, closure, arguments, keywords)
        if isinstance(node, ast.FunctionDef) and names.yields(node):
            return self.generator(frame, node.body)
        with self.visiting(frame):
            if isinstance(node, ast.Lambda):
                return evaluate(self, node.body)
            run_block(self, node.body)
            control.unless(
                self, Exit.SKIPPING, lambda: self.state.__setitem__((frame, RESULT), None)
            )
        if isinstance(result := self.state[frame, RESULT], Clash):
            return replace(result, cause=f"of `{name}` {result.cause}")
        return self.usable(result, f"the result of `{name}`")

    def _bind(
        self,
        frame: Frame,
        closure: Closure,
        arguments: tuple[Object, ...],
        keywords: dict[str, Object],
    ) -> None:
        spec, callee = closure.node.args, f"`{frame.name}`"
        positional = [parameter.arg for parameter in (*spec.posonlyargs, *spec.args)]
        keyword_only = [parameter.arg for parameter in spec.kwonlyargs]
        if len(arguments) > len(positional) and not spec.vararg:
            count = "1 argument" if len(positional) == 1 else f"{len(positional)} arguments"
            self.fail(f"{callee} takes {count} but is given {len(arguments)}")
        bound = dict(zip(positional, arguments, strict=False))
        extra: dict[str, Object] = {}
        nameable = [*positional[len(spec.posonlyargs) :], *keyword_only]
        for name, value in keywords.items():
            if name in nameable and name in bound:
                self.fail(f"{callee} is given `{name}` twice")
            if name not in nameable and not spec.kwarg:
                self.fail(f"{callee} has no parameter `{name}`", objects.closest(name, nameable))
            (bound if name in nameable else extra)[name] = value
        defaults = dict(zip(reversed(positional), reversed(closure.defaults), strict=False))
        bound = defaults | closure.keyword_defaults | bound
        for name in (*positional, *keyword_only):
            if name not in bound:
                self.fail(f"{callee} is not given `{name}`")
            self.state[frame, name] = resolved(bound[name])
        if spec.vararg:
            self.state[frame, spec.vararg.arg] = arguments[len(positional) :]
        if spec.kwarg:
            self.state[frame, spec.kwarg.arg] = extra


def _refusal(callee: Object, place: str) -> tuple[str, str | None]:
    name = getattr(callee, "__name__", None)
    if not (is_static(callee) and callable(callee) and name):
        return f"{describe(callee)} cannot be called", None
    if getattr(type(callee), "is_kernel", False):
        hint = "move what they share to a plain function, without `@wz.kernel`"
        return f"`{name}` is a kernel, and only the host can launch one", hint
    if name in _HINTS:
        hint = _HINTS[name]
    elif hasattr(callee, "__wrapped__") and is_users(callee):
        hint = "call the plain function, without its decorator"
    else:
        hint = f"call it outside the {place}, and pass in the result"
    return f"`{name}` cannot be called in a {place}", hint
