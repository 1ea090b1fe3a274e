"""Every elementwise operation reaches every emitter, and folding never changes one's meaning."""

import itertools
import math
import random

import numpy as np
import pytest

import wootz as wz
from wootz.compiler import driver
from wootz.compiler.concurrency import compiling
from wootz.compiler.targets import Cpu, Cuda, Metal
from wootz.errors import InternalError
from wootz.ir import ops
from wootz.ir.analyses.intervals import Intervals
from wootz.ir.builder import Builder
from wootz.ir.core import Constant, Function, Geometry, Op, Region, Role, Value, constant
from wootz.ir.types import Pointer, Space
from wootz.runtime.cpu import host

TARGETS = {
    "cpu": Cpu(host.machine()),
    "ptx": Cuda(),
    "msl": Metal("msl"),
    "air": Metal("air"),
}
KINDS = [kind for kind in ops.KINDS.values() if kind.reference]


def arity(kind, dtype):
    """How many operands of `dtype` the operation takes, or 0 if none."""
    for count in (1, 2, 3):
        if kind.accepts(Op(kind, [Value(dtype)] * count, [kind.result([dtype])], {})):
            return count
    return 0


def applying(kinds, dtypes):
    """A kernel that stores what each of `kinds` makes of elements of each type that it takes."""
    arrays = {dtype: Value(Pointer(Space.DEVICE, dtype)) for dtype in dtypes}
    b, size = Builder(Region(arrays.values())), Value(wz.int64)
    i = b(ops.index, size, axis=0)
    for kind, dtype in itertools.product(kinds, dtypes):
        if count := arity(kind, dtype):
            result = b(kind, *(b(ops.load, arrays[dtype], b(ops.add, i, k)) for k in range(count)))
            b.effect(ops.store, arrays[result.type], i, result)
    function = Function("each", b.region)
    function.add_parameters(Role.GRID, [size])
    return function


def is_written(kinds, target):
    dtypes = (wz.bool, wz.int8, wz.uint32, wz.int64, wz.float16, wz.float32)
    try:
        with compiling():
            code, _ = driver.lower(applying(kinds, dtypes), Geometry(1), target, fastmath=False)
            return bool(target.binary(code))
    except (InternalError, LookupError):
        return False


@pytest.mark.parametrize("target", TARGETS)
def test_each_operation_is_lowered_or_handled(target):
    # The maths functions come from one library, whatever the target.
    kinds = [kind for kind in KINDS if target == "msl" or kind.name not in ops.MATHS]
    if not is_written(kinds, TARGETS[target]):
        pytest.fail(f"unhandled: {[k for k in kinds if not is_written([k], TARGETS[target])]}")


def random_expression(rng, dtype, leaves, depth):
    """A tree of tuples, each an operation and its operands."""
    if not depth or rng.random() < 0.2:
        return rng.choice(leaves)
    kinds = [k for k in KINDS if k.name not in ops.MATHS and k.result([dtype]) is dtype]
    # Which of two zeros these give is not settled.
    unsettled = (ops.minimum, ops.maximum) if dtype.is_float else ()
    kind = rng.choice([k for k in kinds if arity(k, dtype) and k not in unsettled])
    return kind, *(
        random_expression(rng, dtype, leaves, depth - 1) for _ in range(arity(kind, dtype))
    )


def built(b, tree):
    return b(tree[0], *(built(b, t) for t in tree[1:])) if isinstance(tree, tuple) else tree


def meaning(tree, given):
    """The NumPy scalar that a tree, or a value of the IR, stands for."""
    if isinstance(tree, Constant):
        return tree.type(tree.value)
    if isinstance(tree, Value) and not tree.op:
        return given[tree]
    kind, *operands = tree if isinstance(tree, tuple) else (tree.op.kind, *tree.op.operands)
    numbers = [meaning(operand, given) for operand in operands]
    with np.errstate(all="ignore"):
        return np.asarray(kind.reference(*numbers)).astype(numbers[0].dtype)[()]


@pytest.mark.parametrize("dtype", [wz.bool, wz.int8, wz.uint8, wz.float32], ids=str)
def test_folding_keeps_the_meaning(dtype):
    rng, x, y = random.Random(0), Value(dtype), Value(dtype)
    numbers = [0, 1, -1, 2, 127, -128, *[-0.0, 0.5, math.inf, math.nan] * dtype.is_float]
    leaves = [x, y] * 4 + [constant(dtype, number) for number in numbers]
    for _ in range(400):
        tree = random_expression(rng, dtype, leaves, 2)
        folded = built(Builder(Region()), tree)
        for _ in range(8):
            given = {value: dtype(rng.choice(numbers)) for value in (x, y)}
            found, expected = meaning(folded, given), meaning(tree, given)
            assert repr(found) == repr(expected), (tree, given)


@pytest.mark.parametrize("dtype", [wz.int8, wz.uint8], ids=str)
def test_an_interval_holds_every_result(dtype):
    rng, (least, most) = random.Random(0), dtype.limits
    ends = [n for n in (least, least + 1, -9, -1, 0, 1, 2, 7, 100, most) if n >= least]
    for kind in (kind for kind in KINDS if arity(kind, dtype) for _ in range(30)):
        b = Builder(Region([Value(dtype) for _ in range(arity(kind, dtype))]))
        spans = [sorted(rng.choices(ends, k=2)) for _ in b.region.arguments]
        if kind in (ops.wrap, ops.within, ops.shl, ops.shr):
            spans[1] = sorted(rng.choices(range(8), k=2))
        for value, (low, high) in zip(b.region.arguments, spans, strict=True):
            b.effect(ops.assume, value, low=low, high=high)
        result = b(kind, *b.region.arguments)
        low, high = Intervals(Function("f", b.region))[result]
        samples = [{*span, *(rng.randint(*span) for _ in range(3))} for span in spans]
        for numbers in itertools.product(*samples):
            given = dict(zip(b.region.arguments, map(dtype, numbers), strict=True))
            if numbers[-1] or kind not in (ops.floordiv, ops.mod):
                assert low <= int(meaning(result, given)) <= high, (kind, spans, numbers)
