"""`speculate_on_indices`, by example."""

from harness.passes import assert_pass


def test_a_small_float_takes_a_version_of_its_own():
    before = """
        function 'f' (%x: ptr<device, float32>, %a: float32) {
          %i: int64 = convert %a
          store %x, %i, 1.0:float32
        }
    """
    after = """
        function 'f' (%x: ptr<device, float32>, %a: float32) {
          %0: float32 = abs %a
          %1: bool = lt %0, 1073741824.0:float32
          if %1 {
            %2: int32 = convert %a [small=True]
            %i: int64 = convert %2
            store %x, %i, 1.0:float32
          } {
            %i.1: int64 = convert %a
            store %x, %i.1, 1.0:float32
          }
        }
    """
    assert_pass("speculate_on_indices", before, after)
