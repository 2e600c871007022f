// Ways to steer the compiler to faster instructions. None changes a result.
#pragma once

#include <cstdint>

namespace sorus::primitives::gpu {

// A pointer to device memory whose parts the compiler does not add up again for each conditional access.
template <class T>
__device__ T* pinned(T* pointer) {
  asm("" : "+l"(pointer));
  __builtin_assume(__isGlobal(pointer));
  return pointer;
}

// A value that is computed at this point: not in a later branch, where it would overlap no other work, nor
// before a loop, where all that follows from it would fill the registers.
template <class T>
__device__ T computed_here(T value) {
  if constexpr (sizeof(T) == 8) {
    asm volatile("" : "+l"(value));
  } else {
    asm volatile("" : "+r"(value));
  }
  return value;
}

// Minima, selections and logic share one half-rate unit, which bounds a sort's speed while the multiplier
// idles. Products with a 1 that the compiler cannot see through move work there. Blocks must have one axis.
__device__ inline uint32_t hidden_one() { return blockDim.y; }

__device__ inline uint32_t multiply_add(uint32_t a, uint32_t b, uint32_t c) {
  uint32_t result = 0;
  asm("mad.lo.u32 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  return result;
}

}  // namespace sorus::primitives::gpu
