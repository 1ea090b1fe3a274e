"""The ways in which code is started: again and again, replayed, timed, on the host, or as MSL."""

from __future__ import annotations

from typing import Any

import numpy as np

import wootz as wz
from wootz.tools.checks import expect, normal, only_on

_SOURCE = """
#include <metal_stdlib>
kernel void scale(device float* x [[buffer(0)]], constant float& factor [[buffer(1)]],
                  uint i [[thread_position_in_grid]]) { x[i] *= factor; }
"""


@wz.kernel
def advance(x: Any, step: Any) -> None:
    i, j, k = wz.index(3)
    x[i, j, k] += step * wz.float32(100 * i + 10 * j + k)


@wz.jit
def inner_product(x: Any, y: Any) -> Any:
    total = 0.0
    for i in wz.batch(len(x), minbatch=100):
        total += x[i] * y[i]
    return total, x + y


def check_repeated_and_replayed_launches(device: wz.Device) -> None:
    x = wz.zeros((2, 3, 5), wz.int32, device=device)
    for step in range(5):
        advance(x, step, grid=x.shape)
    with wz.record() as steps:
        advance(x, 1, grid=x.shape)
    steps.replay(150)
    expect(x, 161 * np.tensordot([100, 10, 1], np.indices(x.shape), 1))


def check_a_profile(device: wz.Device) -> None:
    x = wz.zeros((2, 3, 5), wz.float32, device=device)
    with wz.profile() as profile:
        advance(x, 0.5, grid=x.shape)
    expect([event.seconds > 0 for event in profile.events if event.kind == "kernel"], [True])
    expect(x[1, 2, 3], 61.5)


@only_on("cpu")
def check_a_parallel_loop(device: wz.Device) -> None:
    x, y = normal(100_000).astype(np.float64), normal(100_000, seed=1)
    for _ in range(2):
        total, sums = inner_product(x, y)
        expect(total, x @ y, 1e-9)
        expect(sums, x + y)


@only_on("metal", "emulator")
def check_metal_source(device: wz.Device) -> None:
    x = np.arange(40, dtype=np.float32)
    wz.metal.compile(_SOURCE, device)["scale"](x, np.float32(3), grid=40)
    expect(x, 3 * np.arange(40))
