"""`lower_tiles_to_loops`, by example."""

from harness.passes import BLOCKS, assert_pass


def test_a_tile_is_stored_a_vector_at_a_time():
    before = """
        function 'f' (%x: ptr<device, int32>) {
          %t: tile<64, int32> = tile_arange
          tile_store %x, 0:int64, 0:int64, 64:int64, 1:int64, %t [adds=False]
        }
    """
    after = """
        function 'f' (%x: ptr<device, int32>) {
          %0: int64 = loop 0:int64 (%1: int64) {
            %2: int32 = convert %1
            %3: lanes<16, int32> = splat %2
            %4: lanes<16, int32> = lane_numbers
            %5: lanes<16, int32> = add %3, %4
            store_lanes %x, %1, True:lanes<16, bool>, %5
            %6: int64 = add %1, 16:int64
            %7: bool = lt %6, 64:int64
            yield %7, %6
          }
        }
    """
    assert_pass("lower_tiles_to_loops", before, after, BLOCKS, is_tiled=True)
