// Arguments that a sort refuses, and the memory that it asks for.
#include "device/ledger.hpp"
#include "sort/trial.hpp"
#include "support/test.hpp"

namespace sorus::test::sort {

TEST_SUITE_BEGIN("arguments");

TEST_CASE("an axis that does not exist is refused") {
  const Array x = Array::poisoned(kFloat32, {2, 3});
  for (const int64_t axis : {int64_t{2}, int64_t{-3}, int64_t{1} << 32, INT64_MIN}) {
    CHECK(Call("sort", {x}).option("axis", integer(axis)).run() ==
          Failure{SORUS_ERROR_VALUE,
                  {"sort: axis: expected -2 to 1", "[2, 3]", "found " + std::to_string(axis)}});
  }
}

TEST_CASE("complex numbers have no order") {
  const Array memory = Array::poisoned(kFloat64, {2});
  const View x(memory->data, {kDLComplex, 64, 1}, {2});
  CHECK(Call("sort", {x}).run() ==
        Failure{SORUS_ERROR_TYPE, {"sort: x: expected a real, integer or bool type, found complex64"}});
}

TEST_CASE("indices must fit their type") {
  constexpr int64_t kInt32Count = int64_t{1} << 31;
  const Array memory = Array::poisoned(kUint8, {1});
  const auto infer = [&](const Shape& shape, const char* option, uint32_t flags = 0, uint32_t needs = 0) {
    const View x(memory->data, kUint8, shape, Shape(shape.size()));
    Call call("sort", {x});
    call.option("index_dtype", integer(1)).option(option, integer(1));
    call->flags = flags;
    call->needs = needs;
    std::array<SorusShape, 2> shapes{};
    return call.infer(shapes.data());
  };
  const Failure too_narrow{SORUS_ERROR_VALUE, {"index_dtype: expected int64 for indices up to 2147483648"}};
  CHECK(infer({2, kInt32Count}, "descending") == kOk);
  CHECK(infer({kInt32Count + 1}, "descending") == too_narrow);
  CHECK(infer({kInt32Count}, "descending", SORUS_ONE_BASED) == too_narrow);
  CHECK(infer({kInt32Count + 1}, "descending", 0, 1) == kOk);
  CHECK(infer({3, (kInt32Count + 1) / 3}, "flat_indices") == too_narrow);
  CHECK(infer({2 * kInt32Count}, "descending", 0, 1) ==
        Failure{SORUS_ERROR_VALUE, {"x: expected at most 4294967295 elements along the sorted axis"}});
}

TEST_CASE("outputs must fit and only values may be the input") {
  const Array x = Array::poisoned(kInt64, {2, 3});
  const Array narrow = Array::poisoned(kInt32, {2, 3});
  const View transposed(x->data, kInt64, {2, 3}, {1, 2});
  CHECK(Call("sort", {x}, {nullptr, narrow}).run() == Failure{SORUS_ERROR_TYPE, {"indices: expected int64"}});
  CHECK(Call("sort", {x}, {nullptr, x}).run() == Failure{SORUS_ERROR_VALUE, {"indices"}});
  CHECK(Call("sort", {x}, {transposed}).run() == Failure{SORUS_ERROR_VALUE, {"values"}});
  CHECK(x.untouched());
}

TEST_CASE("scratch is at most 12 bytes an element or 20 for 64-bit types") {
  for (const DLDataType type : {kBfloat16, kFloat32, kFloat64}) {
    for (const Shape& shape : {Shape{150001}, Shape{40001, 20}, Shape{20, 40001}, Shape{300, 300}}) {
      for (const Results results : {Results::kBoth, Results::kValuesOnly, Results::kInPlace}) {
        INFO(name_of(type), " ", shape, " results ", static_cast<int>(results));
        if (on_cpu() && results != Results::kBoth) continue;
        Ledger ledger;
        Trial trial(type, shape, draw(type, count_of(shape), Spread::kAwkward, 1),
                    {.options = {.axis = shape[0] > 20 ? 0 : 1}, .results = results});
        trial.call()->allocator = &ledger.allocator;
        CHECK(trial.fault() == "");
        CHECK(ledger.scratch_bytes <= (type.bits == 64 ? 20 : 12) * count_of(shape));
      }
    }
  }
}

TEST_CASE("a sort that gets no scratch fails and the next one works") {
  Trial trial(kFloat32, {70001, 2}, draw(kFloat32, 140002, Spread::kAnyBits, 2), {.options = {.axis = 0}});
  Ledger counting;
  trial.call()->allocator = &counting.allocator;
  REQUIRE(trial.fault() == "");
  REQUIRE(counting.requests > 0);
  for (int request = 0; request < counting.requests; ++request) {
    Ledger failing;
    failing.doomed_request = request;
    trial.call()->allocator = &failing.allocator;
    CHECK(trial.call().run() == Failure{SORUS_ERROR_MEMORY, {"scratch"}});
    CHECK(trial.fault() == "");
  }
}

}  // namespace sorus::test::sort
