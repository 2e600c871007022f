// Hinge trees and ferns straight from their definition, one walk at a time, in float64.
#pragma once

#include <array>
#include <vector>

#include "hinge/problem.hpp"
#include "support/expected.hpp"

namespace sorus::test::hinge {

struct Answer {
  Expected y;
  std::array<Expected, 5> gradients;         // of x, thresholds, weights, linear and bias
  std::array<std::vector<bool>, 3> touched;  // for each element of x, each node and each leaf
  std::vector<bool> reached;                 // for each node of each tree
};

Answer solve(const Problem& problem);

}  // namespace sorus::test::hinge
