"""Lets a function see the arrays behind a pointer that was chosen outside it, at run time.

Beside such a pointer goes the number of its origin, and the function starts by choosing again by
that number. From there `pointers.py` takes over, as with any choice that is made inside.
"""

from __future__ import annotations

from wootz.dtypes import int32
from wootz.ir import derivatives, ops
from wootz.ir.builder import Builder
from wootz.ir.core import Function, Op, Region, Value, constant, defined_in, is_undefined, undefined
from wootz.ir.rewriter import substitute
from wootz.ir.types import Pointer
from wootz.passes.derivatives import memory
from wootz.passes.derivatives.copying import inserted_before


def repeat_choices(function: Function) -> None:
    """In place, for each request that writes memory in the pointer's space."""
    choices = _Choices(function.body)
    requests = (op for op in function.body.walk() if op.kind in derivatives.REQUESTS)
    for body, request in {op.regions[0]: op for op in requests}.items():
        spaces = set(map(memory.space_of, memory.writes(body.walk())))
        b = Builder(Region())
        b.span = request.span
        outer = (v for v in derivatives.free_values(body) if isinstance(v.type, Pointer))
        substitute(body, {p: choices.repeat(b, p) for p in outer if memory.space_of(p) in spaces})
        body.ops[:0] = b.region.ops


class _Choices:
    def __init__(self, body: Region) -> None:
        self.body = body
        self.numbers: dict[Value, Value] = {}
        self.loops = {v: loop for loop in memory.loops(body) for v in loop.regions[0].arguments}

    def chooser(self, pointer: Value) -> Op | None:
        op = self.loops.get(pointer, pointer.op)
        return op if op and op.kind in (ops.select, ops.if_, ops.loop, ops.for_) else None

    def options(self, pointer: Value) -> list[Value]:
        if not (op := self.chooser(pointer)):
            return []
        if op.kind is ops.select:
            return op.operands[1:]
        if op.kind is ops.if_:
            return [arm.results[op.results.index(pointer)] for arm in op.regions]
        return next([row[0], row[2]] for row in ops.carried(op) if pointer in (row[1], row[3]))

    def repeat(self, b: Builder, pointer: Value) -> Value:
        """An array that was made in a branch or loop on the way cannot be named again."""
        reached = [pointer]
        for value in reached:
            reached += (v for v in self.options(value) if v not in reached and not is_undefined(v))
        arrays = [value for value in reached if not self.chooser(value)]
        regions = (region for op in map(self.chooser, reached) if op for region in op.regions)
        if not (arrays and all(defined_in(region).isdisjoint(arrays) for region in regions)):
            return pointer
        found, *others = arrays
        for array in others:
            found = b(ops.select, b(ops.eq, self.number(pointer), self.number(array)), array, found)
        return found

    def number(self, pointer: Value) -> Value:
        if is_undefined(pointer):
            return undefined(int32)
        if pointer not in self.numbers:
            if op := self.chooser(pointer):
                self.choose_alike(op, pointer)
            else:
                self.numbers[pointer] = constant(int32, len(self.numbers))
        return self.numbers[pointer]

    def choose_alike(self, op: Op, pointer: Value) -> None:
        """Make `op` choose between numbers as it does between pointers."""
        options = self.options(pointer)
        if op.kind is ops.select:
            numbers = list(map(self.number, options))
            with inserted_before(self.body, op) as b:
                self.numbers.setdefault(pointer, b(ops.select, op.operands[0], *numbers))
            return
        # An option may lead back here through a loop, so the new value gets its place first.
        result, position = Value(int32, "origin", op), len(op.results)
        if op.kind is ops.if_:
            self.numbers[pointer], columns = result, [arm.results for arm in op.regions]
        else:
            _, argument, _, last = next(r for r in ops.carried(op) if pointer in (r[1], r[3]))
            self.numbers |= {argument: Value(int32, "origin"), last: result}
            op.regions[0].arguments.append(self.numbers[argument])
            columns = [op.operands, op.regions[0].results]
        op.results.append(result)
        for column in columns:
            column.append(undefined(int32))
        for column, option in zip(columns, options, strict=True):
            number = self.number(option)
            column[position - len(op.results)] = number
