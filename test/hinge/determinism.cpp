// Deterministic gradients have the same bits on every run. The case table checks their values.
#include "hinge/forest.hpp"
#include "support/test.hpp"
#include "support/thread_count.hpp"

namespace sorus::test::hinge {
namespace {

void check_repeats(Call&& call) {
  INFO(call.name());
  call.option("deterministic", integer(1));
  std::vector<Values> first;
  for (int run = 0; run < (settings.reduced ? 3 : 100); ++run) {
    const ThreadCount threads(1 + run % 4);
    REQUIRE(call.run() == kOk);
    std::vector<Values> results(call.raw().output_count);
    for (int i = 0; i < call.raw().output_count; ++i)
      results[i] = call.output(i) != nullptr ? call.values(i) : Values();
    if (run == 0) first = results;
    const bool repeats = results == first;
    REQUIRE(repeats);
  }
}

}  // namespace

TEST_CASE("a hundred deterministic runs give the same bits") {
  const Sizes regimes[] = {
      {6301, 5, {}, 33, 4, {}}, {2, 6, {33, 35}, 15, 3, {6}}, {201, 400, {}, 301, 2, {3}}};
  for (Sizes sizes : regimes) {
    for (const int64_t outputs : {-1, 3}) {
      sizes.outputs = outputs;
      const Forest forest(sizes, {}, {.fern = sizes.channels == 6});
      check_repeats(forest.backward());
      check_repeats(std::move(forest.sparse_backward().option("dense_x", integer(outputs < 0))));
    }
  }
}

TEST_CASE("a batch that is taken in parts has the gradients of its items") {
  // Two items, each repeated along a new axis by a zero stride, until there are some 38 million walks.
  constexpr int64_t kRepeats = 150;
  constexpr int64_t kPositions = 1000;
  const Forest forest({2, 3, {kPositions}, 128, 3, {}, 2});
  const auto repeated = [&](const Array& items) {
    const int64_t rows = shape_of(items)[1];
    View view(items->data, kFloat32, {2, rows, kRepeats, kPositions}, {rows * kPositions, kPositions, 0, 1});
    view->byte_offset = items->byte_offset;
    return view;
  };
  const View x = repeated(forest.x);
  const View grad = repeated(forest.grad);
  Call call("tree.linear_backward",
            {x, forest.thresholds, forest.ordinals, forest.weights, grad, forest.linear});
  REQUIRE(call.option("deterministic", integer(1)).run() == kOk);
  const Values dx = call.values(0);
  for (int64_t repeat = 0; repeat < kRepeats; ++repeat) {
    Values slice(forest.problem.x.size());
    for (int64_t i = 0; i < std::ssize(slice); ++i)
      slice[i] = dx[(i / kPositions * kRepeats + repeat) * kPositions + i % kPositions];
    REQUIRE(forest.answer.gradients[0].mismatch(slice, kFloat32) == "");
  }
  for (int i = 1; i < 5; ++i) {
    Values mean = call.values(i);
    for (double& value : mean) value /= kRepeats;
    CHECK(forest.answer.gradients.at(i).mismatch(mean, kFloat32) == "");
  }
}

}  // namespace sorus::test::hinge
