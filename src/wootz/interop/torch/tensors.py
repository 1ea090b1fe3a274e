"""PyTorch as a `Library`: it allocates every array, and kernels write them where they are."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch

from wootz import dtypes
from wootz.dtypes import DType
from wootz.interop import faults
from wootz.interop.applications import Work
from wootz.interop.forms import Form
from wootz.interop.trees import ARRAY, FLOAT, INT
from wootz.runtime import dlpack_metal, registry

_DTYPES = {dtype: getattr(torch, dtype.name, None) for dtype in dtypes.ALL}
_SHARED = ("cpu", "cuda", "mps")


def kind_of(value: Any) -> str | None:
    if isinstance(value, torch.Tensor):
        return ARRAY
    return INT if type(value) is torch.SymInt else FLOAT if type(value) is torch.SymFloat else None


class Shapes:
    """For tensors that have no memory, and so nothing to compute."""

    def new(self, shape: Sequence[Any], dtype: DType, like: torch.Tensor, is_zero: bool) -> Any:
        return (like.new_zeros if is_zero else like.new_empty)(shape, dtype=_DTYPES[dtype])

    def zeros_like(self, array: torch.Tensor, dtype: DType) -> Any:
        return torch.zeros_like(array, dtype=_DTYPES[dtype])

    def copy(self, array: torch.Tensor, dtype: DType) -> Any:
        return array.new_empty(array.shape, dtype=_DTYPES[dtype]).copy_(array)

    def convert(self, array: torch.Tensor, dtype: DType) -> Any:
        return array if array.dtype is _DTYPES[dtype] else array.to(_DTYPES[dtype])

    def perform(self, form: Form, work: Work, read: list[Any], written: list[Any]) -> list[Any]:
        return written


class Tensors(Shapes):
    def perform(self, form: Form, work: Work, read: list[Any], written: list[Any]) -> list[Any]:
        first = written[0]
        if first.is_cpu:
            work(*read, *written)
        elif not _can_run(first.device, form.device):
            moved = [tensor.cpu() for tensor in written]
            work(*[tensor.cpu() for tensor in read], *moved)
            return [tensor.copy_(own) for tensor, own in zip(written, moved, strict=True)]
        elif first.is_cuda:
            _watch_on_cuda(first.get_device()).run(work, read, written)
        else:
            faults.watch(registry.device(form.device or "metal")).run(work, read, written)
        return written


def _can_run(theirs: torch.device, wanted: Any) -> bool:
    """Whether the launch can have the tensors where they are."""
    if wanted is None:
        return theirs.type in _SHARED
    device = registry.device(wanted)
    if theirs.type == "mps":
        return dlpack_metal.is_metal(device)
    return theirs.type == "cuda" and device.is_cuda


@functools.cache
def _watch_on_cuda(ordinal: int) -> faults.Watch:
    device = registry.device(f"cuda:{ordinal}")
    with device.working_on([torch.cuda.current_stream(ordinal).cuda_stream]):  # It may be captured.
        return faults.Watch(device, torch.from_dlpack)
