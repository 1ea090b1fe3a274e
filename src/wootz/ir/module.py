"""The functions that are compiled together.

A `call` holds its callee itself, so a pass needs no symbol table. The module is worked out from the
calls when it is wanted, and cannot fall out of step with them.
"""

from __future__ import annotations

from collections import Counter

from wootz.ir import ops
from wootz.ir.core import Function, Op


def callee_of(call: Op) -> Function:
    callee: Function = call.attributes["callee"]
    return callee


def calls_in(function: Function) -> list[Op]:
    return [op for op in function.body.walk() if op.kind is ops.call]


def named_in(function: Function) -> list[Function]:
    """The functions that its calls name, each once."""
    values = (value for call in calls_in(function) for value in call.attributes.values())
    return list(dict.fromkeys(value for value in values if isinstance(value, Function)))


def size_of(function: Function) -> int:
    """Its own operations, without those of its callees."""
    return sum(1 for _ in function.body.walk())


class Module:
    """`functions` has the `entries` and then all that they call, each with a symbol of its own."""

    def __init__(self, *entries: Function) -> None:
        self.functions = list(entries)
        self.symbols: dict[Function, str] = {}
        taken: Counter[str] = Counter()
        for function in self.functions:
            symbol = function.name
            while taken[symbol]:
                taken[symbol] += 1
                symbol = f"{symbol}.{taken[symbol] - 1}"
            self.symbols[function], taken[symbol] = symbol, 1
            self.functions += (f for f in named_in(function) if f not in self.functions)
