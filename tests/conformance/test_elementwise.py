"""Apple-compiled kernels in which each thread works alone: maths, conversions and integers."""

import numpy as np
import pytest
from harness.emulator import run
from ml_dtypes import bfloat16

N = 200
UNARY = {
    "Abs": (np.abs, -9, 9),
    "ArcCos": (np.arccos, -1, 1),
    "ArcCosh": (np.arccosh, 1, 9),
    "ArcSin": (np.arcsin, -1, 1),
    "ArcSinh": (np.arcsinh, -9, 9),
    "ArcTan": (np.arctan, -9, 9),
    "ArcTanh": (np.arctanh, -0.9, 0.9),
    "Ceil": (np.ceil, -9, 9),
    "Cos": (np.cos, -9, 9),
    "Cosh": (np.cosh, -9, 9),
    "Exp": (np.exp, -9, 9),
    "Expm1": (np.expm1, -9, 9),  # Through fma and ldexp.
    "Floor": (np.floor, -9, 9),
    "Log": (np.log, 0.1, 9),
    "Log2": (np.log2, 0.1, 9),
    "Log10": (np.log10, 0.1, 9),
    "Round": (np.rint, -9, 9),
    "Rsqrt": (lambda x: 1 / np.sqrt(x), 0.1, 9),
    "Sin": (np.sin, -9, 9),
    "Sinh": (np.sinh, -9, 9),
    "Sqrt": (np.sqrt, 0, 9),
    "Tan": (np.tan, -1.5, 1.5),
    "Tanh": (np.tanh, -60, 60),
}


def sample(dtype, low, high, seed=0):
    return np.random.default_rng(seed).uniform(low, high, N).astype(dtype)


def apply(library, name, dtype, *inputs):
    out = np.zeros(N, dtype)
    run(library.kernel(name), *inputs, out, np.uint32(N), threads=N, group=64)
    return out


def spelled(dtype):
    return "bool_" if dtype is np.bool_ else np.dtype(dtype).name


@pytest.mark.parametrize("name", UNARY)
def test_a_maths_function_agrees_with_numpy(mlx, name):
    function, low, high = UNARY[name]
    x = sample(np.float32, low, high)
    out = apply(mlx, f"v_{name}float32float32", np.float32, x)
    np.testing.assert_allclose(out, function(x.astype(float)), rtol=3e-7)


@pytest.mark.parametrize("name", ["Abs", "Ceil", "Exp", "Floor", "Round", "Sqrt"])
def test_a_maths_function_of_halves_agrees_with_numpy(mlx, name):
    function, low, high = UNARY[name]
    x = sample(np.float16, low, high)
    out = apply(mlx, f"v_{name}float16float16", np.float16, x)
    np.testing.assert_allclose(out, function(x.astype(float)), rtol=1e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, bfloat16])
def test_a_sum_is_rounded_as_numpy_rounds_it(each_mlx, dtype):
    a, b = sample(dtype, -9, 9), sample(dtype, -9, 9, seed=1)
    np.testing.assert_array_equal(apply(each_mlx, f"vv_Add{spelled(dtype)}", dtype, a, b), a + b)


@pytest.mark.parametrize(
    ("name", "function", "low"),
    [
        ("ArcTan2", np.arctan2, -4),
        ("Power", np.power, 0.1),
        ("Remainder", np.remainder, -4),  # Through fmod.
        ("LogAddExp", np.logaddexp, 0.1),  # Through fmin and fmax.
    ],
)
def test_a_maths_function_of_two_arguments_agrees_with_numpy(mlx, name, function, low):
    a, b = sample(np.float32, low, 4), sample(np.float32, low, 4, seed=1)
    out = apply(mlx, f"vv_{name}float32", np.float32, a, b)
    np.testing.assert_allclose(out, function(a.astype(float), b.astype(float)), rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int32, np.uint32, np.int64, np.uint64])
@pytest.mark.parametrize("name", ["Minimum", "Maximum"])
def test_integer_extremes_respect_the_sign(mlx, name, dtype):
    limits = np.iinfo(dtype)
    a, b = np.random.default_rng(0).integers(limits.min, limits.max, (2, N), dtype)
    out = apply(mlx, f"vv_{name}{spelled(dtype)}", dtype, a, b)
    np.testing.assert_array_equal(out, getattr(np, name.lower())(a, b))


def test_integer_magnitudes_and_remainders_agree_with_numpy(mlx):
    a, b = sample(np.int32, -1000, 1000), sample(np.int32, -9, 9, seed=1) | 1
    np.testing.assert_array_equal(apply(mlx, "v_Absint32int32", np.int32, a), np.abs(a))
    np.testing.assert_array_equal(apply(mlx, "vv_Remainderint32", np.int32, a, b), a % b)


@pytest.mark.parametrize(
    ("source", "target", "low", "high"),
    [
        (np.float32, np.int32, -2e9, 2e9),
        (np.float32, np.uint32, 0, 4e9),
        (np.float32, np.int64, -9e18, 9e18),
        (np.float32, np.uint64, 0, 1.8e19),
        (np.float32, np.int8, -128, 127),
        (np.float16, np.uint16, 0, 65000),
        (bfloat16, np.int16, -3e4, 3e4),
        (np.float32, np.bool_, -1, 1),
        (np.bool_, np.float32, 0, 1),
        (np.int8, np.float16, -128, 127),
        (np.uint8, bfloat16, 0, 255),
        (np.int32, np.float32, -2e9, 2e9),
        (np.uint32, np.float32, 0, 4e9),
        (np.int64, np.float32, -9e18, 9e18),
        (np.uint64, np.float32, 0, 1.8e19),
        (np.float32, np.float16, -1e-4, 1e-4),
        (np.float32, bfloat16, -1e9, 1e9),
        (np.float16, bfloat16, -9, 9),
        (bfloat16, np.float16, -9, 9),
    ],
)
def test_a_conversion_agrees_with_numpy(mlx, source, target, low, high):
    x = sample(source, low, high)
    x[0] = 0
    out = apply(mlx, f"v_copy{spelled(source)}{spelled(target)}", target, x)
    between = x.astype(np.float32) if x.dtype.itemsize <= 2 else x
    np.testing.assert_array_equal(out, between.astype(target))


def test_function_constants_choose_the_direction_of_a_rotation(mlx):
    x = np.random.default_rng(0).standard_normal(16).astype(np.float32)
    angles = 3 * 10000.0 ** (-np.arange(8) / 8)
    for forward in (True, False):
        kernel = mlx.kernel("rope_single_float32", {1: bytes([forward]), 2: b"\1"})
        out, base = np.zeros_like(x), np.float32(np.log2(10000))
        scalars = np.int32(3), np.float32(1), np.int64(16), *[None] * 5, base
        run(kernel, x, out, *scalars, threads=8)
        turned = x.view(np.complex64) * np.exp(1j * (angles if forward else -angles))
        np.testing.assert_allclose(out.view(np.complex64), turned, atol=1e-5)
