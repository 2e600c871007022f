// The scheme that a backward pass takes, and the kernels' entry point.
#pragma once

#include "hinge/cuda/gradients.cuh"
#include "hinge/cuda/patch_plan.cuh"
#include "hinge/cuda/tile_plan.cuh"

namespace sorus::hinge::gpu {

struct BackwardPlan {
  TilePlan tiles;
  PatchPlan patches{};  // if tiles do not suit

  template <class Real>
  BackwardPlan(const Problem<Real>& problem, const Upstream<Real>& upstream, const SorusDeviceInfo& device,
               const Targets<Real>& targets) {
    const Sizes& sizes = problem.sizes;
    const int64_t outputs = upstream.is_mixed ? upstream.rows : 0;
    if (sizes.width == 1) {
      tiles = plan_tiles<Real>(sizes, device,
                               {targets.x.data ? 2 : 1, sizes.positions == 1 && !upstream.is_mixed, 2 * kWarp,
                                kTuning.tile_threads, outputs});
    }
    if (tiles.runs > 0) return;
    const Pass pass = upstream.is_mixed ? Pass::kLinearBackward : Pass::kBackward;
    patches = PatchPlanner(problem, device, pass, outputs).plan(targets.weights.data);
  }

  // How many additions each element of the gradient of `linear` gets. Each has a turn of its own.
  int64_t turns() const {
    if (tiles.runs > 0) return tiles.grid.blocks / tiles.tiles.groups;
    return patches.blocks / patches.groups * patches.warps_per_tree();
  }
};

// Zeroes the targets, walks, and adds to them or writes the records. There must be at least one walk.
template <class Kind, bool kMixed, class Real>
void walk_backward(const Context& context, const Problem<Real>& problem, const Upstream<Real>& upstream,
                   const BackwardPlan& plan, const Targets<Real>& targets);

}  // namespace sorus::hinge::gpu
