// The forward pass with a linear layer, for leaves of one output.
#pragma once

#include "hinge/cuda/forward_tiles.cuh"
#include "hinge/cuda/mixing.cuh"

namespace sorus::hinge::gpu {

// By the whole block: adds the staged trees, each times its coefficients, to sums of [output][sample].
template <int Samples, class Real>
__device__ __forceinline__ void mix_staged(const Real* staged, const Real* coefficients, int trees,
                                           int padded_outputs, Real* sums) {
  const int at = threadIdx.x % Samples;
  for (int first = threadIdx.x / Samples * kQuad; first < padded_outputs;
       first += blockDim.x / Samples * kQuad) {
    Real mixed[kQuad] = {};
#pragma unroll 8
    for (int tree = 0; tree < trees; ++tree) {
      const Real value = staged[tree * staged_pitch(Samples) + at];
      const auto quad =
          *reinterpret_cast<const Vector<Real, kQuad>*>(coefficients + tree * padded_outputs + first);
#pragma unroll
      for (int i = 0; i < kQuad; ++i) mixed[i] += quad.of[i] * value;
    }
#pragma unroll
    for (int i = 0; i < kQuad; ++i) sums[(first + i) * Samples + at] += mixed[i];
  }
}

template <class Kind, class Real, int Runs>
__global__ void __launch_bounds__(1024)
    linear_tiles(const __grid_constant__ Problem<Real> problem, PackedNodes<Real> packed, TileGrid grid,
                 const __grid_constant__ MixedOutput<Real> out) {
  const Sizes& sizes = problem.sizes;
  const Tile<Real, Runs> tile(sizes, grid, shared_memory<Real>());
  constexpr int kSamples = tile.kSamples;
  const int outputs = static_cast<int>(out.layer.outputs);
  const int padded_outputs = (outputs + kQuad - 1) / kQuad * kQuad;
  Real* staged = shared_memory<Real>() + sizes.channels * kSamples;
  Real* coefficients = staged + kStagedTrees * staged_pitch(kSamples);
  Real* sums = coefficients + kStagedTrees * padded_outputs;
  for (int i = threadIdx.x; i < padded_outputs * kSamples; i += blockDim.x) sums[i] = 0;
  tile.load(problem.x);
  cuda::wait_for_last_kernel();

  OrdinalWatch<Kind> watch;
  for (int first = 0; first < tile.trees(); first += kStagedTrees) {
    const int trees = smaller(tile.trees() - first, kStagedTrees);
    load_coefficients(out.layer.linear, outputs, sizes.trees, 0, padded_outputs, tile.first_tree() + first,
                      trees, coefficients);
    stage_outputs(problem, packed, tile, tile.first_tree() + first, trees, watch, staged);
    __syncthreads();
    mix_staged<kSamples>(staged, coefficients, trees, padded_outputs, sums);
    __syncthreads();
  }

  const int at = threadIdx.x % kSamples;
  if (at >= tile.count()) return;
  const int64_t start = sizes.start_of(tile.first() + at, outputs);
  for (int output = threadIdx.x / kSamples; output < outputs; output += blockDim.x / kSamples) {
    out.write(blockIdx.x % static_cast<unsigned>(grid.groups), start + output * sizes.positions, output,
              sums[output * kSamples + at]);
  }
}

}  // namespace sorus::hinge::gpu
