// An output must be writable, and overlap neither itself nor another argument.
#include <algorithm>
#include <numeric>
#include <set>

#include "core/probe.hpp"
#include "support/random.hpp"

namespace sorus::test {
namespace {

const Failure kOverlap{SORUS_ERROR_VALUE, {"overlap"}};

class Buffer {
 public:
  Buffer() { std::iota(cells_.begin(), cells_.end(), 0); }

  View view(int64_t first, const Shape& shape, const Shape& strides = {}) {
    return {&cells_.at(first), kFloat64, shape, strides};
  }
  [[nodiscard]] Values front(int64_t count) const { return {cells_.begin(), cells_.begin() + count}; }

 private:
  Values cells_ = Values(256);
};

}  // namespace

TEST_SUITE_BEGIN("overlap");

TEST_CASE("a read-only output is refused") {
  const Array y = Array::poisoned(kFloat32, {2});
  y.tensor().flags = DLPACK_FLAG_BITMASK_READ_ONLY;
  CHECK(probe("affine", {floats({1, 2})}, {y}).run() == Failure{SORUS_ERROR_VALUE, {"y:", "read-only"}});
  CHECK(y.untouched());
}

TEST_CASE("an output that overlaps itself is refused") {
  Buffer buffer;
  const Array x = Array::of(kFloat64, {2, 3}, Values(6));
  for (const Shape& strides : {Shape{0, 1}, Shape{3, 0}, Shape{2, 1}, Shape{1, 1}, Shape{-2, 1}}) {
    CHECK(probe("affine", {x}, {buffer.view(8, {2, 3}, strides)}).run() == kOverlap);
  }
  CHECK(buffer.front(20) == Buffer().front(20));
  CHECK(probe("affine", {Array::of(kFloat64, {1, 3}, Values(3))}, {buffer.view(0, {1, 3}, {0, 1})}).run() ==
        kOk);
}

TEST_CASE("in place means the identical view of an input that allows it") {
  Buffer buffer;
  const View x = buffer.view(0, {2, 2}, {4, 2});
  REQUIRE(probe("affine", {x}, {buffer.view(0, {2, 2}, {4, 2})}).option("scale", real(10)).run() == kOk);
  CHECK(buffer.front(8) == Values{0, 1, 20, 3, 40, 5, 60, 7});
  CHECK(probe("affine", {buffer.view(0, {2, 2})}, {buffer.view(0, {2, 2}, {2, 1})}).run() == kOk);

  CHECK(probe("affine", {x}, {buffer.view(0, {2, 2}, {2, 4})}).run() == kOverlap);
  CHECK(probe("affine", {x}, {buffer.view(2, {2, 2}, {4, 2})}).run() == kOverlap);
  CHECK(probe("affine", {buffer.view(20, {2, 2}), x}, {x}).run() ==
        Failure{SORUS_ERROR_VALUE, {"overlaps shift"}});
}

TEST_CASE("tensors that touch or interleave are apart") {
  Buffer buffer;
  SUBCASE("neighbours") {
    REQUIRE(probe("affine", {buffer.view(0, {3})}, {buffer.view(3, {3})}).run() == kOk);
    CHECK(buffer.front(7) == Values{0, 1, 2, 0, 1, 2, 6});
    CHECK(probe("affine", {buffer.view(0, {3})}, {buffer.view(2, {3})}).run() == kOverlap);
    CHECK(probe("affine", {buffer.view(0, {3})}, {buffer.view(4, {3}, {-1})}).run() == kOverlap);
  }
  SUBCASE("columns of one matrix") {
    REQUIRE(probe("affine", {buffer.view(0, {3}, {3})}, {buffer.view(8, {3}, {-3})}).run() == kOk);
    CHECK(buffer.front(9) == Values{0, 1, 6, 3, 4, 3, 6, 7, 0});
  }
  SUBCASE("blocks of columns") {
    REQUIRE(probe("affine", {buffer.view(2, {2, 2}, {4, 1})}, {buffer.view(0, {2, 2}, {4, 1})}).run() == kOk);
    CHECK(buffer.front(8) == Values{2, 3, 2, 3, 6, 7, 6, 7});
    CHECK(probe("affine", {buffer.view(1, {2, 2}, {4, 1})}, {buffer.view(0, {2, 2}, {4, 1})}).run() ==
          kOverlap);
  }
}

TEST_CASE("outputs may not overlap each other but inputs may") {
  Buffer buffer;
  const View x = buffer.view(0, {3});
  CHECK(probe("affine", {x}, {buffer.view(4, {3}), buffer.view(6, {})}).run() ==
        Failure{SORUS_ERROR_VALUE, {"total", "overlaps y"}});
  CHECK(probe("affine", {x, buffer.view(1, {3})}).run() == kOk);
}

TEST_CASE("no random pair of views that shares an element is accepted") {
  Random random(1);
  int accepted = 0;
  for (int round = 0; round < 4000; ++round) {
    Buffer buffer;
    const Shape shape{1 + random.below(3), 1 + random.below(3)};
    const auto any_view = [&] {
      return buffer.view(40 + random.below(8), shape, {random.below(17) - 8, random.below(17) - 8});
    };
    const View x = any_view();
    const View y = any_view();
    // Each cell holds its own offset.
    const Values read = values_of(x);
    const Values written = values_of(y);
    if (probe("affine", {x}, {y}).run() == kOverlap) continue;
    ++accepted;
    const std::set<double> cells(written.begin(), written.end());
    const bool shared =
        std::any_of(read.begin(), read.end(), [&](double cell) { return cells.contains(cell); });
    REQUIRE(cells.size() == written.size());
    REQUIRE((!shared || read == written));
    REQUIRE(values_of(y) == read);
  }
  CHECK(accepted > 500);
}

TEST_SUITE_END();

}  // namespace sorus::test
