// An oracle's result, with enough beside it to tell rounding from a fault.
#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "support/elements.hpp"

namespace sorus::test {

class Expected {
 public:
  // `terms` bounds how many products are summed into one element.
  Expected(int64_t count, int64_t terms) : sums_(count), terms_(terms) {}

  // `magnitude` is what the term would be if nothing inside it had cancelled.
  void add(int64_t index, double term, double magnitude) {
    sums_[index].value += term;
    sums_[index].magnitude += magnitude;
  }
  void add(int64_t index, double term) { add(index, term, std::abs(term)); }

  // A bad index affects these elements: one at least must be NaN, and the others may be anything.
  void spoil(int64_t first, int64_t count, int64_t stride = 1);

  // Empty if `found` is these sums, computed in float32 (or float64) and rounded once to `type`.
  [[nodiscard]] std::string mismatch(Values found, DLDataType type) const;

 private:
  struct Sum {
    double value = 0;
    double magnitude = 0;
  };
  struct Range {
    int64_t first;
    int64_t count;
    int64_t stride;
  };

  std::vector<Sum> sums_;
  std::vector<Range> spoiled_;
  int64_t terms_;
};

}  // namespace sorus::test
