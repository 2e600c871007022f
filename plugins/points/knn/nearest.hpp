// Distances, and the nearest points so far. Both devices use just this arithmetic, so they agree on every
// bit.
#pragma once

#include <bit>
#include <cmath>

#include "../arguments.hpp"

namespace sorus::points::knn {

// A squared distance is this, from 0 through the axes in order.
template <class Real>
SORUS_INLINE Real add_square(Real sum, Real difference) {
  return std::fma(difference, difference, sum);
}

// A point and its distance, ordered by distance and then by index, with NaN last.
template <class Real>
struct alignas(2 * sizeof(Real)) Candidate {
  using Bits = std::conditional_t<sizeof(Real) == 4, uint32_t, uint64_t>;
  static constexpr Bits kNan = static_cast<Bits>(sizeof(Real) == 4 ? 0x7fc00000 : 0x7ff8000000000000);

  uint32_t point;
  Bits rank;  // the distance's bits, which are ordered like it, with one pattern for all NaNs

  SORUS_INLINE static Bits rank_of(Real distance) {
    return std::isnan(distance) ? kNan : std::bit_cast<Bits>(distance);
  }
  // It follows every point.
  SORUS_INLINE static Candidate none() { return {kNone, kNan}; }

  SORUS_INLINE Real distance() const { return std::bit_cast<Real>(rank); }

  SORUS_INLINE bool operator<(const Candidate& other) const {
    if constexpr (sizeof(Real) == 4) {
      return (uint64_t{rank} << 32 | point) < (uint64_t{other.rank} << 32 | other.point);
    } else {
      return (rank < other.rank) | ((rank == other.rank) & (point < other.point));
    }
  }
};

// A binary heap with the farthest on top, whose slots lie kStride apart. It starts full of none().
template <class Real, int kStride>
class Nearest {
 public:
  SORUS_INLINE Nearest(Candidate<Real>* slots, uint32_t count) : slots_(slots), count_(count) {
    if (count == 0) farthest_ = {};  // which nothing precedes
    for (uint32_t i = 0; i < count; ++i) slots[i * kStride] = farthest_;
  }

  SORUS_INLINE const Candidate<Real>& farthest() const { return farthest_; }

  SORUS_INLINE void replace_farthest(const Candidate<Real>& candidate) {
    uint32_t hole = 0;
    for (uint32_t child = 1; child < count_; child = 2 * hole + 1) {
      const Candidate<Real> left = slots_[child * kStride];
      const Candidate<Real> right = slots_[smaller(child + 1, count_ - 1) * kStride];
      const bool goes_right = left < right;
      const Candidate<Real> farther = goes_right ? right : left;
      if (!(candidate < farther)) break;
      slots_[hole * kStride] = farther;
      hole = child + goes_right;
    }
    slots_[hole * kStride] = candidate;
    farthest_ = slots_[0];
  }

  // Calls take(place, candidate), from the farthest to the nearest, which has place 0. It may write to the
  // slot of that place.
  template <class Take>
  SORUS_INLINE void drain(const Take& take) {
    while (count_ > 0) {
      const Candidate<Real> top = farthest_;
      --count_;
      replace_farthest(Candidate<Real>(slots_[count_ * kStride]));
      take(count_, top);
    }
  }

 private:
  Candidate<Real>* slots_;
  uint32_t count_;
  Candidate<Real> farthest_ = Candidate<Real>::none();
};

}  // namespace sorus::points::knn
