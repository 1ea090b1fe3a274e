"""A call of a `wz.jit` function as one step of a program, which the compiler differentiates.

It runs on copies of the arrays that it writes, which are then stored, so the step itself is pure.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from wootz import host
from wootz.array.core import Array
from wootz.array.creation import asarray
from wootz.autodiff import trees
from wootz.autodiff.calls import FlatCall, called
from wootz.autodiff.cells import form_of
from wootz.autodiff.operations import Pure
from wootz.autodiff.refusals import refuse
from wootz.autodiff.trace import Trace
from wootz.language.derivatives import grad, weighed
from wootz.launch.arguments import is_array
from wootz.launch.launcher import Launcher
from wootz.launch.staging import share_elements
from wootz.runtime.view import overlap


class _HostCall(Pure):
    """Its results are the floats and arrays that the function returns, and then those written.

    In `items`, the leaves of what it returned, each of those is a `_Slot`.
    """

    def __init__(
        self, launcher: Launcher[Any], call: FlatCall, leaves: list[Any], written: list[int]
    ) -> None:
        arrays = [k for k, x in enumerate(leaves) if isinstance(x, Array)]
        super().__init__(self._run, self._pull, arrays)
        self.launcher, self.call, self.written, self.count = launcher, call, written, len(leaves)
        self.name = launcher._function.__name__
        self.numbers: dict[int, float] = {}
        self.memory: int | None = None
        self.skeleton: Any = None
        self.items: list[Any] = []
        if any(j != k and share_elements(leaves[j], leaves[k]) for k in written for j in arrays):
            refuse(f"`{self.name}` writes an array that overlaps another argument", "pass a copy")

    def _given(self, values: Sequence[Any]) -> list[Any]:
        pairs = enumerate(values)
        return [self.numbers.get(k, x.copy() if k in self.written else x) for k, x in pairs]

    def _run(self, *values: Any) -> list[Array]:
        given, results = self._given(values), list[Array]()
        result = self.call.make(self.launcher.plans.entry, given)
        self.skeleton, self.items = trees.skeleton(result), trees.leaves(result)
        for k, x in enumerate(self.items):
            if argument := [n for n, own in enumerate(given) if own is x and is_array(x)]:
                self.items[k] = _Slot(argument[0], None)
            elif isinstance(x, float | complex | np.inexact | np.ndarray | Array):
                if isinstance(x, Array) and any(is_array(a) and overlap(x, a) for a in given):
                    refuse(f"`{self.name}` returns a view of an argument", "return a copy")
                self.items[k] = _Slot(len(results), type(x))
                results.append(asarray(x, device="cpu", copy=True))
        return [*results, *(given[k] for k in self.written)]

    def _pull(self, wanted: list[int], *rest: Any) -> list[Array]:
        count = (len(rest) - self.count) // 2
        gradients, given = rest[:count], self._given(rest[count:-count])
        weights = [x.weight(gradients) if isinstance(x, _Slot) else None for x in self.items]
        by_written = dict(zip(self.written, gradients[count - len(self.written) :], strict=True))
        floats = tuple(k for k in self.written if form_of(given[k]).is_inexact)
        cotangent = trees.refilled(self.skeleton, weights), tuple(by_written[k] for k in floats)
        chosen, plan = tuple(sorted({*wanted, *floats})), self.call.plan(self.count)
        pull = functools.partial(_pulled, self.launcher.owner, plan, chosen, floats)
        found = host.run(pull, self.memory, cotangent, *given)
        return [asarray(found[chosen.index(k)], device="cpu") for k in wanted]


class _Slot:
    """The result at `position`, which was of this `kind`; or with none, that argument."""

    def __init__(self, position: int, kind: type | None) -> None:
        self.position, self.kind = position, kind

    def weight(self, gradients: Sequence[Array | None]) -> Any:
        return gradients[self.position] if self.kind else None


def _pulled(
    f: Any, plan: Any, chosen: Any, written: Any, memory: Any, cotangent: Any, *leaves: Any
) -> Any:
    def weight(*own: Any) -> Any:
        return weighed((called(f, plan, own), tuple(own[k] for k in written)), cotangent)

    return grad(weight, chosen, memory=memory)(*leaves)


def call_host_function(
    trace: Trace,
    launcher: Launcher[Any],
    call: FlatCall,
    leaves: list[Any],
    written: list[int],
    numbers: dict[int, float],
) -> Any:
    operation = _HostCall(launcher, call, leaves, written)
    operation.numbers, operation.memory = numbers, trace.tape.memory if trace.tape else None
    results = trace.apply(operation, *leaves)
    for k, new in zip(written, results[len(results) - len(written) :], strict=True):
        leaves[k][...] = new

    def item(x: Any) -> Any:
        if not isinstance(x, _Slot):
            return x
        if x.kind is float:
            trace.mark_number(results[x.position])
        return (results if x.kind else leaves)[x.position]

    return trees.refilled(operation.skeleton, map(item, operation.items))
