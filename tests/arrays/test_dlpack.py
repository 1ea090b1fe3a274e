"""Arrays lent to and borrowed from other libraries, for which NumPy stands."""

import weakref

import numpy as np
import pytest
from harness.launches import Foreign, OldForeign, add, run_python

import wootz as wz
from wootz import dtypes


@pytest.mark.parametrize("producer", [Foreign, OldForeign, np.asarray])
def test_borrowed_memory_is_shared_and_kept_until_the_last_view_goes(producer):
    data = np.arange(6, dtype=np.int16)
    view, alive = wz.from_dlpack(producer(data[::-2]))[1:], weakref.ref(data)
    add(view, 10, grid=2)
    assert data.tolist() == [0, 11, 2, 13, 4, 5]
    del data
    assert alive() is not None
    del view
    assert alive() is None


def test_borrowing_may_copy_or_move(device):
    data = np.int32([1, 2])
    array = wz.from_dlpack(Foreign(data), device=device, copy=True)
    data[:] = 0
    assert (array.device, array.tolist()) == (device, [1, 2])


def test_unaligned_memory_is_copied():
    data = np.arange(9, dtype=np.uint8)[1:].view(np.int32)
    assert wz.from_dlpack(Foreign(data))[::-1].copy().tolist() == data[::-1].tolist()


@pytest.mark.parametrize("dtype", dtypes.ALL, ids=str)
@pytest.mark.parametrize("producer", [Foreign, OldForeign])
def test_every_type_is_lent_and_borrowed(dtype, producer):
    array = wz.asarray([[0, 1], [1, 1]], dtype, device="cpu")[::-1]
    back = wz.from_dlpack(producer(array))
    assert (back.dtype, back.strides, back.tolist()) == (dtype, array.strides, [[1, 1], [0, 1]])


def test_lending_waits_and_keeps_the_memory(device):
    array = wz.zeros(4, wz.int32, device=device)
    add(array, 7, grid=3)
    lent = np.from_dlpack(array[::-1], device="cpu")
    del array
    wz.full(4, -1, wz.int32, device=device).numpy()
    assert lent.tolist() == [0, 7, 7, 7]


def test_memory_that_the_host_can_reach_is_lent_without_a_copy(device):
    array = wz.zeros(2, wz.int32, device=device)
    if device.name == "cuda":
        with pytest.raises(BufferError):
            np.from_dlpack(array, device="cpu", copy=False)
        return
    np.from_dlpack(array, copy=False)[0] = 1
    np.from_dlpack(array, copy=True)[1] = 1
    assert array.tolist() == [1, 0]


@pytest.mark.parametrize("version", [None, (1, 0)])
def test_a_capsule_gives_its_memory_back_whether_or_not_it_is_used(version):
    cpu = wz.device("cpu")
    before, _ = cpu.bytes_held()
    capsule = wz.zeros(128, device=cpu).__dlpack__(max_version=version)
    lent = np.from_dlpack(wz.zeros(128, device=cpu))
    assert cpu.bytes_held()[0] == before + 2048
    del capsule, lent
    assert cpu.bytes_held()[0] == before


def test_read_only_memory_is_lent_only_to_who_can_be_told():
    array = wz.from_dlpack(Foreign(np.broadcast_to(1, 2)))
    assert not np.from_dlpack(array).flags.writeable
    with pytest.raises(BufferError, match="read-only"):
        array.__dlpack__()


def test_a_device_that_wootz_cannot_reach_is_refused():
    class Remote(Foreign):
        def __dlpack_device__(self):
            return 10, 0

    with pytest.raises(wz.DeviceError, match="device type 10"):
        wz.from_dlpack(Remote(np.zeros(1)))


def test_loans_may_outlive_the_interpreter():
    text = """
        import builtins, numpy as np, wootz as wz
        builtins.lent = np.from_dlpack(wz.zeros(2, device="cpu")), wz.zeros(1).__dlpack__()
        print(lent[0].tolist())
    """
    assert run_python(text) == "[0.0, 0.0]"


def test_a_tensor_that_is_negated_lazily_is_refused():
    class Negated(Foreign):
        def is_neg(self):
            return True

    with pytest.raises(BufferError, match="resolve_neg"):
        add(Negated(np.zeros(1)), 1, grid=1)
