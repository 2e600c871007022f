// The forward pass on the GPU.
#pragma once

#include "hinge/cuda/forward_patches.cuh"
#include "hinge/cuda/forward_tiles.cuh"
#include "hinge/cuda/kernels.hpp"

namespace sorus::hinge::gpu {

template <class Kind>
void forward(const Context& context) {
  if (context.output(0).count() == 0) return;
  dispatch_computed(context, [&]<class Real>(Real) {
    const Problem<Real> problem = problem_of<Real>(context);
    const RealArray<Real> y = context.output(0).reals<Real>();
    if (problem.sizes.width == 1 && try_forward_by_tiles<Kind>(context, problem, y)) return;
    forward_by_patches<Kind>(context, problem, y);
  });
}

}  // namespace sorus::hinge::gpu
