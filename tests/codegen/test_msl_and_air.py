"""Real kernels through both of Metal's compilers and both command models, on the emulator."""

import gc
import linecache
import re

import numpy as np
import pytest
from harness.air import read_with_llvm14
from harness.metal_kernels import fenced, many, samples, saxpy

import wootz as wz
from wootz.air import metallib

COMPILERS = ("msl", "air")
SETUPS = {
    "metal3": {"api_version": "3"},
    "metal4": {"api_version": "4"},
    "macos14": {"system": "macos14"},
    "hosted": {"system": "hosted"},
}


@pytest.fixture(params=COMPILERS)
def emulator(request):
    return wz.device("emulator", compiler=request.param)


@pytest.fixture(params=[(s, c) for s in SETUPS for c in COMPILERS], ids="-".join)
def any_emulator(request):
    setup, compiler = request.param
    return wz.device("emulator", compiler=compiler, **SETUPS[setup])


def arrays_after(name, device):
    kernel, arguments, grid = samples()[name]
    kernel(*arguments, grid=grid, device=device)
    return [a for item in arguments for a in (item if isinstance(item, tuple) else [item])]


@pytest.mark.parametrize("name", samples())
def test_the_two_compilers_agree(name):
    from_msl, from_air = (arrays_after(name, wz.device("emulator", compiler=c)) for c in COMPILERS)
    for a, b in zip(from_msl, from_air, strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


def test_divisions_that_apple_miscompiles_are_written_another_way(emulator):
    def divisions(u, s):
        high = (u // 65536) % 6, ((u >> 16) & 0x7FFF) % 7, (u >> 16) // 65535, (s >> 16) % 1000
        return (*high, ((u >> 16) ^ u) % 0xFFFFFFFB, 0xFFFFFFFE % u, 0xFFFFFF80 // u)

    @wz.kernel
    def divide(x, out):
        i = wz.index()
        for n, result in enumerate(divisions(x[i], wz.int32(x[i]))):
            out[n, i] = wz.int64(result)

    x = np.random.default_rng(0).integers(1, 2**32, 64, np.uint32)
    x[:8] = 1, 2, 3, 65535, 65536, 2**31, 2**32 - 2, 2**32 - 1
    out = np.zeros((7, len(x)), np.int64)
    divide(x, out, grid=len(x), device=emulator)
    np.testing.assert_array_equal(out, divisions(x, x.view(np.int32)))
    source = divide.inspect(x, out, grid=len(x), target="msl")
    assert set(re.findall(r"(\S+) [/%] ", source.replace("(", " "))) == {
        "2147483647u",
        "2147483584u",
    }


@wz.kernel(group_size=64)
def group_sums(x, total):
    partial = wz.group.sum(x[wz.index()])
    if wz.group.thread() == 0:
        wz.atomic.add(total, 0, partial)


def test_dependent_kernels_and_a_fault_work_on_every_system(any_emulator):
    x = wz.asarray(np.arange(256, dtype=np.float32), device=any_emulator)
    y, total = (wz.zeros(n, wz.float32, device=any_emulator) for n in (256, 1))
    with pytest.raises(IndexError):
        saxpy(0.0, x, y, grid=257)
        any_emulator.synchronize()
    saxpy(3.0, x, y, grid=256)
    group_sums(y, total, grid=256)
    assert total.item() == 3 * sum(range(256))


def test_there_may_be_more_arrays_than_slots(any_emulator):
    arrays = tuple(wz.asarray(np.full(8, k), device=any_emulator) for k in range(40))
    many(arrays, grid=8)
    assert [a.numpy().tolist() for a in arrays] == [[sum(range(k + 1))] * 8 for k in range(40)]


def test_the_same_array_may_be_passed_twice(emulator):
    @wz.kernel
    def bump(a, b):
        i = wz.index()
        before = b[i]
        a[i] += 1
        a[i] = 10 * before + b[i]

    x = wz.asarray(np.arange(4, dtype=np.int32), device=emulator)
    bump(x, x, grid=4)
    assert x.numpy().tolist() == [1, 12, 23, 34]


@pytest.mark.parametrize("compiler", COMPILERS)
def test_macos_14_refuses_a_fence(compiler):
    device = wz.device("emulator", compiler=compiler, system="macos14")
    with pytest.raises(wz.CompileError, match=r"`wz\.atomic\.fence` needs Metal 3\.2"):
        fenced((), np.zeros(1, np.uint32), grid=1, device=device)


@wz.kernel
def add_one(a, out):
    out[wz.index()] = a[wz.index()] + 1


@pytest.mark.parametrize("storage", ["shared", "private"])
def test_results_are_not_zeros_though_every_reference_is_dropped(any_emulator, storage):
    place = {"device": any_emulator, "storage": storage}

    def plus_one(a):
        out = wz.empty(a.shape, a.dtype, **place)
        add_one(a, out, grid=a.size)
        return out

    fills = [wz.full(size, 4, wz.uint8, **place) for size in (10_000, 100_000)]
    fives = plus_one(wz.full(100_000, 4, wz.uint8, **place))
    small = plus_one(plus_one(wz.asarray(np.float32([0, 1, 2, 3]), **place)))
    gc.collect()
    for size in (16, 100_000):  # These would take the memory of what was freed too early.
        wz.zeros(size, wz.uint8, **place)
    assert small.numpy().tolist() == [2, 3, 4, 5]
    assert [np.unique(a.numpy()).tolist() for a in (*fills, fives)] == [[4], [4], [5]]


def test_a_race_on_a_group_array_names_the_array_and_its_element(emulator):
    @wz.kernel(group_size=64)
    def mirror(out):
        t = wz.group.thread()
        large = wz.group.array(6000, wz.float32)
        large[t] = t
        wz.group.barrier()
        x = large[63 - t]
        wide, marks = wz.group.array(1000, wz.int64), wz.group.array(64, wz.uint8)
        wide[t] = t
        marks[t] = t
        out[t] = x + wide[t] + marks[63 - t]

    with pytest.raises(wz.RaceError, match=r"data race on marks\[32\] in the kernel `mirror`"):
        mirror(np.zeros(64, np.float32), grid=64, device=emulator)


def test_arrays_that_share_their_bytes_keep_their_own_names(emulator):
    @wz.kernel(group_size=64)
    def twice(out):
        t = wz.group.thread()
        first, second = wz.group.array(6000, wz.float32), wz.group.array(6000, wz.float32)
        first[t] = t
        wz.group.barrier()
        second[t] = first[63 - t]
        out[t] = second[63 - t]

    with pytest.raises(wz.RaceError, match=r"data race on second\[32\]"):
        twice(np.zeros(64, np.float32), grid=64, device=emulator)


RESERVED = """
def double(kernel, main):
    half, thread, device, fmax = [kernel[k] for k in range(4)]
    threadgroup = wz.group.array(4, wz.int32)
    metal = position = wz.group.thread()
    threadgroup[position] = half + thread + device + fmax
    wz.group.barrier()
    NAN, __LINE__, größe, 数 = threadgroup[3 - metal], kernel[0] - 1, kernel[1], kernel[2]
    main[position] = NAN + __LINE__ + größe * 数 - 6
"""
PATHS = [
    'a" \n#error injected\n.py',
    "back\\slash\\",
    "/* ??/ // %s {0} \\41.py",
    "llvm.trap unreachable double !dbg !0, @air.wg.barrier().py",
    "données/数\udcff.py",
]


@pytest.mark.parametrize("path", PATHS, ids=range(len(PATHS)))
def test_names_and_paths_stay_text(emulator, path, monkeypatch):
    entry = len(RESERVED), None, RESERVED.splitlines(keepends=True), path
    monkeypatch.setitem(linecache.cache, path, entry)
    exec(compile(RESERVED, path, "exec"), namespace := {"wz": wz})
    kernel = wz.kernel(group_size=4)(namespace["double"])
    arguments = np.int32([1, 2, 3, 4]), np.zeros(4, np.int32)
    kernel(*arguments, grid=4, device=emulator)
    assert arguments[1].tolist() == [10] * 4
    if emulator.compiler == "air":
        library = metallib.Metallib(kernel.inspect(*arguments, grid=4, target="metallib"))
        assert "define void @double_(" in read_with_llvm14(library["double_"].bitcode())
