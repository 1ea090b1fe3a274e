"""`lower_faults`, by example."""

from harness.passes import assert_pass


def test_a_check_becomes_a_report_and_a_guard():
    before = """
        function 'f' (%x: ptr<device, float32>, %fits: bool) {
          check %fits [site=7]
          store %x, 0:int64, 1.0:float32
        }
    """
    after = """
        function 'f' (%x: ptr<device, float32>, %fits: bool) {
          %0: bool = not %fits
          if %0 {
            report [fault=True, site=7]
          } {
          }
          if %fits {
            store %x, 0:int64, 1.0:float32
          } {
          }
        }
    """
    assert_pass("lower_faults", before, after)
