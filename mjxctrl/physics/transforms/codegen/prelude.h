// What the generated code calls. Each function means what XLA's operation does, also where C++
// leaves the result undefined: integers wrap, and a shift or a division has a result for any input.
#include <cmath>
#include <cstdint>
#include <type_traits>

#ifdef __CUDACC__
#define FUNCTION __device__ __forceinline__
#define TABLE __device__ const
// Code that outgrows the instruction cache is several times slower, so no loop is unrolled.
#define INDEPENDENT _Pragma("unroll 1")
#define IN_TURN _Pragma("unroll 1")
#define COUNT_ONES __popcll
#else
#define FUNCTION static inline __attribute__((always_inline))
#define TABLE alignas(64) static const
#ifdef __clang__
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif
#define IN_TURN
#define COUNT_ONES __builtin_popcountll
#endif

constexpr int kWarp = 32;
// The loop that a warp shares. Its trips are known, so that a short one is no loop at all.
#define FOR_OWN_POINTS(count)                                       \
  IN_TURN for (unsigned first = 0; first < count; first += kWarp)   \
    if (const unsigned point = first + lane; count % kWarp == 0 || point < count)

template <class T> using Unsigned = std::make_unsigned_t<T>;
template <class T> using Wrapping = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
template <class T> constexpr unsigned kBits = 8 * sizeof(T);

template <class T> FUNCTION T where_(bool condition, T a, T b) { return condition ? a : b; }
template <class T> FUNCTION T max_(T a, T b) { return (a > b) | (a != a) ? a : b; }
template <class T> FUNCTION T min_(T a, T b) { return (a < b) | (a != a) ? a : b; }
template <class T> FUNCTION T sign_(T a) { return a > 0 ? T(1) : a < 0 ? T(-1) : a; }

template <class T> FUNCTION T add_(T a, T b) { return T(Wrapping<T>(a) + Wrapping<T>(b)); }
template <class T> FUNCTION T sub_(T a, T b) { return T(Wrapping<T>(a) - Wrapping<T>(b)); }
template <class T> FUNCTION T mul_(T a, T b) { return T(Wrapping<T>(a) * Wrapping<T>(b)); }
template <class T> FUNCTION T neg_(T a) { return sub_(T(0), a); }
template <class T> FUNCTION T abs_(T a) { return a < 0 ? neg_(a) : a; }
template <class T> FUNCTION T div_(T a, T b) {
  return b == 0 ? T(-1) : std::is_signed_v<T> && b == T(-1) ? neg_(a) : T(a / b);
}
template <class T> FUNCTION T rem_(T a, T b) { return sub_(a, mul_(div_(a, b), b)); }

template <class T> FUNCTION T not_(T a) { return ~a; }
FUNCTION bool not_(bool a) { return !a; }
template <class T> FUNCTION T count_ones(T a) { return COUNT_ONES(Unsigned<T>(a)); }
template <class T> FUNCTION T shift_left(T a, T b) {
  return Unsigned<T>(b) < kBits<T> ? T(Wrapping<T>(a) << b) : T(0);
}
template <class T> FUNCTION T shift_right_logical(T a, T b) {
  return Unsigned<T>(b) < kBits<T> ? T(Unsigned<T>(a) >> b) : T(0);
}
template <class T> FUNCTION T shift_right_arithmetic(T a, T b) {
  return std::make_signed_t<T>(a) >> (Unsigned<T>(b) < kBits<T> ? b : kBits<T> - 1);
}

// A real that is beyond an integer type becomes its nearest end, and NaN becomes zero.
template <class To, class From> FUNCTION To convert(From a) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                !std::is_same_v<To, bool>) {
    constexpr To high = Unsigned<To>(-1) >> std::is_signed_v<To>, low = ~high;
    return a != a ? To(0) : a <= From(low) ? low : a >= From(high) ? high : To(a);
  } else if constexpr (std::is_same_v<From, bool>) {
    return a ? To(1) : To(0);  // GCC does not vectorise the cast.
  } else {
    return To(a);
  }
}

// Combines the row that begins with this number. All threads get the very same result.
template <class T, class Combine>
FUNCTION T across_warp(const T& row, int length, T total, int lane, Combine combine) {
  if (lane < length) total = (&row)[lane];
  IN_TURN for (int first = kWarp; first < length; first += kWarp) {
    if (first + lane < length) total = combine(total, (&row)[first + lane]);
  }
  for (int distance = kWarp / 2; distance; distance /= 2) {
    if (distance < length) total = combine(total, __shfl_down_sync(~0u, total, distance));
  }
  return __shfl_sync(~0u, total, 0);
}

#ifndef __CUDACC__
// Of the 16 numbers that begin with this one.
template <class T> FUNCTION T vector_sum(const T& first) {
  typedef T Four __attribute__((vector_size(4 * sizeof(T)), aligned(sizeof(T)), may_alias));
  const Four* parts = (const Four*)&first;
  const Four sums = (parts[0] + parts[1]) + (parts[2] + parts[3]);
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// `to[i] = from[index[i]]`. The indices of the k-th vector lie from `spans[2 k]` to `spans[2 k + 1]`.
// To shuffle the vectors in that span is many times faster than to load number by number.
template <class T>
static __attribute__((noinline)) void gather(T* __restrict__ to, const T* from,
                                             const int32_t* index, const int32_t* spans, int length) {
#if defined(__AVX512F__) && !defined(__clang__)
  if constexpr (sizeof(T) == 4) {
    typedef int32_t Vector __attribute__((vector_size(64), aligned(4), may_alias));
    for (int k = 0; 16 * k < length; k++) {
      const Vector own = ((const Vector*)index)[k];
      Vector found{};
      int start = spans[2 * k];
      do {
        const Vector* two = (const Vector*)(from + start);
        found = own >= start ? __builtin_shuffle(two[0], two[1], own - start) : found;
      } while ((start += 32) <= spans[2 * k + 1]);
      ((Vector*)to)[k] = found;
    }
    return;
  }
#endif
  for (int i = 0; i < length; i++) to[i] = from[index[i]];
}
#endif

