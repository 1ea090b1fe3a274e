"""Other libraries' arrays on the host, as arguments and through DLPack both ways.

Their arrays on NVIDIA GPUs, and CuPy's, are in `launch/test_cuda_interop.py`.
"""

import importlib
import sys

import numpy as np
import pytest
from harness.launches import Foreign, add, copy

import wootz as wz
from wootz.emulator import api
from wootz.runtime import registry

VALUES = np.arange(6, dtype=np.float32)


@pytest.fixture(params=["numpy", "torch", "mlx", "jax"])
def name(request):
    return request.param


@pytest.fixture
def library(name, monkeypatch):
    if name != "jax":
        yield importlib.import_module("mlx.core" if name == "mlx" else name)
        return
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = importlib.import_module("jax")
    with jax.default_device(jax.devices("cpu")[0]):
        yield jax.numpy


def address(array):
    return wz.from_dlpack(array, device="cpu").__array__().ctypes.data


def test_their_arrays_are_arguments(device, name, library):
    x = library.arange(12, dtype=library.float32).reshape(6, 2)[:, 1]
    out = wz.zeros(6, wz.float32, device=device)
    copy(x, out, grid=6, device=device)
    assert out.tolist() == [1, 3, 5, 7, 9, 11]
    theirs = library.zeros(6, dtype=library.float32)
    if name == "jax":
        with pytest.raises(ValueError, match="`out` is read-only"):
            copy(out, theirs, grid=6, device=device)
    else:
        copy(out, theirs, grid=6, device=device)
        assert theirs.tolist() == [1, 3, 5, 7, 9, 11]


@pytest.mark.parametrize("dtype", ["bool", "int8", "int32", "float16", "bfloat16", "complex64"])
def test_dlpack_goes_both_ways(name, library, dtype):
    ours = wz.asarray(VALUES.astype(getattr(wz, dtype)), device="cpu", copy=True).reshape(2, 3)
    if (name, dtype) == ("numpy", "bfloat16"):  # NumPy has no such type of its own.
        theirs = np.asarray(ours)
    else:
        theirs = library.from_dlpack(ours)
    back = wz.from_dlpack(theirs, device="cpu")
    assert (back.dtype, back.tolist()) == (ours.dtype, ours.tolist())
    assert address(back) == address(theirs)
    if name != "mlx":  # It copies all host memory that it is lent.
        assert address(theirs) == address(ours)


def test_they_take_a_result_once_it_is_ready(device, library):
    x = wz.asarray(VALUES, device=device, copy=True)
    add(x, 1, grid=6)
    shared = x.to_device("cpu") if device.name == "cuda" else x
    assert library.from_dlpack(shared).tolist() == [1, 2, 3, 4, 5, 6]


@pytest.fixture
def mac(monkeypatch):
    """The emulator as the "metal" device, and real arrays that say they are on an Apple GPU."""
    monkeypatch.setattr("wootz.runtime.metal._on_a_mac", lambda: True)
    monkeypatch.setattr(registry, "_opened", {"cpu": wz.device("cpu")})
    for name, module in zip(["Metal", "objc", "dispatch"], api.modules(), strict=True):
        monkeypatch.setitem(sys.modules, name, module)
    for cls in (importlib.import_module("torch").Tensor, importlib.import_module("mlx.core").array):
        monkeypatch.setattr(cls, "__dlpack_device__", lambda self: (8, 0))
    return wz.device("metal")


@pytest.mark.parametrize("name", ["torch", "mlx"])
def test_arrays_on_an_apple_gpu_run_on_metal_through_copies(mac, name, library):
    x = library.arange(6, dtype=library.bfloat16)
    with wz.profile() as p:
        add(x[1::2] if name == "torch" else x, 10, grid=3)
    assert [event.device for event in p.events if event.kind == "kernel"] == ["metal"]
    expected = [0, 11, 2, 13, 4, 15] if name == "torch" else [10, 11, 12, 3, 4, 5]
    assert x.tolist() == expected
    ours = wz.from_dlpack(x)
    assert (ours.device, ours.dtype, ours.tolist()) == (mac, wz.bfloat16, expected)
    assert library.from_dlpack(ours).tolist() == expected
    with pytest.raises(ValueError, match="`copy` is false"):
        wz.from_dlpack(x, copy=False)
    for device in ("cpu", "python"):
        add(x, 1, grid=6, device=device)
    assert x.tolist() == [value + 2 for value in expected]


def test_a_write_to_one_of_two_overlapping_tensors_on_an_apple_gpu_is_refused(mac):
    tensor = sys.modules["torch"].arange(6.0)
    with pytest.raises(ValueError, match="`x` and `out` share memory"):
        copy(tensor[:4], tensor[1:5], grid=4)
    copy(tensor[::2], tensor[1::2], grid=3)
    assert tensor.tolist() == [0, 0, 2, 2, 4, 4]


def test_another_librarys_metal_array_is_only_read(mac):
    class OnMetal(Foreign):
        def __dlpack_device__(self):
            return 8, 0

    out = wz.zeros(6, wz.float32, device=mac)
    copy(OnMetal(VALUES), out, grid=6)
    assert out.tolist() == VALUES.tolist()
    with pytest.raises(ValueError, match="read-only"):
        copy(out, OnMetal(VALUES.copy()), grid=6)


@pytest.mark.parametrize("name", ["mlx"])
def test_an_operation_of_mlx_runs_on_metal(mac, library):
    @wz.kernel
    def square(x, out):
        out[wz.index()] = x[wz.index()] ** 2

    operation = wz.mlx.function(square, outputs={"out": lambda x: x.shape})
    with wz.profile() as p:
        slope = library.grad(lambda x: operation(x).sum())(library.array(VALUES))
    assert slope.tolist() == (2 * VALUES).tolist()
    assert {event.device for event in p.events if event.kind == "kernel"} == {"metal"}
