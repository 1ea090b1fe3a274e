"""What is done to tiles before any target is considered."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from wootz.dtypes import int64
from wootz.integers import lowest_bit
from wootz.ir import ops, tiles
from wootz.ir.analyses.liveness import needed
from wootz.ir.core import Function, Op, Value, constant, literal
from wootz.ir.rewriter import Rewriter
from wootz.ir.types import dtype_of, shape_of
from wootz.passes.accesses.widen import WIDEST
from wootz.passes.ranges.polynomial import Divisibility, Polynomial
from wootz.passes.ranges.prover import Oracle


def specialise_windows(function: Function, oracle: Oracle, row_lengths: bool) -> Function:
    """Ask the launch how the arrays under tiles are laid out.

    Requires: the parameters that the oracle knows. Ensures: where a tile's array has a stride of 1,
    as a transposed one has, that is a constant. A parameter that places a tile loaded in a loop is
    assumed positive, if it is. With `row_lengths`, rows that end with a whole wide access are
    assumed to, if all do.
    """
    unknowns = {value: Polynomial.unknown(n) for n, value in enumerate(function.parameters)}
    specialiser, runs = _Specialiser(), dict[Value, int]()
    for op in function.body.walk():
        if op.kind in (tiles.load, tiles.store):
            extents = tiles.Window.of(op.operands).extents
            strides = [extent.stride for extent in extents]
            for stride in () if 1 in map(literal, strides) else filter(unknowns.get, strides):
                if oracle(unknowns[stride] - 1) and oracle(-unknowns[stride] + 1):
                    specialiser.values[stride] = constant(int64, 1)
            tile = (op.results or op.operands)[-1].type
            for (_, size, stride), length in zip(extents, shape_of(tile), strict=True):
                if size in unknowns and literal(specialiser.values.get(stride, stride)) == 1:
                    run = min(lowest_bit(length), WIDEST // dtype_of(tile).itemsize)
                    runs[size] = max(runs.get(size, 1), run)
    # One question for all, so that a kernel has two variants at most.
    terms = [((unknowns[size].last_unknown,), run) for size, run in runs.items() if run > 1]
    if row_lengths and terms and oracle(Divisibility(terms)):
        for size, run in runs.items():
            specialiser.facts[size]["multiple"] = run
    loops = (op for op in function.body.walk() if op.kind is ops.for_)
    for op in (op for loop in loops for op in loop.regions[0].ops if op.kind is tiles.load):
        _, offset, extents = tiles.Window.of(op.operands)
        placing = needed(function, [offset, *(v for e in extents for v in (e.size, e.stride))])
        for value, unknown in unknowns.items():
            if value in placing and value.type is int64 and oracle(unknown - 1):
                specialiser.facts[value]["low"] = 1
    return specialiser.function(function)


class _Specialiser(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.facts: defaultdict[Value, dict[str, int]] = defaultdict(dict)

    def bind(self, olds: Sequence[Value], news: Sequence[Value]) -> None:
        if olds is not news:  # The parameters stand for themselves, unless they are specialised.
            super().bind(olds, news)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.kind is not ops.assume:
            return super().rewrite(op)
        self.b.effect(ops.assume, *op.operands, **op.attributes | self.facts[op.operands[0]])
        return []


def fuse_accumulation(function: Function) -> Function:
    """Make `c + a @ b` one product, as an MMA takes it. Only the order of the sum changes.

    Requires: no dead code. Ensures: no `add` beside a `tile_dot` onto zeros is its only use.
    """
    return _Fuser(function).function(function)


class _Fuser(Rewriter):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.uses = Counter(function.body.uses())
        self.homes = {op: r for p in function.body.walk() for r in p.regions for op in r.ops}

    def rewrite(self, op: Op) -> Sequence[Value]:
        for term, other in (op.operands[::-1], op.operands) if op.kind is ops.add else ():
            factors = term.made_by(tiles.dot)
            is_alone = factors and self.uses[term] == 1 and literal(factors[2]) == 0
            if factors and term.op and is_alone and self.homes.get(term.op) is self.homes.get(op):
                return [self.b(tiles.dot, *self.all([*factors[:2], other]))]
        return super().rewrite(op)


def drop_barriers(function: Function) -> Function:
    """Requires: a block-level kernel, whose accesses are in order as it is. Ensures, in place: no
    `barrier`.
    """
    for region in function.body.nested():
        region.ops = [op for op in region.ops if op.kind is not ops.barrier]
    return function
