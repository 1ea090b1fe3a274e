import gc
import importlib.util
import os
import sys
import weakref

import pytest
from harness.metal_runtime import get, load, plus, put

from wootz.emulator import api, executor
from wootz.emulator.api import libraries, metal4
from wootz.emulator.api.constants import MTLMathModeSafe
from wootz.emulator.api.libraries import MTLCompileOptions
from wootz.errors import DeviceError
from wootz.runtime.metal import metal_present, open_emulator, open_metal, resolve_options
from wootz.runtime.metal.queue4 import Metal4Queue


@pytest.fixture(autouse=True)
def no_defaults(monkeypatch):
    monkeypatch.delenv("WOOTZ_METAL_API_VERSION", raising=False)
    monkeypatch.delenv("WOOTZ_METAL_COMPILER", raising=False)


def pose_as_a_mac(monkeypatch, modules):
    monkeypatch.setattr("wootz.runtime.metal._on_a_mac", lambda: True)
    monkeypatch.setattr(os, "environ", os.environ.copy())
    for name, module in zip(["Metal", "objc", "dispatch"], modules, strict=True):
        monkeypatch.setitem(sys.modules, name, module)


def test_options_come_from_the_call_then_the_environment_then_the_defaults(monkeypatch):
    assert resolve_options(None, None) == ("auto", "msl")
    monkeypatch.setenv("WOOTZ_METAL_API_VERSION", "3")
    monkeypatch.setenv("WOOTZ_METAL_COMPILER", "air")
    assert resolve_options(None, None) == ("3", "air")
    assert resolve_options("4", "msl") == ("4", "msl")
    device = open_emulator()
    assert (device.name, device.api_version, device.compiler) == ("emulator", "3", "air")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"api_version": "5"}, "api_version must be one of 'auto', '3', '4', not '5'"),
        ({"api_version": 4}, "api_version must be one of 'auto', '3', '4', not 4"),
        ({"compiler": "AIR"}, "compiler must be one of 'msl', 'air', not 'AIR'"),
        (
            {"system": "ios"},
            "system must be one of 'macos26', 'macos14', 'hosted', 'm5', not 'ios'",
        ),
    ],
)
def test_a_mistyped_option_is_told_the_choices(options, message):
    with pytest.raises(ValueError) as caught:
        open_emulator(**options)
    assert str(caught.value) == message


def test_a_mistyped_variable_is_named(monkeypatch):
    monkeypatch.setenv("WOOTZ_METAL_API_VERSION", "four")
    with pytest.raises(ValueError, match="WOOTZ_METAL_API_VERSION must be one of"):
        resolve_options(None, None)


def test_other_systems_are_pointed_to_the_emulator(monkeypatch):
    monkeypatch.setattr("wootz.runtime.metal._on_a_mac", lambda: False)
    assert not metal_present()
    with pytest.raises(DeviceError, match='needs a Mac; the "emulator" device'):
        open_metal()


def test_a_mac_without_pyobjc_is_told_what_to_install(monkeypatch):
    pose_as_a_mac(monkeypatch, [None, None, None])
    assert not metal_present()
    with pytest.raises(DeviceError, match='pip install "pyobjc-framework-Metal>=13'):
        open_metal()


def test_the_emulator_without_its_compiler_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ziglang", None)
    assert importlib.util.find_spec("ziglang") is None
    with pytest.raises(DeviceError, match=r'pip install "\.\[emulator\]"'):
        open_emulator()


def test_the_metal_device_runs_on_the_modules_that_it_imports(monkeypatch):
    pose_as_a_mac(monkeypatch, api.modules())
    device = open_metal()
    assert (device.name, device.description) == ("metal", "Emulated GPU, Metal 4")
    assert get(device, plus(load(device, "add"), put(device, [1, 2]), 1)) == [2, 3]


def test_without_a_default_gpu_the_first_listed_is_taken_or_none(monkeypatch):
    modules = api.modules()
    pose_as_a_mac(monkeypatch, modules)
    modules[0].MTLCreateSystemDefaultDevice = lambda: None
    assert open_metal(api_version="3").description == "Emulated GPU, Metal 3"
    modules[0].MTLCopyAllDevices = list
    with pytest.raises(DeviceError, match="no GPU"):
        open_metal()


@pytest.mark.parametrize(
    ("system", "api_version", "language"),
    [("macos26", "4", (4, 0)), ("macos14", "3", (3, 1)), ("hosted", "3", (3, 2))],
)
def test_each_system_gets_the_best_that_it_offers(system, api_version, language):
    device = open_emulator(system=system)
    assert (device.api_version, device.language_version) == (api_version, language)
    assert get(device, plus(load(device, "add"), put(device, [1, 2]), 1)) == [2, 3]


@pytest.mark.parametrize("system", ["macos14", "hosted"])
def test_metal_4_is_refused_where_it_is_absent(system):
    with pytest.raises(DeviceError, match="Metal 4 needs macOS 26"):
        open_emulator(system=system, api_version="4")


def test_macos_13_is_refused():
    with pytest.raises(DeviceError, match="macOS 14 or later"):
        open_emulator(system=api.SYSTEMS["macos14"]._replace(macos=13))


def test_auto_takes_3_where_metal_4_is_claimed_without_residency_sets():
    system = api.SYSTEMS["hosted"]._replace(metal4=True)
    assert open_emulator(system=system).api_version == "3"
    with pytest.raises(DeviceError, match="could not make a residency set"):
        open_emulator(system=system, api_version="4")


def test_auto_takes_3_where_metal_4_gives_zeros(monkeypatch):
    monkeypatch.setattr(Metal4Queue, "fill", lambda *arguments: None)
    device = open_emulator()
    assert device.api_version == "3"
    assert get(device, put(device, [5], storage="private")) == [5]


@pytest.mark.parametrize(
    ("owner", "selector", "failure"),
    [
        (metal4.MTL4CommandAllocator, "reset", AttributeError),
        (metal4.MTL4ArgumentTable, "setAddress_atIndex_", ValueError),
        (metal4.MTL4CommandQueue, "commit_count_options_", RuntimeError),
        (metal4.MTL4CommitOptions, "addFeedbackHandler_", None),
        (metal4.MTL4CommandQueue, "signalEvent_value_", None),
    ],
)
def test_auto_takes_3_after_any_failure_or_silence(monkeypatch, owner, selector, failure):
    def broken(*arguments):
        if failure:
            raise failure

    monkeypatch.setattr("wootz.runtime.metal.device._PROBE_SECONDS", 0.05)
    monkeypatch.setattr(owner, selector, broken)
    device = open_emulator()
    gc.collect()  # An encoder that was left open must not be freed.
    assert device.api_version == "3"
    assert get(device, plus(load(device, "add"), put(device, [1, 2]), 1)) == [2, 3]


def test_both_versions_live_in_one_process():
    devices = [open_emulator(api_version=version) for version in "34"]
    programs = [load(device, "add") for device in devices]
    values = [put(device, [1, 2]) for device in devices]
    for _ in range(3):
        values = [plus(programs[i], values[i], i + 1) for i in range(2)]
    assert [get(*pair) for pair in zip(devices, values, strict=True)] == [[4, 5], [7, 8]]
    with pytest.raises(ValueError, match="another device"):
        plus(programs[0], values[1], 1)


@pytest.mark.parametrize("system", api.SYSTEMS)
def test_maths_keeps_nan_and_precise_functions(system, monkeypatch):
    asked, compile_source = [], executor.compile_source
    device = open_emulator(system=system, api_version="3")
    monkeypatch.setattr(
        executor, "compile_source", lambda s, **how: asked.append(how) or compile_source(s, **how)
    )
    device.load(b"kernel void k() {}", "k")
    assert asked == [{"language_version": device.language_version, "fast_math": False}]


def test_metal_may_never_reassociate(monkeypatch):
    modes, device = [], open_emulator(api_version="3")
    monkeypatch.setattr(
        MTLCompileOptions, "setMathMode_", lambda _, mode: modes.append(mode), raising=False
    )
    device.load(b"kernel void k() {}", "k")
    assert modes == [MTLMathModeSafe]


@pytest.mark.parametrize("version", "34")
def test_a_device_that_is_dropped_is_freed(version):
    device = open_emulator(api_version=version)
    get(device, put(device, [1], storage="private"))
    reference = weakref.ref(device)
    del device
    gc.collect()
    assert reference() is None


def test_a_gpu_with_wider_simd_groups_refuses_only_the_kernels_that_use_them(monkeypatch):
    monkeypatch.setattr(libraries.MTLComputePipelineState, "threadExecutionWidth", lambda _: 64)
    device = open_emulator(api_version="3")
    source = "#include <metal_stdlib>\nkernel void k(device int* x [[buffer(1)]]) { x[0] = %s; }"
    device.load((source % "1").encode(), "k")
    with pytest.raises(DeviceError, match=r"`k` counts on SIMD-groups of 32 threads.* gives it 64"):
        device.load((source % "metal::simd_sum(1)").encode(), "k")
