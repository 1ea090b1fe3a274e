"""Legal arithmetic, by example."""

from harness.passes import assert_rewrites

from wootz.passes.arithmetic.legalize import legalize


def legal(function):
    return legalize(function, library=None, converts=())


def test_floored_division_by_a_power_of_two_is_a_shift():
    before = "%q: int32 = floordiv %n, 8:int32\n %r: int32 = mod %n, 8:int32\n yield %q, %r"
    after = "%q: int32 = shr %n, 3:int32\n %r: int32 = and %n, 7:int32\n yield %q, %r"
    assert_rewrites(legal, "%n: int32", before, after)


def test_both_ends_of_a_bounds_check_are_one_unsigned_comparison():
    after = """
        %index: uint32 = convert %i
        %length: uint32 = convert %n
        %fits: bool = lt %index, %length
        yield %fits
    """
    assert_rewrites(legal, "%i: int32, %n: int32", "%c: bool = within %i, %n\n yield %c", after)
