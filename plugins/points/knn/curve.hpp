// An order of points in which those that are near in the order are near in space, at any scale.
//
// Around an origin inside the cloud lie cubic shells, each twice the size of the last. A key is a point's
// shell, and then its place on a Hilbert curve through that shell's cube. So a far outlier costs the others
// no resolution, as it would on one grid over the whole cloud.
#pragma once

#include <bit>
#include <cmath>

#include "sorus/portable.hpp"

namespace sorus::points::knn {

// Only the first three axes order and bound the points.
inline constexpr int kAxes = 3;
inline constexpr int kCellBits = 18;
inline constexpr uint64_t kKeyOfAbsent = UINT64_MAX;
inline constexpr uint64_t kKeyOfNonFinite = kKeyOfAbsent - 1;

template <class Real>
struct Point {
  Real along[kAxes];
};

// The largest difference along an axis; NaN if any is.
template <class Real>
SORUS_INLINE Real separation(const Point<Real>& a, const Point<Real>& b) {
  Real largest = 0;
  SORUS_UNROLL
  for (int axis = 0; axis < kAxes; ++axis) {
    const Real gap = std::abs(a.along[axis] - b.along[axis]);
    largest = gap > largest || std::isnan(gap) ? gap : largest;
  }
  return largest;
}

// Moves bit i to bit 3i.
SORUS_INLINE uint64_t spread_bits(uint64_t bits) {
  bits = (bits | bits << 32) & 0x001f00000000ffff;
  bits = (bits | bits << 16) & 0x001f0000ff0000ff;
  bits = (bits | bits << 8) & 0x100f00f00f00f00f;
  bits = (bits | bits << 4) & 0x10c30c30c30c30c3;
  return (bits | bits << 2) & 0x1249249249249249;
}

// By the method of Skilling, "Programming the Hilbert curve" (2004): each level's octant reflects or swaps
// the axes below it, and what remains is a Gray code.
SORUS_INLINE uint64_t hilbert_index(uint32_t (&cell)[kAxes]) {
  SORUS_UNROLL
  for (int level = kCellBits - 1; level > 0; --level) {
    const uint32_t below = (1U << level) - 1;
    SORUS_UNROLL
    for (uint32_t& other : cell) {
      const uint32_t reflects = 0 - (other >> level & 1);
      const uint32_t swapped = (cell[0] ^ other) & below & ~reflects;
      cell[0] ^= (below & reflects) | swapped;
      other ^= swapped;
    }
  }
  uint64_t index = spread_bits(cell[0]) << 2 | spread_bits(cell[1]) << 1 | spread_bits(cell[2]);
  SORUS_UNROLL
  for (int shift = 1; shift < 64; shift *= 2) index ^= index >> shift;
  return index;
}

template <class Real>
SORUS_INLINE uint64_t curve_key(const Point<Real>& point, const Point<Real>& origin) {
  // Past these shells squared distances overflow or vanish, so that all are tied.
  constexpr int kLastShell = sizeof(Real) == 4 ? 100 : 510;
  constexpr int kMantissaBits = sizeof(Real) == 4 ? 23 : 52;
  constexpr int kBias = sizeof(Real) == 4 ? 127 : 1023;
  using Bits = std::conditional_t<sizeof(Real) == 4, uint32_t, uint64_t>;
  const int exponent =
      static_cast<int>(std::bit_cast<Bits>(separation(point, origin)) >> kMantissaBits) - kBias;
  if (exponent > kLastShell) return kKeyOfNonFinite;
  const int shell = larger(exponent, -kLastShell);
  const auto cells_in_unit =
      std::bit_cast<Real>(static_cast<Bits>(kBias + kCellBits - 2 - shell) << kMantissaBits);
  uint32_t cell[kAxes];
  SORUS_UNROLL
  for (int axis = 0; axis < kAxes; ++axis) {
    const Real steps = std::floor((point.along[axis] - origin.along[axis]) * cells_in_unit);
    cell[axis] = static_cast<int32_t>(steps) + (1 << (kCellBits - 1));
  }
  return static_cast<uint64_t>(shell + kLastShell) << kAxes * kCellBits | hilbert_index(cell);
}

}  // namespace sorus::points::knn
