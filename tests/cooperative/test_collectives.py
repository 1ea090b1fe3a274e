"""What a group or a SIMD-group computes together, against NumPy."""

import math
from dataclasses import dataclass

import numpy as np
import pytest

import wootz as wz

NARROW = [wz.int8, wz.uint16, wz.int32, wz.uint32, wz.float16, wz.bfloat16, wz.float32]
WIDE = [wz.int64, wz.uint64]


ALL_TYPES = [*NARROW, *WIDE, wz.float64]


def samples(dtype, shape, seed=0):
    """Integers over their whole range, and floats that add exactly."""
    rng = np.random.default_rng(seed)
    if dtype.is_float:
        return rng.integers(-9, 10, shape).astype(dtype.dtype)
    return rng.integers(*dtype.limits, shape, dtype=dtype.dtype, endpoint=True)


def totals(x):
    """The sum, minimum, maximum and running sum along the last axis, for every element."""
    wide = x if x.dtype.kind in "iu" else x.astype(np.float64)
    running = np.cumsum(wide, -1, dtype=wide.dtype)
    each = running[..., -1:], wide.min(-1, keepdims=True), wide.max(-1, keepdims=True), running
    return np.stack(np.broadcast_arrays(*each), -1).astype(x.dtype)


def assert_same(found, expected):
    if found.dtype.kind not in "iub":
        found, expected = found.astype(np.complex128), np.asarray(expected).astype(np.complex128)
    np.testing.assert_array_equal(found, expected)


@wz.kernel
def collect(scope: wz.Const, inputs, outputs):
    i = wz.index()
    for x, out in zip(inputs, outputs):  # noqa: B905
        out[i, 0] = scope.sum(x[i])
        out[i, 1] = scope.min(x[i])
        out[i, 2] = scope.max(x[i])
        out[i, 3] = scope.cumsum(x[i])


def collected(device, scope, inputs, size):
    outputs = tuple(np.zeros((x.size, 4), x.dtype) for x in inputs)
    flat = tuple(x.ravel() for x in inputs)
    collect(scope, flat, outputs, grid=inputs[0].size, group_size=size, device=device)
    return [out.reshape(*x.shape, 4) for x, out in zip(inputs, outputs, strict=True)]


@pytest.mark.parametrize("scope", [wz.group, wz.simd], ids=["group", "simd"])
def test_reductions_and_scans_take_every_type(device, scope):
    shape = (2, 64) if scope is wz.group else (4, 32)
    inputs = [samples(dtype, shape) for dtype in ALL_TYPES]
    for x, found in zip(inputs, collected(device, scope, inputs, 64), strict=True):
        assert_same(found, totals(x))


@pytest.mark.parametrize("size", [1, 7, 32, 33, 100, 288, 1000, 1024])
def test_a_group_may_have_any_size(device, size):
    inputs = [samples(wz.float32, (3, size)), samples(wz.int64, (3, size))]
    for x, found in zip(inputs, collected(device, wz.group, inputs, size), strict=True):
        assert_same(found, totals(x))


def test_the_last_simd_group_may_be_short(device):
    inputs = [samples(wz.float32, (2, 45)), samples(wz.int64, (2, 45))]
    for x, found in zip(inputs, collected(device, wz.simd, inputs, 45), strict=True):
        assert_same(found, np.concatenate([totals(x[:, :32]), totals(x[:, 32:])], 1))


def test_a_lane_with_none_above_it_keeps_its_own_value(device):
    @wz.kernel
    def shift(x):
        x[wz.index()] = wz.simd.shuffle_down(x[wz.index()], 4)

    x = np.arange(45, dtype=np.int32)
    shift(x, groups=1, group_size=45, device=device)
    assert x.tolist() == [*range(4, 32), *range(28, 32), *range(36, 45), *range(41, 45)]


@pytest.mark.parametrize("scope", [wz.group, wz.simd], ids=["group", "simd"])
def test_nan_and_infinity_propagate(device, scope):
    size = 320 if scope is wz.group else 32
    x = samples(wz.float32, (5, size))
    x[0, 0] = x[1, 17] = x[2, -1] = np.nan
    x[3], x[4, 5] = -np.inf, np.inf
    inputs = [x, x.astype(np.float16)]
    for x, found in zip(inputs, collected(device, scope, inputs, size), strict=True):
        np.testing.assert_array_equal(found, totals(x))


def test_low_precision_sums_do_not_stall(device):
    @wz.kernel
    def total(x, out):
        out[0] = wz.group.sum(x[wz.index()])

    x = np.ones(1024, wz.bfloat16.dtype)
    x[0] = 1024
    out = np.zeros(1, np.float32)
    total(x, out, groups=1, group_size=1024, device=device)
    assert out[0] == 2048


@pytest.mark.parametrize("size", [5, 40, 320, 330])
def test_booleans_are_voted_on_and_counted(device, size):
    @wz.kernel
    def vote(x, out):
        i = wz.index()
        g, v = wz.group, x[i]
        out[i] = wz.vec(g.any(v), g.all(v), g.max(v), g.min(v), g.sum(v), g.cumsum(v))

    x = np.zeros((4, size), bool)
    x[1], x[2, -1], x[3, :-1] = True, True, True
    out = np.zeros((x.size, 6), np.int64)
    vote(x.ravel(), out, groups=4, group_size=size, device=device)
    each = [f(x, axis=1, keepdims=True) for f in (np.any, np.all, np.max, np.min, np.sum)]
    assert_same(out.reshape(4, size, 6), np.stack(np.broadcast_arrays(*each, x.cumsum(1)), -1))


def test_vectors_tuples_and_complex_numbers_go_part_by_part(device):
    @wz.kernel
    def parts(x, z, sums, least, moved, z_out):
        i = wz.index()
        v = wz.load(x[i], 3)
        sums[i] = wz.group.sum(v)
        least[i, 0], least[i, 1] = wz.simd.min((x[i, 0], wz.int32(x[i, 1])))
        moved[i] = wz.simd.shuffle_xor(v, 1) + wz.group.broadcast(v, 40)
        z_out[i] = wz.group.sum(z[i]) + wz.simd.shuffle(z[i], 3)

    x = samples(wz.float32, (64, 3))
    z = (x[:, 0] + 1j * x[:, 1]).astype(np.complex64)
    sums, least, moved, z_out = np.zeros_like(x), np.zeros((64, 2), np.float32), 0 * x, 0 * z
    parts(x, z, sums, least, moved, z_out, groups=1, group_size=64, device=device)
    assert_same(sums, np.tile(x.sum(0), (64, 1)))
    assert_same(least, x[:, :2].reshape(2, 32, 2).min(1).repeat(32, 0))
    assert_same(moved, x[np.arange(64) ^ 1] + x[40])
    assert_same(z_out, z.sum() + z[[3, 35]].repeat(32))


@dataclass
class Candidate:
    score: float
    place: int


def test_a_dataclass_is_shuffled_field_by_field(device):
    @wz.kernel
    def argmax(x, out):
        best = Candidate(x[wz.index()], wz.index())
        for mask in (1, 2, 4, 8, 16):
            other = wz.simd.shuffle_xor(best, mask)
            if other.score > best.score:
                best.score, best.place = other.score, other.place
        out[wz.index()] = best.place

    x, out = np.random.default_rng(0).permutation(32).astype(np.float32), np.zeros(32, np.int32)
    argmax(x, out, groups=1, group_size=32, device=device)
    assert (out == x.argmax()).all()


def test_shuffles_and_broadcasts_move_every_type(device):
    @wz.kernel
    def move(inputs, outputs, by):
        i = wz.index()
        for x, out in zip(inputs, outputs):  # noqa: B905
            out[i, 0] = wz.simd.shuffle(x[i], 7 * i + by)
            out[i, 1] = wz.simd.shuffle(x[i], by)
            out[i, 2] = wz.simd.shuffle_up(x[i], by)
            out[i, 3] = wz.simd.shuffle_down(x[i], by)
            out[i, 4] = wz.simd.shuffle_xor(x[i], by)
            out[i, 5] = wz.group.broadcast(x[i], -by)

    inputs = (*(samples(dtype, 128) for dtype in ALL_TYPES), samples(wz.int8, 128) > 0)
    outputs = tuple(np.zeros((128, 6), x.dtype) for x in inputs)
    move(inputs, outputs, 5, groups=2, group_size=64, device=device)
    i = np.arange(128)
    first, lane = i - i % 32, i % 32
    up, down = np.where(lane >= 5, i - 5, i), np.where(lane < 27, i + 5, i)
    sources = [first + (7 * i + 5) % 32, first + 5, up, down, i ^ 5, i - i % 64 + 59]
    for x, found in zip(inputs, outputs, strict=True):
        assert_same(found, x[np.stack(sources, -1)])


@pytest.mark.parametrize(
    ("groups", "shape"), [((2, 3), (4, 16)), ((3, 2), (5, 7)), ((2, 1, 3), (3, 4, 8))]
)
def test_groups_of_several_axes_number_their_threads_row_by_row(device, groups, shape):
    rank = len(shape)

    @wz.kernel
    def places(x, out):
        i, g = wz.index(rank), wz.group
        last = g.broadcast(x[i], tuple([n - 1 for n in g.size(rank)]))
        flat = wz.simd.index() * 32 + wz.simd.lane()
        row = (flat, g.cumsum(x[i]), last, *g.index(rank), *g.thread(rank), *g.count(rank))
        for k, value in enumerate(row):
            out[i][k] = value

    grid = tuple(np.multiply(groups, shape))
    x, out = samples(wz.int8, grid).astype(np.int32), np.zeros((*grid, 3 + 3 * rank), np.int32)
    places(x, out, groups=groups, group_size=shape, device=device)
    for group in np.ndindex(groups):
        block = tuple(slice(g * n, (g + 1) * n) for g, n in zip(group, shape, strict=True))
        own = x[block].ravel()
        expected = [
            (flat, own[: flat + 1].sum(), own[-1], *group, *thread, *groups)
            for flat, thread in enumerate(np.ndindex(shape))
        ]
        assert_same(out[block].reshape(math.prod(shape), -1), expected)


@pytest.mark.parametrize("size", [64, 50])
def test_simd_operations_under_a_branch_see_the_lanes_that_took_it(device, size):
    def of_active(v):
        s = wz.simd
        first = s.shuffle(v, wz.ctz(s.ballot(True)))
        votes = s.any(v > 7), s.all(v > -9), s.ballot(v > 0)
        return (s.sum(v), s.prod(v), s.min(v), s.max(v), s.cumsum(v), first, *votes)

    @wz.kernel
    def split(x, ways, out):
        i = wz.index()
        if ways[i] == 0:
            return
        found = of_active(x[i]) if ways[i] == 1 else of_active(-x[i])
        for k, value in enumerate(found):
            out[i, k] = value

    x = samples(wz.float32, size).astype(np.int32) | 1
    ways = np.random.default_rng(1).integers(0, 3, size)
    out, expected = np.zeros((2, size, 9), np.int64)
    split(x, ways, out, groups=1, group_size=size, device=device)
    for i in np.flatnonzero(ways):
        active = np.flatnonzero((ways == ways[i]) & (np.arange(size) // 32 == i // 32))
        v = x[active] if ways[i] == 1 else -x[active]
        votes = (v > 7).any(), (v > -9).all(), (1 << active[v > 0] % 32).sum()
        product = v.prod(dtype=np.int32)
        expected[i] = (v.sum(), product, v.min(), v.max(), v[active <= i].sum(), v[0], *votes)
    assert_same(out, expected)


def test_lanes_that_leave_a_loop_take_no_part_until_it_ends(device):
    @wz.kernel
    def count(turns, out):
        i, seen = wz.index(), 0
        for k in range(turns[i]):
            if (i + k) % 3 == 0:
                continue
            seen += wz.simd.sum(1)
            if k == i % 7:
                break
        out[i] = 1000 * wz.simd.sum(1) + seen

    turns, out = np.random.default_rng(2).integers(0, 9, 64), np.zeros(64, np.int64)
    count(turns, out, groups=1, group_size=64, device=device)
    i, looping, expected = np.arange(64), np.ones(64, bool), np.full(64, 32_000)
    for k in range(9):
        active = looping & (k < turns) & ((i + k) % 3 != 0)
        expected += active * active.reshape(2, 32).sum(1).repeat(32)
        looping &= ~(active & (k == i % 7))
    assert_same(out, expected)


def test_collectives_in_a_loop_do_not_disturb_each_other(device):
    @wz.kernel
    def running(x, out):
        t, carried = wz.group.thread(), wz.int32(0)
        for start in range(0, len(x), wz.group.size()):
            partial = carried + wz.group.cumsum(x[start + t])
            out[start + t] = partial
            carried = wz.group.broadcast(partial, -1)

    x, out = samples(wz.int32, 480), np.zeros(480, np.int32)
    running(x, out, groups=1, group_size=96, device=device)
    assert_same(out, x.cumsum(dtype=np.int32))


def test_complex_numbers_have_no_order(device):
    z = np.zeros(32, np.complex64)
    with pytest.raises(wz.CompileError, match="`min` across threads is not defined for complex"):
        collected(device, wz.simd, [z], 32)
