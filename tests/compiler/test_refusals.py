"""`refuse_unsupported`, by example."""

import pytest
from harness.passes import CUDA, METAL, THREADS, assert_pass, run_pass

from wootz.errors import CompileError

ATOMIC = """
    function 'f' (%x: ptr<device, int64>) {
      %old: int64 = atomic %x, 0:int64, 1:int64 [operator='max']
    }
"""


def test_what_the_target_lacks_is_refused():
    with pytest.raises(CompileError, match="Metal has no 64-bit atomic `max`"):
        run_pass("refuse_unsupported", ATOMIC, THREADS, METAL)


def test_what_the_target_has_is_left_alone():
    assert_pass("refuse_unsupported", ATOMIC, ATOMIC, THREADS, CUDA)
