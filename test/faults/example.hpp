// A call to any operation, as plain data.
#pragma once

#include <sorus.h>

#include <algorithm>
#include <array>
#include <string>
#include <utility>
#include <vector>

#include "support/array.hpp"

namespace sorus::test::faults {

struct Operand {
  bool given = true;
  DLDataType type = kFloat32;
  Shape shape;
  Bytes elements;             // in row-major order
  Layout repeats = kCompact;  // the axes along which they repeat: kSameRows, kSameColumns
};

struct Setting {
  bool given = false;
  int64_t integer = 0;
  double real = 0;
  Shape list;
};

struct Example {
  const SorusOperation* operation;
  std::vector<Operand> inputs;
  std::vector<Setting> options;
  uint32_t needs = 0;
  uint32_t flags = 0;
  bool in_place = false;  // wherever the operation allows it

  [[nodiscard]] int64_t base() const { return (flags & SORUS_ONE_BASED) != 0 ? 1 : 0; }
  [[nodiscard]] uint32_t all_outputs() const { return (1U << operation->output_count) - 1; }
  // The input that is also this output, or -1.
  [[nodiscard]] int input_under(int output) const;
  // Changes every axis, integer option and entry of a list that has this length.
  void replace_length(int64_t length, int64_t replacement);
  [[nodiscard]] std::string text() const;
};

template <class Entry>
using PerArgument = std::array<Entry, SORUS_MAX_ARGUMENTS>;

// An example's SorusCall, whose tensors are yet to be put in. The example must outlive it.
struct Request : SorusCall {
  explicit Request(const Example& example);
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;

  PerArgument<SorusTensor*> input_slots{};
  PerArgument<SorusTensor*> output_slots{};
  PerArgument<SorusValue> values{};
};

inline Shape shape_of(const SorusShape& shape) { return {shape.shape, shape.shape + shape.ndim}; }

inline constexpr std::array<DLDataType, 16> kElementTypes = {{kFloat32,
                                                              kFloat64,
                                                              kFloat16,
                                                              kBfloat16,
                                                              kInt32,
                                                              kInt64,
                                                              kUint8,
                                                              {kDLInt, 8, 1},
                                                              {kDLInt, 16, 1},
                                                              {kDLUInt, 16, 1},
                                                              {kDLUInt, 32, 1},
                                                              {kDLUInt, 64, 1},
                                                              {kDLBool, 8, 1},
                                                              {kDLComplex, 32, 1},
                                                              {kDLComplex, 64, 1},
                                                              {kDLComplex, 128, 1}}};

// The type of a complex number's parts; any other type is its own.
DLDataType part_of(DLDataType type);
inline bool has_reals(DLDataType type) {
  return type.code == kDLFloat || type.code == kDLBfloat || type.code == kDLComplex;
}
inline bool may_be_index(DLDataType type) { return type.code == kDLInt && type.bits >= 32; }

// All that are loaded and have kernels for both the CPU and the device under test.
std::vector<const SorusOperation*> operations();

}  // namespace sorus::test::faults
