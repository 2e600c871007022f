// Flex convolution and deconvolution (Groh et al., arXiv 1803.07289), forward and backward, as passes.
#pragma once

#include "pass.hpp"

namespace sorus::points::flex {

template <class Real>
struct Clear {
  int64_t count;
  Place<Real>* slopes;

  SORUS_INLINE void operator()(int64_t at) const { slopes[at] = {}; }
};

// An offset grows with its neighbour's position and shrinks with its centre's.
template <class Real>
struct SumPositionGradient {
  int64_t count;
  Table gradient;
  const Place<Real>* at_neighbors;
  const Place<Real>* at_centres;
  uint32_t centre_rows;
  // If `at_centres` has a row for each query: the queries of each point.
  const uint32_t* starts;
  const uint32_t* order;

  SORUS_INLINE void operator()(int64_t at) const {
    const auto row = static_cast<uint32_t>(at % gradient.rows());
    const auto axis = static_cast<uint32_t>(at / gradient.rows());
    const int64_t triple = axis / kLinkAxes;
    Real sum = at_neighbors[triple * gradient.rows() + row].along[axis % kLinkAxes];
    const uint32_t end = starts ? starts[row + 1] : row + 1;
    for (uint32_t i = starts ? starts[row] : row; i < end; ++i) {
      sum -= at_centres[triple * centre_rows + (starts ? order[i] : i)].along[axis % kLinkAxes];
    }
    store_at(gradient.reals<Real>(), gradient.row_offset(row) + axis * gradient.channel_stride, sum);
  }
};

template <class Backend, class Real>
class Layer {
 public:
  Layer(const Context& context, Kind kind) : context_(context), is_conv_(kind == Kind::kConv) {}

  void forward() const {
    if (context_.output(0)) sweep(Direction::kForward, Table(context_.output(0)), {}, nullptr);
  }

  void backward() const {
    const Table dfeatures(context_.output(kDFeatures));
    const Table dpositions(context_.output(kDPositions));
    const Weights<Real> gradient =
        weights_of(Direction::kBackward, context_.output(kDTheta), context_.output(kDBias));
    if (!dpositions) {
      if (dfeatures || gradient.is_given()) sweep(Direction::kBackward, dfeatures, gradient, nullptr);
      return;
    }
    // The two directions' graphs have their rows at the two ends of the edges.
    const uint32_t centre_rows = is_conv_ ? Table(context_.input(kNeighbors)).rows() : dpositions.rows();
    const int64_t count = triples() * (int64_t{dpositions.rows()} + centre_rows);
    const Scratch<Place<Real>> slopes(context_, count);
    Place<Real>* const at_neighbors = slopes.data();
    Place<Real>* const at_centres = at_neighbors + triples() * dpositions.rows();
    Backend::for_each(context_, Clear<Real>{count, slopes.data()});
    sweep(Direction::kBackward, dfeatures, gradient, is_conv_ ? at_neighbors : at_centres);
    sweep(Direction::kForward, {}, {}, is_conv_ ? at_centres : at_neighbors);
    sum_position_gradient({dpositions.count(), dpositions, at_neighbors, at_centres, centre_rows, {}, {}});
  }

 private:
  enum class Direction { kForward, kBackward };

  Extents theta_shape() const { return context_.input(kTheta).shape(); }
  int64_t triples() const { return divide_up(theta_shape()[0], kLinkAxes); }

  Flow flow_of(Direction direction) const {
    if (direction == Direction::kForward)
      return is_conv_ ? Flow::kNeighborsToQuery : Flow::kCentresToNeighbor;
    return is_conv_ ? Flow::kQueriesToNeighbor : Flow::kNeighborsToCentre;
  }

  // Going backward, each matrix is transposed.
  Weights<Real> weights_of(Direction direction, const Tensor& theta, const Tensor& bias) const {
    const auto reals = [](const Tensor& tensor) { return tensor ? tensor.reals<Real>() : RealArray<Real>{}; };
    const auto [axes, inputs, outputs] = std::array{theta_shape()[0], theta_shape()[1], theta_shape()[2]};
    const bool is_forward = direction == Direction::kForward;
    return {.theta = reals(theta),
            .bias = reals(bias),
            .axes = static_cast<uint32_t>(axes),
            .channels = static_cast<uint32_t>(is_forward ? inputs : outputs),
            .outputs = static_cast<uint32_t>(is_forward ? outputs : inputs),
            .axis_stride = inputs * outputs,
            .channel_stride = is_forward ? outputs : 1,
            .output_stride = is_forward ? 1 : outputs};
  }

  // Runs the passes over all axes and channels, for whichever of the three results are given.
  void sweep(Direction direction, const Table& result, const Weights<Real>& gradient,
             Place<Real>* slopes) const {
    const bool is_forward = direction == Direction::kForward;
    const PointMajor<Backend> source(context_, Table(context_.input(is_forward ? kFeatures : kGrad)));
    const Table own =
        gradient.is_given() || slopes ? Table(context_.input(is_forward ? kGrad : kFeatures)) : Table();
    const Weights<Real> weights = weights_of(direction, context_.input(kTheta), context_.input(kBias));
    const Graph<Backend, Real> graph(context_, flow_of(direction));

    const uint32_t channels = larger(weights.channels, 1U);
    const int64_t slabs = divide_up(channels, Backend::widest_pass(context_, bool(own), sizeof(Real)));
    const auto width = static_cast<uint32_t>(round_up(divide_up(channels, slabs), 2 * kQuad));
    // A 16-bit result is rounded only in the last pass.
    const bool sums_apart = result && result.dtype != dtype_of<Real>() && slabs * triples() > 1;
    const Scratch<Real> apart(context_, sums_apart ? result.count() : 0);
    const Table sums = sums_apart ? result.compact(apart.data(), dtype_of<Real>()) : result;

    for (uint32_t axis = 0; axis < weights.axes; axis += kLinkAxes) {
      const Links<Real> links = graph.along(axis);
      for (uint32_t channel = 0; channel < channels; channel += width) {
        const bool is_last = axis + kLinkAxes >= weights.axes && channel + width >= channels;
        const Table slab = source.table().slice(channel, width);
        Pass<Real> pass = {.links = links,
                           .source = slab,
                           .has_quads = source.has_quads(),
                           .weights = weights.slice(axis, channel, slab.channels),
                           .before = axis + channel > 0 ? sums : Table(),
                           .after = is_last ? result : sums,
                           .own = own,
                           .gradient = gradient.slice(axis, channel, slab.channels),
                           .slopes = nullptr};
        if (weights.outputs == 0) continue;
        if (result || gradient.is_given()) Backend::run(context_, pass);
        if (!slopes) continue;
        pass.slopes = slopes + int64_t{axis / kLinkAxes} * links.rows;
        Backend::run(context_, pass);
      }
    }
  }

  void sum_position_gradient(SumPositionGradient<Real> job) const {
    if (!is_conv_) return Backend::for_each(context_, job);
    const PointIndices neighbors(context_, kNeighbors, job.gradient.points);
    FindKeys keys = find_keys(neighbors, true, nullptr);
    const Buckets<Backend> by_centre(context_, static_cast<uint32_t>(keys.count), job.gradient.rows());
    keys.keys = by_centre.keys();
    Backend::for_each(context_, keys);
    by_centre.sort(context_);
    Backend::for_each(context_, by_centre.find_starts());
    job.starts = by_centre.starts();
    job.order = by_centre.order();
    Backend::for_each(context_, job);
  }

  const Context& context_;
  bool is_conv_;
};

template <class Backend>
void forward(const Context& context, Kind kind) {
  dispatch_computed(context.input(kFeatures),
                    [&]<class Real>(Real) { Layer<Backend, Real>(context, kind).forward(); });
}

template <class Backend>
void backward(const Context& context, Kind kind) {
  dispatch_computed(context.input(kFeatures),
                    [&]<class Real>(Real) { Layer<Backend, Real>(context, kind).backward(); });
}

}  // namespace sorus::points::flex
