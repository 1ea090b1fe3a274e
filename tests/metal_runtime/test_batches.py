"""When a command buffer is committed: for an idle GPU, by its expected time, and in a replay."""

import math
import os

import pytest
from harness.metal_runtime import get, load, plus, put
from metal_runtime.test_opening import pose_as_a_mac

import wootz as wz
from wootz.emulator import api
from wootz.emulator.api.objects import NSError
from wootz.emulator.api.timeline import Submission
from wootz.emulator.executor import LoadedKernel
from wootz.errors import DeviceError
from wootz.runtime.metal import open_metal, queue

WATCHDOG = 0.2


class Gpu:
    """The emulator with a clock of its own: a kernel takes `pace` seconds for each thread."""

    def __init__(self, monkeypatch):
        self.pace, self.commits = 1e-9, []
        attempt, run = Submission.attempt, LoadedKernel.run
        durations = []

        def run_timed(kernel, **launch):
            durations.append(self.pace * math.prod(launch["threads"]))
            return run(kernel, **launch)

        def attempt_timed(submission, command):
            before = submission.ended
            attempt(submission, command)
            submission.began, submission.ended = 0.0, before + sum(durations)
            durations.clear()

        def commit(own):
            commit_batch(own)
            self.commits.append(own._in_flight[-1])

        commit_batch = queue.Queue._commit
        monkeypatch.setattr(queue.Queue, "_commit", commit)
        monkeypatch.setattr(Submission, "attempt", attempt_timed)
        monkeypatch.setattr(LoadedKernel, "run", run_timed)

    def finish(self, device):
        """Run what has been committed, as a GPU would while the host is busy elsewhere."""
        for batch in device._queue._in_flight:
            device._queue._await(batch)

    @property
    def longest(self):
        return max(batch.seconds for batch in self.commits)


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.undo()  # These tests do depend on time.
    return Gpu(monkeypatch)


@wz.kernel
def count(x):
    x[wz.index()] += 1


def test_an_idle_gpu_gets_the_work_at_the_next_launch(gpu, emulator):
    add, x = load(emulator, "add"), put(emulator, [0])
    get(emulator, plus(add, x, 0))
    gpu.commits.clear()
    for launches in range(27):
        add.launch([x, x, 1, 1], 1, 1)
        if launches % 3 == 2:
            gpu.finish(emulator)
    assert [batch.commands for batch in gpu.commits] == [1] + [3] * 8
    assert get(emulator, x) == [27]


def test_a_busy_gpu_gets_full_batches(gpu, emulator):
    add, x = load(emulator, "add"), put(emulator, [0])
    get(emulator, plus(add, x, 0))
    gpu.commits.clear()
    for _ in range(129):
        add.launch([x, x, 1, 1], 1, 1)
    assert [batch.commands for batch in gpu.commits] == [1, 64, 64]


def test_slow_kernels_are_spread_over_command_buffers(gpu, emulator):
    gpu.pace = 0.009
    add, x = load(emulator, "add"), put(emulator, [0])
    for _ in range(100):
        add.launch([x, x, 1, 1], 1, 1)
    assert get(emulator, x) == [100]
    assert 0.009 < gpu.longest < WATCHDOG / 4


def test_a_kernel_that_was_quick_on_few_threads_is_not_taken_to_be_so_on_many(gpu, emulator):
    gpu.pace = 0.01 / queue.WAVE
    nothing = load(emulator, "nothing")
    for groups in [queue.WAVE // 1024] * 8 + [8 * queue.WAVE // 1024] * 8:
        nothing.launch([], groups, 1024)
    emulator.wait()
    assert gpu.longest == pytest.approx(0.08, abs=0.021)


@pytest.mark.parametrize(("seconds", "least", "most"), [(0, 1, 8), (0.004, 100, 260)])
def test_a_replay_is_cut_by_its_time(gpu, emulator, seconds, least, most):
    x = wz.zeros(1, wz.int32, device=emulator)
    count(x, grid=1, group_size=1)
    emulator.wait()
    gpu.pace = seconds  # As if a number among the arguments had grown.
    with wz.record() as steps:
        count(x, grid=1, group_size=1)
    emulator.wait()
    gpu.commits.clear()
    steps.replay(1000)
    assert x.tolist() == [1002]
    assert least <= len(gpu.commits) <= most and gpu.longest < WATCHDOG / 4


def test_a_replay_gathers_only_once_its_recording_has_been_timed(gpu, emulator):
    x = wz.zeros(1, wz.int32, device=emulator)
    count(x, grid=1, group_size=1)
    emulator.wait()
    gpu.pace = 0.002
    with wz.record() as steps:
        count(x, grid=1, group_size=1)
    steps.replay(500)
    assert x.tolist() == [502]
    assert gpu.longest < WATCHDOG


@pytest.mark.parametrize(
    ("reason", "is_watchdog"),
    [
        ("Impacting Interactivity (0000000e:kIOGPUCommandBufferCallbackError...)", True),
        ("Caused GPU Timeout Error (00000002:kIOGPUCommandBufferCallbackErrorTimeout)", True),
        ("The operation could not be completed. (MTL4CommandQueueErrorDomain error 1.)", True),
        ("Insufficient Memory (00000008:kIOGPUCommandBufferCallbackErrorOutOfMemory)", False),
    ],
)
def test_a_kill_names_the_watchdog_and_the_remedy(emulator, monkeypatch, reason, is_watchdog):
    def kill(submission, command):
        submission.error = NSError(reason)
        attempt(submission, command)

    attempt = Submission.attempt
    with monkeypatch.context() as patch, pytest.raises(DeviceError) as caught:
        patch.setattr(Submission, "attempt", kill)
        get(emulator, plus(load(emulator, "add"), put(emulator, [1]), 1))
    message = str(caught.value)
    assert reason in message
    assert ("watchdog" in message) == ("shorter launches" in message) == is_watchdog


@pytest.mark.parametrize("chosen", [None, "0"])
def test_the_watchdog_is_relaxed_before_metal_is_opened_unless_the_user_chose(monkeypatch, chosen):
    name, modules, seen = "AGX_RELAX_CDM_CTXSTORE_TIMEOUT", api.modules(), []
    monkeypatch.setattr(os, "environ", {name: chosen} if chosen else {})
    (gpu,) = modules[0].MTLCopyAllDevices()
    modules[0].MTLCreateSystemDefaultDevice = lambda: seen.append(os.environ[name]) or gpu
    pose_as_a_mac(monkeypatch, modules)
    open_metal(api_version="3")
    assert seen == [chosen or "1"]
