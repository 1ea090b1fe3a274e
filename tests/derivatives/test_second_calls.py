"""A gradient that is called again repeats launches, but never a decision that no longer holds."""

import gc
import weakref

import numpy as np
import pytest
from harness.differences import differences

import wootz as wz

TRACED = 1 << 40
"""With a bound on memory, even a pure function's Python runs each time."""
ways = pytest.mark.parametrize("memory", [None, TRACED])


def on_cpu(*values):
    return wz.array(values, device="cpu")


def attend(xp, w, x, labels, scale):
    centred = x - x.mean(axis=-1, keepdims=True)
    y = centred / xp.sqrt((centred**2).mean(axis=-1, keepdims=True) + 0.1)
    q, k = ((y @ w).reshape(2, 3, 2, 2)[:, :, n] for n in range(2))
    scores = q @ k.mT * scale + 0.25 * y[..., :3]
    weights = xp.exp(scores - scores.max(axis=-1, keepdims=True))
    chances = (weights / weights.sum(axis=-1, keepdims=True)).reshape(6, 3)
    return -xp.log(chances[np.arange(6), labels]).mean()


@ways
def test_a_block_of_a_network_with_other_arrays_and_numbers(device, memory):
    rng, gradient = np.random.default_rng(0), wz.grad(lambda *xs: attend(wz, *xs), memory=memory)
    for scale in (0.7, 0.7, 1.3):
        w, x, labels = rng.normal(size=(4, 4)), rng.normal(size=(2, 3, 4)), rng.integers(0, 3, 6)
        (expected,) = differences(lambda w: attend(np, w, x, labels, scale), [w])  # noqa: B023
        given = [wz.array(own, wz.float32, device=device) for own in (w, x)]
        found = gradient(*given, wz.array(labels, device=device), scale)
        np.testing.assert_allclose(found.numpy(), expected, rtol=1e-3, atol=1e-4)


@ways
def test_chains_are_fused_both_ways(memory):
    def f(x):
        for _ in range(4):
            x = wz.sin(x) * x + 1
        return x.sum()

    gradient, x = wz.grad(f, memory=memory), on_cpu(0.5, 1.5)
    gradient(x)
    with wz.record() as work:
        gradient(x)
    assert len(work) <= 5


@ways
def test_captures_shapes_and_branches_may_change(memory):
    def power(x):
        return x**n

    def f(x, flags):
        return (power(x) * weights).sum() if flags["powers"] and len(x) > 1 else x.sum()

    n, weights, gradient = 2, on_cpu(1.0, 1.0), wz.grad(f, memory=memory)
    x, on = on_cpu(1.0, 2.0), {"powers": True}
    assert gradient(x, on).tolist() == [2, 4]
    weights[1] = 10
    assert gradient(x, on).tolist() == [2, 40]
    n = 3
    assert gradient(x, on).tolist() == [3, 120]
    weights = x
    assert gradient(x, on).tolist() == [3, 24] and gradient(x[::-1], on).tolist() == [12, 6]
    assert gradient(x, {"powers": False}).tolist() == [1, 1] and gradient(x[1:], on).tolist() == [1]


@pytest.mark.parametrize("decorator", [lambda f: f, wz.jit])
def test_large_products_of_numpys_arrays_come_back_as_numpys(decorator):
    gradient = wz.value_and_grad(decorator(lambda w, x: np.sum((x @ w) ** 2)))
    for w, x in np.random.default_rng(0).normal(size=(2, 2, 70, 70)):
        value, found = gradient(w, x)
        assert type(found) is np.ndarray and isinstance(value, float)
        np.testing.assert_allclose(value, np.sum((x @ w) ** 2))
        np.testing.assert_allclose(found, 2 * x.T @ x @ w)


def test_a_branch_on_data_is_taken_anew():
    gradient = wz.grad(lambda x: (x * x).sum() if (x * 2).sum() > 0 else (x * 3).sum())
    assert [gradient(on_cpu(x)).item() for x in (1.0, -1.0, 2.0)] == [2, 3, 4]


def test_effects_happen_in_each_call():
    def counted(x, counts):
        counts[...] += 1
        return (x * counts).sum()

    def listed(x, seen):
        seen.append(len(x))
        return x.sum()

    x, counts, seen = on_cpu(1.0), on_cpu(0.0), []
    assert [wz.grad(counted)(x, counts).item() for _ in range(3)] == [1, 2, 3]
    assert [wz.grad(listed)(x, seen).item() for _ in range(3)] == seen == [1, 1, 1]


@ways
def test_results_share_no_memory(memory):
    def f(x, y, unused):
        return (x + y).sum(), (x, x + y, wz.ones_like(x))

    given, gradient = (
        [on_cpu(1.0, 2.0) for _ in range(3)],
        wz.grad(f, (0, 1, 2), True, memory=memory),
    )
    for _ in range(2):
        found = [x for part in gradient(*given) for x in part]
        for x in found:
            x += 10
        assert [x[1].item() for x in found] == [11, 11, 10, 12, 14, 11]


def test_a_deferred_operation_reads_what_was_there_at_its_line():
    @wz.kernel
    def clear(x):
        x[wz.index()] = 0

    def f(x):
        weights, more, host = on_cpu(1.0, 2.0), on_cpu(3.0, 3.0), np.ones(2)
        y = x * weights
        weights[...] = 0
        y = y * more
        clear(more, grid=2)
        y = y * host
        host[...] = 0
        view, z = y[1:], y * y
        y += x
        z *= 2
        return view.sum() + z.sum()

    value, gradient = wz.value_and_grad(f)(on_cpu(1.0, 1.0))
    assert value == 97 and gradient.tolist() == [36, 151]


def test_a_saved_view_may_be_overwritten():
    def f(x):
        y = wz.sin(x.T[::-1]) * x.T
        total = (y * y).sum() + (y * 2).sum() * 0 + wz.cos(x).sum() * 0
        x[...] = 0
        return total

    x = np.arange(4.0).reshape(2, 2)
    (expected,) = differences(lambda x: ((np.sin(x.T[::-1]) * x.T) ** 2).sum(), [x])
    np.testing.assert_allclose(wz.grad(f)(on_cpu(*x)).numpy(), expected, atol=1e-6)


@ways
def test_a_maximum_is_found_again_bit_for_bit(device, memory):
    def f(x, scale, shift):
        for _ in range(3):
            shift = shift * 1
        return (x * scale + shift).max(axis=-1).sum() + (x * scale).sum() * 0

    x, scale, shift = np.random.default_rng(0).uniform(1, 2, (3, 40, 33)).astype(np.float32)
    given = [wz.array(own, device=device) for own in (x, scale[0], shift[0])]
    values = x * scale[0] + shift[0]
    expected = (values == values.max(axis=-1, keepdims=True)) * scale[0]
    np.testing.assert_array_equal(wz.grad(f, memory=memory)(*given).numpy(), expected)


@ways
def test_a_bad_index_names_its_line_in_a_later_call(memory):
    def f(x, picks):
        return (x * x)[picks].sum()

    gradient, x = wz.grad(f, memory=memory), on_cpu(1.0, 2.0)
    assert gradient(x, on_cpu(1, 1)).tolist() == [0, 8]
    with pytest.raises(IndexError, match="index 2 is out of bounds") as error:
        gradient(x, on_cpu(1, 2))
    assert "f" in [entry.name for entry in error.traceback]


def test_the_fault_of_an_earlier_launch_is_not_lost():
    @wz.kernel
    def overrun(x):
        x[wz.index() + 7] = 0

    gradient, x, picks = wz.grad(lambda x, picks: x[picks].sum()), on_cpu(1.0), on_cpu(0)
    overrun(x, grid=1)
    with pytest.raises(IndexError, match="index 7"):
        gradient(x, picks).tolist()


def test_a_pullback_of_fused_work_has_derivatives():
    def f(x):
        for _ in range(4):
            x = x * x * 0.5
        return x

    pullback = wz.vjp(f, on_cpu(2.0, 2.0))[1]
    assert wz.grad(lambda g: (pullback(g)[0] ** 2).sum())(on_cpu(1.0, 2.0)).tolist() == [512, 1024]


def test_what_a_function_captures_dies_with_it():
    def weighed(weights):
        return lambda x: (x * weights).sum()

    gradient = wz.grad(weighed(weights := on_cpu(1.0, 2.0)))
    assert gradient(weights).tolist() == gradient(weights).tolist() == [1, 2]
    gc.collect()
    alive = weakref.ref(weights)
    del gradient, weights
    assert alive() is None
