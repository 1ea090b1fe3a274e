"""What the iterations of a parallel loop, and a CPU's workers, do to arrays that they share."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import wootz as wz

RNG = np.random.default_rng(3)


def both_ways(body, before="pass"):
    """A function of `x` and `out` for CPython, and the same compiled with a parallel loop."""
    lines = ["def f(x, out):", f"    {before}", "    for i in LOOP(len(x)):"]
    source = "\n".join(lines + [f"        {line}" for line in body.split("\n")])
    plain, parallel = (source.replace("LOOP", loop) for loop in ("range", "wz.batch"))
    return wz.from_source(plain, globals()), wz.jit(wz.from_source(parallel, globals()))


@pytest.mark.parametrize(
    ("before", "body"),
    [
        ("t = np.empty(3)", "t[0] = x[i]; t[1] = 1; t[2] = 2\nout[i] = t[0] + t[1] + t[2]"),
        ("t = np.empty(3)", "for k in range(3):\n    t[k] = x[i] * k\nout[i] = t.sum()"),
        ("t = wz.local_array(3, wz.float64)", "t[:] = x[i]\nout[i] = t[1]"),
        ("t = np.zeros(3)", "t[:] = 0\nt[i % 3] += x[i]\nout[i] = t.max()"),
    ],
)
def test_scratch_from_outside_is_refused(before, body):
    with pytest.raises(wz.CompileError, match=r"(?s)writes the same elements.*inside the loop"):
        both_ways(body, before)[1](np.ones(64), np.zeros(64))


@pytest.mark.parametrize(
    ("before", "body"),
    [
        ("t = np.empty(3)", "if x[i] > 2:\n    t[0] = x[i]\n    out[i] = t[0]"),
        ("t = np.empty(9)", "for k in range(i % 9 + 1):\n    t[k] = x[i]\nout[i] = t[i % 9]"),
        (
            "t = np.empty(9)",
            "n = 0\nfor k in range(9):\n    if k <= x[i]:\n        t[n] = i\n        n += 1\n"
            "out[i] = t[n - 1] + n",
        ),
        ("pass", "if x[i] > out[0]:\n    out[0] = x[i]\n    out[1] = i"),
        ("pass", "out[0] = x[i]\nout[1] = i"),
        ("pass", "out[0] = out[0] + x[i]"),
        ("t = wz.local_array(4, wz.float64)", "t[i % 4] += x[i]\nout[:4] = 0"),
        ("pass", "if i == 0:\n    out[0] = x[i]\nelse:\n    out[i] = out[i] + x[i]"),
        ("pass", "if out[0] == 0 and x[i] > 5:\n    out[0] = 1"),
        ("pass", "t = np.empty(2)\nt[0] = x[i]\nout[i] = t[0]"),
        ("pass", "out[:3] += x[i]"),
        ("pass", "out[:5] -= x[:5] * i"),
        ("pass", "for j in wz.batch(40):\n    out[i] += x[j]"),
        ("t = np.zeros(())", "t += x[i]\nout[i] = x[i]"),
    ],
)
def test_a_parallel_loop_gives_the_serial_result(before, body):
    x = RNG.integers(0, 9, 20_000).astype(float)
    expected, found = np.zeros_like(x), np.zeros_like(x)
    for function, out in zip(both_ways(body, before), (expected, found), strict=True):
        function(x, out)
    np.testing.assert_array_equal(found, expected)


def test_loops_over_a_shape_and_over_private_arrays_collide_too():
    @wz.jit
    def sums(x):
        rows, own = np.zeros(len(x)), wz.local_array(2, wz.float64)
        for i, j in wz.batch(x.shape):
            rows[i] += x[i, j]
        for i in wz.batch(x.shape[1]):
            own[i % 2] += x[0, i]
        return rows, own[0], own[1]

    x = RNG.integers(0, 9, (3, 50_001)).astype(float)
    rows, even, odd = sums(x)
    assert (rows.tolist(), even, odd) == (x.sum(axis=1).tolist(), x[0, ::2].sum(), x[0, 1::2].sum())


def test_the_gradient_of_a_scatter():
    def loss(x, k):
        bins = np.zeros(3)
        for i in wz.batch(len(x)):
            bins[k[i]] += x[i]
        return (bins**2).sum()

    x, k = RNG.integers(0, 9, 5000).astype(float), RNG.integers(0, 3, 5000)
    np.testing.assert_array_equal(wz.grad(loss)(x, k), 2 * np.bincount(k, x)[k])


def deposit_one(x, rho, i):
    cell = int(x[i])
    wz.atomic.add(rho, cell, 1 - (x[i] - cell))
    wz.atomic.add(rho, cell + 1, x[i] - cell)


@wz.kernel
def deposit_by_threads(x, rho):
    deposit_one(x, rho, wz.index())


@wz.jit
def deposit_in_a_batch(x, rho):
    for i in wz.batch(len(x)):
        deposit_one(x, rho, i)


DEPOSITS = [lambda x, rho: deposit_by_threads(x, rho, grid=len(x)), deposit_in_a_batch]


def particles(count, cells):
    x = RNG.integers(0, 4 * (cells - 1), count) / 4
    whole = x.astype(int)
    return x, np.bincount(whole, 1 - x % 1, cells) + np.bincount(whole + 1, x % 1, cells)


@pytest.mark.parametrize("deposit", DEPOSITS, ids=["kernel", "batch"])
@pytest.mark.parametrize("threads", [1, 2, 3])
def test_every_size_of_job_and_array_is_summed_whole(deposit, threads):
    sizes = (20, 8), (3001, 40), (2_000_003, 64), (400_001, 30_000), (30_001, 1_000_000)
    for count, cells in sizes:
        x, expected = particles(count, cells)
        memory = np.full((cells, 2), -0.0)
        for rho in memory[::-1, 0], np.zeros(cells):
            with wz.threads(threads):
                deposit(x, rho)
            np.testing.assert_array_equal(rho, expected)
        assert not memory[:, 1].any() and np.signbit(memory[:, 1]).all()


@pytest.mark.parametrize("cells", [16, 50_000])
def test_python_threads_that_deposit_into_one_array_lose_nothing(cells):
    jobs = [particles(count, cells) for count in (300_000, 50, 100_000, 3000) * 6]
    rho = np.zeros(cells)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: DEPOSITS[n % 3 % 2](jobs[n][0], rho), range(len(jobs))))
    np.testing.assert_array_equal(rho, sum(expected for _, expected in jobs))


def test_a_fault_leaves_the_array_free_for_the_next_job():
    x, expected = particles(300_000, 20_000)
    for deposit in DEPOSITS:
        with pytest.raises(IndexError):
            deposit(x, np.zeros(10_000))
        deposit(x, rho := np.zeros(20_000))
        np.testing.assert_array_equal(rho, expected)
