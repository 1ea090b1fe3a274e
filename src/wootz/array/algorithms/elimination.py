"""Gaussian elimination on a batch of matrices, a panel of columns at a time, as LAPACK blocks it.

The matrices are held by columns, `work[matrix, column, row]`, each followed by its right-hand
sides. One group factors a panel, and the rest of the matrix is then brought up to date by as many
threads as it has elements.
"""

from __future__ import annotations

from wootz.array.core import Array, allocate
from wootz.dtypes import int32
from wootz.language import group
from wootz.language.elementwise import isnan, where
from wootz.language.threads import Const, index
from wootz.launch.kernel import kernel
from wootz.operands import Tensor

_PANEL = 32
_FOR_ONE_THREAD = 8
_FOR_ONE_SIMD_GROUP = 64


def eliminate(work: Array, *, pivoting: bool = True) -> Array | None:
    """Leave U on and above each diagonal, and apply the same steps to the columns that follow.

    With `pivoting`, gives the row that each row was swapped with.
    """
    batch, width, size = work.shape
    pivots = allocate((batch, size), int32, work.device) if pivoting else None
    for first in range(0, size, _PANEL):
        stop = min(first + _PANEL, size)
        if size <= _FOR_ONE_THREAD:
            _factor(work, pivots, first, stop, 1, grid=batch)
        else:
            team = 32 if size <= _FOR_ONE_SIMD_GROUP or work.device.name == "cpu" else 256
            _factor(work, pivots, first, stop, team, groups=batch, group_size=team)
        _follow(work, pivots, first, stop, grid=batch * (width - stop))
        _update(work, first, stop, stop, stop, grid=(batch, width - stop, size - stop))
    return pivots


def substitute(work: Array) -> None:
    """Replace the right-hand sides of an eliminated system with its solutions."""
    batch, width, size = work.shape
    for first in reversed(range(0, size, _PANEL)):
        stop = min(first + _PANEL, size)
        _solve_upper(work, first, stop, grid=batch * (width - size))
        _update(work, first, stop, size, 0, grid=(batch, width - size, first))


def _wait(team: int) -> None:
    if team > 1:
        group.barrier()


@kernel(boundscheck=False)
def _factor(work: Tensor, pivots: Tensor | None, first: int, stop: int, team: Const) -> None:
    matrix, own = (index(), 0) if team == 1 else (group.index(), group.thread())
    a, size = work[matrix], work.shape[2]
    for k in range(first, stop):
        if pivots is not None:
            row = _largest_from(a[k], k, own, team)
            if own == 0:
                pivots[matrix, k] = row
            for j in range(first + own, stop, team):
                a[j, k], a[j, row] = a[j, row], a[j, k]
            _wait(team)
        pivot = where(a[k, k] == 0, 1, a[k, k])  # Below a zero pivot, all is zero already.
        for i in range(k + 1 + own, size, team):
            a[k, i] = factor = a[k, i] / pivot
            for j in range(k + 1, stop):
                a[j, i] -= factor * a[j, k]
        _wait(team)


def _largest_from(column: Tensor, k: int, own: int, team: int) -> int:
    """The first of the rows from `k` on whose element is largest."""
    largest, row = column.dtype(-1).real, int32(k)
    for i in range(k + own, len(column), team):
        size = abs(column[i].real) + abs(column[i].imag)
        size = where(isnan(size), float("inf"), size)
        if size > largest:
            largest, row = size, int32(i)
    if team > 1:
        row = group.min(where(largest == group.max(largest), row, len(column)))
    return row


def _own_column(work: Tensor, first: int) -> tuple[int, Tensor]:
    """A matrix and one of its columns from `first` on, for each thread."""
    matrix, j = divmod(index(), max(work.shape[1] - first, 1))
    return matrix, work[matrix, first + j]


@kernel(boundscheck=False)
def _follow(work: Tensor, pivots: Tensor | None, first: int, stop: int) -> None:
    """Swap and eliminate, within the panel's rows, in a column to its right."""
    matrix, column = _own_column(work, stop)
    if pivots is not None:
        for k in range(first, stop):
            row = pivots[matrix, k]
            column[k], column[row] = column[row], column[k]
    for i in range(first + 1, stop):
        total = column[i]
        for k in range(first, i):
            total -= work[matrix, k, i] * column[k]
        column[i] = total


@kernel(boundscheck=False)
def _solve_upper(work: Tensor, first: int, stop: int) -> None:
    matrix, column = _own_column(work, work.shape[2])
    for i in range(stop - 1, first - 1, -1):
        total = column[i]
        for k in range(i + 1, stop):
            total -= work[matrix, k, i] * column[k]
        column[i] = total / work[matrix, i, i]


@kernel(boundscheck=False)
def _update(work: Tensor, first: int, stop: int, left: int, top: int) -> None:
    """From the elements at and past (`top`, `left`), take the panel's columns times its rows."""
    matrix, j, i = index(3)
    a, total = work[matrix], work.dtype(0)
    for k in range(first, stop):
        total += a[k, top + i] * a[left + j, k]
    a[left + j, top + i] -= total
