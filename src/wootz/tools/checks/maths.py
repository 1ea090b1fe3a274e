"""The accuracy of float32 and float16 arithmetic, of which a GPU supplies some itself."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import wootz as wz
from wootz.tools.checks import expect

_ULPS = 4
_PRECISE = (
    *(np.exp, np.exp2, np.log, np.log2, np.sin, np.cos, np.arcsin, np.arccos),
    *(np.sinh, np.cosh, np.arcsinh, np.arccosh, np.tanh, np.sqrt, np.reciprocal),
)
_FAST = np.exp, np.exp2, np.log, np.log2, np.log10, np.sin, np.cos, np.tanh, np.sqrt, np.reciprocal


def _apply(functions: Any, x: Any, out: Any) -> None:
    i = wz.index()
    for k, f in enumerate(functions):
        out[k, i] = f(x[i])
    out[-1, i] = wz.rsqrt(x[i])


precisely, quickly = wz.kernel(_apply), wz.kernel(_apply, fastmath=True)


@wz.kernel
def quotients(x: Any, y: Any, out: Any) -> None:
    i = wz.index()
    for k in range(x.shape[1]):
        out[i, k] = x[i, k] / y[i]


@wz.kernel
def halves(a: Any, b: Any, words: Any, out: Any) -> None:
    i = wz.index()
    out[i, 0], out[i, 1] = a[i] * b[i] + a[i], wz.float16(wz.uint8(words[i])) - 128
    for k in range(8):
        out[i, 2 + k] = wz.float16(words[i] >> 4 * k & 15) - 8


def _results(kernel: Any, functions: Any, x: Any, device: wz.Device) -> Any:
    """Each function's name, its results, and the true ones."""
    found, exact = np.zeros((len(functions) + 1, len(x)), np.float32), x.astype(np.float64)
    with np.errstate(all="ignore"):
        kernel(functions, x, found, grid=len(x), device=device)
        expected = [*(f(exact) for f in functions), 1 / np.sqrt(exact)]
    return zip([*(f.__name__ for f in functions), "rsqrt"], found, expected, strict=True)


def check_accuracy(device: wz.Device) -> None:
    """Over every exponent, near 1, and at multiples of π/2. Denormals may count as zero."""
    rng, count = np.random.default_rng(0), 50 if device.name in ("emulator", "python") else 100_000
    anywhere = rng.choice([-1, 1], count) * 2 ** rng.uniform(-125, 127.9, count)
    near = 1 + rng.normal(size=count) / 100, rng.integers(1 << 20, size=count) * math.pi / 2
    edges = 0.0, -0.0, 1, -1, 88.7, 89.4, math.inf, -math.inf, math.nan
    x = np.hstack([edges, anywhere, rng.uniform(-90, 90, count), *near]).astype(np.float32)
    wrong = []
    for name, found, exact in _results(precisely, _PRECISE, x, device):
        with np.errstate(all="ignore"):
            rounded = exact.astype(np.float32)
            ulps = abs(found - exact) / abs(np.spacing(rounded))
        is_same = (found == rounded) | (np.isnan(found) & np.isnan(exact))
        is_flushed = (found == 0) & (abs(exact) < 2.0**-126)
        worst = np.argmax(ulps := np.where(is_same | is_flushed, 0, ulps))
        if not ulps[worst] <= _ULPS:
            wrong.append(f"{name}({x[worst]!s}) is {found[worst]!s}, not {rounded[worst]!s}")
    if wrong:
        raise AssertionError(f"not within {_ULPS} ulps: {'; '.join(wrong)}")


def check_a_shared_divisor(device: wz.Device) -> None:
    """Its reciprocal gives the rounded quotient only if multiply-adds are left as they are."""
    rng = np.random.default_rng(0)
    x, y = (2 ** rng.uniform(-50, 50, shape).astype(np.float32) for shape in ((64, 16), 64))
    quotients(x, y, out := np.zeros_like(x), grid=len(x), device=device)
    expect(out, x / y[:, None])


def check_halves(device: wz.Device) -> None:
    """Each operation rounds once, subnormals too, and a small field becomes a half by its bits."""
    rng = np.random.default_rng(0)
    a, b = rng.uniform(1, 9, (2, 200)).astype(np.float16)
    a[::2] *= 2.0**-20
    words, out = rng.integers(1 << 32, size=200, dtype=np.uint32), np.zeros((200, 10), np.float16)
    halves(a, b, words, out, grid=len(a), device=device)
    nibbles = words[:, None] >> 4 * np.arange(8) & 15
    expect(out, np.column_stack([a * b + a, words % 256 - 128.0, nibbles - 8]))


def check_whole_results(device: wz.Device) -> None:
    powers = np.arange(-126, 128)
    x = np.hstack([powers, 2.0**powers]).astype(np.float32)
    found = {name: results for name, results, _ in _results(precisely, _PRECISE, x, device)}
    expect(found["exp2"][: len(powers)], 2.0**powers)
    expect(found["log2"][len(powers) :], powers)


def check_fastmath(device: wz.Device) -> None:
    """Rough where that is specified; but `tanh` never overflows, and `exp` still sees -inf."""
    x = np.array([*np.linspace(0.01, 3.1, 60), 50, 1e10, -math.inf], np.float32)
    results = {name: pair for name, *pair in _results(quickly, _FAST, x, device)}
    for found, exact in results.values():
        expect(found[:60], exact[:60], 3e-4)
    expect(results["tanh"][0][60:], [1, 1, -1], 3e-4)
    expect(results["exp"][0][-1], 0)
