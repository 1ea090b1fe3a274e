"""A tile computes what a NumPy array does."""

import numpy as np
import pytest
from harness.tiles import assert_like_numpy, assert_same, bfloat16, whole_numbers

import wootz as wz

SHAPES = [(5, 7), (16, 64), (70, 3)]


def test_tiles_are_made_from_nothing(device):
    @wz.kernel
    def make(value, out, counts):
        wz.tile.store(out[0], (0, 0), wz.tile.zeros((3, 50), wz.float16))
        wz.tile.store(out[1], (0, 0), wz.tile.full((3, 50), value, wz.int8))
        wz.tile.store(out[2], (0, 0), wz.tile.full((3, 50), value) + wz.tile.ones((3, 1)))
        wz.tile.store(out[3], (0, 0), wz.tile.arange(3)[:, None] * 100 + wz.tile.arange(50))
        assert wz.tile.arange(700).dtype == wz.int32
        wz.tile.store(counts, 0, wz.tile.arange(700))

    out, counts = np.ones((4, 3, 50), np.float32), np.zeros(700, np.int64)
    make(np.float32(-2.5), out, counts, groups=1, device=device)
    assert [np.unique(part).tolist() for part in out[:3]] == [[0], [-2], [-1.5]]
    assert_same(out[3], np.arange(3)[:, None] * 100 + np.arange(50))
    assert_same(counts, np.arange(700))


def test_arithmetic_broadcasts_and_promotes(device):
    shapes = {np.float32: (6, 35), np.float16: (35,), np.int8: (6, 1), np.uint8: (2, 1, 35)}
    assert_like_numpy(
        device,
        [whole_numbers(0, shape, dtype, most=100) for dtype, shape in shapes.items()],
        lambda xp, x, row, column, cube: x * row - column,
        lambda xp, x, row, column, cube: row / 4 + column,
        lambda xp, x, row, column, cube: column * 3 + 100,
        lambda xp, x, row, column, cube: column + cube,
        lambda xp, x, row, column, cube: column // 7 + column % (cube + 1),
        lambda xp, x, row, column, cube: ~cube >> 2 ^ cube << 1,
        lambda xp, x, row, column, cube: (x < row) & ~(column == 3) | (cube > 90),
        lambda xp, x, row, column, cube: xp.where(x > 0, row, -abs(column)),
        lambda xp, x, row, column, cube: xp.maximum(x, column) + xp.minimum(row, 2),
        lambda xp, x, row, column, cube: (x * 1.5).astype(np.int16).astype(np.uint8),
    )


def test_maths_functions_take_tiles(device):
    def gelu(xp, v):
        return 0.5 * v * (1 + xp.tanh(0.7978845608 * (v + 0.044715 * v**3)))

    assert_like_numpy(
        device,
        [np.random.default_rng(0).uniform(-3, 3, (9, 21)).astype(np.float32)],
        gelu,
        lambda xp, x: xp.log(xp.exp(x) + 1) * xp.sqrt(abs(x)),
        lambda xp, x: np.clip(np.floor(x), -1, 1),
        tolerance=2e-6,
    )


def test_a_scalar_function_with_branches_and_loops_maps_over_a_tile(device):
    def steps_to_one(n):
        steps = 0
        while n != 1:
            n = 3 * n + 1 if n % 2 else n // 2
            steps += 1
        return steps

    @wz.kernel
    def collatz(out):
        wz.tile.store(out, 0, wz.map(steps_to_one, wz.tile.arange(150) + 1))

    out = np.zeros(150, np.int32)
    collatz(out, groups=1, device=device)
    assert out.tolist() == [steps_to_one(n) for n in range(1, 151)]


@pytest.mark.parametrize("shape", SHAPES[:2], ids=str)
def test_matrices_are_rearranged(device, shape):
    assert_like_numpy(
        device,
        [np.arange(np.prod(shape), dtype=np.int32).reshape(shape)],
        lambda xp, x: x.T,
        lambda xp, x: x[:5, :5] - 2 * x[:5, :5].T,
        lambda xp, x: x.T.reshape(x.shape) + x,
        lambda xp, x: x.reshape(-1)[3::2],
        lambda xp, x: x[1:, ::-2],
        lambda xp, x: x[-1][None, :] * x[:, 2][:, None],
        lambda xp, x: x[3, -2],
        lambda xp, x: xp.concat([x, x[:2] * 2, x[::-1]]),
        lambda xp, x: xp.concat((x[:, 3:], x[:, :3]), axis=1) - x,
    )


def test_tiles_of_more_axes_are_rearranged(device):
    assert_like_numpy(
        device,
        [np.arange(2 * 3 * 4 * 5, dtype=np.int16).reshape(2, 3, 4, 5)],
        lambda xp, x: x.T,
        lambda xp, x: np.transpose(x, (2, 0, 3, 1)).reshape(8, 15),
        lambda xp, x: x[1, ..., None, 1:4],
        lambda xp, x: np.stack([x[0], x[1] + 1], axis=-1),
        lambda xp, x: np.flip(x, axis=(0, 2)) + x[:, :1, :, :1],
        lambda xp, x: xp.sum(x, axis=(0, 2)),
        lambda xp, x: xp.max(x[::-1], axis=1, keepdims=True) - x,
        lambda xp, x: xp.cumsum(x, axis=2),
    )


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_reductions_and_scans_run_along_each_axis(device, shape):
    assert_like_numpy(
        device,
        [whole_numbers(0, shape, most=9)],
        lambda xp, x: xp.sum(x),
        lambda xp, x: xp.sum(x + 1, axis=0),
        lambda xp, x: x - xp.sum(x, axis=-1, keepdims=True),
        lambda xp, x: xp.min(abs(x) + 1, axis=1),
        lambda xp, x: xp.max(-abs(x) - 1, axis=0, keepdims=True) * x,
        lambda xp, x: xp.argmax(x, axis=1),
        lambda xp, x: xp.cumsum(x, axis=0),
        lambda xp, x: xp.cumsum(x, axis=1),
    )


def test_moments_triangles_and_parts(device):
    assert_like_numpy(
        device,
        [whole_numbers(0, (6, 10), most=9)],
        lambda xp, x: xp.var(x + 1000, axis=1, keepdims=True),
        lambda xp, x: (x + 1j * x[0]).std(ddof=1),
        lambda xp, x: xp.tril(x) - 2 * xp.triu(x, k=2),
        lambda xp, x: xp.split(x, 2, axis=-1)[1] * xp.split(x, [2, 7], axis=1)[1],
        lambda xp, x: xp.linalg.outer(x[0], x[:, 1]),
        tolerance=1e-5,
    )


def test_a_long_row_is_reduced_and_scanned(device):
    assert_like_numpy(
        device,
        [whole_numbers(0, 1000, np.int8, most=127)],
        lambda xp, x: xp.sum(x),
        lambda xp, x: xp.min(x, keepdims=True),
        lambda xp, x: xp.argmax(x),
        lambda xp, x: xp.cumsum(x),
        lambda xp, x: xp.any(x == 127),
        lambda xp, x: xp.all(x > -127),
    )


def test_reductions_have_numpys_types(device):
    dtypes = [np.bool, np.uint8, np.int64, np.complex64]
    flags, small, large, z = (whole_numbers(0, (6, 11), dtype) for dtype in dtypes)
    assert_like_numpy(
        device,
        [flags, small, large << 40, z],
        lambda xp, flags, small, large, z: xp.sum(flags, axis=0),
        lambda xp, flags, small, large, z: xp.max(flags[:2], axis=0),
        lambda xp, flags, small, large, z: xp.prod(small + 1, axis=1),
        lambda xp, flags, small, large, z: xp.min(large + 1, axis=1),
        lambda xp, flags, small, large, z: large.argmin(axis=0, keepdims=True),
        lambda xp, flags, small, large, z: xp.sum(z * z, axis=1),
        lambda xp, flags, small, large, z: z.real[:4].mean(axis=0),
    )


def test_nan_and_infinity_pass_through_reductions(device):
    x = whole_numbers(0, (5, 45))
    x[0, 44], x[1, [3, 20]], x[2], x[3, 7] = np.nan, np.nan, -np.inf, np.inf
    assert_like_numpy(
        device,
        [x.astype(np.float64)],
        lambda xp, x: xp.max(x, axis=1),
        lambda xp, x: xp.min(x, axis=0),
        lambda xp, x: xp.sum(x, axis=1),
        lambda xp, x: xp.argmax(x, axis=1),
        lambda xp, x: xp.cumsum(x, axis=1),
    )


def test_sums_of_short_floats_do_not_stall(device):
    @wz.kernel
    def count(a, b, out):
        ones = wz.tile.load(a, 0, 4096)
        out[0], out[1], out[2] = wz.sum(ones), ones.mean(), wz.sum(wz.tile.load(b, 0, 6000))

    out = np.zeros(3, np.float32)
    count(np.ones(4096, bfloat16), np.ones(6000, np.float16), out, groups=1, device=device)
    assert out.tolist() == [4096, 1, 6000]


def test_an_element_is_read_at_a_position_known_only_at_run_time(device):
    @wz.kernel
    def pick(x, places, elements, rows):
        g, tile = wz.group.index(), wz.tile.load(x, (0, 0), (9, 40))
        elements[g] = tile[places[g, 0], places[g, 1]]
        wz.tile.store(rows[g], 0, tile[places[g, 0]])

    x = np.arange(360, dtype=np.float32).reshape(9, 40)
    places = np.array([(0, 0), (8, 39), (-1, -1), (-9, -40), (4, 33)])
    elements, rows = np.zeros(5, np.float32), np.zeros((5, 40), np.float32)
    pick(x, places, elements, rows, groups=5, device=device)
    assert_same(elements, x[*places.T])
    assert_same(rows, x[places[:, 0]])


def test_a_tile_is_printed_once(device, capsys):
    @wz.kernel
    def show(x):
        print(wz.sum(wz.tile.load(x, 0, 3)), wz.tile.load(x, -1, 3))

    show(np.int32([1, 2, 3]), groups=1, device=device)
    assert capsys.readouterr().out == "6 [0 1 2]\n"
