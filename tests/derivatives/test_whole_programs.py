"""Gradients of Python functions that launch kernels."""

import dataclasses
import gc
import math
import pickle
import threading
import types

import numpy as np
import pytest
from harness.differences import check_gradient, differences

import wootz as wz

SPEEDS = np.linspace(0.2, 0.4, 6)
FIRST = np.sin(np.arange(6.0))


@wz.kernel
def step(speeds, u, v):
    i, n = wz.index(), len(u)
    v[i] = 2 * u[i] - v[i] + speeds[i] * (u[(i + 1) % n] - 2 * u[i] + u[(i + n - 1) % n])


@wz.kernel
def scale(x, factor):
    x[wz.index()] *= factor * x[wz.index()]


def waves(xp, speeds, first, steps=5):
    u, v = first.copy(), first.copy()
    for _ in range(steps):
        if xp is wz:
            step(speeds, u, v, grid=len(u))
        else:
            v[...] = 2 * u - v + speeds * (np.roll(u, -1) - 2 * u + np.roll(u, 1))
        u, v = v, u
    return u


def on_cpu(*values):
    return wz.array(values, device="cpu")


@pytest.mark.parametrize("memory", [None, 64])
def test_launches_that_overwrite_swapped_buffers(device, memory):
    check_gradient(waves, (SPEEDS, FIRST), device, memory=memory, forwards=memory is None)


@pytest.mark.parametrize("memory", [0, 300, 1000, 3000])
def test_any_bound_gives_the_same_gradient(memory):
    def f(xp, speeds, first):
        return waves(xp, speeds, first, 150)

    check_gradient(f, (SPEEDS, FIRST), wz.device("cpu"), memory=memory)


@pytest.mark.parametrize("in_place", [True, False])
def test_memory_stays_within_its_bound(in_place):
    cpu, size, used = wz.device("cpu"), 1 << 12, []
    x = wz.full(size, 0.5, wz.float64, device=cpu)

    @wz.custom_vjp
    def measured(total):
        return total

    def backward(_, gradient):
        used.append(cpu.memory().used)
        return (gradient,)

    measured.defvjp(lambda total: (total, None), backward)

    def f(x):
        total = x[0] * 0
        for _ in range(400):
            total = measured(total)
            x = wz.sin(x, out=x if in_place else None)
            used.append(cpu.memory().used)
        return x.sum() + total

    gc.collect()
    before = cpu.memory().used
    found = wz.grad(f, memory=40 * x.nbytes)(x)
    assert max(used) - before <= 46 * x.nbytes
    value, slope = 0.5, 1.0
    for _ in range(400):
        value, slope = math.sin(value), slope * math.cos(value)
    np.testing.assert_allclose(found.numpy(), slope)


def test_views_of_one_buffer_and_an_accumulation(device):
    @wz.kernel
    def advance(old, new, total):
        i = wz.index()
        new[i] = wz.sin(old[i]) * old[0]
        wz.atomic.add(total, 0, new[i] * new[i])

    def f(xp, x):
        states, total = xp.zeros_like(xp.stack([x] * 3)), xp.zeros_like(x[:1])
        states[0] = x
        for t in range(2):
            if xp is wz:
                advance(states[t], states[t + 1], total, grid=len(x))
            else:
                states[t + 1] = np.sin(states[t]) * states[t, 0]
                total += (states[t + 1] ** 2).sum()
        return states[2] + total

    check_gradient(f, (SPEEDS + 1,), device)


def test_one_array_as_two_arguments():
    @wz.kernel
    def square(x, out):
        out[wz.index()] = x[wz.index()] ** 2

    def f(x):
        square(x, x, grid=2)
        square(x[:], x, grid=2)
        return x.sum()

    assert wz.grad(f)(on_cpu(1.0, 2.0)).tolist() == [4, 32]


def test_columns_of_one_matrix_are_apart():
    @wz.kernel
    def square(x, out):
        out[wz.index()] = x[wz.index()] ** 2

    @wz.jit
    def add_square(x, out):
        out += x * x

    def f(a):
        square(a[:, 0], a[:, 1], grid=2)
        add_square(a[:, 1], a[:, 0])
        return a.sum()

    assert wz.grad(f)(on_cpu([1.0, 5.0], [2.0, 5.0])).tolist() == [[7, 0], [37, 0]]


def test_captured_arrays_end_as_after_one_call_and_inputs_are_copied(device):
    state = wz.asarray([1.0, 2.0], wz.float32, device=device)
    x = state + 2

    def f(x):
        state[...] = state * x
        scale(x, 1.0, grid=2)
        return (state * x).sum(), {"state": state}

    (value, aux), gradient = wz.value_and_grad(f, has_aux=True, memory=0)(x)
    assert float(value) == 155 and gradient.tolist() == [27, 96]
    assert x.tolist() == [3, 4] and state.tolist() == aux["state"].tolist() == [3, 8]


def test_numpy_arrays_and_numbers_come_back_as_they_were_given(device):
    base = wz.asarray([1.0, 2.0], wz.float32, device=device)

    def f(x, factor):
        y = base * x * factor
        scale(y, 2 * factor, grid=2)
        return y.sum()

    value, (by_x, by_factor) = wz.value_and_grad(f, (0, 1))(np.ones(2, np.float32), 3.0)
    assert type(by_x) is np.ndarray and type(by_factor) is float and type(value) is np.float32
    assert value == 270 and by_x.tolist() == [108, 432] and by_factor == 270


def test_trees_of_arguments():
    @dataclasses.dataclass
    class Layer:
        weights: wz.Array
        count: int

    @wz.kernel
    def apply(layer, out):
        out[wz.index()] = layer.weights[wz.index()] ** 2 * layer.count

    def f(tree):
        out = wz.empty_like(tree["bias"][0])
        apply(tree["layer"], out, grid=2)
        return (out + tree["bias"][0]).sum()

    found = wz.grad(f)({"layer": Layer(on_cpu(1.0, 2.0), 3), "bias": [on_cpu(0.0, 0.0), None]})
    assert found["layer"].weights.tolist() == [6, 12] and found["bias"][0].tolist() == [1, 1]


def test_any_object_may_be_a_constant_but_not_an_input():
    model = types.SimpleNamespace(weights=on_cpu(1.0, 2.0))

    def f(x, model):
        return (x * model.weights).sum()

    assert wz.grad(f)(np.ones(2), model).tolist() == [1, 2]
    with pytest.raises(TypeError, match="SimpleNamespace has no derivative"):
        wz.grad(f, 1)(np.ones(2), model)


def test_numpy_may_change_a_constant_meanwhile():
    batch = np.zeros(2)

    def f(x):
        total = 0
        for k in (1, 2):
            batch[:] = k
            total = total + (x * batch).sum()
        return total

    assert wz.grad(f)(on_cpu(1.0, 1.0)).tolist() == [3, 3]


def test_a_loop_stops_by_its_data_and_may_show_it(capsys):
    def root(a):
        x = a.copy()
        while abs(x * x - a).max() > 1e-12:
            x = (x + a / x) / 2
            error = abs(float((x * x - a).sum()))
            if error < 1e-14:
                print(f"{error:.0f}", x, repr(x), x[0].item())
        return x.sum()

    np.testing.assert_allclose(wz.grad(root)(on_cpu(4.0, 9.0)).numpy(), [1 / 4, 1 / 6])
    assert capsys.readouterr().out.startswith("0 [2. 3.]")


def through_a_name(x):
    factor = x[0].item()
    if factor > 0:
        return (x * factor).sum()


def into_numpy(x):
    copy = np.zeros(2)
    np.copyto(copy, x)
    return (x * copy).sum()


def through_a_list(x):
    seen = []
    seen.append(x.sum().item())
    return (x * x).sum() * (2 * seen[0])


def through_out(x):
    np.sqrt(np.asarray(x), roots := np.zeros(2))
    return (x * roots).sum()


def through_an_earlier_array(x, factors=np.ones(2)):  # noqa: B008
    factors[...] += x.tolist()
    return (x * factors).sum()


def through_a_kernel(x):
    factor = float(x[0])
    wz.kernel(lambda y: wz.atomic.add(y, 0, factor))(y := wz.zeros_like(x), grid=1)
    return (x * y).sum()


def through_a_launch(x):
    step(x, x, out := np.zeros(2), grid=2)
    return out.sum()


class Buffers:
    def __init__(self):
        self.memory = {"state": np.zeros(2)}

    def lend(self):
        return wz.asarray(self.memory["state"], device="cpu")

    def total(self):
        return self.memory["state"].sum()


def through_an_object(x):
    (buffers := Buffers()).lend()[...] = x
    return x.sum() * buffers.total()


def replays(x):
    with wz.record() as steps:
        x *= x
    steps.replay(2)
    return x.sum()


def through_shared_memory(x):
    memory = np.zeros(2)
    wz.asarray(memory, device="cpu")[...] = x
    return x.sum() * memory.sum()


def in_a_thread(x, f=lambda x: x * x):
    errors = []

    def work():
        try:
            f(x)
        except wz.CompileError as error:
            errors.append(error)

    (thread := threading.Thread(target=work)).start()
    thread.join()
    raise errors[0]


@pytest.mark.parametrize(
    ("f", "cause"),
    [
        (lambda x: x.sum() * float(x[0]), "leaves for Python"),
        (lambda x: np.sinc(x).sum(), "leaves for Python"),
        (lambda x: wz.asarray(np.asarray(x)).sum(), "leaves for Python"),
        (lambda x: wz.asarray(np.from_dlpack(x)).sum(), "leaves for Python"),
        (into_numpy, "leaves for Python"),
        (through_a_list, "leaves for Python"),
        (through_out, "leaves for Python"),
        (through_an_earlier_array, "leaves for Python"),
        (through_a_kernel, "leaves for Python"),
        (lambda x: wz.array([1.0, x[0]], device="cpu").sum(), "leaves for Python"),
        (lambda x: pickle.loads(pickle.dumps(x)).sum(), "leaves for Python"),
        (lambda x: x.sum().item(), "leaves for Python"),
        (through_an_object, "an array that `buffers` leads to"),
        (replays, "cannot follow"),
        (through_a_name, "leaves for Python"),
        (lambda x: (x.view(wz.int64) + 1).view(wz.float64).sum(), "bits"),
        (through_a_launch, "writes to an array of NumPy's"),
        (lambda x: waves(wz, x, np.ones(2)).sum(), "writes to an array of NumPy's"),
        (in_a_thread, "another thread"),
        (lambda x: in_a_thread(x, wz.jit(lambda x: x.sum())), "another thread"),
        (through_shared_memory, "NumPy's `memory`"),
    ],
)
def test_a_derivative_is_never_lost_in_silence(f, cause):
    with pytest.raises(wz.CompileError, match=f"(?s)test_whole_programs.py.*{cause}"):
        wz.grad(f)(on_cpu(1.0, 2.0))


def test_a_value_that_does_not_come_back_may_leave(device):
    history, weights = [], np.array([1.0, 2.0], np.float32)

    def note(value):
        history.append(value.item())
        return history[-1]

    def f(x):
        while note(x.sum()) < 10:
            x = 2.0 * x * weights
        return x[[0, 1]].sum()

    assert wz.grad(f)(wz.ones(2, wz.float32, device=device)).tolist() == [4, 16]
    assert history == [2, 6, 20]


def test_a_launch_may_leave_notes_in_numpys_arrays(device):
    @wz.kernel
    def square(x, signs, old):
        i = wz.index()
        signs[i] += x[i] > 0
        old[i], x[i] = x[i], x[i] ** 2

    def f(x):
        square(x, signs, old, grid=2, device=device)
        return (x * signs).sum()

    signs, old = np.ones(2, np.int32), np.zeros(2, np.float32)
    assert wz.grad(f)(wz.array([3.0, -1.0], wz.float32, device=device)).tolist() == [12, -2]
    assert signs.tolist() == [2, 1] and old.tolist() == [3, -1]


def test_numpy_cannot_write_through_what_it_looks_at():
    def f(x):
        seen = np.asarray(x)
        seen *= 2
        return x.sum()

    with pytest.raises(ValueError, match="read-only"):
        wz.grad(f)(on_cpu(1.0, 2.0))


def test_scalar_code_is_left_to_the_compiler():
    found = wz.grad(lambda x: math.sin(x[0]) * x[1])(on_cpu(0.0, 2.0))
    assert found.tolist() == [2, 0]


def test_a_long_run_shows_its_progress_on_a_terminal(monkeypatch, capsys):
    monkeypatch.setattr("wootz.autodiff.tape._QUIET_SECONDS", 0)
    speeds, first = on_cpu(*SPEEDS), on_cpu(*FIRST)
    gradient = wz.grad(lambda x: waves(wz, x, first, 100).sum())
    gradient(speeds)
    assert not capsys.readouterr().err
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    gradient(speeds)
    assert "64 steps forwards" in capsys.readouterr().err


def test_stop_gradient_lets_a_value_leave():
    def f(x):
        return (x * float(wz.stop_gradient(x)[1]) * wz.stop_gradient(x)).sum()

    assert wz.grad(f)(on_cpu(1.0, 2.0)).tolist() == [2, 4]


def test_a_kernel_whose_captures_change_is_refused():
    @wz.kernel
    def times(x):
        x[wz.index()] *= factor

    def f(x):
        nonlocal factor
        for factor in (2.0, 3.0):  # noqa: B007
            times(x, grid=2)
        return x.sum()

    factor = 0.0
    with pytest.raises(wz.CompileError, match="has changed since it ran"):
        wz.grad(f)(on_cpu(1.0, 2.0))


def test_a_fault_leaves_nothing_held():
    cpu, x = wz.device("cpu"), wz.ones(1 << 14, device="cpu")

    def f(x):
        for _ in range(20):
            x = wz.sin(x)
        raise KeyError

    gc.collect()
    before = cpu.memory().used
    with pytest.raises(KeyError):
        wz.grad(f)(x)
    assert cpu.memory().used == before
    assert wz.grad(lambda x: (x * x).sum())(x)[0] == 2


def test_a_pullback_is_of_the_function_as_it_was(device):
    weights = wz.asarray([1.0, 2.0], wz.float32, device=device)
    y, pullback, aux = wz.vjp(lambda x: (x * x * weights, 7), weights + 2, has_aux=True)
    weights[...] = y[...] = 0
    assert aux == 7 and pullback([1, 0])[0].tolist() == [6, 0]
    assert pullback(np.ones(2, np.float32))[0].tolist() == [6, 16]


def test_a_jacobian_through_launches():
    first = wz.array(FIRST, device="cpu")
    found = wz.jacobian(lambda speeds: waves(wz, speeds, first))(SPEEDS)
    expected = [differences(lambda x, k=k: waves(np, x, FIRST)[k], [SPEEDS])[0] for k in range(6)]
    np.testing.assert_allclose(found, expected, atol=1e-7)


def test_a_tall_jacobian_takes_a_run_for_each_input():
    @wz.custom_jvp
    def doubled(x):
        return 2 * x

    doubled.defjvp(lambda primals, tangents: (2 * primals[0], 2 * tangents[0]))
    times = np.linspace(0, 1, 100_000)

    def f(rates, factor):
        y = wz.exp(rates[0] * times) + rates[1] * wz.stop_gradient(rates[1])
        scale(y, factor, grid=len(y))
        y[0] = 1
        return doubled(y[::-1]), rates

    (by_rates, by_factor), (identity, nothing) = wz.jacobian(f, (0, 1))(on_cpu(0.5, 2.0), 3.0)
    y, is_kept = np.exp(0.5 * times) + 4, times > 0
    expected = np.stack([12 * y * times * (y - 4), 24 * y, 2 * y * y], -1) * is_kept[:, None]
    np.testing.assert_allclose(np.c_[by_rates.numpy(), by_factor], expected[::-1])
    assert identity.tolist() == [[1, 0], [0, 1]] and nothing.tolist() == [0, 0]


def test_second_derivatives_by_a_number_and_by_one_array_twice(device):
    @wz.kernel
    def times(x, y, factor):
        y[wz.index()] *= x[wz.index()] * factor * factor

    def f(x, factor):
        times(x, x, factor, grid=2)
        return x.sum()

    x = wz.array([1.0, 2.0], wz.float32, device=device)
    (twice, mixed), (_, by_factor) = wz.hessian(f, (0, 1))(x, 3.0)
    assert twice.tolist() == [[18, 0], [0, 18]] and mixed.tolist() == [12, 24] and by_factor == 10


def test_a_host_function_may_take_one_array_twice():
    @wz.jit
    def running_product(x, out):
        for i in range(1, len(x)):
            out[i] = x[i] * x[i - 1]

    def f(x):
        running_product(x, x)
        return x[2]

    assert wz.grad(f, memory=1000)(on_cpu(2.0, 3.0, 5.0)).tolist() == [15, 10, 6]
    assert wz.hessian(f, memory=1000)(on_cpu(2.0, 3.0, 5.0)).tolist() == [
        [0, 5, 3],
        [5, 0, 2],
        [3, 2, 0],
    ]


@pytest.mark.parametrize("order", ["forward over reverse", "reverse twice", "reverse over forward"])
def test_hessian_vector_products_through_launches(order, device):
    along, dtype = np.cos(np.arange(6.0)), wz.float64 if device.is_host else wz.float32
    speeds, first, v = (wz.array(x, dtype, device=device) for x in (SPEEDS, FIRST, along))

    def f(speeds):
        return waves(wz, speeds, first, 3)[1]

    def slope(speeds):
        ends = [waves(np, speeds + h * along, FIRST, 3)[1] for h in (1e-4, -1e-4)]
        return (ends[0] - ends[1]) / 2e-4

    found = {
        "forward over reverse": lambda: wz.jvp(wz.grad(f), (speeds,), (v,))[1],
        "reverse twice": lambda: wz.grad(lambda x: (wz.grad(f)(x) * v).sum())(speeds),
        "reverse over forward": lambda: wz.grad(lambda x: wz.jvp(f, (x,), (v,))[1])(speeds),
    }[order]()
    np.testing.assert_allclose(found.numpy(), differences(slope, [SPEEDS], 1e-4)[0], atol=1e-4)


def test_fused_and_tuned_callees(device):
    @wz.autotune({"REPEATS": [1, 2]})
    def cube(x, out, REPEATS: wz.Const):
        for _ in range(REPEATS):
            out[wz.index()] = x[wz.index()] ** 3

    fused = wz.fuse(lambda x: (x * x + 1).sum())

    def f(x):
        cube(x, out := wz.empty_like(x), grid=2)
        return fused(out)

    x = wz.asarray([1.0, 2.0], wz.float32, device=device)
    fused(x), fused(x)
    assert wz.grad(f)(x).tolist() == [6, 192]


def test_host_functions_as_callees():
    @wz.jit
    def squared(x, factor, out):
        for i in wz.batch(len(x)):
            out[i] = x[i] * x[i] * factor
        return x * 3, len(x), float(out.sum())

    def f(x):
        tripled, count, total = squared(x * 1, 2.0, out=(out := wz.empty_like(x)))
        return (tripled * count + out).sum() + total

    x = on_cpu(1.0, 2.0)
    assert wz.grad(f)(x).tolist() == wz.grad(f, memory=0)(x).tolist() == [14, 22]
    assert wz.jvp(f, (x,), (x,))[1] == 58


def test_custom_rules_over_arrays(device):
    @wz.custom_vjp
    def clipped(x):
        return x * 1

    clipped.defvjp(lambda x: (x * 1, x), lambda x, g: (wz.minimum(g, x),))

    @wz.custom_jvp
    def rounded(x):
        return wz.rint(x)

    rounded.defjvp(lambda primals, tangents: (rounded(*primals), 2 * tangents[0]))
    x = wz.asarray([1.25, 7.0], wz.float32, device=device)
    assert wz.grad(lambda x: (5 * clipped(x)).sum())(x).tolist() == [1.25, 5]
    assert wz.grad(lambda x: (rounded(x) ** 2).sum())(x).tolist() == [4, 28]
    assert wz.jvp(rounded, (x,), (x,))[1].tolist() == [2.5, 14]


def test_a_whole_step_can_be_recorded(device):
    x = wz.asarray([1.0, 2.0], wz.float32, device=device)

    def loss(x):
        scale(x, 0.25, grid=2)
        return x.sum()

    def descend():
        x[...] -= wz.grad(loss)(x)

    with wz.record() as recording:
        descend()
    before = x.numpy()
    recording.replay(2)
    np.testing.assert_allclose(x.numpy(), before / 4)
