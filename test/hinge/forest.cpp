#include "hinge/forest.hpp"

namespace sorus::test::hinge {
namespace {

// Leaves in `values` what the array really holds, after rounding and any zero strides.
Array place(DLDataType type, const Shape& shape, Values& values, Layout layout) {
  Array array = Array::of(type, shape, values, layout);
  values = array.values();
  array.tensor().flags = DLPACK_FLAG_BITMASK_READ_ONLY;
  return array;
}

}  // namespace

std::string Variant::name() const {
  return std::string(fern ? "fern" : "tree") + ", " + name_of(types.data) + " x, " +
         name_of(types.parameters) + " parameters, " + name_of(index) + " ordinals from " +
         std::to_string(base);
}

Forest::Forest(const Sizes& sizes, const Twists& twists, const Variant& chosen)
    : variant(chosen),
      output_layout(twists.outputs),
      problem(make_problem(sizes, variant.fern, variant.types, twists.data, variant.seed)),
      x(place(variant.types.data, problem.x_shape(), problem.x, twists.x)),
      thresholds(
          place(variant.types.parameters, problem.node_shape(), problem.thresholds, twists.parameters)),
      // No zero strides here, so that one ordinal can be changed alone.
      ordinals(place(variant.index, problem.node_shape(), problem.ordinals,
                     twists.parameters & ~(kSameRows | kSameColumns))),
      weights(place(variant.types.parameters, problem.weight_shape(), problem.weights, twists.parameters)),
      grad(place(variant.types.data, problem.y_shape(), problem.grad, twists.grad)),
      linear(place(variant.types.parameters, problem.linear_shape(), problem.linear, twists.parameters)),
      bias(place(variant.types.parameters, problem.bias_shape(), problem.bias, twists.parameters)),
      answer(solve(problem)) {
  if (variant.base != 0) store_ordinals();
}

void Forest::store_ordinals() {
  Values stored = problem.ordinals;
  for (double& ordinal : stored) ordinal += variant.base;
  ordinals.assign(stored);
}

Array Forest::poisoned_y() const { return Array::poisoned(x->dtype, problem.y_shape(), output_layout); }

std::array<Array, 3> Forest::poisoned_gradients() const {
  const auto like = [&](const Array& input) {
    return Array::poisoned(input->dtype, shape_of(input), output_layout);
  };
  return {like(x), like(thresholds), like(weights)};
}

Call Forest::forward(SorusTensor* y) const {
  if (problem.has_linear())
    return {problem.kind() + ".linear_forward", {x, thresholds, ordinals, weights, linear, bias}, {y}};
  return {problem.kind() + ".forward", {x, thresholds, ordinals, weights}, {y}};
}

Call Forest::backward(std::initializer_list<SorusTensor*> gradients) const {
  if (problem.has_linear())
    return {problem.kind() + ".linear_backward", {x, thresholds, ordinals, weights, grad, linear}, gradients};
  return {problem.kind() + ".backward", {x, thresholds, ordinals, weights, grad}, gradients};
}

Call Forest::sparse_backward(std::initializer_list<SorusTensor*> outputs) const {
  const SorusTensor* mix = problem.has_linear() ? &linear.tensor() : nullptr;
  return {problem.kind() + ".sparse_backward", {x, thresholds, ordinals, weights, grad, mix}, outputs};
}

std::string Forest::mismatch(const Call& call) const {
  const auto compare = [&](int index, const Expected& expected) {
    return expected.mismatch(call.values(index), call.output(index)->dl_tensor.dtype);
  };
  if (call.name().ends_with("forward")) return compare(0, answer.y);
  std::string report;
  for (int i = 0; i < (problem.has_linear() ? 5 : 3); ++i) report += compare(i, answer.gradients.at(i));
  return report;
}

}  // namespace sorus::test::hinge
