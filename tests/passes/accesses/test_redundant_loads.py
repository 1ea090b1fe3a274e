"""`remove_redundant_loads`, by example."""

from harness.passes import assert_pass


def test_an_element_is_loaded_again_only_after_a_write():
    before = """
        function 'f' (%x: ptr<device, float32>, %y: ptr<device, float32>, %fits: bool) {
          %a: float32 = load %x, 0:int64
          check %fits [site=0]
          %b: float32 = load %x, 0:int64
          store %y, 0:int64, %b
          %c: float32 = load %x, 0:int64
          yield %a, %b, %c
        }
    """
    after = """
        function 'f' (%x: ptr<device, float32>, %y: ptr<device, float32>, %fits: bool) {
          %a: float32 = load %x, 0:int64
          check %fits [site=0]
          store %y, 0:int64, %a
          %c: float32 = load %x, 0:int64
          yield %a, %a, %c
        }
    """
    assert_pass("remove_redundant_loads", before, after)
