"""What `wz.index`, `wz.group`, `wz.simd` and `wz.atomic` do in CPython."""

from __future__ import annotations

import copy
import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from wootz import dtypes
from wootz.language import simd
from wootz.language.matrices import is_weak, mat, vec
from wootz.launch.arguments import members
from wootz.launch.cpython import tiles
from wootz.launch.cpython.memory import CheckedArray, converted, uninitialised

if TYPE_CHECKING:
    from wootz.launch.cpython.threads import Thread

Across = Callable[[list[Any]], Sequence[Any]]
"""From a number of each thread's, a number for each."""

_MOST_POLLS = 1000
"""Once a thread has faulted, others stop after this many atomics."""


class Mistake(BaseException):
    """Carries an error that other devices raise before any thread runs, and so ends the launch."""


# A thread's place


def _per_axis(n: int, values: Sequence[int]) -> Any:
    if n != len(values):
        raise Mistake(ValueError(f"this asks for {n} axes, but the launch has {len(values)}"))
    return values[0] if n == 1 else tuple(values)


def _index(thread: Thread, n: int) -> Any:
    thread.stand_out()
    return _per_axis(n, thread.position)


def _number(thread: Thread) -> int:
    thread.group.is_unanimous = False
    return thread.number


def _own_shape(thread: Thread, n: int) -> tuple[int, ...]:
    """The group's shape with the grid's axes, or with as many as `group_size=` had."""
    shape, given = thread.group.shape, thread.launch.grid.group_size or thread.group.shape[-1:]
    return given if n == len(given) else shape


def _thread(thread: Thread, n: int) -> Any:
    return _per_axis(n, [*map(int, np.unravel_index(_number(thread), _own_shape(thread, n)))])


def _count(thread: Thread, n: int) -> Any:
    return _per_axis(n, [*map(operator.floordiv, thread.launch.grid.threads, thread.group.shape)])


def _group_array(thread: Thread, shape: Any, dtype: Any) -> Any:
    shared, occasion = thread.group.shared, thread.occasion()
    if occasion not in shared:
        shared[occasion] = uninitialised(shape, dtype)
    return shared[occasion]


# Collectives


def _each_part(values: list[Any], across: Across) -> Sequence[Any]:
    """`across` of each number in the threads' vectors, matrices, tuples or dataclasses."""
    model = values[0]
    if isinstance(model, np.ndarray) and model.ndim:
        columns = [_each_part([value[k] for value in values], across) for k in range(len(model))]
        return [(vec if model.ndim == 1 else mat)(*row) for row in zip(*columns, strict=True)]
    if (parts := members(model)) is None:
        dtype = np.result_type(*values)
        if all(map(is_weak, values)):
            return [np.asarray(number).item() for number in across([*np.array(values, dtype)])]
        return across([dtype.type(value) for value in values])
    listed = [[part for _, part in members(value) or ()] for value in values]
    columns = [_each_part(list(column), across) for column in zip(*listed, strict=True)]
    rows = [[column[k] for column in columns] for k in range(len(values))]
    if isinstance(model, tuple):
        return [tuple.__new__(type(model), row) for row in rows]
    results = [copy.copy(value) for value in values]
    for result, row in zip(results, rows, strict=True):
        for (name, _), part in zip(parts, row, strict=True):
            object.__setattr__(result, name, part)
    return results


def _combined(name: str, numbers: list[Any]) -> Sequence[Any]:
    """Integers keep their type, booleans are counted, and 16-bit floats are combined in float32."""
    column = np.array(numbers)
    own = dtypes.as_dtype(column.dtype)
    result = dtypes.int64 if own.kind == "b" and name not in ("min", "max") else own
    work = dtypes.promote(own, dtypes.float32) if own.is_float else result
    ufunc = {"prod": np.multiply, "min": np.minimum, "max": np.maximum}.get(name, np.add)
    with np.errstate(all="ignore"):
        totals = list(ufunc.accumulate(column.astype(work), dtype=work).astype(result))
    return totals if name == "cumsum" else totals[-1:] * len(totals)


def _collective(name: str, whole_group: bool, thread: Thread, value: Any) -> Any:
    across = functools.partial(_combined, name)
    return thread.meet(lambda _, values: _each_part(values, across), value, whole_group=whole_group)


def _vote(count: Callable[[Any], bool], whole_group: bool, thread: Thread, value: Any) -> Any:
    return thread.meet(
        lambda met, votes: [np.bool_(count(votes))] * len(met), bool(value), whole_group=whole_group
    )


def _barrier(whole_group: bool, thread: Thread) -> None:
    if whole_group and thread.launch.has_tiles:
        tiles.for_the_group(lambda: None, thread)
    else:
        thread.meet(lambda _, nothing: nothing, None, whole_group=whole_group)


def _ballot(thread: Thread, value: Any) -> Any:
    bit = bool(value) << thread.number % simd.size
    return thread.meet(lambda met, bits: [np.uint32(sum(bits))] * len(met), bit, whole_group=False)


def _fetch(thread: Thread, value: Any, source: int, *, whole_group: bool = False) -> Any:
    """The `value` of the thread numbered `source`; or if that is not there, the thread's own."""

    def combine(met: Sequence[Thread], brought: list[Any]) -> Sequence[Any]:
        seats = {each.number: seat for seat, each in enumerate(met)}
        picks = [seats.get(wanted, own) for own, (_, wanted) in enumerate(brought)]
        return _each_part([v for v, _ in brought], lambda numbers: [numbers[k] for k in picks])

    return thread.meet(combine, (value, source), whole_group=whole_group)


def _broadcast(thread: Thread, value: Any, source: Any) -> Any:
    shape = thread.group.shape
    indices = source if isinstance(source, tuple) else (source,)
    flat = 0
    for index, size in zip(indices, shape if len(indices) > 1 else [math.prod(shape)], strict=True):
        if not -size <= index < size:
            raise IndexError(f"there is no thread {index} among {size}")
        flat = flat * size + int(index) % size
    return _fetch(thread, value, flat, whole_group=True)


def _shuffle(choose: Callable[[int, int], int], thread: Thread, value: Any, operand: Any) -> Any:
    """A lane past either end is in another SIMD-group, and so is not there."""
    lane = thread.number % simd.size
    return _fetch(thread, value, thread.number - lane + choose(lane, operator.index(operand)))


# Atomics. Only one thread runs at a time, so anything is one.


def _update(combine: Callable[[Any, Any], Any], thread: Thread, *arguments: Any) -> Any:
    array, index, value = arguments
    old = _load(thread, array, index)
    array[index] = combine(old, converted(value, array.dtype))
    return old


def _load(thread: Thread, array: Any, index: Any) -> Any:
    if thread.launch.grid.group_size:  # Without one, a tile kernel does an atomic once a group.
        thread.stand_out()
    thread.polls += thread.launch.fault is not None
    if thread.polls > _MOST_POLLS:
        raise TimeoutError("the thread that faulted may hold what this one waits for")
    if not isinstance(old := array[index], np.generic):
        raise IndexError(f"an atomic needs one element, so this array needs {array.ndim} indices")
    return old


def _compare_exchange(thread: Thread, array: Any, index: Any, expected: Any, new: Any) -> Any:
    bits = converted(expected, array.dtype).tobytes()
    return _update(lambda old, v: v if old.tobytes() == bits else old, thread, array, index, new)


_UPDATES: dict[str, Callable[[Any, Any], Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "and_", "or_", "xor")},
    **dict.fromkeys(("exchange", "store"), lambda old, new: new),
    "min": np.minimum,
    "max": np.maximum,
}
_SOURCES: dict[str, Callable[[int, int], int]] = {
    "shuffle": lambda own, lane: lane % simd.size,
    "shuffle_xor": lambda own, mask: (own ^ mask) % simd.size,
    "shuffle_up": operator.sub,
    "shuffle_down": operator.add,
}

OPERATIONS: dict[str, Callable[..., Any]] = {
    "index": _index,
    "grid_size": lambda thread, n: _per_axis(n, thread.launch.grid.threads),
    "local_array": lambda thread, zeros: zeros.view(CheckedArray),
    "group.index": lambda thread, n: _per_axis(n, thread.group.index),
    "group.thread": _thread,
    "group.size": lambda thread, n: _per_axis(n, _own_shape(thread, n)),
    "group.count": _count,
    "group.array": _group_array,
    "group.broadcast": _broadcast,
    "simd.lane": lambda thread: _number(thread) % simd.size,
    "simd.index": lambda thread: _number(thread) // simd.size,
    "simd.ballot": _ballot,
    **{f"simd.{name}": functools.partial(_shuffle, choose) for name, choose in _SOURCES.items()},
    **{f"atomic.{name}": functools.partial(_update, combine) for name, combine in _UPDATES.items()},
    "atomic.load": _load,
    "atomic.compare_exchange": _compare_exchange,
    "atomic.fence": lambda thread: None,
    **tiles.OPERATIONS,
}
for _scope, _whole in (("group", True), ("simd", False)):
    OPERATIONS[f"{_scope}.barrier"] = functools.partial(_barrier, _whole)
    OPERATIONS[f"{_scope}.any"] = functools.partial(_vote, any, _whole)
    OPERATIONS[f"{_scope}.all"] = functools.partial(_vote, all, _whole)
    for _name in ("sum", "prod", "min", "max", "cumsum"):
        OPERATIONS[f"{_scope}.{_name}"] = functools.partial(_collective, _name, _whole)
