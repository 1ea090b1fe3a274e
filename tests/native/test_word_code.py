import ctypes
import itertools

import numpy as np
import pytest
from native import routines

from wootz.errors import InternalError
from wootz.native import llvm, translate
from wootz.native.module import LLVMModule
from wootz.native.text import module_text
from wootz.native.words import routine
from wootz.runtime.cpu import workers


@pytest.fixture(scope="module")
def compiled():
    library = translate.load(routines)
    return lambda name, *words: ctypes.CFUNCTYPE(*[ctypes.c_int64] * (1 + len(words)))(
        library[name]
    )(*words)


def test_control_and_arithmetic_mean_what_they_do_in_cpython(compiled):
    for a, b in itertools.product((-7, 0, 12), (0, 2, 11, 60)):
        assert compiled("mixed", a, b) == routines.mixed(a, b)


def test_memory_is_read_with_each_width_and_sign(compiled):
    cell = np.array([-2], np.int64)
    assert compiled("memory", cell.ctypes.data) == (255 - 2) * 1000 - 20
    assert cell[0] == -2


def test_on_arm64_the_pool_pauses_by_an_instruction_that_takes_time():
    machine = llvm.Machine("arm64-apple-macosx14.0.0", "apple-m1")
    module = llvm.optimise(module_text(translate.translate(workers, machine)), machine)
    instructions = llvm.assembly(module, machine).split()
    assert "isb" in instructions and "yield" not in instructions


@routine
def listing():
    return [1]


def test_other_python_is_refused():
    with pytest.raises(InternalError, match=r"`\[1\]` is not word code"):
        translate._define(LLVMModule(), listing, llvm.host())
