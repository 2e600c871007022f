// The operations of a hinge plugin, and the checks of their arguments.
#pragma once

#include "hinge/cpu/backward.hpp"
#include "hinge/cpu/forward.hpp"
#include "hinge/cuda/kernels.hpp"
#include "hinge/inspect/operations.hpp"
#include "hinge/problem.hpp"
#include "hinge/setup/operations.hpp"

namespace sorus::hinge {

// Returns the depth.
template <class Kind>
int check_routing(const Arguments& arguments) {
  const Tensor x = arguments.input(kX);
  const Tensor thresholds = arguments.input(kThresholds);
  const Tensor ordinals = arguments.input(kOrdinals);
  x.require_real();
  x.require_shape(x.ndim() >= 2, "a batch axis and a channel axis");
  if (x.dtype().bits > 16) {
    thresholds.require_dtype(thresholds.dtype() == x.dtype(), x.dtype(), ", like x");
  } else {
    thresholds.require_dtype(thresholds.dtype() == x.dtype() || thresholds.dtype() == dtype_of<float>(),
                             x.dtype(), ", like x, or float32");
  }
  thresholds.require_shape(thresholds.ndim() == 2, "a tree axis and a node axis");
  int depth = 1;
  while (depth < kMaxDepth && Kind::nodes(depth) < thresholds.shape()[1]) ++depth;
  thresholds.require_shape(Kind::nodes(depth) == thresholds.shape()[1], Kind::kNodesRule, " in each ",
                           Kind::kName, ", for a depth from 1 to ", kMaxDepth);
  ordinals.require_index();
  ordinals.require_extents(thresholds.shape());
  const bool has_walks = x.shape()[0] > 0 && product(x.shape().subspan(2)) > 0 && thresholds.count() > 0;
  x.require_shape(x.shape()[1] > 0 || !has_walks, "at least one channel");
  return depth;
}

template <class Kind>
void infer_forward(const Arguments& arguments, SorusShape* y) {
  const int depth = check_routing<Kind>(arguments);
  const Tensor x = arguments.input(kX);
  const Tensor thresholds = arguments.input(kThresholds);
  const Tensor weights = arguments.input(kWeights);
  const int64_t trees = thresholds.shape()[0];
  const int64_t leaves = int64_t{1} << depth;
  weights.require_dtype(weights.dtype() == thresholds.dtype(), thresholds.dtype(), ", like thresholds");
  weights.require_shape(weights.ndim() >= 2 && weights.shape()[0] == trees && weights.shape()[1] == leaves,
                        trees, " ", Kind::kName, "s of ", leaves, " leaves, to match thresholds");
  weights.require_shape(product(weights.shape().subspan(2)) <= kMaxWidth, "at most 2^28 outputs in a leaf");
  set_shape(*y, x.dtype(),
            {x.shape().first(1), {&trees, 1}, x.shape().subspan(2), weights.shape().subspan(2)});
}

template <class Kind>
void infer_backward(const Arguments& arguments, SorusShape* gradients) {
  SorusShape y;
  infer_forward<Kind>(arguments, &y);
  arguments.input(kGrad).require_like(y.dtype, extents_of(y));
  const auto like = [&](Gradient gradient, Input input) {
    set_shape(gradients[gradient], arguments.input(input).dtype(), {arguments.input(input).shape()});
  };
  like(kDx, kX);
  like(kDThresholds, kThresholds);
  like(kDWeights, kWeights);
}

template <class Kind>
Operation forward_operation() {
  return {.name = join(Kind::kName, ".forward"),
          .summary = join("The weights of the leaf that each sample reaches in each ", Kind::kName,
                          ", times the least margin on its way."),
          .inputs = {{"x", SORUS_STRIDED}, {"thresholds"}, {"ordinals"}, {"weights"}},
          .outputs = {{"y"}},
          .flags = SORUS_CHECKS_INDICES,
          .infer = infer_forward<Kind>,
          .cpu = cpu::forward<Kind>,
          .cuda = SORUS_IF_CUDA(gpu::forward<Kind>)};
}

template <class Kind>
Operation backward_operation() {
  return {.name = join(Kind::kName, ".backward"),
          .summary = join("The gradients of ", Kind::kName, ".forward's inputs, given that of its output."),
          .inputs = {{"x", SORUS_STRIDED}, {"thresholds"}, {"ordinals"}, {"weights"}, {"grad"}},
          .outputs = {{"x"}, {"thresholds"}, {"weights"}},
          .flags = SORUS_CHECKS_INDICES,
          .infer = infer_backward<Kind>,
          .cpu = cpu::backward<Kind>,
          .cuda = SORUS_IF_CUDA(gpu::backward<Kind>)};
}

}  // namespace sorus::hinge

#define SORUS_HINGE_PLUGIN(Kind)                                                       \
  SORUS_PLUGIN(Kind::kName, sorus::hinge::forward_operation<Kind>(),                   \
               sorus::hinge::backward_operation<Kind>(), SORUS_HINGE_INSPECTION(Kind), \
               SORUS_HINGE_SETUP(Kind))
