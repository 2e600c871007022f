// kNN against all pairs: every index and every bit of every distance.
#include <algorithm>

#include "points/oracle.hpp"
#include "support/test.hpp"

namespace sorus::test::points {
namespace {

enum class Spread : uint8_t {
  kUniform,
  kClustered,
  kPlanar,
  kLattice,
  kRepeated,
  kFarOff,
  kScales,
  kNonFinite
};
constexpr Spread kSpreads[] = {Spread::kUniform,  Spread::kClustered, Spread::kPlanar, Spread::kLattice,
                               Spread::kRepeated, Spread::kFarOff,    Spread::kScales, Spread::kNonFinite};

Values draw_cloud(Random& random, const Shape& shape, Spread spread, DLDataType type) {
  Values positions = draw(random, kFloat64, count_of(shape));
  const int range = type.bits == 64 ? 1023 : name_of(type) == "float16" ? 15 : 127;
  for (int64_t at = 0; at < count_of(shape); ++at) {
    const int64_t line = at / shape[2];
    const uint64_t of_point = Random(at % shape[2]).bits();
    const double centre = Random(of_point % 5 + 5 * line).signed_fraction(20);
    const double special[] = {std::nan(""), HUGE_VAL, -HUGE_VAL};
    double& value = positions[at];
    if (spread == Spread::kClustered && of_point % 11 > 0) value = centre + value * 1e-3;
    if (spread == Spread::kPlanar && line % shape[1] == 1) value = 0.5;
    if (spread == Spread::kLattice) value = std::floor(4 * value);
    if (spread == Spread::kRepeated && of_point % 11 > 0) value = centre;
    if (spread == Spread::kFarOff) value += 10000;
    if (spread == Spread::kScales)
      value = std::ldexp(value, static_cast<int>(of_point % (2UL * range)) + 1 - range);
    if (spread == Spread::kNonFinite && random.below(8) == 0) value = special[random.below(3)];
  }
  return decode(type, encode(type, positions));
}

struct Case {
  Shape shape;
  int64_t k;
  int64_t queries = -1;
  Values lengths = {};
  Spread spread = Spread::kUniform;
};

void run_trial(const Case& given, DLDataType type, Layout layout, int base) {
  INFO(doctest::toString(given.shape), ", k ", given.k, ", ", given.queries, " queries, spread ",
       static_cast<int>(given.spread), ", ", name_of(type));
  Random random(given.shape[2] + given.k);
  const Shape query_shape = {given.shape[0], given.shape[1], std::max<int64_t>(given.queries, 0)};
  const Search search = {given.shape,   draw_cloud(random, given.shape, given.spread, type), given.k,
                         given.queries, draw_cloud(random, query_shape, given.spread, type), given.lengths};
  const Array positions = Array::of(type, search.shape, search.positions, layout);
  const Array queries = Array::of(type, query_shape, search.queries, layout);
  const Array lengths = Array::of(base == 0 ? kInt32 : kInt64, {std::ssize(given.lengths)}, given.lengths);
  const Array neighbors = Array::poisoned(kInt32, search.result_shape(), layout);
  const Array distances =
      Array::poisoned(type.bits == 64 ? kFloat64 : kFloat32, search.result_shape(), layout);
  const SorusTensor* const any_queries = given.queries < 0 ? nullptr : &queries.tensor();
  Call call = given.lengths.empty()
                  ? Call("points.knn", {positions, any_queries}, {neighbors, distances})
                  : Call("points.knn_ragged", {positions, any_queries, lengths}, {neighbors, distances});
  call.option("k", integer(given.k))->flags = base == 1 ? SORUS_ONE_BASED : 0;
  REQUIRE(call.run() == kOk);
  constexpr int64_t kMostPairs = 1'500'000;
  const int64_t step = 1 + given.shape[0] * given.shape[2] * search.result_shape()[2] / kMostPairs;
  CHECK(nearest_mismatch(search, type.bits == 64, {distances.values(), plus(neighbors.values(), -base)},
                         step) == "");
}

void run_case(const Case& given) {
  run_trial(given, kFloat32, kCompact, 0);
  const int64_t turn = given.shape[2] + given.k + static_cast<int>(given.spread);
  run_trial(given, kRealTypes[1 + turn % 3], turn % 2 == 0 ? kChannelsLast : kBackwards | kGaps, 1);
}

}  // namespace

TEST_SUITE_BEGIN("knn");

TEST_CASE("knn: clouds on each side of a leaf, a sort and a level") {
  for (const int64_t points : {1, 2, 31, 32, 33, 64, 65, 512, 513, 1024, 1025, 4096}) {
    run_case({{2, 3, points}, 9});
    run_case({{2, 3, points}, 5, 70});
  }
  run_case({{1, 3, 8193}, 8});
  if (!settings.reduced) run_case({{2, 3, 33000}, 8});
  run_case({{300, 3, 7}, 3});
}

TEST_CASE("knn: any spread of points") {
  for (const Spread spread : kSpreads) {
    run_case({.shape = {2, 3, 1500}, .k = 10, .spread = spread});
    run_case({.shape = {1, 3, 1500}, .k = 7, .queries = 600, .spread = spread});
    run_case({.shape = {2, 4, 40}, .k = 50, .spread = spread});
    run_trial({.shape = {1, 3, 1100}, .k = 6, .spread = spread}, kFloat64, kCompact, 0);
  }
}

TEST_CASE("knn: any k") {
  for (const int64_t k : {0, 1, 2, 3, 30, 64, 89, 90, 101}) run_case({{1, 3, 600}, k});
  run_case({{1, 3, 1100}, 1025, 40});
  run_case({{1, 2, 200}, 1025});
  run_case({{1, 3, 3000}, 1, 3});
}

TEST_CASE("knn: any number of axes") {
  for (const int64_t axes : {1, 2, 4, 20}) {
    run_case({{2, axes, 700}, 6});
    run_case({.shape = {1, axes, 700}, .k = 6, .queries = 90, .spread = Spread::kLattice});
  }
}

TEST_CASE("knn: ragged and empty clouds") {
  for (const int64_t queries : {-1, 45}) {
    run_case({{5, 3, 1200}, 8, queries, {1200, 0, 5, 1025, 33}});
    run_case({{3, 3, 20}, 8, queries, {7, 20, 1}, Spread::kNonFinite});
    run_case({{2, 3, 0}, 3, queries});
    run_case({{0, 3, 5}, 3, queries});
  }
  run_case({{2, 3, 900}, 3, 0});
}

TEST_CASE("knn: either result alone") {
  const Array positions = Array::of(kFloat32, {1, 1, 3}, {0, 1, 3});
  const Values expected[] = {{0, 1, 2, 1, 0, 1}, {0, 0, 0, 1, 1, 4}};
  for (const int output : {0, 1}) {
    Call call("points.knn", {positions});
    call.option("k", integer(2))->needs = 1U << output;
    REQUIRE(call.run() == kOk);
    CHECK(call.values(output) == expected[output]);
    CHECK(call.output(1 - output) == nullptr);
  }
}

TEST_CASE("knn: a length out of range is an error, or an empty cloud if deferred") {
  const OwnedStatus status = create_status();
  const Array positions = Array::of(kFloat32, {2, 1, 2}, {0, 1, 2, 3});
  for (const double bad : {3.0, -1.0, 0x1p32}) {
    const Array lengths = Array::of(kInt64, {2}, {2, bad});
    const Failure failure = {SORUS_ERROR_INDEX, {"lengths", "found " + std::to_string(std::llround(bad))}};
    Call call("points.knn_ragged", {positions, nullptr, lengths});
    CHECK(call.run() == failure);
    call->status = status.get();
    REQUIRE(call.run() == kOk);
    CHECK(attempt(sorus_status_wait, status.get(), nullptr) == failure);
    CHECK(call.values(0) == Values{0, 1, -1, -1});
  }
}

TEST_SUITE_END();

}  // namespace sorus::test::points
