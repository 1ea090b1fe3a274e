"""`@wz.fuse` gives what NumPy does, in few kernels and with no array but its result."""

import functools
import gc
import pickle
import threading

import numpy as np
import pytest
from harness.algorithms import normal
from numpy.testing import assert_allclose, assert_array_equal

import wootz as wz


def run(function, device, *data, monkeypatch):
    """Check the fused `function(xp, *data)`. Gives its launches and the sizes that it allocated."""
    arrays, others = (
        [wz.asarray(x, device=device, copy=True) if np.ndim(x) else x for x in data]
        for _ in range(2)
    )
    wz.fuse(functools.partial(function, wz))(*others)
    made, make = {}, wz.array.core.Template.at

    def counted(template, buffer, *place):
        array = make(template, buffer, *place)
        if all(buffer is not getattr(x, "_buffer", None) for x in arrays):
            made.setdefault(buffer, array.size)
        return array

    with monkeypatch.context() as patch, wz.profile() as profile:
        patch.setattr(wz.array.core.Template, "at", counted)
        found = wz.fuse(functools.partial(function, wz))(*arrays)
    copies = [np.copy(x) if np.ndim(x) else x for x in data]
    expected = function(np, *copies)
    pairs = zip(found, expected, strict=True) if type(found) is tuple else [(found, expected)]
    for ours, theirs in [*pairs, *(p for p in zip(arrays, copies, strict=True) if np.ndim(p[0]))]:
        assert (type(ours), ours.shape, ours.dtype) == (wz.Array, theirs.shape, theirs.dtype)
        assert_allclose(ours.numpy(), theirs, rtol=2e-5, atol=2e-5)
    return sum(event.kind == "kernel" for event in profile.events), list(made.values())


@pytest.fixture
def fused(device, monkeypatch):
    return lambda function, *data: run(function, device, *data, monkeypatch=monkeypatch)


def bias_gelu(xp, x, bias):
    v = x + bias
    return 0.5 * v * (1 + xp.tanh(0.7978845608 * (v + 0.044715 * v**3)))


def softmax(xp, x, axis):
    weights = xp.exp(x - xp.max(x, axis=axis, keepdims=True))
    return weights / weights.sum(axis=axis, keepdims=True)


def layer_norm(xp, x, gain):
    centre = x.mean(axis=-1)
    return (x - centre[..., None]) / xp.sqrt(x.var(axis=-1, keepdims=True) + 1e-5) * gain, centre


def test_a_chain_is_one_kernel_and_allocates_only_its_result(fused):
    assert fused(bias_gelu, normal(5, 37), normal(37, seed=1)) == (1, [5 * 37])


def test_a_reversed_view_is_read_in_its_own_order(device):
    x = wz.asarray([1, 2, 3, 4], device=device)
    assert wz.fuse(lambda x: x[::-1] * 2 + 1)(x).tolist() == [9, 7, 5, 3]


def test_results_of_one_shape_share_a_kernel_across_views_and_conversions(fused):
    def several(xp, x, y):
        product = (x * 2).T * (y + 1)[:, None]
        product += 1
        return xp.where(product > 0, product, 0).astype(xp.int16), product < 1

    assert fused(several, normal(3, 4), normal(4, seed=1)) == (1, [12, 12])


def test_reductions_take_the_work_before_and_after_them(fused):
    def ratio(xp, x, y):
        return xp.sqrt(xp.mean((x - y) ** 2, axis=1)) / abs(x).max(axis=1)

    assert fused(ratio, normal(6, 100), normal(100, seed=1)) == (1, [6])


@pytest.mark.parametrize(("shape", "axis"), [((9, 45), -1), ((2, 700), 1), ((7, 20), 0)])
def test_a_softmax_is_one_kernel(fused, shape, axis):
    x = normal(*shape)
    assert fused(softmax, x, axis) == (1, [x.size])


def test_a_value_that_two_passes_need_may_wait_in_any_result(fused):
    def several(xp, x):
        weights = xp.exp(x)
        total = weights.sum(axis=1, keepdims=True)
        return x < total, x * total, weights / total, xp.log(total)

    assert fused(several, normal(5, 70))[0] == 1


def test_a_layer_norm_is_one_kernel_with_results_of_both_shapes(fused):
    assert fused(layer_norm, normal(2, 3, 40) + 100, normal(40, seed=1))[0] == 1


def test_one_long_row_is_shared_out_and_stores_only_totals(fused):
    x = normal(70_000)
    _, sizes = fused(lambda xp, x: x * x / (x * x).mean(), x)
    assert sorted(sizes)[-1] == x.size > 100 * sum(sorted(sizes)[:-1])


def test_a_reduction_that_is_broadcast_across_its_rows_is_right(fused):
    fused(lambda xp, x: x - x.sum(axis=1), normal(5, 5))


def test_axes_of_size_one_count_when_a_view_has_added_or_dropped_them(fused):
    fused(lambda xp, x: (x * 2)[None].sum(axis=1), normal(5))
    fused(lambda xp, x: xp.cumsum((x * 2)[0], axis=0), normal(1, 5))


def test_other_functions_take_the_chains_that_feed_them(fused):
    assert fused(lambda xp, x: xp.argmax(abs(x - 1), axis=1), normal(4, 9)) == (1, [4])
    assert fused(lambda xp, x: xp.cumsum(x * 2 + 1, axis=1), normal(4, 9)) == (1, [36])


@wz.kernel
def clear(x):
    x[wz.index()] = 0


def test_a_value_is_that_of_its_operands_when_it_was_written(fused, device):
    def overwriting(xp, x, y, z):
        a, b, c = x + 1, y + 1, z + 1
        x[1:] = 0
        y[...] = y[::-1]
        clear(z, grid=len(z))
        seen = a[None]
        a += 1
        return seen, b, c

    data = normal(8), normal(8, seed=1), normal(8, seed=2)
    fused(overwriting, *data)
    x = wz.ones(8, wz.float32, device=device)
    clear(wz.ones_like(x), grid=8)  # The launch below then has a native way to miss.
    assert wz.fuse(lambda x: (x + 1, clear(x, grid=8))[0])(x).tolist() == [2] * 8


def test_python_may_look_at_elements_and_keep_arrays(device):
    kept = []

    @wz.fuse
    def halve_until_small(x, limit):
        while (x / 2)[0] > limit:
            x = x / 2
        kept.append(x + 1)
        return {"x": x}

    x = wz.asarray([16.0, 4.0], wz.float32, device=device)
    assert halve_until_small(x, limit=1.5)["x"].tolist() == [2, 0.5]
    x[...] = 0
    assert (type(kept[0]), kept[0].tolist()) == (wz.Array, [3, 1.5])


def test_globals_are_read_at_each_call_and_numbers_compile_nothing():
    x, scale = wz.ones(3, device="cpu"), 2.0
    scaled = wz.fuse(lambda x: x * scale + 1)
    assert scaled(x).tolist() == [3] * 3
    scale = 5.0
    with wz.profile() as profile:
        assert scaled(x).tolist() == [6] * 3
    assert [event.kind for event in profile.events] == ["kernel"]


def test_a_long_chain_of_views_or_of_many_arrays_is_cut_into_kernels():
    turned = wz.fuse(lambda x: functools.reduce(lambda y, _: y.T, range(1001), x + 1))
    assert turned(wz.zeros((1, 2), device="cpu")).tolist() == [[1], [1]]
    arrays = [wz.full(3, k, device="cpu") for k in range(300)]
    assert wz.fuse(lambda *xs: sum(xs))(*arrays).tolist() == [299 * 150] * 3
    assert [x.tolist() for x in wz.fuse(lambda xs: [-x for x in xs])(arrays)][299] == [-299] * 3


@wz.fuse
def squared_plus(x, y=1):
    return x * x + y


def test_it_takes_numpys_arrays_nests_pickles_and_works_in_kernels():
    x = np.float32([1, 2])
    assert_array_equal(squared_plus(x, y=x), [2, 6])
    assert_array_equal(wz.fuse(lambda x: squared_plus(squared_plus(x)))(x), [5, 26])
    assert_array_equal(wz.map(squared_plus, x), [2, 5])
    assert pickle.loads(pickle.dumps(squared_plus)) is squared_plus


def test_a_mistake_raises_where_it_is_made_and_leaves_nothing_open():
    x = wz.ones(3, device="cpu")
    with pytest.raises(ValueError, match=r"shapes \(3,\) \(2,\)"):
        wz.fuse(lambda x: (x + 1) * x[:2])(x)
    assert type(x + 1) is wz.Array


def test_another_thread_is_not_deferred():
    x, seen = wz.ones(3, device="cpu"), []

    @wz.fuse
    def spawning(x):
        doubled = x * 2
        thread = threading.Thread(target=lambda: seen.append(type(x + 1)))
        thread.start()
        thread.join()
        return doubled

    assert (spawning(x).tolist(), seen) == ([2] * 3, [wz.Array])


OFFSET = 1.0


def shifted(x):
    return x + OFFSET


def test_a_pure_function_is_replayed_on_new_arrays_until_what_it_names_changes(monkeypatch):
    table = wz.zeros(3, device="cpu")
    stencil = wz.fuse(lambda x, y, k: (shifted(x[1:] - y[:-1]) * k + table, x[::2]))
    data = np.arange(12.0) ** 2

    def check(x, y, k):
        found = stencil(*(whole if own is first else whole_of(own) for own in (x, y)), k)
        assert_array_equal(found[0], (x[1:] - y[:-1] + OFFSET) * k + table.numpy(), strict=True)
        assert_array_equal(found[1], x[::2])

    first, whole_of = data[:4], functools.partial(wz.asarray, device="cpu")
    whole = whole_of(first)
    for x, y, k in [(first, first, 2), (first, data[4:8], 2), (data[8:], first, 3)] * 2:
        check(x, y, k)
    with monkeypatch.context() as patch:
        patch.delattr(wz.Array, "__getitem__")  # So the function's Python cannot be running.
        table += 5
        check(data[5:9], data[1:5], 2)
    monkeypatch.setitem(globals(), "OFFSET", 7.0)
    check(data[5:9], data[1:5], 2)


def test_a_function_with_effects_is_run_every_time():
    x, calls = wz.zeros(2, device="cpu"), []
    noisy = wz.fuse(lambda x: x + np.random.random())
    counted = wz.fuse(lambda x: calls.append(1) or x + 1)
    stepped = wz.fuse(lambda x: wz.add(x, 1, out=x) * 2)
    branching = wz.fuse(lambda x: x + 10 if x[0] > 1 else -x)
    found = [[f(x)[0].item() for f in (noisy, counted, stepped, branching)] for _ in range(3)]
    assert len({row[0] for row in found}) == len(calls) == 3
    assert [row[1:] for row in found] == [[1, 2, -1], [2, 4, 12], [3, 6, 13]]


def test_nothing_outlives_a_call_but_its_result():
    cpu = wz.device("cpu")
    gc.collect()
    gc.disable()
    try:
        before = cpu.memory().used
        wz.fuse(softmax)(wz, wz.ones((9, 45), wz.float32, device=cpu), -1)
        assert cpu.memory().used == before
    finally:
        gc.enable()


def test_a_lambda_in_the_function_is_translated_once(device):
    @wz.fuse
    def shifted(x, by):
        return wz.map(lambda v: v + by, x * 2)

    x = wz.asarray([1, 2], device=device)
    assert shifted(x, 1).tolist() == [3, 5]
    with wz.profile() as profile:
        assert shifted(x, 1).tolist() == [3, 5]
    assert "translate" not in {event.kind for event in profile.events}
    assert shifted(x, 2).tolist() == [4, 6]


def test_a_long_chain_of_reductions_is_cut_into_stages(fused):
    def chain(xp, t, u):
        for _ in range(16):
            t, u = t * u + 0.1, t - u * 0.1
            u = u / (1 + abs(t).sum(axis=1, keepdims=True))
        return t, u

    launches, _ = fused(chain, normal(8, 12) / 4, normal(8, 12)[::-1] / 8)
    assert launches <= 4
