"""Narrowing integers, by example."""

from harness.passes import assert_rewrites

from wootz.passes.ranges.narrow import narrow_integers

PARAMETERS = "%grid: int64, %n: int64, %x: ptr<device, float32>"


def test_an_index_needs_only_its_low_half():
    before = """
        %square: int64 = mul %n, %n
        store %x, %square, 1.0:float32
    """
    after = """
        %low: int32 = convert %n
        %square: int32 = mul %low, %low
        store %x, %square, 1.0:float32
    """
    assert_rewrites(narrow_integers, PARAMETERS, before, after)


def test_a_comparison_is_narrowed_only_if_both_sides_fit():
    def comparing(high):
        return f"assume %n [low=0, high={high}]\n %c: bool = lt 5:int64, %n\n yield %c"

    after = f"""
        assume %n [low=0, high={2**31 - 1}]
        %low: int32 = convert %n
        %c: bool = lt 5:int32, %low
        yield %c
    """
    assert_rewrites(narrow_integers, PARAMETERS, comparing(2**31 - 1), after)
    assert_rewrites(narrow_integers, PARAMETERS, comparing(2**31), comparing(2**31))
