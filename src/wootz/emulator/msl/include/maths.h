// Maths, integer, common, relational and geometric functions.

#define __FUNCTION(count, name, air) __FLOATS(__SCALAR_##count, name, air) __VECTOR_##count(name)
#define __EXACT(count, name) __FUNCTION(count, name, #name)
#define __ROUNDED(count, name, prefix)                 \
    __SCALAR_##count(name, prefix #name, float, "f32") \
    __SCALAR_##count(name, #name, half, "f16") __VECTOR_##count(name)

#define __MATHS(prefix)                                                                        \
    __ROUNDED(1, sqrt, prefix) __ROUNDED(1, rsqrt, prefix) __ROUNDED(1, exp, prefix)           \
    __ROUNDED(1, exp2, prefix) __ROUNDED(1, exp10, prefix) __ROUNDED(1, log, prefix)           \
    __ROUNDED(1, log2, prefix) __ROUNDED(1, log10, prefix) __ROUNDED(1, sin, prefix)           \
    __ROUNDED(1, cos, prefix) __ROUNDED(1, tan, prefix) __ROUNDED(1, asin, prefix)             \
    __ROUNDED(1, acos, prefix) __ROUNDED(1, atan, prefix) __ROUNDED(1, sinh, prefix)           \
    __ROUNDED(1, cosh, prefix) __ROUNDED(1, tanh, prefix) __ROUNDED(1, asinh, prefix)          \
    __ROUNDED(1, acosh, prefix) __ROUNDED(1, atanh, prefix) __ROUNDED(1, sinpi, prefix)        \
    __ROUNDED(1, cospi, prefix) __ROUNDED(1, tanpi, prefix) __ROUNDED(2, pow, prefix)          \
    __ROUNDED(2, powr, prefix) __ROUNDED(2, atan2, prefix) __ROUNDED(2, divide, prefix)        \
    __EXACT(1, fabs) __EXACT(1, floor) __EXACT(1, ceil) __EXACT(1, trunc) __EXACT(1, rint)     \
    __EXACT(1, round) __EXACT(1, fract) __EXACT(1, saturate) __EXACT(2, fmod) __EXACT(2, fmin) \
    __EXACT(2, fmax) __EXACT(2, fdim) __EXACT(2, copysign) __EXACT(3, fma)                     \
    __EXACT(3, fmin3) __EXACT(3, fmax3) __EXACT(3, clamp) __FUNCTION(1, abs, "fabs")           \
    __FUNCTION(2, min, "fmin") __FUNCTION(2, max, "fmax") __FUNCTION(3, min3, "fmin3")         \
    __FUNCTION(3, max3, "fmax3") __FUNCTION(3, median3, "fmedian3") __EXACT(3, fmedian3)       \
    float ldexp(float, int) __asm("air.ldexp.f32");                                            \
    half ldexp(half, int) __asm("air.ldexp.f16");                                              \
    float sincos(float, float &) __asm("air.sincos.f32");                                      \
    half sincos(half, half &) __asm("air.sincos.f16");

namespace precise { __MATHS("") }
namespace fast { __MATHS("fast_") }
#ifdef __FAST_MATH__
__MATHS("fast_")
#else
__MATHS("")
#endif

#define __INTEGER(count, name, air) __INTEGERS(__SCALAR_##count, name, air)
__INTEGER(1, abs, "abs") __INTEGER(2, min, "min") __INTEGER(2, max, "max")
__INTEGER(3, min3, "min3") __INTEGER(3, max3, "max3") __INTEGER(3, clamp, "clamp")
__INTEGER(1, clz, "clz") __VECTOR_1(clz)
__INTEGER(1, ctz, "ctz") __VECTOR_1(ctz)
__INTEGER(1, popcount, "popcount") __VECTOR_1(popcount)
__INTEGER(1, reverse_bits, "reverse_bits") __VECTOR_1(reverse_bits)
__INTEGER(2, mulhi, "mul_hi") __VECTOR_2(mulhi)
__INTEGER(2, absdiff, "abs_diff") __VECTOR_2(absdiff)
__INTEGER(2, addsat, "add_sat") __VECTOR_2(addsat)
__INTEGER(2, subsat, "sub_sat") __VECTOR_2(subsat)
__INTEGER(2, rotate, "rotate") __VECTOR_2(rotate)

__EXACT(1, sign) __EXACT(3, mix)

#define __COMMON(T)                                                      \
    __INLINE bool isnan(T x) { return x != x; }                          \
    __INLINE bool isinf(T x) { return __builtin_isinf(float(x)); }       \
    __INLINE bool isfinite(T x) { return __builtin_isfinite(float(x)); } \
    __INLINE bool signbit(T x) { return as_type<int>(float(x)) < 0; }    \
    __INLINE T step(T edge, T x) { return x < edge ? 0 : 1; }            \
    __INLINE T smoothstep(T low, T high, T x) {                          \
        T t = saturate((x - low) / (high - low));                        \
        return t * t * (3 - 2 * t);                                      \
    }
__COMMON(float) __COMMON(half)

#define __TEST(name)                                                         \
    template <class U, int N, class T = int> __INLINE auto name(vec<U, N> x) \
        __LANEWISE(name(U(x[k])))
__TEST(isnan) __TEST(isinf) __TEST(isfinite) __TEST(signbit)

template <class T, int N> __INLINE vec<T, N> step(__like<T, N> edge, vec<T, N> x)
    __LANEWISE(step(T(edge[k]), T(x[k])))
template <class T, int N>
__INLINE vec<T, N> smoothstep(__like<T, N> low, __like<T, N> high, vec<T, N> x)
    __LANEWISE(smoothstep(T(low[k]), T(high[k]), T(x[k])))

template <class T> __INLINE T select(T a, T b, bool c) { return c ? b : a; }
template <class T, class C, int N>
__INLINE vec<T, N> select(vec<T, N> a, __like<T, N> b, vec<C, N> c)
    __LANEWISE(c[k] ? b[k] : a[k])

__INLINE bool any(bool x) { return x; }
__INLINE bool all(bool x) { return x; }
template <class T, int N> __INLINE bool any(vec<T, N> x) {
    bool found = false;
    for (int k = 0; k < N; k++) found |= x[k] != 0;
    return found;
}
template <class T, int N> __INLINE bool all(vec<T, N> x) { return !any(x == 0); }

template <class T, int N> __INLINE T dot(vec<T, N> x, __like<T, N> y) {
    static_assert(__is_floating_point(T), "dot needs vectors of float or half");
    T total = x[0] * y[0];
    for (int k = 1; k < N; k++) total += x[k] * y[k];
    return total;
}
template <class T> __INLINE vec<T, 3> cross(vec<T, 3> x, __like<T, 3> y) {
    return x.yzx * y.zxy - x.zxy * y.yzx;
}
template <class V> __INLINE auto length_squared(V x) { return dot(x, x); }
template <class V> __INLINE auto length(V x) { return sqrt(dot(x, x)); }
template <class V> __INLINE auto distance_squared(V x, V y) { return length_squared(x - y); }
template <class V> __INLINE auto distance(V x, V y) { return length(x - y); }
template <class V> __INLINE V normalize(V x) { return x * rsqrt(dot(x, x)); }
template <class V> __INLINE V reflect(V x, V normal) { return x - 2 * dot(normal, x) * normal; }

// Clang's comparisons give vectors of integers, and its own vectors of `bool` are packed bits.
template <int N> struct alignas(N == 2 ? 2 : 4) __bools : packed_vec<uchar, N> {
    __bools() = default;
    template <class... Parts> __INLINE __bools(Parts... parts)
        : packed_vec<uchar, N>(__vector<uchar, N>(__vector<float, N>(parts...) != 0)) {}
    __INLINE vec<uchar, N> __get() const { return *this; }
    __INLINE __bools operator!() const { return __get() == 0; }
    __INLINE __bools operator&&(__bools other) const { return __get() & other.__get(); }
    __INLINE __bools operator||(__bools other) const { return __get() | other.__get(); }
};
template <int N> struct __lanes<__bools<N>> : __lanes<vec<uchar, N>> {};
template <int N> __INLINE bool any(__bools<N> x) { return any(x.__get()); }
template <int N> __INLINE bool all(__bools<N> x) { return all(x.__get()); }
template <class T, int N> __INLINE vec<T, N> select(vec<T, N> a, __like<T, N> b, __bools<N> c) {
    return select(a, b, c.__get());
}
typedef __bools<2> bool2;
typedef __bools<3> bool3;
typedef __bools<4> bool4;
