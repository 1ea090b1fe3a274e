"""`aggregate_atomics`, by example."""

from harness.passes import CUDA, GROUPS, assert_pass


def test_the_lanes_sum_is_added_by_one_of_them():
    before = """
        function 'f' (grid %n: int64, %x: ptr<device, float32>, %y: ptr<device, float32>) {
          %i: int64 = index %n [axis=0]
          %own: float32 = load %y, %i
          %old: float32 = atomic %x, 0:int64, %own [operator='add']
        }
    """
    after = """
        function 'f' (grid %n: int64, %x: ptr<device, float32>, %y: ptr<device, float32>) {
          %i: int64 = index %n [axis=0]
          %own: float32 = load %y, %i
          %0: uint32 = simd_ballot True:bool
          %1: uint32 = ctz %0
          %2: int32 = convert %1
          %3: int32 = thread_index 64:int32
          %4: int32 = and %3, 31:int32
          %5: float32 = simd_reduce %own [operator='add']
          %6: bool = eq %4, %2
          if %6 {
            %7: float32 = atomic %x, 0:int64, %5 [operator='add']
          } {
          }
        }
    """
    assert_pass("aggregate_atomics", before, after, GROUPS, CUDA, group_size=64)
