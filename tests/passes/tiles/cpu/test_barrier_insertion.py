"""`insert_barriers_at_tiles`, by example."""

from harness.passes import GROUPS, assert_pass


def test_the_group_meets_before_each_operation_on_tiles():
    before = """
        function 'f' (%x: ptr<device, float32>, %size: int64) {
          %t: tile<4, float32> = tile_load %x, 0:int64, 0:int64, %size, 1:int64, 0.0:float32
          tile_store %x, 0:int64, 0:int64, %size, 1:int64, %t [adds=False]
        }
    """
    after = """
        function 'f' (%x: ptr<device, float32>, %size: int64) {
          barrier
          %t: tile<4, float32> = tile_load %x, 0:int64, 0:int64, %size, 1:int64, 0.0:float32
          barrier
          tile_store %x, 0:int64, 0:int64, %size, 1:int64, %t [adds=False]
        }
    """
    assert_pass("insert_barriers_at_tiles", before, after, GROUPS, is_tiled=True)
