// Element types: their DLPack codes, the 16-bit reals, and dispatch from one to the other.
#pragma once

#include <dlpack/dlpack.h>

#include <bit>
#include <cstdint>
#include <string>
#include <type_traits>

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

#include "sorus/portable.hpp"

SORUS_INLINE constexpr bool operator==(DLDataType a, DLDataType b) {
  return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
}

namespace sorus {

// The host conversions have no branches, so that loops over them vectorise. All round to nearest even.
struct Float16 {
  uint16_t bits;

  Float16() = default;

  SORUS_INLINE explicit Float16(float value) {
#ifdef __CUDA_ARCH__
    bits = __half_as_ushort(__float2half_rn(value));
#else
    const auto all = std::bit_cast<uint32_t>(value);
    const uint32_t size = all & 0x7fffffffU;
    // Floats near 0.5 are spaced like subnormal halves, so adding 0.5 does the rounding.
    const uint32_t subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(size) + 0.5F) - 0x3f000000U;
    const uint32_t normal = (size - (112U << 23) + 0xfffU + ((size >> 13) & 1)) >> 13;
    const uint32_t finite = size < (113U << 23) ? subnormal : smaller(normal, 0x7c00U);
    bits = static_cast<uint16_t>((size > 0x7f800000U ? 0x7e00U : finite) | ((all >> 16) & 0x8000U));
#endif
  }

  SORUS_INLINE explicit operator float() const {
#ifdef __CUDA_ARCH__
    return __half2float(__ushort_as_half(bits));
#else
    const uint32_t size = bits & 0x7fffU;
    const auto subnormal = std::bit_cast<uint32_t>(static_cast<float>(static_cast<int>(size)) * 0x1p-24F);
    const uint32_t normal = (size << 13) + (size >= 0x7c00U ? 224U << 23 : 112U << 23);
    return std::bit_cast<float>((size < 0x400U ? subnormal : normal) | ((bits & 0x8000U) << 16));
#endif
  }
};

struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;

  SORUS_INLINE explicit BFloat16(float value) {
#ifdef __CUDA_ARCH__
    bits = __bfloat16_as_ushort(__float2bfloat16_rn(value));
#else
    const auto all = std::bit_cast<uint32_t>(value);
    const uint32_t rounded = all + 0x7fffU + ((all >> 16) & 1);
    bits = static_cast<uint16_t>(((all & 0x7fffffffU) > 0x7f800000U ? all | 0x400000U : rounded) >> 16);
#endif
  }

  SORUS_INLINE explicit operator float() const {
#ifdef __CUDA_ARCH__
    return __uint_as_float(uint32_t{bits} << 16);
#else
    return std::bit_cast<float>(uint32_t{bits} << 16);
#endif
  }
};

// The type that arithmetic on a stored real is done in.
template <class Stored>
using Computed = std::conditional_t<std::is_same_v<Stored, double>, double, float>;

template <class T>
SORUS_INLINE constexpr DLDataType dtype_of() {
  constexpr uint8_t kCode = std::is_same_v<T, bool>       ? kDLBool
                            : std::is_same_v<T, BFloat16> ? kDLBfloat
                            : !std::is_integral_v<T>      ? kDLFloat
                            : std::is_signed_v<T>         ? kDLInt
                                                          : kDLUInt;
  return {kCode, 8 * sizeof(T), 1};
}

SORUS_INLINE constexpr int64_t size_of(DLDataType dtype) { return dtype.bits / 8; }
constexpr bool is_real(DLDataType dtype) { return dtype.code == kDLFloat || dtype.code == kDLBfloat; }
constexpr bool is_index(DLDataType dtype) { return dtype.code == kDLInt && dtype.bits >= 32; }

inline std::string to_text(DLDataType dtype) {
  const std::string bits = std::to_string(dtype.bits);
  const std::string lanes = dtype.lanes == 1 ? "" : " with " + std::to_string(dtype.lanes) + " lanes";
  switch (dtype.code) {
    case kDLInt:
      return "int" + bits + lanes;
    case kDLUInt:
      return "uint" + bits + lanes;
    case kDLFloat:
      return "float" + bits + lanes;
    case kDLBfloat:
      return "bfloat" + bits + lanes;
    case kDLComplex:
      return "complex" + bits + lanes;
    case kDLBool:
      return (dtype.bits == 8 ? "bool" : "bool" + bits) + lanes;
    default:
      return "type code " + std::to_string(dtype.code) + " of " + bits + " bits" + lanes;
  }
}

// Calls visit(Bits{}) with the unsigned type of 8, 16, 32 or 64 bits.
template <class Visit>
void dispatch_bits(int64_t bits, Visit&& visit) {
  if (bits == 8) return visit(uint8_t{});
  if (bits == 16) return visit(uint16_t{});
  if (bits == 32) return visit(uint32_t{});
  visit(uint64_t{});
}

// Reals whose stored type is known only at run time, read and written as `Real`: one kernel then serves
// all the types that are computed in `Real`.
template <class Real>
struct RealArray {
  void* data;
  DLDataType dtype;

  // Calls visit(typed pointer). Put a loop inside, to test the type once for all of it.
  template <class Visit>
  SORUS_INLINE void with_type(Visit&& visit) const {
    if constexpr (std::is_same_v<Real, float>) {
      if (dtype.code == kDLBfloat) return visit(static_cast<BFloat16*>(data));
      if (dtype.bits == 16) return visit(static_cast<Float16*>(data));
    }
    visit(static_cast<Real*>(data));
  }

  RealArray advanced(int64_t count) const {
    return {static_cast<char*>(data) + count * size_of(dtype), dtype};
  }

  SORUS_INLINE Real operator[](int64_t at) const {
    if constexpr (std::is_same_v<Real, float>) {
      if (dtype.bits == 16) {
        return dtype.code == kDLBfloat ? Real(static_cast<const BFloat16*>(data)[at])
                                       : Real(static_cast<const Float16*>(data)[at]);
      }
    }
    return static_cast<const Real*>(data)[at];
  }
};

// Stores a computed value, rounding it if need be.
template <class Stored, class Real>
SORUS_INLINE void store(Stored* target, Real value) {
  *target = Stored(value);
}

// int32 or int64 indices, counted from 0 or 1.
struct IndexArray {
  const void* data;
  bool wide;
  int32_t base;

  SORUS_INLINE int64_t stored(int64_t at) const {
    return wide ? static_cast<const int64_t*>(data)[at] : static_cast<const int32_t*>(data)[at];
  }

  // From 0, and unsigned so that one comparison checks both ends of the range.
  SORUS_INLINE uint64_t operator[](int64_t at) const { return static_cast<uint64_t>(stored(at)) - base; }
};

}  // namespace sorus
