// Where the kernels of the backward pass add up their results.
#pragma once

#include "hinge/cuda/prepare.cuh"

namespace sorus::hinge::gpu {

// Each is null if it is not needed. The parameters' sums may come in several copies, one after another.
template <class Real>
struct Gradients {
  Real* x;
  Real* thresholds;
  Real* weights;
  int copies;

  Zeroing<Real> zeroing(const Sizes& sizes, bool with_x) const {
    return {{{x, x && with_x ? sizes.samples * sizes.channels : 0},
             {thresholds, thresholds ? copies * sizes.threshold_count() : 0},
             {weights, weights ? copies * sizes.weight_count() : 0}}};
  }

  // The copy that this block adds to. Neighbouring blocks differ in trees, and so may share one.
  __device__ Gradients of_block(const Sizes& sizes) const {
    const int copy = copies == 1 ? 0 : blockIdx.x % copies;
    return {x, thresholds ? thresholds + copy * sizes.threshold_count() : nullptr,
            weights ? weights + copy * sizes.weight_count() : nullptr, 1};
  }
};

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

template <class Real>
__global__ void gather_sums(const Real* sums, int copies, RealArray<Real> output, int64_t count) {
  output.with_type([&](auto* rounded) {
    for (int64_t i = first_item(); i < count; i += item_stride()) {
      Real sum = 0;
#pragma unroll 8
      for (int copy = 0; copy < copies; ++copy) sum += sums[copy * count + i];
      store(rounded + i, sum);
    }
  });
}

template <class Real>
void finish(const Context& context, const Sums<Real>& sums) {
  if (!sums.is_apart()) return;
  const int64_t threads = sums.copies() > 1 ? sums.count() : divide_up(sums.count(), 4);
  cuda::launch(context, gather_sums<Real>, cuda::grid_over(threads), sums.data(), sums.copies(), sums.output(), sums.count());
}

}  // namespace sorus::hinge::gpu
