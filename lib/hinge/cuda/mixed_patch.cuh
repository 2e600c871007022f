// The linear layer's part in the backward pass by patches.
#pragma once

#include "hinge/cuda/backward_memory.cuh"
#include "hinge/cuda/gathering.cuh"
#include "hinge/cuda/patch.cuh"

namespace sorus::hinge::gpu {

// By the whole block: visits the rows for a few outputs at a time, mixes their dot
// products into each walk's own, and adds to the gradient of `linear`.
template <int Chunks, class Real, class Weight, class Data, int Length>
__device__ __forceinline__ void visit_mixed_rows(const Problem<Real>& problem, const PatchPlan& plan,
                                                 const int (&jobs)[kTreesPerThread], Teams teams,
                                                 const Vector<Weight, Length>* weights,
                                                 const Upstream<Real>& upstream, Real* dweights,
                                                 const Target<Real>& linear) {
  const Sizes& sizes = problem.sizes;
  const Patch<Weight, Data> patch(problem, plan);
  const BackwardMemory<Real> memory(plan);
  const int64_t stride = sizes.positions * teams.row;
  const auto* grad = static_cast<const Vector<Data, Length>*>(upstream.grad.data) +
                     sizes.start_of(patch.first_sample(), upstream.rows) * teams.row;
  int64_t first = 0;
  do {
    const int count = static_cast<int>(smaller<int64_t>(upstream.rows - first, kQuad));
    if (first > 0) __syncthreads();
    load_coefficients(upstream.linear, upstream.rows, sizes.trees, first, kQuad, patch.first_tree(),
                      patch.trees(), memory.coefficients);
    __syncthreads();
    visit_rows<Chunks>(memory.jobs, memory.output_dots, patch.walks(), teams, weights, grad + first * stride,
                       MixedRows<Real>{count, stride, plan.walks(), memory.coefficients, sizes.depth},
                       dweights);
    __syncthreads();

    const unsigned turn =
        blockIdx.x / static_cast<unsigned>(plan.groups) * plan.warps_per_tree() + patch.column() / kWarp;
    Real* dlinear = linear.copy_for(turn);
#pragma unroll
    for (int lane = 0; lane < kTreesPerThread; ++lane) {
      const bool has_dots = patch.has(lane) && sizes.width > 0;
      const Real magnitude = has_dots ? abs(memory.jobs[padded(jobs[lane])].margin) : 0;
      Real mixed = has_dots && first > 0 ? memory.dots[jobs[lane]] : 0;
#pragma unroll 1
      for (int output = 0; output < count; ++output) {
        const Real dot = has_dots ? memory.output_dots[output * plan.walks() + jobs[lane]] : 0;
        mixed += memory.coefficients[patch.tree(lane) * kQuad + output] * dot;
        Real share = magnitude * dot;
#pragma unroll
        for (int bit = 0; bit < 5; ++bit) {
          if (bit < plan.column_bits) share += __shfl_xor_sync(kAllLanes, share, 1 << bit);
        }
        add_if(dlinear && has_dots && patch.column() % kWarp == 0,
               dlinear + (first + output) * sizes.trees + patch.first_tree() + patch.tree(lane), share);
      }
      if (has_dots) memory.dots[jobs[lane]] = mixed;
    }
    first += kQuad;
  } while (first < upstream.rows);
}

}  // namespace sorus::hinge::gpu
