// Small cases whose answers were worked out apart from the oracles.
#include "points/oracle.hpp"
#include "support/test.hpp"

namespace sorus::test::points {
namespace {

Array line_of(const Values& values, DLDataType type = kFloat32) {
  return Array::of(type, {1, 1, std::ssize(values)}, values);
}

// On a line. Without a query, each point is one.
Chosen nearest(const Values& points, int64_t k, const Values& query = {}, DLDataType type = kFloat32) {
  const Array positions = line_of(points, type);
  const Array queries = line_of(query, type);
  Call call("points.knn", {positions, query.empty() ? nullptr : &queries.tensor()});
  REQUIRE(call.option("k", integer(k)).run() == kOk);
  return {call.values(1), call.values(0)};
}

// A neighbour's weight is 2 * (its position - the centre's) + 1.
struct ThreePoints {
  Array features = line_of({1, 2, 4});
  Array positions = line_of({0, 1, 3});
  Array theta = line_of({2});
  Array bias = Array::of(kFloat32, {1, 1}, {1});

  // The centres, and then the second neighbours.
  [[nodiscard]] Values forward(const std::string& name, const Values& table = {0, 1, 2, 1, 0, 1}) const {
    const Array neighbors = Array::of(kInt32, {1, std::ssize(table) / 3, 3}, table);
    Call call(name, {features, positions, neighbors, theta, bias});
    REQUIRE(call.run() == kOk);
    return call.values(0);
  }
};

}  // namespace

TEST_SUITE_BEGIN("worked examples");

TEST_CASE("equal distances are ordered by index") {
  CHECK(nearest({1, -1, 1, 5}, 2, {0}).points == Values{0, 1});
}

TEST_CASE("of coincident points, each is its own first neighbour") {
  CHECK(nearest({7, 7, 7, 7}, 2).points == Values{0, 1, 2, 3, 1, 0, 0, 0});
}

TEST_CASE("distances are exact far from the origin") {
  const Chosen found = nearest({10000, 10000.5, 10000.25}, 3, {10000});
  CHECK(found.points == Values{0, 2, 1});
  CHECK(found.values == Values{0, 0.0625, 0.25});
}

TEST_CASE("missing neighbours are -1 at infinity") {
  const Chosen found = nearest({0, 2}, 3, {0});
  CHECK(found.points == Values{0, 1, -1});
  CHECK(found.values == Values{0, 4, INFINITY});
  CHECK(nearest({}, 2, {0}).points == Values{-1, -1});
}

TEST_CASE("no distance is too large") {
  CHECK(nearest({0, 1e6, 3e6}, 3, {0}).points == Values{0, 1, 2});
  CHECK(nearest({0, 600, 300}, 3, {0}, kFloat16).values == Values{0, 90000, 360000});
}

TEST_CASE("a NaN point ranks last") {
  const Chosen found = nearest({NAN, INFINITY, 1}, 4, {0});
  CHECK(found.points == Values{2, 1, 0, -1});
  CHECK(same(found.values, {1, INFINITY, NAN, INFINITY}));
}

TEST_CASE("a convolution of three points, and its gradients") {
  const ThreePoints three;
  CHECK(three.forward("points.flex_conv") == Values{7, 1, -2});
  const Array neighbors = Array::of(kInt32, {1, 2, 3}, {0, 1, 2, 1, 0, 1});
  const Array ones = line_of({1, 1, 1});
  Call call("points.flex_conv_backward",
            {three.features, three.positions, neighbors, three.theta, three.bias, ones});
  REQUIRE(call.run() == kOk);
  CHECK(call.output(3) == nullptr);
  call->needs = 0b1111;
  REQUIRE(call.run() == kOk);
  CHECK(call.values(0) == Values{0, 1, 1});
  CHECK(call.values(1) == Values{-3});
  CHECK(call.values(2) == Values{12});
  CHECK(call.values(3) == Values{-2, 6, -4});
}

TEST_CASE("a deconvolution of three points") {
  CHECK(ThreePoints().forward("points.flex_deconv") == Values{-1, -7, 4});
}

TEST_CASE("the centre is the first neighbour") {
  CHECK(ThreePoints().forward("points.flex_conv", {1, 1, 2, 0, 0, 1})[0] == 1);
}

TEST_CASE("a neighbour of -1 is skipped, and a repeated one counts twice") {
  CHECK(ThreePoints().forward("points.flex_conv", {0, -1, 2, 1, 0, -1, 1, 0, 1}) == Values{13, 0, -2});
}

TEST_CASE("pooling gives a tie to the first, and NaN to all") {
  const Array neighbors = Array::of(kInt32, {1, 3, 1}, {0, 1, 2});
  const auto pooled = [&](const Values& values) {
    const Array features = line_of(values);
    Call call("points.flex_pool", {features, neighbors});
    REQUIRE(call.run() == kOk);
    return Values{call.values(0)[0], call.values(1)[0]};
  };
  CHECK(pooled({-3, -3, -8}) == Values{-3, 0});
  CHECK(pooled({-INFINITY, -INFINITY, -INFINITY}) == Values{-INFINITY, 0});
  CHECK(same(pooled({1, NAN, 5}), {NAN, 1}));

  const Array winner = line_of({0}, kInt32);
  const Array grad = line_of({1});
  Call call("points.flex_pool_backward", {winner, grad});
  REQUIRE(call.option("n", integer(3)).run() == kOk);
  CHECK(call.values(0) == Values{1, 0, 0});
}

TEST_SUITE_END();

}  // namespace sorus::test::points
