"""Skips the Python of a function whose gradient is one graph, as `jax.jit` would.

That needs no word from its author, where the bytecode shows that the function is pure. It is then
run once on arrays that have no memory. If it does anything but what a trace could defer, such as
read a value, nothing has happened yet, and a trace runs it as usual.
"""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from types import CodeType, FunctionType
from typing import Any, NoReturn

import numpy as np

from wootz.array.core import Array
from wootz.array.creation import asarray, filled, imported
from wootz.array.elementwise import gathered
from wootz.array.fusion.purity import Purity, Transparent, key_of
from wootz.array.layouts import Iota
from wootz.array.mapping import apply, is_number
from wootz.array.memo import remember
from wootz.autodiff import clusters, trees
from wootz.autodiff.cells import form_of
from wootz.autodiff.clusters import Variable, variable_of
from wootz.autodiff.equations import Graph, is_worth_fusing, unfused
from wootz.autodiff.lazy import Describe, described
from wootz.autodiff.shadows import zeros
from wootz.autodiff.trace import Trace
from wootz.runtime.base import Device

_MAX_VARIABLES, _MAX_BYTES, _MAX_CONSTANT_BYTES = 2048, 1 << 29, 1 << 22
"""A trace takes larger functions, since it can keep to a bound on memory."""
_MAX_GATHERS = 4
"""The gradient of each is as large as its source, where a trace adds only what was read."""
_TRIES, _HITS_FOR_A_TRY = 4, 64
"""It takes longer than a trace, so it stops for code whose closures or shapes keep changing."""


class _CannotStage(Exception):
    pass


class _Staging(Graph):
    """Real arrays that the function captures or makes become `constants`."""

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self.constants: dict[Hashable, tuple[Array, Array]] = {}
        self.is_spoilt, self._made_bytes = False, 0
        self._gathers = Counter[Variable]()

    def outside(self, *arguments: Any, **keywords: Any) -> NoReturn:
        self.is_spoilt = True  # The function may catch the error.
        raise _CannotStage

    apply = note = release = stop_deferring = let_out = see = outside

    def is_active(self, *values: object) -> bool:
        return any(isinstance(x, Array) for x in values)

    is_tracked = is_active

    def handle(
        self, function: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        """What depends on no array is made now, and nothing ever writes to it."""
        if function is imported:
            return self._counted(Trace.outside(self, imported, *arguments[:3], True)[0]), True
        if (function is filled and not isinstance(arguments[2], Array)) or (
            function is apply and _is_pattern(arguments[1])
        ):
            return self._counted(Trace.outside(self, function, *arguments, **keywords))
        return super().handle(function, arguments, keywords)

    def _counted(self, x: Array) -> Array:
        self._made_bytes += x.nbytes
        return x if self._made_bytes <= _MAX_CONSTANT_BYTES else self.outside()

    def may_gather(self, source: Array, indices: Sequence[Array], axes: Sequence[int]) -> bool:
        self._gathers[variable := variable_of(self.symbol(source))] += 1
        return self._gathers[variable] <= _MAX_GATHERS

    def defer(
        self, describe: Describe, fixed: tuple[Any, ...], operands: Sequence[Any], out: Any = None
    ) -> Array:
        if not all(isinstance(x, Array) or is_number(x) for x in operands):
            operands = gathered(operands, None)[1]
        kind = None if out is not None else described(describe, fixed, operands)
        if not kind or len(self.values) >= _MAX_VARIABLES:
            self.outside()
        value = self.add(kind, kind.converted(list(map(self.symbol, operands))))
        depends = any(source.is_active for _, source in value.arrays().values())
        value.is_active = depends and kind.is_differentiable
        return value.array

    def symbol(self, x: Any) -> Any:
        if not isinstance(x, Array):
            return x
        if isinstance(x._buffer, Variable):
            return x if x.dtype is x._buffer.form.dtype else self.outside()
        return self.constants.setdefault(x._words, (x, _blank(x)))[1]


def _is_pattern(operands: Sequence[object]) -> bool:
    kinds = set(map(type, operands))
    return Iota in kinds and kinds <= {Iota, int, float}


class _StagedGradient:
    """The launches that give the result of `f(*arguments)`, and its gradients by some of those."""

    def __init__(
        self, f: FunctionType, arguments: list[Any], positions: Sequence[int], has_aux: bool
    ) -> None:
        given = trees.mapped(_blank, arguments)
        inputs, primals = _arrays_in(given), trees.leaves([given[k] for k in positions])
        _require(all(type(x) is Array and x.dtype.is_float and x._is_packed for x in primals))
        for x in primals:
            variable_of(x).is_active = True
        graph, before = _Staging(primals[0].device), _identities(given)
        with graph:
            result = f(*given)
            _require(
                _key(result, []) is not None and np.ndarray not in map(type, trees.leaves(result))
            )
            results = _apart(list(map(graph.symbol, _arrays_in(result))))
        _require(not has_aux or (type(result) is tuple and len(result) == 2))
        output = result[0] if has_aux else result
        _require(type(output) is Array and not output.shape and output.dtype.is_float)
        _require(not graph.is_spoilt and _identities(given) == before)
        _require(sum(value.form.nbytes for value in graph.values) <= _MAX_BYTES)

        forward, outputs = graph.values, list(map(variable_of, results))
        found = graph.reverse({outputs[0]: (seed := _blank(outputs[0].array))}, primals)
        with graph:
            gradients = _apart(
                [found[k] if k in found else _zeros(x) for k, x in enumerate(primals)]
            )
        fuses = is_worth_fusing(forward)
        kept = clusters.residuals(forward, outputs, graph.values, gradients, fuses)
        made = results + [v.array for v in forward if v in kept and v not in outputs]
        inputs += [own for _, own in graph.constants.values()]
        self._forward = clusters.plan(inputs, forward, made, fuses)
        self._backward = clusters.plan([*inputs, *made, seed], graph.values, gradients, fuses)
        self._constants = [x for x, _ in graph.constants.values()]
        self._one = filled(seed, None, 1, None)
        self._result = trees.mapped(lambda x: Array if type(x) is Array else x, result)
        self._primals = trees.skeleton(tuple([given[k] for k in positions]))

    def run(self, arrays: list[Array]) -> tuple[Any, Any]:
        inputs = arrays + self._constants
        made = self._forward.run(inputs)
        gradients, results = self._backward.run([*inputs, *made, self._one]), iter(made)
        result = trees.mapped(lambda x: next(results) if x is Array else x, self._result)
        return result, trees.refilled(self._primals, gradients)


def _require(condition: object) -> None:
    if not condition:
        raise _CannotStage


def _blank(x: Any) -> Any:
    return Variable(form_of(x)).array if type(x) is Array else x


def _arrays_in(tree: Any) -> list[Array]:
    return [x for x in trees.leaves(tree) if type(x) is Array]


def _identities(tree: Any) -> object:
    """This changes if a list or dict in it does."""
    return _key(tree, []), list(map(id, _arrays_in(tree)))


def _zeros(like: Array) -> Array:
    form = form_of(like)
    return unfused(lambda: zeros(form), like)


def _apart(arrays: list[Array]) -> list[Array]:
    """Each with a new buffer to itself."""
    found: dict[Variable, Array] = {}
    for x in arrays:
        value = variable_of(x)
        is_whole = x._is_packed and x._writable and x.size == value.count
        own = x if is_whole and value.kind and value not in found else x.copy()
        found[variable_of(own)] = own
    return list(found.values())


def _key(tree: Any, arrays: list[Any]) -> Hashable:
    """All of `tree` but NumPy's arrays and the elements of ours, which go to `arrays`."""
    if type(tree) is Array:
        arrays.append(tree)
        return tree._form
    if type(tree) is np.ndarray:
        arrays.append(tree)
        return np.ndarray
    if type(tree) in (list, tuple):
        keys = [type(tree), *[_key(x, arrays) for x in tree]]
    elif type(tree) is dict:
        keys = [dict, *map(key_of, tree), *[_key(x, arrays) for x in tree.values()]]
    else:
        return key_of(tree)
    return None if None in keys else tuple(keys)


class _Stages:
    """Those of one function. It holds only a twin of that, which can therefore die."""

    def __init__(self, f: FunctionType) -> None:
        self.twin = FunctionType(
            f.__code__, f.__globals__, f.__name__, f.__defaults__, f.__closure__
        )
        self.twin.__kwdefaults__ = f.__kwdefaults__
        self.purity = Purity(self.twin)
        self.known: dict[Hashable, _StagedGradient | None] = {}

    def is_current(self, f: FunctionType) -> bool:
        twin = self.twin
        is_same = f.__defaults__ is twin.__defaults__ and f.__kwdefaults__ is twin.__kwdefaults__
        return is_same and f.__code__ is twin.__code__ and self.purity.is_current()


_stages = weakref.WeakKeyDictionary[FunctionType, _Stages]()
_credit: dict[CodeType, int] = {}


def _may_try(code: CodeType) -> bool:
    if (credit := _credit.get(code, _TRIES * _HITS_FOR_A_TRY) - _HITS_FOR_A_TRY // 2) < 0:
        return False
    remember(_credit, code, credit)
    return True


def _of_numpys(
    f: FunctionType,
    arguments: Sequence[Any],
    positions: Sequence[int],
    has_aux: bool,
    arrays: list[Any],
) -> tuple[Any, Any] | None:
    """What is given as NumPy's comes back so."""
    device = next((x.device for x in arrays if type(x) is Array), "cpu")
    primals = tuple([arguments[k] for k in positions])
    is_on_host = Array not in map(type, trees.leaves(primals))
    if (has_aux and not is_on_host) or any(x.dtype.kind not in "biuf" for x in arrays):
        return None
    ours = trees.mapped(
        lambda x: asarray(x, device=device) if type(x) is np.ndarray else x, arguments
    )
    if not (found := staged_gradient(f, ours, positions, has_aux)):
        return None

    def as_numpys(x: Any) -> Any:
        return np.asarray(x)[()] if type(x) is Array else x

    gradients = trees.mapped(
        lambda x, own: as_numpys(own) if type(x) is np.ndarray else own, primals, found[1]
    )
    return trees.mapped(as_numpys, found[0]) if is_on_host else found[0], gradients


def staged_gradient(
    f: Any, arguments: Sequence[Any], positions: Sequence[int], has_aux: bool
) -> tuple[Any, Any] | None:
    """`f(*arguments)` and its gradients by those at `positions`, unless that needs a trace."""
    arrays: list[Any] = []
    f = f.__wrapped__ if isinstance(f, Transparent) else f
    if type(f) is not FunctionType or (outline := _key(arguments, arrays)) is None:
        return None
    if not ((stages := _stages.get(f)) and stages.is_current(f)):
        _stages.pop(f, None)
        if not _may_try(f.__code__):
            return None
        stages = _stages[f] = _Stages(f)
    if not stages.purity.is_pure or len(set(map(id, arrays))) < len(arrays):
        return None
    if (key := (outline, has_aux, *positions)) not in stages.known:
        if np.ndarray in map(type, arrays):
            if not (results := _of_numpys(f, arguments, positions, has_aux, arrays)):
                remember(stages.known, key, None, 2 * _TRIES)
            return results
        if not _may_try(f.__code__):
            return None
        try:
            found = _StagedGradient(stages.twin, list(arguments), positions, has_aux)
        except Exception:  # If it is the function's own, the trace will meet it too.
            found = None
        remember(stages.known, key, found, 2 * _TRIES)
    if not (staged := stages.known.get(key)):
        return None
    _credit[f.__code__] = min(_credit.get(f.__code__, 0) + 1, _TRIES * _HITS_FOR_A_TRY)
    try:
        return staged.run(arrays)
    except IndexError:
        try:
            staged.run(arrays)
        except IndexError:  # It is the function's own, and a trace names its line.
            return None
        raise
