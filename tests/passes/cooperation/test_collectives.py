"""`lower_group_operations` and `lower_simd_operations`, by example."""

from harness.passes import CUDA, GROUPS, assert_pass


def test_an_index_is_made_of_the_groups_and_the_threads():
    before = """
        function 'f' (grid %n: int64, %x: ptr<device, float32>) {
          %i: int64 = index %n [axis=0]
          store %x, %i, 1.0:float32
        }
    """
    after = """
        function 'f' (grid %n: int64, %x: ptr<device, float32>) {
          %0: int64 = floordiv %n, 64:int64 [natural=True]
          %1: int64 = thread_index 64:int64
          %2: int64 = group_index %0 [axis=0]
          %3: int64 = mul %2, 64:int64
          %i: int64 = add %3, %1
          store %x, %i, 1.0:float32
        }
    """
    assert_pass("lower_group_operations", before, after, GROUPS)


def test_a_shuffle_moves_a_floats_bits():
    before = """
        function 'f' (%a: float32) {
          %b: float32 = simd_shuffle %a, 3:int32
          yield %b
        }
    """
    after = """
        function 'f' (%a: float32) {
          %0: uint32 = bitcast %a
          %1: uint32 = simd_shuffle %0, 3:int32
          %b: float32 = bitcast %1
          yield %b
        }
    """
    assert_pass("lower_simd_operations", before, after, GROUPS, CUDA, group_size=64)
