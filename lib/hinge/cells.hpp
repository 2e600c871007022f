// Grouping the records by the cell of a gradient that they add to, and the rows that each group sums.
#pragma once

#include <bit>

#include "hinge/records.hpp"
#include "primitives/segment_sum.hpp"

namespace sorus::hinge {

// Divides numbers below 2^31 with one multiplication.
class WalkDivisor {
 public:
  explicit WalkDivisor(int64_t divisor)
      : divisor_(static_cast<uint32_t>(larger<int64_t>(divisor, 1))),
        shift_(31 + static_cast<int>(std::bit_width(divisor_ - 1))),
        inverse_(static_cast<uint32_t>(((uint64_t{1} << shift_) + divisor_ - 1) / divisor_)) {}

  struct Result {
    uint32_t quotient;
    uint32_t remainder;
  };

  SORUS_INLINE Result operator()(uint32_t number) const {
    const auto quotient = static_cast<uint32_t>(uint64_t{number} * inverse_ >> shift_);
    return {quotient, number - quotient * divisor_};
  }

 private:
  uint32_t divisor_;
  int shift_;
  uint32_t inverse_;
};

// The cells of one gradient. A key is a cell's first coordinate, the tree or the batch item, above `bits` for
// the rest. Keys are made in the order of that coordinate, so only the rest needs sorting.
template <class Real>
struct Cells {
  Gradient which;
  Sizes sizes;
  Records<Real> records;
  int64_t firsts;
  int bits;
  WalkDivisor by_length;  // of the walks that share a first coordinate
  WalkDivisor by_positions;

  Cells(Gradient gradient, const Sizes& all, const Records<Real>& recorded)
      : which(gradient),
        sizes(all),
        records(recorded),
        firsts(which == kDx ? sizes.samples / sizes.positions : sizes.trees),
        bits(static_cast<int>(std::bit_width(static_cast<uint64_t>(rest_count() - 1)))),
        by_length(sizes.walks() / firsts),
        by_positions(sizes.positions) {}

  int64_t rest_count() const {
    return which == kDx            ? sizes.channels * sizes.positions
           : which == kDThresholds ? sizes.nodes
                                   : sizes.leaves();
  }
  uint64_t largest_key() const { return static_cast<uint64_t>(firsts - 1) << bits | (rest_count() - 1); }

  struct Entry {
    uint64_t key;
    int64_t record;
  };

  SORUS_INLINE Entry entry(primitives::Position position) const {
    const auto [first, rest] = by_length(position);
    const uint64_t high = uint64_t{first} << bits;
    if (which != kDx)
      return {high | (which == kDWeights ? records.leaves : records.nodes)[position], position};
    const auto [tree, place] = by_positions(rest);
    const int64_t record = tree * sizes.samples + first * sizes.positions + place;
    return {high | (records.channels[record] * sizes.positions + place), record};
  }
};

template <class Real>
struct MakeKey {
  Cells<Real> cells;
  primitives::KeyArray keys;

  SORUS_INLINE void operator()(int64_t position) const {
    keys.store(position, cells.entry(static_cast<primitives::Position>(position)).key);
  }
};

// A gradient's walks, sorted by cell. There must be at least one.
template <class Device, class Real>
class GroupedCells {
 public:
  GroupedCells(const Context& context, const Cells<Real>& cells)
      : cells_(cells), grouping_(context, cells.sizes.walks(), cells.largest_key()) {
    for_each(Device{}, context, cells.sizes.walks(), MakeKey<Real>{cells, grouping_.keys()});
    runs_ = grouping_.find_runs(Device{});
  }

  const Cells<Real>& cells() const { return cells_; }
  const primitives::Runs& runs() const { return runs_; }

 private:
  Cells<Real> cells_;
  primitives::Grouping grouping_;
  primitives::Runs runs_;
};

}  // namespace sorus::hinge
