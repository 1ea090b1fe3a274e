"""Python's floats are doubles. What a launch shares is worked out on the host, on every device."""

import cmath
import math
from dataclasses import dataclass

import numpy as np
import pytest

import wootz as wz
from wootz.compiler.targets import Target

LATE, EARLY = 1700000030.5, 1700000000.0


def run(device, function, *numbers, dtype=np.float32):
    """What a kernel stores of `function(*numbers)`, the general way and by the dispatcher."""

    @wz.kernel
    def store(out, numbers):
        out[wz.index()] = function(*numbers)

    first, second = (wz.zeros(3, dtype, device=device) for _ in range(2))
    store(first, numbers, grid=3)
    store(second, numbers, grid=3)
    assert np.asarray(first).tolist() == np.asarray(second).tolist()
    return np.asarray(second)[0]


def larger_gap(a, b):
    if a > b:
        return a - b
    return b - a


def in_steps(a, b):
    start, scale = b, 1.0
    if a - b > 30.25:
        start, scale = b + 0.25, 2.0
    return (a - start) * scale


SHARED = [
    lambda a, b: a - b,
    lambda a, b: (a * a - b * b) / (a + b),
    lambda a, b: a % 1000,
    lambda a, b: a // 7 - b // 7,
    lambda a, b: math.sin(a),
    lambda a, b: (math.log(a) - math.log(b)) * 2**20 > 0.01,
    lambda a, b: math.floor(a) - int(b),
    lambda a, b: max(a, b) - min(a, b),
    lambda a, b: (a if a > b else b) - b,
    lambda a, b: wz.where(a > b, a, 0.1) - b,
    lambda a, b: larger_gap(b, a) * 3 - 91,
    in_steps,
    lambda a, b: a == b,
    lambda a, b: math.modf(a)[0],
    lambda a, b: math.ldexp(math.frexp(a)[0], 31) - b,
    lambda a, b: math.degrees(a) - math.degrees(b),
    lambda a, b: math.fsum((a, 0.25, -b)),
    lambda a, b: math.isclose(a, b),
    lambda a, b: math.ulp(a),
    lambda a, b: abs(complex(a, a) - complex(b, a)),
    lambda a, b: cmath.sqrt(complex(a - b, 0.0)).real,
    lambda a, b: cmath.exp(complex(0.5, a)).real,
    lambda a, b: np.float_power(np.int32(a - b), 2) * a - 900 * b,
    lambda a, b: float(wz.float32(a)) - b,
    lambda a, b: (complex(a - b, 1) ** int(a - b - 28)).real,
    lambda a, b: wz.sum(wz.vec(a, 1.0) - wz.vec(b, 0.5)),
    lambda a, b: wz.linalg.norm(wz.vec(a, 0)) - b,
    lambda a, b: wz.linalg.solve(wz.mat((0, 1), (2, 0)), wz.vec(a, b)).y - b,
    lambda a, b: wz.dot(wz.vec(a, b), wz.vec(1.0, -1.0)),
    lambda a, b: (a - b) * wz.float32(2),
    lambda a, b: (a - b) * wz.float16(2),
]


@pytest.mark.parametrize("function", SHARED, ids=range(len(SHARED)))
def test_arithmetic_on_arguments_is_pythons(device, function):
    assert run(device, function, LATE, EARLY) == np.float32(function(LATE, EARLY))


@pytest.mark.parametrize("n", [123_456_789, np.int32(123_456_789), np.int64(2**40 + 1)])
def test_floats_made_of_integer_arguments_are_doubles(device, n):
    def function(n):
        return math.floor(n / 2) + int(math.sqrt(n) * 1000) + int(n * 0.1)

    assert run(device, function, n, dtype=np.int64) == function(n)


def test_each_launch_works_out_its_own_numbers(device):
    @dataclass
    class Clock:
        now: float
        start: float

    @wz.kernel
    def elapsed(x, clock, dt):
        x[wz.index()] *= (clock.now - clock.start) * (dt * dt / 2) / len(x) + dt

    for now, dt, n in [(LATE, 0.1, 5), (LATE + 1, 0.3, 5), (LATE + 2, 0.7, 9)]:
        x = wz.ones(n, wz.float32, device=device)
        elapsed(x, Clock(now, EARLY), dt, grid=n)
        assert np.asarray(x).tolist() == [np.float32((now - EARLY) * (dt * dt / 2) / n + dt)] * n


def test_messages_have_every_digit_of_an_argument(device, capsys):
    @wz.kernel
    def show(out, a):
        print(a, a + 0.25)
        out[0] = int(a * 1e10)

    with pytest.raises(OverflowError, match=r"1\.7000000305e\+19"):
        show(np.zeros(1, np.int64), LATE, grid=1, device=device)
    assert capsys.readouterr().out == f"{LATE} {LATE + 0.25}\n"


def test_tiles_maps_and_fused_functions_take_doubles(device):
    @wz.kernel
    def on_tile(x, a, b):
        wz.tile.store(x, (0,), wz.tile.load(x, (0,), (8,)) * (a - b))

    @wz.fuse
    def fused(x, a, b):
        return wz.map(lambda v, a, b: v * (a - b), x, a, b) + 1

    x = wz.ones(8, wz.float32, device=device)
    assert np.asarray(wz.map(lambda v, a, b: v * (a - b), x, LATE, EARLY)).tolist() == [30.5] * 8
    assert np.asarray(fused(x, LATE, EARLY)).tolist() == [31.5] * 8
    on_tile(x, LATE, EARLY, groups=1)
    assert np.asarray(x).tolist() == [30.5] * 8


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_derivatives_by_arguments_are_taken_at_their_doubles(device, dtype):
    @wz.kernel
    def scale(x, y, a, b):
        i = wz.index()
        if a > b:
            y[i] = x[i] * ((a - b) ** 2 / 61)

    x, y, dy = np.array([1, 2], dtype), np.zeros(2, dtype), np.ones(2, dtype)
    da, db = np.zeros((), np.float32), np.zeros((), np.float32)
    scale.vjp(x, wz.Dual(y, dy), wz.Dual(LATE, da), wz.Dual(EARLY, db), grid=2, device=device)
    assert (y.tolist(), da, db) == ([15.25, 30.5], 3, -3)
    scale.jvp(x, wz.Dual(y, dy), wz.Dual(LATE, da), EARLY, grid=2, device=device)
    assert dy.tolist() == [3, 6]


def test_a_custom_rule_may_take_an_argument(device):
    square = wz.custom_jvp(lambda v: v * v)
    square.defjvp(lambda primals, tangents: (square(*primals), 7 * tangents[0]))

    @wz.kernel
    def fill(y, a):
        y[wz.index()] = square(a)

    y, da = np.zeros(2, np.float32), np.zeros((), np.float32)
    fill.vjp(wz.Dual(y, y + 1), wz.Dual(3.0, da), grid=2, device=device)
    assert (y.tolist(), da) == ([9, 9], 14)


def test_a_gradient_in_a_kernel_may_use_arguments(device):
    @wz.kernel
    def slope(x, a, b):
        def f(v):
            total = 0.0
            for _ in range(len(x)):
                total = total * v + (v * (a - b) if v > 0 else math.sqrt(a - b))
            return total

        x[wz.index()] = wz.grad(f)(x[wz.index()])

    x = np.float32([1, 2])
    slope(x, LATE, EARLY, grid=2, device=device)
    assert x.tolist() == [30.5 * 3, 30.5 * 5]


def test_what_a_branch_guards_does_no_harm_on_the_host(device):
    def guarded(n, m, a):
        return (n // m + n % m) * a if m else int(a) << 3 if a < 1e9 else -1.0

    for numbers in [(7, 0, math.inf), (7, 0, math.nan), (-(2**63), 0, 2.5), (7, 2, 0.1)]:
        assert run(device, guarded, *numbers) == np.float32(guarded(*numbers))


def test_a_replay_keeps_the_numbers_of_its_launch(device):
    @wz.kernel
    def add(x, a, b):
        x[wz.index()] += a - b

    x = wz.zeros(2, wz.float32, device=device)
    with wz.record() as steps:
        add(x, LATE, EARLY, grid=2)
    steps.replay(3)
    assert np.asarray(x).tolist() == [4 * 30.5] * 2


def test_a_kernel_may_share_more_numbers_than_it_can_have_parameters(device, monkeypatch):
    monkeypatch.setattr(Target, "max_parameters", 12)

    def total(a, b):
        return sum(wz.float32(a - b + k) for k in tuple(range(20)))

    assert run(device, total, LATE, EARLY) == total(LATE, EARLY)
