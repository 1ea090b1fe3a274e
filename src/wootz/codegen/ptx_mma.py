"""The PTX of NVIDIA's tensor cores and copy engines, which LLVM takes as inline assembly."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

from wootz.codegen.llvm import Emitter
from wootz.ir import core
from wootz.ir.core import Op
from wootz.ir.mma import MatrixDescriptor
from wootz.native import types as ll
from wootz.native.module import Constant, InlineAssembly, Value
from wootz.native.ptx import TensorMap
from wootz.native.types import FLOAT, I1, I16, I32, VOID

_ELEMENTS = {"float16": "f16", "bfloat16": "bf16"}
_SWIZZLES = {128: 1, 64: 2, 32: 3}
"""A matrix descriptor's code for each width of panel."""


def registers(numbers: Iterable[int]) -> str:
    return "{" + ", ".join(f"${n}" for n in numbers) + "}"


def _descriptor(register: str, matrix: MatrixDescriptor, step: int, start: int) -> str:
    """The address, the step between panels and that between eight rows, all in 16 bytes."""
    low = (matrix.steps[step] >> 4) + ((matrix.panel >> 4 if matrix.transposed else 1) << 16)
    high = 8 * matrix.width >> 4 | _SWIZZLES[matrix.width] << 30
    return f"add.s32 low, ${start}, {low}; mov.b64 {register}, {{low, {high:#x}}};"


def _once(text: str) -> str:
    """`text` in one lane of the warp."""
    return f"{{ .reg .pred chosen; elect.sync _|chosen, -1; @chosen {text} }}"


def _constraint(type: ll.Type) -> str:
    return {FLOAT: "f", I1: "b", I16: "h", I32: "r"}.get(type, "l")


class MmaEmitter(Emitter):
    maps: dict[TensorMap, Value]

    def assembly(
        self,
        text: str,
        *inputs: Value,
        results: Sequence[ll.Type] = (),
        updated: Sequence[Value] = (),
    ) -> list[Value]:
        """`text` numbers first what it gives or has `updated` in place, and then its `inputs`."""
        types = [*results, *(value.type for value in updated)]
        constraints = [
            *(f"={'&' * bool(results)}{_constraint(type)}" for type in types),
            *(_constraint(value.type) for value in inputs),
            *map(str, range(len(updated))),
            "~{memory}",
        ]
        given = (*inputs, *updated)
        result = ll.Struct(tuple(types)) if len(types) > 1 else next(iter(types), VOID)
        signature = ll.FunctionType(result, tuple(value.type for value in given))
        code = InlineAssembly(signature, text, ",".join(constraints), has_effects=True)
        found = self.call(code, *given)
        return [found] if len(types) == 1 else [self.field(found, n) for n in range(len(types))]

    def shared(self, pointer: Value, index: Value) -> Value:
        """An address in group memory, which has 32 bits."""
        assert isinstance(pointer.type, ll.Pointer) and isinstance(
            pointer.type.pointee, ll.Int | ll.Float
        )
        offset = self.binary("mul", index, pointer.type.pointee.bits // 8)
        return self.binary("add", self.cast("ptrtoint", pointer, I32), offset)

    # Products

    def emit_pair(self, op: Op, low: Value, high: Value) -> Value:
        both = self.with_lane(self.with_lane(Constant(ll.Vector(I16, 2), None), 0, low), 1, high)
        return self.cast("bitcast", both, I32)

    def emit_ldmatrix(self, op: Op, pointer: Value, index: Value) -> list[Value]:
        turn = ".trans" * op.attributes["transposed"]
        text = f"ldmatrix.sync.aligned.m8n8.x4{turn}.shared.b16 {registers(range(4))}, [$4];"
        return self.assembly(text, self.shared(pointer, index), results=[I32] * 4)

    def emit_warp_mma(self, op: Op, *operands: Value) -> list[Value]:
        element = _ELEMENTS[op.attributes["element"]]
        total, a, b = (registers(range(*ends)) for ends in itertools.pairwise((0, 4, 8, 10)))
        name = f"mma.sync.aligned.m16n8k16.row.col.f32.{element}.{element}.f32"
        return self.assembly(
            f"{name} {total}, {a}, {b}, {total};", *operands[:6], updated=operands[6:]
        )

    def emit_warpgroup_mma(self, op: Op, *operands: Value) -> list[Value]:
        """One piece of assembly, so that no write of a register can drift in after its fence."""
        count, element = len(op.results), _ELEMENTS[op.attributes["element"]]
        right = MatrixDescriptor(*op.attributes["right"])
        left = op.attributes["left"] and MatrixDescriptor(*op.attributes["left"])
        inputs = [self.start_of(*operands[:2])]
        inputs += [self.start_of(*operands[2:4])] if left else operands[2:-count]
        starts_afresh = all(core.literal(total) == 0 for total in op.operands[-count:])
        name = f"wgmma.mma_async.sync.aligned.m64n{2 * count}k16.f32.{element}.{element}"
        lines = ["{", ".reg .b64 a, b;", ".reg .b32 low;", "wgmma.fence.sync.aligned;"]
        for n in range(len(right.steps)):
            lines.append(_descriptor("b", right, n, count))
            lines += [_descriptor("a", left, n, count + 1)] if left else []
            a = "a" if left else registers(range(count + 1 + 4 * n, count + 5 + 4 * n))
            turns = ", ".join(str(int(matrix.transposed)) for matrix in (left, right) if matrix)
            keeps = int(bool(n) or not starts_afresh)
            lines.append(f"{name} {registers(range(count))}, {a}, b, {keeps}, 1, 1, {turns};")
        text = "\n\t".join([*lines, "wgmma.commit_group.sync.aligned;", "}"])
        if starts_afresh:
            return self.assembly(text, *inputs, results=[FLOAT] * count)
        return self.assembly(text, *inputs, updated=operands[-count:])

    def start_of(self, pointer: Value, index: Value) -> Value:
        return self.binary("lshr", self.binary("and", self.shared(pointer, index), 0x3FFFF), 4)

    def emit_warpgroup_wait(self, op: Op, *totals: Value) -> list[Value]:
        text = f"wgmma.wait_group.sync.aligned {op.attributes['pending']};"
        return self.assembly(text, updated=totals)

    # Copies

    def emit_async_copy(
        self, op: Op, target: Value, place: Value, source: Value, index: Value, size: Value
    ) -> None:
        operands = [self.shared(target, place), self.address(source, index)]
        operands += [size] * (core.literal(op.operands[-1]) != 16)
        cut = ", $2" * (len(operands) == 3)
        self.assembly(f"cp.async.cg.shared.global [$0], [$1], 16{cut};", *operands)

    def emit_async_commit(self, op: Op) -> None:
        self.assembly("cp.async.commit_group;")

    def emit_async_wait(self, op: Op) -> None:
        self.assembly(f"cp.async.wait_group {op.attributes['pending']};")

    def emit_bulk_copy(
        self, op: Op, target: Value, place: Value, mbarriers: Value, slot: Value, *position: Value
    ) -> None:
        name = f"cp.async.bulk.tensor.{len(position)}d.shared::cluster.global"
        where = registers(range(3, 3 + len(position)))
        self.assembly(
            _once(f"{name}.mbarrier::complete_tx::bytes [$0], [$2, {where}], [$1];"),
            self.shared(target, place),
            self.shared(mbarriers, slot),
            self.maps[TensorMap(*op.attributes["map"])],
            *position,
        )

    def emit_proxy_fence(self, op: Op) -> None:
        space = "global" if op.attributes.get("device") else "shared::cta"
        self.assembly(f"fence.proxy.async.{space};")

    def emit_mbarrier_init(self, op: Op, *address: Value) -> None:
        text = f"mbarrier.init.shared::cta.b64 [$0], {op.attributes['count']};"
        self.assembly(text, self.shared(*address))

    def emit_mbarrier_arrive(self, op: Op, *address: Value) -> None:
        size = op.attributes["bytes"]
        name, rest = ("arrive.expect_tx", f", {size}") if size else ("arrive", "")
        text = _once(f"mbarrier.{name}.shared::cta.b64 _, [$0]{rest};")
        self.assembly(text, self.shared(*address))

    def emit_mbarrier_wait(self, op: Op, mbarriers: Value, slot: Value, parity: Value) -> None:
        text = """{
            .reg .pred over;
            again: mbarrier.try_wait.parity.shared::cta.b64 over, [$0], $1;
            @!over bra.uni again;
        }"""
        self.assembly(text, self.shared(mbarriers, slot), parity)

    def emit_mbarrier_invalidate(self, op: Op, *address: Value) -> None:
        self.assembly("mbarrier.inval.shared::cta.b64 [$0];", self.shared(*address))
