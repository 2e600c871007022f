// One sort, with its arguments in guarded memory, and its comparison with the oracle.
#pragma once

#include <string>

#include "sort/oracle.hpp"
#include "support/call.hpp"

namespace sorus::test::sort {

enum class Results : uint8_t { kBoth, kValuesOnly, kIndicesOnly, kInPlace, kInPlaceValuesOnly };

struct Setup {
  Options options = {};
  Results results = Results::kBoth;
  Layout x = kCompact;
  Layout values = kCompact;
  Layout indices = kCompact;
  const char* operation = "sort";
};

class Trial {
 public:
  Trial(DLDataType type, const Shape& shape, const Patterns& elements, const Setup& setup = {});

  Call& call() { return call_; }
  void assign(const Patterns& elements);
  [[nodiscard]] Patterns indices() const { return unpack(indices_->dtype, indices_.bytes()); }

  // Empty if the outputs are right and nothing else has changed.
  [[nodiscard]] std::string mismatch() const;
  // Runs the call first.
  std::string fault();

 private:
  Setup setup_;
  Patterns elements_;
  Array x_;
  Array values_;
  Array indices_;
  Call call_;
};

}  // namespace sorus::test::sort
