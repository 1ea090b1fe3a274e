"""Activity analysis: a value needs a derivative if it varies with an input and affects an output.

All of an array counts as one value, for which its pointer stands.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from wootz.dtypes import DType, bool_
from wootz.ir import derivatives, ops, tiles
from wootz.ir.analyses.graphs import reached
from wootz.ir.analyses.pointers import is_write
from wootz.ir.core import Constant, Op, Region, Value
from wootz.ir.types import scalar_of
from wootz.passes.derivatives import rules
from wootz.passes.derivatives.collectives import COLLECTIVES
from wootz.passes.derivatives.memory import ACCESSES


class Flow:
    """Where changes can spread in `body`. `aliases` has one pointer for all that share memory."""

    def __init__(self, body: Region, aliases: Mapping[Value, Value]) -> None:
        self._onward: defaultdict[Value, list[Value]] = defaultdict(list)
        self._back: defaultdict[Value, list[Value]] = defaultdict(list)
        edges = [edge for op in body.walk() for edge in edges_of(op)]
        for source, target in (*edges, *aliases.items(), *((v, k) for k, v in aliases.items())):
            if not isinstance(source, Constant):
                self._onward[source].append(target)
                self._back[target].append(source)

    def between(self, inputs: Iterable[Value], outputs: Iterable[Value]) -> set[Value]:
        return self.after(inputs) & self.before(outputs)

    def after(self, values: Iterable[Value]) -> set[Value]:
        return reached(self._onward, values)

    def before(self, values: Iterable[Value]) -> set[Value]:
        return reached(self._back, values)


def edges_of(op: Op) -> Iterator[tuple[Value, Value]]:
    if op.kind is ops.if_:
        for region in op.regions:
            yield from zip(region.results, op.results, strict=True)
    elif op.kind in derivatives.REQUESTS:
        hub, (region,) = Value(bool_), op.regions
        yield from zip(op.operands, region.arguments, strict=False)
        yield from ((value, hub) for value in (*op.operands, *region.results))
        yield from ((hub, result) for result in op.results)
    elif op.regions:
        for initial, argument, following, result in ops.carried(op):
            yield from ((x, y) for x in (initial, following) for y in (argument, result))
    elif op.kind is derivatives.custom and (arrays := derivatives.arrays_of(op)):
        # Its rule needs a shadow for every array, or for none.
        hub, pointers = Value(bool_), [array.pointer for array in arrays]
        yield from ((x, hub) for x in (*(op.operands[k] for k in smooth_operands(op)), *pointers))
        yield from ((hub, y) for y in (*op.results, *pointers))
    elif op.kind in ACCESSES:
        pointer, *given = op.operands
        # The last operand of a tile's access is what it writes, or what it gives past the edge.
        values = given[-1:] if op.kind in tiles.ACCESSES else given[1:]
        targets = [pointer] if is_write(op) else op.results
        yield from ((value, target) for value in values for target in targets)
        yield from ((pointer, result) for result in op.results)
    else:
        yield from ((op.operands[k], result) for result in op.results for k in smooth_operands(op))


def smooth_operands(op: Op) -> range:
    """The positions of the operands that the results may change smoothly with.

    Integers pass on a change only once `bitcast` has given them one, so that a float that is taken
    apart and put together again is refused, and not taken for a constant.
    """
    kind = op.kind
    if kind in (*rules.STEPS, ops.address) or scalar_of(op.results[0].type) is bool_:
        return range(0)
    if kind is ops.convert:
        return range(is_float(op.operands[0]) == is_float(op.result))
    if kind is ops.select:
        return range(1, 3)
    if kind is derivatives.graft:
        return range(1, 2)
    if kind is derivatives.custom:
        return range(len(op.results) + op.attributes["inputs"])
    if kind in COLLECTIVES or kind is tiles.slice_:
        return range(1)
    return range(len(rules.PARTIALS.get(kind, op.operands)))


def is_float(value: Value) -> bool:
    return isinstance(element := scalar_of(value.type), DType) and element.is_float
