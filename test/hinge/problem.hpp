// A forest and a batch, as plain float64 values in row-major order.
#pragma once

#include <string>

#include "support/elements.hpp"

namespace sorus::test::hinge {

struct Sizes {
  int64_t batch;
  int64_t channels;
  Shape space;
  int64_t trees;
  int depth;
  Shape leaf;
  int64_t outputs = -1;  // of a linear layer, if there is one
};

// The type of x, y and their gradients, and that of thresholds and weights.
struct Types {
  DLDataType data;
  DLDataType parameters;
};

inline constexpr Types kAllTypes[] = {{kFloat32, kFloat32}, {kBfloat16, kBfloat16}, {kFloat64, kFloat64},
                                      {kFloat16, kFloat32}, {kFloat16, kFloat16},   {kBfloat16, kFloat32}};

enum class Data {
  kRandom,
  kTies,       // few distinct values, so that margins are often equal or zero
  kOneLeaf,    // all samples take the same path
  kNonFinite,  // some NaNs and infinities in every real input
  kSpread,     // grad's magnitude differs by many powers of ten between samples, and along a leaf
};

struct Problem : Sizes {
  Problem(const Sizes& sizes, bool is_fern) : Sizes(sizes), fern(is_fern) {}

  bool fern;
  Values x;
  Values thresholds;
  Values ordinals;  // from 0
  Values weights;
  Values grad;
  Values linear;
  Values bias;

  [[nodiscard]] std::string kind() const { return fern ? "fern" : "tree"; }
  [[nodiscard]] int64_t leaves() const { return int64_t{1} << depth; }
  [[nodiscard]] int64_t nodes() const { return fern ? depth : leaves() - 1; }
  [[nodiscard]] bool has_linear() const { return outputs >= 0; }
  [[nodiscard]] int64_t rows() const { return has_linear() ? outputs : trees; }
  [[nodiscard]] int64_t positions() const { return count_of(space); }
  [[nodiscard]] int64_t width() const { return count_of(leaf); }

  [[nodiscard]] Shape x_shape() const;
  [[nodiscard]] Shape node_shape() const { return {trees, nodes()}; }
  [[nodiscard]] Shape weight_shape() const;
  [[nodiscard]] Shape y_shape() const;
  [[nodiscard]] Shape linear_shape() const { return {has_linear() ? outputs : 0, trees}; }
  [[nodiscard]] Shape bias_shape() const { return {linear_shape()[0]}; }
};

// Margins of these values are exact in the type that `types` computes in, so rounding never decides a path.
Problem make_problem(const Sizes& sizes, bool fern, Types types, Data data, uint64_t seed);

}  // namespace sorus::test::hinge
