"""`select_shuffles`, by example."""

from harness.passes import METAL, THREADS, assert_pass


def test_only_a_mask_that_all_lanes_share_makes_a_pattern():
    text = """
        function 'f' (%x: uint32) {{
          %t: int32 = thread_index 64:int32
          {}
          %own: int32 = mul %t, %t
          %other: int32 = xor %t, %own
          %b: uint32 = simd_shuffle %x, %other
          yield %a, %b
        }}
    """
    before = text.format("%0: int32 = xor %t, 4:int32\n%a: uint32 = simd_shuffle %x, %0")
    after = text.format("%a: uint32 = simd_shuffle %x, 4:int32 [pattern='xor']")
    assert_pass("select_shuffles", before, after, THREADS, METAL)
