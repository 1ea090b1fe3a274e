"""The native way into a kernel, in word code.

Unpacking arguments in Python would take longer than most launches. So once a launch has gone the
general way, `writer.py` writes down what another call must look like to run the same code. If a
step of that plan fails the next plan is tried, and after the last the general way.
"""

from __future__ import annotations

from wootz.frontend.signature import ALIGNMENT, SMALL
from wootz.launch.dispatch import steps
from wootz.launch.dispatch.disjoint import are_apart
from wootz.launch.dispatch.host_calls import on_host
from wootz.launch.dispatch.launches import on_cpu, on_cuda
from wootz.launch.dispatch.metal import on_metal
from wootz.launch.dispatch.mps import on_mps, virtual_address
from wootz.launch.dispatch.steps import (
    MISS,
    OBJECT_LIST,
    OBJECTS,
    OWNED,
    OWNED_LIST,
    PHASE,
    WORD_LIST,
    WORDS,
    add_object,
    add_word,
    append,
)
from wootz.launch.grid import MAX_THREADS
from wootz.native.cpython import (
    BYTES_DATA,
    EQ,
    HEAD,
    LENGTH,
    LIST_ITEMS,
    TUPLE_ITEMS,
    TYPE_OF,
    as_long,
    call_python,
    clear_error,
    compare,
    decref,
    error_matches,
    error_occurred,
    get_attribute,
    get_entry,
    incref,
    is_true,
)
from wootz.native.words import (
    Foreign,
    byte,
    int32,
    product_overflows,
    routine,
    stack,
    to_float32,
    uint16,
    word,
)

# Where NumPy keeps things.
ARRAY_DATA, ARRAY_NDIM, ARRAY_SHAPE, ARRAY_STRIDES, _, ARRAY_DTYPE, ARRAY_FLAGS = range(
    HEAD, HEAD + 56, 8
)
ARRAY_CONTIGUOUS, ARRAY_ALIGNED, ARRAY_WRITEABLE = 0x1, 0x100, 0x400

LARGEST_SUM = 1 << 61

describe_tensor = Foreign("", "i", "ww")
find_stream = Foreign("", "i", "iiw")
run_prologue = Foreign("", "w", "www")


@routine
def dispatch(plans: int, arguments: int, count: int, keywords: int) -> int:
    """A `METH_FASTCALL` function. `plans` is a list: the general way, then (steps, references)."""
    state, tried = stack(steps.STATE_WORDS), 1
    while tried < word[plans + LENGTH]:
        plan = word[word[plans + LIST_ITEMS], tried]
        incref(plan)
        word[state + OWNED] = 0
        result = attempt(word[plan + TUPLE_ITEMS] + BYTES_DATA, state, arguments, count, keywords)
        for k in range(word[state + OWNED]):
            decref(word[state + OWNED_LIST, k])
        decref(plan)
        if result != MISS:
            return result
        tried += 1
    return call_python(word[word[plans + LIST_ITEMS]], arguments, count, keywords)


@routine
def attempt(step: int, state: int, arguments: int, count: int, keywords: int) -> int:
    """A plan opens with the number of positional arguments, that of keywords, their names, and the
    class `Exception`. The general way will meet such an error again; an interrupt it would not.
    """
    named = word[keywords + LENGTH] if keywords else 0
    if count != word[step] or named != word[step, 1]:
        return MISS
    for k in range(named):
        if not is_equal(word[keywords + TUPLE_ITEMS, k], word[step, 2 + k]):
            return MISS
    for k in range(count + named):
        word[state + OBJECT_LIST, k] = word[arguments, k]
    word[state + OBJECTS], word[state + WORDS], word[state + PHASE] = count + named, 0, 0
    ordinary = word[step, 2 + named]
    step += 8 * (3 + named)
    while word[step] < steps.ON_CPU:
        code, operands = word[step], step + 16
        if code < steps.OBJECT:
            passed = take(code, word[state + OBJECT_LIST, word[operands]], operands + 8, state)
        else:
            passed = test(code, operands, state)
        if not passed:
            if error_occurred() and not error_matches(ordinary):
                return 0
            clear_error()
            return MISS
        step = operands + 8 * word[step, 1]
    if word[step] == steps.ON_HOST:
        return on_host(step + 16, state + WORD_LIST, word[state + WORDS], state + OBJECT_LIST)
    if word[state + PHASE]:
        words, result = word[state + WORDS], launch(step, state)
        if result == 0 or result == MISS:
            return result
        decref(result)
        word[state + WORDS], word[state + WORD_LIST, word[state + PHASE]] = words, 0
    return launch(step, state)


@routine
def launch(step: int, state: int) -> int:
    if word[step] == steps.ON_CPU:
        return on_cpu(step + 16, state)
    if word[step] == steps.ON_MPS:
        return on_mps(step + 16, state)
    return on_cuda(step + 16, state) if word[step] == steps.ON_CUDA else on_metal(step + 16, state)


@routine
def is_equal(given: int, expected: int) -> int:
    """For an `expected` that is compared without running Python, such as an int or a dtype."""
    if given == expected:
        return 1
    return word[given + TYPE_OF] == word[expected + TYPE_OF] and compare(given, expected, EQ) == 1


@routine
def take(code: int, given: int, operands: int, state: int) -> int:
    """One step on an object. A TYPE step has come before any that looks inside it."""
    a, b, scratch = word[operands], word[operands, 1], stack(1)
    if code == steps.TYPE:
        return word[given + TYPE_OF] == a
    if code == steps.SAME:
        return given == a
    if code == steps.EQUAL:
        return is_equal(given, a)
    if code == steps.SAME_FLOAT:
        return word[given + HEAD] == word[a + HEAD]
    if code == steps.ITEMS:
        for k in range(min(a, word[given + LENGTH])):
            add_object(state, word[given + TUPLE_ITEMS, k])
        return word[given + LENGTH] == a
    if code == steps.ATTRIBUTE:
        member = get_attribute(given, a)
        if not member:
            return 0
        append(state + OWNED, state + OWNED_LIST, member)
        return add_object(state, member)
    if code == steps.ELEMENTS:
        # A vector or matrix. Its data joins the objects, for SCALAR to read.
        if word[given + ARRAY_DTYPE] != a or int32[given + ARRAY_NDIM] != b:
            return 0
        for axis in range(b):
            if word[word[given + ARRAY_SHAPE], axis] != word[operands, 2 + axis]:
                return 0
        flags = ARRAY_CONTIGUOUS | ARRAY_ALIGNED
        add_object(state, word[given + ARRAY_DATA])
        return int32[given + ARRAY_FLAGS] & flags == flags
    if code == steps.DENIES:
        word[scratch] = given
        return ask(a, scratch) == 0
    if code == steps.INT:
        value = as_long(given, scratch)
        return not int32[scratch] and (-SMALL < value < SMALL) == a and add_word(state, value)
    if code == steps.BOOL:
        return add_word(state, is_true(given))
    if code == steps.SCALAR:
        return add_word(state, read_scalar(given + a, b, word[operands, 2]))
    return take_array(code, given, operands, state)


@routine
def read_scalar(address: int, bits: int, is_signed: int) -> int:
    if bits == 64:
        return word[address]
    value = byte[address] if bits == 8 else uint16[address] if bits == 16 else int32[address]
    return value << 64 - bits >> 64 - bits if is_signed else value & (1 << bits) - 1


@routine
def take_array(code: int, given: int, operands: int, state: int) -> int:
    """The operands are the class of layout, the rank, the element's size, and what to expect."""
    layout, ndim, itemsize = word[operands], word[operands, 1], word[operands, 2]
    expected = word[operands, 3]
    if code == steps.OWN_ARRAY:
        words = word[given + word[operands, 4]] + BYTES_DATA
        if word[words] != expected or (layout & steps.WRITTEN and not word[words, 1]):
            return 0
        return unpack_array(word[words, 2], words + 24, words + 24 + 8 * ndim, 1, operands, state)
    if code == steps.NUMPY_ARRAY:
        flags = ARRAY_ALIGNED | (ARRAY_WRITEABLE if layout & steps.WRITTEN else 0)
        if int32[given + ARRAY_NDIM] != ndim or not is_equal(word[given + ARRAY_DTYPE], expected):
            return 0
        if int32[given + ARRAY_FLAGS] & flags != flags:
            return 0
        shape, strides = word[given + ARRAY_SHAPE], word[given + ARRAY_STRIDES]
        return unpack_array(word[given + ARRAY_DATA], shape, strides, 1, operands, state)
    # DLPack's `DLTensor`: data, device, rank and type, sizes, strides, offset.
    tensor, stream = stack(6), stack(1)
    word[stream] = 0
    if describe_tensor(word[operands, 5], given, tensor):
        return 0
    if (
        word[tensor, 2] != expected
        or word[tensor, 1] != word[operands, 4]
        or (ndim and not word[tensor, 4])
    ):
        return 0
    if word[operands, 6] and find_stream(
        word[operands, 6], int32[tensor, 2], int32[tensor, 3], stream
    ):
        return 0
    data = word[tensor] + word[tensor, 5]
    if word[operands, 8]:
        data = virtual_address(given, tensor, word[operands, 8], itemsize)
        if not data:
            return 0
    if word[stream] != word[operands, 7] or data % itemsize:
        return 0
    return unpack_array(data, word[tensor, 3], word[tensor, 4], itemsize, operands, state)


@routine
def unpack_array(data: int, shape: int, strides: int, scale: int, operands: int, state: int) -> int:
    """Append an array's parameters, and say whether `array_type` would class it as expected."""
    layout, ndim, itemsize = word[operands], word[operands, 1], word[operands, 2]
    shift = (itemsize > 1) + (itemsize > 2) + (itemsize > 4) + (itemsize > 8)
    unit = ndim > 0 and (word[strides, ndim - 1] * scale == itemsize or word[shape, ndim - 1] <= 1)
    starts, largest, reach = data, 0, 0
    add_word(state, data)
    for axis in range(ndim):
        add_word(state, word[shape, axis])
    for axis in range(ndim):
        size, stride = word[shape, axis], word[strides, axis] * scale
        if stride & itemsize - 1:
            return 0
        step = max(stride, -stride) >> shift
        largest = max(largest, max(size, step))
        reach = min(reach + max(size - 1, 0) * step, SMALL)
        if axis < ndim - unit:
            add_word(state, stride >> shift)
            starts |= stride
    aligned = layout & steps.WANTS_ALIGNMENT and unit and starts % ALIGNMENT == 0
    found = (
        unit * steps.UNIT_STRIDE
        + aligned * steps.ALIGNED
        + (max(largest, reach) < SMALL) * steps.IS_SMALL
    )
    return found == layout & (steps.UNIT_STRIDE | steps.ALIGNED | steps.IS_SMALL)


@routine
def test(code: int, operands: int, state: int) -> int:
    """A guard's operands: `Guard.holds`, the guard, its holder, its key and what it expects."""
    a, b = word[operands], word[operands, 1]
    if code == steps.ENTRY_GUARD:
        found = get_entry(word[operands, 2], word[operands, 3])
        return found == word[operands, 4] or guard_holds(operands)
    if code == steps.ATTRIBUTE_GUARD:
        found = get_attribute(word[operands, 2], word[operands, 3])
        decref(found)
        return found and (found == word[operands, 4] or guard_holds(operands))
    if code == steps.FIELD_GUARD:  # Its key is the field's offset.
        found = word[word[operands, 2] + word[operands, 3]]
        return found == word[operands, 4] or guard_holds(operands)
    if code == steps.OTHER_GUARD:
        return guard_holds(operands)
    if code == steps.GRID:
        return take_grid(operands, state)
    if code == steps.PHASES:
        return add_phases(operands, state)
    if code == steps.CONDITION:
        return answer(operands + 16, b, state + WORD_LIST) == a
    if code == steps.DIVISIBILITY:
        rest = 0
        for k in range(b):  # Each term is a divisor, a degree of 1, and a position.
            number = word[state + WORD_LIST, word[operands, 4 + 3 * k]]
            rest |= number & (word[operands, 2 + 3 * k] - 1)
        return (rest == 0) == a
    if code == steps.SAME_WORDS:
        differences = 0
        for k in range(word[operands, 2]):
            differences |= word[state + WORD_LIST, a + k] ^ word[state + WORD_LIST, b + k]
        return differences == 0
    if code == steps.ZERO:
        return word[a] == 0
    if code == steps.KEEP_WORDS:
        word[state + WORDS] = a
        return 1
    if code == steps.ROUND:
        for k in range(a):
            place = state + WORD_LIST + 8 * word[operands, 1 + k]
            word[place] = to_float32(word[place])
        return 1
    if code == steps.PROLOGUE:
        end = state + WORD_LIST + 8 * word[state + WORDS]
        word[end] = end
        word[state + WORDS] += b
        return not run_prologue(a, state + WORD_LIST, 0, 0)
    if code == steps.RECIPROCAL:
        return add_word(state, 0xFFFFFFFF // max((word[state + WORD_LIST, a] + b - 1) // b, 1))
    if code == steps.APART:
        return are_apart(operands + 8, a, state + WORD_LIST)
    return add_object(state, a) if code == steps.OBJECT else add_word(state, a)


@routine
def guard_holds(operands: int) -> int:
    return ask(word[operands], operands + 8) == 1


@routine
def ask(predicate: int, argument: int) -> int:
    """What a Python function says of the object whose address is at `argument`; -1 if it fails."""
    result = call_python(predicate, argument, 1, 0)
    truth = is_true(result) if result else -1
    decref(result)
    return truth


@routine
def take_grid(operands: int, state: int) -> int:
    """The operands: rank; smallness; then each axis' object, unit, and required divisor."""
    total, overflow = 1, stack(1)
    for axis in range(word[operands]):
        own = operands + 16 + 24 * axis
        units = as_long(word[state + OBJECT_LIST, word[own]], overflow)
        if not 0 < units <= MAX_THREADS:
            return 0
        size = units * word[own, 1]
        if product_overflows(total, size) or (word[own, 2] > 1 and size % word[own, 2]):
            return 0
        total *= size
        add_word(state, size)
    return total <= MAX_THREADS and (total < SMALL) == word[operands, 1]


@routine
def add_phases(operands: int, state: int) -> int:
    """The operands: rank; a count; the greatest shift; then that many of a gather's `Reach`."""
    words, total = state + WORD_LIST, 1
    word[state + PHASE] = word[state + WORDS]
    add_word(state, 1)
    for axis in range(word[operands]):
        add_word(state, word[words, axis])
        total *= word[words, axis] + word[operands, 2]
    for k in range(word[operands, 1]):
        reach = operands + 24 * (k + 1)
        wanted = word[words, word[state + PHASE] + 1 + word[reach]] + word[reach, 1]
        wanted = min(wanted, word[words, word[reach, 2]])
        word[words, word[reach]] = max(word[words, word[reach]], wanted)
    return total < SMALL


@routine
def answer(term: int, count: int, words: int) -> int:
    """Whether a polynomial is not negative, or MISS if it is too large to tell.

    Each of its `count` terms is a coefficient, a degree, and that many parameters' positions.
    """
    total = 0
    for _ in range(count):
        value = word[term]
        for k in range(word[term, 1]):
            factor = word[words, word[term, 2 + k]]
            if product_overflows(value, factor):
                return MISS
            value *= factor
        if not (-LARGEST_SUM < value < LARGEST_SUM and -LARGEST_SUM < total < LARGEST_SUM):
            return MISS
        total += value
        term += 16 + 8 * word[term, 1]
    return total >= 0
