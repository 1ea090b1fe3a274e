"""`check_batches`, by example."""

import pytest
from harness.passes import HOST, assert_pass, run_pass

from wootz.errors import CompileError


def test_a_sum_is_a_reduction():
    text = """
        function 'f' (%x: ptr<device, float32>, %size: int64, activation %record: ptr<device, int64>) {
          %total: float32 = for 0:int64, %size, 1:int64, 0.0:float32 (%i: int64, %so_far: float32) {
            batch 0:int64 [axis=0, per='core', stride=False]
            %item: float32 = load %x, %i
            %next: float32 = add %so_far, %item
            yield True:bool, %next
          }
          store %x, 0:int64, %total
        }
    """  # noqa: E501
    assert_pass("check_batches", text, text, HOST)


def test_a_value_that_depends_on_the_order_is_refused():
    text = """
        function 'f' (%x: ptr<device, float32>, %size: int64, activation %record: ptr<device, int64>) {
          %total: float32 = for 0:int64, %size, 1:int64, 0.0:float32 (%i: int64, %so_far: float32) {
            batch 0:int64 [axis=0, per='core', stride=False]
            %item: float32 = load %x, %i
            %next: float32 = div %item, %so_far
            yield True:bool, %next
          }
          store %x, 0:int64, %total
        }
    """  # noqa: E501
    with pytest.raises(CompileError, match="so_far"):
        run_pass("check_batches", text, HOST)
