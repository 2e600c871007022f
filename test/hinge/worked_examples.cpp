// Results that can be checked on paper. They pin the conventions, which the oracle could share a fault in.
#include <cmath>

#include "hinge/problem.hpp"
#include "support/test.hpp"

namespace sorus::test::hinge {
namespace {

struct Forest {
  std::string kind;
  Values thresholds;
  Values ordinals;
};

const Forest kTree{"tree", {1, 0, 2}, {0, 1, 1}};
const Forest kFern{"fern", {1, 2}, {0, 1}};

struct Results {
  Values y;
  Values dx;
  Values dthresholds;
  Values dweights;
};

// One sample through `trees` copies of a model of depth 2, with new tensors for the outputs.
Results run(const Forest& forest, const Values& sample, Types types = kAllTypes[0], int64_t trees = 1) {
  const auto copies = [&](DLDataType type, const Values& row) {
    Values rows;
    for (int64_t i = 0; i < trees * std::ssize(row); ++i) rows.push_back(row[i % row.size()]);
    return Array::of(type, {trees, std::ssize(row)}, rows);
  };
  const Array x = Array::of(types.data, {1, 2}, sample);
  const Array thresholds = copies(types.parameters, forest.thresholds);
  const Array ordinals = copies(kInt32, forest.ordinals);
  const Array weights = copies(types.parameters, {10, 20, 30, 40});
  const Array grad = Array::of(types.data, {1, trees}, Values(trees, 1));

  Call forward(forest.kind + ".forward", {x, thresholds, ordinals, weights});
  Call backward(forest.kind + ".backward", {x, thresholds, ordinals, weights, grad});
  REQUIRE(forward.run() == kOk);
  REQUIRE(backward.run() == kOk);
  CHECK(name_of(forward.output(0)->dl_tensor.dtype) == name_of(types.data));
  CHECK(name_of(backward.output(0)->dl_tensor.dtype) == name_of(types.data));
  CHECK(name_of(backward.output(1)->dl_tensor.dtype) == name_of(types.parameters));
  CHECK(name_of(backward.output(2)->dl_tensor.dtype) == name_of(types.parameters));
  return {forward.values(0), backward.values(0), backward.values(1), backward.values(2)};
}

}  // namespace

TEST_SUITE_BEGIN("worked examples");

TEST_CASE("the root's decision is the lowest bit of the leaf") {
  for (const Types types : kAllTypes) {
    const Results tree = run(kTree, {3, 0.5}, types);
    CHECK(tree.y == Values{30});
    CHECK(tree.dx == Values{0, -20});
    CHECK(tree.dthresholds == Values{0, 0, 20});
    CHECK(tree.dweights == Values{0, 1.5, 0, 0});

    const Results fern = run(kFern, {3, 0.5}, types);
    CHECK(fern.y == Values{30});
    CHECK(fern.dthresholds == Values{0, 20});
  }
}

TEST_CASE("the shallower of two equal margins wins") {
  const Results results = run(kTree, {2, 3});
  CHECK(results.y == Values{40});
  CHECK(results.dx == Values{40, 0});
  CHECK(results.dthresholds == Values{-40, 0, 0});
}

TEST_CASE("a sample on a threshold gives zeros") {
  const Results results = run(kTree, {1, 5});
  CHECK(results.y == Values{0});
  CHECK(results.dx == Values{0, 0});
  CHECK(results.dthresholds == Values{0, 0, 0});
  CHECK(results.dweights == Values{0, 0, 0, 0});
}

TEST_CASE("trees that share a channel sum their gradients") {
  CHECK(run(kTree, {3, 0.5}, kAllTypes[0], 3).dx == Values{0, -60});
  CHECK(run(kFern, {3, 0.5}, kAllTypes[0], 3).dx == Values{0, -60});
}

TEST_CASE("a NaN margin at any level gives NaN and goes left") {
  const Results at_root = run(kTree, {NAN, 0.5});
  CHECK(std::isnan(at_root.y[0]));
  CHECK(std::isnan(at_root.dthresholds[0]));
  CHECK(std::isnan(at_root.dweights[2]));
  CHECK(at_root.dx[1] == 0);

  const Results below = run(kTree, {3, NAN});
  CHECK(std::isnan(below.y[0]));
  CHECK(std::isnan(below.dthresholds[2]));
  CHECK(std::isnan(below.dweights[1]));
  CHECK(below.dx[0] == 0);
}

TEST_CASE("16-bit gradients are summed in float32") {
  // Each sample adds 1.5 to one leaf; a float16 sum would stall at 4096 and a bfloat16 sum at 512.
  constexpr int64_t kSamples = 32768;
  for (const DLDataType type : {kFloat16, kBfloat16}) {
    const Array x = Array::of(type, {kSamples, 1}, Values(kSamples, 1.5));
    const Array thresholds = Array::of(type, {1, 1}, {0});
    const Array ordinals = Array::of(kInt64, {1, 1}, {0});
    const Array weights = Array::of(type, {1, 2}, {1, 1});
    const Array grad = Array::of(type, {kSamples, 1}, Values(kSamples, 1), kSameRows);
    Call call("tree.backward", {x, thresholds, ordinals, weights, grad});
    REQUIRE(call.run() == kOk);
    CHECK(call.values(1) == Values{-kSamples});
    CHECK(call.values(2) == Values{0, 1.5 * kSamples});
  }
}

TEST_CASE("float32 thresholds keep their precision beside 16-bit x") {
  const Results results = run({"fern", {1 + 0x1p-12, -8}, {0, 1}}, {1, 0}, {kBfloat16, kFloat32});
  CHECK(results.y == Values{30 * 0x1p-12});
}

TEST_SUITE_END();

}  // namespace sorus::test::hinge
