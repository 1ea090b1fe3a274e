"""`k.backward`: the way back through a launch that it does not make."""

import numpy as np
import pytest

import wootz as wz


@wz.kernel
def scale(x, t):
    x[wz.index()] *= t[0]


@wz.kernel
def reread(x, t):
    i = wz.index()
    x[i] = x[i] * t[0]
    print(x[i])
    x[i] = x[i] * x[i]


@wz.kernel
def accumulate(x, t):
    wz.atomic.add(t, 0, x[wz.index()] ** 2)


@wz.kernel(group_size=4)
def mirror(x, t):
    board, i = wz.group.array(4, wz.float32), wz.index()
    board[i] = x[i]
    wz.group.barrier()
    x[i] = board[3 - i] * t[0]


@wz.kernel
def powers(x, t):
    i = wz.index()
    for k in range(int(t[1])):
        x[i, k + 1] = x[i, k] * t[0]


X = np.array([1, 2, 3, 4], np.float32)


def gradients(kernel, x, device):
    """By `x` and by `t`, which are read-only, from shadows of ones."""
    x, t = x.copy(), np.array([3, 2], np.float32)
    before, dx, dt = (x.copy(), t.copy()), np.ones_like(x), np.ones_like(t)
    x.flags.writeable = t.flags.writeable = False
    for _ in range(2):
        dx[:], dt[:] = 1, 1
        kernel.backward(wz.Dual(x, dx), wz.Dual(t, dt), grid=4, device=device)
    assert np.array_equal(x, before[0]) and np.array_equal(t, before[1])
    return dx.tolist(), dt[0] - 1


@pytest.mark.parametrize(
    ("kernel", "by_x", "by_t"),
    [
        (scale, [3] * 4, 10),
        (reread, list(18 * X), 180),
        (accumulate, list(1 + 2 * X), 0),
        (mirror, [3] * 4, 10),
    ],
)
def test_only_the_shadows_change(device, capfd, kernel, by_x, by_t):
    assert gradients(kernel, X, device) == (by_x, by_t)
    assert not capfd.readouterr().out


def test_a_loop_whose_length_is_measured(device):
    assert gradients(powers, np.repeat(X[:, None], 3, 1), device) == ([[13, 0, 0]] * 4, 70)


def test_arguments_that_share_memory(device):
    @wz.kernel
    def kernel(a, b):
        i = wz.index()
        a[i] = 2 * a[i]
        b[i] = b[i] * b[i]

    x, dx = X.copy(), np.ones_like(X)
    kernel.backward(wz.Dual(x, dx), wz.Dual(x[:], dx[:]), grid=4, device=device)
    assert np.array_equal(x, X) and np.array_equal(dx, 8 * X)


def test_tiles(device):
    @wz.kernel
    def square(x):
        tile = wz.tile.load(x, 0, 4)
        wz.tile.store(x, 0, tile * tile)

    x, dx = X.copy(), np.ones_like(X)
    square.backward(wz.Dual(x, dx), groups=1, device=device)
    assert np.array_equal(x, X) and np.array_equal(dx, 2 * X)


def test_a_linear_step_reads_no_array():
    @wz.kernel
    def step(c, u, v):
        i = wz.index()
        v[i] = c[i] * u[i] - v[i]

    c, u, v = (X.copy() for _ in range(3))
    duals = [wz.Dual(x, np.ones_like(x)) for x in (c, u, v)]
    for arguments, read in (([c, *duals[1:]], [c]), (duals, [c, u])):
        found = step._backward.footprint(*arguments, grid=4)
        assert [*map(id, found.written)] == [id(v)]
        assert [*map(id, found.read)] == [*map(id, read)]
    assert "step_backward" in step.inspect(*duals, grid=4, derivative="backward")
