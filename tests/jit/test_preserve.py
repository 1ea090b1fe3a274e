"""All that a call holds is released on every way out."""

import gc
import sys
import weakref

import numpy as np
import pytest
from harness.jit import in_child, whole

import wootz as wz
from wootz.errors import InternalError
from wootz.ir.parser import parse_function
from wootz.ir.verifier import verify


def bias_activation(x, bias, act):
    if x.size > 100_000:
        for i, j in wz.batch(x.shape):
            x[i, j] = act(x[i, j] + bias[j])
        return wz.sum(x)
    x[:] = act(x + bias)
    return wz.sum(x)


def test_a_return_in_each_branch_around_a_parallel_loop():
    def relu(v):
        return wz.maximum(v, 0)

    compiled = wz.jit(bias_activation)
    for n in (10, 1000):
        x, bias = whole(n, n), whole(n)
        expected, counts = x.copy(), []
        for _ in range(3):
            expected = np.maximum(expected + bias, 0)
            assert compiled(x, bias, relu) == expected.sum()
            assert np.array_equal(x, expected)
            counts.append([sys.getrefcount(held) for held in (x, bias, relu)])
        assert counts == counts[:1] * 3


def test_a_fault_lets_go_of_the_arguments_without_the_collector():
    read = wz.jit(lambda x: x[9])
    gc.disable()
    try:
        for _ in range(2):
            x = whole(3)
            alive = weakref.ref(x)
            try:  # noqa: SIM105
                read(x)
            except IndexError:
                pass
            del x
            assert alive() is None
    finally:
        gc.enable()


def test_nothing_grows_over_many_calls_that_return_early_or_raise(tmp_path):
    script = """
    import gc, resource

    @wz.jit
    def leave(x, way):
        y = x + 1
        if way == 0:
            return x
        for k in range(3):
            y = y * 2
            if way == 1:
                return y
            z = np.ones(len(x))
            z[way] = 1 // (way - 2)
            for i in wz.batch(4, minbatch=2):
                own = np.ones(len(x))
                assert way != 3 or i < 3 * own[i]
        return y[1:]

    def measure(calls):
        faults = 0
        for call in range(calls):
            try:
                leave(x, call % 5)
            except (ZeroDivisionError, AssertionError):
                faults += 1
        gc.collect()
        sys._clear_type_cache()  # It keeps up to some thousands of names alive.
        kilobytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        kilobytes //= 1024 if sys.platform == "darwin" else 1
        return faults, sys.getrefcount(x), sys.getallocatedblocks(), kilobytes

    x = np.ones(512)
    before, after = measure(1000), measure(100_000)
    print(after[0], after[1] - before[1], after[2] - before[2] < 100, after[3] - before[3] < 8000)

    @wz.jit
    def churn(x, n):
        for _ in range(n):
            x = x + np.ones(len(x))
        return x[0]

    churn(x, 1)
    before = measure(0)
    print(churn(x, 100_000), measure(0)[3] - before[3] < 8000)
    """
    assert in_child(tmp_path, script, threads=2) == ["40000 0 True True", "100001.0 True"]


RELEASE = "release %scope, %heir"


def scoped(body):
    return parse_function(
        "function 'f' (%c: bool, %heir: ptr<device, int64>) {\n"
        f"%scope: ptr<thread, int64> = acquire\n{body}\n}}"
    )


@pytest.mark.parametrize("body", [RELEASE, f"if %c {{\n{RELEASE}\n}} {{\n{RELEASE}\n}}"])
def test_the_verifier_accepts_one_release_on_every_path(body):
    assert verify(scoped(body)) is None


@pytest.mark.parametrize(
    "body",
    [
        "",
        f"{RELEASE}\n{RELEASE}",
        f"if %c {{\n{RELEASE}\n}} {{\n}}",
        f"if %c {{\n{RELEASE}\n}} {{\n}}\n{RELEASE}",
        f"loop {{\n{RELEASE}\nyield %c\n}}",
    ],
    ids=["never", "twice", "in one arm", "twice on one path", "in a loop"],
)
def test_the_verifier_rejects_any_other_number_of_releases(body):
    with pytest.raises(InternalError, match="not released exactly once on every path"):
        verify(scoped(body))


def test_the_verifier_rejects_the_use_of_a_released_scope():
    with pytest.raises(InternalError, match="`collect` uses a scope that may have been released"):
        verify(scoped(f"{RELEASE}\ncollect %scope"))
