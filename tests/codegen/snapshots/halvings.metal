#include <metal_stdlib>
using namespace metal;

struct Arguments {
    int grid0_;
};

[[kernel, max_total_threads_per_threadgroup(64)]]
void halvings_(
    constant Arguments& arguments [[buffer(0)]],
    device float* x_ [[buffer(1)]],
    device float* y_ [[buffer(2)]],
    uint3 position [[thread_position_in_threadgroup]],
    uint3 launched [[thread_position_in_grid]])
{
    int t1 = launched.x;
    int t2 = position.x;
    if (t1 < arguments.grid0_) {
        float value_ = x_[t1];
        float value_1_ = value_;
        while (value_1_ > 1.0f) {
            uint t3 = uint(simd_vote::vote_t(simd_ballot(true)));
            float t4 = simd_sum(1.0f);
            if ((t2 & 31) == int(ctz(t3))) {
                atomic_fetch_add_explicit((device atomic_float*)(y_ + 0), t4, memory_order_relaxed);
            }
            value_1_ *= 0.5f;
        }
    }
}
