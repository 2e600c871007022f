// Dividing a call into patches: the general scheme, for any leaves and any number of channels.
#pragma once

#include <algorithm>
#include <bit>

#include "hinge/cuda/tuning.hpp"
#include "hinge/problem.hpp"
#include "sorus/cuda.cuh"

namespace sorus::hinge::gpu {

inline constexpr int kMostPatchThreads = 256;
inline constexpr int kTreesPerThread = 4;
inline constexpr int kMostPatchWalks = kMostPatchThreads * kTreesPerThread;

// A patch's samples by all channels in shared memory, in the order that they have in global memory.
struct SheetLayout {
  bool along_channels;
  int channel_pitch;
  int column_pitch;
  int size;  // 0: there is no sheet, and global memory is used in place

  static SheetLayout of(bool along_channels, int channels, int columns) {
    return {along_channels, along_channels ? 1 : columns, along_channels ? channels | 1 : 1,
            static_cast<int>(round_up((channels | 1) * columns, 4))};
  }
};

// A block takes a few consecutive samples, its columns, through one group of trees. The samples are either
// part of one batch item or a number of whole ones.
struct PatchPlan {
  int thread_bits;
  int column_bits;
  bool whole_items;
  int span;  // the columns in use
  int trees;
  int64_t patches_per_item;
  int64_t groups;
  int64_t blocks;
  SheetLayout x;
  SheetLayout dx;
  bool packs;
  bool sorts;  // its walks by leaf

  int threads() const { return 1 << thread_bits; }
  SORUS_INLINE int walks() const { return trees << column_bits; }
};

namespace detail {

inline int floor_log2(int64_t value) { return std::bit_width(static_cast<uint64_t>(larger<int64_t>(value, 1))) - 1; }

// Sets all that follows from the columns, and from about how many walks a patch should have.
inline void shape_patches(PatchPlan& plan, const Sizes& sizes, int column_bits, int64_t walks) {
  const int columns = 1 << column_bits;
  plan.column_bits = column_bits;
  plan.whole_items = sizes.positions <= columns;
  plan.patches_per_item = divide_up(sizes.positions, columns);
  plan.span = plan.whole_items ? columns - columns % static_cast<int>(sizes.positions) : columns;
  // A patch numbers its leaves, and its rows of y, in 31 bits.
  const int64_t most_trees =
      std::clamp<int64_t>((int64_t{1} << 31) / larger(sizes.leaves(), sizes.positions), 1, larger<int64_t>(walks >> column_bits, 1));
  plan.groups = divide_up(sizes.trees, most_trees);
  plan.trees = static_cast<int>(divide_up(sizes.trees, plan.groups));
  plan.blocks = plan.groups * (plan.whole_items ? divide_up(sizes.samples, plan.span)
                                                : sizes.samples / sizes.positions * plan.patches_per_item);
}

}  // namespace detail

enum class Pass { kForward, kBackward };

template <class Real>
PatchPlan plan_patches(const Problem<Real>& problem, const SorusDeviceInfo& device, Pass pass) {
  using detail::floor_log2;
  const Sizes& sizes = problem.sizes;
  PatchPlan plan{};

  // Patches are smaller where that keeps more of the card busy.
  const int64_t fewest_walks = std::clamp<int64_t>(TUNE("FEWEST", 2048) / larger<int64_t>(sizes.width, 1), 1, 128);
  const int64_t walks = TUNE("STAGE", std::clamp<int64_t>(sizes.walks() / (2 * device.processors), fewest_walks, kMostPatchWalks));
  // Adding rows to the weights' gradient is what bounds the backward pass, so walks that share a leaf are
  // merged where a patch can be nearly all samples.
  plan.sorts = TUNE("SORT", pass == Pass::kBackward && walks == kMostPatchWalks && sizes.positions >= 32 && sizes.leaves() <= kMostPatchThreads && sizes.width > 1);
  const int64_t usual_trees = plan.sorts ? kTreesPerThread : TUNE("TREES", sizes.positions == 1 ? 64 : 32);
  const int widest = TUNE("BITS", std::min({floor_log2(walks / smaller(round_up(sizes.trees, kTreesPerThread), usual_trees)),
                               floor_log2(2 * sizes.samples - 1), floor_log2((int64_t{1} << 31) / sizes.trees)}));

  // The widest sheet that leaves room for several blocks, if loading it beats reading x in place.
  const bool along_channels = problem.x.has_closer_channels() || sizes.samples == 1;
  const int64_t column_bytes = (sizes.channels + 4) * int64_t{sizeof(Real)};
  const int64_t room = device.shared_memory_bytes - 13 * kMostPatchWalks * int64_t{sizeof(Real)} / 2;
  const int bits = plan.sorts ? widest : smaller(widest, floor_log2(smaller(room, TUNE("SHEET", 40) << 10) / column_bytes));
  detail::shape_patches(plan, sizes, bits, walks);
  const int64_t features_per_sector = along_channels ? 8 : smaller(plan.span, 8);
  if ((column_bytes << bits) <= (plan.sorts ? smaller<int64_t>(room, TUNE("SSHEET", 24) << 10) : room) &&
      sizes.channels <= plan.trees * sizes.depth * features_per_sector * TUNE("REPAY", 1)) {
    plan.x = SheetLayout::of(along_channels, static_cast<int>(sizes.channels), 1 << bits);
    plan.dx = SheetLayout::of(sizes.positions == 1, static_cast<int>(sizes.channels), 1 << bits);
  } else {
    detail::shape_patches(plan, sizes, widest, walks);
  }

  plan.sorts &= plan.trees * sizes.leaves() <= kMostPatchWalks;
  const int64_t walkers = divide_up(plan.trees, kTreesPerThread) << plan.column_bits;
  plan.thread_bits = larger<int>(TUNE("TBITS", plan.blocks >= 8 * device.processors && plan.walks() * sizes.width <= 4096 ? 7 : 8), floor_log2(2 * walkers - 1));
  plan.packs = TUNE("PACKS", sizes.samples * sizes.depth >= 4 * sizes.nodes && sizes.channels <= UINT32_MAX &&
               sizes.walks() * sizes.depth >= (plan.column_bits < 4 ? 2'000'000 : 8'000'000));
  return plan;
}

}  // namespace sorus::hinge::gpu
