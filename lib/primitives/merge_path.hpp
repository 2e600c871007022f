// Cutting the merge of two sorted sequences into equal pieces (Odeh et al., "Merge Path", IPDPSW 2012).
#pragma once

#include "sorus/portable.hpp"

namespace sorus::primitives {

// The first of [low, high) that is not `before`, or `high`. It stays in that range whatever `before` says.
template <class Count, class Before>
SORUS_INLINE Count partition_point(Count low, Count high, const Before& before) {
  while (low < high) {
    const Count middle = low + ((high - low) >> 1);
    if (before(middle)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

// The same for `count` searches on a CPU, with before(search, place). In step with each other they need no
// branches, and wait for their loads together.
template <class Before>
void partition_points(int64_t low, int64_t high, int64_t count, int64_t* found, const Before& before) {
  for (int64_t i = 0; i < count; ++i) found[i] = low;
  for (int64_t choices = high - low + 1; choices > 1; choices -= choices / 2) {
    const int64_t half = choices / 2;
    for (int64_t i = 0; i < count; ++i) found[i] += half & -int64_t{before(i, found[i] + half - 1)};
  }
}

#ifdef __CUDACC__
// One search in fewer rounds, by kLanes neighbouring lanes of a warp that each try a place.
template <int kLanes, class Count, class Before>
__device__ Count partition_point_together(Count low, Count high, const Before& before) {
  const int lane = threadIdx.x % kLanes;
  const int first_lane = threadIdx.x % 32 - lane;
  const uint32_t lanes = ~0U >> (32 - kLanes) << first_lane;
  while (low < high) {
    const auto place = [start = low, length = high - low](int of) {
      return start + length * (of + 1) / (kLanes + 1);
    };
    const uint32_t failed = (__ballot_sync(lanes, !before(place(lane))) & lanes) >> first_lane;
    const int passed = failed == 0 ? kLanes : __ffs(failed) - 1;
    if (passed > 0) low = place(passed - 1) + 1;
    if (passed < kLanes) high = place(passed);
  }
  return low;
}
#endif

// How many of a merge's first `steps` take from its first sequence. goes_first(i, j) says whether element i
// of that goes before element j of the second. kLanes of a GPU's lanes may search together.
template <int kLanes = 1, class Count, class GoesFirst>
SORUS_INLINE Count merge_path(Count steps, Count first_count, Count second_count,
                              const GoesFirst& goes_first) {
  const Count low = larger<Count>(steps - second_count, 0);
  const Count high = smaller(steps, first_count);
  const auto is_taken = [&](Count i) { return goes_first(i, steps - 1 - i); };
#ifdef __CUDA_ARCH__
  if constexpr (kLanes > 1) return partition_point_together<kLanes>(low, high, is_taken);
#endif
  return partition_point(low, high, is_taken);
}

}  // namespace sorus::primitives
