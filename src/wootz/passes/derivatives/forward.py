"""Forward mode: beside each active value, its tangent in each of several directions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from wootz.ir import derivatives, ops, tiles
from wootz.ir.analyses.pointers import is_write
from wootz.ir.builder import Builder
from wootz.ir.core import Op, Region, Value, defined_in
from wootz.ir.types import Pointer, Space, shape_of
from wootz.passes.derivatives import collectives, memory, rules, tile_algebra
from wootz.passes.derivatives.activity import smooth_operands
from wootz.passes.derivatives.batches import serialise
from wootz.passes.derivatives.copying import Copier
from wootz.passes.derivatives.memory import Shadow
from wootz.passes.derivatives.places import Element, is_take, place_of
from wootz.passes.derivatives.primal import Primal
from wootz.passes.derivatives.reverse import apply_rule
from wootz.passes.derivatives.shadows import Shadows


def push_forward(
    b: Builder,
    primal: Primal,
    arguments: Sequence[Value],
    seeds: Sequence[Mapping[Value, Value]],
    outputs: Sequence[Value],
    shadows: Mapping[Value, Shadow] | None = None,
) -> tuple[list[Value], list[list[Value]]]:
    """Run `primal`. Gives what it yields, and for each direction the tangents of `outputs`.

    Each of `seeds` is a direction: the tangents of some arguments. The tangent of an array among
    `outputs` is its shadow. Those from outside are inputs as well, and theirs are in `shadows`.
    """
    arrays = [output for output in outputs if isinstance(output.type, Pointer)]
    actives = [primal.active([*seed, *arrays], outputs) for seed in seeds]
    serialise(primal.body, set().union(*actives), backward=False)
    made = (Shadows(b, primal, active, shadows or {}, backward=False) for active in actives)
    directions = list(map(_Direction, seeds, made))
    results = _Forward(b, primal, directions).region(primal.body, arguments)
    own = [y for y in outputs if y not in arrays or y in defined_in(primal.body)]
    return results, [[d[output] for output in own] for d in directions]


class _Direction:
    def __init__(self, seed: Mapping[Value, Value], shadows: Shadows) -> None:
        self.active = shadows.active
        self.tangents = {x: rules.total(shadows.b, [change], x) for x, change in seed.items()}
        self.shadows = shadows

    def __getitem__(self, value: Value) -> Value:
        if isinstance(value.type, Pointer):
            return self.shadows[value].pointer
        return self.tangents.get(value) or rules.zero(value)


class _Forward(Copier):
    def __init__(self, b: Builder, primal: Primal, directions: list[_Direction]) -> None:
        super().__init__(b)
        self.primal = primal
        self.directions = directions

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.regions:
            return self.branch(op) if op.kind is ops.if_ else self.loop(op)
        operands = self.all(op.operands)
        results = self.copy(op, operands)
        for d in self.directions:
            if is_write(op) and (shadow := d.shadows.get(op.operands[0])):
                place, written = place_of(self.b, op, operands), op.operands[-1]
                if memory.overwrites(op):
                    shadow.store(place, d[written])
                elif is_take(op):
                    d.tangents[op.result] = shadow.among_threads(self.b).take(place)
                elif written in d.active:
                    shadow.among_threads(self.b).add(place, d[written])
            elif op.kind in (ops.allocate, ops.heap):
                # The steps of a parallel loop each need their own.
                if memory.space_of(op.result) is not Space.GROUP:
                    d.shadows.renew(op.result, *results)
            elif not d.active.isdisjoint(op.results):
                tangents = self.tangents(op, d, [*results, *operands])
                d.tangents.update(zip(op.results, tangents, strict=True))
        return results

    def tangents(self, op: Op, d: _Direction, values: list[Value]) -> list[Value]:
        b = self.b
        if op.kind is derivatives.custom:
            count = len(op.results)
            changes = [d[v] for v in op.operands[count : count + op.attributes["inputs"]]]
            return apply_rule(d.shadows, op, values[count:], changes, backward=False)
        if op.kind in memory.ACCESSES:
            place, shadow = place_of(b, op, values[1:]), d.shadows.get(op.operands[0])
            terms = [shadow.load(place)] if shadow else []
            if op.operands[-1] in d.active and not isinstance(place, Element):
                fill = tiles.broadcast_to(b, d[op.operands[-1]], shape_of(op.result.type))
                terms.append(b(ops.select, place.inside, 0, fill))
        elif op.kind in tile_algebra.TILE_ALGEBRA:
            terms = [tile_algebra.push(b, op, values, [d[value] for value in op.operands])]
        elif op.kind in collectives.COLLECTIVES:
            terms = [collectives.push(b, op, values, d[op.operands[0]])]
        elif op.kind in rules.LOCAL:
            changing = [k for k in smooth_operands(op) if op.operands[k] in d.active]
            terms = [rules.along(b, op, values, k, d[op.operands[k]]) for k in changing]
        else:
            rules.refuse(op)
        return [rules.total(b, terms, op.result)]

    def branch(self, op: Op) -> Sequence[Value]:
        count = len(op.results)
        extra = [(d, k) for d in self.directions for k in range(count) if op.results[k] in d.active]

        def arm(region: Region) -> list[Value]:
            return [*self.region(region), *(d[region.results[k]] for d, k in extra)]

        then, otherwise = op.regions
        results = self.b.if_(self[op.operands[0]], lambda: arm(then), lambda: arm(otherwise))
        for (d, k), tangent in zip(extra, results[count:], strict=True):
            d.tangents[op.results[k]] = tangent
        return results[:count]

    def loop(self, op: Op) -> Sequence[Value]:
        (region,), count = op.regions, len(op.results)
        extra = [
            (d, initial, argument, following, result)
            for d in self.directions
            for initial, argument, following, result in ops.carried(op)
            if argument in d.active or result in d.active
        ]

        def body(*arguments: Value) -> list[Value]:
            own = len(region.arguments)
            for (d, _, argument, _, _), tangent in zip(extra, arguments[own:], strict=True):
                d.tangents[argument] = tangent
            yielded = self.region(region, arguments[:own])
            return [*yielded, *(d[following] for d, _, _, following, _ in extra)]

        operands = [*self.all(op.operands), *(d[initial] for d, initial, *_ in extra)]
        results = self.looped(op, operands, body)
        for (d, *_, result), tangent in zip(extra, results[count:], strict=True):
            d.tangents[result] = tangent
        return results[:count]
