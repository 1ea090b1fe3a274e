"""Brings the arguments of an array function to one device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from wootz.array.core import Array
from wootz.array.creation import asarray, from_dlpack, plain
from wootz.array.precision import is_double
from wootz.launch.arguments import is_array, members
from wootz.runtime import registry
from wootz.runtime.base import Device
from wootz.subclasses import require_plain


class Ref:
    """Passes an array whole to the function of `wz.map` or `wz.mapreduce`, which may index it."""

    __slots__ = ("value",)

    def __init__(self, value: object, /) -> None:
        self.value = value

    def __repr__(self) -> str:
        return f"wootz.Ref({self.value!r})"


def as_array(x: object) -> Array:
    """`x` as an array. Another library's stays where it is; numbers go to the default device."""
    if isinstance(x, Array):
        return x
    return asarray(plain(x), device="cpu") if isinstance(x, np.ndarray) else asarray(x)


def as_arrays(*given: Any) -> list[Array]:
    """Each as an array, all on one device."""
    homes = {id(x.device) if isinstance(x, Array) else None for x in given}
    if len(homes) == 1 and None not in homes:
        return list(given)
    device = device_of(given)
    return [_beside(given, x, device) for x in given]


def _beside(others: Sequence[object], value: object, device: Device) -> Array:
    """`value` on `device`. Python's floats stay doubles if they are to meet doubles."""
    is_pythons = isinstance(value, float | complex | list | tuple) and not _arrays_in([value])
    if is_pythons and any(map(is_double, [*others, *_arrays_in(others)])):
        value = plain(value)
    return asarray(value, device=device)


def on_one_device(
    given: Sequence[object], device: Device | None = None
) -> tuple[Device, list[Any]]:
    """The device to work on, and `given` with its arrays and lists as arrays there.

    A `Ref` stays one. So do numbers, and whatever else a kernel takes by value.
    """
    device = device or device_of(given)

    def brought(value: object) -> object:
        if isinstance(value, Ref):
            is_list = isinstance(value.value, list)
            return Ref(_beside(given, value.value, device)) if is_list else value
        if isinstance(value, Array) or type(value) in (int, float):
            return value
        if isinstance(value, np.ndarray) and not value.ndim:
            value = value[()]
        is_foreign = is_array(value) or isinstance(value, list)
        return _beside(given, value, device) if is_foreign else value

    return device, [brought(value) for value in given]


def device_of(given: Sequence[object]) -> Device:
    """That of the device arrays among `given`; else the CPU for host arrays; else the default."""
    require_plain(*(arrays := _arrays_in(given)))
    found = list({id(x.device): x.device for x in arrays if isinstance(x, Array)}.values())
    if len(found) > 1:
        raise ValueError(
            f"the arrays are on two devices, {found[0]} and {found[1]}; move one with `.to_device`"
        )
    if found:
        return found[0]
    homes = [from_dlpack(x).device for x in arrays if not isinstance(x, np.ndarray)]
    gpus = [home for home in homes if home.name != "cpu"]
    return gpus[0] if gpus else registry.device("cpu" if arrays else None)


def _arrays_in(given: Sequence[object]) -> list[object]:
    found = []
    for value in given:
        if is_array(value):
            found.append(value)
        elif isinstance(value, Ref):
            found += _arrays_in([value.value])
        elif not isinstance(value, int | float):
            found += _arrays_in([member for _, member in members(value) or ()])
    return found
