"""The steps of a plan for PyTorch's tensors on MPS, in word code.

Its queue binds the tensors themselves, so the kernel's words need no true address.
"""

from __future__ import annotations

from wootz.launch.dispatch.launches import count_groups
from wootz.launch.dispatch.steps import MAX_OBJECTS, MISS, OBJECT_LIST, WORD_LIST, WORDS
from wootz.native.cpython import as_long, call_python, decref, new_bytes, new_int
from wootz.native.words import int32, routine, stack, word

# The last step's operands. Then come the arrays' numbers, and the sizes that `count_groups` reads.
LAUNCH, DECLINED, MOST_GROUPS, COUNT, ARRAYS = range(5)

OBJECT_ALIGNMENT_BITS, BUFFER_MASK, OFFSET_BITS = 4, (1 << 22) - 1, 38


@routine
def virtual_address(tensor: int, described: int, storage_offset: int, itemsize: int) -> int:
    """One at which tensors meet if they share memory, and seldom otherwise. It is 0 on failure, and
    for a tensor that may have nothing to bind.

    The `DLTensor` may have added the offset to its `id<MTLBuffer>`, so `storage_offset` is called.
    """
    for axis in range(int32[described, 4]):
        if not word[word[described, 3], axis]:
            return 0
    scratch = stack(1)
    word[scratch] = tensor
    elements = call_python(storage_offset, scratch, 1, 0)
    if not elements:
        return 0
    offset = as_long(elements, scratch) * itemsize
    decref(elements)
    identity = word[described] + word[described, 5] - offset
    if not identity:
        return 0
    return ((identity >> OBJECT_ALIGNMENT_BITS & BUFFER_MASK) + 1 << OFFSET_BITS) + offset


@routine
def on_mps(operands: int, state: int) -> int:
    """Call `LAUNCH` with the words, the number of groups and the arrays."""
    count, arguments = word[operands, COUNT], stack(2 + MAX_OBJECTS)
    groups = count_groups(operands + 8 * (ARRAYS + count), state)
    if groups > word[operands, MOST_GROUPS]:
        return MISS
    words, number = new_bytes(state + WORD_LIST, 8 * word[state + WORDS]), new_int(groups)
    word[arguments], word[arguments, 1] = words, number
    for k in range(count):
        word[arguments, 2 + k] = word[state + OBJECT_LIST, word[operands, ARRAYS + k]]
    result = call_python(word[operands, LAUNCH], arguments, 2 + count, 0) if words and number else 0
    decref(words)
    decref(number)
    if result != word[operands, DECLINED]:
        return result
    decref(result)
    return MISS
