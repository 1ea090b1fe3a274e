"""Calls, as PyTorch's compiler traces them. It runs what `assume_constant_result` marks, once."""

from __future__ import annotations

import ctypes
import dataclasses
from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import guard_scalar

from wootz.dtypes import DType
from wootz.interop.applications import Application
from wootz.interop.forms import ArrayTypes
from wootz.interop.operators import Definition, one_or_all
from wootz.interop.torch import keys
from wootz.interop.torch.registration import CALL
from wootz.interop.trees import Node


def traceable(definition: Definition, changes: str) -> Callable[..., Any]:
    def call(*arguments: Any, **keywords: Any) -> Any:
        skeleton, leaves = definition.flatten(arguments, keywords)
        types = tuple([(tensor.dtype, tensor.ndim) for tensor in leaves.arrays])
        key = _key(changes, skeleton, types, packed((definition, *leaves.constants)))
        return one_or_all(CALL(key, leaves.arrays, leaves.ints, leaves.floats))

    return call


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _key(changes: str, skeleton: Node, types: ArrayTypes, objects: Any) -> str:
    definition, *constants = unpacked(objects)
    form = definition.forms.find(skeleton, constants, types)
    definition.compiled.append(form)
    return keys.key_of(definition, Application(form, (), ()))


def packed(value: Any) -> Any:
    """`value` in terms that the compiler takes for constants, and so guards."""
    if isinstance(value, tuple):
        return "tuple", type(value), tuple([packed(item) for item in value])
    if isinstance(value, int | float):
        return "value", guard_scalar(value)
    if value is None or isinstance(value, str | type | FunctionType | torch.dtype):
        return "value", value
    has_only_fields = dataclasses.is_dataclass(value) and not hasattr(value, "__post_init__")
    if has_only_fields and not isinstance(value, DType):
        names = [field.name for field in dataclasses.fields(value)]
        return (
            "fields",
            type(value),
            tuple([(name, packed(getattr(value, name))) for name in names]),
        )
    return "object", id(value)


def unpacked(node: Any) -> Any:
    """The frame that is being traced holds each object meanwhile."""
    match node:
        case "tuple", cls, items:
            return tuple.__new__(cls, map(unpacked, items))
        case "fields", cls, fields:
            made = object.__new__(cls)
            for name, field in fields:
                object.__setattr__(made, name, unpacked(field))
            return made
        case "object", identity:
            found = ctypes.cast(identity, ctypes.py_object).value
            if isinstance(found, torch._dynamo.variables.VariableTracker):
                raise TypeError("make a kernel's `wz.Const` argument outside the compiled function")
            return found
    return node[1]
