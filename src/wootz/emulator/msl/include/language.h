// What MSL has without any #include: its keywords, scalars and vectors.

#define device __attribute__((address_space(1)))
#define threadgroup __attribute__((address_space(3)))
// NVPTX numbers its constant space 4. That becomes AIR's 2 afterwards.
#define constant const __attribute__((address_space(4)))
#define thread
#define kernel __attribute__((annotate("kernel")))
#define vertex __attribute__((annotate("vertex")))
#define fragment __attribute__((annotate("fragment")))
#if __METAL_VERSION__ >= 320
#define coherent(scope)
#endif
#define __METAL__ 1
#undef __NVPTX__
#undef __PTX__

// Without debug information of its own, a library function takes the line that calls it.
#define __INLINE inline __attribute__((always_inline, nodebug))

typedef unsigned char uchar, uint8_t;
typedef unsigned short ushort, uint16_t;
typedef unsigned int uint, uint32_t;
typedef unsigned long ulong, uint64_t, size_t, uintptr_t;
typedef char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long int64_t, ptrdiff_t, intptr_t;
typedef _Float16 half;
#if __METAL_VERSION__ >= 310
typedef __bf16 bfloat;
#endif

template <class To, class From> __INLINE constexpr To as_type(From value) {
    static_assert(sizeof(To) == sizeof(From), "as_type needs two types of one size");
    return __builtin_bit_cast(To, value);
}

// Clang has no cast between `half` and `bfloat`, so casts to them are rewritten as calls to this.
template <class To> __INLINE constexpr To __narrow(float value = 0) {
    return static_cast<To>(value);
}

namespace metal {

template <class T, int N> using vec = T __attribute__((ext_vector_type(N)));

// Aligned as its element is, and with no padding.
template <class T, int N> struct packed_vec;

#define __PACKED(N, ...)                                                                \
    template <class T> struct packed_vec<T, N> {                                        \
        T __VA_ARGS__;                                                                  \
        packed_vec() = default;                                                         \
        typedef vec<T, N> __unaligned __attribute__((aligned(sizeof(T))));              \
        __INLINE packed_vec(vec<T, N> lanes) { *this = lanes; }                         \
        template <class U> __INLINE packed_vec &operator=(vec<U, N> lanes) {            \
            if constexpr (N != 3) *(__unaligned *)this = lanes;                         \
            else x = lanes.x, y = lanes.y, (&x)[2] = lanes.z;                           \
            return *this;                                                               \
        }                                                                               \
        template <class... Parts> __INLINE packed_vec(T first, T second, Parts... rest) \
            : packed_vec(vec<T, N>{first, second, static_cast<T>(rest)...}) {}          \
        __INLINE operator vec<T, N>() const {                                           \
            if constexpr (N != 3) return *(const __unaligned *)this;                    \
            else return {x, y, (&x)[2]};                                                \
        }                                                                               \
        template <class U> __INLINE void operator=(vec<U, N> lanes) volatile {          \
            *const_cast<packed_vec *>(this) = lanes;                                    \
        }                                                                               \
        __INLINE operator vec<T, N>() const volatile {                                  \
            return *const_cast<const packed_vec *>(this);                               \
        }                                                                               \
        __INLINE T &operator[](int k) { return (&x)[k]; }                               \
        __INLINE T operator[](int k) const { return (&x)[k]; }                          \
    };
__PACKED(2, x, y)
__PACKED(3, x, y, z)
__PACKED(4, x, y, z, w)

// Clang's vectors have no constructors, so `float4(...)` is rewritten as `__vector<float, 4>(...)`.
template <class To, class From> __INLINE constexpr To __lane(From value) {
    if constexpr (__is_floating_point(To))
        return __narrow<To>(static_cast<float>(value));
    else
        return static_cast<To>(value);
}
template <class T> struct __lanes {
    static constexpr int count = 1;
    static __INLINE T get(T part, int) { return part; }
};
template <class T, int N> struct __lanes<vec<T, N>> {
    static constexpr int count = N;
    static __INLINE T get(vec<T, N> part, int k) { return part[k]; }
};
template <class T, int N> struct __lanes<packed_vec<T, N>> : __lanes<vec<T, N>> {};

template <class T, int N, class... Parts> __INLINE vec<T, N> __join(Parts... parts) {
    constexpr int count = (0 + ... + __lanes<Parts>::count);
    static_assert(count == N, "a vector needs one value, or one for each lane");
    vec<T, N> lanes;
    int next = 0;
    auto append = [&](auto part) __attribute__((always_inline, nodebug)) {
        for (int k = 0; k < __lanes<decltype(part)>::count; k++)
            lanes[next++] = __lane<T>(__lanes<decltype(part)>::get(part, k));
    };
    (append(parts), ...);
    return lanes;
}

template <class T, int N, class... Parts> __INLINE constexpr vec<T, N> __vector(Parts... parts) {
    if constexpr (sizeof...(Parts) == 0)
        return vec<T, N>{};
    else if constexpr ((... || (__lanes<Parts>::count > 1)))
        return __join<T, N>(parts...);
    else if constexpr (sizeof...(Parts) == 1)
        return vec<T, N>((..., __lane<T>(parts)));
    else {
        static_assert(sizeof...(Parts) == N, "a vector needs one value, or one for each lane");
        return vec<T, N>{__lane<T>(parts)...};
    }
}

}  // namespace metal

using metal::__vector;

#define __VECTOR(T, N)                             \
    typedef metal::vec<T, N> T##N;                 \
    typedef metal::packed_vec<T, N> packed_##T##N; \
    namespace metal { using ::T##N; using ::packed_##T##N; }
#define __VECTORS(T) __VECTOR(T, 2) __VECTOR(T, 3) __VECTOR(T, 4)
__VECTORS(char) __VECTORS(short) __VECTORS(int) __VECTORS(long) __VECTORS(half)
__VECTORS(uchar) __VECTORS(ushort) __VECTORS(uint) __VECTORS(ulong) __VECTORS(float)
#if __METAL_VERSION__ >= 310
__VECTORS(bfloat)
#endif
