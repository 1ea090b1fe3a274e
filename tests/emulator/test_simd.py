"""SIMD-groups: which lanes are active, and what they compute together."""

import numpy as np
import pytest
from harness.emulator import kernel, run

from wootz.emulator.executor import ExecutionError

LANE = np.arange(32)


def lanes(body, threads=32, dtype=np.int64):
    """What each thread leaves in `r`. `count()` is the number of active lanes."""
    type = {np.int64: "long", np.float32: "float"}[dtype]
    before = "int count() { return simd_sum(1); }"
    out = np.zeros(threads, dtype)
    source = f"{type} r = 0; int l = lane; {body}; out[i] = r;"
    run(kernel(f"device {type}* out", source, before=before), out, threads=threads)
    return out


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("simd_sum(l)", LANE.sum()),
        ("simd_product(l < 5 ? l + 1 : 1)", 120),
        ("simd_min(l - 9)", -9),
        ("simd_max(uint(l - 9))", 2**32 - 1),
        ("simd_max(char(-l - 1))", -1),
        ("simd_xor(l * l)", np.bitwise_xor.reduce(LANE**2)),
        ("simd_sum(half(l))", LANE.sum()),
        ("simd_sum(float2(l, 1)).y", 32),
        ("simd_prefix_inclusive_sum(l)", LANE.cumsum()),
        ("simd_prefix_exclusive_sum(float(l))", LANE.cumsum() - LANE),
        ("simd_prefix_exclusive_product(2u)", 2**LANE),
        ("simd_shuffle(l, 31 - l)", 31 - LANE),
        ("simd_broadcast(short(-l), 7)", -7),
        ("simd_shuffle_up(l, 3)", np.where(LANE < 3, LANE, LANE - 3)),
        ("simd_shuffle_down(half(l), 3)", np.where(LANE > 28, LANE, LANE + 3)),
        ("simd_shuffle_xor(l, 5)", LANE ^ 5),
        ("simd_shuffle_rotate_down(l, 3)", (LANE + 3) % 32),
        ("simd_shuffle_and_fill_up(l + 32, l, 3)", LANE + 29),
        ("simd_shuffle_and_fill_down(l, l + 8, 3, 8)", LANE + 3),
        ("ulong(simd_ballot(l % 4 == 1))", 0x22222222),
        ("simd_all(l < 32) + 2 * simd_all(l < 31) + 4 * simd_any(l == 9)", 5),
        ("simd_ballot(l < 31).all() + 2 * simd_ballot(l < 31).any()", 2),
        ("quad_sum(l)", LANE // 4 * 16 + 6),
        ("quad_shuffle_down(l, 1)", np.minimum(LANE + 1, LANE | 3)),
    ],
)
def test_a_function_of_all_lanes(expression, expected):
    np.testing.assert_array_equal(lanes(f"r = {expression}", 64).reshape(2, 32)[1], expected)


def test_the_last_simd_group_may_be_partial():
    assert lanes("r = count()", 40).tolist() == [32] * 32 + [8] * 8


def test_a_branch_has_its_own_lanes_and_then_all_meet_again():
    body = """if (l % 3) r = ulong(simd_active_threads_mask()) == 0xB6DB6DB6;
              else r = 2 * simd_is_first() + simd_broadcast_first(l + 4);
              r += 100 * count()"""
    expected = np.where(LANE % 3, 1, 2 * (LANE == 0) + 4) + 3200
    np.testing.assert_array_equal(lanes(body), expected)


def test_lanes_leave_a_loop_one_by_one_and_meet_after_it():
    result = lanes("for (int k = 0; k < l; k++) r += count(); r += 1000 * count()")
    np.testing.assert_array_equal(result, [sum(31 - k for k in range(n)) + 32000 for n in LANE])


def test_lanes_in_different_iterations_do_not_meet():
    body = "for (int k = 0; k < 4; k++) { if (l % 4 != k) continue; r = simd_sum(l); }"
    np.testing.assert_array_equal(lanes(body), [LANE[n % 4 :: 4].sum() for n in LANE])


def test_the_block_that_breaks_belongs_to_its_iteration():
    body = "int k = 0; while (true) { if (k == l / 8) { r = simd_sum(l); break; } k++; }"
    np.testing.assert_array_equal(lanes(body), LANE.reshape(4, 8).sum(1).repeat(8))


def test_a_return_from_a_helper_does_not_part_the_lanes():
    before = """int first(int l) {
        for (int k = 0; k < 9; k++) if (k == l % 3) return simd_sum(1);
        return 0;
    }"""
    out = np.zeros(32, np.int32)
    compiled = kernel("device int* out", "out[i] = simd_sum(first(lane));", before=before)
    run(compiled, out, threads=32)
    assert set(out) == {11 * 11 + 11 * 11 + 10 * 10}


def random_block(random, depth, in_loop):
    """Structured code as (MSL, a function that runs it in step on a mask of lanes)."""
    statements = [random_statement(random, depth, in_loop) for _ in range(random.integers(1, 4))]

    def execute(mask, state):
        for _, statement in statements:
            mask = statement(mask, state)
        return mask

    return "{" + " ".join(text for text, _ in statements) + "}", execute


def random_statement(random, depth, in_loop):
    kind, bit = random.choice(5 if depth else 2), int(random.integers(5))
    condition = f"(r + l) >> {bit} & 1"

    def holds(mask, state):
        return mask & ((state["r"] + LANE) >> bit & 1 == 1)

    def add(mask, state):
        state["r"][mask] += LANE[mask].sum() % 61
        return mask

    if kind == 0 or (kind == 1 and not in_loop):
        return "r += simd_sum(l) % 61;", add
    if kind == 1:
        word = random.choice(["break", "continue"])

        def leave(mask, state):
            leaving = holds(mask, state)
            state[word] |= add(leaving, state)
            return mask & ~leaving

        return f"if ({condition}) {{ r += simd_sum(l) % 61; {word}; }}", leave
    text, body = random_block(random, depth - 1, in_loop or kind > 2)
    if kind == 2:
        other_text, other = random_block(random, depth - 1, in_loop)

        def branch(mask, state):
            taken = holds(mask, state)
            return body(taken, state) | other(mask & ~taken, state)

        return f"if ({condition}) {text} else {other_text}", branch

    def loop(mask, state):
        going = mask
        for k in range(3):
            inner = {"r": state["r"], "break": LANE < 0, "continue": LANE < 0}
            going = body(going & (k <= (LANE >> bit) % 3), inner) | inner["continue"]
        return mask

    return f"for (int k = 0; k <= (l >> {bit}) % 3; k++) {text}", loop


@pytest.mark.parametrize("seed", range(25))
def test_random_structured_code_gives_what_lanes_in_step_would(seed):
    text, execute = random_block(np.random.default_rng(seed), 4, False)
    state = {"r": np.zeros(32, np.int64)}
    execute(LANE >= 0, state)
    np.testing.assert_array_equal(lanes(text + "r += count()"), state["r"] + 32)


@pytest.mark.parametrize(
    "body",
    [
        "if (l < 16) r = simd_shuffle(1.0, 20); else r = NAN",
        "r = simd_shuffle(1.0, 32 + l)",
        "r = simd_shuffle_xor(1.0, l % 2 + 1)",
    ],
)
def test_an_undefined_shuffle_gives_nan(body):
    assert np.isnan(lanes(body, dtype=np.float32)).all()


@pytest.mark.parametrize(("type", "dtype"), [("float", np.float32), ("half", np.float16)])
def test_matrices_load_multiply_and_store(type, dtype):
    body = f"""
        threadgroup {type} staged[64];
        simdgroup_{type}8x8 left, right;
        simdgroup_float8x8 sum = make_filled_simdgroup_matrix<float, 8, 8>(1.0);
        simdgroup_load(left, a, 16, ulong2(8, 1));
        simdgroup_store(left, staged);
        simdgroup_barrier(mem_flags::mem_threadgroup);
        simdgroup_load(right, staged, 8, 0, true);
        simdgroup_multiply_accumulate(sum, left, right, sum);
        simdgroup_multiply(sum, sum, simdgroup_float8x8(2.0));
        simdgroup_store(sum, out);"""
    a = np.random.default_rng(0).integers(-9, 9, (9, 16)).astype(dtype)
    out = np.zeros((8, 8), np.float32)
    run(kernel(f"const device {type}* a, device float* out", body), a, out, threads=32)
    np.testing.assert_array_equal(out, 2 * (a[1:, 8:] @ a[1:, 8:].T + 1))


def test_a_lane_holds_the_elements_that_mlx_expects():
    body = """
        simdgroup_float8x8 m;
        simdgroup_load(m, a);
        out[i] = 100 * m.thread_elements()[0] + m.thread_elements()[1];
        reinterpret_cast<thread float2&>(m.thread_elements()) = float2(lane, -1);
        simdgroup_store(m, a);"""
    a, out = np.arange(64, dtype=np.float32), np.zeros(32, np.float32)
    run(kernel("device float* a, device float* out", body), a, out, threads=32)
    first = 8 * (4 * (LANE >> 4) + (LANE >> 1 & 3)) + 4 * (LANE >> 3 & 1) + 2 * (LANE & 1)
    np.testing.assert_array_equal(out, 100 * first + first + 1)
    np.testing.assert_array_equal([a[first], a[first + 1]], [LANE, [-1] * 32])


def test_a_matrix_product_needs_every_lane():
    body = "simdgroup_float8x8 m(1.0); if (lane) simdgroup_multiply(m, m, m);"
    with pytest.raises(ExecutionError, match=r"thread 1 of group 0 .* without all 32 lanes"):
        run(kernel("device float* out", body), threads=32)
