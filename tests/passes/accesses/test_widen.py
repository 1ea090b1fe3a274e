"""`widen_accesses`, by example."""

from harness.passes import CUDA, THREADS, assert_pass


def test_aligned_neighbours_are_loaded_together():
    before = """
        function 'f' (%x: ptr<device, float32>, %i: int32) {
          %a: float32 = load %x, %i [align=2]
          %next: int32 = add %i, 1:int32
          %b: float32 = load %x, %next [align=1]
          yield %a, %b
        }
    """
    after = """
        function 'f' (%x: ptr<device, float32>, %i: int32) {
          %0: lanes<2, float32> = load_lanes %x, %i, True:lanes<2, bool> [align=2]
          %a: float32 = extract %0, 0:int32
          %b: float32 = extract %0, 1:int32
          yield %a, %b
        }
    """
    assert_pass("widen_accesses", before, after, THREADS, CUDA)
