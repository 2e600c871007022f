// A node's ancestors that test its channel leave a range of values that can reach it. Outside that range, its
// threshold would put one of its branches out of reach.
#include <algorithm>

#include "hinge/setup/forest.hpp"

namespace sorus::hinge::setup {
namespace {

constexpr int64_t kNodesPerThread = 4096;

struct Bounds {
  double low = -kInfinity;
  double high = kInfinity;

  bool contain(double value) const { return low <= value && value <= high; }

  double inner_value() const {
    const bool has_low = low > -kInfinity;
    const bool has_high = high < kInfinity;
    if (has_low && has_high) return std::midpoint(low, high);
    if (has_low) return low + 1;
    return has_high ? high - 1 : 0;
  }
};

Bounds bounds_of(const Forest& forest, int64_t tree, int level, uint32_t path) {
  const IndexArray ordinals = forest.ordinals.indices();
  const int64_t channel = ordinals.stored(forest.node_at(tree, level, path));
  Bounds bounds;
  for (; level > 0; --level, path /= 2) {
    const int64_t parent = forest.node_at(tree, level - 1, path / 2);
    if (ordinals.stored(parent) != channel) continue;
    if (path % 2 == 1) {
      bounds.low = std::max(bounds.low, forest.thresholds.real(parent));
    } else {
      bounds.high = std::min(bounds.high, forest.thresholds.real(parent));
    }
  }
  return bounds;
}

bool fix_tree(Forest& forest, int64_t tree) {
  bool changed = false;
  for (int level = 0; level < forest.depth; ++level) {
    for (uint32_t path = 1U << level; path < 2U << level; ++path) {
      const int64_t at = forest.node_at(tree, level, path);
      const Bounds bounds = bounds_of(forest, tree, level, path);
      if (bounds.contain(forest.thresholds.real(at))) continue;
      forest.thresholds.set_real(at, bounds.inner_value());
      changed = true;
    }
  }
  return changed;
}

}  // namespace

std::vector<uint8_t> fix_thresholds(const Context& context, Forest& forest) {
  std::vector<uint8_t> changed(forest.trees);
  if (!forest.is_tree) return changed;
  const int64_t grain = divide_up(kNodesPerThread, forest.nodes);
  context.parallel_for(forest.trees, grain, [&](int64_t begin, int64_t end, int) {
    for (int64_t tree = begin; tree < end; ++tree) changed[tree] = fix_tree(forest, tree);
  });
  return changed;
}

}  // namespace sorus::hinge::setup
