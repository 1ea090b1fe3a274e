"""`scope_barriers`, by example."""

from harness.passes import METAL, THREADS, assert_pass

TEXT = """
    function 'f' (%x: ptr<device, float32>, %y: ptr<device, float32>, %i: int32) {{
      %a: float32 = load %x, %i
      barrier {}
      store %y, %i, %a
      barrier {}
      %b: float32 = load %y, 0:int32
      yield %b
    }}
"""
PLAIN, NONE, DEVICE = "", "[device=False, group=False]", "[device=True, group=False]"


def scoped(target, size, *barriers):
    before, after = TEXT.format(PLAIN, PLAIN), TEXT.format(*barriers)
    assert_pass("scope_barriers", before, after, THREADS, target, group_size=size)


def test_device_memory_is_ordered_between_a_write_and_another_access_to_its_array():
    scoped(METAL, 64, NONE, DEVICE)


def test_arrays_that_overlap_count_as_one():
    scoped(METAL.with_overlap(True), 64, DEVICE, DEVICE)


def test_a_group_of_one_simd_group_keeps_both_flags():
    scoped(METAL, 32, PLAIN, PLAIN)
