"""Calls, as PyTorch's compiler traces them. It runs what `assume_constant_result` marks, once."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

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
        key = _key(definition, changes, skeleton, types, *leaves.constants)
        return one_or_all(CALL(key, leaves.arrays, leaves.ints, leaves.floats))

    return call


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _key(
    definition: Definition, changes: str, skeleton: Node, types: ArrayTypes, *constants: Any
) -> str:
    form = definition.forms.find(skeleton, constants, types)
    definition.compiled.append(form)
    return keys.key_of(definition, Application(form, (), ()))
