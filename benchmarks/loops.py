"""Host functions and their parallel loops, beside Numba."""

import numpy as np

import wootz as wz
from benchmarks import kernels
from benchmarks.harness import Result, against, check, normal, row, wall_times


@wz.jit
def axpy(a, x, y):
    for i in wz.batch(len(x)):
        y[i] += a * x[i]


@wz.jit
def meet(arrivals):
    """Each share waits for all the others, so no thread can do two."""
    count = wz.workers()
    arrivals[0] = 0
    for _ in wz.batch(count, minbatch=1, per="thread"):
        arrivals[16 * (1 + wz.worker())] = 1
        wz.atomic.add(arrivals, 0, 1)
        while wz.atomic.load(arrivals, 0) < count:
            pass


@row("cpu")
def batch_axpy(device):
    import numba

    def loop(a, x, y):
        for i in numba.prange(len(x)):
            y[i] += a * x[i]

    peers = {"Numba prange": numba.njit(parallel=True)(loop), "Numba, serial": numba.njit(loop)}
    for power in (2, 4, 5, 6):
        a, x, y = np.float32(1e-3), normal(10**power), np.empty(10**power, np.float32)
        runs = {
            n: lambda f=f, a=a, x=x, y=y: f(a, x, y) for n, f in {"wootz": axpy, **peers}.items()
        }
        for name, run in runs.items():
            y[:] = 1
            run()
            check(name, y, 1 + float(a) * x.astype(np.float64))
        targets = {"Numba prange": 1, "Numba, serial": 0.67 if power == 2 else None}
        yield from against(
            f"axpy of {10**power:,}, whole call", wall_times(runs, calls=50), targets
        )


@row("cpu")
def scaling(device):
    counts = sorted({min(2**k, wz.workers()) for k in range(wz.workers().bit_length() + 1)})
    arrivals, image = np.zeros(16 * (1 + wz.workers()), np.int32), np.zeros((2048, 2048), np.int32)
    calls, draws = {}, {}
    for count in counts:
        with wz.threads(count):
            calls |= wall_times({count: lambda: meet(arrivals)}, calls=200, seconds=0.3)
            draws |= wall_times(
                {count: lambda: kernels.mandelbrot(image, kernels.STEPS, grid=image.shape)}
            )
    kernels.check_mandelbrot("wootz", image)
    for count in counts[1:]:
        note = f"fork and join: {(calls[count] - calls[1]) * 1e6:.2f} µs"
        yield Result(
            f"{count} threads meet, whole call", calls[count], "1 thread", calls[1], note=note
        )
    for count in counts[1:]:
        yield Result(f"mandelbrot 2048², {count} threads", draws[count], "1 thread", draws[1])


@wz.jit
def product(a, b):
    return a @ b


@row("cpu")
def host_product(device):
    for size in (512, 1024):
        host = normal(size, size)
        a = wz.asarray(host, device=device)
        check("wootz", product(a, a).numpy(), host.astype(np.float64) @ host)
        runs = {"wootz": lambda a=a: product(a, a), "wz.Array": lambda a=a: a @ a}
        yield from against(f"{size} x {size} `@` in wz.jit", wall_times(runs), {"wz.Array": 0.85})
