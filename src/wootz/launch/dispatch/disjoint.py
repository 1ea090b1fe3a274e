"""The step of a plan that tests that arrays share no element, in word code.

It knows the usual layouts: axes that nest in any order, and the columns of one table.
"""

from __future__ import annotations

from wootz.launch.dispatch.steps import MAX_OBJECTS
from wootz.native.words import routine, stack, word

# What the plan says of an array. The first two are positions among the kernel's words.
POINTER, SIZES, RANK, STRIDES, ITEMSIZE, IS_WRITTEN, ARRAY_WORDS = range(7)
# Where its bytes lie: from and to, its greatest stride, and how wide each such step is.
LOW, HIGH, PERIOD, WIDTH, SPAN_WORDS = range(5)


@routine
def are_apart(arrays: int, count: int, words: int) -> int:
    """Whether no array has an element twice, and no written one shares any with another."""
    spans = stack(SPAN_WORDS * MAX_OBJECTS)
    for k in range(count):
        array, span = arrays + 8 * ARRAY_WORDS * k, spans + 8 * SPAN_WORDS * k
        if not measure(array, words, span):
            return 0
        for other in range(k):
            is_written = word[array, IS_WRITTEN] | word[arrays, ARRAY_WORDS * other + IS_WRITTEN]
            if is_written and may_meet(span, spans + 8 * SPAN_WORDS * other):
                return 0
    return 1


@routine
def stride_of(array: int, sizes: int, axis: int) -> int:
    """In bytes, and 0 for an axis with one index."""
    stride = word[sizes, word[array, RANK] + axis] if axis < word[array, STRIDES] else 1
    return stride * word[array, ITEMSIZE] if word[sizes, axis] > 1 else 0


@routine
def measure(array: int, words: int, span: int) -> int:
    """Fill in `span`, and give whether each axis steps over all those with lesser strides."""
    sizes, low = words + 8 * word[array, SIZES], word[words, word[array, POINTER]]
    word[span, PERIOD], word[span, WIDTH] = 0, word[array, ITEMSIZE]
    high = low + word[array, ITEMSIZE]
    for axis in range(word[array, RANK]):
        stride, width = stride_of(array, sizes, axis), word[array, ITEMSIZE]
        step, reach = max(stride, -stride), (word[sizes, axis] - 1) * stride
        for other in range(word[array, RANK]):
            inner = max(stride_of(array, sizes, other), -stride_of(array, sizes, other))
            if other != axis and inner <= step:
                width += (word[sizes, other] - 1) * inner
        if word[sizes, axis] > 1 and step < width:
            return 0
        if step > word[span, PERIOD]:
            word[span, PERIOD], word[span, WIDTH] = step, width
        low, high = low + min(reach, 0), high + max(reach, 0)
    word[span, LOW], word[span, HIGH] = low, high
    return 1


@routine
def may_meet(a: int, b: int) -> int:
    if word[a, HIGH] <= word[b, LOW] or word[b, HIGH] <= word[a, LOW]:
        return 0
    period = word[a, PERIOD]
    if not period or period != word[b, PERIOD]:
        return 1
    gap = ((word[b, LOW] - word[a, LOW]) % period + period) % period
    return gap < word[a, WIDTH] or period - gap < word[b, WIDTH]
