"""Every kind of operation, each defined once. `docs/ir.md` defines the corner cases.

Those on tiles are in `tiles.py`, those of matrix hardware in `mma.py`, and the requests for
derivatives in `derivatives.py`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wootz.dtypes import DType, bool_, int32, int64, uint32
from wootz.ir.core import Effect, Function, Op, OpKind, Value
from wootz.ir.types import Lanes, Pointer, Space, Type, is_integer, like, pointer_of, scalar_of

KINDS: dict[str, OpKind] = {}

FLOATS, INTEGERS, BITS, NUMBERS, ANY = "f", "iu", "biu", "iuf", "biuf"


def define(name: str, accepts: Callable[[Op], bool], **properties: Any) -> OpKind:
    KINDS[name] = OpKind(name, accepts, **properties)
    return KINDS[name]


def _types(values: Sequence[Value]) -> list[Type]:
    return [value.type for value in values]


def _holds(type: Type, kinds: str) -> bool:
    element = scalar_of(type)
    return isinstance(element, DType) and element.kind in kinds


def _signature(op: Op, operands: Sequence[Type], results: Sequence[Type]) -> bool:
    return _types(op.operands) == list(operands) and _types(op.results) == list(results)


def _first(types: Sequence[Type]) -> Type:
    return types[0]


def _truth(types: Sequence[Type]) -> Type:
    return like(types[0], bool_)


# Elementwise operations: all operands have one type, which may be lanes or a tile.


def _elementwise(
    name: str,
    arity: int,
    kinds: str,
    reference: Callable[..., Any],
    result: Callable[[Sequence[Type]], Type] = _first,
    *,
    commutes: bool = False,
) -> OpKind:
    def accepts(op: Op) -> bool:
        type = op.operands[0].type
        return _holds(type, kinds) and _signature(op, [type] * arity, [result([type])])

    meaning = {"reference": reference, "arity": arity, "takes": kinds}
    return define(name, accepts, result=result, elementwise=True, commutes=commutes, **meaning)


def _exact_fma(a: Any, b: Any, c: Any) -> Any:
    """a * b + c as a float64 that rounds to the operands' type as the exact result would."""
    from fractions import Fraction

    x, y, z = float(a), float(b), float(c)
    if not all(map(math.isfinite, (x, y, z))):
        return z if math.isfinite(x) and math.isfinite(y) else x * y + z
    exact = Fraction(x) * Fraction(y) + Fraction(z)
    try:
        nearest = float(exact) if exact else x * y + z
    except OverflowError:
        return math.inf if exact > 0 else -math.inf
    if (
        np.asarray(a).itemsize < 8
        and nearest != exact
        and not np.float64(nearest).view(np.int64) & 1
    ):
        return math.nextafter(nearest, math.inf if exact > nearest else -math.inf)
    return nearest


def _unsigned(a: Any) -> int:
    return int(a) % (1 << 8 * int(a.itemsize))


add = _elementwise("add", 2, NUMBERS, np.add, commutes=True)
sub = _elementwise("sub", 2, NUMBERS, np.subtract)
mul = _elementwise("mul", 2, NUMBERS, np.multiply, commutes=True)
div = _elementwise("div", 2, FLOATS, np.divide)
neg = _elementwise("neg", 1, NUMBERS, np.negative)
abs_ = _elementwise("abs", 1, NUMBERS, np.abs)
floordiv = _elementwise("floordiv", 2, NUMBERS, np.floor_divide)
mod = _elementwise("mod", 2, NUMBERS, np.remainder)
"""On these two, `natural` says that the dividend is not negative and the divisor is positive."""
minimum = _elementwise("minimum", 2, NUMBERS, np.minimum, commutes=True)
maximum = _elementwise("maximum", 2, NUMBERS, np.maximum, commutes=True)

and_ = _elementwise("and", 2, BITS, np.bitwise_and, commutes=True)
or_ = _elementwise("or", 2, BITS, np.bitwise_or, commutes=True)
xor = _elementwise("xor", 2, BITS, np.bitwise_xor, commutes=True)
not_ = _elementwise("not", 1, BITS, np.invert)
shl = _elementwise("shl", 2, INTEGERS, np.left_shift)
shr = _elementwise("shr", 2, INTEGERS, np.right_shift)
popcount = _elementwise("popcount", 1, INTEGERS, lambda a: _unsigned(a).bit_count())
clz = _elementwise("clz", 1, INTEGERS, lambda a: 8 * a.itemsize - _unsigned(a).bit_length())
ctz = _elementwise(
    "ctz", 1, INTEGERS, lambda a: (int(a) & -int(a)).bit_length() - 1 if a else 8 * a.itemsize
)

eq = _elementwise("eq", 2, ANY, np.equal, _truth, commutes=True)
ne = _elementwise("ne", 2, ANY, np.not_equal, _truth, commutes=True)
lt = _elementwise("lt", 2, NUMBERS, np.less, _truth)
le = _elementwise("le", 2, NUMBERS, np.less_equal, _truth)
COMPARISONS = (eq, ne, lt, le)

mul_high = define("mul_high", lambda op: _signature(op, [uint32] * 2, [uint32]), result=_first)
"""The upper half of the whole product."""

wrap = _elementwise("wrap", 2, "i", lambda i, n: i + n if i < 0 else i)
"""An index counted from the end if it is negative."""
within = _elementwise("within", 2, "i", lambda i, n: 0 <= i < n, _truth)
"""Whether 0 <= i < n, for an n that is not negative."""

fma = _elementwise("fma", 3, FLOATS, _exact_fma)
sqrt = _elementwise("sqrt", 1, FLOATS, np.sqrt)
floor = _elementwise("floor", 1, FLOATS, np.floor)
ceil = _elementwise("ceil", 1, FLOATS, np.ceil)
trunc = _elementwise("trunc", 1, FLOATS, np.trunc)
rint = _elementwise("rint", 1, FLOATS, np.rint)
copysign = _elementwise("copysign", 2, FLOATS, np.copysign)


# Maths functions. No target is asked for these: the library has each under the same name.

MATHS: dict[str, OpKind] = {}


def _maths(name: str, reference: Callable[..., Any], arity: int = 1) -> OpKind:
    MATHS[name] = _elementwise(name, arity, FLOATS, reference)
    return MATHS[name]


def _gamma(x: float) -> float:
    try:
        return math.gamma(x)
    except OverflowError:
        return math.copysign(math.inf, x)
    except ValueError:
        return math.copysign(math.inf, x) if x == 0 else math.nan


def _lgamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (OverflowError, ValueError):
        return math.inf


def _remainder(x: float, y: float) -> float:
    return math.nan if math.isinf(x) or y == 0 else math.remainder(x, y)


exp, exp2, expm1 = _maths("exp", np.exp), _maths("exp2", np.exp2), _maths("expm1", np.expm1)
log, log2, log10 = _maths("log", np.log), _maths("log2", np.log2), _maths("log10", np.log10)
log1p = _maths("log1p", np.log1p)
sin, cos, tan = _maths("sin", np.sin), _maths("cos", np.cos), _maths("tan", np.tan)
asin, acos, atan = _maths("asin", np.asin), _maths("acos", np.acos), _maths("atan", np.atan)
sinh, cosh, tanh = _maths("sinh", np.sinh), _maths("cosh", np.cosh), _maths("tanh", np.tanh)
asinh, acosh = _maths("asinh", np.asinh), _maths("acosh", np.acosh)
atanh = _maths("atanh", np.atanh)
cbrt, rsqrt = _maths("cbrt", np.cbrt), _maths("rsqrt", lambda x: np.reciprocal(np.sqrt(x)))
erf, erfc = _maths("erf", math.erf), _maths("erfc", math.erfc)
gamma, lgamma = _maths("gamma", _gamma), _maths("lgamma", _lgamma)
pow_, atan2 = _maths("pow", np.pow, 2), _maths("atan2", np.atan2, 2)
hypot, logaddexp = _maths("hypot", np.hypot, 2), _maths("logaddexp", np.logaddexp, 2)
fmod, remainder = _maths("fmod", np.fmod, 2), _maths("remainder", _remainder, 2)
nextafter = _maths("nextafter", np.nextafter, 2)


# Choosing and converting


def _selects(op: Op) -> bool:
    condition, type = op.operands[0].type, op.result.type
    return condition in (bool_, like(type, bool_)) and _signature(
        op, [condition, type, type], [type]
    )


def _converts(op: Op) -> bool:
    (source,) = _types(op.operands)
    target = op.result.type
    return (
        _holds(source, ANY) and _holds(target, ANY) and like(source, bool_) == like(target, bool_)
    )


def _bitcasts(op: Op) -> bool:
    source, target = scalar_of(op.operands[0].type), scalar_of(op.result.type)
    return (
        _converts(op)
        and isinstance(source, DType)
        and isinstance(target, DType)
        and source.bits == target.bits
        and bool_ not in (source, target)
    )


select = define("select", _selects, result=lambda types: types[1], elementwise=True)
convert = define("convert", _converts, elementwise=True)
bitcast = define("bitcast", _bitcasts, elementwise=True)
fit = define("fit", lambda op: op.operands[0].type is int64 and is_integer(op.result.type))
"""`convert`, with a fault at `site` if the value changes; but nothing if the result is unused."""

REDUCERS = {kind.name: kind for kind in (add, mul, minimum, maximum, and_, or_, xor)}
"""What the attribute `operator` of a reduction or scan may name."""


def _reduces(op: Op) -> bool:
    type = op.result.type
    return op.attributes["operator"] in REDUCERS and all(t == type for t in _types(op.operands))


reduce = define("reduce", _reduces, result=_first)
"""The components of one thread's small vector, combined from the left by `operator`."""


# Control. A loop's region yields whether to go round again, and then the values that it carries.


def _branches(op: Op) -> bool:
    return (
        _types(op.operands) == [bool_]
        and len(op.regions) == 2
        and all(not r.arguments and _types(r.results) == _types(op.results) for r in op.regions)
    )


def _carries(op: Op, bounds: Sequence[Type], counter: Sequence[Type]) -> bool:
    (body,), carried = op.regions, _types(op.results)
    return (
        _types(op.operands) == [*bounds, *carried]
        and _types(body.arguments) == [*counter, *carried]
        and _types(body.results) == [bool_, *carried]
    )


def _counts(op: Op) -> bool:
    type = op.operands[0].type
    return type in (int32, int64) and _carries(op, [type] * 3, [type])


if_ = define("if", _branches)
loop = define("loop", lambda op: _carries(op, [], []))
"""Runs its region at least once."""
for_ = define("for", _counts)
"""Runs its region for each value of `range(start, stop, step)`; the step is not zero.

`sign` is that of the step if it is known, and `bounded` says that stop + step does not wrap.
"""
LOOPS = (loop, for_)


def _calls(op: Op) -> bool:
    callee: Function = op.attributes["callee"]
    return _signature(op, _types(callee.parameters), _types(callee.body.results))


call = define("call", _calls)
"""The one result of the pure function `callee`. It is inlined unless it is `outlined`.

A `variant` is the same function on lanes, which a back end may call instead.
"""


def arms(value: Value) -> list[Value]:
    """What the result of an `if` or `select` is if the condition holds, and what it is if not."""
    op = value.op
    assert op
    return [arm.results[op.results.index(value)] for arm in op.regions] or op.operands[1:]


def merged(op: Op) -> list[tuple[Value, Value, Value]]:
    """For each result of an `if`: that result, and what each arm yields for it."""
    then, otherwise = op.regions
    return list(zip(op.results, then.results, otherwise.results, strict=True))


def carried(op: Op) -> list[tuple[Value, Value, Value, Value]]:
    """For each value that a loop carries: what enters, its argument, its yield and its result."""
    (body,), count = op.regions, len(op.results)
    columns = (op.operands, body.arguments, body.results)
    return list(
        zip(*(values[len(values) - count :] for values in columns), op.results, strict=True)
    )


def sources(op: Op) -> dict[Value, list[Value]]:
    """For each value that a branch or loop defines, but its counter: those that it may equal."""
    if op.kind is if_:
        return {result: yields for result, *yields in merged(op)}
    return {
        value: [initial, following]
        for initial, argument, following, result in (carried(op) if op.kind in LOOPS else ())
        for value in (argument, result)
    }


# Facts and faults


def _no_result(op: Op) -> bool:
    return not op.results


assume = define(
    "assume", lambda op: len(op.operands) == 1 and not op.results, effects=Effect.WRITES
)
"""What the launch guarantees of a parameter, or of a thread's position.

An integer lies in `low`..`high` and is a multiple of `multiple`. A pointer is aligned to
`multiple` elements, and with `small` every index used on it fits in 32 bits.
"""
check = define(
    "check",
    lambda op: op.operands[0].type is bool_ and not op.results,
    effects=Effect.WRITES | Effect.FAULTS,
)
"""Unless the first operand holds, the thread faults at `site`; the others fill in its message."""
report = define("report", _no_result, effects=Effect.WRITES)
"""Tells the host of `site`, with the operands: as the one `fault`, or as a printed line."""
has_faulted = define(
    "has_faulted",
    lambda op: _signature(op, [], [bool_]),
    result=lambda _: bool_,
    effects=Effect.READS,
)
"""Whether any thread of this kernel has reported a fault so far."""


# Memory. An index counts elements and may be negative.


def _element(types: Sequence[Type]) -> Type:
    return pointer_of(types[0]).element


def _addresses(op: Op, count: int, *, gives: bool, spaces: Sequence[Space] = tuple(Space)) -> bool:
    pointer, index, *_ = _types(op.operands)
    return (
        isinstance(pointer, Pointer)
        and pointer.space in spaces
        and index in (int32, int64)
        and _signature(op, [pointer, index, *[pointer.element] * count], [pointer.element] * gives)
    )


def _allocates(op: Op, *spaces: Space) -> bool:
    type = op.result.type
    return not op.operands and isinstance(type, Pointer) and type.space in spaces


def _aliases(op: Op) -> bool:
    source, target = scalar_of(op.operands[0].type), scalar_of(op.result.type)
    is_alike = (
        isinstance(source, Pointer) and isinstance(target, Pointer) and source[0] is target[0]
    )
    return is_alike and _types(op.operands[1:]) in ([], [int64])


ATOMIC_COMBINERS = {"add": add, "min": minimum, "max": maximum, "and": and_, "or": or_, "xor": xor}
ATOMIC_OPERANDS = {
    **dict.fromkeys((*ATOMIC_COMBINERS, "exchange", "store"), 1),
    "load": 0,
    "compare_exchange": 2,
}


def _is_atomic(op: Op) -> bool:
    count = ATOMIC_OPERANDS[op.attributes["operator"]]
    gives = op.attributes["operator"] != "store"
    return _addresses(op, count, gives=gives, spaces=(Space.DEVICE, Space.GROUP))


_WRITABLE = (Space.DEVICE, Space.GROUP, Space.THREAD)

load = define(
    "load", lambda op: _addresses(op, 0, gives=True), result=_element, effects=Effect.READS
)
store = define(
    "store", lambda op: _addresses(op, 1, gives=False, spaces=_WRITABLE), effects=Effect.WRITES
)
allocate = define(
    "allocate", lambda op: _allocates(op, Space.THREAD, Space.GROUP), effects=Effect.ALLOCATES
)
"""`count` elements that hold anything, and last as long as the kernel."""
scratch = define("scratch", lambda op: _allocates(op, Space.DEVICE), effects=Effect.ALLOCATES)
"""As `allocate`, on the CPU, where one pointer may then stand for either this or an array."""
prefetch = define("prefetch", lambda op: _addresses(op, 0, gives=False), effects=Effect.WRITES)
"""A hint that an element will soon be wanted in the cache of some `level`. It need not exist."""
opaque = define("opaque", lambda op: _types(op.operands) == [op.result.type], result=_first)
"""An integer as it is, but that LLVM can tell nothing of it."""
likely = define("likely", lambda op: _signature(op, [bool_], [bool_]), result=_first)
"""A condition as it is, with a hint to the CPU's back end that it holds."""
coherent = define("coherent", lambda op: _signature(op, [bool_], [bool_]), result=_first)
"""Whether a condition holds in all the threads that are run as the lanes of one vector."""
no_unroll = define("no_unroll", lambda op: not (op.operands or op.results), effects=Effect.WRITES)
"""A hint, first in a loop on NVIDIA, that it is too short to be worth unrolling."""
copy = define(
    "copy",
    lambda op: len({pointer_of(pointer.type).element for pointer in op.operands[:4:2]}) == 1,
    effects=Effect.READS | Effect.WRITES,
)
"""To a pointer and index, from another pair, so many consecutive elements. They do not overlap."""
table = define("table", lambda op: _allocates(op, Space.CONSTANT))
"""The bytes `data` as read-only memory."""
alias = define("alias", _aliases)
"""The memory `offset` bytes on, and as many more as a second operand may say, as another element
type. The address space cannot change."""
may_overlap = define(
    "may_overlap", lambda op: _types(op.results) == [bool_], result=lambda _: bool_
)
"""False only if two pointers are into different arrays. It is decided for the whole launch."""
atomic = define("atomic", _is_atomic, effects=Effect.READS | Effect.WRITES)
"""A relaxed atomic `operator`, which gives the old value."""
fence = define("fence", _no_result, effects=Effect.WRITES)


# The thread's place in the launch, each below its operand; and the threads around it


def _is_position(op: Op) -> bool:
    return op.result.type in (int32, int64) and _types(op.operands) == [op.result.type]


index = define("index", _is_position, result=_first)
"""The thread's position along `axis` of the grid."""
group_index = define("group_index", _is_position, result=_first)
"""The group's position along `axis`."""
thread_index = define("thread_index", _is_position, result=_first)
"""The thread's flat number in its group."""
launched_group = define("launched_group", lambda op: op.result.type in (int32, int64))
"""The group's number in the flat launch that a GPU really makes."""
launched_thread = define("launched_thread", lambda op: op.result.type is int32)
"""The thread's number in that launch."""

_GROUP = Effect.WRITES | Effect.SYNCHRONISES
_SIMD = Effect.CONVERGES


def _shuffles(op: Op) -> bool:
    return _signature(op, [op.result.type, int32], [op.result.type])


barrier = define("barrier", _no_result, effects=_GROUP)
"""It need not order `device` or `group` memory if the attribute of that name is false."""
group_reduce = define("group_reduce", _reduces, result=_first, effects=_GROUP)
group_scan = define("group_scan", _reduces, result=_first, effects=_GROUP)
group_broadcast = define("group_broadcast", _shuffles, result=_first, effects=_GROUP)

simd_barrier = define("simd_barrier", _no_result, effects=_SIMD | Effect.WRITES)
simd_reduce = define("simd_reduce", _reduces, result=_first, effects=_SIMD)
simd_scan = define("simd_scan", _reduces, result=_first, effects=_SIMD)
simd_shuffle = define("simd_shuffle", _shuffles, result=_first, effects=_SIMD)
"""The value of the lane that the second operand names, from 0 to 31. With a `pattern`, "xor", "up"
or "down", that operand is a distance from the thread's own lane."""
simd_ballot = define(
    "simd_ballot",
    lambda op: _signature(op, [bool_], [uint32]),
    result=lambda _: uint32,
    effects=_SIMD,
)


def _names_members(op: Op) -> bool:
    return op.operands[0].type is uint32


warp_barrier = define("warp_barrier", _names_members, effects=_SIMD | Effect.WRITES)
warp_shuffle = define(
    "warp_shuffle", _names_members, result=lambda types: types[1], effects=_SIMD | Effect.WRITES
)
warp_ballot = define("warp_ballot", _names_members, result=_first, effects=_SIMD | Effect.WRITES)
"""The warp operations are the SIMD-group's, after a first operand with a bit for each lane."""


# Host functions


def _gives(type: Type) -> Callable[[Op], bool]:
    return lambda op: _types(op.results) == [type]


def _takes_scope(op: Op) -> bool:
    return not op.results and op.operands[0].made_by(acquire) is not None


batch = define("batch", lambda op: _signature(op, [int64], []), effects=Effect.WRITES)
"""Opens the body of a `for` whose iterations may run in parallel. The operand is the fewest that
a worker may get, or 0 to leave that open; `axis` numbers the loops over one shape."""
worker = define("worker", _gives(int64), effects=Effect.READS)
workers = define("workers", _gives(int64))
parallel = define("parallel", _gives(int64), effects=Effect.READS | Effect.WRITES)
"""Takes the activation, a number of chunks and the parameters of `task`; 1 means out of memory."""
release_gil = define("release_gil", _no_result, effects=Effect.WRITES)
"""Releases the GIL for the rest of the call."""
volatile_load = define(
    "volatile_load", lambda op: _addresses(op, 0, gives=True), result=_element, effects=Effect.READS
)
"""A load of what another thread may be writing."""
safepoint = define("safepoint", lambda op: _signature(op, [int64], []), effects=Effect.WRITES)
"""Counts so many operations as done, on the CPU. Now and then it polls for signals, and if their
handlers have raised, the function frees what it holds and ends there."""
specialise_on = define("specialise_on", lambda op: _signature(op, [bool_], [bool_]), result=_first)
"""Its operand, which is worth a variant of the code for each value if the arguments decide it."""
address = define(
    "address", lambda op: scalar_of(op.result.type) is int64, result=lambda t: like(t[0], int64)
)
service = define(
    "service", lambda op: "name" in op.attributes, effects=Effect.READS | Effect.WRITES
)
"""Calls the CPU runtime's routine of that `name`, which takes and gives integers or pointers.

One that stands before every safepoint may name another to `undo` it, if the function is stopped.
"""
lend = define(
    "lend",
    lambda op: isinstance(op.operands[0].type, Pointer) and op.result.type is int64,
    effects=Effect.READS | Effect.WRITES,
)
"""The address of an element, for a `library` call that reads its array, or `writes` it."""
library = define("library", _gives(int64), effects=Effect.READS | Effect.WRITES)
"""Calls the array library with the integers that `native/library_calls.py` describes."""
heap = define(
    "heap", lambda op: pointer_of(op.result.type).space is Space.DEVICE, effects=Effect.ALLOCATES
)
"""That many elements, which may be `zeroed`, or null. A second operand, added later, is the scope
that owns them."""
acquire = define("acquire", lambda op: _allocates(op, Space.THREAD), effects=Effect.WRITES)
"""A new scope, which every path must `release` exactly once."""
collect = define("collect", _takes_scope, effects=Effect.WRITES)
"""Frees all that a scope holds, but for what the other operands point to."""
release = define("release", _takes_scope, effects=Effect.WRITES)
"""Ends a scope. The second operand inherits what it holds."""


# Lanes. A mask has a bool for each lane; a lane that is off touches no memory and loads anything.


def _lanes(type: Type) -> Lanes:
    assert isinstance(type, Lanes), f"{type} is not lanes"
    return type


def _accesses_lanes(op: Op, *, scattered: bool) -> bool:
    pointer, position, mask, *stored = _types(op.operands)
    (value,) = stored or _types(op.results)
    return (
        mask == Lanes(bool_, _lanes(value).width)
        and pointer_of(pointer).element == scalar_of(value)
        and is_integer(scalar_of(position))
        and scattered == any(isinstance(type, Lanes) for type in (pointer, position))
    )


def _one_lane(types: Sequence[Type]) -> Type:
    return _lanes(types[0]).element


splat = define("splat", lambda op: _types(op.operands) == [_lanes(op.result.type).element])
lane_numbers = define("lane_numbers", lambda op: is_integer(_lanes(op.result.type).element))
extract = define(
    "extract", lambda op: op.operands[1].type is int32 and len(op.operands) == 2, result=_one_lane
)
insert = define(
    "insert",
    lambda op: _signature(op, [t := op.result.type, int32, _lanes(t).element], [t]),
    result=_first,
)
permute = define(
    "permute", lambda op: _signature(op, [t := op.result.type, like(t, int32)], [t]), result=_first
)
"""For each lane, the value of the lane that the second operand names."""
shuffle = define(
    "shuffle",
    lambda op: _signature(
        op, [t := op.operands[0].type, t], [Lanes(_lanes(t).element, len(op.attributes["lanes"]))]
    ),
)
"""Those of the lanes of two vectors, numbered on from the first's, that `lanes` names."""
reduce_lanes = define(
    "reduce_lanes", lambda op: op.attributes["operator"] in REDUCERS, result=_one_lane
)
"""All the lanes combined by `operator`, in any order."""
mask_bits = define(
    "mask_bits", lambda op: _holds(op.operands[0].type, "b"), result=lambda _: uint32
)
load_lanes = define(
    "load_lanes", lambda op: _accesses_lanes(op, scattered=False), effects=Effect.READS
)
store_lanes = define(
    "store_lanes", lambda op: _accesses_lanes(op, scattered=False), effects=Effect.WRITES
)
"""These two take consecutive elements from one whose address is a multiple of `align` elements."""
add_lanes = define(
    "add_lanes",
    lambda op: pointer_of(op.operands[0].type).element == _lanes(op.operands[2].type).element,
    effects=Effect.READS | Effect.WRITES,
)
"""Adds lanes atomically to consecutive elements, whose address is a multiple of their size."""
atomic_lanes = define(
    "atomic_lanes",
    lambda op: pointer_of(op.operands[0].type).element == _lanes(op.operands[3].type).element,
    effects=Effect.READS | Effect.WRITES,
)
"""An `atomic` with no result in each lane that is on. Its operands are a store's on lanes."""
gather = define("gather", lambda op: _accesses_lanes(op, scattered=True), effects=Effect.READS)
scatter = define("scatter", lambda op: _accesses_lanes(op, scattered=True), effects=Effect.WRITES)
