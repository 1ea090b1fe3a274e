"""What the examples of tiles cost on Metal: lines of code, and work that the emulator counts."""

import runpy
from pathlib import Path

import numpy as np
from harness.tiles import assert_same, whole_numbers

import wootz as wz


def example(name):
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))


def counted(kernel, *arguments, **launch):
    with wz.profile() as profile:
        kernel(*arguments, **launch, device=wz.device("emulator", compiler="air"))
    (counts,) = profile.counts.values()
    return counts


def test_a_product_is_short_and_moves_only_whole_vectors():
    matmul, a = example("matmul")["matmul"], np.ones((64, 64), np.float16)
    arguments = a, a.copy(), a.copy()
    source = matmul.inspect(*arguments, groups=(1, 1), target="msl")
    assert sum(not line.startswith("#line") for line in source.splitlines()) < 500
    counts = counted(matmul, *arguments, groups=(1, 1))
    moved = {place for place in counts.loads + counts.stores if place[0] != "constant"}
    assert moved == {("device", 8), ("group", 16)}
    assert counts.barriers == {"group": 4}


def test_attention_of_128_dimensions_does_not_spill():
    arrays = np.ones((4, 1, 1, 64, 128), np.float16)
    counts = counted(example("attention")["attention"], *arrays, 128, True, groups=(1, 1, 1))
    assert counts.registers < 128


def test_a_vector_times_4_bit_weights_stages_nothing():
    linear, x = example("quantised")["linear"], np.ones((1, 256), np.float16)
    weights = np.ones((128, 64), np.uint8), np.ones((8, 64), np.float16)
    counts = counted(linear, x, *weights, np.ones((1, 64), np.float32), 1, groups=(1, 1))
    assert counts.barriers.total() == 1  # For the sums of two SIMD-groups, after the loop.
    assert counts.instructions.keys().isdisjoint(["matrix", "conversion"])


def test_the_reverse_of_attention_fits_the_emulator():
    names, device = example("attention"), wz.device("emulator", compiler="msl")
    q, k, v, seed = (whole_numbers(n, (1, 1, 70, 32), np.float16) / 4 for n in range(4))
    shadows = [*np.zeros((3, *q.shape), np.float16), seed.copy()]
    duals = map(wz.Dual, (q, k, v, np.zeros_like(q)), shadows)
    names["attention"].vjp(*duals, 32, True, groups=(1, 1, 2), device=device)

    q, k, v, seed = (x.astype(np.float64) for x in (q, k, v, seed))
    weights = names["reference"](q, k, np.eye(70), True)
    pulled = seed @ v.mT
    scores = weights * (pulled - (weights * pulled).sum(-1, keepdims=True)) / np.sqrt(32)
    for found, expected in zip(
        shadows, (scores @ k, scores.mT @ q, weights.mT @ seed), strict=False
    ):
        assert_same(found, expected, 4e-3)
