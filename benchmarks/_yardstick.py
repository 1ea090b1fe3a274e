"""Sets the work of our Metal kernels beside that of MLX's, which Apple's compiler produced.

Both run on the emulator, which counts. The results are counts, and say nothing certain about time.
"""

import functools
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np

import wootz as wz
from benchmarks.harness import Result, check

RELEASE = "0.32.5"
_CACHE = Path(__file__).parents[1] / ".cache" / "conformance"
_TARGET = round(1 / 1.15, 2)

WEIGHTS = {
    **dict.fromkeys(["float", "integer", "branch"], 1),
    **dict.fromkeys(["multiply", "left shift", "bit count", "conversion", "exp or log"], 4),
    **dict.fromkeys(["high multiply", "right shift", "fast root"], 8),
    "shuffle": 2,
    "address": 3.3,
    "long add": 4.7,
    "fast divide": 6,
    "SIMD scan": 12,
    "fast sine": 14,
    "root": 15,
    "long multiply": 16,
    "SIMD reduction": 16,
    "matrix": 17.5,
    "sine": 24,
    "permutation": 30,
    "divide": 31,
    # Nobody has published the rest, so these are guesses.
    **dict.fromkeys(["access", "atomic", "barrier", "fence"], 1),
    "precise exp or log": 12,
    "integer divide": 40,
    "other": 40,
    "long divide": 160,
}
"""Cycles for each class of instruction on an M1 Max, by Philip Turner's metal-benchmarks."""


@functools.cache
def metallib(platform="macosx_14_0_arm64"):
    """The bytes of MLX's library. Its wheel is fetched once, and never installed."""
    wheel = _CACHE / f"mlx_metal-{RELEASE}-py3-none-{platform}.whl"
    if not wheel.exists():
        options = ["--no-deps", "--only-binary=:all:", "--platform", platform, "--dest", _CACHE]
        command = [sys.executable, "-m", "pip", "download", *options, f"mlx-metal=={RELEASE}"]
        if subprocess.run(command, check=False).returncode:
            raise ModuleNotFoundError(name="mlx-metal")
    with zipfile.ZipFile(wheel) as archive:
        return archive.read("mlx/lib/mlx.metallib")


@functools.cache
def mlx(device):
    """MLX's kernels by name, to be launched as those of `wz.metal.load` are."""
    return wz.metal.load(metallib(), device=device)


def counted(run):
    """The work of all the kernels that `run()` launches."""
    with wz.profile() as profile:
        run()
    first, *others = profile.counts.values()
    return sum(others, first)


def figures(counts):
    """Arguments, and a thread's own arrays, count as instructions but not as accesses.

    A barrier counts once for each SIMD-group that waits at it, whatever the size of the groups.
    """
    accesses = counts.loads + counts.stores
    return {
        "accesses": sum(n for (space, _), n in accesses.items() if space in ("device", "group")),
        "barriers": counts.instructions["barrier"],
        "weighted instructions": sum(WEIGHTS[kind] * n for kind, n in counts.instructions.items()),
    }


def compare(workload, ours, theirs):
    """The results for two `Counts`. A figure that is zero for us has no ratio, and no result."""
    notes = {"weighted instructions": f"live registers: {ours.registers} and {theirs.registers}"}
    for name, figure in figures(ours).items():
        if figure:
            peer = f"Apple-compiled MLX {RELEASE}", figures(theirs)[name]
            yield Result(
                f"{workload}: {name}", figure, *peer, _TARGET, notes.get(name, ""), "count"
            )


def beside(workload, theirs, out, expected, spellings):
    """`theirs` writes `out`. So does each of `spellings`, unless it returns its result."""
    tolerance = 1e-5 if out.dtype == np.float32 else 2e-3
    peer = counted(theirs)
    check("MLX", out.numpy(), expected, tolerance)
    for name, run in spellings.items():
        out[...], returned = 0, []
        ours = counted(lambda run=run, returned=returned: returned.append(run()))
        check(name, (out if returned[0] is None else returned[0]).numpy(), expected, tolerance)
        yield from compare(f"{workload}, {name}", ours, peer)
