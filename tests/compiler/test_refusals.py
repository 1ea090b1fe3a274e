"""`refuse_unsupported`, by example."""

import pytest
from harness.passes import CUDA, METAL, THREADS, assert_pass, run_pass

from wootz.errors import CompileError


def test_a_double_is_refused_only_where_the_target_has_none():
    text = """
        function 'f' (%x: ptr<device, float64>) {
          store %x, 0:int64, 1.0:float64
        }
    """
    with pytest.raises(CompileError, match="Metal has no float64"):
        run_pass("refuse_unsupported", text, THREADS, METAL)


def test_what_the_target_has_is_left_alone():
    text = """
        function 'f' (%x: ptr<device, float64>) {
          store %x, 0:int64, 1.0:float64
        }
    """
    assert_pass("refuse_unsupported", text, text, THREADS, CUDA)
