"""`split_interior`, by example."""

from harness.passes import assert_pass

KERNEL = """
function 'f' (grid %n: int64, %x: ptr<device, float32>, phase %gathers: bool) {{
  %i: int64 = index %n [axis=0]
  if %gathers {{
    {}
  }} {{
    store %x, %i, 0.0:float32
  }}
}}
"""
GUARD = "%inside: bool = lt 0:int64, %i"
GUARDED = """
    if %inside {
      store %x, %i, 1.0:float32
    } {
    }
"""


def test_the_interior_has_no_guards():
    after = f"""
        {GUARD}
        %all: bool = coherent %inside
        if %all {{
          store %x, %i, 1.0:float32
        }} {{
          {GUARDED}
        }}
    """
    assert_pass("split_interior", KERNEL.format(GUARD + GUARDED), KERNEL.format(after))
