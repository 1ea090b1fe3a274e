"""The derivatives of the other array primitives, and what a trace does when elements are read.

The gradient by a complex number holds those by its two parts, so a rule applies the conjugate
transpose. A tuned kernel that has no rule here runs as its source in `wootz.numpy`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from wootz.array import patterns, views
from wootz.array.algorithms import fft, linalg, norms, products, radix, searching, statistics
from wootz.array.core import Array
from wootz.array.creation import imported
from wootz.array.dlpack_export import Exportable
from wootz.array.elementwise import Ufunc
from wootz.array.indexing import IndexedAccess
from wootz.array.layouts import broadcast
from wootz.autodiff import roots
from wootz.autodiff.cells import form_of
from wootz.autodiff.equations import unfused
from wootz.autodiff.lazy import Deferrable, ReducedAxes
from wootz.autodiff.maps import conjugate, times
from wootz.autodiff.operations import Gather, Pure, Scatter
from wootz.autodiff.refusals import is_only_looked_at
from wootz.autodiff.shadows import zeros
from wootz.autodiff.tape import NonDifferentiable
from wootz.autodiff.trace import Trace, handles
from wootz.dtypes import DType
from wootz.language.elementwise import where
from wootz.language.graph import Domain
from wootz.numpy import creation, reductions
from wootz.numpy import linalg as matrices
from wootz.numpy import products as multiplying
from wootz.numpy.axes import other_axes, sizes_of
from wootz.numpy.dispatch import Shape, body_of
from wootz.numpy.fft import fitted
from wootz.numpy.indexing import take_along_axis
from wootz.numpy.joining import concat
from wootz.numpy.primitives import Places
from wootz.numpy.reducers import widened
from wootz.numpy.shapes import moveaxis, permuted


def _by_source(tuned: Callable[..., Any], source: Callable[..., Any]) -> None:
    @handles(tuned)
    def handle(trace: Trace, *arguments: Any) -> Any:
        if trace.is_active(*arguments):
            return body_of(source)(*arguments)
        return trace.apply(NonDifferentiable(tuned), *arguments)


_by_source(statistics.spread, reductions.spread)
_by_source(products.inner, multiplying.inner)
_by_source(products.cross_product, multiplying.cross_product)
_by_source(norms.p_norm, matrices.p_norm)
_by_source(patterns.triangle, creation.triangle)


def _without_derivative(function: Callable[..., Any]) -> None:
    handles(function)(
        lambda trace, *arguments: trace.apply(NonDifferentiable(function), *arguments)
    )


_without_derivative(searching.first_extreme)
_without_derivative(searching.true_places)
_without_derivative(searching.bisect)
_without_derivative(statistics.count_true)


def _adjoint(x: Array) -> Any:
    x = conjugate(x)
    return x.T if x.ndim == 2 else x.mT


# Reductions


@handles(statistics.reduce)
def _reduce(
    trace: Trace,
    x: Array,
    name: str,
    axes: Shape,
    keepdims: bool,
    dtype: DType | None,
    count: int | None = None,
) -> Any:
    fixed = name, axes, keepdims, dtype, count
    if (total := trace.defer(_deferred_reduction, fixed, (x,))) is None:
        total = trace.apply(_reduction(*fixed, x.shape), x)
    return trace.passed_on(x, total)


def _deferred_reduction(
    name: str, axes: Shape, keepdims: bool, dtype: DType | None, count: int | None, x: Array
) -> Deferrable | None:
    if name == "prod":
        return None
    operation = _reduction(name, axes, keepdims, dtype, count, x.shape)
    lift, op, identity, result = statistics.rule(name, x.dtype, dtype)
    shape = Domain(x.shape, axes).kept if keepdims else sizes_of(x.shape, other_axes(axes, x.ndim))
    if math.prod(sizes_of(x.shape, axes)) == 1:
        return Deferrable(operation, x, shape, result)
    finish, extras = (result, []) if count is None else (statistics.quotient(result), [count])
    reduction = ReducedAxes(axes, lift, op, identity, widened(result))
    return Deferrable(operation, x, shape, result, finish, reduction, extras)


def _reduction(
    name: str, axes: Shape, keepdims: bool, dtype: DType | None, count: int | None, shape: Shape
) -> Pure:
    kept = tuple([1 if axis in axes else size for axis, size in enumerate(shape)])

    def pull(_: list[int], gradient: Array, x: Any, total: Any) -> list[Any]:
        gradient = gradient if keepdims else _kept(gradient, axes, kept)
        if name == "sum":
            share = gradient / count if count else gradient
            return [share._viewed(broadcast(share._layout, shape), writable=False)]
        if name == "prod":
            return [times(gradient, _products_of_others(x, axes))]
        wins = _wins(x, total if keepdims else _kept(total, axes, kept))
        return [_share(wins, gradient, statistics.reduce(wins, "sum", axes, True, None))]

    def run(x: Array) -> Array:
        return statistics.reduce(x, name, axes, keepdims, dtype, count)

    return Pure(run, pull, [0] * (name != "sum"), name in ("min", "max"))


_wins = Ufunc("wins", lambda x, extreme: (x == extreme) | (x != x)).call
_share = Ufunc("share", lambda wins, whole, count: where(wins, whole / int(count), 0)).call
"""Those that tie have equal parts of the gradient."""


def _kept(total: Array, axes: Shape, shape: Shape) -> Array:
    """With its reduced `axes` back in place, as they are in `shape`."""
    return views.view(total, other_axes(axes, len(shape)), shape)


def _products_before(x: Array) -> Any:
    """Along the last axis."""
    return reductions.cumulative_prod(x, axis=-1, include_initial=True)[..., :-1]


def _products_of_others(x: Array, axes: Shape) -> Any:
    """Without a division, so that zeros are no exception."""
    order = other_axes(axes, x.ndim) + axes
    moved = permuted(x, order)
    rows = moved.reshape(*moved.shape[: x.ndim - len(axes)], math.prod(sizes_of(x.shape, axes)))
    others = _products_before(rows) * _products_before(rows[..., ::-1])[..., ::-1]
    return permuted(others.reshape(moved.shape), tuple(map(order.index, range(x.ndim))))


@handles(statistics.scan)
def _scan(trace: Trace, x: Array, name: str, axis: int, dtype: DType | None) -> Any:
    def pull(_: list[int], gradient: Array, x: Any, *rest: Any) -> list[Any]:
        later = moveaxis(gradient, axis, -1)
        if name == "sum":
            return [moveaxis(later[..., ::-1].cumsum(-1)[..., ::-1], -1, axis)]
        x = moveaxis(x, axis, -1)
        # Solves `s[i] = gradient[i] + x[i + 1] * s[i + 1]` by doubling the reach.
        factors, reach = x[..., 1:], 1
        while reach < x.shape[-1]:
            nearer = later[..., :-reach] + times(later[..., reach:], factors)
            later = concat((nearer, later[..., -reach:]), -1)
            factors, reach = factors[..., :-reach] * factors[..., reach:], 2 * reach
        return [moveaxis(times(later, _products_before(x)), -1, axis)]

    return trace.apply(Pure(statistics.scan, pull, [0] * (name != "sum")), x, name, axis, dtype)


# Indexing and sorting


@handles(IndexedAccess.read)
def _gather(trace: Trace, access: IndexedAccess) -> Any:
    operands, fields = (access.source, *access.indices), (access.shape, *access[3:])
    may_wait = trace.may_gather(access.source, access.indices, access.axes)
    if not may_wait or (result := trace.defer(_deferred_gather, fields, operands)) is None:
        result = trace.apply(Gather(access), *operands)
    return trace.passed_on(access.source, result)


def _deferred_gather(
    shape: Shape, axes: Shape, names: Shape, places: Places, may_repeat: bool, x: Array, *_: Array
) -> Deferrable:
    def on(source: Array, indices: Sequence[Array]) -> IndexedAccess:
        return IndexedAccess(source, shape, indices, axes, names, places, may_repeat)

    def pull(_: list[int], gradient: Array, source: Array, *rest: Array) -> list[Array]:
        def scattered(terms: Array, *indices: Array) -> Array:
            on(total := zeros(form_of(source)), indices).add(terms)
            return total

        return [unfused(scattered, source, gradient, *rest[:-1])]

    return Deferrable(Pure(lambda x, *indices: on(x, indices).read(), pull), x, shape, x.dtype)


@handles(IndexedAccess.write)
def _scatter(trace: Trace, access: IndexedAccess, value: Array) -> None:
    trace.apply(Scatter(access, adds=False), access.source, *access.indices, value)


@handles(IndexedAccess.add)
def _scatter_add(trace: Trace, access: IndexedAccess, value: Array) -> None:
    trace.apply(Scatter(access, adds=True), access.source, *access.indices, value)


@handles(radix.sort)
def _sort(trace: Trace, x: Array, descending: bool, with_order: bool) -> Any:
    if not trace.is_tracked(x):
        return trace.outside(radix.sort, x, descending, with_order)
    values, order = trace.apply(NonDifferentiable(radix.sort), x, descending, True)
    return take_along_axis(x, order) if trace.is_active(x) else values, order


# Linear algebra


@handles(products.multiply)
def _matmul(trace: Trace, a: Array, b: Array, shape: Shape, dtype: DType) -> Any:
    if trace.has_roots and trace.is_steep(a) and trace.is_steep(b):
        a, b = roots.never_without_slope(trace, a), roots.never_without_slope(trace, b)
    if (result := trace.defer(_deferred_product, (shape, dtype), (a, b))) is None:
        reads = [1 - k for k, x in enumerate((a, b)) if trace.is_active(x)]
        result = trace.apply(Pure(products.multiply, _of_matmul, reads), a, b, shape, dtype)
    return trace.passed_on(a, trace.passed_on(b, result))


def _deferred_product(shape: Shape, dtype: DType, a: Array, b: Array) -> Deferrable:
    operation = Pure(lambda a, b: products.multiply(a, b, shape, dtype), _of_matmul)
    return Deferrable(operation, a, shape, dtype)


def _of_matmul(wanted: list[int], gradient: Array, a: Any, b: Any, *_: Any) -> list[Any]:
    if a.ndim == b.ndim == 2 and a.dtype is b.dtype:  # The usual case needs no checks.
        pairs = [(_adjoint(a), gradient) if k else (gradient, _adjoint(b)) for k in wanted]
        return [products.multiply(x, y, (len(x), y.shape[1]), a.dtype) for x, y in pairs]
    gradient = gradient[..., None] if b.ndim == 1 else gradient
    gradient = gradient[..., None, :] if a.ndim == 1 else gradient
    terms = []
    if 0 in wanted:
        term = gradient @ _adjoint(b[:, None] if b.ndim == 1 else b)
        terms.append(term[..., 0, :] if a.ndim == 1 else term)
    if 1 in wanted:
        left = a[None] if a.ndim == 1 else a
        if b.ndim <= 2 < left.ndim:  # One product sums over the stack too.
            rows = math.prod(left.shape[:-1])
            left, gradient = (x.reshape(rows, x.shape[-1]) for x in (left, gradient))
        term = _adjoint(left) @ gradient
        terms.append(term[..., 0] if b.ndim == 1 else term)
    return terms


@handles(linalg.solution)
def _solution(trace: Trace, a: Array, b: Array) -> Any:
    def pull(wanted: list[int], gradient: Array, a: Array, _: Any, x: Array) -> list[Any]:
        by_b = linalg.solution(_adjoint(a), gradient)
        return [by_b if k else -(by_b @ _adjoint(x)) for k in wanted]

    return trace.apply(Pure(linalg.solution, pull, [0], keeps_results=True), a, b)


@handles(linalg.determinants)
def _determinants(trace: Trace, x: Array) -> Any:
    def pull(_: list[int], by_value: Any, by_sign: Any, by_log: Any, *values: Array) -> list[Any]:
        x, value, sign, _magnitude = values
        terms = [] if by_log is None else [by_log]
        if by_value is not None:
            terms.append(by_value * conjugate(value))
        if by_sign is not None and sign.dtype.kind == "c":
            terms.append(1j * (by_sign * sign.conj()).imag)
        if not terms:
            return [None]
        return [sum(terms[1:], terms[0])[..., None, None] * _adjoint(matrices.inv(x))]

    return trace.apply(Pure(linalg.determinants, pull, [0], keeps_results=True), x)


@handles(linalg.cholesky_factor)
def _cholesky(trace: Trace, x: Array, upper: bool) -> Any:
    """Murray, "Differentiation of the Cholesky decomposition" (2016)."""

    def halved(x: Array) -> Any:
        return (creation.tril(x) + creation.tril(x, -1)) / 2

    def pull(_: list[int], gradient: Array, x: Any, upper: bool, factor: Array) -> list[Any]:
        gradient, factor = (gradient.mT, factor.mT) if upper else (gradient, factor)
        adjoint = _adjoint(factor)
        left = linalg.solution(adjoint, halved(adjoint @ gradient))
        both = linalg.solution(adjoint, _adjoint(left))
        term = halved(both + _adjoint(both))
        return [term.mT if upper else term]

    return trace.apply(Pure(linalg.cholesky_factor, pull, keeps_results=True), x, upper)


# Fourier transforms


def _transform(function: Callable[..., Array], adjoint: Callable[..., Any]) -> None:
    @handles(function)
    def handle(trace: Trace, x: Array, size: int, scale: float, *rest: bool) -> Any:
        def pull(_: list[int], gradient: Array, x: Any, *unused: Any) -> list[Any]:
            return [fitted(adjoint(gradient, size, scale, *rest), x.shape[-1])]

        return trace.apply(Pure(function, pull), x, size, scale, *rest)


def _of_real_output(gradient: Array, size: int, scale: float) -> Array:
    """Each term but the first and the middle one stands for its conjugate too."""
    terms = fft.from_real(gradient, size, scale)
    terms[..., 1 : (size + 1) // 2] *= 2
    return terms


_transform(fft.of_complex, lambda x, size, scale, back: fft.of_complex(x, size, scale, not back))
_transform(fft.from_real, lambda x, size, scale: fft.of_complex(x, size, scale, True))
_transform(fft.to_real, _of_real_output)


# Reading elements


def _reading(function: Callable[..., Any], *, shares: bool) -> None:
    @handles(function)
    def handle(trace: Trace, x: Array, *arguments: Any, **keywords: Any) -> Any:
        if not trace.is_active(x):
            if shares:
                trace.release(x._buffer)
            return trace.outside(function, x, *arguments, **keywords)
        if not is_only_looked_at():
            trace.let_out(
                "this value leaves for Python or another library, where its derivative is lost",
                "keep it an array and use Wootz's functions; or if it is meant to be a constant, "
                "take `wz.stop_gradient` of it first",
            )
        return trace.outside(function, views.read_only(x), *arguments, **keywords)


@handles(imported)
def _imported(trace: Trace, *arguments: Any) -> Any:
    """`Trace.handle` has seen what comes in."""
    return trace.outside(imported, *arguments)


_reading(Array.numpy, shares=False)
_reading(Array.__array__, shares=True)
_reading(Exportable._exported, shares=True)
