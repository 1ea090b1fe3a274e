"""`scalarise`, by example."""

from harness.passes import METAL, THREADS, assert_pass

from wootz.passes.threads.placement import LanePlan


def test_each_lane_gets_its_own_operations_and_a_mask_becomes_branches():
    before = """
        function 'f' (%x: ptr<device, int32>, %i: int32) {
          %a: lanes<2, int32> = load_lanes %x, %i, True:lanes<2, bool>
          %b: lanes<2, int32> = splat %i
          %on: lanes<2, bool> = lt %a, %b
          scatter %x, %a, %on, %b
        }
    """
    after = """
        function 'f' (%x: ptr<device, int32>, %i: int32) {
          %next: int32 = add %i, 1:int32
          %a0: int32 = load %x, %i
          %a1: int32 = load %x, %next
          %on0: bool = lt %a0, %i
          %on1: bool = lt %a1, %i
          if %on0 {
            store %x, %a0, %i
          } {
          }
          if %on1 {
            store %x, %a1, %i
          } {
          }
        }
    """
    assert_pass("scalarise", before, after, THREADS, METAL, vectors=LanePlan(2, False))
