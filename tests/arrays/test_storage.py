"""`wz.Array` as storage: making, viewing, copying and reading."""

import copy
import pickle

import numpy as np
import pytest
from harness import is_metal
from numpy.testing import assert_array_equal

import wootz as wz
from wootz import dtypes

DATA = np.arange(60, dtype=np.int32).reshape(3, 4, 5)


def assert_same(array, expected):
    assert (array.shape, array.dtype) == (expected.shape, expected.dtype)
    assert array.numpy().tobytes() == expected.tobytes()


@pytest.mark.parametrize("dtype", dtypes.ALL, ids=str)
def test_every_type_is_stored_filled_and_copied(device, dtype):
    data = DATA[0].astype(dtype.dtype)
    array = wz.asarray(data, device=device, copy=True)
    assert_same(array, data)
    assert_same(array.T[::-1].copy(), data.T[::-1])
    assert_same(wz.zeros_like(array), np.zeros_like(data))
    assert_same(wz.full_like(array, 3), np.full_like(data, 3))


def test_pythons_numbers_take_the_devices_default_types(device):
    real, pair = ("float32", "complex64") if is_metal(device) else ("float64", "complex128")
    arrays = [wz.asarray(value, device=device) for value in (True, [1], [[0.5]], 1j, [])]
    assert [array.dtype.name for array in arrays] == ["bool", "int64", real, pair, real]
    for make in (wz.empty, wz.zeros, wz.ones):
        assert make(2, device=device).dtype.name == real
    assert wz.full(2, 7, device=device).dtype is wz.int64


def test_full_keeps_the_bits_of_its_value_and_broadcasts(device):
    for value in (np.float32(-0.0), np.float32("nan"), np.float32([1, 2, 3])):
        assert_same(wz.full((2, 3), value, device=device), np.full((2, 3), value))


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3)])
def test_arrays_with_no_axes_or_no_elements_work(device, shape):
    array, expected = wz.ones(shape, wz.int32, device=device), np.ones(shape, np.int32)
    for other in (array, array.copy(), array.to_device("cpu"), pickle.loads(pickle.dumps(array))):
        assert_same(other, expected)
    assert_array_equal(np.from_dlpack(array, device="cpu"), expected)


KEYS = [
    1,
    -1,
    (2, 3, -5, ...),
    (),
    (..., 2),
    (None, 1, ..., None),
    np.s_[::-1, 1:3, ::2],
    np.s_[5:, :, -9:9],
    np.s_[1, 3:0:-2],
    np.s_[np.int8(1), -9::-1],
]


def test_indexing_gives_numpys_views(device):
    for key in KEYS:
        array, expected = wz.asarray(DATA, device=device, copy=True), DATA.copy()
        view = array[key]
        assert_same(view, np.asarray(expected[key]))
        view[...] = expected[key] = -1
        assert_same(array, expected)


def test_one_element_is_a_copy_as_in_numpy(device):
    array, expected = wz.asarray(DATA[0, 0], device=device, copy=True), DATA[0, 0].copy()
    for each in (array, expected):
        each[0], each[1] = each[1], each[0]
        total = each[2]
        total += 5
        each[3] += total
    assert_same(array, expected)


@pytest.mark.parametrize("key", [3, -4, (0, 0, 0, 0), (..., ...), 0.5, "a"])
def test_a_bad_index_is_an_index_error(key):
    with pytest.raises(IndexError):
        wz.asarray(DATA, device="cpu")[key]


def test_assignment_broadcasts_converts_and_may_overlap(device):
    array, expected = wz.asarray(DATA[0], device=device, copy=True), DATA[0].copy()
    for each in (array, expected):
        each[1:] = each[:-1]
        each[:, ::-1] = each
        each[0] = [9, 8, 7, 6, 5]
        each[2:] = np.float32([[1.5], [-2.5]])
        each[1, :2] = wz.asarray(np.int8([3, 4]), device="cpu")
    assert_same(array, expected)
    with pytest.raises(ValueError, match=r"broadcast an array of shape \(2,\) into shape \(5,\)"):
        array[0] = [1, 2]


def test_reshaping_is_a_view_where_it_can_be(device):
    array = wz.asarray(DATA, device=device, copy=True)
    assert_same(array[1].T.reshape(-1), DATA[1].T.reshape(-1))
    array[1].reshape((2, -1))[0, 0] = -1
    assert array[1, 0, 0].item() == -1
    with pytest.raises(ValueError, match="cannot reshape"):
        array.reshape(7, -1)


def test_conversion_reaches_and_leaves_float64_on_every_device(device):
    data = np.float64([0.1, -2.7, 1e10])
    array = wz.asarray(data, device=device)
    assert_same(array[::-1].astype(wz.float32), data[::-1].astype(np.float32))
    assert_same(array.astype(wz.int64).astype(wz.float64), np.trunc(data))
    assert array.astype(wz.float64, copy=False) is array


def test_arrays_move_between_devices(device):
    on_cpu = wz.asarray(DATA, device="cpu")
    moved = on_cpu[::-1, 1].to_device(device)
    assert moved.device is device
    assert moved.to_device(device.name) is wz.asarray(moved) is moved
    assert_same(moved.to_device("cpu"), DATA[::-1, 1])


def test_a_thin_view_of_a_large_array_is_read(device):
    array = wz.zeros((1000, 1000), wz.int32, device=device)
    array[:, 5] = np.arange(1000)
    assert array[:, 5].tolist() == list(range(1000))


def test_only_metal_has_private_storage(device):
    if not is_metal(device):
        with pytest.raises(ValueError, match="kinds of storage"):
            wz.zeros(1, device=device, storage="private")
        return
    array = wz.asarray(DATA, device=device, storage="private")
    for other in (array, array.copy(), pickle.loads(pickle.dumps(array))):
        assert other.storage == "private"
        assert_same(other[1, ::2], DATA[1, ::2])
    assert array.to_device(device, storage="shared").storage == "shared"
    assert_array_equal(np.from_dlpack(array), DATA)


def test_the_cpu_shares_memory_with_numpy_unless_told_to_copy():
    data = DATA.copy()
    assert np.shares_memory(np.asarray(wz.asarray(data[::-1], device="cpu", copy=False)), data)
    assert np.shares_memory(np.asarray(wz.asarray(data.data, device="cpu", copy=False)), data)
    assert not np.shares_memory(np.asarray(wz.asarray(data, device="cpu", copy=True)), data)
    assert not np.shares_memory(wz.asarray(data, device="cpu").numpy(), data)
    for other in ([1], data.astype(">i4"), np.zeros(9, np.uint8)[1:].view(np.int32)):
        assert wz.asarray(other, device="cpu").tolist() == np.asarray(other).tolist()
        with pytest.raises(ValueError, match="without a copy"):
            wz.asarray(other, device="cpu", copy=False)


def test_a_read_only_array_stays_so_in_its_views():
    array = wz.asarray(np.broadcast_to(1, (2, 2)), device="cpu")
    with pytest.raises(ValueError, match="read-only"):
        array.T[0][...] = 2
    assert not np.asarray(array).flags.writeable


def test_copies_and_pickles_hold_only_the_views_own_values(device):
    array = wz.zeros(10_000, wz.bfloat16, device=device)
    view = array[::-5000]
    copies = [copy.copy(view), copy.deepcopy(view), pickle.loads(pickle.dumps(view))]
    array[...] = 1
    assert len(pickle.dumps(view)) < 200
    for other in copies:
        assert (other.device, other.dtype, other.tolist()) == (device.name, wz.bfloat16, [0, 0])


def test_a_pickle_from_an_absent_device_opens_on_the_cpu():
    restore, (*head, _, storage) = wz.asarray(DATA, device="cpu").__reduce__()
    array = restore(*head, "cuda:99", storage)
    assert array.device == "cpu"
    assert_same(array, DATA)


def test_single_elements_are_pythons_numbers(device):
    array = wz.asarray([0, 2], device=device)
    assert [bool(item) for item in array] == [False, True]
    assert (int(array[1]), float(array[1]), complex(array[1]), "abc"[array[1]]) == (2, 2, 2, "c")
    assert repr(array) == f"Array([0, 2], dtype=int64, device={device.name!r})"
    with pytest.raises(ValueError, match="not a single number"):
        array.item()


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda: wz.zeros(-1), ValueError),
        (lambda: wz.zeros((1,) * 65), ValueError),
        (lambda: wz.zeros(1.5), TypeError),
        (lambda: wz.zeros(1, "U3"), TypeError),
        (lambda: wz.asarray(["a"]), TypeError),
        (lambda: wz.asarray([[1], [2, 3]]), ValueError),
        (lambda: wz.full(1, 300, wz.uint8), OverflowError),
        (lambda: wz.from_dlpack([1]), TypeError),
    ],
)
def test_what_is_no_array_is_refused(make, error):
    with pytest.raises(error):
        make()
