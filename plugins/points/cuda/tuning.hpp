// The sizes of the GPU's pieces of work.
#pragma once

#include <cstdint>

namespace sorus::points::gpu {

// A block's tile: this many rows by this many channels.
inline constexpr int kTileSide = 64;
inline constexpr int kTileThreads = 256;

// Blocks of a flex pass on a multiprocessor: one gathers while the other multiplies.
inline constexpr int kPassBlocks = 2;
// Links in a run that is summed apart when one row has them all.
inline constexpr uint32_t kRunLinks = 128;

inline constexpr int kSearchThreads = 64;
inline constexpr int kSearchBlocks = 14;  // on a multiprocessor
inline constexpr int kScannedAtOnce = 16;
// A larger heap for each query would leave too few warps on a multiprocessor, and lies in global memory.
inline constexpr int kMostHeapBytesOnChip = 24 << 10;
// Smaller clouds are searched in less time than it takes to sort them.
inline constexpr uint32_t kLongestUnsortedCloud = 512;

}  // namespace sorus::points::gpu
