"""`wz.map`, on which the elementwise functions are built too."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from wootz.array.core import Array, Template, allocate
from wootz.array.creation import from_dlpack
from wootz.array.deferral import fusions, open_fusion
from wootz.array.engine import inference
from wootz.array.engine.map_launch import MapLaunch
from wootz.array.engine.operands import Ref, device_of, on_one_device
from wootz.array.layouts import Iota
from wootz.array.memo import remember
from wootz.frontend.signature import ArgumentType, CompoundType, ScalarType
from wootz.language.tracing import primitive
from wootz.launch import renaming
from wootz.launch.arguments import is_array, members
from wootz.numpy.axes import broadcast_shapes
from wootz.numpy.elements import require_castable
from wootz.operands import ScalarFunction
from wootz.places import moved_from
from wootz.runtime import view
from wootz.runtime.base import Device

__all__ = ["Ref"]


T = TypeVar("T")

_NUMBERS = (float, int, complex, np.generic)


class MapPlan:
    """How to apply `f` to operands of certain forms, and to store its results in `out` or in new
    arrays. It holds none of the arrays that it was made for.
    """

    def __init__(
        self,
        f: ScalarFunction,
        device: Device,
        operands: Sequence[object],
        out: object,
        *,
        checked: bool,
        casts: bool = False,
    ) -> None:
        types = tuple(inference.element_type(operand) for operand in operands)
        inferred = inference.infer(f, types, device)
        self.f, self.type, self.stands_for = f, inferred.value, inferred.stands_for
        self.device, self.checked = device, checked
        self.family = renaming.outline(f), device.name, types
        arrays = [x for x in operands if isinstance(x, Array)]
        shapes = [x.shape for x in operands if isinstance(x, Array | Iota)]
        self.shape = broadcast_shapes(*shapes)
        self.storage = arrays[0].storage if arrays else None
        self.paths = tuple(path for path, _ in inference.numbers_in(self.type))
        self.has_refs = any(isinstance(operand, Ref) for operand in operands)
        self.template: Template | None = None
        self.launch: MapLaunch | None = None
        self.new: Callable[..., Any] = self._new
        if out is not None:
            self._fit(targets_in(self.type, out), casts)
        elif isinstance(self.type, ScalarType):
            self.template = Template.packed(device, self.type.dtype, self.shape, self.storage)
        self._parts = [] if out is not None else flat(self.type, self.shape, device, self.storage)

    def _fit(self, targets: Sequence[Array], casts: bool) -> None:
        for target, (_, dtype) in zip(targets, inference.numbers_in(self.type), strict=True):
            if not casts:
                require_castable(dtype, target.dtype)
            inference.element_type(target)
            if broadcast_shapes(self.shape, target.shape) != target.shape:
                raise ValueError(
                    f"a result of shape {self.shape} cannot be stored in shape {target.shape}"
                )
            self.shape = target.shape

    def _new(self, *operands: object) -> Any:
        result: Any
        if self.template:
            result = self.template.new()
            self._run([result, *operands])
            if self.launch and not self.has_refs:
                self.new = self.launch.filler(self.f, self.template)
        elif self._parts:
            result = tuple([template.new() for template in self._parts])
            self._run([*result, *operands])
        else:
            result = allocated(self.type, self.shape, self.device, self.storage)
            self._run([*targets_in(self.type, result), *operands])
        return result

    def into(self, out: Any, operands: Sequence[object]) -> Any:
        targets = [out] if self.paths == ((),) else targets_in(self.type, out)
        for target in targets:
            if not target._writable:
                raise ValueError("the output array is read-only")
        for target in targets:
            for operand in operands:
                if _clashes(target, operand):
                    fresh = apply(self.f, operands, checked=self.checked, device=self.device)
                    results = targets_in(self.type, fresh)
                    for own, result in zip(targets, results, strict=True):
                        own[...] = result
                    return out
        self._run([*targets, *operands])
        return out

    def _run(self, values: list[Any]) -> None:
        launch = self.launch
        if not launch:
            if 0 in self.shape:
                return
            launch = MapLaunch(
                self.device, self.shape, self.paths, values, self.family, self.checked
            )
            self.launch = launch
        if self.has_refs:
            values = [value.value if isinstance(value, Ref) else value for value in values]
        launch.run(self.f, values)


def _clashes(target: Array, operand: object) -> bool:
    """Whether a thread might read, in `operand`, an element that another writes."""
    if isinstance(operand, Array):
        if operand is target or not view.overlap(target, operand):
            return False
        return operand._words[16:] != target._words[16:] or operand.itemsize != target.itemsize
    if type(operand) is tuple:
        return any(_clashes(target, x if type(x) in (int, tuple) else Ref(x)) for x in operand)
    if type(operand) in (int, Iota):
        return False
    if isinstance(operand, Ref) and isinstance(operand.value, np.ndarray):
        return target.device.is_host and np.may_share_memory(target, operand.value)
    if isinstance(operand, Ref) and isinstance(operand.value, Array):
        return view.overlap(target, operand.value)
    if is_number(operand):
        return False
    inner = members(operand.value if isinstance(operand, Ref) else operand) or ()
    return any(_clashes(target, Ref(value)) for _, value in inner)


def allocated(
    type: ArgumentType, shape: tuple[int, ...], device: Device, storage: str | None
) -> Any:
    """Arrays for results of `type`, in its structure. A vector adds an axis, and a matrix two."""
    if isinstance(type, ScalarType):
        return allocate(shape, type.dtype, device, storage)
    if not isinstance(type, CompoundType):
        return None
    if isinstance(type.cls, tuple):
        return allocated(type.members[0][1], shape + type.cls, device, storage)
    parts = {key: allocated(inner, shape, device, storage) for key, inner in type.members}
    if issubclass(type.cls, tuple):
        return tuple.__new__(type.cls, parts.values())
    instance: Any = object.__new__(type.cls)
    for name, part in parts.items():
        object.__setattr__(instance, str(name), part)
    return instance


def flat(
    type: ArgumentType, shape: tuple[int, ...], device: Device, storage: str | None
) -> list[Template]:
    """The short way to what `allocated` makes, if `type` is that of a plain tuple of numbers."""
    parts = (
        [own for _, own in type.members]
        if isinstance(type, CompoundType) and type.cls is tuple
        else []
    )
    dtypes = [own.dtype for own in parts if isinstance(own, ScalarType)]
    return (
        [Template.packed(device, own, shape, storage) for own in dtypes]
        if len(dtypes) == len(parts)
        else []
    )


def targets_in(type: ArgumentType, out: object) -> list[Array]:
    """The array in `out` for each number of a result of `type`."""
    return list(_each_target(type, out))


def _each_target(type: ArgumentType, out: Any) -> Iterator[Array]:
    if isinstance(type, CompoundType) and not isinstance(type.cls, tuple):
        is_tuple = isinstance(out, tuple)
        if len(out) != len(type.members) if is_tuple else not isinstance(out, type.cls):
            raise TypeError(f"`out` must be a tuple of {len(type.members)}, as the result is")
        for k, (key, inner) in enumerate(type.members):
            yield from _each_target(inner, out[k] if is_tuple else getattr(out, str(key)))
    elif not isinstance(type, ScalarType | CompoundType):
        if out is not None:
            raise TypeError("the function returns nothing to store in `out`")
    elif not isinstance(out, Array):
        raise TypeError(f"`out` must be an array, not a {out.__class__.__name__}")
    elif isinstance(type, ScalarType):
        yield out
    elif isinstance(type.cls, tuple):
        if out.shape[-len(type.cls) :] != type.cls:
            raise ValueError(f"the shape {out.shape} of `out` must end in {type.cls}")
        yield from (out[(..., *at)] for at in np.ndindex(type.cls))


def form_of(value: object) -> object:
    """All that a plan depends on in an operand; `None` if that is not easily told."""
    if isinstance(value, Array):
        return value._form
    if type(value) is int or is_number(value):
        return type(value)
    if isinstance(value, Ref):
        return (Ref, value.value._form) if isinstance(value.value, Array) else None
    if isinstance(value, Iota):
        return value._layout
    if type(value) is tuple:
        forms = tuple([form_of(item) for item in value])
        return None if None in forms else forms
    return None


def is_number(value: object) -> bool:
    return isinstance(value, _NUMBERS) and not isinstance(value, str)


_plans: dict[object, MapPlan] = {}


@primitive
def apply(
    f: ScalarFunction,
    operands: Sequence[object],
    out: object = None,
    *,
    checked: bool = False,
    casts: bool = False,
    device: Device | None = None,
) -> Any:
    """`map`. Unless `checked`, the indices and integers in `f` are trusted to be in range. With
    `casts`, `out` may be of any type.
    """
    if fusions and (fusion := open_fusion()):
        run = functools.partial(apply, out=out, checked=checked, casts=casts, device=device)
        return fusion.consume(run, f, operands, out)
    forms = *map(form_of, operands), out is not None and form_of(out)
    key = id(getattr(f, "__code__", f) if checked else f), checked, casts, *forms
    plan = _plans.get(key)
    if not (plan and plan.stands_for(f)):
        if out is not None and not isinstance(out, Array) and is_array(out):
            return _into_foreign(f, operands, out, checked)
        given = [*operands, (out,)]
        device, (*operands, _) = on_one_device(given, device)
        plan = MapPlan(f, device, operands, out, checked=checked, casts=casts)
        is_fixed = any(isinstance(x, Array) for x in (*given, out))
        if is_fixed and None not in forms and all(map(operator.is_, given, operands)):
            remember(_plans, key, plan)
    return plan.new(*operands) if out is None else plan.into(out, operands)


def itself(value: T) -> T:
    return value


def _into_foreign(f: ScalarFunction, operands: Sequence[object], out: object, checked: bool) -> Any:
    shared = from_dlpack(out, copy=False)
    if shared.device is device_of([*operands, out]):
        apply(f, operands, shared, checked=checked)
    else:
        shared[...] = apply(f, operands, shared.to_device(device_of(operands)), checked=checked)
    shared.device.synchronize()
    return out


def map_checked(f: ScalarFunction, /, *args: object, out: object = None) -> object:
    if not callable(f):
        raise TypeError(f"`wz.map` takes a function first, not a {type(f).__name__}")
    return apply(f, args, out, checked=True)


def store(result: Array, out: object) -> None:
    apply(itself, [result], out)


__getattr__ = moved_from(__name__)
