"""Custom rules for functions that take and give arrays, on the host.

Each rule differs from its function's true derivative, which shows that it is used.
"""

import numpy as np
import pytest
from harness.calculus import assert_close

import wootz as wz

X = np.array([1.0, -2.0, 3.0])

energy = wz.custom_vjp(lambda x, k: k * (x * x).sum())
energy.defvjp(
    lambda x, k: (energy(x, k), (x, k)),
    lambda saved, g: (g * saved[1] * saved[0] ** 2, g * saved[0].sum()),
)
total = wz.custom_jvp(lambda x, k: k * (x * x).sum())
total.defjvp(lambda p, t: (total(*p), p[1] * (p[0] ** 2 @ t[0]) + p[0].sum() * t[1]))

turned_back = wz.custom_vjp(lambda x: x[::-1] * 1)
turned_back.defvjp(lambda x: (x[::-1], x), lambda x, g: (x * g[::-1],))
turned = wz.custom_jvp(lambda x: x[::-1] * 1)
turned.defjvp(lambda p, t: (turned(*p), (p[0] * t[0])[::-1]))


@pytest.mark.parametrize("f", [energy, total])
def test_from_an_array_to_a_number(f):
    value, (dx, dk) = wz.value_and_grad(f, (0, 1))(X, 2.0)
    assert (value, dx.tolist(), dk) == (28, [2, 8, 18], 2)
    assert wz.jvp(f, (X, 2.0), (X, 10.0)) == (28, 2 - 16 + 54 + 20)
    assert wz.grad(f, 1)(X, 2.0) == 2


@pytest.mark.parametrize("f", [turned_back, turned])
def test_from_an_array_to_an_array(f):
    assert_close(wz.vjp(lambda x: f(2 * x), X)[1](X + 1)[0], 4 * X * (X + 1)[::-1])
    assert_close(wz.jvp(f, (X,), (X + 1,)), [X[::-1], (X * (X + 1))[::-1]])
    assert_close(wz.jit(lambda x: f(x))(X), X[::-1])


@pytest.mark.parametrize("f", [energy, total])
def test_second_derivatives(f):
    assert_close(wz.hessian(f)(X, 2.0), np.diag(4 * X))


@pytest.mark.parametrize("f", [turned_back, turned])
def test_in_loops_that_overwrite_the_argument(f):
    def rounds(x, n):
        for _ in range(n):
            x[:] = f(x) + 1
        return x[0] + 2 * x[2]

    states, expected = [X], np.array([1.0, 0, 2])
    for _ in range(2):
        states.append(states[-1][::-1] + 1)
    for state in states[::-1]:
        expected = state * expected[::-1]
    assert_close(wz.grad(rounds)(X, 3), expected)
    assert_close(wz.jvp(lambda x: rounds(x, len(x)), (X,), (X,))[1], expected @ X)


def test_rows_in_a_parallel_loop_and_in_a_branch():
    def rows(m):
        found = 0.0
        for i in wz.batch(len(m)):
            if m[i, 0] > 0:
                found += energy(m[i], 1.0 + i)
        return found

    m = np.array([X, -X, 2 * X], np.float32)
    assert_close(wz.grad(rows)(m), m * m * [[1], [0], [3]])


def test_a_gradient_may_be_clipped_by_its_length():
    clipped = wz.custom_vjp(lambda x: x)
    clipped.defvjp(lambda x: (x, None), lambda _, g: (g / max(1, np.sqrt(g @ g)),))
    slope = wz.grad(lambda x: (clipped(x) ** 2).sum())
    assert_close([slope(X), slope(X / 100)], [X / np.linalg.norm(X), X / 50])


def test_from_a_number_to_an_array():
    spread = wz.custom_vjp(lambda k: np.full(3, k))
    spread.defvjp(lambda k: (spread(k), None), lambda _, g: (g[0] - g[1],))
    assert wz.grad(lambda k: spread(k) @ X)(1.0) == 3


def test_arrays_with_no_axes_and_scratch_from_outside():
    square = wz.custom_jvp(lambda v: np.sum(v * v), lambda p, t: (0.0, np.sum(p[0] * t[0])))
    assert wz.grad(square)(np.array(3.0)) == 3

    @wz.jit
    def slope(k, scratch):
        def f(k):
            scratch[:] = k * X
            return square(scratch)

        return wz.grad(f)(k)

    assert slope(2.0, np.zeros(3)) == 2 * X @ X


def test_a_table_that_is_only_read_is_not_copied():
    look_up = wz.custom_jvp(lambda x, row: x * row[0], lambda p, t: (0.0, t[0] * p[1][1]))

    @wz.jit
    def slope(k, x):
        table = x[::-1].copy()
        return wz.grad(lambda k: look_up(k, table) + look_up(k, x))(k)

    assert_close(slope(1.0, X), 2 * X[1])
    assert slope.inspect(1.0, X).count("= heap ") == 1


def captures(x):
    return wz.custom_jvp(lambda v: v * x, lambda p, t: (p[0], t[0]))(x).sum()


def changes_its_argument(x):
    def doubled(v):
        v *= 2
        return v.sum()

    return wz.custom_jvp(doubled, lambda p, t: (0.0, t[0].sum()))(x)


def too_short(x):
    return wz.custom_vjp(np.sum, lambda v: (0.0, v), lambda v, g: (v[:1],))(x)


@pytest.mark.parametrize(
    ("function", "error", "cause"),
    [
        (captures, wz.CompileError, "value that it captures"),
        (changes_its_argument, wz.CompileError, "only their own arrays"),
        (too_short, ValueError, "an axis of 1 cannot be the derivative of one of 3"),
    ],
)
def test_mistakes_are_refused(function, error, cause):
    with pytest.raises(error, match=cause):
        wz.grad(function)(X)


@pytest.mark.parametrize("memory", [None, 1 << 40, 0])
def test_a_root_at_zero_is_masked_but_never_lost(memory):
    def at_zero_and_four(f):
        return wz.grad(lambda x: f(x).sum(), memory=memory)(wz.array([0.0, 4.0], device="cpu"))

    for flat in (
        lambda x: wz.sqrt(x)[[0, 1]] ** 2,
        lambda x: x**0.5 * wz.sqrt(x)[[0, 1]].copy(),
        lambda x: wz.exp(wz.log(x)),
        lambda x: wz.sqrt(x) @ wz.sqrt(x),
        lambda x: (wz.eye(2, device="cpu") @ wz.sqrt(x)) ** 2,
    ):
        assert not np.isfinite((found := at_zero_and_four(flat).numpy())[0])
        assert found[1] == pytest.approx(1)
    assert at_zero_and_four(lambda x: wz.where(x > 0, wz.sqrt(x) ** 2, 0)).tolist() == [0, 1]
    assert at_zero_and_four(lambda x: wz.maximum(wz.sqrt(x), 1) * x).tolist() == [1, 3]
    assert at_zero_and_four(lambda x: wz.sqrt(x * x) ** 2).tolist() == [0, 8]
