"""A quick sample of what `programs/search.py` tries."""

import pytest
from programs.tiles import differential, generator


@pytest.mark.parametrize("seed", range(3))
def test_a_random_kernel_does_what_numpy_does(device, seed):
    program = generator.program(seed, longest=17, statements=4)
    assert differential.difference(program, seed, differential.on(device)) is None, program.source


def test_a_kernel_that_does_nothing_is_noticed():
    found = differential.difference(generator.program(0), 0, lambda *_, **__: None)
    assert "is wrong" in found
