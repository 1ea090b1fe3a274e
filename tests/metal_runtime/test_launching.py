import contextlib
import gc
import itertools
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness.metal_runtime import get, load, plus, put

from wootz.emulator.api.buffers import MTLBuffer
from wootz.emulator.api.objects import NSError
from wootz.emulator.api.timeline import MTLSharedEvent, Submission
from wootz.emulator.executor import LoadedKernel
from wootz.errors import DeviceError, RaceError
from wootz.runtime.base import Pointer
from wootz.runtime.metal import open_emulator
from wootz.runtime.metal.program import fold_groups


def test_a_long_chain_of_kernels_runs_in_order(metal, storage):
    add, value = load(metal, "add"), put(metal, range(100), storage=storage)
    for k in range(300):
        value = plus(add, value, k)
    assert get(metal, value) == [i + sum(range(300)) for i in range(100)]


def test_a_pointer_is_bound_at_its_offset(metal):
    a = put(metal, [1, 2, 3, 4])
    load(metal, "add").launch([Pointer(a.buffer, 4), Pointer(a.buffer, 12), 1, -7], 1, 1)
    assert get(metal, a) == [1, 2, 3, -5]


@pytest.mark.parametrize("count", [1, 510, 511, 5000])
def test_arguments_arrive_as_words_however_many(metal, count):
    echo, outs = load(metal, "echo"), []
    for turn in range(3):
        words = [-(2**63), 2**63 - 1, *range(turn, count)][:count]
        out = put(metal, [0] * len(words), np.int64)
        echo.launch([out, len(words), *words], -(-count // 64), 64)
        outs.append((out, words))
    assert [get(metal, out, np.int64) for out, _ in outs] == [words for _, words in outs]


def test_a_kernel_may_take_nothing(metal):
    load(metal, "nothing").launch([], 1, 1)
    assert get(metal, put(metal, [1], storage="private")) == [1]


def test_pointers_beyond_the_slots_are_reached_by_address(metal, storage):
    pointers = [Pointer(put(metal, [0, 1 << i % 16], storage=storage).buffer, 4) for i in range(33)]
    out = pointers[-1]
    load(metal, "many").launch(pointers, 1, 1)
    del pointers
    put(metal, [0, 0], storage=storage)
    assert get(metal, out) == [1 + (1 << 13) + (1 << 14) + (1 << 15)]


def test_a_gpu_without_addresses_refuses_more_pointers_than_slots(monkeypatch):
    monkeypatch.setattr(MTLBuffer, "gpuAddress", lambda self: 0)
    device = open_emulator(system="macos14")
    assert get(device, plus(load(device, "add"), put(device, [1]), 1)) == [2]
    with pytest.raises(DeviceError, match="can take 30 arrays"):
        load(device, "many").launch([put(device, [0])] * 33, 1, 1)


@pytest.mark.parametrize("group_size", [1, 7, 256, 1024])
def test_groups_fold_into_rows_only_past_32_bits(group_size):
    most = (2**32 - 1) // group_size
    assert fold_groups(most, group_size) == (most, 1, 1)
    for groups in (most + 1, 2**32 + 1, 2**45 + 3):
        x, y, z = fold_groups(groups, group_size)
        assert x * group_size < 2**32 and z == 1
        assert groups <= x * y < groups + y
    with pytest.raises(ValueError, match="cannot launch"):
        fold_groups(2**64, group_size)


def test_a_group_over_the_limit_of_its_kernel_is_refused(metal):
    narrow, out = load(metal, "narrow"), put(metal, [0])
    with pytest.raises(ValueError, match=r"`narrow` can have 1 to 64 threads .*, not 65"):
        narrow.launch([out], 1, 65)
    narrow.launch([out], 1, 64)
    assert get(metal, out) == [1]


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        (b"kernel void k() { undeclared(); }", "undeclared"),
        (b"kernel void other() {}", "no kernel named 'k'"),
        (b"MTLB" + bytes(200), "Metal refused"),
        (b"\xff", "utf-8"),
    ],
)
def test_code_that_cannot_be_loaded_is_a_device_error_with_the_cause(metal, code, cause):
    with pytest.raises(DeviceError, match=cause):
        metal.load(code, "k")


@pytest.mark.parametrize(
    ("name", "arguments", "error"),
    [("race", 1, RaceError), ("add", 4, IndexError), ("divergent", 1, DeviceError)],
)
def test_a_fault_is_raised_once_by_the_next_wait(emulator, name, arguments, error):
    add, a = load(emulator, "add"), put(emulator, range(64))
    load(emulator, name).launch([a, put(emulator, range(63)), 64, 0][:arguments], 1, 64)
    value = put(emulator, [0])
    for _ in range(200):
        value = plus(add, value, 1)
    with pytest.raises(error):
        emulator.wait()
    assert get(emulator, value) == [200]


def test_the_search_for_races_can_be_turned_off():
    device = open_emulator(races=False)
    out = put(device, [-1])
    load(device, "race").launch([out], 1, 64)
    assert get(device, out)[0] in range(64)


def test_a_reused_block_is_checked_against_its_new_size(emulator):
    add, a = load(emulator, "add"), put(emulator, range(100))
    address = plus(add, a, 0).buffer.address
    emulator.wait()
    short = put(emulator, range(99))
    assert short.buffer.address == address
    add.launch([a, short, 100, 0], 4, 32)
    with pytest.raises(IndexError):
        emulator.wait()


def test_work_that_is_killed_without_a_signal_ends_the_wait(emulator, monkeypatch):
    def kill(self, command):
        self.error = NSError("GPU Timeout Error")
        attempt(self, command)

    attempt, a = Submission.attempt, put(emulator, [0])
    with monkeypatch.context() as patch, pytest.raises(DeviceError, match="GPU Timeout Error"):
        patch.setattr(Submission, "attempt", kill)
        emulator.fill(a, 1, 4)
        emulator.wait()
    emulator.fill(a, 0, 4)
    assert get(emulator, a) == [0]


def test_an_interrupted_wait_can_be_taken_up_again(emulator, monkeypatch):
    slices = []

    def still_running(self, value, timeout):
        slices.append(timeout)
        if len(slices) == 3:
            raise KeyboardInterrupt
        return False

    out = plus(load(emulator, "add"), put(emulator, [1]), 1)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(MTLSharedEvent, "waitUntilSignaledValue_timeoutMS_", still_running)
        emulator.wait()
    assert max(slices) <= 100
    assert get(emulator, out) == [2]


def test_a_kernel_that_ctrl_c_stops_is_reported_and_not_run_again(emulator, monkeypatch):
    def interrupted(self, **launch):
        raise KeyboardInterrupt

    out = plus(load(emulator, "add"), put(emulator, [1]), 1)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(LoadedKernel, "run", interrupted)
        emulator.wait()
    with pytest.raises(DeviceError, match="results are incomplete"):
        emulator.wait()
    assert get(emulator, out) == [0]


def interrupt_after_metal_call(number):
    """Press Ctrl-C while the runtime is inside one of its calls to Metal."""
    calls = itertools.count()

    def profile(frame, event, result):
        if (
            event == "return"
            and not frame.f_code.co_name.startswith("__")
            and frame.f_globals["__name__"].startswith("wootz.emulator.api")
            and frame.f_back.f_globals["__name__"].startswith("wootz.runtime")
            and next(calls) == number
        ):
            signal.raise_signal(signal.SIGINT)

    sys.setprofile(profile)


def test_ctrl_c_during_any_call_to_metal_leaves_the_device_usable(emulator):
    add, echo, zero = load(emulator, "add"), load(emulator, "echo"), put(emulator, [0])
    a, words = put(emulator, [0], storage="private"), put(emulator, [0], np.int64)

    def work(k):
        for _ in range(2):
            emulator.copy(a, zero, 4)
            add.launch([a, a, 1, k], 1, 1)
            echo.launch([words, 1, k], 1, 1)
        return get(emulator, a) + get(emulator, words, np.int64)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        for number in itertools.count():
            assert work(number) == [number, number]
            interrupt_after_metal_call(number)
            with contextlib.suppress(KeyboardInterrupt):
                work(-1)
                break
            sys.setprofile(None)
    finally:
        sys.setprofile(None)
        signal.signal(signal.SIGINT, handler)
    assert number > 40


def test_threads_share_a_device(metal):
    add, start = load(metal, "add"), threading.Barrier(4)

    def count(step):
        start.wait()
        value = put(metal, [0], storage="private" if step % 2 else "shared")
        for turn in range(1, 151):
            value = plus(add, value, step)
            assert turn % 50 or get(metal, value) == [turn * step]
        return get(metal, value)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(count, [1, 2, 3, 4])) == [[150], [300], [450], [600]]
    finally:
        sys.setswitchinterval(interval)


def test_memory_is_flat_while_nothing_waits(emulator):
    add, value = load(emulator, "add"), put(emulator, [0])

    def launch(count):
        nonlocal value
        for _ in range(count):
            value = plus(add, value, 1)
        gc.collect()
        return tracemalloc.get_traced_memory()[0], sum(emulator.bytes_held())

    tracemalloc.start()
    try:
        early, late = launch(512), launch(2048)
    finally:
        tracemalloc.stop()
    assert late[1] == early[1]
    assert late[0] - early[0] < 2048 * 16
    assert get(emulator, value) == [2560]


def test_a_process_that_exits_with_work_queued_leaves_no_encoder_open():
    program = """
from wootz.runtime.base import Pointer
from wootz.runtime.metal import open_emulator
for version in "34":
    device = open_emulator(api_version=version)
    device.fill(Pointer(device.allocate(8)), 1, 8)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
