"""Bounds and parameters count as they were given, whatever type the result has."""

import copy
import pickle

import numpy as np
import pytest
from harness.arrays import assert_same, on

import wootz as wz


@pytest.fixture
def rng(device):
    return wz.random.default_rng(3, device)


def wide(array):
    return array.numpy().astype(np.float64)


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [
        (-40000, 40000, wz.float16),
        (np.float16(-40000), np.float16(40000), wz.float16),
        (1000, 1008, wz.float16),
        (-3e38, 3e38, wz.bfloat16),
        (-3e38, 3e38, wz.float32),
        (-1e308, 1e308, wz.float64),
        (np.int8(-100), np.int8(100), wz.float32),
        (np.int8([-100]), [100], wz.float16),
        (np.float64([2]), 5, wz.float32),
    ],
)
def test_uniform_draws_fill_their_range(rng, device, low, high, dtype):
    draws = rng.uniform(low, high, 4000, dtype)
    assert draws.dtype is dtype
    low, high = (np.float64(bound).item() / 2 for bound in (low, high))
    fractions = (wide(draws) / 2 - low) / (high - low)
    assert 0 <= fractions.min() < 0.01 and 0.9 < fractions.max() < 1
    assert abs(fractions.mean() - 0.5) < 0.02


def test_uniform_bounds_on_the_device(rng, device):
    draws = rng.uniform(on(device, np.int8([-100, 0])), np.float64([100, 1]), (2000, 2), wz.float16)
    assert np.allclose(wide(draws).min(0), [-100, 0], atol=0.5)
    assert np.allclose(wide(draws).max(0), [100, 1], rtol=0.01)


def test_uniform_draws_are_never_rounded_out_of_their_range(rng):
    assert set(rng.uniform(1000.2, 1001.4, 500, wz.float16).tolist()) == {1000.5, 1001}
    assert rng.uniform(2, 2, 3).tolist() == [2, 2, 2]


def test_parameters_that_give_no_distribution_are_refused(rng):
    for high in (1e5, np.inf, np.nan, [1, 1e5]):
        with pytest.raises(OverflowError, match="must be finite in float16"):
            rng.uniform(0, high, dtype=wz.float16)
    for scale in (np.float32(-1), [1, -1]):
        with pytest.raises(ValueError, match="cannot be negative"):
            rng.normal(0, scale)


@pytest.mark.parametrize(
    ("loc", "scale", "dtype"), [(-60000, 70000, wz.float16), (-3e38, 3e38, wz.float32)]
)
def test_a_normal_draw_overflows_only_if_it_is_too_large(device, loc, scale, dtype):
    first, second = (wz.random.default_rng(1, device) for _ in range(2))
    expected = wide(first.standard_normal(500, wz.float32)) * scale + loc
    found, fits = wide(second.normal(loc, scale, 500, dtype)), abs(expected / loc) < 1.05
    assert fits.sum() > 100
    assert np.allclose(found[fits], expected[fits], rtol=1e-3, atol=1e-6 * scale)


@pytest.mark.parametrize(
    ("low", "dtype"), [(2**35, wz.int64), (-(2**63), wz.int64), (2**64 - 3, wz.uint64)]
)
def test_integers_far_from_zero(rng, low, dtype):
    assert set(rng.integers(low, low + 3, 100, dtype).tolist()) == {low, low + 1, low + 2}


@pytest.mark.parametrize(
    ("name", "arguments", "dtype"),
    [
        ("linspace", (2**35, 2**35 + 4, 5), "int64"),
        ("linspace", (2**24, 2**24 + 7.5, 6), "int32"),
        ("linspace", (-3e38, 3e38, 5), "float32"),
        ("linspace", (-1e6, 1e6 + 1, 3), "float32"),
        ("linspace", (-60000, 60000, 7), "float16"),
        ("linspace", (-3e38j, 3e38j, 3), "complex64"),
        ("linspace", (0.1, 0.7, 7), "float64"),
        ("arange", (2**35, 2**35 + 3), "int64"),
        ("arange", (2**35, 2**35 + 3), "float64"),
        ("arange", (-3e38, 3e38, 2e38), "float32"),
        ("arange", (-16777217.0, 4e7, 16777218.0), "float32"),
        ("full", (2, 2**35 + 1.0), "int64"),
    ],
)
def test_patterns_are_numpys_doubles_rounded_once(device, name, arguments, dtype):
    exact = getattr(np, name)(*arguments)
    assert_same(getattr(wz, name)(*arguments, dtype=dtype, device=device), exact.astype(dtype))


def test_linspace_beyond_doubles(device):
    for start, dtype in ((2**60 + 1, wz.int64), (2**64 - 9, wz.uint64)):
        found = wz.linspace(start + 7, start, 3, dtype=dtype, device=device)
        assert found.tolist() == [start + 7, start + 3, start]
    found = wz.linspace(-1e308, 1e308, 5, dtype=wz.float64, device=device)
    assert found.tolist() == [-1e308, -5e307, 0, 5e307, 1e308]


def test_a_pattern_can_be_recorded(device):
    total = wz.zeros(3, wz.float32, device=device)
    with wz.record() as steps:
        total += wz.linspace(0, 1, 3, dtype=wz.float32, device=device)
    steps.replay(3)
    assert total.tolist() == [0, 2, 4]


def test_searching_among_integers_of_both_signs(device):
    table = on(device, np.uint64([0, 2**60, 2**60 + 1, 2**60 + 2]))
    assert wz.searchsorted(table, [-1, 2**60 + 1, 2**60 + 2]).tolist() == [0, 2, 3]


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_of_a_generator_goes_on_from_the_same_place(rng, clone):
    rng.random(200)
    twin = clone(rng)
    assert twin.device.name == rng.device.name
    for _ in range(2):
        assert twin.integers(1 << 40, size=3).tolist() == rng.integers(1 << 40, size=3).tolist()
    assert copy.deepcopy(rng).device is rng.device


def test_a_generator_from_an_absent_device_loads_on_the_cpu():
    stored = pickle.dumps(wz.random.default_rng(5, "cpu"), 0).replace(b"Vcpu", b"Vcuda:99")
    assert (
        pickle.loads(stored).random(3).tolist()
        == wz.random.default_rng(5, "cpu").random(3).tolist()
    )
