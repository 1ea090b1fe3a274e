"""Memory, threads and processes."""

import gc
import sys
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness.launches import add, copy, run_python

import wootz as wz


def test_queued_work_keeps_what_the_caller_drops(device):
    out = wz.zeros((3, 1000), wz.int32, device=device)
    for row in range(3):
        data = np.full(1000, row + 1, np.int32)
        copy(wz.asarray(data, device=device), out[row], grid=1000)
        data[:] = -1
        wz.full(1000, -1, wz.int32, device=device)
    assert (out.numpy().T == [1, 2, 3]).all()


def test_a_fault_outlives_its_kernel(device):
    x = wz.zeros(1, wz.int32, device=device)
    wz.kernel(add.__wrapped__)(x, 1, grid=2)
    gc.collect()
    with pytest.raises(IndexError, match=r"x\[wz.index\(\)\] \+= amount"):
        device.synchronize()


def test_a_kernel_keeps_no_argument_and_can_be_collected(device):
    kernel = wz.kernel(copy.__wrapped__)
    x, out = np.zeros(2, np.int32), wz.zeros(2, wz.int32, device=device)
    kernel(x, out, grid=2, device=device)
    references = [weakref.ref(thing) for thing in (x, out, kernel)]
    del x, out
    assert [reference() for reference in references] == [None, None, kernel]
    del kernel
    gc.collect()
    assert references[2]() is None


def blocks_gained(step, count):
    """How many more objects Python holds after `count` steps, once its caches are warm."""
    for _ in range(200):
        step()
    gc.collect()
    before = sys.getallocatedblocks()
    for _ in range(count):
        step()
    gc.collect()
    return sys.getallocatedblocks() - before


def test_memory_is_flat_over_launches_on_fresh_temporaries(device):
    count = 1000 if device.name == "emulator" else 100_000
    out = wz.zeros(64, wz.float32, device=device)

    def settled():
        device.synchronize()
        gc.collect()
        return device.bytes_held()[0], sys.getrefcount(out), sys.getrefcount(device)

    def batch():
        for _ in range(5):
            copy(wz.empty(64, wz.float32, device=device), out, grid=64)
        device.synchronize()

    batch()
    before = settled()
    assert blocks_gained(batch, count // 5) < 500
    assert settled() == before


def test_memory_is_flat_over_launches_on_host_arrays():
    add(np.zeros(64), 1.0, grid=64)
    tracemalloc.start()
    try:
        for _ in range(100_000):
            add(np.zeros(64), 1.0, grid=64)
        assert tracemalloc.get_traced_memory()[0] < 50_000
    finally:
        tracemalloc.stop()


def test_memory_is_flat_over_launches_with_fresh_lambdas():
    @wz.kernel
    def run(out, f):
        out[0] = f(1)

    out = np.zeros(1)
    assert blocks_gained(lambda: run(out, lambda v: v + 1, grid=1), 2000) < 500


def test_threads_share_a_kernel_from_its_first_launch(device):
    @wz.kernel
    def step(x, f):
        x[wz.index()] = f(x[wz.index()])

    def count(dtype):
        x = wz.zeros(size, dtype, device=device)
        for _ in range(rounds):
            step(x, lambda v: v + 1, grid=size)
            add(x, 1, grid=size)
        return set(x.tolist())

    size, rounds = (40, 10) if device.name == "emulator" else (50_000, 200)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(count, [wz.int32, wz.float32] * 2))
    finally:
        sys.setswitchinterval(interval)
    assert results == [{2 * rounds}] * 4


def test_the_child_of_a_fork_launches_and_compiles():
    output = run_python(
        """
        import os, signal, numpy as np, wootz as wz

        @wz.kernel
        def triangle(out):
            i = wz.index()
            for k in range(i + 1):
                out[i] += k

        def total(dtype):
            triangle(out := np.zeros(101, dtype), grid=101)
            return int(out[100])

        total(np.int32)
        if not (child := os.fork()):
            signal.alarm(120)
            print(total(np.int32), total(np.int64), flush=True)
            os._exit(0)
        print(os.waitpid(child, 0)[1], total(np.int32))
        """,
        WOOTZ_NUM_THREADS=3,
    )
    assert output.split() == ["5050", "5050", "0", "5050"]


def test_importing_and_defining_load_no_compiler_or_driver():
    output = run_python("""
        import sys, numpy
        before = set(sys.modules)
        import wootz as wz
        wz.kernel(lambda x: None)
        heavy = ("llvmlite", "ml_dtypes", "wootz.compiler", "wootz.emulator", "wootz.runtime.cuda")
        heavy += ("wootz.frontend", "wootz.ir", "wootz.metal")
        heavy += tuple({"hashlib", "traceback"} - before)
        print([name for name in sys.modules if name.startswith(heavy)])
    """)
    assert output == "[]"


def test_the_fault_of_a_thread_that_has_ended_is_not_lost(device):
    @wz.kernel
    def overrun(x):
        x[wz.index()] = 1

    x = wz.zeros(3, wz.int32, device=device)
    launcher = threading.Thread(target=lambda: overrun(x, grid=4))
    launcher.start()
    launcher.join()
    with pytest.raises(IndexError, match="index 3 is out of bounds"):
        x.numpy()
    assert x.tolist() == [1, 1, 1]
