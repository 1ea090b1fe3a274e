"""Masks, on CPUs that have no registers for them.

LLVM packs a vector of bits into bytes wherever it outlives its comparison, and unpacks it at each
use, which doubles the time of a short divergent loop. So a mask also has a wide form here, with 32
bits to a lane that are all ones or all zeros, and logic, branches and loops work on that.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from wootz.codegen.llvm import Emitter
from wootz.native.module import Constant, Instruction, LLVMFunction, LLVMModule, Value
from wootz.native.types import FLOAT, I1, I32, Float, Int, Vector, like


class MaskEmitter(Emitter):
    """`wide` has the wide form of each mask that was made from one. LLVM drops the unused form."""

    def __init__(self, module: LLVMModule, function: LLVMFunction, has_masks: bool) -> None:
        super().__init__(module, function)
        self.has_masks = has_masks
        self.wide: dict[Value, Value] = {}

    # The two forms

    def is_mask(self, value: Value) -> bool:
        return not self.has_masks and isinstance(value.type, Vector) and value.type.scalar == I1

    def is_born_wide(self, mask: Value | int) -> bool:
        """A comparison of bytes is best left as bytes."""
        if isinstance(mask, Instruction) and mask.opcode in ("icmp", "fcmp"):
            compared = mask.operands[0].type.scalar
            return isinstance(compared, Int | Float) and compared.bits >= 32
        return False

    def widened(self, mask: Value) -> Value:
        """The fence costs no instruction, and stops LLVM from narrowing the mask again."""
        if mask in self.wide:
            return self.wide[mask]
        lanes = self.cast("sext", mask, like(mask.type, I32))
        if isinstance(mask, Constant):
            return lanes
        floats = self.cast("bitcast", lanes, like(mask.type, FLOAT))
        return self.cast("bitcast", self.intrinsic("arithmetic.fence", floats), lanes.type)

    def narrowed(self, lanes: Value) -> Value:
        mask = self.compare("icmp", "slt", lanes, 0)
        self.wide[mask] = lanes
        return mask

    def all_widened(self, values: Sequence[Value]) -> list[Value]:
        return [self.widened(value) if self.is_mask(value) else value for value in values]

    def restored(self, values: Sequence[Value], models: Sequence[Value]) -> list[Value]:
        pairs = zip(values, models, strict=True)
        return [self.narrowed(value) if self.is_mask(model) else value for value, model in pairs]

    # Logic and control

    def binary(self, opcode: str, a: Value, b: Value | int, flags: str = "") -> Value:
        if not (self.is_mask(a) and any(map(self.is_born_wide, (a, b)))):
            return super().binary(opcode, a, b, flags)
        other = -b if isinstance(b, int) else self.widened(b)
        return self.narrowed(super().binary(opcode, self.widened(a), other))

    def select(self, condition: Value, a: Value, b: Value) -> Value:
        if not (self.is_mask(a) and any(map(self.is_born_wide, (condition, a, b)))):
            return super().select(condition, a, b)
        return self.narrowed(super().select(condition, self.widened(a), self.widened(b)))

    def reduce(self, name: str, vector: Value) -> Value:
        """A mask fills two registers, which are combined before their bits are tested."""
        if vector not in self.wide or count_of(vector) % 2:
            return super().reduce(name, vector)
        lanes, half = self.wide[vector], count_of(vector) // 2
        a, b = (self.shuffle(lanes, lanes, range(k, k + half)) for k in (0, half))
        return super().reduce(name, self.narrowed(self.binary(name, a, b)))

    def choose(
        self,
        condition: Value,
        then: Callable[[], Sequence[Value]],
        otherwise: Callable[[], Sequence[Value]] = tuple,
    ) -> list[Value]:
        models: list[Value] = []

        def arm(write: Callable[[], Sequence[Value]]) -> list[Value]:
            models[:] = write()
            return self.all_widened(models)

        merged = super().choose(condition, lambda: arm(then), lambda: arm(otherwise))
        return self.restored(merged, models)

    def repeat(
        self,
        initial: Sequence[Value],
        body: Callable[[Sequence[Value]], tuple[Value, Sequence[Value]]],
    ) -> Sequence[Value]:
        def iteration(carried: Sequence[Value]) -> tuple[Value, Sequence[Value]]:
            again, results = body(self.restored(carried, initial))
            return again, self.all_widened(results)

        return self.restored(super().repeat(self.all_widened(initial), iteration), initial)


def count_of(vector: Value) -> int:
    assert isinstance(vector.type, Vector)
    return vector.type.count
