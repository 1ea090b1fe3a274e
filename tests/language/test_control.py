"""Statements and control flow do what they do in CPython."""

import sys

import numpy as np
import pytest
from harness import apply, assert_like_cpython

import wootz as wz

NUMBERS = np.arange(-5, 32, dtype=np.int64)


def loop_else(n):
    for d in range(2, n):
        if n % d == 0:
            break
    else:
        return -1
    return d


def while_else_with_continue(n):
    total = 0
    while n > 0:
        n -= 1
        if n % 3 == 0:
            continue
        if total > 60:
            break
        total += n
    else:
        total = -total
    return total


def else_clause_leaves_the_outer_loop(n):
    total = 0
    for i in range(n):
        for j in range(i):
            if i * j == 6:
                break
            total += 1
        else:
            if i > 8:
                break
            continue
        total += 100
    else:
        total += 1000
    return total


def return_from_three_loops(n):
    for a in range(1, n):
        for b in range(a, n):
            c = b
            while c < n:
                if a * a + b * b == c * c and a > 3:
                    return a * 10000 + b * 100 + c
                c += 1
    return 0


def endless_loop_with_return(n):
    steps = 0
    while True:
        if n <= 1:
            return steps
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1


def exits_from_an_unrolled_loop(n):
    total = 0
    for k in (3, 5, 7, 11):
        if n == k:
            return -k
        if n % k == 0:
            continue
        if n % k == 1:
            break
        total += k
    else:
        total *= 2
    return total


def loop_that_always_leaves(n):
    pair, name = (1, 2), "first"
    for i in range(n):
        pair, name = (i, i), "second"
        return len(name)
    return pair[1]


def loop_variable_outlives_the_loop(n):
    i = 99
    for i in range(n, -3, -4):
        i *= 2
    return i


def bounds_are_read_once(n):
    total, step = 0, n % 4 + 1
    for i in range(-n, n, step):
        n, step = n - 1, step + 1
        total += i
    return total + len(range(n, 20, step))


def value_from_the_iteration_before(n):
    total = 0
    for i in range(n):
        if i:
            total += previous * i  # noqa: F821
        previous = i + 1  # noqa: F841
    return total


def assigned_under_the_same_condition(n):
    if n > 3:
        extra = n * 2
    n += 1
    return extra if n > 4 else 0


def variable_reused_for_another_kind(n):
    total = 0
    for item in range(n):
        total += item
    for item in ((1, 2), (3, 4)):
        total += item[1]
    for item in range(n):
        total -= item // 2
    return total


def none_before_the_first_iteration(n):
    best = None
    for k in range(4):
        if best is None or (n * k) % 7 > best:
            best = (n * k) % 7
    return best


def tuples_are_assigned_at_once(n):
    a, b = 0, 1
    for _ in range(n):
        a, b = b, a + b
    first, *middle, (c, d) = 1, a, b, (n, 2)
    return first + middle[0] * 3 + middle[1] + c * d


def boolean_operators_give_their_operands(n):
    return (n % 3 and n % 5) + 10 * (n % 2 or n % 4 or 7) + 100 * (not n) + 1000 * (0 < n < 9 != n)


def division_is_guarded(n):
    return 100 // n if n != 0 and 100 // n > 5 else -1


def walrus_in_a_condition(n):
    total = 0
    while (n := n - 3) > 0:
        if (half := n // 2) % 2:
            total += half
    return total + n


def closure_changes_a_variable(n):
    count: int = 0

    def bump(by=1):
        nonlocal count
        if count > 40:
            return
        count += by

    for i in range(n):
        if i % 2:
            bump(i)
        bump()
    return count


def closure_makes_the_first_assignment(n):
    def remember(value):
        nonlocal last
        last = value

    if n > 100:
        last = 0
    total = 0
    for i in range(n):
        total += last if i else 0
        remember(i)
    return total


def closure_outlives_an_early_return(n):
    def make():
        value = n
        getters = [lambda: value for _ in range(1)]
        if n > 3:
            value = 5
            return getters[0]
        return getters[0]

    return make()()


def deleted_and_assigned_again(n):
    value = n
    del value
    value = 2 * n
    return value + 1


def branch_on_a_constant_is_not_compiled(n, mode="double"):
    if mode == "halve":
        return undefined_name(n)  # noqa: F821
    return 2 * n


@pytest.mark.parametrize(
    "program",
    [
        loop_else,
        while_else_with_continue,
        else_clause_leaves_the_outer_loop,
        return_from_three_loops,
        endless_loop_with_return,
        exits_from_an_unrolled_loop,
        loop_that_always_leaves,
        loop_variable_outlives_the_loop,
        bounds_are_read_once,
        value_from_the_iteration_before,
        assigned_under_the_same_condition,
        variable_reused_for_another_kind,
        none_before_the_first_iteration,
        tuples_are_assigned_at_once,
        boolean_operators_give_their_operands,
        division_is_guarded,
        walrus_in_a_condition,
        closure_changes_a_variable,
        closure_makes_the_first_assignment,
        closure_outlives_an_early_return,
        deleted_and_assigned_again,
        branch_on_a_constant_is_not_compiled,
    ],
)
def test_program_agrees_with_cpython(device, program):
    assert_like_cpython(device, program, NUMBERS)


def test_the_guarded_side_of_and_does_not_run(device):
    @wz.kernel
    def positive(x, out):
        i = wz.index()
        if i < len(x) and x[i] > 0:
            out[i] = 1

    out = np.zeros(8, np.int32)
    positive(np.array([1, -2, 3], np.int32), out, grid=8, device=device)
    assert out.sum() == 2


def test_tuple_assignment_reads_before_it_writes(device):
    def step(x, y):
        x, y = y, x + y
        return x, y

    x, y = apply(device, step, [3], [5], dtype=(np.int32, np.int32))
    assert (x[0], y[0]) == (5, 8)


def test_names_that_generated_code_reserves_can_be_used(device):
    @wz.kernel
    def double(kernel, out):
        half, thread, device, fmax = kernel[0], kernel[1], kernel[2], kernel[3]
        größe = half + thread
        out[0] = größe + device + fmax

    out = np.zeros(1, np.float32)
    double(np.arange(1, 5, dtype=np.float32), out, grid=1, device=device)
    assert out[0] == 10


def test_a_grid_stride_loop_with_an_early_return_writes_a_0d_array(device):
    @wz.kernel
    def fill(out):
        i = wz.index()
        while True:
            if i >= out.size:
                return
            out[()] = 42
            i += wz.grid_size()

    out = np.zeros((), np.int64)
    fill(out, grid=64, device=device)
    assert out == 42


def test_an_elif_chain_may_be_longer_than_branches_may_nest(device):
    arms = [("FALSE", "r = unknown"), *((f"n < {k}", f"r *= {k % 7}") for k in range(220))]
    arms += [("n == 260", "return 7"), ("True", "r = -r"), ("n", "r = unknown")]
    chain = "    el".join(f"if {test}:\n        {body}\n" for test, body in arms)
    text = f"def f(n):\n    r = n\n    {chain}    return r"
    assert_like_cpython(device, wz.from_source(text, {"FALSE": False}), np.arange(-3, 270))


def test_hundreds_of_early_returns_may_follow_each_other(device):
    exits = "".join(f"    if n == {k}:\n        return t\n    t = t + {k}\n" for k in range(220))
    program = wz.from_source(f"def f(n):\n    t = n\n{exits}    return -t")
    assert_like_cpython(device, program, np.arange(-3, 230))


def _random_block(random, depth, in_loop):
    lines = []
    for _ in range(random.integers(1, 4)):
        a, b = random.choice(list("abc"), 2)
        test = f"({a} + {b} * {random.integers(1, 5)}) % {random.integers(2, 5)} == 0"
        counter = f"k{depth}"
        headers = [
            [f"if {test}:"],
            [f"for {counter} in range({a} % 4):"],
            [f"for {counter} in (1, 2):"],
            [f"for {counter} in (v for v in range({a} % 5) if v != {b} % 3):"],
            [f"{counter} = {b} % 4", f"while ({counter} := {counter} - 1) >= 0:"],
        ]
        kind = random.integers(0, 9) if depth else random.integers(5, 9)
        if kind < len(headers):
            body = _random_block(random, depth - 1, in_loop or bool(kind))
            body = [f"{a} += {counter}", *body] if kind else body
            lines += [*headers[kind], *(f"    {line}" for line in body)]
            if random.integers(2):
                lines += ["else:", *(f"    {s}" for s in _random_block(random, depth - 1, in_loop))]
        elif kind < 7:
            # Before 3.11.4, CPython assigns `a, a = x, y` in the wrong order.
            second = "_" if a == b and sys.version_info < (3, 11, 4) else b
            lines.append(f"{a}, {second} = ({b} * 3 + {a} + 1) % 1009, {a}")
        else:
            leave = random.choice([f"return {a} - {b}", *["break", "continue"] * 2 * in_loop])
            lines += [f"if {test}:", f"    {leave}"] if random.integers(5) else [str(leave)]
    return lines


def random_program(seed):
    body = _random_block(np.random.default_rng(seed), 3, False)
    lines = ["a, b, c = n, n // 3, 7", *body, "return a + 1009 * (b + 1009 * c)"]
    return wz.from_source("def f(n):\n" + "".join(f"    {line}\n" for line in lines))


@pytest.mark.parametrize("seed", range(12))
def test_random_nests_of_loops_and_exits_agree_with_cpython(device, seed):
    assert_like_cpython(device, random_program(seed), np.arange(100))


@pytest.mark.parametrize("step", [1, 32, 64])
def test_a_strided_loop_leaves_each_thread_its_own_last_values(device, step):
    def walk(t, first, stop):
        total, j = 0, -1
        for j in range(first + t, stop, step):
            total += j % 7
        return total, j

    @wz.kernel(group_size=64)
    def each(out, first, stop):
        t = wz.group.thread()
        out[t, 0], out[t, 1] = walk(t, first, stop)

    out = np.zeros((64, 2), np.int64)
    for first, length in [(0, 0), (0, 9), (3, 31), (0, 64), (5, 200), (2**31 - 200, 199)]:
        each(out, first, first + length, groups=1, device=device)
        assert out.tolist() == [[*walk(t, first, first + length)] for t in range(64)]
