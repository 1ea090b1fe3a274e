"""Separates the arguments of a kernel's `vjp` or `jvp` from their shadows."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from wootz import dtypes
from wootz.frontend import signature
from wootz.frontend.signature import member_name
from wootz.language.derivatives import Dual
from wootz.language.matrices import MatrixValue
from wootz.launch.arguments import is_array, members
from wootz.launch.call import Call
from wootz.launch.derivatives.shadows import Pair, repeats_elements
from wootz.runtime.view import Strided


def changed_leaves(name: str, value: Any, change: Callable[[str, Any], Any]) -> Any:
    """`value` with `change` of each dual, array and number in it, which is told its name."""
    parts = None if isinstance(value, Dual | np.ndarray) else members(value)
    if parts is None:
        return change(name, value)
    new = {key: changed_leaves(member_name(name, key), part, change) for key, part in parts}
    if all(new[key] is part for key, part in parts):
        return value
    if isinstance(value, tuple):
        return tuple.__new__(type(value), new.values())
    changed = copy.copy(value)
    for key, part in new.items():
        object.__setattr__(changed, key, part)
    return changed


def separated(name: str, value: Any, duals: dict[str, Dual]) -> Any:
    """`value` with each dual's primal in its place. `duals` gets one for each array and number."""

    def primal(name: str, leaf: Any) -> Any:
        if not isinstance(leaf, Dual):
            return leaf
        duals.update(_leaves(name, leaf.primal, leaf.shadow))
        return leaf.primal

    return changed_leaves(name, value, primal)


def _leaves(name: str, primal: Any, shadow: Any) -> Iterator[tuple[str, Dual]]:
    """A tuple or dataclass has a shadow of its own form, with `None` for what is constant."""
    parts = None if isinstance(primal, np.ndarray) else members(primal)
    if parts is not None:
        shadows = dict(members(shadow) or ())
        if [key for key, _ in parts] != list(shadows):
            raise TypeError(f"the shadow of `{name}` must have the same members as `{name}`")
        for key, part in parts:
            if shadows[key] is not None:
                yield from _leaves(member_name(name, key), part, shadows[key])
    elif is_array(shadow):
        yield name, Dual(primal, shadow)
    else:
        raise TypeError(
            f"the shadow of `{name}` must be an array, for a number one with no axes, "
            f"but it is a {type(shadow).__name__}"
        )


def pairs_of(
    call: Call, duals: Mapping[str, Dual], views: Mapping[int, Strided]
) -> dict[int, Pair]:
    """Every array, and each number that has a shadow, by the position of its parameter."""
    positions = {name: position for name, _, position in signature.positions(call.signature)}
    pairs = {
        position: Pair(name, views[call.arrays[position]], None)
        for name, position in positions.items()
        if position in call.arrays
    }
    for name, dual in duals.items():
        shadow = views[id(dual.shadow)]
        _check(name, views.get(id(dual.primal)) or dual.primal, shadow)
        if isinstance(dual.primal, MatrixValue) and dual.primal.is_matrix:
            for k, place in enumerate(np.ndindex(*shadow._shape)):
                pairs[positions[member_name(name, k)]] = Pair(name, None, _element(shadow, place))
        else:
            pairs[positions[name]] = Pair(name, views.get(id(dual.primal)), shadow)
    return pairs


def _element(view: Strided, place: tuple[int, ...]) -> Strided:
    offset = view._offset + sum(k * stride for k, stride in zip(place, view._strides, strict=True))
    return Strided(view._buffer, offset, view._dtype, (), (), view._writable)


def _check(name: str, primal: Any, shadow: Strided) -> None:
    if isinstance(primal, Strided):
        shape, dtype = primal._shape, primal._dtype
        fits = dtype.kind in "fc" and shadow._dtype in (
            dtype,
            dtypes.promote(dtype, dtypes.float32),
        )
    else:
        shape, dtype = np.shape(primal), dtypes.as_dtype(np.asarray(primal).dtype)
        fits = shadow._dtype.is_float and dtype.is_float
    if not fits:
        raise TypeError(
            f"`{name}` is of {dtype} and its shadow of {shadow._dtype}; "
            "only floats have derivatives, and those are floats of the same kind"
        )
    if shape != shadow._shape:
        raise ValueError(f"`{name}` has the shape {shape}, but its shadow has {shadow._shape}")
    if shadow._writable and repeats_elements(shadow):
        raise ValueError(f"the elements of the shadow of `{name}` overlap; pass a copy")
