// The forward pass for leaves of one output, where the walk is all the work.
#pragma once

#include "hinge/cuda/tile_plan.cuh"

namespace sorus::hinge::gpu {

// The weights of the leaves that a warp's walks reached.
template <class Real, int Runs>
__device__ __forceinline__ void load_leaves(const Problem<Real>& problem, int64_t tree,
                                            const Routes<Real, Runs>& routes, Real (&values)[Runs]) {
  problem.weights.with_type([&](const auto* weights) {
    weights = opaque(weights + problem.sizes.weight_row(tree, 0));
#pragma unroll
    for (int run = 0; run < Runs; ++run) values[run] = Real(load_constant(weights + routes.leaf[run]));
  });
}

template <class Kind, class Real, int Runs>
__global__ void __launch_bounds__(1024)
    forward_tiles(const __grid_constant__ Problem<Real> problem, PackedNodes<Real> packed, TileGrid grid,
                  RealArray<Real> y) {
  const Sizes& sizes = problem.sizes;
  const Tile<Real, Runs> tile(sizes, grid, shared_memory<Real>());
  constexpr int kPitch = staged_pitch(tile.kSamples);
  Real* staged = shared_memory<Real>() + sizes.channels * tile.kSamples;
  tile.load(problem.x);
  cuda::wait_for_last_kernel();
  OrdinalWatch<Kind> watch;
  const auto outputs_of = [&](int64_t tree, Real(&values)[Runs]) {
    const uint2 ahead = tile.prefetch(problem, packed, tree + tile.warps());
    const auto routes = tile.template route<Kind, Keep::kMagnitude>(sizes.depth, packed.of_tree(tree));
    watch.see(problem, routes, [&](int) { return tree; });
    load_leaves(problem, tree, routes, values);
#pragma unroll
    for (int run = 0; run < Runs; ++run) values[run] *= routes.margin[run];
    tile.keep(ahead, problem);
  };
  Real values[Runs];

  if (sizes.positions > 1) {
    const auto starts = tile.first_walks(sizes);
    for (int i = tile.warp(); i < tile.trees(); i += tile.warps()) {
      outputs_of(tile.first_tree() + i, values);
      y.with_type([&](auto* typed) {
        typed += (tile.first_tree() + i) * sizes.positions;
#pragma unroll
        for (int run = 0; run < Runs; ++run) {
          if (tile.column(run) < tile.count()) store(typed + starts.of[run], values[run]);
        }
      });
    }
    return;
  }

  for (int first = 0; first < tile.trees(); first += kStagedTrees) {
    const int trees = smaller(tile.trees() - first, kStagedTrees);
    for (int i = tile.warp(); i < trees; i += tile.warps()) {
      outputs_of(tile.first_tree() + first + i, values);
#pragma unroll
      for (int run = 0; run < Runs; ++run) staged[i * kPitch + tile.column(run)] = values[run];
    }
    __syncthreads();
    if (tile.lane() < trees) {
      y.with_type([&](auto* typed) {
        typed += (tile.first() + tile.warp()) * sizes.trees + tile.first_tree() + first + tile.lane();
        const int64_t step = tile.warps() * sizes.trees;
#pragma unroll 4
        for (int at = tile.warp(); at < tile.count(); at += tile.warps(), typed += step) {
          store(typed, staged[tile.lane() * kPitch + at]);
        }
      });
    }
    __syncthreads();
  }
}

// False if tiles do not suit the problem.
template <class Kind, class Real>
bool try_forward_by_tiles(const Context& context, const Problem<Real>& problem, RealArray<Real> y) {
  const bool is_table = problem.sizes.positions == 1;
  const int threads = is_table ? kTuning.tile_threads : kTuning.image_forward_tile_threads;
  const TilePlan plan = plan_tiles<Real>(problem.sizes, context.device(), {1, is_table, 0, threads});
  if (plan.runs == 0) return false;
  const Preparation<Real> prepared(context, problem, true, {});
  dispatch_runs<Real>(plan, [&](auto runs) {
    cuda::launch(context, forward_tiles<Kind, Real, runs>, prepared.overlapped(plan.grid), problem,
                 prepared.nodes(), plan.tiles, y);
  });
  return true;
}

}  // namespace sorus::hinge::gpu
