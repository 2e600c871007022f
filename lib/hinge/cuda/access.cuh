// Memory accesses, spelled so that each compiles to the one instruction that is meant.
#pragma once

#include <type_traits>

#include "sorus/cuda.cuh"

namespace sorus::hinge::gpu {

template <class T, int Length>
struct alignas(sizeof(T) * Length) Vector {
  T of[Length];
};

template <int Bytes>
using Word = std::conditional_t<
    Bytes == 16, uint4,
    std::conditional_t<Bytes == 8, uint2, std::conditional_t<Bytes == 4, unsigned, unsigned short>>>;

template <class To, class From>
__device__ To same_bits(const From& from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <class T>
__device__ T load_cached(const T* from) {
  return same_bits<T>(__ldca(reinterpret_cast<const Word<sizeof(T)>*>(from)));
}

// For data that nothing writes while the kernel runs.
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

// Atomic additions to global memory. Unlike atomicAdd, these never wait for a reply.
#define SORUS_REDUCE_IF(instruction) "{.reg .pred p; setp.ne.b32 p, %0, 0; @p red.global." instruction ";}"

__device__ inline void add_if(bool wanted, float* to, float value) {
  asm volatile(SORUS_REDUCE_IF("add.f32 [%1], %2")::"r"(int{wanted}), "l"(to), "f"(value));
}

__device__ inline void add_if(bool wanted, double* to, double value) {
  asm volatile(SORUS_REDUCE_IF("add.f64 [%1], %2")::"r"(int{wanted}), "l"(to), "d"(value));
}

template <class Real, int Length>
__device__ void add_if(bool wanted, Vector<Real, Length>* to, const Vector<Real, Length>& value) {
#if __CUDA_ARCH__ >= 900
  constexpr bool kWhole = std::is_same_v<Real, float>;
#else
  constexpr bool kWhole = false;
#endif
  const Real* of = value.of;
  if constexpr (kWhole && Length == 2) {
    asm volatile(SORUS_REDUCE_IF("add.v2.f32 [%1], {%2, %3}")::"r"(int{wanted}), "l"(to), "f"(of[0]),
                 "f"(of[1]));
  } else {
#pragma unroll
    for (int i = 0; i < Length; ++i) add_if(wanted, to->of + i, of[i]);
  }
}

#undef SORUS_REDUCE_IF

// Whether rows of `width` in all the arrays are aligned for vectors of this length.
template <class... Elements>
bool fits_vectors(int length, int64_t width, const Elements*... arrays) {
  return width % length == 0 && (is_aligned(arrays, length * sizeof(Elements)) && ...);
}

__device__ inline void prefetch_to_l2(const void* data) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(data));
}

// Hides how a pointer was computed. Otherwise the compiler takes it apart, and redoes the sum at each use.
template <class T>
__device__ T* opaque(T* pointer) {
  asm("" : "+l"(pointer));
  return pointer;
}

// An address in one multiply-add.
template <class T>
__device__ T* at_row(const void* first, uint32_t index, uint32_t row_bytes) {
  uint64_t address = 0;
  asm("mad.wide.u32 %0, %1, %2, %3;" : "=l"(address) : "r"(index), "r"(row_bytes), "l"(first));
  return reinterpret_cast<T*>(address);
}

template <class T>
__device__ T* shared_memory() {
  extern __shared__ uint4 shared_words[];
  return reinterpret_cast<T*>(shared_words);
}

// A place in shared memory that is indexed in one instruction.
template <class T>
class SharedArray {
 public:
  __device__ explicit SharedArray(T* data) : address_(static_cast<uint32_t>(__cvta_generic_to_shared(data))) {
    asm("" : "+r"(address_));  // as in opaque
  }

  __device__ T* row(uint32_t index, uint32_t pitch) const {
    return static_cast<T*>(__cvta_shared_to_generic(address_ + index * (pitch * uint32_t{sizeof(T)})));
  }

 private:
  uint32_t address_;
};

}  // namespace sorus::hinge::gpu
