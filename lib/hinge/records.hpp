// What each walk adds to the gradients, written down for sums that must come in a fixed order.
#pragma once

#include "hinge/request.hpp"

namespace sorus::hinge {

// So that records can be numbered, and hold a channel, in 32 bits.
inline constexpr int64_t kMostRecordedChannels = UINT32_MAX;
inline constexpr int64_t kMostRecords = INT32_MAX;

// Arrays of [tree][sample]. All are null if nothing is recorded.
template <class Real>
struct Records {
  Real* slopes;
  // A leaf's gradient grows by this times the walk's upstream row. A row of one is already multiplied in.
  Real* scales;
  uint32_t* nodes;
  uint32_t* leaves;
  uint32_t* channels;

  SORUS_INLINE explicit operator bool() const { return slopes != nullptr; }

  SORUS_INLINE void write(int64_t at, Real slope, Real scale, uint32_t node, uint32_t leaf,
                          uint32_t channel) const {
    slopes[at] = slope;
    scales[at] = scale;
    nodes[at] = node;
    leaves[at] = leaf;
    channels[at] = channel;
  }
};

template <class Real>
class RecordMemory {
 public:
  RecordMemory(const Context& context, int64_t walks) : walks_(walks), memory_(context, walks) {}

  Records<Real> records() const {
    if (walks_ == 0) return {};
    auto* reals = reinterpret_cast<Real*>(memory_.data());
    auto* slots = reinterpret_cast<uint32_t*>(reals + 2 * walks_);
    return {reals, reals + walks_, slots, slots + walks_, slots + 2 * walks_};
  }

 private:
  int64_t walks_;
  Scratch<std::array<char, 2 * sizeof(Real) + 3 * sizeof(uint32_t)>> memory_;
};

}  // namespace sorus::hinge
