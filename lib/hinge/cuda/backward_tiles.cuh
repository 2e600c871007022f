// The backward pass for leaves of one output: one kernel walks a tile and sums all three gradients on chip.
#pragma once

#include "hinge/cuda/forward_tiles.cuh"
#include "hinge/cuda/gradients.cuh"

namespace sorus::hinge::gpu {

// A warp's own sums for the first slots of one tree's thresholds or weights; later slots, which few walks
// share, go straight to memory. Lanes that hit one address take turns, so a very few slots get four bins
// each.
template <class Real, int Runs>
class Bins {
 public:
  static constexpr int kCount = Runs * kWarp;

  __device__ Bins(Real* bins, int64_t slots)
      : bins_(bins), copy_bits_(8 * slots <= kCount ? 2 : 0), holds_all_(slots <= kCount) {
#pragma unroll
    for (int run = 0; run < Runs; ++run) bins[run * kWarp + lane()] = 0;
  }

  // Adds the values of the first `runs` of this lane's walks to `totals`.
  __device__ __forceinline__ void add(Real* totals, const uint32_t (&slots)[Runs], const Real (&values)[Runs],
                                      int runs) const {
    const SharedArray<Real> own(bins_ + (lane() & ((1 << copy_bits_) - 1)));
    totals = opaque(totals);
    if (!holds_all_) {
#pragma unroll
      for (int run = 0; run < Runs; ++run)
        add_if(run < runs && slots[run] >= kCount, totals + slots[run], values[run]);
    }
    __syncwarp();
#pragma unroll
    for (int run = 0; run < Runs; ++run) {
      if (run < runs && slots[run] < kCount) atomicAdd(own.row(slots[run], 1 << copy_bits_), values[run]);
    }
    __syncwarp();
    Real sums[Runs];
#pragma unroll
    for (int run = 0; run < Runs; ++run) {
      sums[run] = bins_[run * kWarp + lane()];
      bins_[run * kWarp + lane()] = 0;
    }
#pragma unroll
    for (int run = 0; run < Runs; ++run)
      add_if(sums[run] != 0, totals + ((run * kWarp + lane()) >> copy_bits_), sums[run]);
  }

 private:
  __device__ static unsigned lane() { return threadIdx.x % kWarp; }

  Real* bins_;
  int copy_bits_;
  bool holds_all_;
};

// Writes a tile's gradient of x, or adds it if other blocks have the same samples.
template <class Real, int Runs>
__device__ void emit_tile(const Tile<Real, Runs>& tile, const Sizes& sizes, Real* sums, Real* dx,
                          bool is_shared) {
  const int channels = static_cast<int>(sizes.channels);
  if (sizes.positions == 1) {
    tile.toggle_skew(sums);
    __syncthreads();
    for (int at = tile.warp(); at < tile.count(); at += tile.warps()) {
      emit(dx + (tile.first() + at) * channels + tile.lane(), kWarp,
           (channels - tile.lane() + kWarp - 1) / kWarp, is_shared,
           [&](int i) { return sums[tile.skewed(i * kWarp + tile.lane(), at)]; });
    }
    return;
  }
  __syncthreads();
  const int at = threadIdx.x % tile.kSamples;
  if (at >= tile.count()) return;
  const int first = threadIdx.x / tile.kSamples;
  const int step = blockDim.x / tile.kSamples;
  emit(dx + sizes.start_of(tile.first() + at, channels) + first * sizes.positions, step * sizes.positions,
       (channels - first + step - 1) / step, is_shared,
       [&](int i) { return sums[threadIdx.x + i * blockDim.x]; });
}

template <class Kind, class Real, int Runs>
__global__ void __launch_bounds__(1024)
    backward_tiles(const __grid_constant__ Problem<Real> problem, PackedNodes<Real> packed, TileGrid grid,
                   RealArray<Real> grad, Targets<Real> targets) {
  const Sizes& sizes = problem.sizes;
  const Gradients<Real> gradients = targets.of_block(grid.groups);
  const Tile<Real, Runs> tile(sizes, grid, shared_memory<Real>());
  constexpr int kPitch = staged_pitch(tile.kSamples);
  const int tile_size = static_cast<int>(sizes.channels) * tile.kSamples;
  Real* dx_sums = shared_memory<Real>() + tile_size;
  Real* all_bins = dx_sums + (gradients.x ? tile_size : 0);
  Real* staged = all_bins + 2 * tile.kSamples * tile.warps();
  const Bins<Real, Runs> node_bins(all_bins + 2 * tile.kSamples * tile.warp(), sizes.nodes);
  const Bins<Real, Runs> leaf_bins(all_bins + 2 * tile.kSamples * tile.warp() + tile.kSamples,
                                   sizes.leaves());
  const SharedArray<Real> own_dx(dx_sums + tile.lane());
  const int own_runs = (tile.count() - tile.lane() + kWarp - 1) / kWarp;
  for (Real* sum = dx_sums + threadIdx.x; sum < all_bins; sum += blockDim.x) *sum = 0;
  tile.load(problem.x);
  cuda::wait_for_last_kernel();

  OrdinalWatch<Kind> watch;
  const auto add_tree = [&](int64_t tree, const Real(&upstream)[Runs]) {
    const auto nodes = packed.of_tree(tree);
    const auto routes = tile.template route<Kind, Keep::kNode>(sizes.depth, nodes);
    watch.see(problem, routes, [&](int) { return tree; });
    uint32_t channels[Runs];
#pragma unroll
    for (int run = 0; run < Runs; ++run) channels[run] = nodes(routes.node[run]).channel;
    Real leaves[Runs];
    load_leaves(problem, tree, routes, leaves);
    Real values[Runs];
#pragma unroll
    for (int run = 0; run < Runs; ++run) values[run] = abs(routes.margin[run]) * upstream[run];
    if (gradients.weights)
      leaf_bins.add(gradients.weights + sizes.weight_row(tree, 0), routes.leaf, values, own_runs);
#pragma unroll
    for (int run = 0; run < Runs; ++run)
      values[run] = -slope_of(routes.margin[run], leaves[run] * upstream[run]);
    if (gradients.thresholds)
      node_bins.add(gradients.thresholds + tree * sizes.nodes, routes.node, values, own_runs);
    if (!gradients.x) return;
    // Columns past the end are summed too, and never read.
#pragma unroll
    for (int run = 0; run < Runs; ++run)
      atomicAdd(own_dx.row(channels[run], tile.kSamples) + run * kWarp, -values[run]);
  };
  Real upstream[Runs];

  if (sizes.positions > 1) {
    const auto starts = tile.first_walks(sizes);
    for (int i = tile.warp(); i < tile.trees(); i += tile.warps()) {
      grad.with_type([&](const auto* typed) {
        typed += (tile.first_tree() + i) * sizes.positions;
#pragma unroll
        for (int run = 0; run < Runs; ++run) upstream[run] = Real(load_streaming(typed + starts.of[run]));
      });
      add_tree(tile.first_tree() + i, upstream);
    }
  } else {
    for (int first = 0; first < tile.trees(); first += kStagedTrees) {
      const int trees = smaller(tile.trees() - first, kStagedTrees);
      if (tile.lane() < trees) {
        grad.with_type([&](const auto* typed) {
          typed += (tile.first() + tile.warp()) * sizes.trees + tile.first_tree() + first + tile.lane();
          const int64_t step = tile.warps() * sizes.trees;
          const bool has_next = first + kStagedTrees + tile.lane() < tile.trees();
          for (int at = tile.warp(); at < tile.kSamples; at += Runs * tile.warps()) {
            Real loaded[Runs] = {};
#pragma unroll
            for (int i = 0; i < Runs; ++i, typed += step) {
              if (at + i * tile.warps() >= tile.count()) continue;
              loaded[i] = Real(load_constant(typed));
              if (has_next) prefetch_to_l2(typed + kStagedTrees);
            }
#pragma unroll
            for (int i = 0; i < Runs; ++i) staged[tile.lane() * kPitch + at + i * tile.warps()] = loaded[i];
          }
        });
      }
      __syncthreads();
      for (int i = tile.warp(); i < trees; i += tile.warps()) {
#pragma unroll
        for (int run = 0; run < Runs; ++run) upstream[run] = staged[i * kPitch + tile.column(run)];
        add_tree(tile.first_tree() + first + i, upstream);
      }
      __syncthreads();
    }
  }
  if (gradients.x) emit_tile(tile, sizes, dx_sums, gradients.x, grid.groups > 1);
}

// False if tiles do not suit the problem.
template <class Kind, class Real>
bool try_backward_by_tiles(const Context& context, const Problem<Real>& problem, RealArray<Real> grad,
                           const Targets<Real>& targets) {
  const Sizes& sizes = problem.sizes;
  const TilePlan plan =
      plan_tiles<Real>(sizes, context.device(),
                       {targets.x.data ? 2 : 1, sizes.positions == 1, 2 * kWarp, kTuning.tile_threads});
  if (plan.runs == 0) return false;
  const Preparation<Real> prepared(context, problem, true, targets.zeroing(plan.tiles.groups > 1));
  dispatch_runs<Real>(plan, [&](auto runs) {
    cuda::launch(context, backward_tiles<Kind, Real, runs>, prepared.overlapped(plan.grid), problem,
                 prepared.nodes(), plan.tiles, grad, targets);
  });
  return true;
}

}  // namespace sorus::hinge::gpu
