"""`vjp` and `jvp` of whole kernels whose threads work alone."""

import dataclasses

import numpy as np
import pytest
from harness.calculus import assert_close, assert_kernel_derivatives, floats, normal

import wootz as wz

F32 = np.float32


def zeros(*shape):
    return np.zeros(shape, F32)


def ones(*shape):
    return np.ones(shape, F32)


@wz.kernel
def cube(x, out):
    i = wz.index()
    out[i] = x[i] ** 3


@wz.kernel
def scale(x, t):
    x[wz.index()] *= t


def test_inputs_are_added_to_and_overwritten_outputs_are_zeroed(device):
    x, dx, out, dout = floats(1, 2), floats(10, 10), zeros(3), floats(1, 2, 5)
    cube.vjp(wz.Dual(x, dx), wz.Dual(out, dout), grid=2, device=device)
    assert (x.tolist(), out.tolist()) == ([1, 2], [1, 8, 0])
    assert (dx.tolist(), dout.tolist()) == ([13, 34], [0, 0, 5])


def test_arrays_on_the_device_are_used_where_they_are(device):
    x, dx, out, dout = (wz.asarray(floats(v, v), device=device) for v in (2, 1, 0, 0))
    cube.jvp(wz.Dual(x, dx), out=wz.Dual(out, dout), grid=2)
    assert (out.tolist(), dout.tolist(), dx.tolist()) == ([8, 8], [12, 12], [1, 1])


def test_an_element_replaced_by_a_function_of_itself(device):
    x, dx, dt = floats(3), floats(1), zeros()
    scale.vjp(wz.Dual(x, dx), wz.Dual(5.0, dt), grid=1, device=device)
    assert (x[0], dx[0], dt) == (15, 5, 3)
    scale.jvp(wz.Dual(x, dx), wz.Dual(F32(2), dt), grid=1, device=device)
    assert (x[0], dx[0], dt) == (30, 55, 3)


def test_an_input_overwritten_later_in_the_kernel(device):
    @wz.kernel
    def spoil(x, out):
        out[0] = x[0] ** 3
        x[0] = 10

    dx = floats(7)
    spoil.vjp(wz.Dual(floats(2), dx), wz.Dual(zeros(1), ones(1)), grid=1, device=device)
    assert dx[0] == 12


def test_no_thread_loses_its_part_of_a_shared_gradient(device):
    @wz.kernel
    def spread(s, v, table, out):
        i = wz.index()
        out[i] = 2 * s + v.y * table[i % 2]

    ds, dv, dtable = zeros(), zeros(2), zeros(2)
    duals = wz.Dual(1.5, ds), wz.Dual(wz.vec(0.0, 3.0), dv), wz.Dual(floats(1, 2), dtable)
    spread.vjp(*duals, wz.Dual(zeros(5000), ones(5000)), grid=5000, device=device)
    assert (ds, dv.tolist(), dtable.tolist()) == (10_000, [0, 7500], [7500, 7500])


def test_threads_that_store_one_value_count_once(device):
    @wz.kernel
    def agree(x, out):
        out[0] = x[0] * x[0]

    dx = zeros(1)
    agree.vjp(wz.Dual(floats(3), dx), wz.Dual(zeros(1), ones(1)), grid=100, device=device)
    assert dx[0] == 6


def test_rows_columns_and_neighbours(device):
    @wz.kernel
    def blend(a, row, column, out):
        i, j = wz.index(2)
        out[i, j] += a[i, j] * a[i - 1, j] * row[j] + wz.sin(column[i]) * a.T[i, j]

    def model(a, row, column, out):
        out += a * np.roll(a, 1, 0) * row + np.sin(column)[:, None] * a.T

    arrays = normal(0, 5, 5), normal(1, 5), normal(2, 5), normal(3, 5, 5)
    assert_kernel_derivatives(device, blend, model, *arrays, grid=(5, 5))


def test_a_plain_scratch_array_carries_the_gradient(device):
    @wz.kernel
    def staged(x, out, scratch):
        i = wz.index()
        scratch[i, 0] = x[i]
        for t in range(1, scratch.shape[1]):
            scratch[i, t] += wz.sin(scratch[i, t - 1]) * x[i]
        out[i] = scratch[i, -1]

    def model(x, out, scratch):
        out[:] = x
        for t in range(1, 5):
            out[:] = scratch[:, t] + np.sin(out) * x

    extra = (normal(2, 6, 10)[:, ::2],)
    assert_kernel_derivatives(device, staged, model, normal(0, 6), zeros(6), extra=extra, grid=6)


def test_an_array_updated_in_place_by_a_loop_of_its_own_length(device):
    @wz.kernel
    def relax(x, w, steps):
        i = wz.index()
        while steps[i] > 0:
            x[i] = x[i] + 0.01 * wz.cos(x[i] * w[i])
            steps[i] -= 1

    def model(x, w, steps):
        for step in range(steps.max()):
            x += 0.01 * np.cos(x * w) * (step < steps)

    extra = (np.array([0, 1, 64, 65, 200], np.int32),)
    assert_kernel_derivatives(device, relax, model, normal(0, 5), normal(1, 5), extra=extra, grid=5)


def test_a_selective_scan(device):
    @wz.kernel
    def scan(a, x, out):
        i, h = wz.index(), 0.0
        for t in range(len(x)):
            h = a[t, i] * h + x[t, i]
            out[t, i] = h

    def model(a, x, out):
        for t in range(len(x)):
            out[t] = a[t] * (out[t - 1] if t else 0) + x[t]

    a = np.tanh(normal(0, 70, 2))
    assert_kernel_derivatives(device, scan, model, a, normal(1, 70, 2), zeros(70, 2), grid=2)


def test_atomic_adds_at_places_that_an_atomic_hands_out(device):
    @wz.kernel
    def deposit(x, total, cursor):
        i = wz.index()
        for k in range(i % 3):
            wz.atomic.add(total, 0, x[i] ** 2)
            wz.atomic.sub(total, 1 + (wz.atomic.add(cursor, i, 1) + k) // 2, x[i])

    def model(x, total, cursor):
        turns = np.arange(len(x)) % 3
        total += [(turns * x**2).sum(), -x[turns > 0].sum(), -x[turns > 1].sum()]

    extra = (np.zeros(40, np.int32),)
    assert_kernel_derivatives(device, deposit, model, normal(0, 40), ones(3), extra=extra, grid=40)


@pytest.mark.parametrize("plain", [None, 0, 1])
def test_one_array_as_input_and_output(device, plain):
    x, dx = floats(2, 3), ones(2)
    cube.vjp(*(x if k == plain else wz.Dual(x, dx) for k in range(2)), grid=2, device=device)
    assert (x.tolist(), dx.tolist()) == ([8, 27], [12, 27])


def test_a_value_passes_between_arguments_that_overlap(device):
    @wz.kernel
    def ripple(source, target):
        for k in range(len(source)):
            target[k] = source[k] ** 2

    x, dx = floats(1.5, 0, 0), floats(0, 0, 1)
    ripple.vjp(wz.Dual(x[:-1], dx[:-1]), wz.Dual(x[1:], dx[1:]), grid=1, device=device)
    assert dx.tolist() == [4 * 1.5**3, 0, 0]


def test_an_array_that_is_only_read_may_have_several_shadows_or_share_one(device):
    @wz.kernel
    def product(a, b, c, out):
        i = wz.index()
        out[i] = a[i] * b[i - 1] * c[i]

    x, first, second = floats(2, 3), zeros(2), zeros(4)[::2]
    for shadows in ((first, second), (first, first), (second, second)):
        duals = (wz.Dual(x, shadow) for shadow in shadows)
        product.vjp(*duals, x, wz.Dual(zeros(2), ones(2)), grid=2, device=device)
    assert (first.tolist(), second.tolist()) == ([6 + 15, 6 + 10], [9 + 15, 4 + 10])


def test_shadows_may_be_laid_out_unlike_their_arrays(device):
    both, dx, dout = floats([2, 0], [3, 0]), zeros(2)[::-1], ones(2)
    cube.vjp(wz.Dual(both[:, 0], dx), wz.Dual(both[:, 1], dout), grid=2, device=device)
    assert (both[:, 1].tolist(), dx.tolist(), dout.tolist()) == ([8, 27], [12, 27], [0, 0])
    same = np.broadcast_to(F32(1), 2)
    cube.vjp(wz.Dual(same, dx), wz.Dual(zeros(2), floats(1, 2)), grid=2, device=device)
    assert dx.tolist() == [15, 33]


def test_sixteen_bit_gradients_are_summed_in_float32(device):
    @wz.kernel
    def spread(x, out):
        out[wz.index()] = x[0]

    x, dx, out, dout = (np.ones(n, np.float16) for n in (1, 1, 4095, 4095))
    spread.vjp(wz.Dual(x, dx), wz.Dual(out, dout), grid=4095, device=device)
    assert (dx[0], dout.any()) == (4096, False)


def test_a_complex_shadow_holds_the_gradients_of_both_parts(device):
    z, dz = np.array([1 + 2j], np.complex64), np.zeros(2, np.complex64)[::-1][:1]
    cube.vjp(wz.Dual(z, dz), wz.Dual(z * 0, z * 0 + 1), grid=1, device=device)
    assert_close(dz, np.conj(3 * z**2))


@dataclasses.dataclass(frozen=True)
class Body:
    position: object
    mass: object


def test_duals_may_be_inside_a_dataclass_or_around_one(device):
    @wz.kernel
    def moment(body, out):
        out[0] = body.position[0] * body.mass

    dx, dm = zeros(1), zeros()
    inside = Body(wz.Dual(floats(2), dx), wz.Dual(3.0, dm))
    for body in (inside, wz.Dual(Body(floats(2), 3.0), Body(dx, None))):
        moment.vjp(body, wz.Dual(zeros(1), ones(1)), grid=1, device=device)
    assert (dx[0], dm) == (6, 2)


def test_a_kernel_that_takes_a_gradient_has_one_too(device):
    @wz.kernel
    def force(x, out):
        i = wz.index()
        out[i] = wz.grad(lambda v: wz.sin(v.x * v.y))(wz.load(x[i], 2))

    def model(x, out):
        out[:] = np.cos(x.prod(1))[:, None] * x[:, ::-1]

    assert_kernel_derivatives(device, force, model, normal(0, 3, 2), zeros(3, 2), grid=3)


def test_a_changed_global_gives_a_new_derivative(device):
    @wz.kernel
    def times(x):
        x[0] *= factor

    dx = ones(1)
    for factor in (2, 5):  # noqa: B007
        times.vjp(wz.Dual(ones(1), dx), grid=1, device=device)
    assert dx[0] == 10


def test_an_index_out_of_bounds_is_raised_and_touches_no_shadow(device):
    room = zeros(4)
    with pytest.raises(IndexError):
        cube.vjp(wz.Dual(ones(2), room[:2]), wz.Dual(zeros(4), ones(4)), grid=4, device=device)
    assert not room[2:].any()


def test_a_long_loop_that_updates_elements_in_place_needs_no_more_memory(device):
    @wz.kernel
    def swing(state, steps):
        i, j = wz.index(), len(state) - 1
        for _ in range(steps):
            state[0, i] += 0.01 * state[j, i]
            state[j, i] -= 0.01 * wz.sin(state[0, i])
            for k in range(2):
                state[k * j, i] *= 0.999

    def model(state, steps):
        for _ in range(steps):
            state[0] += 0.01 * state[-1]
            state[-1] -= 0.01 * np.sin(state[0])
            state *= 0.999 ** (2 / len(state))

    for rows in (1, 2):
        assert_kernel_derivatives(device, swing, model, normal(0, rows, 3), extra=(150,), grid=3)
    state, shadow = (wz.asarray(ones(2, 3), device=device) for _ in range(2))
    with wz.record():  # Which refuses the wait for a run that measures a log.
        swing.vjp(wz.Dual(state, shadow), 150, grid=3)


def test_what_a_row_of_threads_shares_is_summed_whatever_its_length(device):
    @wz.kernel
    def weigh(w, x):
        i, j = wz.index(2)
        if j % 7:
            x[i, j] *= w[i]

    for columns in (5, 64, 75):
        dw, x = zeros(3), np.arange(3 * columns, dtype=F32).reshape(3, -1)
        expected = x[:, np.arange(columns) % 7 > 0].sum(1)
        weigh.vjp(wz.Dual(ones(3), dw), wz.Dual(x, x * 0 + 1), grid=x.shape, device=device)
        assert dw.tolist() == expected.tolist()


def test_neighbours_add_to_one_shadow_at_every_alignment(device):
    @wz.kernel
    def products(x, out):
        i = wz.index()
        out[i] = x[i] * (x[i - 1] + x[i - 2] + x[i - 3])

    x, dx = np.arange(1001, dtype=F32) % 7, zeros(1001)
    products.vjp(wz.Dual(x, dx), wz.Dual(x * 0, x * 0 + 1), grid=len(x), device=device)
    assert (dx == sum(np.roll(x, k) + np.roll(x, -k) for k in (1, 2, 3))).all()


def test_a_repeated_launch_notices_how_its_shadows_differ_from_the_last(device):
    def launch(x, dx, out, dout):
        cube.vjp(wz.Dual(x, dx), wz.Dual(out, dout), grid=2)

    room = wz.asarray(ones(6, 4), device=device)
    x, dx, out, dout = (room[k, :2] for k in range(4))
    for shadow in (dx, dx, room[4, ::2], dx):
        dout[...] = 1
        launch(x, shadow, out, dout)
    assert (room[1].tolist(), room[4].tolist()) == ([10, 10, 1, 1], [4, 1, 4, 1])
    for wrong, message in ((out, "shares memory"), (dout, "just as they do"), (room[5], "shape")):
        with pytest.raises(ValueError, match=message):
            launch(x, wrong, out, dout)
