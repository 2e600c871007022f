// What is particular to sparse gradients. The case table checks their values.
#include <algorithm>

#include "hinge/sparse_result.hpp"
#include "support/test.hpp"

namespace sorus::test::hinge {

TEST_SUITE_BEGIN("sparse gradients");

TEST_CASE("buffers at their bounds take the entries and a count") {
  for (const Layout layout : {kCompact, kTransposed | kGaps}) {
    const Forest forest({9, 40, {2}, 5, 6, {3}}, {}, {.base = 1});
    SorusShape shapes[kCounts + 1];
    REQUIRE(forest.sparse_backward().infer(shapes) == kOk);
    std::vector<Array> buffers;
    for (const int i : {0, 1, 2, kFirstIndices, kFirstIndices + 1, kFirstIndices + 2}) {
      Shape shape(shapes[i].shape, shapes[i].shape + shapes[i].ndim);
      CHECK(shape.at(shapes[i].dynamic_axis) == 90);  // the walks
      shape[shapes[i].dynamic_axis] += 3;
      buffers.push_back(Array::poisoned(shapes[i].dtype, shape, layout));
    }
    const Array counts = Array::poisoned(kInt64, {3});
    const OwnedStatus status = create_status();
    Call call = forest.sparse_backward(
        {buffers[0], buffers[1], buffers[2], nullptr, nullptr, buffers[3], buffers[4], buffers[5], counts});
    call->flags = SORUS_ONE_BASED;
    call->status = status.get();
    REQUIRE(call.run() == kOk);
    REQUIRE(attempt(sorus_status_wait, status.get(), nullptr) == kOk);
    CHECK(sparse_mismatch(forest, call) == "");
    for (const Array& buffer : buffers) CHECK(std::abs(buffer.values().back()) > 1e9);
  }
}

TEST_CASE("buffers are refused without a count, and values without indices") {
  const Forest forest;
  const Array values = Array::poisoned(kFloat32, {15});
  CHECK(forest.sparse_backward({values}).run() == Failure{SORUS_ERROR_VALUE, {"counts"}});
  CHECK(values.untouched());
  for (const uint32_t needs : {1U, 1U << kFirstIndices}) {
    Call call = forest.sparse_backward();
    call->needs = needs;
    CHECK(call.run() == Failure{SORUS_ERROR_VALUE, {"x_indices"}});
  }
}

TEST_CASE("column-major callers get the coordinates last axis first") {
  const Forest forest({9, 4, {2}, 5, 3, {}});
  Call plain = forest.sparse_backward();
  Call reversed = forest.sparse_backward();
  reversed->flags = SORUS_REVERSED_AXES;
  REQUIRE(plain.run() == kOk);
  REQUIRE(reversed.run() == kOk);
  const Values forwards = plain.values(kFirstIndices);
  const Values backwards = reversed.values(kFirstIndices);
  const int64_t entries = std::ssize(forwards) / 3;
  for (const int64_t axis : {0, 1, 2})
    CHECK(std::equal(&forwards[axis * entries], &forwards[axis * entries] + entries,
                     &backwards[(2 - axis) * entries]));
}

TEST_CASE("cells are told apart past 2^32") {
  // With no stride, x has 2^41 elements and takes no room. Each stump reads a channel of its own.
  constexpr int64_t kChannels = (int64_t{1} << 32) - 1;
  constexpr int64_t kBatch = 512;
  const Array one = Array::of(kFloat32, {1}, {1});
  const View x(one->data, kFloat32, {kBatch, kChannels}, {0, 0});
  x->byte_offset = one->byte_offset;
  const Array thresholds = Array::of(kFloat32, {2, 1}, {0, 0});
  const Array ordinals = Array::of(kInt64, {2, 1}, {kChannels - 1, 5});
  const Array weights = Array::of(kFloat32, {2, 2}, {0, 3, 0, 4});
  const Array grad = Array::of(kFloat32, {kBatch, 2}, Values(2 * kBatch, 1));
  Call call("tree.sparse_backward", {x, thresholds, ordinals, weights, grad});
  REQUIRE(call.run() == kOk);
  const Values indices = call.values(kFirstIndices);
  REQUIRE(indices.size() == 4 * kBatch);
  CHECK(indices[2 * kBatch - 1] == kBatch - 1);
  CHECK(Values(indices.end() - 2, indices.end()) == Values{5, kChannels - 1});
  CHECK(call.values(0).back() == 3);
}

TEST_CASE("too many walks are refused at once") {
  const Forest forest({1, 1, {}, 2, 1, {}});
  const View x(forest.x->data, kFloat32, {1, 1, int64_t{1} << 30}, {0, 0, 0});
  const View grad(forest.x->data, kFloat32, {1, 2, int64_t{1} << 30}, {0, 0, 0});
  const Failure refusal{SORUS_ERROR_VALUE, {"x:", "2^31 walks"}};
  CHECK(Call("tree.sparse_backward", {x, forest.thresholds, forest.ordinals, forest.weights, grad}).run() ==
        refusal);
  CHECK(Call("tree.backward", {x, forest.thresholds, forest.ordinals, forest.weights, grad})
            .option("deterministic", integer(1))
            .run() == refusal);
}

TEST_SUITE_END();

}  // namespace sorus::test::hinge
