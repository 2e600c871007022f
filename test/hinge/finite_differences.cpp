// Ties backward to forward with no oracle in between.
#include <numeric>

#include "hinge/problem.hpp"
#include "support/test.hpp"

namespace sorus::test::hinge {

TEST_CASE("gradients agree with finite differences") {
  constexpr double kStep = 0x1p-26;
  for (const int form : {0, 1, 2, 3}) {
    const bool fused = form >= 2;
    const Problem problem = make_problem({3, 4, {2}, 3, 3, {2}, fused ? 2 : -1}, form % 2 == 1,
                                         {kFloat64, kFloat64}, Data::kRandom, 5);
    Array reals[] = {Array::of(kFloat64, problem.x_shape(), problem.x),
                     Array::of(kFloat64, problem.node_shape(), problem.thresholds),
                     Array::of(kFloat64, problem.weight_shape(), problem.weights),
                     Array::of(kFloat64, problem.linear_shape(), problem.linear),
                     Array::of(kFloat64, problem.bias_shape(), problem.bias)};
    const Array ordinals = Array::of(kInt64, problem.node_shape(), problem.ordinals);
    const Array grad = Array::of(kFloat64, problem.y_shape(), problem.grad);
    const std::string prefix = problem.kind() + (fused ? ".linear_" : ".");
    Call forward(prefix + "forward", {reals[0], reals[1], ordinals, reals[2], reals[3], reals[4]});
    Call backward(prefix + "backward", {reals[0], reals[1], ordinals, reals[2], grad, reals[3]});
    if (!fused) {
      forward->input_count = 4;
      backward->input_count = 5;
    }
    REQUIRE(backward.run() == kOk);

    for (int argument = 0; argument < (fused ? 5 : 3); ++argument) {
      const Values start = reals[argument].values();
      const auto loss_after = [&](size_t element, double step) {
        Values moved = start;
        moved[element] += step;
        reals[argument].assign(moved);
        REQUIRE(forward.run() == kOk);
        return std::inner_product(problem.grad.begin(), problem.grad.end(), forward.values(0).begin(), 0.0);
      };
      const Values gradient = backward.values(argument);
      CHECK(gradient != Values(start.size()));
      for (size_t element = 0; element < start.size(); ++element) {
        INFO(problem.kind(), ", argument ", argument, ", element ", element);
        const double slope = (loss_after(element, kStep) - loss_after(element, -kStep)) / (2 * kStep);
        CHECK(gradient[element] == doctest::Approx(slope).epsilon(1e-6));
      }
      reals[argument].assign(start);
    }
  }
}

}  // namespace sorus::test::hinge
