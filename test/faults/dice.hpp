// Random choices.
#pragma once

#include <iterator>

#include "support/random.hpp"

namespace sorus::test::faults {

class Dice : public Random {
 public:
  using Random::Random;

  bool one_in(int64_t count) { return below(count) == 0; }

  template <class Range>
  auto& among(Range& range) {
    return range[below(std::ssize(range))];
  }
};

}  // namespace sorus::test::faults
