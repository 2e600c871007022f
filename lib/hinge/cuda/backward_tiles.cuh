// The backward pass for leaves of one output: one kernel walks a tile and sums all three gradients on chip.
#pragma once

#include "hinge/cuda/bins.cuh"
#include "hinge/cuda/forward_tiles.cuh"
#include "hinge/cuda/gradients.cuh"
#include "hinge/cuda/mixed_tile.cuh"

namespace sorus::hinge::gpu {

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

// Whether it records is a constant, since the plain kernel has no register to spare.
template <class Kind, bool kMixed, bool kRecords, class Real, int Runs>
__global__ void __launch_bounds__(1024)
    backward_tiles(const __grid_constant__ Problem<Real> problem, PackedNodes<Real> packed, TileGrid grid,
                   const __grid_constant__ Upstream<Real> source,
                   const __grid_constant__ Targets<Real> targets) {
  const Sizes& sizes = problem.sizes;
  const RealArray<Real>& grad = source.grad;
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
  const MixedTile<Real, Runs> mixed(sizes, source, staged);
  if constexpr (kMixed) mixed.load(tile);
  tile.load(problem.x);
  cuda::wait_for_last_kernel();

  OrdinalWatch<Kind> watch;
  const auto add_tree = [&](int64_t tree, Real(&upstream)[Runs]) {
    const auto nodes = packed.of_tree(tree);
    const auto routes = tile.template route<Kind, Keep::kNode>(sizes.depth, nodes);
    watch.see(problem, routes, [&](int) { return tree; });
    uint32_t channels[Runs];
#pragma unroll
    for (int run = 0; run < Runs; ++run) channels[run] = nodes(routes.node[run]).channel;
    Real leaves[Runs];
    load_leaves(problem, tree, routes, leaves);
    Real values[Runs];
    if constexpr (kMixed) {
#pragma unroll
      for (int run = 0; run < Runs; ++run)
        values[run] = run < own_runs ? abs(routes.margin[run]) * leaves[run] : 0;
      mixed.pull(tree, values, upstream,
                 targets.linear.copy_for(blockIdx.x / static_cast<unsigned>(grid.groups)));
    }
#pragma unroll
    for (int run = 0; run < Runs; ++run) values[run] = abs(routes.margin[run]) * upstream[run];
    if constexpr (kRecords) {
#pragma unroll
      for (int run = 0; run < Runs; ++run) {
        if (run >= own_runs) break;
        targets.records.write(tree * sizes.samples + tile.first() + tile.column(run),
                              slope_of(routes.margin[run], leaves[run] * upstream[run]), values[run],
                              routes.node[run], routes.leaf[run], channels[run]);
      }
    }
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

  if constexpr (kMixed) {
    for (int i = tile.warp(); i < tile.trees(); i += tile.warps()) add_tree(tile.first_tree() + i, upstream);
  } else if (sizes.positions > 1) {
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

template <class Kind, bool kMixed, class Real>
void backward_by_tiles(const Context& context, const Problem<Real>& problem, const Upstream<Real>& upstream,
                       const TilePlan& plan, const Targets<Real>& targets) {
  const Preparation<Real> prepared(context, problem, true, targets.zeroing(plan.tiles.groups > 1));
  dispatch_runs<Real>(plan, [&](auto runs) {
    const auto kernel = targets.records ? backward_tiles<Kind, kMixed, true, Real, runs>
                                        : backward_tiles<Kind, kMixed, false, Real, runs>;
    cuda::launch(context, kernel, prepared.overlapped(plan.grid), problem, prepared.nodes(), plan.tiles,
                 upstream, targets);
  });
}

}  // namespace sorus::hinge::gpu
