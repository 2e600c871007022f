// Small pieces for code that is compiled for both host and device.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define SORUS_INLINE __host__ __device__ __forceinline__
#else
#define SORUS_INLINE inline __attribute__((always_inline))
#endif

#ifdef __CUDA_ARCH__
#define SORUS_UNROLL _Pragma("unroll")
#define SORUS_NO_UNROLL _Pragma("unroll 1")
#else
#define SORUS_UNROLL
#define SORUS_NO_UNROLL
#endif

namespace sorus {

SORUS_INLINE constexpr int64_t divide_up(int64_t count, int64_t step) { return (count + step - 1) / step; }
SORUS_INLINE constexpr int64_t round_up(int64_t count, int64_t step) { return divide_up(count, step) * step; }

template <class T>
SORUS_INLINE constexpr T smaller(T a, T b) {
  return b < a ? b : a;
}

template <class T>
SORUS_INLINE constexpr T larger(T a, T b) {
  return a < b ? b : a;
}

inline bool is_aligned(const void* data, uintptr_t bytes) {
  return reinterpret_cast<uintptr_t>(data) % bytes == 0;
}

}  // namespace sorus
