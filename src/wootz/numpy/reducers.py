"""The reductions that have names: what each combines by, starts from, and works in."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import NamedTuple

from wootz import dtypes
from wootz.dtypes import DType
from wootz.language.elementwise import maximum, minimum
from wootz.numpy.dispatch import compile_time
from wootz.operands import N, Number, Result

Combine = Callable[[Number, Number], Number]


@compile_time("an element type")
def widened(dtype: DType) -> DType:
    """The type to work in: totals of 16-bit floats would stall."""
    return dtype.computes_in


def exceeds(a: N, b: N) -> N:
    """`a > b`, where complex numbers compare by their real parts first."""
    if a.dtype.kind != "c":
        return a > b
    return (a == a) & (b == b) & ((a.real > b.real) | ((a.real == b.real) & (a.imag > b.imag)))


def _least(a: N, b: N) -> N:
    return b if b != b or exceeds(a, b) else a


def _greatest(a: N, b: N) -> N:
    return b if b != b or exceeds(b, a) else a


class Reducer(NamedTuple):
    """It combines real numbers by `on_reals`, which NumPy calls `ufunc` and the IR `operator`.

    An `identity` of `None` means that NumPy has none, and refuses an empty array.
    """

    ufunc: str
    operator: str
    identity: int | None
    on_reals: Combine
    on_complex: Combine

    def combiner(self, dtype: DType) -> Combine:
        return self.on_complex if dtype.kind == "c" else self.on_reals

    def result_type(self, source: DType, wanted: DType | None = None) -> DType:
        """NumPy's, when its `dtype=` is `wanted`. The work is done in this type, `widened`."""
        if self.operator in ("and", "or"):
            return dtypes.bool_
        if wanted or self.identity is None or source.kind in "fc":
            return wanted or source
        return dtypes.uint64 if source.kind == "u" else dtypes.int64

    def neutral(self, dtype: DType) -> Result:
        """The number of `dtype` that changes no total."""
        if self.identity is not None:
            return dtype(self.identity)
        low, high = (-math.inf, math.inf) if dtype.kind in "fc" else dtype.limits
        end = high if self.operator == "minimum" else low
        return dtype(complex(end, end) if dtype.kind == "c" else end)


REDUCERS = {
    "sum": Reducer("add", "add", 0, operator.add, operator.add),
    "prod": Reducer("multiply", "mul", 1, operator.mul, operator.mul),
    "min": Reducer("minimum", "minimum", None, minimum, _least),
    "max": Reducer("maximum", "maximum", None, maximum, _greatest),
    "any": Reducer("logical_or", "or", 0, operator.or_, operator.or_),
    "all": Reducer("logical_and", "and", 1, operator.and_, operator.and_),
}


@compile_time("an element type")
def monoid(name: str, dtype: DType) -> tuple[Combine, Result]:
    """How the reduction `name` combines numbers of `dtype`, and the one that changes nothing."""
    return REDUCERS[name].combiner(dtype), REDUCERS[name].neutral(dtype)
