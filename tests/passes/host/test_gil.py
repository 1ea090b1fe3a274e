"""`release_gil`, by example."""

from harness.passes import HOST, assert_pass


def test_the_gil_is_released_before_a_loop_if_it_will_be_long():
    before = """
        function 'f' (%x: ptr<device, float32>, %size: int64, activation %record: ptr<device, int64>) {
          for 0:int64, %size, 1:int64 (%i: int64) {
            store %x, %i, 1.0:float32
            yield True:bool
          }
        }
    """  # noqa: E501
    after = """
        function 'f' (%x: ptr<device, float32>, %size: int64, activation %record: ptr<device, int64>) {
          %0: int64 = maximum %size, 0:int64
          %1: float64 = convert %0
          %2: float64 = mul %1, 2.0:float64
          %3: bool = le 200000.0:float64, %2
          if %3 {
            release_gil %record
          } {
          }
          for 0:int64, %size, 1:int64 (%i: int64) {
            store %x, %i, 1.0:float32
            yield True:bool
          }
        }
    """  # noqa: E501
    assert_pass("release_gil", before, after, HOST)
