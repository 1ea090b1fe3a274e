"""What a host function may not do, and what it is told."""

import re
import textwrap

import numpy as np
import pytest

import wootz as wz

ACCUMULATE = "help: only accumulate it, by one of `+ * & | ^ min max`; or use an array, or `range`"
IN_LOOP = """3:14: note: in this parallel loop
    for i in wz.batch(len(x)):
             ^^^^^^^^^^^^^^^^"""


def refusal(body, decorator=wz.jit, **launch):
    text = "def f(x):\n" + textwrap.indent(body, "    ")
    with pytest.raises(wz.CompileError) as caught:
        decorator(wz.from_source(text, {"wz": wz, "np": np}))(np.ones(4), **launch)
    return re.sub(r"(?m)^\S.*?:(?=\d+:\d+: )", "", str(caught.value))


def in_batch(*lines, result="s"):
    body = "".join(f"    {line}\n" for line in lines)
    return refusal(f"s = 1.0\nfor i in wz.batch(len(x)):\n{body}return {result}")


def test_a_running_total_that_is_read():
    expected = f"""\
5:9: error: `s` is carried between iterations and read here, so it is no reduction
    x[i] = s
    ^^^^
{IN_LOOP}
{ACCUMULATE}"""
    assert in_batch("s += x[i]", "x[i] = s") == expected


def test_two_operators():
    expected = f"""\
4:13: error: `s` is accumulated by two different operators, so it is no reduction
    s = s * 2 + x[i]
        ^^^^^^^^^^^^
{IN_LOOP}
{ACCUMULATE}"""
    assert in_batch("s = s * 2 + x[i]") == expected


def test_the_loop_variable_afterwards():
    expected = f"""\
3:14: error: `i` keeps the value of one iteration, but a batch's iterations run in no order
    for i in wz.batch(len(x)):
             ^^^^^^^^^^^^^^^^
{ACCUMULATE}"""
    assert in_batch("x[i] = 0", result="i") == expected


@pytest.mark.parametrize("word", ["break", "return"])
def test_leaving_early(word):
    expected = f"""\
5:13: error: `{word}` cannot leave a parallel loop, whose iterations run in no order
    {word}
    {"^" * len(word)}
help: use `range`, or a reduction"""
    assert in_batch("if x[i]:", f"    {word}") == expected


@pytest.mark.parametrize(
    "lines",
    [
        ["s = x[i]"],
        ["if x[i] > 0:", "    s = x[i]"],
        ["s = x[i] - s"],
        ["s += s"],
        ["s /= x[i]"],
        ["s += x[i]", "assert s < 9"],
        ["if s < 9:", "    s += x[i]"],
        ["while s < 9:", "    s += x[i]"],
        ["s += x[i]", "print(s)"],
        ["s = min(s, x[i]) + 1"],
        ["s = max(min(s, x[i]), 0.5)"],
        ["s = s * complex(x[i], 2) + 1"],
        ["s *= complex(x[i], 2)", "x[i] = s.imag"],
        ["s = (s * complex(x[i], 2)).conjugate()"],
    ],
    ids=" ".join,
)
def test_what_only_looks_like_a_reduction(lines):
    found = in_batch(*lines)
    assert "error: `s` " in found
    assert found.endswith(ACCUMULATE)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("return wz.index()", "only a kernel has a grid and groups"),
        ("return wz.simd.sum(x[0])", "only a kernel has a grid and groups"),
        ("return wz.group.array(3, wz.int32)", "only a kernel has a grid and groups"),
        ("wz.batch(3, per='socket')", '`per` must be "core" or "thread", not "socket"'),
        ("return list(wz.batch(3))", "a parallel loop is not a sequence"),
        ("return 1 if x > 0 else 0", "a 1-d bool array is neither true nor false"),
        ("return x.sum(axis=1)", "axis 1 is out of bounds for array of dimension 1"),
        ("return x.sum(axis=(0, -1))", "repeated axis"),
        (
            "return x.squeeze()",
            "without `axis=`, the shape to squeeze must be known at compile time",
        ),
        ("x += 1j", "`+=` would put complex128 in a 1-d float64 array"),
        ("return wz.zeros(3, device='cuda')", "a compiled function can allocate only on the cpu"),
        ("return lambda: x", "a function cannot be returned"),
        ("return (x[0],) * 249", "a function can return at most 248 numbers"),
    ],
)
def test_other_causes(body, cause):
    assert refusal(body).splitlines()[0].endswith(f"error: {cause}")


@pytest.mark.parametrize("body", ["wz.batch(3)", "wz.worker()", "wz.workers()", "wz.zeros(3)"])
def test_a_kernel_is_not_a_host_function(body):
    assert "only in a `@wz.jit` function, and not in a kernel" in refusal(body, wz.kernel, grid=1)
