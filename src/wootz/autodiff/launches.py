"""A launch of a kernel and a call of a host function, as steps of a program."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from wootz.array.core import Array, allocate
from wootz.array.creation import asarray, from_dlpack
from wootz.array.engine.operands import device_of
from wootz.array.memo import remember
from wootz.array.precision import is_double
from wootz.autodiff import trees
from wootz.autodiff.calls import FLAT, FlatCall, is_foreign
from wootz.autodiff.cells import CellView, form_of
from wootz.autodiff.host_calls import call_host_function
from wootz.autodiff.refusals import refuse
from wootz.autodiff.second_order import Derivatives, launch_loading, refuse_higher
from wootz.autodiff.shadows import BufferShadows, zeros
from wootz.autodiff.storage import Forward, Storage, are_plain
from wootz.autodiff.tape import Operation, Step
from wootz.autodiff.trace import Trace, handles
from wootz.dtypes import float32
from wootz.errors import CompileError
from wootz.frontend.captures import Guard, Observations
from wootz.language.derivatives import Dual
from wootz.language.tracing import tracers
from wootz.launch.arguments import is_array
from wootz.launch.derivatives.launcher import DerivativeLauncher
from wootz.launch.derivatives.out_of_place import OutOfPlace
from wootz.launch.kernel import Kernel
from wootz.launch.launcher import Launcher
from wootz.launch.staging import share_elements
from wootz.launch.tuning.tuner import Tuner
from wootz.properties import cached_property


class _Effects(NamedTuple):
    """Which leaves a call writes, and which its way back reads. It holds the objects of its key,
    and any code for making the call `out_of_place`.
    """

    writes: list[int]
    reads: list[int]
    duals: list[int]
    guards: tuple[Guard, ...]
    objects: list[Any]
    out_of_place: dict[Hashable, OutOfPlace | None]


_effects: dict[Hashable, _Effects] = {}


def _effects_of(
    launcher: Launcher[Any], call: FlatCall, roles: list[Any], leaves: list[Any]
) -> _Effects:
    """`roles` says which leaves are active."""
    sizes = call.fixed.get("grid") or call.fixed.get("groups") or 0
    sizes = sizes if isinstance(sizes, tuple | list) else [sizes]
    statics = [x for x in leaves if type(x) not in FLAT and not is_array(x)]
    statics += call.consts.values()
    arrays = [id(x) for x in leaves if isinstance(x, Array)]
    key = (
        id(launcher),
        call.names,
        trees.outline(call.skeleton),
        len(sizes),
        0 in sizes,
        *roles,
        *[x._form if isinstance(x, Array) else _outline(x) for x in leaves],
        *map(_static, call.consts.values()),
        *map(arrays.index, arrays),
    )
    found = _effects.get(key)
    if found and all(guard.holds() for guard in found.guards):
        return found
    written, guards = call.make(launcher.effects, leaves)
    writes = [k for k, x in enumerate(leaves) if id(x) in written]
    reads = [k for k, x in enumerate(leaves) if is_array(x)]
    floats = [k for k in writes if isinstance(leaves[k], Array) and form_of(leaves[k]).is_inexact]
    duals = sorted({*floats, *(k for k, role in enumerate(roles) if role)})
    if any(roles) and isinstance(kernel := launcher.owner, Kernel):
        paired = list(leaves)
        for k in duals:
            x = leaves[k]
            paired[k] = Dual(x, _shadow_like(x) if isinstance(x, Array) else _number_on(leaves))
        with contextlib.suppress(CompileError):  # Only a way back that gets here must fail.
            read = set(map(id, call.make(kernel._backward.footprint, paired).read))
            reads = [k for k in reads if id(leaves[k]) in read]
    found = _Effects(writes, reads, duals, guards, [launcher, *statics], {})
    remember(_effects, key, found)
    return found


def _shadow_like(x: Array) -> Array:
    return zeros(form_of(x)) if form_of(x).repeats else x


def _number_on(leaves: list[Any]) -> Array:
    return allocate((), float32, device_of([x for x in leaves if isinstance(x, Array)]))


def _outline(x: Any) -> object:
    if is_array(x):
        return type(x), str(x.dtype), tuple(x.shape), getattr(x, "strides", None)
    return type(x) if isinstance(x, int | float | complex | np.number) else _static(x)


def _static(x: Any) -> object:
    if isinstance(x, tuple):
        return type(x), *map(_static, x)
    if isinstance(x, float):
        return type(x), x.hex()  # The two zeros differ.
    return (type(x), x) if isinstance(x, int | str) else id(x)


class _Launch(Operation):
    """The leaves at `numbers` are arrays that stand for floats. After the leaves come the whole
    buffers of the `joined`: views that overlap, and so must be saved together.
    """

    def __init__(self, kernel: Kernel, call: FlatCall, effects: _Effects, count: int) -> None:
        self.kernel, self.call, self.count = kernel, call, count
        self.writes, self.reads, self.duals = effects.writes, effects.reads, effects.duals
        self.numbers: dict[int, float] = {}
        self.joined: dict[int, int] = {}
        self.storage: Storage | None = None
        self._instead: Forward | None = None

    def _leaves(self, values: Sequence[Any]) -> list[Any]:
        leaves = list(values[: self.count])
        for k, number in self.numbers.items():
            leaves[k] = number
        return leaves

    def run(self, *values: Any) -> None:
        if self._instead:
            self._instead.code(*self._instead.values)
        else:
            self.call.make(self.kernel.__call__, self._leaves(values))

    def note(self, trace: Trace, values: Sequence[Any]) -> None:
        """As `Trace.note`, but out of place where that spares the tape a copy."""
        if self.storage:
            self._instead = self.storage.forward(trace, values, self.writes, self.reads)
        try:
            trace.note(self, values)
        except BaseException:
            if self._instead:
                self._instead.abandon()
            raise
        finally:
            self._instead = None

    def backward(self, shadows: BufferShadows, step: Step, values: list[Any]) -> None:
        leaves, places = self._leaves(values), step.operands
        for k, whole in self.joined.items():
            leaves[k] = places[k].within(values[whole]._buffer, values[whole]._offset)
        for k, x in enumerate(leaves):
            if type(x) is CellView:
                leaves[k] = shadows.scratch(x.form, k)
        duals = [places[k] for k in self.duals]
        if (
            self.storage
            and not tracers
            and self.storage.backward(shadows, leaves, self.duals, duals)
        ):
            return
        own = [zeros(place.form) if place.form.repeats else shadows.view(place) for place in duals]
        self._derivatives.backward(leaves, own)
        for place, shadow in zip(duals, own, strict=True) if not self.storage else ():
            if place.form.repeats:
                shadows.add(place, shadow)

    def forward(self, shadows: BufferShadows, places: list[Any], values: Sequence[Any]) -> Any:
        own = [shadows.view(places[k]) for k in self.duals]
        own = [x.copy() if form_of(x).repeats else x for x in own]
        self._derivatives.jvp(self._leaves(values), own)
        return None, ()

    @cached_property
    def _derivatives(self) -> Derivatives:
        has_second = not (self.numbers or self.joined)
        return Derivatives(self.kernel, self.call, self.duals, self.writes, has_second)


class _Known(NamedTuple):
    """A launch that a trace has met. Its `effects` hold the objects of its key."""

    launch: _Launch
    guards: Observations
    effects: _Effects


@handles(Launcher.enter)
def _enter(trace: Trace, launcher: Launcher[Any], /, *arguments: Any, **keywords: Any) -> Any:
    plain_key = _key_of(trace, launcher, arguments, keywords)
    if (known := trace.launches.get(plain_key)) and known.guards.hold():
        return trace.outside(known.launch.note, trace, arguments)
    call = FlatCall(launcher, arguments, keywords)
    leaves, call.leaves = call.leaves, []
    if key := _key_of(trace, launcher, leaves, call.fixed, _outline):
        key = key, call.names, trees.outline(call.skeleton), *map(_static, call.consts.values())
    if (known := trace.launches.get(key)) and known.guards.hold():
        return trace.outside(known.launch.note, trace, leaves)
    if isinstance(launcher, DerivativeLauncher):
        return _of_derivative(trace, launcher, call, leaves)
    if not any(trace.cell_of(x) for x in leaves) and not trace.has_shared:
        return trace.outside(call.make, launcher.plans.entry, leaves)
    if trace.outer or not isinstance(launcher.owner, Kernel):
        call.merge(leaves)
    roles = [trace.is_active(x) for x in leaves]
    numbers = {}
    if trace.has_numbers:
        numbers = {k: x for k, x in enumerate(leaves) if trace.is_number(x)}
        if trace.outer and trace.outer.is_active_anywhere(*numbers.values()):
            return launch_loading(launcher, call, leaves, tuple(numbers))
        numbers = {k: trace.outside(float, x) for k, x in numbers.items()}
        if not any(is_double(x) for k, x in enumerate(leaves) if k not in numbers):
            for k in numbers:  # Their gradients are summed in the type of their arrays.
                leaves[k] = leaves[k].astype(leaves[k].device.default_float, copy=False)
    given = [numbers.get(k, x) for k, x in enumerate(leaves)] if numbers else leaves
    effects = trace.outside(_effects_of, launcher, call, roles, given)
    kernel, foreign = launcher.owner, call.skeleton and [*filter(is_foreign, leaves)]
    if not any(roles) and (foreign or not isinstance(kernel, Kernel)):
        arrays = [leaves[k] for k in effects.writes if isinstance(leaves[k], Array)]
        ours = [from_dlpack(x) for x in foreign or () if trace.has_shared]
        return trace.untraced(arrays, lambda *_: call.make(launcher.plans.entry, given), *ours)
    if written := [k for k in effects.writes if is_foreign(leaves[k])] if foreign else []:
        return _on_copies(trace, launcher, call, leaves, written)
    if foreign:
        leaves = _brought(call, leaves)
    if effects.guards and trace.is_tracked(*leaves):
        trace.guards[id(effects.guards)] = launcher._function.__name__, effects.guards
    if not isinstance(kernel, Kernel):
        return call_host_function(trace, launcher, call, leaves, effects.writes, numbers)
    launch = _Launch(kernel, call, effects, len(leaves))
    launch.numbers = numbers
    if trace.outer:
        launch.reads = range(len(leaves))
    if any(roles):
        _join(trace, launch, leaves)
        if key and not (numbers or launch.joined or call.twins or foreign):
            is_plain = plain_key and not (call.names or call.consts)
            known = _Known(launch, Observations(effects.guards), effects)
            trace.launches[plain_key if is_plain else key] = known
        if not (
            trace.outer or numbers or leaves[roles.index(True)].device.name == "python"
        ) and are_plain(leaves):
            dead = [k for k in effects.writes if not roles[k]]
            storage = Storage(kernel, call, dead, effects.out_of_place)
            launch.storage = trace.launches.setdefault(
                (id(effects.out_of_place), storage.grid), storage
            )
        return trace.outside(launch.note, trace, leaves)
    return trace.apply(launch, *leaves)


def _key_of(
    trace: Trace,
    launcher: Launcher[Any],
    arguments: Sequence[Any],
    keywords: dict[str, Any],
    other: Callable[[Any], object] | None = None,
) -> Hashable:
    """Equal for launches that one `_Launch` serves, as a loop's are. It is `None` unless all the
    arguments are numbers and arrays that are apart, or are not arrays and have a key from `other`.
    """
    key: list[Any] = [launcher, *keywords.items()]
    buffers = []
    for x in arguments:
        if type(x) is Array:
            cell = trace.cells.get(id(x._buffer))
            if cell and cell.is_number:
                return None
            key += x._form, cell is not None and cell.is_active
            buffers.append(x._buffer)
        elif type(x) in FLAT:
            key.append(type(x))
        elif other and not is_array(x):
            key.append(other(x))
        else:
            return None
    for value in keywords.values():
        for item in value if type(value) is tuple else [value]:
            if type(item) is not int and type(item) is not str:
                return None
    return tuple(key) if len(set(buffers)) == len(buffers) else None


def _on_copies(
    trace: Trace, launcher: Launcher[Any], call: FlatCall, leaves: list[Any], written: list[int]
) -> Any:
    """Make a call that writes NumPy's arrays. What it stores in one of floats has left."""
    cause = (
        f"`{launcher._function.__name__}` writes to an array of NumPy's or another library's, "
        "where a derivative would be lost"
    )
    hint = "make that array with `wz.zeros`, `wz.array` or the like"
    theirs = {k: x for k, x in enumerate(leaves) if isinstance(x, np.ndarray)}
    pairs = [(k, j) for k in written for j in theirs if j != k]
    if set(written) - set(theirs) or any(np.shares_memory(theirs[k], theirs[j]) for k, j in pairs):
        refuse(cause, hint)
    device = call.fixed.get("device") or device_of(leaves)
    copies = {k: asarray(theirs[k], device=device, copy=True) for k in written}
    result = call.make(launcher.enter, [copies.get(k, x) for k, x in enumerate(leaves)])
    for k, copy in copies.items():
        for own in trace.nest():
            if own.is_active(copy):
                own.let_out(cause, hint)
        theirs[k][...] = copy.numpy()
    return result


def _brought(call: FlatCall, leaves: list[Any]) -> list[Any]:
    """The leaves, with other libraries' arrays as ours."""
    device = call.fixed.get("device")
    return [
        (asarray(x, device=device) if device else from_dlpack(x)) if is_foreign(x) else x
        for x in leaves
    ]


def _join(trace: Trace, launch: _Launch, leaves: list[Any]) -> None:
    for k, j in itertools.product(launch.writes, range(launch.count)):
        x, other = leaves[k], leaves[j]
        is_near = j != k and type(other) is Array and other._buffer is x._buffer
        if is_near and share_elements(x, other):
            if (whole := launch.joined.get(k, launch.joined.get(j))) is None:
                whole = len(leaves)
                leaves.append(trace.whole(x))
                launch.reads = [*launch.reads, whole]
            same = [n for n in range(launch.count) if getattr(leaves[n], "_buffer", 0) is x._buffer]
            launch.joined |= dict.fromkeys(same, whole)
            launch.reads = [n for n in launch.reads if n not in same]
            if form_of(x).is_inexact:
                launch.duals = sorted({*launch.duals, *same})


def _of_derivative(trace: Trace, launcher: Launcher[Any], call: FlatCall, leaves: list[Any]) -> Any:
    arrays = [x for x in leaves if isinstance(x, Array)]
    if trace.is_active(*arrays):
        refuse_higher(launcher._function.__name__)
    return trace.untraced(arrays, call.make, launcher.plans.entry, leaves)


@handles(Tuner.rank)
def _tune(trace: Trace, *arguments: Any) -> Any:
    """Trials leave the arrays as they found them."""
    return trace.outside(Tuner.rank, *arguments)
