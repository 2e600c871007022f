// Where the GPU sort changes method, and the sizes of its pieces.
#pragma once

#include <cstdint>
#include <cstdlib>

namespace sorus::primitives::gpu {

inline int knob(const char* name, int fallback) {
  const char* text = std::getenv(name);
  return text ? std::atoi(text) : fallback;
}

// Chosen on an H100.
struct Tuning {
  // Rows that fit in shared memory.
  int busy_threads_per_multiprocessor = 256;
  int overhead_items = 3;
  int longest_network_row = 16384;
  int network_threads = 64;  // in a block, unless one row needs more
  int adjacent_rows = 16;     // wanted in a tile when the axis is strided
  int fewest_adjacent_rows = 16;  // with fewer, a pass through contiguous scratch is faster
  int longest_lone_row = 8192;   // a longer one is slower on one multiprocessor than spread over the card
  int multiprocessors_per_lone_row = 4;

  // Longer rows.
  int radix_threads = 512;
  int counting_blocks_per_multiprocessor = 8;
};

inline constexpr Tuning kTuning;

}  // namespace sorus::primitives::gpu
