"""`widen_accesses`, by example."""

from harness.passes import CUDA, METAL, THREADS, assert_pass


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


def test_packed_neighbours_are_gathered_past_other_arrays_but_not_past_their_own():
    before = """
        function 'f' (%x: ptr<device, float32>, %y: ptr<device, float32>, %i: int32) {
          %next: int32 = add %i, 1:int32
          %a: float32 = load %x, %next [align=1]
          store %y, %i, %a [align=1]
          %b: float32 = load %x, %i [align=1]
          store %y, %next, %b [align=1]
          %c: float32 = load %y, %i [align=1]
          store %y, 7:int32, %c [align=1]
          %d: float32 = load %y, %next [align=1]
          yield %d
        }
    """
    after = """
        function 'f' (%x: ptr<device, float32>, %y: ptr<device, float32>, %i: int32) {
          %next: int32 = add %i, 1:int32
          %0: lanes<2, float32> = load_lanes %x, %i, True:lanes<2, bool> [align=1]
          %a: float32 = extract %0, 1:int32
          %b: float32 = extract %0, 0:int32
          %1: lanes<2, float32> = insert undefined:lanes<2, float32>, 0:int32, %a
          %2: lanes<2, float32> = insert %1, 1:int32, %b
          store_lanes %y, %i, True:lanes<2, bool>, %2 [align=1]
          %c: float32 = load %y, %i [align=1]
          store %y, 7:int32, %c [align=1]
          %d: float32 = load %y, %next [align=1]
          yield %d
        }
    """
    assert_pass("widen_accesses", before, after, THREADS, METAL)
