"""What the environment says of the processor to use, and of how much of it."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
import os
import subprocess
import sys
from pathlib import Path

from wootz.errors import DeviceError
from wootz.native import llvm
from wootz.native.activation import MAX_THREADS

# LLVM aborts the process when it is given a 64-bit triple and a CPU that it does not know.
_TRIAL = """
import sys, llvmlite.binding as llvm
llvm.initialize_all_targets(); llvm.initialize_all_asmprinters()
machine = llvm.Target.from_triple(sys.argv[1]).create_target_machine(sys.argv[2])
machine.emit_assembly(llvm.parse_assembly("define void @f() { ret void }"))
"""
_KNOWN = ("x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4", "haswell", "skylake-avx512")


def machine(name: str | None = None) -> llvm.Machine:
    """The CPU that LLVM calls `name`; by default that of `WOOTZ_CPU`, or else this one."""
    name, host = name or os.environ.get("WOOTZ_CPU"), llvm.host()
    if not name or name == "native":
        return host
    triple = host.triple
    if name.startswith("apple-") and not triple.startswith(("arm64", "aarch64")):
        triple = "arm64-apple-macosx14.0.0"
    if not _is_known(triple, name):
        raise DeviceError(
            f"LLVM knows no CPU called {name!r} for {triple}; try 'x86-64' or 'apple-m1'"
        )
    return llvm.Machine(triple, name)


@functools.cache
def _is_known(triple: str, name: str) -> bool:
    if name in _KNOWN and triple.startswith("x86"):
        return True
    trial = subprocess.run([sys.executable, "-c", _TRIAL, triple, name], capture_output=True)
    return not trial.returncode and b"not a recognized processor" not in trial.stderr


def thread_count() -> int:
    """`WOOTZ_NUM_THREADS`, or else the cores that this process may use and that keep pace."""
    if text := os.environ.get("WOOTZ_NUM_THREADS"):
        if not text.strip().isdecimal() or not 1 <= int(text) <= MAX_THREADS:
            raise ValueError(
                f"WOOTZ_NUM_THREADS must be a number from 1 to {MAX_THREADS}, not {text!r}"
            )
        return int(text)
    if hasattr(os, "sched_getaffinity"):
        cores: int | None = len(os.sched_getaffinity(0))
    else:
        cores = performance_cores() or os.cpu_count()
    allowed = cgroup_limit(Path("/sys/fs/cgroup"), Path("/proc/self/cgroup"))
    return min(cores or 1, allowed, MAX_THREADS)


def performance_cores() -> int:
    """A Mac's, or 0 if it does not say. macOS keeps that many busy threads on them.

    An efficiency core takes about three times as long, and a job waits for its last share.
    """
    levels = range(int.from_bytes(_sysctl("hw.nperflevels"), sys.byteorder))
    return sum(
        int.from_bytes(_sysctl(f"hw.perflevel{n}.logicalcpu"), sys.byteorder)
        for n in levels
        if not _sysctl(f"hw.perflevel{n}.name").startswith(b"Efficiency")
    )


def _sysctl(name: str) -> bytes:
    value, size = ctypes.create_string_buffer(64), ctypes.c_size_t(64)
    read = ctypes.CDLL(None).sysctlbyname
    failed = read(name.encode(), value, ctypes.byref(size), None, ctypes.c_size_t(0))
    return b"" if failed else value.raw[: size.value]


def core_count(threads: int) -> int:
    """How many of `threads` can have a core to themselves. A number that the user chose stands."""
    if os.environ.get("WOOTZ_NUM_THREADS") or not hasattr(os, "sched_getaffinity"):
        return threads
    try:
        cpus = (Path(f"/sys/devices/system/cpu/cpu{n}") for n in os.sched_getaffinity(0))
        return min(
            threads, len({(cpu / "topology/thread_siblings_list").read_text() for cpu in cpus})
        )
    except OSError:
        return threads


def cgroup_limit(root: Path, membership: Path) -> int:
    """The least that is allowed by the process's cgroups, in `membership`, or any above them."""
    groups = {Path()}
    with contextlib.suppress(OSError):
        for line in membership.read_text().splitlines():
            group = Path(line.split(":", 2)[-1].lstrip("/"))
            groups.update([group], group.parents)
    return min(_quota(root, group) for group in groups)


def _quota(root: Path, group: Path) -> int:
    """The cores' worth of time that one group allows, under either version of cgroups."""
    older = [root / "cpu" / group / f"cpu.cfs_{name}_us" for name in ("quota", "period")]
    for files in ([root / group / "cpu.max"], older):
        with contextlib.suppress(OSError, ValueError):
            quota, period = map(int, " ".join(file.read_text() for file in files).split())
            if quota > 0:
                return math.ceil(quota / period)
    return MAX_THREADS
