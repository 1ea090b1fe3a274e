"""Other libraries' arrays on the host, as arguments and through DLPack both ways.

Their arrays on NVIDIA GPUs, and CuPy's, are in `launch/test_cuda_interop.py`; those on a Mac's
are in `test_mac.py`.
"""

import importlib

import numpy as np
import pytest
from harness.launches import Foreign, add, copy

import wootz as wz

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


@pytest.mark.parametrize("name", ["torch"])
def test_pytorch_gets_a_copy_of_a_reversed_array(library):
    ours = wz.arange(3, device="cpu")[::-1]
    for taken in (library.from_dlpack(ours), library.from_dlpack(Foreign(ours))):
        assert taken.tolist() == [2, 1, 0]
    assert library.as_tensor(ours[None, :1]).tolist() == [[2]]
    with pytest.raises(BufferError, match="negative strides"):
        library.from_dlpack(ours, copy=False)
