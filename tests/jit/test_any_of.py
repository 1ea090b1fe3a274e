"""A flag that a parallel loop only sets, or only clears, is a reduction however it is spelt."""

import textwrap

import numpy as np
import pytest
from harness.jit import assert_like_python

import wootz as wz


def looping(body, over="i in wz.batch(len(a), minbatch=3)"):
    lines = textwrap.indent(body, " " * 8)
    text = f"def f(a, flag):\n    n = 0\n    for {over}:\n{lines}\n    return bool(flag), int(n)"
    return wz.from_source(text, {"wz": wz})


def ones_with(place, shape=(1001,)):
    a = np.ones(shape, np.int64)
    a.flat[place] = 7
    return a


@pytest.mark.parametrize(
    "body",
    [
        "flag = flag or a[i] > 3",
        "flag = a[i] > 3 or flag",
        "flag = flag and a[i] < 3",
        "flag = a[i] < 3 and flag",
        "flag = a[i] < 0 or flag or (a[i] > 3 and i > 9) or i == -1",
        "flag = flag and 0 < a[i] < 3 and a[i] != 2\nn += a[i]",
        "flag = flag or a[i] < 0\nflag |= a[i] > 3",
        "flag = True if a[i] > 3 else flag",
        "flag = not (not flag and a[i] < 3)",
        "if a[i] > 3:\n    flag = True",
        "if a[i] > 3:\n    flag = False\n    n += 1",
        "if not flag and a[i] > 3:\n    flag = True",
        "if flag:\n    flag = a[i] < 3",
        "n += 1\nif flag:\n    continue\nflag = a[i] > 3",
        "for k in range(a[i]):\n    flag = flag or a[i] - k == 4",
        "for k in range(a[i]):\n    flag = flag or k == 4\n    if flag:\n        break",
        "flag = flag or any(k > 3 for k in range(a[i]))",
    ],
    ids=lambda body: " ".join(body.split()),
)
def test_spellings(body):
    f = looping(body)
    arrays = [ones_with(place) for place in ([], 0, 500, 1000)] + [ones_with([], 0)]
    assert_like_python(f, *[(a, start) for a in arrays for start in (False, True)])
    assert "wootz_parallel" in wz.jit(f).inspect(arrays[0], False, target="llvm")


def test_over_a_shape():
    f = looping("flag = flag or a[i, j] > 3", "i, j in wz.batch(a.shape, minbatch=2)")
    assert_like_python(f, *[(ones_with(place, (30, 40)), False) for place in ([], 777)])


def test_a_fault_is_skipped_as_python_skips_it():
    f, a = wz.jit(looping("flag = flag or a[a[i]] == 1")), np.ones(1001, np.int64)
    a[2:] = 5000
    assert f(a, False) == (True, 0)
    assert f(a[::-1], True) == (True, 0)
    with pytest.raises(IndexError):
        f(a[::-1], False)


def test_under_a_derivative():
    @wz.jit
    def squares(x):
        total, is_large = 0.0, False
        for i in wz.batch(len(x), minbatch=2):
            total += x[i] * x[i]
            is_large = is_large or x[i] > 3
        return total * 2 if is_large else total

    for x, factor in ((np.arange(9.0), 4), (np.arange(9.0) / 4, 2)):
        assert np.array_equal(wz.grad(squares)(x), factor * x)


@pytest.mark.parametrize(
    "body",
    [
        "flag = flag or a[i] > 3\na[i] = flag",
        "flag = flag or a[i] > 3\nn += flag",
        "flag = (flag or a[i] > 3) and a[i] < 9",
        "flag = not flag or a[i] > 3",
        "if not flag and a[i] > 3:\n    flag = True\n    n += 1",
        "if not flag:\n    a[i] = 0\nflag = flag or a[i] > 3",
        "assert not flag\nflag = flag or a[i] > 3",
        "if flag:\n    assert a[i]\nflag = flag or a[i] > 3",
        "for k in range(a[i]):\n    n += 1\n    flag = flag or k == 4\n    if flag:\n        break",
    ],
    ids=lambda body: " ".join(body.split()),
)
def test_a_flag_that_decides_anything_else_is_refused(body):
    with pytest.raises(wz.CompileError, match="`flag`"):
        wz.jit(looping(body))(ones_with(5), False)
