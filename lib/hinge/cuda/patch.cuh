// A block's patch of samples and trees. Walks run with lanes along the samples, where they share nodes;
// they leave their results in shared memory in the order of y, whose rows the warps then stream.
#pragma once

#include "hinge/cuda/nodes.cuh"
#include "hinge/cuda/patch_plan.cuh"

namespace sorus::hinge::gpu {

// What a walk hands to the warp that handles its row.
template <class Real>
struct alignas(2 * sizeof(Real)) RowJob {
  Real margin;
  uint32_t leaf;  // counted from the first leaf of the stage
};

// Rows that are adjacent both in y and among the jobs.
struct Piece {
  int64_t first_walk;
  int first_slot;
  int rows;
};

// The parameters are stored as Weight; x, y and their gradients as Data.
template <class Weight, class Data>
class Patch {
 public:
  using Real = Computed<Data>;

  __device__ Patch(const Problem<Real>& problem, const PatchPlan& plan) : problem_(problem), plan_(plan) {
    const Sizes& sizes = problem.sizes;
    const unsigned index = blockIdx.x / static_cast<unsigned>(plan.groups);
    first_tree_ = (blockIdx.x - index * static_cast<unsigned>(plan.groups)) * plan.trees_per_group;
    if (plan.whole_items) {
      first_sample_ = int64_t{index} * plan.span;
      first_walk_ = first_sample_ * sizes.trees;
      count_ = static_cast<int>(smaller<int64_t>(sizes.samples - first_sample_, plan.span));
    } else {
      const unsigned item = index / static_cast<unsigned>(plan.patches_per_item);
      const int64_t position = int64_t{index - item * static_cast<unsigned>(plan.patches_per_item)} * plan.span;
      first_sample_ = item * sizes.positions + position;
      first_walk_ = item * sizes.positions * sizes.trees + position;
      count_ = static_cast<int>(smaller<int64_t>(sizes.positions - position, plan.span));
    }
  }

  // Shared memory holds the jobs, the sheet of x, and then what a kernel adds.
  SORUS_INLINE static int64_t shared_bytes(const PatchPlan& plan) {
    return plan.stage_slots() * sizeof(RowJob<Real>) + plan.x.size * sizeof(Real);
  }
  __device__ RowJob<Real>* jobs() const { return shared_memory<RowJob<Real>>(); }
  __device__ Real* sheet() const { return reinterpret_cast<Real*>(jobs() + plan_.stage_slots()); }

  __device__ int64_t first_tree() const { return first_tree_; }
  __device__ int64_t end_tree() const { return smaller(first_tree_ + plan_.trees_per_group, problem_.sizes.trees); }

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
    const int step = kPatchThreads >> plan_.column_bits;
    const int step_bits = __ffs(step) - 1;
    const int column = layout.along_channels ? threadIdx.x >> step_bits : threadIdx.x & ((1 << plan_.column_bits) - 1);
    const int channel = layout.along_channels ? threadIdx.x & (step - 1) : threadIdx.x >> plan_.column_bits;
    const int cells = column < count_ ? (static_cast<int>(problem_.sizes.channels) - channel + step - 1) >> step_bits : 0;
    return {first_sample_ + column, channel, step, cells, channel * layout.channel_pitch + column * layout.column_pitch,
            step * layout.channel_pitch};
  }

  // By the whole block.
  __device__ void load_x() const {
    if (plan_.x.size == 0) return;
    constexpr int kInFlight = 16;
    const Features<Real>& x = problem_.x;
    const Share share = share_of(plan_.x);
    const Data* from = static_cast<const Data*>(x.values.data) + x.offset_of(share.sample) + share.first_channel * x.channel_stride;
    const int64_t stride = share.step * x.channel_stride;
    Real* to = sheet() + share.first_cell;
    for (int left = share.cells; left > 0; left -= kInFlight) {
      Data loaded[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i, from += stride) {
        if (i < left) loaded[i] = load_constant(from);
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i, to += share.cell_step) {
        if (i < left) *to = Real(loaded[i]);
      }
    }
    __syncthreads();
  }

  // Some of the patch's trees. A thread has one column of it in up to kTreesPerThread trees.
  class Stage {
   public:
    __device__ Stage(const Patch& patch, int64_t first_tree)
        : patch_(patch),
          first_tree_(first_tree),
          trees_(static_cast<int>(smaller<int64_t>(patch.end_tree() - first_tree, patch.plan_.stage_trees))) {}

    __device__ int64_t first_tree() const { return first_tree_; }
    __device__ int trees() const { return trees_; }
    __device__ int column() const { return threadIdx.x & ((1 << patch_.plan_.column_bits) - 1); }
    __device__ int64_t sample() const { return patch_.first_sample_ + column(); }
    __device__ bool has(int lane) const { return column() < patch_.count_ && first_own() + lane < trees_; }
    // Counted from the stage's first. A lane that has no tree repeats the last.
    __device__ int tree(int lane) const { return smaller(first_own() + lane, trees_ - 1); }

    // Of a walk's job.
    __device__ int slot(int lane) const {
      if (!patch_.plan_.whole_items) return tree(lane) * run_pitch() + column();
      const int item = positions() == 1 ? column() : column() / positions();
      return item * run_pitch() + (tree(lane) - item) * positions() + column();
    }

    // Takes this thread's walks, and leaves their jobs.
    template <class Kind, Keep kKeep>
    __device__ __forceinline__ Routes<Real, kTreesPerThread> route(PackedNodes<Real> packed, OrdinalWatch<Kind>& watch) const {
      const Problem<Real>& problem = patch_.problem_;
      Routes<Real, kTreesPerThread> routes{};
      if (!has(0)) return routes;
      with_nodes<Weight>(problem, packed, first_tree_, [&](const auto& nodes_of) {
        static_assert(kTreesPerThread == 4);
        const decltype(nodes_of(0)) nodes[] = {nodes_of(tree(0)), nodes_of(tree(1)), nodes_of(tree(2)), nodes_of(tree(3))};
        const auto walk_with = [&](const auto& feature) {
          const auto margin_at = [&](int lane, int64_t at) {
            const auto node = nodes[lane](at);
            return feature(node.channel) - node.threshold;
          };
          walk<Kind, kKeep>(problem.sizes.depth, kTreesPerThread, margin_at, routes);
        };
        const SheetLayout& layout = patch_.plan_.x;
        if (layout.size > 0) {
          const SharedArray<Real> own(patch_.sheet() + column() * layout.column_pitch);
          walk_with([&](auto channel) { return *own.row(static_cast<uint32_t>(channel), layout.channel_pitch); });
        } else {
          const Data* own = static_cast<const Data*>(problem.x.values.data) + problem.x.offset_of(sample());
          walk_with([&](auto channel) { return Real(load_constant(own + channel * problem.x.channel_stride)); });
        }
      });
#pragma unroll
      for (int lane = 0; lane < kTreesPerThread; ++lane) {
        const uint32_t leaf = (static_cast<uint32_t>(tree(lane)) << problem.sizes.depth) + routes.leaf[lane];
        if (has(lane)) patch_.jobs()[slot(lane)] = {routes.margin[lane], leaf};
      }
      watch.see(problem, routes, [&](int lane) { return first_tree_ + tree(lane); });
      return routes;
    }

    // Calls visit(piece) for this warp's share of the stage's rows.
    template <class Visit>
    __device__ __forceinline__ void for_pieces(const Visit& visit) const {
      const Sizes& sizes = patch_.problem_.sizes;
      const PatchPlan& plan = patch_.plan_;
      const int runs = plan.whole_items ? patch_.count_ / positions() : trees_;
      const int64_t run_stride = plan.whole_items ? sizes.trees * sizes.positions : sizes.positions;
      const int64_t first_walk = patch_.first_walk_ + first_tree_ * sizes.positions;
      int run = 0;
      int first = __shfl_sync(cuda::kAllLanes, threadIdx.x / cuda::kWarp, 0) * plan.piece_rows;
      const int padded_rows = (run_rows() + plan.piece_rows - 1) / plan.piece_rows * plan.piece_rows;
      for (;; first += kPatchWarps * plan.piece_rows) {
        for (; first >= padded_rows; first -= padded_rows) ++run;
        if (run >= runs) return;
        visit(Piece{first_walk + run * run_stride + first, run * run_pitch() + first,
                    smaller(run_rows() - first, plan.piece_rows)});
      }
    }

   private:
    __device__ int first_own() const { return (threadIdx.x >> patch_.plan_.column_bits) * kTreesPerThread; }
    __device__ int positions() const { return static_cast<int>(patch_.problem_.sizes.positions); }

    // A run is adjacent in y: all of a whole item's rows, or else one tree's. An odd pitch spares the banks.
    __device__ int run_rows() const { return patch_.plan_.whole_items ? trees_ * positions() : patch_.count_; }
    __device__ int run_pitch() const { return patch_.plan_.whole_items ? run_rows() | 1 : run_rows(); }

    const Patch& patch_;
    int64_t first_tree_;
    int trees_;
  };

 private:
  const Problem<Real>& problem_;
  const PatchPlan& plan_;
  int64_t first_sample_;
  int64_t first_walk_;  // of the first sample in tree 0
  int64_t first_tree_;
  int count_;
};

// Calls visit(weights, data) with pointers to vectors of the given length.
template <class Real, class Visit>
void dispatch_vectors(RealArray<Real> weights, RealArray<Real> data, int length, const Visit& visit) {
  dispatch_stored(weights, data, [&]<class Weight, class Data>(const Weight* leaves, Data* rows) {
    const auto with_length = [&]<int Length>(std::integral_constant<int, Length>) {
      visit(reinterpret_cast<const Vector<Weight, Length>*>(leaves), reinterpret_cast<Vector<Data, Length>*>(rows));
    };
    if constexpr (kLongestVector<Real> == 4) {
      if (length == 4) return with_length(std::integral_constant<int, 4>{});
      if (length == 2) return with_length(std::integral_constant<int, 2>{});
    }
    with_length(std::integral_constant<int, 1>{});
  });
}

}  // namespace sorus::hinge::gpu
