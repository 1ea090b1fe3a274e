"""`specialise_windows`, `fuse_accumulation` and `drop_barriers`, by example."""

from harness.passes import BLOCKS, CUDA, METAL, assert_pass


def test_a_stride_that_the_launch_says_is_one_becomes_constant():
    before = """
        function 'f' (%x: ptr<device, float32>, %size: int64, %stride: int64) {
          %t: tile<4, float32> = tile_load %x, 0:int64, 0:int64, %size, %stride, 0.0:float32
          yield %t
        }
    """
    after = """
        function 'f' (%x: ptr<device, float32>, %size: int64, %stride: int64) {
          %t: tile<4, float32> = tile_load %x, 0:int64, 0:int64, %size, 1:int64, 0.0:float32
          yield %t
        }
    """
    assert_pass(
        "specialise_windows", before, after, oracle=lambda question: question.at([0, 9, 1]) >= 0
    )


def test_a_sum_with_a_product_becomes_its_accumulator():
    before = """
        function 'f' (%a: tile<8x8, float32>, %b: tile<8x8, float32>, %c: tile<8x8, float32>) {
          %product: tile<8x8, float32> = tile_dot %a, %b, 0.0:tile<8x8, float32>
          %sum: tile<8x8, float32> = add %c, %product
          yield %sum
        }
    """
    after = """
        function 'f' (%a: tile<8x8, float32>, %b: tile<8x8, float32>, %c: tile<8x8, float32>) {
          %sum: tile<8x8, float32> = tile_dot %a, %b, %c
          yield %sum
        }
    """
    assert_pass("fuse_accumulation", before, after, BLOCKS, is_tiled=True)


def test_a_block_level_kernel_needs_no_barrier():
    before = """
        function 'f' (%x: ptr<device, float32>) {
          store %x, 0:int64, 1.0:float32
          barrier
          store %x, 1:int64, 2.0:float32
        }
    """
    after = """
        function 'f' (%x: ptr<device, float32>) {
          store %x, 0:int64, 1.0:float32
          store %x, 1:int64, 2.0:float32
        }
    """
    assert_pass("drop_barriers", before, after, BLOCKS)


def test_rows_that_the_launch_says_are_whole_runs_are_assumed_to_be():
    def text(multiple):
        return f"""
            function 'f' (%x: ptr<device, float16>, %size: int64) {{
              assume %size [low=0, high=99, multiple={multiple}]
              %t: tile<64, float16> = tile_load %x, 0:int64, 0:int64, %size, 1:int64, 0.0:float16
              yield %t
            }}
        """

    for size, target, multiple in (40, METAL, 8), (44, METAL, 1), (40, CUDA, 1):
        oracle = lambda question, size=size: question.at([0, size]) >= 0  # noqa: E731
        assert_pass("specialise_windows", text(1), text(multiple), BLOCKS, target, oracle=oracle)
