// The linear layer's part in the backward pass by tiles.
#pragma once

#include "hinge/cuda/backward_rows.cuh"
#include "hinge/cuda/tile.cuh"
#include "hinge/request.hpp"

namespace sorus::hinge::gpu {

// A tile's rows of grad in shared memory, from which each tree mixes its own.
template <class Real, int Runs>
class MixedTile {
 public:
  __device__ MixedTile(const Sizes& sizes, const Upstream<Real>& upstream, Real* memory)
      : sizes_(sizes), upstream_(upstream), rows_(reinterpret_cast<Vector<Real, Runs>*>(memory)) {}

  // By the whole block, before a barrier.
  __device__ void load(const Tile<Real, Runs>& tile) const {
    const int at = threadIdx.x % tile.kSamples;
    const int64_t start = sizes_.start_of(tile.sample(at), upstream_.rows);
    for (int row = threadIdx.x / tile.kSamples; row < upstream_.rows; row += blockDim.x / tile.kSamples) {
      rows_[row * kWarp + at % kWarp].of[at / kWarp] =
          at < tile.count() ? upstream_.grad[start + row * sizes_.positions] : 0;
    }
  }

  // By one warp: mixes a tree's upstream values, and adds its outputs' share to `dlinear`, unless that is
  // null.
  __device__ __forceinline__ void pull(int64_t tree, const Real (&outputs)[Runs], Real (&mixed)[Runs],
                                       Real* dlinear) const {
    const int lane = threadIdx.x % kWarp;
    const int rows = static_cast<int>(upstream_.rows);
#pragma unroll
    for (int run = 0; run < Runs; ++run) mixed[run] = 0;
#pragma unroll 1
    for (int first = 0; first < rows; first += 4) {
      const bool has_own = first + lane % 4 < rows;
      const int64_t own = (first + lane % 4) * sizes_.trees + tree;
      const Real own_coefficient = has_own ? upstream_.linear[own] : 0;
      Real products[4] = {};
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (first + i >= rows) break;
        const Real coefficient = __shfl_sync(kAllLanes, own_coefficient, i);
        const Vector<Real, Runs> row = rows_[(first + i) * kWarp + lane];
#pragma unroll
        for (int run = 0; run < Runs; ++run) {
          mixed[run] += coefficient * row.of[run];
          products[i] += outputs[run] * row.of[run];
        }
      }
      if (dlinear) add_if(lane < 4 && has_own, dlinear + own, sum_four(products, 5));
    }
  }

 private:
  const Sizes& sizes_;
  const Upstream<Real>& upstream_;
  Vector<Real, Runs>* rows_;
};

}  // namespace sorus::hinge::gpu
