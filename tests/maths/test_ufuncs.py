"""Every operator and ufunc, on the edge values of every type, against NumPy."""

import operator as op

import numpy as np
import pytest
from harness import apply
from harness.edge_values import FLOATS, INTEGERS, assert_like_numpy, edges, pairs

import wootz as wz

COMPARISONS = (op.eq, op.ne, op.lt, op.le, op.gt, op.ge)
LOGIC = (np.logical_and, np.logical_or, np.logical_xor)
EXTREMES = (np.minimum, np.maximum, np.fmin, np.fmax)
CLASSES = (np.isnan, np.isinf, np.isfinite, np.signbit, np.logical_not)
ROUNDINGS = (np.floor, np.ceil, np.trunc)


def of_first(*functions):
    """The functions of one operand, to be given two."""

    def adapted(function):
        def first(a, b):
            return function(a)

        first.__name__ = function.__name__
        return first

    return tuple(map(adapted, functions))


def nonzero(b):
    return np.where(b == 0, 1, b)


@pytest.mark.parametrize("name", INTEGERS)
def test_integers_are_numpys(device, name):
    values = edges(getattr(wz, name).dtype)
    functions = (
        *(op.add, op.sub, op.mul, op.and_, op.or_, op.xor, op.lshift, op.rshift, np.gcd, np.lcm),
        *(*COMPARISONS, *LOGIC, *EXTREMES),
        *of_first(op.neg, op.pos, op.invert, abs, np.sign, np.square, np.conjugate, np.real),
        *of_first(np.imag, np.bitwise_count, np.round, *CLASSES, *ROUNDINGS),
        lambda a, b: a // nonzero(b),
        lambda a, b: a % nonzero(b),
        lambda a, b: np.fmod(a, nonzero(b)),
        lambda a, b: np.reciprocal(nonzero(b)),
        lambda a, b: a ** np.maximum(b, 0),
        lambda a, b: a**3 + a // 7 + a % 8 + (a >> 3) + (a << 100),
        lambda a, b: (
            np.clip(a, -1000, 9) + np.clip(a, a_min=2, a_max=None) + np.clip(a, b, 1 << 70)
        ),
    )
    assert_like_numpy(device, functions, *pairs(values, values))


def test_booleans_are_numpys(device):
    values = edges(np.dtype(bool))
    functions = (
        *(op.add, op.mul, op.and_, op.or_, op.xor, op.lshift, op.rshift, op.truediv, np.power),
        *(*COMPARISONS, *LOGIC, *EXTREMES),
        *of_first(op.invert, abs, np.square, np.real, np.sqrt, np.bitwise_count),
        *of_first(*CLASSES, *ROUNDINGS),
        lambda a, b: a // (b | True),
    )
    assert_like_numpy(device, functions, *pairs(values, values))


@pytest.mark.parametrize("name", FLOATS)
def test_exact_float_operations_are_numpys(device, name):
    values = edges(getattr(wz, name).dtype)
    columns = pairs(values, values)
    signed = (
        *(op.add, op.sub, op.mul, op.truediv, op.mod, np.fmod, np.copysign),
        *of_first(op.neg, op.pos, abs, np.fabs, np.square, np.reciprocal, np.sqrt, np.rint),
        *of_first(*ROUNDINGS, *CLASSES),
        lambda a, b: np.modf(a)[0],
        lambda a, b: np.modf(a)[1],
        lambda a, b: np.frexp(a)[0],
        lambda a, b: np.frexp(a)[1],
    )
    assert_like_numpy(device, signed, *columns, signed_zeros=True)
    others = (*COMPARISONS, *LOGIC, *EXTREMES, np.heaviside, np.nextafter, *of_first(np.sign))
    assert_like_numpy(device, others, *columns)


@pytest.mark.parametrize("name", FLOATS)
def test_rounded_float_operations_are_near_numpys(device, name):
    values = edges(getattr(wz, name).dtype)
    functions = (
        *(op.floordiv, *of_first(np.rad2deg, np.deg2rad)),
        lambda a, b: np.logaddexp2(abs(a), b),
        lambda a, b: np.power(a, b.dtype.type(3)),
        lambda a, b: np.power(a, b.dtype.type(-2)),
    )
    assert_like_numpy(device, functions, *pairs(values, values), ulps=4)


@pytest.mark.parametrize("name", ["float16", "float32", "float64"])
def test_ldexp_takes_any_exponent(device, name):
    exponents = np.array([0, 1, -1, 14, -24, 127, -126, 254, 1023, -1074, 2100, 2**40, -(2**40)])
    columns = pairs(edges(getattr(wz, name).dtype), exponents)
    assert_like_numpy(device, (np.ldexp,), *columns, signed_zeros=True)


def test_frexp_and_ldexp_handle_denormals():
    for dtype in (np.float16, np.float32, np.float64):
        x = np.finfo(dtype).smallest_subnormal * np.array([1, 3, -6, 1001], dtype)
        fraction, exponent = apply("cpu", np.frexp, x, dtype=(dtype, np.int32))
        np.testing.assert_array_equal((fraction, exponent), np.frexp(x))
        halved = apply("cpu", np.ldexp, fraction, exponent - 1)
        np.testing.assert_array_equal(halved, np.ldexp(fraction, exponent - 1))


@pytest.mark.parametrize("name", ["float16", "float32", "float64"])
def test_spacing_is_numpys(device, name):
    x = edges(getattr(wz, name).dtype)
    # NumPy gives a negative float16, unlike its other floats, the gap towards zero.
    assert_like_numpy(device, (np.spacing,), x)


@pytest.mark.parametrize("name", ["int8", "uint16", "int32", "uint64"])
def test_functions_of_integers_take_numpys_float_type(device, name):
    values = np.array([1, 2, 3, 10], name)
    functions = (op.truediv, np.float_power, np.hypot, np.ldexp, *of_first(np.sqrt, np.radians))
    functions = functions if name != "uint64" else functions[:3]
    assert_like_numpy(device, functions, *pairs(values, values), ulps=16)


def test_two_small_integers_find_their_float_type_apart(device):
    columns = np.array([3, -5], np.int8), np.array([4, 12], np.uint8)
    assert_like_numpy(device, (np.hypot, np.copysign), *columns, ulps=1)


@pytest.mark.parametrize("name", INTEGERS)
def test_bits_are_counted_in_the_types_own_width(device, name):
    x = edges(getattr(wz, name).dtype)
    width = 8 * x.itemsize
    texts = [format(int(v) % 2**width, f"0{width}b") for v in x]
    expected = [
        [text.count("1") for text in texts],
        [width - len(text.lstrip("0")) for text in texts],
        [width - len(text.rstrip("0")) for text in texts],
    ]

    def counts(v):
        return wz.popcount(v), wz.clz(v), wz.ctz(v)

    np.testing.assert_array_equal(apply(device, counts, x, dtype=(x.dtype,) * 3), expected)
    np.testing.assert_array_equal(counts(x), expected)


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_16_bit_floats_are_rounded_after_each_operation(device, name):
    a, b, c = np.random.default_rng(0).uniform(-4, 4, (3, 200)).astype(getattr(wz, name).dtype)
    functions = (lambda a, b, c: a * b + c, lambda a, b, c: (a + b) - b, lambda a, b, c: a / b * c)
    assert_like_numpy(device, functions, a, b, c)


def test_rounding_to_places_is_numpys(device):
    x = np.array([0.125, 2.5, -1234.567, 15.0, 25.0, 1e-3, np.inf, np.nan], np.float32)
    n = np.array([0, 5, 15, 25, -35, -149, 250, 2**20 + 1], np.int32)
    functions = (
        *(lambda x, n: np.round(x, 2), lambda x, n: np.round(x, -1), lambda x, n: np.round(x, 0)),
        lambda x, n: np.round(np.fmin(x, 9) * (1 - 2j), 1),
        *(lambda x, n: np.round(n, 2), lambda x, n: np.round(n, -1), lambda x, n: np.round(n, -2)),
    )
    assert_like_numpy(device, functions, x, n)


def test_integer_division_floors(device):
    a, b = np.array([-9, 9, -9, -(2**31)], np.int32), np.array([4, -4, -4, -1], np.int32)
    quotients, remainders = apply(device, divmod, a, b, dtype=(np.int32, np.int32))
    assert quotients.tolist() == [-3, -3, 2, -(2**31)]
    assert remainders.tolist() == [3, -3, -1, 0]


def test_oversized_shifts_are_alike_in_whole_vectors_and_the_tail(device):
    @wz.kernel
    def shift(left, right, up, down):
        i = wz.index()
        left[i] <<= up
        right[i] >>= down

    for count in (9, 137):
        left, right = np.full(count, 3, np.int32), np.full(count, -5, np.int32)
        shift(left, right, 33, 40, grid=count, device=device)
        assert (left.tolist(), right.tolist()) == ([0] * count, [-1] * count)


@pytest.mark.parametrize("function", [op.floordiv, op.mod, np.fmod])
def test_integer_division_by_zero_raises(device, function):
    with pytest.raises(ZeroDivisionError, match="by zero"):
        apply(device, function, np.int32([1, 2, 3]), np.int32([1, 0, 1]))


def test_an_integer_to_a_negative_power_raises(device):
    with pytest.raises(ValueError, match="negative integer powers"):
        apply(device, op.pow, np.int32([2, 2]), np.int32([1, -1]))


@pytest.mark.parametrize(
    ("function", "name", "cause"),
    [
        (op.sub, "bool", "`subtract` is not defined for NumPy's booleans"),
        (op.and_, "float32", "`bitwise_and` is not defined for a float32 and a float32"),
        (op.lshift, "float32", "`left_shift` is not defined for a float32 and a float32"),
        (np.gcd, "float32", "`gcd` is not defined for a float32 and a float32"),
        (np.ldexp, "float32", "the exponent must be an integer, not a float32"),
        (op.mod, "complex64", "`remainder` is not defined for a complex64 and a complex64"),
        (np.sin, "float32", "`sin` takes 1 argument but is given 2"),
    ],
)
def test_an_operation_that_a_type_lacks_is_refused(function, name, cause):
    with pytest.raises(wz.CompileError) as caught:
        apply("cpu", function, np.ones(1, name), np.ones(1, name))
    assert caught.value.cause == cause


def test_every_scalar_ufunc_compiles():
    ufuncs = {f for f in vars(np).values() if isinstance(f, np.ufunc) and not f.signature}
    calls = tuple((f, f.nin) for f in sorted(ufuncs - {np.isnat}, key=str))

    def call_each(x):
        return len([function(*[x] * count) for function, count in calls])

    assert apply("cpu", call_each, np.int32([1]))[0] == len(calls) > 80
