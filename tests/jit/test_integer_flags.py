"""An integer that a batch only ever sets to one constant is a reduction."""

import numpy as np
import pytest

import wootz as wz


def flags(x, start):
    found, ok, code, small = 0, 1, start, wz.uint8(9)
    for i in wz.batch(len(x)):
        if x[i] > 3:
            found = 1
            ok = 0
        elif x[i] < 0:
            found = 1
        code = -2 if x[i] > 3 else code
        if x[i] > 3:
            small = wz.uint8(4)
    return found, ok, code, small


def in_rows(x, start):
    code = start
    for i in wz.batch(len(x)):
        for j in range(int(x[i]) + 1):
            if j == 5:
                code = 3
    return code


@pytest.mark.parametrize("function", [flags, in_rows])
def test_a_flag_has_the_serial_result(function):
    compiled = wz.jit(function)
    for size, place in [(0, None), (5, None), (5, 2), (70_001, None), (70_001, 9), (70_001, -1)]:
        x = np.zeros(size)
        if place:
            x[place] = 5
        for start in (-7, 7):
            assert compiled(x, start) == function(x, start)


@pytest.mark.parametrize(
    "step", ["n = 1 if x[i] else n\n        n = 2 if i else n", "n = 0 if x[i] else n + 1"]
)
def test_one_that_changes_in_another_way_too_is_refused(step):
    text = f"@wz.jit\ndef f(x):\n    n = 0\n    for i in wz.batch(9):\n        {step}\n    return n"
    with pytest.raises(wz.CompileError, match="keeps the value of one iteration"):
        wz.from_source(text)(np.ones(9))
