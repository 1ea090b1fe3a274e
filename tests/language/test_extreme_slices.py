"""A slice's bounds and step may be any integers, however far they reach past the array."""

import itertools
import sys

import numpy as np
import pytest

import wootz as wz

MOST = sys.maxsize
BOUNDS = (0, 1, -2, 2**31, -(2**32), MOST, -MOST - 1)
STEPS = (1, -1, 2**31, -(2**31), 2**32 + 1, 2**61, MOST, -MOST, -MOST - 1)
TRIPLES = list(itertools.product(BOUNDS, BOUNDS, STEPS))
CONSTANTS = [
    slice(1, None, MOST),
    slice(None, None, -MOST - 1),
    slice(-(10**30), 10**30, 10**30),
    slice(10**30, -(10**30), -(10**30)),
    slice(np.uint64(2), np.uint64(2**64 - 1), np.uint64(2**63)),
]


def numbers():
    return np.arange(1, 16, dtype=np.int32).reshape(3, 5)


def test_in_a_kernel(device):
    @wz.kernel
    def measure(x, triples, out):
        i = wz.index()
        start, stop, step = triples[i]
        part = x[1, start:stop:step]
        out[i] = wz.vec(len(part), sum(part), len(x[::step]), x[::step, ::step][0, -1])

    x, out = numbers(), np.zeros((len(TRIPLES), 4), np.int32)
    measure(x, np.array(TRIPLES), out, grid=len(out), device=device)
    for (start, stop, step), found in zip(TRIPLES, out.tolist(), strict=True):
        part = x[1, start:stop:step]
        assert found == [len(part), sum(part), len(x[::step]), x[::step, ::step][0, -1]]


@pytest.mark.parametrize("key", CONSTANTS, ids=str)
def test_known_at_compile_time(device, key):
    @wz.kernel
    def take(x, out):
        tile = wz.tile.load(x[0], 0, 4)
        out[0], out[1], out[2] = len(x[0, key]), x[key, key][0, 0], wz.sum(tile[key])
        x[2, key] = 0

    x, expected, out = numbers(), numbers(), np.zeros(3, np.int32)
    take(x, out, groups=1, device=device)
    assert out.tolist() == [1, expected[key, key][0, 0], expected[0, :4][key].sum()]
    expected[2, key] = 0
    assert x.tolist() == expected.tolist()


@pytest.mark.parametrize("convert", [np.asarray, lambda x: wz.asarray(x, device="cpu")])
def test_returned_from_a_host_function(convert):
    def cut(x, start, stop, step):
        part = x[1:, start:stop:step]
        return part, part[::step, ::step], part + 1, x[::step].T

    x, compiled = numbers(), wz.jit(cut)
    for triple in TRIPLES:
        for found, expected in zip(compiled(convert(x), *triple), cut(x, *triple), strict=True):
            np.testing.assert_array_equal(found, expected, strict=True)
    for key in CONSTANTS:
        found = wz.jit(lambda x, key=key: x[key, key][:: 2**30][:: 2**30][:: 2**30])
        assert np.asarray(found(convert(x))).tolist() == x[key, key].tolist()


def test_of_an_array(device):
    x = numbers()
    on_device = wz.asarray(x, device=device)
    for key in (*CONSTANTS, *itertools.starmap(slice, TRIPLES[::11])):
        assert (
            np.asarray((on_device[key, key] + 1).to_device("cpu")).tolist()
            == (x[key, key] + 1).tolist()
        )


def test_numpys_own_such_views_are_arguments(device):
    @wz.kernel
    def double(x):
        x[wz.index(2)] *= 2

    for step in STEPS[2:]:
        x, expected = numbers(), numbers()
        for _ in range(2):
            double(x[::step, 1::step], grid=(1, 1), device=device)
        expected[::step, 1::step] *= 4
        assert x.tolist() == expected.tolist()
