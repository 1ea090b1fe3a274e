"""Gradients by the arrays of host functions, through `wz.batch` and updates in place."""

import sys

import numpy as np
import pytest
from harness.calculus import assert_close, differences, normal

import wootz as wz


def assert_gradients(f, *arrays, extra=()):
    """Hold the gradient by each array against differences of `f` as CPython runs it."""
    arrays = [array.astype(np.float64) for array in arrays]
    value, gradients = wz.value_and_grad(wz.jit(f), tuple(range(len(arrays))))(*arrays, *extra)
    assert_close(value, f(*(array.copy() for array in arrays), *extra), 1e-9)
    for k, (array, gradient) in enumerate(zip(arrays, gradients, strict=True)):

        def moved(*numbers, k=k, shape=array.shape):
            given = [
                np.reshape(numbers, shape) if j == k else a.copy() for j, a in enumerate(arrays)
            ]
            return f(*given, *extra)

        assert_close(np.ravel(gradient), differences(moved, array.ravel()), 1e-6)


@wz.jit
def bias_activation(x, bias, act):
    if x.size > 100_000:
        for i, j in wz.batch(x.shape):
            x[i, j] = act(x[i, j] + bias[j])
        return wz.sum(x)
    x[:] = act(x + bias)
    return wz.sum(x)


@pytest.mark.parametrize("size", [10, 1000])
def test_an_update_in_place_with_a_return_in_each_branch(size):
    x, bias = normal(0, size, size).astype(float), normal(1, size).astype(float)
    before = x.copy(), sys.getrefcount(x)
    value, (dx, dbias) = wz.value_and_grad(bias_activation, (0, 1))(x, bias, wz.tanh)
    slopes = 1 - np.tanh(x + bias) ** 2
    assert_close(value, np.tanh(x + bias).sum(), 1e-9)
    assert_close(dx, slopes, 1e-9)
    assert_close(dbias, slopes.sum(0), 1e-9)
    assert np.array_equal(x, before[0]) and sys.getrefcount(x) == before[1]


def test_the_backward_loop_is_parallel_and_sums_what_its_steps_share():
    def total(x, scale):
        s = 0.0
        for i in wz.batch(len(x), minbatch=100):
            cells = wz.local_array(2, wz.float64)
            cells[i % 2] = scale * x[i]
            s += cells[i % 2] * x[i // 1000]
        return s

    x, gradient = normal(0, 200_000).astype(float), wz.jit(wz.grad(total, (0, 1)))
    dx, dscale = gradient(x, 2.0)
    expected = 2 * x[:200].repeat(1000)
    expected[:200] += 2 * x.reshape(200, -1).sum(1)
    assert_close(dx, expected, 1e-9)
    assert_close(dscale, x @ x[:200].repeat(1000), 1e-9)
    code = gradient.inspect(x, 2.0)
    assert code.count("\n    batch ") == code.count("\n  for ") + code.count("= for ")


def test_an_extreme_stays_parallel_and_is_shared_by_all_that_tie_for_it():
    def peak(x, floor):
        for i in wz.batch(len(x)):
            floor = max(floor, x[i] * x[i] + 1)
        return 6 * floor

    gradient, x = wz.jit(wz.grad(peak, (0, 1))), np.array([2.0, 1, -2])
    for floor, dx, dfloor in ((0.0, [12, 0, -12], 0), (5.0, [8, 0, -8], 2), (6.0, [0, 0, 0], 6)):
        found = gradient(x, floor)
        assert (found[0].tolist(), found[1]) == (dx, dfloor)
    code = gradient.inspect(x, 0.0)
    assert code.count(" batch ") == code.count(" for ")


def test_whole_array_expressions_products_and_reductions():
    def network(x, weights):
        hidden = np.tanh(x @ weights)
        hidden[1:] *= hidden[:-1]
        shifted = np.exp(hidden - wz.stop_gradient(hidden).max())
        return ((shifted / shifted.sum(axis=0)) ** 2).sum() + x.max() + np.prod(weights[0])

    assert_gradients(network, normal(0, 4, 3), normal(1, 3, 5))


def test_serial_loops_inside_and_around_parallel_ones():
    def simulate(x, rates, steps):
        following = np.empty_like(x)
        for _ in range(steps):
            for i in wz.batch(len(x)):
                v = x[i] + 0.1 * x[i - 1]
                for _ in range(30 * i):
                    v += 0.01 * wz.sin(v * rates[i % 2])
                following[i] = v
            x, following = following, x
        return (x * x).sum()

    assert_gradients(simulate, normal(0, 5), normal(1, 2), extra=(3,))


def test_loops_with_local_arrays_or_workers_or_strides():
    def mixed(x):
        total, scratch = 0.0, np.zeros(wz.workers())
        for i in wz.batch(len(x) - 1, -1, -2):
            cells = wz.local_array(2, wz.float64)
            cells[i % 2] = x[i] ** 3
            scratch[wz.worker()] = x[i - 1]
            total += cells[0] * scratch[wz.worker()] + cells[1]
        return total

    assert_gradients(mixed, normal(0, 7))


def test_one_array_twice_has_a_gradient_for_each_place():
    x = normal(0, 40)[::2]
    da, db = wz.grad(lambda a, b: (a * b * b).sum(), (0, 1))(x, x)
    assert (da.dtype, type(da)) == (np.float32, np.ndarray)
    assert_close([da, db], [x * x, 2 * x * x])


def test_derivatives_by_numbers_pass_through_arrays_and_nest():
    x = normal(0, 50).astype(float)

    def f(t):
        y = x * t
        for i in wz.batch(len(y)):
            y[i] = wz.sin(y[i])
        return y.sum()

    assert_close(wz.grad(wz.grad(f))(0.5), -(x * x * np.sin(x / 2)).sum(), 1e-9)
    slope = wz.grad(lambda v: (v**3).sum())
    assert_close(wz.grad(lambda v: wz.sum(slope(v) * x))(x), 6 * x * x, 1e-9)


def test_a_gradient_through_overlapping_slices_has_a_gradient():
    def chain(x):
        x[1:] = x[1:] * x[:-1]
        return x.sum()

    slope = wz.grad(chain)
    found = wz.grad(lambda x, v: (slope(x) * v).sum())(np.ones(3), np.array([1.0, 10, 100]))
    assert found.tolist() == [10, 101, 10]


def test_an_array_of_integers_among_the_inputs_has_a_gradient_of_zeros():
    dx, dplaces = wz.grad(lambda p: p[0][p[1][0]] ** 2)((np.array([2.0, 3.0]), np.array([1])))
    assert (dx.tolist(), dplaces.tolist()) == ([0, 6], [0])


def test_jvp_takes_arrays_and_vjp_also_gives_them():
    def square(x, k):
        x *= x
        return x * k, x.sum()

    x, v = normal(0, 2, 30).astype(float)
    assert_close(wz.jvp(lambda *p: square(*p)[0].sum(), (x, 3.0), (v, 1.0))[1], 6 * x @ v + x @ x)
    (y, _), pull = wz.vjp(square, x, 3.0)
    dx, dk = pull((v, 10.0))
    assert_close([y, dx], [3 * x * x, (6 * v + 20) * x])
    assert_close(dk, v @ x**2)
    with pytest.raises(ValueError, match="an axis of 1 cannot be the derivative of one of 30"):
        pull((v[:1], 0.0))


def test_loops_that_make_an_array_in_each_turn_and_arrays_whose_size_is_data():
    def refine(x, w, limit):
        y = x
        while abs(y).sum() < limit:
            y = 1.5 * y + np.tanh(w[0] * y)
        for k in range(2):
            y = y[1:] * np.sin(y[:-1] + w[k])
        chosen, count = np.zeros(int((y > 0).sum()) + 1), 0
        for v in y:
            if v > 0:
                chosen[count], count = v * v, count + 1
        return (chosen[1:] * chosen[:-1]).sum() + y[0]

    assert_gradients(refine, normal(0, 9), np.array([0.7, 0.2]), extra=(60,))


def test_loops_of_unknown_length_over_arrays_that_they_overwrite():
    def settle(x, starts, scratch):
        while x[0] < 10:
            for i in wz.batch(len(x)):
                scratch[i] = 0
                for k in range(starts[i], starts[i + 1]):
                    scratch[i] += wz.sin(x[k % len(x)] * x[i])
            x += 1 + 0.1 * scratch
        for i in wz.batch(len(x)):
            while x[i] > 1:
                x[i] = wz.sqrt(x[i]) - 0.1
        return (x * scratch).sum()

    assert_gradients(settle, normal(0, 4), extra=(np.array([0, 2, 2, 7, 8]), np.zeros(8)[::-2]))


def test_an_array_made_in_a_loop_may_be_returned_beside_the_value():
    def halve(x):
        for _ in range(len(x) // 2):
            x = x[1:] * x[:-1]
        return x.sum(), x

    gradient, last = wz.grad(halve, has_aux=True)(np.array([1.0, 2, 3, 4]))
    assert (gradient.tolist(), last.tolist()) == ([12, 48, 52, 18], [12, 72])


def test_an_atomic_may_add_to_the_result_of_an_expression():
    def bumped(x):
        y = x * x
        wz.atomic.add(y, 0, x[1])
        return y[0] * y[1]

    assert wz.grad(bumped)(np.array([2.0, 3.0])).tolist() == [4 * 9, 9 + 7 * 6]


def test_scratch_may_also_be_another_argument():
    def staged(t, scratch, data):
        scratch[0] = t * t
        return scratch[0] * data[0]

    gradient, both = wz.jit(wz.grad(staged)), np.full(2, 3.0)
    assert gradient(2.0, both[:1], both[1:]) == gradient(2.0, both[:1], both[1:]) == 12
    assert gradient(2.0, both[1:], both[::-1]) == 4 * 2**3


def test_jacobians_and_hessians_have_the_axes_of_the_result_and_then_of_the_argument():
    def outer(m, v, k):
        m *= m
        return {"grid": m[:, :, None] * v * k, "pair": wz.vec(m[0, 1], k)}

    m, v = normal(0, 2, 3).astype(float), np.array([1.0, 2.0])
    found = wz.jacobian(lambda m, k: outer(m, v, k), (0, 1))(m, 3.0)
    assert_close(found["grid"][0], np.einsum("ik,jl,ij,p->ijpkl", np.eye(2), np.eye(3), 6 * m, v))
    assert_close(found["grid"][1], m[:, :, None] ** 2 * v)
    assert_close(found["pair"][0], [[[0, 2 * m[0, 1], 0], [0] * 3], [[0] * 3] * 2])
    assert_close(found["pair"][1], [0, 1])
    x = m.ravel()
    assert_close(wz.jacobian(lambda x: wz.vec(x.sum(), x @ x))(x), [np.ones(6), 2 * x])
    hessian = wz.hessian(lambda x: (x**3).sum() + x[0] * x[1:].sum())(x)
    first = np.eye(6)[0]
    assert_close(hessian, np.diag(6 * x) + np.outer(first, 1 - first) + np.outer(1 - first, first))


def test_jvp_and_vjp_give_arrays_within_a_host_function():
    @wz.jit
    def gauss_newton_product(x, v):
        def residuals(p):
            return np.sin(p[1:] * p[:-1])

        _, change = wz.jvp(residuals, (x,), (v,))
        return wz.vjp(residuals, x)[1](change)[0]

    x, v = normal(0, 2, 6).astype(float)
    jacobian = differences(lambda *p: np.sin(np.array(p[1:]) * p[:-1]), x)
    assert_close(gauss_newton_product(x, v), jacobian.T @ jacobian @ v)


def prints_each_time(x):
    print(x[0])
    return x * x


@pytest.mark.parametrize(
    ("derivative", "cause"),
    [
        (wz.jacobian(wz.jit(prints_each_time)), "runs the function many times"),
        (wz.grad(lambda x: x * x), "a gradient is that of one number"),
        (wz.jacobian(lambda x: x * 1j), "the result to differentiate must be made of real floats"),
    ],
)
def test_what_cannot_be_done_is_refused(derivative, cause):
    with pytest.raises(wz.CompileError, match=cause):
        derivative(np.full(3, 2.0))
