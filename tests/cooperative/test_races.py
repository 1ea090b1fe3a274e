"""The emulator names races by their Python lines.

Each kernel takes `mended`, which turns it into its correct twin. Lines that race end in `# here`.
"""

import inspect
import re

import numpy as np
import pytest

import wootz as wz

SIZE = 64
X = np.arange(1, 2 * SIZE + 1, dtype=np.int32)
GROUPS = X.reshape(2, SIZE)
RACY = []


def racy(element, expected):
    """Note the element that the report must name, and how the twin leaves `out` to begin."""

    def note(function):
        RACY.append(pytest.param(function, element, np.ravel(expected), id=function.__name__))
        return function

    return note


@racy(r"tile\[\d+\]", GROUPS[:, ::-1])
def read_before_the_write_is_done(x, out, mended: wz.Const):
    t, tile = wz.group.thread(), wz.group.array(SIZE, x.dtype)
    tile[t] = 0
    wz.group.barrier()
    tile[t] = x[wz.index()]  # here
    if mended:
        wz.group.barrier()
    out[wz.index()] = tile[SIZE - 1 - t]  # here


@racy(r"tile\[\d+\]", 3 * np.roll(GROUPS, -1, 1))
def overwrite_in_the_next_iteration(x, out, mended: wz.Const):
    t, tile = wz.group.thread(), wz.group.array(SIZE, x.dtype)
    for k in range(3):
        tile[t] = x[wz.index()] * k  # here
        wz.group.barrier()
        out[wz.index()] += tile[(t + 1) % SIZE]  # here
        if mended:
            wz.group.barrier()


@racy(r"part\[\d+\]", GROUPS.sum(1))
def tree_whose_last_steps_trust_lockstep(x, out, mended: wz.Const):
    t, part = wz.group.thread(), wz.group.array(SIZE, x.dtype)
    part[t] = x[wz.index()]
    wz.group.barrier()
    for stride in (32, 16, 8, 4, 2, 1):
        if t < stride:
            part[t] += part[t + stride]  # here
        if mended:
            wz.simd.barrier()
    if t == 0:
        out[wz.group.index()] = part[0]


@racy(r"sums\[\d+\]", GROUPS.cumsum(1))
def scan_in_place(x, out, mended: wz.Const):
    t, sums = wz.group.thread(), wz.group.array(SIZE, x.dtype)
    sums[t] = x[wz.index()]
    for distance in (1, 2, 4, 8, 16, 32):
        wz.group.barrier()
        below = sums[t - distance] if t >= distance else 0  # here
        if mended:
            wz.group.barrier()
        sums[t] += below  # here
    out[wz.index()] = sums[t]


@racy(r"tile\[\d+\]", GROUPS[:, np.arange(SIZE) ^ 32])
def simd_barrier_between_simd_groups(x, out, mended: wz.Const):
    t, tile = wz.group.thread(), wz.group.array(SIZE, x.dtype)
    tile[t] = 0
    wz.group.barrier()
    tile[t] = x[wz.index()]  # here
    (wz.group if mended else wz.simd).barrier()
    out[wz.index()] = tile[t ^ 32]  # here


@racy(r"count\[0\]", GROUPS.sum(1))
def plain_read_beside_atomic_additions(x, out, mended: wz.Const):
    count = wz.group.array(1, x.dtype)
    count[0] = 0
    wz.group.barrier()
    wz.atomic.add(count, 0, x[wz.index()])  # here
    if mended:
        wz.group.barrier()
    if wz.group.thread() == 0:
        out[wz.group.index()] = count[0]  # here


@racy(r"out\[[0-3]\]", np.bincount(X % 4))
def histogram_without_atomics(x, out, mended: wz.Const):
    if mended:
        wz.atomic.add(out, x[wz.index()] % 4, 1)
    else:
        out[x[wz.index()] % 4] = out[x[wz.index()] % 4] + 1  # here


@racy(r"out\[0\]", [1])
def different_values_stored_in_one_flag(x, out, mended: wz.Const):
    if x[wz.index()] % 9 == 0:
        out[0] = 1 if mended else wz.index()  # here


@racy(r"x\[\d+\]", X + np.roll(X, 1))
def stencil_in_place(x, out, mended: wz.Const):
    i = wz.index()
    total = x[i - 1] + x[i]  # here
    (out if mended else x)[i] = total  # here


@racy(r"x\[\d+\]", -GROUPS[:, ::-1])
def group_barrier_between_groups(x, out, mended: wz.Const):
    i = wz.index()
    x[i] = -x[i]  # here
    wz.group.barrier()
    out[i] = x[i ^ (SIZE - 1 if mended else SIZE)]  # here


@racy(r"x\[\d+\]", [GROUPS.sum(), 2])
def last_group_without_fences(x, out, mended: wz.Const):
    total = wz.group.sum(x[wz.index()])
    if wz.group.thread() == 0:
        x[wz.index()] = total  # here
        if mended:
            wz.atomic.fence()
        if wz.atomic.add(out, 1, 1) == 1:
            if mended:
                wz.atomic.fence()
            out[0] = x[0] + x[SIZE]  # here


@racy(r"second\[\d+\]", GROUPS)
def race_in_arrays_that_share_their_bytes(x, out, mended: wz.Const):
    t, first, second = (
        wz.group.thread(),
        wz.group.array(5000, x.dtype),
        wz.group.array(5000, x.dtype),
    )
    first[t] = x[wz.index()]
    wz.group.barrier()
    v = first[SIZE - 1 - t]
    second[t] = v  # here
    if mended:
        wz.group.barrier()
    out[wz.index()] = second[SIZE - 1 - t]  # here


@pytest.fixture(params=["msl", "air"])
def compiler(request):
    return request.param


@pytest.fixture
def emulator(compiler):
    return wz.device("emulator", compiler=compiler)


def run(function, device, *arguments, **options):
    out = np.zeros_like(X)
    kernel = wz.kernel(function, group_size=SIZE, **options)
    kernel(X.copy(), out, *arguments, groups=2, device=device)
    return out


def marked_lines(function):
    lines, first = inspect.getsourcelines(function)
    return {(first + n, line.strip()) for n, line in enumerate(lines) if line.endswith("# here\n")}


def accesses(error):
    """The line's number, the thread and the line's text, for each access in a report."""
    pattern = rf"{re.escape(__file__)}:(\d+): (thread \d+ of group \d+) .*\n +(.*)"
    return [(int(line), thread, text) for line, thread, text in re.findall(pattern, str(error))]


@pytest.mark.parametrize(("function", "element", "expected"), RACY)
def test_a_race_is_named_by_its_lines_threads_and_element(emulator, function, element, expected):
    with pytest.raises(wz.RaceError, match=f"^data race on {element}") as caught:
        run(function, emulator, False)
    first, second = accesses(caught.value)
    assert {first[::2], second[::2]} == marked_lines(function)
    assert first[1] != second[1]


@pytest.mark.parametrize(("function", "element", "expected"), RACY)
def test_its_mended_twin_is_right(device, function, element, expected):
    np.testing.assert_array_equal(run(function, device, True)[: len(expected)], expected)


def test_the_search_can_be_turned_off(compiler):
    unwatched = wz.device("emulator", compiler=compiler, races=False)
    assert run(different_values_stored_in_one_flag, unwatched, False)[0] % 9 == 8


def test_a_read_of_group_memory_that_was_never_written_is_found(emulator):
    def one_short(x, out):
        t, halo = wz.group.thread(), wz.group.array(SIZE + 1, x.dtype)
        halo[t] = x[wz.index()]
        wz.group.barrier()
        out[wz.index()] = halo[t + 1]  # here

    with pytest.raises(wz.RaceError, match=r"read of unwritten group memory, halo\[64\]") as caught:
        run(one_short, emulator)
    ((line, thread, text),) = accesses(caught.value)
    assert ({(line, text)}, thread) == (marked_lines(one_short), "thread 63 of group 0")


def past_a_buffer(x, out):
    out[wz.index() + 1] = 1  # here


def past_a_group_array(x, out):
    t, a, b = wz.group.thread(), wz.group.array(SIZE, x.dtype), wz.group.array(SIZE, x.dtype)
    b[t] = t
    a[t + 1] = t  # here
    wz.group.barrier()
    out[wz.index()] = a[1] + b[1]


@pytest.mark.parametrize(
    ("function", "element"), [(past_a_buffer, r"out\[128\]"), (past_a_group_array, r"a\[64\]")]
)
def test_an_access_outside_an_array_is_found_without_bounds_checks(emulator, function, element):
    with pytest.raises(IndexError, match=f"writes {element}.*out of bounds") as caught:
        run(function, emulator, boundscheck=False)
    assert {access[::2] for access in accesses(caught.value)} == marked_lines(function)


def test_a_wait_for_a_later_group_is_reported_and_does_not_hang():
    def wait_for_last(x, out):
        if wz.index() == 2 * SIZE - 1:
            wz.atomic.store(out, x[0], 1)
        while wz.index() == 0 and not wz.atomic.load(out, x[0]):
            pass

    with pytest.raises(wz.DeviceError, match="for ever: no running thread changes it"):
        run(wait_for_last, "emulator")
