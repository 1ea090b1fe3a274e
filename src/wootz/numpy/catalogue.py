"""The public functions by name, and the functions and methods of NumPy's that they stand for."""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from wootz.language import elementwise
from wootz.numpy import (
    associative,
    contraction,
    creation,
    fft,
    indexing,
    joining,
    linalg,
    logic,
    padding,
    primitives,
    products,
    reductions,
    shapes,
    sorting,
)
from wootz.numpy.dispatch import Implementation
from wootz.operands import Tensor

MODULES = (
    creation,
    shapes,
    joining,
    padding,
    indexing,
    reductions,
    sorting,
    logic,
    products,
    contraction,
    associative,
)

FUNCTIONS: dict[str, Implementation] = {
    **{name: getattr(module, name) for module in MODULES for name in module.__all__},
    "map": primitives.map,
}
"""By their names in `wootz`."""

SPELLINGS: dict[Implementation, Implementation] = {
    **{getattr(np, name): function for name, function in FUNCTIONS.items() if hasattr(np, name)},
    **{
        getattr(theirs, name): getattr(ours, name)
        for theirs, ours in ((np.linalg, linalg), (np.fft, fft))
        for name in filter(str.islower, ours.__all__)
    },
    np.amin: reductions.min,
    np.amax: reductions.max,
    np.astype: elementwise.astype,
    np.copy: lambda x, /: primitives.as_array(x).copy(),
    np.ndim: lambda x, /: primitives.as_array(x).ndim,
    np.shape: lambda x, /: primitives.as_array(x).shape,
    np.size: lambda x, /: primitives.as_array(x).size,
}
"""By NumPy's own function."""


def respelt(
    theirs: Implementation, arguments: Sequence[object], keywords: dict[str, object]
) -> tuple[Sequence[object], dict[str, object]]:
    """The arguments of a call of NumPy's function, with those by position that Wootz's takes only
    so, as the array API has it.
    """
    if not keywords:
        return arguments, keywords
    names = _unshared_names(theirs)[len(arguments) :]
    moved = list(itertools.takewhile(keywords.__contains__, names))
    rest = {name: value for name, value in keywords.items() if name not in moved}
    return [*arguments, *map(keywords.get, moved)], rest


@functools.cache
def _unshared_names(theirs: Implementation) -> list[str]:
    own = inspect.signature(SPELLINGS[theirs]).parameters.values()
    count = sum(parameter.kind is parameter.POSITIONAL_ONLY for parameter in own)
    try:
        return list(inspect.signature(theirs).parameters)[:count]
    except ValueError:  # Some that are written in C have none.
        return []


def _reshape(x: Tensor, /, *shape: Any, order: str = "C", copy: bool | None = None) -> Tensor:
    return shapes.reshape(x, shape[0] if len(shape) == 1 else shape, order, copy=copy)


def _transpose(x: Tensor, /, *axes: Any) -> Tensor:
    is_one = len(axes) == 1 and not isinstance(axes[0], int)
    return shapes.transpose(x, axes[0] if is_one else axes if axes else None)


def _flatten(x: Tensor, /) -> Tensor:
    return shapes.reshape(x, -1, copy=True)


def _sort(x: Tensor, /, axis: int = -1, kind: str | None = None, *, stable: bool = True) -> None:
    x[...] = sorting.sort(x, axis, kind)


METHODS: dict[str, Implementation] = {
    **{name: function for name, function in FUNCTIONS.items() if hasattr(np.ndarray, name)},
    "clip": elementwise.clip,
    "round": elementwise.round,
    "reshape": _reshape,
    "transpose": _transpose,
    "flatten": _flatten,
    "sort": _sort,
}
