#include "hinge/oracle.hpp"

#include <cmath>
#include <optional>

namespace sorus::test::hinge {
namespace {

struct Walk {
  int64_t leaf = 0;
  double margin = 0;    // the one of least magnitude
  int64_t node = 0;     // its index in thresholds
  int64_t feature = 0;  // its index in x
};

// Empty if the walk meets a bad ordinal.
std::optional<Walk> take_walk(const Problem& problem, int64_t sample, int64_t tree, int64_t position,
                              std::vector<bool>& reached) {
  const int64_t positions = problem.positions();
  Walk walk;
  int64_t local = 0;
  for (int level = 0; level < problem.depth; ++level) {
    const int64_t node = tree * problem.nodes() + local;
    reached[node] = true;
    const auto channel = static_cast<int64_t>(problem.ordinals[node]);
    if (channel < 0 || channel >= problem.channels) return std::nullopt;

    const int64_t feature = (sample * problem.channels + channel) * positions + position;
    const double margin = problem.x[feature] - problem.thresholds[node];
    const bool first_nan = std::isnan(margin) && !std::isnan(walk.margin);
    if (level == 0 || first_nan || std::abs(margin) < std::abs(walk.margin)) {
      walk = {walk.leaf, margin, node, feature};
    }
    const int64_t bit = margin > 0 ? 1 : 0;
    walk.leaf += bit << level;
    local = problem.fern ? local + 1 : 2 * local + 1 + bit;
  }
  return walk;
}

double sign(double value) { return value == 0 || std::isnan(value) ? value : std::copysign(1, value); }

void add_walk(const Problem& problem, const Walk& walk, int64_t tree, int64_t output, Answer& answer) {
  auto& [dx, dthresholds, dweights] = answer.gradients;
  const int64_t width = problem.width();
  const int64_t row = (tree * problem.leaves() + walk.leaf) * width;
  double dot = 0;
  double magnitude = 0;
  for (int64_t e = 0; e < width; ++e) {
    const double weight = problem.weights[row + e];
    const double grad = problem.grad[output + e];
    answer.y.add(output + e, std::abs(walk.margin) * weight);
    dweights.add(row + e, std::abs(walk.margin) * grad);
    dot += weight * grad;
    magnitude += std::abs(weight * grad);
  }
  if (walk.margin == 0) magnitude = 0;
  dx.add(walk.feature, sign(walk.margin) * dot, magnitude);
  dthresholds.add(walk.node, -sign(walk.margin) * dot, magnitude);
}

}  // namespace

Answer solve(const Problem& problem) {
  const int64_t positions = problem.positions();
  const int64_t samples = problem.batch * positions;
  const int64_t width = problem.width();
  Answer answer{Expected(std::ssize(problem.grad), 1),
                {Expected(std::ssize(problem.x), problem.trees + width),
                 Expected(std::ssize(problem.thresholds), samples + width),
                 Expected(std::ssize(problem.weights), samples)},
                std::vector<bool>(problem.ordinals.size())};
  auto& [dx, dthresholds, dweights] = answer.gradients;

  std::vector<bool> broken_sample(samples);
  std::vector<bool> broken_tree(problem.trees);
  for (int64_t b = 0; b < problem.batch; ++b) {
    for (int64_t t = 0; t < problem.trees; ++t) {
      for (int64_t s = 0; s < positions; ++s) {
        const int64_t output = ((b * problem.trees + t) * positions + s) * width;
        if (const std::optional<Walk> walk = take_walk(problem, b, t, s, answer.reached)) {
          add_walk(problem, *walk, t, output, answer);
          continue;
        }
        for (int64_t e = 0; e < width; ++e) answer.y.spoil(output + e, 1);
        if (!broken_sample[b * positions + s]) {
          dx.spoil(b * problem.channels * positions + s, problem.channels, positions);
        }
        if (!broken_tree[t]) {
          dthresholds.spoil(t * problem.nodes(), problem.nodes());
          dweights.spoil(t * problem.leaves() * width, problem.leaves() * width);
        }
        broken_sample[b * positions + s] = broken_tree[t] = true;
      }
    }
  }
  return answer;
}

}  // namespace sorus::test::hinge
