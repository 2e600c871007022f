// The backward pass on the GPU.
#pragma once

#include "hinge/cuda/backward_rows.cuh"
#include "hinge/cuda/backward_scalar.cuh"
#include "hinge/cuda/kernels.hpp"

namespace sorus::hinge::gpu {

template <class Kind>
void backward(const Context& context) {
  dispatch_computed(context, [&]<class Real>(Real) {
    const Problem<Real> problem = problem_of<Real>(context);
    const RealArray<Real> grad = context.input(kGrad).reals<Real>();
    const Sums<Real> dx(context, kDx);
    const Sums<Real> dthresholds(context, kDThresholds);
    const Sums<Real> dweights(context, kDWeights);
    const Gradients<Real> gradients = {dx.data(), dthresholds.data(), dweights.data()};
    if (problem.sizes.width != 1 || !try_backward_scalar<Kind>(context, problem, grad, gradients)) {
      backward_rows<Kind>(context, problem, grad, gradients);
    }
    for (const Sums<Real>* sums : {&dx, &dthresholds, &dweights}) finish(context, *sums);
  });
}

}  // namespace sorus::hinge::gpu
