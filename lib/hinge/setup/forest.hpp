// A forest and its training rows on the host, and the ways to set it up.
#pragma once

#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "hinge/setup/host_tensor.hpp"
#include "hinge/walk.hpp"

namespace sorus::hinge::setup {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Changes go to copies, so that a call that fails midway has changed nothing.
struct Forest {
  bool is_tree;
  int depth;
  int64_t trees;
  int64_t nodes;  // in a tree
  HostTensor thresholds;
  HostTensor ordinals;

  int64_t node_at(int64_t tree, int level, uint32_t path) const {
    return tree * nodes + (is_tree ? Tree::node(level, path) : Fern::node(level, path));
  }

  // A threshold that sends `low` left and `high` right: midway, if the type has a value between them.
  double between(double low, double high) const {
    const double middle = thresholds.rounded(std::midpoint(low, high));
    return middle < high ? middle : low;
  }
};

// A row is one position of one batch item of x. It is known by where it starts.
struct Rows {
  int64_t count;
  int64_t channels;
  int64_t positions;
  HostTensor x;

  int64_t start_of(int64_t row) const { return row + row / positions * positions * (channels - 1); }
  double value(int64_t start, int64_t channel) const { return x.real(start + channel * positions); }
  bool goes_right(int64_t start, int64_t channel, double threshold) const {
    return extend(0, value(start, channel) - threshold) == 1;
  }
};

// Returns a flag for each tree: whether it changed.
std::vector<uint8_t> fix_thresholds(const Context& context, Forest& forest);

// Returns false, and has reported it, if a row reached a bad ordinal.
bool init_medians(const Context& context, Forest& forest, const Rows& rows);

void init_greedy(const Context& context, Forest& forest, const Rows& rows, IndexArray labels, uint64_t seed);

}  // namespace sorus::hinge::setup
