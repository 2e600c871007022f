#include "support/elements.hpp"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <stdexcept>

namespace sorus::test {
namespace {

struct Bfloat16 {
  uint16_t bits = 0;

  Bfloat16() = default;
  explicit Bfloat16(double value)
      : bits(static_cast<uint16_t>(std::bit_cast<uint32_t>(static_cast<float>(value)) >> 16)) {}
  explicit operator double() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

// Scaling by 2^1008 turns a float16's exponent, subnormals included, into a float64's.
struct Float16 {
  static constexpr uint16_t kSign = 0x8000;
  static constexpr uint16_t kInfinity = 0x7c00;
  static constexpr uint16_t kNan = 0x7e00;
  uint16_t bits = 0;

  Float16() = default;
  explicit Float16(double value) : bits(std::isnan(value) ? kNan : kInfinity) {
    if (std::abs(value) < 65536) {
      bits = static_cast<uint16_t>(std::bit_cast<uint64_t>(std::abs(value) * 0x1p-1008) >> 42);
    }
    bits |= (std::bit_cast<uint64_t>(value) >> 48) & kSign;
  }
  explicit operator double() const {
    const uint64_t magnitude = bits & (kSign - 1);
    const uint64_t sign = (bits - magnitude) << 48;
    if (magnitude > kInfinity) return std::numeric_limits<double>::quiet_NaN();
    const double value = std::bit_cast<double>(sign | magnitude << 42) * 0x1p1008;
    return magnitude == kInfinity ? value * std::numeric_limits<double>::infinity() : value;
  }
};

template <class Visitor>
auto with_element(DLDataType type, Visitor visit) {
  const std::string name = name_of(type);
  if (name == "float16") return visit(Float16{});
  if (name == "bfloat16") return visit(Bfloat16{});
  if (name == "float32") return visit(float{});
  if (name == "float64") return visit(double{});
  if (name == "int32") return visit(int32_t{});
  if (name == "int64") return visit(int64_t{});
  if (name == "uint8" || type.code == kDLBool) return visit(uint8_t{});
  throw std::invalid_argument("the tests have no conversion for " + name);
}

}  // namespace

int64_t count_of(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t length : shape) count *= length;
  return count;
}

int64_t size_of(DLDataType type) { return type.bits / 8; }

std::string name_of(DLDataType type) {
  const std::string bits = std::to_string(type.bits);
  switch (type.code) {
    case kDLFloat:
      return "float" + bits;
    case kDLBfloat:
      return "bfloat" + bits;
    case kDLInt:
      return "int" + bits;
    case kDLUInt:
      return "uint" + bits;
    default:
      return "code " + std::to_string(type.code) + " of " + bits + " bits";
  }
}

double unit_roundoff(DLDataType type) {
  if (type.bits == 16) return type.code == kDLBfloat ? 0x1p-8 : 0x1p-11;
  return type.bits == 32 ? 0x1p-24 : 0x1p-53;
}

Bytes encode(DLDataType type, const Values& values) {
  return with_element(type, [&]<class Element>(Element element) {
    Bytes bytes(values.size() * sizeof element);
    unsigned char* next = bytes.data();
    for (const double value : values) {
      element = static_cast<Element>(value);
      std::memcpy(next, &element, sizeof element);
      next += sizeof element;
    }
    return bytes;
  });
}

Values decode(DLDataType type, const Bytes& bytes) {
  return with_element(type, [&](auto element) {
    Values values(bytes.size() / sizeof element);
    const unsigned char* next = bytes.data();
    for (double& value : values) {
      std::memcpy(static_cast<void*>(&element), next, sizeof element);
      value = static_cast<double>(element);
      next += sizeof element;
    }
    return values;
  });
}

}  // namespace sorus::test
