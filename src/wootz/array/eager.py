"""What a `wz.Array` does for NumPy's functions: each call runs kernels at once.

It has the primitives, and tuned kernels for a few steps that the primitives would take in several
passes. For all else it runs the source in `wootz.numpy`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from wootz.array import creation, indexing, mapping, patterns, shortcuts, views
from wootz.array.algorithms import (
    fft,
    jacobi,
    linalg,
    norms,
    products,
    radix,
    reduction,
    scanning,
    searching,
    statistics,
)
from wootz.array.core import Array
from wootz.array.elementwise import Ufunc
from wootz.array.engine import operands
from wootz.array.inspection import result_type
from wootz.array.precision import read_dtype
from wootz.dtypes import DType
from wootz.numpy import (
    associative,
    elements,
    elimination,
    logic,
    primitives,
    reductions,
    shapes,
    sorting,
)
from wootz.numpy import creation as making
from wootz.numpy import fft as transforms
from wootz.numpy import indexing as selecting
from wootz.numpy import jacobi as rotating
from wootz.numpy import linalg as matrices
from wootz.numpy import products as multiplying
from wootz.numpy.dispatch import body_of
from wootz.operands import ScalarFunction

Implementations = dict[Callable[..., Any], Callable[..., Any]]


def _common_type(*arrays: Array) -> DType:
    return arrays[0].dtype if len({x.dtype for x in arrays}) == 1 else result_type(*arrays)


PRIMITIVES: Implementations = {
    primitives.as_array: operands.as_array,
    primitives.as_arrays: operands.as_arrays,
    primitives.common_type: _common_type,
    primitives.named_type: lambda x, spec: read_dtype(spec, x.device),
    primitives.iota: patterns.iota,
    primitives.full: creation.filled,
    primitives.map: mapping.map_checked,
    primitives.reduce: statistics.reduce,
    primitives.scan: statistics.scan,
    primitives.matmul: products.multiply,
    primitives.sort: radix.sort,
    primitives.view: views.view,
    primitives.reshape: views.reshape,
    primitives.concat: views.concat,
    primitives.gather: operator.getitem,
    primitives.scatter: operator.setitem,
}
TUNED: Implementations = {
    elements.store: mapping.store,
    shapes.read_only: views.read_only,
    shapes.matrix_transpose: shortcuts.rearranging(shapes.matrix_transpose),
    shapes.moveaxis: shortcuts.rearranging(shapes.moveaxis),
    shapes.permute_dims: shortcuts.rearranging(shapes.permute_dims),
    shapes.reshape: shortcuts.rearranging(shapes.reshape),
    shapes.swapaxes: shortcuts.rearranging(shapes.swapaxes),
    shapes.transpose: shortcuts.rearranging(shapes.transpose),
    making.empty: shortcuts.filling(None),
    making.zeros: shortcuts.filling(0),
    making.tabulated: patterns.tabulated,
    making.ones_on_diagonal: patterns.ones_on_diagonal,
    making.triangle: patterns.triangle,
    selecting.as_index: indexing.as_index,
    selecting.check_early: indexing.check_early,
    selecting.read: indexing.read,
    selecting.argwhere: searching.true_places,
    sorting.first_extreme: searching.first_extreme,
    sorting.bisect: searching.bisect,
    reductions.count_true: statistics.count_true,
    reductions.average: statistics.average,
    reductions.spread: statistics.spread,
    multiplying.matmul: shortcuts.matmul,
    multiplying.inner: products.inner,
    multiplying.cross_product: products.cross_product,
    logic.is_near: Ufunc("isclose", body_of(logic.is_near)).call,
    matrices.p_norm: norms.p_norm,
    rotating.orthogonalised: jacobi.orthogonalised,
    elimination.determinant: linalg.determinant,
    elimination.log_determinant: linalg.log_determinant,
    elimination.solution: linalg.solution,
    elimination.cholesky_factor: linalg.cholesky_factor,
    transforms.of_complex: fft.of_complex,
    transforms.from_real: fft.from_real,
    transforms.to_real: fft.to_real,
    associative.reduce: reduction.reduce,
    associative.mapreduce: reduction.mapreduce,
    associative.scan: scanning.running,
}


def implementation(function: ScalarFunction) -> ScalarFunction:
    return PRIMITIVES.get(function) or TUNED.get(function) or body_of(function)
