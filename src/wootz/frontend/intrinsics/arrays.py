"""NumPy's functions: each is inlined, down to primitives, which go to the operands' kind."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from wootz import dtypes
from wootz.dtypes import DType
from wootz.frontend.array_errors import refuse
from wootz.frontend.arrays.host import HostArrays
from wootz.frontend.arrays.kind import ArrayKind, Sizes, element_type
from wootz.frontend.arrays.strided import StridedKind
from wootz.frontend.arrays.tile import Tiles
from wootz.frontend.arrays.vector import Vectors
from wootz.frontend.context import Context, Unreachable
from wootz.frontend.forecast import forecaster
from wootz.frontend.intrinsics.derivatives import trees
from wootz.frontend.intrinsics.table import implements
from wootz.frontend.operations import containers, matrices, numbers, objects, views
from wootz.frontend.values import (
    Builtin,
    LazyArray,
    Object,
    Range,
    Scalar,
    TileValue,
    View,
    as_int,
    expect,
    is_list,
    is_number,
    is_static,
)
from wootz.numpy import elements, joining, primitives
from wootz.numpy.catalogue import SPELLINGS, respelt
from wootz.numpy.dispatch import COMPILE_TIME, ArrayFunction


def kind_of(cx: Context, *operands: Object) -> ArrayKind:
    if any(isinstance(x, TileValue) for x in operands):
        return Tiles(cx)
    if host := cx.host_for(*operands):
        return HostArrays(cx, host)
    return StridedKind(cx) if any(isinstance(x, View) for x in operands) else Vectors(cx)


def _frozen(cx: Context, value: Object) -> Object:
    """`value` with tuples for its lists, which no function here changes."""
    if is_list(value) or type(value) is tuple:
        return tuple(_frozen(cx, item) for item in containers.listed(cx, value))
    if isinstance(value, Range) and is_static((value.start, value.stop, value.step)):
        return tuple(containers.listed(cx, value))
    return value


# Functions


@functools.cache
def inlined(function: ArrayFunction) -> Builtin:
    def call(cx: Context, /, *arguments: Object, **keywords: Object) -> Object:
        if keywords.get("dtype") is not None:
            numbers.as_dtype(cx, keywords["dtype"])
        named = {name: _frozen(cx, value) for name, value in keywords.items()}
        outer, cx.array_function = cx.array_function, cx.array_function or function.name
        try:
            work = functools.partial(
                cx.call, function.body, *(_frozen(cx, x) for x in arguments), **named
            )
            return forecaster(cx).discounted(work)
        except Unreachable:
            site = cx.sites[-1]
            if not site.dtypes and isinstance(error := site.render(iter(())), Exception):
                refuse(cx, error)
            raise
        finally:
            cx.array_function = outer

    return Builtin(function.__name__, call)


def _as_numpy(
    theirs: Callable[..., Object], cx: Context, /, *arguments: Object, **keywords: Object
) -> Object:
    given, named = respelt(theirs, arguments, keywords)
    return numbers.as_numpy_int(cx, cx.call(SPELLINGS[theirs], *given, **named))


def _now(function: Callable[..., Object], what: str, cx: Context, /, *given: Object) -> Object:
    arguments = tuple(_frozen(cx, x) for x in given)
    if not is_static(arguments):
        cx.require_constant(what)
    try:
        return function(*arguments)
    except (TypeError, ValueError, IndexError) as error:
        refuse(cx, error)


for _theirs in SPELLINGS:
    implements(_theirs)(functools.partial(_as_numpy, _theirs))
_ON_TYPES: dict[Callable[..., object], str] = dict.fromkeys(
    (dtypes.as_dtype, dtypes.promote, dtypes.real_part), "an element type"
)
for _function, _what in (COMPILE_TIME | _ON_TYPES).items():
    implements(_function)(functools.partial(_now, _function, _what))

# Questions


@implements(primitives.as_array)
def as_array(cx: Context, x: Object, /) -> Object:
    if isinstance(x, np.ndarray) and not matrices.is_matrix(x):
        return views.as_view(cx, x) if x.ndim else x[()]
    if isinstance(x, TileValue | LazyArray | View) or is_number(x):
        return x
    if isinstance(x, tuple) and any(isinstance(i, TileValue) or cx.host_for(i) for i in x):
        return cx.call(joining.stack, x)
    return matrices.as_matrix(cx, x)


@implements(primitives.as_arrays)
def _as_arrays(cx: Context, /, *given: Object) -> Object:
    arrays = [as_array(cx, x) for x in given]
    if not any(isinstance(x, TileValue) for x in arrays):
        return tuple(arrays)
    pairs = zip(given, arrays, strict=True)
    return tuple(
        x if is_number(x) else matrices.as_tile(cx, old if isinstance(old, np.ndarray) else x)
        for old, x in pairs
    )


@implements(primitives.common_type)
def _common_type(cx: Context, /, *arrays: Object) -> DType:
    """Floats go first, as NumPy's promotion is not associative: float16 holds int8 and uint8."""
    types = sorted((element_type(cx, x) for x in arrays), key=lambda t: t.dtype.kind not in "fc")
    return functools.reduce(functools.partial(numbers.promote, cx), types).dtype


implements(primitives.named_type)(lambda cx, x, spec, /: numbers.as_dtype(cx, spec))
implements(primitives.is_known)(lambda cx, value, /: is_static(_frozen(cx, value)))
implements(primitives.is_thread_local)(
    lambda cx, x, /: type(kind_of(cx, x)) in (Vectors, StridedKind) and len(x.shape) == 2
)


@implements(primitives.has_library)
def _has_library(cx: Context, x: Object, /) -> bool:
    return bool(cx.host_for(x)) and not cx.modes


@implements(primitives.by_library)
def _by_library(
    cx: Context, step: ArrayFunction, shape: Sizes, dtypes: Sequence[DType], /, *given: Object
) -> Object:
    assert cx.host
    return HostArrays(cx, cx.host).by_library(step.name, shape, dtypes, given)


@implements(primitives.leaves)
def _leaves(cx: Context, tree: Object, /) -> Object:
    return tuple(trees.leaves(cx, _frozen(cx, tree)))


@implements(primitives.rebuilt)
def _rebuilt(cx: Context, model: Object, items: Object, /) -> Object:
    remaining = iter(containers.listed(cx, items))
    return trees.mapped(cx, lambda leaf: next(remaining), model)


# Primitives


def _flag(cx: Context, value: Object, name: str) -> bool:
    return bool(value) if is_static(value) else cx.require_constant(f"`{name}`")


def _maker(cx: Context, shape: Sizes, *operands: Object) -> ArrayKind:
    """The kind of the operands, unless the result is too large for a thread."""
    kind = kind_of(cx, *operands)
    if type(kind) is not Vectors or (
        is_static(tuple(shape)) and matrices.can_hold([*map(as_int, shape)])
    ):
        return kind
    if cx.host:
        return HostArrays(cx, cx.host)
    return Tiles(cx) if cx.grid and cx.grid.has_tiles else kind


def _require_cpu(cx: Context, device: Object) -> None:
    if device is not None and getattr(device, "name", device) != "cpu":
        cx.fail("a compiled function can allocate only on the cpu")


@implements(primitives.iota)
def _iota(cx: Context, like: Object, size: int | Scalar, device: Object = None, /) -> Object:
    _require_cpu(cx, device)
    kind = HostArrays(cx, cx.host) if cx.host and like is None else _maker(cx, [size], like)
    return kind.iota(size)


@implements(primitives.full)
def _full(
    cx: Context,
    like: Object,
    shape: Sizes | None,
    value: Object,
    dtype: Object,
    device: Object = None,
    storage: Object = None,
    /,
) -> Object:
    _require_cpu(cx, device)
    model = as_array(cx, like if like is not None else 0.0 if value is None else value)
    if not cx.host and (
        like is None or (isinstance(model, View) and not matrices.fixed_shape(model))
    ):
        cx.fail(
            "arrays can be allocated only in a `@wz.jit` function, and not in a kernel",
            "use `wz.local_array`, or pass the array as an argument",
        )
    element = element_type(cx, model).dtype if dtype is None else numbers.as_dtype(cx, dtype)
    sizes = expect(objects.attribute(cx, model, "shape"), tuple) if shape is None else shape
    kind = HostArrays(cx, cx.host) if cx.host else kind_of(cx, model)
    return kind.full(sizes, value, element)


@implements(primitives.map)
def _map(cx: Context, function: Object, /, *operands: Object, out: Object = None) -> Object:
    outline = None

    def flat(*items: Object) -> Object:
        nonlocal outline
        outline = trees.mapped(cx, lambda leaf: None, result := cx.call(function, *items))
        return result if outline is None else _leaves(cx, result)

    found = matrices.elementwise(cx, flat, *operands)
    found = found if outline is None else _rebuilt(cx, outline, found)
    return found if out is None else cx.call(elements.stored, found, out)


@implements(primitives.reduce)
def _reduce(
    cx: Context, x: Object, name: str, axes: Sequence[int], keepdims: Object, dtype: DType | None, /
) -> Object:
    return kind_of(cx, x).reduce(x, name, axes, _flag(cx, keepdims, "keepdims"), dtype)


@implements(primitives.scan)
def _scan(cx: Context, x: Object, name: str, axis: int, dtype: DType | None, /) -> Object:
    return kind_of(cx, x).scan(x, name, axis, dtype)


@implements(primitives.matmul)
def _matmul(cx: Context, a: Object, b: Object, shape: Sizes, dtype: DType, /) -> Object:
    return kind_of(cx, a, b).matmul(a, b, shape, dtype)


@implements(primitives.sort)
def _sort(cx: Context, x: Object, descending: Object, with_order: bool, /) -> Object:
    return kind_of(cx, x).sort(x, _flag(cx, descending, "descending"), with_order)


@implements(primitives.view)
def _view(cx: Context, x: Object, places: primitives.Places, shape: Sizes, /) -> Object:
    return _maker(cx, shape, x).view(x, places, shape)


@implements(primitives.reshape)
def _reshape(cx: Context, x: Object, shape: Sizes, may_copy: Object, /) -> Object:
    return _maker(cx, shape, x).reshape(x, shape, _flag(cx, may_copy, "copy"))


@implements(primitives.concat)
def _concat(cx: Context, parts: Object, axis: int, shape: Sizes, dtype: DType, /) -> Object:
    arrays = containers.listed(cx, parts)
    return _maker(cx, shape, *arrays).concat(arrays, axis, shape, dtype)


@implements(primitives.gather)
def _gather(cx: Context, x: Object, indices: Object, /) -> Object:
    picks = containers.listed(cx, indices)
    return kind_of(cx, x, *picks).gather(x, picks)


@implements(primitives.scatter)
def _scatter(cx: Context, x: Object, indices: Object, values: Object, /) -> None:
    kind_of(cx, x).scatter(x, containers.listed(cx, indices), values)
