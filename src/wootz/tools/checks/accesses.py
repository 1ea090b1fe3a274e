"""What a GPU's code does to save work: vectors, reciprocals, narrow barriers and fixed shuffles."""

from __future__ import annotations

from typing import Any

import numpy as np

import wootz as wz
from wootz.tools.checks import expect


@wz.kernel
def add_row(x: Any, row: Any, out: Any) -> None:
    i, j = wz.index(2)
    out[i, j] = x[i, j] + row[j]


@wz.kernel
def positions(out: Any, divisor: Any) -> None:
    i, j, k = wz.index(3)
    n = (i * out.shape[1] + j) * out.shape[2] + k
    out[i, j, k] = 1000 * (n // divisor) + n % divisor


@wz.kernel(group_size=128)
def exchange(x: Any, through: Any, out: Any) -> None:
    """One barrier is needed for group memory alone, and one for device memory too."""
    t, i, staged = wz.group.thread(), wz.index(), wz.group.array((128, 4), wz.float32)
    for k in range(4):
        staged[t, k] = x[i, k]
    wz.group.barrier()
    through[i] = wz.dot(wz.load(staged[127 - t], 4), wz.vec(1, 2, 3, 4))
    wz.group.barrier()
    out[i] = through[i ^ 96]


@wz.kernel(group_size=64)
def shuffles(x: Any, out: Any) -> None:
    v, lane = x[wz.index()], wz.simd.lane()
    sources = 5, lane ^ 9, (lane + 3) % 32, (lane - 2) % 32, lane * 7 % 32
    out[wz.index()] = [wz.simd.shuffle(v, source) for source in sources]


def check_vectors_at_any_alignment(device: wz.Device) -> None:
    """Rows start anywhere and end within a vector, and nothing beside them may change."""
    for dtype in (np.float32, np.float16, np.int8):
        host: Any = (np.arange(5 * 23).reshape(5, 23) % 50).astype(dtype)
        x, out = wz.asarray(host, device=device), wz.zeros(host.shape, dtype, device=device)
        expected = np.zeros_like(host)
        for start, stop in ((0, 16), (1, 20), (3, 5)):
            add_row(x[:, start:stop], x[4, 2:], out[:, start:stop], grid=(5, stop - start))
            expected[:, start:stop] = host[:, start:stop] + host[4, 2:][: stop - start]
            expect(out, expected)


def check_vectors_in_place(device: wz.Device) -> None:
    x = wz.asarray(host := np.arange(57, dtype=np.float32).reshape(3, 19), device=device, copy=True)
    add_row(x[1:], x[0], x[1:], grid=(2, 19))
    expect(x[1:], host[1:] + host[0])


def check_positions_and_quotients(device: wz.Device) -> None:
    for shape, divisor in (((3, 7, 13), 11), ((2, 1, 67), 1), ((5, 9, 1), 64)):
        out = wz.zeros(shape, wz.int32, device=device)
        positions(out, divisor, grid=shape)
        n = np.arange(out.size).reshape(shape)
        expect(out, 1000 * (n // divisor) + n % divisor)


def check_barriers_for_each_kind_of_memory(device: wz.Device) -> None:
    groups = 2 if device.name in ("emulator", "python") else 2000
    x = np.arange(groups * 512, dtype=np.float32).reshape(-1, 4)
    through, out = np.zeros((2, len(x)), np.float32)
    exchange(x, through, out, groups=groups, device=device)
    expect(out, (x @ [1, 2, 3, 4])[np.arange(len(x)) ^ 127 ^ 96])


def check_shuffles_of_each_pattern(device: wz.Device) -> None:
    x, out, lane = np.arange(64, dtype=np.int32) ** 2, np.zeros((64, 5), np.int32), np.arange(32)
    shuffles(x, out, groups=1, device=device)
    sources = np.stack([0 * lane + 5, lane ^ 9, lane + 3, lane - 2, lane * 7], axis=1) % 32
    expect(out, x.reshape(2, 32)[:, sources].reshape(64, 5))
