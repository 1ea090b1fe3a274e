"""Expressions and statements on whole arrays mean what they do in NumPy."""

import numpy as np
import pytest
from harness.jit import assert_like_python, assert_same, whole

import wootz as wz

TYPES = [np.dtype(code) for code in "?bBiLefdF"]


def test_operators_and_ufuncs():
    def mixed(x, n):
        return (
            -x * 2 + n / 4,
            (x > 0) & ~(n == 3),
            np.where(x < n, x, 0),
            np.maximum(x, 1) ** 2,
            np.sqrt(abs(x)) + wz.tanh(x),
            divmod(n, 4),
            np.clip(x, -2, 2).astype(np.int16),
            (x + 1).T,
            (x + 1)[::2],
            len(x + 1),
        )

    assert_like_python(mixed, (whole(37, dtype="f"), whole(37, dtype="i")[::-1]), rtol=1e-6)


def test_broadcasting_follows_the_sizes_at_run_time():
    shapes = [(3, 4), (1, 4), (3, 1), (1, 1)]
    calls = [(whole(*a), whole(*b) * 2) for a in shapes for b in shapes]
    assert_like_python(lambda a, b: a * b - a, *calls, (whole(0, 4), whole(1, 4)))
    assert_like_python(lambda a, b: a[:, None] - b + (1.0, 2.0), (whole(5), whole(2)))


def test_shapes_that_do_not_broadcast_raise_before_anything_is_written():
    @wz.jit
    def add(out, a, b):
        out[:] = a + b

    for sizes in [(4, 4, 3), (3, 4, 4), (1, 4, 1)] * 2:
        out, a, b = map(np.ones, sizes)
        with pytest.raises(ValueError, match="could not be broadcast"):
            add(out, a, b)
        assert (out == 1).all()


def shift_up(x):
    x[1:] = x[:-1] + 1


def shift_down(x):
    x[:-1] -= x[1:]


def reverse(x):
    x[:] = x[::-1]


def transpose(x):
    x += x.T


def subtract_first_row(x):
    x -= x[0]


def swap_rows(x):
    x[0], x[1] = x[1].copy(), x[0].copy()


def smooth(x):
    for _ in range(3):
        x[1:-1, 1:-1] = x[2:, 1:-1] + x[:-2, 1:-1] - x[1:-1, 2:]


def fill_parts(x):
    x[::2] = 7
    x[1, :2] = 1, 2
    x[:, -1] *= 3
    x[x < 0] = 5
    x[-1].fill(4)


def shift_each_row(x):
    for i in wz.batch(len(x)):
        x[i, 1:] += x[i, :-1]


@pytest.mark.parametrize(
    "update",
    [
        *(shift_up, shift_down, reverse, transpose, subtract_first_row),
        *(swap_rows, smooth, fill_parts, shift_each_row),
    ],
)
def test_assignment_in_place(update):
    assert_like_python(update, (whole(3, 3),), (whole(301, 301),))


def test_arguments_that_overlap():
    def add(out, a):
        out[:] = a + out

    compiled = wz.jit(add)
    for parts in [np.s_[1:, :-1], np.s_[:, :], np.s_[:, ::-1], np.s_[:50, 50:], np.s_[:, 3:4]] * 2:
        ours, theirs = whole(100), whole(100)
        compiled(*(ours[part] for part in parts))
        add(*(theirs[part] for part in parts))
        assert_same(ours, theirs)


def test_an_expression_keeps_the_values_from_when_it_was_written():
    def stale(x, n):
        before, twice = x + 1, x * 2
        if n:
            x[0] = 100
        for k in (1,):
            looped = x - k
        for i in range(n):
            x[i] = looped.sum()
        alias = twice
        alias += 1
        return before, twice

    assert_like_python(stale, (whole(5), 0), (whole(5), 3))


def test_the_parts_of_a_complex_array_are_views():
    def parts(z):
        z.imag[:] = z.real * 2
        z.real[1:] = 0
        return z.conj(), abs(z), z.real

    assert_like_python(parts, (whole(9, dtype="F"),), rtol=1e-6)


def test_a_chain_of_operations_is_one_loop_with_no_temporary():
    def chain(x, bias):
        hidden = x * 2 + bias
        return wz.sum(wz.maximum(hidden, 0) * hidden)

    def in_place(x):
        x[:] = wz.exp(x) + x

    for function, arguments in ((chain, (whole(9), whole(9))), (in_place, (whole(9),))):
        text = wz.jit(function).inspect(*arguments)
        assert text.count("batch") == 1
        assert "heap" not in text


def test_a_shared_operand_is_computed_once():
    doubling = wz.from_source("def doubling(x):\n" + "    x = x + x\n" * 40 + "    return x")
    assert_like_python(doubling, (whole(5),))


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_reductions_of_every_type(dtype):
    def totals(x):
        return wz.sum(x), x[:3].prod(), np.any(x), x.all(), x @ x

    def extremes(x):
        return x.min(), wz.max(x)

    x = whole(70, dtype="b").clip(-2, 2).astype(dtype)
    assert_like_python(totals, (x,), (x[:0],))
    if dtype.kind != "c":
        assert_like_python(extremes, (x,))


@pytest.mark.parametrize("axis", [0, 1, -1, (0, 2), (), None])
def test_reductions_along_axes(axis):
    def along(x):
        return x.sum(axis), np.max(x + 1, axis=axis, keepdims=True), (x > 8).any(axis), x.mean(axis)

    assert_like_python(along, (whole(3, 4, 5),), (whole(40, 50, 60),), rtol=1e-14)


def test_softmax():
    def softmax(x):
        e = np.exp(x - x.max(axis=1, keepdims=True))
        return e / e.sum(axis=1, keepdims=True)

    assert_like_python(softmax, (whole(50, 33, dtype="f"),), rtol=1e-5)


def test_matrix_products():
    def products(a, b, v):
        return a @ b, (a + 1) @ v, v.dot(b), np.dot(v, v)

    assert_like_python(products, (whole(5, 7), whole(7, 19), whole(7)))
    assert_like_python(products, (whole(2, 0, dtype="i"), whole(0, 5, dtype="f"), whole(0)))
    with pytest.raises(ValueError, match=r"shapes \(2, 3\) and \(4, 2\) cannot be multiplied"):
        wz.jit(products)(whole(2, 3), whole(4, 2), whole(3))


def test_extremes_propagate_nan_and_need_an_element():
    x = whole(100_000)
    x[77_777] = np.nan
    assert_like_python(lambda x: (x.min(), x.max()), (x,))
    with pytest.raises(ValueError, match="zero-size array to reduction operation maximum"):
        wz.jit(lambda x: x.max())(x[:0])


def test_long_sums_do_not_stall():
    tenths = np.broadcast_to(np.float32(0.1), (1 << 24, 2))
    sums = wz.jit(lambda x: (x[:, 0].sum(), x.T.sum(), x.sum(axis=0)[1]))
    with wz.threads(1):
        np.testing.assert_allclose(sums(tenths), np.array([1, 2, 1]) * 0.1 * 2**24, rtol=2e-5)
    assert wz.jit(lambda x: x.sum())(np.ones(6000, np.float16)) == 6000


def test_arrays_without_axes():
    def scalars(x, out):
        out[...] = x + 1
        out *= 2
        return x.sum(), np.zeros(()), out

    assert_like_python(scalars, (np.array(3.0), np.array(0.0)))


def test_more_elements_than_32_bits_count():
    @wz.jit
    def last(x):
        x[-3:] += 2
        found = 0
        for i in wz.batch(0, len(x), 1 << 20):
            found = max(found, i + int(x[i]))
        return found, x.max(), x[2**31 :]

    found, most, tail = last(np.zeros(2**31 + 1, np.uint8))
    assert (found, most, tail.tolist()) == (2**31 + 2, 2, [2])


def test_reshaping_gives_a_view():
    def regroup(x, n):
        x.reshape(n, -1)[0] = 7
        return x.ravel(), (x + 1).reshape((-1, n, 1))

    assert_like_python(regroup, (whole(4, 6), 3), (whole(1, 8), 2))
    with pytest.raises(ValueError, match="cannot reshape an array of size 24"):
        wz.jit(regroup)(whole(4, 6), 5)


def test_reshaping_copies_only_where_numpy_does():
    def regroup(x, n):
        rows = x.reshape(n, -1, 2)
        rows[0] = 7
        return rows

    compiled = wz.jit(regroup)
    for part in (np.s_[:, ::2], np.s_[::2], np.s_[:, :4], np.s_[::-1], np.s_[:, 2:3]):
        for n in (1, 2, 4):
            ours, theirs = whole(8, 8), whole(8, 8)
            assert_same(compiled(ours[part], n), regroup(theirs[part], n))
            assert_same(ours, theirs)


def test_allocation():
    def make(x, n):
        filled = np.empty_like(x, dtype=np.int8)
        filled[...] = 3
        return (
            filled,
            np.zeros((n, 2), np.complex64),
            np.ones(n),
            np.full((2, len(x)), x),
            np.full(n, 7),
            np.zeros_like(x + 1),
            np.arange(n),
            np.arange(n, -3, -2, dtype=np.float32),
        )

    assert_like_python(make, (whole(3, dtype="f"), 4), (whole(0, dtype="f"), 0))


@pytest.mark.parametrize(
    ("size", "error"), [(-1, ValueError), (1 << 25, MemoryError), (1 << 32, MemoryError)]
)
def test_an_impossible_allocation_raises(size, error):
    square = wz.jit(lambda n: wz.zeros((n, n)))
    for _ in range(2):
        with pytest.raises(error):
            square(size)


def test_arrays_are_carried_and_swapped_through_loops():
    def iterate(x, n):
        old, new, kept = x, np.zeros_like(x), x
        for step in range(n):
            scratch = np.ones(len(x))
            new[:] = old + scratch
            old, new = new, old
            if step % 3 == 0:
                kept = old * 2
            while kept[0] > 4:
                kept = kept - 3
                if kept[1] > 12:
                    break
        return old, kept

    assert_like_python(iterate, *[(whole(6), n) for n in (0, 1, 2, 11)])


def test_each_iteration_of_a_batch_may_allocate():
    def rows(x):
        out = np.zeros(x.shape[:2])
        for i, j in wz.batch(out.shape, minbatch=2):
            own = np.zeros(x.shape[2])
            for _ in range(j):
                own = own + x[i, j]
            out[i, j] = own.sum()
        return out

    assert_like_python(rows, (whole(20, 5, 30),))


def test_statistics_and_searches():
    def measures(x):
        spreads = x.var(), np.std(x, 1, ddof=1, keepdims=True), np.linalg.norm(x, axis=0)
        return spreads, x.argmax(), np.argmin(x, axis=0)

    holed = whole(3, 4)
    holed[1:, 2] = np.nan
    assert_like_python(measures, (whole(3, 4),), (holed,), rtol=1e-14)


def test_running_totals_and_rearrangements():
    def rearranged(x):
        totals = x.cumsum(), np.cumprod(x, 1), np.diff(x, axis=0), np.outer(x[0], x[1])
        joined = np.concatenate([x, x[1:] / 2]), np.stack((x[0], x[1]), -1)
        return totals, joined, np.roll(x, -4), np.flip(x, 1)

    assert_like_python(rearranged, (whole(5, 3, dtype="b").T,))
    assert wz.jit(lambda x: wz.map(max, x, 0))(np.array([-1, 2])).tolist() == [0, 2]
    with pytest.raises(ValueError, match=r"shapes \(2, 3\) and \(3, 2\) cannot be joined"):
        wz.jit(lambda x: wz.concat((x, x.T)))(whole(2, 3))
    with pytest.raises(wz.CompileError, match="`interp` cannot be called in a compiled function"):
        wz.jit(lambda x: np.interp(x, x, x))(whole(3))


def test_a_sort_of_any_size():
    def in_order(x):
        return np.sort(x, axis=0), np.argsort(x, stable=True), np.median(x)

    holed = whole(300, 70)
    holed[5, 7] = np.nan
    assert_like_python(in_order, (whole(7, 3),), (whole(1, 1),), (holed,))


def test_assignment_through_index_arrays_and_masks():
    def update(x, rows):
        x[rows, 1] = x[0, :3]
        x[rows] += 1
        x[x > 5] = -x[x > 5]
        x[:, x[0] < 0] = 7
        x[:] = x[rows[::-1]][1]
        x.sort()

    assert_like_python(update, (whole(4, 5), np.array([3, -1, 0])))
    with pytest.raises(IndexError, match="index 4 is out of bounds"):
        wz.jit(update)(whole(4, 5), np.array([3, 4, 0]))


def test_a_singular_matrix_has_no_inverse():
    assert wz.jit(lambda x: np.linalg.det(x))(np.ones((3, 3))) == 0
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        wz.jit(lambda x: np.linalg.inv(x))(np.ones((3, 3)))
