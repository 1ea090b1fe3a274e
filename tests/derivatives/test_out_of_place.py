"""The launches of a program's loop run out of place, and nothing but their speed shows it."""

import collections
import math

import numpy as np
import pytest
from harness.differences import check_gradient
from harness.storage import out_of_place_at_once

import wootz as wz

SPEEDS, FIRST = np.random.default_rng(0).uniform(0.1, 0.4, (2, 4, 5))


@pytest.fixture(autouse=True)
def _at_once():
    with out_of_place_at_once(repeats=2):
        yield


def inside(i, j, c, u, v, w):
    i, j = i + 1, j + 1
    w[i, j] = c[i, j] * (u[i - 1, j] + u[i, j + 1]) - v[i, j]


def with_walls(i, j, c, u, v, w):
    if i == 0 or j == u.shape[1] - 1:
        w[i, j] = 0.0
        return
    w[i, j] = c[i, j] * (u[i - 1, j] + u[i, j + 1]) - v[i, j]


def damped(i, j, c, u, v, w):
    w[i, j] = c[i, j] * u[i - 1, j] + u[i, min(j + 1, u.shape[1] - 1)] - v[i, j]
    w[i, j] *= 1 - c[i, j]


@wz.kernel
def three(point, c, u, v, w):
    point(*wz.index(2), c, u, v, w)


@wz.kernel
def two(point, c, u, v):
    point(*wz.index(2), c, u, v, v)


def solve(xp, c, first, point, buffers, steps=6):
    u, v, w = first.copy(), first.copy(), xp.zeros_like(first)
    grid = tuple(n - 2 * (point is inside) for n in u.shape)
    for _ in range(steps):
        w = xp.zeros_like(u) if buffers == "fresh" else v if buffers == "two" else w
        if xp is np:
            for i, j in np.ndindex(grid):
                point(i, j, c, u, v, w)
        elif buffers == "two":
            two(point, c, u, v, grid=grid)
        else:
            three(point, c, u, v, w, grid=grid)
        u, v, w = w, u, v
    return u


@pytest.mark.parametrize(
    ("point", "buffers"),
    [(inside, "two"), (damped, "two"), (with_walls, "three"), (inside, "fresh")],
)
def test_gradients(device, point, buffers):
    def f(xp, c, first):
        return solve(xp, c, first, point, buffers)

    check_gradient(f, (SPEEDS, FIRST), device, forwards=False)


@pytest.mark.parametrize(("point", "buffers"), [(inside, "two"), (with_walls, "three")])
def test_a_further_step_is_one_launch_each_way_with_no_copy_or_fill(point, buffers):
    def work(steps):
        c, first = (wz.array(x, device="cpu") for x in (SPEEDS, FIRST))
        with wz.profile() as profile:
            wz.grad(lambda c: solve(wz, c, first, point, buffers, steps).sum())(c)
        return collections.Counter(e.name for e in profile.events if e.kind in ("kernel", "copy"))

    work(6)  # What compiling leaves for the collector may still hold the arrays.
    assert work(13) - work(12) == {buffers: 1, f"{buffers}.backward": 1}


@wz.kernel
def turn(points, angles, keys):
    p = wz.index()
    x, y = wz.load(points[p], 2)
    points[p] = wz.vec(x - angles[keys[p]] * y, y + angles[keys[p]] * x)


def test_a_launch_copies_the_rows_that_it_overwrites(device):
    def f(xp, points, angles, keys=(2, 0, 2, 1)):
        points = points.copy()
        for _ in range(5):
            if xp is wz:
                turn(points, angles, wz.array(keys, wz.int32, device=device), grid=3)
            else:
                points[:3] += angles[list(keys[:3]), None] * points[:3, ::-1] * (-1, 1)
        return points

    with out_of_place_at_once(moves=False), wz.profile() as profile:
        check_gradient(f, (SPEEDS[:, :2].copy(), FIRST[0]), device, forwards=False)
    names = [event.name for event in profile.events if event.kind in ("kernel", "copy")]
    assert names[names.index("turn") :].count("copy") < 3


def test_launches_that_differ_only_in_constants_and_keywords_are_told_apart():
    @wz.kernel
    def step(pair, sign: wz.Const, *, power):
        i = wz.index()
        pair[0][i] += math.copysign(1, sign) * pair[1][i] ** power

    def f(x):
        total = wz.zeros_like(x)
        for power in range(1, 9):
            step((total, x), 0.0 if power % 2 else -0.0, power=power, grid=len(x))
        return total.sum()

    expected = sum(power * (-FIRST[0]) ** (power - 1) for power in range(1, 9))
    assert np.allclose(wz.grad(f)(wz.array(FIRST[0], device="cpu")).numpy(), expected)


@wz.kernel
def square(x, factors, t):
    i = wz.index()
    x[i] *= x[i] * factors[t]


@pytest.mark.parametrize("alias", [lambda x: x[::-1][::-1], np.from_dlpack])
def test_an_array_with_another_name_stays_where_it_is(alias):
    state, factors = wz.full(4, 0.9, wz.float64, device="cpu"), np.ones(5)
    other = alias(state)

    def f(factors):
        for t in range(5):
            square(state, factors, t, grid=4)
        return state.sum()

    gradient = wz.grad(f)(wz.array(factors, device="cpu"))
    assert np.allclose(np.asarray(other), 0.9**32)
    assert np.allclose(gradient.numpy(), 4 * 0.9**32 * 2.0 ** np.arange(4, -1, -1))


@pytest.mark.parametrize("moves", [True, False])
def test_a_late_fault_is_the_kernels_own_and_spoils_no_element(device, moves):
    state = wz.full(4, 0.9, wz.float32, device=device)

    def f(factors):
        for t in range(5):
            square(state, factors, t, grid=4)
        return state.sum()

    fault = pytest.raises(IndexError, match=r"(?s)index 4 .* of `square`")
    with out_of_place_at_once(moves=moves), fault:
        wz.grad(f)(wz.ones(4, wz.float32, device=device)).numpy()
    assert np.allclose(state.numpy(), 0.9**16)
