// A checked hinge call, as the plain structs that kernels take.
#pragma once

#include <cmath>
#include <type_traits>

#include "hinge/walk.hpp"
#include "sorus/sdk.hpp"

namespace sorus::hinge {

// So that 32 bits hold the bytes of a row.
inline constexpr int64_t kMaxWidth = int64_t{1} << 28;

enum Input { kX, kThresholds, kOrdinals, kWeights, kGrad, kLinear, kForwardLinear = kGrad, kBias };

// A sample is one position of one batch item; a walk is one sample's way through one tree. Walks are
// numbered as their rows lie in y: [batch, tree, position].
struct Sizes {
  int64_t samples;
  int64_t positions;
  int64_t channels;
  int64_t trees;
  int64_t nodes;  // in a tree
  int64_t width;  // outputs of a leaf
  int depth;

  SORUS_INLINE int64_t walks() const { return samples * trees; }
  SORUS_INLINE int64_t leaves() const { return int64_t{1} << depth; }
  SORUS_INLINE int64_t threshold_count() const { return trees * nodes; }
  SORUS_INLINE int64_t weight_row(int64_t tree, uint32_t leaf) const { return (tree << depth) + leaf; }

  // Where a sample starts in a compact [batch, rows, position] tensor. Its rows lie `positions` apart.
  SORUS_INLINE int64_t start_of(int64_t sample, int64_t rows) const {
    return positions == 1 ? sample * rows : sample + sample / positions * positions * (rows - 1);
  }
};

// x, read through its strides.
template <class Real>
struct Features {
  RealArray<Real> values;
  int64_t channel_stride;
  Layout<1> samples;

  SORUS_INLINE bool has_closer_channels() const {
    return std::abs(channel_stride) < std::abs(samples.innermost().stride[0]);
  }
  SORUS_INLINE int64_t offset_of(int64_t sample) const { return samples.offsets(sample).of[0]; }
};

template <class Real, class Channel = int64_t>
struct alignas(2 * sizeof(Real)) Node {
  Real threshold;
  Channel channel;
};

// Thresholds and ordinals as the caller stores them.
template <class Real>
struct StoredNodes {
  RealArray<Real> thresholds;
  IndexArray ordinals;
  int64_t channels;

  SORUS_INLINE bool is_valid(int64_t at) const { return ordinals[at] < static_cast<uint64_t>(channels); }

  // A bad ordinal reads channel 0 against a NaN: the walk stays in bounds, and all that it feeds is NaN.
  SORUS_INLINE Node<Real> checked(Real threshold, int64_t ordinal) const {
    const uint64_t channel = static_cast<uint64_t>(ordinal) - ordinals.base;
    const bool valid = channel < static_cast<uint64_t>(channels);
    return {valid ? threshold : Real(NAN), valid ? static_cast<int64_t>(channel) : 0};
  }

  SORUS_INLINE Node<Real> operator[](int64_t at) const {
    return checked(thresholds[at], ordinals.stored(at));
  }
};

template <class Real>
struct Problem {
  Sizes sizes;
  StoredNodes<Real> nodes;
  RealArray<Real> weights;
  FaultSink faults;
  Features<Real> x;
};

// All but the weights.
template <class Real>
Problem<Real> routing_of(const Context& context, int depth) {
  const Tensor x = context.input(kX);
  const Tensor thresholds = context.input(kThresholds);
  const int64_t positions = product(x.shape().subspan(2));
  Problem<Real> problem = {
      .sizes = {.samples = x.shape()[0] * positions,
                .positions = positions,
                .channels = x.shape()[1],
                .trees = thresholds.shape()[0],
                .nodes = thresholds.shape()[1],
                .width = 1,
                .depth = depth},
      .nodes = {thresholds.reals<Real>(), context.input(kOrdinals).indices(), x.shape()[1]},
      .weights = {},
      .faults = context.faults(),
      .x = {x.reals<Real>(), x.strides()[1], {}}};
  for (int axis = 0; axis < x.ndim(); ++axis) {
    if (axis != 1) problem.x.samples.append({x.shape()[axis], {x.strides()[axis]}});
  }
  return problem;
}

template <class Real>
Problem<Real> problem_of(const Context& context) {
  const Tensor weights = context.input(kWeights);
  Problem<Real> problem = routing_of<Real>(context, __builtin_ctzll(weights.shape()[1]));
  problem.sizes.width = product(weights.shape().subspan(2));
  problem.weights = weights.reals<Real>();
  return problem;
}

// Retraces a walk that gave NaN, and reports the bad ordinal on its way, if that was why.
template <class Kind, class Real>
SORUS_INLINE bool report_bad_ordinal(const Problem<Real>& problem, int64_t tree, uint32_t leaf) {
  uint32_t path = 1;
  SORUS_NO_UNROLL
  for (int level = 0; level < problem.sizes.depth; path = 2 * path + (leaf >> level++ & 1)) {
    const int64_t node = Kind::node(level, path);
    const int64_t at = tree * problem.sizes.nodes + node;
    if (problem.nodes.is_valid(at)) continue;
    problem.faults.report(kOrdinals, {2, {tree, node}}, problem.nodes.ordinals.stored(at),
                          problem.sizes.channels);
    return true;
  }
  return false;
}

// Calls visit(Real{}) with the type that the call is computed in.
template <class Visit>
void dispatch_computed(const Context& context, const Visit& visit) {
  sorus::dispatch_computed(context.input(kX), visit);
}

// Calls visit(weights, data) with typed pointers, for each pair of types that a call may have.
template <class Real, class Visit>
void dispatch_stored(RealArray<Real> weights, RealArray<Real> data, const Visit& visit) {
  data.with_type([&]<class Data>(Data* typed) {
    if (weights.dtype == data.dtype) return visit(static_cast<const Data*>(weights.data), typed);
    visit(static_cast<const Real*>(weights.data), typed);
  });
}

// What the forward pass mixes the trees with.
template <class Real>
struct LinearLayer {
  RealArray<Real> linear;  // [outputs, trees]
  RealArray<Real> bias;    // its data may be null
  int64_t outputs;

  explicit LinearLayer(const Context& context)
      : linear(context.input(kForwardLinear).reals<Real>()),
        bias(context.input(kBias).reals<Real>()),
        outputs(context.input(kForwardLinear).shape()[0]) {}

  SORUS_INLINE Real bias_of(int64_t output) const { return bias.data ? bias[output] : 0; }
};

}  // namespace sorus::hinge
