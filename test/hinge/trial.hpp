// One problem in one set of types and layouts, on the device under test.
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

class Trial {
 public:
  static constexpr uint32_t kAllGradients = 0b111;

  Trial(const Sizes& sizes, const Twists& twists, const Variant& variant);

  // With a status, these expect the fault that break_ordinal planted, if there is one.
  void check_forward(SorusStatus* status = nullptr) const;
  void check_backward(uint32_t needs = kAllGradients, SorusStatus* status = nullptr) const;
  void check_inputs_untouched() const;

  // Ordinals that no walk reaches may hold anything.
  void break_unreached_ordinals();
  // Plants one fault that a walk does reach, checks how both kinds of call report it, and mends it.
  void check_bad_ordinal();

 private:
  [[nodiscard]] double bad_ordinal(uint64_t choice) const;
  void store_ordinals();
  [[nodiscard]] Outcome run(Call& call, SorusStatus* status) const;
  void check_fault(const Outcome& outcome, const std::string& operation) const;

  Variant variant_;
  Layout output_layout_;
  Problem problem_;
  Array x_;
  Array thresholds_;
  Array ordinals_;
  Array weights_;
  Array grad_;
  Answer answer_;
  int64_t broken_node_ = -1;
};

// Runs trees and ferns of these sizes in as many types as their cost allows; small ones get all.
void run_case(const Sizes& sizes, const Twists& twists = {});

}  // namespace sorus::test::hinge
