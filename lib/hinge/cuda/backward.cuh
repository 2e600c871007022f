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
    const int copies = TUNE("COPIES", 1);
    const Sums<Real> dx(context, kDx);
    const Sums<Real> dthresholds(context, kDThresholds, copies);
    const Sums<Real> dweights(context, kDWeights, copies);
    const Gradients<Real> gradients = {dx.data(), dthresholds.data(), dweights.data(), copies};
    if (sizes.walks() == 0) {
      const Preparation<Real> zeroed(context, problem, false, gradients.zeroing(sizes, true));
    } else if (sizes.width != 1 || !try_backward_by_tiles<Kind>(context, problem, grad, gradients)) {
      backward_by_patches<Kind>(context, problem, grad, gradients);
    }
    for (const Sums<Real>* sums : {&dx, &dthresholds, &dweights}) finish(context, *sums);
  });
}

}  // namespace sorus::hinge::gpu
