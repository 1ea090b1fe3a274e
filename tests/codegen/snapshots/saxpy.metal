#include <metal_stdlib>
using namespace metal;

struct Arguments {
    int grid0_;
};

[[kernel, max_total_threads_per_threadgroup(64)]]
void saxpy_(
    constant Arguments& arguments [[buffer(0)]],
    device float* x_ [[buffer(1)]],
    device float* y_ [[buffer(2)]],
    uint3 group [[threadgroup_position_in_grid]],
    uint3 position [[thread_position_in_threadgroup]])
{
    int i_ = int(group.x) * 64 + int(position.x);
    if (i_ < arguments.grid0_) y_[i_] = fma(x_[i_], 2.0f, y_[i_]);
}
