"""What `wz.profile()` counts on the emulator, for kernels whose work can be read off."""

import pickle

import numpy as np
import pytest

import wootz as wz

SOURCE = """
#include <metal_stdlib>
using namespace metal;

constant bool doubles [[function_constant(0)]];

kernel void mirror(device float4* x [[buffer(0)]], device half* out [[buffer(1)]],
                   uint t [[thread_index_in_threadgroup]], uint i [[thread_position_in_grid]]) {
    threadgroup float sums[64];
    float4 v = x[i] * x[i];
    sums[t] = v.x + v.y + v.z + v.w;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    if (t % 32 == 0) out[i / 32] = half(precise::sqrt(sums[63 - t]));
}

kernel void halve(device uint* x [[buffer(0)]], uint i [[thread_position_in_grid]]) {
    while (x[i] > 1) x[i] = uint(fast::sqrt(float(x[i])));
    if (doubles) x[i] = uint(fast::sin(float(i)));
}

kernel void clash(device uint* x [[buffer(0)]], uint i [[thread_position_in_grid]]) { x[0] = i; }
"""


@pytest.fixture(scope="module")
def library():
    return wz.metal.compile(SOURCE, device="emulator")


def test_accesses_barriers_and_instructions_are_counted_after_optimisation(library):
    x, out = np.ones((128, 4), np.float32), np.zeros(4, np.float16)
    with wz.profile() as profile:
        for _ in range(3):
            library["mirror"](x, out, groups=2, group_size=64)
    counts = profile.counts["mirror"]
    assert counts.loads == {("device", 16): 3 * 128, ("group", 4): 3 * 4}
    assert counts.stores == {("group", 4): 3 * 128, ("device", 2): 3 * 4}
    assert counts.barriers == {"group": 3 * 2}
    assert counts.instructions["float"] == 3 * 4 * (4 + 3 + 1)
    assert counts.instructions["root"] == 3 * 4
    assert 4 <= counts.registers <= 8
    assert "loads: 384 device 16 B, 12 group 4 B" in str(profile)
    assert out.tolist() == [2] * 4


def test_a_launch_is_counted_on_the_data_that_it_had(library):
    x = wz.asarray(np.array([256, 4] + [1] * 62, np.uint32), device="emulator")
    with wz.profile() as profile:
        library["halve"](x, grid=64, group_size=64, constants={0: False})
    x[...] = 7
    counts = pickle.loads(pickle.dumps(profile)).counts["halve"]
    assert (
        counts.instructions["fast root"] == 4
    )  # The steps of the first SIMD-group's slowest lane.
    assert "fast sine" not in counts.instructions
    assert x.numpy().tolist() == [7] * 64


def test_a_profile_hides_no_race(library):
    with wz.profile() as profile, pytest.raises(wz.RaceError):
        library["clash"](np.zeros(1, np.uint32), grid=2)
    assert profile.counts == {}


def test_only_the_emulator_counts(device):
    x = wz.ones(96, wz.float32, device=device)
    with wz.profile() as profile:
        x + x
    stored = [size * n for each in profile.counts.values() for (_, size), n in each.stores.items()]
    assert sum(stored) == (x.nbytes if device.name.startswith("emulator") else 0)
