"""What one thread computes: maths, integers, conversions, and the results that MSL leaves open."""

import numpy as np
import pytest
from harness.emulator import kernel, run
from ml_dtypes import bfloat16

TYPES = {
    **{np.dtype(f"{u}int{n}"): u + name for u in ("", "u") for n, name in
       ((8, "char"), (16, "short"), (32, "int"), (64, "long"))},
    np.dtype("float32"): "float", np.dtype("float16"): "half", np.dtype(bfloat16): "bfloat",
}  # fmt: skip


def evaluate(expressions, *inputs, dtype=None, **options):
    """Each expression of `a`, `b` and `c`, for each element of the inputs."""
    out = np.zeros((len(inputs[0]), len(expressions)), dtype or inputs[0].dtype)
    names = "abc"[: len(inputs)]
    pointers = [f"const device {TYPES[x.dtype]}* {n}s" for n, x in zip(names, inputs, strict=True)]
    body = "".join(f"auto {name} = {name}s[i];" for name in names) + "".join(
        f"out[i * {len(expressions)} + {k}] = {TYPES[out.dtype]}({expression});"
        for k, expression in enumerate(expressions)
    )
    compiled = kernel(", ".join([*pointers, f"device {TYPES[out.dtype]}* out"]), body, **options)
    run(compiled, *inputs, out, threads=len(out), group=min(len(out), 256))
    return out.T


def same_bits(a, b):
    a, b = (np.where(np.isnan(x), np.array(np.nan, x.dtype), x) for x in (a, b))
    np.testing.assert_array_equal(a.view(f"u{a.itemsize}"), b.view(f"u{b.itemsize}"))


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
@np.errstate(all="ignore")
def test_every_16_bit_float_widens_exactly_and_its_neighbourhood_narrows_as_in_numpy(dtype):
    every = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    wide = every.astype(np.float32)
    same_bits(evaluate(["a"], every, dtype=np.float32)[0], wide)
    ties = (wide / 2 + np.roll(wide, 1) / 2).view(np.int32)
    near = np.concatenate([ties - 1, ties, ties + 1]).view(np.float32)
    near = np.r_[near, np.float32([65519.996, 65520, 1e38, 3.4e38, -1e-30])]
    same_bits(evaluate(["a"], near, dtype=dtype)[0], near.astype(dtype))


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_16_bit_floats_are_rounded_after_each_operation(dtype):
    a, b, c = np.random.default_rng(0).uniform(1, 9, (3, 500)).astype(dtype)
    np.testing.assert_array_equal(
        evaluate(["(a + b) * c / a", "-a - b"], a, b, c), [(a + b) * c / a, -a - b]
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_maths_functions_are_rounded_from_the_true_value(dtype):
    a, b, c = inputs = np.random.default_rng(0).uniform(0.1, 0.9, (3, 300)).astype(dtype)
    a, b, c = inputs.astype(float)
    expected = {
        "precise::sqrt(a)": np.sqrt(a),
        "precise::rsqrt(a)": a**-0.5,
        "precise::divide(a, b)": a / b,
        "fma(a, b, -c)": a * b - c,
        "exp10(a)": 10**a,
        "sinpi(a)": np.sin(np.pi * a),
        "powr(a, b)": a**b,
        "fmod(a, b)": np.fmod(a, b),
        "fdim(a, b)": np.maximum(a - b, 0),
        "fract(-a)": 1 - a,
        "copysign(a, b - c)": np.copysign(a, b - c),
        "sign(a - b)": np.sign(a - b),
        "clamp(a, min(b, c), max(b, c))": np.median(inputs, 0),
        "median3(a, b, c)": np.median(inputs, 0),
        "min3(a, b, c)": inputs.min(0),
        "saturate(a + a)": np.minimum(2 * a, 1),
        "mix(a, b, c)": a + (b - a) * c,
        "ldexp(a, -2)": a / 4,
        "(sincos(a, c), c)": np.cos(a),
    }
    results = evaluate(list(expected), *inputs)
    for (expression, value), result in zip(expected.items(), results, strict=True):
        np.testing.assert_array_equal(result, value.astype(dtype), expression)


def test_roundings_differ_at_ties_and_extremes_drop_nan():
    a = np.float32([-2.5, -0.5, 0.5, 1.5, np.nan])
    results = evaluate(["rint(a)", "round(a)", "trunc(a)", "fmax(a, 1.0)", "min(1.0, a)"], a)
    away = np.copysign(np.floor(np.abs(a) + 0.5), a)
    same_bits(results, np.float32([np.rint(a), away, np.trunc(a), np.fmax(a, 1), np.fmin(1, a)]))


def test_fast_functions_fail_where_the_specification_says():
    a, expressions = np.float32([60, -2]), ["tanh(a)", "pow(a, 2.0)", "precise::tanh(a)"]
    np.testing.assert_allclose(evaluate(expressions, a), [np.tanh(a), a * a, np.tanh(a)], 1e-6)
    fast = evaluate(expressions, a, fast_math=True)
    assert np.isnan(fast).tolist() == [[True, False], [False, True], [False, False]]


def test_a_product_fuses_within_a_statement_unless_told_not_to():
    a = np.float32([1 + 2**-12])
    assert evaluate(["a * a - 1"], a)[0, 0] == 2**-11 + 2**-24
    assert evaluate(["a * a - 1"], a, before="#pragma METAL fp contract(off)")[0, 0] == 2**-11


@pytest.mark.parametrize("dtype", [dtype for dtype in TYPES if dtype.kind in "iu"], ids=str)
def test_integer_functions_agree_with_python(dtype):
    limits, width = np.iinfo(dtype), 8 * dtype.itemsize
    inputs = np.random.default_rng(0).integers(limits.min, limits.max, (2, 100), dtype)
    inputs[0, :3] = 0, limits.min, limits.max
    expected = {
        "mulhi(a, b)": lambda a, b: a * b >> width,
        "min(a, b)": min,
        "abs(a)": lambda a, _: abs(a),
        "absdiff(a, b)": lambda a, b: abs(a - b),
        "addsat(a, b)": lambda a, b: min(max(a + b, limits.min), limits.max),
        "popcount(a)": lambda a, _: (a % 2**width).bit_count(),
        "clz(a)": lambda a, _: width - (a % 2**width).bit_length(),
        "ctz(a)": lambda a, _: (a & -a).bit_length() - 1 if a else width,
        "reverse_bits(a)": lambda a, _: int(f"{a % 2**width:0{width}b}"[::-1], 2),
        "a >> b": lambda a, b: a >> b % max(width, 32),
        "a / (b | 2)": lambda a, b: abs(a) // abs(b | 2) * (-1 if (a < 0) != (b < 0) else 1),
    }
    results = evaluate(list(expected), *inputs).view(f"u{dtype.itemsize}").tolist()
    for (expression, function), result in zip(expected.items(), results, strict=True):
        assert result == [function(a, b) % 2**width for a, b in inputs.T.tolist()], expression


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_undefined_integer_results_are_not_the_expected_ones(dtype):
    limits = np.iinfo(dtype)
    a, b = np.array([[limits.max, limits.min, -7, 7], [2, -1, 2, 0]], dtype)
    added, multiplied, divided, remainder = evaluate(["a + b", "a * b", "a / b", "a % b"], a, b)
    assert (added != a + b).tolist() == [True, True, False, False]
    assert (multiplied != a * b).tolist() == [True, True, False, False]
    assert divided[1] != limits.min and divided[2] == -3 and divided[3] not in (0, -1)
    assert remainder[0] == 1 and remainder[2] not in (-1, 1) and remainder[3] not in (0, 7)


def test_unsigned_arithmetic_wraps_and_survives_division_by_zero():
    a, b = np.uint32([[2**32 - 1, 5], [2, 0]])
    total, quotient, lanes = evaluate(["a + b", "a / b + a % b", "(uint2(a) / b).y"], a, b)
    assert (total.tolist(), quotient[0], lanes[0]) == ([1, 5], 2**31, 2**31 - 1)


def test_each_kind_of_cast_converts_between_the_16_bit_floats():
    a = np.float16([1.001, -300.5, 6e4])
    casts = ["bfloat(a)", "(bfloat)a", "static_cast<bfloat>(a)", "bfloat2(half2(a)).y"]
    expected = a.astype(np.float32).astype(bfloat16).astype(np.float16)
    np.testing.assert_array_equal(
        evaluate([*casts, "sizeof(half) - 2 + bfloat(a)"], a), [expected] * 5
    )


def test_a_float_truncates_to_an_integer_and_nan_gives_zero():
    a = np.float32([-1.9, 1.9, np.nan, 2e9])
    assert evaluate(["a"], a, dtype=np.int32)[0].tolist() == [-1, 1, 0, 2_000_000_000]
