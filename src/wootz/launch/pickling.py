"""Pickles kernels: by name where another process can import them, and otherwise by value.

By value, a function travels as its source, with the globals and cells that it names. Bytecode
would tie the pickle to one version of Python, and the compiler needs the source anyway.

Pickles name `restore` and the `make_` and `fill_` functions here, so those must keep their names
and go on reading every format that has been released.
"""

from __future__ import annotations

import ast
import collections
import contextlib
import dataclasses
import dis
import enum
import functools
import importlib
import io
import os
import pickle
import sys
import types
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from wootz import places
from wootz.errors import CompileError
from wootz.frontend import source
from wootz.language.matrices import MatrixValue, mat, vec
from wootz.language.threads import Const
from wootz.launch.autotune import TunedKernel, autotune
from wootz.launch.compiled import Compiled
from wootz.launch.kernel import Kernel
from wootz.launch.parameters import const_parameters
from wootz.provenance import package_of

FORMAT_VERSION = 1

_PROTOCOL = 5
_SCRIPTS = ("__main__", "__mp_main__")
_METHOD_MAKERS = ("dataclasses", "reprlib")
_FIELD_OPTIONS = ("default", "default_factory", "init", "repr", "compare", "kw_only")
_CLASS_OPTIONS = ("init", "repr", "eq", "order", "unsafe_hash", "frozen")


def reduce_compiled(kernel: Compiled) -> str | tuple[Any, ...]:
    if _is_importable(kernel):
        return kernel.__qualname__
    options: dict[str, Any] = {**kernel._options, "decorator": kernel._decorator}
    if isinstance(kernel, Kernel):
        options["group_size"] = kernel._group_size
    if isinstance(kernel, TunedKernel):
        options["tuning"] = kernel._configs, kernel._key
    return reduce_call(kernel._function, options)


def reduce_call(function: Any, options: dict[str, Any]) -> tuple[Any, ...]:
    """For what a "decorator", the public name that is among the `options`, makes of `function`."""
    stream = io.BytesIO()
    try:
        _Pickler(stream, _PROTOCOL).dump((function, options))
    except (CompileError, TypeError, pickle.PicklingError) as error:
        raise pickle.PicklingError(
            f"the kernel `{function.__name__}` cannot be pickled with what it captures: {error}"
        ) from error
    return restore, (FORMAT_VERSION, stream.getvalue())


def restore(version: int, content: bytes) -> Any:
    if version > FORMAT_VERSION:
        raise ValueError(
            f"this kernel was pickled in format {version}, by a newer Wootz; upgrade to read it"
        )
    function, options = pickle.loads(content)
    decorator, tuning = options.pop("decorator", "kernel"), options.pop("tuning", None)
    make: Any = places.find(decorator)
    kernel = make(function, **options)
    return autotune(*tuning)(kernel) if tuning else kernel


class _Pickler(pickle.Pickler):
    """Functions and classes are made empty and filled afterwards, so that they may form cycles."""

    def reducer_override(self, thing: Any) -> Any:
        match thing:
            case ModuleType() if _has_a_home(thing.__name__):
                return importlib.import_module, (thing.__name__,)
            case FunctionType() if not _is_importable(thing):
                return _reduce_function(thing)
            case type() if _is_local(thing):
                return _reduce_class(thing)
            case MatrixValue() if thing.is_matrix:
                items = thing.tolist() if thing.weak else np.asarray(thing)
                return vec if thing.ndim == 1 else mat, tuple(items)
            case staticmethod() | classmethod():
                return type(thing), (thing.__func__,)
            case property():
                return property, (thing.fget, thing.fset)
            case functools.cached_property():
                return property, (thing.func,)
        if _is_local(type(thing)) and dataclasses.is_dataclass(thing):
            # The class is rebuilt without slots, so its own way of pickling may not suit it.
            fields = {field.name: getattr(thing, field.name) for field in dataclasses.fields(thing)}
            return object.__new__, (type(thing),), getattr(thing, "__dict__", {}) | fields
        return NotImplemented


def _has_a_home(module: str) -> bool:
    return module not in _SCRIPTS and hasattr(sys.modules.get(module), "__spec__")


def _is_importable(thing: Any) -> bool:
    if not _has_a_home(thing.__module__):
        return False
    found = sys.modules[thing.__module__]
    for name in thing.__qualname__.split("."):
        found = getattr(found, name, None)  # type: ignore[assignment]
    return found is thing


def _is_local(cls: type) -> bool:
    return cls.__module__ != "builtins" and not _is_importable(cls)


# Functions


def _reduce_function(function: FunctionType) -> tuple[Any, ...]:
    original, namespace = function.__code__, function.__globals__
    lines, node = source.definition(function)
    text = _standalone(lines.lines, node, original.co_freevars)
    code = _compiled(text, original.co_filename, original.co_name)
    captured = {name: namespace[name] for name in _global_names(code) if name in namespace}
    cells = {}
    for name, cell in zip(original.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # An empty cell stays empty.
            cells[name] = cell.cell_contents
    attributes = {
        **vars(function),
        "__name__": function.__name__,
        "__qualname__": function.__qualname__,
        "__doc__": function.__doc__,
        "__defaults__": function.__defaults__,
        "__kwdefaults__": function.__kwdefaults__,
        "__annotations__": dict.fromkeys(sorted(const_parameters(function)), Const),
    }
    submodules = list(_submodules([*captured.values(), *cells.values()], node))
    label = os.path.basename(original.co_filename).strip("<>")
    arguments = text, label, original.co_name, namespace.get("__name__")
    state = captured, cells, attributes, submodules
    return make_function, arguments, state, None, None, fill_function


def _standalone(lines: tuple[str, ...], node: source.Definition, free: tuple[str, ...]) -> str:
    """A module that holds only this definition, on its own lines, where `free` are cells."""
    own = [line.encode() for line in lines[node.lineno - 1 : node.end_lineno]]
    head = [f"def _{getattr(node, 'name', '')}_scope({', '.join(free)}):"]
    if isinstance(node, ast.Lambda):
        own[-1] = own[-1][: node.end_col_offset] + b")"
        own[0] = b" " * node.col_offset + own[0][node.col_offset :]
        head[0] += " return ("
    elif not node.col_offset:
        head = []
    elif node.name not in free:
        head.append(f"{own[0][: node.col_offset].decode()}global {node.name}")
    padding = [""] * (node.lineno - 1 - len(head))
    return "\n".join([*padding, *head, *(line.decode() for line in own), ""])


def _compiled(text: str, file: str, name: str) -> CodeType:
    """The code of the definition in a `_standalone` text, of which nothing is run."""
    level = _inner(compile(text, file, "exec", dont_inherit=True))
    # It may lie within the scope of its cells or type parameters, and after its defaults' lambdas.
    while not (found := [code for code in level if code.co_name == name]):
        level = _inner(level[-1])
    return found[-1]


def _inner(code: CodeType) -> list[CodeType]:
    return [item for item in code.co_consts if isinstance(item, CodeType)]


def _global_names(code: CodeType) -> list[str]:
    steps = (step for inner in source.nested_code(code) for step in dis.get_instructions(inner))
    return sorted({step.argval for step in steps if step.opname == "LOAD_GLOBAL"})


def _submodules(things: list[Any], node: source.Definition) -> Iterator[ModuleType]:
    """`package.module.f` needs an import that `package` alone may not bring."""
    attributes = sorted({part.attr for part in ast.walk(node) if isinstance(part, ast.Attribute)})
    for thing in things:
        for name in attributes if isinstance(thing, ModuleType) else ():
            module = sys.modules.get(f"{thing.__name__}.{name}")
            if module and module is not thing and vars(thing).get(name) is module:
                yield module
                yield from _submodules([module], node)


def make_function(text: str, label: str, name: str, module: str | None) -> FunctionType:
    code = _compiled(text, source.register(text, label), name)
    closure = tuple(CellType() for _ in code.co_freevars)
    return FunctionType(code, {"__name__": module}, closure=closure)


def fill_function(function: FunctionType, state: tuple[Any, ...]) -> None:
    captured, cells, attributes, _ = state
    function.__globals__.update(captured)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if name in cells:
            cell.cell_contents = cells[name]
    for name, value in attributes.items():
        setattr(function, name, value)


# Classes


def _reduce_class(cls: Any) -> tuple[Any, ...]:
    attributes = {name: value for name, value in vars(cls).items() if _is_authored(name, value)}
    fields = options = None
    if issubclass(cls, enum.Enum):
        members = {name: member.value for name, member in cls.__members__.items()}
        return make_enum, (cls.__name__, cls.__bases__[-1], members)
    if "_fields" in vars(cls) and issubclass(cls, tuple):
        maker: Any = make_named_tuple, (cls.__name__, cls._fields, [*cls._field_defaults.values()])
        made = vars(make_named_tuple(*maker[1]))
        attributes = {name: value for name, value in attributes.items() if name not in made}
    else:
        maker = make_class, (cls.__name__, cls.__bases__)
    if "__dataclass_fields__" in vars(cls):
        fields = dict(_fields(cls))
        options = {name: getattr(cls.__dataclass_params__, name) for name in _CLASS_OPTIONS}
    return *maker, (attributes, fields, options), None, None, fill_class


def _is_authored(name: str, value: Any) -> bool:
    """Whether an attribute of a class is its author's, and not one that Python will add again."""
    if isinstance(value, FunctionType):
        is_generated = value.__code__.co_qualname.startswith("__create_fn__")
        is_generated |= name.startswith("__annotate")  # Python 3.14's lazy annotations.
        return not is_generated and package_of(value) not in _METHOD_MAKERS
    is_special = name.startswith("__") and name.endswith("__") and name != "__module__"
    return not (is_special or name == "_abc_impl" or isinstance(value, types.MemberDescriptorType))


def _fields(cls: Any) -> Iterator[tuple[str, tuple[bool, dict[str, Any]]]]:
    """For each field of a dataclass: whether it is an `InitVar`, and its options."""
    stored = dataclasses.fields(cls)
    for name, field in cls.__dataclass_fields__.items():
        if field in stored or "InitVar" in str(field.type):
            options = {option: getattr(field, option) for option in _FIELD_OPTIONS}
            given = {
                key: value for key, value in options.items() if value is not dataclasses.MISSING
            }
            yield name, (field not in stored, given)


def make_enum(name: str, base: Any, members: dict[str, Any]) -> Any:
    return base(name, members)


def make_named_tuple(name: str, fields: tuple[str, ...], defaults: list[Any]) -> type:
    return collections.namedtuple(name, fields, defaults=defaults)


def make_class(name: str, bases: tuple[type, ...]) -> type:
    # A class cannot inherit from `Generic` without the parameters, which a kernel never needs.
    return types.new_class(name, tuple(base for base in bases if package_of(base) != "typing"))


def fill_class(cls: type, state: tuple[Any, ...]) -> None:
    attributes, fields, options = state
    for name, value in attributes.items():
        setattr(cls, name, value)
    if fields is not None:
        cls.__annotations__ = {
            name: dataclasses.InitVar if is_passing else Any
            for name, (is_passing, _) in fields.items()
        }
        for name, (_, given) in fields.items():
            setattr(cls, name, dataclasses.field(**given))
        dataclasses.dataclass(cls, **options)
