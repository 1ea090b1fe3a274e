"""The reverse of a stencil is a stencil, and what must scatter is privatised."""

import numpy as np
import pytest
from programs.derivatives import stencils

import wootz as wz
from wootz.passes.derivatives.heap import pool_length


@wz.kernel
def guarded(u, v):
    i, j = wz.index(2)
    if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1:
        v[i, j] = u[i + 1, j] + u[i - 1, j] + 2 * u[i, j + 1] + 3 * u[i, j - 1] - v[i, j]


@wz.kernel
def shifted(u, v):
    i, j = wz.index(2)
    total = -v[i + 1, j + 1]
    for k in range(0, 3, 2):
        total += u[i + k, j + 1] + (3 - k // 2) * u[i + 1, j + k]
    v[i + 1, j + 1] = total


@pytest.mark.parametrize("seed", [0, 1, 2, 107])
def test_random_stencils(device, seed):
    stencils.check(seed, device)


@pytest.mark.parametrize(("kernel", "short"), [(guarded, 0), (shifted, 2)])
def test_a_stencil_has_no_atomics(device, kernel, short):
    u, v = np.zeros((2, 9, 70), np.float32)
    du, dv = np.random.default_rng(0).integers(0, 9, (2, *u.shape)).astype(np.float32)
    expected, inside = du.copy(), dv[1:-1, 1:-1].copy()
    expected[2:, 1:-1] += inside
    expected[:-2, 1:-1] += inside
    expected[1:-1, 2:] += 2 * inside
    expected[1:-1, :-2] += 3 * inside
    duals, grid = (wz.Dual(u, du), wz.Dual(v, dv)), (9 - short, 70 - short)
    kernel.backward(*duals, grid=grid, device=device)
    assert np.array_equal(du, expected) and np.array_equal(dv[1:-1, 1:-1], -inside)
    assert "atomic" not in kernel.inspect(*duals, grid=grid, derivative="backward")


WEIGHTS = np.array([1, -2, 3], np.float32)


def through_a_view(c, u, v):
    i = wz.index()
    v[i, 0] = (u[i, 0] + 2 * u[i + 1, 0]) * c[1:][i, 0]


def past_the_end_of_a_row(c, u, v):
    i = wz.index()
    v[i, 0] = (u[i, 0] + 2 * u[i + 1, 0]) * c.reshape(-1)[7]


def with_a_table(c, u, v):
    i, total = wz.index(), 0.0
    if i > 0:
        for k in range(3):
            total += WEIGHTS[k] * u[i + k - 1, -1]
    v[i, 0] = total


def of_vectors(c, u, v):
    i = wz.index()
    v[i] = wz.load(u[i], 3) * c[i, 0] - wz.load(u[i + 1], 3)


@pytest.mark.parametrize("f", [through_a_view, past_the_end_of_a_row, with_a_table, of_vectors])
def test_other_subscripts(device, f):
    c, u, v = np.random.default_rng(0).uniform(1, 2, (3, 10, 3)).astype(np.float32)
    wz.testing.check_grads(wz.kernel(f), c, u, v, grid=8, device=device)


def test_a_gather_faults_where_the_kernel_does(device):
    duals = [wz.Dual(*np.zeros((2, 4, 4), np.float32)) for _ in range(2)]
    with pytest.raises(IndexError, match="index 4 "):
        shifted.vjp(*duals, grid=(3, 2), device=device)


def test_what_scatters_is_privatised():
    @wz.kernel
    def lookup(table, keys, out):
        i = wz.index()
        out[i] = table[keys[i]]

    keys, gradient = np.arange(200_000) % 7, np.zeros(7)
    out = wz.Dual(np.zeros(len(keys)), np.ones(len(keys)))
    arguments, grid = (wz.Dual(np.zeros(7), gradient), keys, out), len(keys)
    assert "privatise='copy'" in lookup.inspect(*arguments, grid=grid, derivative="backward")
    lookup.backward(*arguments, grid=grid)
    assert np.array_equal(gradient, np.bincount(keys))


def test_a_solve_on_the_host_tapes_one_number_for_each_point():
    def solve(c, u, v, steps):
        for _ in range(steps):
            v[1:-1] = c[1:-1] * (u[2:] - 2 * u[1:-1] + u[:-2]) - v[1:-1]
            u, v = v, u
        return (u * u).sum()

    arrays = list(np.random.default_rng(0).uniform(-1, 1, (3, 9)))
    gradient = wz.jit(lambda c, u, v, steps: wz.grad(solve)(c, u, v, steps))
    (expected,) = stencils.by_complex_steps(
        lambda c: solve(c, *(x + 0j for x in arrays[1:]), 4), arrays[:1]
    )
    # A pool for the tape, two for checkpoints, and three for the copy that an overlap would need.
    assert gradient.inspect(*arrays, 4).count(f"heap {pool_length()}") == 6
    assert np.allclose(gradient(*arrays, 4), expected)
