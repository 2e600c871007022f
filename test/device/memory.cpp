// Devices, their memory, and copies to, from and on them.
#include <algorithm>
#include <span>
#include <thread>

#include "support/random.hpp"
#include "support/test.hpp"

namespace sorus::test {
namespace {

// Copies random bits between every pair of layouts and every pair of the CPU and the device.
void check_copies(DLDataType type, const Shape& shape, const std::vector<Layout>& layouts) {
  Random random(1);
  Bytes bytes(count_of(shape) * size_of(type));
  std::generate(bytes.begin(), bytes.end(), [&] { return static_cast<unsigned char>(random.bits()); });
  const std::pair<DLDevice, DLDevice> routes[] = {{device(), device()}, {kCpu, device()}, {device(), kCpu}};
  for (const auto& [from, to] : std::span(routes).first(on_cpu() ? 1 : 3)) {
    for (const Layout source_layout : layouts) {
      Array source = Array::poisoned(type, shape, source_layout, from);
      source.assign_bytes(bytes);
      for (const Layout layout : layouts) {
        const std::string name = name_of(type) + ", layout " + std::to_string(source_layout) +
                                 " on device type " + std::to_string(from.device_type) + " to " +
                                 std::to_string(layout) + " on " + std::to_string(to.device_type);
        INFO(name);
        const Array destination = Array::poisoned(type, shape, layout, to);
        REQUIRE(attempt(sorus_copy, &destination.tensor(), &source.tensor(), nullptr) == kOk);
        CHECK((destination.bytes() == bytes));
      }
    }
  }
}

Outcome copy(SorusTensor* destination, const SorusTensor* source) {
  return attempt(sorus_copy, destination, source, nullptr);
}

Outcome try_to_create(DLDataType type, const Shape& shape, DLDevice where = device()) {
  SorusTensor* tensor = nullptr;
  const Outcome outcome = attempt(
      sorus_tensor_create, &View(nullptr, type, shape, {}, where).tensor().dl_tensor, nullptr, &tensor);
  const OwnedTensor owned(tensor);
  CHECK((tensor != nullptr) == (outcome.code == SORUS_OK));
  return outcome;
}

}  // namespace

TEST_SUITE_BEGIN("memory");

TEST_CASE("a device describes itself") {
  int32_t count = 0;
  REQUIRE(attempt(sorus_device_count, device().device_type, &count) == kOk);
  CHECK(count >= 1);
  const SorusDeviceInfo* info = nullptr;
  REQUIRE(attempt(sorus_device_info, device(), &info) == kOk);
  CHECK(info->size == sizeof *info);
  CHECK(info->name[0] != '\0');
  CHECK(info->memory_bytes > 0);
  CHECK(info->processors > 0);
  CHECK((info->compute_capability == 0) == on_cpu());
  CHECK((info->shared_memory_bytes == 0) == on_cpu());
  for (const int32_t id : {-1, count}) {
    CHECK(attempt(sorus_device_info, DLDevice{device().device_type, id}, &info) ==
          Failure{SORUS_ERROR_DEVICE, {}});
  }
}

TEST_CASE("a device that is not there is an error that says why") {
  const Failure no_device{SORUS_ERROR_DEVICE, {}};
  int32_t count = 5;
  CHECK(attempt(sorus_device_count, kDLVulkan, &count) == no_device);
  CHECK(count == 0);
  CHECK(attempt(sorus_device_count, -1, &count) == no_device);
  CHECK(attempt(sorus_device_count, 1000, &count) == no_device);

  const Outcome gpus = attempt(sorus_device_count, kDLCUDA, &count);
  CHECK((count == 0 ? gpus == no_device : gpus == kOk));
  for (const DLDevice missing : {DLDevice{kDLCUDA, count}, DLDevice{kDLCUDA, -1}, DLDevice{kDLVulkan, 0}}) {
    SorusStatus* status = nullptr;
    CHECK(try_to_create(kFloat32, {1}, missing) == no_device);
    CHECK(attempt(sorus_status_create, missing, &status) == no_device);
    CHECK(attempt(sorus_synchronize, missing, nullptr) == no_device);
    CHECK(attempt(sorus_memory_trim, missing) == no_device);
  }
}

TEST_CASE("a new tensor is counted until it is deleted from any thread") {
  const int64_t before = used_memory();
  OwnedTensor tensor = create_tensor(kFloat64, {256, 1, 512});
  const DLTensor& created = tensor->dl_tensor;
  CHECK(created.device.device_type == device().device_type);
  CHECK(Shape(created.strides, created.strides + created.ndim) == Shape{512, 512, 1});
  CHECK(created.byte_offset == 0);
  CHECK(reinterpret_cast<uintptr_t>(created.data) % 64 == 0);
  CHECK(used_memory() >= before + (1 << 20));
  std::thread([&] { tensor.reset(); }).join();
  int64_t used = 0;
  int64_t reserved = 0;
  must(sorus_memory_usage, device(), &used, &reserved);
  CHECK(used == before);
}

TEST_CASE("a tensor that cannot exist is an error and the next one is made") {
  CHECK(try_to_create(kFloat32, {int64_t{1} << 50}) == Failure{SORUS_ERROR_MEMORY, {"memory"}});
  CHECK(try_to_create(kFloat32, {int64_t{1} << 62, 4}) == Failure{SORUS_ERROR_VALUE, {"too large"}});
  CHECK(try_to_create(kFloat32, {-1}) == Failure{SORUS_ERROR_VALUE, {"-1"}});
  CHECK(try_to_create(kFloat32, Shape(33, 1)) == Failure{SORUS_ERROR_VALUE, {"32"}});
  CHECK(try_to_create({kDLFloat, 32, 2}, {1}) == Failure{SORUS_ERROR_TYPE, {"lanes"}});
  for (const Shape& shape : {Shape{}, Shape{0, 3}, Shape(32, 1)})
    CHECK(try_to_create(kFloat32, shape) == kOk);
}

TEST_CASE("trimming gives back what is kept and spares what is live") {
  const auto reserved_memory = [] {
    int64_t used = 0;
    int64_t reserved = 0;
    must(sorus_memory_usage, device(), &used, &reserved);
    CHECK(reserved >= used);
    return reserved;
  };
  const Array live = Array::of(kFloat32, {3}, {1, 2, 3});
  REQUIRE(attempt(sorus_memory_trim, device()) == kOk);
  const int64_t before = reserved_memory();
  OwnedTensor large = create_tensor(kUint8, {256 << 20});
  CHECK(reserved_memory() > before + (128 << 20));
  large.reset();
  REQUIRE(attempt(sorus_memory_trim, device()) == kOk);
  CHECK(reserved_memory() <= before);
  CHECK(live.values() == Values{1, 2, 3});
}

TEST_CASE("copies keep every bit between any layouts and devices") {
  const DLDataType types[] = {kUint8, kBfloat16, kFloat32, kInt64, {kDLComplex, 64, 1}, {kDLComplex, 128, 1}};
  for (const DLDataType type : types) {
    check_copies(type, {3, 5, 1, 7},
                 {kCompact, kOffByOne, kTransposed, kBackwards | kGaps, kChannelsLast | kPadded});
  }
  check_copies(kFloat32, {}, {kCompact});
  check_copies(kFloat32, {2, 0}, {kCompact, kGaps});
  check_copies(kFloat32, {501, 603}, {kCompact, kTransposed | kPadded});
}

TEST_CASE("a copy may broadcast or move one column to another") {
  const Array matrix = Array::poisoned(kInt32, {2, 3});
  REQUIRE(copy(matrix, Array::of(kInt32, {2, 3}, {1, 2, 3, 1, 2, 3}, kSameRows, kCpu)) == kOk);
  const View first(matrix->data, kInt32, {2}, {3});
  const View last(matrix->data, kInt32, {2}, {3});
  last->byte_offset = 8;
  REQUIRE(copy(first, last) == kOk);
  REQUIRE(copy(matrix, matrix) == kOk);
  CHECK(matrix.values() == Values{3, 2, 3, 3, 2, 3});
}

TEST_CASE("a copy refuses what a call would") {
  const Array source = Array::of(kFloat32, {4}, Values(4));
  const Array destination = Array::poisoned(kFloat32, {4});
  CHECK(copy(destination, View(source->data, kInt32, {4})) ==
        Failure{SORUS_ERROR_TYPE, {"int32", "float32"}});
  CHECK(copy(destination, View(source->data, kFloat32, {2, 2})) ==
        Failure{SORUS_ERROR_VALUE, {"[2, 2]", "[4]"}});
  CHECK(copy(View(destination->data, kFloat32, {4}, {0}), source) == Failure{SORUS_ERROR_VALUE, {"overlap"}});
  CHECK(copy(View(destination->data, kFloat32, {2, 2}), View(destination->data, kFloat32, {2, 2}, {1, 2})) ==
        Failure{SORUS_ERROR_VALUE, {"overlaps source"}});
  destination.tensor().flags = DLPACK_FLAG_BITMASK_READ_ONLY;
  CHECK(copy(destination, source) == Failure{SORUS_ERROR_VALUE, {"read-only"}});
  CHECK(destination.untouched());
}

TEST_SUITE_END();

}  // namespace sorus::test
