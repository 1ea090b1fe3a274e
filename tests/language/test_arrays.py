"""Indexing, views and local arrays do what they do in NumPy."""

import itertools

import numpy as np
import pytest
from harness import apply, assert_like_cpython

import wootz as wz


def one_thread_and_numpy(device, function, *arrays):
    """The arrays as one thread leaves them, and as NumPy does."""
    mine, theirs = [a.copy() for a in arrays], [a.copy() for a in arrays]
    wz.kernel(function)(*mine, grid=1, device=device)
    function(*theirs)
    return [a.tolist() for a in mine], [a.tolist() for a in theirs]


def test_negative_indices_wrap_once(device):
    @wz.kernel
    def pick(x, at, out):
        out[0], out[1] = x[-1], x[at]

    x, out = np.array([10, 20, 30], np.int32), np.zeros(2, np.int32)
    pick(x, -1, out, grid=1, device=device)
    assert out.tolist() == [30, 30]
    with pytest.raises(IndexError, match="index -4 is out of bounds for axis 0 with size 3"):
        pick(x, -4, out, grid=1, device=device)


def test_slices_with_run_time_bounds_and_steps_are_clipped(device):
    def summary(x, start, stop, step):
        code = 0
        for part in (x[start:stop:step], x[start::step], x[:stop:step], x[start:stop][::-1]):
            for item in part:
                code = (code * 7 + item) % 1000003
            code += len(part)
        return code

    @wz.kernel
    def slices(x, cases, out):
        i = wz.index()
        start, stop, step = cases[i]
        out[i] = summary(x, start, stop, step)

    x = np.arange(1, 6)
    cases = np.array([*itertools.product(range(-7, 8), range(-7, 8), (-9, -2, -1, 1, 2, 9))])
    out = np.zeros(len(cases), np.int64)
    slices(x, cases, out, grid=len(cases), device=device)
    assert out.tolist() == [summary(x, *case) for case in cases]


def views_of_views(a, out):
    plane = a[1]
    out[0] = plane[::-1, 1:][0, -1] + plane.T[3, 0] + a[..., 2][1, 1] + a[:, None][1, 0, 2, 3]
    out[1] = a.ndim + a.size + a[:, 1:].shape[1] + len(a[0, 0, 5:]) + a[(1, 2, 3)]
    for row in a[0]:
        row[0] += max(row) + sum(row[1:])
    a[1, :, ::2] = -1
    a[1, 0, 1:3] = (5, 6)


def copies_between_views(a, out):
    out[:] = a[1, 2, :2]
    line = a[0, 0]
    line[1:] = line[:-1]
    a[0, 1, :-1] = a[0, 1, 1:]
    a[1, 0, ::-1][1:] = a[1, 0, ::-1][:-1]
    a[1, :, 0] = a[1, :, 3]
    a[0, 2:] = out[:1]


def arrays_swapped_in_a_loop(a, out):
    source, target = a[0, 0], a[1, :, 1]
    for step in range(a[0, 1, 1]):
        for k in range(3):
            target[k] = source[k] + source[k - 1] + step
        source, target = target, source
    (out if source[0] > target[0] else source)[1] = len(source)


def arrays_with_no_axes_or_no_elements(a, out):
    total = wz.local_array((), wz.int64)
    total += 2
    total[...] += a[0, 0, total]
    for item in a[0, 0, 3:1]:
        total[()] += item
    out[0] = max(total, 1) + np.int32(total)
    out[1] = total.item() * 2 + a[:0].size if total else -1


@pytest.mark.parametrize(
    "program",
    [
        views_of_views,
        copies_between_views,
        arrays_swapped_in_a_loop,
        arrays_with_no_axes_or_no_elements,
    ],
)
def test_program_agrees_with_numpy(device, program):
    arrays = np.arange(24).reshape(2, 3, 4), np.zeros(2, np.int64)
    mine, theirs = one_thread_and_numpy(device, program, *arrays)
    assert mine == theirs


def zeroed_each_time_it_is_made(n):
    total = 0
    while n > 0:
        counts = wz.local_array((2, 3), wz.int64)
        counts[n % 2, n % 3] += n
        total = total * 3 + counts[0, 0] + counts[-1, -1]
        n -= 1
    return total


def double_buffering(n):
    old, new = wz.local_array(4, wz.int64), wz.local_array(4, wz.int64)
    old[0] = 1
    for _ in range(n):
        for k in range(4):
            new[k] = old[k] + old[k - 1]
        old, new = new, old
    return old[n % 4]


def made_anew_in_a_short_loop(n):
    def following(row):
        result = wz.local_array(4, wz.int64)
        for k in range(4):
            result[k] = row[k] + row[k - 1] + n
        return result

    row = wz.local_array(4, wz.int64)
    for _ in range(3):
        row = following(row)
    return row[n % 4]


@pytest.mark.parametrize(
    "program", [zeroed_each_time_it_is_made, double_buffering, made_anew_in_a_short_loop]
)
def test_local_arrays_agree_with_numpy(device, program):
    assert_like_cpython(device, program, np.arange(20))


def test_each_thread_knows_its_place_in_three_axes(device):
    @wz.kernel
    def number(out):
        i, j, k = wz.index(3)
        _, rows, columns = wz.grid_size(3)
        out[i, j, k] = (i * rows + j) * columns + k

    out = np.zeros((3, 5, 7), np.int32)
    number(out, grid=out.shape, device=device)
    assert out.ravel().tolist() == list(range(105))


def test_a_captured_array_is_indexed_like_any_other(device):
    table = np.arange(60, dtype=np.int32).reshape(3, 20)
    found = apply(device, lambda n: table[n % 3, -n] + table[1][::2][n % 10], np.arange(20))
    assert found.tolist() == [table[n % 3, -n] + table[1][::2][n % 10] for n in range(20)]


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32])
def test_a_thread_reduces_and_multiplies_views(device, dtype):
    def totals(x, out):
        row, column = x[1], x[::-1, 2]
        out[:6] = wz.vec(wz.sum(x), wz.prod(column), row.max(), np.min(x), x.any(), wz.all(x[0]))
        out[6:] = wz.vec(wz.dot(row, x[0]), column @ wz.vec(1, 2, 3))

    x = (np.arange(30).reshape(3, 10) % 23 - 4).astype(dtype)
    mine, theirs = one_thread_and_numpy(device, totals, x, np.zeros(8, np.float32))
    assert mine == theirs


@pytest.mark.parametrize("reduce", [lambda x: wz.max(x[4:]), lambda x: x[1:] @ x])
def test_an_empty_maximum_and_a_product_of_unequal_lengths_raise(device, reduce):
    @wz.kernel
    def first(x):
        x[0] = reduce(x)

    with pytest.raises(ValueError, match=r"zero-size array|shapes \(3,\) and \(4,\)"):
        first(np.ones(4, np.float32), grid=1, device=device)


DIRECTIONS = np.array([[1, 0], [0, -2], [3, 4]], np.float32)


def test_small_views_act_as_vectors_and_are_updated_in_place(device):
    def move(x, picks):
        step = DIRECTIONS[picks[0]]
        x[0] = x[1] + wz.maximum(-step, -3) * wz.linalg.norm(step)
        row = x[1]
        row += DIRECTIONS[picks[1]] @ DIRECTIONS[:2]
        x[2] *= 3
        x[1:] -= 1
        x[2] += x[0] * step

    x = np.arange(6, dtype=np.float32).reshape(3, 2)
    mine, theirs = one_thread_and_numpy(device, move, x, np.array([2, 1]))
    assert mine == theirs
    with pytest.raises(ValueError, match="a vector of 2 cannot be combined with an array of 3"):
        wz.kernel(move)(np.zeros((3, 3), np.float32), np.array([2, 1]), grid=1, device=device)
