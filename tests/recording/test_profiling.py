"""`wz.profile`, `wz.benchmark`, `wz.metal.capture` and `WOOTZ_LOG`."""

import itertools
import json
import re

import numpy as np
import pytest
from harness.launches import add

import wootz as wz
from wootz import profiling

SCALE = 2


def fresh_kernel():
    @wz.kernel
    def scaled(x, shift: wz.Const = 0):
        x[wz.index()] *= SCALE + shift

    return scaled


def test_a_profile_lists_kernels_copies_and_compiles(device, tmp_path):
    scaled, warm = fresh_kernel(), wz.zeros(8, wz.int32, device=device)
    for _ in range(2):
        add(warm, 1, grid=8)
    with wz.profile() as p:
        x = wz.asarray(np.ones(64, np.int32), device=device, copy=True)
        for _ in range(3):
            scaled(x, grid=64)
        add(warm, 1, grid=8)
        y = x.copy()
    add(warm, 1, grid=8)
    assert (y.tolist(), warm.tolist()) == ([8] * 64, [4] * 8)

    kernels = [event for event in p.events if event.kind == "kernel"]
    assert [event.name for event in kernels] == ["scaled"] * 3 + ["add"]
    assert all(event.seconds > 0 and event.device == device.name for event in kernels)
    assert [event.nbytes for event in p.events if event.kind == "copy"] == [256, 256]
    made = [event.kind for event in p.events if event.name == "scaled"][:2]
    assert made in (["translate", "compile"], ["translate", "cache hit"])
    assert re.search(rf"^kernel +scaled +{device.name} +3 +[\d.]+ .?s ", str(p), re.MULTILINE)

    p.save(tmp_path / "trace.json")
    records = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    tracks = {r["tid"]: r["args"]["name"] for r in records if r["name"] == "thread_name"}
    slices = [r for r in records if r.get("cat") == "kernel"]
    assert [(r["ph"], tracks[r["tid"]]) for r in slices] == [("X", device.name)] * 4
    assert [r["dur"] for r in slices] == [event.seconds * 1e6 for event in kernels]


def test_a_profile_leaves_faults_to_the_next_wait_and_shows_replays(device):
    x = wz.zeros(4, wz.int32, device=device)
    with wz.profile() as p:
        with wz.record() as steps:
            add(x, 1, grid=5)
        steps.replay(2)
    assert [event.name for event in p.events if event.kind == "kernel"] == ["add", "replay"]
    with pytest.raises(IndexError, match="thread 4"):
        device.synchronize()


def test_a_profile_shows_host_functions_and_keeps_names_as_text(tmp_path):
    first = wz.jit(lambda x: x[0])
    first._function.__name__ = name = 'a"{b}\\é'
    with wz.profile() as p:
        assert first(np.arange(5, 8)) == 5
    p.save(tmp_path / "trace.json")
    assert name in [
        r["name"] for r in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    ]
    assert name in p.table()


def test_a_benchmark_leaves_out_the_first_call_and_waits_for_the_device(monkeypatch):
    clock, queued, costs = [0.0], [0.0], itertools.chain([100.0], itertools.repeat(2.0**-10))

    def launch():
        queued[0] += next(costs)

    def wait():
        clock[0] += queued[0]
        queued[0] = 0.0

    monkeypatch.setattr(profiling, "time", type("Clock", (), {"perf_counter": lambda: clock[0]}))
    monkeypatch.setattr(profiling.registry, "synchronize", wait)
    timing = wz.benchmark(launch)
    assert timing == timing.median == timing.best == max(timing.samples) == 2.0**-10
    assert str(timing).startswith("977 µs a call")


def test_a_benchmark_raises_a_fault(device):
    x = wz.zeros(4, wz.int32, device=device)
    assert wz.benchmark(lambda: add(x, 1, grid=4), seconds=0) > 0
    with pytest.raises(IndexError):
        wz.benchmark(lambda: add(x, 1, grid=5))
    with pytest.raises(TypeError, match="takes a function"):
        wz.benchmark(None)


def test_the_log_says_why_a_kernel_is_compiled(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("WOOTZ_LOG", "1")
    monkeypatch.setenv("WOOTZ_CACHE_DIR", str(tmp_path))
    scaled, x = fresh_kernel(), np.ones(4, np.float32)

    def log_of(kernel, *arguments, grid=2):
        kernel(*arguments, grid=grid)
        return re.sub(r"wootz: | for cpu, [\d.]+ ms| `scaled`", "", capsys.readouterr().err)

    assert log_of(scaled, x) == "translate: first use; `x` is 1-d float32; `shift` is 0\ncompile\n"
    assert log_of(scaled, x) == ""
    assert log_of(fresh_kernel(), x).endswith("\ncache hit\n")
    assert "translate: `x` was 1-d float32 and is strided 1-d float32\n" in log_of(scaled, x[::2])
    assert "translate: `shift` was 0 and is 1\n" in log_of(scaled, x, 1)
    monkeypatch.setitem(globals(), "SCALE", 5)
    assert "translate: the global `SCALE` was 2 and is 5\n" in log_of(scaled, x)
    with pytest.raises(IndexError):
        log_of(scaled, x, grid=5)
    assert "other checks can be left out" in capsys.readouterr().err
    assert "translate `scaled.vjp`: first use" in log_of(scaled.vjp, wz.Dual(x, x.copy()))
    monkeypatch.setenv("WOOTZ_LOG", "0")
    assert log_of(fresh_kernel(), x) == ""


@pytest.mark.parametrize("version", ["3", "4"])
def test_a_capture_holds_the_work_of_its_block(version, monkeypatch, tmp_path):
    device, path = wz.device("emulator", api_version=version), tmp_path / "a b.gputrace"
    x = wz.zeros(4, wz.int32, device=device)
    monkeypatch.delenv("MTL_CAPTURE_ENABLED", raising=False)
    with pytest.raises(wz.DeviceError, match="MTL_CAPTURE_ENABLED=1"):
        wz.metal.capture(path, device).__enter__()
    monkeypatch.setenv("MTL_CAPTURE_ENABLED", "1")
    with wz.record() as steps:
        add(x, 1, grid=4)
    with wz.metal.capture(path, device):
        steps.replay(100)
        with pytest.raises(wz.DeviceError, match="already in progress"):
            wz.metal.capture(tmp_path / "inner.gputrace", device).__enter__()
    # A replay is one batch, and it has run.
    (seconds,) = re.findall(r"command buffer: (\S+)", (path / "emulator.txt").read_text())
    assert float(seconds) > 0
    with pytest.raises(FileExistsError):
        wz.metal.capture(path, device)
    with pytest.raises(ValueError, match=r"must end in \.gputrace"):
        wz.metal.capture(tmp_path / "trace", device)
