// Small COO tensors whose results can be worked out from the definitions.
#include <cmath>

#include "sparse/operand.hpp"
#include "support/test.hpp"

namespace sorus::test::sparse {
namespace {

constexpr double kInfinity = HUGE_VAL;
const double kNan = std::nan("");

Entries vector(const Shape& cells, const Values& values) { return {{4}, 1, cells, values}; }

double sum_of(const Values& terms, DLDataType type) {
  const Operand a(vector(Shape(terms.size()), terms), {type});
  SparseCall call("coalesce", a);
  REQUIRE(call.run() == kOk);
  REQUIRE(shape_of(call.output(1)) == Shape{1});
  return call.values(1)[0];
}

// For types that the tests cannot convert: the terms and their sum are seen as `parts`.
Values sum_of_parts(const Values& terms, DLDataType parts, DLDataType type) {
  const int64_t width = type.bits / parts.bits;
  const int64_t count = std::ssize(terms) / width;
  const Array indices = Array::of(kInt32, {1, count}, Values(count));
  const Array values = Array::of(parts, {count * width}, terms);
  const Array sum = Array::poisoned(parts, {width});
  const Shape shape{1};
  REQUIRE(Call("sparse.to_dense", {indices, View(values->data, type, {count})}, {View(sum->data, type, {1})})
              .option("shape", list(shape))
              .run() == kOk);
  return sum.values();
}

}  // namespace

TEST_SUITE_BEGIN("worked examples");

TEST_CASE("coalescing sorts by rows and keeps zeros") {
  const Operand a({{2, 3}, 2, {3, 2, 3, 1, 1}, {4, 7, 1, 3, -3}});
  SparseCall call("coalesce", a);
  REQUIRE(call.run() == kOk);
  CHECK(call.values(0) == Values{0, 0, 1, 1, 2, 0});
  CHECK(call.values(1) == Values{0, 7, 5});

  // Its gradient is the upstream one, gathered.
  const Operand upstream({{2, 3}, 2, {1, 2, 3}, {1, 2, 3}}, {.coalesced = true});
  SparseCall gradient(upstream, a.indices);
  CHECK(fault_in(gradient, 0, {3, 2, 3, 1, 1}) == "");
}

TEST_CASE("reals add up in float64 and are rounded once") {
  CHECK(sum_of(Values(4096, 1), kFloat16) == 4096);
  CHECK(sum_of(Values(1000, 1), kBfloat16) == 1000);
  Values ones(101, 1);
  ones[0] = 0x1p24;
  CHECK(sum_of(ones, kFloat32) == 16777316);
  CHECK(sum_of({1e8, 1, -1e8}, kFloat32) == 1);
  CHECK(std::signbit(sum_of({-0.0}, kFloat32)));
}

TEST_CASE("integers wrap and bools are or-ed and complex numbers add by parts") {
  CHECK(sum_of_parts({100, 100}, kUint8, {kDLInt, 8, 1}) == Values{256 - 56});
  CHECK(sum_of(Values(256, 1), {kDLBool, 8, 1}) == 1);
  CHECK(sum_of_parts({1, 2, 30, 40}, kFloat32, {kDLComplex, 64, 1}) == Values{31, 42});
}

TEST_CASE("cells are never confused however many there are") {
  constexpr int64_t kTwoTo32 = int64_t{1} << 32;
  Operand a({{2 * kTwoTo32, 1}, 2, {kTwoTo32, 0, kTwoTo32}, {1, 2, 4}});
  a.shape[1] = kTwoTo32 / 4;
  SparseCall call("coalesce", a);
  CHECK(fault_in(call, 0, {0, kTwoTo32, 0, 0}) == "");
  CHECK(call.values(1) == Values{2, 5});
  a.shape[1] = kTwoTo32;
  CHECK(call.run() == Failure{SORUS_ERROR_VALUE, {"shape: expected at most 2^63 cells"}});

  const Entries wrapping{{70000, 70000}, 2, {5, kTwoTo32 + 5}, {1, 2}};
  CHECK(SparseCall("coalesce", Operand(wrapping, {.index_type = kInt32})).fault(wrapping) == "");
}

TEST_CASE("a result holds exactly its entries") { CHECK(sum_of(Values(100000, 1), kFloat32) == 100000); }

TEST_CASE("a sum keeps its zeros unless told to drop them") {
  const Operand a(vector({0, 1}, {2, 5}));
  const Operand b(vector({0, 2}, {-2, 1}));
  SparseCall call("add", a, b);
  CHECK(call.fault(vector({0, 1, 2}, {0, 5, 1})) == "");
  call.option("drop_zeros", integer(1));
  CHECK(call.fault(vector({1, 2}, {5, 1})) == "");
}

TEST_CASE("a product is on the intersection alone") {
  const Operand a(vector({0, 1, 2}, {kNan, kInfinity, 2}));
  CHECK(SparseCall("multiply", a, Operand(vector({2, 3}, {3, 9}))).fault(vector({2}, {6})) == "");
  CHECK(SparseCall("multiply", a, Operand(vector({1}, {0}))).fault(vector({1}, {kNan})) == "");
  CHECK(SparseCall("multiply", Operand(vector({1, 1}, {2, 3})), Operand(vector({1, 1}, {4, 6})))
            .fault(vector({1}, {50})) == "");
}

TEST_CASE("doubling thirty times adds no entry") {
  Entries x = vector({1, 3}, {1, -3});
  for (int round = 0; round < 30; ++round) {
    const Operand operand(x, {.coalesced = round % 2 == 1});
    for (double& value : x.values) value *= 2;
    REQUIRE(SparseCall("add", operand, operand).fault(x) == "");
  }
}

TEST_CASE("adding to a vector or a column changes nothing else") {
  const Operand a({{3}, 1, {2, 0, 2}, {1, 2, 4}});
  for (const Layout layout : {kCompact, kGaps}) {
    const Array dense = Array::of(kFloat32, {3}, {10, 20, 30}, layout);
    REQUIRE(SparseCall(dense, a).option("alpha", real(-2)).run() == kOk);
    CHECK(dense.values() == Values{6, 20, 20});
  }
}

TEST_CASE("an alpha of 0 lets a NaN through and an untouched -0 stays") {
  for (const bool coalesced : {false, true}) {
    const Array dense = Array::of(kFloat32, {4}, {1, -0.0, 2, 3});
    REQUIRE(SparseCall(dense, Operand(vector({0}, {kNan}), {.coalesced = coalesced}))
                .option("alpha", real(0))
                .run() == kOk);
    CHECK(std::isnan(dense.values()[0]));
    CHECK(std::signbit(dense.values()[1]));
  }
}

TEST_CASE("a stride of 0 suits values but not a destination") {
  Operand a(vector({0, 1, 0}, {0, 0, 0}));
  a.values = Array::of(kFloat32, {3}, {2, 2, 2}, kSameRows);
  CHECK(SparseCall("coalesce", a).fault(vector({0, 1}, {4, 2})) == "");
  const Array dense = Array::of(kFloat32, {4}, Values(4), kSameRows);
  CHECK(SparseCall(dense, a).run() == Failure{SORUS_ERROR_VALUE, {"dense"}});
  CHECK(dense.untouched());
}

TEST_CASE("no entries and no sparse axes") {
  const Entries empty{{3, 5}, 1, {}, {}};
  CHECK(SparseCall("coalesce", Operand(empty)).fault(empty) == "");
  CHECK(SparseCall("coalesce", Operand({{}, 0, {0, 0, 0}, {1, 2, 4}})).fault({{}, 0, {0}, {7}}) == "");
}

TEST_CASE("callers that count from 1 in column-major order get their own terms") {
  Operand a({{2, 3}, 2, {0, 0, 0}, {4, 7, 1}});
  a.indices.assign({1, 3, 1, 2, 1, 2});
  SparseCall call("add", a, a);
  call->flags = SORUS_ONE_BASED | SORUS_REVERSED_AXES;
  CHECK(fault_in(call, 0, {3, 1, 1, 2}) == "");
  CHECK(call.values(1) == Values{14, 10});
}

TEST_SUITE_END();

}  // namespace sorus::test::sparse
