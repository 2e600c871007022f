// The other suites are worth only as much as their checks, so these show that the checks can fail.
#include <cmath>
#include <tuple>

#include "support/expected.hpp"
#include "support/test.hpp"

namespace sorus::test {

TEST_SUITE_BEGIN("checks");

TEST_CASE("a write before or between or after an array's elements is noticed") {
  for (const int64_t offset : {-1, 1, 3}) {
    const Array array = Array::poisoned(kFloat32, {2}, kGaps);
    const View stray(static_cast<float*>(array->data) + offset, kFloat32, {});
    must(sorus_copy, &stray.tensor(), &Array::of(kFloat32, {}, {0}).tensor(), nullptr);
    CHECK(!array.untouched());
    CHECK_THROWS(std::ignore = array.values());
  }
}

TEST_CASE("a comparison allows rounding and no more") {
  Expected expected(1, 1);
  expected.add(0, 1);
  CHECK(expected.mismatch({1 + 0x1p-23}, kFloat32) == "");
  CHECK(expected.mismatch({1 + 0x1p-20}, kFloat32) != "");
  CHECK(expected.mismatch({1 + 0x1p-45}, kFloat64) != "");
  CHECK(expected.mismatch({1 + 0x1p-10}, kFloat16) != "");
  CHECK(expected.mismatch({1 + 0x1p-7}, kBfloat16) != "");
  CHECK(expected.mismatch({NAN}, kFloat32) != "");
  expected.spoil(0, 1);
  CHECK(expected.mismatch({1}, kFloat32) != "");
  CHECK(expected.mismatch({NAN}, kFloat32) == "");
}

TEST_SUITE_END();

}  // namespace sorus::test
