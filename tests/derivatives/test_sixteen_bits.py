"""Derivatives of 16-bit values are worked in float32."""

import math

import numpy as np
import pytest
from harness import apply
from harness.calculus import assert_close, normal

import wootz as wz

F16, F32 = np.float16, np.float32

doubled = wz.custom_jvp(lambda v: v + v, lambda p, t: (p[0] + p[0], 2 * t[0]))

CASES = [
    (lambda v: wz.hypot(v, v), 1e-5, lambda v: math.sqrt(2)),
    (lambda v: wz.log(v) * 2**-10, 2**-20, lambda v: 2**-10 / v),
    (lambda v: wz.log(v * 2**-10), 2**-10, lambda v: 1 / v),
    (lambda v: wz.sqrt(v * v), 2**-11, lambda v: 1),
    (lambda v: 2**-14 / v, 2**-12, lambda v: -(2**-14) / v**2),
    (lambda v: doubled(v * 2**15) * 2**-14, 2**-4, lambda v: 4),
    (lambda v: wz.log(doubled(v * 2**-10)), 2**-10, lambda v: 1 / v),
    (lambda v: math.frexp(v)[0] * 2**-10, 2**-20, lambda v: 2**9),
]
"""A function, a point, and its slope. On the way to that, some part leaves float16's range."""


def test_slopes_whose_parts_do_not_fit_in_float16(device):
    def slopes(*points):
        pairs = [(CASES[k][0], points[k]) for k in range(len(CASES))]
        forwards = [wz.jvp(f, (v,), (1.0,))[1] for f, v in pairs]
        return *forwards, *[wz.vjp(f, v)[1](1.0)[0] for f, v in pairs]

    points = [np.array([v], F16) for _, v, _ in CASES]
    found = apply(device, slopes, *points, dtype=(F16,) * 2 * len(CASES))
    assert_close(np.ravel(found), [slope(v) for _, v, slope in CASES] * 2, 1e-3)


@pytest.mark.parametrize("dtype", [wz.float16, wz.bfloat16])
@pytest.mark.parametrize("mode", ["vjp", "jvp"])
def test_a_sum_of_many_small_derivatives_loses_none(device, dtype, mode):
    @wz.kernel
    def repeat(x, out, n):
        v, total = dtype(x[0]), dtype(0)
        for _ in range(n):
            total += v
        out[0] = total

    dx, dout = np.full(1, mode == "jvp", F32), np.full(1, mode == "vjp", F32)
    duals = wz.Dual(np.zeros(1, F32), dx), wz.Dual(np.zeros(1, F32), dout)
    getattr(repeat, mode)(*duals, 2500, grid=1, device=device)
    assert (dx if mode == "vjp" else dout)[0] == 2500


def test_on_the_host_and_in_arrays():
    assert_close(wz.grad(lambda v: wz.hypot(v, v))(F16(1e-5)), math.sqrt(2), 1e-3)
    assert_close(wz.grad(lambda v: np.hypot(v, v).sum())(np.full(9, 1e-5, F16)), math.sqrt(2))
    assert wz.vjp(lambda v: v * 2**15, F16(1))[1](2.0**-30) == (2**-15,)


@wz.kernel
def attention(q, k, v, out):
    queries = wz.tile.load(q, (0, 0), (16, 16))
    top, total, acc = -math.inf, 0.0, wz.tile.zeros((16, 16), wz.float32)
    for n in range(0, len(k), 16):
        scores = queries @ wz.tile.load(k, (n, 0), (16, 16)).T / 4
        new_top = wz.stop_gradient(wz.maximum(top, wz.max(scores, axis=1, keepdims=True)))
        weights, fade = wz.exp(scores - new_top), wz.exp(top - new_top)
        total = total * fade + wz.sum(weights, axis=1, keepdims=True)
        acc = acc * fade + weights.astype(v.dtype) @ wz.tile.load(v, (n, 0), (16, 16))
        top = new_top
    wz.tile.store(out, (0, 0), acc / total)


def test_attention_keeps_its_precision_however_small_or_large_the_cotangents(device):
    q, k, v = (normal(seed, n, 16).astype(F16) for seed, n in enumerate((16, 48, 48)))
    weights = np.exp(q.astype(float) @ k.T / 4)
    weights /= weights.sum(1, keepdims=True)
    for size in (1e-4, 1e-12, 1e8):
        seed, found = size * normal(3, 16, 16), [np.zeros(x.shape, F32) for x in (q, k, v)]
        by_weights = seed @ v.T
        by_scores = weights * (by_weights - (weights * by_weights).sum(1, keepdims=True)) / 4
        duals = map(wz.Dual, (q, k, v, np.zeros_like(q)), (*found, seed.copy()))
        attention.vjp(*duals, groups=1, group_size=32, device=device)
        for x, y in zip(found, (by_scores @ k, by_scores.T @ q, weights.T @ seed), strict=True):
            assert np.linalg.norm(x - y) < 2e-3 * np.linalg.norm(y)


def test_a_small_tangent_passes_through_a_product(device):
    @wz.kernel
    def square(a, out):
        t = wz.tile.load(a, (0, 0), (8, 8))
        wz.tile.store(out, (0, 0), t @ t)

    a, seed, found = normal(0, 8, 8).astype(F16), 1e-9 * normal(1, 8, 8), np.zeros((8, 8), F32)
    square.jvp(wz.Dual(a, seed), wz.Dual(found.copy(), found), groups=1, device=device)
    assert_close(1e9 * found, 1e9 * (seed @ a + a @ seed), 5e-3)
