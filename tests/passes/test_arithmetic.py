"""Dead code, legal arithmetic and fused multiplication, by example."""

from harness.passes import assert_rewrites

from wootz.passes.arithmetic.fuse import fuse_multiply_add
from wootz.passes.arithmetic.legalize import legalize
from wootz.passes.dead_code import remove_dead_code

FLOATS = "%a: float32, %b: float32, %c: float32"


def legal(function):
    return legalize(function, library=None, converts=())


def test_a_carried_value_that_feeds_only_itself_is_dead():
    before = """
        %kept: int32, %lost: int32 = for %m, %n, %m, %n, %n (%k: int32, %a: int32, %b: int32) {
          %sum: int32 = add %a, %k
          %product: int32 = mul %b, %sum
          yield True:bool, %sum, %product
        }
        yield %kept
    """
    after = """
        %kept: int32 = for %m, %n, %m, %n (%k: int32, %a: int32) {
          %sum: int32 = add %a, %k
          yield True:bool, %sum
        }
        yield %kept
    """
    assert_rewrites(remove_dead_code, "%m: int32, %n: int32", before, after)


def test_what_a_loop_would_carry_after_its_end_is_undefined():
    def loop(on_exit):
        return f"""
            %last: int32 = loop %n (%k: int32) {{
              %again: bool = lt 0:int32, %k
              %next: int32 = if %again {{
                %loaded: int32 = load %x, %k
                store %x, %k, 0:int32
                yield %loaded
              }} {{
                yield {on_exit}
              }}
              yield %again, %next
            }}
        """

    parameters, used = "%n: int32, %x: ptr<device, int32>", loop("%k") + "yield %last"
    assert_rewrites(remove_dead_code, parameters, loop("%k"), loop("undefined:int32"))
    assert_rewrites(remove_dead_code, parameters, used, used)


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


def test_a_product_is_fused_into_all_its_sums():
    before = """
        %product: float32 = mul %a, %b
        %sum: float32 = add %c, %product
        %difference: float32 = sub %c, %product
        yield %sum, %difference
    """
    after = """
        %sum: float32 = fma %a, %b, %c
        %minus: float32 = neg %b
        %difference: float32 = fma %a, %minus, %c
        yield %sum, %difference
    """
    assert_rewrites(fuse_multiply_add, FLOATS, before, after)


def test_a_product_that_is_also_seen_rounded_is_not_fused():
    body = """
        %product: float32 = mul %a, %b
        %sum: float32 = add %c, %product
        yield %sum, %product
    """
    assert_rewrites(fuse_multiply_add, FLOATS, body, body)
