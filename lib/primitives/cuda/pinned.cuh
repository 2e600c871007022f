// A pointer to device memory that stays in registers.
#pragma once

namespace sorus::primitives::gpu {

// The compiler would otherwise add up the pointer's parts again for each conditional access.
template <class T>
__device__ T* pinned(T* pointer) {
  asm("" : "+l"(pointer));
  __builtin_assume(__isGlobal(pointer));
  return pointer;
}

}  // namespace sorus::primitives::gpu
