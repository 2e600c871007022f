// The backward pass by patches: each walk's row of grad meets its leaf's row of weights.
#pragma once

#include "hinge/cuda/gradients.cuh"
#include "hinge/cuda/patch.cuh"

namespace sorus::hinge::gpu {

// Sums each of four values over a team of 4 to 32 lanes. Its first four lanes get one sum each.
template <class Real>
__device__ __forceinline__ Real sum_four(const Real* values, int lane, int team_bits) {
  const auto merge = [&](Real even, Real odd, int bit) {
    return (lane & bit ? odd : even) + __shfl_xor_sync(kAllLanes, lane & bit ? even : odd, bit);
  };
  Real sum = merge(merge(values[0], values[1], 1), merge(values[2], values[3], 1), 2);
#pragma unroll
  for (int bit = 2; bit < 5; ++bit) {
    const Real other = __shfl_xor_sync(kAllLanes, sum, 1 << bit);
    if (bit < team_bits) sum += other;
  }
  return sum;
}

// By one warp, with a team of lanes to a row: adds a piece's rows to `dweights`, unless that is null, and
// their dot products with the weights to `dots`.
template <class Real, class Weight, class Data, int Length>
__device__ __forceinline__ void visit_rows(const RowJob<Real>* jobs, Real* dots, int rows, int row, int team_bits,
                                           const Vector<Weight, Length>* weights, const Vector<Data, Length>* grad,
                                           Real* dweights) {
  using Sum = Vector<Real, Length>;
  constexpr int kInFlight = INFLIGHT;
  const int lane = threadIdx.x % kWarp;
  const int teams = kWarp >> team_bits;
  const int member = lane & ((1 << team_bits) - 1);
#pragma unroll 1
  for (int column = 0; column < row; column += kWarp) {
    // Lanes and rows past the end repeat the last, and their results are dropped.
    const bool in_row = column + member < row;
    const int at = smaller(column + member, row - 1);
    const int rows_to_add = in_row && dweights ? rows : 0;
    const void* own_grad = grad + at;
    const void* own_weights = weights + at;
    const void* own_sums = reinterpret_cast<Sum*>(dweights) + at;
#pragma unroll 1
    for (int start = 0; start < rows; start += kInFlight * teams) {
      const int first = start + (lane >> team_bits);
      RowJob<Real> own[kInFlight];
      Vector<Data, Length> upstream[kInFlight];
      Vector<Weight, Length> leaves[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const int job = smaller(first + i * teams, rows - 1);
        upstream[i] = load_streaming(at_row<const Vector<Data, Length>>(own_grad, job, row * sizeof(*grad)));
        own[i] = jobs[job];
        leaves[i] = load_constant(at_row<const Vector<Weight, Length>>(own_weights, own[i].leaf, row * sizeof(*weights)));
      }
      Real products[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        Sum scaled;
        Real product = 0;
#pragma unroll
        for (int j = 0; j < Length; ++j) {
          scaled.of[j] = abs(own[i].margin) * Real(upstream[i].of[j]);
          product += Real(leaves[i].of[j]) * Real(upstream[i].of[j]);
        }
        products[i] = in_row ? product : 0;
        add_if(first + i * teams < rows_to_add, at_row<Sum>(own_sums, own[i].leaf, row * sizeof(Sum)), scaled);
      }
#pragma unroll
      for (int i = 0; i < kInFlight; i += 4) {
        const Real dot = sum_four(products + i, lane, team_bits);
        const int job = first + (i + member) * teams;
        if (member < 4 && job < rows) dots[job] += dot;
      }
    }
  }
}

// After the patch's own, shared memory holds a dot product and a node for each job; a bin for each tree of a stage and
// each of its first nodes, which most walks share; and the sheet of dx.
SORUS_INLINE int bin_count(const PatchPlan& plan) { return plan.stage_trees << plan.column_bits; }
SORUS_INLINE int sum_count(const PatchPlan& plan) { return 2 * plan.stage_slots() + bin_count(plan) + plan.dx.size; }

template <class Kind, class Real, class Weight, class Data, int Length>
__global__ void __launch_bounds__(kPatchThreads, MINB)
    backward_patches(const __grid_constant__ Problem<Real> problem, const __grid_constant__ PatchPlan plan,
                     PackedNodes<Real> packed, int team_bits, const Vector<Weight, Length>* weights, const Vector<Data, Length>* grad, Gradients<Real> all_gradients, int knob) {
  const Sizes& sizes = problem.sizes;
  const Gradients<Real> gradients = all_gradients.of_block(sizes);
  const Patch<Weight, Data> patch(problem, plan);
  Real* dots = patch.sheet() + plan.x.size;
  auto* nearest_nodes = reinterpret_cast<uint32_t*>(dots + plan.stage_slots());
  Real* bins = dots + 2 * plan.stage_slots();
  Real* dx_sheet = bins + bin_count(plan);
  for (int i = threadIdx.x; i < sum_count(plan); i += kPatchThreads) dots[i] = 0;
  if (plan.x.size == 0) __syncthreads();
  patch.load_x();
  OrdinalWatch<Kind> watch;

  for (int64_t tree = patch.first_tree(); tree < patch.end_tree(); tree += plan.stage_trees) {
    const typename Patch<Weight, Data>::Stage stage(patch, tree);
    const auto routes = stage.template route<Kind, Keep::kNode>(packed, watch);
#pragma unroll
    for (int lane = 0; lane < kTreesPerThread; ++lane) {
      if (stage.has(lane)) nearest_nodes[stage.slot(lane)] = routes.node[lane];
    }
    __syncthreads();
    Real* dweights = gradients.weights ? gradients.weights + sizes.weight_row(tree, 0) * sizes.width : nullptr;
    stage.for_pieces([&](Piece piece) {
      const auto* rows = grad + piece.first_walk * plan.row;
      if (knob & 1) prefetch_to_l2(rows, piece.rows * plan.row);
      visit_rows(patch.jobs() + piece.first_slot, dots + piece.first_slot, piece.rows, plan.row, team_bits,
                 weights + sizes.weight_row(tree, 0) * plan.row, rows, dweights);
    });
    __syncthreads();

    Real* dthresholds = gradients.thresholds + tree * sizes.nodes;
    int64_t channels[kTreesPerThread];
    if (gradients.x && stage.has(0)) {
      with_nodes<Weight>(problem, packed, tree, [&](const auto& nodes_of) {
#pragma unroll
        for (int lane = 0; lane < kTreesPerThread; ++lane) {
          channels[lane] = nodes_of(stage.tree(lane))(nearest_nodes[stage.slot(lane)]).channel;
        }
      });
    }
#pragma unroll
    for (int lane = 0; lane < kTreesPerThread; ++lane) {
      if (!stage.has(lane)) continue;
      const int slot = stage.slot(lane);
      const Real slope = slope_of(patch.jobs()[slot].margin, dots[slot]);
      dots[slot] = 0;
      const uint32_t node = nearest_nodes[slot];
      if (gradients.thresholds && node >> plan.column_bits == 0 && !(knob & 2)) {
        atomicAdd(bins + (stage.tree(lane) << plan.column_bits) + node, -slope);
      } else {
        add_if(gradients.thresholds, dthresholds + stage.tree(lane) * sizes.nodes + node, -slope);
      }
      if (plan.dx.size > 0) {
        atomicAdd(dx_sheet + static_cast<int>(channels[lane]) * plan.dx.channel_pitch + stage.column() * plan.dx.column_pitch, slope);
      } else if (gradients.x) {
        add_if(true, gradients.x + sizes.start_of(stage.sample(), sizes.channels) + channels[lane] * sizes.positions, slope);
      }
    }
    __syncthreads();
    for (int i = threadIdx.x; i < bin_count(plan); i += kPatchThreads) {
      if (bins[i] == 0) continue;
      add_if(true, dthresholds + (i >> plan.column_bits) * sizes.nodes + stage.column(), bins[i]);
      bins[i] = 0;
    }
  }

  if (plan.dx.size == 0) return;
  const auto share = patch.share_of(plan.dx);
  Real* to = gradients.x + sizes.start_of(share.sample, sizes.channels) + share.first_channel * sizes.positions;
#pragma unroll 4
  for (int i = 0; i < share.cells; ++i, to += share.step * sizes.positions) {
    emit(to, dx_sheet[share.first_cell + i * share.cell_step], plan.groups > 1);
  }
}

template <class Kind, class Real>
void backward_by_patches(const Context& context, const Problem<Real>& problem, RealArray<Real> grad, Gradients<Real> gradients) {
  const int length = longest_vector<Real>(problem.sizes.width, {problem.weights, grad, {gradients.weights, dtype_of<Real>()}});
  const PatchPlan plan = plan_patches(problem, context.device(), length, gradients.x);
  const bool writes_all_of_dx = plan.dx.size > 0 && plan.groups == 1;
  const Preparation<Real> prepared(context, problem, plan.packs, gradients.zeroing(problem.sizes, !writes_all_of_dx));
  int team_bits = 2;
  while (team_bits < 5 && 1 << team_bits < plan.row) ++team_bits;
  dispatch_vectors(problem.weights, grad, length, [&]<class Weight, class Data, int Length>(const Vector<Weight, Length>* weights, const Vector<Data, Length>* rows) {
    const int64_t own_bytes = sum_count(plan) * int64_t{sizeof(Real)};
    const cuda::Grid grid = {plan.blocks, kPatchThreads, Patch<Weight, Data>::shared_bytes(plan) + own_bytes};
    cuda::launch(context, backward_patches<Kind, Real, Weight, Data, Length>, grid, problem, plan, prepared.nodes(), team_bits,
                 weights, rows, gradients, TUNE("KNOB", 0));
  });
}

}  // namespace sorus::hinge::gpu
