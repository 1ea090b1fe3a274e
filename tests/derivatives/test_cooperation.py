"""`vjp` and `jvp` of kernels whose threads work together. The emulator looks for races in them."""

import numpy as np
from harness.calculus import assert_kernel_derivatives, normal

import wootz as wz


def check(device, kernel, model, size, **options):
    arrays = normal(0, size), normal(1, size)
    assert_kernel_derivatives(device, kernel, model, *arrays, grid=size, **options)


def test_a_tree_of_products_in_group_memory(device):
    @wz.kernel(group_size=16)
    def tree(x, out):
        cells, t = wz.group.array(16, wz.float32), wz.group.thread()
        cells[t] = wz.exp(0.2 * x[wz.index()])
        wz.group.barrier()
        stride = 8
        while stride:
            if t < stride:
                cells[t] *= cells[t + stride]
            wz.group.barrier()
            stride //= 2
        out[wz.group.index()] = cells[0]

    def model(x, out):
        out[:2] = np.exp(0.2 * x).reshape(2, 16).prod(1)

    check(device, tree, model, 32)


def test_a_matrix_product_through_group_memory(device):
    @wz.kernel(group_size=(4, 4))
    def matmul(a, b, c):
        (i, j), (y, x), total = wz.index(2), wz.group.thread(2), 0.0
        left, right = wz.group.array((4, 4), wz.float32), wz.group.array((4, 4), wz.float32)
        for start in range(0, len(b), 4):
            left[y, x], right[y, x] = a[i, start + x], b[start + y, j]
            wz.group.barrier()
            for k in range(4):
                total += left[y, k] * right[k, x]
            wz.group.barrier()
        c[i, j] = total

    arrays = normal(0, 8, 12), normal(1, 12, 4), normal(2, 8, 4)
    assert_kernel_derivatives(device, matmul, np.matmul, *arrays, grid=(8, 4))


def test_a_long_diffusion_between_two_group_arrays(device):
    @wz.kernel(group_size=8)
    def diffuse(x, out, steps):
        old, new = wz.group.array(8, wz.float32), wz.group.array(8, wz.float32)
        t = wz.group.thread()
        old[t] = x[t]
        for _ in range(steps):
            wz.group.barrier()
            new[t] = old[t] + 0.02 * wz.sin(old[t - 1])
            old, new = new, old
        out[t] = old[t]

    def model(x, out, steps):
        out[:] = x
        for _ in range(steps):
            out += 0.02 * np.sin(np.roll(out, 1))

    check(device, diffuse, model, 8, extra=(70,))


def test_group_sums_extremes_scans_and_broadcasts(device):
    @wz.kernel(group_size=48)
    def mix(x, out):
        v = x[wz.index()]
        e = wz.exp(v - wz.group.max(v))
        out[wz.index()] = e / wz.group.sum(e) + wz.group.cumsum(v) * wz.group.broadcast(v, 5)
        out[wz.index()] += wz.group.min(v * v)

    def model(x, out):
        v = x.reshape(2, 48)
        softmax = np.exp(v) / np.exp(v).sum(1, keepdims=True)
        out[:] = (softmax + v.cumsum(1) * v[:, 5:6] + (v * v).min(1, keepdims=True)).ravel()

    check(device, mix, model, 96)


def test_a_loop_that_a_group_sum_ends(device):
    @wz.kernel(group_size=32)
    def shrink(x, out):
        v, rounds = x[wz.index()], 1
        while (norm := wz.group.sum(v * v)) > 1:
            for _ in range(rounds):
                v = v * 0.9 + wz.group.sum(v) / (50 + norm) * 0.1
            rounds += 1
        out[wz.index()] = v

    def model(x, out):
        v, rounds = x, 1
        while (norm := (v * v).sum()) > 1:
            for _ in range(rounds):
                v = v * 0.9 + v.sum() / (50 + norm) * 0.1
            rounds += 1
        out[:] = v

    check(device, shrink, model, 32)


def test_shuffles_of_every_pattern(device):
    @wz.kernel(group_size=64)
    def shuffle(x, out):
        v, lane = x[wz.index()], wz.simd.lane()
        crossed = wz.simd.shuffle_xor(v, 5) * wz.simd.shuffle_down(v, 3)
        out[wz.index()] = crossed + wz.simd.shuffle(v * v, lane * lane) + wz.simd.cumsum(v)

    def model(x, out):
        v, lane = x.reshape(2, 32), np.arange(32)
        crossed = v[:, lane ^ 5] * v[:, np.where(lane < 29, lane + 3, lane)]
        out[:] = (crossed + (v * v)[:, lane * lane % 32] + v.cumsum(1)).ravel()

    check(device, shuffle, model, 64)


def test_a_product_across_lanes_of_which_one_is_zero(device):
    @wz.kernel(group_size=8)
    def multiply(x, out):
        i = wz.index()
        if i != 2:
            out[i] = wz.simd.prod(x[i])

    def model(x, out):
        out[np.arange(8) != 2] = np.delete(x, 2).prod()

    x = 1 + 0.2 * normal(0, 8)
    x[5] = 0
    assert_kernel_derivatives(device, multiply, model, x, normal(1, 8), grid=8)


def test_simd_sums_among_the_lanes_that_are_still_in_a_loop(device):
    @wz.kernel(group_size=32)
    def dwindle(x, out):
        v, lane = x[wz.index()], wz.simd.lane()
        for _ in range(3 * lane):
            if lane % 2:
                v += 0.002 * wz.simd.sum(wz.sin(v))
        out[wz.index()] = v

    def model(x, out):
        out[:], lane = x, np.arange(32)
        for step in range(93):
            active = (step < 3 * lane) & (lane % 2 == 1)
            out[active] += 0.002 * np.sin(out[active]).sum()

    check(device, dwindle, model, 32)


def test_device_memory_and_group_atomics_between_barriers(device):
    @wz.kernel(group_size=32)
    def exchange(x, out):
        t, bins = wz.group.thread(), wz.group.array(4, wz.float32)
        bins[t % 4] = 0
        x[t] = x[t] ** 2
        wz.group.barrier()
        wz.atomic.add(bins, t % 4, x[t - 1])
        wz.group.barrier()
        out[t] = x[t] * bins[t // 8]
        wz.simd.barrier()
        x[t] = out[31 - t]

    def model(x, out):
        out[:] = x**2 * np.roll(x**2, 1).reshape(8, 4).sum(0).repeat(8)
        x[:] = out[::-1]

    check(device, exchange, model, 32)
