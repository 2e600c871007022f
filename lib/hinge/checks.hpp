// The checks of the arguments of hinge operations, and the shapes of their results.
#pragma once

#include "hinge/problem.hpp"
#include "hinge/sparse.hpp"

namespace sorus::hinge {

template <class Kind>
int checked_depth(const Tensor& thresholds) {
  thresholds.require_shape(thresholds.ndim() == 2, "a tree axis and a node axis");
  int depth = 1;
  while (depth < kMaxDepth && Kind::nodes(depth) < thresholds.shape()[1]) ++depth;
  thresholds.require_shape(Kind::nodes(depth) == thresholds.shape()[1], Kind::kNodesRule, " in each ",
                           Kind::kName, ", for a depth from 1 to ", kMaxDepth);
  return depth;
}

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
  const int depth = checked_depth<Kind>(thresholds);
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

// Turns the shape of the trees' outputs into that of their mix.
inline void mix_shape(const Arguments& arguments, const Tensor& linear, SorusShape& y) {
  const Tensor weights = arguments.input(kWeights);
  linear.require_dtype(linear.dtype() == weights.dtype(), weights.dtype(), ", like weights");
  linear.require_shape(linear.ndim() == 2 && linear.shape()[1] == y.shape[1],
                       "an axis of outputs and one of ", y.shape[1], " trees, to match thresholds");
  y.shape[1] = linear.shape()[0];
}

template <class Kind>
void infer_linear_forward(const Arguments& arguments, SorusShape* y) {
  infer_forward<Kind>(arguments, y);
  const Tensor linear = arguments.input(kForwardLinear);
  mix_shape(arguments, linear, *y);
  if (const Tensor bias = arguments.input(kBias)) bias.require_like(linear.dtype(), linear.shape().first(1));
}

template <class Kind>
void infer_backward(const Arguments& arguments, SorusShape* gradients) {
  SorusShape y;
  infer_forward<Kind>(arguments, &y);
  const auto like = [&](Gradient gradient, const Tensor& input) {
    set_shape(gradients[gradient], input.dtype(), {input.shape()});
  };
  if (const Tensor linear = linear_of(arguments)) {
    mix_shape(arguments, linear, y);
    like(kDLinear, linear);
    set_shape(gradients[kDBias], linear.dtype(), {linear.shape().first(1)});
  }
  arguments.input(kGrad).require_like(y.dtype, extents_of(y));
  const Tensor x = arguments.input(kX);
  if (const bool sparse = has_sparse_gradient(arguments); sparse || arguments.flag(kDeterministic)) {
    const int64_t samples = (sparse ? x.shape()[0] : 1) * product(x.shape().subspan(2));
    x.require_shape(x.shape()[1] <= kMostRecordedChannels, "fewer than 2^32 channels");
    x.require_shape(arguments.input(kThresholds).shape()[0] <= kMostRecords / larger<int64_t>(samples, 1),
                    "fewer than 2^31 walks (samples times trees)", sparse ? "" : " in a batch item");
  }
  like(kDx, x);
  like(kDThresholds, arguments.input(kThresholds));
  like(kDWeights, arguments.input(kWeights));
}

template <class Kind>
void infer_sparse_backward(const Arguments& arguments, SorusShape* outputs) {
  infer_backward<Kind>(arguments, outputs);
  make_shapes_sparse(arguments, outputs);
}

}  // namespace sorus::hinge
