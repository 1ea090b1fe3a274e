"""A wrong launch gets a clear exception, and leaves the device usable."""

import sys

import numpy as np
import pytest
from harness.launches import add, copy, run_python

import wootz as wz


def assert_usable(device):
    x = wz.zeros(3, wz.int32, device=device)
    add(x, 1, grid=3)
    assert x.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("launch", "error", "message"),
    [
        (lambda x: add(x, grid=1), TypeError, "`add` is not given `amount`"),
        (lambda x: add(amount=1, grid=1), TypeError, "`add` is not given `x`"),
        (lambda x: add(x, 1, 2, grid=1), TypeError, "takes 2 arguments but is given 3"),
        (lambda x: add(x, 1, x=x, grid=1), TypeError, "is given `x` twice"),
        (lambda x: add(x, 1, blocks=1), TypeError, "has no parameter `blocks`"),
        (lambda x: add(x, [1], grid=1), TypeError, "`amount` is a list"),
        (lambda x: add(x, (1, {}), grid=1), TypeError, r"`amount\[1\]` is a dict"),
        (lambda x: add(x, 2**63, grid=1), OverflowError, "`amount` does not fit in 64 bits"),
        (lambda x: add(np.array(["a"]), 1, grid=1), TypeError, "`x` cannot be passed"),
        (lambda x: add(np.zeros(1, ">i4"), 1, grid=1), TypeError, "native byte order"),
        (lambda x: add(x, np.datetime64(1, "s"), grid=1), TypeError, "`amount` cannot be passed"),
        (lambda x: add(x, 1), TypeError, "either `grid=`"),
        (lambda x: add(x, 1, grid=1, groups=1), TypeError, "either `grid=`"),
        (lambda x: add(x, 1, grid=1.0), TypeError, "`grid` must be an int"),
        (lambda x: add(x, 1, grid=-1), ValueError, "`grid` cannot be negative"),
        (lambda x: add(x, 1, grid=(0, -1)), ValueError, "`grid` cannot be negative"),
        (lambda x: add(x, 1, groups=-1), ValueError, "`groups` cannot be negative"),
        (lambda x: add(x, 1, grid=2**64 + 1), ValueError, "the grid is too large"),
        (lambda x: add(x, 1, grid=(2**32, 2**32)), ValueError, "the grid is too large"),
        (lambda x: add(x, 1, grid=(1, 1, 1, 1)), ValueError, "1 to 3 axes"),
        (lambda x: add(x, 1, grid=1, group_size=0), ValueError, "must be positive"),
        (lambda x: add(x, 1, grid=1, group_size=2048), ValueError, "at most 1024 threads"),
        (lambda x: add(x, 1, grid=1, group_size=(2, 2)), ValueError, "more axes"),
        (lambda x: add(x, 1, grid=(2, 2)), wz.CompileError, "the launch has 2 axes"),
        (lambda x: add(x, 1, grid=1, device="gpu"), wz.DeviceError, "no device 'gpu'"),
        (lambda x: add(x, 1, grid=1, device=0), TypeError, "named by a string"),
    ],
)
def test_a_wrong_launch_says_what_is_wrong(device, launch, error, message):
    assert_usable(device)
    x = wz.zeros(3, wz.int32, device=device)
    with pytest.raises(error, match=message):
        launch(x)
    assert x.tolist() == [0, 0, 0]
    assert_usable(device)


def test_only_a_function_can_be_a_kernel():
    with pytest.raises(TypeError, match="takes a Python function"):
        wz.kernel(print)


def test_an_empty_grid_does_nothing(device):
    x = wz.zeros(3, wz.int32, device=device)
    for launch in ({"grid": 1}, {"grid": 0}, {"groups": 0}):
        add(x, 1, **launch)
    assert x.tolist() == [1, 0, 0]


def test_a_cooperative_kernel_needs_a_group_size_and_whole_groups(device):
    @wz.kernel
    def place(out):
        out[wz.index()] = wz.group.index() * wz.group.size() + wz.group.thread()

    out = wz.zeros(24, wz.int32, device=device)
    place(out, grid=16, group_size=8)
    with pytest.raises(ValueError, match="needs whole groups"):
        place(out, grid=20, group_size=8)
    with pytest.raises(ValueError, match="group_size"):
        place(out, grid=24)
    assert out.tolist() == [*range(16), *[0] * 8]
    wz.kernel(group_size=8)(place.__wrapped__)(out, groups=3)
    assert out.tolist() == list(range(24))


def test_a_fault_is_raised_once_at_the_next_wait(device):
    x = wz.zeros(3, wz.int32, device=device)
    for wait in (x.numpy, x[0].item, device.synchronize, wz.synchronize, lambda: np.asarray(x)):
        add(x, 1, grid=4)
        with pytest.raises(IndexError, match="in thread 3 of `add`"):
            wait()
        wait()
    assert_usable(device)


def test_a_launch_on_host_arrays_is_a_wait(device):
    x, on_host = wz.zeros(3, wz.int32, device=device), np.zeros(3, np.int32)
    for _ in range(2):
        add(on_host, 1, grid=3, device=device)
        add(x, 1, grid=4)
        with pytest.raises(IndexError):
            add(on_host, 1, grid=3, device=device)
    assert on_host.tolist() == [4, 4, 4]


def test_running_out_of_memory_is_a_memory_error(device):
    for shape in (2**50, (2**40, 2**40)):
        with pytest.raises(MemoryError):
            wz.empty(shape, wz.uint8, device=device)
    assert_usable(device)


@pytest.fixture
def emulator():
    return wz.device("emulator", api_version="3")


def test_arrays_on_two_devices_are_refused(emulator):
    here, there = (wz.zeros(3, wz.int32, device=where) for where in ("cpu", emulator))
    copy(here, here, grid=3)
    with pytest.raises(ValueError, match=r"`x` on cpu .* `out` on emulator .*\.to_device"):
        copy(here, there, grid=3)
    with pytest.raises(ValueError, match=r"`x` on the host .*; pass `device=`"):
        copy(np.zeros(3, np.int32), there, grid=3)
    with pytest.raises(ValueError, match="the launch is on cpu, but `x` is on another device"):
        copy(there, there, grid=3, device="cpu")


def test_a_bare_name_stands_for_the_arrays_own_device(emulator):
    out = wz.zeros(2, wz.int32, device=emulator)
    copy(np.int32([4, 5]), out, grid=2, device="emulator")
    assert out.tolist() == [4, 5]


def test_a_device_is_opened_once_and_equals_its_name():
    cpu = wz.device("cpu")
    assert cpu is wz.device("cpu") is wz.device(cpu)
    assert cpu == "cpu"
    assert cpu in wz.devices()


def test_an_absent_device_says_what_it_needs():
    absent = "cuda" if sys.platform == "darwin" else "metal"
    with pytest.raises(wz.DeviceError, match=f'the "{absent}" device needs'):
        add(np.zeros(1), 1, grid=1, device=absent)
    with pytest.raises(wz.DeviceError, match="NVIDIA GPU"):
        wz.zeros(1, device="cuda:99")


def test_wrong_options_are_named():
    with pytest.raises(TypeError, match="'cpu' has no option 'compiler'"):
        wz.device("cpu", compiler="air")
    with pytest.raises(ValueError, match="api_version must be one of"):
        wz.device("emulator", api_version="5")


def test_new_arrays_go_where_the_environment_says(monkeypatch, emulator):
    monkeypatch.setenv("WOOTZ_DEVICE", "emulator")
    monkeypatch.setenv("WOOTZ_METAL_API_VERSION", "3")
    assert wz.zeros(1).device is emulator
    monkeypatch.delenv("WOOTZ_DEVICE")
    assert wz.zeros(1).device is wz.devices()[0]


def test_a_wrong_environment_variable_is_named(tmp_path):
    output = run_python(
        """
        import os, wootz as wz
        @wz.kernel
        def touch(x): x[0] = 1

        for name, value, device in [
            ("WOOTZ_DEVICE", "gpu", None),
            ("WOOTZ_NUM_THREADS", "many", "cpu"),
            ("WOOTZ_METAL_COMPILER", "gcc", "emulator"),
            ("WOOTZ_METAL_API_VERSION", "5", "emulator"),
            ("WOOTZ_CACHE_BYTES", "1GB", "cpu"),
        ]:
            os.environ[name] = value
            try:
                touch(wz.zeros(1, device=device), grid=1)
            except (ValueError, wz.DeviceError) as error:
                print(name in str(error) and value in str(error))
            del os.environ[name]
        touch(x := wz.zeros(1, device="cpu"), grid=1)
        print(x.item())
    """,
        WOOTZ_CACHE_DIR=tmp_path,
    )
    assert output.split() == ["True"] * 5 + ["1.0"]
