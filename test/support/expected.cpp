#include "support/expected.hpp"

#include <sstream>
#include <utility>

namespace sorus::test {

void Expected::spoil(int64_t first, int64_t count, int64_t stride) {
  if (count > 0) spoiled_.push_back({first, count, stride});
}

std::string Expected::mismatch(Values found, DLDataType type) const {
  std::ostringstream report;
  report.precision(10);
  if (found.size() != sums_.size()) {
    report << "expected " << sums_.size() << " elements, found " << found.size();
    return report.str();
  }
  for (const auto& [first, count, stride] : spoiled_) {
    bool has_nan = false;
    for (int64_t i = first; i < first + count * stride; i += stride) {
      has_nan |= std::isnan(std::exchange(found[i], sums_[i].value));
    }
    if (!has_nan) {
      report << "no NaN among the " << count << " elements from " << first << " that a bad index affects";
      return report.str();
    }
  }

  // Rounding errors of a sum in any order grow like a random walk.
  const double summing = 2 * unit_roundoff(type.bits == 64 ? kFloat64 : kFloat32) * (4 + std::sqrt(terms_));
  const double storing = unit_roundoff(type);
  const double underflow = name_of(type) == "float16" ? 0x1p-25 : 0;
  int64_t wrong = 0;
  for (size_t i = 0; i < found.size(); ++i) {
    const auto [value, magnitude] = sums_[i];
    if (std::isfinite(value)) {
      if (std::abs(found[i] - value) <= summing * magnitude + storing * std::abs(value) + underflow) continue;
    } else if (found[i] == value || (std::isnan(found[i]) && std::isnan(value))) {
      continue;
    }
    if (++wrong <= 4) report << '[' << i << "] expected " << value << ", found " << found[i] << "; ";
  }
  if (wrong > 0) report << wrong << " of " << found.size() << " are wrong";
  return report.str();
}

}  // namespace sorus::test
