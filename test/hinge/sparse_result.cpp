#include "hinge/sparse_result.hpp"

#include <algorithm>

namespace sorus::test::hinge {
namespace {

// Fills `values` with the gradient's dense form.
std::string densify(const Forest& forest, const Call& call, int which, Values& values) {
  const Problem& problem = forest.problem;
  const Shape shapes[] = {problem.x_shape(), problem.node_shape(), {problem.trees, problem.leaves()}};
  const Shape& shape = shapes[which];
  const std::vector<bool>& touched = forest.answer.touched.at(which);
  const int64_t entries = std::ranges::count(touched, true);
  const bool has_counts = call.output(kCounts) != nullptr;
  if (has_counts && call.values(kCounts)[which] != static_cast<double>(entries)) return "a wrong count; ";

  const SorusTensor* indices = call.output(kFirstIndices + which);
  const int64_t pitch = has_counts ? shape_of(indices)[1] : entries;
  Shape value_shape = which == 2 ? problem.leaf : Shape{};
  const int64_t width = count_of(value_shape);
  value_shape.insert(value_shape.begin(), pitch);
  if (shape_of(indices) != Shape{std::ssize(shape), pitch} || shape_of(call.output(which)) != value_shape)
    return "a wrong shape; ";

  const Values coordinates = call.values(kFirstIndices + which);
  const Values sparse = call.values(which);
  values.assign(touched.size() * width, 0);
  int64_t entry = 0;
  for (int64_t cell = 0; cell < std::ssize(touched); ++cell) {
    if (!touched[cell]) continue;
    int64_t rest = cell;
    for (int64_t axis = std::ssize(shape) - 1; axis >= 0; rest /= shape[axis--]) {
      if (coordinates[axis * pitch + entry] != static_cast<double>(rest % shape[axis] + forest.variant.base))
        return "a wrong index in entry " + std::to_string(entry) + "; ";
    }
    std::copy_n(sparse.begin() + entry++ * width, width, values.begin() + cell * width);
  }
  return "";
}

}  // namespace

std::string sparse_mismatch(const Forest& forest, const Call& call, uint32_t dense) {
  std::string report;
  for (int which = 0; which < kFirstIndices; ++which) {
    const bool is_sparse = which < 3 && (dense >> which & 1) == 0;
    const bool is_expected = which < 3 || forest.problem.has_linear();
    if ((call.output(which) != nullptr) != is_expected ||
        (which < 3 && (call.output(kFirstIndices + which) != nullptr) != is_sparse)) {
      return "the wrong outputs exist";
    }
    if (!is_expected) continue;
    Values values = is_sparse ? Values() : call.values(which);
    std::string fault = is_sparse ? densify(forest, call, which, values) : "";
    if (fault.empty())
      fault = forest.answer.gradients.at(which).mismatch(values, call.output(which)->dl_tensor.dtype);
    if (!fault.empty()) report += "gradient " + std::to_string(which) + ": " + fault;
  }
  return report;
}

}  // namespace sorus::test::hinge
