// Sums that come in the same order on every run. They are the same for trees and ferns.
#pragma once

#include "hinge/cuda/gradients.cuh"

namespace sorus::hinge::gpu {

// Sorts the records by leaf, and adds each leaf's rows to its gradient.
template <class Real>
void add_sorted_rows(const Context& context, const Sizes& sizes, const Upstream<Real>& upstream,
                     const Records<Real>& records, Real* dweights);

template <class Real>
struct Ordered {
  // As many copies of a gradient as give the card enough sums to work on side by side.
  static int copies_of(Gradient which, const Sizes& sizes);

  // Adds the targets' records to those of x, thresholds and weights.
  static void add_records(const Context& context, const Sizes& sizes, const Upstream<Real>& upstream,
                          const Targets<Real>& targets);

  // Adds each of many copies to one of fewer.
  static void fold(const Context& context, Target<Real> from, Target<Real> to);

  // Writes a share of the gradient of the bias to each copy.
  static int bias_copies(const Sizes& sizes);
  static void sum_bias(const Context& context, const Sizes& sizes, const Upstream<Real>& upstream,
                       Target<Real> dbias);
};

}  // namespace sorus::hinge::gpu
