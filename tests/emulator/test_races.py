"""The race search: each racy kernel beside its mended twin, and the patterns that are no race."""

import itertools

import numpy as np
import pytest
from harness.emulator import kernel, run

from wootz.errors import RaceError

WORDS = """
#define GROUP threadgroup_barrier(mem_flags::mem_threadgroup);
#define DEVICE threadgroup_barrier(mem_flags::mem_device);
#define SIMD simdgroup_barrier(mem_flags::mem_threadgroup);
#define FENCE atomic_thread_fence(mem_flags::mem_device, memory_order_seq_cst);
#define NEAR_FENCE atomic_thread_fence( \\
    mem_flags::mem_device | mem_flags::mem_threadgroup, memory_order_seq_cst, \\
    thread_scope_threadgroup);
#define ADD(space, p, v) atomic_fetch_add_explicit((space atomic_int*)(p), v, memory_order_relaxed)
#define LOAD(space, p) atomic_load_explicit((space atomic_int*)(p), memory_order_relaxed)
"""


def launch(body, races=True):
    """Run three groups of 64 threads over two arrays of zeros, and give the arrays."""
    a, out = np.zeros((2, 192), np.int32)
    compiled = kernel(
        "device int* a, device int* out", f"threadgroup int s[64];{body}", before=WORDS
    )
    run(compiled, a, out, threads=192, group=64, races=races)
    return a, out


LAST_GROUP_SUMS = """
    a[i] = 1; {release} DEVICE
    if (t == 0) s[0] = ADD(device, out, 1);
    GROUP
    if (s[0] == 2) {{ {acquire} out[64 + t] = a[t] + a[64 + t] + a[128 + t]; }}"""

TWINS = {
    "read before a write": ("s[t] = t; {} out[i] = s[63 - t];", "", "GROUP"),
    "write after a read": ("s[t] = t; GROUP out[i] = s[63 - t]; {} s[t] = 0;", "", "GROUP"),
    "write after many reads": (
        "s[t] = t; GROUP out[i] = s[63]; {} if (t == 63) s[63] = 0;",
        "SIMD",
        "GROUP",
    ),
    "tree reduction": (
        "s[t] = t; GROUP for (uint k = 32; k; k /= 2) {{ if (t < k) s[t] += s[t + k]; {} }}",
        "",
        "GROUP",
    ),
    "next round of a loop": (
        "for (int k = 0; k < 2; k++) {{ s[t] = k; GROUP out[i] += s[t ^ 1]; {} }}",
        "",
        "SIMD",
    ),
    "barrier for the wrong memory": ("a[i] = t; {} out[i] = a[i ^ 1];", "GROUP", "DEVICE"),
    "barrier for no memory": (
        "s[t] = t; threadgroup_barrier(mem_flags::mem_{}); out[i] = s[t ^ 1];",
        "none",
        "threadgroup",
    ),
    "barrier for one SIMD-group": ("s[t] = t; SIMD out[i] = s[t ^ {}];", 32, 31),
    "barrier that a lane skips": ("s[t] = t; if (lane < 8) {{ SIMD out[i] = s[t ^ {}]; }}", 8, 7),
    "shuffle for a barrier": ("s[t] = t; {} out[i] = s[t ^ 1];", "simd_sum(1);", "SIMD"),
    "barrier between groups": ("a[i] = t; DEVICE out[i] = a[{}];", "191 - i", "i ^ 63"),
    "stencil in place": ("{}[i] = a[(i + 1) % 192] + 1;", "a", "out"),
    "histogram": ("{};", "a[t % 4] += 1", "ADD(device, a + t % 4, 1)"),
    "counter read too soon": (
        "if (t == 0) s[0] = 0; GROUP ADD(threadgroup, s, 1); {} if (t == 63) out[g] = s[0];",
        "",
        "GROUP",
    ),
    "counter zeroed too late": ("if (t == 0) s[0] = 0; {} ADD(threadgroup, s, 1);", "", "GROUP"),
    "stores of two values": ("a[0] = {};", "i == 191", "7"),
    "same value and then another": ("if (i < 2) a[0] = 1; {} if (i == 1) a[0] = 2;", "", "DEVICE"),
    "byte within a word": (
        "if (i == 0) a[0] = 1; if (i == 1) ((device char*)a)[{}] = 5;",
        3,
        4,
    ),
    "lane within a vector": (
        "if (i == 0) *(device int4*)a = 1; if (i == 1) out[0] = a[{}];",
        3,
        4,
    ),
    "no release fence": (LAST_GROUP_SUMS.format(release="@", acquire="FENCE"), "", "FENCE"),
    "no acquire fence": (LAST_GROUP_SUMS.format(release="FENCE", acquire="@"), "", "FENCE"),
    "narrow fence": (LAST_GROUP_SUMS.format(release="@", acquire="FENCE"), "NEAR_FENCE", "FENCE"),
    "write after the release": (
        "if (t == 0) {{ FENCE if (g == 0) a[0] = 1; {} "
        "if (ADD(device, out, 1) == 2) {{ FENCE out[1] = a[0]; }} }}",
        "",
        "FENCE",
    ),
}


@pytest.mark.parametrize("name", TWINS)
def test_a_race_is_found_and_its_mended_twin_is_clean(name):
    template, *choices = TWINS[name]
    racy, mended = (
        template.replace("@", choice) if "@" in template else template.format(choice)
        for choice in choices
    )
    with pytest.raises(RaceError, match="data race"):
        launch(racy)
    launch(racy, races=False)
    launch(mended)


def test_neighbouring_bytes_belong_to_different_threads():
    a, _ = launch("if (i == 0) a[100] = 1; ((device uchar*)a)[i] = i;")
    assert a.view(np.uint8)[:192].tolist() == list(range(192))


def test_one_fence_publishes_what_a_barrier_put_before_it():
    _, out = launch("""
        a[i] = g + 1; DEVICE
        if (t == 0) { FENCE s[0] = ADD(device, out, 1); FENCE }
        threadgroup_barrier(mem_flags::mem_device | mem_flags::mem_threadgroup);
        if (s[0] == 2) out[64 + t] = a[t] + a[64 + t] + a[128 + t];""")
    assert set(out[64:128]) == {6}


def test_groups_can_pass_a_sum_along_a_chain_of_flags():
    a, _ = launch("""
        if (t == 0) {
            if (g) while (!LOAD(device, out + g - 1)) {}
            FENCE a[g] = (g ? a[g - 1] + a[0] : 0) + 5; FENCE
            ADD(device, out + g, 1);
        }""")
    assert a[:3].tolist() == [5, 15, 25]


def test_a_thread_can_wait_for_a_later_simd_group_of_its_group():
    _, out = launch("""
        s[t] = 0; GROUP
        if (t == 0) { while (!LOAD(threadgroup, s)) {} NEAR_FENCE out[g] = s[1]; }
        if (t == 40) { s[1] = 9; NEAR_FENCE ADD(threadgroup, s, 1); }""")
    assert out[:3].tolist() == [9, 9, 9]


def test_a_lock_guards_a_plain_update():
    a, _ = launch("""
        if (lane == 0) {
            device atomic_int* lock = (device atomic_int*)out;
            while (atomic_exchange_explicit(lock, 1, memory_order_relaxed)) {}
            FENCE a[0] += 1; FENCE
            atomic_store_explicit(lock, 0, memory_order_relaxed);
        }""")
    assert a[0] == 6


def test_two_bindings_of_one_array_race_with_each_other():
    compiled = kernel("const device int* a, device int* b", "b[i] = a[7 - i];")
    x = np.arange(8, dtype=np.int32)
    with pytest.raises(RaceError, match=r"b\[4\]|a\[3\]"):
        run(compiled, x, x, threads=8)


def test_a_report_gives_both_lines_both_threads_and_the_element(tmp_path):
    file = tmp_path / "mir ror.py"
    file.write_text("def mirror(out):\n    tile[t] = t\n    out[i] = tile[63 - t]\n")
    body = f"""threadgroup float tile_1[64];
        if (g == 1) {{
        #line 2 "{file}"
        tile_1[t] = t;
        #line 3 "{file}"
        out_[i] = tile_1[63 - t]; }}"""
    with pytest.raises(RaceError) as race:
        run(kernel("device float* out_", body), np.zeros(128, np.float32), threads=128, group=64)
    assert str(race.value) == (
        "data race on tile_1[32] in the kernel `k`\n"
        f"{file}:3: thread 31 of group 1 reads it\n"
        "    out[i] = tile[63 - t]\n"
        f"{file}:2: thread 32 of group 1 writes it, and nothing orders the two\n"
        "    tile[t] = t\n"
        "help: put a barrier that covers threadgroup memory between the two, or make both atomic"
    )


@pytest.mark.parametrize(
    "body",
    [
        "if (t < 63) s[t] = t; GROUP out[i] = s[63];",
        "if (g == 0) s[t] = t; GROUP out[i] = s[63];",
        "ADD(threadgroup, s + 63, 1);",
        "out[i] = s[63]; GROUP s[t] = t;",
    ],
)
def test_a_read_of_group_memory_that_the_group_never_wrote_is_found(body):
    with pytest.raises(RaceError, match=r"read of unwritten group memory, s\[63\]"):
        launch(body)


def test_padding_and_the_other_lanes_of_a_vector_need_not_be_written():
    _, out = launch("""
        struct Pair { char tag; int value; };
        threadgroup Pair pairs[64];
        threadgroup int3 vectors[64];
        pairs[t].tag = 1; pairs[t].value = 2; vectors[t].y = 4; GROUP
        Pair pair = pairs[63 - t];
        out[i] = pair.tag + pair.value + vectors[63 - t].y;""")
    assert set(out) == {7}


PROGRAM = """
    const device int* step = steps + 4 * i;
    for (int k = 0; k < 6; k++, step += 4 * 128) {
        device int* cell = a + step[1];
        if (step[0] == 1) seen[i] += *cell;
        if (step[0] == 2) *cell = 1000 * i + k;
        if (step[0] == 3) seen[i] += LOAD(device, cell);
        if (step[0] == 4) ADD(device, cell, 1);
        if (step[2] == 1) simdgroup_barrier(mem_flags::mem_device);
        if (step[2] == 2) DEVICE
    }"""


def has_race(accesses, barriers):
    """The definition, pair by pair. An access is (step, thread, kind, cell)."""
    for (k, p, x, cell), (m, q, y, other) in itertools.combinations(sorted(accesses), 2):
        conflict = p != q and cell == other and {x, y} & {2, 4} and {x, y} & {1, 2}
        needed = 1 if p // 32 == q // 32 else 2 if p // 64 == q // 64 else 3
        if conflict and max(barriers[k:m], default=0) < needed:
            return True
    return False


def test_the_search_agrees_with_the_definition_on_random_programs():
    compiled = kernel(
        "const device int* steps, device int* a, device int* seen", PROGRAM, before=WORDS
    )
    random, verdicts = np.random.default_rng(0), []
    for _ in range(3000):
        threads = random.choice([1, 2, 3, 33, 34, 65, 66][: random.integers(2, 8)], 7)
        kinds = random.choice([1, 2, 3, 4], 7, p=[0.5, 0.1, 0.2, 0.2])
        chosen = {
            (random.integers(6), thread): (kind, random.integers(2))
            for thread, kind in zip(threads, kinds, strict=True)
        }
        barriers, steps = random.integers(3, size=6), np.zeros((6, 128, 4), np.int32)
        steps[:, :, 2] = barriers[:, None]
        for where, what in chosen.items():
            steps[where][:2] = what
        try:
            run(compiled, steps, *np.zeros((2, 128), np.int32), threads=128, group=64)
            verdicts.append(False)
        except RaceError:
            verdicts.append(True)
        accesses = [where + what for where, what in chosen.items()]
        assert verdicts[-1] == has_race(accesses, barriers), (sorted(accesses), barriers)
    assert 0.3 < np.mean(verdicts) < 0.7
