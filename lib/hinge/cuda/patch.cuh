// A block's patch of samples and trees. Its walks run with lanes along the samples, where they share nodes,
// and leave their results in shared memory for the warps that then stream the rows.
#pragma once

#include "hinge/cuda/fetch.cuh"
#include "hinge/cuda/nodes.cuh"
#include "hinge/cuda/patch_plan.cuh"

namespace sorus::hinge::gpu {

template <class Real>
using PatchRoutes = Routes<Real, kTreesPerThread>;

// The parameters are stored as Weight; x, y and their gradients as Data. A thread has one column in up to
// kTreesPerThread trees, its lanes.
template <class Weight, class Data>
class Patch {
 public:
  using Real = Computed<Data>;

  __device__ Patch(const Problem<Real>& problem, const PatchPlan& plan) : problem_(problem), plan_(plan) {
    const Sizes& sizes = problem.sizes;
    const unsigned index = plan.groups == 1 ? blockIdx.x : blockIdx.x / static_cast<unsigned>(plan.groups);
    first_tree_ = int64_t{blockIdx.x - index * static_cast<unsigned>(plan.groups)} * plan.trees;
    trees_ = static_cast<int>(smaller<int64_t>(sizes.trees - first_tree_, plan.trees));
    if (plan.whole_items) {
      first_sample_ = int64_t{index} * plan.span;
      first_walk_ = first_sample_ * sizes.trees;
      count_ = static_cast<int>(smaller<int64_t>(sizes.samples - first_sample_, plan.span));
    } else {
      const unsigned item = index / static_cast<unsigned>(plan.patches_per_item);
      const int64_t position =
          int64_t{index - item * static_cast<unsigned>(plan.patches_per_item)} * plan.span;
      first_sample_ = item * sizes.positions + position;
      first_walk_ = item * sizes.positions * sizes.trees + position;
      count_ = static_cast<int>(smaller<int64_t>(sizes.positions - position, plan.span));
    }
    first_walk_ += first_tree_ * sizes.positions;
  }

  __device__ int64_t first_tree() const { return first_tree_; }
  __device__ int64_t first_sample() const { return first_sample_; }
  __device__ int trees() const { return trees_; }
  __device__ unsigned group() const { return blockIdx.x % static_cast<unsigned>(plan_.groups); }
  __device__ int samples() const { return count_; }
  __device__ int64_t first_walk() const { return first_walk_; }
  __device__ int walks() const { return trees_ * count_; }

  __device__ int column() const { return threadIdx.x & ((1 << plan_.column_bits) - 1); }
  __device__ int64_t sample() const { return first_sample_ + column(); }
  __device__ bool has(int lane) const { return column() < count_ && first_own() + lane < trees_; }
  // Counted from the patch's first. A lane that has no tree repeats the last.
  __device__ int tree(int lane) const { return smaller(first_own() + lane, trees_ - 1); }
  __device__ uint32_t leaf(const PatchRoutes<Real>& routes, int lane) const {
    return (static_cast<uint32_t>(tree(lane)) << problem_.sizes.depth) + routes.leaf[lane];
  }

  // A run is a stretch of rows that are adjacent in y: all of a whole item's, or else one tree's.
  __device__ int runs() const { return plan_.whole_items ? item_of(count_) : trees_; }
  __device__ int run_rows() const { return plan_.whole_items ? trees_ * positions() : count_; }
  __device__ int64_t run_stride() const {
    return problem_.sizes.positions * (plan_.whole_items ? problem_.sizes.trees : 1);
  }

  struct Place {
    int run;
    int row;
  };

  __device__ Place place(int lane) const {
    if (!plan_.whole_items) return {tree(lane), column()};
    const int item = item_of(column());
    return {item, (tree(lane) - item) * positions() + column()};
  }

  // This thread's row in a tensor with `rows` in place of the trees, counted from the patch's first.
  __device__ uint32_t mixed_row(int64_t rows) const {
    return column() +
           (plan_.whole_items ? item_of(column()) * positions() * static_cast<uint32_t>(rows - 1) : 0);
  }

  // A thread's share in moving a sheet: every step-th channel of one sample.
  struct Share {
    int64_t sample;
    int first_channel;
    int step;
    int cells;
    int first_cell;
    int cell_step;
  };

  __device__ Share share_of(const SheetLayout& layout) const {
    const int step_bits = plan_.thread_bits - plan_.column_bits;
    const int step = 1 << step_bits;
    const int own = layout.along_channels ? threadIdx.x >> step_bits : column();
    const int channel = layout.along_channels ? threadIdx.x & (step - 1) : threadIdx.x >> plan_.column_bits;
    const int cells =
        own < count_ ? (static_cast<int>(problem_.sizes.channels) - channel + step - 1) >> step_bits : 0;
    return {first_sample_ + own,
            channel,
            step,
            cells,
            channel * layout.channel_pitch + own * layout.column_pitch,
            step * layout.channel_pitch};
  }

  // By the whole block. Ends with a barrier.
  __device__ void load_x(Real* sheet) const {
    if (plan_.x.size > 0) {
      const Features<Real>& x = problem_.x;
      const Share share = share_of(plan_.x);
      const Data* from = static_cast<const Data*>(x.values.data) + x.offset_of(share.sample) +
                         share.first_channel * x.channel_stride;
      fetch(sheet + share.first_cell, share.cell_step, from, share.step * x.channel_stride, share.cells);
    }
    __syncthreads();
  }

  template <class Kind, Keep kKeep>
  __device__ __forceinline__ PatchRoutes<Real> route(Real* sheet, PackedNodes<Real> packed) const {
    PatchRoutes<Real> routes{};
    if (!has(0)) return routes;
    const auto walk_with = [&](const auto& nodes_of, const auto& feature) {
      static_assert(kTreesPerThread == 4);
      const decltype(nodes_of(0)) nodes[] = {nodes_of(tree(0)), nodes_of(tree(1)), nodes_of(tree(2)),
                                             nodes_of(tree(3))};
      const auto margin_at = [&](int lane, int64_t at) {
        const auto node = nodes[lane](at);
        return feature(node.channel) - node.threshold;
      };
      walk<Kind, kKeep>(problem_.sizes.depth, kTreesPerThread, margin_at, routes);
    };
    if (plan_.x.size == 0) {
      const Data* own = static_cast<const Data*>(problem_.x.values.data) + problem_.x.offset_of(sample());
      const auto feature = [&](auto channel) {
        return Real(load_constant(own + channel * problem_.x.channel_stride));
      };
      with_nodes<Weight>(problem_, packed, first_tree_,
                         [&](const auto& nodes_of) { walk_with(nodes_of, feature); });
    } else {
      const SharedArray<Real> own(sheet + column() * plan_.x.column_pitch);
      const auto feature = [&](auto channel) {
        return *own.row(static_cast<uint32_t>(channel), plan_.x.channel_pitch);
      };
      with_nodes<Weight>(problem_, packed, first_tree_,
                         [&](const auto& nodes_of) { walk_with(nodes_of, feature); });
    }
    OrdinalWatch<Kind>().see(problem_, routes, [&](int lane) { return first_tree_ + tree(lane); });
    return routes;
  }

 private:
  __device__ int first_own() const { return (threadIdx.x >> plan_.column_bits) * kTreesPerThread; }
  __device__ int positions() const { return static_cast<int>(problem_.sizes.positions); }
  __device__ int item_of(int at) const { return positions() == 1 ? at : at / positions(); }

  const Problem<Real>& problem_;
  const PatchPlan& plan_;
  int64_t first_sample_;
  int64_t first_tree_;
  int64_t first_walk_;
  int count_;
  int trees_;
};

}  // namespace sorus::hinge::gpu
