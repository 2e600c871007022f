// Dividing a call into patches: the general scheme, for any leaves and any number of channels.
#pragma once

#include <algorithm>
#include <bit>

#include "hinge/cuda/nodes.cuh"
#include "hinge/cuda/tuning.hpp"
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
  SheetLayout dx;  // it takes the place of x's
  int shared_percent;
  bool packs;
  bool sorts;  // its walks by leaf

  int threads() const { return 1 << thread_bits; }
  SORUS_INLINE int walks() const { return trees << column_bits; }
  SORUS_INLINE int warps_per_tree() const { return larger(1, (1 << column_bits) / cuda::kWarp); }
};

enum class Pass { kForward, kLinearForward, kBackward, kLinearBackward };

template <class Real>
class PatchPlanner {
 public:
  // `outputs` are those of a linear layer.
  PatchPlanner(const Problem<Real>& problem, const SorusDeviceInfo& device, Pass pass, int64_t outputs = 0)
      : x_(problem.x),
        sizes_(problem.sizes),
        device_(device),
        pass_(pass),
        outputs_(outputs),
        walks_(walks_of_patch()) {}

  // `adds_rows`: the kernel adds to the gradient of the weights.
  PatchPlan plan(bool adds_rows = false) const {
    const bool sorts = adds_rows && should_sort();
    const int widest = widest_column_bits(sorts ? kTreesPerThread : usual_trees());
    const int64_t preferred_bytes = smaller(sheet_room(), kTuning.sheet_bytes);
    PatchPlan plan = shaped(sorts ? widest : smaller(widest, floor_log2(preferred_bytes / column_bytes())));
    const int64_t most_bytes = sorts ? smaller(sheet_room(), kTuning.sorted_sheet_bytes) : sheet_room();
    if (column_bytes() <= most_bytes >> plan.column_bits && sheet_pays(plan)) {
      add_sheets(plan);
    } else {
      plan = shaped(widest);
    }
    plan.sorts = sorts && plan.trees * sizes_.leaves() <= kMostPatchWalks;  // each leaf needs a counter
    plan.shared_percent = plan.column_bits < 2 ? kTuning.thin_shared_percent : 0;
    plan.thread_bits = thread_bits(plan);
    const bool is_narrow = 1 << plan.column_bits < kTuning.narrow_columns;
    plan.packs =
        repays_packing(sizes_) &&
        sizes_.walks() >= (is_narrow ? kTuning.steps_to_pack_narrow : kTuning.steps_to_pack) / sizes_.depth;
    return plan;
  }

 private:
  // A patch numbers its leaves, and its rows of y, in 31 bits.
  static constexpr int64_t kMostRows = int64_t{1} << 31;

  static int floor_log2(int64_t value) {
    return std::bit_width(static_cast<uint64_t>(larger<int64_t>(value, 1))) - 1;
  }

  bool is_backward() const { return pass_ == Pass::kBackward || pass_ == Pass::kLinearBackward; }

  int64_t walks_of_patch() const {
    const int64_t share = sizes_.walks() / (kTuning.patches_per_processor * device_.processors);
    const int64_t most = sheet_room() < 0 ? kMostPatchWalks / 2 : kMostPatchWalks;  // float64 on a small card
    if (pass_ == Pass::kLinearForward) {
      const int64_t fewest = smaller(kTuning.fewest_mixed_products / sizes_.width / outputs_, sizes_.trees);
      const int64_t walks = round_up(std::max({share, fewest, int64_t{1}}), kTreesPerThread);
      // A patch's elements of y are numbered in 31 bits.
      return std::min({walks, most, kMostRows / 2 / sizes_.width * kTreesPerThread});
    }
    const int64_t fewest =
        std::clamp<int64_t>(kTuning.fewest_patch_outputs / larger<int64_t>(sizes_.width, 1), 1, 128);
    return std::clamp<int64_t>(share, fewest, most);
  }

  bool should_sort() const {
    const bool is_image = sizes_.positions >= kTuning.positions_of_image;
    return kTreesPerThread * sizes_.leaves() <= walks_ && sizes_.walks() >= kTuning.walks_to_sort &&
           sizes_.width >= (is_image ? kTuning.image_width_to_sort : kTuning.table_width_to_sort);
  }

  // Such that the rows that are adjacent in y make some hundreds of elements: in an image they run along
  // the samples, and in a table along the trees.
  int64_t usual_trees() const {
    if (pass_ == Pass::kLinearForward) return larger(kTuning.mixed_trees, 16 * outputs_);
    if (pass_ == Pass::kLinearBackward) return kTuning.mixed_backward_trees;
    if (sizes_.positions > 1) return std::clamp<int64_t>(2 * sizes_.width, 8, 32);
    if (pass_ == Pass::kBackward) return 64;
    return sizes_.width < 16 ? 128 : 32;
  }

  int widest_column_bits(int64_t trees) const {
    return std::min({floor_log2(walks_ / smaller(round_up(sizes_.trees, kTreesPerThread), trees)),
                     floor_log2(2 * sizes_.samples - 1),
                     floor_log2(kMostRows / larger(sizes_.trees, outputs_))});
  }

  PatchPlan shaped(int column_bits) const {
    const int columns = 1 << column_bits;
    PatchPlan plan{};
    plan.column_bits = column_bits;
    plan.whole_items = sizes_.positions <= columns;
    plan.patches_per_item = divide_up(sizes_.positions, columns);
    plan.span = plan.whole_items ? columns - columns % static_cast<int>(sizes_.positions) : columns;
    const int64_t most_trees = std::clamp<int64_t>(kMostRows / larger(sizes_.leaves(), sizes_.positions), 1,
                                                   larger<int64_t>(walks_ >> column_bits, 1));
    plan.groups = divide_up(sizes_.trees, most_trees);
    plan.trees = static_cast<int>(divide_up(sizes_.trees, plan.groups));
    plan.blocks =
        plan.groups * (plan.whole_items ? divide_up(sizes_.samples, plan.span)
                                        : sizes_.samples / sizes_.positions * plan.patches_per_item);
    return plan;
  }

  bool is_along_channels() const { return x_.has_closer_channels() || sizes_.samples == 1; }
  int64_t column_bytes() const { return (sizes_.channels + 4) * int64_t{sizeof(Real)}; }  // with padding
  // The backward pass keeps a little over six reals' worth for each walk, and eight more with a linear layer.
  int64_t sheet_room() const {
    return device_.shared_memory_bytes - (outputs_ > 0 || pass_ == Pass::kLinearBackward ? 29 : 13) *
                                             kMostPatchWalks * int64_t{sizeof(Real)} / 2;
  }

  // A read in place fetches a whole sector for one feature. And the thin patches that sheets
  // make let the backward pass write dx once, while it is in the cache.
  bool sheet_pays(const PatchPlan& plan) const {
    const int64_t features_per_sector = is_along_channels() ? 8 : smaller(plan.span, 8);
    return sizes_.channels <= int64_t{plan.trees} * sizes_.depth * features_per_sector ||
           (is_backward() && sizes_.positions == 1 && plan.groups == 1 &&
            column_bytes() <= kTuning.sheet_bytes);
  }

  void add_sheets(PatchPlan& plan) const {
    const auto channels = static_cast<int>(sizes_.channels);
    plan.x = SheetLayout::of(is_along_channels(), channels, 1 << plan.column_bits);
    plan.dx = SheetLayout::of(sizes_.positions == 1, channels, 1 << plan.column_bits);
  }

  // Many patches with few outputs each get half the threads, so that twice as many are resident.
  int thread_bits(const PatchPlan& plan) const {
    const bool is_light =
        plan.blocks >= 8 * device_.processors && plan.walks() * sizes_.width <= kTuning.piece_vectors;
    const int64_t walkers = divide_up(plan.trees, kTreesPerThread) << plan.column_bits;
    return floor_log2(is_light && 2 * walkers <= kMostPatchThreads ? kMostPatchThreads / 2
                                                                   : kMostPatchThreads);
  }

  const Features<Real>& x_;
  const Sizes& sizes_;
  const SorusDeviceInfo& device_;
  Pass pass_;
  int64_t outputs_;
  int64_t walks_;  // that a patch should have, about
};

}  // namespace sorus::hinge::gpu
