// The one computation behind flex convolution, deconvolution and their gradients.
//
// A row's *moments* are the sums, over its links, of the source row times 1 and times each axis of the
// offset. The weights are linear in the offset, so all else is a matrix product with the moments.
#pragma once

#include "graph.hpp"

namespace sorus::points::flex {

// Adds a link's share to the moments of one channel, or of a vector of them.
template <class Real, class Value>
SORUS_INLINE void add_moments(const Link<Real>& link, const Value& value, Value (&moments)[kMoments]) {
  moments[0] += value;
  SORUS_UNROLL
  for (int axis = 0; axis < kLinkAxes; ++axis) moments[1 + axis] += link.offset[axis] * value;
}

// bias and theta, or their gradients, as [moment, gathered channel, output] for one pass. What lies outside
// them reads as zero and is not written.
template <class Real>
struct Weights {
  RealArray<Real> theta;
  RealArray<Real> bias;
  uint32_t axes;
  uint32_t channels;
  uint32_t outputs;
  int64_t axis_stride;
  int64_t channel_stride;
  int64_t output_stride;
  uint32_t first_axis = 0;
  uint32_t first_channel = 0;

  // Calls visit(array, offset) if there is such an element.
  template <class Visit>
  SORUS_INLINE void find(uint32_t moment, uint32_t channel, uint32_t output, const Visit& visit) const {
    const RealArray<Real> array = moment == 0 ? bias : theta;
    const uint32_t axis = moment == 0 ? 0 : first_axis + moment - 1;
    const bool has_moment = moment == 0 ? first_axis == 0 : axis < axes;
    if (!array.data || !has_moment || channel >= channels || output >= outputs) return;
    visit(array, axis * axis_stride + (first_channel + channel) * channel_stride + output * output_stride);
  }

  SORUS_INLINE Real get(uint32_t moment, uint32_t channel, uint32_t output) const {
    Real value = 0;
    find(moment, channel, output, [&](RealArray<Real> array, int64_t at) { value = array[at]; });
    return value;
  }

  SORUS_INLINE void set(uint32_t moment, uint32_t channel, uint32_t output, Real value) const {
    find(moment, channel, output, [&](RealArray<Real> array, int64_t at) { store_at(array, at, value); });
  }

  bool is_given() const { return theta.data || bias.data; }

  Weights slice(uint32_t from_axis, uint32_t from_channel, uint32_t count) const {
    Weights part = *this;
    part.first_axis = from_axis;
    part.first_channel = from_channel;
    part.channels = count;
    return part;
  }
};

// The moments of some channels along three axes, and what is made of them.
template <class Real>
struct Pass {
  Links<Real> links;
  Table source;  // point-major
  bool has_quads;
  Weights<Real> weights;

  // If given, after = before + moments x weights. `before` is of Real, and is absent in the first pass.
  Table before;
  Table after;

  // The gradients pair a row's moments with its own row of this table, which has a channel for each output.
  // A row without links takes no part, whatever it holds there.
  Table own;
  // If given, set to the sum over all rows of moments x own.
  Weights<Real> gradient;
  // A pass with these makes nothing else: it adds moment 0 x theta[axis] x own to each row's slope along each
  // axis.
  Place<Real>* slopes;
};

// Sums the gradients that `parts` of the rows gave, in order. Each is [moment, width, pitch].
template <class Real>
struct SumGradients {
  int64_t count;
  const Real* partial;
  int64_t parts;
  int64_t part_size;
  uint32_t width;
  uint32_t pitch;
  Weights<Real> gradient;

  SORUS_INLINE void operator()(int64_t at) const {
    Real sum = 0;
#ifdef __CUDA_ARCH__
#pragma unroll 24
#endif
    for (int64_t part = 0; part < parts; ++part) sum += partial[part * part_size + at];
    const auto line = static_cast<uint32_t>(at / pitch);
    gradient.set(line / width, line % width, static_cast<uint32_t>(at % pitch), sum);
  }
};

}  // namespace sorus::points::flex
