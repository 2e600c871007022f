// Arithmetic on every element type. Reals are computed in float64 and rounded once, integers wrap, and bools
// are counted, which makes their sum an or and their product an and.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "sorus/dtype.hpp"

namespace sorus::primitives {

// Every byte but 0 is true.
struct Bool {
  uint8_t byte;
};

// Aligned to its parts, as DLPack's are.
template <class Part>
struct Complex {
  Part real;
  Part imaginary;
};

template <class Element>
inline constexpr bool kIsComplex = false;
template <class Part>
inline constexpr bool kIsComplex<Complex<Part>> = true;

template <class Element>
inline constexpr bool kIsWhole = std::is_integral_v<Element> || std::is_same_v<Element, Bool>;
template <class Element>
inline constexpr bool kIsReal = !kIsWhole<Element> && !kIsComplex<Element>;

// The type that arithmetic on an element is done in.
template <class Element>
using Wide = std::conditional_t<kIsWhole<Element>, uint64_t,
                                std::conditional_t<kIsComplex<Element>, Complex<double>, double>>;

SORUS_INLINE Complex<double> operator+(Complex<double> a, Complex<double> b) {
  return {a.real + b.real, a.imaginary + b.imaginary};
}

SORUS_INLINE Complex<double> operator*(Complex<double> a, Complex<double> b) {
  return {a.real * b.real - a.imaginary * b.imaginary, a.real * b.imaginary + a.imaginary * b.real};
}

// The sum of nothing. For reals that is -0, which alone leaves every number as it is.
template <class Number>
SORUS_INLINE Number empty_sum() {
  if constexpr (kIsComplex<Number>) {
    return {-0.0, -0.0};
  } else if constexpr (kIsWhole<Number>) {
    return 0;
  } else {
    return -0.0;
  }
}

template <class Element>
SORUS_INLINE Wide<Element> widen(Element element) {
  if constexpr (kIsComplex<Element>) {
    return {widen(element.real), widen(element.imaginary)};
  } else if constexpr (std::is_same_v<Element, Bool>) {
    return element.byte != 0;
  } else if constexpr (std::is_arithmetic_v<Element>) {
    return element;
  } else {
    return static_cast<float>(element);
  }
}

// Of the two floats around an inexact value, the odd one: rounding that to 16 bits is then the only rounding.
SORUS_INLINE float round_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  const double error = value - nearest;
  const bool is_inexact = error < 0 || error > 0;
  const bool went_outwards = is_inexact && (error < 0) == (value > 0);
  return std::bit_cast<float>((std::bit_cast<uint32_t>(nearest) - uint32_t{went_outwards}) |
                              uint32_t{is_inexact});
}

template <class Element>
SORUS_INLINE Element narrow(Wide<Element> number) {
  if constexpr (kIsComplex<Element>) {
    using Part = decltype(Element::real);
    return {narrow<Part>(number.real), narrow<Part>(number.imaginary)};
  } else if constexpr (std::is_same_v<Element, Bool>) {
    return {number != 0};
  } else if constexpr (std::is_arithmetic_v<Element>) {
    return static_cast<Element>(number);
  } else {
    return Element(round_to_odd(number));
  }
}

// Neighbours in a row. On a GPU they move in one access, and must be aligned to all of it.
template <class T, int kCount>
struct Vector {
  T at[kCount];

  template <class Make>
  SORUS_INLINE static Vector of(const Make& make) {
    Vector made;
    SORUS_UNROLL
    for (int i = 0; i < kCount; ++i) made.at[i] = make(i);
    return made;
  }

  SORUS_INLINE static Vector load(const T* source) {
#ifdef __CUDA_ARCH__
    const Aligned whole = *reinterpret_cast<const Aligned*>(source);  // a member's copy would be split
    return whole.vector;
#else
    return of([source](int i) { return source[i]; });
#endif
  }

  SORUS_INLINE void store(T* target) const {
#ifdef __CUDA_ARCH__
    *reinterpret_cast<Aligned*>(target) = {*this};
#else
    for (int i = 0; i < kCount; ++i) target[i] = at[i];
#endif
  }

  SORUS_INLINE Vector operator+(const Vector& other) const {
    return of([&](int i) { return at[i] + other.at[i]; });
  }

 private:
  struct Aligned;
};

template <class T, int kCount>
struct alignas(kCount == 1 ? alignof(T) : kCount * sizeof(T)) Vector<T, kCount>::Aligned {
  Vector vector;
};

template <class Element, int kCount>
using Sums = Vector<Wide<Element>, kCount>;

template <class Element, int kCount>
SORUS_INLINE Sums<Element, kCount> empty_sums() {
  return Sums<Element, kCount>::of([](int /*i*/) { return empty_sum<Wide<Element>>(); });
}

template <class Element, int kCount>
SORUS_INLINE Sums<Element, kCount> widen(const Vector<Element, kCount>& elements) {
  return Sums<Element, kCount>::of([&](int i) { return widen(elements.at[i]); });
}

template <class Element, int kCount>
SORUS_INLINE Vector<Element, kCount> narrow(const Sums<Element, kCount>& sums) {
  return Vector<Element, kCount>::of([&](int i) { return narrow<Element>(sums.at[i]); });
}

// Calls visit(Element{}). Signed integers wrap as unsigned ones do, and so count as those.
template <class Visit>
void dispatch_element(DLDataType dtype, Visit&& visit) {
  switch (dtype.code) {
    case kDLBool:
      return visit(Bool{});
    case kDLBfloat:
      return visit(BFloat16{});
    case kDLFloat:
      if (dtype.bits == 16) return visit(Float16{});
      return dtype.bits == 32 ? visit(float{}) : visit(double{});
    case kDLComplex:
      if (dtype.bits == 32) return visit(Complex<Float16>{});
      return dtype.bits == 64 ? visit(Complex<float>{}) : visit(Complex<double>{});
    default:
      dispatch_bits(dtype.bits, visit);
  }
}

}  // namespace sorus::primitives
