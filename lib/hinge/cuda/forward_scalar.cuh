// The forward pass for leaves of one output, where the walk is all the work.
#pragma once

#include "hinge/cuda/records.cuh"

namespace sorus::hinge::gpu {

template <class Kind, class Real>
__global__ void forward_in_place(const __grid_constant__ Problem<Real> problem, PackedNodes<Real> packed,
                                 RealArray<Real> y) {
  OrdinalWatch<Kind> watch;
  for (int64_t index = first_item(); index < problem.sizes.walks(); index += item_stride()) {
    const Walk which = Walk::numbered(problem.sizes, index);
    const auto record = walk_in_place<Kind, Keep::kMagnitude>(problem, packed, which, watch);
    const Real value = record.margin * problem.weights[problem.sizes.weight_row(which.tree, record.leaf)];
    y.with_type([&](auto* typed) { store(typed + index, value); });
  }
}

// The weights of the leaves that a warp's walks reached.
template <class Real, int Runs>
__device__ __forceinline__ void load_leaves(const Problem<Real>& problem, int64_t tree, const Routes<Real, Runs>& routes,
                                            Real (&values)[Runs]) {
  problem.weights.with_type([&](const auto* weights) {
    weights += problem.sizes.weight_row(tree, 0);
#pragma unroll
    for (int run = 0; run < Runs; ++run) values[run] = Real(load_constant(weights + routes.leaf[run]));
  });
}

template <class Kind, class Real, int Runs>
__global__ void __launch_bounds__(1024) forward_tiles(const __grid_constant__ Problem<Real> problem, PackedNodes<Real> packed,
                                                      TileGrid grid, RealArray<Real> y) {
  const Sizes& sizes = problem.sizes;
  const Tile<Real, Runs> tile(sizes, grid, shared_memory<Real>());
  constexpr int kPitch = staged_pitch(tile.kSamples);
  Real* staged = shared_memory<Real>() + sizes.channels * tile.kSamples;
  tile.load(problem.x);
  OrdinalWatch<Kind> watch;
  const auto outputs_of = [&](int64_t tree, Real(&values)[Runs]) {
    Routes<Real, Runs> routes;
    with_nodes<(Runs > 1)>(problem, packed, tree, [&](const auto& node_at) {
      routes = tile.template route<Kind, Keep::kMagnitude>(sizes.depth, node_at);
    });
    watch.see(problem, tree, routes);
    load_leaves(problem, tree, routes, values);
#pragma unroll
    for (int run = 0; run < Runs; ++run) values[run] *= routes.margin[run];
  };
  Real values[Runs];

  if (sizes.positions > 1) {
    int64_t starts[Runs];
#pragma unroll
    for (int run = 0; run < Runs; ++run) starts[run] = sizes.start_of(tile.sample(tile.column(run)), sizes.trees);
    for (int i = tile.warp(); i < tile.trees(); i += tile.warps()) {
      outputs_of(tile.first_tree() + i, values);
      y.with_type([&](auto* typed) {
        typed += (tile.first_tree() + i) * sizes.positions;
#pragma unroll
        for (int run = 0; run < Runs; ++run) {
          if (tile.column(run) < tile.count()) store(typed + starts[run], values[run]);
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

template <class Kind, class Real>
void forward_scalar(const Context& context, const Problem<Real>& problem, RealArray<Real> y) {
  const Sizes& sizes = problem.sizes;
  const Plan plan = plan_walks<Real>(sizes, context.device(), {1, sizes.positions == 1, 0, 512});
  const Scratch<Node<Real, uint32_t>> nodes(context, plan.packs ? PackedNodes<Real>::slots(sizes) : 0);
  const PackedNodes<Real> packed{nodes.data()};
  prepare(context, problem, packed, {});
  if (plan.runs == 0) {
    return cuda::launch(context, forward_in_place<Kind, Real>, cuda::grid_over(sizes.walks(), 128), problem, packed, y);
  }
  dispatch_runs<Real>(plan, [&](auto runs) {
    cuda::launch(context, forward_tiles<Kind, Real, runs>, plan.grid, problem, packed, plan.tiles, y);
  });
}

}  // namespace sorus::hinge::gpu
