// The numbers that choose among the hinge kernels. None affects results. They were measured on an H200, with
// the rows of test/bench/hinge.py and with odd shapes around them.
#pragma once

#include <cstdint>

namespace sorus::hinge::gpu {

struct Tuning {
  // Packing nodes takes a launch. It needs this many steps through each node, and in all.
  int64_t steps_per_packed_node = 4;
  int64_t steps_to_pack = 8'000'000;
  // With few columns a patch's lanes share no nodes, so packing pays sooner: 15% with 5,120 channels.
  int64_t steps_to_pack_narrow = 2'000'000;
  int narrow_columns = 16;

  // Tiles are twice as fast as patches where they fill the card. Below this, one launch beats two.
  int64_t walks_for_tiles = 200'000;
  int64_t tile_channels_per_step = 4;  // beyond that, loading a tile costs more than it saves
  int tile_warps_per_processor = 16;   // that must have work before tiles get wider
  int tile_threads = 512;
  int image_forward_tile_threads = 256;  // no barrier couples its warps, and it gains 10%

  // Patches shrink until there are this many for each multiprocessor, but keep this many outputs.
  int patches_per_processor = 2;
  int64_t fewest_patch_outputs = 2048;
  int64_t piece_vectors = 4096;  // that a warp writes at once
  int64_t sheet_bytes = 40 << 10;
  int64_t sorted_sheet_bytes = 24 << 10;
  // A walk whose patch has one or two columns misses L1 at every step, and L1's size bounds how many misses
  // are in flight: leaving it 30% of the room is 15% faster than the most blocks that fit.
  int thin_shared_percent = 70;

  // Atomic additions run at about 50 sectors a nanosecond, and bound the backward pass. Sorting a patch by
  // leaf merges them, which gains 20 to 30% on images; tables lose more in the walk, unless rows are long.
  int64_t walks_to_sort = 65536;
  int64_t positions_of_image = 32;
  int64_t image_width_to_sort = 4;
  int64_t table_width_to_sort = 128;

  // Copies of a parameter's gradient; see copies_of.
  int64_t samples_per_copy = 16384;
  int64_t samples_per_hot_copy = 512;
  int64_t hot_channels = 1024;
  int64_t hot_slots = 32;
  int64_t copy_bytes = 2 << 20;
  int64_t most_copies = 256;

  // With a linear layer, a patch takes at least this many trees if there are as many, so as to spare copies
  // of y; and no patch is split that multiplies fewer numbers than this.
  int64_t mixed_trees = 256;
  int64_t fewest_mixed_products = 32768;
  int64_t mixed_backward_trees = 32;
  int64_t coefficient_bytes = 8 << 10;

  // A deterministic call takes its batch in parts of about this many walks, which bounds its scratch.
  int64_t recorded_walks = 36 << 20;
  int64_t ordered_samples_per_copy = 1024;
  int64_t ordered_warps = 8192;  // enough to fill the card
  int64_t ordered_trees_per_copy = 512;
  int64_t ordered_few_samples = 128;
  int64_t ordered_bin_bytes = 8 << 10;  // that a warp keeps in shared memory
};

inline constexpr Tuning kTuning;

}  // namespace sorus::hinge::gpu
