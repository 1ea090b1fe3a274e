"""`@` on each device's matrix hardware. The factors are whole numbers, so answers are exact."""

import math

import numpy as np
import pytest
from harness.tiles import assert_like_numpy, assert_same, bfloat16, large, scattered, whole_numbers

import wootz as wz


def factor(x, row, column, rows, columns, flipped):
    if flipped:
        return wz.tile.load(x, (column, row), (columns, rows)).T
    return wz.tile.load(x, (row, column), (rows, columns))


@wz.kernel
def matmul(a, b, c, shape: wz.Const, flips: wz.Const = "NN"):
    """Where `flips` has a T, that array holds its factor's transpose."""
    (m, n), (BM, BN, BK) = wz.group.index(2), shape
    acc = wz.tile.zeros((BM, BN), wz.int32 if a.dtype == wz.int8 else wz.float32)
    for k in range(0, a.shape[0 if flips[0] == "T" else 1], BK):
        left = factor(a, m * BM, k, BM, BK, flips[0] == "T")
        acc += left @ factor(b, k, n * BN, BK, BN, flips[1] == "T")
    wz.tile.store(c, (m * BM, n * BN), acc)


def aligned(values, device):
    """On the device, with each row at a multiple of 16 bytes, and sevens between the rows."""
    rows, columns = values.shape
    padded = np.full((rows + 1, columns + 16 - columns % 16), 7, values.dtype)
    padded[:rows, :columns] = values
    return wz.asarray(padded, device=device)[:rows, :columns]


def assert_multiplies(
    device, dtype, shape, flips, size, place=aligned, result=np.float32, **launch
):
    (M, N, K), most = size, 127 if dtype is np.int8 else 4
    a, b = whole_numbers(0, (M, K), dtype, most), whole_numbers(1, (K, N), dtype, most)
    factors = [place(x.T if f == "T" else x, device) for x, f in zip((a, b), flips, strict=True)]
    c = place(np.full((M, N), 9, result), device)
    groups = wz.cdiv(M, shape[0]), wz.cdiv(N, shape[1])
    matmul(*factors, c, shape, flips, groups=groups, device=device, **launch)
    expected = (a.astype(np.float64) @ b.astype(np.float64)).astype(result)
    assert_same(np.asarray(c), expected, what=f"at the size {size}")


def ragged(shape, steps):
    """Sizes that tiles cover exactly, that leave an edge on every side, and that fill none."""
    BM, BN, BK = shape
    return [(BM, 2 * BN, steps * BK), (BM + 5, BN + 3, steps * BK - 7), (3, 2, 5)]


def each(*cases, wide=()):
    cases, marked = [*cases, *wide], [*cases, *(large(*case) for case in wide)]
    names = [f"{np.dtype(t).name}-{'x'.join(map(str, shape))}-{flips}" for t, shape, flips in cases]
    return pytest.mark.parametrize(("dtype", "shape", "flips"), marked, ids=names)


@each(
    (np.float16, (64, 64, 32), "NN"),
    (np.float16, (32, 16, 16), "TT"),
    (bfloat16, (32, 32, 16), "NT"),
    (np.float32, (32, 24, 8), "TN"),
    (np.float16, (13, 21, 11), "NN"),
    (np.int8, (16, 16, 32), "NT"),
    (np.float16, (1, 16, 64), "NT"),
    (np.float32, (21, 3, 11), "TN"),
)
def test_a_loop_of_products(device, dtype, shape, flips):
    result = np.int32 if dtype is np.int8 else np.float32
    for size in ragged(shape, 3):
        assert_multiplies(device, dtype, shape, flips, size, result=result)


@each(
    *((np.float16, (128, 128, 64), flips) for flips in ("NN", "NT", "TN", "TT")),
    (np.float16, (128, 256, 64), "NN"),
    (bfloat16, (128, 256, 64), "NT"),
    (bfloat16, (256, 128, 32), "TN"),
    (bfloat16, (64, 64, 32), "TT"),
    (np.float16, (64, 128, 128), "NN"),
    (np.float16, (192, 40, 16), "NT"),
    (np.float16, (64, 72, 48), "NN"),
    (np.float16, (16, 128, 64), "NN"),
    (np.float16, (100, 60, 40), "TN"),
    (np.float32, (128, 64, 16), "NN"),
    (np.int8, (128, 128, 64), "NN"),
)
@pytest.mark.not_emulated
def test_a_long_loop_of_large_products(device, dtype, shape, flips):
    result = np.int32 if dtype is np.int8 else np.float32
    for size in [*ragged(shape, 11), (2 * shape[0], shape[1], shape[2])]:
        assert_multiplies(device, dtype, shape, flips, size, result=result)


def packed(values, device):
    return wz.asarray(np.ascontiguousarray(values), device=device)


def shifted(values, device):
    return aligned(np.pad(values, ((0, 0), (1, 0))), device)[:, 1:]


def column_major(values, device):
    return aligned(values.T, device).T


def strided(values, device):
    return scattered(0, values)


@pytest.mark.parametrize("place", [packed, shifted, column_major, strided])
@pytest.mark.not_emulated
def test_large_factors_lie_anyhow(device, place):
    for size in [(133, 131, 201), (128, 136, 192)]:
        assert_multiplies(device, np.float16, (128, 128, 64), "NN", size, place, np.float16)


def test_small_factors_lie_anyhow(device):
    assert_multiplies(device, np.float16, (16, 16, 16), "NN", (21, 19, 37), strided, bfloat16)


@pytest.mark.parametrize("group_size", [1, 96, 100])
def test_a_product_takes_any_group_size(device, group_size):
    shape = (4, 3, 4) if group_size == 1 else (32, 16, 16)
    assert_multiplies(device, np.float16, shape, "NN", (37, 19, 40), group_size=group_size)


@pytest.mark.parametrize("group_size", [128, 256, 384, 512])
@pytest.mark.not_emulated
def test_a_large_product_takes_any_group_size(device, group_size):
    assert_multiplies(
        device, bfloat16, (128, 128, 64), "NN", (133, 136, 400), group_size=group_size
    )


def test_rows_of_whole_runs_and_ragged_ones_take_turns(device):
    """A repeated launch skips Python, and must still tell which code is for which."""
    a, b = (whole_numbers(seed, (16, 16), np.float16) for seed in (0, 1))
    left, right = (wz.asarray(x, device=device) for x in (a, b))
    c = wz.zeros((16, 16), wz.float32, device=device)
    for depth in 8, 8, 8, 7, 7, 7, 16, 9:
        matmul(left[:, :depth], right[:depth], c, (16, 16, 16), groups=(1, 1))
        assert_same(c.numpy(), a[:, :depth] @ b[:depth])


def test_a_remainder_of_one_element_and_an_empty_axis(device):
    def product(a, b):
        c = np.full((len(a), b.shape[1]), 9, np.float16)
        matmul(a, b, c, (16, 16, 16), groups=(1, 1), device=device)
        return c.tolist()

    assert product(np.ones((5, 17), np.float16), np.ones((17, 3), np.float16)) == [[17] * 3] * 5
    assert product(np.ones((2, 0), np.float16), np.ones((0, 5), np.float16)) == [[0] * 5] * 2


def test_a_vector_product_sums_across_a_loop_or_is_looked_at_within_it(device):
    @wz.kernel
    def both(a, x, sums, peaks):
        total, running, peak = (wz.tile.load(sums, 0, 8),) * 3
        for k in range(0, len(x), 64):
            matrix, vector = wz.tile.load(a, (0, k), (8, 64)), wz.tile.load(x, k, 64)
            total += matrix @ vector
            running += (vector + 1) @ matrix.T
            peak = wz.maximum(peak, running)
        wz.tile.store(sums, 0, total)
        wz.tile.store(peaks, 0, peak)

    a, x, start = whole_numbers(0, (7, 150)), whole_numbers(1, 150), whole_numbers(2, 7)
    sums, peaks = start.copy(), np.zeros_like(start)
    both(a, x, sums, peaks, groups=1, device=device)
    assert_same(sums, start + a @ x)
    assert_same(peaks, start + np.max([a[:, :k] @ (x[:k] + 1) for k in (0, 64, 128, 150)], axis=0))


def _by_halves(packed):
    return wz.concat([packed & 15, packed >> 4], axis=1)


def _by_neighbours(packed):
    return (packed[:, :, None] >> 4 * wz.tile.arange(2) & 15).reshape(16, 64)


@pytest.mark.parametrize(("unpack", "rows"), [(_by_halves, 16), (_by_neighbours, 1)])
def test_weights_are_unpacked_on_the_way_to_a_product(device, unpack, rows):
    @wz.kernel
    def linear(x, packed, out):
        weights = unpack(wz.tile.load(packed, (0, 0), (16, 32))).astype(x.dtype) - 8
        wz.tile.store(out, (0, 0), wz.tile.load(x, (0, 0), (rows, 64)) @ weights.T)

    x, packed = whole_numbers(0, (rows, 64), np.float16), whole_numbers(1, (13, 32), np.uint8, 255)
    nibbles = np.stack([packed & 15, packed >> 4], axis=1 if unpack is _by_halves else 2)
    out = np.zeros((rows, 13), np.float32)
    linear(x, packed, out, groups=1, device=device)
    assert_same(out, x.astype(np.float32) @ (nibbles.reshape(13, 64) - 8.0).T)


def test_products_keep_their_precision(device):
    rng = np.random.default_rng(0)
    fine = rng.integers(2**22, 2**23, (16, 16)).astype(np.float32)
    order = np.eye(16, dtype=np.float32)[rng.permutation(16)]
    assert_like_numpy(
        device,
        [fine, order, whole_numbers(0, (16, 16), np.float16, most=1000)],
        lambda xp, fine, order, short: fine @ order,
        lambda xp, fine, order, short: order @ fine,
        lambda xp, fine, order, short: (
            short @ short if xp is wz else short.astype(np.float32) @ short.astype(np.float32)
        ),
    )


def test_products_take_numpys_shapes_and_types(device):
    assert_like_numpy(
        device,
        [
            whole_numbers(0, (2, 5, 6)),
            whole_numbers(1, (6, 3)),
            whole_numbers(2, (3, 3), np.float64),
        ],
        lambda xp, a, b, c: a @ b,
        lambda xp, a, b, c: a[0] @ b[:, 1],
        lambda xp, a, b, c: a[1, 2] @ a[0, 0],
        lambda xp, a, b, c: a[0, :, :1] @ b[:1].astype(np.float16),
        lambda xp, a, b, c: (b[:3] + 1j * b[3:]) @ (b[3:] - 2j),
        lambda xp, a, b, c: c @ c,
    )


def test_what_pads_a_factor_is_no_part_of_the_product(device):
    """Hardware takes whole blocks. A padding zero plus one, or times NaN, is no longer zero."""
    a, b = whole_numbers(0, (9, 13)), whole_numbers(1, (13, 10))
    b[12, 9], a[8, 0] = np.inf, np.nan
    assert_like_numpy(
        device,
        [a, b],
        lambda xp, a, b: (a + 1) @ (b - 2),
        lambda xp, a, b: xp.max(-abs(a[:8] @ b[:, :9]) - 1, axis=1),
        lambda xp, a, b: (a[:8] @ b[:, :9] + 1) @ (a[:8] @ b[:, :9] + 1).T,
    )


def rounded(xp, x, like):
    """`x` in the type of `like`. NumPy would round a product of those, so it gets float32."""
    return x.astype(like.dtype) if xp is wz else x.astype(like.dtype).astype(np.float32)


@pytest.mark.parametrize("size", [16, large(64), large(128)])
def test_a_product_feeds_every_other_operation(device, size):
    def times(xp, x, y, like):
        return rounded(xp, x, like) @ rounded(xp, y, like)

    a, b = (whole_numbers(seed, (size, size), np.float16, most=2) for seed in (0, 1))
    cases = [
        lambda xp, a, b: times(xp, times(xp, a, b, a), b.T, a),
        lambda xp, a, b: times(xp, a, times(xp, a.T, b, a), a),
        lambda xp, a, b: times(xp, times(xp, a, b, a).T, a + b, a),
        lambda xp, a, b: times(xp, a, b, a) - times(xp, b, a, a).T + a[0],
        lambda xp, a, b: times(xp, a, b, a) - xp.max(times(xp, a, b, a), axis=1, keepdims=True),
        lambda xp, a, b: xp.sum(times(xp, a, b, a), axis=0),
        lambda xp, a, b: xp.cumsum(times(xp, a[:, 8:], b[:-8], a)[1::2], axis=1),
    ]
    for together in [cases] if size == 16 else [[case] for case in cases]:
        assert_like_numpy(device, [a, b], *together)


@pytest.mark.parametrize("block", [16, large(128)])
def test_a_loop_may_fill_skip_scale_and_go_backwards(device, block):
    step = max(block // 2, 16)

    @wz.kernel
    def twisted(a, b, wanted, c, sums):
        acc, total = wz.tile.load(c, (0, 0), (block, block)), wz.tile.zeros(block)
        for k in range(len(wanted) - 1, -1, -1):
            left = wz.tile.load(a, (-3, k * step - 8), (block, step), fill=1)
            if wanted[k]:
                acc = 2 * acc + left @ wz.tile.load(b, (k * step, 0), (step, block))
            total += wz.sum(left.astype(wz.float32), axis=1)
        wz.tile.store(c, (0, 0), acc)
        wz.tile.store(sums, 0, total)

    wanted = np.array([1, 0, 1, 1, 0, 0, 1], bool)
    a, b = (whole_numbers(0, s, np.float16) for s in ((block, 6 * step), (7 * step, block)))
    c, sums = whole_numbers(1, (block, block)), np.zeros(block, np.float32)
    left = np.pad(a.astype(np.float32), ((3, 0), (8, step - 8)), constant_values=1)[:block]
    expected = c.copy()
    for k in np.flatnonzero(wanted)[::-1] * step:
        expected = 2 * expected + left[:, k : k + step] @ b[k : k + step]
    twisted(aligned(a, device), aligned(b, device), wanted, c, sums, groups=1, device=device)
    assert_same(c, expected)
    assert_same(sums, left.sum(axis=1))


@pytest.mark.parametrize("block", [16, large(64)])
def test_a_loop_loads_what_its_last_step_stored(device, block):
    @wz.kernel
    def powers(source, target, order, steps):
        for k in range(steps):
            tile = wz.tile.load(source, (k * block, 0), (block, block))
            moved = tile @ wz.tile.load(order, (0, 0), (block, block))
            wz.tile.store(target, ((k + 1) * block, 0), moved + 1)

    order = np.eye(block, dtype=np.float16)[np.random.default_rng(0).permutation(block)]
    expected = [whole_numbers(0, (block, block), np.float16)]
    for _ in range(6):
        expected.append(expected[-1] @ order + 1)
    x = wz.asarray(np.concat([expected[0]] * 7), device=device)
    powers(x, x, wz.asarray(order, device=device), 6, groups=1)
    assert_same(x.numpy(), np.concat(expected))


@pytest.mark.parametrize("block", [16, large(128)])
def test_groups_share_the_inner_axis_and_take_several_tiles_each(device, block):
    step = max(block // 2, 16)

    @wz.kernel
    def split(a, b, c):
        batch, part = wz.group.index(2)
        for m in range(0, c.shape[1], block):
            acc = wz.tile.zeros((block, block))
            for k in range(part * step, a.shape[2], 3 * step):
                left = wz.tile.load(a[batch], (m, k), (block, step))
                acc += left @ wz.tile.load(b, (batch, k, 0), (step, block))
            wz.tile.atomic_add(c[batch], (m, 0), acc)

    M, K = 2 * block + 3, 7 * step + 8
    a, b = whole_numbers(0, (2, M, K), bfloat16), whole_numbers(1, (2, K, block), bfloat16)
    c = np.zeros((2, M, block), np.float32)
    split(*(wz.asarray(x, device=device) for x in (a, b)), c, groups=(2, 3), device=device)
    assert_same(c, a.astype(np.float32) @ b.astype(np.float32))


@wz.kernel
def attention(q, k, v, out, shape: wz.Const, causal: wz.Const):
    (h, m), (BM, BN, D), length = wz.group.index(2), shape, k.shape[1]
    queries = wz.tile.load(q[h], (m * BM, 0), (BM, D))
    rows, columns = m * BM + wz.tile.arange(BM)[:, None], wz.tile.arange(BN)
    top, total, acc = wz.tile.full((BM, 1), -math.inf, wz.float32), 0.0, wz.tile.zeros((BM, D))
    for n in range(0, min(length, (m + 1) * BM) if causal else length, BN):
        scores = queries @ wz.tile.load(k[h], (n, 0), (BN, D)).T / math.sqrt(D)
        seen = n + columns <= (wz.minimum(rows, length - 1) if causal else length - 1)
        scores = wz.where(seen, scores, -math.inf)
        new_top = wz.maximum(top, wz.max(scores, axis=1, keepdims=True))
        weights, fade = wz.exp(scores - new_top), wz.exp(top - new_top)
        total = total * fade + wz.sum(weights, axis=1, keepdims=True)
        acc = acc * fade + weights.astype(v.dtype) @ wz.tile.load(v[h], (n, 0), (BN, D))
        top = new_top
    wz.tile.store(out[h], (m * BM, 0), acc / total)


@each(
    (np.float16, (32, 16, 16), "causal"),
    (np.float32, (10, 12, 20), "full"),
    wide=[
        (np.float16, (64, 64, 64), "full"),
        (np.float16, (128, 128, 128), "causal"),
        (bfloat16, (128, 64, 64), "causal"),
        (np.float16, (128, 64, 80), "full"),
    ],
)
def test_attention_chains_two_products(device, dtype, shape, flips):
    length, depth = 4 * shape[1] + 5, shape[2]
    given = np.random.default_rng(0).standard_normal((3, 2, length, depth)).astype(dtype)
    q, k, v = given.astype(np.float64)
    weights = np.exp(q @ k.mT / math.sqrt(depth)) * (np.tri(length) if flips == "causal" else 1)
    arrays = [wz.asarray(x, device=device) for x in (*given, np.zeros(q.shape, np.float32))]
    attention(*arrays, shape, flips == "causal", groups=(2, wz.cdiv(length, shape[0])))
    tolerance = {np.float16: 2e-3, bfloat16: 1.6e-2, np.float32: 1e-5}[dtype]
    assert_same(arrays[3].numpy(), weights / weights.sum(-1, keepdims=True) @ v, tolerance)
