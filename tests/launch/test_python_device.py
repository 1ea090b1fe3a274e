"""The "python" device: NumPy's answers, from frames that a debugger can stop in."""

import signal
import subprocess
import sys
import textwrap
import threading
import traceback
from dataclasses import dataclass

import numpy as np
import pytest

import wootz as wz

PYTHON = {"device": "python"}


@dataclass
class Field:
    values: object
    scale: float


def test_arguments_stores_vectors_atomics_and_random_streams():
    @wz.kernel
    def mixed(field, rows, small, counts, draws):
        i, j = wz.index(2)
        assert wz.grid_size(2) == rows.shape
        if j == 0:
            rows[i] = wz.cross(wz.load(field.values[i], 3), wz.vec(0, 0, field.scale))
            small[i] = field.values.dtype(200 + 100 * i)
            draws[i] = wz.random.stream(7, i).uniform()
        wz.atomic.add(counts, j % 2, 1)

    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    rows, small, counts = np.zeros_like(x), np.zeros(2, np.uint8), np.zeros(2, np.int32)
    draws = wz.zeros(2, wz.float32, device="python")
    mixed(Field(x, 2.0), rows, small, counts, draws, grid=x.shape, **PYTHON)
    assert rows.tolist() == np.cross(x, [0, 0, 2]).tolist()
    assert (small.tolist(), counts.tolist()) == ([200, 300 % 256], [4, 2])
    assert draws.tolist() == [wz.random.stream(7, i).uniform() for i in range(2)]
    assert np.from_dlpack(draws + 1).tolist() == (draws.numpy() + 1).tolist()


def test_barriers_group_arrays_and_collectives():
    @wz.kernel(group_size=(2, 20))
    def mirror(x, out, totals):
        (i, j), (r, c) = wz.index(2), wz.group.thread(2)
        first, second = [wz.group.array(wz.group.size(2), x.dtype) for _ in range(2)]
        first[r, c], second[r, c] = x[i, j], 1
        wz.group.barrier()
        out[i, j] = first[1 - r, 19 - c] + second[0, 0]
        total, largest = wz.group.sum(x[i, j]), wz.group.max(wz.vec(r, c))
        totals[i, j] = total, wz.group.cumsum(1), wz.group.broadcast(j, (0, 3)), largest.y

    x = np.arange(80, dtype=np.int32).reshape(2, 40)
    out, totals = np.zeros_like(x), np.zeros((2, 40, 4), np.int32)
    mirror(x, out, totals, groups=(1, 2), **PYTHON)
    for start in (0, 20):
        own = np.s_[:, start : start + 20]
        assert np.array_equal(out[own], x[own][::-1, ::-1] + 1)
        expected = [[x[own].sum(), n + 1, start + 3, 19] for n in range(40)]
        assert totals[own].reshape(40, 4).tolist() == expected


def test_lanes_meet_only_in_the_same_iteration_and_call():
    def count():
        return wz.simd.sum(1)

    @wz.kernel(group_size=40)
    def active(mask, out):
        t = wz.group.thread()
        for k in range(mask.shape[0]):
            j = -1
            while True:
                j += 1
                if j == mask.shape[1]:
                    break
                if not mask[k, j, t]:
                    continue
                out[k, j, t] = count() if t % 2 else -count()
        out[0, 0, t] += 1000 * wz.simd.shuffle_down(t, 1)

    mask = np.random.default_rng(0).random((3, 3, 40)) < 0.4
    out, expected = np.zeros(mask.shape, np.int64), np.zeros(mask.shape, np.int64)
    active(mask, out, groups=1, **PYTHON)
    for lanes, sign in [
        (np.s_[..., s + o : s + 32 : 2], 2 * o - 1) for s in (0, 32) for o in (0, 1)
    ]:
        expected[lanes] = sign * mask[lanes] * mask[lanes].sum(-1, keepdims=True)
    expected[0, 0] += 1000 * np.array([*range(1, 32), 31, *range(33, 40), 39])
    assert np.array_equal(out, expected)


def test_tiles_pad_clip_multiply_and_take_array_functions():
    @wz.kernel
    def tiled(a, b, product, running, best, calls):
        m = wz.group.index()
        left, right = wz.tile.load(a, (4 * m, -1), (4, 8)), wz.tile.load(b, (-1, 0), (8, 3))
        start = total = wz.zeros_like(left @ right)
        total += wz.concat([left[:2], left[2:]]) @ right
        wz.tile.store(product, (4 * m, 0), total - start)
        wz.tile.store(running, (4 * m, 0), wz.map(lambda v: v + 1, wz.cumsum(total, axis=1)))
        wz.tile.scatter(best, 4 * m + wz.tile.arange(4), wz.argmax(total, axis=1))
        wz.atomic.add(calls, 0, 1)

    rng = np.random.default_rng(0)
    a, b = (rng.integers(-100, 100, shape, np.int8) for shape in ((6, 5), (5, 3)))
    product, running = np.zeros((2, 6, 3), np.int32)
    best, calls, exact = np.zeros(6, np.int32), np.zeros(1, np.int32), a.astype(int) @ b
    tiled(a, b, product, running, best, calls, groups=2, **PYTHON)
    assert (product.tolist(), best.tolist()) == (exact.tolist(), exact.argmax(1).tolist())
    assert (running.tolist(), calls[0]) == ((exact.cumsum(1) + 1).tolist(), 2)


def test_threads_and_tiles_meet_in_a_group_array():
    @wz.kernel(group_size=8)
    def crossing(x, out):
        staged, first = wz.group.array(8, wz.float32), wz.tile.load(x, 0, 8)
        wz.tile.atomic_add(x, 0, wz.bitcast(wz.bitcast(first, wz.int32) | 0, first.dtype))
        t = wz.group.thread()
        staged[t] = first[7 - t]
        wz.tile.store(staged, 0, wz.tile.load(staged, 1, 8, fill=-1) * 2)
        out[t] = staged[t]

    x, out = np.arange(8, dtype=np.float32), np.zeros(8, np.float32)
    crossing(x, out, groups=1, **PYTHON)
    assert (x.tolist(), out.tolist()) == ([*range(0, 16, 2)], [*range(12, -4, -2)])


def test_derivatives_in_kernels_and_of_them():
    @wz.kernel
    def slope(x, out):
        i = wz.index()
        out[i] = wz.grad(lambda v: v**3 * i)(x[i])

    @wz.kernel
    def square(x, out):
        out[wz.index()] = x[wz.index()] ** 2

    x, out, dx = np.float32([1, 2, 3]), np.zeros(3, np.float32), np.zeros(3, np.float32)
    slope(x, out, grid=3, **PYTHON)
    assert out.tolist() == [0, 12, 54]
    square.vjp(wz.Dual(x, dx), wz.Dual(out, np.ones_like(x)), grid=3, **PYTHON)
    assert dx.tolist() == [2, 4, 6]


@pytest.mark.parametrize("group_size", [None, 2])
def test_a_fault_keeps_its_frames_and_waits_for_the_next_wait(group_size):
    def quotient(a, b):
        return a // b

    @wz.kernel
    def divide(x):
        i = wz.index()
        x[i] = quotient(12, x[i])

    x = wz.asarray([1, 0, 3, 4], wz.int32, device="python")
    divide(x, grid=4, group_size=group_size)
    with pytest.raises(ZeroDivisionError, match="in thread 1 of `divide`") as caught:
        x.numpy()
    frames = {frame.f_code.co_name: frame for frame, _ in traceback.walk_tb(caught.tb)}
    assert (frames["divide"].f_locals["i"], frames["quotient"].f_locals["b"]) == (1, 0)
    assert x.tolist() == [12, 0, 4, 3]


def test_mistakes_end_the_launch_and_leave_no_thread_behind():
    @wz.kernel
    def early(x):
        if wz.group.thread() < 3:
            wz.group.barrier()

    @wz.kernel(group_size=4)
    def locked(lock):
        while wz.atomic.exchange(lock, 0, 1):
            pass
        raise KeyError("the lock is never given back")

    x, before = np.zeros(4, np.int32), threading.active_count()
    with pytest.raises(wz.CompileError, match=r"thread 3 skips it\n +wz.group.barrier\(\)"):
        early(x, groups=1, group_size=4, **PYTHON)
    with pytest.raises(ValueError, match="needs `group_size=`"):
        early(x, grid=4, **PYTHON)
    with pytest.raises(ValueError, match="needs whole groups"):
        early(x, grid=6, group_size=4, **PYTHON)
    with pytest.raises(ValueError, match="the launch has 2"):
        early(x, groups=(1, 1), group_size=(2, 2), **PYTHON)
    with pytest.raises(KeyError):
        locked(x, groups=1, **PYTHON)
    assert threading.active_count() == before
    with pytest.raises(RuntimeError, match="only inside a kernel"):
        wz.index()


def test_ctrl_c_stops_an_endless_kernel():
    main, fibres = threading.main_thread().ident, []

    @wz.kernel(group_size=2)
    def endless(x):
        fibres.append(threading.current_thread())
        signal.pthread_kill(main, signal.SIGINT)
        while True:
            x[0] += 1

    with pytest.raises(KeyboardInterrupt):
        endless(np.zeros(1), groups=1, **PYTHON)
    fibres[0].join(60)
    assert not fibres[0].is_alive()


def test_pdb_stops_steps_over_a_barrier_and_goes_on(tmp_path):
    script = tmp_path / "stop.py"
    source = """
        import numpy as np
        import wootz as wz

        @wz.kernel(group_size=4)
        def stops(out):
            t = wz.group.thread()
            for k in range(3):
                if t == 2 and k == 0:
                    breakpoint()
                    total = t
                total = wz.group.sum(t + k)
                if t != k:
                    out[t, k] = wz.simd.sum(total)
            for k in range(3):
                if t == k:
                    out[t, k] = wz.simd.sum(1)

        out = np.zeros((4, 3), np.int32)
        stops(out, groups=1, device="python")
        print(out.tolist())
        stops(out, groups=1, device="python")
        """
    script.write_text(textwrap.dedent(source))
    commands = 'p f"thread {t}"\nuntil 13\np f"total {total}"\ncontinue\nquit\ny\n'
    result = subprocess.run(
        [sys.executable, script], input=commands, capture_output=True, text=True, timeout=120
    )
    assert "'thread 2'" in result.stdout and "'total 6'" in result.stdout
    assert "[[1, 30, 42], [18, 1, 42], [18, 30, 1], [18, 30, 42]]" in result.stdout
    assert result.returncode == 1


def test_a_compiled_device_says_where_a_breakpoint_works():
    with pytest.raises(wz.CompileError, match='device="python"'):
        wz.kernel(lambda x: breakpoint())(np.zeros(1), grid=1)


def test_host_functions_and_their_gradients_take_its_arrays():
    @wz.jit
    def scaled(x, factors):
        factors[0] += 1
        return x * factors[0]

    for name in ("python", "python", "cpu", "cpu", "python"):
        x, factors = wz.asarray([1.0, 2.0], device=name), np.ones(1)
        assert (scaled(x, factors).tolist(), factors[0]) == ([2, 4], 2)
        assert (x + scaled(x, wz.ones_like(x))).tolist() == [3, 6]
        assert (x - wz.grad(lambda x: (x * x).sum())(x)).tolist() == [-1, -2]


def test_a_tile_of_integers_divided_by_zero_raises():
    @wz.kernel
    def shares(x):
        wz.tile.store(x, 0, 12 // wz.tile.load(x, 0, 2))

    x = np.int32([3, 4])
    shares(x, groups=1, **PYTHON)
    assert x.tolist() == [4, 3]
    with pytest.raises(ZeroDivisionError):
        shares(x[:1], groups=1, **PYTHON)
