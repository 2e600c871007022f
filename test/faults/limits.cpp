// The stated limits, in a process that has little memory and time to spare.
#include <sys/resource.h>

#include <fstream>
#include <iostream>

#include "core/child.hpp"
#include "faults/every_operation.hpp"

namespace sorus::test::faults {
namespace {

constexpr int64_t two_to(int power) { return int64_t{1} << power; }

// Any number of zeros, in 16 bytes.
View zeros(DLDataType type, const Shape& shape) {
  alignas(16) static char zero[16];
  return {zero, type, shape, Shape(shape.size(), 0), kCpu};
}
View reals(const Shape& shape) { return zeros(kFloat32, shape); }
View indices(const Shape& shape) { return zeros(kInt64, shape); }

void check_refused(Call& call, const Failure& expected) {
  const std::string report = in_child([&] {
    constexpr rlim_t kSpareBytes = 16 << 20;
    constexpr rlim_t kSeconds = 1;
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    for (const auto& [resource, most] :
         {std::pair{RLIMIT_AS, pages * getpagesize() + kSpareBytes}, {RLIMIT_CPU, kSeconds}}) {
      const rlimit limit = {most, most};
      if (setrlimit(resource, &limit) != 0) return 2;
    }
    const Outcome outcome = call.run();
    if (outcome == expected) return 0;
    std::cerr << outcome << '\n';
    return 1;
  });
  CHECK_MESSAGE(report == "exit 0", call.name(), " must give ", expected);
}

struct Option {
  const char* name;
  SorusValue value;
};

void check_limit(const std::string& name, std::initializer_list<const SorusTensor*> inputs,
                 const char* phrase, std::initializer_list<Option> options = {},
                 int code = SORUS_ERROR_VALUE) {
  Call call(name, inputs);
  for (const Option& option : options) call.option(option.name, option.value);
  check_refused(call, {code, {name, phrase}});
}

}  // namespace

// A sanitizer needs more addresses than any cap leaves.
TEST_SUITE_BEGIN("limits" * doctest::skip(kIsSanitized));

TEST_CASE("no tensor has over 32 axes or 2^60 bytes") {
  if (!on_cpu()) return;
  for (const SorusOperation* operation : operations()) {
    if (operation->input_count == 0) continue;
    check_limit(operation->name, {reals(Shape(33, 1))}, "at most 32 axes");
    check_limit(operation->name, {reals({two_to(30), two_to(28) + 1})}, "2^60 bytes");
  }
}

TEST_CASE("hinge limits") {
  if (!on_cpu()) return;
  for (const std::string kind : {"tree", "fern"}) {
    const Shape too_deep = {1, kind == "tree" ? two_to(31) - 1 : 31};
    const View x = reals({1, 1});
    check_limit(kind + ".forward", {x, reals(too_deep), indices(too_deep), reals({1, two_to(31)})},
                "1 to 30");
    check_limit(kind + ".leaf_counts", {x, reals(too_deep), indices(too_deep)}, "1 to 30");
    check_limit(kind + ".fix_thresholds", {reals(too_deep), indices(too_deep)}, "1 to 30");

    const View thresholds = reals({1, 1});
    const View ordinals = indices({1, 1});
    const View weights = reals({1, 2});
    check_limit(kind + ".forward", {x, thresholds, ordinals, reals({1, 2, two_to(28) + 1})}, "2^28");
    const View many = reals({two_to(31), 1});
    check_limit(kind + ".sparse_backward", {many, thresholds, ordinals, weights, many}, "2^31 walks");
    const View image = reals({1, 1, two_to(31)});
    const Option deterministic = {"deterministic", integer(1)};
    check_limit(kind + ".backward", {image, thresholds, ordinals, weights, image}, "2^31 walks",
                {deterministic});
    check_limit(kind + ".backward", {reals({1, two_to(32)}), thresholds, ordinals, weights, x},
                "2^32 channels", {deterministic});
  }
}

TEST_CASE("sort limits") {
  if (!on_cpu()) return;
  check_limit("sort", {reals({two_to(32)})}, "at most 4294967295 elements");
  check_limit("sort", {reals({two_to(31) + 1})}, "expected int64", {{"index_dtype", integer(1)}});
}

TEST_CASE("sparse limits") {
  if (!on_cpu()) return;
  const Shape too_many = {two_to(32), two_to(31) + 1};
  for (const char* name : {"sparse.coalesce", "sparse.to_dense", "sparse.to_csr"}) {
    check_limit(name, {indices({2, 1}), reals({1})}, "2^63 cells", {{"shape", list(too_many)}});
  }
  const Shape square = {2, 2};
  check_limit("sparse.coalesce", {indices({2, two_to(32)}), reals({two_to(32)})},
              "at most 4294967295 entries", {{"shape", list(square)}});
}

TEST_CASE("points limits") {
  if (!on_cpu()) return;
  const View cloud = reals({1, 3, 4});
  check_limit("points.knn", {reals({2, 3, two_to(30)})}, "2^31");
  check_limit("points.knn", {cloud}, "k: expected", {{"k", integer(two_to(27) + 1)}});
  check_limit("points.flex_pool", {cloud, indices({1, two_to(16), two_to(15)})}, "2^31 elements");
  check_limit("points.flex_conv",
              {cloud, cloud, indices({1, 1, 4}), reals({3, 3, two_to(27) + 1}), reals({3, two_to(27) + 1})},
              "2^27 output channels");
}

TEST_CASE("within the limits a call that needs too much memory says so") {
  if (!on_cpu()) return;
  const Shape deepest = {4, two_to(30) - 1};
  check_limit("tree.forward", {reals({1, 1}), reals(deepest), indices(deepest), reals({4, two_to(30)})},
              "memory", {}, SORUS_ERROR_MEMORY);
  check_limit("sort", {reals({two_to(32) - 1})}, "memory", {}, SORUS_ERROR_MEMORY);
  const Shape vast = {two_to(20), two_to(20)};
  check_limit("sparse.to_dense", {indices({2, 1}), reals({1})}, "memory", {{"shape", list(vast)}},
              SORUS_ERROR_MEMORY);
  check_limit("points.knn", {reals({1, 3, 4})}, "memory", {{"k", integer(two_to(27))}}, SORUS_ERROR_MEMORY);
}

TEST_SUITE_END();

}  // namespace sorus::test::faults
