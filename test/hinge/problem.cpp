#include "hinge/problem.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "support/random.hpp"

namespace sorus::test::hinge {
namespace {

Shape joined(Shape first, const Shape& second) {
  for (const int64_t length : second) first.push_back(length);
  return first;
}

void sprinkle_non_finite(Problem& problem, Random& random) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  // Few enough that most sums stay finite, and so still show other faults.
  for (const double special : {std::numeric_limits<double>::quiet_NaN(), kInfinity, -kInfinity}) {
    for (Values* values : {&problem.x, &problem.x, &problem.x, &problem.x, &problem.thresholds,
                           &problem.weights, &problem.grad}) {
      (*values)[random.below(std::ssize(*values))] = special;
    }
    // One sample whose every margin is special.
    const int64_t first = random.below(problem.batch) * problem.channels * problem.positions();
    for (int64_t c = 0; c < problem.channels; ++c) problem.x[first + c * problem.positions()] = special;
  }
}

// Large values are rare, so that most sums have none.
void spread_grad(Problem& problem, int bits) {
  const int64_t item_size = std::ssize(problem.grad) / problem.batch;
  for (int64_t i = 0; i < std::ssize(problem.grad); ++i) {
    const int exponent = (i < item_size ? bits : -bits) + (i % problem.width() % 2 == 0 ? bits : -bits);
    problem.grad[i] = std::ldexp(problem.grad[i], exponent);
  }
}

}  // namespace

Shape Problem::x_shape() const { return joined({batch, channels}, space); }
Shape Problem::weight_shape() const { return joined({trees, leaves()}, leaf); }
Shape Problem::y_shape() const { return joined(joined({batch, rows()}, space), leaf); }

Problem make_problem(const Sizes& sizes, bool fern, Types types, Data data, uint64_t seed) {
  Random random(seed);
  const auto draw = [&](const Shape& shape, int fraction_bits, double scale) {
    Values values(count_of(shape));
    for (double& value : values) value = scale * random.signed_fraction(fraction_bits);
    return values;
  };
  const int fine = types.data.bits == 64 ? 48 : 20;
  const int grid = data == Data::kTies ? 2 : fine;

  Problem problem(sizes, fern);
  problem.x = draw(problem.x_shape(), grid, 2);
  problem.thresholds = draw(problem.node_shape(), grid, 1);
  problem.weights = draw(problem.weight_shape(), fine, 1);
  problem.grad = draw(problem.y_shape(), fine, 1);
  problem.ordinals.resize(problem.thresholds.size());
  for (double& ordinal : problem.ordinals) {
    ordinal = static_cast<double>(random.below(std::max<int64_t>(sizes.channels, 1)));
  }
  problem.linear = draw(problem.linear_shape(), fine, 1);
  problem.bias = draw(problem.bias_shape(), fine, 1);
  if (data == Data::kSpread) spread_grad(problem, name_of(types.data) == "float16" ? 2 : 20);
  if (data == Data::kOneLeaf) {
    for (double& value : problem.x) value += 3.5;
  }
  if (data == Data::kNonFinite) sprinkle_non_finite(problem, random);
  return problem;
}

}  // namespace sorus::test::hinge
