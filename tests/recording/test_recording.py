"""`wz.record`: a replay does what the block did, again."""

import gc
import threading

import numpy as np
import pytest
from harness.launches import add, copy

import wootz as wz


@wz.kernel
def relax(u, out):
    i = wz.index()
    out[i] = (u[i - 1] + 2 * u[i] + u[(i + 1) % len(u)]) // 4 + i


@wz.kernel
def count_to(counter, limit):
    counter[0] += 1
    assert counter[0] != limit, f"reached {counter[0]}"
    print(counter[0])


def zeros(device, n=4):
    return wz.zeros(n, wz.int32, device=device)


def test_a_solver_gives_what_numpy_does(device):
    expected = np.arange(50, dtype=np.int32) ** 2
    u, v = wz.asarray(expected, device=device, copy=True), zeros(device, 50)
    for _ in range(2):  # So that the native way is known before the recording starts.
        relax(u, v, grid=50)
    with wz.record() as steps:
        relax(u, v, grid=50)
        relax(v, u, grid=50)
    assert len(steps) == 2
    done = 0
    for n, total in ((0, 1), (1, 2), (71, 73)):
        steps.replay(n)
        for _ in range(2 * (total - done)):
            expected = (np.roll(expected, 1) + 2 * expected + np.roll(expected, -1)) // 4
            expected += np.arange(50, dtype=np.int32)
        done = total
        assert u.tolist() == expected.tolist()


def test_copies_fills_and_uploads_are_replayed_and_temporaries_live(device):
    total, host = zeros(device), np.array([1, 2, 3, 4], np.int32)

    @wz.kernel
    def accumulate(x, total):
        total[wz.index()] += x[wz.index()]

    with wz.record() as steps:
        fresh = zeros(device)
        add(fresh, 10, grid=4)
        accumulate(fresh.copy(), total, grid=4)
        fresh[:] = host
        accumulate(fresh, total, grid=4)
    del fresh, accumulate
    host[:] = 0
    gc.collect()
    others = [wz.full(4, 99, wz.int32, device=device) for _ in range(8)]
    steps.replay(2)
    assert total.tolist() == [33, 36, 39, 42]
    assert [other.tolist() for other in others] == [[99] * 4] * 8


def test_array_operations_are_replayed(device):
    x = wz.asarray([3, 1, 2], wz.int32, device=device)
    with wz.record() as steps:
        offsets = wz.asarray([10, 20, 30], wz.int32, device=device)
        offsets += x
        x[...] = offsets[::-1] - offsets.sum()
    steps.replay(2)
    expected = np.array([3, 1, 2])
    for _ in range(3):
        offsets = expected + np.array([10, 20, 30])
        expected = offsets[::-1] - offsets.sum()
    assert x.tolist() == expected.tolist()


def test_a_replay_reads_what_the_arrays_hold_now(device):
    x, out = zeros(device), zeros(device)
    with wz.record() as steps:
        copy(x, out, grid=4)
    x[1] = 7
    steps.replay()
    assert out.tolist() == [0, 7, 0, 0]


def test_prints_and_faults_reach_the_next_wait_once(device, capsys):
    counter = zeros(device, 1)
    with wz.record() as steps:
        count_to(counter, 4, grid=1)
    steps.replay(2)
    device.synchronize()
    assert capsys.readouterr().out == "1\n2\n3\n"
    steps.replay(1)
    with pytest.raises(AssertionError, match="reached 4"):
        device.synchronize()
    steps.replay(1)
    assert counter.item() == 5


def test_a_gradient_and_another_recording_can_be_recorded(device):
    x, dx, out, dout = (wz.full(4, v, wz.float32, device=device) for v in (3, 0, 0, 0))
    with wz.record() as seed:
        add(dout, 1.0, grid=4)
    copy.vjp(wz.Dual(x, dx), wz.Dual(out, dout), grid=4)
    with wz.record() as steps:
        seed.replay(2)
        copy.vjp(wz.Dual(x, dx), wz.Dual(out, dout), grid=4)
    steps.replay(3)
    assert dx.tolist() == [9] * 4


def test_what_a_replay_could_not_repeat_is_refused(device):
    x = zeros(device)
    for read in (x.numpy, x[0].item, wz.synchronize):
        with pytest.raises(RuntimeError, match="a recording cannot wait"), wz.record() as steps:
            read()
    with pytest.raises(RuntimeError, match="only once its `with` block has run"):
        steps.replay()
    if device.name != "cpu":
        with pytest.raises(RuntimeError, match="host array `x`"), wz.record():
            add(np.zeros(4, np.int32), 1, grid=4, device=device)
    assert x.tolist() == [0] * 4


def test_numpy_arrays_and_host_functions_are_replayed_in_order_and_wait():
    @wz.jit
    def double(x):
        x *= 2

    x, counter = np.zeros(4, np.int32), np.zeros(1, np.int32)
    with wz.record() as steps:
        add(x, 1, grid=4)
        double(x)
        count_to(counter, 5, grid=1)
    steps.replay(3)
    assert x.tolist() == [30] * 4
    with pytest.raises(AssertionError, match="reached 5"):
        steps.replay(1)
    with pytest.raises(RuntimeError, match="use what `<lambda>` returns"), wz.record():
        wz.jit(lambda x: x[0])(x)


def test_other_threads_are_not_recorded():
    x = np.zeros(4, np.int32)
    with wz.record() as steps:
        other = threading.Thread(target=add, args=(x, 1), kwargs={"grid": 4})
        other.start()
        other.join()
    steps.replay(5)
    assert (len(steps), x.tolist()) == (0, [1] * 4)


def test_misuse():
    with wz.record() as steps:
        pass
    with pytest.raises(ValueError, match="-1 times"):
        steps.replay(-1)
    with pytest.raises(TypeError):
        steps.replay(1.5)
    with pytest.raises(RuntimeError, match="made once"), steps:
        pass


def test_a_replay_reads_index_arrays_and_counters_anew(device):
    x, order = wz.asarray([10, 20, 30], device=device), wz.asarray([1, 2, 0], device=device)
    history, step = wz.zeros((3, 2), wz.int64, device=device), wz.asarray(0, device=device)
    with wz.record() as steps:
        x[:] = x[order]
        history[step] = x[0] + order[step]
        step += 1
    steps.replay(2)
    assert history.tolist() == [[21, 21], [32, 32], [10, 10]]
    with pytest.raises(RuntimeError, match="cannot take a view at an index"), wz.record():
        history[step - 1]
    steps.replay()
    with pytest.raises(IndexError, match="index 3 is out of bounds"):
        x.tolist()
