// The sizes of the GPU's pieces of work.
#pragma once

#include <cstdint>

namespace sorus::points::gpu {

// A block's tile: this many rows by this many channels.
inline constexpr int kTileSide = 64;
inline constexpr int kTileThreads = 256;

// Blocks of a flex pass on a multiprocessor: one gathers while the other multiplies.
inline constexpr int kPassBlocks = 2;
// Warps that share 32 rows of a flex pass's results.
inline constexpr int kWarpsAcross = 4;
// Channels and outputs that a pass takes at once if it has no gradient to hold.
inline constexpr int kWidestResults = 96;
inline constexpr int kResultRows = 32;  // in its tile

// How many links a lane loads at once, and how many steps before their use it fetches weights.
struct Lookahead {
  int links;
  int steps;
};
inline constexpr Lookahead kFarAhead = {5, 4};
inline constexpr Lookahead kNearAhead = {4, 2};  // where registers are short

// Links in a run that is summed apart when one row has them all.
inline constexpr uint32_t kRunLinks = 128;

inline constexpr int kSearchThreads = 64;
inline constexpr int kSearchBlocks = 14;  // on a multiprocessor
inline constexpr int kScannedAtOnce = 16;
// A larger heap for each query would leave too few warps on a multiprocessor, and lies in global memory.
inline constexpr int kMostHeapBytesOnChip = 22 << 10;
// Smaller clouds are searched in less time than it takes to sort them.
inline constexpr uint32_t kLongestUnsortedCloud = 512;

}  // namespace sorus::points::gpu
