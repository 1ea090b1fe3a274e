"""PyTorch's Apple-compiled kernels, which have the integer atomics and fences that MLX's lack."""

import numpy as np
import pytest
from harness.algorithms import normal
from harness.emulator import run

i32, u32, i64 = np.int32, np.uint32, np.int64


def reduce_by_index(kernel, dtype, *scalars):
    """Combine 500 numbers into 7 cells. Gives the result and the inputs of `ufunc.at`."""
    rng = np.random.default_rng(0)
    start, values = (rng.integers(-999, 999, n).astype(dtype) for n in (7, 500))
    index, out = rng.integers(0, 7, 500).astype(i32), start.copy()
    shapes = np.zeros(2 + 4 * 16 + 1, u32)
    shapes[[0, 2, 18, 34, 50, 66]] = 1, 1, 7, 1, 500, 1
    run(kernel, out, index, values, shapes, *scalars, threads=500, group=128)
    return out, (start, index, values)


def test_atomic_sums_of_integers(pytorch):
    out, inputs = reduce_by_index(pytorch.kernel("index_add_int_int"), i32, i32(1))
    np.add.at(*inputs)
    np.testing.assert_array_equal(out, inputs[0])


@pytest.mark.parametrize(("name", "ufunc"), [("amax", np.maximum), ("amin", np.minimum)])
@pytest.mark.parametrize(("type", "dtype"), [("int", i32), ("float", np.float32)])
def test_loops_of_compare_and_exchange(pytorch, name, ufunc, type, dtype):
    out, inputs = reduce_by_index(pytorch.kernel(f"index_reduce_{name}_{type}_int"), dtype)
    ufunc.at(*inputs)
    np.testing.assert_array_equal(out, inputs[0])


@pytest.mark.parametrize(("name", "ufunc"), [("amax", np.maximum), ("amin", np.minimum)])
def test_atomic_extremes_of_64_bits(pytorch, name, ufunc):
    """The kernel orders signed numbers as unsigned ones by flipping their top bit."""
    rng, top = np.random.default_rng(0), np.iinfo(i64).min
    start, values = (rng.integers(-(2**60), 2**60, n) for n in (7, 500))
    index, out, errors = rng.integers(0, 7, 500), start ^ top, np.zeros(4096, u32)
    kernel = pytorch.kernel(f"scatter_{name}_dense_long_long")
    run(kernel, out, values, index, *map(i64, (1, 500, 7, 0)), errors, threads=500, group=128)
    ufunc.at(start, index, values)
    np.testing.assert_array_equal(out ^ top, start)


def test_atomics_in_group_memory(pytorch):
    keys, counts = np.random.default_rng(0).integers(0, 1 << 32, 2000, u32), np.zeros(256, u32)
    kernel = pytorch.kernel("radix_count_uint_8bit")
    run(kernel, keys, counts, np.array([2000, 1, 8, 0], i32), np.False_, threads=512)
    np.testing.assert_array_equal(counts, np.bincount(keys >> 8 & 255, minlength=256))


def test_a_scan_whose_groups_meet_through_fences(pytorch):
    x, tiles = normal(9000), -(-9000 // (16 * 64))
    out, counter, (own, running) = np.zeros_like(x), np.zeros(1, u32), np.full((2, tiles), ~u32(0))
    kernel = pytorch.kernel("cumsum_contig_decoupled_float")
    run(kernel, x, out, counter, own, running, u32(9000), u32(tiles), threads=64 * tiles, group=64)
    np.testing.assert_allclose(out, x.cumsum(dtype=float), atol=2e-4)
