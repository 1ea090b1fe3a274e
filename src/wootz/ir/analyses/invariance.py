"""Which numbers are launch-invariant: the same for every thread, and known before any runs.

They are the constants, the parameters that are numbers, and what pure arithmetic and choices make
of those. Nothing that is loaded is one, nor anything that a loop carries.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from wootz.dtypes import DType
from wootz.ir import derivatives, ops
from wootz.ir.core import Constant, Value, is_undefined

_PURE = (ops.reduce, ops.fit, derivatives.stop_gradient, derivatives.chain, derivatives.custom)


class Invariants:
    """The set of them. It decides on demand, so the function may still be growing."""

    def __init__(self, parameters: Collection[Value] = ()) -> None:
        self._parameters = parameters
        self._known: dict[Value, bool] = {}

    def __contains__(self, value: Value) -> bool:
        known, pending = self._known, [value]
        while value not in known:
            needed = self._requirements(pending[-1])
            if needed is None or any(known.get(other) is False for other in needed):
                known[pending.pop()] = False
            elif undecided := next((other for other in needed if other not in known), None):
                pending.append(undecided)
            else:
                known[pending.pop()] = True
        return known[value]

    def _requirements(self, value: Value) -> Sequence[Value] | None:
        """What must be invariant for `value` to be, or `None` if it cannot be."""
        op = value.op
        if not isinstance(value.type, DType):
            return None
        if not op:
            return () if isinstance(value, Constant) or value in self._parameters else None
        is_pure = op.kind.elementwise or op.kind in _PURE or op.kind is ops.if_
        return inputs_of(value) if is_pure else None


def inputs_of(value: Value) -> Sequence[Value]:
    """What an invariant is made from. For a branch: the condition and what each arm yields, or
    only the one of those that is defined.
    """
    op = value.op
    if not op or op.kind is not ops.if_:
        return op.operands if op else ()
    arms = ops.arms(value)
    defined = [arm for arm in arms if not is_undefined(arm)]
    return defined if len(defined) == 1 else [*op.operands, *arms]
