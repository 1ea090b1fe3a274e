"""Sorting, searching and sets."""

import array_api_strict
import ml_dtypes
import numpy as np
import pytest
from harness.algorithms import assert_like_numpy, assert_same, integers, normal

import wootz as wz

CPU = wz.device("cpu")
SPECIAL = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-3, -1e-3, 1.0, 1.001]


def awkward(*shape, dtype=np.float32):
    """Many ties, and all the values that a sort of bits could misplace."""
    pool = np.concatenate([SPECIAL, normal(20)])
    return pool[integers(len(pool), *shape)].astype(dtype)


@pytest.mark.parametrize("length", [40, 9001])
def test_sorts_are_stable_with_nan_last_in_both_directions(device, length):
    x = awkward(2, length, dtype=np.float16)
    array = wz.asarray(x, device=device)
    for descending, keys in ((False, x), (True, -x)):
        order = np.argsort(keys, kind="stable")
        assert_same(wz.argsort(array, descending=descending), order, device)
        bits = wz.sort(array, descending=descending).numpy().view(np.uint16)
        np.testing.assert_array_equal(bits, np.take_along_axis(x, order, 1).view(np.uint16))


def test_a_row_of_several_of_the_cpus_tiles():
    assert_like_numpy(
        CPU, lambda xp, x: xp.argsort(x, stable=True), integers(9, 140_001, dtype=np.int8)
    )


def test_a_column_that_fits_in_one_tile(device):
    x = integers(1 << 63, 300, 2, dtype=np.int64) * 2
    assert_like_numpy(device, lambda xp, x: xp.sort(x, axis=0), x)


@pytest.mark.parametrize("dtype", [bool, np.uint32, np.float64, np.complex64])
def test_the_order_of_each_kind_of_number(dtype):
    x = (
        awkward(400, dtype=float)
        if np.dtype(dtype).kind in "fc"
        else integers(1 << 40, 400, dtype=int)
    )
    x = x.astype(dtype)
    if dtype is np.complex64:
        x.imag = awkward(400)[::-1]
    assert_like_numpy(CPU, lambda xp, x: xp.argsort(x, stable=True), x)


def test_bfloat16_sorts_as_float32_does():
    x = awkward(30, dtype=ml_dtypes.bfloat16)
    expected = np.argsort(x.astype(np.float32), stable=True)
    assert_same(wz.argsort(wz.asarray(x, device=CPU)), expected, CPU)


def test_the_first_extreme_or_nan_wins(device):
    x = integers(50, 4, 9001, dtype=np.float32)
    x[1, [8000, 700]] = x[2, 0] = np.nan
    x[3] = -np.inf
    assert_like_numpy(device, lambda xp, x: xp.argmax(x, axis=1), x)
    assert_like_numpy(device, lambda xp, x: xp.argmin(x[:, 690:730], axis=0, keepdims=True), x)


def test_nonzero(device):
    x = integers(3, 5, 7, 101) == 0
    x[1], x[2] = True, False
    for part in (x, np.zeros_like(x), x[:0]):
        assert_like_numpy(device, lambda xp, x: xp.nonzero(x), part)


@pytest.mark.parametrize("side", ["left", "right"])
def test_searchsorted(device, side):
    table, wanted = np.sort(awkward(101)), awkward(5, 40)
    for part in (table, table[:0]):
        assert_like_numpy(device, lambda xp, a, b: xp.searchsorted(a, b, side=side), part, wanted)


def test_unique_values_and_where_they_are(device):
    x = awkward(5, 8, dtype=np.float16)
    assert_like_numpy(device, lambda xp, x: xp.unique(x, True, True, True), x)
    assert_like_numpy(device, lambda xp, x: xp.unique_all(x), x)


@pytest.mark.parametrize(
    "expression",
    [
        lambda xp, x: xp.argsort(x, axis=0, descending=True),
        lambda xp, x: xp.argmax(x, keepdims=True),
        lambda xp, x: xp.argmin(x[0, 0]),
        lambda xp, x: xp.searchsorted(x[0, :], x, sorter=xp.argsort(x[0, :])),
        lambda xp, x: xp.unique_counts(x),
        lambda xp, x: xp.unique_inverse(x[0, 0]),
        lambda xp, x: xp.unique_all(x[:0, :]),
    ],
)
def test_the_standards_keywords(expression):
    assert_like_numpy(CPU, expression, integers(5, 4, 6), reference=array_api_strict)


def test_mistakes_are_numpys(device):
    x = wz.zeros((0, 3), wz.float32, device=device)
    with pytest.raises(ValueError, match="argmax of an empty sequence"):
        x.argmax(0)
    with pytest.raises(np.exceptions.AxisError):
        wz.sort(x, axis=2)
    with pytest.raises(ValueError, match="0-d"):
        wz.nonzero(wz.zeros((), wz.bool, device=device))
    with pytest.raises(ValueError, match=r"one axis, but its shape is \(0, 3\)"):
        wz.searchsorted(x, 1.0)
    with pytest.raises(ValueError, match="`side`"):
        wz.searchsorted(x[:, 0], 1.0, side="middle")
