"""Loads pad and stores clip, at any offset, for any shape, strides and type."""

import numpy as np
import pytest
from harness.tiles import assert_same, bfloat16, loaded, scattered, store, whole_numbers

import wootz as wz

FAR = [2**31 - 1, 2**32, 2**32 + 1, -(2**31), -(2**32), 2**63 - 1, -(2**63)]

# The type, the tile's shape, the array's shape, and whether the array is contiguous.
LAYOUTS = [
    (np.float32, (16, 32), (40, 72), True),
    (np.float16, (24, 64), (50, 136), True),
    (bfloat16, (7, 9), (20, 23), False),
    (np.int8, (300,), (1000,), True),
    (np.int64, (3, 5, 7), (4, 9, 8), False),
    (np.bool, (2, 3, 1, 5), (3, 4, 2, 7), False),
    (np.complex64, (1, 33), (5, 40), True),
]
each_layout = pytest.mark.parametrize(
    ("dtype", "shape", "size", "contiguous"), LAYOUTS, ids=[np.dtype(c[0]).name for c in LAYOUTS]
)


def offsets_around(seed, shape, size):
    """Inside, on the grid of tiles, over every edge, just outside, and very far outside."""
    rng, shape, size = np.random.default_rng(seed), np.array(shape), np.array(size)
    found = [0 * size, shape, size - shape, size - 1, size, 1 - shape, -shape]
    found += list(rng.integers(1 - shape, size, (12, len(size))))
    found += [np.where(np.arange(len(size)) == k % len(size), far, 0) for k, far in enumerate(FAR)]
    return np.array(found)


@wz.kernel
def through_windows(x, offsets, fill, seen, copies, shape: wz.Const):
    g = wz.group.index()
    offset = tuple([offsets[g, axis] for axis in range(len(shape))])
    tile = wz.tile.load(x, offset, shape, fill=fill)
    wz.tile.store(seen[g], (0,) * len(shape), tile)
    wz.tile.store(copies[g], offset, tile)


@each_layout
def test_a_load_pads_and_a_store_clips(device, dtype, shape, size, contiguous):
    x, offsets = whole_numbers(0, size, dtype, most=100), offsets_around(1, shape, size)
    seen, copies = np.zeros((len(offsets), *shape), dtype), np.ones((len(offsets), *size), dtype)
    if not contiguous:
        x, copies = scattered(2, x), scattered(3, copies)
    fill, expected = np.dtype(dtype).type(111), np.ones_like(copies)
    through_windows(x, offsets, fill, seen, copies, shape, groups=len(offsets), device=device)
    for g, offset in enumerate(offsets):
        tile = loaded(x, offset, shape, fill)
        assert_same(seen[g], tile, what=f"at {offset}")
        store(expected[g], offset, tile)
    assert_same(copies, expected)
    copies[...] = 1
    assert contiguous or (copies.base == 1).all()


@wz.kernel
def doubled(x, out, rows: wz.Const = 8, columns: wz.Const = 24):
    i, j = wz.group.index(2)
    offset = i * rows, j * columns
    wz.tile.store(out, offset, 2 * wz.tile.load(x, offset, (rows, columns)))


def test_a_grid_of_tiles_covers_any_size(device):
    for size in [(1, 1), (8, 24), (9, 25), (16, 48), (7, 100), (33, 2)]:
        x, out = whole_numbers(0, size), np.zeros(size, np.float32)
        doubled(x, out, groups=(wz.cdiv(size[0], 8) + 1, wz.cdiv(size[1], 24)), device=device)
        assert_same(out, 2 * x)


def test_an_array_may_be_empty_repeated_or_its_own_target(device):
    out = np.ones((8, 24), np.float32)
    doubled(np.zeros((0, 5), np.float32), out, groups=(1, 1), device=device)
    assert not out.any()
    row = whole_numbers(0, 24)
    doubled(np.broadcast_to(row, (8, 24)), out, groups=(1, 1), device=device)
    doubled(out, out, groups=(1, 1), device=device)
    assert (out == 4 * row).all()


def test_a_store_converts(device):
    @wz.kernel
    def convert(x, outputs):
        for out in outputs:
            wz.tile.store(out, 0, wz.tile.load(x, 0, 50))

    x = np.random.default_rng(0).uniform(-100, 100, 50).astype(np.float32)
    x[7] = 0
    dtypes = [np.float16, bfloat16, np.int8, np.int64, np.bool, np.complex64, np.float64]
    outputs = tuple(np.zeros(50, t) for t in dtypes)
    convert(x, outputs, groups=1, device=device)
    for out in outputs:
        assert_same(out, x.astype(out.dtype))


TABLE = np.arange(30, dtype=np.int32).reshape(5, 6) ** 2


def test_tiles_come_from_views_and_constants(device):
    @wz.kernel
    def pick(x, b, out):
        wz.tile.store(out[0], (0, 0), wz.tile.load(x[b], (-1, 2), (4, 6)))
        wz.tile.store(out[1], (0, 0), wz.tile.load(x[1, 1:3, ::-2], (0, 0), (4, 6), fill=-1))
        wz.tile.store(out[2], (0, 0), wz.tile.load(x[:, b, :].T, (3, 0), (4, 6)))
        wz.tile.store(out, (3, 0, 0), wz.tile.load(x, (b, 2, 1), (4, 6)))
        wz.tile.store(out[4, 1:, ::2], (0, 0), wz.tile.load(TABLE, (b, 4), (4, 6)))

    x, out = np.arange(3 * 5 * 7, dtype=np.int32).reshape(3, 5, 7), np.zeros((5, 4, 6), np.int32)
    pick(x, 2, out, groups=1, device=device)
    assert_same(out[0], loaded(x[2], (-1, 2), (4, 6)))
    assert_same(out[1], loaded(x[1, 1:3, ::-2], (0, 0), (4, 6), -1))
    assert_same(out[2], loaded(x[:, 2].T, (3, 0), (4, 6)))
    assert_same(out[3], loaded(x[2], (2, 1), (4, 6)))
    expected = np.zeros((4, 6), np.int32)
    store(expected[1:, ::2], (0, 0), loaded(TABLE, (2, 4), (4, 6)))
    assert_same(out[4], expected)


def test_atomic_adds_overlap_clip_and_count_each_element_once(device):
    @wz.kernel
    def accumulate(x, offsets, totals, row_totals, counts):
        g = wz.group.index()
        offset, tile = (offsets[g, 0], offsets[g, 1]), wz.tile.load(x[g], (0, 0), (5, 12))
        for total in totals:
            wz.tile.atomic_add(total, offset, tile)
        wz.tile.atomic_add(row_totals, 0, wz.sum(tile, axis=1))
        wz.tile.atomic_add(counts, -1, wz.tile.ones(3, wz.int32))

    offsets = offsets_around(0, (5, 12), (9, 20))
    x, expected = whole_numbers(1, (len(offsets), 5, 12)), np.ones((9, 20), np.float32)
    totals = expected.copy(), expected.astype(np.int32)
    row_totals, counts = np.zeros(5, np.float32), np.zeros(4, np.uint32)
    accumulate(x, offsets, totals, row_totals, counts, groups=len(x), device=device)
    for tile, offset in zip(x, offsets, strict=True):
        store(expected, offset, loaded(expected, offset, tile.shape) + tile)
    for total in totals:
        assert_same(total, expected)
    assert_same(row_totals, x.sum(axis=(0, 2)))
    assert counts.tolist() == [len(x), len(x), 0, 0]


def test_a_gather_fills_where_an_index_is_outside(device):
    @wz.kernel
    def pick(x, rows, columns, flat, crossed, of_one_row):
        i, j = wz.tile.load(rows, 0, 9), wz.tile.load(columns, 0, 40)
        wz.tile.store(flat, 0, wz.tile.gather(x[2], j))
        wz.tile.store(crossed, (0, 0), wz.tile.gather(x, (i[:, None], j), fill=-7))
        wz.tile.store(of_one_row, 0, wz.tile.gather(x, (rows[1], j), fill=j))

    x = scattered(0, whole_numbers(0, (6, 30), most=99))
    rows = np.array([0, 5, -1, 6, 3, 3, 2**32, -(2**63), 1])
    columns = np.random.default_rng(0).integers(-3, 34, 40).astype(np.int32)
    outputs = [np.zeros(shape, np.float32) for shape in (40, (9, 40), 40)]
    pick(x, rows, columns, *outputs, groups=1, device=device)
    has_row, has_column = (rows >= 0) & (rows < 6), (columns >= 0) & (columns < 30)
    found = x[rows[:, None] % 6, columns % 30]
    assert_same(outputs[0], np.where(has_column, x[2, columns % 30], 0))
    assert_same(outputs[1], np.where(has_row[:, None] & has_column, found, -7))
    assert_same(outputs[2], np.where(has_column, found[1], columns))


def test_a_scatter_drops_what_is_outside(device):
    @wz.kernel
    def place(x, rows, columns, out, marks):
        i, j = wz.tile.load(rows, 0, 7), wz.tile.load(columns, 0, 50)
        wz.tile.scatter(out, (i[:, None], j), wz.tile.load(x, (0, 0), (7, 50)))
        wz.tile.scatter(marks, j // 4, 1)

    x, rng = whole_numbers(0, (7, 50)), np.random.default_rng(0)
    rows, columns = rng.permutation(7) - 1, (rng.permutation(50) - 5).astype(np.int8)
    out, marks = np.zeros((5, 40), np.float16), np.zeros(14, np.uint8)
    place(x, rows, columns, out, marks, groups=1, device=device)
    assert_same(out, x[np.argsort(rows)[1:6, None], np.argsort(columns)[5:45]])
    assert marks.tolist() == [1] * 12 + [0] * 2


def test_of_equal_indices_one_wins_in_a_race(device):
    @wz.kernel
    def collide(out):
        k = wz.tile.arange(200)
        wz.tile.scatter(out, k % 3, k)

    out = np.full(4, -1, np.int32)
    if device.name == "emulator":
        with pytest.raises(wz.RaceError, match=r"wz\.tile\.scatter"):
            collide(out, groups=1, device=device)
        return
    collide(out, groups=1, device=device)
    assert (out[:3] % 3).tolist() == [0, 1, 2]
    assert out[:3].min() >= 0 > out[3]


def test_a_group_sees_its_own_stores_in_order(device):
    @wz.kernel
    def shuffle(x, scratch):
        before = wz.tile.load(x, (0, 0), (20, 20))
        wz.tile.store(x, (0, 0), before.T)
        wz.tile.store(scratch, (0, 0), wz.tile.load(x, (1, 3), (20, 20)))
        wz.tile.store(scratch, (5, 5), wz.tile.full((3, 4), 9.0))
        wz.tile.store(x, (0, 1), wz.tile.load(scratch, (0, 0), (20, 20)) + before)

    x, scratch = whole_numbers(0, (20, 20)), np.zeros((20, 20), np.float32)
    expected, held = x.T.copy(), loaded(x.T, (1, 3), (20, 20))
    held[5:8, 5:9] = 9
    store(expected, (0, 1), held + x)
    shuffle(x, scratch, groups=1, device=device)
    assert_same(x, expected)
