// Element types, and conversions that share no code with the library under test.
#pragma once

#include <dlpack/dlpack.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace sorus::test {

using Shape = std::vector<int64_t>;
using Values = std::vector<double>;
using Bytes = std::vector<unsigned char>;

inline constexpr DLDataType kFloat16{kDLFloat, 16, 1};
inline constexpr DLDataType kBfloat16{kDLBfloat, 16, 1};
inline constexpr DLDataType kFloat32{kDLFloat, 32, 1};
inline constexpr DLDataType kFloat64{kDLFloat, 64, 1};
inline constexpr DLDataType kInt32{kDLInt, 32, 1};
inline constexpr DLDataType kInt64{kDLInt, 64, 1};
inline constexpr DLDataType kUint8{kDLUInt, 8, 1};

int64_t count_of(const Shape& shape);
int64_t size_of(DLDataType type);
std::string name_of(DLDataType type);

// The most that one rounding to a real type changes a number, relative to it.
double unit_roundoff(DLDataType type);

// Values that a 16-bit type cannot hold are cut towards zero.
Bytes encode(DLDataType type, const Values& values);
Values decode(DLDataType type, const Bytes& bytes);

}  // namespace sorus::test
