"""The ways in which code is started: again and again, replayed, timed, on the host, or as MSL."""

from __future__ import annotations

import sys
import time
from typing import Any

import numpy as np

import wootz as wz
from wootz.runtime.cpu.host import performance_cores
from wootz.tools.checks import expect, expect_error, normal, only_on

_SOURCE = """
#include <metal_stdlib>
kernel void scale(device float* x [[buffer(0)]], constant float& factor [[buffer(1)]],
                  uint i [[thread_position_in_grid]]) { x[i] *= factor; }
"""


@wz.kernel
def advance(x: Any, step: Any) -> None:
    i, j, k = wz.index(3)
    x[i, j, k] += step * wz.float32(100 * i + 10 * j + k)


@wz.kernel
def mix(x: Any, y: Any, out: Any) -> None:
    i = wz.index()
    out[i] = 3 * x[i] + y[i]


@wz.kernel
def churn(x: Any, rounds: Any) -> None:
    value = x[wz.index()]
    for _ in range(rounds):
        value = value * wz.uint32(1664525) + wz.uint32(1013904223)
    x[wz.index()] = value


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


def check_launches_that_keep_some_of_their_slots(device: wz.Device) -> None:
    """With no wait between, each has the buffers, offsets or kernel of the last, or others."""
    rng, hosts = np.random.default_rng(0), np.arange(48, dtype=np.uint32).reshape(3, 4, 4)
    arrays = [wz.asarray(host, device=device, copy=True) for host in hosts]
    for chosen in rng.integers(6, size=(300, 4)).tolist():
        x, y, out = (arrays[k % 3][k // 3] for k in chosen[:3])
        a, b, expected = (hosts[k % 3][k // 3] for k in chosen[:3])
        mix(x, y, out, grid=4)
        expected[:] = 3 * a + b
        if not chosen[3]:
            churn(out, 1, grid=4)
            expected[:] = expected * 1664525 + 1013904223
    expect([array.numpy() for array in arrays], hosts)


def check_a_fault_in_a_repeated_launch(device: wz.Device) -> None:
    x = wz.ones(8, wz.uint32, device=device)
    for _ in range(3):
        expect_error(IndexError, "8", lambda: (churn(x, 1, grid=9), device.synchronize()))


@only_on("metal", "emulator")
def check_a_replay_that_outlasts_the_watchdog(device: wz.Device) -> None:
    """On a Mac it is hundreds of kernels, of 10**9 steps each."""
    threads, rounds, times = (1 << 17, 1 << 13, 500) if device.name == "metal" else (4, 8, 100)
    x, factor, term = wz.zeros(threads, wz.uint32, device=device), 1664525, 1013904223
    with wz.record() as steps:
        churn(x, rounds, grid=threads)
    steps.replay(times - 1)
    power = pow(factor, rounds * times, (factor - 1) << 32)
    expect(x, (power - 1) // (factor - 1) * term % (1 << 32))


@only_on("metal", "cpu")
def check_an_idle_device_starts_without_a_wait(device: wz.Device) -> None:
    x = wz.zeros((1, 1, 2), wz.int32, device=device)
    seen, deadline = np.from_dlpack(x), time.monotonic() + 20
    for count in range(1, 4):
        advance(x, 1, grid=x.shape)
        while seen[0, 0, 1] != count and time.monotonic() < deadline:
            time.sleep(0.01)
        expect(seen[0, 0, 1], count)
        time.sleep(0.05 * (device.name == "metal"))  # For its end to be reported.


@only_on("metal", "emulator")
def check_the_probe_of_metal_4(device: Any) -> None:
    """Elsewhere it falls back in silence."""
    if device.api_version == "4":
        probed: Any = wz.device(device.name, api_version="auto")
        expect(probed.api_version, "4")


@only_on(*["cpu"] * (sys.platform == "darwin"))
def check_a_mac_names_its_quick_cores(device: wz.Device) -> None:
    expect(performance_cores() > 0, True)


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
