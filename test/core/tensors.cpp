// Which DLPack tensors are accepted, and what a kernel sees of them.
#include <functional>
#include <numeric>

#include "core/probe.hpp"

namespace sorus::test {
namespace {

struct Facts {
  int64_t strided_address;
  int64_t packed_address;
  int64_t output_address;
  int64_t count;
};

Facts inspect(const SorusTensor* strided, const SorusTensor* packed = nullptr) {
  Facts facts{};
  REQUIRE(probe("inspect", {strided, packed}, {View(&facts, kInt64, {4})}).run() == kOk);
  CHECK(facts.output_address == reinterpret_cast<int64_t>(&facts));
  return facts;
}

int64_t address(const void* data) { return reinterpret_cast<int64_t>(data); }

// Tries the damaged tensor as an input and as an output.
void check_refused(const std::function<void(View&)>& damage, int code, const std::string& phrase) {
  const Array sound = floats({1, 2, 3});
  const Array y = Array::poisoned(kFloat32, {3});
  View damaged(y->data, kFloat32, {3}, {1});
  damaged.tensor().deleter = [](SorusTensor*) { FAIL_CHECK("a borrowed tensor was deleted"); };
  damage(damaged);
  CHECK(probe("affine", {sound, damaged}, {y}).run() ==
        Failure{code, {"probe.affine: shift: expected", phrase}});
  CHECK(probe("affine", {sound}, {damaged}).run() ==
        Failure{code, {"probe.affine: ", "y: expected", phrase}});
  CHECK(y.untouched());
}

}  // namespace

TEST_SUITE_BEGIN("tensors");

TEST_CASE("every layout gives the same result as input and as output") {
  Values values(24);
  std::iota(values.begin(), values.end(), 1);
  for (const Layout from : {kCompact, kTransposed, kBackwards, kGaps | kOffByOne, kChannelsLast | kPadded}) {
    for (const Layout to : {kCompact, kTransposed | kBackwards, kGaps, kPadded | kOffByOne}) {
      const Array y = Array::poisoned(kFloat32, {2, 3, 4}, to);
      REQUIRE(probe("affine", {Array::of(kFloat32, {2, 3, 4}, values, from)}, {y}).run() == kOk);
      CHECK(y.values() == values);
    }
  }
}

TEST_CASE("strides and offsets mean what DLPack says") {
  float buffer[] = {5, 4, 3, 2, 1, 0};
  CHECK(seen_by_kernel(View(&buffer[3], kFloat32, {4}, {-1})) == Values{2, 3, 4, 5});
  CHECK(seen_by_kernel(View(buffer, kFloat32, {2, 3}, {1, 2})) == Values{5, 3, 1, 4, 2, 0});
  CHECK(seen_by_kernel(View(buffer, kFloat32, {2, 3})) == Values{5, 4, 3, 2, 1, 0});
  CHECK(seen_by_kernel(View(buffer, kFloat32, {2, 2}, {0, 1})) == Values{5, 4, 5, 4});
  CHECK(seen_by_kernel(View(buffer, kFloat32, {})) == Values{5});

  const View offset(buffer, kFloat32, {3});
  offset->byte_offset = 8;
  CHECK(seen_by_kernel(offset) == Values{3, 2, 1});
}

TEST_CASE("an empty tensor needs no data") {
  const View x(nullptr, kFloat32, {0, 3});
  Call call = probe("affine", {x});
  REQUIRE(call.run() == kOk);
  CHECK(shape_of(call.output(0)) == Shape{0, 3});
  const View empty(nullptr, kFloat32, {3, 0}, {0, 0});
  CHECK(probe("affine", {empty}, {empty}).run() == kOk);
}

TEST_CASE("new tensors are compact and writable with strides and no offset") {
  const Array x = Array::of(kFloat64, {2, 3}, Values(6), kTransposed | kOffByOne);
  x.tensor().flags = DLPACK_FLAG_BITMASK_READ_ONLY;
  Call call = probe("affine", {x});
  REQUIRE(call.run() == kOk);
  const SorusTensor& y = *call.output(0);
  CHECK(y.version.major == DLPACK_MAJOR_VERSION);
  CHECK(y.flags == 0);
  CHECK(y.dl_tensor.device.device_type == kDLCPU);
  CHECK(y.dl_tensor.byte_offset == 0);
  REQUIRE(y.dl_tensor.strides != nullptr);
  CHECK(Shape(y.dl_tensor.strides, y.dl_tensor.strides + 2) == Shape{3, 1});
}

TEST_CASE("kernels work on the caller's memory") {
  float buffer[12] = {};
  SUBCASE("a compact tensor, whatever its strides on axes of length 1") {
    const View x(&buffer[1], kFloat32, {1, 3, 1, 2}, {-77, 2, INT64_MAX, 1});
    const Facts facts = inspect(x, x);
    CHECK(facts.strided_address == address(&buffer[1]));
    CHECK(facts.packed_address == address(&buffer[1]));
  }
  SUBCASE("a strided tensor, unless the operation asks for it packed") {
    const View x(&buffer[11], kFloat32, {2, 3}, {-1, -4});
    const Facts facts = inspect(x, x);
    CHECK(facts.strided_address == address(&buffer[11]));
    CHECK(facts.packed_address != address(&buffer[11]));
  }
  SUBCASE("pinned memory, which is the CPU's") {
    CHECK(inspect(View(buffer, kFloat32, {3}, {}, {kDLCUDAHost, 0})).strided_address == address(buffer));
  }
}

TEST_CASE("every element type of DLPack's that has whole bytes is let through") {
  alignas(8) char buffer[24] = {};
  const DLDataType types[] = {kFloat16,
                              kBfloat16,
                              kUint8,
                              {kDLInt, 16, 1},
                              {kDLUInt, 64, 1},
                              {kDLBool, 8, 1},
                              {kDLComplex, 64, 1},
                              {kDLComplex, 128, 1}};
  for (const DLDataType type : types) CHECK(inspect(View(&buffer[8], type, {1})).count == 1);
}

TEST_CASE("counts and indices are right past 2^32") {
  constexpr int64_t kLength = int64_t{5} << 32;
  float value = 7;
  CHECK(inspect(View(&value, kFloat32, {kLength, 3}, {0, 0})).count == 3 * kLength);
  const View source(&value, kFloat32, {kLength}, {0});
  CHECK(probe("gather", {source, Array::of(kInt64, {1}, {kLength - 1})}).run() == kOk);
  CHECK(probe("gather", {source, Array::of(kInt64, {1}, {kLength})}).run() ==
        Failure{SORUS_ERROR_INDEX, {"to " + std::to_string(kLength - 1)}});
}

TEST_CASE("32 axes are accepted") {
  Shape shape(SORUS_MAX_AXES, 1);
  shape.front() = shape.back() = 2;
  CHECK(seen_by_kernel(Array::of(kFloat32, shape, {1, 2, 3, 4}, kTransposed)) == Values{1, 2, 3, 4});
}

TEST_CASE("a damaged tensor is refused by name and nothing is written") {
  Shape many(SORUS_MAX_AXES + 1, 1);
  Shape huge{int64_t{1} << 40, int64_t{1} << 40};
  const auto reshaped = [](Shape& shape) {
    return [&shape](View& view) {
      view->shape = shape.data();
      view->ndim = static_cast<int32_t>(shape.size());
      view->strides = nullptr;
    };
  };
  check_refused([](View& view) { view->dtype.code = 99; }, SORUS_ERROR_TYPE, "99");
  check_refused([](View& view) { view->dtype.lanes = 4; }, SORUS_ERROR_TYPE, "4 lanes");
  check_refused([](View& view) { view->dtype.bits = 24; }, SORUS_ERROR_TYPE, "float24");
  check_refused([](View& view) { view->dtype = {kDLInt, 4, 1}; }, SORUS_ERROR_TYPE, "int4");
  check_refused([](View& view) { view.tensor().version.major = 2; }, SORUS_ERROR_VALUE, "version 1, found 2");
  check_refused([](View& view) { view->device = kCuda; }, SORUS_ERROR_VALUE, "cpu, found cuda:0");
  check_refused([](View& view) { view->byte_offset = 1; }, SORUS_ERROR_VALUE, "aligned to 4 bytes");
  check_refused([](View& view) { view->byte_offset = -(uint64_t{1} << 40); }, SORUS_ERROR_VALUE,
                "byte offset");
  check_refused([](View& view) { view->data = nullptr; }, SORUS_ERROR_VALUE, "NULL");
  check_refused([](View& view) { view->shape = nullptr; }, SORUS_ERROR_VALUE, "NULL");
  check_refused([](View& view) { view->ndim = -1; }, SORUS_ERROR_VALUE, "-1");
  check_refused([](View& view) { view->shape[0] = -3; }, SORUS_ERROR_VALUE, "-3");
  check_refused([](View& view) { view->strides[0] = INT64_MAX; }, SORUS_ERROR_VALUE, "stride");
  check_refused([](View& view) { view->strides[0] = INT64_MIN; }, SORUS_ERROR_VALUE, "stride");
  check_refused([](View& view) { view->strides[0] = -(int64_t{1} << 55); }, SORUS_ERROR_VALUE, "stride");
  check_refused(reshaped(many), SORUS_ERROR_VALUE, "32 axes, found 33");
  check_refused(reshaped(huge), SORUS_ERROR_VALUE, "too large");
}

TEST_CASE("a newer minor version of DLPack is accepted") {
  const Array x = floats({1});
  x.tensor().version.minor = DLPACK_MINOR_VERSION + 10;
  CHECK(seen_by_kernel(x) == Values{1});
}

TEST_CASE("a device that the operation has no kernel for is an error") {
  float value = 0;
  CHECK(probe("affine", {View(&value, kFloat32, {1}, {}, kCuda)}).run() ==
        Failure{SORUS_ERROR_DEVICE, {"cuda:0"}});
  CHECK(probe("affine", {View(&value, kFloat32, {1}, {}, {kDLVulkan, 0})}).run() ==
        Failure{SORUS_ERROR_DEVICE, {"device type 7"}});
}

TEST_SUITE_END();

}  // namespace sorus::test
