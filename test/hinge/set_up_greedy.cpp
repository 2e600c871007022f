// init_greedy.
#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "hinge/forest.hpp"
#include "support/random.hpp"
#include "support/test.hpp"
#include "support/thread_count.hpp"

namespace sorus::test::hinge {
namespace {

// The parameters start as rubbish, which the call must not read.
struct Training {
  Training(const std::string& tree_or_fern, const Shape& x_shape, const Values& features,
           const Values& classes, const Shape& nodes, Layout layout = kCompact)
      : kind(tree_or_fern),
        x(Array::of(kFloat32, x_shape, features, layout)),
        thresholds(Array::poisoned(kFloat32, nodes, layout)),
        ordinals(Array::poisoned(kInt32, nodes, layout)),
        labels(Array::of(kInt64, without_channels(x_shape), classes, layout)) {}

  static Shape without_channels(Shape shape) {
    shape.erase(shape.begin() + 1);
    return shape;
  }

  [[nodiscard]] Outcome grow(int64_t seed = 0, uint32_t flags = 0) const {
    Call call(kind + ".init_greedy", {x, thresholds, ordinals, labels}, {thresholds, ordinals});
    call->flags = flags;
    return call.option("seed", integer(seed)).run();
  }

  [[nodiscard]] Values inspect(const std::string& name) const {
    Call call(kind + "." + name, {x, thresholds, ordinals});
    REQUIRE(call.run() == kOk);
    return call.values(0);
  }

  std::string kind;
  Array x, thresholds, ordinals, labels;
};

Values draw(int64_t count, int64_t limit, uint64_t seed) {
  Random random(seed);
  Values values(count);
  for (double& value : values) value = static_cast<double>(random.below(limit));
  return values;
}

// Of the rows that share a key, weighted by their number.
double impurity(const std::vector<int64_t>& keys, const Values& labels) {
  std::map<int64_t, std::map<double, double>> counts;
  for (size_t row = 0; row < keys.size(); ++row) ++counts[keys[row]][labels[row]];
  double total = 0;
  for (const auto& [key, classes] : counts) {
    const auto rows = static_cast<double>(std::ranges::count(keys, key));
    for (const auto& [label, count] : classes) total += count * (1 - count / rows);
  }
  return total;
}

}  // namespace

TEST_SUITE_BEGIN("set-up");

TEST_CASE("greedy: a node with nothing to split repeats its parent") {
  const Values column = {0, 1, 2, 3, 4, 5};
  const Values classes = {7, 7, 7, -1, 5, 5};
  const Training tree("tree", {6, 1}, column, classes, {1, 7});
  REQUIRE(tree.grow(0, SORUS_ONE_BASED) == kOk);
  CHECK(tree.thresholds.values() == Values{2.5, 2.5, 3.5, 2.5, 2.5, 3.5, 3.5});
  CHECK(tree.ordinals.values() == Values(7, 1));
  const Training fern("fern", {6, 1}, column, classes, {1, 4});
  REQUIRE(fern.grow() == kOk);
  CHECK(fern.thresholds.values() == Values{2.5, 3.5, 3.5, 3.5});
}

TEST_CASE("greedy: each level of a fern is the best cut of all its groups") {
  const Values column = draw(60, 40, 1);
  const Values classes = draw(60, 4, 2);
  const Training fern("fern", {60, 1}, column, classes, {1, 4});
  REQUIRE(fern.grow() == kOk);
  std::vector<int64_t> keys(60);
  const auto cut_at = [&](double threshold) {
    std::vector<int64_t> cut = keys;
    for (size_t row = 0; row < cut.size(); ++row) cut[row] = 2 * cut[row] + (column[row] > threshold ? 1 : 0);
    return cut;
  };
  for (const double threshold : fern.thresholds.values()) {
    double least = INFINITY;
    for (const double value : column) least = std::min(least, impurity(cut_at(value), classes));
    keys = cut_at(threshold);
    CHECK(impurity(keys, classes) == doctest::Approx(least));
  }
}

TEST_CASE("greedy: a deep tree separates its classes, in images of any layout") {
  const Values features = draw(int64_t{2} * 4 * 6, 1 << 20, 3);
  const Values classes = draw(12, 3, 4);
  for (const Layout layout : {kCompact, kChannelsLast | kGaps}) {
    const Training tree("tree", {2, 4, 2, 3}, features, classes, {1, 2047}, layout);
    REQUIRE(tree.grow() == kOk);
    const Values leaves = tree.inspect("leaves");
    CHECK(impurity({leaves.begin(), leaves.end()}, classes) == 0);
    CHECK(std::ranges::count(tree.inspect("margins"), 0) == 0);
    Call check("tree.check_thresholds", {tree.thresholds, tree.ordinals});
    REQUIRE(check.run() == kOk);
    CHECK(check.values(0) == Values{1});
  }
}

TEST_CASE("greedy: the seed alone decides the forest") {
  const Values features = draw(int64_t{1500} * 9, 100, 5);
  const Values classes = draw(1500, 3, 6);
  for (const std::string kind : {"tree", "fern"}) {
    const Training training(kind, {1500, 9}, features, classes, {5, 7});
    const auto grown = [&](int64_t seed, int thread_count) {
      const ThreadCount threads(thread_count);
      REQUIRE(training.grow(seed) == kOk);
      return std::pair(training.thresholds.values(), training.ordinals.values());
    };
    const auto first = grown(1, 1);
    CHECK((grown(2, 1) != first));
    CHECK((grown(1, 4) == first));
    std::set<Values> trees;
    for (auto root = first.first.begin(); root != first.first.end(); root += 7) trees.emplace(root, root + 7);
    CHECK(trees.size() == 5);
  }
}

TEST_CASE("greedy: one tiny gap in one channel of one row in thousands is found") {
  constexpr int64_t kRows = 4000;
  Values features(kRows * 9);
  Values classes(kRows);
  features[1234 * 9 + 6] = 0x1p-40;
  classes[1234] = 1;
  const Training tree("tree", {kRows, 9}, features, classes, {6, 1});
  REQUIRE(tree.grow() == kOk);
  CHECK(tree.ordinals.values() == Values(6, 6));
  CHECK(tree.thresholds.values() == Values(6, 0x1p-41));
}

TEST_CASE("greedy: thresholds are finite whatever the data") {
  const Training tree("tree", {6, 1}, {NAN, -HUGE_VAL, 1, 2, 4, INFINITY}, {0, 0, 1, 1, 1, 2}, {1, 3});
  REQUIRE(tree.grow() == kOk);
  CHECK(tree.thresholds.values() == Values{1.5, 1.5, 3});
}

TEST_CASE("greedy: a refused call changes nothing") {
  const auto check_refused = [](const Training& training, const Failure& failure) {
    CHECK(training.grow() == failure);
    CHECK(training.thresholds.untouched());
    CHECK(training.ordinals.untouched());
  };
  check_refused({"tree", {2, 1}, {0, 1}, {3, 3}, {2, 3}},
                {SORUS_ERROR_VALUE, {"labels", "classes, found 1"}});
  check_refused({"tree", {0, 1}, {}, {}, {2, 3}}, {SORUS_ERROR_VALUE, {"labels", "classes, found 0"}});
  check_refused({"fern", {2, 1}, {1, 1}, {0, 1}, {2, 3}, kGaps},
                {SORUS_ERROR_VALUE, {"x: expected a channel"}});
  Training training("tree", {2, 1}, {0, 1}, {0, 1}, {2, 3});
  training.labels = Array::of(kFloat32, {2}, {0, 1});
  check_refused(training, {SORUS_ERROR_TYPE, {"labels: expected int32 or int64"}});
  training.labels = Array::of(kInt32, {3}, {0, 1, 1});
  check_refused(training, {SORUS_ERROR_VALUE, {"labels: expected shape [2]"}});
}

TEST_SUITE_END();

}  // namespace sorus::test::hinge
