"""Removing dead code, by example."""

from harness.passes import assert_rewrites

from wootz.passes.dead_code import remove_dead_code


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
