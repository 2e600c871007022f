// A call's arguments as a plugin sees them, with checks that word their own errors.
#pragma once

#include <sorus_plugin.h>

#include <algorithm>
#include <initializer_list>
#include <span>
#include <string>

#include "sorus/dtype.hpp"
#include "sorus/error.hpp"

namespace sorus {

using Extents = std::span<const int64_t>;

// "[2, 3]", in the axis order that the caller thinks in.
inline std::string list_text(Extents values, uint32_t call_flags) {
  std::string text = "[";
  for (size_t i = 0; i < values.size(); ++i) {
    text += join(i ? ", " : "", values[call_flags & SORUS_REVERSED_AXES ? values.size() - 1 - i : i]);
  }
  return text + "]";
}

inline int64_t product(Extents extents) {
  int64_t count = 1;
  for (const int64_t extent : extents) count *= extent;
  return count;
}

// Sets a shape to the given runs of axes, one after another.
inline void set_shape(SorusShape& shape, DLDataType dtype, std::initializer_list<Extents> runs) {
  shape.dtype = dtype;
  shape.ndim = 0;
  for (const Extents run : runs) {
    for (const int64_t extent : run) {
      if (shape.ndim == SORUS_MAX_AXES) {
        fail(SORUS_ERROR_VALUE, "expected a result of at most ", SORUS_MAX_AXES, " axes, found more");
      }
      shape.shape[shape.ndim++] = extent;
    }
  }
}

inline Extents extents_of(const SorusShape& shape) { return {shape.shape, static_cast<size_t>(shape.ndim)}; }

class Tensor {
 public:
  Tensor() : Tensor(kAbsent, "", 0) {}
  Tensor(const SorusView& view, const char* name, uint32_t call_flags)
      : view_(&view), name_(name), call_flags_(call_flags) {}

  // False for an input that was not given, or an output that is not needed.
  explicit operator bool() const { return view_->ndim >= 0; }

  const char* name() const { return name_; }
  DLDataType dtype() const { return view_->dtype; }
  int ndim() const { return view_->ndim; }
  int64_t count() const { return view_->count; }
  Extents shape() const { return {view_->shape, static_cast<size_t>(view_->ndim)}; }
  Extents strides() const { return {view_->strides, static_cast<size_t>(view_->ndim)}; }

  template <class T = void>
  T* data() const {
    return static_cast<T*>(view_->data);
  }

  template <class Real>
  RealArray<Real> reals() const {
    return {data(), dtype()};
  }

  IndexArray indices() const { return {data(), dtype().bits == 64, call_flags_ & SORUS_ONE_BASED ? 1 : 0}; }

  // `expected` completes "x: expected ..., found float32".
  template <class... Parts>
  void require_dtype(bool holds, const Parts&... expected) const {
    if (!holds) fail(SORUS_ERROR_TYPE, name_, ": expected ", expected..., ", found ", dtype());
  }

  // `expected` completes "x: expected ..., found shape [2, 3]".
  template <class... Parts>
  void require_shape(bool holds, const Parts&... expected) const {
    if (!holds) {
      fail(SORUS_ERROR_VALUE, name_, ": expected ", expected..., ", found shape ",
           list_text(shape(), call_flags_));
    }
  }

  void require_real() const { require_dtype(is_real(dtype()), "float32, float64, float16 or bfloat16"); }
  void require_index() const { require_dtype(is_index(dtype()), "int32 or int64"); }

  void require_extents(Extents expected) const {
    if (!std::ranges::equal(shape(), expected))
      require_shape(false, "shape ", list_text(expected, call_flags_));
  }

  void require_like(DLDataType expected_dtype, Extents expected_shape) const {
    require_dtype(dtype() == expected_dtype, expected_dtype);
    require_extents(expected_shape);
  }

 private:
  static constexpr SorusView kAbsent = {nullptr, nullptr, nullptr, 0, {}, -1};

  const SorusView* view_;
  const char* name_;
  uint32_t call_flags_;
};

}  // namespace sorus
