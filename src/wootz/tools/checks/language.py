"""Numbers of every type, control flow, maths functions, vectors and random streams."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

import wootz as wz
from wootz.tools.checks import expect, normal

_TABLE = np.array([2, 3, 5, 7], np.int32)


@wz.kernel
def each(f: Any, out: Any, *columns: Any) -> None:
    i = wz.index()
    out[i] = f(*[column[i] for column in columns])


def _as_in_cpython(
    device: wz.Device, f: Any, dtype: Any, *columns: Any, tolerance: float = 0.0
) -> None:
    expected = np.array([f(*row) for row in zip(*columns, strict=True)]).astype(dtype)
    found = np.zeros_like(expected)
    each(f, found, *columns, grid=len(found), device=device)
    expect(found, expected, tolerance)


def check_integers(device: wz.Device) -> None:
    def f(a: Any, b: Any) -> Any:
        wide = wz.int64(a) * 3_000_000_019
        return a // b, a % b, a << 33, wide // b, wide >> 7, wz.uint8(a), wz.popcount(a), _TABLE[b]

    a, b = np.array([[-9, 9, -9, 70_001], [3, -4, -4, 2]], np.int32)
    _as_in_cpython(device, f, np.int64, a, b)


@dataclass
class _Orbit:
    value: Any

    def step(self) -> None:
        self.value = self.value // 2 if self.value % 2 == 0 else 3 * self.value + 1


def check_control_flow(device: wz.Device) -> None:
    def f(start: Any) -> Any:
        orbit, seen = _Orbit(start), wz.local_array(8, wz.int32)
        for steps in range(60):
            if orbit.value == 1:
                return steps + 100 * seen[start % 8]
            seen[orbit.value % 8] += 1
            orbit.step()
        return -1

    _as_in_cpython(device, f, np.int32, np.arange(1, 70, dtype=np.int32))


def check_short_floats_and_complex_numbers(device: wz.Device) -> None:
    def f(half: Any, brain: Any, z: Any) -> Any:
        return half * half + half, wz.float32(brain * brain), (z * z / (z + 3)).imag

    x = normal(40)
    columns = x.astype(np.float16), x.astype(wz.bfloat16), x + 1j * x[::-1]
    _as_in_cpython(device, f, np.float32, *columns, tolerance=1e-5)


def check_maths_functions(device: wz.Device) -> None:
    def f(x: Any) -> Any:
        size = abs(x)
        ordinary = wz.exp(-size), wz.log(size), wz.sin(1000 * x), wz.erf(x), wz.tanh(x)
        return *ordinary, size**0.3, wz.sqrt(size), 1 / x, wz.maximum(x, math.nan)

    x = np.append(normal(40), np.array([60, -60, 1e-20], np.float32))
    _as_in_cpython(device, f, np.float32, x, tolerance=2e-6)


def check_vectors_and_random_streams(device: wz.Device) -> None:
    def f(x: Any, i: Any) -> Any:
        rng, m = wz.random.stream(5, i), wz.mat((4, x), (1, 3))
        solved = wz.linalg.solve(m, wz.vec(x, 1))
        return wz.sum(wz.vec(1, 1, 2, 3) * x), solved.y, rng.uniform(), rng.integers(0, 1000)

    _as_in_cpython(device, f, np.float32, normal(40), np.arange(40), tolerance=1e-5)
