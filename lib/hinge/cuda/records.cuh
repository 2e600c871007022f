// Walking every sample through every tree, and keeping where each walk ended for the kernels of rows.
#pragma once

#include "hinge/cuda/plan.cuh"

namespace sorus::hinge::gpu {

// Records lie as [tree][sample].
template <class Real, Keep kKeep>
struct Record;

template <class Real>
struct alignas(2 * sizeof(Real)) Record<Real, Keep::kMagnitude> {
  Real margin;
  uint32_t leaf;
};

template <class Real>
struct alignas(16) Record<Real, Keep::kNode> {
  Real margin;
  uint32_t leaf;
  uint32_t node;
  uint32_t channel;  // its low 32 bits
};

template <Keep kKeep, class Real, int Lanes, class NodeAt>
__device__ Record<Real, kKeep> record_of(const Routes<Real, Lanes>& routes, int lane, const NodeAt& node_at) {
  if constexpr (kKeep == Keep::kMagnitude) {
    return {routes.margin[lane], routes.leaf[lane]};
  } else {
    return {routes.margin[lane], routes.leaf[lane], routes.node[lane],
            static_cast<uint32_t>(node_at(routes.node[lane]).channel)};
  }
}

struct Walk {
  int64_t sample;
  int64_t tree;

  __device__ static Walk numbered(const Sizes& sizes, int64_t index) {
    const int64_t row = sizes.positions == 1 ? index : index / sizes.positions;
    const int64_t item = row / sizes.trees;
    return {index + (item - row) * sizes.positions, row - item * sizes.trees};
  }

  __device__ int64_t record(const Sizes& sizes) const { return tree * sizes.samples + sample; }
};

// Takes one walk with its features read where they lie.
template <class Kind, Keep kKeep, class Real>
__device__ Record<Real, kKeep> walk_in_place(const Problem<Real>& problem, PackedNodes<Real> packed, Walk which,
                                             OrdinalWatch<Kind>& watch) {
  const int64_t offset = problem.x.offset_of(which.sample);
  Record<Real, kKeep> record;
  with_nodes(problem, packed, which.tree, [&](const auto& node_at) {
    Routes<Real, 1> routes;
    walk<Kind, kKeep>(
        problem.sizes.depth, 1,
        [&](int, int64_t at) {
          const auto node = node_at(at);
          return problem.x.values[offset + node.channel * problem.x.channel_stride] - node.threshold;
        },
        routes);
    record = record_of<kKeep>(routes, 0, node_at);
  });
  watch.see(problem, which.tree, Routes<Real, 1>{{record.leaf}, {record.margin}, {}});
  return record;
}

template <class Kind, Keep kKeep, class Real>
__global__ void record_in_place(const __grid_constant__ Problem<Real> problem, PackedNodes<Real> packed,
                                Record<Real, kKeep>* records, Zeroing<Real> zeroing, bool along_samples) {
  OrdinalWatch<Kind> watch;
  for (int64_t index = first_item(); index < problem.sizes.walks(); index += item_stride()) {
    const Walk which = along_samples ? Walk{index % problem.sizes.samples, index / problem.sizes.samples} : Walk::numbered(problem.sizes, index);
    records[which.record(problem.sizes)] = walk_in_place<Kind, kKeep>(problem, packed, which, watch);
  }
  if constexpr (kKeep == Keep::kNode) zeroing.run();
}

template <class Kind, Keep kKeep, class Real, int Runs>
__global__ void __launch_bounds__(1024) record_tiles(const __grid_constant__ Problem<Real> problem, PackedNodes<Real> packed,
                                                     TileGrid grid, Record<Real, kKeep>* records) {
  const Tile<Real, Runs> tile(problem.sizes, grid, shared_memory<Real>());
  tile.load(problem.x);
  OrdinalWatch<Kind> watch;
  for (int i = tile.warp(); i < tile.trees(); i += tile.warps()) {
    const int64_t tree = tile.first_tree() + i;
    Record<Real, kKeep>* own = records + Walk{tile.first(), tree}.record(problem.sizes);
    with_nodes<(Runs > 1)>(problem, packed, tree, [&](const auto& node_at) {
      const auto routes = tile.template route<Kind, kKeep>(problem.sizes.depth, node_at);
#pragma unroll
      for (int run = 0; run < Runs; ++run) {
        if (tile.column(run) < tile.count()) own[tile.column(run)] = record_of<kKeep>(routes, run, node_at);
      }
      watch.see(problem, tree, routes);
    });
  }
}

// The records of all walks, in scratch.
template <class Kind, Keep kKeep, class Real>
class Records {
 public:
  Records(const Context& context, const Problem<Real>& problem, const Zeroing<Real>& zeroing)
      : records_(context, problem.sizes.walks()) {
    const Plan plan = plan_walks<Real>(problem.sizes, context.device(), {1, false, 0, 512});
    const Scratch<Node<Real, uint32_t>> nodes(context, plan.packs ? PackedNodes<Real>::slots(problem.sizes) : 0);
    const PackedNodes<Real> packed{nodes.data()};
    if (plan.runs == 0) {
      prepare(context, problem, packed, {});
      cuda::launch(context, record_in_place<Kind, kKeep, Real>,
                   cuda::grid_over(larger(problem.sizes.walks(), zeroing.threads()), TUNE("DIRECT", 128)), problem, packed, data(), zeroing, TUNE("ALONG", 0));
      return;
    }
    prepare(context, problem, packed, zeroing);
    dispatch_runs<Real>(plan, [&](auto runs) {
      cuda::launch(context, record_tiles<Kind, kKeep, Real, runs>, plan.grid, problem, packed, plan.tiles, data());
    });
  }

  Record<Real, kKeep>* data() const { return records_.data(); }

 private:
  Scratch<Record<Real, kKeep>> records_;
};

}  // namespace sorus::hinge::gpu
