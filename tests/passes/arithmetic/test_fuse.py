"""Fused multiplication, by example."""

from harness.passes import assert_rewrites

from wootz.passes.arithmetic.fuse import fuse_multiply_add

FLOATS = "%a: float32, %b: float32, %c: float32"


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
