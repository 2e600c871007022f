// SplitMix64: the same numbers on every platform, and quick enough to fill large arrays.
#pragma once

#include <cstdint>

namespace sorus::test {

class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t bits() {
    uint64_t mixed = state_ += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
    return mixed ^ mixed >> 31;
  }

  int64_t below(int64_t limit) { return static_cast<int64_t>(bits() % static_cast<uint64_t>(limit)); }

  // A multiple of 2^-fraction_bits in [-1, 1).
  double signed_fraction(int fraction_bits) {
    return static_cast<double>(static_cast<int64_t>(bits()) >> (63 - fraction_bits) << (63 - fraction_bits)) *
           0x1p-63;
  }

 private:
  uint64_t state_;
};

}  // namespace sorus::test
