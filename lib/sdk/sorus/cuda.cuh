// Launching CUDA kernels from a plugin.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstddef>

#include "sorus/context.hpp"
#include "sorus/error.hpp"

namespace sorus::cuda {

inline constexpr int kWarp = 32;
inline constexpr unsigned kAllLanes = 0xffffffffU;

inline void check(cudaError_t result, const char* doing) {
  if (result == cudaSuccess) return;
  cudaGetLastError();  // or the next call would find it again
  fail(result == cudaErrorMemoryAllocation ? SORUS_ERROR_MEMORY : SORUS_ERROR_DEVICE, "CUDA failed while ",
       doing, ": ", cudaGetErrorString(result));
}

inline cudaStream_t stream_of(const Context& context) {
  return static_cast<cudaStream_t>(context.raw().stream);
}

struct Grid {
  int64_t blocks;
  int threads;
  int64_t shared_bytes = 0;
  // How much of the room that shared memory and the L1 cache have between them may go to the former, if
  // one block needs no more. 0 leaves that to the driver, which fits in as many blocks as it can.
  int shared_percent = 0;
  // Lets the kernel start while the last one runs; this needs has_hopper_code.
  bool starts_early = false;
};

// For a kernel that loops over `count` items with first_item() and item_stride().
inline Grid grid_over(int64_t count, int threads = 256) {
  return {smaller<int64_t>(divide_up(count, threads), 1 << 20), threads};
}

#ifdef __CUDACC__
__device__ inline int64_t first_item() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ inline int64_t item_stride() { return int64_t{gridDim.x} * blockDim.x; }

// Whether the code that this device runs was compiled for sm_90 or later.
inline bool has_hopper_code(const SorusDeviceInfo& device) {
  constexpr int kBuilt[] = {__CUDA_ARCH_LIST__};
  return device.compute_capability >= 90 && std::ranges::count(kBuilt, 10 * device.compute_capability) > 0;
}

// A kernel that starts early does so once every block of the last one has allowed it or ended, and must wait
// for that one before it touches what that writes.
__device__ inline void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

__device__ inline void wait_for_last_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}
#endif

// Launches nothing if the grid is empty.
template <class... Parameters>
void launch(cudaStream_t stream, void (*kernel)(Parameters...), Grid grid,
            const std::type_identity_t<Parameters>&... arguments) {
  if (grid.blocks == 0) return;
  if (grid.blocks > INT32_MAX)
    fail(SORUS_ERROR_VALUE, "the work needs ", grid.blocks, " blocks: too many for CUDA");
  void* pointers[] = {const_cast<void*>(static_cast<const void*>(&arguments))...};
  cudaLaunchAttribute attributes[2];
  unsigned count = 0;
  if (grid.shared_percent > 0) {
    attributes[count].id = cudaLaunchAttributePreferredSharedMemoryCarveout;
    attributes[count++].val.sharedMemCarveout = grid.shared_percent;
  }
  if (grid.starts_early) {
    attributes[count].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[count++].val.programmaticStreamSerializationAllowed = 1;
  }
  const cudaLaunchConfig_t config = {dim3(grid.blocks),
                                     dim3(grid.threads),
                                     static_cast<size_t>(grid.shared_bytes),
                                     stream,
                                     attributes,
                                     count};
  check(cudaLaunchKernelExC(&config, reinterpret_cast<const void*>(kernel), pointers), "launching a kernel");
}

// The kernel may use all of the device's shared memory, if it declares none statically.
template <class... Parameters>
void launch(const Context& context, void (*kernel)(Parameters...), Grid grid,
            const std::type_identity_t<Parameters>&... arguments) {
  constexpr int64_t kSharedBytesWithoutAsking = 48 << 10;
  if (grid.shared_bytes > kSharedBytesWithoutAsking) {
    // Always the device's limit: the attribute is shared with other threads' launches.
    check(cudaFuncSetAttribute(reinterpret_cast<const void*>(kernel),
                               cudaFuncAttributeMaxDynamicSharedMemorySize,
                               context.device().shared_memory_bytes),
          "asking for shared memory");
  }
  launch(stream_of(context), kernel, grid, arguments...);
}

}  // namespace sorus::cuda
