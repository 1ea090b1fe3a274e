"""What the checker knows: for each rule, what breaking it does on an Apple GPU, and the hint.

The symptoms are those that the authors of Metal.jl, GPUCompiler.jl and metal-ir-pipeline met.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

from wootz.air.assembly import Argument, ParsedFunction, ParsedInstruction, Variable

# A "strict" breach is a warning that is given only on request.
Severity: TypeAlias = Literal["error", "warning", "strict"]


class Rule(NamedTuple):
    """Apple's compiler breaks a few rules, and its back end must take what it writes.

    So a breach has one severity in a module from Apple's compiler and another elsewhere.
    """

    name: str
    effect: str
    hint: str
    severity: Severity = "error"
    from_apple: Severity = "error"


class Breach(NamedTuple):
    """A place that breaks a rule."""

    rule: Rule
    function: ParsedFunction | None
    place: ParsedInstruction | ParsedFunction | Variable | Argument
    cause: str


Breaches: TypeAlias = Iterator[Breach]

_NO_PIPELINE = "the library loads, but creating a pipeline from it fails"
_HANG = "it can hang the GPU, even if no thread gets there"

WIDE_TYPE = Rule(
    "wide-type",
    f"Apple GPUs have no such type: {_NO_PIPELINE}",
    "compute in `float`, or in integers of at most 64 bits",
)

TRAP = Rule("trap", _HANG, "record the fault in a buffer and branch to the kernel's `ret`")
UNREACHABLE = Rule("unreachable", _HANG, "branch to the kernel's `ret` instead")
NO_RETURN = Rule(
    "noreturn", _HANG, "inline the function into the kernel, and branch to the kernel's `ret`"
)
UNENDED_TOKEN = Rule(
    "unended-token",
    "passes that pair the two calls, such as automatic differentiation, crash before the GPU "
    "sees the kernel",
    "end the token on every path, before each `ret`",
)

VECTOR_REDUCTION = Rule(
    "vector-reduction",
    "Apple's compiler crashes when the pipeline is created",
    "extract the lanes and combine them one by one, after the last optimisation",
)
LLVM_MATHS = Rule(
    "llvm-maths",
    f"Apple's compiler expects its own name for it: {_NO_PIPELINE}",
    "call the `air.*` function instead",
)
NAN_MINIMUM = Rule(
    "nan-minimum",
    f"Apple's compiler does not have it: {_NO_PIPELINE}",
    "call `air.fmin` or `air.fmax` on each lane, and handle NaN and signed zeros around it",
)
COPYSIGN = Rule(
    "copysign",
    f"Apple's compiler does not have it: {_NO_PIPELINE}",
    "move the sign with integer `and` and `or`",
)
BFLOAT_MATHS = Rule(
    "bfloat-maths",
    f"AIR has no `bfloat` form of it: {_NO_PIPELINE}",
    "extend to `float`, call the `f32` form and truncate",
)
OPTIMISER_INTRINSIC = Rule(
    "optimiser-intrinsic",
    "GPUCompiler.jl keeps it from Apple's compiler, though Apple's own output has some of these",
    "drop a hint; call `air.min` or `air.max` for an integer minimum or maximum",
    "strict",
    "strict",
)
LLVM_ATOMIC = Rule(
    "llvm-atomic",
    "Apple's compiler takes LLVM's atomics only sometimes, and aborts on a `fence`",
    "call `air.atomic.*` instead",
)
UNKNOWN_FUNCTION = Rule(
    "unknown-function",
    f"unless Apple defines it, {_NO_PIPELINE}",
    "define it in this module, or call an intrinsic that this version of AIR has",
    from_apple="warning",  # Apple knows more intrinsics than our table does.
)
SIGNATURE = Rule(
    "signature",
    f"the call does not match Apple's definition: {_NO_PIPELINE}",
    "declare and call it with the types that its name and the module's `air.version` give",
)
NOT_CONVERGENT = Rule(
    "not-convergent",
    "the optimiser may move it under a branch, so that threads miss each other",
    "give the declaration the attribute `convergent`",
)

PARAMETER = Rule(
    "parameter",
    f"Metal cannot bind the kernel's arguments: {_NO_PIPELINE}",
    "make each parameter a builtin or a pointer outside address space 0, with one node that "
    "says so",
)
BUFFER_SLOT = Rule(
    "buffer-slot",
    f"Metal has slots 0 to 30, with one buffer in each: {_NO_PIPELINE}",
    "number the slots apart, and pass further buffers as addresses in a struct",
)
WRITABLE_CONSTANT = Rule(
    "writable-constant",
    "Metal's validation refuses to bind inline bytes to a writable argument",
    "mark it `air.read`",
)
PLAIN_POINTERS = Rule(
    "plain-pointers",
    "Metal is not told of the memory behind those pointers; a kernel described so has hung the GPU",
    "describe it as `air.indirect_buffer` with an `air.indirect_argument` for each pointer, and "
    "make what they point at resident",
    "warning",
    "warning",
)

CONSTANT_SPACE = Rule(
    "constant-space",
    "Metal keeps constant data only in address space 2, so the kernel does not read this",
    "put it in `addrspace(2)`",
)
GROUP_INITIALIZER = Rule(
    "threadgroup-initializer",
    "threadgroup memory starts with whatever was there before",
    "make it `undef`, store the values in the kernel and follow them with a barrier",
    from_apple="strict",
)
LOST_SPACE = Rule(
    "lost-address-space",
    "address space 0 is each thread's own memory: dynamic indices give wrong data, and Metal's "
    "validator crashes",
    "keep the pointer in its own address space, and specialise callees for it",
)
CROSS_SPACE = Rule(
    "cross-space-cast",
    "the two spaces are different memories, so the result points at nothing",
    "keep the pointer in its own address space, or copy the data",
)
NULL_TEST = Rule(
    "null-test",
    "Apple's compiler gets the result of the comparison wrong",
    "select and compare in the pointer's own address space",
)
AGGREGATE_LOAD = Rule(
    "aggregate-load", "Apple's compiler crashes when the pipeline is created", "load each field"
)
BYTE_OFFSETS = Rule(
    "byte-offsets",
    "accesses through it vanish in a launch of exactly two threadgroups",
    "add the two offsets, and use one `getelementptr`",
    from_apple="strict",
)


def _doubt(name: str, hint: str) -> Rule:
    effect = "one other writer of AIR has seen Apple's compiler fail on this"
    return Rule(name, effect, hint, "warning", "strict")


STRUCT_PHI = _doubt("struct-phi", "use one phi for each field")
UNDEF_POINTER = _doubt("undef-pointer-phi", "use `null` in place of `undef`")
MANY_POINTERS = _doubt("many-pointer-phis", "carry offsets from one base in place of pointers")
WIDE_SHUFFLE = _doubt("wide-shuffle", "shuffle the value as `<2 x i32>`")
BIT_IN_MEMORY = _doubt("i1-in-memory", "keep it in memory as `i8`")
CONSTANT_EXPRESSION = _doubt("constant-expression", "compute it with instructions")
