"""Compares what a pass makes of some IR with the IR that it should make."""

from wootz.compiler.manager import Compilation
from wootz.compiler.pipeline import PASSES
from wootz.compiler.targets import Cpu, Cuda, Metal
from wootz.ir.core import Geometry
from wootz.ir.parser import parse_function, parse_module
from wootz.ir.printer import function_text
from wootz.ir.verifier import verify
from wootz.native.llvm import Machine
from wootz.passes.dead_code import remove_dead_code
from wootz.passes.derivatives.requirements import LaunchRequirements

AVX2 = Cpu(Machine("x86_64-unknown-linux-gnu", "", "+fma,+f16c,+avx2"))
AVX512 = Cpu(Machine("x86_64-unknown-linux-gnu", "", "+fma,+f16c,+avx2,+avx512bw"))
CUDA, METAL = Cuda(), Metal()
HOST, THREADS, GROUPS = Geometry(0), Geometry(1), Geometry(1, (64,), cooperative=True)
BLOCKS = GROUPS._replace(block_level=True)

MODULE = """\
function 'f' (%a: float32) {
  %b: float32 = call %a [callee=@'square', outlined=True]
  %c: float32 = call %b [callee=@'square']
  %d: float32 = add %c, %a
  yield %d
}

function 'square' (%x: float32) {
  %y: float32 = mul %x, %x
  yield %y
}
"""


def function(parameters, body):
    made = parse_function(f"function 'f' ({parameters}) {{\n{body}\n}}")
    verify(made)
    return made


def _anonymous(*functions):
    for made in functions:
        for region in made.body.nested():
            for value in (*region.arguments, *(v for op in region.ops for v in op.results)):
                value.name = ""
    return function_text(*functions)


def assert_rewrites(run, parameters, before, after):
    """Names do not count, and neither does dead code in the result."""
    result = run(function(parameters, before))
    verify(result)
    found, expected = _anonymous(remove_dead_code(result)), _anonymous(function(parameters, after))
    assert found == expected, found


def run_pass(name, text, geometry=THREADS, target=AVX2, **decided):
    """Apply a pass as the pipeline would, after the steps before it had `decided` these things.

    Gives the function without its dead code, and then any tasks or prologue.
    """
    c = Compilation(parse_function(text), geometry, target, verifies=True)
    c.check("the example")
    c.requirements = LaunchRequirements(c.function, geometry, (), 0)
    vars(c).update(decided)
    assert PASSES[name].when(c), "the pipeline would leave this pass out"
    PASSES[name].apply(c)
    made = [c.function, *(task.function for task in c.tasks), *filter(None, [c.prologue])]
    return list(map(remove_dead_code, made))


def assert_pass(name, before, after, *arguments, **decided):
    """As `assert_rewrites`, for whole functions and for a pass of the pipeline."""
    found = _anonymous(*run_pass(name, before, *arguments, **decided))
    assert found == _anonymous(*parse_module(after)), found
