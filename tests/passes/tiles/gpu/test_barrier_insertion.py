"""`insert_barriers_between_accesses`, by example."""

from harness.passes import BLOCKS, CUDA, METAL, assert_pass


def test_a_store_waits_for_the_load_of_the_same_array():
    before = """
        function 'f' (%x: ptr<device, float32>, %size: int64) {
          %t: tile<4, float32> = tile_load %x, 0:int64, 0:int64, %size, 1:int64, 0.0:float32
          tile_store %x, 0:int64, 0:int64, %size, 1:int64, %t [adds=False]
        }
    """
    after = """
        function 'f' (%x: ptr<device, float32>, %size: int64) {
          %t: tile<4, float32> = tile_load %x, 0:int64, 0:int64, %size, 1:int64, 0.0:float32
          barrier
          tile_store %x, 0:int64, 0:int64, %size, 1:int64, %t [adds=False]
        }
    """
    assert_pass("insert_barriers_between_accesses", before, after, BLOCKS, CUDA, is_tiled=True)


def test_arrays_that_cannot_overlap_need_no_barrier_between_them():
    apart = """
        function 'f' (%x: ptr<device, float32>, %y: ptr<device, float32>, %size: int64) {
          %t: tile<4, float32> = tile_load %x, 0:int64, 0:int64, %size, 1:int64, 0.0:float32
          tile_store %y, 0:int64, 0:int64, %size, 1:int64, %t [adds=False]
        }
    """
    ordered = apart.replace("tile_store", "barrier\n tile_store")
    for target, after in (METAL, apart), (METAL.with_overlap(True), ordered):
        assert_pass("insert_barriers_between_accesses", apart, after, BLOCKS, target, is_tiled=True)
