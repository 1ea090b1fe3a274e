"""PyTorch and MLX on a Mac that has them: shared buffers, and the order of two queues."""

from __future__ import annotations

import importlib
import importlib.util
from typing import Any

import numpy as np

import wootz as wz
from wootz.tools.checks import expect, expect_error, normal, only_on

with_torch = only_on(*["metal"] * bool(importlib.util.find_spec("torch")))
with_mlx = only_on(*["metal"] * bool(importlib.util.find_spec("mlx")))

_SIZE, _ROUNDS = 1 << 22, 8
"""Enough work that a queue which did not wait for the other would overtake it."""


@wz.kernel
def plus_one(x: Any, out: Any) -> None:
    out[wz.index()] = x[wz.index()] + 1


@wz.kernel
def gather(x: Any, indices: Any, out: Any) -> None:
    out[wz.index()] = x[indices[wz.index()]]


@wz.kernel
def sines(x: Any, out: Any) -> None:
    out[wz.index()] = wz.sin(x[wz.index()]) / 3


def _on_mps(data: Any) -> Any:
    return importlib.import_module("torch").from_numpy(data).to("mps")


@with_torch
def check_mps_views(device: wz.Device) -> None:
    x = _on_mps(np.arange(8, dtype=np.float32)).bfloat16()
    plus_one(x[3::2], x[2::2], grid=3, device=device)
    expect(x.float().cpu().numpy(), [0, 1, 4, 3, 6, 5, 8, 7])
    expect(wz.from_dlpack(x[5:], device=device, copy=False).tolist(), [5, 8, 7])


@with_torch
def check_kernels_in_pytorchs_queue(device: wz.Device) -> None:
    data = normal(1000) * 1e4
    x, out, own = _on_mps(data), _on_mps(0 * data), wz.asarray(0 * data, device=device)
    sines(x, out, grid=1000, device=device)
    if hasattr(importlib.import_module("torch").mps, "load_metallib"):
        expect(device.is_on_foreign_queue(), True)
    sines(wz.asarray(data, device=device), own, grid=1000)
    expect(out.cpu().numpy(), own)


@with_torch
def check_a_fault_in_pytorchs_queue(device: wz.Device) -> None:
    def launch(index: int) -> None:
        gather(x, _on_mps(np.array([index])), x, grid=1, device=device)
        device.synchronize()

    x = _on_mps(normal(10))
    launch(0)
    expect_error(IndexError, "index 10", lambda: launch(10))


@with_torch
def check_order_with_mps(device: wz.Device) -> None:
    x = _on_mps(np.zeros(_SIZE, np.int32))
    shared = wz.from_dlpack(x, device=device)
    for _ in range(_ROUNDS):
        x *= 2
        plus_one(x, x, grid=_SIZE, device=device)
        x *= 2
        shared[...] = shared.copy() + 1
    expect(x.cpu().numpy(), 4**_ROUNDS - 1)


@with_torch
def check_arrays_as_mps_tensors(device: wz.Device) -> None:
    torch = importlib.import_module("torch")
    for storage in ("shared", "private"):
        x = wz.asarray(np.arange(6, dtype=np.int32), device=device, storage=storage)
        tensor = torch.from_dlpack(x[1::2], device="mps", copy=False)
        tensor *= 10
        x += 1
        expect(x, [1, 11, 3, 31, 5, 51])
        expect(tensor.cpu().numpy(), [11, 31, 51])


@with_torch
def check_an_operator_of_pytorch(device: wz.Device) -> None:
    x = _on_mps(data := normal(100)).requires_grad_()
    operator = wz.torch.function(sines, outputs={"out": lambda x: x.shape}, device=device)
    operator(2 * x).sum().backward()
    expect(x.grad.cpu().numpy(), np.cos(2 * data) * 2 / 3, 1e-5)


@with_mlx
def check_mlx_views_and_order(device: wz.Device) -> None:
    mx = importlib.import_module("mlx.core")
    x = mx.arange(8, dtype=mx.bfloat16)
    plus_one(x[3::2], x[2::2], grid=3, device=device)
    expect(x.tolist(), [0, 1, 4, 3, 6, 5, 8, 7])
    x = mx.zeros(_SIZE, mx.int32)
    for _ in range(_ROUNDS):
        mx.async_eval(x := 2 * x)
        plus_one(x, x, grid=_SIZE, device=device)
    expect(np.array(x), 2**_ROUNDS - 1)


@with_mlx
def check_mlx_leaves_lent_arrays_alone(device: wz.Device) -> None:
    mx = importlib.import_module("mlx.core")
    for place in ({"device": "cpu"}, {"device": device}, {"device": device, "storage": "private"}):
        x = wz.ones(1 << 14, wz.float32, **place)
        mx.eval(mx.from_dlpack(x) + 1)
        later = mx.from_dlpack(x) + 1
        x *= 5
        expect(x, 5)
        expect(np.array(later), 2)


@with_mlx
def check_an_operation_of_mlx(device: wz.Device) -> None:
    mx, data = importlib.import_module("mlx.core"), normal(100)
    operation = wz.mlx.function(sines, outputs={"out": lambda x: x.shape}, device=device)
    slope = mx.grad(lambda x: operation(2 * x).sum())(mx.array(data))
    expect(np.array(slope), np.cos(2 * data) * 2 / 3, 1e-5)
    rows = mx.vmap(operation)(mx.array(data.reshape(4, 25)))
    expect(np.array(rows).ravel(), np.sin(data) / 3, 1e-5)
