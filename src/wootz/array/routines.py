"""The heavy work for which a compiled host function calls the array library.

A routine takes the arrays that it must fill, then those that it reads, and options by name. They
are the caller's memory, and valid only during the call. See `frontend/host/library.py`.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable

from wootz import dtypes
from wootz.array.core import Array
from wootz.array.deferral import open_fusion
from wootz.native.library_calls import LibraryRequest, ticket_for
from wootz.numpy import elimination, fft, jacobi, primitives
from wootz.numpy.products import matmul
from wootz.runtime import registry, watching
from wootz.runtime.view import extent


def _sort(out: Array, x: Array, *, descending: bool, with_order: bool) -> None:
    out[...] = primitives.sort(x, descending, with_order)[with_order]


def _step(step: Callable[..., object], *arrays: Array, count: int) -> None:
    """For `primitives.by_library`, which lends a number as an array of no axes."""
    results = step(*[x if x.ndim else x.item() for x in arrays[count:]])
    for out, result in zip(arrays[:count], primitives.leaves(results), strict=True):
        out[...] = result


_STEPS: tuple[Callable[..., object], ...] = (
    *(fft.of_complex, fft.from_real, fft.to_real, jacobi.orthogonalised),
    *(elimination.determinant, elimination.log_determinant, elimination.solution),
    elimination.cholesky_factor,
)
ROUTINES: dict[str, Callable[..., object]] = {
    "matmul": lambda out, a, b: matmul(a, b, out=out),
    "sort": _sort,
    **{step.__name__: functools.partial(_step, step) for step in _STEPS},
}

_decoded = functools.lru_cache(256)(LibraryRequest.decoded)


def serve(text: int, words: int) -> int:
    """Answer the request at the address `text`, for the arrays that are described at `words`."""
    try:
        request = _decoded(ctypes.string_at(text))
        run = functools.partial(ROUTINES[request.routine], *_arrays(request, words))
        fusion = open_fusion()
        with watching.hidden():
            fusion.eagerly(run, **request.options) if fusion else run(**request.options)
    except BaseException as error:
        return ticket_for(error)
    return 0


def _arrays(request: LibraryRequest, address: int) -> list[Array]:
    count = sum(1 + 2 * rank for _, rank in request.arrays)
    words, cpu = iter((ctypes.c_int64 * count).from_address(address)[:]), registry.device("cpu")
    arrays = []
    for name, rank in request.arrays:
        dtype, first = dtypes.BY_NAME[name], next(words)
        shape = tuple([next(words) for _ in range(rank)])
        strides = tuple([dtypes.int64.wrap(next(words) * dtype.itemsize) for _ in range(rank)])
        low, high = extent(shape, strides, dtype.itemsize)
        buffer = cpu.borrow(first + low, high - low, None)
        arrays.append(Array(buffer, -low, dtype, shape, strides, True))
    return arrays
