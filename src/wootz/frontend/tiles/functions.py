"""The functions of Wootz and NumPy that take a tile, each of which is also a method of one."""

from __future__ import annotations

import functools
from collections.abc import Callable

from wootz.frontend.captures import is_ours
from wootz.frontend.context import Context
from wootz.frontend.operations import numbers
from wootz.frontend.tiles import algebra, lifting, shapes
from wootz.frontend.values import Builtin, Object, Tile


def _full_like(cx: Context, x: Tile, /, fill_value: Object, dtype: Object = None) -> Object:
    element = x.dtype if dtype is None else numbers.as_dtype(cx, dtype)
    return shapes.broadcast_to(cx, lifting.converted(cx, fill_value, element), x.shape)


def _map(cx: Context, function: Object, /, *operands: Object) -> Object:
    return lifting.elementwise(cx, functools.partial(cx.call, function), *operands)


_FUNCTIONS: dict[str, Callable[..., Object]] = {
    **{
        name: functools.partial(algebra.reduce, name)
        for name in ("sum", "prod", "min", "max", "any", "all")
    },
    **{f"arg{name}": functools.partial(algebra.arg_extreme, name) for name in ("min", "max")},
    **{
        prefix + name: functools.partial(scan, name)
        for prefix, scan in (("cum", algebra.scan), ("cumulative_", algebra.cumulative))
        for name in ("sum", "prod")
    },
    "mean": algebra.mean,
    "var": algebra.var,
    "std": functools.partial(algebra.var, root=True),
    "tril": functools.partial(algebra.triangle, "less_equal"),
    "triu": functools.partial(algebra.triangle, "greater_equal"),
    "outer": algebra.outer,
    "matmul": algebra.matmul,
    "dot": algebra.dot,
    **dict.fromkeys(("concat", "concatenate"), shapes.concat),
    **dict.fromkeys(("transpose", "permute_dims"), shapes.transpose),
    **dict.fromkeys(("swapaxes", "matrix_transpose"), shapes.swapaxes),
    **dict.fromkeys(("ravel", "flatten"), shapes.ravel),
    **{
        function.__name__: function
        for function in (shapes.reshape, shapes.stack, shapes.flip, shapes.broadcast_to)
    },
    "expand_dims": shapes.expand_dims,
    "squeeze": shapes.squeeze,
    "split": shapes.split,
    "astype": lambda cx, x, dtype: lifting.cast(cx, x, numbers.as_dtype(cx, dtype)),
    "full_like": _full_like,
    "zeros_like": functools.partial(_full_like, fill_value=0),
    "ones_like": functools.partial(_full_like, fill_value=1),
    "map": _map,
}


def named(name: str) -> Builtin | None:
    function = _FUNCTIONS.get(name)
    if not function:
        return None

    @functools.wraps(function)
    def call(cx: Context, /, *arguments: Object, **keywords: Object) -> Object:
        if keywords.get("dtype") is not None:
            keywords["dtype"] = numbers.as_dtype(cx, keywords["dtype"])
        return function(cx, *arguments, **keywords)

    return Builtin(name, call)


def find(cx: Context, callee: Object, arguments: tuple[Object, ...]) -> Builtin | None:
    """What `callee` means for these arguments, if they have a tile that it is defined for."""
    name = getattr(callee, "__name__", None)
    if not (cx.grid and cx.grid.has_tiles and arguments and name in _FUNCTIONS):
        return None
    module = str(getattr(callee, "__module__", ""))
    subjects = arguments[1:] if name == "map" else shapes.items_of(cx, arguments[0])
    takes_tile = any(isinstance(subject, Tile) for subject in subjects)
    is_known = is_ours(module) or module.partition(".")[0] == "numpy"
    return named(str(name)) if takes_tile and is_known else None
