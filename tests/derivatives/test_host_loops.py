"""A host function's loop over time keeps checkpoints, and makes its arrays in a ring."""

import numpy as np
import pytest

import wootz as wz
from benchmarks.harness import peak_bytes

RNG = np.random.default_rng(0)


def in_place(c, u, v, steps):
    """It changes its caller's arrays, and reads one of them again afterwards."""
    total = 0.0
    for t in range(steps, 0, -1):
        v[1:-1] = c[1:-1] * (u[2:] - 2 * u[1:-1] + u[:-2]) + 2 * u[1:-1] - v[1:-1]
        total += v[2] * v[2] / t
        u, v = v, u
    return total + (u * u).sum()


def allocating(c, u, v, steps):
    """One of its arrays lives for many steps."""
    kept = u
    for t in range(steps):
        w = u.copy()
        w[1:-1] = c[1:-1] * (u[2:] - 2 * u[1:-1] + u[:-2]) + 2 * u[1:-1] - v[1:-1]
        if t % 37 == 5:
            kept = w
        u, v = w, u
    return (u * kept).sum()


@pytest.mark.parametrize(("solve", "memory"), [(in_place, 0), (allocating, None)])
def test_a_long_solve_is_right_and_keeps_few_states(solve, memory):
    size, steps, gradient = 20_000, 400, wz.grad(wz.jit(solve), memory=memory)
    c, direction, *state = RNG.uniform(0.1, 0.4, (4, size))
    ended = [x[::-1] + 0j for x in state]
    expected = solve(c + 1e-30j * direction, *ended, steps).imag * 1e30
    given = [x.copy()[::-1] for x in state]
    assert np.isclose(gradient(c, *given, steps) @ direction, expected, rtol=1e-9)
    assert np.allclose(given, np.real(ended))
    assert not gradient(c, *given, 0)[0]
    with wz.threads(2):  # Each worker has memory of its own, and the process has other threads.
        peaks = [peak_bytes(lambda: gradient(c, *given, 4 * steps)) or 0 for _ in range(2)]
    assert min(peaks) < (200 if memory == 0 else 400) * c.nbytes


def test_a_programs_bound_holds_within_a_callee():
    solve, (c, u, v) = wz.jit(in_place), wz.array(RNG.uniform(0.1, 0.4, (3, 5000)), device="cpu")
    gradient = wz.grad(lambda c, steps: solve(c * c, u.copy(), v.copy(), steps), memory=c.nbytes)
    expected = in_place((c.numpy() + 1e-30j) ** 2, u.numpy() + 0j, v.numpy() + 0j, 50).imag * 1e30
    assert np.isclose(gradient(c, 50).numpy().sum(), expected, rtol=1e-9)
    assert (peak_bytes(lambda: gradient(c, 10_000)) or 0) < 200 * c.nbytes
