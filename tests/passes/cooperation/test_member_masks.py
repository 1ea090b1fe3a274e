"""`add_member_masks`, by example."""

from harness.passes import CUDA, GROUPS, assert_pass


def test_the_lanes_in_a_branch_are_named_by_a_ballot():
    before = """
        function 'f' {
          %t: int32 = thread_index 64:int32
          %taken: bool = lt %t, 5:int32
          if %taken {
            simd_barrier
          } {
          }
        }
    """
    after = """
        function 'f' {
          %t: int32 = thread_index 64:int32
          %taken: bool = lt %t, 5:int32
          %0: uint32 = warp_ballot 4294967295:uint32, %taken
          if %taken {
            warp_barrier %0
          } {
          }
        }
    """
    assert_pass("add_member_masks", before, after, GROUPS, CUDA, group_size=64)
