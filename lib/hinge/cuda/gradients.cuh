// Where the kernels of the backward pass add up their results.
#pragma once

#include <algorithm>

#include "hinge/cuda/prepare.cuh"

namespace sorus::hinge::gpu {

// The sums for one gradient, in one or more copies.
template <class Real>
struct Target {
  Real* data;  // null if the gradient is not needed
  int64_t count;
  int copies;

  explicit Target(const Sums<Real>& sums) : data(sums.data()), count(sums.count()), copies(sums.copies()) {}

  typename Zeroing<Real>::Range range() const { return {data, copies * count}; }
  __device__ Real* copy_for(unsigned turn) const {
    return data && copies > 1 ? data + turn % copies * count : data;
  }
};

// Those that one block adds to.
template <class Real>
struct Gradients {
  Real* x;
  Real* thresholds;
  Real* weights;
};

template <class Real>
struct Targets {
  Target<Real> x;
  Target<Real> thresholds;
  Target<Real> weights;

  Zeroing<Real> zeroing(bool with_x) const {
    return {{{x.data, with_x ? x.count : 0}, thresholds.range(), weights.range()}};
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
int copies_of(Gradient which, const Sizes& sizes) {
  const int64_t count = which == kDThresholds ? sizes.threshold_count() : sizes.weight_count();
  const int64_t budget = larger<int64_t>(kTuning.copy_bytes / sizeof(Real), sizes.walks() * sizes.width / 64);
  // With many channels a block holds few samples, and so merges little on chip.
  const bool is_hot = sizes.channels >= kTuning.hot_channels &&
                      (which == kDThresholds ? sizes.nodes : sizes.leaves()) < kTuning.hot_slots;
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

// A gradient that was summed apart from its output.
template <class Real>
struct Gathering {
  Target<Real> sums;
  RealArray<Real> output;

  explicit Gathering(const Sums<Real>& from) : sums(from), output(from.output()) {
    if (!from.is_apart()) sums.count = 0;
  }

  int64_t threads() const { return sums.copies > 1 ? sums.count : divide_up(sums.count, 4); }

  __device__ void run() const {
    output.with_type([&](auto* rounded) {
      for (int64_t i = first_item(); i < sums.count; i += item_stride()) {
        Real sum = 0;
#pragma unroll 8
        for (int copy = 0; copy < sums.copies; ++copy) sum += sums.data[copy * sums.count + i];
        store(rounded + i, sum);
      }
    });
  }
};

template <class Real>
__global__ void gather_sums(Gathering<Real> x, Gathering<Real> thresholds, Gathering<Real> weights) {
  cuda::wait_for_last_kernel();
  x.run();
  thresholds.run();
  weights.run();
}

}  // namespace sorus::hinge::gpu
