"""The array library: elementwise operations, fusion, and its algorithms."""

from __future__ import annotations

from typing import Any

import numpy as np

import wootz as wz
from wootz.tools.checks import expect, expect_error, normal


@wz.fuse
def distance(x: Any, y: Any) -> Any:
    return wz.sum((x - y) ** 2, axis=1)


@wz.fuse
def softmax(x: Any) -> Any:
    weights = wz.exp(x - wz.max(x, axis=1, keepdims=True))
    return weights / wz.sum(weights, axis=1, keepdims=True)


def check_elementwise_operations(device: wz.Device) -> None:
    host = normal(5, 7)
    x = wz.asarray(host, device=device)
    expect(x[::-1] + x[0], host[::-1] + host[0])
    pick = wz.asarray([1, 7], wz.int32, device=device)
    expect_error(IndexError, "7", lambda: wz.map(lambda a, i: a[i], wz.Ref(x[0]), pick).numpy())


def check_a_fused_reduction(device: wz.Device) -> None:
    x, y = normal(3, 700), normal(700, seed=1)
    found = distance(wz.asarray(x, device=device), wz.asarray(y, device=device))
    expect(found, ((x - y) ** 2).sum(1), 1e-5)


def check_a_row_that_is_kept_in_registers(device: wz.Device) -> None:
    x = normal(2, 1030)
    found = softmax(wz.asarray(x, device=device))
    expect(1000 * found.numpy(), 1000 * np.exp(x) / np.exp(x).sum(1, keepdims=True), 1e-5)


def check_a_scan_over_several_groups(device: wz.Device) -> None:
    x = np.arange(20_000, dtype=np.int32) % 7
    expect(wz.cumsum(wz.asarray(x, device=device)), x.cumsum())


def check_a_sort(device: wz.Device) -> None:
    x = np.append(normal(500), np.float32("nan"))[::-1]
    expect(wz.sort(wz.asarray(x, device=device)), np.sort(x))


def check_a_product(device: wz.Device) -> None:
    a, b = normal(20, 33), normal(33, 18, seed=1)
    expect(wz.asarray(a, device=device) @ wz.asarray(b, device=device), a @ b, 1e-5)
