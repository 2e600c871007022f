// The kernels of the backward pass. A plugin compiles the plain and the mixed ones apart, to build faster.
#pragma once

#include "hinge/cuda/backward_patches.cuh"
#include "hinge/cuda/backward_plan.cuh"
#include "hinge/cuda/backward_tiles.cuh"

namespace sorus::hinge::gpu {

template <class Kind, bool kMixed, class Real>
void walk_backward(const Context& context, const Problem<Real>& problem, const Upstream<Real>& upstream,
                   const BackwardPlan& plan, const Targets<Real>& targets) {
  if (plan.tiles.runs > 0)
    return backward_by_tiles<Kind, kMixed>(context, problem, upstream, plan.tiles, targets);
  backward_by_patches<Kind, kMixed>(context, problem, upstream, plan.patches, targets);
}

}  // namespace sorus::hinge::gpu

#define SORUS_HINGE_BACKWARD_KERNELS(Kind, mixed, Real)                                                      \
  template void gpu::walk_backward<Kind, mixed>(const Context&, const Problem<Real>&, const Upstream<Real>&, \
                                                const gpu::BackwardPlan&, const gpu::Targets<Real>&)
