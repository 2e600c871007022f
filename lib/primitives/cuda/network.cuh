// Batcher's sorting networks (1968) on 32-bit words that a team of threads holds in registers.
#pragma once

#include <bit>
#include <cstdint>

#include "primitives/cuda/steering.cuh"
#include "sorus/cuda.cuh"

namespace sorus::primitives::gpu {

// Shared memory that each thread of a team of several warps needs.
inline constexpr int kExchangeBytes = 2 * sizeof(uint4);

// The threads that sort one row: a power of two up to a warp, or any number of whole warps.
struct Team {
  int size;
  int member;
  uint4* exchange;  // the block's

  // Every thread of the block must come here.
  __device__ void synchronize() const { size > cuda::kWarp ? __syncthreads() : __syncwarp(); }
};

// Member m ends with words [m * kItems, (m + 1) * kItems) of the sorted row. kItems is a multiple of 4.
template <int kItems>
class Network {
 public:
  uint32_t words[kItems];

  // Every comparison puts the smaller word first. So members and items that are missing from a power of two
  // would hold the largest words throughout, and comparisons with them can be left out.
  __device__ void sort(const Team& team) {
    sort_own<0, kItems>();
    for (int half = 1; half < team.size; half *= 2) {
      compare_across<true>(team, half);
      for (int distance = half / 2; distance > 0; distance /= 2) compare_across<false>(team, distance);
      merge_own_bitonic<0, kItems>();
    }
  }

 private:
  // For half of the pairs, the larger word is found as the sum less the smaller.
  __device__ void order(int first, int second) {
    constexpr uint32_t kHalfOfAnyStage = 0x96696996;  // the items whose number has an odd count of set bits
    const uint32_t a = words[first];
    const uint32_t b = words[second];
    words[first] = min(a, b);
    words[second] = kHalfOfAnyStage >> first & 1
                        ? multiply_add(words[first], -hidden_one(), multiply_add(a, hidden_one(), b))
                        : max(a, b);
  }

  // Keeps the larger of a word and `other` if `upper`, and else the smaller.
  __device__ void keep(int item, uint32_t other, bool upper) {
    asm("{ .reg .pred upper, takes; setp.ne.u32 upper, %2, 0; setp.lt.xor.u32 takes, %1, %0, upper;"
        "@takes mul.lo.u32 %0, %1, %3; }"
        : "+r"(words[item])
        : "r"(other), "r"(int{upper}), "r"(hidden_one()));
  }

  template <int kFirst, int kEnd>
  __device__ void sort_own() {
    if constexpr (kEnd - kFirst > 1) {
      constexpr int kHalf = std::bit_ceil(unsigned{kEnd - kFirst}) / 2;
      sort_own<kFirst, kFirst + kHalf>();
      sort_own<kFirst + kHalf, kEnd>();
      merge_own_odd_even<kFirst, kEnd, 2 * kHalf, 1>();
    }
  }

  // Merges the two sorted halves of kCount words that are kStep apart. Those from kEnd on are missing.
  template <int kFirst, int kEnd, int kCount, int kStep>
  __device__ void merge_own_odd_even() {
    if constexpr (kCount > 2) {
      merge_own_odd_even<kFirst, kEnd, kCount / 2, 2 * kStep>();
      merge_own_odd_even<kFirst + kStep, kEnd, kCount / 2, 2 * kStep>();
    }
#pragma unroll
    for (int i = kCount == 2 ? 0 : 1; i + 1 < kCount; i += 2) {
      const int first = kFirst + i * kStep;
      if (first + kStep < kEnd) order(first, first + kStep);
    }
  }

  // Sorts kCount words that rise and then fall, or are a rotation of such.
  template <int kFirst, int kCount>
  __device__ void merge_own_bitonic() {
    if constexpr (kCount % 2 == 0) {
#pragma unroll
      for (int i = kFirst; i < kFirst + kCount / 2; ++i) order(i, i + kCount / 2);
      merge_own_bitonic<kFirst, kCount / 2>();
      merge_own_bitonic<kFirst + kCount / 2, kCount / 2>();
    } else {  // an odd run cannot be halved
      sort_own<kFirst, kFirst + kCount>();
    }
  }

  // Compares each word with the one `distance` members away or, if kMirrored, with its mirror image in the
  // group of 2 * distance members.
  template <bool kMirrored>
  __device__ void compare_across(const Team& team, int distance) {
    const int partner_mask = kMirrored ? 2 * distance - 1 : distance;
    const bool upper = (team.member & distance) != 0;
    if (distance >= cuda::kWarp) {
      return compare_across_warps<kMirrored>(team, team.member ^ partner_mask, upper);
    }
#pragma unroll
    for (int front = 0; front < kItems / 2; ++front) {
      const int back = kItems - 1 - front;
      const uint32_t their_front = __shfl_xor_sync(cuda::kAllLanes, words[front], partner_mask);
      const uint32_t their_back = __shfl_xor_sync(cuda::kAllLanes, words[back], partner_mask);
      keep(front, kMirrored ? their_back : their_front, upper);
      keep(back, kMirrored ? their_front : their_back, upper);
    }
  }

  __device__ uint4 quad(int first) const {
    return {words[first], words[first + 1], words[first + 2], words[first + 3]};
  }

  template <bool kMirrored>
  __device__ void keep_quad(int first, uint4 other, bool upper) {
    keep(first, kMirrored ? other.w : other.x, upper);
    keep(first + 1, kMirrored ? other.z : other.y, upper);
    keep(first + 2, kMirrored ? other.y : other.z, upper);
    keep(first + 3, kMirrored ? other.x : other.w, upper);
  }

  // Eight words at a time, which leaves the shared memory to the row.
  template <bool kMirrored>
  __device__ void compare_across_warps(const Team& team, int partner, bool upper) {
    uint4* const mine = team.exchange + threadIdx.x;
    const uint4* const theirs = mine + (partner - team.member);
#pragma unroll
    for (int front = 0; front < kItems / 2; front += 4) {
      const int back = kItems - 4 - front;
      const int back_slot = back == front ? 0 : blockDim.x;
      mine[0] = quad(front);
      if (back != front) mine[back_slot] = quad(back);
      __syncthreads();
      if (partner < team.size) {
        keep_quad<kMirrored>(front, theirs[kMirrored ? back_slot : 0], upper);
        if (back != front) keep_quad<kMirrored>(back, theirs[kMirrored ? 0 : back_slot], upper);
      }
      __syncthreads();
    }
  }
};

}  // namespace sorus::primitives::gpu
