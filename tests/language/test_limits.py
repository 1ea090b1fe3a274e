"""A kernel that passes a stated limit is refused, at its line, before the compiler runs away."""

import contextlib
import itertools
import textwrap

import numpy as np
import pytest

import wootz as wz
from wootz.frontend.syntax import expressions
from wootz.ir.builder import Builder


def launch(body, helpers="", **names):
    text = f"{helpers}\n@wz.kernel\ndef k(x):\n" + textwrap.indent(body, "    ")
    wz.from_source(text, names)(x := np.ones(1), grid=1)
    return x[0]


def refusal(body, helpers="", **names):
    with pytest.raises(wz.CompileError) as caught:
        launch(body, helpers, **names)
    assert caught.type is wz.CompileError and caught.value.span
    assert len(str(caught.value)) < 4000
    return str(caught.value)


def chain(length, step):
    """Functions up to `f{length}`, each of which calls the one before it as `step` says."""
    calls = (f"def f{k + 1}(v):\n    return {step.format(f'f{k}')}\n" for k in range(length))
    return "def f0(v):\n    return v + 1\n" + "".join(calls)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("x[0] = 7 ** 10**9 % 5", "more than 10,000 bits"),
        ("x[0] = (1 << 10**12) % 5", "more than 10,000 bits"),
        ("n = 3\nfor _ in (0,) * 99:\n    n *= n", "more than 10,000 bits"),
        ("x[0] = len('ab' * 10**12)", "more than 1,048,576 characters"),
        ("s = 'ab'\nfor _ in (0,) * 99:\n    s += s", "more than 1,048,576 characters"),
        ("x[0] = sum((0,) * 10**9)", "the limit is 4,096"),
        ("for k in range(2**64):\n    x[0] += 1", "must fit in 64 bits"),
        ("wz.local_array((2**40, 2**40), wz.int8)", "more elements than any memory"),
        (
            "t = (None,) * 999\nx[0] = sum(1 for a in t for b in t for c in t)",
            "more than 200,000 expressions",
        ),
    ],
)
def test_work_at_compile_time_is_bounded(body, cause):
    assert cause in refusal(body)


def test_constants_within_the_limits_are_pythons():
    assert launch("x[0] = 2**9999 % 1009 + round(5, -10**9)") == 2**9999 % 1009


def test_calls_that_double_at_each_level_are_refused():
    assert "more than 200,000" in refusal("x[0] = f60(x[0])", chain(60, "{0}({0}(v))"))


@pytest.mark.parametrize(
    ("body", "helpers"),
    [
        ("x[0] = f30(x[0])", chain(30, "{0}(v) if v > 1 else {0}(v * 2)")),
        ("x[0] = f12(x[0])\n" * 20, chain(12, "{0}({0}(v))")),
        ("for a in (1, 2) * 3:\n  for b in T:\n    for c in T:\n      x[0] = x[a] * b - c", ""),
        ("v = x[0]\nx[0] = [[v * a + b for a in range(999)] for b in range(999)][3][4]", ""),
        ("v = x[0]\nx[0] = sum(sum(v * a + b for a in T * 9) for b in T)", ""),
        ("v = x[0]\n" + f"v = {' + '.join(['v'] * 120)}\n" * 900, ""),
    ],
    ids=["branches", "calls", "loops", "comprehensions", "generators", "text"],
)
def test_a_refusal_takes_a_fraction_of_the_work(monkeypatch, body, helpers):
    evaluated, evaluate = itertools.count(), expressions._evaluate
    monkeypatch.setattr(expressions, "_evaluate", lambda *a: (next(evaluated), evaluate(*a))[1])
    assert "more than 200,000 expressions" in refusal(body, helpers, T=(1.5, 2.5) * 50)
    assert next(evaluated) < 25_000


@pytest.mark.parametrize(
    "body",
    [
        "x[0] = f10(x[0])",
        "for k in T[:100]:\n    x[0] = f2(x[0]) * k",
        "for k in T:\n    if k < 20:\n        x[0] = f6(x[0])",
        "for row in ROWS:\n    for k in row:\n        x[0] = f3(x[0]) + k",
        "n = 0\nfor k in T[:250]:\n    n += 1\n    x[0] = f2(x[0]) + k\nx[0] += (1, 2, 3)[n - 249]",
        "v = x[0]\nx[0] = sum([f2(v * k) for k in range(250)])",
    ],
)
def test_what_is_foreseen_to_fit_is_compiled_in_full(body):
    names = {
        "T": tuple(range(256)),
        "ROWS": (*[tuple(range(n, n + 20)) for n in range(6)], *[()] * 250),
    }
    helpers = chain(10, "{0}({0}(v))")
    plain = wz.from_source(f"{helpers}def k(x):\n{textwrap.indent(body, '    ')}", names)
    plain(expected := np.ones(1))
    assert launch(body, helpers, **names) == expected[0]


def test_arithmetic_that_expands_past_the_limit_is_refused():
    """Rounding a double to bfloat16 takes dozens of operations, and is always inlined."""
    helpers = chain(13, "{0}(wz.float64(wz.bfloat16({0}(v))))")
    assert "more than 200,000 operations" in refusal("x[0] = f13(x[0])", helpers)


@pytest.mark.parametrize(("steps", "fits"), [(1000, False), (20, True)])
def test_tiles_that_expand_past_the_limit_are_refused_before_they_do(monkeypatch, steps, fits):
    body = "t = wz.tile.load(x, 0, 16384)\n" + "t = t * t + 3\n" * steps + "wz.tile.store(x, 0, t)"
    kernel = wz.from_source("@wz.kernel\ndef k(x):\n" + textwrap.indent(body, "    "))
    built, append = itertools.count(), Builder.append
    monkeypatch.setattr(Builder, "append", lambda *a, **k: (next(built), append(*a, **k))[1])
    with contextlib.nullcontext() if fits else pytest.raises(wz.CompileError, match="200,000 op"):
        kernel.inspect(np.ones(9, np.float32), groups=1, group_size=128, target="ptx")
    assert fits or next(built) < 25_000


def test_calls_nest_as_deep_as_stated():
    assert launch("x[0] = f99(x[0])", chain(99, "{}(v) + 1")) == 101
    message = refusal("x[0] = f100(x[0])", chain(100, "{}(v) + 1"))
    assert "nested more than 100 deep" in message and "... 88 more calls ..." in message


def test_derivatives_nest_only_so_deep():
    assert "nested more than 32 deep" in refusal("x[0] = f33(x[0])", chain(33, "wz.grad({})(v)"))


def test_captured_tables_are_bounded():
    body = "x[0] = TABLE[int(x[0])]"
    assert launch(body, TABLE=tuple(range(5, 5 + 2**16))) == 6
    assert "the limit is 65,536" in refusal(body, TABLE=tuple(range(2**16 + 1)))
    tables = tuple(np.full(2**19, float(k)) for k in range(5))
    message = refusal("for t in TABLES:\n    x[0] += t[int(x[0])]", TABLES=tables)
    assert "have 20,971,520 bytes, and the limit is 16,777,216" in message


def test_a_long_line_is_shown_around_the_mistake():
    message = refusal(f"x[0] = max({'1, ' * 2000} missing, {'2, ' * 2000})")
    _, code, carets, *_ = message.splitlines()
    assert code.startswith("    ...") and code.endswith("...")
    assert code[carets.index("^") : len(carets)] == "missing"


def test_an_expression_too_deep_for_python_is_refused():
    with pytest.raises(wz.CompileError, match="nested too deeply"):
        launch("x[0] = " + "-" * 100_000 + "1")
