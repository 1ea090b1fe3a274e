"""A quick sample of what `search.py` tries, and proof that it can find something."""

from types import SimpleNamespace

import numpy as np
import pytest
from programs import (
    collisions,
    formulas,
    loops,
    neighbours,
    overlaps,
    scratch,
    search,
    whole_programs,
)
from programs.indices import differential, generator
from programs.shrinking import shrunk
from programs.typed import differential as typed_differential
from programs.typed import lockstep

import wootz as wz


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "family",
    [differential, typed_differential, loops, neighbours],
    ids=["indices", "typed", "loops", "neighbours"],
)
def test_a_random_kernel_does_what_cpython_does(device, family, seed):
    source = family.source(seed, device)
    assert family.disagreement(source, seed, device) is None, source


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("family", [collisions, overlaps], ids=["collisions", "overlaps"])
def test_threads_that_share_memory_give_the_serial_result(device, family, seed):
    source = family.source(seed, device)
    assert family.disagreement(source, seed, device) is None, source


@pytest.mark.parametrize("seed", range(8))
def test_so_does_a_batch_with_scratch(seed):
    source = scratch.source(seed, cpu := wz.device("cpu"))
    assert scratch.disagreement(source, seed, cpu) is None, source


@pytest.mark.parametrize("seed", range(3))
def test_a_random_program_has_the_derivative_that_differences_give(device, seed):
    source = whole_programs.source(seed, device)
    assert whole_programs.disagreement(source, seed, device) is None, source


def test_so_has_a_random_formula_each_time(device):
    for seed in range(3 if device.is_host else 1):
        source = formulas.source(seed, device)
        assert formulas.disagreement(source, seed, device) is None, source


# A join makes a float of the 1 in a kernel, and not in CPython.
DIFFERENT = "isinstance(1 if i >= 0 else 0.5, int)"


def test_a_wrong_answer_is_noticed():
    source = (
        f"def kernel({generator.PARAMETERS}):\n    i = wz.index(1)\n    narrow[i] = {DIFFERENT}"
    )
    assert differential.disagreement(source, 1, wz.device("cpu")).startswith("wrote")


@pytest.mark.parametrize(
    ("statement", "has_cause"),
    [
        ("a = 2**62 - 1 + 2**62", False),
        ("a = 2**62 * 2 % 7", True),
        ("g = wz.uint8(200) + wz.uint8(100)", False),
        ("g = wz.uint8(200); g += 55", False),
        ("g = wz.uint8(200); g += 56", True),
        ("g = 256", True),
    ],
)
def test_an_overflow_is_allowed_only_for_its_cause(statement, has_cause):
    source = f"def kernel({generator.PARAMETERS}): {statement}"
    assert differential.in_cpython(source, generator.launch(0, 1, 0)).may_overflow == has_cause


def test_a_wrong_typed_answer_is_reported_in_its_smallest_form():
    lines = ["def thread(i, *given):", "k = i + 1", f"given[-2][i] = {DIFFERENT}"]
    family = SimpleNamespace(
        source=lambda seed, device: "\n    ".join(lines),
        disagreement=typed_differential.disagreement,
    )
    found = search.report(family, wz.device("cpu"), 0)
    assert "wrote" in found and "given[-2]" in found and "k =" not in found


def test_lanes_that_have_left_a_loop_wait_for_the_others():
    source = """
def thread(i, out):
    for k in range(i):
        out[i, k] = wz.simd.sum(np.int32(1))
    out[i, 3] = wz.simd.cumsum(np.int32(1))
"""
    out = np.zeros((4, 4), int)
    lockstep.run(source, [out], 4, (4,))
    assert out.tolist() == [[0, 0, 0, 1], [3, 0, 0, 2], [3, 2, 0, 3], [3, 2, 1, 4]]


def test_shrinking_keeps_only_what_a_failure_needs():
    source = "def f(a):\n    a += 1\n    if a:\n        a += 2\n        a -= 3\n    a += 4"
    assert shrunk(source, lambda text: "-=" in text) == "def f(a):\n    a -= 3"
