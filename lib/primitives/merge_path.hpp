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

// Where a merge stands after `taken` steps: the answer is how many came from the first sequence, which wins
// ties.
template <class Count, class FirstKey, class SecondKey>
struct MergePath {
  Count taken;
  Count low;
  Count high;
  FirstKey first_key;
  SecondKey second_key;

  SORUS_INLINE MergePath(Count steps, Count first_count, Count second_count, FirstKey first, SecondKey second)
      : taken(steps),
        low(larger<Count>(steps - second_count, 0)),
        high(smaller(steps, first_count)),
        first_key(first),
        second_key(second) {}

  // Whether the answer is more than `count`, which is in [low, high).
  SORUS_INLINE bool operator()(Count count) const {
    return first_key(count) <= second_key(taken - 1 - count);
  }
  SORUS_INLINE Count search() const { return partition_point(low, high, *this); }
};

}  // namespace sorus::primitives
