"""The operations that ask for derivatives. `passes/derivatives` removes them before any other pass.

A request's region takes the inputs, which are its first operands. It yields `outputs` values to be
differentiated, then any that are only handed on. The request's results are all of these, and then
the derivatives. The region runs once, as far as memory and the host can tell. In a host function, a
lack of memory is a fault at `site`; and a `jvp` or `vjp` may last take arrays that nothing else
uses, each followed by its shadow. The outputs of a `jvp` may there be arrays that it makes. A `vjp`
that is a pullback shares its region with the `jacobian` of no outputs that first ran it, and has
the arrays `written` since. The derivatives that a request takes and gives may be of any float type.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from wootz.ir import ops
from wootz.ir.builder import Builder
from wootz.ir.core import Op, Region, Value, defined_in
from wootz.ir.types import dtype_of


def _is_request(op: Op) -> bool:
    return len(op.regions) == 1


jvp = ops.define("jvp", _is_request)
"""Also takes a tangent for each input, and gives one for each output."""
vjp = ops.define("vjp", _is_request)
"""Also takes a cotangent for each output, and gives one for each input. If it `is_bounded`, the
author has asked it to spare memory."""
jacobian = ops.define("jacobian", _is_request)
"""Gives for each output its derivative by each input."""

REQUESTS = (jvp, vjp, jacobian)

stop_gradient = ops.define(
    "stop_gradient", lambda op: len(op.operands) == 1, result=lambda types: types[0]
)
"""Its operand, as a constant."""

graft = ops.define("graft", lambda op: len(op.operands) == 2, result=lambda types: types[0])
"""The value of its first operand, with the derivatives of its second."""

chain = ops.define(
    "chain", lambda op: len(op.operands) == 2, result=lambda types: types[0], commutes=True
)
"""The chain rule's product: zero if either factor is, even if the other is infinite or NaN."""

custom = ops.define("custom", lambda op: "rule" in op.attributes)
"""Takes a function's outputs, its `inputs` inputs and what `rule` captures; gives the outputs.

`rule` is a closed region that takes the same inputs and captures. It then takes the inputs'
tangents and yields the outputs'; or if `backward`, takes the outputs' cotangents and yields the
inputs'. All of these are in the type that theirs computes in. One of NumPy's functions of a
complex number is named by `function`.

On the host there may be `arrays`: so many among the inputs, and so many among the outputs. They are
`Packed` after the other inputs, and nothing else writes them once they are filled. Before the other
derivatives, `rule` then takes a pointer and an offset for the shadow of each, and adds to those
that it would yield. The last output is a zero, on which all that reads the arrays must depend.
"""


class Packed(NamedTuple):
    """An array with no gaps."""

    pointer: Value
    offset: Value
    length: Value


def arrays_of(op: Op, operands: Sequence[Value] = ()) -> list[Packed]:
    """The arrays of a `custom` operation, among its own operands or these."""
    rest = iter((operands or op.operands)[len(op.results) + op.attributes["inputs"] :])
    count = sum(op.attributes.get("arrays", ()))
    return [Packed(next(rest), next(rest), next(rest)) for _ in range(count)]


def widened(b: Builder, value: Value) -> Value:
    """`value` as derivatives are worked. In 16 bits, their parts overflow and underflow."""
    return b.convert(value, dtype_of(value.type).computes_in)


def free_values(*regions: Region) -> list[Value]:
    """What the regions use but do not define, constants included, in order of use."""
    defined = {value for region in regions for value in defined_in(region)}
    return list(dict.fromkeys(v for region in regions for v in region.uses() if v not in defined))
