"""The element types of operands and results."""

from __future__ import annotations

import typing

from wootz.dtypes import DType, as_dtype
from wootz.language.elementwise import astype
from wootz.numpy.dispatch import DTypeLike, array_function, compile_time
from wootz.numpy.primitives import named_type
from wootz.operands import N, Output, T, Tensor


def cast(x: T, dtype: DType) -> T:
    """`x` as `dtype`: itself if it is, so that a weak vector stays weak."""
    return astype(x, dtype) if hasattr(x, "dtype") and as_dtype(x.dtype) != dtype else x


def inexact_type(x: Tensor, dtype: DTypeLike = None) -> DType:
    """The type of a mean or a norm of `x`, when NumPy's `dtype=` is `dtype`."""
    if dtype is not None:
        return named_type(x, dtype)
    return as_dtype(x.dtype) if as_dtype(x.dtype).kind in "fc" else named_type(x, float)


def squared_magnitude(z: N) -> N:
    return z.real * z.real + z.imag * z.imag if z.dtype.kind == "c" else z * z


def is_castable(source: DType, target: DType) -> bool:
    """NumPy's rule for `out=`: a result may lose precision, but not its kind."""
    return "buifc".index(source.kind) <= "buifc".index(target.kind)


@compile_time("an element type")
def require_castable(source: DType, target: DType) -> None:
    if not is_castable(source, target):
        raise TypeError(
            f"cannot cast the result from {source} to {target} with casting rule 'same_kind'"
        )


def stored(result: Tensor, out: Output) -> Tensor:
    """`result`, or if there is an `out` of its shape, that with `result` in it."""
    if out is None:
        return result
    shape = getattr(result, "shape", ())
    if tuple(out.shape) != shape:
        raise ValueError(f"a result of shape {shape} cannot be stored in {tuple(out.shape)}")
    target = typing.cast(Tensor, out)
    store(result, target)
    return target


@array_function
def store(result: Tensor, out: Tensor) -> None:
    require_castable(as_dtype(getattr(result, "dtype", type(result))), as_dtype(out.dtype))
    out[...] = result


def inexact(x: Tensor) -> Tensor:
    """`x`, with integers as floats."""
    return x if as_dtype(x.dtype).kind in "fc" else x * 1.0
