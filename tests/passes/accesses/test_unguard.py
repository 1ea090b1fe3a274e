"""`unguard_loads`, by example."""

from harness.passes import CUDA, THREADS, assert_pass


def listed(pattern, count, joint=", "):
    return joint.join(pattern.replace("#", str(k)) for k in range(count))


GUARDED = """
    %v#: float32 = if %c# {
      %loaded: float32 = load %x, #:int64
      yield %loaded
    } {
      yield 0.0:float32
    }
"""


def function(count, body):
    parameters = listed("%c#: bool", count)
    return f"function 'f' (%x: ptr<device, float32>, {parameters}) {{\n{body}\n}}"


def guarded(count):
    return f"{listed(GUARDED, count, '')} yield {listed('%v#', count)}"


def test_six_guarded_loads_get_a_path_with_one_guard():
    loads = listed("%w#: float32 = load %x, #:int64", 6, "\n")
    after = f"""
        %two: bool = and %c0, %c1
        %three: bool = and %two, %c2
        %four: bool = and %three, %c3
        %five: bool = and %four, %c4
        %all: bool = and %five, %c5
        {listed("%r#: float32", 6)} = if %all {{
          {loads}
          yield {listed("%w#", 6)}
        }} {{
          {guarded(6)}
        }}
        yield {listed("%r#", 6)}
    """
    assert_pass("unguard_loads", function(6, guarded(6)), function(6, after), THREADS, CUDA)


def test_five_are_left_as_they_are():
    text = function(5, guarded(5))
    assert_pass("unguard_loads", text, text, THREADS, CUDA)
