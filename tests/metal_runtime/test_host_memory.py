"""A large host array is wrapped for a launch, and nobody can tell that from a copy."""

import gc
import mmap
import threading
import weakref

import numpy as np
import pytest

import wootz as wz
from wootz.emulator.api.device import MTLDevice
from wootz.emulator.api.timeline import MTLSharedEvent
from wootz.runtime.metal import MetalDevice

N, STEP = 1 << 15, 1 << 9
SOME = slice(None, None, STEP)


@wz.kernel
def add(a, b, out):
    i = wz.index() * STEP
    out[i] = a[i] + b[i]


@wz.kernel
def count(x, where):
    x[where[wz.index()]] += 1


@pytest.fixture
def copied(monkeypatch):
    """The sizes of the large uploads and downloads."""
    sizes = []

    def watch(name, position):
        def noted(device, *places):
            sizes.extend(n for n in [len(places[position])] if n >= N)
            method(device, *places)

        method = getattr(MetalDevice, name)
        monkeypatch.setattr(MetalDevice, name, noted)

    watch("upload", 1)
    watch("download", 0)
    return sizes


def ramp(n=N):
    return np.arange(n, dtype=np.int32)


def launch(device, a, b, out):
    add(a, b, out, grid=N // STEP, device=device)


def check(device, a, b, out):
    expected = out.copy()
    expected[SOME] = (a + b)[SOME]
    launch(device, a, b, out)
    assert np.array_equal(out, expected)


@pytest.mark.parametrize(
    "views",
    [
        lambda x: (x[:N], x[N : 2 * N], x[2 * N : 3 * N]),
        lambda x: (x[3 : N + 3], x[3 : N + 3], x[3 : N + 3]),
        lambda x: (x[1 : N + 1], x[2 : N + 2], x[:N]),
        lambda x: (x[N:0:-1], x[N + 1 :: 2][:N], x[N + 2 :: 2][:N]),
    ],
    ids=["sharing pages", "the same", "overlapping", "strided"],
)
def test_views_of_one_array_are_not_copied_and_nothing_else_changes(metal, copied, views):
    x, expected = ramp(4 * N), ramp(4 * N)
    a, b, out = views(expected)
    out[SOME] = (a + b)[SOME]
    launch(metal, *views(x))
    assert np.array_equal(x, expected) and copied == []


def test_a_file_that_is_mapped_for_reading_is_read_and_never_written(metal, copied, tmp_path):
    ramp().tofile(path := tmp_path / "ramp")
    frozen = np.memmap(path, np.int32, "r")
    check(metal, frozen, frozen, ramp())
    with pytest.raises(ValueError, match="`out` is read-only"):
        launch(metal, ramp(), ramp(), frozen)
    assert copied == []


def test_memory_is_let_go_at_once_and_may_come_back_with_other_pages(metal, copied):
    gc.disable()
    try:
        for k in range(4):
            with mmap.mmap(-1, 4 * N) as pages:  # It cannot be closed while an array holds it.
                x = np.frombuffer(pages, np.int32)
                x[:] = k
                check(metal, x, x, x)
                gone = weakref.ref(x)
                del x
                assert gone() is None
    finally:
        gc.enable()
    assert not (copied or metal._queue._borrowed or metal._memory._borrowed)


def test_after_a_fault_the_array_has_what_was_written_and_serves_again(metal):
    x = np.zeros(N, np.int32)
    with pytest.raises(IndexError, match=str(N)) as caught:
        count(x, np.int32([5, N]), grid=2, device=metal)
    count(x, np.int32([5, 6]), grid=2, device=metal)
    assert caught.traceback and (x[5], x[6], x.sum()) == (2, 1, 3)


def test_an_atomic_on_a_byte_at_either_end_leaves_its_neighbours(metal):
    x = np.zeros(4 * N, np.int8)
    count(x[1:-1], np.int32([0, -1, -1]), grid=3, device=metal)
    assert [*x[:3], *x[-3:]] == [0, 1, 0, 0, 2, 0]


def test_an_unchecked_overrun_is_found_and_does_not_reach_the_neighbour(emulator):
    x, unchecked = np.zeros(2 * N, np.int32), wz.kernel(count.__wrapped__, boundscheck=False)
    with pytest.raises(IndexError):
        unchecked(x[1:N], np.int32([N - 1]), grid=1, device=emulator)
    assert not x.any()


def test_an_interrupted_launch_ends_before_the_caller_has_the_array_again(emulator, monkeypatch):
    def interrupt(*arguments):
        patch.undo()
        raise KeyboardInterrupt

    x = ramp()
    launch(emulator, x, x, x)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(MTLSharedEvent, "waitUntilSignaledValue_timeoutMS_", interrupt)
        launch(emulator, x, x, x)
    assert x[STEP] == 4 * STEP


def test_the_devices_own_memory_is_not_wrapped_a_second_time(metal, copied):
    own = wz.asarray(ramp(), device=metal)
    exported, out = np.from_dlpack(own), np.zeros(N, np.int32)
    copied.clear()
    launch(metal, own, exported, out)
    assert np.array_equal(out[SOME], 2 * ramp()[SOME]) and copied == [4 * N]


def test_threads_may_read_one_array(metal):
    shared, outs = ramp(), [np.zeros(N, np.int32) for _ in range(3)]

    def accumulate(out):
        for _ in range(10):
            launch(metal, shared, out, out)

    threads = [threading.Thread(target=accumulate, args=[out]) for out in outs]
    for each in (*(thread.start for thread in threads), *(thread.join for thread in threads)):
        each()
    assert [out[STEP] for out in outs] == [10 * STEP] * 3


def test_what_metal_will_not_wrap_is_copied(emulator, copied, monkeypatch):
    selector = "newBufferWithBytesNoCopy_length_options_deallocator_"
    monkeypatch.setattr(MTLDevice, selector, lambda *arguments: None)
    check(emulator, ramp(), ramp(), ramp())
    assert copied == [4 * N] * 4


def test_a_hand_written_kernel_shares_only_what_it_may_write_and_can_address(metal, copied):
    source = "kernel void k(device int4* a, device int4* b) { a[0] += b[0]; b[0] = 0; }"
    kernel = wz.metal.compile("#include <metal_stdlib>\n" + source, metal)["k"]
    pages = np.frombuffer(mmap.mmap(-1, 12 * N), np.int32)
    pages[:] = 1
    frozen = pages[2 * N :]
    frozen.flags.writeable = False
    for a, b in ((pages[:N], frozen), (pages[:N], pages[N + 1 : 2 * N])):
        kernel(a, b, grid=1)
    assert (pages[0], pages[N + 1], frozen[0]) == (3, 0, 1)
    assert copied == [4 * N, 4 * N - 4, 4 * N - 4]


def test_tuning_and_derivatives_see_the_arrays_as_a_launch_does(metal):
    @wz.autotune([{"group_size": 32}, {"group_size": 64}])
    @wz.kernel
    def triple(x):
        x[wz.index() * STEP] *= 3

    @wz.kernel
    def square(x, out):
        out[wz.index() * STEP] = x[wz.index() * STEP] ** 2

    x = np.ones(N, np.float32)
    triple(x, grid=N // STEP, device=metal)
    dx, out, seed = np.zeros_like(x), np.zeros_like(x), np.ones_like(x)
    square.vjp(wz.Dual(x, dx), wz.Dual(out, seed), grid=N // STEP, device=metal)
    assert [(a[SOME].tolist(), a[1]) for a in (x, out, dx)] == [
        ([value] * (N // STEP), rest) for value, rest in ((3, 1), (9, 0), (6, 0))
    ]
