// How a patch of the backward pass divides its shared memory.
#pragma once

#include "hinge/cuda/backward_rows.cuh"
#include "hinge/cuda/patch_plan.cuh"

namespace sorus::hinge::gpu {

template <class Real>
struct BackwardMemory {
  GradientJob<Real>* jobs;
  Real* sheet;  // of x, and then of dx
  Real* dots;   // one for each job; before that, the counters that sort the jobs
  Real* bins;   // for each tree's first nodes, which most walks share: as many as the patch has columns
  // With a linear layer, for each of kQuad outputs at a time:
  Real* output_dots;
  Real* coefficients;

  __device__ explicit BackwardMemory(const PatchPlan& plan)
      : jobs(shared_memory<GradientJob<Real>>()),
        sheet(reinterpret_cast<Real*>(jobs + padded(plan.walks()))),
        dots(sheet + plan.x.size),
        bins(dots + dot_count(plan)),
        output_dots(bins + plan.walks()),
        coefficients(output_dots + kQuad * plan.walks()) {}

  SORUS_INLINE static int dot_count(const PatchPlan& plan) {
    return plan.sorts ? kMostPatchWalks + 1 : plan.walks();
  }

  static int64_t bytes(const PatchPlan& plan, bool is_mixed) {
    const int mixed = is_mixed ? kQuad * (plan.walks() + plan.trees) : 0;
    return padded(plan.walks()) * sizeof(GradientJob<Real>) +
           (plan.x.size + dot_count(plan) + plan.walks() + mixed) * sizeof(Real);
  }
};

}  // namespace sorus::hinge::gpu
