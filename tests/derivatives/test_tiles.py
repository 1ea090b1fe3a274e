"""Derivatives of kernels that work on tiles."""

import numpy as np
import pytest
from harness.calculus import assert_close, assert_kernel_derivatives, normal

import wootz as wz

F32 = np.float32


def zeros(*shape):
    return np.zeros(shape, F32)


@wz.kernel
def matmul(a, b, c):
    m, n = wz.group.index(2)
    acc = wz.tile.zeros((8, 8), wz.float32)
    for k in range(0, a.shape[1], 8):
        acc += wz.tile.load(a, (m * 8, k), (8, 8)) @ wz.tile.load(b, (k, n * 8), (8, 8))
    wz.tile.store(c, (m * 8, n * 8), acc)


def test_a_product_of_sizes_that_divide_nothing(device):
    arrays = normal(0, 11, 42), normal(1, 42, 9), zeros(11, 9)
    assert_kernel_derivatives(device, matmul, np.matmul, *arrays, groups=(2, 2))


def test_sixteen_bit_factors_have_gradients_that_are_summed_in_float32(device):
    a, b, seed = (np.rint(2 * normal(k, *s)) for k, s in enumerate(((9, 20), (20, 70), (9, 70))))
    da, db = zeros(9, 20), zeros(20, 70)
    duals = wz.Dual(a.astype(np.float16), da), wz.Dual(b.astype(np.float16), db)
    matmul.vjp(*duals, wz.Dual(zeros(9, 70), seed.copy()), groups=(2, 9), device=device)
    assert (da == seed @ b.T).all() and (db == a.T @ seed).all()


def test_attention_with_a_running_softmax_over_many_blocks(device):
    @wz.kernel
    def attend(q, k, v, out):
        m = wz.group.index()
        queries, columns = wz.tile.load(q, (m * 4, 0), (4, 2)), wz.tile.arange(2)
        queries /= wz.sqrt(wz.sum(queries * queries, axis=1, keepdims=True))  # NaN past the edge.
        top, total, acc = -np.inf, 0.0, wz.tile.zeros((4, 2), wz.float32)
        for n in range(0, len(k), 2):
            scores = queries @ wz.tile.load(k, (n, 0), (2, 2)).T
            if n + 2 > len(k):
                scores = wz.where(n + columns < len(k), scores, -np.inf)
            new_top = wz.maximum(top, wz.max(scores, axis=1, keepdims=True))
            weights, fade = wz.exp(scores - new_top), wz.exp(top - new_top)
            total = total * fade + wz.sum(weights, axis=1, keepdims=True)
            acc, top = acc * fade + weights @ wz.tile.load(v, (n, 0), (2, 2)), new_top
        wz.tile.store(out, (m * 4, 0), acc / total)

    def model(q, k, v, out):
        weights = np.exp(q / np.linalg.norm(q, axis=1, keepdims=True) @ k.T)
        out[:] = weights / weights.sum(1, keepdims=True) @ v

    arrays = normal(0, 6, 2), normal(1, 45, 2), normal(2, 45, 2), zeros(6, 2)
    assert_kernel_derivatives(device, attend, model, *arrays, groups=2, group_size=32)


def rearranged(t, k, xp):
    spread = t.reshape(2, 3, 2).transpose(2, 0, 1)[::-1, :, 1:] * t[k, 1] + t[0:1, ::2]
    joined = xp.concatenate((t[1:, ::-3], spread.reshape(2, 4), t[k - 1][None, :].reshape(2, 2)), 1)
    rows = xp.cumsum(joined, 1) * xp.cumprod(joined, 1) + xp.prod(joined, 1)[:, None]
    return rows + xp.min(t) * xp.max(joined, 0)


def test_slices_joins_scans_and_reductions(device):
    @wz.kernel
    def mix(x, out, k):
        wz.tile.store(out, (0, 0), rearranged(wz.tile.load(x, (0, 0), (3, 4)), k, np))

    def model(x, out, k):
        out[:] = rearranged(x, k, np)

    x = normal(0, 3, 4)
    x[1, 0] = 0
    assert_kernel_derivatives(
        device, mix, model, x, zeros(2, 8), extra=(2,), groups=1, group_size=32
    )


def test_gathers_scatters_fills_and_groups_that_store_the_same(device):
    @wz.kernel
    def move(x, fill, same, out, places):
        g, index = wz.group.index(), wz.tile.load(places, 0, 6)
        padded = wz.tile.load(x, -2, 6, fill=fill[0])
        wz.tile.store(same, 1, padded * padded)
        found = wz.tile.gather(x, index, fill=fill[1]) * padded
        wz.tile.scatter(out[g], 5 - wz.tile.arange(6), found)
        wz.tile.atomic_add(out[2], g, found)

    def model(x, fill, same, out, places):
        padded = np.concatenate([fill[[0, 0]], x[:4]])
        same[1:], found = padded[:5] ** 2, np.where(places < 5, x[places % 5], fill[1]) * padded
        out[:2] = found[::-1]
        out[2] += found + np.concatenate([[0], found[:5]])

    arrays = normal(0, 5), normal(1, 2), normal(2, 6), normal(3, 3, 6)
    extra = (np.array([4, 1, 1, 9, 0, 1], np.int32),)
    assert_kernel_derivatives(device, move, model, *arrays, extra=extra, groups=2)


def test_loops_that_overwrite_device_and_group_memory(device):
    @wz.kernel
    def relax(x, w, steps):
        g, cells = wz.group.index(), wz.group.array(4, wz.float32)
        wz.tile.store(cells, 0, wz.tile.load(w, 0, 4))
        while steps[g] > 0:
            row = wz.tile.load(x, (g, 0), 4)
            wz.tile.store(x, (g, 0), row + 0.1 * wz.sin(row * wz.tile.load(cells, -1, 4)))
            cells[steps[g] % 4] *= wz.cos(0.1 * wz.sum(row))
            steps[g] -= 1

    def model(x, w, steps):
        for row, count in zip(x, steps, strict=True):
            cells = w.copy()
            for step in range(count, 0, -1):
                total = row.sum()
                row += 0.1 * np.sin(row * np.concatenate([[0], cells[:3]]))
                cells[step % 4] *= np.cos(0.1 * total)

    extra = (np.array([0, 3, 19], np.int32),)
    assert_kernel_derivatives(
        device, relax, model, normal(0, 3, 4), normal(1, 4), extra=extra, groups=3, group_size=32
    )


def test_tiles_among_threads_that_do_work_of_their_own(device):
    @wz.kernel(group_size=8)
    def mixed(x, w, steps):
        t, cells = wz.group.thread(), wz.group.array(8, wz.float32)
        v, gain, state = x[wz.index()], w[0], wz.tile.load(w, 0, 8)
        for _ in range(steps):
            cells[t] = v
            state = wz.tanh(gain * state + wz.tile.load(cells, 1, 8))
            gain = 0.5 * gain + 0.1 * wz.max(state)
            v = 0.9 * v + gain * state[3] * t / 8
        x[wz.index()] = v

    def model(x, w, steps):
        for v in x.reshape(2, 8):
            gain, state = w[0], w
            for _ in range(steps):
                state = np.tanh(gain * state + np.append(v[1:], 0))
                gain = 0.5 * gain + 0.1 * state.max()
                v[:] = 0.9 * v + gain * state[3] * np.arange(8) / 8

    assert_kernel_derivatives(
        device, mixed, model, normal(0, 16), normal(1, 8), extra=(6,), grid=16
    )


doubled_slope = wz.custom_jvp(lambda v: v, lambda p, t: (p[0], 2 * t[0]))


def test_functions_of_tiles_have_derivatives_within_a_kernel(device):
    def energy(t, scale, steps):
        for _ in range(steps):
            t = wz.sin(t) * scale
        return wz.sum(t * wz.stop_gradient(t))

    @wz.kernel
    def slopes(x, out, steps):
        t = wz.tile.load(x, 0, 5)
        by_tile, by_scale = wz.grad(energy, (0, 1))(t, x[0], steps)
        wz.tile.store(out, (0, 0), by_tile)
        wz.tile.store(
            out, (1, 0), wz.map(wz.grad(lambda v: doubled_slope(v) ** 3 if v > 0 else v), t)
        )
        wz.tile.store(out, (2, 0), wz.jvp(lambda t: doubled_slope(wz.cumsum(t)), (t,), (t * t,))[1])
        out[3, 0] = by_scale

    x, out = np.array([1.1, -0.5, 0.3, 2, -1], F32), zeros(4, 5)
    slopes(x, out, 6, groups=1, device=device)
    t, by_tile, by_scale = x, 1, 0
    for _ in range(6):
        slope = np.cos(t) * x[0]
        t, by_tile, by_scale = np.sin(t) * x[0], by_tile * slope, by_scale * slope + np.sin(t)
    assert_close(out[:3], [t * by_tile, np.where(x > 0, 6 * x * x, 1), 2 * (x * x).cumsum()])
    assert_close(out[3, 0], t @ by_scale)


def among_threads(x):
    x[wz.index()] = wz.grad(wz.sum)(wz.tile.load(x, 0, 4))[0]


def jacobian_of_a_tile(x):
    wz.jacobian(wz.sin)(wz.tile.load(x, 0, 4))


@pytest.mark.parametrize(
    ("function", "cause"),
    [(among_threads, "tells its threads apart"), (jacobian_of_a_tile, "cannot be that of a tile")],
)
def test_what_has_no_one_meaning_is_refused(function, cause):
    with pytest.raises(wz.CompileError, match=cause):
        wz.kernel(function)(zeros(4), groups=1, group_size=4)
