"""`merge_group_arrays`, by example."""

import pytest
from harness.passes import CUDA, GROUPS, assert_pass, run_pass

from wootz.errors import CompileError


def test_arrays_that_are_never_live_together_share_their_bytes():
    before = """
        function 'f' {
          %a: ptr<group, float32> = allocate [count=8192]
          store %a, 0:int64, 1.0:float32
          barrier
          %b: ptr<group, int32> = allocate [count=8192]
          store %b, 0:int64, 2:int32
        }
    """
    after = """
        function 'f' {
          %arena: ptr<group, uint8> = allocate [count=32768]
          %a: ptr<group, float32> = alias %arena [offset=0, number=0]
          %b: ptr<group, int32> = alias %arena [offset=0, number=1]
          store %a, 0:int64, 1.0:float32
          barrier
          store %b, 0:int64, 2:int32
        }
    """
    assert_pass("merge_group_arrays", before, after, GROUPS, CUDA, group_memory=32768)


def test_arrays_that_cannot_fit_are_refused():
    text = """
        function 'f' {
          %a: ptr<group, float32> = allocate [count=8192]
          store %a, 0:int64, 1.0:float32
          barrier
          %b: ptr<group, int32> = allocate [count=8192]
          store %b, 0:int64, 2:int32
        }
    """
    with pytest.raises(CompileError, match="bytes"):
        run_pass("merge_group_arrays", text, GROUPS, CUDA, group_memory=16384)
