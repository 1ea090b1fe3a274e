"""Every kind of argument reaches a kernel as it is."""

import dataclasses
import enum
from typing import NamedTuple

import numpy as np
import pytest
from harness.launches import Foreign, OldForeign, add, copy
from numpy.testing import assert_array_equal

import wootz as wz


@wz.kernel
def double(x, out):
    i, j = wz.index(2)
    out[i, j] = 2 * x[i, j]


VIEWS = [
    lambda a: a,
    lambda a: a.T,
    lambda a: a[::-1, ::-1],
    lambda a: a[1::3, 2::5],
    lambda a: a[3:, 1:],
    lambda a: a[2:3, ::-2],
    lambda a: a[:, 4:5],
    lambda a: a[:0],
]


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
@pytest.mark.parametrize("place", ["host", "device"])
def test_views_of_any_strides_are_read_and_written(device, place, dtype):
    data = (np.arange(9 * 37) % 50).reshape(9, 37).astype(dtype)
    for view in VIEWS:
        x, out, expected = data, np.full_like(data, -1), np.full_like(data, -1)
        if place == "device":
            x, out = wz.asarray(x, device=device), wz.asarray(out, device=device)
        double(view(x), view(out), grid=view(data).shape, device=device)
        view(expected)[...] = 2 * view(data)
        assert_array_equal(out, expected)


def test_a_reversed_view_is_right_in_every_element(device):
    @wz.kernel
    def affine(x, out):
        out[wz.index()] = 2 * x[wz.index()] + 1

    x, out = wz.asarray([1, 2, 3, 4], device=device), wz.zeros(4, wz.int64, device=device)
    affine(x[::-1], out, grid=4)
    assert out.tolist() == [9, 7, 5, 3]


def test_a_broadcast_view_repeats_its_elements(device):
    x, out = np.broadcast_to(np.float32([1, 2, 3]), (40, 3)), np.zeros((3, 40), np.float32)
    double(x.T, out, grid=out.shape, device=device)
    assert_array_equal(out, 2 * x.T)


def test_unaligned_elements_are_read_and_written(device):
    raw = np.zeros(4 * 9 + 2, np.uint8)
    x = raw[1:-1].view(np.float32)
    x[:] = range(9)
    for _ in range(2):
        add(x, 1, grid=9, device=device)
    assert x.tolist() == list(range(2, 11))
    assert raw[0] == raw[-1] == 0


@pytest.mark.parametrize("align", [False, True])
def test_the_fields_of_a_structured_array_are_arrays(device, align):
    records = np.zeros(5, np.dtype([("tag", "u1"), ("a", "f4"), ("b", "f4")], align=align))
    records["tag"], records["a"] = 7, range(5)
    copy(records["a"], records["b"], grid=5, device=device)
    assert records.tolist() == [(7, k, k) for k in range(5)]


@wz.kernel
def store_then_load(a, b, out):
    a[1] = 5
    out[0], out[1] = b[0], b[1]


def test_arrays_that_share_memory_still_share_it(device):
    x, out = np.zeros(4, np.int32), np.zeros(2, np.int32)
    for first, second, expected in [
        (x, x, [0, 5]),
        (x, np.zeros_like(x), [0, 0]),
        (x, x[:], [0, 5]),
        (x, x[1:], [5, 0]),
        (x[::-1], Foreign(x[2:]), [5, 0]),
    ]:
        x[:] = 0
        store_then_load(first, second, out, grid=1, device=device)
        assert out.tolist() == expected


def test_device_arrays_that_share_memory_see_each_others_stores(device):
    x, other, out = (wz.zeros(4, wz.int32, device=device) for _ in range(3))
    store_then_load(x, other, out, grid=1)
    assert out.tolist() == [0, 0, 0, 0]
    store_then_load(other, other[1:], out, grid=1)
    assert out.tolist() == [5, 0, 0, 0]


def test_unaligned_views_share_memory_or_are_refused(device):
    records, out = np.zeros(4, [("tag", "u1"), ("a", "i4")]), np.zeros(2, np.int32)
    store_then_load(records["a"], records["a"], out, grid=1, device=device)
    assert out.tolist() == [0, 5]
    with pytest.raises(ValueError, match="`a` and `b` share memory but their elements are not"):
        store_then_load(records["a"], records["a"][1:], out, grid=1, device=device)


def test_only_the_written_views_own_elements_come_back(device, monkeypatch):
    table, wait = np.zeros((6, 3), np.int32), device.wait

    def wait_while_the_host_writes():
        table[:, 1] = 9
        wait()

    table[:, 0] = range(6)
    monkeypatch.setattr(device, "wait", wait_while_the_host_writes)
    wz.kernel(copy.__wrapped__)(table[:, 0], table[:, 2], grid=6, device=device)
    assert table.tolist() == [[k, 9, k] for k in range(6)]


def test_what_was_written_before_a_fault_comes_back(device):
    @wz.kernel
    def write_then_fail(x):
        x[0] = 1
        x[len(x)] = 2

    x = np.zeros(6, np.int32)
    with pytest.raises(IndexError):
        write_then_fail(x[::-2], grid=1, device=device)
    assert x.tolist() == [0, 0, 0, 0, 0, 1]


def test_a_0d_array_indexes_and_is_written(device):
    @wz.kernel
    def pick(x, position, out):
        out[()] = x[position[()]]

    x, position = wz.asarray([10, 20, 30], device=device), wz.asarray(2, device=device)
    out, on_host = wz.zeros((), wz.int64, device=device), np.zeros((), np.int64)
    pick(x, position, out, grid=out.shape)
    pick(x, np.array(1), on_host, grid=1, device=device)
    assert (out.shape, out.item(), on_host.item()) == ((), 30, 20)


@pytest.mark.parametrize("place", ["host", "device"])
def test_a_product_over_an_empty_axis_is_zero(device, place):
    @wz.kernel
    def product(a, b, c):
        i, j = wz.index(2)
        total = 0.0
        for k in range(a.shape[1]):
            total += a[i, k] * b[k, j]
        c[i, j] = total

    arrays = [np.full(shape, 9, np.float32) for shape in [(2, 0), (0, 5), (2, 5)]]
    if place == "device":
        arrays = [wz.asarray(array, device=device) for array in arrays]
    product(*arrays, grid=(2, 5), device=device)
    assert_array_equal(arrays[2], np.zeros((2, 5)))


def test_forty_arrays_are_more_than_metal_has_slots(device):
    @wz.kernel
    def number(*arrays):
        for k, array in enumerate(arrays):
            array[wz.index()] += k

    arrays = [wz.ones(3, wz.int32, device=device) for _ in range(40)]
    for _ in range(2):
        number(*arrays, grid=3)
    assert [array.tolist() for array in arrays] == [[1 + 2 * k] * 3 for k in range(40)]


def test_numbers_keep_their_values(device):
    @wz.kernel
    def store(values, outputs):
        for value, out in zip(values, outputs):  # noqa: B905
            out[0] = value

    values = [True, -3, -(2**63), 2**40 + 1, 0.1, 1 - 2j, np.True_, wz.bfloat16(-1.5)]
    values += [t(np.iinfo(t).min) for t in (np.int8, np.int16, np.int32, np.int64)]
    values += [t(np.iinfo(t).max) for t in (np.uint8, np.uint16, np.uint32, np.uint64)]
    values += [np.float16(-0.1), np.float32(-0.1), np.complex64(0.1 - 3j)]
    values += [np.float64(-0.1), np.complex128(0.1j)]
    expected = [np.array([value]) for value in values]
    for _ in range(2):
        outputs = tuple(wz.zeros_like(array, device=device) for array in expected)
        store(tuple(values), outputs, grid=1)
        assert [out.tolist() for out in outputs] == [array.tolist() for array in expected]


class Span(NamedTuple):
    data: object
    start: int


@dataclasses.dataclass
class Job:
    source: Span
    scales: tuple
    finish: object = abs

    def at(self, i):
        return self.finish(self.source.data[self.source.start + i] * self.scales[1][0])


def test_tuples_and_dataclasses_nest(device):
    @wz.kernel
    def run(job, out):
        out[wz.index()] = job.at(wz.index())

    x, out = wz.asarray([1, 2, 3, 4], device=device), wz.zeros(2, wz.int64, device=device)
    job = Job(Span(x, 1), (None, (-10,), ()))
    run(job, out, grid=2)
    assert out.tolist() == [20, 30]
    job.source = Span(x[::-1], 2)
    run(job, out, grid=2)
    assert out.tolist() == [20, 10]


def test_vectors_and_matrices_are_passed_by_value(device):
    @wz.kernel
    def transform(m, v, out):
        out[0] = m @ v

    out = wz.zeros((1, 2), wz.float32, device=device)
    for rows in ([[1, 2], [3, 4]], [[0, -1], [5, 0]]):
        m = wz.mat(*np.float32(rows))
        for matrix in (m, m.T):
            transform(matrix, wz.vec(0.5, float(rows[0][0])), out, grid=1)
            assert_array_equal(out[0], np.asarray(matrix) @ [0.5, rows[0][0]])


class Mode(enum.Enum):
    UP = 1
    DOWN = 2


def test_functions_types_strings_and_none_are_compile_time_values(device):
    @wz.kernel
    def run(out, f, dtype, word, bias, mode, size: wz.Const):
        scratch = wz.local_array(size, dtype)
        scratch[0] = dtype(f(300))
        value = scratch[0] + (0 if bias is None else bias[0])
        out[0], out[1] = (value if word == "keep" else 0), len(scratch) * (mode is Mode.UP)

    out = np.zeros(2, np.int32)
    run(out, lambda v: v + 1, wz.uint8, "keep", None, Mode.UP, 3, grid=1, device=device)
    assert out.tolist() == [301 % 256, 3]
    run(out, abs, np.int32, "keep", np.int32([5]), Mode.DOWN, 4, grid=1, device=device)
    assert out.tolist() == [305, 0]


def test_keywords_and_defaults_bind_as_in_python(device):
    @wz.kernel
    def run(out, /, a, b=20, *rest, c, d=4000, **more):
        out[0] = a + b + len(rest) + c + d + more["out"]

    out = np.zeros(1, np.int32)
    run(out, c=300, a=1, out=50_000, grid=1, device=device)
    assert out[0] == 54_321
    run(out, 1, 2, 0, 0, d=0, c=0, out=0, grid=1, device=device)
    assert out[0] == 5


def test_a_parameter_named_like_a_launch_keyword_is_passed_by_position(device):
    @wz.kernel
    def run(grid, device):
        grid[wz.index()] = device

    x = np.zeros(3, np.int32)
    run(x, 7, grid=2, device=device)
    assert x.tolist() == [7, 7, 0]
    with pytest.raises(TypeError, match="`device`, which must be passed by position"):
        run(x, grid=2, device=device)


def test_a_kernel_in_a_class_is_a_method_if_it_takes_self(device):
    @dataclasses.dataclass
    class Filler:
        value: int

        @wz.kernel
        def fill(self, x):
            x[wz.index()] = self.value

        @wz.kernel
        def clear(x):
            x[wz.index()] = 0

    x = np.zeros(3, np.int32)
    Filler(4).fill(x, grid=3, device=device)
    Filler(5).clear(x, grid=1, device=device)
    assert x.tolist() == [0, 4, 4]


@pytest.mark.parametrize("producer", [Foreign, OldForeign])
def test_any_dlpack_producer_is_an_array(device, producer):
    x, out = np.arange(12, dtype=np.float32).reshape(3, 4), np.zeros((4, 3), np.float32)
    double(producer(x[::-1]), producer(out.T), grid=(3, 4), device=device)
    assert_array_equal(out.T, 2 * x[::-1])


def test_a_read_only_array_may_be_read_but_not_written(device):
    x, out = np.float32([1, 2]), np.zeros(2, np.float32)
    x.flags.writeable = False
    copy(x, out, grid=2, device=device)
    for frozen in (x, Foreign(x)):
        with pytest.raises(ValueError, match=r"`out` is read-only\n.*\n +out\[i\] = x\[i\]"):
            copy(out + 1, frozen, grid=2, device=device)
    assert x.tolist() == out.tolist() == [1, 2]


# The system commits the pages of `np.zeros` only as they are written.


def test_row_times_stride_does_not_wrap():
    @wz.kernel
    def mark(table, row):
        table[row + wz.index(), 0] = 1

    mark(np.zeros((2, 2), np.uint8), 1, grid=1)
    table = np.zeros((50_000, 50_000), np.uint8)
    mark(table, 49_999, grid=1)
    assert table.reshape(-1)[2_499_950_000] == table[:, 0].sum() == 1


def test_an_array_of_over_four_billion_elements_is_indexed_to_its_end():
    @wz.kernel
    def fill_end(x):
        x[-1 - wz.index()] = 7

    fill_end(np.zeros(16, np.uint8), grid=16)
    x = np.zeros(2**32 + 16, np.uint8)
    fill_end(x, grid=16)
    assert x[-17:].tolist() == [0] + [7] * 16
    assert not x[:32].any()


def test_a_grid_of_over_four_billion_threads_runs_its_last_ones():
    @wz.kernel
    def mark_last(out):
        i = wz.index()
        if i >= 2**32:
            out[i - 2**32] = 7

    out = np.zeros(16, np.uint8)
    mark_last(out, grid=16)
    mark_last(out, grid=2**32 + 16)
    assert out.tolist() == [7] * 16


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.int64])
def test_every_element_is_written_once_wherever_a_long_row_starts(device, dtype):
    @wz.kernel
    def bump(x):
        i, j = wz.index(2)
        x[i, j] += 1

    for start in range(0, 70, 3):
        memory = np.zeros((3, 1111), dtype)
        bump(memory[:, start : start + 1000], grid=(3, 1000), device=device)
        expected = np.zeros_like(memory)
        expected[:, start : start + 1000] = 1
        np.testing.assert_array_equal(memory, expected)
