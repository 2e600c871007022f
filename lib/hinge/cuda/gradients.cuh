// Where the kernels of the backward pass add up their results.
#pragma once

#include <algorithm>

#include "hinge/cuda/gathering.cuh"
#include "hinge/records.hpp"

namespace sorus::hinge::gpu {

// Those that one block adds to.
template <class Real>
struct Gradients {
  Real* x;
  Real* thresholds;
  Real* weights;
};

template <class Real>
struct Targets {
  Target<Real> x = {};
  Target<Real> thresholds = {};
  Target<Real> weights = {};
  Target<Real> linear = {};
  Records<Real> records = {};

  Zeroing<Real> zeroing(bool with_x) const {
    return {{(with_x ? x : Target<Real>{}).range(), thresholds.range(), weights.range(), linear.range()}};
  }

  // Each `groups` blocks in a row have the same samples, and different trees.
  __device__ Gradients<Real> of_block(int64_t groups) const {
    const unsigned turn = blockIdx.x / static_cast<unsigned>(groups);
    return {x.data, thresholds.copy_for(turn), weights.copy_for(turn)};
  }
};

// Additions to one sum take turns, and a long float32 sum drifts. So a parameter that gets many has several
// copies, as far as zeroing and gathering those costs little beside reading grad.
template <class Real>
int copies_of(Gradient which, int64_t count, const Sizes& sizes) {
  if (which == kDx) return 1;
  const int64_t budget = larger<int64_t>(kTuning.copy_bytes / sizeof(Real), sizes.walks() * sizes.width / 64);
  // With many channels a block holds few samples, and so merges little on chip.
  const int64_t slots = which == kDLinear ? 1 : which == kDThresholds ? sizes.nodes : sizes.leaves();
  const bool is_hot = sizes.channels >= kTuning.hot_channels && slots < kTuning.hot_slots;
  const int64_t wanted = sizes.samples / (is_hot ? kTuning.samples_per_hot_copy : kTuning.samples_per_copy);
  return static_cast<int>(
      std::clamp<int64_t>(smaller(wanted, budget / larger<int64_t>(count, 1)), 1, kTuning.most_copies));
}

// Writes a block's sums for `count` elements of dx, or adds them if other blocks have the same samples.
template <class Real, class SumAt>
__device__ __forceinline__ void emit(Real* to, int64_t step, int count, bool is_shared, const SumAt& sum_at) {
  if (is_shared) {
#pragma unroll 4
    for (int i = 0; i < count; ++i, to += step) {
      const Real sum = sum_at(i);
      add_if(sum != 0, to, sum);
    }
  } else {
#pragma unroll 4
    for (int i = 0; i < count; ++i, to += step) store_streaming(to, sum_at(i));
  }
}

}  // namespace sorus::hinge::gpu
