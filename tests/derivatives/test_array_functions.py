"""Gradients of array operations, against NumPy's central differences."""

import numpy as np
import pytest
from harness.differences import check_gradient

import wootz as wz

rng = np.random.default_rng(0)
X, Y = rng.uniform(0.5, 1.5, (3, 4)), rng.uniform(0.5, 1.5, (3, 4))
ROWS = np.array([2, 0, 2])


def assigned(xp, x, y):
    z = x * y
    z[1:, ::2] = z[:-1, 1::2] ** 2
    z[0] += y[1]
    z[2, 1] = 3
    z *= z
    return z


def scattered(xp, x, y):
    z = x * x
    z[ROWS] = y
    z[z > 1.3] = x[0, 0]
    return z


def overwrites_input(xp, x, y):
    z = x.copy()
    x[...] = x * y
    xp.exp(x, out=y)
    return z * x * y


def positive(x):
    return x @ x.T + np.eye(3)


ON_EVERY_DEVICE = {
    "arithmetic": lambda xp, x, y: xp.tanh(x * y - 2 / x) ** 2 + -y[0],
    "assigned": assigned,
    "scattered": scattered,
    "gathered": lambda xp, x, y: x[ROWS, 1:] * y[:, ::-1][:, 1:],
    "product": lambda xp, x, y: (x @ y.T).max(0) * x.mean(),
}
OTHERS = {
    "overwrites_input": overwrites_input,
    "choices": lambda xp, x, y: xp.where(x > y, xp.sqrt(x - 0.4), xp.maximum(y, 1)).clip(0, 1.2),
    "views": lambda xp, x, y: xp.broadcast_to(x.T[1], (4, 3)) * y.T.reshape(3, 4).T + x.trace(),
    "joined": lambda xp, x, y: xp.concatenate([xp.roll(x, 1, 1), xp.tile(y, (2, 1))]) ** 2,
    "padded": lambda xp, x, y: xp.pad(x, 1, "reflect")[:3, :4] * xp.tril(y),
    "statistics": lambda xp, x, y: x.std(0) * y.var() + x.min(1).sum() + xp.median(y),
    "products": lambda xp, x, y: (x * (y > 0.7)).prod(1)[:, None] + y.cumprod(1) + x.cumsum(0),
    "sorted": lambda xp, x, y: xp.sort(x, 0) * xp.take_along_axis(y, xp.argsort(x, 1), 1),
    "masked": lambda xp, x, y: x[y > 1] * x[x.argmax(0)[0], 1],
    "vectors": lambda xp, x, y: x @ y[0] + y[:, 0] @ x[:, :3] + xp.cross(x[0, :3], y[1, 1:]),
    "stacks": lambda xp, x, y: xp.stack([x, y]) @ y.T + xp.einsum("ij,kj->ik", x, x),
    "norms": lambda xp, x, y: xp.linalg.norm(x, axis=0) + xp.linalg.norm(y, 1),
    "solved": lambda xp, x, y: xp.linalg.solve(positive(x), y) * xp.linalg.det(y[:, 1:]),
    "factored": lambda xp, x, y: (
        xp.linalg.cholesky(positive(x) + y[:, 1:] / 9) + xp.linalg.slogdet(y[:, :3])[1]
    ),
    "complex": lambda xp, x, y: abs(xp.exp(1j * x) * (y + 2j) / (x + 1j * y)) + (x * 2j).imag,
    "fourier": lambda xp, x, y: (
        xp.fft.ifft(xp.fft.fft(x * 1j + y, 5, norm="ortho") ** 2, 2, 0).real
    ),
    "real_fourier": lambda xp, x, y: xp.fft.irfft(xp.fft.rfft(x) * xp.fft.rfft(y, 5), 6),
}


@pytest.mark.parametrize("name", ON_EVERY_DEVICE)
def test_gradients_on_every_device(name, device):
    check_gradient(ON_EVERY_DEVICE[name], (X, Y), device)


@pytest.mark.parametrize("name", ON_EVERY_DEVICE | OTHERS)
def test_gradients_and_tangents_with_and_without_room(name):
    f, cpu = (ON_EVERY_DEVICE | OTHERS)[name], wz.device("cpu")
    check_gradient(f, (X, Y), cpu, forwards=True)
    check_gradient(f, (X, Y), cpu, memory=0)


def test_what_is_not_chosen_spoils_nothing(device):
    x = wz.asarray([-1.0, 0.0, 4.0], wz.float32, device=device)
    found = wz.grad(lambda x: wz.where(x > 0, wz.sqrt(x) * x, 0).sum())(x)
    np.testing.assert_allclose(found.numpy(), [0, 0, 3], rtol=1e-6)


def test_sixteen_bit_rows_sum_their_gradients(device):
    table = wz.asarray([[1, 2], [3, 4]], wz.float16, device=device)
    found = wz.grad(lambda x: (x[[1, 1, 1]] ** 2).sum())(table)
    assert found.dtype == wz.float16 and found.tolist() == [[0, 0], [18, 24]]


def test_functions_of_several_numbers_are_left_to_their_launch():
    table = wz.array([1.0, 2.0, 3.0], device="cpu")

    def f(x):
        a, b = wz.map(lambda v, own: (v * own[0], v * v), x, wz.Ref(x))
        return (a + b).sum() + wz.mapreduce(lambda v: v * v * v, lambda p, q: p + q, x)

    np.testing.assert_allclose(wz.grad(f)(table).numpy(), [6 + 1 + 2 + 3, 1 + 4 + 12, 1 + 6 + 27])


def test_second_derivatives():
    x, v = wz.array(X[0], device="cpu"), wz.array(Y[0], device="cpu")

    def f(x):
        y = x.copy()
        y[1:] *= x[:-1]
        return (y[[0, 1, 2, 3]] ** 2).sum() / 2

    a = X[0]
    expected = np.diag(np.r_[1, a[:-1] ** 2] + np.r_[a[1:] ** 2, 0])
    expected += np.diag(2 * a[1:] * a[:-1], 1) + np.diag(2 * a[1:] * a[:-1], -1)
    np.testing.assert_allclose(wz.hessian(f)(x).numpy(), expected)
    np.testing.assert_allclose(wz.jvp(wz.grad(f), (x,), (v,))[1].numpy(), expected @ Y[0])
    np.testing.assert_allclose(wz.grad(lambda x: wz.grad(f)(x) @ v)(x).numpy(), expected @ Y[0])
    slope = wz.grad(lambda x: wz.jvp(f, (x,), (v,))[1])(x)
    np.testing.assert_allclose(slope.numpy(), expected @ Y[0])
