"""Python's built-in functions of iterables, as the loops that they are.

The front end inlines these, so they can use nothing that they themselves stand for.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from wootz.operands import N, ScalarFunction, Tensor

T = TypeVar("T")


def sum_of(items: Iterable[N], /, start: N | int = 0) -> N | int:
    for item in items:
        start = start + item
    return start


def product_of(items: Iterable[N], /, *, start: N | int = 1) -> N | int:
    for item in items:
        start = start * item
    return start


def any_of(items: Iterable[object], /) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


def all_of(items: Iterable[object], /) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


def contains(items: Iterable[object], wanted: object) -> bool:
    return any(item == wanted for item in items)


def entry_or(entries: Mapping[object, T], key: object, default: T) -> T:
    return entries[key] if key in entries else default  # noqa: SIM401


def best_of(
    items: Iterable[T], is_better: ScalarFunction, key: ScalarFunction | None, *default: T
) -> T:
    """`min` or `max`: an item stays unless a later one is strictly better, as NaN never is."""
    found = False
    for item in items:
        rank = item if key is None else key(item)
        if not found or is_better(rank, best_rank):  # type: ignore[has-type]  # noqa: F821
            best, best_rank, found = item, rank, True  # noqa: F841
    if found:
        return best
    if default:
        return default[0]
    raise ValueError("the sequence is empty")


def first_of(items: Iterable[T], /, *default: T) -> T:
    for item in items:
        return item
    if default:
        return default[0]
    raise StopIteration


def reduced(function: ScalarFunction, items: Iterable[T], /, *initial: T) -> T:
    found = bool(initial)
    if initial:
        total = initial[0]
    for item in items:
        total, found = function(total, item) if found else item, True
    if not found:
        raise TypeError("reduce() of empty iterable with no initial value")
    return total


def numbered(items: Iterable[T], start: int) -> Iterator[tuple[int, T]]:
    for item in items:
        yield start, item
        start += 1


def mapped(function: ScalarFunction, items: Iterable[object]) -> Iterator[object]:
    return (function(item) for item in items)


def mapped_rows(function: ScalarFunction, rows: Iterable[Sequence[object]]) -> Iterator[object]:
    return (function(*row) for row in rows)


def filtered(keeps: ScalarFunction | None, items: Iterable[T], /) -> Iterator[T]:
    return (item for item in items if (item if keeps is None else keeps(item)))


def combinations_of(*columns: Iterable[T]) -> Iterator[tuple[T, ...]]:
    """`itertools.product`."""
    if not columns:
        yield ()
        return
    for first in columns[0]:
        for others in combinations_of(*columns[1:]):
            yield (first, *others)


def partial(
    function: ScalarFunction, first: Sequence[object], given: dict[str, object]
) -> ScalarFunction:
    return lambda *others, **keywords: function(*first, *others, **{**given, **keywords})


def combined(combine: ScalarFunction, total: N, array: Tensor) -> N:
    """`total` combined with each element of `array`, in row-major order."""
    for item in array:
        total = combine(total, item) if array.ndim == 1 else combined(combine, total, item)
    return total


def inner_product(product: ScalarFunction, total: N, a: Tensor, b: Tensor) -> N:
    for k in range(len(a)):
        total += product(a[k], b[k])
    return total


def update_each(function: ScalarFunction, array: Tensor) -> None:
    for k in range(len(array)):
        if array.ndim == 1:
            array[k] = function(array[k])
        else:
            update_each(function, array[k])
