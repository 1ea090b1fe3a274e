"""What must not grow: memory with launches, and compile time faster than the kernel."""

import gc
import itertools
import os
import subprocess
import time

import numpy as np

import wootz as wz
from benchmarks import kernels
from benchmarks.harness import Result, check, environment, normal, row, wall_times

EVERY_DEVICE = ("cpu", "cuda", "metal", "emulator")


def resident_bytes():
    gc.collect()
    if os.path.exists("/proc/self/statm"):
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return 1024 * int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(os.getpid())]))


@row(*EVERY_DEVICE)
def memory(device):
    x = wz.asarray(normal(256), device=device)

    def held_after(launches):
        for _ in range(launches):
            kernels.add(x, x, wz.empty_like(x), grid=len(x))
        wz.synchronize()
        return resident_bytes(), sum(device.bytes_held())

    before, after = held_after(5000), held_after(100_000)
    for kind, first, last in zip(("resident", "device"), before, after, strict=True):
        yield Result(
            f"{kind} memory, 100,000 launches",
            max(last, 1),
            "before",
            max(first, 1),
            0.99,
            unit="B",
        )


@row(*EVERY_DEVICE)
def compile_growth(device):
    x, out = wz.asarray(normal(64), device=device), wz.empty(64, wz.float32, device=device)
    patterns = (
        "a = a * 0.5 + x[(i + {n}) % len(x)]",
        "b = a - {n} if a > b else b * 0.25",
        "if b < {n}: a = a + b * 0.125",
        "a, b = b * 0.5, a + 1",
    )

    def seconds(statements, salt):
        lines = ["i = wz.index()", f"a = b = x[i] + {salt}"]
        lines += [patterns[n % len(patterns)].format(n=n) for n in range(statements)]
        kernel = wz.kernel(
            wz.from_source("\n    ".join(["def long(x, out):", *lines, "out[i] = a + b"]))
        )
        start = time.perf_counter()
        kernel(x, out, grid=len(x))
        return time.perf_counter() - start

    salt = int(np.random.default_rng().integers(1 << 20))
    with environment(WOOTZ_CACHE_DIR=""):
        short, long = (
            min(seconds(statements, salt + k) for k in range(2)) for statements in (200, 2000)
        )
    yield Result("compile 2,000 statements", long, "15 x 200 statements", 15 * short, 1)


@row("cpu")
def expression_growth(device):
    x = normal(64) / 8

    def seconds(lines):
        body = ["t, u = t * u + c, t - u * c"] * lines
        function = wz.jit(wz.from_source("\n    ".join(["def f(t, u, c):", *body, "return t, u"])))
        start = time.perf_counter()
        function(x, x, 0.1)
        return time.perf_counter() - start

    with environment(WOOTZ_CACHE_DIR=""):
        short, long = (min(seconds(lines) for _ in range(2)) for lines in (40, 400))
    yield Result("compile 400 lines that reuse arrays", long, "15 x 40 lines", 15 * short, 1)


def _helper(v):
    return wz.sin(v) + wz.exp(-v * v) * wz.log1p(abs(v))


@row("cpu")
def compile_calls(device):
    heads = {wz.kernel: "if (i := wz.index()) >= 0:", wz.jit: "for i in wz.batch(len(x)):"}

    def seconds(decorator, dtype, salt):
        lines = [heads[decorator], f"v = x[i] + {salt}", *["v = helper(v)"] * 32, "x[i] = v"]
        source = "def calls(x):\n    " + "\n        ".join(lines)
        function, x = decorator(wz.from_source(source, {"helper": _helper})), np.zeros(64, dtype)
        start, expected = time.perf_counter(), x + salt
        function(x, **({"grid": len(x), "device": device} if decorator is wz.kernel else {}))
        taken = time.perf_counter() - start
        for _ in range(32):
            expected = np.sin(expected) + np.exp(-expected * expected) * np.log1p(abs(expected))
        check("wootz", x, expected)
        return taken

    with environment(WOOTZ_CACHE_DIR=""):
        for decorator, dtype in itertools.product(heads, ("float32", "float64")):
            best = min(seconds(decorator, dtype, salt) for salt in (1, 2))
            title = f"compile 32 calls of sin, exp and log1p, {decorator.__name__}, {dtype}"
            yield Result(title, best, "limit", 0.5, 1)


@row("emulator")
def softmax(device):
    host = normal(256, 1000)
    x, out = wz.asarray(host, device=device), wz.empty(host.shape, wz.float32, device=device)

    def run():
        kernels.softmax(x, out, groups=len(x), group_size=256)
        return out.numpy()

    check("wootz", run(), kernels.reference_softmax(host))
    yield Result(
        "softmax 256 x 1000, race search on", wall_times({"wootz": run})["wootz"], "limit", 1, 1
    )
