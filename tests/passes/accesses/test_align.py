"""`align_accesses`, by example."""

from harness.passes import CUDA, THREADS, assert_pass


def test_an_index_that_is_a_multiple_raises_the_alignment():
    before = """
        function 'f' (%x: ptr<device, float32>, %i: int32) {
          assume %x [multiple=4]
          %even: int32 = mul %i, 2:int32
          store %x, %even, 1.0:float32
          store %x, %i, 1.0:float32
        }
    """
    after = """
        function 'f' (%x: ptr<device, float32>, %i: int32) {
          assume %x [multiple=4]
          %even: int32 = mul %i, 2:int32
          store %x, %even, 1.0:float32 [align=2]
          store %x, %i, 1.0:float32 [align=1]
        }
    """
    assert_pass("align_accesses", before, after, THREADS, CUDA)
