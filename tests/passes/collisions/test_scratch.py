"""`check_scratch`, by example."""

import pytest
from harness.passes import HOST, assert_pass, run_pass

from wootz.errors import CompileError


def test_an_element_that_every_iteration_writes_and_reads_back_is_refused():
    text = """
        function 'f' (%x: ptr<device, float32>, %y: ptr<device, float32>, %size: int64, activation %record: ptr<device, int64>)
          array %x (%size, 1:int64)
        {
          for 0:int64, %size, 1:int64 (%i: int64) {
            batch 0:int64 [axis=0, per='core', stride=False]
            %own: float32 = load %y, %i
            store %x, 0:int64, %own
            %back: float32 = load %x, 0:int64
            store %y, %i, %back
            yield True:bool
          }
        }
    """  # noqa: E501
    with pytest.raises(CompileError, match="iteration"):
        run_pass("check_scratch", text, HOST)


def test_an_element_of_each_iterations_own_is_no_scratch():
    text = """
        function 'f' (%x: ptr<device, float32>, %size: int64, activation %record: ptr<device, int64>)
          array %x (%size, 1:int64)
        {
          for 0:int64, %size, 1:int64 (%i: int64) {
            batch 0:int64 [axis=0, per='core', stride=False]
            store %x, %i, 1.0:float32
            yield True:bool
          }
        }
    """  # noqa: E501
    assert_pass("check_scratch", text, text, HOST)
