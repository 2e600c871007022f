// The sort of lib/primitives, through a fixture plugin that makes a GPU seem to have one multiprocessor.
// Small problems then get the kernels that are meant for large ones.
#include "sort/trial.hpp"
#include "support/files.hpp"
#include "support/test.hpp"

namespace sorus::test::sort {
namespace {

void check(DLDataType type, const Shape& shape, Setup setup, const std::string& option, int64_t value) {
  INFO(name_of(type), " ", shape, " results ", static_cast<int>(setup.results), " ", option, " ", value);
  must(sorus_load_plugin, (test_folder() / "plugins/libsorus_rows.so").c_str());
  Patterns elements = draw(type, count_of(shape), Spread::kAwkward, shape[1]);
  if (option == "key_bits") {
    for (uint64_t& element : elements) element &= (uint64_t{1} << value) - 1;
  }
  setup.operation = "rows.sort";
  Trial trial(type, shape, elements, setup);
  trial.call().option(option, integer(value));
  CHECK(trial.fault() == "");
}

}  // namespace

TEST_SUITE_BEGIN("primitives");

TEST_CASE("keys of few bits take any number of passes") {
  for (const auto& [type, bits] :
       {std::pair{kUint32, 1}, {kUint32, 9}, {kUint32, 23}, {kUint64, 33}, {kUint64, 45}}) {
    for (const Results results : {Results::kBoth, Results::kIndicesOnly, Results::kInPlace}) {
      check(type, {3, 1000}, {.options = {.axis = 1}, .results = results}, "key_bits", bits);
      check(type, {1, 21000}, {.options = {.axis = 1}, .results = results}, "key_bits", bits);
      check(type, {17000, 2}, {.options = {.axis = 0}, .results = results}, "key_bits", bits);
    }
  }
}

TEST_CASE("each number of items for a thread and each side of a tile") {
  if (on_cpu()) return;
  for (const DLDataType type : {kInt8, kFloat16, kFloat32, kFloat64}) {
    for (const int64_t items : {4, 8, 12, 16, 20, 24, 28, 32}) {
      for (const int64_t threads : {1, 2, 16, 32, 64, 96, 512}) {
        for (const int64_t length : {items * threads, items * threads + 1}) {
          if (settings.reduced && length % 2 == 1) continue;
          check(type, {300 / threads + 2, length}, {.options = {.axis = 1}}, "processors", 1);
        }
      }
    }
    for (const int64_t length : {20479, 20480, 20481, 21503, 21504, 21505}) {
      check(type, {2, length}, {.options = {.axis = 1}}, "processors", 1);
    }
  }
}

TEST_CASE("64 KB of shared memory is enough") {
  if (on_cpu()) return;
  for (const DLDataType type : {kInt8, kFloat16, kFloat32, kFloat64}) {
    for (const int64_t length : {30, 500, 1024, 4096, 5120, 5121, 9216, 9217, 16384, 30000}) {
      check(type, {2, length}, {.options = {.axis = 1}}, "shared_bytes", 64 << 10);
      check(type, {length, length < 4096 ? 70 : 5}, {.options = {.axis = 0}}, "shared_bytes", 64 << 10);
    }
  }
}

}  // namespace sorus::test::sort
