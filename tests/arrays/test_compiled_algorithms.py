"""Reductions and scans by the user's function, transforms and factorisations, in compiled code."""

import functools
import itertools
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import wootz as wz

F = np.float32
RNG = np.random.default_rng(15)


@dataclass
class Range:
    low: float
    high: float


def hull(a, b):
    return Range(min(a.low, b.low), max(a.high, b.high))


def composed(p, q):
    """Of two maps `x -> a * x + b`. It does not commute."""
    return p[0] * q[0], p[1] * q[0] + q[1]


def folds(a, b):
    ends = wz.mapreduce(lambda v, w: Range(v, v + w), hull, a, b, axis=0, keepdims=True)
    return (
        wz.reduce(composed, (a, b), 1)[1],
        wz.reduce(composed, (a, b), initial=(1, 0.5))[1],
        wz.scan(composed, (a, b), 1)[1],
        wz.scan(lambda p, q: q if q else p, a),
        ends.high - ends.low,
    )


def folded_in_turn(a, b):
    rows = [list(zip(*pair, strict=True)) for pair in zip(a, b, strict=True)]
    return (
        [functools.reduce(composed, row)[1] for row in rows],
        functools.reduce(composed, itertools.chain(*rows), (1, 0.5))[1],
        [[total[1] for total in itertools.accumulate(row, composed)] for row in rows],
        list(itertools.accumulate(a.flat, lambda p, q: q if q else p)),
        (a + b).max(0, keepdims=True) - a.min(0),
    )


def operands(shape):
    return RNG.integers(-1, 2, shape).astype(np.int8), RNG.integers(9, size=shape, dtype="i2") / F(
        2
    )


@wz.kernel
def fold_values(a, b, outputs, as_tiles: wz.Const):
    values = [wz.tile.load(x, (0, 0), (2, 7)) if as_tiles else wz.load(x, (2, 7)) for x in (a, b)]
    for out, found in zip(outputs, folds(*values), strict=True):
        if as_tiles and out.ndim:
            wz.tile.store(out, (0,) * out.ndim, found)
        else:
            out[...] = found


def fold_in_a_kernel(device, as_tiles):
    a, b = operands((2, 7))
    expected = folded_in_turn(a, b)
    outputs = tuple(np.zeros(np.shape(x), F) for x in expected)
    size = 32 if as_tiles and device != "python" else 1
    fold_values(a, b, outputs, as_tiles, groups=1, group_size=size, device=device)
    for ours, theirs in zip(outputs, expected, strict=True):
        assert_array_equal(ours, theirs)


@pytest.mark.parametrize("as_tiles", [False, True])
def test_folds_of_a_kernels_values(device, as_tiles):
    fold_in_a_kernel(device, as_tiles)


@pytest.mark.parametrize("as_tiles", [False, True])
def test_folds_on_the_python_device(as_tiles):
    fold_in_a_kernel("python", as_tiles)


def test_folds_in_a_host_function():
    compiled = wz.jit(folds)
    for shape in [(3, 2), (5, 37)]:
        a, b = operands(shape)
        for ours, theirs in zip(compiled(a, b), folded_in_turn(a, b), strict=True):
            assert_array_equal(ours, theirs)


def test_an_accumulator_widens_to_hold_what_the_function_gives():
    total = wz.jit(lambda x: wz.reduce(lambda p, q: wz.int32(p) + q, x))
    for size in (1, 300):
        assert total(np.full(size, 100, np.int8)) == 100 * size
    with pytest.raises(ValueError, match="no elements needs `initial`"):
        total(np.zeros(0, np.int8))
    assert wz.jit(lambda x: wz.reduce(max, x, initial=7))(np.zeros(0)) == 7


def factors(a):
    return (
        np.linalg.cholesky(a @ a.mT),
        np.linalg.slogdet(a).logabsdet,
        np.linalg.det(a),
        np.linalg.solve(a, a[0, 0]),
        np.linalg.svdvals(a[:, 1:]),
    )


def test_a_host_function_has_the_library_factor_large_matrices():
    compiled, a = wz.jit(lambda a: factors(a.reshape(2, 40, 40))), RNG.normal(size=(2, 40, 40))
    for ours, theirs in zip(compiled(a), factors(a), strict=True):
        assert_allclose(ours, theirs, 1e-8, 1e-10, strict=True)
    with pytest.raises(np.linalg.LinAlgError, match="not positive definite"):
        compiled(0 * a)


@wz.kernel
def transform_tile(x, N: wz.Const):
    wz.tile.store(x, (0, 0), np.fft.fft(wz.tile.load(x, (0, 0), (2, N))))


@pytest.mark.parametrize(("where", "size"), [("cpu", 18), ("python", 37), ("python", 64)])
def test_a_long_transform_of_a_tile(where, size):
    x = RNG.normal(size=(2, size, 2)).view(complex)[..., 0]
    expected = np.fft.fft(x)
    transform_tile(x, size, groups=1, group_size=1 if where == "python" else None, device=where)
    assert_allclose(x, expected, 1e-12, 1e-12)


def test_a_transform_in_a_parallel_loop():
    @wz.jit
    def by_rows(x, out):
        for i in wz.batch(len(x)):
            out[i] = np.fft.rfft(x[i])

    x, out = RNG.normal(size=(9, 14)), np.zeros((9, 8), complex)
    by_rows(x, out)
    assert_allclose(out, np.fft.rfft(x))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: abs(np.fft.fft(x)).sum(),
        lambda x: np.linalg.norm(x, "nuc"),
        lambda x: np.linalg.cholesky(x @ x.T).sum() + np.linalg.slogdet(x[:, 1:])[1],
    ],
)
def test_derivatives_of_a_threads_matrix(f):
    x, step = RNG.normal(size=(2, 2, 3))
    slope = (wz.grad(f)(wz.mat(*x)) * step).sum()
    assert_allclose(slope, (f(x + 1e-6 * step) - f(x - 1e-6 * step)) / 2e-6, 1e-5)
