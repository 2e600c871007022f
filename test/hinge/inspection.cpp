// leaves, margins, paths and leaf_counts, against walks taken from the definition.
#include <algorithm>
#include <cmath>

#include "hinge/forest.hpp"
#include "support/test.hpp"
#include "support/thread_count.hpp"

namespace sorus::test::hinge {
namespace {

struct Findings {
  Values leaves, margins, channels, paths, counts;
};

void add_walk(const Problem& problem, int base, int64_t sample, int64_t tree, int64_t position,
              Findings& found) {
  int64_t node = 0;
  int64_t leaf = 0;
  double nearest = 0;
  double nearest_channel = 0;
  for (int level = 0; level < problem.depth; ++level) {
    const auto channel = static_cast<int64_t>(problem.ordinals[tree * problem.nodes() + node]);
    if (channel < 0 || channel >= problem.channels) {
      found.paths.resize(found.paths.size() - level);
      found.paths.insert(found.paths.end(), problem.depth, base - 1);
      found.leaves.push_back(base - 1);
      found.channels.push_back(base - 1);
      found.margins.push_back(NAN);
      std::fill_n(&found.counts[tree * problem.leaves()], problem.leaves(), -1);
      return;
    }
    const double margin = problem.x[(sample * problem.channels + channel) * problem.positions() + position] -
                          problem.thresholds[tree * problem.nodes() + node];
    if (level == 0 || (std::isnan(margin) && !std::isnan(nearest)) || std::abs(margin) < std::abs(nearest)) {
      nearest = margin;
      nearest_channel = static_cast<double>(channel + base);
    }
    found.paths.push_back(static_cast<double>(channel + base));
    const int64_t bit = margin > 0 ? 1 : 0;
    leaf += bit << level;
    node = problem.fern ? node + 1 : 2 * node + 1 + bit;
  }
  found.leaves.push_back(static_cast<double>(leaf + base));
  found.margins.push_back(nearest);
  found.channels.push_back(nearest_channel);
  double& count = found.counts[tree * problem.leaves() + leaf];
  if (count >= 0) ++count;
}

Findings walk_all(const Problem& problem, int base) {
  Findings found;
  found.counts.resize(problem.trees * problem.leaves());
  for (int64_t sample = 0; sample < problem.batch; ++sample) {
    for (int64_t tree = 0; tree < problem.trees; ++tree) {
      for (int64_t at = 0; at < problem.positions(); ++at) add_walk(problem, base, sample, tree, at, found);
    }
  }
  return found;
}

// Runs all four operations. With `fault`, each must report it: at once, and when deferred.
void check_all(const Forest& forest, const Failure* fault = nullptr) {
  const Problem& problem = forest.problem;
  const Findings expected = walk_all(problem, forest.variant.base);
  const auto output = [&](const Shape& shape, DLDataType type = kInt64) {
    return Array::poisoned(type, shape, forest.output_layout);
  };
  const auto run = [&](const std::string& name, std::initializer_list<SorusTensor*> outputs) {
    Call call(problem.kind() + "." + name, {forest.x, forest.thresholds, forest.ordinals}, outputs);
    call->flags = forest.variant.base == 1 ? SORUS_ONE_BASED : 0;
    if (fault == nullptr) {
      REQUIRE(call.run() == kOk);
      return;
    }
    CHECK(call.run() == *fault);
    const OwnedStatus status = create_status();
    call->status = status.get();
    REQUIRE(call.run() == kOk);
    CHECK(attempt(sorus_status_wait, status.get(), nullptr) == *fault);
  };
  Shape path_shape = problem.y_shape();
  path_shape.push_back(problem.depth);
  const Array leaves = output(problem.y_shape());
  const Array margins = output(problem.y_shape(), forest.x->dtype);
  const Array channels = output(problem.y_shape());
  const Array paths = output(path_shape);
  const Array counts = output({problem.trees, problem.leaves()});
  run("leaves", {leaves});
  run("margins", {margins, channels});
  run("paths", {paths});
  run("leaf_counts", {counts});
  CHECK(leaves.values() == expected.leaves);
  CHECK(channels.values() == expected.channels);
  CHECK(paths.values() == expected.paths);
  CHECK(counts.values() == expected.counts);
  Expected rounded(std::ssize(expected.margins), 1);
  for (int64_t i = 0; i < std::ssize(expected.margins); ++i) rounded.add(i, expected.margins[i]);
  CHECK(rounded.mismatch(margins.values(), margins->dtype) == "");
}

// The sizes must have no leaf axes.
void check_case(const Sizes& sizes, const Twists& twists = {}, int variants = 2 * std::ssize(kAllTypes)) {
  for (int n = 0; n < (settings.reduced ? 2 : variants); ++n) {
    const Variant variant = {.fern = n % 2 == 1,
                             .types = kAllTypes[n / 2],
                             .index = n % 3 == 0 ? kInt64 : kInt32,
                             .base = (n + 1) / 2 % 2,
                             .seed = static_cast<uint64_t>(n)};
    INFO(variant.name());
    check_all(Forest(sizes, twists, variant));
  }
}

}  // namespace

TEST_SUITE_BEGIN("inspection");

TEST_CASE("inspection: a worked example") {
  const Array x = Array::of(kFloat32, {2, 2}, {3, 0.5, 2, 3});
  const Array thresholds = Array::of(kFloat32, {1, 3}, {1, 0, 2});
  const Array ordinals = Array::of(kInt64, {1, 3}, {0, 1, 1});
  const auto result = [&](const std::string& name, int output = 0) {
    Call call("tree." + name, {x, thresholds, ordinals});
    REQUIRE(call.run() == kOk);
    return call.values(output);
  };
  CHECK(result("leaves") == Values{1, 3});
  CHECK(result("margins") == Values{-1.5, 1});
  CHECK(result("margins", 1) == Values{1, 0});
  CHECK(result("paths") == Values{0, 1, 0, 1});
  CHECK(result("leaf_counts") == Values{0, 1, 0, 1});
}

TEST_CASE("inspection: sizes") {
  check_case({1, 1, {}, 1, 1, {}});
  check_case({70, 9, {}, 5, 4, {}});
  check_case({3, 4, {5, 7}, 3, 3, {}});
  check_case({20, 700, {}, 2, 3, {}}, {}, 2);
  check_case({3, 5, {}, 2, 12, {}}, {}, 2);
}

TEST_CASE("inspection: nothing to walk") {
  check_case({0, 3, {}, 2, 2, {}}, {}, 2);
  check_case({2, 3, {0}, 2, 2, {}}, {}, 2);
  check_case({2, 3, {}, 0, 2, {}}, {}, 2);
}

TEST_CASE("inspection: ties and values that are not finite") {
  check_case({40, 4, {2}, 3, 4, {}}, {.data = Data::kTies});
  check_case({40, 4, {2}, 3, 4, {}}, {.data = Data::kNonFinite});
}

TEST_CASE("inspection: layouts") {
  for (const Layout layout : {kTransposed, kChannelsLast, kBackwards | kGaps, kPadded | kOffByOne}) {
    check_case({4, 5, {3, 6}, 3, 3, {}}, {.x = layout, .parameters = layout, .outputs = layout}, 4);
  }
  check_case({4, 5, {3}, 3, 3, {}}, {.x = kSameRows}, 2);
}

TEST_CASE("inspection: threads share samples or trees") {
  const ThreadCount threads(3);
  check_case({2000, 6, {}, 7, 5, {}}, {}, 2);
  check_case({100, 6, {}, 130, 5, {}}, {}, 2);
}

TEST_CASE("inspection: a bad ordinal spoils only the walks that reach it") {
  for (const int n : {0, 1, 2, 3}) {
    Forest forest({30, 4, {}, 3, 3, {}}, {}, {.fern = n % 2 == 1, .base = n / 2});
    const double bad = n % 3 == 0 ? 4 : -1;
    forest.problem.ordinals[forest.problem.nodes() + 1] = bad;
    forest.store_ordinals();
    const Failure fault{SORUS_ERROR_INDEX,
                        {n < 2 ? "ordinals[1, 1]" : "ordinals[2, 2]",
                         "found " + std::to_string(static_cast<int>(bad) + forest.variant.base)}};
    check_all(forest, &fault);
  }
}

TEST_CASE("inspection: a bad ordinal that no walk reaches is no error") {
  Forest forest({30, 4, {}, 1, 3, {}}, {.data = Data::kOneLeaf});
  forest.problem.ordinals[1] = 99;
  forest.store_ordinals();
  check_all(forest);
}

TEST_CASE("inspection: either output of margins can be left out") {
  const Forest forest({9, 4, {}, 3, 3, {}});
  const Findings expected = walk_all(forest.problem, 0);
  for (const int output : {0, 1}) {
    Call call("tree.margins", {forest.x, forest.thresholds, forest.ordinals});
    call->needs = 1U << output;
    REQUIRE(call.run() == kOk);
    CHECK(call.values(output) == (output == 0 ? expected.margins : expected.channels));
    CHECK(call.output(1 - output) == nullptr);
  }
}

TEST_CASE("inspection: arguments that make no forest are refused") {
  const Forest forest;
  for (const std::string name : {"leaves", "margins", "paths", "leaf_counts"}) {
    CHECK(Call("tree." + name, {forest.x, forest.thresholds, forest.thresholds}).run() ==
          Failure{SORUS_ERROR_TYPE, {name, "ordinals: expected"}});
    CHECK(Call("fern." + name, {forest.x, forest.weights, forest.ordinals}).run() ==
          Failure{SORUS_ERROR_VALUE, {name, "thresholds: expected"}});
  }
}

TEST_SUITE_END();

}  // namespace sorus::test::hinge
