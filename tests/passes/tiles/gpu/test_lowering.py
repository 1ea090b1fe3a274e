"""`lower_tiles_to_threads`, by example."""

from harness.passes import BLOCKS, METAL, assert_pass


def test_each_thread_stores_its_own_elements():
    before = """
        function 'f' (%x: ptr<device, int32>) {
          %t: tile<128, int32> = tile_arange
          tile_store %x, 0:int64, 0:int64, 128:int64, 1:int64, %t [adds=False]
        }
    """
    after = """
        function 'f' (%x: ptr<device, int32>) {
          %0: int32 = thread_index 64:int32
          %1: int32 = and %0, 63:int32
          %2: int32 = mul %1, 2:int32
          %3: int32 = add %2, 1:int32
          store %x, %2, %2
          store %x, %3, %3
        }
    """
    assert_pass(
        "lower_tiles_to_threads", before, after, BLOCKS, METAL, is_tiled=True, group_size=64
    )
