"""float64, which on Metal is built of 64-bit integers, calls and locks."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import wootz as wz
from wootz.tools.checks import expect
from wootz.tools.checks.language import each

_EDGES = 0.0, -0.0, 5e-324, 2.0**-1022, 1 - 2.0**-53, -1.0, 2.5, 1.7e308, math.inf, math.nan


def _operands() -> Any:
    """Each pair of edge values; then random bits, and numbers that are near enough to cancel."""
    rng = np.random.default_rng(0)
    random = np.frombuffer(rng.bytes(16 * 500)).reshape(2, -1)
    return np.hstack(
        [np.reshape(np.meshgrid(_EDGES, _EDGES), (2, -1)), random, rng.normal(size=(2, 500))]
    )


def check_correct_rounding(device: wz.Device) -> None:
    def f(x: Any, y: Any) -> Any:
        arithmetic = x + y, x * y, x / y, np.sqrt(x), np.fmod(x, y)
        return *arithmetic, np.rint(x), np.floor(x), np.float32(x), x < y, x == y

    x, y = _operands()
    with np.errstate(all="ignore"):
        expected = np.stack(f(x, y), axis=1)
    each(f, found := np.zeros_like(expected), x, y, grid=len(x), device=device)
    expect(found, expected)
    expect(np.signbit(found[expected == 0]), np.signbit(expected[expected == 0]))


def check_maths_functions_and_integers(device: wz.Device) -> None:
    def f(n: Any) -> Any:
        return math.floor(n / 2), int(math.sqrt(n)), math.log(n), math.sin(n), math.exp(n % 50 / 7)

    n = np.random.default_rng(0).integers(1, 1 << 40, 100)
    each(f, found := np.zeros((len(n), 5)), n, grid=len(n), device=device)
    expect(found, list(map(f, n.tolist())), 1e-14)


@wz.kernel
def _accumulate(x: Any, bins: Any, total: Any) -> None:
    i = wz.index()
    bins[i * i % len(bins)] += x[i]
    wz.atomic.add(total, 0, x[i])


def check_colliding_updates(device: wz.Device) -> None:
    """The sums are exact, and need both words of each element."""
    count = 1 << (9 if device.name == "emulator" else 18)
    x, bins, total = 1 + np.arange(count) % 64 * 2.0**-30, np.zeros(61), np.zeros(1)
    _accumulate(x, bins, total, grid=count, device=device)
    expect(bins, np.bincount(np.arange(count) ** 2 % len(bins), x, len(bins)))
    expect(total, x.sum())
