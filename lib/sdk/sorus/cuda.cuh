// Launching CUDA kernels from a plugin.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>

#include "sorus/context.hpp"
#include "sorus/error.hpp"

namespace sorus::cuda {

inline constexpr int kWarp = 32;
inline constexpr unsigned kAllLanes = 0xffffffffU;

inline void check(cudaError_t result, const char* doing) {
  if (result == cudaSuccess) return;
  cudaGetLastError();  // or the next call would find it again
  fail(result == cudaErrorMemoryAllocation ? SORUS_ERROR_MEMORY : SORUS_ERROR_DEVICE, "CUDA failed while ", doing,
       ": ", cudaGetErrorString(result));
}

inline cudaStream_t stream_of(const Context& context) { return static_cast<cudaStream_t>(context.raw().stream); }

struct Grid {
  int64_t blocks;
  int threads;
  int64_t shared_bytes = 0;
};

// For a kernel that loops over `count` items with first_item() and item_stride().
inline Grid grid_over(int64_t count, int threads = 256) {
  return {smaller<int64_t>(divide_up(count, threads), 1 << 20), threads};
}

#ifdef __CUDACC__
__device__ inline int64_t first_item() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ inline int64_t item_stride() { return int64_t{gridDim.x} * blockDim.x; }
#endif

// Launches nothing if the grid is empty.
template <class... Parameters>
void launch(cudaStream_t stream, void (*kernel)(Parameters...), Grid grid,
            const std::type_identity_t<Parameters>&... arguments) {
  if (grid.blocks == 0) return;
  if (grid.blocks > INT32_MAX) fail(SORUS_ERROR_VALUE, "the work needs ", grid.blocks, " blocks: too many for CUDA");
  void* pointers[] = {const_cast<void*>(static_cast<const void*>(&arguments))...};
  check(cudaLaunchKernel(reinterpret_cast<const void*>(kernel), static_cast<unsigned>(grid.blocks), grid.threads,
                         pointers, grid.shared_bytes, stream),
        "launching a kernel");
}

// The kernel may use all of the device's shared memory, if it declares none statically.
template <class... Parameters>
void launch(const Context& context, void (*kernel)(Parameters...), Grid grid,
            const std::type_identity_t<Parameters>&... arguments) {
  constexpr int64_t kSharedBytesWithoutAsking = 48 << 10;
  if (grid.shared_bytes > kSharedBytesWithoutAsking) {
    // Always the device's limit: the attribute is shared with other threads' launches.
    check(cudaFuncSetAttribute(reinterpret_cast<const void*>(kernel), cudaFuncAttributeMaxDynamicSharedMemorySize,
                               context.device().shared_memory_bytes),
          "asking for shared memory");
  }
  launch(stream_of(context), kernel, grid, arguments...);
}

}  // namespace sorus::cuda
