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

// By one warp: a tree's outputs for the tile.
template <class Kind, class Real, int Runs>
__device__ __forceinline__ void tree_outputs(const Problem<Real>& problem, PackedNodes<Real> packed,
                                             const Tile<Real, Runs>& tile, int64_t tree,
                                             OrdinalWatch<Kind>& watch, Real (&values)[Runs]) {
  const uint2 ahead = tile.prefetch(problem, packed, tree + tile.warps());
  const auto routes = tile.template route<Kind, Keep::kMagnitude>(problem.sizes.depth, packed.of_tree(tree));
  watch.see(problem, routes, [&](int) { return tree; });
  load_leaves(problem, tree, routes, values);
#pragma unroll
  for (int run = 0; run < Runs; ++run) values[run] *= routes.margin[run];
  tile.keep(ahead, problem);
}

// By the whole block: those of up to kStagedTrees trees, into shared memory.
template <class Kind, class Real, int Runs>
__device__ __forceinline__ void stage_outputs(const Problem<Real>& problem, PackedNodes<Real> packed,
                                              const Tile<Real, Runs>& tile, int64_t first_tree, int trees,
                                              OrdinalWatch<Kind>& watch, Real* staged) {
  for (int i = tile.warp(); i < trees; i += tile.warps()) {
    Real values[Runs];
    tree_outputs(problem, packed, tile, first_tree + i, watch, values);
#pragma unroll
    for (int run = 0; run < Runs; ++run)
      staged[i * staged_pitch(tile.kSamples) + tile.column(run)] = values[run];
  }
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

  if (sizes.positions > 1) {
    const auto starts = tile.first_walks(sizes);
    for (int i = tile.warp(); i < tile.trees(); i += tile.warps()) {
      Real values[Runs];
      tree_outputs(problem, packed, tile, tile.first_tree() + i, watch, values);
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
    stage_outputs(problem, packed, tile, tile.first_tree() + first, trees, watch, staged);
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
