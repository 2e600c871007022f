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

// A walk's part in one row of y, which starts at `output` and takes the tree's result times `coefficient`.
struct Contribution {
  int64_t output;
  double coefficient;
  int64_t linear;  // the coefficient's index, or -1
};

void add_walk(const Problem& problem, const Walk& walk, int64_t leaf, const Contribution& part,
              Answer& answer) {
  auto& [dx, dthresholds, dweights, dlinear, dbias] = answer.gradients;
  const int64_t width = problem.width();
  const double scale = part.coefficient * std::abs(walk.margin);
  double dot = 0;
  double magnitude = 0;
  for (int64_t e = 0; e < width; ++e) {
    const double weight = problem.weights[leaf * width + e];
    const double grad = problem.grad[part.output + e];
    answer.y.add(part.output + e, scale * weight);
    dweights.add(leaf * width + e, scale * grad);
    dot += weight * grad;
    magnitude += std::abs(weight * grad);
  }
  if (part.linear >= 0)
    dlinear.add(part.linear, std::abs(walk.margin) * dot, std::abs(walk.margin) * magnitude);
  magnitude *= walk.margin == 0 ? 0 : std::abs(part.coefficient);
  dx.add(walk.feature, sign(walk.margin) * part.coefficient * dot, magnitude);
  dthresholds.add(walk.node, -sign(walk.margin) * part.coefficient * dot, magnitude);
}

class Solver {
 public:
  explicit Solver(const Problem& problem)
      : problem_(problem),
        positions_(problem.positions()),
        width_(problem.width()),
        samples_(problem.batch * positions_),
        outputs_(problem.linear_shape()[0]),
        answer_{
            Expected(std::ssize(problem.grad), problem.has_linear() ? problem.trees + 1 : 1),
            {Expected(std::ssize(problem.x), problem.trees + width_ + outputs_),
             Expected(std::ssize(problem.thresholds), samples_ + width_ + outputs_),
             Expected(std::ssize(problem.weights), samples_ + outputs_),
             Expected(std::ssize(problem.linear), samples_ + width_), Expected(outputs_, samples_ * width_)},
            {std::vector<bool>(problem.x.size()), std::vector<bool>(problem.ordinals.size()),
             std::vector<bool>(problem.trees * problem.leaves())},
            std::vector<bool>(problem.ordinals.size())},
        broken_sample_(samples_),
        broken_tree_(problem.trees) {
    for (int64_t b = 0; b < problem.batch; ++b) {
      for (int64_t t = 0; t < problem.trees; ++t) {
        for (int64_t s = 0; s < positions_; ++s) visit(b, t, s);
      }
    }
    for (int64_t i = 0; problem.has_linear() && i < std::ssize(problem.grad); ++i) {
      const int64_t output = i / (positions_ * width_) % outputs_;
      answer_.y.add(i, problem.bias[output]);
      answer_.gradients[4].add(output, problem.grad[i]);
    }
  }

  Answer take_answer() { return std::move(answer_); }

 private:
  [[nodiscard]] int64_t row_start(int64_t b, int64_t row, int64_t s) const {
    return ((b * problem_.rows() + row) * positions_ + s) * width_;
  }

  void visit(int64_t b, int64_t t, int64_t s) {
    const std::optional<Walk> walk = take_walk(problem_, b, t, s, answer_.reached);
    if (!walk) return spoil(b, t, s);
    const int64_t leaf = t * problem_.leaves() + walk->leaf;
    answer_.touched[0][walk->feature] = answer_.touched[1][walk->node] = answer_.touched[2][leaf] = true;
    if (!problem_.has_linear()) add_walk(problem_, *walk, leaf, {row_start(b, t, s), 1, -1}, answer_);
    for (int64_t o = 0; o < outputs_; ++o) {
      const int64_t at = o * problem_.trees + t;
      add_walk(problem_, *walk, leaf, {row_start(b, o, s), problem_.linear[at], at}, answer_);
    }
  }

  void spoil(int64_t b, int64_t t, int64_t s) {
    auto& [dx, dthresholds, dweights, dlinear, dbias] = answer_.gradients;
    const auto spoil_row = [&](int64_t row) {
      for (int64_t e = 0; e < width_; ++e) answer_.y.spoil(row_start(b, row, s) + e, 1);
    };
    if (!problem_.has_linear()) spoil_row(t);
    if (!broken_sample_[b * positions_ + s]) {
      dx.spoil(b * problem_.channels * positions_ + s, problem_.channels, positions_);
      for (int64_t o = 0; o < outputs_; ++o) spoil_row(o);
    }
    if (!broken_tree_[t]) {
      dthresholds.spoil(t * problem_.nodes(), problem_.nodes());
      dweights.spoil(t * problem_.leaves() * width_, problem_.leaves() * width_);
      for (int64_t o = 0; o < outputs_; ++o) dlinear.spoil(o * problem_.trees + t, 1);
    }
    broken_sample_[b * positions_ + s] = broken_tree_[t] = true;
  }

  const Problem& problem_;
  int64_t positions_;
  int64_t width_;
  int64_t samples_;
  int64_t outputs_;
  Answer answer_;
  std::vector<bool> broken_sample_;
  std::vector<bool> broken_tree_;
};

}  // namespace

Answer solve(const Problem& problem) { return Solver(problem).take_answer(); }

}  // namespace sorus::test::hinge
