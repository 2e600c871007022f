// The case table: each side of every switch between methods, on either device, against the oracle.
#include <array>

#include "sort/trial.hpp"
#include "support/random.hpp"
#include "support/test.hpp"
#include "support/thread_count.hpp"

namespace sorus::test::sort {
namespace {

constexpr std::array kTypes{kBool,  kInt8,   kUint8,   kInt16,    kUint16,  kInt32,  kUint32,
                            kInt64, kUint64, kFloat16, kBfloat16, kFloat32, kFloat64};
constexpr std::array kWidths{kInt8, kBfloat16, kFloat32, kFloat64};
constexpr std::array kResults{Results::kBoth, Results::kValuesOnly, Results::kIndicesOnly, Results::kInPlace,
                              Results::kInPlaceValuesOnly};
constexpr std::array kSpreads{Spread::kAnyBits, Spread::kAwkward, Spread::kClustered,
                              Spread::kEqual,   Spread::kRising,  Spread::kFalling};

// A shape for each method: sorted along axis 1, and small enough to be tried in many ways.
const std::vector<Shape> kRegimes{{67, 3},    {3, 29, 5}, {9, 700},     {2, 1500, 9},
                                  {2, 70001}, {1, 70001}, {2, 33001, 3}};

Options random_options(Random& random, int64_t axis) {
  const auto coin = [&] { return random.below(2) == 0; };
  return {axis, coin(), coin(), coin(), random.below(4) == 0, coin(), coin()};
}

void check(DLDataType type, const Shape& shape, Spread spread, const Setup& setup, Random& random) {
  const uint64_t seed = random.bits();
  INFO(name_of(type), " ", shape, " axis ", setup.options.axis, " spread ", static_cast<int>(spread),
       " results ", static_cast<int>(setup.results), " layouts ", setup.x, " ", setup.values, " ",
       setup.indices, " seed ", seed);
  CHECK(Trial(type, shape, draw(type, count_of(shape), spread, seed), setup).fault() == "");
}

// Under a sanitizer, each case takes one of the widths.
template <class Visit>
void for_each_width(Random& random, Visit visit) {
  if (settings.reduced) return visit(kWidths.at(random.below(kWidths.size())));
  for (const DLDataType type : kWidths) visit(type);
}

void check_shapes(const std::vector<Shape>& shapes, int64_t axis) {
  Random random(count_of(shapes.front()));
  for (const Shape& shape : shapes) {
    for_each_width(random, [&](DLDataType type) {
      check(type, shape, Spread::kAwkward, {.options = random_options(random, axis)}, random);
    });
  }
}

}  // namespace

TEST_SUITE_BEGIN("cases");

TEST_CASE("every short length") {
  std::vector<Shape> shapes;
  for (int64_t length = 1; length <= 170; ++length) shapes.push_back({67, length});
  check_shapes(shapes, 1);
}

TEST_CASE("a few rows around each power of two") {
  std::vector<Shape> shapes;
  for (int64_t length = 128; length <= 1 << 17; length *= 2) {
    shapes.insert(shapes.end(),
                  {{3, length - 1}, {1, length}, {2, length}, {1, length + 1}, {3, length * 3 / 2}});
  }
  check_shapes(shapes, 1);
}

// A GPU gives each thread more of a row, and each multiprocessor longer rows, once it has work enough.
TEST_CASE("enough rows to fill a card") {
  Random random(6);
  const int64_t count = on_cpu() ? 50'000 : 1'200'000;
  for (const int64_t length : {3, 16, 21, 128, 641, 1025, 4096, 4097, 8193, 16384, 16385}) {
    for (const DLDataType type : {kFloat32, kInt8}) {
      if (settings.reduced && random.below(4) != 0) continue;
      check(type, {count / length, length}, Spread::kAwkward, {.options = random_options(random, 1)}, random);
    }
  }
}

TEST_CASE("columns of every height and number") {
  check_shapes({{2, 1000},
                {31, 33},
                {100, 15},
                {1000, 17},
                {1025, 100},
                {2049, 3},
                {4097, 5},
                {8192, 4},
                {8193, 40},
                {20000, 2},
                {33000, 3},
                {9000, 128},
                {9000, 129}},
               0);
}

TEST_CASE("long and thin shapes along each axis") {
  Random random(19);
  for (const Shape& shape : {Shape{1'000'000, 3}, Shape{3, 1'000'000}, Shape{70'000, 2}}) {
    for (const int64_t axis : {0, 1}) {
      check(kFloat32, shape, Spread::kAwkward, {.options = {.axis = axis}}, random);
    }
  }
}

TEST_CASE("every type in every order") {
  Random random(1);
  for (const DLDataType type : kTypes) {
    for (const Shape& shape : {Shape{5, 27}, Shape{3, 1100}, Shape{33001}}) {
      for (int order = 0; order < (type.code == kDLFloat || type.code == kDLBfloat ? 8 : 2); ++order) {
        const Options options{
            .descending = (order & 1) != 0, .nan_last = (order & 2) != 0, .signed_zeros = (order & 4) != 0};
        check(type, shape, Spread::kAwkward, {.options = options}, random);
      }
    }
  }
}

TEST_CASE("every spread of values") {
  Random random(2);
  for (const Shape& shape : {Shape{40, 50}, Shape{3, 5000}, Shape{1, 300'000}, Shape{3, 140'000}}) {
    for (const Spread spread : kSpreads) {
      for_each_width(random, [&](DLDataType type) {
        check(type, shape, spread, {.options = random_options(random, 1)}, random);
      });
    }
  }
}

TEST_CASE("every choice of results") {
  Random random(3);
  for (const Shape& shape : kRegimes) {
    for (const Results results : kResults) {
      for (const bool narrow : {false, true}) {
        Options options = random_options(random, 1);
        options.narrow_indices = narrow;
        for_each_width(random, [&](DLDataType type) {
          check(type, shape, Spread::kAwkward, {.options = options, .results = results}, random);
        });
      }
    }
  }
}

TEST_CASE("any layout of each tensor") {
  Random random(4);
  const auto layout = [&] {
    Layout flags = kCompact;
    for (const Layout flag : {kTransposed, kChannelsLast, kBackwards, kGaps, kPadded, kOffByOne}) {
      if (random.below(4) == 0) flags |= flag;
    }
    return flags;
  };
  std::vector<Shape> shapes = kRegimes;
  shapes.insert(shapes.end(), {{40, 5, 3}, {3, 4, 5, 6, 7}});
  for (const Shape& shape : shapes) {
    for (int round = 0; round < (settings.reduced ? 8 : 40); ++round) {
      const int64_t axis = round % 4 == 0 ? random.below(std::ssize(shape)) : 1;
      Setup setup{random_options(random, axis), kResults.at(round % kResults.size()), layout(), layout(),
                  layout()};
      if (setup.results == Results::kBoth && round % 3 != 0) {
        setup.x |= round % 3 == 1 ? kSameRows : kSameColumns;
      }
      check(kTypes.at(random.below(kTypes.size())), shape, Spread::kAwkward, setup, random);
    }
  }
}

TEST_CASE("any number of threads") {
  if (!on_cpu()) return;
  Random random(5);
  for (const int threads : {1, 3, 8}) {
    const ThreadCount count(threads);
    for (const Shape& shape : {Shape{1, 400'000}, Shape{2, 70'000}, Shape{5, 3000}}) {
      for (const Spread spread : {Spread::kAwkward, Spread::kClustered}) {
        for_each_width(random, [&](DLDataType type) { check(type, shape, spread, {}, random); });
      }
    }
  }
}

}  // namespace sorus::test::sort
