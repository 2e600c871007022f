// What a sort must give, from comparing decoded numbers: it shares nothing with the key mapping.
#pragma once

#include <cstdint>
#include <vector>

#include "support/elements.hpp"

namespace sorus::test::sort {

inline constexpr DLDataType kBool{kDLBool, 8, 1};
inline constexpr DLDataType kInt8{kDLInt, 8, 1};
inline constexpr DLDataType kInt16{kDLInt, 16, 1};
inline constexpr DLDataType kUint16{kDLUInt, 16, 1};
inline constexpr DLDataType kUint32{kDLUInt, 32, 1};
inline constexpr DLDataType kUint64{kDLUInt, 64, 1};

// Elements as their bit patterns, in row-major order.
using Patterns = std::vector<uint64_t>;

Bytes pack(DLDataType type, const Patterns& patterns);
Patterns unpack(DLDataType type, const Bytes& bytes);

struct Options {
  int64_t axis = -1;
  bool descending = false;
  bool nan_last = false;
  bool signed_zeros = false;
  bool flat_indices = false;
  bool one_based = false;
  bool narrow_indices = false;
};

struct Sorted {
  Patterns values;
  Patterns indices;
};

Sorted expected_sort(DLDataType type, const Shape& shape, const Patterns& elements, const Options& options);

enum class Spread : uint8_t {
  kAnyBits,    // every pattern is as likely, those of NaNs too
  kAwkward,    // half are extremes, zeros and NaNs, so there are many ties
  kClustered,  // a few bits differ, anywhere in the element
  kEqual,
  kRising,
  kFalling,
};

Patterns draw(DLDataType type, int64_t count, Spread spread, uint64_t seed);

}  // namespace sorus::test::sort
