// Where the GPU sort changes method, and the sizes of its pieces.
#pragma once

namespace sorus::primitives::gpu {

// Chosen on an H200.
struct Tuning {
  // The network is faster than the radix sort up to these lengths.
  int longest_network_row = 16384;
  int longest_network_row_of_bytes = 4096;
  int longest_lone_network_row = 8192;  // when over half of the multiprocessors would have no row

  int network_threads = 64;  // in a block; twice that if a row takes a warp or more
  int adjacent_rows = 16;    // of a strided axis: if fewer fit in a block, a pass through scratch is faster

  // A thread of the network costs (its items + overhead) * (its merges + overhead).
  int overhead_in_items = 3;
  int overhead_in_merges = 16;
  int threads_to_fill_multiprocessor = 256;

  // Items for each thread of a radix pass. Large tiles write longer runs, and small ones start sooner.
  int large_tile_items = 40;
  int large_tile_items_of_64_bits = 28;
  int small_tile_items = 16;
  int small_tiles_per_multiprocessor = 2;  // with more work than this, tiles are large
  int look_back_window = 4;
  int counting_blocks_per_multiprocessor = 8;
};

inline constexpr Tuning kTuning;

}  // namespace sorus::primitives::gpu
