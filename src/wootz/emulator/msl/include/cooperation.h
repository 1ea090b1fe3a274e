// Barriers, SIMD-group functions, SIMD-group matrices and atomics.

enum class mem_flags { mem_none = 0, mem_device = 1, mem_threadgroup = 2, mem_texture = 4 };
__INLINE constexpr mem_flags operator|(mem_flags a, mem_flags b) {
    return mem_flags(int(a) | int(b));
}

void threadgroup_barrier(mem_flags) __asm("air.wg.barrier");
void simdgroup_barrier(mem_flags) __asm("air.simdgroup.barrier");

// The deleted templates take what would otherwise convert: bool, bfloat, long and ulong.
#define __SIMD_TYPES(F, name) __FLOATS(F, name, #name) __NARROW_INTEGERS(F, name, #name)
#define __FOLD(name) \
    template <class T> T name(T) = delete; __SIMD_TYPES(__SCALAR_1, name) __VECTOR_1(name)
#define __BITWISE_FOLD(name)               \
    template <class T> T name(T) = delete; \
    __NARROW_INTEGERS(__SCALAR_1, name, #name) __VECTOR_1(name)

#define __SCALAR_SHUFFLE(name, air, T, suffix) T name(T, ushort) __asm("air." air "." suffix);
#define __SHUFFLE(name)                                                      \
    template <class T> T name(T, ushort) = delete;                           \
    __SIMD_TYPES(__SCALAR_SHUFFLE, name)                                     \
    template <class T, int N> __INLINE vec<T, N> name(vec<T, N> x, ushort n) \
        __LANEWISE(name(T(x[k]), n))

#define __SCALAR_FILL(name, air, T, suffix) \
    T name(T, T, ushort, ushort = 32) __asm("air." air "." suffix);
#define __SHUFFLE_AND_FILL(name)                                                       \
    template <class T> T name(T, T, ushort, ushort = 32) = delete;                     \
    __SIMD_TYPES(__SCALAR_FILL, name)                                                  \
    template <class T, int N>                                                          \
    __INLINE vec<T, N> name(vec<T, N> x, vec<T, N> fill, ushort n, ushort modulo = 32) \
        __LANEWISE(name(T(x[k]), T(fill[k]), n, modulo))

#define __COLLECTIVES(of)                                                               \
    __FOLD(of##_sum) __FOLD(of##_product) __FOLD(of##_min) __FOLD(of##_max)             \
    __BITWISE_FOLD(of##_and) __BITWISE_FOLD(of##_or) __BITWISE_FOLD(of##_xor)           \
    __FOLD(of##_prefix_inclusive_sum) __FOLD(of##_prefix_inclusive_product)             \
    __FOLD(of##_prefix_exclusive_sum) __FOLD(of##_prefix_exclusive_product)             \
    __FOLD(of##_broadcast_first) __SHUFFLE(of##_broadcast) __SHUFFLE(of##_shuffle)      \
    __SHUFFLE(of##_shuffle_up) __SHUFFLE(of##_shuffle_down) __SHUFFLE(of##_shuffle_xor) \
    __SHUFFLE(of##_shuffle_rotate_up) __SHUFFLE(of##_shuffle_rotate_down)               \
    bool of##_all(bool) __asm("air." #of "_all");                                       \
    bool of##_any(bool) __asm("air." #of "_any");                                       \
    bool of##_is_first() __asm("air." #of "_is_first");

__COLLECTIVES(quad)

__COLLECTIVES(simd)
__SHUFFLE_AND_FILL(simd_shuffle_and_fill_up)
__SHUFFLE_AND_FILL(simd_shuffle_and_fill_down)

ulong __ballot(bool) __asm("air.simd_ballot.i64");
bool __vote_all(ulong) __asm("air.simd_vote_all.i64");
bool __vote_any(ulong) __asm("air.simd_vote_any.i64");

class simd_vote {
    ulong __bits;

  public:
    typedef ulong vote_t;
    __INLINE explicit constexpr simd_vote(vote_t bits = 0) : __bits(bits) {}
    __INLINE explicit constexpr operator vote_t() const { return __bits; }
    __INLINE bool all() const { return __vote_all(__bits); }
    __INLINE bool any() const { return __vote_any(__bits); }
};
__INLINE simd_vote simd_ballot(bool vote) { return simd_vote(__ballot(vote)); }
__INLINE simd_vote simd_active_threads_mask() { return simd_ballot(true); }

// A lane holds two elements. AIR pads them to 64; the executor takes either.
#define __MATRIX "air.simdgroup_matrix_8x8_"
#define __MATRIX_ELEMENT(T, suffix)                                                                \
    vec<T, 2> __diagonal(T) __asm(__MATRIX "init_diag.v2" suffix);                                 \
    vec<T, 2> __load(const device T *, ulong, ulong2, bool) __asm(__MATRIX "load.p1" suffix);      \
    vec<T, 2> __load(const threadgroup T *, ulong, ulong2, bool) __asm(__MATRIX "load.p3" suffix); \
    void __store(vec<T, 2>, device T *, ulong, ulong2, bool) __asm(__MATRIX "store.p1" suffix);    \
    void __store(vec<T, 2>, threadgroup T *, ulong, ulong2, bool)                                  \
        __asm(__MATRIX "store.p3" suffix);                                                         \
    typedef simdgroup_matrix<T, 8, 8> simdgroup_##T##8x8;

template <class T, int Columns, int Rows = Columns> struct simdgroup_matrix;
float2 __multiply(float2, float2, float2) __asm(__MATRIX "multiply_accumulate.v2f32");
float2 __multiply(half2, half2, float2) __asm(__MATRIX "multiply_accumulate.v2f16");
__MATRIX_ELEMENT(float, "f32")
__MATRIX_ELEMENT(half, "f16")
#if __METAL_VERSION__ >= 310
__MATRIX_ELEMENT(bfloat, "bf16")
#endif

template <class T> struct simdgroup_matrix<T, 8, 8> {
    vec<T, 2> __elements;
    simdgroup_matrix() = default;
    __INLINE explicit simdgroup_matrix(T diagonal) : __elements(__diagonal(diagonal)) {}
    __INLINE vec<T, 2> &thread_elements() { return __elements; }
    __INLINE vec<T, 2> thread_elements() const { return __elements; }
    __INLINE float2 __floats() const { return __builtin_convertvector(__elements, float2); }
};
template <class T> using __matrix = simdgroup_matrix<T, 8, 8>;

template <class T, int Columns, int Rows = Columns, class U>
__INLINE simdgroup_matrix<T, Columns, Rows> make_filled_simdgroup_matrix(U value) {
    simdgroup_matrix<T, Columns, Rows> filled;
    filled.__elements = static_cast<T>(value);
    return filled;
}
template <class T, class Pointer>
__INLINE void simdgroup_load(__matrix<T> &matrix, Pointer source, ulong stride = 8,
                             ulong2 origin = 0, bool transpose = false) {
    matrix.__elements = __load(source, stride, origin, transpose);
}
template <class T, class Pointer>
__INLINE void simdgroup_store(__matrix<T> matrix, Pointer target, ulong stride = 8,
                              ulong2 origin = 0, bool transpose = false) {
    __store(matrix.__elements, target, stride, origin, transpose);
}
template <class D, class A, class B, class C>
__INLINE void simdgroup_multiply_accumulate(__matrix<D> &d, __matrix<A> a, __matrix<B> b,
                                            __matrix<C> c) {
    if constexpr (__is_same(A, B) && !__is_same(A, __bf16) && sizeof(C) + sizeof(D) == 8) {
        d.__elements = __multiply(a.__elements, b.__elements, c.__elements);
    } else {
        float2 sums = __multiply(a.__floats(), b.__floats(), c.__floats());
        d.__elements = __builtin_convertvector(sums, vec<D, 2>);
    }
}
template <class D, class A, class B>
__INLINE void simdgroup_multiply(__matrix<D> &d, __matrix<A> a, __matrix<B> b) {
    simdgroup_multiply_accumulate(d, a, b, make_filled_simdgroup_matrix<D, 8, 8>(0));
}

enum memory_order {
    memory_order_relaxed = 0,
#if __METAL_VERSION__ >= 410
    memory_order_acquire = 2,
    memory_order_release = 3,
    memory_order_acq_rel = 4,
#endif
#if __METAL_VERSION__ >= 320
    memory_order_seq_cst = 5,
#endif
};

#if __METAL_VERSION__ >= 320
enum thread_scope {
    thread_scope_thread = 0,
    thread_scope_threadgroup = 1,
    thread_scope_device = 2,
    thread_scope_simdgroup = 4,
};
void atomic_thread_fence(mem_flags, memory_order, thread_scope = thread_scope_device)
    __asm("air.atomic.fence");
#endif

template <class T> class atomic {
    T __value;

  public:
    atomic() = default;
    atomic(const atomic &) = delete;
    atomic &operator=(const atomic &) = delete;
};
typedef atomic<int> atomic_int;
typedef atomic<uint> atomic_uint;
typedef atomic<ulong> atomic_ulong;
typedef atomic<float> atomic_float;

bool __fails_spuriously() __asm("emulator.fails_spuriously");

#define __ORDER(order)                                                                   \
    __attribute__((diagnose_if(__METAL_VERSION__ < 410 && order != memory_order_relaxed, \
                               "atomics take only memory_order_relaxed before MSL 4.1", "error")))
#define __UPDATE(Result, name, air, T, space)                                           \
    Result __##name(volatile space atomic<T> *, T, memory_order) __asm(air);            \
    __INLINE Result atomic_##name##_explicit(volatile space atomic<T> *object, T value, \
                                             memory_order order) __ORDER(order) {       \
        return __##name(object, value, order);                                          \
    }
#define __ATOMIC(T, sign, bits, space, air)                                                     \
    T __load(const volatile space atomic<T> *, memory_order) __asm(air "load." bits);           \
    __INLINE T atomic_load_explicit(const volatile space atomic<T> *object, memory_order order) \
        __ORDER(order) { return __load(object, order); }                                        \
    __UPDATE(void, store, air "store." bits, T, space)                                          \
    __UPDATE(T, exchange, air "xchg." bits, T, space)                                           \
    __UPDATE(T, fetch_add, air "add." sign bits, T, space)                                      \
    __UPDATE(T, fetch_sub, air "sub." sign bits, T, space)                                      \
    T __exchange_if(volatile space atomic<T> *, T *, T, memory_order)                           \
        __asm(air "cmpxchg.weak." bits);                                                        \
    __INLINE bool atomic_compare_exchange_weak_explicit(                                        \
        volatile space atomic<T> *object, T *expected, T desired, memory_order success,         \
        memory_order failure) __ORDER(success) __ORDER(failure) {                               \
        uint hoped = as_type<uint>(*expected);                                                  \
        if (!__fails_spuriously())                                                              \
            return as_type<uint>(__exchange_if(object, expected, desired, success)) == hoped;   \
        *expected = atomic_load_explicit(object, memory_order_relaxed);                         \
        return false;                                                                           \
    }
#define __INTEGER_ATOMIC(T, sign, space, air)               \
    __ATOMIC(T, sign, "i32", space, air)                    \
    __UPDATE(T, fetch_min, air "min." sign "i32", T, space) \
    __UPDATE(T, fetch_max, air "max." sign "i32", T, space) \
    __UPDATE(T, fetch_and, air "and." sign "i32", T, space) \
    __UPDATE(T, fetch_or, air "or." sign "i32", T, space)   \
    __UPDATE(T, fetch_xor, air "xor." sign "i32", T, space)

__INTEGER_ATOMIC(int, "s.", device, "air.atomic.global.")
__INTEGER_ATOMIC(uint, "u.", device, "air.atomic.global.")
__INTEGER_ATOMIC(int, "s.", threadgroup, "air.atomic.local.")
__INTEGER_ATOMIC(uint, "u.", threadgroup, "air.atomic.local.")
__ATOMIC(float, "", "f32", device, "air.atomic.global.")
#if __METAL_VERSION__ >= 410
__ATOMIC(float, "", "f32", threadgroup, "air.atomic.local.")
#endif
__UPDATE(void, min, "air.atomic.global.min.u.i64", ulong, device)
__UPDATE(void, max, "air.atomic.global.max.u.i64", ulong, device)
