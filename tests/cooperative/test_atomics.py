"""Atomics and fences, on device and group arrays."""

import numpy as np
import pytest
from harness import fenced, is_metal

import wootz as wz

UPDATES = (wz.atomic.add, wz.atomic.sub, wz.atomic.min, wz.atomic.max)
BITWISE = (wz.atomic.and_, wz.atomic.or_, wz.atomic.xor)
UFUNCS = (
    np.add,
    np.subtract,
    np.minimum,
    np.maximum,
    np.bitwise_and,
    np.bitwise_or,
    np.bitwise_xor,
)
BINS = 16


@wz.kernel
def on_device(updates, where, x, table):
    i = wz.index()
    for k, update in enumerate(updates):
        update(table, (k, where[i]), x[i])


@wz.kernel
def in_group(updates, where, x, table):
    t = wz.group.thread()
    own = wz.group.array((len(updates), BINS), x.dtype)
    if t < BINS:
        for k in range(len(updates)):
            own[k, t] = table[k, t]
    wz.group.barrier()
    for k, update in enumerate(updates):
        update(own, (k, where[t]), x[t])
    wz.group.barrier()
    if t < BINS:
        for k in range(len(updates)):
            table[k, t] = own[k, t]


@pytest.mark.parametrize("kernel", [on_device, in_group], ids=["device", "group"])
@pytest.mark.parametrize("dtype", ["int32", "uint32", "float32", "int64", "uint64", "float64"])
def test_updates_are_never_lost(device, kernel, dtype):
    rng, dtype = np.random.default_rng(0), np.dtype(dtype)
    where = rng.integers(0, BINS, 100)
    if dtype.kind == "f":
        updates, x = UPDATES, rng.integers(-99, 99, 100).astype(dtype)
        x[:3] = np.nan, np.inf, -np.inf
    else:
        updates, x = UPDATES + BITWISE, np.frombuffer(rng.bytes(100 * dtype.itemsize), dtype)
    table = np.full((len(updates), BINS), 53, dtype)
    expected = table.copy()
    launch = {"groups": 1, "group_size": 100, "device": device}
    if dtype.itemsize == 8 and dtype.kind != "f" and is_metal(device):
        with pytest.raises(wz.CompileError, match="Metal has no 64-bit atomic `add` on integers"):
            kernel(updates, where, x, table, **launch)
        return
    kernel(updates, where, x, table, **launch)
    with np.errstate(invalid="ignore"):
        for row, ufunc in zip(expected, UFUNCS, strict=False):
            ufunc.at(row, where, x)
    np.testing.assert_array_equal(table, expected)


@pytest.mark.parametrize("dtype", [np.int32, np.float32, np.float64])
def test_each_update_gets_the_value_before_it(device, dtype):
    @wz.kernel
    def take(cells, olds):
        i = wz.index()
        olds[0, i] = wz.atomic.add(cells, 0, 1)
        olds[1, i] = wz.atomic.exchange(cells, 1, i + 1)
        olds[2, i] = wz.atomic.compare_exchange(cells, 2, 0, i + 1)
        olds[3, i] = wz.atomic.max(cells, 3, 5)
        wz.atomic.store(cells, -1, wz.atomic.load(cells, 3) + 1)

    cells, olds = np.zeros(5, dtype), np.zeros((4, 5000), dtype)
    take(cells, olds, grid=5000, device=device)
    assert sorted(olds[0]) == list(range(5000))
    assert sorted([*olds[1], cells[1]]) == list(range(5001))
    assert sorted(olds[2]) == [0] + [cells[2]] * 4999
    assert olds[2, int(cells[2]) - 1] == 0
    assert sorted(olds[3]) == [0] + [5] * 4999
    assert cells[4] == 6


def test_additions_to_one_element_count_only_the_threads_that_make_them(device):
    @wz.kernel
    def count(x, total, z):
        i = wz.index()
        if x[i] % 3 == 0:
            wz.atomic.add(total, (), x[i])
            wz.atomic.sub(z, 0, 1 + 2j)

    x, total, z = np.arange(1001, dtype=np.int32), np.zeros((), np.int32), np.zeros(1, np.complex64)
    count(x, total, z, grid=1001, device=device)
    assert total == x[::3].sum()
    assert z[0] == -334 - 668j


def test_a_compare_exchange_loop_builds_any_update(device):
    @wz.kernel
    def multiply(x, product):
        old = wz.atomic.load(product, 0)
        while (found := wz.atomic.compare_exchange(product, 0, old, old * x[wz.index()])) != old:
            old = found

    x, product = np.arange(3, 603, 2, dtype=np.uint32), np.ones(1, np.uint32)
    multiply(x, product, grid=300, device=device)
    assert product[0] == x.prod(dtype=np.uint32)


def test_a_lock_that_is_tried_and_released_in_one_iteration_excludes(device):
    @wz.kernel
    def locked(lock, total):
        done = False
        while not done:
            if wz.atomic.compare_exchange(lock, 0, 0, 1) == 0:
                wz.atomic.fence()
                total[0] += wz.index()
                wz.atomic.fence()
                wz.atomic.store(lock, 0, 0)
                done = True

    lock, total = np.zeros((2, 1), np.int32)
    locked(lock, total, grid=200, device=device)
    assert (lock[0], total[0]) == (0, sum(range(200)))


def test_the_last_group_to_finish_sees_what_the_others_wrote(device):
    @wz.kernel
    def total(x, partials, finished, out):
        partial, is_last = wz.group.sum(x[wz.index()]), False
        if wz.group.thread() == 0:
            partials[wz.group.index()] = partial
            wz.atomic.fence()
            is_last = wz.atomic.add(finished, 0, 1) == wz.group.count() - 1
            wz.atomic.fence()
        if wz.group.any(is_last):
            t = wz.group.thread()
            out[0] = wz.group.sum(partials[t] if t < len(partials) else 0)

    x = np.arange(50 * 64, dtype=np.int32)
    partials, finished, out = (np.zeros(n, np.int32) for n in (50, 1, 1))
    total(x, partials, finished, out, groups=50, group_size=64, device=device)
    assert out[0] == x.sum()


def test_an_atomic_checks_its_index(device):
    where, x, table = np.array([0, BINS]), np.ones(2, np.int32), np.zeros((1, BINS), np.int32)
    with pytest.raises(IndexError, match="index 16 is out of bounds for axis 1 with size 16"):
        on_device((wz.atomic.add,), where, x, table, grid=2, device=device)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda f, h: wz.atomic.xor(f, (0, 0), 1), "there is no atomic `xor` on float32"),
        (lambda f, h: wz.atomic.add(h, 0, 1), "there is no atomic `add` on float16"),
        (lambda f, h: wz.atomic.add(f, 0, 1), "an atomic needs one element"),
        (lambda f, h: wz.atomic.add(wz.local_array(4, wz.int32), 0, 1), "atomics work on array"),
    ],
)
def test_an_atomic_that_cannot_exist_is_refused(use, message):
    @wz.kernel
    def misuse(floats, halves):
        use(floats, halves)

    with pytest.raises(wz.CompileError, match=message):
        misuse(np.zeros((2, 2), np.float32), np.zeros(2, np.float16), grid=1)


def _count(i, where, counts, sums):
    wz.atomic.add(counts, where[i], 1)
    wz.atomic.add(sums, where[i], i % 5)


@wz.kernel
def histogram(where, counts, sums):
    _count(wz.index(), where, counts, sums)


@wz.jit
def histogram_on_the_host(where, sums):
    counts = wz.zeros(len(sums), wz.int64)
    for i in wz.batch(len(where)):
        _count(i, where, counts, sums)
    return counts


@pytest.mark.not_emulated
@pytest.mark.parametrize(("bins", "step"), [(1, 1), (100, -1), (7000, 2), (50_000, 1)])
def test_a_histogram_of_any_length_is_numpys(device, bins, step):
    where = np.random.default_rng(bins).integers(0, bins, 200_001)
    counts, sums = fenced(np.ones(bins, np.int32)), np.zeros(2 * bins, np.float32)[::step][:bins]
    histogram(where, counts, sums, grid=len(where), device=device)
    np.testing.assert_array_equal(counts - 1, np.bincount(where, minlength=bins))
    np.testing.assert_array_equal(histogram_on_the_host(where, sums), counts - 1)
    np.testing.assert_array_equal(sums, 2 * np.bincount(where, np.arange(len(where)) % 5, bins))


def test_a_thread_sees_its_own_updates_through_another_name(device):
    @wz.kernel
    def double(a, b):
        for _ in range(10):
            wz.atomic.add(a, 0, b[0])

    x, y = wz.ones(1, wz.int32, device=device), wz.ones(1, wz.int32, device=device)
    for a, b in (x, y), (x, y), (y, y), (x, y):
        double(a, b, grid=1)
    assert (x.tolist(), y.tolist()) == ([1 + 20 + 10 * 1024], [1024])


@pytest.mark.parametrize(
    ("statements", "is_copied"),
    [
        ("wz.atomic.add(a, b[i], 1)", True),
        ("wz.atomic.max(a, b[i], 1); wz.atomic.max(a, 0, 2)", True),
        ("wz.atomic.max(a, b[i], 1); wz.atomic.add(a, 0, 2)", False),
        ("wz.atomic.add(a, a[i], 1)", False),
        ("b[i] = wz.atomic.add(a, 0, 1)", False),
        ("wz.atomic.add(a, 0, wz.atomic.load(b, 0))", False),
        ("wz.atomic.fence(); wz.atomic.add(a, 0, 1)", False),
        ("wz.atomic.add(a if i else b, 0, 1); wz.atomic.max(a, 0, 2)", False),
    ],
)
def test_a_worker_copies_only_what_no_thread_looks_at(statements, is_copied):
    kernel = wz.kernel(wz.from_source(f"def f(a, b):\n    i = wz.index()\n    {statements}"))
    text = kernel.inspect(np.zeros(4, np.int32), np.zeros(4, np.int32), grid=4, target="ir")
    assert ("'copy'" in text) is is_copied
