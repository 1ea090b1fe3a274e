"""`scope_allocations`, by example."""

from harness.passes import HOST, assert_pass


def test_an_array_that_is_not_returned_is_freed():
    before = """
        function 'f' (activation %record: ptr<device, int64>) {
          %array: ptr<device, float32> = heap 4:int64
          store %array, 0:int64, 1.0:float32
        }
    """
    after = """
        function 'f' (activation %record: ptr<device, int64>) {
          %0: ptr<thread, int64> = acquire
          %array: ptr<device, float32> = heap 4:int64, %0
          store %array, 0:int64, 1.0:float32
          %1: ptr<device, int64> = alias %record [offset=32]
          collect %0
          release %0, %1
        }
    """
    assert_pass("scope_allocations", before, after, HOST)
