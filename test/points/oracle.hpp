// Point clouds for tests, and the defining loops of each operation in float64.
#pragma once

#include <array>

#include "support/elements.hpp"
#include "support/expected.hpp"
#include "support/random.hpp"

namespace sorus::test::points {

inline constexpr std::array kRealTypes = {kFloat32, kBfloat16, kFloat64, kFloat16};

// Numbers in [-1, 1) that the type holds exactly.
Values draw(Random& random, DLDataType type, int64_t count);
Values plus(Values values, double offset);

enum class Wiring : uint8_t {
  kRandom,  // any centre, and repeats
  kGaps,    // some neighbours and centres are -1
  kHubs,    // most neighbours and centres are a few points
};

struct Sizes {
  int64_t clouds;
  int64_t points;
  int64_t queries;
  int64_t neighbors;
  int64_t inputs;
  int64_t outputs = 0;
  int64_t axes = 3;
  Wiring wiring = Wiring::kGaps;

  [[nodiscard]] Shape neighbor_shape() const { return {clouds, neighbors, queries}; }
  [[nodiscard]] std::string name() const;
};

Values draw_neighbors(Random& random, const Sizes& sizes);

struct Layer {
  Sizes sizes;
  bool is_conv;
  Values features;
  Values positions;
  Values neighbors;
  Values theta;
  Values bias;
  Values grad;

  Layer(const Sizes& layer_sizes, bool conv, DLDataType data, DLDataType parameters, uint64_t seed);

  [[nodiscard]] std::string name() const { return is_conv ? "points.flex_conv" : "points.flex_deconv"; }
  [[nodiscard]] Shape out_shape() const {
    return {sizes.clouds, sizes.outputs, is_conv ? sizes.queries : sizes.points};
  }
  // Of features, theta, bias and positions.
  [[nodiscard]] std::array<Shape, 4> gradient_shapes() const;
};

struct LayerAnswer {
  Expected out;
  std::array<Expected, 4> gradients;
};

LayerAnswer solve(const Layer& layer);

struct Chosen {
  Values values;
  Values points;
};

Chosen pool(const Sizes& sizes, const Values& features, const Values& neighbors);

struct Search {
  Shape shape;  // of positions
  Values positions;
  int64_t k;
  int64_t query_count = -1;  // none
  Values queries = {};
  Values lengths = {};

  [[nodiscard]] Shape result_shape() const { return {shape[0], k, query_count < 0 ? shape[2] : query_count}; }
};

// Compares every `step`-th query's results with those of all pairs. Empty if they are the same.
std::string nearest_mismatch(const Search& search, bool in_float64, const Chosen& found, int64_t step = 1);

// Whether two lists are equal, with NaN equal to itself.
bool same(const Values& a, const Values& b);

}  // namespace sorus::test::points
