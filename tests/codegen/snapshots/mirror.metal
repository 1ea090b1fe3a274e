#include <metal_stdlib>
using namespace metal;

struct Arguments {
    char gap;
};

[[kernel, max_total_threads_per_threadgroup(64)]]
void mirror_(
    constant Arguments& arguments [[buffer(0)]],
    device float* x_ [[buffer(1)]],
    device float* y_ [[buffer(2)]],
    uint3 position [[thread_position_in_threadgroup]],
    uint3 launched [[thread_position_in_grid]])
{
    threadgroup uint4 memory_[8];
    int t1 = launched.x;
    threadgroup half* tile_ = (threadgroup half*)memory_;
    int t_ = position.x;
    tile_[t_] = half(x_[t1]);
    threadgroup_barrier(mem_flags::mem_threadgroup);
    float t2 = simd_sum(float(tile_[63 - t_]));
    y_[t1] = t2;
}
