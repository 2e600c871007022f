// Small sorts whose results are written out, and the same orders again at the lengths of other methods.
#include <limits>

#include "sort/trial.hpp"
#include "support/test.hpp"

namespace sorus::test::sort {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

Patterns reals(const Values& values, DLDataType type = kFloat32) {
  return unpack(type, encode(type, values));
}

Patterns order_of(DLDataType type, const Shape& shape, const Patterns& elements,
                  const Options& options = {}) {
  Trial trial(type, shape, elements, {.options = options});
  CHECK(trial.fault() == "");
  return trial.indices();
}

void check_order(const Values& values, const Options& options, const Patterns& expected) {
  for (const DLDataType type : {kFloat16, kBfloat16, kFloat32, kFloat64}) {
    const Patterns example = reals(values, type);
    CHECK(order_of(type, {std::ssize(values)}, example, options) == expected);
    for (const int64_t length : {32, 33, 128, 129, 4096, 4097, 40000}) {
      Patterns repeated(length);
      for (int64_t i = 0; i < length; ++i) repeated[i] = example[i % example.size()];
      CHECK(Trial(type, {length}, repeated, {.options = options}).fault() == "");
    }
  }
}

}  // namespace

TEST_SUITE_BEGIN("worked examples");

TEST_CASE("ties keep their order in both directions") {
  check_order({5, 7, 5, 7, 6}, {}, {0, 2, 4, 1, 3});
  check_order({5, 7, 5, 7, 6}, {.descending = true}, {1, 3, 4, 0, 2});
}

TEST_CASE("NaNs of either sign tie and are largest or else last") {
  const Values values{2, -kNan, -kInfinity, kNan, kInfinity, -1};
  check_order(values, {}, {2, 5, 0, 4, 1, 3});
  check_order(values, {.nan_last = true}, {2, 5, 0, 4, 1, 3});
  check_order(values, {.descending = true}, {1, 3, 4, 0, 5, 2});
  check_order(values, {.descending = true, .nan_last = true}, {4, 0, 5, 2, 1, 3});
}

TEST_CASE("the zeros tie unless they are signed") {
  const Values values{0.0, -0.0, 0.0, -0.0, -1};
  check_order(values, {}, {4, 0, 1, 2, 3});
  check_order(values, {.descending = true}, {0, 1, 2, 3, 4});
  check_order(values, {.signed_zeros = true}, {4, 1, 3, 0, 2});
  check_order(values, {.descending = true, .signed_zeros = true}, {0, 2, 1, 3, 4});
}

TEST_CASE("extremes of each type are told apart") {
  constexpr uint64_t kTop = uint64_t{1} << 63;
  constexpr uint64_t kPastDouble = uint64_t{1} << 53;
  CHECK(order_of(kInt8, {4}, {0, 0x80, 127, 0xff}, {.descending = true}) == Patterns{2, 0, 3, 1});
  CHECK(order_of(kInt64, {3}, {kPastDouble + 1, kPastDouble, kTop}) == Patterns{2, 1, 0});
  CHECK(order_of(kUint64, {3}, {kTop, 1, ~uint64_t{0}}) == Patterns{1, 0, 2});
  CHECK(order_of(kBool, {4}, {1, 0, 1, 0}) == Patterns{1, 3, 0, 2});
  CHECK(order_of(kFloat32, {3}, reals({1e-45, 0, -1e-45})) == Patterns{2, 1, 0});
}

TEST_CASE("indices count along the axis or through the array") {
  const Patterns matrix = reals({4, 1, 3, 2, 5, 3});
  CHECK(order_of(kFloat32, {2, 3}, matrix, {.axis = 0}) == Patterns{1, 0, 0, 0, 1, 1});
  // The same matrix as a column-major caller passes it.
  CHECK(order_of(kFloat32, {3, 2}, reals({4, 2, 1, 5, 3, 3}), {.flat_indices = true, .one_based = true}) ==
        Patterns{2, 1, 3, 4, 5, 6});
}

TEST_CASE("views are read through their strides and offsets") {
  Trial backwards(kFloat32, {4}, reals({7, 1, 9, 3}), {.x = kBackwards | kOffByOne});
  CHECK(backwards.fault() == "");
  CHECK(backwards.indices() == Patterns{1, 3, 0, 2});
}

TEST_CASE("a scalar has index 0 and empty arrays succeed") {
  CHECK(order_of(kFloat32, {}, reals({3})) == Patterns{0});
  CHECK(order_of(kFloat32, {}, reals({3}), {.axis = 0, .one_based = true}) == Patterns{1});
  for (const int64_t axis : {0, 1}) {
    const View empty(nullptr, kFloat32, {0, 3});
    Call call("sort", {empty});
    CHECK(call.option("axis", integer(axis)).run() == kOk);
    CHECK(shape_of(call.output(1)) == Shape{0, 3});
  }
}

TEST_CASE("a wrong result is noticed") {
  Trial trial(kFloat32, {3}, reals({1, 2, 1}));
  trial.call().option("descending", integer(1));
  CHECK(trial.fault() != "");
}

}  // namespace sorus::test::sort
