"""Launches of a kernel's derivatives, where an outer trace differentiates those in turn.

Let a launch have the Jacobian J, so that its `backward` turns g into Jᵀg. The kernel that also
carries tangents w gives Jw, and its own `backward` gives the derivative of g·Jw by the primals:
the one second derivative that either mode needs.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

from wootz.array.core import Array
from wootz.autodiff.calls import FlatCall, called
from wootz.autodiff.cells import form_of
from wootz.autodiff.operations import active_among
from wootz.autodiff.refusals import refuse
from wootz.autodiff.shadows import BufferShadows, zeros
from wootz.autodiff.tape import Operation, Step
from wootz.autodiff.trace import Trace
from wootz.language.derivatives import Dual
from wootz.language.threads import Const
from wootz.language.tracing import open_tracer, tracers
from wootz.launch.derivatives.tangents import with_tangents
from wootz.launch.kernel import Kernel
from wootz.launch.launcher import Launcher


def refuse_higher(name: str) -> NoReturn:
    refuse(
        f"this call of `{name}` has no derivative of this order",
        "a launch has second derivatives if its arrays do not partly overlap, and array operations "
        "and `wz.map` have any",
    )


def launch_loading(
    launcher: Launcher[Any], call: FlatCall, leaves: list[Any], numbers: tuple[int, ...]
) -> None:
    """Launch a kernel that loads the floats at `numbers` itself, from the arrays that stand for
    them, since only arrays have second derivatives.
    """
    if not isinstance(kernel := launcher.owner, Kernel):
        refuse_higher(launcher._function.__name__)
    body = functools.partial(called, kernel._function, call.plan(len(leaves)))
    _loader(kernel)(
        body, numbers, *[x[None] if k in numbers else x for k, x in enumerate(leaves)], **call.fixed
    )


@functools.lru_cache(256)
def _loader(kernel: Kernel) -> Kernel:
    def loading(body: Const, numbers: Const, *leaves: Any) -> None:
        body(tuple([float(x[0]) if k in numbers else x for k, x in enumerate(leaves)]))

    loading.__name__ = kernel.__name__
    return Kernel(loading, group_size=kernel._group_size, **kernel._options)


@functools.lru_cache(256)
def _carrier(kernel: Kernel) -> Kernel:
    if kernel._function is with_tangents:
        refuse_higher(kernel.__name__)
    return Kernel(with_tangents, group_size=kernel._group_size, **kernel._options)._seeing(
        kernel._seen
    )


class Derivatives(NamedTuple):
    """Launches those of one call, in which the leaves at `duals` have shadows."""

    kernel: Kernel
    call: FlatCall
    duals: Sequence[int]
    writes: Sequence[int]
    has_second: bool

    def paired(self, leaves: Sequence[Any], shadows: Mapping[int, Array]) -> list[Any]:
        return [Dual(x, shadows[k]) if k in shadows else x for k, x in enumerate(leaves)]

    def _outer(self, *values: Any) -> Trace | None:
        trace = open_tracer()
        if not (isinstance(trace, Trace) and trace.is_active_anywhere(*values)):
            return None
        if not self.has_second:
            refuse_higher(self.kernel.__name__)
        return trace

    def carry(self, primals: Sequence[Any], tangents: Mapping[int, Any], *, back: bool) -> None:
        carrier = _carrier(self.kernel)
        body = functools.partial(called, self.kernel._function, self.call.plan(len(primals)))
        every = tuple([tangents.get(k) for k in range(len(primals))])
        (carrier.backward if back else carrier)(body, tuple(primals), every, **self.call.fixed)

    def jvp(self, leaves: list[Any], shadows: Sequence[Array]) -> None:
        tangents = dict(zip(self.duals, shadows, strict=True))
        if not self._outer(*leaves, *shadows):
            self.call.make(self.kernel.jvp, self.paired(leaves, tangents))
            return
        primals, copies = _copies(leaves), {k: x.copy() for k, x in tangents.items()}
        self.carry(primals, copies, back=False)
        for k in self.writes:
            leaves[k][...] = primals[k]
            if k in tangents:
                tangents[k][...] = copies[k]

    def backward(self, leaves: list[Any], shadows: Sequence[Array]) -> None:
        """It uses up `leaves`."""
        if tracers and (trace := self._outer(*leaves, *shadows)):
            trace.apply(_Backward(self, leaves), *leaves, *shadows)
            return
        for k, shadow in zip(self.duals, shadows, strict=True):
            leaves[k] = Dual(leaves[k], shadow)
        self.call.make(self.kernel.backward, leaves)


def _copies(leaves: Sequence[Any]) -> list[Any]:
    """Packed and apart, as `with_tangents` needs them."""
    return [x.copy() if isinstance(x, Array) else x for x in leaves]


class _Backward(Operation):
    """Its operands are a launch's leaves, and then the shadows, which it changes."""

    def __init__(self, launch: Derivatives, leaves: list[Any]) -> None:
        self.launch, self.count = launch, len(leaves)
        self.reads = range(self.count + len(launch.duals))
        self.writes = self.reads[self.count :]
        self.shadow_at = dict(zip(launch.duals, self.writes, strict=True))
        arrays = {k: form_of(x) for k, x in enumerate(leaves) if isinstance(x, Array)}
        self.floats = {k: form for k, form in arrays.items() if form.is_inexact}

    def run(self, *values: Any) -> None:
        self.launch.backward(list(values[: self.count]), values[self.count :])

    def _each(self, found: Mapping[int, Array | None]) -> dict[int, Array]:
        """A new array for each leaf of floats: a copy of what is found, or zeros."""
        pairs = [(k, found.get(k), form) for k, form in self.floats.items()]
        return {k: zeros(form) if x is None else x.copy() for k, x, form in pairs}

    def _second(self, values: Sequence[Any], along: Any, into: Any) -> dict[int, Array]:
        """Gives the first derivative's shadows, and adds the second's to those of `into`."""
        gradients = self._each({k: values[at] for k, at in self.shadow_at.items()})
        primals = self.launch.paired(_copies(values[: self.count]), into)
        self.launch.carry(primals, {k: Dual(along[k], x) for k, x in gradients.items()}, back=True)
        return gradients

    def backward(self, shadows: BufferShadows, step: Step, values: list[Any]) -> None:
        places = step.operands
        along = self._each({k: shadows.get(places[at]) for k, at in self.shadow_at.items()})
        self._second(values, along, second := self._each({}))
        leaves = self.launch.paired(_copies(values[: self.count]), along)
        self.launch.call.make(self.launch.kernel.jvp, leaves)
        for k, at in self.shadow_at.items():
            shadows.view(places[at])[...] = along[k]
        for k in active_among(places[: self.count]):
            shadows.add(places[k], second[k])

    def forward(self, shadows: BufferShadows, places: list[Any], values: Sequence[Any]) -> Any:
        along = self._each({k: shadows.get(places[k]) for k in active_among(places[: self.count])})
        second = self._each({k: shadows.get(places[at]) for k, at in self.shadow_at.items()})
        gradients = self._second(values, along, second)
        for k, at in self.shadow_at.items():
            values[at][...], shadows.view(places[at])[...] = gradients[k], second[k]
        return None, ()
