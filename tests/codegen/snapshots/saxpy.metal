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
    uint3 launched [[thread_position_in_grid]])
{
    int i_ = int(launched.x) * 4;
    if (i_ + 4 <= arguments.grid0_) {
        float4 y_items_ = *(device packed_float4*)(y_ + i_);
        float4 x_items_ = *(device packed_float4*)(x_ + i_);
        float t1 = fma(x_items_.x, 2.0f, y_items_.x);
        float t2 = fma(x_items_.y, 2.0f, y_items_.y);
        float t3 = fma(x_items_.z, 2.0f, y_items_.z);
        float t4 = fma(x_items_.w, 2.0f, y_items_.w);
        *(device packed_float4*)(y_ + i_) = float4(t1, t2, t3, t4);
    } else {
        for (int i_1_ = i_; i_1_ < arguments.grid0_; i_1_++) {
            y_[i_1_] = fma(x_[i_1_], 2.0f, y_[i_1_]);
        }
    }
}
