"""The arithmetic of shapes and strides: basic indexing, broadcasting and reshaping."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from wootz.runtime import watching
from wootz.runtime.view import Strided, is_row_major, row_major

_SIMPLE = frozenset([int, slice])


class StridedLayout(NamedTuple):
    """`offset` and `strides` count bytes."""

    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class Iota:
    """An operand that is like an array of Python's ints, but takes no memory: each element is the
    sum of its indices times `strides`.
    """

    __slots__ = ("_layout", "shape")

    def __init__(self, shape: tuple[int, ...], strides: tuple[int, ...]) -> None:
        self.shape = shape
        self._layout = StridedLayout(0, shape, strides)


def is_advanced(item: object) -> bool:
    """Whether one item of a key is a mask or an index array. One integer in an array is neither,
    unless a replay will have to read it again.
    """
    if isinstance(item, int | slice | None):
        return isinstance(item, bool)
    if isinstance(item, Strided) and watching.is_recording():
        return True
    is_mask = getattr(getattr(item, "dtype", None), "kind", None) == "b"
    return isinstance(item, list | tuple | range) or is_mask or bool(getattr(item, "shape", ()))


def place_of_ellipsis(keys: Sequence[object], used: int, ndim: int) -> int:
    """Where in a key that indexes `used` axes the others belong."""
    if used > ndim:
        raise IndexError(f"too many indices: the array has {ndim} axes, but {used} were indexed")
    ellipsis, *others = [at for at, item in enumerate(keys) if item is ...] or [len(keys)]
    if others:
        raise IndexError("an index can have only one `...`")
    return ellipsis


def indexed(
    layout: tuple[int, tuple[int, ...], tuple[int, ...]], key: object
) -> StridedLayout | None:
    """The view that `key` names; `None` if it has a mask or an index array."""
    (offset, shape, strides), keys = layout, key if isinstance(key, tuple) else (key,)
    if key is ...:
        keys = ()
    elif not _SIMPLE.issuperset(map(type, keys)) or len(keys) > len(shape):
        if any(map(is_advanced, keys)):
            return None
        used = sum([item is not None and item is not ... for item in keys])
        ellipsis = place_of_ellipsis(keys, used, len(shape))
        keys = (*keys[:ellipsis], *[slice(None)] * (len(shape) - used), *keys[ellipsis + 1 :])
    axis, sizes, steps = 0, [], []
    for item in keys:
        if item is None:
            sizes.append(1)
            steps.append(0)
            continue
        size, stride = shape[axis], strides[axis]
        if type(item) is slice:
            taken = range(size)[item]
            sizes.append(count := len(taken))
            steps.append(stride * taken.step if count > 1 else stride)
            offset += taken.start * stride if count else 0
        else:
            offset += _position(item, axis, size) * stride
        axis += 1
    return StridedLayout(offset, (*sizes, *shape[axis:]), (*steps, *strides[axis:]))


def _position(item: Any, axis: int, size: int) -> int:
    try:
        index = operator.index(item)
    except TypeError:
        raise IndexError(
            "an index must be an integer, a slice, None, `...`, or an array of integers or "
            f"booleans, not {item!r}"
        ) from None
    require_within(index, axis, size)
    return index % size


def require_within(index: int, axis: int, size: int) -> None:
    if not -size <= index < size:
        raise IndexError(f"index {index} is out of bounds for axis {axis} with size {size}")


def broadcast(layout: StridedLayout, shape: tuple[int, ...]) -> StridedLayout:
    axes = [(1, 0)] * (len(shape) - len(layout.shape)) + list(
        zip(layout.shape, layout.strides, strict=True)
    )
    while len(axes) > len(shape) and axes[0][0] == 1:
        del axes[0]
    if len(axes) > len(shape) or any(
        own not in (1, size) for (own, _), size in zip(axes, shape, strict=True)
    ):
        raise ValueError(f"could not broadcast an array of shape {layout.shape} into shape {shape}")
    return StridedLayout(
        layout.offset, shape, tuple(0 if own == 1 else stride for own, stride in axes)
    )


def collapsed(
    shape: Sequence[int], strides: Sequence[Sequence[int]]
) -> tuple[tuple[int, ...], list[tuple[int, ...]]]:
    """The fewest axes, maybe none, that take several views of `shape` through the same elements in
    the same order; and each view's strides along them.
    """
    axes: list[tuple[int, list[int]]] = []
    for axis, size in enumerate(shape):
        steps = [own[axis] for own in strides]
        if size != 1 and axes and axes[-1][1] == [step * size for step in steps]:
            axes[-1] = axes[-1][0] * size, steps
        elif size != 1:
            axes.append((size, steps))
    sizes = tuple(size for size, _ in axes)
    return sizes, [tuple(steps[k] for _, steps in axes) for k in range(len(strides))]


def permuted(layout: StridedLayout, axes: Sequence[int]) -> StridedLayout:
    offset, shape, strides = layout
    return StridedLayout(offset, tuple(shape[k] for k in axes), tuple(strides[k] for k in axes))


def reshaped(layout: StridedLayout, shape: tuple[int, ...], itemsize: int) -> StridedLayout | None:
    """The same elements in row-major order in `shape`, if strides can reach them."""
    if is_row_major(layout.shape, layout.strides, itemsize):
        return StridedLayout(layout.offset, shape, row_major(shape, itemsize))
    sizes, (steps,) = collapsed(layout.shape, [layout.strides])
    runs, strides = list(zip(sizes, steps, strict=True)), []
    left, step = runs.pop()
    for size in reversed(shape):
        if left == 1 and size != 1:
            left, step = runs.pop()
        if left % size:
            return None
        strides.append(step)
        left, step = left // size, step * size
    return StridedLayout(layout.offset, shape, tuple(reversed(strides)))


def retyped(layout: StridedLayout, old: int, new: int) -> StridedLayout:
    """The same bytes as elements of size `new`, where they were of size `old`."""
    offset, shape, strides = layout
    if old == new:
        return layout
    if not shape or (shape[-1] > 1 and strides[-1] != old) or shape[-1] * old % new:
        raise ValueError(
            f"to view elements of {old} bytes as ones of {new}, the last axis of shape {shape} "
            "must be contiguous and hold a whole number of them"
        )
    return StridedLayout(offset, (*shape[:-1], shape[-1] * old // new), (*strides[:-1], new))
