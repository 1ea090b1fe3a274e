"""The reductions that have names, and running sums."""

import array_api_strict
import ml_dtypes
import numpy as np
import pytest
from harness.algorithms import assert_like_numpy, assert_same, integers, normal

import wootz as wz

CPU = wz.device("cpu")


def test_sums_at_every_boundary_of_tile_and_chunk(device):
    x = integers(100, 70_001, dtype=np.float32)
    array = wz.asarray(x, device=device)
    for size in (1, 7, 31, 32, 33, 64, 257, 511, 513, 4096, 4097, 8191, 8193, 32768, 32769, 70_001):
        assert array[:size].sum().item() == x[:size].sum(dtype=float)


def test_running_sums_at_every_boundary_of_tile_and_chunk(device):
    x = integers(100, 70_001, dtype=np.float32)
    for size in (1, 9, 63, 64, 513, 8193, 16384, 16385, 70_001):
        assert_like_numpy(device, lambda xp, x: xp.cumsum(x), x[:size])


@pytest.mark.parametrize(
    "expression",
    [
        lambda xp, x: xp.sum(x, axis=0),
        lambda xp, x: xp.sum(xp.permute_dims(x, (2, 0, 1))),
        lambda xp, x: xp.sum(x[::-2, :, 17:], axis=(0, -1), keepdims=True),
        lambda xp, x: xp.cumulative_sum(x, axis=0, include_initial=True),
    ],
)
def test_any_axes_of_any_layout(device, expression):
    assert_like_numpy(device, expression, integers(100, 300, 3, 21, dtype=np.float32))


def test_totals_of_short_floats_do_not_stall(device):
    ones = wz.ones(4096, wz.bfloat16, device=device)
    assert (ones.sum().dtype, ones.sum().item(), ones.mean().item()) == (wz.bfloat16, 4096, 1)
    assert wz.ones(6000, wz.float16, device=device).sum().item() == 6000


def test_running_sums_of_short_floats_do_not_stall():
    assert_same(wz.ones(6000, wz.float16, device=CPU).cumsum(), np.float16(range(1, 6001)), CPU)


def test_a_long_sum_is_as_accurate_as_a_pairwise_one(device):
    x = np.full(1 << 20, 0.1, np.float32)
    exact = x.sum(dtype=float)
    assert abs(np.cumsum(x)[-1] - exact) > 1e-3 * exact
    assert abs(wz.asarray(x, device=device).sum().item() - exact) < 2e-7 * exact


def test_running_sums_of_integers_are_exact(device):
    size = 300_001 if device.name == "cuda" else 50  # Only CUDA scans wide numbers another way.
    assert_like_numpy(device, lambda xp, x: xp.cumsum(x, 1), integers(1 << 31, 2, size))


def test_a_large_mean_does_not_spoil_the_variance(device):
    x = normal(3, 20) + 4000
    found = wz.std(wz.asarray(x, device=device), axis=1, correction=1)
    np.testing.assert_allclose(found.numpy(), x.astype(float).std(1, ddof=1), rtol=1e-5)


def test_empty_arrays(device):
    x = np.zeros((0, 3), np.float32)
    assert_like_numpy(device, lambda xp, x: (x.sum(0), x.max(1), x.cumsum(0), x.all()), x)
    array = wz.asarray(x, device=device)
    assert np.isnan(array.mean().item())
    with pytest.raises(ValueError, match="zero-size array to reduction operation min"):
        array.min(0)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("sum", bool),
        ("sum", np.uint8),
        ("prod", np.int8),
        ("max", np.complex128),
        ("mean", np.int16),
        ("var", np.complex64),
        ("any", np.complex64),
        ("count_nonzero", np.float64),
        ("cumprod", np.uint8),
    ],
)
def test_types_are_numpys(name, dtype):
    x = integers(4, 3, 5, dtype=dtype) + (
        normal(3, 5, dtype=dtype) if "complex" in str(dtype) else False
    )
    assert_like_numpy(CPU, lambda xp, x: getattr(xp, name)(x, axis=1), x, tolerance=1e-6)


@pytest.mark.parametrize(
    "expression",
    [
        lambda xp, x: xp.sum(x, axis=(), dtype=xp.int8),
        lambda xp, x: xp.min(x[0, 0]),
        lambda xp, x: xp.var(x, correction=0.5, keepdims=True),
        lambda xp, x: xp.cumulative_prod(x[0, :0], include_initial=True),
        lambda xp, x: xp.diff(x, axis=0, n=2, prepend=x[:1, :], append=x),
        lambda xp, x: xp.diff(x, n=9),
    ],
)
def test_the_standards_keywords(expression):
    x = 9 * normal(3, 4, dtype=float)
    assert_like_numpy(CPU, expression, x, tolerance=1e-12, reference=array_api_strict)


def test_numpys_keywords():
    x = normal(3, 4)
    assert_like_numpy(CPU, lambda xp, x: (x.max(1, initial=0.5), xp.diff(x > 0, prepend=True)), x)
    out = wz.zeros(3, wz.float64, device=CPU)
    assert wz.asarray(x, device=CPU).max(1, out=out) is out
    assert_same(out, x.max(1).astype(float), CPU)
    with pytest.raises(ValueError, match=r"shape \(4,\) cannot be stored in \(3,\)"):
        wz.asarray(x, device=CPU).max(0, out=out)
    with pytest.raises(ValueError, match="`axis` must be given"):
        wz.cumulative_sum(wz.asarray(x, device=CPU))


def test_numpys_arrays_stay_numpys():
    assert wz.sum(np.ones((4096, 2), ml_dtypes.bfloat16), axis=(0, 1)) == 8192
