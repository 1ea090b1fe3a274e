"""Smooth functions that are made of pieces have their derivatives where the pieces meet."""

import math

import numpy as np
import pytest
from harness import apply
from harness.calculus import assert_close, floats

import wootz as wz

F32 = np.float32


def forwards(f):
    return lambda x: wz.jvp(f, (x,), (1.0,))[1]


def backwards(f):
    return lambda x: wz.vjp(f, x)[1](1.0)[0]


def tail(x):
    return wz.log1p(wz.exp(-abs(x)))


def sigmoid(x):
    e = wz.exp(-abs(x))
    if x >= 0:
        return 1 / (1 + e)
    return e / (1 + e)


def other_sigmoid(x):
    e = wz.exp(-abs(x))
    return wz.where(x > 0, 1, e) / (1 + e)


def huber(x):
    inner = wz.minimum(abs(x), 1)
    return 0.5 * inner * inner + abs(x) - inner


def sharp_softplus(x):
    beta = wz.stop_gradient(x) - 2
    return wz.where(x < 0, x, 0) + tail(beta * x) / beta


def through_a_loop(x):
    size, total = abs(x), 0.0
    for _ in range(int(x) + 2):
        total += size
    return total * total


def through_memory(x):
    cells = wz.local_array(2, x.dtype)
    cells[int(x)] = wz.exp(-abs(x))
    return (1 if x >= 0 else cells[0]) / (1 + cells[0])


ELEMENTWISE = {
    "softplus": (lambda x: wz.maximum(x, 0) + tail(x), 0.5, 0.25),
    "softplus by clip": (lambda x: np.clip(x, 0, None) + tail(x), 0.5, 0.25),
    "softplus by >": (lambda x: wz.where(x > 0, x, 0) + tail(x), 0.5, 0.25),
    "softplus by <": (lambda x: wz.where(-x > 0, 0, x) + tail(2 * x / 2), 0.5, 0.25),
    "softplus by a mask": (lambda x: x * (x >= 0) + tail(x), 0.5, 0.25),
    "log-sigmoid": (lambda x: wz.minimum(x, 0) - tail(-x), 0.5, -0.25),
    "logaddexp": (lambda x: wz.where(3 * x > x, 3 * x, x) + tail(x - 3 * x), 2, 1),
    "softplus by a step": (lambda x: x * np.heaviside(x, 1.0) + tail(wz.sqrt(x * x)), 0.5, 0.25),
    "the root of a fourth power": (lambda x: wz.sqrt(x**4), 0, 2),
    "sigmoid": (other_sigmoid, 0.25, 0),
    "elu": (
        lambda x: (
            wz.where(x > 0, x, 0) + wz.minimum(wz.exp(x) - 1, 0) - 0.5 * wz.minimum(x, 0) ** 2
        ),
        1,
        0,
    ),
    "Huber": (huber, 0, 1),
    "Huber by where": (lambda x: wz.where(abs(x) < 1, 0.5 * abs(x) ** 2, abs(x) - 0.5), 0, 1),
    "abs squared": (lambda x: abs(x) ** 2, 0, 2),
    "cos of abs": (lambda x: wz.cos(abs(x)), 0, -1),
    "both parts": (lambda x: wz.where(x > 0, x, 0) + wz.where(x < 0, x, 0), 1, 0),
    "their product": (lambda x: wz.maximum(x, 0) * wz.minimum(x, 0), 0, 0),
    "relu twice": (lambda x: wz.maximum(wz.maximum(x, 0), 0) - wz.maximum(-x, 0), 1, 0),
    "tanh by sign": (lambda x: np.sign(x) * wz.tanh(abs(x)), 1, 0),
    "tanh by copysign": (lambda x: np.copysign(wz.tanh(abs(x)), x), 1, 0),
    "copysign of itself": (lambda x: np.copysign(-x, x) + np.copysign(abs(x), -x), 0, 0),
    "sqrt squared": (lambda x: wz.sqrt(x) ** 2, 1, 0),
    "cbrt cubed": (lambda x: np.cbrt(x) ** 3, 1, 0),
    "hypot squared": (lambda x: wz.hypot(x, 2 * x) ** 2, 0, 10),
    "Gaussian of a distance": (lambda x: wz.exp(-((wz.sqrt(x * x) / 2) ** 2)), 0, -0.5),
    "Matern": (lambda x: (1 + wz.sqrt(3 * x * x)) * wz.exp(-wz.sqrt(3 * x * x)), 0, -3),
}
"""Each with its first and second derivative at 0."""
OF_NUMBERS = {
    "softplus by max": (lambda x: max(x, 0) + math.log1p(math.exp(-abs(x))), 0.5, 0.25),
    "softplus by max, turned": (lambda x: max(0.0, x) + tail(x), 0.5, 0.25),
    "softplus by if": (lambda x: (x if x > 0 else 0) + tail(x), 0.5, 0.25),
    "max and min": (lambda x: max(x, 0) + min(x, 0), 1, 0),
    "sigmoid by if": (sigmoid, 0.25, 0),
    "two sigmoids": (lambda x: sigmoid(x) + other_sigmoid(x), 0.5, 0),
    "sharp softplus": (sharp_softplus, 0.5, -0.5),
    "through a loop": (through_a_loop, 0, 8),
    "through memory": (through_memory, 0.25, 0),
    "dist squared": (lambda x: math.dist((x, 2 * x, 3 * x), (0, 0, 0)) ** 2, 0, 28),
    "norm squared": (lambda x: wz.linalg.norm(wz.vec(x, 2 * x)) ** 2, 0, 10),
    "complex abs squared": (lambda x: abs(x + 2j * x) ** 2, 0, 10),
}
SMOOTH = ELEMENTWISE | OF_NUMBERS


def at_zero(device, functions, zero=0.0):
    def each(x):
        return tuple([f(x) for f in functions])

    return np.ravel(apply(device, each, floats(zero), dtype=(F32,) * len(functions)))


def assert_each(names, found, expected):
    is_right = np.isclose(found, expected, atol=1e-5, equal_nan=True)
    assert not {name: x for name, x, ok in zip(names, found, is_right, strict=True) if not ok}


@pytest.mark.parametrize("mode", [forwards, backwards])
@pytest.mark.parametrize("zero", [0.0, -0.0])
def test_first_derivatives(device, mode, zero):
    functions, slopes, _ = zip(*SMOOTH.values(), strict=True)
    assert_each(SMOOTH, at_zero(device, tuple(map(mode, functions)), zero), slopes)


@pytest.mark.parametrize(("outer", "inner"), [(forwards, backwards), (backwards, forwards)])
def test_second_derivatives(device, outer, inner):
    functions, _, curvatures = zip(*SMOOTH.values(), strict=True)
    assert_each(SMOOTH, at_zero(device, tuple(outer(inner(f)) for f in functions)), curvatures)


@pytest.mark.parametrize("mode", ["vjp", "jvp"])
@pytest.mark.parametrize("on_tiles", [False, True])
def test_of_whole_kernels(device, mode, on_tiles):
    cases = ELEMENTWISE if on_tiles else SMOOTH
    functions, slopes, _ = zip(*cases.values(), strict=True)

    @wz.kernel
    def each(x, out):
        for k, f in enumerate(functions):
            if on_tiles:
                wz.tile.store(out[k], 0, f(wz.tile.load(x[k], 0, 2)))
            else:
                out[k, 0] = f(x[k, 0])

    x, out, seed, found = np.zeros((4, len(cases), 2), F32)
    seed += 1
    shadows = (seed, found) if mode == "jvp" else (found, seed)
    getattr(each, mode)(*map(wz.Dual, (x, out), shadows), groups=1, group_size=1, device=device)
    assert_each(cases, found[:, 0], slopes)


def test_of_whole_arrays_on_the_host():
    names = ("softplus", "softplus by >", "sigmoid", "tanh by sign", "sqrt squared", "Matern")
    functions, slopes, curvatures = zip(*map(ELEMENTWISE.get, names), strict=True)

    def total(x):
        return sum([f(x[k]).sum() for k, f in enumerate(functions)])

    x = np.zeros((len(functions), 1))
    assert_each(names, wz.grad(total)(x)[:, 0], slopes)
    assert_each(names, wz.jvp(wz.grad(total), (x,), (x + 1,))[1][:, 0], curvatures)


def test_pieces_in_different_loops_and_a_value_that_is_read_twice():
    def total(x):
        e, found = np.empty_like(x), 0.0
        for i in wz.batch(len(x)):
            e[i] = wz.exp(-abs(x[i]))
        for i in wz.batch(len(x)):
            found += (1 if x[i] >= 0 else e[i]) / (1 + e[i]) + wz.sqrt(x[i]) * wz.sqrt(x[i])
        return found

    assert wz.grad(total)(np.zeros(2)).tolist() == [1.25, 1.25]


def test_hessians_of_a_squared_length():
    for f in (lambda v: wz.linalg.norm(v) ** 2, lambda v: abs(v[0] + 1j * v[1]) ** 2):
        assert wz.hessian(f)(wz.vec(0.0, 0.0)).tolist() == [[2, 0], [0, 2]]
        assert wz.hessian(f)(np.zeros(2)).tolist() == [[2, 0], [0, 2]]


def test_a_kernel_derivative_of_a_gradient(device):
    @wz.kernel
    def force(x, out, floor):
        out[0] = wz.grad(lambda v: max(v, floor) + tail(v - floor))(x[0])
        out[1] = wz.grad(abs)(x[0]) ** 2

    dx, out = floats(0), floats(9, 9)
    force.vjp(wz.Dual(floats(0), dx), wz.Dual(out, floats(1, 0)), 0.0, grid=1, device=device)
    assert_close([*out, *dx], [0.5, 0, 0.25])


def test_by_a_python_float_that_the_threads_branch_on(device):
    @wz.kernel
    def scaled(t, x):
        e = math.exp(-abs(t))
        if t >= 0:
            x[0] *= 1 / (1 + e)
        else:
            x[0] *= e / (1 + e)

    dt = np.zeros((), F32)
    scaled.vjp(wz.Dual(0.0, dt), wz.Dual(floats(2), floats(1)), grid=1, device=device)
    assert dt == 0.5


def test_reductions_of_pieces_stay_parallel():
    def spread(x):
        peak, total = -1.0, 0.0
        for i in wz.batch(len(x)):
            peak = max(peak, np.sign(x[i]) * wz.tanh(abs(x[i])))
            total += wz.cos(wz.sqrt(x[i]))
        return peak + total

    assert wz.grad(spread)(np.zeros(4)).tolist() == [0.25 - 0.5] * 4


def root_in_memory(x):
    cells = wz.local_array(2, x.dtype)
    cells[int(x)] = wz.sqrt(x)
    return wz.cos(cells[0])


ROOTS = {
    "cos of sqrt": (lambda x: wz.cos(wz.sqrt(x)), -0.5),
    "a half power squared": (lambda x: (x**0.5) ** 2, 1),
    "a scaled root": (lambda x: 0.5 * wz.sqrt(4 * x) * wz.sqrt(4 * x), 2),
    "a power at run time": (lambda x: wz.sqrt(x) ** (wz.stop_gradient(x) + 2), 1),
    "sqrt cubed": (lambda x: wz.sqrt(x) ** 3, 0),
    "x sqrt x": (lambda x: x * wz.sqrt(x), 0),
    "an angle squared": (lambda x: wz.acos(1 - x) ** 2, 2),
    "a half power": (lambda x: x**0.5, math.inf),
    "two roots": (lambda x: wz.sqrt(x) * wz.sqrt(4 * x), math.nan),
    "a fourth root": (lambda x: (x**0.25) ** 4, math.nan),
    "exp of log": (lambda x: wz.exp(wz.log(x)), math.nan),
    "a root in memory": (root_in_memory, math.nan),
}
CORNERS = {
    "abs": (abs, 0),
    "max": (lambda x: max(x, 0), 0.5),
    "min": (lambda x: min(0, x), 0.5),
    "a cusp": (lambda x: wz.exp(-abs(x)), 0),
    "a branch": (lambda x: x if x > 0 else 0, 0),
    "sign": (lambda x: np.sign(x) * (x + 1), 0),
    "a root that is not chosen": (lambda x: wz.where(x > 0, wz.cos(wz.sqrt(x)), 2 * x), 2),
    "two that are not": (lambda x: wz.where(x > 0, x**0.3, wz.where(x < 0, (-x) ** 0.3, 0)), 0),
    "a root times nothing": (lambda x: (wz.stop_gradient(x) * np.cbrt(x)) ** 2, 0),
    "a floor under a log": (lambda x: wz.maximum(wz.log(x), -100) ** 2, 0),
    "entropy": (lambda x: wz.where(x > 0, x * wz.log(x), 0), 0),
    "a spring": (lambda x: (wz.linalg.norm(wz.vec(x, x)) - 1) ** 2, 0),
    "a distance": (lambda x: wz.cos(wz.sqrt((wz.stop_gradient(x) + 2) * x * x)), 0),
}


@pytest.mark.parametrize("mode", [forwards, backwards])
def test_zero_times_infinity_is_settled_or_nan_and_corners_spoil_nothing(device, mode):
    functions, slopes = zip(*(ROOTS | CORNERS).values(), strict=True)
    assert_each(ROOTS | CORNERS, at_zero(device, tuple(map(mode, functions))), slopes)


def test_distances_of_zero_that_pass_through_memory():
    def affinity(p):
        squares = (p * p).sum(1)
        d = np.sqrt(np.maximum(squares[:, None] + squares - 2 * (p @ p.T), 0)).copy()
        return (d * d).sum()

    assert_close(wz.grad(affinity)(np.array([[0.0, 1], [1, 1]])), [[-4, 0], [4, 0]])


@pytest.mark.parametrize("where", [np.array, wz.array, "compiled"])
def test_a_particles_distance_from_itself_spoils_no_simulation(where):
    def spread(p):
        for _ in (0, 1):
            d = p[:, None] - p[None]
            p = p + 0.1 * ((np.sqrt((d * d).sum(-1)) - 1) ** 2).sum(1)[:, None] * p
        return p.sum()

    def in_a_loop(p):
        for _ in range(2):
            d = p[:, None] - p[None]
            p = p + 0.1 * np.sqrt((d * d).sum(-1)).sum(1)[:, None]
        return p.sum()

    f, p = wz.jit(in_a_loop) if where == "compiled" else spread, np.array([[0.0, 1], [2, 3]])
    steps = 1e-6 * np.eye(4).reshape(4, 2, 2)
    plain = getattr(f, "__wrapped__", f)
    expected = [(plain(p + step) - plain(p - step)) / 2e-6 for step in steps]
    assert_close(np.ravel(wz.grad(f)(p if where == "compiled" else where(p)).tolist()), expected)


ON_ARRAYS = {
    "a sigmoid in two pieces": (
        lambda x: wz.where(x >= 0, 1 / (1 + (e := wz.exp(-abs(x)))), e / (1 + e)),
        0.25,
    ),
    "a mask as a factor": (lambda x: (x >= 0) * abs(x) - (x < 0) * abs(x), 1),
    "a root squared": (lambda x: (2 * wz.sqrt(x)) ** 2, 4),
    "two of one root": (lambda x: (r := x**0.5) * r, 1),
    "cos of sqrt": (lambda x: wz.cos(wz.sqrt(x)), -0.5),
    "a root that is not chosen": (lambda x: wz.where(x > 0, wz.cos(wz.sqrt(x)), 2 * x), 2),
}


@pytest.mark.parametrize("name", ON_ARRAYS)
def test_a_program_of_array_operations_has_the_same_slopes(device, name):
    (f, slope), x = ON_ARRAYS[name], wz.zeros(2, wz.float32, device=device)
    assert wz.grad(lambda x: f(x).sum())(x).tolist() == [slope] * 2
    assert wz.jvp(f, (x,), (x + 1,))[1].tolist() == [slope] * 2


def test_a_chain_ends_where_its_operand_is_overwritten():
    def f(x):
        root = wz.sqrt(y := x * 1)
        y[...] = 9
        return (root**2).sum()

    value, slopes = wz.value_and_grad(f)(wz.array([1.0, 4.0], device="cpu"))
    assert (value, slopes.tolist()) == (5, [1, 1])


def test_a_derivative_that_is_not_known_is_not_finite():
    assert math.isnan(wz.hessian(lambda x: math.cos(math.sqrt(x)))(0.0))


def stored(x, value):
    cells = wz.local_array(2, x.dtype)
    cells[int(x) % 2] = value
    return cells[int(x) % 2]


def carried(x):
    total = x.dtype(1)
    for _ in range(int(x) % 2 + 2):
        total += wz.sqrt(x) / 2
    return total


def read_twice(x):
    cells = wz.local_array(2, x.dtype)
    cells[int(x) % 2] = 1 + wz.sqrt(x)
    return (cells[0] - 1) * (cells[0] - 1)


def in_two_cells(x):
    cells = wz.local_array(2, x.dtype)
    cells[int(x) % 2] = cells[1 - int(x) % 2] = wz.sqrt(x)
    return cells[0] * cells[1]


def cosine(z):
    return np.cos(np.sqrt(z)).real


HIDDEN = {
    "offset": (lambda x: (stored(x, 1 + wz.sqrt(x)) - 1) ** 2, math.nan, 1),
    "by a variable": (lambda x: (stored(x, x + 3 - wz.sqrt(x)) - (x + 3)) ** 2, math.nan, 1),
    "bent": (lambda x: wz.log(stored(x, wz.exp(wz.sqrt(x)))) ** 2, math.nan, 1),
    "twice": (lambda x: stored(x, stored(x, 1 + wz.sqrt(x)) - 1) ** 2, math.nan, 1),
    "read twice": (read_twice, math.nan, 1),
    "in two cells": (in_two_cells, math.nan, 1),
    "stored and not": (lambda x: stored(x, wz.sqrt(x)) * wz.sqrt(x), math.nan, 1),
    "a logarithm": (lambda x: wz.exp(stored(x, wz.log(x))), math.nan, 1),
    "a shifted logarithm": (lambda x: wz.exp(stored(x, wz.log(x) + 1) - 1), math.nan, 1),
    "a logarithm's floor": (lambda x: wz.maximum(stored(x, wz.log(x)), 0) ** 2, 0, math.log(2)),
    "carried": (lambda x: (carried(x) - 1) ** 2, math.nan, 1),
    "many": (lambda x: sum([wz.sqrt(k * k * x) for k in (1, 2, 3, 4)]) ** 2, math.nan, 100),
    "flat already": (lambda x: stored(x, 1 + wz.sqrt(x) ** 2) ** 2, 2, 10),
    "masked after": (lambda x: wz.where(x > 0, (stored(x, 1 + wz.sqrt(x)) - 1) ** 2, x), 1, 1),
    "masked before": (lambda x: (stored(x, wz.where(x > 0, wz.sqrt(x), 0) + 1) - 1) ** 2, 0, 1),
    "times nothing": (lambda x: (wz.stop_gradient(x) * carried(x)) ** 2, 0, 24),
    "a distance": (lambda x: (stored(x, 1 + wz.sqrt(x * x + x * x)) - 1) ** 2, 0, 16),
    "at its least": (
        lambda x: (stored(x, 1 + wz.sqrt(x + 5 * (x > 0) + 9 * (x == 0))) - 4) ** 2,
        0,
        0,
    ),
    "complex": (lambda x: (np.sqrt(x + 0j) ** 2).real, math.nan, 1),
    "a complex product": (lambda x: (np.sqrt(x * 1j) * np.sqrt(x * 1j)).imag, math.nan, 1),
    "a complex power": (lambda x: (((x + 0j) ** 0.5) ** (2 + 0j)).real, math.nan, 1),
    "a complex cosine": (lambda x: cosine(x + 0j), math.nan, -math.sin(2) / 4),
    "of a real root": (lambda x: np.cosh(wz.sqrt(x) * 1j).real, math.nan, -math.sin(2) / 4),
    "a complex logarithm": (lambda x: np.exp(np.log(x + 0j)).real, math.nan, 1),
    "complex and masked": (lambda x: wz.where(x > 0, cosine(x + 0j), x), 1, -math.sin(2) / 4),
    "a complex square": (lambda x: ((x + 0j) ** (wz.stop_gradient(x) * 0 + 2)).real ** 2, 0, 256),
}
"""Each with its derivative at 0, or NaN where that is finite but cannot be had; and at 4."""


@pytest.mark.parametrize("mode", [forwards, backwards])
def test_a_root_that_is_hidden_or_complex_is_no_silent_zero(device, mode):
    functions, *expected = zip(*HIDDEN.values(), strict=True)

    def each(x):
        return tuple([mode(f)(x) for f in functions])

    found = np.transpose(apply(device, each, floats(0, 4), dtype=(F32,) * len(functions)))
    for slopes, wanted in zip(found, expected, strict=True):
        assert_each(HIDDEN, slopes, wanted)


@pytest.mark.parametrize(
    ("f", "at_0", "at_4"),
    [
        (lambda t, x: wz.cos(math.sqrt(t) * x), -4.5, -0.75 * math.sin(6)),
        (lambda t, x: ((1 - 2 * t**0.5) * x - x) ** 2, 36, 36),
        (lambda t, x: -math.sqrt(t) * x, -math.inf, -0.75),
        (lambda t, x: wz.where(x < t, wz.cos(math.sqrt(t) * x), t), 1, -0.75 * math.sin(6)),
        (lambda t, x: (t**0.25 * x) ** 4, math.nan, 81),
    ],
)
def test_by_a_python_float_whose_root_meets_the_threads_values(device, f, at_0, at_4):
    @wz.kernel
    def each(t, x):
        x[0] = f(t, x[0])

    for t, slope in ((0.0, at_0), (4.0, at_4)):
        dt, dx = np.zeros((), F32), floats(0)
        each.vjp(wz.Dual(t, dt), wz.Dual(floats(3), floats(1)), grid=1, device=device)
        each.jvp(wz.Dual(t, np.ones((), F32)), wz.Dual(floats(3), dx), grid=1, device=device)
        assert_each(("vjp", "jvp"), [dt, dx[0]], slope)
