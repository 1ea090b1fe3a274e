"""Neighbouring threads may access memory in any pattern, and touch nothing beyond it."""

import numpy as np
import pytest
from harness import fenced

import wootz as wz

THREADS = 48


@wz.kernel
def every_nth(x, chosen, out, N: wz.Const, is_masked: wz.Const):
    i = wz.index()
    if not is_masked or chosen[i]:
        out[len(out) - 1 - i] = x[N * i if N > 0 else len(x) - 1 + N * i]


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize(("step", "is_masked"), [(2, False), (3, True), (4, False), (-1, True)])
def test_threads_read_at_a_constant_stride(device, dtype, step, is_masked):
    x = fenced(np.arange(abs(step) * (THREADS - 1) + 1).astype(dtype))
    chosen, out = np.arange(THREADS) % 19 != 5, fenced(np.zeros(THREADS, dtype))
    every_nth(x, chosen, out, step, is_masked, grid=THREADS, device=device)
    np.testing.assert_array_equal(out[::-1], np.where(chosen | (not is_masked), x[::step], 0))


def test_lanes_that_are_off_touch_nothing(device):
    @wz.kernel
    def swap_some(x, y, places):
        if (at := places[wz.index()]) < len(x):
            x[at], y[at] = y[at], x[at]

    places = np.where(np.arange(THREADS) % 3, np.arange(THREADS)[::-1], 2**28).astype(np.int32)
    x, y = fenced(np.arange(THREADS, dtype=np.int16)), fenced(np.zeros(THREADS, np.int16))
    swap_some(x[:0], y[:0], places, grid=THREADS, device=device)
    swap_some(x, y, places, grid=THREADS, device=device)
    moved = np.isin(np.arange(THREADS), places)
    np.testing.assert_array_equal([x, y], np.arange(THREADS) * [~moved, moved])


def test_a_kernel_may_have_many_gathers(device):
    @wz.kernel
    def mix(x, out):
        i = wz.index()
        out[i] = sum([wz.clz(x[i * (i + k) % len(x)] * k) for k in range(70)])

    x, out = np.arange(101, dtype=np.uint32) ** 3, np.zeros(THREADS, np.uint32)
    mix(x, out, grid=THREADS, device=device)
    terms = [[int(x[i * (i + k) % len(x)]) * k for k in range(70)] for i in range(THREADS)]
    assert out.tolist() == [sum(32 - term.bit_length() for term in row) for row in terms]


@pytest.mark.parametrize("on_host", [False, True])
def test_indices_with_two_periods_both_go_round(device, on_host):
    def walk(x, out, n):
        total, found = wz.uint64(1), 0
        for i in range(1, n):
            total ^= wz.uint64(x[i % 16]) * wz.uint64(x[n - i])
            if x[i % 4] >= 3:
                found += 1
        out[0], out[1] = total, found

    x = np.array([3, 1, 2, 1] + [1] * 28, np.int8)
    for n in range(5, 20):
        walk(x, expected := np.zeros(2, np.uint64), n)
        if on_host:
            wz.jit(walk)(x, found := np.zeros(2, np.uint64), n)
        else:
            wz.kernel(walk, boundscheck=False)(x, found := expected * 0, n, grid=1, device=device)
        np.testing.assert_array_equal(found, expected)
