"""`decide_overlaps`, by example."""

from harness.passes import assert_pass


def test_two_arguments_are_taken_to_be_apart():
    before = """
        function 'f' (%x: ptr<device, float32>, %y: ptr<device, float32>) {
          %shared: bool = may_overlap %x, %y
          if %shared {
            store %x, 0:int64, 1.0:float32
          } {
            store %x, 0:int64, 2.0:float32
          }
        }
    """
    after = """
        function 'f' (%x: ptr<device, float32>, %y: ptr<device, float32>) {
          store %x, 0:int64, 2.0:float32
        }
    """
    assert_pass("decide_overlaps", before, after)
