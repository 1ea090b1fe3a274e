"""Conversions between floats, and `nextafter`, bit for bit against NumPy and ml_dtypes.

A device that converts in hardware never uses the library, so its routines are also called by name.
"""

import numpy as np
import pytest
from harness import apply, assert_like_cpython
from maths import accuracy

import wootz as wz
from wootz.library import maths

SHORT = pytest.mark.parametrize("short", [wz.float16, wz.bfloat16], ids=str)


def assert_same_floats(found, expected):
    """The same bits, but that one NaN is as good as another."""
    with np.errstate(invalid="ignore"):
        is_nan = np.isnan(expected)
        np.testing.assert_array_equal(np.isnan(found), is_nan)
    bits = f"u{expected.itemsize}"
    np.testing.assert_array_equal(found.view(bits)[~is_nan], expected.view(bits)[~is_nan])


def cast(values, dtype):
    with np.errstate(all="ignore"):
        return values.astype(dtype)


def every(short):
    return np.arange(1 << 16, dtype=np.uint16).view(short)


def neighbours(short):
    """Each finite value that is not negative, and the next, as if the exponent had no limit."""
    values = cast(every(short)[: 1 << 15], np.float64)
    below = values[np.isfinite(values)]
    return below, np.append(below[1:], 2 * below[-1] - below[-2])


@SHORT
def test_every_short_float_widens_exactly(device, short):
    routine = maths.from_short_float
    results = apply(
        device, lambda x: (routine(x), wz.float32(x)), every(short), dtype=(np.float32,) * 2
    )
    for found in results:
        assert_same_floats(found, cast(every(short), np.float32))


@SHORT
def test_float32_narrows_to_the_nearest_short_float_and_ties_go_to_even(device, short):
    def routine(x):
        return maths.to_short_float(x, short.name)

    ties = np.mean(neighbours(short), axis=0).astype(np.float32)
    nans = np.uint32([0x7F800001, 0x7FFFFFFF, 0xFF800001, 0xFFFFFFFF]).view(np.float32)
    x = np.concatenate(
        [
            *(ties, -ties, np.nextafter(ties, 0), -np.nextafter(ties, np.inf), nans),
            accuracy.special_values(np.float32),
            accuracy.any_bits(np.random.default_rng(0), np.float32, 4000),
        ]
    )
    for found in apply(device, lambda x: (routine(x), short(x)), x, dtype=(short, short)):
        assert_same_floats(found, cast(x, short))


@SHORT
def test_float64_narrows_with_one_rounding(device, short):
    """Just beside a tie, rounding to the nearest float32 first would land on the tie."""
    below, above = neighbours(short)
    ties = (below + above) / 2
    extremes = [1e300, -1e-300, np.inf, np.nan, -0.0]
    x = np.concatenate([np.nextafter(ties, 0), -np.nextafter(ties, np.inf), extremes])
    expected = cast(np.concatenate([below, -above, extremes]), short)
    assert_same_floats(apply(device, short, x, dtype=short), expected)


@pytest.mark.parametrize("dtype", [wz.float16, wz.bfloat16, wz.float32], ids=str)
def test_nextafter_takes_one_step(device, dtype):
    for kind in (dtype, *[wz.float64] * (dtype is wz.float32)):
        bits = np.dtype(f"u{kind.itemsize}")
        landmarks = cast(np.array([0, -0.0, 1, -1, np.inf, -np.inf]), kind).view(bits)
        values = np.concatenate([landmarks - 1, landmarks, landmarks + 1]).view(kind)
        x, y = (grid.ravel() for grid in np.meshgrid(values, values))
        with np.errstate(all="ignore"):
            # C gives the second of two equal numbers; NumPy's float16 may give the first.
            expected = np.where(x == y, y, np.nextafter(x, y))
        assert_same_floats(apply(device, wz.nextafter, x, y), expected)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
def test_fields_of_a_word_become_halves(device, dtype):
    def fields(word):
        half = wz.float16
        return (
            *(half(word & 15), half(word >> 20 & 15) - 8, half(word >> 28 & 15) - half(0.5)),
            *(half(word >> 6 & 1023) - 1024, half(word >> 14 & 15), half(word >> 30 & 15)),
            *(half(word >> 16 & 2047), half(wz.uint8(word)) - 200, half(word >> 17) * 3 + 1),
        )

    words = np.random.default_rng(0).integers(0, 1 << 32, 300).astype(dtype)
    assert_like_cpython(device, fields, words, dtype=(np.float16,) * 9)
