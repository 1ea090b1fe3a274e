"""Threads compile at once, and leave the interpreter, a fork and Ctrl-C as they were."""

import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness.jit import in_child

import wootz as wz
from wootz.compiler import driver
from wootz.compiler.concurrency import compiling


@pytest.fixture
def lowerings(monkeypatch, tmp_path, device):
    """Has each lowering of `scale` call a function first. The device's own code is ready."""
    wz.kernel(scale)(np.ones(4, np.float32), -1, grid=4, device=device)
    monkeypatch.setenv("WOOTZ_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("WOOTZ_TUNING_DIR", str(tmp_path / "tuning"))
    lower = driver.lower

    def watch(call):
        monkeypatch.setattr(driver, "lower", lambda *a, **k: (call(), lower(*a, **k))[1])

    return watch


def scale(x, FACTOR: wz.Const):
    x[wz.index()] = wz.exp(x[wz.index()]) * FACTOR


def scaled(factor, device):
    x = np.zeros(64, np.float32)
    wz.kernel(scale)(x, factor, grid=64, device=device)
    return x.sum()


def test_kernels_are_lowered_at_once(device, lowerings):
    lowerings(threading.Barrier(2, timeout=60).wait)
    before = sys.getrecursionlimit(), gc.isenabled()
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(scaled, (2, 3), [device] * 2)) == [128, 192]
    assert (sys.getrecursionlimit(), gc.isenabled()) == before


def test_threads_that_want_one_kernel_compile_it_once(device, lowerings):
    seen = []
    lowerings(lambda: seen.append(1))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(scaled, [5] * 4, [device] * 4)) == [320] * 4
    assert seen == [1]


def test_a_tuners_candidates_are_lowered_at_once(device, lowerings, monkeypatch):
    monkeypatch.setenv("WOOTZ_NUM_THREADS", "2")
    lowerings(threading.Barrier(2, timeout=60).wait)
    x = np.zeros(64, np.float32)
    wz.autotune({"FACTOR": [7, 11]})(wz.kernel(scale))(x, grid=64, device=device)
    assert x.sum() in (7 * 64, 11 * 64)


def test_the_recursion_limit_stays_raised_until_the_last_has_finished():
    before, entered, may_leave = sys.getrecursionlimit(), threading.Event(), threading.Event()

    def stay():
        with compiling():
            entered.set()
            may_leave.wait()

    other = threading.Thread(target=stay)
    with compiling():
        other.start()
        entered.wait()
    meanwhile = sys.getrecursionlimit(), gc.isenabled()
    may_leave.set()
    other.join()
    assert meanwhile[0] > before == sys.getrecursionlimit() and meanwhile[1]


COMMON = """
    import gc, itertools

    os.environ.update(WOOTZ_TUNING_DIR="")
    factors = itertools.count(2)

    @wz.kernel
    def scale(x, FACTOR: wz.Const):
        x[wz.index()] *= FACTOR

    def works():
        x, factor = np.ones(4), next(factors)
        scale(x, factor, grid=4)
        return x.sum() == 4 * factor

    def is_as_it_was():
        return sys.getrecursionlimit() == 1000 and gc.isenabled()

    works()
    os.environ.update(WOOTZ_CACHE_DIR="")
"""


def test_a_fork_gets_its_turn_among_threads_that_never_stop_compiling(tmp_path):
    script = """
    def busy():
        while not done:
            assert works()

    done, threads = False, [threading.Thread(target=busy) for _ in range(3)]
    for thread in threads:
        thread.start()
    for _ in range(3):
        time.sleep(0.02)
        if not (child := os.fork()):
            signal.alarm(60)
            os._exit(0 if is_as_it_was() and works() else 1)
        print(os.waitpid(child, 0)[1])
    done = True
    """
    assert in_child(tmp_path, COMMON + script) == ["0"] * 3


def test_ctrl_c_ends_a_tuning_with_most_candidates_not_compiled(tmp_path):
    script = """
    from wootz.compiler import driver

    def lower(*arguments, real=driver.lower, **keywords):
        lowered.append(1)
        if threading.current_thread() is threading.main_thread():
            signal.raise_signal(signal.SIGINT)
        stopped.wait()
        return real(*arguments, **keywords)

    lowered, stopped, sys.stderr = [], threading.Event(), open(os.devnull, "w")
    driver.lower, usual = lower, driver.lower
    try:
        wz.autotune({"FACTOR": list(range(100, 120))})(scale)(np.ones(4), grid=4)
    except KeyboardInterrupt:
        stopped.set()
    for thread in set(threading.enumerate()) - {threading.main_thread()}:
        thread.join()
    driver.lower = usual
    print(len(lowered) <= 4, is_as_it_was(), works())
    """
    assert in_child(tmp_path, COMMON + script, 4) == ["True True True"]
