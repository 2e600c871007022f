// How kernels read nodes, and how they notice a bad ordinal.
#pragma once

#include "hinge/cuda/access.cuh"
#include "hinge/cuda/tuning.hpp"
#include "hinge/problem.hpp"

namespace sorus::hinge::gpu {

// Nodes that take one load each. Slot 0 of a tree is zero, which starts its levels on cache lines.
template <class Real>
struct PackedNodes {
  using Channel = std::conditional_t<sizeof(Real) == 8, uint64_t, uint32_t>;  // so that there is no padding
  using Packed = Node<Real, Channel>;

  Packed* data;  // null if the nodes are not packed
  int64_t pitch;

  struct OfTree {
    Packed* slots;

    __device__ Packed* address(int64_t node) const { return slots + static_cast<uint32_t>(node + 1); }
    __device__ Packed operator()(int64_t node) const { return load_cached(address(node)); }
  };

  __device__ OfTree of_tree(int64_t tree) const { return {opaque(data + tree * pitch)}; }
};

inline bool repays_packing(const Sizes& sizes) {
  return sizes.samples >= divide_up(kTuning.steps_per_packed_node * sizes.nodes, sizes.depth) &&
         sizes.channels <= UINT32_MAX;
}

// Calls visit(nodes_of), where nodes_of(i)(n) gives node n of the i-th tree from `first_tree`. Thresholds
// are stored as Weight, and the trees in question have fewer than 2^32 nodes.
template <class Weight, class Real, class Visit>
__device__ __forceinline__ void with_nodes(const Problem<Real>& problem, PackedNodes<Real> packed,
                                           int64_t first_tree, const Visit& visit) {
  if (packed.data) return visit([&](int tree) { return packed.of_tree(first_tree + tree); });
  const StoredNodes<Real>& stored = problem.nodes;
  const int64_t first = first_tree * problem.sizes.nodes;
  const Weight* thresholds = opaque(static_cast<const Weight*>(stored.thresholds.data) + first);
  const auto visit_with = [&](const auto* ordinals) {
    visit([&](int tree) {
      return [&, root = tree * static_cast<uint32_t>(problem.sizes.nodes)](int64_t node) {
        const uint32_t at = root + static_cast<uint32_t>(node);
        return stored.checked(Real(load_constant(thresholds + at)), load_constant(ordinals + at));
      };
    });
  };
  if (stored.ordinals.wide)
    return visit_with(opaque(static_cast<const int64_t*>(stored.ordinals.data) + first));
  visit_with(opaque(static_cast<const int32_t*>(stored.ordinals.data) + first));
}

// A bad ordinal shows as a NaN margin, so the walk itself spends nothing on checks.
template <class Kind>
class OrdinalWatch {
 public:
  // tree_of(lane) says which tree a walk was in.
  template <class Real, int Lanes, class TreeOf>
  __device__ __forceinline__ void see(const Problem<Real>& problem, const Routes<Real, Lanes>& routes,
                                      const TreeOf& tree_of) {
    bool any_nan = false;
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) any_nan |= isnan(routes.margin[lane]);
    if (!any_nan) return;
    // Shifting the leaves, rather than indexing them, keeps them in registers.
    Routes<Real, Lanes> rest = routes;
#pragma unroll 1
    for (int lane = 0; lane < Lanes && !reported_; ++lane) {
      reported_ = report_bad_ordinal<Kind>(problem, tree_of(lane), rest.leaf[0]);
#pragma unroll
      for (int i = 1; i < Lanes; ++i) rest.leaf[i - 1] = rest.leaf[i];
    }
  }

 private:
  bool reported_ = false;
};

}  // namespace sorus::hinge::gpu
