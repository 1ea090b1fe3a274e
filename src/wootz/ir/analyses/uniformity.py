"""How each value differs between the threads of a group, or of one vector of lanes.

A value's stride is the amount by which it grows from one thread to the next: 0 if it is
uniform, and `None`, varying, unless proved otherwise. Strides hold among the threads that reach
the definition together. After Karrenberg and Hack, "Whole-Function Vectorization" (2011).
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

from wootz.ir import ops
from wootz.ir.analyses.liveness import controls
from wootz.ir.core import Effect, Op, OpKind, Region, Value, is_undefined, literal
from wootz.ir.types import Space, dtype_of, is_integer, pointer_of

Stride = int | None

_POSITIONS = (ops.index, ops.thread_index)
_MAX_STRIDE = 1 << 16


class Uniformity:
    """`position` gives the stride of an `index` or `thread_index` operation.

    With `width`, the threads compared are that many consecutive ones, and `thread_index` starts
    from a multiple of it. Without, they are a whole group. What is defined outside `body` is
    uniform, unless it is `given` another stride.
    """

    def __init__(
        self,
        body: Region,
        position: Callable[[Op], Stride],
        width: int | None = None,
        given: Mapping[Value, Stride] | None = None,
    ) -> None:
        self._position = position
        self._width = width
        self._strides: dict[Value, Stride] = dict(given or {})
        self._aligned: set[Value] = set()
        self._usual: dict[Value, Stride] = {}
        self._visit(body)

    @classmethod
    def across_group(cls, body: Region) -> Uniformity:
        return cls(body, lambda op: None)

    @classmethod
    def across_threads(cls, body: Region, width: int) -> Uniformity:
        return cls(body, lambda op: 1 if op.kind is ops.thread_index else None, width)

    @classmethod
    def along_last_axis(cls, body: Region, rank: int, width: int = 1) -> Uniformity:
        return cls(body, lambda op: int(op.attributes.get("axis", rank - 1) == rank - 1), width)

    def __getitem__(self, value: Value) -> Stride:
        return self._strides.get(value, 0)

    def is_uniform(self, *values: Value) -> bool:
        return all(self[value] == 0 for value in values)

    def diverges(self, op: Op) -> bool:
        """Whether threads may take different ways through a branch or loop."""
        return not self.is_uniform(*controls(op))

    def usual(self, value: Value) -> Stride:
        """A guess at the stride in most vectors: those that meet no edge, clamp or wrap."""
        if self[value] is not None or not value.op:
            return self[value]
        if value not in self._usual:
            self._usual[value] = self._guess(value, value.op)
        return self._usual[value]

    def _guess(self, value: Value, op: Op) -> Stride:
        kind = op.kind
        if kind in (ops.if_, ops.select, ops.minimum, ops.maximum):
            arms = ops.arms(value) if op.regions else op.operands[-2:]
            choices = {self.usual(arm) for arm in arms}
            return 1 if 1 in choices else 0 if choices == {0} else None
        if not (kind.elementwise and is_integer(value.type)):
            return None
        guesses = [self.usual(operand) for operand in op.operands]
        strides = [stride for stride in guesses if stride is not None]
        if len(strides) < len(guesses) or not any(strides):
            return 0 if strides == guesses else None
        period = literal(op.operands[-1])
        is_long = strides[-1] == 0 and (period is None or period > (self._width or 0))
        if kind is ops.convert or (kind in (ops.mod, ops.and_) and is_long):
            return strides[0]
        if kind is ops.floordiv or kind is ops.shr:
            return 0
        return _combined(op, strides)

    def _visit(self, region: Region) -> None:
        for op in region.ops:
            if op.kind is ops.if_:
                self._branch(op)
            elif op.regions:
                self._loop(op)
            elif len(op.results) > 1:  # Each lane gets its own part of what an MMA gives.
                self._strides.update(dict.fromkeys(op.results))
            elif op.results:
                self._aligned.discard(op.result)
                self._strides[op.result] = self._stride(op)

    def _merged(self, values: Iterable[Value]) -> Stride:
        strides = {self[value] for value in values if not is_undefined(value)}
        return None if len(strides) > 1 else strides.pop() if strides else 0

    def _branch(self, op: Op) -> None:
        for region in op.regions:
            self._visit(region)
        diverges = self.diverges(op)
        for result, a, b in ops.merged(op):
            blended = diverges and a is not b and not (is_undefined(a) or is_undefined(b))
            self._strides[result] = None if blended else self._merged((a, b))

    def _loop(self, op: Op) -> None:
        (body,), carried = op.regions, ops.carried(op)
        if op.kind is ops.for_:
            self._strides[body.arguments[0]] = (
                self[op.operands[0]] if self[op.operands[2]] == 0 else None
            )
        for initial, argument, _, _ in carried:
            known = self._strides.setdefault(argument, self[initial])
            self._strides[argument] = (
                known if is_undefined(initial) or known == self[initial] else None
            )
        while True:
            self._visit(body)
            changed = [
                argument
                for _, argument, following, _ in carried
                if self[argument] is not None and self._merged((argument, following)) is None
            ]
            if not changed:
                break
            self._strides.update(dict.fromkeys(changed))
        diverges = self.diverges(op)
        for _, argument, _, result in carried:
            self._strides[result] = None if diverges else self[argument]

    def _stride(self, op: Op) -> Stride:
        kind, operands = op.kind, op.operands
        if kind in _POSITIONS:
            if kind is ops.thread_index and self._width:
                self._aligned.add(op.result)
            return self._position(op)
        if kind is ops.coherent:
            return 0
        if kind is ops.load and pointer_of(operands[0].type).space is Space.THREAD:
            return None
        if kind in (ops.group_reduce, ops.group_broadcast):
            return 0
        if kind.effects & (Effect.CONVERGES | Effect.WRITES):
            is_shared = kind in (ops.simd_reduce, ops.simd_ballot)
            is_shared |= kind is ops.simd_shuffle and self[operands[1]] == 0 and not op.attributes
            return 0 if is_shared and self._width else None
        strides = [self[operand] for operand in operands]
        if None in strides:
            return None
        if not any(strides):
            return 0
        stride = (
            self._linear(op, [stride or 0 for stride in strides])
            if is_integer(op.result.type)
            else None
        )
        return stride if stride is not None and abs(stride) < _MAX_STRIDE else None

    def _linear(self, op: Op, strides: list[int]) -> Stride:
        kind, source, known = op.kind, op.operands[0], literal(op.operands[-1])
        if source in self._aligned and self._width:
            is_wide = dtype_of(op.result.type).bits >= 32
            period = _period(kind, known)
            keeps_lanes = period > 0 and period % self._width == 0
            if (kind in (ops.and_, ops.mod) and keeps_lanes) or (kind is ops.convert and is_wide):
                self._aligned.add(op.result)
                return 1
            if keeps_lanes:
                return 0
        return _combined(op, strides)


def _period(kind: OpKind, known: int | None) -> int:
    """The divisor that an operation with the constant `known` amounts to, or else 0."""
    if known is None:
        return 0
    if kind is ops.shr:
        return 1 << known if 0 <= known < 31 else 0
    return known + 1 if kind is ops.and_ else known if kind in (ops.floordiv, ops.mod) else 0


def _combined(op: Op, strides: list[int]) -> Stride:
    """Integers wrap, so these hold modulo their width. Hence widening loses the stride."""
    known, bits = literal(op.operands[-1]), dtype_of(op.result.type).bits
    match op.kind:
        case ops.add:
            return strides[0] + strides[1]
        case ops.sub:
            return strides[0] - strides[1]
        case ops.neg:
            return -strides[0]
        case ops.mul if known is not None:
            return int(strides[0] * known)
        case ops.shl if known in range(bits):
            return int(strides[0] << known)
        case ops.select if strides[1] == strides[2]:
            return strides[1]
        case ops.convert if 32 <= bits <= dtype_of(op.operands[0].type).bits:
            return strides[0]
    return None
