"""Making, indexing and rearranging arrays, against `array-api-strict` and NumPy."""

import array_api_strict as strict
import numpy as np
import pytest
from harness import is_metal
from harness.arrays import assert_same, on, seeded, strategies
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_strategies
from numpy.testing import assert_allclose

import wootz as wz

DATA = np.arange(60, dtype=np.int32).reshape(3, 4, 5)
SHAPES = strategies.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4)


def counting(shape):
    return np.arange(np.prod(shape, dtype=int), dtype=np.int32).reshape(shape)


@seeded(150)
@given(st.data(), SHAPES)
def test_views_are_the_standards_and_share_memory_where_numpys_do(data, shape):
    key = data.draw(strategies.indices(shape, allow_newaxis=True))
    base = counting(shape)
    x, expected = wz.asarray(base, device="cpu")[key], strict.asarray(base)[key]
    order = tuple(data.draw(st.permutations(range(x.ndim))))
    some = order[: data.draw(st.integers(0, x.ndim))]
    calls = [
        lambda xp, x: xp.permute_dims(x, order),
        lambda xp, x: xp.moveaxis(x, some, tuple(sorted(some))),
        lambda xp, x: xp.flip(x, axis=some),
        lambda xp, x: xp.expand_dims(x, axis=len(some)),
        lambda xp, x: xp.squeeze(x, axis=tuple(k for k in some if x.shape[k] == 1)),
        lambda xp, x: xp.broadcast_to(x, (2, *x.shape)),
        lambda xp, x: xp.broadcast_arrays(x[..., None], x[None, ...][:1, ...][..., None]),
        lambda xp, x: xp.unstack(x[None, ...], axis=len(some)),
        lambda xp, x: x[None, None, ...].mT,
    ]
    for call in calls:
        assert_same(call(wz, x), call(strict, expected))
    sizes = tuple(x.shape[k] for k in order)
    for target in (sizes, (x.size,), (1, *sizes[2:], int(np.prod(sizes[:2])))):
        if np.shares_memory(np.reshape(np.asarray(x), target), np.asarray(x)):
            assert_same(wz.reshape(x, target, copy=False), strict.reshape(expected, target))
        elif x.size:
            with pytest.raises(ValueError, match="without a copy"):
                wz.reshape(x, target, copy=False)


def test_joining_and_repeating_are_the_standards(device):
    calls = [
        lambda xp, x: xp.concat([x, x[:, :1], x[:, :0]], axis=-1),
        lambda xp, x: xp.concat((x, xp.astype(x[0, :], xp.int8)), axis=None),
        lambda xp, x: xp.stack([x, x], axis=0),
        lambda xp, x: xp.roll(x, (1, -7, 2), axis=(0, 1, 0)),
        lambda xp, x: xp.roll(x, 3),
        lambda xp, x: xp.tile(x, (2, 1, 1)),
        lambda xp, x: xp.tile(x[0, :], (0,)),
        lambda xp, x: xp.repeat(x, 2, axis=0),
        lambda xp, x: xp.repeat(x, x[0, :4], axis=0),
        lambda xp, x: [xp.tril(x, k=1), xp.triu(x, k=-1)],
        lambda xp, x: xp.meshgrid(x[0, :], x[1, :3]),
        lambda xp, x: xp.take(x, x[0, ::2], axis=1),
        lambda xp, x: xp.take_along_axis(x, x[:1, ::-1], axis=1),
    ]
    for call in calls:
        assert_same(call(wz, on(device, DATA[0])), call(strict, strict.asarray(DATA[0])))


@pytest.mark.parametrize(
    "call",
    [
        lambda xp, x: xp.concatenate([x, x[0]]),
        lambda xp, x: xp.concatenate([]),
        lambda xp, x: xp.stack([x, x[:1]]),
        lambda xp, x: xp.squeeze(x, 0),
        lambda xp, x: xp.flip(x, 3),
        lambda xp, x: xp.expand_dims(x, -5),
        lambda xp, x: xp.permute_dims(x, (0, 0, 1)),
        lambda xp, x: xp.broadcast_to(x, (4, 5)),
        lambda xp, x: xp.split(x, 2),
        lambda xp, x: xp.repeat(x, -1),
        lambda xp, x: xp.repeat(x, [1, 2], 0),
        lambda xp, x: xp.arange(0, 1, 0),
        lambda xp, x: xp.linspace(0, 1, -1),
        lambda xp, x: xp.take(x, [60]),
        lambda xp, x: x[[0, 3]],
        lambda xp, x: x[[0.5]],
        lambda xp, x: x[[0, 1], [0, 1, 2]],
        lambda xp, x: x[[True, False]],
        lambda xp, x: x[0, 0, 0, [0]],
        lambda xp, x: x.__setitem__([0, 1], [1, 2]),
        lambda xp, x: x[:, :, ::2].view(xp.int8),
        lambda xp, x: bool(x),
        lambda xp, x: float(x),
        lambda xp, x: hash(x),
    ],
)
def test_a_mistake_raises_what_numpy_raises(call):
    with pytest.raises(Exception) as theirs:
        call(np, DATA.copy())
    with pytest.raises(theirs.type):
        call(wz, on("cpu", DATA))


def test_numpys_spellings_work():
    calls = [
        lambda xp, x: [xp.vstack([x[0], x[1, 0]]), xp.hstack([x[0], x[1]]), xp.ravel(x)],
        lambda xp, x: [*xp.split(x, 2, 1), *xp.split(x, [1, 9], -1), xp.swapaxes(x, 0, -1)],
        lambda xp, x: [xp.diagonal(x, -1, 2, 0), x.transpose(1, 0, 2), xp.atleast_2d(x[0, 0, 0])],
        lambda xp, x: [x[:1].squeeze(), x.flatten(), x.view(xp.uint8), xp.asarray([x[0], x[2]])],
        lambda xp, x: [*xp.where(x > 57), xp.array(x.item(7) + x.item(2, 0, 1)), xp.ones_like([3])],
    ]
    for call in calls:
        assert_same(call(wz, on("cpu", DATA)), call(np, DATA))


def test_ranges_are_numpys(device):
    real = "float32" if is_metal(device) else "float64"
    for bounds in [(5,), (2, -9, -3), (3, 3), (4, 1), (2**62, 2**62 + 2)]:
        assert_same(wz.arange(*bounds, device=device), np.arange(*bounds))
    for bounds in [(0.5,), (-1, 1, 0.1), (1, 1.3, 0.1)]:
        found = wz.arange(*bounds, device=device)
        assert_allclose(found.numpy(), np.arange(*bounds).astype(real), atol=2e-7, strict=True)
    for count, endpoint in [(11, True), (1, True), (0, True), (4, False)]:
        found = wz.linspace(-1, 1, count, endpoint, dtype=wz.float64, device=device)
        assert_same(found, np.linspace(-1, 1, count, endpoint))
    assert wz.linspace(0, 0.7, 8, device=device)[-1].item() == np.dtype(real).type(0.7)
    assert_same(wz.eye(3, 4, k=2, dtype=wz.int32, device=device), np.eye(3, 4, 2, np.int32))
    with pytest.raises(OverflowError):
        wz.arange(300, dtype=wz.uint8, device=device)


def check_key(device, data, key):
    """Reading and writing by `key` are NumPy's, with its arrays on the device."""
    items = key if isinstance(key, tuple) else (key,)
    own = tuple(on(device, k) if isinstance(k, np.ndarray) else k for k in items)
    x, expected = on(device, data), data.copy()
    assert_same(x[own], expected[key])
    x[own] = expected[key] = -1 - counting(expected[key].shape)
    assert_same(x, expected)


@pytest.mark.parametrize(
    "key",
    [
        [2, -3, 2],
        np.s_[::-1, np.int8([[0], [3]]), np.uint64([1, 4, 1])],
        np.s_[1, None, :, [0, 2]],
        DATA[:, :, 0] % 3 == 0,
    ],
)
def test_masks_and_index_arrays_read_and_write_as_in_numpy(device, key):
    check_key(device, DATA, key)


@seeded(12)
@given(st.data())
def test_any_mixture_of_indices_is_numpys(data):
    def item(size):
        positions = st.integers(-size, size - 1)
        return st.one_of(
            positions,
            st.sampled_from([slice(None), slice(None, None, -2)]),
            numpy_strategies.arrays(np.int64, st.sampled_from([(2,), (3, 1)]), elements=positions),
            st.permutations([True] * 2 + [False] * (size - 2)).map(np.array),
        )

    key = [data.draw(item(size)) for size in DATA.shape]
    extra = data.draw(st.sampled_from([None, ..., True]))
    key.insert(data.draw(st.integers(0, 3)), extra)
    check_key("cpu", DATA, tuple(key))


def test_empty_selections_keep_their_shape():
    for key in ([], False, DATA < 0, np.s_[:0, [1]]):
        check_key("cpu", DATA, key)


def test_assignment_by_index_may_read_what_it_writes(device):
    x, expected = on(device, np.int32([3, 0, 1, 2])), np.int32([3, 0, 1, 2])
    for array in (x, expected):
        array[array] = array[::-1]
        array[array > 1] = 7
        array[array < 7] += 1
    assert_same(x, expected)


def test_of_repeated_indices_the_last_wins(device):
    index = np.random.default_rng(0).integers(0, 50, 1 << (10 if device.name == "emulator" else 20))
    check_key(device, np.zeros(50, np.int32), index)


def test_an_array_of_no_axes_is_an_index(device):
    found = wz.asarray([10, 20, 30], device=device)[wz.asarray(2, device=device)]
    assert (found.shape, found.item()) == ((), 30)


@pytest.mark.parametrize("bad", [np.int64(3), np.int64(-4), np.uint64(2**64 - 1)])
def test_a_bad_index_array_raises_and_touches_nothing_outside(device, bad):
    whole = wz.zeros(5, wz.int32, device=device)
    x, index = whole[1:4], on(device, [bad, bad])
    message = f"index {bad} is out of bounds for axis 0 with size 3"
    with pytest.raises(IndexError, match=message):
        x[index].numpy()
    with pytest.raises(IndexError, match=message):
        x[index] = 1
        device.synchronize()
    assert whole.tolist() == [0] * 5


def test_every_device_can_rearrange_doubles(device):
    data = (DATA[0, :2] * (0.1 + 1j)).astype(np.complex128)
    x = on(device, data)
    assert_same(wz.concat([x[[1, 0]], x]), np.concat([data[[1, 0]], data]))
    x[:, 0] = data[:, 0] = 1 / 3
    assert_same(x, data)
