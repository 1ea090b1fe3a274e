"""Rows, their results, and the clocks."""

import contextlib
import ctypes
import os
import statistics
import time
from typing import NamedTuple

import numpy as np

import wootz as wz

ROWS = []


class Result(NamedTuple):
    """`ratio` is the peer's figure over ours, and `target` the least that it should be.

    The command fills in `row`, `date` and the peer's `version`.
    """

    workload: str
    ours: float
    peer_name: str
    peer: float
    target: float | None = None
    note: str = ""
    unit: str = "s"
    row: str = ""
    date: str = ""
    version: str = ""

    @property
    def ratio(self):
        return self.peer / self.ours


def row(*devices):
    """Register a generator of results, which takes the device, for the devices named."""

    def register(function):
        ROWS.append((function.__name__, devices, function))
        return function

    return register


def keep_freed_memory():
    """Else glibc may hand back a peer's result after every call, and fault it in on the next."""
    trim_threshold, top_pad, mmap_threshold = -1, -2, -3
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        for option, size in (
            (trim_threshold, 1 << 30),
            (top_pad, 1 << 26),
            (mmap_threshold, 1 << 25),
        ):
            mallopt(option, size)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def check(name, found, expected, tolerance=1e-5):
    """Stop unless `found` is within `tolerance` of the float64 reference, in the 2-norm."""
    error = np.linalg.norm(np.asarray(found, np.float64) - expected) / np.linalg.norm(expected)
    if not error <= tolerance:
        raise SystemExit(f"{name} is wrong: its relative error is {error:.1e}")


def wall_times(functions, *, calls=1, seconds=0.6):
    """The median time of a call of each function, in turns so that all meet the same noise."""
    samples = {name: [] for name in functions}
    for _ in range(3):
        for name, function in functions.items():
            function()
            end = time.perf_counter() + seconds / 3
            while True:
                start = time.perf_counter()
                for _ in range(calls):
                    function()
                samples[name].append((time.perf_counter() - start) / calls)
                if time.perf_counter() > end:
                    break
            time.sleep(0.05)  # Lets one library's spinning threads go to sleep.
    return {name: statistics.median(times) for name, times in samples.items()}


def peak_bytes(function):
    """How far a call raises the process's resident memory; `None` where the system cannot say."""

    def resident(name):
        with open("/proc/self/status") as lines:
            return next(1024 * int(line.split()[1]) for line in lines if line.startswith(name))

    time.sleep(0.2)  # JAX frees a result on another thread.
    try:
        ctypes.CDLL(None).malloc_trim(0)
        with open("/proc/self/clear_refs", "w") as control:
            control.write("5")  # This resets the high-water mark.
        before = resident("VmHWM")
    except (AttributeError, OSError, StopIteration):
        return None
    function()
    return resident("VmHWM") - before


def device_times(device, functions):
    """The median time of each function's work: by CUDA's events, L2 flushed; or by waiting."""
    if not device.name.startswith("cuda"):
        return wall_times({n: lambda f=f: (f(), wz.synchronize()) for n, f in functions.items()})
    import torch

    flush, samples = (
        torch.empty(1 << 28, dtype=torch.uint8, device="cuda"),
        {n: [] for n in functions},
    )
    for _ in range(60):
        for name, function in functions.items():
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            flush.zero_()
            flush.zero_()  # Also keeps the GPU busy while the host queues what follows.
            start.record()
            function()
            end.record()
            samples[name].append((start, end))
    torch.cuda.synchronize()
    return {
        name: statistics.median(start.elapsed_time(end) for start, end in events[10:]) / 1000
        for name, events in samples.items()
    }


def against(workload, times, targets, notes=None):
    """A result for each peer in `times`, whose entry "wootz" is ours."""
    for name, seconds in times.items():
        if name != "wootz":
            note = (notes or {}).get(name, "")
            yield Result(workload, times["wootz"], name, seconds, targets.get(name), note)


@contextlib.contextmanager
def environment(**variables):
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def first_call_time(make):
    """The median time of the first call of `make(n)`, for several n but not the process's first."""
    times = []
    for n in range(8):
        call = make(n)
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])
