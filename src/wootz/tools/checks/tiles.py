"""Tiles: products on the matrix units, reductions, and edges that no tile fits."""

from __future__ import annotations

import platform
from typing import Any, cast

import numpy as np

import wootz as wz
from wootz.launch.specialise import target_of
from wootz.tools.checks import expect, normal, only_on


@wz.kernel
def matmul(a: Any, b: Any, c: Any) -> None:
    m, n = wz.group.index(2)
    total = wz.tile.zeros((32, 32), wz.float32)
    for k in range(0, a.shape[1], 16):
        total += wz.tile.load(a, (32 * m, k), (32, 16)) @ wz.tile.load(b, (k, 32 * n), (16, 32))
    wz.tile.store(c, (32 * m, 32 * n), total)


@wz.kernel
def times_vector(a: Any, x: Any, out: Any) -> None:
    m, total = wz.group.index(), wz.tile.zeros(8, wz.float32)
    for k in range(0, len(x), 128):
        total += wz.tile.load(a, (8 * m, k), (8, 128)) @ wz.tile.load(x, k, 128)
    wz.tile.store(out, 8 * m, total)


@wz.kernel
def softmax(x: Any, out: Any) -> None:
    corner = 4 * wz.group.index(), 0
    rows = wz.tile.load(x, corner, (4, 48), fill=-wz.inf)
    weights = wz.exp(rows - wz.max(rows, axis=1, keepdims=True))
    wz.tile.store(out, corner, weights / wz.sum(weights, axis=1, keepdims=True))


@wz.kernel
def chain(x: Any, packed: Any, v: Any, out: Any) -> None:
    """A product of 4-bit weights that is a factor of the next, as attention's scores are."""
    words = wz.tile.load(packed, (0, 0), (32, 16))
    weights = wz.concat([words & 15, words >> 4], axis=1).astype(wz.float16) - 8
    scores = wz.tile.load(x, (0, 0), (16, 32)) @ weights.T
    wz.tile.store(out, (0, 0), scores.astype(wz.float16) @ wz.tile.load(v, (0, 0), (32, 32)))


def check_a_chain_of_products(device: wz.Device) -> None:
    rng, out = np.random.default_rng(0), np.zeros((16, 32), np.float32)
    x, v = (rng.integers(-2, 3, (rows, 32)).astype(np.float16) for rows in (16, 32))
    packed = rng.integers(256, size=(32, 16), dtype=np.uint8)
    chain(x, packed, v, out, groups=1, device=device)
    expect(out, x @ (np.hstack([packed & 15, packed >> 4]) - 8.0).T @ v)


def check_products(device: wz.Device) -> None:
    for dtype in (np.float16, np.float32):
        a, b = normal(37, 17).astype(dtype), normal(17, 35, seed=1).astype(dtype)
        c = np.zeros((37, 35), np.float32)
        matmul(a, b, c, groups=(2, 2), device=device)
        expect(c, a.astype(np.float64) @ b, 1e-5)


def check_products_with_vectors(device: wz.Device) -> None:
    a, x, out = normal(13, 300), normal(300, seed=1), np.zeros(13, np.float32)
    times_vector(a, x, out, groups=2, device=device)
    expect(out, a.astype(np.float64) @ x, 1e-5)


@only_on("metal", "emulator")
def check_matmul2d(device: Any) -> None:
    """The probe, which elsewhere falls back in silence. Macs that gain nothing can try it too."""
    from wootz.launch.tensor_probe import verified

    release = tuple(map(int, platform.mac_ver()[0].split("."))) if device.name == "metal" else ()
    if device.language_version >= (4, 0) and (release >= (26, 2) or not release):
        verified(device.on_trial(), cast(Any, target_of(device)))


def check_reductions(device: wz.Device) -> None:
    x, out = normal(6, 45), np.zeros((6, 45), np.float32)
    softmax(x, out, groups=2, device=device)
    expect(out, np.exp(x) / np.exp(x).sum(1, keepdims=True), 1e-6)
