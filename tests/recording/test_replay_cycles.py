"""A replay gives what running its block again would, or is refused."""

import contextlib
import copy
import itertools
import random
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import wootz as wz

SCALE = 1


@wz.kernel
def step(u, v):
    v[wz.index()] = u[wz.index()] + 1


@wz.kernel
def add_up(x, total):
    wz.atomic.add(total, 0, x[wz.index()])


@wz.kernel
def add_scale(x):
    x[wz.index()] += SCALE


def rescale():
    global SCALE
    SCALE += 1


@dataclass(slots=True)
class Solver:
    u: wz.Array
    v: wz.Array
    flux: wz.Array | None = None
    time: float = 0.0
    calls: int = 0

    def swap(self):
        step(self.u, self.v, grid=2)
        self.u, self.v = self.v, self.u

    def tick(self):
        self.time += 1
        self.u += self.time

    def find_flux(self):
        self.calls += 1
        self.flux = self.u + 1

    def apply_flux(self):
        self.u[...] = self.flux

    def gather(self):
        if self.flux is None:
            self.flux = wz.zeros_like(self.u)
        self.flux += 1


@pytest.fixture
def pair(device):
    return [wz.zeros(2, wz.float32, device=device) for _ in range(2)]


def assert_refused(steps, reason):
    with pytest.raises(RuntimeError, match=rf"test_replay_cycles.py:\d+ cannot be .*{reason}"):
        steps.replay()


def draw_all(rng, x):
    x += rng.standard_normal(400, wz.float32) + rng.normal(1, 2, dtype=wz.float32)
    x += rng.uniform(-1, 1, 400, wz.float32) * rng.random(400, wz.float16)
    x[:] = x[rng.permutation(400)] + rng.integers(5, size=400, dtype=wz.int8)


def test_replays_draw_what_the_block_would(device):
    rng, twin = (wz.random.default_rng(0, device) for _ in range(2))
    x, expected = (wz.zeros(400, wz.float32, device=device) for _ in range(2))
    with wz.record() as steps:
        draw_all(rng, x)
    draw_all(twin, expected)
    for times in (2, 0, 1):
        steps.replay(times)
        for _ in range(times):
            draw_all(twin, expected)
        assert x.tolist() == expected.tolist()
        assert rng.random(3).tolist() == twin.random(3).tolist()


def test_draws_in_a_recording_that_is_replayed_in_another(device):
    rng, twin = (wz.random.default_rng(0, device) for _ in range(2))
    x = wz.zeros(2, wz.int64, device=device)
    with wz.record() as inner:
        x += rng.integers(1000, size=2)
    with wz.record() as outer:
        x -= rng.integers(1000, size=2)
        inner.replay(2)
    outer.replay(2)
    expected = sum(sign * twin.integers(1000, size=2).numpy() for sign in [1, *[-1, 1, 1] * 3])
    assert (x.tolist(), rng.random().item()) == (expected.tolist(), twin.random().item())


def test_a_generator_that_the_block_makes(device):
    seeded, fresh = (wz.zeros(3, wz.int64, device=device) for _ in range(2))
    with wz.record() as steps:
        rng = wz.random.default_rng(4, device)
        seeded += rng.integers(1 << 40, size=3)
        fresh[...] = wz.random.default_rng(None, device).integers(1 << 40, size=3)
    first, twin = fresh.tolist(), wz.random.default_rng(4, device)
    steps.replay(2)
    assert seeded.tolist() == (3 * twin.integers(1 << 40, size=3)).tolist()
    assert rng.random().item() == twin.random().item()
    assert fresh.tolist() != first
    with pytest.raises(RuntimeError, match="cannot copy a generator"), wz.record():
        copy.deepcopy(rng)


GENERATOR, STREAM = np.random.default_rng(0), wz.random.stream(1, 2)


@pytest.mark.parametrize(
    "draw",
    [
        lambda: GENERATOR.normal(),
        lambda: np.random.rand(),
        lambda: np.random.default_rng().random(),
        lambda: random.random(),
        lambda: random.gauss(0, 1),
        lambda: torch.rand(()).item(),
        lambda: STREAM.uniform(),
    ],
)
def test_draws_on_the_host(draw):
    x = wz.zeros(2, device="cpu")
    with wz.record() as steps:
        x += draw()
    assert_refused(steps, "draws random numbers on the host")


def test_swapped_or_rebound_names(pair):
    u, v = pair
    with wz.record() as steps:
        step(u, v, grid=2)
        u, v = v, u
    assert_refused(steps, "another array in `[uv]`")
    with wz.record() as steps:
        u = u + 1
    assert_refused(steps, "another array in `u`")

    def through_a_stack(u):  # Its whole function counts as the block, so that must not name pytest.
        with contextlib.ExitStack() as stack:
            steps = stack.enter_context(wz.record())
            u = u[::-1]
            u += 1
        return steps

    assert_refused(through_a_stack(u), "another array in `u`")

    def advance():
        nonlocal v
        v = v * 2

    with wz.record() as steps:
        advance()
    assert_refused(steps, "another array in `v`")


def test_swaps_within_objects(pair):
    solvers, state = [Solver(*pair)], {"fields": SimpleNamespace(both=tuple(pair))}
    with wz.record() as steps:
        for solver in solvers:
            solver.swap()
    assert_refused(steps, "another array in `[uv]`")
    with wz.record() as steps:
        step(*pair, grid=2)
        pair.reverse()
    assert_refused(steps, "another array in `pair`")
    with wz.record() as steps:
        step(*state["fields"].both, grid=2)
        state["fields"].both = state["fields"].both[::-1]
    assert_refused(steps, "another array in `both`")


def test_values_that_the_block_carries_over(pair):
    x, t, counter, frames = pair[0], 0.0, itertools.count(), []
    with wz.record() as steps:
        t += 0.5
        x += t
    assert_refused(steps, "changes `t`")
    for method, name in ((Solver(*pair).tick, "time"), (Solver(*pair).gather, "flux")):
        with wz.record() as steps:
            method()
        assert_refused(steps, f"changes `{name}`")
    with wz.record() as steps:
        x += next(counter)
    assert_refused(steps, "iterator `counter`")
    with wz.record() as steps:
        frames.append(x + 1)
    assert_refused(steps, "adds an array to `frames`")
    with wz.record() as steps:
        add_scale(x, grid=2)
        rescale()
    assert_refused(steps, "changes `SCALE`")


def test_blocks_that_are_cycles(pair):
    u, v = pair
    y, k, count, log, results = u + 5, 7, 0, [], {}
    with wz.record() as steps:
        for k in range(2):
            step(u, v, grid=2 + 0 * k)
            u, v = v, u
        y = u * 2
        u[...] = y / 2
        results["y"] = y
        count += 1
        log.append("ran")
    steps.replay(4)
    assert (u.tolist(), results["y"].tolist()) == ([10, 10], [20, 20])
    assert (count, log) == (1, ["ran"])
    solver = Solver(u, v)
    for _ in range(2):
        with wz.record() as steps:
            solver.find_flux()
            solver.apply_flux()
            solver.swap(), solver.swap()
        steps.replay(2)
    assert u.tolist() == [28, 28]


def test_an_accumulator_that_the_block_makes(device):
    x = wz.ones(4, wz.float32, device=device)
    with wz.record() as steps:
        total = wz.zeros(1, wz.float32, device=device)
        add_up(x, total, grid=4)
    steps.replay(9)
    assert total.tolist() == [4]


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.zeros(1, np.float32),
        lambda: torch.zeros(1),
        lambda: wz.asarray(np.zeros(1, np.float32), device="cpu"),
    ],
)
def test_an_accumulator_that_another_library_makes(make):
    x = np.ones(4, np.float32)
    with wz.record() as steps:
        total = make()
        add_up(x, total, grid=4)
    assert_refused(steps, "another library make")


def clear(array):
    array[0] = 0


@pytest.mark.parametrize(
    "before",
    [
        lambda x, total: clear(total),
        lambda x, total: total.fill(0),
        lambda x, total: np.copyto(total, 0),
        lambda x, total: np.multiply(x, 2, out=x),
        lambda x, total: add_up(total * 2, x, grid=1),
        lambda x, total: add_up(wz.full(1, total[0], device="cpu"), x, grid=1),
        lambda x, total: add_up(wz.asarray(total, copy=True, device="cpu"), x, grid=1),
    ],
)
def test_numpys_own_work_on_the_recorded_arrays(before):
    x, total = np.ones(4, np.float32), np.zeros(1, np.float32)
    with wz.record() as steps:
        before(x, total)
        add_up(x, total, grid=4)
    assert_refused(steps, "works on an array with its own library")


def test_host_arrays_that_only_pass_through():
    x, totals, tensor = np.ones(4, np.float32), np.zeros((2, 1), np.float32), torch.zeros(1)
    ours = wz.zeros(1, wz.float32, device="cpu")
    with wz.record() as steps:
        weights = np.float32([1, 0])
        weights[1] = 2
        add_up(x * weights[1], totals[0], grid=len(x))
        add_up(weights, totals.reshape(-1)[1:], grid=weights.shape[0])
        add_up(x, tensor, grid=np.size(x))
        ours += wz.abs(ours) * 0 + totals[1]
    steps.replay(2)
    assert (totals.tolist(), tensor.tolist(), ours.tolist()) == ([[24], [9]], [12], [18])
