"""A plain launch on tensors that PyTorch is tracing, as the operator `wootz::launch`."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch

from wootz.interop.applications import Application
from wootz.interop.forms import ArrayTypes, Forms
from wootz.interop.torch import keys
from wootz.interop.torch.dynamo import packed, unpacked
from wootz.interop.torch.registration import library
from wootz.interop.torch.tensors import kind_of
from wootz.interop.trees import Leaves, Node, skeleton_of
from wootz.launch import pytorch
from wootz.launch.arguments import is_array
from wootz.launch.kernel import Kernel
from wootz.launch.parameters import const_parameters

library.define(
    "launch(str key, Tensor(a!)[] written, Tensor[] read, SymInt[] ints, float[] floats) -> ()",
    tags=[torch.Tag.pt2_compliant_tag],
)
LAUNCH = torch.ops.wootz.launch.default


def launch(compiled: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    """What has no place in a graph runs outside it: a host function, or others' arrays."""
    is_given_up = not torch.compiler.is_dynamo_compiling() and pytorch.is_compiled(torch)
    if is_given_up or not isinstance(compiled, Kernel):
        return pytorch.untraced(compiled._entry, arguments, keywords)
    names, consts = _parameters(packed(compiled), len(arguments))
    leaves = Leaves(kind_of)
    skeleton = skeleton_of(leaves, list(zip(names, arguments, strict=True)), keywords, consts)
    tensors = leaves.arrays
    is_fit = tensors and not any(is_array(value) for value in leaves.constants)
    if not is_fit or callable(keywords.get("grid")) or callable(keywords.get("groups")):
        return pytorch.untraced(compiled._entry, arguments, keywords)
    types = tuple([(tensor.dtype, tensor.ndim) for tensor in tensors])
    key, outputs = _key(skeleton, types, packed((compiled, *leaves.constants)))
    written = [tensors[k] for k in outputs]
    if torch.is_grad_enabled() and any(t.requires_grad and not t.is_leaf for t in written):
        raise RuntimeError(pytorch.IN_THE_GRAPH.format("an argument"))
    read = [tensor.detach() for k, tensor in enumerate(tensors) if k not in outputs]
    with torch.no_grad():
        LAUNCH(key, written, read, leaves.ints, leaves.floats)
    return None


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _parameters(given: Any, count: int) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The names of those that so many arguments go to, and of those that are `Const`."""
    kernel = unpacked(given)
    code = kernel._function.__code__
    rest = code.co_varnames[code.co_argcount + code.co_kwonlyargcount :][:1] or ("",)
    names = (code.co_varnames[: code.co_argcount] + rest * count)[:count]
    return names, tuple(const_parameters(kernel._function))


@functools.lru_cache(1024)
def _forms(kernel: Kernel) -> Forms:
    return Forms(kernel, None)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _key(skeleton: Node, types: ArrayTypes, objects: Any) -> tuple[str, Any]:
    kernel, *constants = unpacked(objects)
    form = _forms(kernel).find(skeleton, constants, types)
    return keys.key_of(None, Application(form, (), ())), tuple(form.outputs)


def _on_device(key: str, written: list[Any], read: list[Any], ints: Any, floats: Any) -> None:
    """The kernel captures what it would outside a graph, so long as it writes no other tensor."""
    form = keys.find(key, ints, floats)[1].form
    if not form.seen.hold():
        now = _forms(form.source).find(form.skeleton, form.constants, form.types)
        if not set(now.outputs) <= set(form.outputs):
            raise RuntimeError(
                f"`{form.source.__name__}` now writes other arguments than when it was traced"
            )
    each = iter(read), iter(written)
    tensors = [next(each[place in form.outputs]) for place in form.given]
    arguments, keywords = form.filled(tensors, ints, floats)
    with torch.no_grad():
        form.source._entry(*arguments, **keywords)


library.impl("launch", _on_device, "CompositeExplicitAutograd")
torch.library.register_fake(LAUNCH, lambda *_: None, lib=library)
