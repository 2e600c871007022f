// The backward pass on the GPU.
#pragma once

#include "hinge/cuda/backward_patches.cuh"
#include "hinge/cuda/backward_tiles.cuh"
#include "hinge/cuda/kernels.hpp"

namespace sorus::hinge::gpu {

template <class Kind>
void backward(const Context& context) {
  dispatch_computed(context, [&]<class Real>(Real) {
    const Problem<Real> problem = problem_of<Real>(context);
    const Sizes& sizes = problem.sizes;
    const RealArray<Real> grad = context.input(kGrad).reals<Real>();
    const Sums<Real> dx(context, kDx);
    const Sums<Real> dthresholds(context, kDThresholds, copies_of<Real>(kDThresholds, sizes));
    const Sums<Real> dweights(context, kDWeights, copies_of<Real>(kDWeights, sizes));
    const Targets<Real> targets = {Target(dx), Target(dthresholds), Target(dweights)};
    if (sizes.walks() == 0) {
      const Preparation<Real> zeroed(context, problem, false, targets.zeroing(true));
    } else if (sizes.width != 1 || !try_backward_by_tiles<Kind>(context, problem, grad, targets)) {
      backward_by_patches<Kind>(context, problem, grad, targets);
    }

    const Gathering<Real> x(dx), thresholds(dthresholds), weights(dweights);
    cuda::Grid grid = cuda::grid_over(std::max({x.threads(), thresholds.threads(), weights.threads()}));
    grid.starts_early = cuda::has_hopper_code(context.device());
    cuda::launch(context, gather_sums<Real>, grid, x, thresholds, weights);
  });
}

}  // namespace sorus::hinge::gpu
