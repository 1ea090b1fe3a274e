"""Shapes of code that other projects have seen Apple's compiler or GPUs get wrong."""

from __future__ import annotations

from typing import Any

import numpy as np

import wootz as wz
from wootz.tools.checks import expect

_DIVISORS = 3, 5, 6, 7, 25, 200, 641, 1_000_003


@wz.kernel
def serial_sums(x: Any, out: Any, cell: Any) -> None:
    out[0] = 0
    total = out[0]
    for i in range(4):
        for j in range(16):
            total += wz.float32(16 * i + j) + x[i, j]
    out[0] = total
    cell[0] = 0
    for i in range(len(x)):
        peak = x[i, 0]
        for j in range(x.shape[1]):
            peak = max(peak, x[i, j])
        cell[0] = cell[0] + peak
    for k in range(x.size):
        out[1] = out[1] + x[k // 16, k % 16] * wz.float32(k & 7)


@wz.kernel
def divide(x: Any, table: Any, out: Any) -> None:
    i = wz.index()
    for k, divisor in enumerate(_DIVISORS):
        out[i, k, 0], out[i, k, 1] = x[i] // divisor, (x[i] >> 16) % divisor
    out[i, 0, 2] = wz.uint32(0xFFFFFFF0) // (x[i] | 1)
    out[i, 1, 2] = table[i // 25 % 5, i // 5 % 5, (i + 3 * (i // 5)) % 5]


@wz.kernel
def bits_of_constants(x: Any, halves: Any, words: Any, kept: Any) -> None:
    i = wz.index()
    chosen = wz.bfloat16(1.5) if x[i] > 0 else wz.bfloat16(-2.25)
    halves[i], words[i] = wz.bitcast(chosen, wz.float16), wz.bitcast(chosen, wz.uint16)
    kept[i] = wz.bfloat16(0.3)


@wz.kernel(group_size=32)
def rotate(x: Any, turns: Any) -> None:
    t, ring = wz.group.thread(), wz.group.array(32, wz.int32)
    ring[t] = x[wz.index()]
    for _ in range(turns):
        wz.group.barrier()
        value = ring[(t + 1) % 32]
        wz.group.barrier()
        ring[t] = value + t
    x[wz.index()] = ring[t]


def check_serial_sums(device: wz.Device) -> None:
    """OCANNL's were off by a constant in a register, and kept only their last term in memory."""
    x = np.arange(64, dtype=np.float32).reshape(4, 16) / 8 + 1
    out, cell, k = np.zeros(2, np.float32), np.ones(1, np.float32), np.arange(64)
    serial_sums(x, out, cell, grid=1, device=device)
    expect([*out, *cell], [k.sum() + x.sum(), x.ravel() @ (k & 7), x.max(1).sum()])


def check_division_by_constants(device: wz.Device) -> None:
    """tinygrad gave up dividing by a product and a shift, and PyTorch dividing a high half."""
    x = np.random.default_rng(0).integers(0, 1 << 32, 250, np.uint32)
    x[:4], i = (0, 65536 * 6, 2**31, 2**32 - 1), np.arange(len(x))
    table, out = x[:125].reshape(5, 5, 5), np.zeros((len(x), len(_DIVISORS), 3), np.uint32)
    divide(x, table, out, grid=len(x), device=device)
    expect(out[..., 0], x[:, None] // _DIVISORS)
    expect(out[..., 1], (x[:, None] >> 16) % _DIVISORS)
    expect(out[:, 0, 2], 0xFFFFFFF0 // (x | 1))
    expect(out[:, 1, 2], table[i // 25 % 5, i // 5 % 5, (i + 3 * (i // 5)) % 5])


def check_bits_of_bfloat16_constants(device: wz.Device) -> None:
    """tinygrad found them wrong when read as a half."""
    halves, words, kept = (np.zeros(2, dtype) for dtype in (np.float16, np.uint16, wz.bfloat16))
    bits_of_constants(np.array([1, -1]), halves, words, kept, grid=2, device=device)
    expect([halves.view(np.uint16), words], [[0x3FC0, 0xC010]] * 2)
    expect(kept.view(np.uint16), 0x3E9A)


def check_barriers_in_one_simd_group(device: wz.Device) -> None:
    """MoltenVK found one for group memory alone too weak on an M2."""
    x = expected = np.arange(64, dtype=np.int32)
    for _ in range(5):
        expected = np.roll(expected.reshape(2, 32), -1, axis=1) + np.arange(32)
    rotate(x, 5, groups=2, device=device)
    expect(x, expected.ravel())
