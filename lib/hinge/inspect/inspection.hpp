// What an inspection writes down about each walk, on either device.
#pragma once

#include "hinge/inspect/operations.hpp"
#include "hinge/problem.hpp"

namespace sorus::hinge::inspect {

// Outputs that the call does not ask for are null.
template <class Real>
struct Inspection {
  Problem<Real> problem;  // it has no weights
  int64_t* leaves = nullptr;
  RealArray<Real> margins = {};
  int64_t* channels = nullptr;
  int64_t* paths = nullptr;
  int64_t* counts = nullptr;  // the backend adds these up

  // `walk` counts through [batch, tree, position]. Returns false if it reached a bad ordinal.
  template <class Kind, int Lanes>
  SORUS_INLINE bool record(int64_t walk, int64_t tree, const Routes<Real, Lanes>& routes, int lane) const {
    const uint32_t leaf = routes.leaf[lane];
    const Real margin = routes.margin[lane];
    const bool is_sound = !std::isnan(margin) || !report_bad_ordinal<Kind>(problem, tree, leaf);
    const IndexArray& ordinals = problem.nodes.ordinals;
    const int64_t none = ordinals.base - 1;
    const int64_t root = tree * problem.sizes.nodes;
    if (leaves) leaves[walk] = is_sound ? int64_t{leaf} + ordinals.base : none;
    if (margins.data) margins.with_type([&](auto* typed) { store(typed + walk, margin); });
    if (channels) channels[walk] = is_sound ? ordinals.stored(root + routes.node[lane]) : none;
    if (paths) {
      const int depth = problem.sizes.depth;
      uint32_t path = 1;
      for (int level = 0; level < depth; path = 2 * path + (leaf >> level++ & 1)) {
        paths[walk * depth + level] = is_sound ? ordinals.stored(root + Kind::node(level, path)) : none;
      }
    }
    return is_sound;
  }
};

// All the counts of a tree in which a walk reached a bad ordinal.
inline constexpr int64_t kUnknownCount = -1;

template <class Kind, class Real>
void run_on_cpu(const Context& context, const Inspection<Real>& inspection);

template <class Kind, class Real>
void run_on_gpu(const Context& context, const Inspection<Real>& inspection);

}  // namespace sorus::hinge::inspect
