// check_thresholds, fix_thresholds and init_medians.
#include <algorithm>
#include <cmath>

#include "hinge/forest.hpp"
#include "support/test.hpp"
#include "support/thread_count.hpp"

namespace sorus::test::hinge {
namespace {

constexpr DLDataType kBool{kDLBool, 8, 1};

Values result_of(const std::string& name, std::initializer_list<const SorusTensor*> inputs, int output = 0) {
  Call call(name, inputs);
  REQUIRE(call.run() == kOk);
  return call.values(output);
}

// Of one tree or fern, on a single channel. Its thresholds start at 100.
Values medians(const std::string& kind, int64_t nodes, const Values& column, DLDataType type = kFloat32) {
  const Array x = Array::of(type, {std::ssize(column), 1}, column);
  const Array thresholds = Array::of(type, {1, nodes}, Values(nodes, 100));
  const Array ordinals = Array::of(kInt32, {1, nodes}, Values(nodes, 0));
  return result_of(kind + ".init_medians", {x, thresholds, ordinals});
}

}  // namespace

TEST_SUITE_BEGIN("set-up");

TEST_CASE("thresholds are checked and fixed from the root down") {
  // Tree 0 has an offender of each kind; 1 has only equalities; in 2 the channels differ; 3 has NaNs.
  const Values before = {0, 5, -5, -3, 7, 0, 9, /**/ 2,   2, 2, 2,   2, 2, 2,  //
                         0, 5, -5, 9,  9, 9, 9, /**/ NAN, 5, 5, NAN, 6, 4, 6};
  const Values after = {0, -1, 1,  -3, -0.5, 0, 9, /**/ 2, 2, 2, 2, 2, 2, 2,  //
                        0, 5,  -5, 9,  9,    9, 9, /**/ 0, 5, 5, 4, 6, 4, 6};
  const Array ordinals = Array::of(kInt64, {4, 7}, {0, 0, 0, 0, 0, 0, 0, /**/ 3, 3, 3, 3, 3, 3, 3,  //
                                                    0, 1, 1, 2, 2, 2, 2, /**/ 0, 1, 1, 1, 1, 1, 1});
  for (const DLDataType type : {kFloat32, kFloat64, kFloat16, kBfloat16}) {
    for (const Layout layout : {kCompact, kTransposed | kGaps}) {
      const Array thresholds = Array::of(type, {4, 7}, before, layout);
      const Array changed = Array::poisoned(kBool, {4}, layout);
      CHECK(result_of("tree.check_thresholds", {thresholds, ordinals}) == Values{0, 1, 1, 0});
      CHECK(result_of("tree.fix_thresholds", {thresholds, ordinals}) == after);
      CHECK(result_of("fern.check_thresholds", {thresholds, ordinals}) == Values(4, 1));
      CHECK(result_of("fern.fix_thresholds", {thresholds, ordinals}, 1) == Values(4, 0));
      CHECK(thresholds.untouched());
      REQUIRE(Call("tree.fix_thresholds", {thresholds, ordinals}, {thresholds, changed}).run() == kOk);
      CHECK(thresholds.values() == after);
      CHECK(changed.values() == Values{1, 0, 0, 1});
    }
  }
}

TEST_CASE("a fixed forest is consistent in its own type") {
  const ThreadCount threads(3);
  for (const Types& types : kAllTypes) {
    const Forest forest({5, 2, {}, 20, 9, {}}, {.data = Data::kNonFinite}, {.types = types});
    const Array fixed = Array::poisoned(types.parameters, forest.problem.node_shape());
    CHECK(result_of("tree.check_thresholds", {forest.thresholds, forest.ordinals}) == Values(20, 0));
    REQUIRE(Call("tree.fix_thresholds", {forest.thresholds, forest.ordinals}, {fixed}).run() == kOk);
    CHECK(result_of("tree.check_thresholds", {fixed, forest.ordinals}) == Values(20, 1));
  }
}

TEST_CASE("a median lies midway between two distinct values") {
  const Values eight = {5, 2, 7, 0, 3, 6, 1, 4};
  CHECK(medians("tree", 3, eight) == Values{3.5, 1.5, 5.5});
  CHECK(medians("fern", 3, eight) == Values{3.5, 3.5, 3.5});
  CHECK(medians("tree", 1, {0, 1, 2}) == Values{1.5});
  CHECK(medians("tree", 1, {0, 0, 0, 0, 4}) == Values{2});
  CHECK(medians("tree", 1, {0, 0, 4, 4, 4, 4, 6}) == Values{2});
  CHECK(medians("tree", 1, {NAN, 1, INFINITY, 3, INFINITY, -HUGE_VAL}) == Values{2});
  CHECK(medians("tree", 1, {0x1p1023, 0x1.8p1023}, kFloat64) == Values{0x1.4p1023});
}

TEST_CASE("a median still splits neighbours that have no value between them") {
  CHECK(medians("tree", 1, {129, 130}, kBfloat16) == Values{129});
  CHECK(medians("tree", 1, {130, 131}, kBfloat16) == Values{130});
}

TEST_CASE("a node without two distinct values keeps its threshold") {
  CHECK(medians("tree", 7, {1, 1, 2, 4}) == Values{1.5, 100, 3, 100, 100, 100, 100});
  CHECK(medians("tree", 1, {NAN}) == Values{100});
  CHECK(medians("fern", 2, {3, 3}) == Values{100, 100});
  CHECK(medians("tree", 3, {}) == Values(3, 100));
}

TEST_CASE("medians send as many samples to each leaf, with any number of threads") {
  for (const Layout layout : {kCompact, kChannelsLast | kBackwards}) {
    const Forest forest({4, 5, {8, 4}, 6, 4, {}}, {.x = layout, .parameters = layout},
                        {.types = kAllTypes[2]});
    const auto with_threads = [&](int count) {
      const ThreadCount threads(count);
      return result_of("tree.init_medians", {forest.x, forest.thresholds, forest.ordinals});
    };
    const Values expected = with_threads(1);
    CHECK(with_threads(4) == expected);
    forest.thresholds.tensor().flags = 0;  // writable
    REQUIRE(Call("tree.init_medians", {forest.x, forest.thresholds, forest.ordinals}, {forest.thresholds})
                .run() == kOk);
    CHECK(forest.thresholds.values() == expected);
    CHECK(result_of("tree.leaf_counts", {forest.x, forest.thresholds, forest.ordinals}) == Values(96, 8));
    CHECK(result_of("tree.check_thresholds", {forest.thresholds, forest.ordinals}) == Values(6, 1));
  }
}

TEST_CASE("a fern's medians are those of the whole channels") {
  const Forest forest({10, 5, {}, 6, 4, {}}, {}, {.fern = true, .types = kAllTypes[3], .base = 1});
  Call call("fern.init_medians", {forest.x, forest.thresholds, forest.ordinals});
  call->flags = SORUS_ONE_BASED;
  REQUIRE(call.run() == kOk);
  Values expected;
  for (const double ordinal : forest.problem.ordinals) {
    Values column;
    for (auto at = static_cast<size_t>(ordinal); at < 50; at += 5) column.push_back(forest.problem.x[at]);
    std::ranges::sort(column);
    expected.push_back((column[4] + column[5]) / 2);
  }
  CHECK(call.values(0) == expected);
}

TEST_CASE("medians that meet a bad ordinal change nothing") {
  for (const int n : {0, 1, 2, 3}) {
    Forest forest({40, 4, {}, 3, 2, {}}, {.parameters = n < 2 ? kCompact : kGaps}, {.fern = n % 2 == 1});
    forest.problem.ordinals[2 * forest.problem.nodes() + 1] = 4;
    forest.store_ordinals();
    forest.thresholds.tensor().flags = 0;  // writable
    Call call(forest.problem.kind() + ".init_medians", {forest.x, forest.thresholds, forest.ordinals},
              {forest.thresholds});
    CHECK(call.run() == Failure{SORUS_ERROR_INDEX, {"init_medians: ordinals[2, 1]", "0 to 3, found 4"}});
    CHECK(forest.thresholds.untouched());
  }
}

TEST_CASE("thresholds that make no forest are refused") {
  const Forest forest;
  for (const std::string name : {"tree.check_thresholds", "tree.fix_thresholds"}) {
    CHECK(Call(name, {forest.ordinals, forest.ordinals}).run() == Failure{SORUS_ERROR_TYPE, {"thresholds"}});
    CHECK(Call(name, {forest.thresholds, forest.thresholds}).run() ==
          Failure{SORUS_ERROR_TYPE, {"ordinals"}});
    CHECK(Call(name, {forest.x, forest.ordinals}).run() == Failure{SORUS_ERROR_VALUE, {"2^depth - 1"}});
    CHECK(Call(name, {forest.thresholds, Array::of(kInt64, {1, 3}, {0, 0, 0})}).run() ==
          Failure{SORUS_ERROR_VALUE, {"ordinals", "[3, 3]"}});
  }
}

TEST_SUITE_END();

}  // namespace sorus::test::hinge
