// Gradients as coalesced COO tensors. They are the same for trees and ferns.
#pragma once

#include "hinge/records.hpp"
#include "primitives/device.hpp"

namespace sorus::hinge {

// Turns the dense shapes of the gradients that are asked for as sparse into those of values and indices.
void make_shapes_sparse(const Arguments& arguments, SorusShape* outputs);

// Before any work: buffers are of no use without their counts.
inline void require_counts_for_buffers(const Context& context) {
  for (const Gradient which : kWalkedGradients) {
    if (!is_sparse(context, which) || context.output(kCounts)) continue;
    if (!context.is_unsized(which) || !context.is_unsized(kFirstIndices + int{which}))
      fail(SORUS_ERROR_VALUE,
           "counts: expected this output along with buffers for a sparse gradient, found none");
  }
}

// Writes those gradients and their counts. It waits once if any is to be allocated, and otherwise never.
template <class Device, class Real>
void write_sparse_gradients(const Context& context, const Sizes& sizes, const Upstream<Real>& upstream,
                            const Records<Real>& records);

}  // namespace sorus::hinge
