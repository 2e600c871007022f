// Dividing a call into patches: the general scheme, for any leaves and any number of channels.
#pragma once

#include <bit>

#include "hinge/cuda/tuning.hpp"
#include "hinge/problem.hpp"
#include "sorus/cuda.cuh"

namespace sorus::hinge::gpu {

inline constexpr int kPatchThreads = 256;
inline constexpr int kPatchWarps = kPatchThreads / cuda::kWarp;
inline constexpr int kTreesPerThread = 4;
inline constexpr int kStageWalks = kPatchThreads * kTreesPerThread;

// A patch's samples by all channels in shared memory, in the order that they have in global memory.
struct SheetLayout {
  bool along_channels;
  int channel_pitch;
  int column_pitch;
  int size;  // 0: there is no sheet, and global memory is used in place

  SheetLayout() = default;
  SheetLayout(bool channels_first, int channels, int columns)
      : along_channels(channels_first),
        channel_pitch(channels_first ? 1 : columns),
        column_pitch(channels_first ? channels | 1 : 1),
        size(static_cast<int>(round_up((channels | 1) * columns, 4))) {}
};

// A block takes a few consecutive samples through one group of trees, a stage of trees at a time. The
// samples are either part of one batch item or a number of whole ones.
struct PatchPlan {
  int column_bits;  // a patch has room for 2^column_bits samples
  bool whole_items;
  int span;  // the samples that it takes
  int64_t patches_per_item;
  int stage_trees;
  int64_t groups;
  int64_t trees_per_group;
  int piece_rows;  // of a stage's output, that a warp takes at once
  int row;  // vectors
  SheetLayout x;
  SheetLayout dx;
  bool packs;
  int64_t blocks;

  SORUS_INLINE int stage_slots() const { return (stage_trees + 1) << column_bits; }
};

namespace detail {

inline int floor_log2(int64_t value) { return std::bit_width(static_cast<uint64_t>(larger<int64_t>(value, 1))) - 1; }

// Sets all that follows from the samples and the walks that a stage should have.
inline void shape_patches(PatchPlan& plan, const Sizes& sizes, int column_bits, int64_t stage_walks, int64_t wanted_blocks) {
  const int columns = 1 << column_bits;
  plan.column_bits = column_bits;
  plan.whole_items = sizes.positions <= columns;
  plan.patches_per_item = divide_up(sizes.positions, columns);
  plan.span = plan.whole_items ? columns - columns % static_cast<int>(sizes.positions) : columns;
  const int64_t patches = plan.whole_items ? divide_up(sizes.samples, plan.span)
                                           : sizes.samples / sizes.positions * plan.patches_per_item;
  // A stage numbers its leaves in 31 bits.
  const int64_t most_trees = smaller(larger<int64_t>(stage_walks >> column_bits, 1), int64_t{1} << (31 - sizes.depth));
  const int64_t stages = divide_up(sizes.trees, most_trees);
  const int64_t groups = std::clamp<int64_t>(TUNE("GROUPS", divide_up(wanted_blocks, patches)), 1, stages);
  plan.trees_per_group = divide_up(sizes.trees, groups);
  plan.groups = divide_up(sizes.trees, plan.trees_per_group);
  plan.stage_trees = static_cast<int>(divide_up(plan.trees_per_group, divide_up(plan.trees_per_group, most_trees)));
  plan.blocks = patches * plan.groups;
}

}  // namespace detail

template <class Real>
PatchPlan plan_patches(const Problem<Real>& problem, const SorusDeviceInfo& device, int vector_length, bool needs_dx) {
  using detail::floor_log2;
  const Sizes& sizes = problem.sizes;
  PatchPlan plan{};
  plan.row = static_cast<int>(sizes.width / vector_length);

  // Stages are smaller where that keeps more of the card busy.
  const int64_t fewest_walks = std::clamp<int64_t>(TUNE("FEWEST", 2048) / larger<int64_t>(sizes.width, 1), 1, 128);
  const int64_t stage_walks = TUNE("STAGE", std::clamp<int64_t>(sizes.walks() / (2 * device.processors), fewest_walks, kStageWalks));
  const int64_t wanted_blocks = TUNE("BLOCKS", 8) * device.processors;
  const int widest = TUNE("BITS", smaller(floor_log2(stage_walks / smaller<int64_t>(round_up(sizes.trees, kTreesPerThread), 32)),
                             floor_log2(2 * sizes.samples - 1)));

  // The widest sheets that leave room for several blocks, if loading them beats reading x in place.
  const bool along_channels = problem.x.has_closer_channels() || sizes.samples == 1;
  const int64_t column_bytes = (needs_dx ? 2 : 1) * (sizes.channels + 4) * int64_t{sizeof(Real)};
  const int bits = smaller(widest, floor_log2((TUNE("SHEET", 44) << 10) / column_bytes));
  detail::shape_patches(plan, sizes, bits, stage_walks, wanted_blocks);
  const int64_t features_per_sector = along_channels ? 8 : smaller(plan.span, 8);
  constexpr int64_t kOtherSharedBytes = 28 << 10;
  if ((column_bytes << bits) + kOtherSharedBytes <= device.shared_memory_bytes &&
      sizes.channels <= plan.trees_per_group * sizes.depth * features_per_sector * TUNE("REPAY", 1)) {
    const auto channels = static_cast<int>(sizes.channels);
    plan.x = {along_channels, channels, 1 << bits};
    if (needs_dx) plan.dx = {sizes.positions == 1, channels, 1 << bits};
  } else {
    detail::shape_patches(plan, sizes, widest, stage_walks, wanted_blocks);
  }

  const int64_t rows_per_warp = divide_up(int64_t{plan.stage_trees} * plan.span, kPatchWarps);
  plan.piece_rows = static_cast<int>(std::clamp<int64_t>(TUNE("PIECE", 4096) / larger<int64_t>(plan.row, 1), 1, rows_per_warp));
  plan.packs = sizes.walks() >= TUNE("PACKWALKS", 200000) && sizes.samples * sizes.depth >= TUNE("PACK", 4) * sizes.nodes &&
               sizes.channels <= UINT32_MAX;
  return plan;
}

}  // namespace sorus::hinge::gpu
