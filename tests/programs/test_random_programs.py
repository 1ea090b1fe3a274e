"""A quick sample of what `search.py` tries, and proof that it can find something."""

from types import SimpleNamespace

import numpy as np
import pytest
from programs import differential, generator, lockstep, loops, search, typed_differential
from programs.shrinking import shrunk

import wootz as wz


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "family", [differential, typed_differential, loops], ids=["indices", "typed", "loops"]
)
def test_a_random_kernel_does_what_cpython_does(device, family, seed):
    source = family.source(seed, device)
    assert family.disagreement(source, seed, device) is None, source


def test_a_wrong_answer_is_noticed():
    body = "narrow[wz.index(1)] = int((wz.index(1) + 2**24 + 1) / 1) % 2"
    source = f"def kernel({generator.PARAMETERS}):\n    {body}\n"
    # CPython divides in doubles, and a kernel without float64 arguments in singles.
    assert differential.disagreement(source, 1, wz.device("cpu")).startswith("wrote")


def test_a_wrong_typed_answer_is_reported_in_its_smallest_form():
    # Weak integers wrap at 64 bits in a kernel, and not in CPython.
    lines = ["def thread(i, *given):", "k = i + 1", "given[-2][i] = (i + 2**62) * 4 > 2**62"]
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
