"""The maths functions against NumPy, CPython and mpmath, over their whole domains."""

import math
import runpy
from pathlib import Path

import numpy as np
import pytest
from harness import apply
from maths import accuracy

import wootz as wz
from wootz import library
from wootz.ir import ops
from wootz.library.maths import coefficients

EXACT = {
    "fmod": (wz.fmod, np.fmod),
    "mod": (lambda x, y: x % y, np.remainder),
    "floordiv": (lambda x, y: x // y, np.floor_divide),
    "remainder": (
        math.remainder,
        np.vectorize(lambda x, y: math.nan if math.isinf(x) or y == 0 else math.remainder(x, y)),
    ),
}


FLOAT_TYPES = np.float32, np.float64


def joined(*tables):
    return [np.concatenate(parts) for parts in zip(*tables, strict=True)]


def is_promised(device, *columns):
    """The rows that are tested: all of them, or on Apple's GPUs those without denormals."""
    is_denormal = [
        (column != 0) & (abs(column) < np.finfo(column.dtype).tiny) for column in columns
    ]
    return ~np.any(is_denormal, axis=0) | (device.name != "metal")


def describe(row, columns, found):
    return f"{[column[row] for column in columns]} gave {found[row]!r}"


def test_every_maths_operation_has_a_routine_and_a_test():
    assert set(ops.MATHS) == {*accuracy.UNARY, *accuracy.BINARY, "fmod", "remainder", "nextafter"}
    assert all(library.find(name).__name__ == name for name in ops.MATHS)


def test_the_committed_coefficients_are_what_the_script_derives():
    script = runpy.run_path(Path(__file__).parents[2] / "scripts/derive_coefficients.py")
    assert script["module_text"]() == Path(coefficients.__file__).read_text()


@pytest.mark.parametrize("name", accuracy.UNARY + accuracy.BINARY)
def test_a_function_is_within_four_ulps_and_has_c99s_special_values(device, name):
    for dtype in FLOAT_TYPES:
        columns = joined(
            accuracy.special_rows(dtype, 1 + (name in accuracy.BINARY)),
            accuracy.samples(name, dtype, 6000 if dtype is np.float32 else 1500),
        )
        found = apply(device, accuracy.in_kernel(name), *columns)
        errors = accuracy.errors(name, columns, found)
        if device.name == "metal":
            with np.errstate(all="ignore"):
                errors[~is_promised(device, *columns, accuracy.true_values(name, columns)[0])] = 0
        assert errors.max() <= 4, describe(errors.argmax(), columns, found)


@pytest.mark.parametrize(
    ("found", "error"), [(np.nextafter(np.float32(2), 3), 1), (np.inf, np.inf), (np.nan, np.inf)]
)
def test_the_measure_sees_a_wrong_result(found, error):
    assert accuracy.errors("exp2", [np.float32([1])], np.float32([found])) == error


def test_the_measure_sees_a_zero_of_the_wrong_sign():
    assert accuracy.errors("sin", [np.float32([-0.0])], np.float32([0.0])) == np.inf


@pytest.mark.parametrize("name", EXACT)
def test_remainders_and_floored_quotients_are_exact(device, name):
    function, reference = EXACT[name]
    rng = np.random.default_rng(1)
    for dtype in FLOAT_TYPES:
        y = (rng.integers(1, 4096, 2000) / rng.choice([-10, 7, 64], 2000)).astype(dtype)
        near_ties = (y * rng.integers(-200, 200, 2000) / 2).astype(dtype)
        columns = joined(
            accuracy.special_rows(dtype, 2),
            [accuracy.any_bits(rng, dtype, 2000) for _ in "xy"],
            [(y * 2 ** rng.uniform(-3, 60, 2000)).astype(dtype), y],
            *([np.nextafter(near_ties, side), y] for side in (0, near_ties, 2 * near_ties)),
        )
        with np.errstate(all="ignore"):
            expected, rest = reference(*columns).astype(dtype), np.fmod(*columns)
        found = apply(device, function, *columns)
        is_same = (found == expected) & (np.signbit(found) == np.signbit(expected))
        is_same |= np.isnan(found) & np.isnan(expected)
        is_same |= ~is_promised(device, *columns, expected, rest)
        assert is_same.all(), describe(is_same.argmin(), columns, found)


@pytest.mark.parametrize(
    ("name", "rows", "results"),
    [
        ("exp", [0, -0.0], [1, 1]),
        ("cos", [0, -0.0, 1e-10], [1, 1, 1]),
        ("cosh", [0, -0.0], [1, 1]),
        ("erfc", [0, -np.inf], [1, 2]),
        ("erf", [7, -np.inf], [1, -1]),
        ("exp2", range(-126, 128), [2.0**n for n in range(-126, 128)]),
        ("log2", [2.0**n for n in range(-126, 128)], range(-126, 128)),
        ("log10", [10**n for n in range(11)], range(11)),
        ("cbrt", [n**3 for n in range(-255, 256)], range(-255, 256)),
        ("gamma", range(1, 15), [math.factorial(n) for n in range(14)]),
    ],
)
def test_whole_results_come_out_exactly(device, name, rows, results):
    for dtype in FLOAT_TYPES:
        found = apply(device, accuracy.in_kernel(name), np.array(rows, dtype))
        assert found.tolist() == list(results)


def test_powers_that_a_float_can_hold_come_out_exactly(device):
    rows = [(x, y) for x in range(-300, 300) for y in range(25) if abs(x**y) < 2**24]
    for dtype in FLOAT_TYPES:
        found = apply(device, wz.pow, *np.array(rows, dtype).T.copy())
        assert found.tolist() == [x**y for x, y in rows]


def test_tanh_of_a_large_number_is_one_with_no_slope(device):
    def value_and_slope(x):
        return wz.tanh(x), 1 - wz.tanh(x) ** 2

    x = np.float32([60, -60, 3e38, -np.inf])
    value, slope = apply(device, value_and_slope, x, dtype=(np.float32, np.float32))
    assert value.tolist() == [1, -1, 1, -1]
    assert slope.tolist() == [0, 0, 0, 0]
