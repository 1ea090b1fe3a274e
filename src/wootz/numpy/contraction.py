"""`einsum`: the subscripts are planned at compile time, as products of one pair after another."""

from __future__ import annotations

import operator
import string
from collections import Counter
from collections.abc import Sequence
from types import EllipsisType
from typing import Any, NamedTuple

from wootz.dtypes import DType, as_dtype
from wootz.numpy import primitives
from wootz.numpy.axes import broadcast_pair, sizes_of
from wootz.numpy.dispatch import DTypeLike, Shape, array_function, compile_time
from wootz.numpy.elements import cast, stored
from wootz.numpy.primitives import as_array, as_arrays, view
from wootz.numpy.products import contracted
from wootz.numpy.shapes import permuted
from wootz.operands import Output, Tensor

__all__ = ["einsum"]

_LETTERS = string.ascii_uppercase + string.ascii_lowercase

Labels = tuple[int, ...]
"""A letter is its place in `_LETTERS`. The axes of `...` count down from -1, last to first."""


class _Operand(NamedTuple):
    """Its axes go to `places`, where those with one label meet. Of those, `summed` are its own."""

    labels: Labels
    places: Shape
    firsts: Shape
    summed: Shape


class _Step(NamedTuple):
    """The product of what there is so far and the next operand, with their axes in these orders."""

    operand: int
    left: Shape
    right: Shape
    batched: int
    summed: int


@array_function
def einsum(
    *operands: Any,
    out: Output = None,
    dtype: DTypeLike = None,
    optimize: object = False,
) -> Tensor:
    """Einstein's summation, as in `einsum("ij,jk->ik", a, b)` or `einsum(a, [0, 1], b, [1, 2])`.

    Whatever `optimize` is, operands are multiplied in pairs, each pair as a product of matrices.
    """
    if len(operands) < 2:
        raise ValueError("`einsum` needs its subscripts and at least one operand")
    if isinstance(operands[0], str):
        subscripts, arrays = operands[0], as_arrays(*operands[1:])
    else:
        paired = len(operands) // 2 * 2
        subscripts = _spelt(operands[1:paired:2], operands[paired:])
        arrays = as_arrays(*operands[:paired:2])
    terms, steps, order = _plan(subscripts, tuple([x.ndim for x in arrays]))
    element = (
        primitives.common_type(*arrays)
        if dtype is None
        else primitives.named_type(arrays[0], dtype)
    )
    parts = [_alone(cast(x, element), term) for x, term in zip(arrays, terms, strict=True)]
    total = parts[0]
    for operand, left, right, batched, summed in steps:
        a, b = permuted(total, left), permuted(parts[operand], right)
        total = as_array(_pair(as_array(a), as_array(b), batched, summed, subscripts))
    return stored(permuted(total, order), out)


def _alone(x: Tensor, term: _Operand) -> Tensor:
    """The diagonals of an operand, summed over the labels that nothing else has."""
    _, places, firsts, summed = term
    shape = sizes_of(x.shape, firsts)
    if x.shape != sizes_of(shape, places):
        raise ValueError(f"einsum: the axes of {x.shape} that share a label differ in size")
    x = as_array(view(x, places, shape))
    dtype: DType = as_dtype(x.dtype)
    return as_array(primitives.reduce(x, "sum", summed, False, dtype)) if summed else x


def _pair(a: Tensor, b: Tensor, batched: int, summed: int, subscripts: str) -> Tensor:
    """As in NumPy, an axis of size 1 stretches to that of its label."""
    rows = a.ndim - summed
    ours, theirs = a.shape[:batched] + a.shape[rows:], b.shape[: batched + summed]
    sizes, fits = broadcast_pair(ours, theirs)
    if not fits:
        raise ValueError(f"einsum: shared labels of {subscripts!r} have sizes {ours} and {theirs}")
    left = view(a, tuple(range(a.ndim)), sizes[:batched] + a.shape[batched:rows] + sizes[batched:])
    right = view(b, tuple(range(b.ndim)), sizes + b.shape[batched + summed :])
    return contracted(left, right, batched, summed)


@compile_time("the subscripts")
def _spelt(terms: Sequence[Sequence[int]], result: Sequence[Sequence[int]]) -> str:
    def letter(label: int | EllipsisType) -> str:
        if label is not ... and not 0 <= operator.index(label) < len(_LETTERS):
            raise ValueError(f"a subscript lies between 0 and {len(_LETTERS) - 1}, unlike {label}")
        return "..." if label is ... else _LETTERS[label]

    words = ["".join(map(letter, term)) for term in (*terms, *result)]
    return "->".join([",".join(words[: len(terms)]), *words[len(terms) :]])


def _labels(word: str, spare: int) -> Labels:
    head, dots, tail = word.partition("...")
    if strange := set(head + tail) - set(_LETTERS):
        raise ValueError(f"invalid subscript {min(strange)!r} in einstein sum subscripts string")
    middle = range(-spare, 0) if dots else ()
    return (*map(_LETTERS.index, head), *middle, *map(_LETTERS.index, tail))


def _parsed(subscripts: str, ranks: Shape) -> tuple[list[Labels], Labels]:
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    if len(words := given.split(",")) != len(ranks):
        raise ValueError(f"{subscripts!r} is for {len(words)} operands, but there are {len(ranks)}")
    terms = []
    for word, rank in zip(words, ranks, strict=True):
        terms.append(_labels(word, rank - len(word.replace("...", ""))))
        if len(terms[-1]) != rank:
            raise ValueError(f"the subscripts {word!r} do not fit an operand of {rank} axes")
    counts = Counter(label for term in terms for label in term)
    spare = sum(label < 0 for label in counts)
    if not arrow:
        return terms, tuple(sorted(label for label, n in counts.items() if n == 1 or label < 0))
    result = _labels(wanted, spare)
    if spare and "..." not in wanted:
        raise ValueError(f"the operands of {subscripts!r} have axes for `...`, but the result none")
    if len(set(result)) < len(result) or not set(result) <= set(counts):
        raise ValueError(f"each subscript of the result {wanted!r} must be an operand's, once")
    return terms, result


@compile_time("the subscripts")
def _plan(subscripts: str, ranks: Shape) -> tuple[tuple[_Operand, ...], tuple[_Step, ...], Shape]:
    """The next operand is one that shares the most labels, so that outer products come last."""
    terms, result = _parsed(subscripts, ranks)
    operands = []
    for k, term in enumerate(terms):
        own = tuple(dict.fromkeys(term))
        needed = set(result).union(*terms[:k], *terms[k + 1 :])
        summed = tuple(axis for axis, label in enumerate(own) if label not in needed)
        kept = tuple(label for label in own if label in needed)
        operands.append(
            _Operand(kept, tuple(map(own.index, term)), tuple(map(term.index, own)), summed)
        )
    steps, have = [], operands[0].labels
    waiting = {k: operand.labels for k, operand in enumerate(operands) if k}
    while waiting:
        k = max(waiting, key=lambda k: len(set(have) & set(waiting[k])))
        new = waiting.pop(k)
        needed = set(result).union(*waiting.values())
        batch = [label for label in have if label in new and label in needed]
        inner = [label for label in have if label in new and label not in needed]
        rows = [label for label in have if label not in new]
        columns = [label for label in new if label not in have]
        left, right = map(have.index, batch + rows + inner), map(new.index, batch + inner + columns)
        steps.append(_Step(k, tuple(left), tuple(right), len(batch), len(inner)))
        have = (*batch, *rows, *columns)
    return tuple(operands), tuple(steps), tuple(map(have.index, result))
