"""What host functions take, return and call."""

import dataclasses
import pickle
from typing import NamedTuple

import numpy as np
import pytest
from harness.jit import assert_like_python, assert_same, whole

import wootz as wz

TYPES = [np.dtype(code) for code in "?bBhHiIlLefdFD"]


@dataclasses.dataclass
class Summary:
    total: float
    doubled: np.ndarray


class Pair(NamedTuple):
    first: int
    second: float


@wz.jit
def total(x):
    s = 0.0
    for i in wz.batch(len(x)):
        s += x[i]
    return s


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_an_element_comes_back_in_its_own_type(dtype):
    x = np.array([-3, 0]).astype(dtype)
    assert_like_python(lambda x, i: x[i], (x, 0), (x, 1))
    assert_like_python(lambda x: (x[0], x[1], x.copy()), (x,))


@pytest.mark.parametrize("value", [True, False, -7, 2**63 - 1, -(2**63), 0.1, 1 - 2j])
def test_a_python_number_comes_back_as_one(value):
    assert_like_python(lambda v: v, (value,))
    assert_like_python(lambda v: [v, (v, None, "text", 3)], (value,))


def test_a_function_may_take_and_return_nothing():
    assert_like_python(lambda: None, ())
    assert_like_python(lambda: 4.5, ())


def test_compounds_are_rebuilt():
    def summarise(x, pair):
        return Summary(x.sum(), x * 2), Pair(pair.first + 1, pair.second), {"n": len(x)}

    assert_like_python(summarise, (whole(5), Pair(1, 2.5)))


def test_a_vector_comes_back_as_one():
    assert_like_python(lambda x: wz.load(x, 3) * 2, (whole(3),))


def test_each_branch_may_return():
    def search(x, wanted):
        for i in range(len(x)):
            if x[i] == wanted:
                return i, x[:i] + 1
        return -1, x

    assert_like_python(search, (np.arange(9), 4), (np.arange(9), 20))


def test_keywords_and_defaults_are_pythons():
    scale = wz.jit(lambda x, grid=2, *, device=1: x * grid + device)
    for _ in range(2):
        assert (scale(3), scale(3, grid=4), scale(x=3, device=0)) == (7, 13, 6)
    with pytest.raises(TypeError, match="the function `<lambda>`"):
        scale()


def test_a_view_of_an_argument_shares_its_memory_and_keeps_it_alive():
    views = wz.jit(lambda x: (x, x[1:, ::-2].T))
    for _ in range(2):
        x = whole(3, 4)
        same, part = views(x)
        assert same is x
        part[0, 0] = 99
        assert x[1, 3] == 99
        expected = x[1:, ::-2].T.copy()
        del x, same
        whole(3, 4).fill(-1)
        assert_same(part, expected)


def test_a_view_of_a_read_only_array_is_read_only():
    x, tail = whole(4), wz.jit(lambda x: x[1:])
    x.flags.writeable = False
    assert not tail(x).flags.writeable
    assert not tail(x).flags.writeable


def test_writing_to_a_read_only_array_is_refused():
    @wz.jit
    def shift(x):
        x[1:] = x[:-1]

    x = whole(4)
    shift(x)
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        shift(x)


def test_an_unaligned_array_is_written_and_returned():
    def bump(x):
        x += 1
        return x

    x = np.zeros(4, "u1, f8")["f1"]
    assert_same(wz.jit(bump)(x), np.ones(4))
    assert_same(x, np.ones(4))


def test_views_of_one_new_array_share_it():
    @wz.jit
    def halves(x):
        y = x + 1
        z = x * 2
        return y, y[2:], z, z

    for _ in range(2):
        y, tail, z, again = halves(whole(4))
        assert np.shares_memory(y, tail)
        assert np.shares_memory(z, again)
        assert not np.shares_memory(y, z)


def test_without_numpy_arguments_the_arrays_are_wootz_own():
    x = wz.asarray(whole(6), device="cpu")
    both, fresh = wz.jit(lambda x: (x + 1, x[::2])), wz.jit(lambda n: wz.ones((n, 2), wz.int8))
    for _ in range(2):
        results = *both(x), fresh(3)
        assert all(isinstance(a, wz.Array) and a.device is wz.device("cpu") for a in results)
        expected = whole(6) + 1, whole(6)[::2], np.ones((3, 2), np.int8)
        assert_same(tuple(a.numpy() for a in results), expected)


def test_an_array_on_another_device_is_refused():
    with pytest.raises(ValueError, match="`total` runs on the cpu, but `x` is on"):
        total(wz.zeros(3, wz.float32, device="emulator"))


def test_local_and_captured_arrays_are_copied_out():
    table = np.arange(40.0)

    def both(x):
        local = wz.local_array(3, wz.float64)
        local[1] = x[0]
        local[1:] = local[:-1] + x[:2]
        return local, table, table[1:] * x[0], table.sum()

    for _ in range(2):
        expected = np.array([0.0, 2, 5]), table, table[1:] * 2, table.sum()
        assert_same(wz.jit(both)(np.array([2.0, 3.0])), expected)


def test_functions_are_arguments():
    def twice(f, x):
        return f(f(x))

    assert_like_python(twice, (lambda v: v * 3, whole(4)), (np.abs, whole(4)), (abs, -2))
    assert wz.jit(lambda f, x: f(x) + 1)(total, whole(9)) == whole(9).sum() + 1


def test_compiled_functions_call_each_other():
    def row_totals(m):
        out = np.empty(len(m))
        for i in wz.batch(len(m)):
            out[i] = total(m[i])
        return out

    assert_like_python(row_totals, (whole(3, 5),), (whole(300, 700),))


def test_a_kernel_calls_a_compiled_function():
    square = wz.jit(lambda v: v * v)

    @wz.kernel
    def squares(x):
        x[wz.index()] = square(x[wz.index()])

    x = whole(9)
    squares(x, grid=9)
    assert_same(x, whole(9) ** 2)


def test_rebinding_a_captured_value_gives_new_code():
    step = 1
    add = wz.jit(lambda n: n + step)
    assert (add(1), add(1)) == (2, 2)
    step = 5
    assert add(1) == 6


def test_printing(capsys):
    @wz.jit
    def report(n):
        print(f"n is {n}")
        for i in wz.batch(n):
            print(i)
        return 10 // (3 - n)

    for _ in range(2):
        assert report(2) == 10
        assert capsys.readouterr().out == "n is 2\n0\n1\n"
    with pytest.raises(ZeroDivisionError):
        report(3)
    assert capsys.readouterr().out == "n is 3\n0\n1\n2\n"


def test_pickling():
    offset = 2
    assert pickle.loads(pickle.dumps(total))(whole(7)) == whole(7).sum()
    assert pickle.loads(pickle.dumps(wz.jit(lambda n: n + offset)))(1) == 3


def test_inspection_shows_a_loop_on_lanes():
    assert "batch" in total.inspect(whole(9))
    assert "x double>" in total.inspect(whole(9), target="llvm")
    with pytest.raises(ValueError, match="one of 'ir', 'llvm', 'asm', not 'msl'"):
        total.inspect(whole(9), target="msl")
