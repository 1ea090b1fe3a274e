"""`hide_periodic_indices`, by example."""

from harness.passes import assert_pass


def test_an_index_that_goes_round_is_made_opaque():
    before = """
        function 'f' (%x: ptr<device, float32>, %size: int32) {
          %last: int32 = loop 0:int32 (%k: int32) {
            %place: int32 = and %k, 3:int32
            store %x, %place, 1.0:float32
            %next: int32 = add %k, 1:int32
            %again: bool = lt %next, %size
            yield %again, %next
          }
        }
    """
    after = """
        function 'f' (%x: ptr<device, float32>, %size: int32) {
          %last: int32 = loop 0:int32 (%k: int32) {
            %0: int32 = and %k, 3:int32
            %place: int32 = opaque %0
            store %x, %place, 1.0:float32
            %next: int32 = add %k, 1:int32
            %again: bool = lt %next, %size
            yield %again, %next
          }
        }
    """
    assert_pass("hide_periodic_indices", before, after)
