// `matmul2d` on cooperative tensors, written from the language specification. It calls the
// functions that Apple's compiler calls, so the executor runs both alike.

#ifndef __METAL_TENSORS
#define __METAL_TENSORS
#include <metal_stdlib>
#if __METAL_VERSION__ < 400
#error "Metal's tensors need version 4.0 of the language"
#endif

namespace metal {
template <size_t N> struct execution_simdgroups {};
typedef execution_simdgroups<1> execution_simdgroup;
template <class T> using remove_addrspace_t = T;
}  // namespace metal

namespace mpp::tensor_ops {

// It converts to the number by which `matmul2d` takes it, since C++17 has no struct as the argument
// of a template.
struct matmul2d_descriptor {
    enum class mode { multiply, multiply_accumulate };
    int m, n, k;
    bool transpose_left, transpose_right, relaxed_precision;
    mode matmul_mode;

    __INLINE constexpr matmul2d_descriptor(int m, int n, int k = -1, bool left = false,
                                           bool right = false, bool relaxed = false,
                                           mode how = mode::multiply)
        : m(m), n(n), k(k), transpose_left(left), transpose_right(right),
          relaxed_precision(relaxed), matmul_mode(how) {}
    __INLINE constexpr operator int() const {
        int options = transpose_left | transpose_right << 1 | relaxed_precision << 2;
        return m == 16 && n == 32 && k == 16 ? options | int(matmul_mode) << 3 : -1;
    }
};

#define __TENSOR_HEAD int, int, int, int, char, char, char, int, void *
#define __TENSOR_CALL(name) __asm("__tensorops_impl_matmul2d_op_" name)
void __init(__TENSOR_HEAD, int, int, int, int) __TENSOR_CALL("cooperative_tensor_init");
void *__element(__TENSOR_HEAD, short, int, int, int)
    __TENSOR_CALL("cooperative_tensor_get_element_pointer");
void __locate(__TENSOR_HEAD, short, void *, int, int, int, int, int)
    __TENSOR_CALL("cooperative_tensor_get_coordinate");

#define __TENSOR_RUN(L, R, names)                                     \
    void __run(const matmul2d_descriptor *, L *, R *, float *, int) \
        __TENSOR_CALL("run_cooperative_" names "_f32");
#define __TENSOR_RUNS(L, name) \
    __TENSOR_RUN(L, half, name "_f16") __TENSOR_RUN(L, bfloat, name "_b16") \
    __TENSOR_RUN(L, float, name "_f32")
__TENSOR_RUNS(half, "f16") __TENSOR_RUNS(bfloat, "b16") __TENSOR_RUNS(float, "f32")

template <class T> constexpr int __type = 0x10000000 | 8 * sizeof(T) | __is_same(T, bfloat) << 31;

template <int D, int Operand, class T, class L, class R, class C> class __cooperative_tensor {
    alignas(4) char __storage[64];
#define __TENSOR_THIS Operand, 16, 32, 16, D & 1, D >> 1 & 1, D >> 2 & 1, D >> 3, __storage
#define __TENSOR_TYPES __type<L>, __type<R>, __type<C>

  public:
    typedef T element_type;
    __INLINE __cooperative_tensor() { __init(__TENSOR_THIS, __TENSOR_TYPES, 32); }
    __cooperative_tensor(const __cooperative_tensor &) = delete;
    __INLINE ushort get_capacity() const { return Operand ? 16 : 8; }
    __INLINE bool is_valid_element(ushort slot) const { return slot < get_capacity(); }
    __INLINE T &operator[](ushort slot) { return *(T *)__element(__TENSOR_THIS, slot, __TENSOR_TYPES); }
    __INLINE metal::array<int, 2> get_multidimensional_index(ushort slot) {
        metal::array<int, 2> index;
        __locate(__TENSOR_THIS, slot, &index, 0x20000020, 32, __TENSOR_TYPES);
        return index;
    }
};

template <int D, class Scope> struct matmul2d {
    static_assert(D >= 0 && __is_same(Scope, metal::execution_simdgroup),
                  "the emulator has `matmul2d` only for (16, 32, 16) in one SIMD-group; this is a "
                  "limit of the emulator, not of Metal");

    template <class L, class R, class C> __INLINE auto get_left_input_cooperative_tensor() const {
        return __cooperative_tensor<D, 0, L, L, R, C>();
    }
    template <class L, class R, class C> __INLINE auto get_right_input_cooperative_tensor() const {
        return __cooperative_tensor<D, 1, R, L, R, C>();
    }
    template <class Left, class Right, class C>
    __INLINE auto get_destination_cooperative_tensor() const {
        typedef typename Left::element_type L;
        typedef typename Right::element_type R;
        return __cooperative_tensor<D, 2, C, L, R, C>();
    }
    template <class L, class R, class C>
    __INLINE void run(__cooperative_tensor<D, 0, L, L, R, C> &left,
                      __cooperative_tensor<D, 1, R, L, R, C> &right,
                      __cooperative_tensor<D, 2, C, L, R, C> &result) const {
        matmul2d_descriptor how(16, 32, 16, D & 1, D & 2, D & 4, matmul2d_descriptor::mode(D >> 3));
        __run(&how, &left[-1], &right[-1], &result[-1], 32);
    }
};

}  // namespace mpp::tensor_ops

#endif
