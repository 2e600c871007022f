// The forward pass with a linear layer, on the GPU. It uses no atomics: where blocks split the trees, each
// group has a copy of y, and the copies are then added up.
#pragma once

#include "hinge/cuda/gathering.cuh"
#include "hinge/cuda/kernels.hpp"
#include "hinge/cuda/linear_patches.cuh"
#include "hinge/cuda/linear_tiles.cuh"

namespace sorus::hinge::gpu {

// Calls launch(out), with a place for the sums of `groups` groups of trees.
template <class Real, class Launch>
void mix_in_groups(const Context& context, int64_t groups, const Launch& launch) {
  const Tensor y = context.output(0);
  const LinearLayer<Real> layer(context);
  if (groups == 1) return launch(MixedOutput<Real>{layer, y.reals<Real>(), y.count()});
  const Sums<Real> copies(context, y, static_cast<int>(groups));
  launch(MixedOutput<Real>{layer, {copies.data(), dtype_of<Real>()}, y.count()});
  gather<Real>(context, {&copies});
}

template <class Real>
__global__ void write_bias(Sizes sizes, MixedOutput<Real> out) {
  for (int64_t i = first_item(); i < out.count; i += item_stride())
    out.write(0, i, i / (sizes.positions * sizes.width) % out.layer.outputs, 0);
}

// False if tiles do not suit the problem.
template <class Kind, class Real>
bool try_linear_by_tiles(const Context& context, const Problem<Real>& problem, int64_t outputs) {
  const TilePlan plan = plan_tiles<Real>(problem.sizes, context.device(),
                                         {1, true, 0, kTuning.tile_threads, round_up(outputs, kQuad)});
  if (plan.runs == 0) return false;
  mix_in_groups<Real>(context, plan.tiles.groups, [&](const MixedOutput<Real>& out) {
    const Preparation<Real> prepared(context, problem, true, {});
    dispatch_runs<Real>(plan, [&](auto runs) {
      cuda::launch(context, linear_tiles<Kind, Real, runs>, prepared.overlapped(plan.grid), problem,
                   prepared.nodes(), plan.tiles, out);
    });
  });
  return true;
}

template <class Kind, class Real>
void linear_by_patches(const Context& context, const Problem<Real>& problem, int64_t outputs) {
  const PatchPlan plan = PatchPlanner(problem, context.device(), Pass::kLinearForward, outputs).plan();
  const int64_t width = problem.sizes.width;
  mix_in_groups<Real>(context, plan.groups, [&](const MixedOutput<Real>& out) {
    const Preparation<Real> prepared(context, problem, plan.packs, {});
    dispatch_stored(problem.weights, problem.x.values,
                    [&]<class Weight, class Data>(const Weight* weights, Data*) {
                      int length = sizeof(Real) == sizeof(float) ? 4 : 1;
                      while (!fits_vectors(length, width, weights)) length /= 2;
                      const MixPlan mix = MixPlan::of<Real>(plan, width, length, outputs);
                      const cuda::Grid grid = {plan.blocks, plan.threads(),
                                               linear_patch_bytes<Real>(plan, mix), plan.shared_percent};
                      cuda::launch(context, linear_patches<Kind, Real, Weight, Data>,
                                   prepared.overlapped(grid), problem, plan, prepared.nodes(), mix, out);
                    });
  });
}

template <class Kind>
void linear_forward(const Context& context) {
  if (context.output(0).count() == 0) return;
  dispatch_computed(context, [&]<class Real>(Real) {
    const Problem<Real> problem = problem_of<Real>(context);
    const int64_t outputs = context.output(0).shape()[1];
    if (problem.sizes.trees == 0) {
      mix_in_groups<Real>(context, 1, [&](const MixedOutput<Real>& out) {
        cuda::launch(context, write_bias<Real>, cuda::grid_over(out.count), problem.sizes, out);
      });
    } else if (problem.sizes.width != 1 || !try_linear_by_tiles<Kind>(context, problem, outputs)) {
      linear_by_patches<Kind>(context, problem, outputs);
    }
  });
}

}  // namespace sorus::hinge::gpu
