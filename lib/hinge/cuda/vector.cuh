// Several adjacent elements of a row, moved by one instruction.
#pragma once

#include <initializer_list>
#include <type_traits>

#include "hinge/cuda/tuning.hpp"
#include "sorus/cuda.cuh"

namespace sorus::hinge::gpu {

template <class T, int Length>
struct alignas(sizeof(T) * Length) Vector {
  T of[Length];
};

template <int Bytes>
using Word = std::conditional_t<Bytes == 16, uint4,
                                std::conditional_t<Bytes == 8, uint2, std::conditional_t<Bytes == 4, unsigned, unsigned short>>>;

template <class To, class From>
__device__ To same_bits(const From& from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// For data that no kernel writes meanwhile.
template <class T>
__device__ T load_constant(const T* from) {
  return same_bits<T>(__ldg(reinterpret_cast<const Word<sizeof(T)>*>(from)));
}

// These two are for data that passes once, and should not push the parameters out of the caches.
template <class T>
__device__ T load_streaming(const T* from) {
  return same_bits<T>(__ldcs(reinterpret_cast<const Word<sizeof(T)>*>(from)));
}

template <class T>
__device__ void store_streaming(T* to, const T& value) {
  __stcs(reinterpret_cast<Word<sizeof(T)>*>(to), same_bits<Word<sizeof(T)>>(value));
}

template <class Real, int Length>
__device__ void atomic_add(Vector<Real, Length>* to, const Vector<Real, Length>& value) {
#if __CUDA_ARCH__ >= 900
  constexpr bool kHasVectorAtomics = std::is_same_v<Real, float>;
#else
  constexpr bool kHasVectorAtomics = false;
#endif
  if constexpr (kHasVectorAtomics && Length > 1) {
    using Native = std::conditional_t<Length == 4, float4, float2>;
    atomicAdd(reinterpret_cast<Native*>(to), same_bits<Native>(value));
  } else {
#pragma unroll
    for (int i = 0; i < Length; ++i) atomicAdd(to->of + i, value.of[i]);
  }
}

// Calls visit(length) with the longest vector that rows of `width` in all the arrays are aligned for.
template <class Real, class Visit, class... Elements>
void dispatch_vector(int64_t width, const Visit& visit, const Elements*... arrays) {
  const auto fits = [&](int length) {
    return length <= TUNE("VEC", 4) && width % length == 0 && (is_aligned(arrays, length * sizeof(Elements)) && ...);
  };
  if constexpr (sizeof(Real) == sizeof(float)) {
    if (fits(4)) return visit(std::integral_constant<int, 4>{});
    if (fits(2)) return visit(std::integral_constant<int, 2>{});
  }
  visit(std::integral_constant<int, 1>{});
}

}  // namespace sorus::hinge::gpu
