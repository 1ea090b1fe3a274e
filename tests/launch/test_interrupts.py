"""Ctrl-C stops any long work on the CPU, and all goes on as before."""

import numpy as np
import pytest
from harness.jit import in_child

import wootz as wz
from wootz.native import polling

COMMON = """
    import _thread

    LONG = 10**15
    flags, x = np.zeros(2, np.int32), np.ones(64, np.float32)

    def stopped(call, send=lambda: os.kill(os.getpid(), signal.SIGINT)):
        def watch():
            while not flags[0]:
                time.sleep(0.001)
            send()

        flags[:] = 0
        threading.Thread(target=watch, daemon=True).start()
        try:
            call()
        except KeyboardInterrupt as error:
            return error.__context__ is None and int(wz.sum(wz.arange(10**5))) == 4999950000

    @wz.kernel
    def endless(flags, x, n):
        i = wz.index()
        wz.atomic.store(flags, 0, 1)
        while x[i] > 0:
            x[i] = 3 - x[i]
"""


@pytest.mark.parametrize("threads", [1, 4])
def test_every_kind_of_kernel(tmp_path, threads):
    script = """
    def counted(flags, x, n):
        wz.atomic.store(flags, 0, 1)
        for k in range(n, 0, -1):
            x[wz.index()] += 1

    def nested(flags, x, n):
        wz.atomic.store(flags, 0, 1)
        for _ in range(10**5):
            for _ in range(10**5):
                for k in range(len(x)):
                    x[k] = x[k] / 2 + 1

    def rows(flags, x, n):
        wz.atomic.store(flags, 0, 1)
        for _ in range(n):
            for k in range(len(x)):
                x[k] = x[k] / 2 + 1

    def broadcast(flags, x, n):
        wz.atomic.store(flags, 0, 1)
        for k in range(len(n)):
            x[0] = x[0] / 2 + n[k]

    def one_thread_spins(flags, x, n):
        while wz.index() == 63 and not wz.atomic.load(flags, 1):
            wz.atomic.store(flags, 0, 1)

    def barrier(flags, x, n):
        wz.atomic.store(flags, 0, 1)
        shared = wz.group.array(32, wz.int32)
        for k in range(n):
            shared[wz.group.thread()] = k % 3 == 0
            wz.group.barrier()
            x[wz.index()] = shared[0]

    def tiles(flags, x, n):
        wz.atomic.store(flags, 0, 1)
        for k in range(n):
            wz.tile.store(x, 0, wz.tile.load(x, 0, 64) / 2 + k)

    def derivative(flags, x, n):
        def settle(v):
            for _ in range(n):
                v = wz.sin(v)
            return v

        wz.atomic.store(flags, 0, 1)
        x[wz.index()] = wz.jvp(settle, (x[0],), (x[1],))[1]

    def huge_grid(flags, x, n):
        wz.atomic.store(flags, 0, 1)

    wide = np.broadcast_to(x[0], LONG)
    for function, n, launch in [
        (endless.__wrapped__, 0, {"grid": 64}),
        (counted, LONG, {"grid": 64}),
        (nested, 0, {"grid": 1}),
        (rows, LONG, {"grid": 1}),
        (broadcast, wide, {"grid": 1}),
        (one_thread_spins, 0, {"grid": 64}),
        (barrier, LONG, {"groups": 2, "group_size": 32}),
        (tiles, LONG, {"groups": 1}),
        (derivative, LONG, {"grid": 64}),
        (huge_grid, 0, {"grid": 2**38}),
        (huge_grid, 0, {"grid": (2**19, 2**19)}),
    ]:
        kernel = wz.kernel(function)
        for way in ("general", "native"):
            x[:] = 1
            assert stopped(lambda: kernel(flags, x, n, **launch)), (function, way)
    """
    assert in_child(tmp_path, COMMON + script, threads) == []


def test_every_way_to_launch(tmp_path):
    script = """
    x[:] = -1
    with wz.record() as steps:
        endless(flags, x, 0, grid=64)
    x[:] = 1
    print(stopped(lambda: steps.replay(2)))

    sys.stderr = open(os.devnull, "w")
    tuned = wz.autotune([{"group_size": 32}, {"group_size": 64}])(endless)
    print(stopped(lambda: tuned(flags, x, 0, grid=64)))
    print(stopped(lambda: endless(flags, x, 0, grid=64), _thread.interrupt_main))
    """
    assert in_child(tmp_path, COMMON + script) == ["True"] * 3


def test_the_derivatives_of_a_kernel(tmp_path):
    script = """
    @wz.kernel
    def settle(flags, x, n):
        wz.atomic.store(flags, 0, 1)
        v = x[wz.index()]
        for _ in range(n):
            v = wz.sin(v)
        x[wz.index()] = v

    for launch in (settle.vjp, settle.vjp, settle.jvp):
        print(stopped(lambda: launch(flags, wz.Dual(x, np.ones_like(x)), LONG, grid=64)))
    x[:], dx = 1, np.ones_like(x)
    settle.vjp(flags, wz.Dual(x, dx), 1, grid=64)
    print(np.allclose(dx, np.cos(1)))
    """
    assert in_child(tmp_path, COMMON + script) == ["True"] * 4


def test_array_operations(tmp_path):
    script = """
    def orbit(v):
        while v > 0:
            v = 3 - v
        return v

    signal.signal(signal.SIGALRM, signal.default_int_handler)
    some = wz.asarray(x, device="cpu")
    for operation, short, long in [
        (lambda a: wz.map(orbit, a), -some, some),
        (wz.fuse(lambda a: wz.map(orbit, a) + 1), -some, some),
        (wz.sum, wz.broadcast_to(some[0], (2**31,)), wz.broadcast_to(some[0], (2**39,))),
    ]:
        operation(short)
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        try:
            operation(long)
        except KeyboardInterrupt:
            print(float(wz.sum(some)))
    """
    assert in_child(tmp_path, COMMON + script) == ["64.0"] * 3


def test_only_the_main_threads_work_stops_and_what_it_printed_is_shown(tmp_path):
    script = """
    @wz.kernel
    def wait(flags, done):
        while not wz.atomic.load(flags, 0):
            pass
        done[wz.index()] = 1

    @wz.kernel
    def talkative(flags, x):
        print("started")
        endless.__wrapped__(flags, x, 0)

    release, done = np.zeros(1, np.int32), np.zeros(256, np.int32)
    other = threading.Thread(target=lambda: wait(release, done, grid=256))
    other.start()
    print(stopped(lambda: talkative(flags, x, grid=1)))
    release[0] = 1
    other.join()
    print(done.sum())
    """
    assert in_child(tmp_path, COMMON + script) == ["started", "True", "256"]


def test_a_handler_that_returns_loses_no_work(tmp_path):
    script = """
    @wz.kernel
    def wait(flags, x):
        while not wz.atomic.load(flags, 1):
            wz.atomic.store(flags, 0, 1)
        x[wz.index()] = 2

    signal.signal(signal.SIGINT, lambda *_: flags.fill(int(wz.sum(wz.arange(10**4)))))
    print(stopped(lambda: wait(flags, x, grid=64)), x.sum())
    """
    assert in_child(tmp_path, COMMON + script) == ["None 128.0"]


@pytest.mark.parametrize("step", [1, 3, -1, -4])
def test_a_loop_of_many_strips_runs_each_iteration_once(step):
    @wz.jit
    def fold(start, stop, last):
        total = count = 0
        for k in range(start, stop, step):
            total ^= k
            count += 1
            if k == last:
                break
        return total, count

    n = 2 * polling.INTERVAL + 5
    for low in (0, 2**31 - 1 - n, 2**63 - 1 - n, -(2**63)):
        steps = range(*(low, low + n)[:: 1 if step > 0 else -1], step)
        for taken in (steps, steps[: len(steps) // 2]):
            values = taken[0] + step * np.arange(len(taken))
            expected = np.bitwise_xor.reduce(values), len(taken)
            assert fold(steps.start, steps.stop, taken[-1]) == expected


@pytest.mark.parametrize("shape", [(200_000, 3), (5, 0), (3, 400_000)])
@pytest.mark.parametrize("step", [1, -3])
def test_a_loop_around_walks_runs_each_iteration_once(shape, step):
    @wz.jit
    def add_rows(a, out, rows):
        for i in range(rows[0], rows[1], step):
            out[i] += 1
            for j in range(a.shape[1]):
                out[i] += a[i, j]

    a, out, expected = np.ones(shape), np.zeros(shape[0]), np.zeros(shape[0])
    rows = range(len(a))[::step]
    add_rows(a, out, (rows.start, rows.stop))
    expected[::step] = 1 + shape[1]
    assert np.array_equal(out, expected)


def test_a_kernel_of_bounded_work_has_no_safepoint():
    @wz.kernel
    def smooth(x, out, n):
        for k in range(n if out.ndim else 8):
            x[wz.index()] += k

    x = np.ones(9, np.float32)
    assert "wootz_poll" not in smooth.inspect(x, np.zeros(()), 8, grid=9, target="asm")
    assert "wootz_poll" in smooth.inspect(x, x.copy(), 8, grid=9, target="asm")
