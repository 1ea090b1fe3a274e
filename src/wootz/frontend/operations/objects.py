"""Attributes, and the instances of the user's classes. Those of numbers are in `methods.py`."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable, Hashable, Sequence
from enum import Enum
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from wootz import dtypes
from wootz.errors import CompileError
from wootz.frontend.captures import MISSING, HostRead
from wootz.frontend.context import Context, NeedsConstant
from wootz.frontend.operations import methods, spills
from wootz.frontend.state import UNBOUND, Clash
from wootz.frontend.values import (
    Abstract,
    Builtin,
    Instance,
    LazyArray,
    Matrix,
    Method,
    Object,
    Range,
    Super,
    TileValue,
    View,
    describe,
    is_list,
    is_number,
    is_static,
    resolved,
)
from wootz.language import iterables
from wootz.provenance import is_foreign, is_ours, is_users, package_of

_GROWING = ("append", "extend", "insert", "pop", "remove", "clear", "update", "setdefault", "add")
_UNCHANGING = (str, tuple, range, slice, dtypes.DType, np.dtype, np.finfo, np.iinfo)


def attribute(cx: Context, owner: Object, name: str) -> Object:
    """`owner.name`."""
    found = find_attribute(cx, owner, name)
    if found is MISSING:
        cx.fail(f"{describe(owner)} has no attribute `{name}`", _suggestion(cx, owner, name))
    return found


def find_attribute(cx: Context, owner: Object, name: str) -> Object:
    """`owner.name`, or `MISSING`."""
    if isinstance(owner, Instance) and name in owner.fields:
        return field(cx, owner, name)
    if name in _GROWING and (isinstance(owner, dict | set) or is_list(owner)):
        cx.fail("a container cannot grow or shrink in a kernel", "use `wz.local_array`")
    if isinstance(owner, tuple) and name in getattr(owner, "_fields", ()):
        return getattr(owner, name)
    if isinstance(owner, Enum):
        found = _of_host(cx, owner, name)
    elif is_number(owner) or isinstance(owner, View | LazyArray | Matrix | TileValue | np.ndarray):
        found = methods.of_numeric(cx, owner, name)
    elif isinstance(owner, dict):
        found = _of_dict(owner, name)
    elif isinstance(owner, Super):
        classes = owner.own.__mro__
        found = _of_class(cx, classes[classes.index(owner.cls) + 1 :], name, owner.receiver)
    elif cls := class_of(owner):
        found = _of_class(cx, cls.__mro__, name, owner)
    elif isinstance(owner, str) and name == "format":
        found = Method(str.format, owner)
    elif isinstance(owner, Range) and name in ("start", "stop", "step"):
        found = getattr(owner, name)
    else:
        found = _of_host(cx, owner, name) if is_static(owner) else MISSING
    return found


def _suggestion(cx: Context, owner: Object, name: str) -> str | None:
    if isinstance(owner, View) and hasattr(np.ndarray, name) and not cx.host:
        return "in a kernel an array can be viewed, indexed and reduced; loop over it"
    if isinstance(owner, Instance):
        return closest(name, [*map(str, owner.fields), *dir(owner.cls)])
    return closest(name, dir(owner)) if is_static(owner) or isinstance(owner, tuple) else None


def closest(name: str, known: list[str]) -> str | None:
    import difflib

    matches = difflib.get_close_matches(name, [other for other in known if other != name], 1, 0.7)
    return f"did you mean `{matches[0]}`?" if matches else None


def class_of(value: Object) -> type | None:
    """The user's class of an instance or named tuple."""
    if isinstance(value, Instance):
        return None if value.cls is list else value.cls
    return type(value) if isinstance(value, tuple) and hasattr(value, "_fields") else None


def special_method(cx: Context, value: Object, name: str) -> Object:
    """The method `name` of `value`, if the user wrote it in Python."""
    cls = class_of(value) or type(value)
    if issubclass(cls, Abstract):
        return None
    function = _defined_in(cls.__mro__, name)
    if not _is_written(function):
        return None
    if is_ours(cls) and not (class_of(value) or name == "__call__"):
        return None
    return Method(cx.captures.watch(HostRead.ATTRIBUTE, cls, name), value)


def _defined_in(classes: Sequence[type], name: str) -> Any:
    return next((vars(cls)[name] for cls in classes if name in vars(cls)), MISSING)


def _is_written(function: Object) -> bool:
    """Whether this is Python of the user's, and not of a library or made by `dataclass`."""
    return (
        isinstance(function, FunctionType)
        and not function.__code__.co_qualname.startswith("__create_fn__")
        and not is_foreign(function)
    )


def _of_class(cx: Context, classes: Sequence[type], name: str, instance: Object) -> Object:
    """What `instance` gets from the first of `classes` that defines `name`."""
    raw = _defined_in(classes, name)
    cls = class_of(instance) or (instance if isinstance(instance, type) else type(instance))
    if name == "__class__":
        return cls
    if name == "_replace" and isinstance(instance, tuple):
        return Builtin(name, lambda cx, /, **changes: with_changes(cx, instance, **changes))
    if name == "__init__" and isinstance(instance, Instance) and not _is_written(raw):
        home = next(base for base in classes if name in vars(base))
        return Builtin(name, lambda cx, /, *given, **named: _fill(cx, home, instance, given, named))
    if raw is MISSING:
        return MISSING
    if isinstance(raw, classmethod):
        return Method(raw.__func__, cls)
    cx.captures.watch(
        HostRead.ATTRIBUTE, next(base for base in classes if hasattr(base, name)), name
    )
    match raw:
        case FunctionType():
            return Method(raw, instance)
        case staticmethod():
            return raw.__func__
        case property():
            return cx.call(raw.fget, instance)
        case functools.cached_property() if not _can_change(instance):
            return cx.call(raw.func, instance)
        case _ if hasattr(type(raw), "__get__") and not is_ours(type(raw)):
            cx.fail(f"`{name}` is {describe(raw)}, which a kernel cannot use", "use a property")
    return cx.captures.adopt(raw)


def _of_host(cx: Context, owner: object, name: str) -> Object:
    if isinstance(owner, ModuleType):
        if cx.frame.in_library or is_ours(owner) or name not in vars(owner):
            return getattr(owner, name, MISSING)
        return cx.captures.adopt(cx.captures.watch(HostRead.ENTRY, vars(owner), name))
    found = getattr(owner, name, MISSING)
    if isinstance(found, MethodType) and found is not getattr(owner, name):
        # It is made anew on each read, so no guard could hold.
        if isinstance(found.__self__, type):
            return Method(found.__func__, found.__self__)
        return _of_class(cx, type(owner).__mro__, name, owner)
    if isinstance(owner, _UNCHANGING):
        return found
    return cx.captures.adopt(cx.captures.watch(HostRead.ATTRIBUTE, owner, name))


def _of_dict(owner: dict[Object, Object], name: str) -> Object:
    known: dict[str, Callable[..., Object]] = {
        "get": lambda cx, key, default=None: cx.call(iterables.entry_or, owner, key, default),
        "keys": lambda cx: tuple(owner),
        "values": lambda cx: tuple(map(resolved, owner.values())),
        "items": lambda cx: tuple((key, resolved(item)) for key, item in owner.items()),
    }
    return Builtin(name, known[name]) if name in known else MISSING


def field(cx: Context, instance: Instance, key: Hashable) -> Object:
    value = cx.state[instance, key]
    what = f"item {key}" if instance.cls is list else f"the field `{key}`"
    if value is UNBOUND:
        cx.fail(f"{what} is read before it is assigned")
    return cx.usable(value, what)


def set_field(cx: Context, instance: Instance, key: Hashable, value: Object) -> None:
    aliases = instance.aliases()
    if any(member.read_only for member in (instance, *aliases)):
        cx.fail(
            f"{describe(instance)} from outside the kernel cannot be changed",
            "change a copy, made with `list` or `dataclasses.replace`",
        )
    if instance.picked:
        raise NeedsConstant(
            f"{describe(instance)} that a run-time index has chosen cannot be changed",
            cx.b.span,
            hint="assign a new one to that index, or use `wz.local_array`",
        )
    cause = "may have been changed through another name, depending on the path taken"
    for other in aliases:
        cx.state[other, key] = Clash(
            cause, "build a new object in place of changing one", cx.b.span
        )
    for owner in {owner for member in (instance, *aliases) for owner in member.spilled_by}:
        spills.forget(cx, owner)
    cx.state[instance, key] = value


def _is_frozen(cls: type) -> bool:
    return bool(getattr(getattr(cls, "__dataclass_params__", None), "frozen", False))


def _can_change(value: Object) -> bool:
    return isinstance(value, Instance) and not (value.read_only or _is_frozen(value.cls))


def set_attribute(cx: Context, owner: Object, name: str, value: Object) -> None:
    """`owner.name = value`."""
    if isinstance(owner, Instance) and _is_frozen(owner.cls):
        cx.fail(f"`{owner.cls.__name__}` is frozen", "build a new one with `dataclasses.replace`")
    if method := special_method(cx, owner, "__setattr__"):
        cx.call(method, name, value)
    else:
        store_attribute(cx, owner, name, value)


def store_attribute(cx: Context, owner: Object, name: Object, value: Object, /) -> None:
    """`object.__setattr__`."""
    if not (isinstance(owner, Instance) and class_of(owner)):
        hint = "store it in an array argument" if is_static(owner) else "build a new value"
        cx.fail(f"the attributes of {describe(owner)} cannot be assigned", hint)
    if not isinstance(name, str):
        cx.require_constant("a name")
    if isinstance(known := _defined_in(owner.cls.__mro__, name), property):
        if not known.fset:
            cx.fail(f"the property `{name}` has no setter")
        cx.call(known.fset, owner, value)
        return
    if owner.building:
        owner.fields.setdefault(name, UNBOUND)
    elif name not in owner.fields:
        hint = _suggestion(cx, owner, name) or "give it a value when the object is built"
        cx.fail(f"`{owner.cls.__name__}` has no field `{name}`", hint)
    set_field(cx, owner, name, value)


def can_construct(cls: type) -> bool:
    """Whether making an instance of `cls` takes nothing but filling in its fields."""
    if issubclass(cls, tuple):
        return "_fields" in vars(next(base for base in cls.__mro__ if "__new__" in vars(base)))
    is_plain = cls.__new__ is object.__new__ and type(cls).__call__ is type.__call__
    return is_plain and (dataclasses.is_dataclass(cls) or is_users(cls))


def construct(
    cx: Context, cls: Any, arguments: tuple[Object, ...], keywords: dict[str, Object]
) -> Object:
    if issubclass(cls, tuple):
        return tuple.__new__(cls, _bound(cx, cls, cls.__new__, arguments, keywords).values())
    declared = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    instance = Instance(cls, {field.name: UNBOUND for field in declared}, building=True)
    cx.call(_of_class(cx, cls.__mro__, "__init__", instance), *arguments, **keywords)
    instance.building = False
    return instance


def _bound(
    cx: Context,
    cls: type,
    method: Callable[..., object],
    arguments: tuple[Object, ...],
    keywords: dict[str, Object],
) -> dict[str, Object]:
    """The value of each parameter of a constructor that Python generated."""
    signature = inspect.signature(method)
    try:
        given = signature.bind(None, *arguments, **keywords).arguments
    except TypeError as error:
        raise CompileError(f"`{cls.__name__}` cannot be built: {error}", cx.b.span) from None
    _, *parameters = signature.parameters.values()
    return {
        p.name: given[p.name] if p.name in given else cx.captures.adopt(p.default)
        for p in parameters
    }


def _fill(
    cx: Context,
    cls: Any,
    instance: Instance,
    arguments: tuple[Object, ...],
    keywords: dict[str, Object],
) -> None:
    """The `__init__` that `dataclass` wrote for `cls`, or that of `object`."""
    if "__dataclass_fields__" not in vars(cls):
        _bound(cx, instance.cls, lambda self: None, arguments, keywords)
        return
    values = _bound(cx, cls, vars(cls)["__init__"], arguments, keywords)
    for field in dataclasses.fields(cls):
        value = values.pop(field.name) if field.init else cx.captures.adopt(field.default)
        is_absent = not field.init or package_of(type(value)) == "dataclasses"
        if is_absent and field.default_factory is not dataclasses.MISSING:
            value = cx.call(field.default_factory)
        if value is not dataclasses.MISSING:
            store_attribute(cx, instance, field.name, value)
    if hasattr(cls, "__post_init__"):
        cx.call(attribute(cx, instance, "__post_init__"), *values.values())


def with_changes(cx: Context, original: Object, /, **changes: Object) -> Object:
    """`dataclasses.replace`, and a named tuple's `_replace`."""
    cls = class_of(original)
    if not (cls and (isinstance(original, tuple) or dataclasses.is_dataclass(cls))):
        cx.fail(f"a dataclass instance is needed here, not {describe(original)}")
    if isinstance(original, tuple):
        names = original._fields  # type: ignore[attr-defined]
    else:
        names = [field.name for field in dataclasses.fields(cls) if field.init]
    kept = {name: attribute(cx, original, name) for name in names if name not in changes}
    return construct(cx, cls, (), kept | changes)
