"""Apple-compiled kernels whose threads work together. The race search is on, and must be quiet."""

import numpy as np
import pytest
from harness.algorithms import normal
from harness.emulator import flags, packed, run
from ml_dtypes import bfloat16

f32, i32, u32, i64, u64 = np.float32, np.int32, np.uint32, np.int64, np.uint64


def integers(low, high, shape, dtype):
    return np.random.default_rng(0).integers(low, high, shape).astype(dtype)


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def reduce_rows(library, name, x, dtype):
    out, (rows, length) = np.zeros(len(x), dtype), x.shape
    kernel = library.kernel(f"all_reduce_{name}{x.dtype.name}")
    run(kernel, x, out, u64(x.size), u64(length), threads=(128, rows), group=128)
    return out


def test_sums_of_floats(each_mlx):
    x = normal(5, 1000)
    np.testing.assert_allclose(reduce_rows(each_mlx, "sum", x, f32), x.sum(1), atol=1e-4)


def test_products_of_floats(mlx):
    x = 1 + normal(3, 700) / 100
    np.testing.assert_allclose(reduce_rows(mlx, "prod", x, f32), x.prod(1), rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, i32, u32, i64, np.float16, f32])
@pytest.mark.parametrize("name", ["min", "max"])
def test_extremes(mlx, name, dtype):
    x = integers(-120, 120, (3, 700), dtype)
    np.testing.assert_array_equal(reduce_rows(mlx, name, x, dtype), getattr(x, name)(1))


@pytest.mark.parametrize("dtype", [i32, u64])
def test_sums_of_integers(mlx, dtype):
    x = integers(0, np.iinfo(dtype).max >> 11, (3, 700), dtype)
    np.testing.assert_array_equal(reduce_rows(mlx, "sum", x, dtype), x.sum(1))


def test_votes(mlx):
    x = np.ones((3, 700), i64)
    x[1, 333] = x[2] = 0
    np.testing.assert_array_equal(reduce_rows(mlx, "and", x, bool), x.all(1))
    np.testing.assert_array_equal(reduce_rows(mlx, "or", x, bool), x.any(1))


def test_argmax(each_mlx):
    x, out = normal(5, 1000), np.zeros(5, u32)
    layout = i32(5), i64(1000), i64(1), u64(1), i64(1), u64(1000)
    run(each_mlx.kernel("argmax_float32"), x, out, *layout, threads=(256, 5), group=256)
    np.testing.assert_array_equal(out, x.argmax(1))


def test_softmax(each_mlx):
    x = normal(7, 1000)
    out = np.zeros_like(x)
    run(each_mlx.kernel("block_softmax_float32"), x, out, i32(1000), threads=7 * 256, group=256)
    np.testing.assert_allclose(out, softmax(x), rtol=1e-5)


def test_root_mean_square_norm(each_mlx):
    x, weights = normal(7, 1000), normal(1000, seed=1)
    out, scalars = np.zeros_like(x), (f32(1e-5), u32(1000), u32(1))
    run(each_mlx.kernel("rmsfloat32"), x, weights, out, *scalars, threads=7 * 256, group=256)
    expected = weights * x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-5)
    np.testing.assert_allclose(out, expected, atol=1e-5)


SCANS = [
    ("sum", np.cumsum, normal(3, 9000)),
    ("sum", np.cumsum, integers(-99, 99, (3, 9000), i32)),
    ("sum", np.cumsum, integers(0, 1 << 40, (3, 9000), u64)),  # Shuffles and fills uint2.
    ("prod", np.cumprod, 1 + normal(3, 9000) / 100),
    ("max", np.maximum.accumulate, normal(3, 9000)),
]


@pytest.mark.parametrize(("name", "function", "x"), SCANS)
def test_scans_along_rows(each_mlx, name, function, x):
    kernel = each_mlx.kernel(f"contig_scan_inclusive_{name}_{x.dtype}_{x.dtype}")
    out = np.zeros_like(x)
    # A smaller group would read, and then discard, group memory that it never wrote.
    run(kernel, x, out, u64(9000), threads=(1024, 3), group=1024)
    error = 2e-3 if x.dtype == f32 else 0
    np.testing.assert_allclose(out, function(x, axis=1), rtol=0, atol=error)


@pytest.mark.parametrize(("name", "function"), [("sum", np.cumsum), ("prod", np.cumprod)])
def test_scans_down_columns(mlx, name, function):
    x = 1 + normal(70, 32) / 100
    kernel = mlx.kernel(f"strided_scan_inclusive_{name}_float32_float32")
    out = np.zeros_like(x)
    run(kernel, x, out, u64(70), i64(32), i64(1), i64(x.size), threads=256)
    np.testing.assert_allclose(out, function(x, axis=0), rtol=1e-5)


def test_sort(each_mlx):
    x = normal(4, 100)
    kernel, out = each_mlx.kernel("c_block_sort_float32_float32_bn32_tn4"), np.zeros_like(x)
    run(kernel, x, out, *map(i32, (100, 1, 1, 100, 100)), threads=(32, 4), group=32)
    np.testing.assert_array_equal(out, np.sort(x))


def test_a_sum_over_half_of_a_simd_group(mlx):
    a, b, out = normal(9001, dtype=bfloat16), normal(9001, seed=1, dtype=bfloat16), np.zeros(1, f32)
    run(mlx.kernel("dot_product_bfloat16_it32_tg512_sg16"), a, b, out, i32(9001), threads=512)
    np.testing.assert_allclose(out, a.astype(float) @ b.astype(float), atol=1e-3)


def test_sums_over_quads(mlx):
    codes, x, out = integers(0, 256, (64, 64), np.uint8), normal(64), np.zeros(64, f32)
    scales, biases = normal(64, 2, seed=1), normal(64, 2, seed=2)
    kernel = mlx.kernel("affine_qmv_quad_float_gs_32_b_8_d_64_batch_0")
    run(kernel, codes, scales, biases, x, out, i32(64), i32(64), threads=32)
    weights = codes * scales.repeat(32, 1) + biases.repeat(32, 1)
    np.testing.assert_allclose(out, weights @ x, atol=2e-3)


def test_rounding_to_a_range_that_the_simd_group_finds(mlx):
    x, codes = normal(4, 32), np.zeros((4, 32), np.uint8)
    scales, biases = np.zeros((2, 4, 1), f32)
    kernel = mlx.kernel("affine_quantize_float_gs_32_b_8_hgs_0")
    run(kernel, x, codes, scales, biases, threads=128)
    np.testing.assert_allclose(np.abs(scales[:, 0]), np.ptp(x, axis=1) / 255, rtol=0.01)
    np.testing.assert_array_equal(codes, np.minimum(np.floor((x - biases) / scales + 0.5), 255))


def test_a_matrix_vector_product_that_asks_what_is_uniform(mlx):
    matrix, x, out = normal(100, 32), normal(100, seed=1), np.zeros(32, f32)
    kernel = mlx.kernel("gemv_t_float32_bm1_bn2_sm8_sn4_tm4_tn1_nc0_axpby0")
    sizes = i32(100), i32(32), i32(32), f32(1), f32(0), i32(1), i32(1), i64(0), i64(0)
    run(kernel, matrix, x, None, out, *sizes, threads=(32 * 4, 2), group=(32, 2))
    np.testing.assert_allclose(out, x @ matrix, atol=1e-4)


@pytest.mark.parametrize(("m", "n", "k"), [(64, 64, 32), (50, 70, 41)])
@pytest.mark.parametrize(("dtype", "error"), [(f32, 1e-4), (np.float16, 0.02), (bfloat16, 0.13)])
def test_matrix_products(each_mlx, dtype, error, m, n, k):
    a, b, out = (
        normal(m, k, dtype=dtype),
        normal(k, n, seed=1, dtype=dtype),
        np.zeros((m, n), dtype),
    )
    constants = {10: 0, 100: 0, 110: 0, 200: m % 32 == 0, 201: n % 32 == 0, 202: k % 16 == 0}
    name = f"steel_gemm_fused_nn_{out.dtype}_{out.dtype}_bm32_bn32_bk16_wm2_wn2"
    across, down = -(-n // 32), -(-m // 32)
    parameters = packed("<8i3q3i4x", m, n, k, k, n, n, across, down, 0, 0, 0, 0, k // 16, 1)
    kernel, threads = each_mlx.kernel(name, flags(constants)), (32 * across, 2 * down, 2)
    run(kernel, a, b, None, out, parameters, threads=threads, group=(32, 2, 2))
    np.testing.assert_allclose(out.astype(float), a.astype(float) @ b.astype(float), atol=error)


def test_attention_which_exchanges_lanes_by_xor(mlx):
    q, k, v = (normal(64, 64, seed=seed) for seed in range(3))
    constants = flags({200: 1, 201: 1, 300: 0, 301: 0, 302: 0, 303: 0}) | {304: bytes(4)}
    name = "steel_attention_float32_bq32_bk32_bd64_bv64_wm4_wn1_maskfloat32"
    sizes = 1, 1, 64, 64, 64, 1, 0.125, 2, 2, 2, 2, 0, 0, 0
    parameters, out = packed("<6if7i12q", *sizes, *[4096, 4096, 64] * 4), np.zeros_like(q)
    run(mlx.kernel(name, constants), q, k, v, out, parameters, threads=(64, 4), group=(32, 4))
    np.testing.assert_allclose(out, softmax(q @ k.T / 8) @ v, atol=1e-5)


def gated_delta(steps):
    """Random inputs to the gated delta rule, then its outputs and its last state."""
    q, k, v = (normal(steps, 24, 128, seed=seed) / 11 for seed in range(3))
    gate, beta = np.random.default_rng(3).uniform(0.5, 1, (2, steps, 24)).astype(f32)
    start = normal(24, 128, 128, seed=4) / 11
    state, outputs = start.astype(float), []
    for t in range(steps):
        state = state * gate[t, :, None, None]
        change = beta[t, :, None] * (v[t] - np.einsum("hvk,hk->hv", state, k[t]))
        state = state + change[:, :, None] * k[t, :, None, :]
        outputs.append(np.einsum("hvk,hk->hv", state, q[t]))
    return (q, k, v, start, gate, beta), np.array(outputs), state


# From its second chunk on, this kernel counts on lanes running in step where a barrier belongs.
@pytest.mark.parametrize(("steps", "races"), [(8, True), (16, False)])
def test_loads_and_stores_of_matrices(each_mlx, steps, races):
    inputs, expected, expected_state = gated_delta(steps)
    out, state = np.zeros(expected.shape, f32), np.zeros(expected_state.shape, f32)
    kernel = each_mlx.kernel("gated_delta_fused_chunk_float_128_128_24_24_8")
    run(kernel, *inputs, out, state, i32(steps), threads=(32, 16, 24), group=(32, 4), races=races)
    np.testing.assert_allclose(out, expected, atol=1e-5)
    np.testing.assert_allclose(state, expected_state, atol=1e-5)


def test_atomic_sums_of_floats(each_mlx):
    (q, k, v, start, gate, beta), _, state = gated_delta(1)
    seed = normal(1, 24, 128, seed=5)
    gradients = [np.zeros_like(x) for x in (q, k, v, gate, beta, start)]
    kernel = each_mlx.kernel("seq_gated_delta_vjp_float_128_128_24_24_1", flags({201: 0}))
    inputs = q, k, v, gate, beta, seed, np.zeros_like(start), start, i32(1)
    run(kernel, *inputs, *gradients, threads=(32, 128, 24), group=(32, 4))
    np.testing.assert_allclose(gradients[0][0], np.einsum("hvk,hv->hk", state, seed[0]), atol=1e-4)
