"""Updates that collide, beside Numba's serial loop."""

import numpy as np

import wootz as wz
from benchmarks.harness import Result, check, row, wall_times

PARTICLES = 4_000_000


def by_updates(x, rho, i):
    cell = int(x[i])
    rho[cell] += cell + 1 - x[i]
    rho[cell + 1] += x[i] - cell


def by_atomics(x, rho, i):
    cell = int(x[i])
    wz.atomic.add(rho, cell, cell + 1 - x[i])
    wz.atomic.add(rho, cell + 1, x[i] - cell)


@wz.kernel
def in_a_kernel(deposit, x, rho):
    deposit(x, rho, wz.index())


@wz.jit
def in_a_batch(deposit, x, rho):
    for i in wz.batch(len(x)):
        deposit(x, rho, i)


@row("cpu")
def deposit(device):
    import numba

    one = numba.njit(by_updates, inline="always")

    @numba.njit
    def serial(x, rho):
        for i in range(len(x)):
            one(x, rho, i)

    for cells in 512, 2**16, 2**20, 2**24:
        x, rho = np.random.default_rng(0).uniform(0, cells - 1, PARTICLES), np.zeros(cells)
        whole = x.astype(int)
        expected = np.bincount(whole, 1 - x % 1, cells) + np.bincount(whole + 1, x % 1, cells)
        runs = {
            "Numba, serial": lambda x=x, rho=rho: serial(x, rho),
            "atomics, kernel": lambda x=x, rho=rho: in_a_kernel(by_atomics, x, rho, grid=len(x)),
            "`+=`, batch": lambda x=x, rho=rho: in_a_batch(by_updates, x, rho),
        }
        for threads in sorted({1, min(2, wz.workers())}):
            with wz.threads(threads):
                for name, run in runs.items():
                    rho[:] = 0
                    run()
                    check(name, rho, expected)
                times = wall_times(runs)
            peer = times.pop("Numba, serial")
            for name, ours in times.items():
                workload = f"deposit in {cells:,} cells, {name}, on {threads}"
                yield Result(workload, ours, "Numba, serial", peer, 1)
