// The backward pass for leaves of one output: one kernel walks a tile and sums all three gradients on chip.
#pragma once

#include "hinge/cuda/forward_scalar.cuh"
#include "hinge/cuda/gradients.cuh"

namespace sorus::hinge::gpu {

// A warp's own sums for the first slots of one tree's thresholds or weights; later slots, which few walks
// share, go straight to memory. Lanes that hit one address take turns, so spare room holds extra copies.
struct BinShape {
  int slots;
  int copy_bits;

  BinShape(int64_t all_slots, int room) : slots(static_cast<int>(smaller<int64_t>(all_slots, room))), copy_bits(0) {
    while (copy_bits < TUNE("COPYBITS", 5) && slots << (copy_bits + 1) <= room) ++copy_bits;
  }
};

template <class Real>
class Bins {
 public:
  __device__ Bins(BinShape shape, Real* bins) : shape_(shape), bins_(bins), lane_(threadIdx.x % kWarp) {
    for (int i = lane_; i < shape.slots << shape.copy_bits; i += kWarp) bins[i] = 0;
  }

  __device__ void add(Real* totals, uint32_t slot, Real value) const {
    if (slot < shape_.slots) {
      atomicAdd(bins_ + (slot << shape_.copy_bits) + (lane_ & ((1 << shape_.copy_bits) - 1)), value);
    } else {
      atomicAdd(totals + slot, value);
    }
  }

  __device__ void flush(Real* totals) const {
    __syncwarp();
    const int count = shape_.slots << shape_.copy_bits;
    for (int first = 0; first < count; first += kWarp) {
      const int i = first + lane_;
      Real sum = 0;
      if (i < count) {
        sum = bins_[i];
        bins_[i] = 0;
      }
      for (int bit = 0; bit < shape_.copy_bits; ++bit) sum += __shfl_xor_sync(kAllLanes, sum, 1 << bit);
      if (sum != 0 && (lane_ & ((1 << shape_.copy_bits) - 1)) == 0) atomicAdd(totals + (i >> shape_.copy_bits), sum);
    }
    __syncwarp();
  }

 private:
  BinShape shape_;
  Real* bins_;
  int lane_;
};

// Writes a tile's gradient of x, or adds it if other blocks have the same samples.
template <class Real, int Runs>
__device__ void emit_tile(const Tile<Real, Runs>& tile, const Sizes& sizes, Real* sums, Real* dx, bool is_shared) {
  const auto emit = [&](Real* to, Real value) {
    if (!is_shared) {
      *to = value;
    } else if (value != 0) {
      atomicAdd(to, value);
    }
  };
  const int channels = static_cast<int>(sizes.channels);
  if (sizes.positions == 1) {
    tile.toggle_skew(sums);
    __syncthreads();
    for (int at = tile.warp(); at < tile.count(); at += tile.warps()) {
      Real* row = dx + (tile.first() + at) * channels;
      for (int channel = tile.lane(); channel < channels; channel += kWarp) emit(row + channel, sums[tile.skewed(channel, at)]);
    }
    return;
  }
  __syncthreads();
  const int at = threadIdx.x % tile.kSamples;
  if (at >= tile.count()) return;
  dx += sizes.start_of(tile.first() + at, channels);
  for (int channel = threadIdx.x / tile.kSamples; channel < channels; channel += blockDim.x / tile.kSamples) {
    emit(dx + channel * sizes.positions, sums[channel * tile.kSamples + at]);
  }
}

template <class Kind, class Real, int Runs>
__global__ void __launch_bounds__(1024)
    backward_tiles(const __grid_constant__ Problem<Real> problem, PackedNodes<Real> packed, TileGrid grid,
                   RealArray<Real> grad, Gradients<Real> gradients, BinShape node_shape, BinShape leaf_shape, int room) {
  const Sizes& sizes = problem.sizes;
  const Tile<Real, Runs> tile(sizes, grid, shared_memory<Real>());
  constexpr int kPitch = staged_pitch(tile.kSamples);
  const int tile_size = static_cast<int>(sizes.channels) * tile.kSamples;
  Real* dx_sums = shared_memory<Real>() + tile_size;
  Real* all_bins = dx_sums + (gradients.x ? tile_size : 0);
  Real* staged = all_bins + 2 * room * tile.warps();
  const Bins<Real> node_bins(node_shape, all_bins + 2 * room * tile.warp());
  const Bins<Real> leaf_bins(leaf_shape, all_bins + 2 * room * tile.warp() + room);
  for (Real* sum = dx_sums + threadIdx.x; sum < all_bins; sum += blockDim.x) *sum = 0;
  tile.load(problem.x);

  OrdinalWatch<Kind> watch;
  const auto add_tree = [&](int64_t tree, const Real(&upstream)[Runs]) {
    Routes<Real, Runs> routes;
    int channels[Runs];
    with_nodes<(Runs > 1)>(problem, packed, tree, [&](const auto& node_at) {
      routes = tile.template route<Kind, Keep::kNode>(sizes.depth, node_at);
#pragma unroll
      for (int run = 0; run < Runs; ++run) channels[run] = static_cast<int>(node_at(routes.node[run]).channel);
    });
    Real leaves[Runs];
    load_leaves(problem, tree, routes, leaves);
    Real* dthresholds = gradients.thresholds + tree * sizes.nodes;
    Real* dweights = gradients.weights + sizes.weight_row(tree, 0);
#pragma unroll
    for (int run = 0; run < Runs; ++run) {
      if (tile.column(run) < tile.count()) {
        if (gradients.weights) leaf_bins.add(dweights, routes.leaf[run], abs(routes.margin[run]) * upstream[run]);
        const Real slope = slope_of(routes.margin[run], leaves[run] * upstream[run]);
        if (gradients.thresholds) node_bins.add(dthresholds, routes.node[run], -slope);
        if (gradients.x) atomicAdd(dx_sums + channels[run] * tile.kSamples + tile.column(run), slope);
      }
    }
    if (gradients.weights) leaf_bins.flush(dweights);
    if (gradients.thresholds) node_bins.flush(dthresholds);
    watch.see(problem, tree, routes);
  };
  Real upstream[Runs];

  if (sizes.positions > 1) {
    int64_t starts[Runs];
#pragma unroll
    for (int run = 0; run < Runs; ++run) starts[run] = sizes.start_of(tile.sample(tile.column(run)), sizes.trees);
    for (int i = tile.warp(); i < tile.trees(); i += tile.warps()) {
      grad.with_type([&](const auto* typed) {
        typed += (tile.first_tree() + i) * sizes.positions;
#pragma unroll
        for (int run = 0; run < Runs; ++run) upstream[run] = Real(load_streaming(typed + starts[run]));
      });
      add_tree(tile.first_tree() + i, upstream);
    }
  } else {
    for (int first = 0; first < tile.trees(); first += kStagedTrees) {
      const int trees = smaller(tile.trees() - first, kStagedTrees);
      if (tile.lane() < trees) {
        grad.with_type([&](const auto* typed) {
          typed += tile.first_tree() + first + tile.lane();
#pragma unroll 4
          for (int at = tile.warp(); at < tile.kSamples; at += tile.warps()) {
            staged[tile.lane() * kPitch + at] = Real(load_constant(typed + tile.sample(at) * sizes.trees));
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
bool try_backward_scalar(const Context& context, const Problem<Real>& problem, RealArray<Real> grad,
                         Gradients<Real> gradients) {
  const Sizes& sizes = problem.sizes;
  const int room_per_run = TUNE("ROOM", 32);
  const Plan plan = plan_walks<Real>(sizes, context.device(), {gradients.x ? 2 : 1, sizes.positions == 1, 2 * room_per_run, 512});
  if (plan.runs == 0) return false;
  const Scratch<Node<Real, uint32_t>> nodes(context, plan.packs ? PackedNodes<Real>::slots(sizes) : 0);
  const PackedNodes<Real> packed{nodes.data()};
  Gradients<Real> accumulated = gradients;
  if (plan.tiles.groups == 1) accumulated.x = nullptr;
  prepare(context, problem, packed, accumulated.zeroing(sizes));
  const int room = room_per_run * plan.runs;
  dispatch_runs<Real>(plan, [&](auto runs) {
    cuda::launch(context, backward_tiles<Kind, Real, runs>, plan.grid, problem, packed, plan.tiles, grad, gradients,
                 BinShape(sizes.nodes, room), BinShape(sizes.leaves(), room), room);
  });
  return true;
}

}  // namespace sorus::hinge::gpu
