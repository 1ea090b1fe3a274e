"""On every device, a launch like an earlier one takes the native way, and has the same result."""

import collections
import random
import sys

import numpy as np
import pytest

import wootz as wz
from wootz.launch.specialise import Specialisation


def shift(x, out, scale):
    """Each thread reads back what it wrote, through `x`, if the two overlap."""
    i = wz.index()
    out[i] = x[i] * scale
    out[i] += x[i]


def test_arrays_that_come_to_overlap_get_the_code_for_that(device, work):
    kernel, rng = wz.kernel(shift), random.Random(0)
    views = [np.s_[:4], np.s_[4:8], np.s_[12:], np.s_[11:7:-1], np.s_[8::2]]
    hosts = [np.arange(16, dtype=np.float32) for _ in range(2)]
    arrays = [wz.asarray(host, device=device, copy=True) for host in hosts]
    for turn in range(150):
        (a, first), (b, second) = [(rng.randrange(2), rng.choice(views)) for _ in range(2)]
        x, out = hosts[a][first], hosts[b][second]
        if first == second or not np.shares_memory(x, out):
            out[:] = x * (scale := rng.choice([-1.0, -2.0, 0.0]))
            out += x
            kernel(arrays[a][first], arrays[b][second], scale, grid=4)
        if turn % 10 == 0:
            assert [array.tolist() for array in arrays] == [host.tolist() for host in hosts]
    assert work["general"] < 20


def test_each_launch_runs_the_variant_that_the_general_way_would(device, monkeypatch):
    kernel, x = wz.kernel(shift), wz.ones(12, wz.float32, device=device)
    overlaps, variant = [], Specialisation.variant

    def noted(self, *arguments, overlapping):
        overlaps.append(overlapping)
        return variant(self, *arguments, overlapping=overlapping)

    monkeypatch.setattr(Specialisation, "variant", noted)
    for out in [x[:4], x[4:8], x[8:], x[:4]]:
        kernel(x[:4], out, 1.0, grid=4)
    assert overlaps == ([True, False] if device.name in ("metal", "emulator") else [False])


def test_faults_prints_and_empty_views_are_as_on_the_general_way(device, work, capsys):
    @wz.kernel
    def look(x, spare, where):
        print(x[where[0]], len(spare))

    x, where = wz.arange(128, dtype=wz.int32, device=device), wz.asarray([3, 4, 128], device=device)
    work.clear()
    for k in range(2):
        look(x, x[128:], where[k:], grid=1)
    device.synchronize()
    with pytest.raises(IndexError, match="128"):
        look(x, x[128:], where[2:], grid=1)
        device.synchronize()
    assert capsys.readouterr().out == "3 0\n4 0\n"
    assert device.is_host or work["general"] <= 2


def test_array_operations_and_derivatives_are_native(device, work):
    @wz.kernel
    def cube(x, out):
        out[wz.index()] = x[wz.index()] ** 3

    x, dx, out, seed = (wz.full(8, n, wz.float32, device=device) for n in (2, 0, 0, 0))
    for _ in range(3):
        work.clear()
        seed += x * x - 3
        cube.vjp(wz.Dual(x, dx), wz.Dual(out, seed), grid=8)
    assert work["general"] == 0
    assert (out.tolist(), dx.tolist()) == ([8] * 8, [3 * 12] * 8)


def test_more_arrays_than_metal_has_slots_are_right_each_time(device):
    @wz.kernel
    def total(out, *arrays):
        out[0] = sum([x[0] for x in arrays])

    x = wz.arange(40, dtype=wz.int32, device=device)
    for count in (29, 30):
        for start in (1, 2):
            total(x[:1], *(x[k : k + 1] for k in range(start, start + count)), grid=1)
            assert x[0].item() == sum(range(start, start + count))


def test_no_reference_is_kept_or_lost(device):
    kernel, x = wz.kernel(shift), wz.zeros(2000, wz.float32, device=device)
    a, b = x[:4], x[1000:]

    def counts(launches):
        for _ in range(launches):
            kernel(a, b, 1.0, grid=4)
        device.synchronize()
        return [sys.getrefcount(thing) for thing in (a, b, x._buffer, b._offset)]

    assert counts(2) == counts(100)


@pytest.mark.parametrize(("version", "most"), [("3", [8, 16]), ("4", [9, 25])])
def test_a_launch_makes_few_calls_to_metal(version, most, monkeypatch, request, work):
    monkeypatch.syspath_prepend(request.config.rootpath)
    from benchmarks import _free_metal

    kernels = [wz.kernel(shift), wz.kernel(shift, boundscheck=False)]
    for is_busy, limit in zip((True, False), most, strict=True):
        device = _free_metal.open_device(version, is_busy=is_busy)
        arrays = collections.deque(wz.empty(4, wz.float32, device=device) for _ in range(3))
        for _ in range(2):
            work.clear()
            with _free_metal.counting() as calls:
                for turn in range(256):
                    arrays.rotate()
                    kernels[turn % 2](arrays[0], arrays[1], 1.0, grid=4)
        assert work["general"] == 0 and 4 <= round(len(calls) / 256) <= limit
