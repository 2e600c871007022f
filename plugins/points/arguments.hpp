// The places of the operations' arguments, and the kernels that each device provides.
#pragma once

#include "sorus/sdk.hpp"

namespace sorus::points {

// Points, queries and neighbours are each numbered through all the clouds of a call, in 32 bits.
inline constexpr int64_t kMostItems = INT32_MAX;
inline constexpr int64_t kMostChannels = 1 << 27;
inline constexpr uint32_t kNone = UINT32_MAX;

namespace flex {
enum Input { kFeatures, kPositions, kNeighbors, kTheta, kBias, kGrad };
enum Gradient { kDFeatures, kDTheta, kDBias, kDPositions };
enum class Kind { kConv, kDeconv };
}  // namespace flex

namespace pool {
enum Input { kFeatures, kNeighbors };
enum Output { kValues, kWinners };
enum BackwardInput { kGivenWinners, kGrad };
enum BackwardOption { kPointCount, kDeterministic };
}  // namespace pool

namespace knn {
enum Input { kPositions, kQueries, kLengths };
enum Output { kNeighbors, kDistances };
enum Option { kCount };

// Only one of the two operations declares lengths.
inline bool is_ragged(const Arguments& arguments) {
  return arguments.raw().operation->input_count > kLengths;
}
}  // namespace knn

namespace cpu {
void flex_forward(const Context& context, flex::Kind kind);
void flex_backward(const Context& context, flex::Kind kind);
void pool_forward(const Context& context);
void pool_backward(const Context& context);
void find_nearest(const Context& context);
}  // namespace cpu

namespace gpu {
void flex_forward(const Context& context, flex::Kind kind);
void flex_backward(const Context& context, flex::Kind kind);
void pool_forward(const Context& context);
void pool_backward(const Context& context);
void find_nearest(const Context& context);
}  // namespace gpu

}  // namespace sorus::points
