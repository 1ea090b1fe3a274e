"""`wz.grad` and its kin inside kernels."""

import dataclasses
import math

import numpy as np
import pytest
from harness import apply
from harness.calculus import assert_close, differences, floats, normal

import wootz as wz

F32 = np.float32


def backwards(f):
    """The derivative of a function of one number, in reverse mode whatever it costs."""
    return lambda x: wz.vjp(f, x)[1](1.0)[0]


def forwards(f):
    return lambda x: wz.jvp(f, (x,), (1.0,))[1]


def both_modes(device, f, xs):
    return apply(device, lambda x: (forwards(f)(x), backwards(f)(x)), xs, dtype=(F32, F32))


def assert_derivative(device, f, xs, expected=None, tolerance=1e-4):
    expected = [differences(f, [x])[0] for x in xs] if expected is None else expected
    for found in both_modes(device, f, xs):
        assert_close(found, expected, tolerance)


@pytest.mark.parametrize("fastmath", [False, True])
def test_the_gradient_of_a_quadratic_form_is_twice_the_product(device, fastmath):
    m = wz.mat((1.0, 2, 3, 4), (2, 5, 6, 7), (3, 6, 8, 9), (4, 7, 9, 10))

    @wz.kernel(fastmath=fastmath)
    def quad(xs, out):
        i = wz.index()
        out[i] = wz.grad(lambda x: wz.dot(x, m @ x))(wz.load(xs[i], 4))

    xs, out = normal(0, 128, 4), np.zeros((128, 4), F32)
    quad(xs, out, grid=128, device=device)
    assert_close(out, 2 * xs @ np.asarray(m))


def test_argnums_keywords_and_aux_follow_jax(device):
    def f(a, b, c, *, scale):
        return scale * a * b**2 * c, (a + b, 7)

    def g(a, b):
        (value, (total, seven)), (dc, da) = wz.value_and_grad(f, (2, 0), True)(a, b, a, scale=2)
        db, _ = wz.grad(f, argnums=-2, has_aux=True)(a, b, 1.0, scale=a)
        return value, total + seven, dc, da, db

    found = apply(device, g, floats(2), floats(3), dtype=(F32,) * 5)
    assert_close(np.ravel(found), [72, 12, 36, 36, 24])


@dataclasses.dataclass
class Spring:
    ends: tuple
    stiffness: float
    power: int


def test_a_gradient_has_the_form_of_its_argument(device):
    def energy(s):
        return s.stiffness * wz.linalg.norm(s.ends[0] - s.ends[1]) ** s.power

    def f(k):
        g = wz.grad(energy)(Spring((wz.vec(k, 4.0), wz.vec(0.0, 0.0)), k, 2))
        return g.ends[0].x, g.ends[1].y, g.stiffness, g.power

    assert_close(np.ravel(apply(device, f, floats(3), dtype=(F32,) * 4)), [18, -24, 25, 0])


def test_jacobians_have_a_row_for_each_output_and_hessians_are_their_jacobians(device):
    def bend(v):
        return wz.vec(v.x * v.y, wz.sin(v.z) * v.x)

    def height(v):
        return v.x**2 * v.y + wz.exp(v.y * v.z)

    @wz.kernel
    def derive(point, jacobian, hessian, inverse):
        v = wz.load(point, 3)
        jacobian[...] = wz.jacobian(bend)(v)
        hessian[...] = wz.hessian(height)(v)
        inverse[...] = wz.grad(wz.linalg.det)(wz.mat(v[:2], v[1:]))

    x, y, z = point = floats(0.5, -1.25, 2)
    outs = np.zeros((2, 3), F32), np.zeros((3, 3), F32), np.zeros((2, 2), F32)
    derive(point, *outs, grid=1, device=device)
    e = math.exp(y * z)
    assert_close(outs[0], [[y, x, 0], [math.sin(z), 0, x * math.cos(z)]])
    mixed = e * (1 + y * z)
    assert_close(outs[1], [[2 * y, 2 * x, 0], [2 * x, z * z * e, mixed], [0, mixed, y * y * e]])
    assert_close(outs[2], [[z, -y], [-y, x]])


def test_derivatives_nest_in_every_order_of_modes(device):
    def f(x):
        for _ in range(int(x > 0) + 1):
            x = x * x if x < 100 else x
        return x

    def third(x):
        return (
            forwards(forwards(forwards(f)))(x),
            backwards(forwards(backwards(f)))(x),
            forwards(backwards(backwards(f)))(x),
            wz.grad(wz.grad(wz.grad(wz.grad(wz.sin))))(x),
        )

    *found, fourth = apply(device, third, floats(1.5, -2), dtype=(F32,) * 4)
    assert_close(found, [[36, 0]] * 3)
    assert_close(fourth, np.sin([1.5, -2]))


def test_a_second_derivative_is_right_where_the_first_is_zero(device):
    assert_derivative(device, backwards(lambda x: wz.cos(x * x + x)), floats(0), [-1])


def test_an_inner_derivative_does_not_confuse_the_outer_variable_with_its_own(device):
    def f(x):
        return x * wz.grad(lambda y: x + y)(x)

    assert_derivative(device, f, floats(3), [1])


def test_what_is_not_chosen_gives_no_nan(device):
    def f(x):
        root, chosen = wz.sqrt(x), wz.where(x > 0, wz.log(x), 2 * x)
        if x > 0:
            return root + chosen
        return chosen + wz.minimum(1 / (x * x), 0.0)

    assert_derivative(device, f, floats(-1, 0, 4), [2, 2, 0.5])


def test_tanh_is_flat_far_out(device):
    assert_derivative(device, wz.tanh, floats(60, -60), [0, 0], tolerance=1e-30)


def test_a_value_from_before_a_loop_keeps_its_gradient(device):
    def f(x, s, n):
        square, total = x * x, 0.0
        for _ in range(n):
            total += s
        return square * total

    def g(x, s, n):
        value, pull = wz.vjp(lambda x, s: f(x, s, n), x, s)
        return value, *pull(1.0), *wz.grad(f, (0, 1))(x, s, n)

    found = apply(device, g, floats(3), floats(2), [4], dtype=(F32,) * 5)
    assert_close(np.ravel(found), [72, 48, 36, 48, 36])


def test_loops_with_break_continue_return_and_else(device):
    def f(x):
        y = x
        for i in range(20, 0, -3):
            if i == 14:
                continue
            while y > 1.5:
                y = wz.sqrt(y) * 0.9
                if y > 2.2:
                    return y * x
            y = y * x + wz.sin(y)
            if y < 0.3:
                break
        else:
            y = y * y
        return y

    assert_derivative(device, f, floats(0.05, 0.4, 0.9, 1.3, 2.5, 9), tolerance=1e-3)


def test_each_thread_may_loop_for_any_length(device):
    def f(x, n):
        turn = wz.vec(x, 1.0)
        for i in range(n):
            turn = wz.vec(turn.y, -turn.x) if turn.x * turn.y > 0 or i % 7 else turn * -1
        return turn.x * 3 + turn.y

    lengths = [0, 1, 63, 64, 65, 128, 129, 4095, 4096, 4097, 9001, 100_003]
    xs = np.full(len(lengths), 2, F32)
    found = apply(device, lambda x, n: backwards(lambda x: f(x, n))(x), xs, lengths)

    def exact(n):
        x, y, dx, dy = 2, 1, 1, 0
        for i in range(n):
            x, y, dx, dy = (y, -x, dy, -dx) if x * y > 0 or i % 7 else (-x, -y, -dx, -dy)
        return 3 * dx + dy

    np.testing.assert_array_equal(found, [exact(n) for n in lengths])


@pytest.mark.parametrize("size", [8, 700, 2000])
def test_local_arrays_of_any_size_may_be_overwritten_in_loops(device, size):
    def f(x):
        cells = wz.local_array(size, wz.float32) if isinstance(x, F32) else np.zeros(size)
        for i in range(8):
            cells[i] = x * i
        for step in range(int(x) + 70):
            cells[step % 8] = wz.sin(cells[step % 8]) + 0.5 * cells[(step + 3) % 8] * wz.cos(x)
        total = 0.0
        for i in range(8):
            total += cells[i] ** 2
        cells[0] = total
        return cells[0] * cells[1]

    assert_derivative(device, f, floats(0.3, 1.4), tolerance=2e-3)


def test_many_loops_share_the_memory_that_a_thread_may_have(device):
    def layer(v, n):
        cells = wz.local_array(64, v.dtype)
        for k in range(n):
            cells[k % 64] = v
            v *= 1 + cells[k % 2] / 64
        return v

    def f(v):
        n = 2 + int(v)
        for _ in (0,) * 20:
            v = layer(v, n)
        return v

    assert_close(apply(device, backwards(f), floats(0.5)), differences(f, [0.5]), 1e-3)


def test_buffers_may_swap_roles(device):
    def f(x):
        old, new = wz.local_array(3, x.dtype), wz.local_array(3, x.dtype)
        old[0] = x
        for _ in range(int(x) + 3):
            for i in range(3):
                new[i] = wz.cos(old[i - 1]) * x + old[i]
            old, new = new, old
        return old[1]

    assert_derivative(device, f, floats(0.5, 1.25))


def test_a_closure_may_read_arrays(device):
    @wz.kernel
    def fit(xs, ys, weights, out):
        def loss(w):
            total = 0.0
            for j in range(len(xs)):
                total += (wz.dot(w, wz.load(xs[j], 8)) - ys[j]) ** 2
            return total

        out[...] = wz.grad(loss)(wz.load(weights, 8))

    xs, ys, weights, out = normal(1, 100, 8), normal(2, 100), normal(3, 8), np.zeros(8, F32)
    fit(xs, ys, weights, out, grid=1, device=device)
    assert_close(out, 2 * xs.T @ (xs @ weights - ys))


def test_a_pullback_sees_memory_as_it_was_and_may_be_called_often(device):
    @wz.kernel
    def pull(a, out):
        _, back = wz.vjp(lambda x: (x * x * a[0], x), a[1])
        a[0] = 100
        for k in range(len(out)):
            out[k] = back((k, 1.0))[0]

    out = np.zeros(3, F32)
    pull(floats(2, 3), out, grid=1, device=device)
    assert_close(out, [1, 13, 25])


def test_what_the_function_does_to_its_surroundings_happens_once(device, capsys):
    @wz.kernel
    def effects(x, calls, out):
        seen, scratch = 0.0, wz.local_array(1, wz.float32)

        def f(v):
            nonlocal seen
            scratch[0] = 1
            for k in range(len(x) - 5):
                wz.atomic.add(calls, 0, 1)
                scratch[0] *= v[k]
            print("called")
            seen += v.x
            return scratch[0]

        out[:3] = wz.vjp(f, wz.load(x, 8))[1](1.0)[0][:3]
        out[3], out[4] = seen, scratch[0]

    calls, out = np.zeros(1, np.int32), np.zeros(5, F32)
    effects(np.arange(2, 10, dtype=F32), calls, out, grid=1, device=device)
    assert (calls[0], capsys.readouterr().out) == (3, "called\n")
    assert_close(out, [12, 8, 6, 2, 24])


def test_a_gradient_across_threads_is_that_of_the_sum_of_their_results(device):
    @wz.kernel(group_size=64)
    def spread(x, out):
        def f(v):
            cells, t = wz.group.array(64, wz.float32), wz.group.thread()
            cells[t] = v
            wz.group.barrier()
            return cells[t - 1] * wz.group.sum(v * v)

        out[wz.index()] = wz.grad(f)(x[wz.index()])

    x, out = normal(4, 64), np.zeros(64, F32)
    spread(x, out, groups=1, device=device)
    assert_close(out, (x * x).sum() + 2 * x * x.sum())


def test_a_pullback_across_threads_may_read_arrays(device):
    @wz.kernel(group_size=8)
    def normalise(x, w, out):
        i = wz.index()
        out[0, i], pull = wz.vjp(lambda v: v * wz.group.sum(w[0, i] * v), x[i])
        (out[1, i],) = pull(1.0)

    x, w, out = normal(0, 8), normal(1, 2, 8), np.zeros((2, 8), F32)
    normalise(x, w, out, groups=1, device=device)
    assert_close(out, [x * (w[0] @ x), w[0] @ x + w[0] * x.sum()])
    normalise(x, w, w, groups=1, device=device)
    assert_close(w, out)


def test_stop_gradient_holds_at_every_order(device):
    def f(x):
        return x * x * wz.stop_gradient((x, wz.vec(x, x)))[1].x

    assert_derivative(device, f, floats(3), [18])
    assert_derivative(device, wz.grad(f), floats(3), [6])


@wz.custom_jvp
def stairs(x, n):
    return wz.floor(x) * n


@stairs.defjvp
def stairs_rule(primals, tangents):
    return stairs(*primals), tangents[0] * stairs(primals[0], 1) * primals[0]


@wz.custom_vjp
def scaled_back(x, factor):
    return x


scaled_back.defvjp(lambda x, factor: (x, factor), lambda factor, g: (g * factor, None))


def test_custom_rules_serve_both_modes_and_higher_orders(device):
    assert_derivative(device, lambda x: 2 * stairs(x, 5), floats(2.5), [10])
    assert_derivative(device, wz.grad(lambda x: stairs(x, 5)), floats(2.5), [2 + 2.5 * 5])
    assert_derivative(device, lambda x: scaled_back(x * x, x), floats(3), [18])
    assert_close(apply(device, lambda x: stairs(x, 5), floats(2.5)), [10])


def test_a_gradient_may_be_clipped_on_its_way_back(device):
    clip = wz.custom_vjp(lambda x: x)
    clip.defvjp(lambda x: (x, None), lambda _, g: (wz.clip(g, -1, 1),))
    assert_close(apply(device, wz.grad(lambda x: clip(3 * x) ** 2), floats(0.1, 5)), [1.8, 3])


def test_sixteen_bit_floats_have_gradients_of_their_own_type(device):
    found = apply(device, wz.grad(lambda x: x * wz.exp(x)), np.array([1], np.float16))
    assert_close(found, [2 * math.e], 2e-3)


def test_complex_numbers_may_stand_between_real_ones(device):
    assert_derivative(device, lambda x: abs(np.exp(1j * x) / (x + 2j) + 1), floats(0.7, -3))


def test_a_fault_inside_the_function_is_raised(device):
    def f(x):
        assert x > 0, "not positive"
        return x * x

    with pytest.raises(AssertionError, match="not positive"):
        apply(device, backwards(f), floats(1, -1))


def test_the_function_may_use_scratch_arrays_from_outside_again_and_again(device):
    @wz.kernel(group_size=4)
    def descend(x, scratch, out):
        i = wz.index()

        def energy(v):
            stale = scratch[i, -1]  # What the last call left is a constant to this one.
            scratch[i, 0] = v
            for t in range(1, scratch.shape[1]):
                scratch[i, t] = scratch[i, t - 1] * v
            return scratch[i, -1] + stale * v

        def shared(v):
            stale, out[i, 2] = out[i, 2], v * v
            wz.group.barrier()
            total = out[i - 1, 2] * v + stale
            wz.group.barrier()
            return total

        for turn in range(len(x) // 2):
            out[i, turn] = wz.grad(energy)(x[i]) + wz.grad(shared)(x[i])
        out[i, 3] = wz.hessian(energy)(x[i])

    x, out = floats(1, 2, 3, 4), np.zeros((4, 4), F32)
    descend(x, np.zeros((4, 3), F32), out, grid=4, device=device)
    first = 3 * x**2 + np.roll(x, 1) ** 2 + 2 * x * np.roll(x, -1)
    assert_close(out.T, [first, first + x**3, x * x, 6 * x])


def test_a_long_loop_over_group_memory_within_the_function(device):
    def diffuse(cells, steps):
        for _ in range(steps):
            cells = cells + 0.02 * np.sin(np.roll(cells, 1))
        return (cells**2).sum()

    @wz.kernel(group_size=8)
    def slopes(x, steps):
        def f(v):
            cells, t = wz.group.array(8, wz.float32), wz.group.thread()
            cells[t] = v
            for _ in range(steps):
                wz.group.barrier()
                v = cells[t] + 0.02 * wz.sin(cells[t - 1])
                wz.group.barrier()
                cells[t] = v
            return v * v

        x[wz.index()] = wz.grad(f)(x[wz.index()])

    x = normal(0, 8)
    expected = differences(lambda *cells: diffuse(np.array(cells), 70), x)
    slopes(x, 70, grid=8, device=device)
    assert_close(x, expected, 1e-3)
