"""Launches: positions, faults, footprints, and what they cost the process."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from harness.emulator import kernel, library, region, run

from wootz.emulator.executor import ExecutionError


def zeros(size=8):
    return np.zeros(size, np.int32)


def test_each_thread_knows_its_place_in_a_grid_with_smaller_edge_groups():
    compiled = library("""kernel void k(device uint4* out, uint3 at [[thread_position_in_grid]],
            ushort3 within [[thread_position_in_threadgroup]], uint3 all [[threads_per_grid]],
            uint3 group [[threadgroup_position_in_grid]], uint3 size [[threads_per_threadgroup]],
            uint3 groups [[threadgroups_per_grid]], ushort flat [[thread_index_in_threadgroup]],
            uint simd [[simdgroup_index_in_threadgroup]], uint width [[threads_per_simdgroup]]) {
        out += 4 * (at.x + all.x * (at.y + all.y * at.z));
        out[0] = uint4(uint3(within), flat);
        out[1] = uint4(group, simd);
        out[2] = uint4(size, width);
        out[3] = uint4(groups, 0);
    }""").kernel("k")
    grid, whole = np.array([11, 7, 5]), np.array([4, 5, 3])
    out = np.zeros((5, 7, 11, 4, 4), np.uint32)
    run(compiled, out, threads=grid, group=whole)
    for z, y, x in np.ndindex(5, 7, 11):
        group, within = np.divmod([x, y, z], whole)
        size = np.minimum(whole, grid - group * whole)
        flat = np.ravel_multi_index(within[::-1], size[::-1])
        expected = [[*within, flat], [*group, flat // 32], [*size, 32], [3, 2, 2, 0]]
        assert out[z, y, x].tolist() == expected


def test_an_empty_grid_runs_nothing_and_a_bad_group_is_refused():
    compiled, a = kernel("device int* a", "a[0] = 1;"), zeros()
    run(compiled, a, threads=(4, 0), group=4)
    assert a[0] == 0
    with pytest.raises(ValueError, match="not 1 to 1024 threads"):
        run(compiled, a, threads=(64, 32))


def test_group_memory_can_be_sized_by_the_launch():
    body = "s[t] = t; threadgroup_barrier(mem_flags::mem_threadgroup); a[i] = s[7 - t];"
    compiled, a = kernel("device int* a, threadgroup int* s [[threadgroup(3)]]", body), zeros()
    run(compiled, a, threads=8, lengths={3: 32})
    assert a.tolist() == list(range(8))[::-1]
    with pytest.raises(ExecutionError, match=r"writes s\[4\], which is out of bounds"):
        run(compiled, a, threads=8, lengths={3: 16})


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("a[i + 1] = 1;", "thread 3 of group 1 writes a[8], which is out of bounds"),
        ("b[i] = a[int(i) - 1];", "thread 0 of group 0 reads a[-1], which is out of bounds"),
        ("a[1L << 60 | i] = 1;", "which is out of bounds"),
        ("*(device int4*)(a + 8) = 1;", "a[2] (counting in 16-byte elements), which is out of"),
        ("int mine[4] = {}; a[i] = mine[i];", "thread 0 of group 1 reads mine[4], which is out"),
        ("threadgroup int s[2][2], u[4]; s[1][t] = u[t] = 1;", "writes s[4], which is out of"),
        ("a[i] = table[i];", "reads table[3], which is out of bounds"),
        ("*(device int*)(64 + 4ul * i) = 1;", "address 0x40, which is out of bounds: it is in no"),
        ("device int* p = nullptr; a[i] = *p;", "address 0x0, which is out of bounds"),
        ("unbound[i] = 1;", "no memory is bound to unbound"),
    ],
)
def test_an_access_outside_its_object_is_caught(body, complaint):
    parameters = "device int* a, device int* b, device int* unbound"
    compiled = kernel(parameters, body, before="constant int table[] = {1, 2, 3};")
    with pytest.raises(ExecutionError) as fault:
        run(compiled, zeros(), zeros(), threads=8, group=4, races=False)
    assert complaint in str(fault.value)
    assert str(fault.value).startswith("program_source:1: thread")
    assert fault.value.out_of_bounds


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("*(device int*)fixed = 1;", "writes fixed[0], which is read-only"),
        ("*(device int*)((device char*)a + 2) = 1;", "byte 2 of a, which is not aligned to 4"),
        ("*(device int4*)(a + 1) = 1;", "a[1], which is not aligned to 16"),
        ("if (i == 5) __builtin_trap();", "thread 5 of group 0 reaches a trap"),
        ("if (i == 6) __builtin_unreachable();", "thread 6 of group 0 reaches a trap"),
        ("if (i < 40) BARRIER;", "thread 40 of group 0 has ended without reaching it"),
        ("if (i < 3) BARRIER; else BARRIER;", "thread 3 of group 0 waits elsewhere"),
        ("for (uint k = 0; k <= i / 32; k++) BARRIER;", "a barrier that only some threads reach"),
        (
            "if (!i) while (!atomic_load_explicit((device atomic_int*)a, memory_order_relaxed)) {}",
            "atomically reads a[0] for ever",
        ),
    ],
)
def test_what_would_fault_or_hang_a_gpu_is_an_error(body, complaint):
    before = "#define BARRIER threadgroup_barrier(mem_flags::mem_none)"
    compiled = kernel("device int* a, const device int* fixed", body, before=before)
    with pytest.raises(ExecutionError) as fault:
        run(compiled, zeros(), zeros(), threads=64)
    assert complaint in str(fault.value)
    assert not fault.value.out_of_bounds


def test_without_the_race_search_a_thread_that_has_ended_holds_up_no_barrier():
    body = "if (i > 3) return; threadgroup_barrier(mem_flags::mem_none); a[i] = 1;"
    a = zeros()
    run(kernel("device int* a", body), a, threads=8, races=False)
    assert a.sum() == 4


def test_an_index_that_runs_into_the_next_buffer_is_out_of_bounds():
    memory = bytearray(64)
    a, b = (np.frombuffer(memory, np.int32, 8, offset) for offset in (0, 32))
    with pytest.raises(ExecutionError, match=r"writes a\[8\], which is out of bounds"):
        run(kernel("device int* a, device int* b", "a[8] = b[1];"), a, b)


def test_a_binding_within_a_buffer_reaches_all_of_the_buffer():
    a = zeros()
    run(kernel("device int* a", "a[-int(i)] = i;"), a[7:], threads=8)
    assert a.tolist() == list(range(8))[::-1]


def test_an_address_from_memory_reaches_resident_buffers_only():
    compiled = kernel(
        "constant Table& table", "table.p[i] = 1;", before="struct Table { device int* p; };"
    )
    a = zeros()
    with pytest.raises(ExecutionError, match="no buffer that is bound or resident"):
        run(compiled, np.uint64(a.ctypes.data), threads=8)
    footprint = run(compiled, np.uint64(a.ctypes.data), threads=8, resident=[a])
    assert (a.sum(), footprint.written) == (8, {region(a)})


def test_the_footprint_holds_what_was_really_touched():
    compiled = kernel("device int* a, device int* b, device int* c", "b[i] += a[i] ? c[i] : 1;")
    a, b, c = zeros(), zeros(), zeros()
    assert run(compiled, a, b, c, threads=8) == ({region(a), region(b)}, {region(b)})


@pytest.mark.parametrize("body", ["while (true) {}", "while (a[0] == 0) a[1 + i] = simd_sum(1);"])
def test_an_interrupt_ends_an_endless_kernel_and_the_next_one_runs(body):
    endless, sound = (kernel("device int* a", text) for text in (body, "a[i] = 1;"))
    a = zeros()
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        run(endless, zeros(), threads=4)
    run(sound, a, threads=8)
    assert a.sum() == 8


def test_python_threads_can_launch_at_once():
    compiled = kernel("device int* a", "for (int k = 0; k < 9000; k++) a[i] += simd_sum(1);")

    def total(_):
        a = zeros(32)
        run(compiled, a, threads=32)
        return set(a)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(total, range(8))) == [{9000 * 32}] * 8


GROWTH = """
import resource, sys
import numpy as np
from harness.emulator import kernel, run

def peak():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit

compiled = kernel("device char* a, constant long& step", "a[i * step] += simd_sum(1);")
small, huge = np.zeros(8, np.int8), np.zeros(2_500_000_000, np.int8)
run(compiled, small, np.int64(1), threads=8)
before = peak()
for _ in range(100_000):
    run(compiled, small, np.int64(1), threads=8)
middle = peak()
run(compiled, huge, np.int64(huge.size - 1), threads=2)
print(middle - before, peak() - middle, huge[-1])
"""


def test_memory_follows_neither_the_number_of_launches_nor_the_size_of_a_buffer():
    tests = Path(__file__).parents[1]
    output = subprocess.run(
        [sys.executable, "-c", GROWTH], cwd=tests, capture_output=True, check=True
    )
    from_launches, from_size, last = map(int, output.stdout.split())
    assert (from_launches < 1 << 20, from_size < 16 << 20, last) == (True, True, 2)
