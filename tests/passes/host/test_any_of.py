"""`serialise_short_circuits`, by example."""

from harness.passes import HOST, assert_pass


def test_a_loop_whose_flag_skips_a_check_runs_in_order():
    before = """
        function 'f' (%x: ptr<device, float32>, %size: int64, activation %record: ptr<device, int64>) {
          %any: bool = for 0:int64, %size, 1:int64, False:bool (%i: int64, %found: bool) {
            batch 0:int64 [axis=0, per='core', stride=False]
            %next: bool = if %found {
              yield True:bool
            } {
              %fits: bool = within %i, 9:int64
              check %fits [site=0]
              %item: float32 = load %x, %i
              %hit: bool = lt 3.0:float32, %item
              yield %hit
            }
            yield True:bool, %next
          }
          yield %any
        }
    """  # noqa: E501
    after = """
        function 'f' (%x: ptr<device, float32>, %size: int64, activation %record: ptr<device, int64>) {
          %any: bool = for 0:int64, %size, 1:int64, False:bool (%i: int64, %found: bool) {
            %next: bool = if %found {
              yield True:bool
            } {
              %fits: bool = within %i, 9:int64
              check %fits [site=0]
              %item: float32 = load %x, %i
              %hit: bool = lt 3.0:float32, %item
              yield %hit
            }
            yield True:bool, %next
          }
          yield %any
        }
    """  # noqa: E501
    assert_pass("serialise_short_circuits", before, after, HOST)
