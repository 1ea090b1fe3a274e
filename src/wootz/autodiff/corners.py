"""Differentiates a chain of elementwise operations whole, where its parts have no slope.

`sqrt(x) ** 2` and a sigmoid that branches on the sign of `x` are smooth at 0, but the chain rule
over their operations cannot tell. The compiler can, in `passes/derivatives/roots.py` and `ties.py`,
if it sees one function. So from a root, a tie or a comparison on, each array remembers its chain,
and an operation that could hide the corner is applied to that chain's own operands.
"""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

from wootz.array.core import Array
from wootz.array.elementwise import Ufunc, as_held
from wootz.autodiff import roots
from wootz.autodiff.trace import Trace
from wootz.language.graph import Step, StepFunction, evaluated

_MOST_STEPS, _MOST_OPERANDS = 24, 12
_TIES = {"abs", "absolute", "fabs", "maximum", "minimum", "fmax", "fmin", "clip"}
_COMPARISONS = {"less", "less_equal", "greater", "greater_equal", "equal", "not_equal"}
_LINEAR = {"add", "subtract", "negative", "positive", "copy", "astype", "multiply", "divide"}
_WHOLE = "chain"
_ZEROS: dict[type, StepFunction] = {int: lambda: 0, float: lambda: 0.0}


class Chain(NamedTuple):
    """The last of `steps` gives the array, from `operands`."""

    steps: tuple[Step, ...]
    operands: tuple[Any, ...]
    has_root: bool
    has_tie: bool


def chain_of(trace: Trace, ufunc: Ufunc, operands: Sequence[Any]) -> tuple[Chain | None, bool]:
    """The result's, if it has a corner or a comparison; and whether it must be taken whole."""
    name = ufunc.name
    earlier = [trace.chains.get(id(x), (None,))[0] for x in operands] if trace.chains else []
    if name == "divide" and earlier and earlier[1] and earlier[1].has_root:
        earlier[1] = None  # The quotient is not finite where that is a root at 0.
    is_root, known = roots.is_root(ufunc, operands), [own for own in earlier if own]
    starts = (is_root or name in _TIES or name in _COMPARISONS) and trace.is_active(*operands)
    if name == _WHOLE or not (starts or known) or not _are_plain(trace, operands):
        return None, False
    steps: dict[Step, int] = {}
    leaves: list[Any] = []
    inputs = [
        _merged(own, steps, leaves) if own else _operand(x, steps, leaves)
        for x, own in zip(operands, earlier or [None] * len(operands), strict=True)
    ]
    last = as_held(ufunc.function, operands), tuple(inputs), None
    if len(steps) >= _MOST_STEPS or len(leaves) > _MOST_OPERANDS:
        return None, False
    with_roots, has_tie = sum(own.has_root for own in known), any(own.has_tie for own in known)
    is_chosen = any(own and x.dtype.kind == "b" for x, own in zip(operands, earlier, strict=False))
    is_flat = with_roots > (name == "multiply") and name not in _LINEAR - {"multiply"}
    is_whole = (is_chosen and has_tie) or (is_flat and roots.may_be_flat(ufunc))
    chain = Chain(
        (*steps, last), tuple(leaves), is_root or with_roots > 0, has_tie or name in _TIES
    )
    return chain, is_whole and name not in _COMPARISONS


def _are_plain(trace: Trace, operands: Sequence[Any]) -> bool:
    """Whether they are Python's numbers, masks, and arrays of one type of float."""
    types = {x.dtype for x in operands if isinstance(x, Array) and x.dtype.kind != "b"}
    are_known = all(isinstance(x, Array) or type(x) in (int, float) for x in operands)
    has_numbers = trace.has_numbers and any(map(trace.is_number, operands))
    return are_known and not has_numbers and len(types) <= 1 and all(t.is_float for t in types)


def _operand(x: Any, steps: dict[Step, int], leaves: list[Any]) -> int:
    """The compiler must see a zero, to know that a comparison with it meets a tie."""
    if isinstance(x, Array) or x or math.copysign(1, x) < 0:
        return _leaf(x, leaves)
    return steps.setdefault((_ZEROS[type(x)], (), None), len(steps))


def _leaf(x: Any, leaves: list[Any]) -> int:
    for k, leaf in enumerate(leaves):
        if leaf is x:
            return ~k
    leaves.append(x)
    return -len(leaves)


def _merged(chain: Chain, steps: dict[Step, int], leaves: list[Any]) -> int:
    places = [_leaf(x, leaves) for x in chain.operands]
    numbers: list[int] = []
    for function, inputs, _ in chain.steps:
        own = tuple([numbers[n] if n >= 0 else places[~n] for n in inputs])
        numbers.append(steps.setdefault((function, own, None), len(steps)))
    return numbers[-1]


def remember(trace: Trace, chain: Chain, result: Array) -> None:
    """Until the trace sees a write, as it does to any array that it tracks."""
    if all(trace.is_tracked(x) for x in (result, *chain.operands) if isinstance(x, Array)):
        forget = functools.partial(trace.chains.pop, id(result))
        trace.chains[id(result)] = chain, weakref.ref(result, forget)


@functools.lru_cache(1024)
def whole(steps: tuple[Step, ...]) -> Ufunc:
    return Ufunc(_WHOLE, lambda *items: evaluated(steps, items)[-1])
