// Declarations, options, the choice of outputs, and shapes that depend on the data.
#include "core/probe.hpp"

namespace sorus::test {

TEST_SUITE_BEGIN("calls");

TEST_CASE("an operation describes itself") {
  const SorusOperation& affine = *find(probe("affine", {}).name());
  CHECK(affine.size == sizeof affine);
  CHECK(std::string(affine.summary).starts_with("y = "));
  REQUIRE(Shape{affine.input_count, affine.output_count, affine.option_count, affine.device_count} ==
          Shape{2, 2, 4, 1});
  CHECK(std::string(affine.inputs[1].name) == "shift");
  CHECK(affine.inputs[1].flags == SORUS_OPTIONAL);
  CHECK(affine.outputs[0].in_place == 1);
  CHECK(affine.device_types[0] == kDLCPU);
  CHECK(affine.options[0].kind == SORUS_OPTION_REAL);
  CHECK(affine.options[0].default_value.real == 1);
  REQUIRE(affine.options[3].choice_count == 3);
  CHECK(std::string(affine.options[3].choices[2]) == "square");
  CHECK(affine.flags == 0);
  CHECK(find("probe.gather")->flags == SORUS_CHECKS_INDICES);
}

TEST_CASE("options take their defaults unless given") {
  const Array x = floats({-2, 3});
  Call call = probe("affine", {x});
  const auto result = [&] {
    REQUIRE(call.run() == kOk);
    return call.values(0);
  };
  CHECK(result() == Values{-2, 3});
  call.option("mode", integer(2));
  CHECK(result() == Values{4, 9});
  call.option("scale", real(0.5)).option("offset", integer(-1)).option("negate", integer(1));
  CHECK(result() == Values{-1, -3.5});
  call->options_given = 0;
  call->options = nullptr;
  CHECK(result() == Values{-2, 3});
}

TEST_CASE("an operation may have no inputs") {
  Call call = probe("fill", {});
  call->inputs = nullptr;
  REQUIRE(call.run() == kOk);
  CHECK(shape_of(call.output(0)).empty());
  CHECK(call.values(0) == Values{0.5});
  const Shape shape{2, 1, 3};
  REQUIRE(call.option("shape", list(shape)).run() == kOk);
  CHECK(shape_of(call.output(0)) == shape);
}

TEST_CASE("a bad option is refused by name") {
  const Array x = floats({1});
  const auto refusal = [](const std::string& name, const std::string& found) {
    return Failure{SORUS_ERROR_VALUE, {name + ": expected", found}};
  };
  CHECK(probe("affine", {x}).option("negate", integer(2)).run() == refusal("negate", "found 2"));
  CHECK(probe("affine", {x}).option("mode", integer(3)).run() == refusal("mode", "found 3"));
  CHECK(probe("affine", {x}).option("mode", integer(-1)).run() == refusal("mode", "found -1"));
  CHECK(probe("fill", {}).option("shape", list(Shape(33, 1))).run() == refusal("shape", "found 33"));
  CHECK(probe("fill", {}).option("shape", integer(2)).run() == refusal("shape", "found NULL"));
  CHECK(probe("fill", {}).option("shape", list({-4})).run() == refusal("filled", "found -4"));
  CHECK(probe("fill", {}).option("shape", list({INT64_MAX, 2})).run() == refusal("filled", "too large"));
}

TEST_CASE("an optional input may be NULL or left off and a required one may not") {
  const Array x = floats({1, 2});
  Call call = probe("affine", {x, x});
  REQUIRE(call.run() == kOk);
  CHECK(call.values(0) == Values{2, 4});
  call->input_count = 1;
  REQUIRE(call.run() == kOk);
  CHECK(call.values(0) == Values{1, 2});
  CHECK(probe("affine", {x, nullptr}).run() == kOk);
  CHECK(probe("affine", {nullptr, x}).run() == Failure{SORUS_ERROR_TYPE, {"x: expected a tensor"}});
  CHECK(probe("affine", {}).run() == Failure{SORUS_ERROR_TYPE, {"x: expected a tensor"}});
  CHECK(probe("affine", {x, x, x}).run() == Failure{SORUS_ERROR_TYPE, {"2 inputs, found 3"}});
}

TEST_CASE("needs chooses the outputs") {
  const Array x = floats({1, 2});
  const Array y = Array::poisoned(kFloat32, {2});
  const Array total = Array::poisoned(kFloat64, {});
  Call fresh = probe("affine", {x});
  Call given = probe("affine", {x}, {y, total});

  SUBCASE("0 asks for those that are given or not optional") {
    REQUIRE(fresh.run() == kOk);
    CHECK(fresh.output(0) != nullptr);
    CHECK(fresh.output(1) == nullptr);
    REQUIRE(given.run() == kOk);
    CHECK(total.values() == Values{3});
  }
  SUBCASE("the others are left alone") {
    fresh->needs = given->needs = 0b10;
    REQUIRE(fresh.run() == kOk);
    CHECK(fresh.output(0) == nullptr);
    CHECK(fresh.values(1) == Values{3});
    REQUIRE(given.run() == kOk);
    CHECK(y.untouched());
  }
  SUBCASE("it may ask for nothing") {
    fresh->needs = given->needs = SORUS_NEEDS_NOTHING;
    REQUIRE(fresh.run() == kOk);
    REQUIRE(given.run() == kOk);
    CHECK(fresh.output(0) == nullptr);
    CHECK((y.untouched() && total.untouched()));
  }
  SUBCASE("outputs left off the end are not computed") {
    given->output_count = 1;
    REQUIRE(given.run() == kOk);
    CHECK(y.values() == Values{1, 2});
    CHECK(total.untouched());
    given->needs = 0b11;
    CHECK(given.run() == Failure{SORUS_ERROR_VALUE, {"needs"}});
  }
}

TEST_CASE("one wrong output leaves the others untouched") {
  const Array x = floats({1, 2});
  const Array y = Array::poisoned(kFloat32, {2});
  CHECK(probe("affine", {x}, {y, Array::poisoned(kFloat32, {})}).run() ==
        Failure{SORUS_ERROR_TYPE, {"output total: expected float64, found float32"}});
  CHECK(probe("affine", {x}, {y, Array::poisoned(kFloat64, {1})}).run() ==
        Failure{SORUS_ERROR_VALUE, {"output total: expected shape [], found shape [1]"}});
  CHECK(y.untouched());
}

TEST_CASE("shapes can be asked for first") {
  const Array x = Array::of(kFloat64, {2, 3}, Values(6));
  Call call = probe("affine", {x});
  call->outputs = nullptr;
  SorusShape shapes[2];
  REQUIRE(call.infer(shapes) == kOk);
  CHECK(name_of(shapes[0].dtype) == "float64");
  CHECK(Shape(shapes[0].shape, shapes[0].shape + shapes[0].ndim) == Shape{2, 3});
  CHECK(shapes[0].dynamic_axis == -1);
  CHECK(shapes[1].ndim == -1);
  call->needs = 0b10;
  REQUIRE(call.infer(shapes) == kOk);
  CHECK(Shape{shapes[0].ndim, shapes[1].ndim} == Shape{-1, 0});
  CHECK(probe("affine", {x, floats({1})}).infer(shapes) ==
        Failure{SORUS_ERROR_TYPE, {"probe.affine: shift"}});
}

TEST_CASE("an output whose size depends on the data") {
  Array x = floats({-1, 2, 0, 4, -5});
  SUBCASE("is inferred as its bound") {
    SorusShape shapes[2];
    REQUIRE(probe("positive", {x}).infer(shapes) == kOk);
    CHECK(shapes[0].dynamic_axis == 0);
    CHECK(shapes[0].shape[0] == 5);
  }
  SUBCASE("is allocated exactly") {
    Call call = probe("positive", {x});
    REQUIRE(call.run() == kOk);
    CHECK(call.values(0) == Values{2, 4});
    x.assign(Values(5));
    REQUIRE(call.run() == kOk);
    CHECK(shape_of(call.output(0)) == Shape{0});
  }
  SUBCASE("or goes to a buffer with a count") {
    for (const Layout layout : {kCompact, kGaps}) {
      const Array buffer = Array::of(kFloat32, {6}, Values(6, 9), layout);
      const Array count = Array::poisoned(kInt64, {});
      REQUIRE(probe("positive", {x}, {buffer, count}).run() == kOk);
      CHECK(buffer.values() == Values{2, 4, 9, 9, 9, 9});
      CHECK(count.values() == Values{2});
    }
  }
  SUBCASE("which must reach the bound") {
    CHECK(probe("positive", {x}, {Array::poisoned(kFloat32, {4})}).run() ==
          Failure{SORUS_ERROR_VALUE, {"values", "[5]", "[4]"}});
  }
}

TEST_CASE("a struct from a newer caller may be longer") {
  const Array x = floats({1});
  Call call = probe("affine", {x});
  struct {
    SorusCall known;
    int64_t added;
  } newer{call.raw(), 0};
  SorusShape shapes[2];
  newer.known.size = sizeof newer;
  CHECK(attempt(sorus_infer, find("probe.affine"), &newer.known, shapes) == kOk);
}

TEST_SUITE_END();

}  // namespace sorus::test
