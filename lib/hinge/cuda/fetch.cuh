// Bringing features from global into shared memory, with many reads in flight.
#pragma once

#include <cuda_pipeline_primitives.h>

#include "hinge/cuda/access.cuh"

namespace sorus::hinge::gpu {

template <class Real, class Data>
__device__ __forceinline__ void fetch(Real* to, int to_step, const Data* from, int64_t from_step, int count) {
#if __CUDA_ARCH__ >= 800
  constexpr bool kCanCopyAsync = std::is_same_v<Data, Real>;
#else
  constexpr bool kCanCopyAsync = false;
#endif
  if constexpr (kCanCopyAsync) {
#pragma unroll 4
    for (int i = 0; i < count; ++i, from += from_step, to += to_step)
      __pipeline_memcpy_async(to, from, sizeof(Real));
    __pipeline_commit();
    __pipeline_wait_prior(0);
  } else {
    constexpr int kInFlight = 16;
    for (int left = count; left > 0; left -= kInFlight) {
      Data loaded[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i, from += from_step) {
        if (i < left) loaded[i] = load_constant(from);
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i, to += to_step) {
        if (i < left) *to = Real(loaded[i]);
      }
    }
  }
}

}  // namespace sorus::hinge::gpu
