"""Kernels whose code is tuned for Metal: their results, and on the emulator their work."""

import numpy as np
import pytest

import wootz as wz


@pytest.fixture(params=["msl", "air"])
def emulator(request):
    return wz.device("emulator", compiler=request.param)


def counted(run):
    with wz.profile() as profile:
        run()
    (counts,) = profile.counts.values()
    return counts


@wz.kernel
def differences(x, out):
    i = wz.index()
    if i >= len(out):
        return
    out[i] = x[i + 1] - x[i] if i > 0 else 0


@wz.kernel
def add_row(x, row, out):
    i, j = wz.index(2)
    out[i, j] = x[i, j] + row[j]


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.int64, np.complex64])
def test_neighbours_are_right_at_every_alignment_and_edge(device, dtype):
    host = (np.arange(40) ** 2 % 50).astype(dtype)
    x = wz.asarray(host, device=device)
    for start, length in ((0, 16), (1, 13), (2, 3), (3, 18)):
        out, expected = wz.full(40, 9, dtype, device=device), np.full(40, 9, dtype)
        differences(x[start:], out[start : start + length], grid=length + 6)
        expected[start : start + length] = [0, *np.diff(host[start + 1 :])[: length - 1]]
        np.testing.assert_array_equal(out.numpy(), expected)


def test_a_position_is_right_for_every_width_of_grid(device):
    host = np.arange(7 * 70, dtype=np.int32).reshape(7, 70)
    x, out = wz.asarray(host, device=device), wz.zeros((7, 70), np.int32, device=device)
    for width in (1, 2, 4, 5, 12, 33, 64, 69, 69):
        out[...] = 0
        add_row(x, x[2], out, grid=(7, width))
        np.testing.assert_array_equal(out.numpy(), (host + host[2]) * (np.arange(70) < width))


@wz.kernel
def divide(x, n, out):
    i = wz.index()
    out[i, 0], out[i, 1] = divmod(x[i] & 0x7FFFFFFF, n)


def test_division_by_an_argument_is_exact(device):
    host = np.random.default_rng(0).integers(0, 2**31, 64, np.int32)
    x, out = wz.asarray(host, device=device), wz.zeros((64, 2), np.int32, device=device)
    for n in (1, 2, 3, 7, 641, 65537, 2**29 + 1, 2**30 - 1, -3):
        host[:4] = 0, 2**31 - 1, abs(n) - 1, (2**31 - 1) // abs(n) * abs(n)
        x[...] = host
        divide(x, n, out, grid=64)
        np.testing.assert_array_equal(out.numpy().T, divmod(host, n))


@wz.kernel
def scale_rows(x, divisors, out):
    i, j = wz.index(2)
    out[i, j] = x[j] / divisors[i]


def test_division_by_a_shared_float_is_correctly_rounded(device):
    rng = np.random.default_rng(0)
    special = [0.0, -0.0, np.inf, -np.inf, np.nan, 3.4e38, 2e-38, 3, 2 - 2**-23, 2**30, 2**-78]
    x, divisors = (
        np.float32([*special, *rng.uniform(-2, 2, n) * 2.0 ** rng.integers(-most, most, n)])
        for n, most in ((389, 120), (90, 35))
    )
    out = np.empty((len(divisors), len(x)), np.float32)
    scale_rows(x, divisors, out, grid=out.shape, device=device)
    with np.errstate(all="ignore"):
        expected = x / divisors[:, None]
    is_normal = (abs(expected) >= 2.0**-126) | (expected == 0)
    np.testing.assert_array_equal(out[is_normal].view("u4"), expected[is_normal].view("u4"))
    assert np.isnan(out[np.isnan(expected)]).all()


@wz.fuse
def softmax(x):
    weights = wz.exp(x - x.max(1, keepdims=True))
    total = weights.sum(1, keepdims=True)
    return weights / total, total


@pytest.mark.parametrize("length", [17, 102, 1027, 8199])
def test_fused_rows_count_each_element_once_whatever_their_length(device, length):
    host = np.random.default_rng(0).standard_normal((3, length + 1), np.float32)
    found, total = softmax(wz.asarray(host, device=device)[:, 1:])
    weights = np.exp(host[:, 1:] - host[:, 1:].max(1, keepdims=True), dtype=float)
    np.testing.assert_allclose(total.numpy(), weights.sum(1, keepdims=True), rtol=1e-5)
    np.testing.assert_allclose(found.numpy(), weights / weights.sum(1, keepdims=True), rtol=1e-5)


@pytest.mark.parametrize("dtype", [wz.int8, wz.bfloat16, wz.float32])
def test_a_thread_moves_four_elements_at_a_time_and_does_not_divide(emulator, dtype):
    x = wz.ones((5, 41), dtype, device=emulator)[:, 1:]
    out = wz.empty_like(x)
    counts = counted(lambda: add_row(x, x[0], out, grid=x.shape))
    assert counts.loads["device", 4 * x.itemsize] == 2 * x.size // 4
    assert counts.stores == {("device", 4 * x.itemsize): x.size // 4}
    assert not any("divide" in kind for kind in counts.instructions)
    assert (out.astype(wz.float32).numpy() == 2).all()


@pytest.mark.parametrize("statement", ["x[i] = x[i + 1]", "x[i // 2] = i"])
def test_a_race_between_neighbours_is_not_hidden_in_one_thread(emulator, statement):
    kernel = wz.kernel(wz.from_source(f"def f(x):\n    i = wz.index()\n    {statement}"))
    with pytest.raises(wz.RaceError):
        kernel(np.arange(5, dtype=np.int32), grid=4, device=emulator)


def test_a_wide_load_hides_no_element_that_was_never_written(emulator):
    @wz.kernel(group_size=3)
    def short(out):
        shared = wz.group.array(4, wz.int32)
        shared[wz.group.thread()] = 1
        wz.group.barrier()
        out[wz.index()] = shared[0] + shared[1] + shared[2] + shared[3]

    with pytest.raises(wz.RaceError, match=r"shared\[0:4\]"):
        short(np.zeros(3, np.int32), groups=1, device=emulator)


@wz.kernel(group_size=64)
def totals(x, out):
    shared = wz.group.array(64, x.dtype)
    shared[wz.group.thread()] = x[wz.index()]
    wz.group.barrier()
    value = shared[63 - wz.group.thread()]
    for distance in (1, 2):
        value += wz.simd.shuffle_xor(value, distance)
    out[wz.index()] = wz.simd.shuffle_down(value, 4) + wz.simd.shuffle_up(value, 4)


def test_a_barrier_and_a_shuffle_ask_for_no_more_than_they_need(emulator):
    x = wz.arange(64, dtype=wz.float32, device=emulator)
    out = wz.empty_like(x)
    counts = counted(lambda: totals(x, out, groups=1))
    assert counts.barriers == {"group": 1}
    assert (counts.instructions["shuffle"], counts.instructions["permutation"]) == (2 * 4, 0)
    sums = np.arange(64)[::-1].reshape(2, 8, 4).sum(2)
    expected = sums[:, [*range(1, 8), 7]] + sums[:, [0, *range(7)]]
    assert out.numpy().tolist() == np.repeat(expected, 4).tolist()
    assert counted(lambda: totals(x, x, groups=1)).barriers == {"device and group": 1}


def curve(x, out):
    i = wz.index()
    out[i] = wz.exp(-x[i] * x[i]) / wz.sqrt(2 + wz.sin(x[i])) + wz.tanh(x[i])


@pytest.mark.parametrize(
    ("fastmath", "classes"),
    [
        (False, {"precise exp or log", "sine", "root", "divide"}),
        (True, {"exp or log", "fast sine", "fast root", "fast divide"}),
    ],
)
def test_maths_is_apples_own_and_fastmath_chooses_the_fast_forms(emulator, fastmath, classes):
    x = np.float32([-90, -1, 0, 0.5, 3, 90, 1e30, np.nan])
    out, kernel = np.empty_like(x), wz.kernel(curve, fastmath=fastmath)
    counts = counted(lambda: kernel(x, out, grid=len(x), device=emulator))
    assert classes <= counts.instructions.keys()
    assert ("divide" in counts.instructions) != fastmath
    wide = x.astype(float)
    expected = np.exp(-(wide**2)) / np.sqrt(2 + np.sin(wide)) + np.tanh(wide)
    np.testing.assert_allclose(out, expected, rtol=1e-5)
