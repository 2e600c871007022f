// Where the kernels of the backward pass add up their results.
#pragma once

#include "hinge/cuda/prepare.cuh"

namespace sorus::hinge::gpu {

// Each is null if it is not needed.
template <class Real>
struct Gradients {
  Real* x;
  Real* thresholds;
  Real* weights;

  SORUS_INLINE bool needs_slopes() const { return x || thresholds; }

  Zeroing<Real> zeroing(const Sizes& sizes) const {
    return {{{x, x ? sizes.samples * sizes.channels : 0},
             {thresholds, thresholds ? sizes.trees * sizes.nodes : 0},
             {weights, weights ? sizes.trees * sizes.leaves() * sizes.width : 0}}};
  }
};

}  // namespace sorus::hinge::gpu
