// Holding the results of sparse_backward against the oracle.
#pragma once

#include "hinge/forest.hpp"

namespace sorus::test::hinge {

inline constexpr int kFirstIndices = 5;
inline constexpr int kCounts = 8;

// Empty if the sparse gradients hold just the touched cells, in order, and all values are right. Bit i of
// `dense` says that gradient i is not sparse. If the call has counts, the outputs may be longer than those.
std::string sparse_mismatch(const Forest& forest, const Call& call, uint32_t dense = 0);

}  // namespace sorus::test::hinge
