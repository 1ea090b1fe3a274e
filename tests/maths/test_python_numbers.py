"""The `math` module and Python's built-in functions of numbers, against CPython."""

import math

import numpy as np
import pytest
from harness import apply, assert_like_cpython
from harness.edge_values import pairs

import wootz as wz


def check(device, function, *columns, rtol=0.0):
    """Compare a function that gives a tuple with CPython's, on Python's own numbers."""
    rows = [function(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]
    real = columns[0].dtype if columns[0].dtype.kind == "f" else np.float32
    dtypes = tuple({bool: np.bool_, int: np.int64, float: real}[type(v)] for v in rows[0])

    def on_weak(*row):
        results = function(*[float(v) if v.dtype.is_float else int(v) for v in row])
        for result in results:
            assert isinstance(result, (bool, int, float))
        return results

    found = apply(device, on_weak, *columns, dtype=dtypes)
    for position, (mine, theirs) in enumerate(zip(found, zip(*rows, strict=True), strict=True)):
        if rtol and mine.dtype.kind == "f":
            np.testing.assert_allclose(mine, theirs, rtol=rtol, err_msg=f"item {position}")
        else:
            np.testing.assert_array_equal(mine, np.array(theirs, mine.dtype), f"item {position}")


@pytest.mark.parametrize("name", ["float32", "float64"])
def test_functions_of_floats_are_cpythons(device, name):
    def everything(x, y):
        return (
            *(math.log(x), math.log(x, y), math.pow(x, y), math.atan2(x, y), math.sqrt(x)),
            *(math.hypot(), math.hypot(-x), math.hypot(x, y, 2), math.dist((x, 1), (-y, 4))),
            *(math.degrees(x), math.radians(x), math.fmod(-x, y), math.remainder(x, y)),
            *(math.fabs(-x), math.copysign(x, -y), math.ldexp(x, int(y)), *math.frexp(x)),
            *(*math.modf(-x), math.floor(-x), math.ceil(x), math.trunc(-x), round(x), int(-x)),
            *(math.isclose(x, y), math.isclose(x, y, rel_tol=0.3), math.isclose(x, y, abs_tol=1)),
            *(math.isnan(x), math.isinf(x), math.isfinite(x), math.prod((x, y)), *divmod(-x, y)),
            *(math.fsum((1e30, x, -1e30, y)), math.asinh(x), math.erf(x), math.gamma(x)),
        )

    values = np.array([0.375, 1.5, 2.5, 3, 10.25], np.dtype(name))
    check(device, everything, *pairs(values, values), rtol=16 * np.finfo(values.dtype).eps)


def test_a_domain_error_is_an_ieee_result(device):
    def outside(zero):
        return (
            *(math.sqrt(zero - 1), math.log(zero), math.log(zero - 1), math.acos(zero + 2)),
            *(math.exp(zero + 1000), math.atanh(zero + 1), math.pow(zero, -1), math.fmod(1, zero)),
            *(math.sqrt(-1), math.log(0), math.exp(1000), math.ldexp(1.0, 5000), 1 / float(zero)),
        )

    nan, inf = math.nan, math.inf
    expected = [nan, -inf, nan, nan, inf, inf, inf, nan, nan, -inf, inf, inf, inf]
    found = apply(device, outside, np.float32([0]), dtype=(np.float32,) * len(expected))
    np.testing.assert_array_equal(np.ravel(found), expected)


def test_infinities_are_close_only_to_themselves(device):
    values = np.float32([1, np.inf, -np.inf, np.nan])
    check(device, lambda a, b: (math.isclose(a, b, rel_tol=2),), *pairs(values, values))


@pytest.mark.parametrize("name", ["float32", "float64"])
def test_ulp_is_that_of_the_type_that_holds_pythons_floats(device, name):
    info = np.finfo(np.dtype(name))
    x = np.array([1, -1.5, 2, info.max, np.inf], info.dtype)
    expected = list(map(math.ulp, x))
    np.testing.assert_array_equal(apply(device, math.ulp, x), expected)


def test_fsum_and_dist_take_arrays(device):
    @wz.kernel
    def measure(x, out):
        out[0], out[1] = math.fsum(x), math.dist(x[1::4], x[3::4])

    x, out = np.tile(np.float32([1e20, 0.1, -1e20, 3]), 25), np.zeros(2, np.float32)
    measure(x, out, grid=1, device=device)
    assert out[0] == np.float32(math.fsum(x))
    assert out[1] == pytest.approx(math.dist(x[1::4], x[3::4]), rel=1e-6)


def test_fsum_raises_where_it_would_be_wrong(device):
    def cancelling(x):
        return math.fsum((1e36 * x, 1e18 * x, x, 1e-18 * x, -1e36 * x, -1e18 * x, -x))

    with pytest.raises(ValueError, match="the terms of `fsum` cancel"):
        apply(device, cancelling, np.float32([1]))


def test_numpys_functions_make_an_int64_of_a_python_int(device):
    def scaled(x):
        n = int(x)
        widened = np.abs(n), np.minimum(n, 150), np.where(n > 5, 3, 2), np.clip(n, 0, 9)
        return tuple(int(k * wz.uint8(x)) for k in (*widened, np.round(n), np.sum((n, n))))

    check(device, scaled, np.uint8([2, 200]))


def test_counting_functions_are_cpythons(device):
    def counts(n, k):
        small = n % 21
        return math.comb(n, k), math.perm(small, k), math.perm(small), math.factorial(small)

    check(device, counts, *pairs(np.array([0, 1, 5, 20, 66]), np.array([0, 1, 2, 20, 33, 67])))


def test_divisors_and_roots_are_cpythons(device):
    def divisors(a, b):
        return (
            math.gcd(a, b),
            math.gcd(a, b, 6),
            math.lcm(a % 9999, b % 777, -4),
            math.isqrt(abs(a)),
        )

    roots = [*np.random.default_rng(1).integers(2, 3037000499, 20).tolist(), 3037000499]
    values = [0, 1, 2, 3, 4, -12, 2**63 - 1, *(r * r + d for r in roots for d in (-1, 0))]
    check(device, divisors, *pairs(np.array(values), np.array([0, 18, -(2**40)])))


def test_pow_with_a_modulus_is_cpythons(device):
    moduli = [1, -1, 7, -7, 2**32 - 5, 2**61 - 1, 2**63 - 25, -(2**63 - 25)]
    bases, exponents = [2, -3, 2**62 + 1], [0, 1, 65537, -1, -5]
    rows = np.array([(b, e, m) for b in bases for e in exponents for m in moduli])
    check(device, lambda b, e, m: (pow(b, e, m),), *rows.T)


def test_round_is_pythons_for_pythons_numbers(device):
    integers = np.array([0, 5, 15, -25, 149, 150, -250, 2**62 + 12345])
    check(
        device,
        lambda n, d: (round(n, d), round(n)),
        *pairs(integers, np.array([3, -1, -2, -18, -30])),
    )
    floats = np.array([0.125, 0.375, 2.675, 0.285, -1.005, 1234.5, 25.0], np.dtype("float64"))
    check(device, lambda x, d: (round(x, d), round(x, 2)), *pairs(floats, np.array([0, 2, -1])))


def test_min_and_max_keep_the_first_unless_another_is_better(device):
    values = np.float32([1, 2, np.nan])
    dtypes = (np.float32,) * 2
    assert_like_cpython(
        device, lambda a, b: (min(a, b), max(a, b)), *pairs(values, values), dtype=dtypes
    )


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda n: math.factorial(n + 21), OverflowError, "does not fit in a 64-bit int"),
        (lambda n: math.comb(n + 68, 34), OverflowError, "does not fit in a 64-bit int"),
        (lambda n: math.isqrt(n - 1), ValueError, "a non-negative integer is needed here, not -1"),
        (lambda n: pow(2, 3, n), ValueError, "cannot be 0"),
        (lambda n: pow(2, -1, n + 4), ValueError, "not invertible"),
        (lambda n: int(1 / n), OverflowError, "cannot convert float inf"),
        (lambda n: math.floor(0 / n), ValueError, "cannot convert float NaN"),
    ],
)
def test_a_function_with_no_integer_to_give_raises(device, function, error, message):
    with pytest.raises(error, match=message):
        apply(device, function, np.int64([0]))


def test_a_function_of_integers_refuses_a_float():
    with pytest.raises(wz.CompileError, match="an integer is needed here, not a float32"):
        apply("cpu", math.factorial, np.float32([3]))


def test_constants_fold_in_double_precision(device):
    def folded(x):
        tiny = (1 + 1e-12) - 1
        huge = math.factorial(25) // 10**20 + 2**100 // 2**98
        return x * (tiny * 1e12), x * (1e300 / 1e299), x * ((math.sqrt(1 + 2e-10) - 1) * 1e10), huge

    assert_like_cpython(device, folded, np.float32([1, 3]), dtype=(np.float32,) * 4)


def test_weak_floats_are_doubles_whatever_the_arguments(device):
    @wz.kernel
    def third(out, n):
        out[0] = (1 / n - 1 / 3) * 2**30 + (1 / n - 0.3333333432674408) * 2**30

    single = np.ones(1, np.float32)
    third(single, 3, grid=1, device=device)
    assert single[0] == np.float32((1 / 3 - 0.3333333432674408) * 2**30)
    double = np.zeros(1)
    third(double, 3, grid=1, device=device)
    assert double[0] == (1 / 3 - 0.3333333432674408) * 2**30
