// A problem placed on the device under test, with its answer.
#pragma once

#include "hinge/oracle.hpp"
#include "support/call.hpp"

namespace sorus::test::hinge {

struct Twists {
  Data data = Data::kRandom;
  Layout x = kCompact;
  Layout parameters = kCompact;
  Layout grad = kCompact;
  Layout outputs = kCompact;
};

struct Variant {
  bool fern = false;
  Types types = kAllTypes[0];
  DLDataType index = kInt64;
  int base = 0;
  uint64_t seed = 1;

  [[nodiscard]] std::string name() const;
};

inline const Sizes kSmall{5, 4, {}, 3, 2, {2}};

struct Forest {
  explicit Forest(const Sizes& sizes = kSmall, const Twists& twists = {}, const Variant& chosen = {});

  // After a change to problem.ordinals.
  void store_ordinals();

  [[nodiscard]] Array poisoned_y() const;
  [[nodiscard]] std::array<Array, 3> poisoned_gradients() const;
  // With the linear layer, if the problem has one.
  [[nodiscard]] Call forward(SorusTensor* y = nullptr) const;
  [[nodiscard]] Call backward(std::initializer_list<SorusTensor*> gradients = {}) const;

  [[nodiscard]] Call sparse_backward(std::initializer_list<SorusTensor*> outputs = {}) const;

  // Empty if all outputs of a forward or backward call are right.
  [[nodiscard]] std::string mismatch(const Call& call) const;

  Variant variant;
  Layout output_layout;
  Problem problem;
  Array x;
  Array thresholds;
  Array ordinals;
  Array weights;
  Array grad;
  Array linear;
  Array bias;
  Answer answer;
};

}  // namespace sorus::test::hinge
