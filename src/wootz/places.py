"""Where pickles find Wootz's functions and classes.

A pickle names each by its module. So a public one gives a public namespace as its module, which
outlasts the layout of the package. Earlier releases gave the module that defined it, and `_MOVED`
leads from those to today's places.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterable
from importlib.machinery import ModuleSpec
from types import FunctionType, ModuleType

from wootz.provenance import is_ours

_MOVED = {
    "array.algorithms.differences": "diff",
    "array.algorithms.fft": "fft.fft fft.fft2 fft.fftfreq fft.fftn fft.fftshift fft.hfft fft.ifft "
    "fft.ifft2 fft.ifftn fft.ifftshift fft.ihfft fft.irfft fft.irfft2 fft.irfftn fft.rfft "
    "fft.rfft2 fft.rfftfreq fft.rfftn",
    "array.algorithms.folding": "mapreduce reduce",
    "array.algorithms.linalg": "linalg.diagonal linalg.matrix_power linalg.trace "
    "linalg.cholesky linalg.slogdet numpy.linalg.SlogdetResult",
    "array.algorithms.norms": "linalg.matrix_norm linalg.matrix_rank linalg.svdvals "
    "linalg.vector_norm",
    "array.algorithms.products": "outer tensordot vecdot",
    "array.algorithms.scanning": "scan",
    "array.algorithms.searching": "argmax argmin argwhere flatnonzero nonzero searchsorted",
    "array.algorithms.sorting": "argsort sort unique unique_all unique_counts unique_inverse "
    "unique_values numpy.sorting.UniqueAllResult numpy.sorting.UniqueCountsResult "
    "numpy.sorting.UniqueInverseResult",
    "array.algorithms.statistics": "count_nonzero cumprod cumsum cumulative_prod cumulative_sum "
    "mean std var",
    "array.comparing": "allclose array_equal isclose",
    "array.creation": "empty empty_like full full_like ones ones_like zeros zeros_like",
    "array.engine.layouts": "broadcast_shapes",
    "array.indexing": "take take_along_axis",
    "array.joining": "concat hstack repeat roll stack vstack",
    "array.manipulation": "atleast_1d atleast_2d broadcast_arrays broadcast_to diagonal "
    "expand_dims flip matrix_transpose moveaxis permute_dims ravel reshape split squeeze swapaxes "
    "transpose unstack",
    "array.mapping": "map",
    "array.patterns": "arange eye linspace meshgrid tril triu",
    "frontend.source": "from_source",
    "language.linalg": "linalg.det linalg.inv linalg.norm linalg.outer linalg.solve",
    "language.reductions": "places.Reduction",
    "language.small": "cross dot load mat matmul vec language.matrices._value",
}
"""For each module that stored pickles name, the paths from `wootz` of what it has lost."""


def publish(namespace: str, things: Iterable[object]) -> None:
    for thing in things:
        if isinstance(thing, FunctionType | type) and is_ours(thing):
            thing.__module__ = namespace


def find(path: str) -> object:
    import pkgutil

    return pkgutil.resolve_name(f"wootz.{path}")


Reduction = find
"""A stored `wz.sum` is a call of this with its name."""


def moved_from(module: str) -> Callable[[str], object]:
    """The `__getattr__` of a module in `_MOVED`."""
    return functools.partial(_moved, _MOVED[module.removeprefix("wootz.")])


def _moved(paths: str, name: str) -> object:
    for path in paths.split():
        if path.rpartition(".")[2] == name:
            return find(path)
    raise AttributeError(name)


class _FormerModules:
    """Imports those of `_MOVED` that have gone. Python asks it only when it has found no file."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        package, _dot, path = name.partition(".")
        return ModuleSpec(name, self) if package == __package__ and path in _MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """A plain one will do."""

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = moved_from(module.__name__)


sys.meta_path.append(_FormerModules())
